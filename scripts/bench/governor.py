#!/usr/bin/env python3
"""Compares wheelmill, untuned, with ninja at fixed job counts, under one memory limit.

Both compile the same generated CUDA files with the installed nvcc. Run it with a Python that has
torch. They take turns, since a shared machine's speed drifts. Prints a Markdown table of medians,
and fails if wheelmill passes the limit.
"""

import argparse
import json
import os
import random
import shutil
import statistics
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


class Contest:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments, self.folder = arguments, folder
        self.limit: int = arguments.limit * MIB
        self.jobs = len(os.sched_getaffinity(0))
        sources = write_sources(folder / "mix", arguments.heavy, arguments.light, arguments.weight)
        nvcc = f"{arguments.cuda_home}/bin/nvcc -O3 -std=c++17 -gencode=arch=compute_80,code=sm_80"
        edges = "".join(f"build {file.stem}.o: nvcc mix/{file.name}\n" for file in sources)
        rule = f"rule nvcc\n  command = {nvcc} -c $in -o $out\n"
        (folder / "build.ninja").write_text(rule + edges)

    def best_fixed_count(self) -> Measurement:
        """Counts down until one fits: fewer jobs than that are slower."""
        ninja, env = self.arguments.ninja, {**os.environ, "TMPDIR": str(self.folder)}
        while self.jobs > 0:
            measure([ninja, "-t", "clean"], self.folder)
            result = measure([ninja, f"-j{self.jobs}"], self.folder, env, self.limit)
            outcome = "fits" if result.peak <= self.limit else "was ended as it passed the limit"
            print(f"ninja -j{self.jobs} {outcome}", flush=True)
            if result.peak <= self.limit:
                return result
            self.jobs -= 1
        raise SystemExit("not even one job fits; raise --limit")

    def wheelmill(self, has_history: bool) -> Measurement:
        cache = self.folder / "cache"
        shutil.rmtree(cache / "steps" if has_history else cache, ignore_errors=True)
        flags = ["--arch=8.0", f"--env={sys.executable}", f"--cuda-home={self.arguments.cuda_home}"]
        flags += [f"--memory={self.limit}B", f"--cache-dir={cache}"]
        return measure([self.arguments.wheelmill, "build", "./mix", *flags], self.folder)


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
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        contest = Contest(arguments, Path(name))
        rounds = [
            {
                "ninja, the best fixed count": contest.best_fixed_count(),
                "wheelmill, first run": contest.wheelmill(has_history=False),
                "wheelmill, with history": contest.wheelmill(has_history=True),
            }
            for _ in range(arguments.rounds)
        ]
        timeline = json.loads(Path(name, "wheelhouse/report.json").read_text())["timeline"]

    peaks = [step["peak"] for step in timeline if step["tool"] == "cicc"]
    times = sum(peaks) / contest.limit
    print(f"\n{cpus} CPUs, a limit of {arguments.limit} MiB, {len(peaks)} files whose peaks are")
    print(f"{min(peaks) // MIB} to {max(peaks) // MIB} MiB, in all {times:.1f}× the limit\n")
    print("| | highest memory | time | to ninja in the same round |\n|---|---|---|---|")
    for label in rounds[0]:
        peak = max(turns[label].peak for turns in rounds)
        seconds = statistics.median(turns[label].seconds for turns in rounds)
        ratios = [turns[label].seconds / next(iter(turns.values())).seconds for turns in rounds]
        spread = f"{statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
        print(f"| {label} | {peak // MIB} MiB | {seconds:.0f} s | {spread} |")
    sys.exit(any(turn.peak > contest.limit for turns in rounds for turn in turns.values()))


if __name__ == "__main__":
    main()
