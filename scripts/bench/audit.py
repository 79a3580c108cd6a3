#!/usr/bin/env python3
"""Compares `wheelmill audit` with cuobjdump and `auditwheel show`, which must be on PATH.

For each wheel: do they agree on each library's archs and on the symbol versions, and what do audit
and auditwheel cost? They take turns, and the median run counts. Prints a Markdown table. Fails on
any disagreement or error, and where audit is the slower or takes 300 MiB.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TURNS = 3
MIB = 2**20
MEMORY_TARGET = 300 * MIB


@dataclass
class Run:
    output: Any
    seconds: float
    peak: int


def measure(*command: str | Path) -> Run:
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    return Run(output, time.monotonic() - start, usage.ru_maxrss * 1024)


def images_by_cuobjdump(library: str) -> set[tuple[str, str]]:
    listing = subprocess.run(
        ["cuobjdump", "-lelf", "-lptx", library], capture_output=True, text=True
    )
    return set(re.findall(r"\.sm_(\d+[af]?)\.(cubin|ptx)$", listing.stdout, re.MULTILINE))


def images_by_audit(library: dict[str, Any]) -> set[tuple[str, str]]:
    # cuobjdump's list leaves the f off family-specific machine code.
    cubins = {(arch.replace(".", "").rstrip("f"), "cubin") for arch in library["machine_code"]}
    return cubins | {(arch.replace(".", ""), "ptx") for arch in library["ptx"]}


def archs_agree(wheel: Path, libraries: list[dict[str, Any]]) -> bool:
    ours = {library["path"]: images_by_audit(library) for library in libraries}
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as scratch:
        return all(
            images_by_cuobjdump(archive.extract(name, scratch)) == ours.get(name, set())
            for name in archive.namelist()
            if name in ours or re.search(r"\.so($|\.)", name)
        )


def versions_agree(shown: dict[str, Any], libraries: list[dict[str, Any]]) -> bool:
    def pairs(needs: dict[str, list[str]]) -> set[tuple[str, str]]:
        # auditwheel leaves out what is needed from the dynamic loader itself.
        names = [name for name in needs if not name.startswith("ld-linux")]
        return {(name, version) for name in names for version in needs[name]}

    ours = {pair for library in libraries for pair in pairs(library["symbol_versions"])}
    return ours == pairs(shown["versioned_symbols"])


def compare(wheelmill: str, wheel: Path) -> bool:
    # With nowhere to look, auditwheel does not add what this machine's CUDA libraries need.
    with tempfile.TemporaryDirectory() as nowhere:
        turns = [
            (
                measure(wheelmill, "audit", "--json", wheel),
                measure("auditwheel", "show", "--json", "--ldpaths", nowhere, wheel),
            )
            for _ in range(TURNS)
        ]
    ours, theirs = (
        sorted(runs, key=lambda run: run.seconds)[TURNS // 2] for runs in zip(*turns, strict=True)
    )
    libraries = ours.output["wheels"][0]["libraries"]
    errors = [item["code"] for item in ours.output["findings"] if item["severity"] == "error"]
    agreements = [archs_agree(wheel, libraries), versions_agree(theirs.output, libraries)]
    cells = [
        " ".join(wheel.name.split("-")[:2]),
        f"{wheel.stat().st_size / 1e6:.0f} MB",
        *("agree" if agreed else "DIFFER" for agreed in agreements),
        ", ".join(errors) or "none",
        *(f"{run.seconds:.2f} s, {run.peak / MIB:.0f} MiB" for run in (ours, theirs)),
        f"{theirs.seconds / ours.seconds:.1f}×",
    ]
    print("|", " | ".join(cells), "|", flush=True)
    is_cheap = ours.seconds < theirs.seconds and ours.peak < MEMORY_TARGET
    return all(agreements) and not errors and is_cheap


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", type=Path, nargs="+")
    parser.add_argument("--wheelmill", default="wheelmill", help="the program to measure")
    arguments = parser.parse_args()
    print("| wheel | size | archs | symbol versions | errors | audit | auditwheel | speed |")
    print("|---" * 8 + "|")
    passed = [compare(arguments.wheelmill, wheel) for wheel in arguments.wheels]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
