"""Compares the torches that `wheelmill audit` says a wheel serves with those that load it.

Usage: audit_serves.py WHEELMILL PYTHON,PYTHON... WHEEL...

Each Python has another torch. Put every wheel's CUDA libraries on LD_LIBRARY_PATH, so that only
torch can be at fault. The audit is given every environment. It names the torches that have a
wheel's symbols, and for a wheel on the stable ABI it also names a floor, from the imports alone.
Prints a Markdown table, and fails if either verdict differs from a load, which is then in bold.
"""

import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from audit_doctor import Environment


def series_in(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)[:2]))


def verdicts(torch: str, summary: dict[str, Any]) -> set[bool]:
    floor = summary["serves"]["torch"]
    by_floor = [] if floor == "one" else [series_in(torch) >= series_in(floor)]
    return {series_in(torch) in map(series_in, summary["links_to"]), *by_floor}


def main(wheelmill: str, pythons: str, *wheels: str) -> None:
    ask = "from importlib.metadata import version; print(version('torch'), end='')"
    differs = False
    command = [wheelmill, "audit", "--json", *(f"--env={python}" for python in pythons.split(","))]
    with tempfile.TemporaryDirectory() as scratch:
        environments = {}
        for python in pythons.split(","):
            torch = subprocess.check_output([python, "-c", ask], text=True)
            environments[torch] = Environment(python, Path(scratch, torch), None)
        print(f"| wheel | audit | {' | '.join(environments)} |")
        print("|---" * (len(environments) + 2) + "|")
        for wheel in map(Path, wheels):
            unpacked = Path(scratch, wheel.stem)
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(unpacked)
            audit = subprocess.run([*command, wheel], stdout=subprocess.PIPE)
            (summary,) = json.loads(audit.stdout)["wheels"]
            libraries = [library["path"] for library in summary["libraries"]]
            cells = []
            for torch, environment in environments.items():
                _, errors = environment.try_wheel(unpacked, libraries)
                for error in errors:
                    print(f"{wheel.name} on {torch}: {error}", file=sys.stderr)
                agrees = verdicts(torch, summary) == {not errors}
                differs |= not agrees
                outcome = "fails" if errors else "loads"
                cells.append(outcome if agrees else f"**{outcome}**")
            name = " ".join(wheel.name.split("-")[:2])
            print(f"| {name} | `{summary['serves']['torch']}` | {' | '.join(cells)} |", flush=True)
    sys.exit(differs)


if __name__ == "__main__":
    main(*sys.argv[1:])
