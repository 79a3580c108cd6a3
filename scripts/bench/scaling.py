#!/usr/bin/env python3
"""Simulates a flash-attn matrix of 200 cells on 1 to 64 nodes. Nothing is compiled.

The shards are wheelmill's own. The steps' CPU times were recorded from a 24th of one wheel, which
has one file of each of its three kinds of kernel; each stands for the 24 of its kind.
To record anew:

    wheelmill build flash-attn --arch 8.0 --compile-only --shard 14/24 --cache-dir EMPTY
    scaling.py --record wheelhouse/report.json
"""

import argparse
import collections
import csv
import heapq
import json
import subprocess
import tempfile
from pathlib import Path

RECORDING = Path(__file__).with_name("flash_attn_steps.csv")
MATRIX = """
recipe = "flash-attn"
torch = ["2.10", "2.11", "2.12", "2.13", "2.14"]
cuda = ["12.6", "13.0"]
python = ["3.10", "3.11", "3.12", "3.13", "3.14"]
arch = [["8.0"], ["8.6"], ["8.9"], ["9.0"]]
"""

Step = tuple[str, str, float]  # Its file, its tool, and its CPU seconds.


def record(report: Path) -> None:
    timeline = json.loads(report.read_text())["timeline"]
    if any(step["kind"] == "cached" for step in timeline):
        raise SystemExit(f"{report} has cached steps: record a build with an empty cache")
    with RECORDING.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["file", "tool", "cpu_seconds"])
        for step in timeline:
            name = Path(step["subject"].split(" ")[0]).name
            if step["tool"] not in ("probe", "link"):  # That build links nothing real.
                writer.writerow([name, step["tool"], round(step["cpu"], 1)])


def seconds_for_wheel(steps: list[Step], has_kernels_cached: bool, cpus: int) -> float:
    """Longest file first, with each file's steps one after another."""
    files: dict[str, float] = collections.defaultdict(float)
    for file, tool, seconds in steps:
        if tool == "preprocess" or not (has_kernels_cached and file.endswith(".cu")):
            files[file] += seconds
    copies = [time for file, time in files.items() if file.endswith(".cu")] * 24
    copies += [time for file, time in files.items() if not file.endswith(".cu")]
    busy_until = [0.0] * cpus
    for seconds in sorted(copies, reverse=True):
        heapq.heapreplace(busy_until, busy_until[0] + seconds)
    return max(busy_until)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheelmill", default="wheelmill")
    parser.add_argument("--cpus", type=int, default=16, help="of each node")
    parser.add_argument("--start-up", type=float, default=30, help="of each node, in seconds")
    parser.add_argument("--record", type=Path, metavar="REPORT")
    arguments = parser.parse_args()
    if arguments.record:
        record(arguments.record)
    with RECORDING.open() as file:
        steps = [(name, tool, float(seconds)) for name, tool, seconds in list(csv.reader(file))[1:]]
    cold, warm = (seconds_for_wheel(steps, cached, arguments.cpus) for cached in (False, True))

    def seconds_for_shard(matrix: str, number: int, count: int) -> float:
        plan = [arguments.wheelmill, "plan", matrix, "--json", f"--shard={number}/{count}"]
        cells = json.loads(subprocess.check_output(plan))["cells"]
        # Each node has a cache of its own, and only Pythons share kernels.
        families = {(cell["cuda"], cell["torch"], *cell["arch"]) for cell in cells}
        totals[count] += len(cells)
        return arguments.start_up + len(families) * cold + (len(cells) - len(families)) * warm

    totals: collections.Counter[int] = collections.Counter()
    with tempfile.NamedTemporaryFile("w", suffix=".toml") as matrix:
        print(MATRIX, file=matrix, flush=True)
        times = {
            count: max(seconds_for_shard(matrix.name, k + 1, count) for k in range(count))
            for count in (1, 2, 4, 8, 16, 32, 64)
        }
    print("| nodes | cells | minutes | speed-up | efficiency |\n|---|---|---|---|---|")
    for count, seconds in times.items():
        speed_up = times[1] / seconds
        gain = f"{speed_up:.1f}× | {speed_up / count:.0%}"
        print(f"| {count} | {totals[count]} | {seconds / 60:.0f} | {gain} |")


if __name__ == "__main__":
    main()
