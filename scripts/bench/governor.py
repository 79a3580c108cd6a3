#!/usr/bin/env python3
"""Compares wheelmill, untuned, with ninja at fixed job counts, under one memory limit.

Both compile the same generated CUDA files with the installed nvcc. Run it with a Python that has
torch. Prints a Markdown table, and fails if wheelmill passes the limit.
"""

import argparse
import json
import os
import random
import sys
import tempfile
from pathlib import Path

from measure import Measurement, measure

MIB = 2**20
RECIPE = """
name = "mix"
version = "1.0"
builder = "native"
source = { path = "." }

[[extension]]
module = "mix"
python-abi = "none"
sources = "*.cu"
"""


def write_sources(folder: Path, heavy: int, light: int, weight: int) -> list[Path]:
    """Template instantiations make the compilers grow steadily, as real kernels do."""
    weights = [weight] * heavy + [weight // 8] * light
    random.Random(0).shuffle(weights)
    folder.mkdir()
    (folder / "recipe.toml").write_text(RECIPE)
    for number, count in enumerate(weights):
        (folder / f"{number:03}.cu").write_text(f"""
            template <int Low, int High> struct Sum {{
              static constexpr long value =
                  Sum<Low, (Low + High) / 2>::value + Sum<(Low + High) / 2 + 1, High>::value;
            }};
            template <int N> struct Sum<N, N> {{ static constexpr long value = N; }};
            #ifdef __CUDA_ARCH__
            constexpr long kSum = Sum<0, {count}>::value;
            #else
            constexpr long kSum = 0;
            #endif
            __global__ void kernel_{number}(long* x) {{ *x = kSum; }}
        """)
    return sorted(folder.glob("*.cu"))


def main() -> None:
    cpus = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheelmill", default="wheelmill")
    parser.add_argument("--ninja", default="ninja")
    parser.add_argument("--cuda-home", type=Path, default=Path("/usr/local/cuda"))
    parser.add_argument("--limit", type=int, default=900 * cpus, help="in MiB")
    parser.add_argument("--heavy", type=int, default=2 * cpus, help="the number of heavy files")
    parser.add_argument("--light", type=int, default=4 * cpus)
    parser.add_argument("--weight", type=int, default=55_000, help="of a heavy file")
    arguments = parser.parse_args()
    limit = arguments.limit * MIB

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sources = write_sources(folder / "mix", arguments.heavy, arguments.light, arguments.weight)
        nvcc = f"{arguments.cuda_home}/bin/nvcc -O3 -std=c++17 -gencode=arch=compute_80,code=sm_80"
        edges = "".join(f"build {file.stem}.o: nvcc mix/{file.name}\n" for file in sources)
        (folder / "build.ninja").write_text(
            f"rule nvcc\n  command = {nvcc} -c $in -o $out\n{edges}"
        )

        rows: dict[str, Measurement] = {}
        for jobs in range(cpus, 0, -1):  # Until one fits: fewer jobs than that are slower.
            measure([arguments.ninja, "-t", "clean"], folder)
            best = measure(
                [arguments.ninja, f"-j{jobs}"], folder, {**os.environ, "TMPDIR": name}, limit
            )
            rows[f"ninja -j{jobs}"] = best
            if best.peak <= limit:
                break

        build = [arguments.wheelmill, "build", "./mix", "--arch=8.0", f"--env={sys.executable}"]
        build += [f"--cuda-home={arguments.cuda_home}", f"--memory={limit}B", "--cache-dir=cache"]
        rows["wheelmill, first run"] = first = measure(build, folder)
        measure(
            [arguments.wheelmill, "cache", "prune", "--cache-dir=cache", "--cache-max=0B"], folder
        )
        rows["wheelmill, with history"] = second = measure(build, folder)
        timeline = json.loads((folder / "wheelhouse/report.json").read_text())["timeline"]

    peaks = [step["peak"] for step in timeline if step["tool"] == "cicc"]
    times = sum(peaks) / limit
    print(f"{cpus} CPUs, a limit of {arguments.limit} MiB, {len(sources)} files whose peaks are")
    print(f"{min(peaks) // MIB} to {max(peaks) // MIB} MiB, in all {times:.1f}× the limit\n")
    print("| | peak memory | time | to the best fixed count |\n|---|---|---|---|")
    for label, row in rows.items():
        speed = f"{row.seconds:.0f} s | {row.seconds / best.seconds:.2f}×"
        outcome = speed if row.peak <= limit else "over the limit | "
        print(f"| {label} | {row.peak // MIB} MiB | {outcome} |")
    sys.exit(max(first.peak, second.peak) > limit)


if __name__ == "__main__":
    main()
