#!/usr/bin/env python3
"""Draws the figures that `attention.py --json` wrote as an SVG bar chart, on standard output."""

import argparse
import json
from html import escape
from pathlib import Path

COLOURS = {"ours": "#0b62a4", "cuDNN": "#e08a1e", "portable": "#8fbfe0", "FA2": "#9a9a9a"}
WIDTH, PANEL_HEIGHT, LEFT, TOP = 960, 270, 50, 60
PLOT_HEIGHT, BAR_WIDTH, GRID_STEP = 190, 10, 200


def text(x: float, y: float, words: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}"'
    return f'<rect {place} fill="{colour}"/>'


def panel(title: str, table: dict[str, dict[str, float]], top: int) -> list[str]:
    floor = top + PLOT_HEIGHT
    highest = max(max(row.values()) for row in table.values())
    scale = PLOT_HEIGHT / highest
    parts = [text(LEFT, top - 10, f"{title}, TFLOP/s", "start")]
    for level in range(0, int(highest), GRID_STEP):
        parts.append(box(LEFT, floor - level * scale, WIDTH - LEFT - 10, 1, "#ddd"))
        parts.append(text(LEFT - 6, floor - level * scale + 4, str(level), "end"))
    for i, (label, row) in enumerate(table.items()):
        left = LEFT + 5 + i * (WIDTH - LEFT - 10) / len(table)
        for j, (name, colour) in enumerate(COLOURS.items()):
            height = round(row[name] * scale)
            parts.append(box(left + j * BAR_WIDTH, floor - height, BAR_WIDTH - 1, height, colour))
        for line, words in enumerate(label.split(", "), start=1):
            parts.append(text(left + 2 * BAR_WIDTH, floor + 14 * line, words))
    return parts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path)
    figures = json.loads(parser.parse_args().figures.read_text())
    height = TOP + 2 * PANEL_HEIGHT - 20
    parts = [box(0, 0, WIDTH, height, "white"), text(LEFT, 22, figures["machine"], "start")]
    for i, (name, colour) in enumerate(COLOURS.items()):
        left = WIDTH - 90 * (len(COLOURS) - i)
        parts += [box(left, 12, 12, 12, colour), text(left + 16, 22, name, "start")]
    for i, title in enumerate(("forward", "backward")):
        parts += panel(title, figures[title], TOP + i * PANEL_HEIGHT)
    style = f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12"'
    print(f'<svg xmlns="http://www.w3.org/2000/svg" {style}>', *parts, "</svg>", sep="\n")


if __name__ == "__main__":
    main()
