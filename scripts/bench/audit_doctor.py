#!/usr/bin/env python3
"""Compares `wheelmill doctor` with a real import, for every wheel in every environment.

The wheels are unpacked into a temporary folder, so the environments stay as they are. Prints a
Markdown table, and fails if any verdict on loading is wrong.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path


def imports(python: str, wheel: Path, module: str) -> bool:
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as folder:
        archive.extractall(folder)
        command = [python, "-B", "-c", f"import torch, {module}"]
        return subprocess.run(command, cwd=folder, capture_output=True).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", type=Path, nargs="+")
    parser.add_argument("--python", action="append", required=True, help="one for each torch")
    parser.add_argument("--module", required=True, help="what to import")
    parser.add_argument("--wheelmill", default="wheelmill", help="the program to check")
    arguments = parser.parse_args()

    print("| wheel | torch | doctor | import | findings |\n|---|---|---|---|---|")
    all_agree = True
    for wheel in arguments.wheels:
        for python in arguments.python:
            command = [arguments.wheelmill, "doctor", wheel, "--env", python, "--json"]
            verdict = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
            outcomes = [verdict["loads"], imports(python, wheel, arguments.module)]
            all_agree &= outcomes[0] == outcomes[1]
            cells = [
                wheel.name.split("-")[1],
                verdict["environment"]["torch"]["version"],
                *("loads" if loads else "fails" for loads in outcomes),
                ", ".join(dict.fromkeys(finding["code"] for finding in verdict["findings"])),
            ]
            print("|", " | ".join(cells), "|", flush=True)
    sys.exit(not all_agree)


if __name__ == "__main__":
    main()
