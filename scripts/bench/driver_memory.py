#!/usr/bin/env python3
"""Measures the driver's own memory: on a matrix, and while it packs a wheel of 1 GiB."""

import argparse
import random
import tempfile
from pathlib import Path

from measure import measure

MIB = 2**20
RECIPE = 'name = "big"\nversion = "1"\nbuilder = "native"\nsource.path = "."\npackages = "big"\n'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheelmill", default="wheelmill")
    parser.add_argument("build", nargs="*", help="after --: a matrix's absolute path, and flags")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "source/big").mkdir(parents=True)
        (folder / "source/recipe.toml").write_text(RECIPE)
        with (folder / "source/big/data").open("wb") as data:
            for _ in range(1024):
                data.write(random.randbytes(MIB))  # So that the wheel is as large.
        builds = {"a wheel of 1 GiB": ["./source", "--torch=2.11.0", "--python=3.12", "--arch=8.0"]}
        if arguments.build:
            builds[Path(arguments.build[0]).name] = arguments.build
        for label, flags in builds.items():
            peak = measure([arguments.wheelmill, "build", *flags], folder).own_peak
            print(f"{label}: {peak // MIB} MiB")


if __name__ == "__main__":
    main()
