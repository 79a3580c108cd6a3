#!/usr/bin/env python3
"""Builds one package for several Pythons from cold, four ways, and compares their CPU time.

Each Python must have the same torch, with pip, setuptools, wheel, packaging, psutil and ninja.
All ways use the installed toolkit and compile for one arch. Prints a Markdown table.
"""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from measure import children_cpu_seconds, measure


class Benchmark:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.arguments, self.folder = arguments, folder
        self.env = {**os.environ, "CUDA_HOME": str(arguments.cuda_home)}
        self.env["CAUSAL_CONV1D_FORCE_BUILD"] = "TRUE"
        self.env["TORCH_CUDA_ARCH_LIST"] = arguments.arch

    def fresh_source(self) -> Path:
        """Always at one path, as the caches need, and with the one arch for each hard-coded."""
        source = self.folder / "source"
        shutil.rmtree(source, ignore_errors=True)
        shutil.copytree(self.arguments.source, source)
        number = self.arguments.arch.replace(".", "")
        script = (source / "setup.py").read_text()
        target = f"arch=compute_{number},code=sm_{number}"
        (source / "setup.py").write_text(
            re.sub(r"arch=compute_[^,]+,code=sm_[\w{}]+", target, script)
        )
        return source

    def pip(self, python: Path, variables: dict[str, str]) -> float:
        # The caches hash the paths of headers, so each Python's torch is reached through one link.
        link = self.folder / "site"
        link.unlink(missing_ok=True)
        link.symlink_to(next(python.parents[1].glob("lib/python*/site-packages")))
        env = {**self.env, **variables, "PYTHONPATH": str(link)}
        env["PATH"] = f"{python.parent}:{env['PATH']}"
        command = [str(python), "-m", "pip", "wheel", "--no-build-isolation", "--no-deps"]
        return measure(
            [*command, "--no-cache-dir", self.fresh_source()], self.folder, env
        ).cpu_seconds

    def with_cache(self, program: str, variables: dict[str, str]) -> list[float]:
        nvcc = f"{program} {self.arguments.cuda_home}/bin/nvcc"
        cxx = self.folder / "g++"  # torch would take "ccache g++" for a compiler named ccache.
        cxx.write_text(f'#!/bin/sh\nexec {program} {shutil.which("g++")} "$@"\n')
        cxx.chmod(0o755)
        wrappers = {"PYTORCH_NVCC": nvcc, "CXX": str(cxx), **variables}
        # Neither cache understands the flags for nvcc's dependency file.
        wrappers["TORCH_EXTENSION_SKIP_NVCC_GEN_DEPENDENCIES"] = "1"
        return [self.pip(python, wrappers) for python in self.arguments.python]

    def ccache(self) -> list[float]:
        settings = {"CCACHE_DIR": f"{self.folder}/ccache", "CCACHE_BASEDIR": str(self.folder)}
        settings |= {
            "CCACHE_NOHASHDIR": "1",
            "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
        }
        return self.with_cache("ccache", settings)

    def sccache(self) -> list[float]:
        """Its server does the compiling, so that must be our child for its time to count."""
        settings = {
            "SCCACHE_DIR": f"{self.folder}/sccache",
            "SCCACHE_SERVER_UDS": f"{self.folder}/socket",
        }
        foreground = {
            "SCCACHE_START_SERVER": "1",
            "SCCACHE_NO_DAEMON": "1",
            "SCCACHE_IDLE_TIMEOUT": "0",
        }
        with subprocess.Popen(["sccache"], env={**self.env, **settings, **foreground}) as server:
            while server.poll() is None and not (self.folder / "socket").exists():
                time.sleep(0.1)
            try:
                clients = self.with_cache("sccache", settings)
            finally:
                before = children_cpu_seconds()
                server.terminate()
        return [clients[0] + children_cpu_seconds() - before, *clients[1:]]

    def wheelmill(self) -> list[float]:
        times = []
        for python in self.arguments.python:
            flags = [f"--env={python}", f"--arch={self.arguments.arch}", "--cache-dir=steps"]
            flags += [f"--cuda-home={self.arguments.cuda_home}", "--offline", "--store-dir=store"]
            command = [self.arguments.wheelmill, "build", self.arguments.source, *flags]
            times.append(measure(command, self.folder).cpu_seconds)
        return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=lambda text: Path(text).resolve(), help="an unpacked sdist")
    parser.add_argument(
        "--python", action="append", required=True, type=lambda text: Path(text).absolute()
    )
    parser.add_argument("--arch", default="9.0")
    parser.add_argument("--cuda-home", type=Path, default=Path("/usr/local/cuda"))
    parser.add_argument("--wheelmill", default="wheelmill")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        benchmark = Benchmark(arguments, Path(name))
        ways = {
            "pip with ccache": benchmark.ccache,
            "pip with sccache": benchmark.sccache,
            "wheelmill": benchmark.wheelmill,
            "pip": lambda: [benchmark.pip(python, {}) for python in arguments.python],
        }
        rows = {}
        for label, way in ways.items():
            rows[label] = way()
            print(f"{label}:", *(f"{seconds:.0f} s" for seconds in rows[label]), flush=True)
    print("\n| | CPU time | ahead of pip |\n|---|---|---|")
    for label, times in rows.items():
        print(f"| {label} | {sum(times):.0f} s | {sum(rows['pip']) / sum(times):.2f}× |")
    print(f"\nwheelmill's first cell costs {rows['wheelmill'][0] / rows['pip'][0]:.2f}× pip's.")


if __name__ == "__main__":
    main()
