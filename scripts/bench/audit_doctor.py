#!/usr/bin/env python3
"""Compares `wheelmill doctor` with a real import, for every wheel in every environment.

Each wheel is unpacked into the site-packages of a temporary environment, which links to all that
the named one has, so that relative search paths work and the named one stays as it is. Many
packages hide a library that fails, so those that doctor blames are also opened one by one.
Prints a Markdown table, and fails on a false "will load".
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

# This imports torch once, and then answers each request from a fork of that clean state.
SERVER = """
import ctypes, gc, importlib, json, os, sys
gc.disable()
import torch

def failure(action, name):
    try:
        action(name)
    except BaseException as error:
        return f"{type(error).__name__}: {error}"

for request in sys.stdin:
    modules, libraries = json.loads(request)
    if os.fork() == 0:
        answer = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
        importlib.invalidate_caches()
        imports = [failure(importlib.import_module, module) for module in modules]
        opens = [failure(ctypes.CDLL, library) for library in libraries]
        print(json.dumps([imports, opens]), file=answer, flush=True)
        os._exit(0)
    if os.wait()[1]:
        print(json.dumps([["it crashed"], []]), flush=True)
"""


def site_packages_of(python: str | Path) -> Path:
    script = "import sysconfig; print(sysconfig.get_path('platlib'))"
    return Path(subprocess.check_output([python, "-c", script], text=True).strip())


def top_modules(unpacked: Path) -> list[str]:
    tops = unpacked.iterdir()
    return [
        top.name.partition(".")[0]
        for top in tops
        if (top / "__init__.py").exists() or top.suffix in (".so", ".py")
    ]


class Environment:
    def __init__(self, python: str, folder: Path, extras: Path | None) -> None:
        subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
        self.python = folder / "bin/python"
        self.packages = site_packages_of(self.python)
        for source in filter(None, [site_packages_of(python), extras]):
            for entry in source.iterdir():
                if not (self.packages / entry.name).exists():
                    (self.packages / entry.name).symlink_to(entry)
        self.server = subprocess.Popen(
            [self.python, "-B", "-c", SERVER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            cwd=folder,
        )

    def try_wheel(self, unpacked: Path, blamed: list[str]) -> tuple[list[str], list[str]]:
        """Returns the errors of importing its modules, and of then opening `blamed`."""
        assert self.server.stdin and self.server.stdout
        tops = [entry.name for entry in unpacked.iterdir()]
        if any(os.path.lexists(self.packages / top) for top in tops):
            raise FileExistsError(f"the environment already has one of {tops}")
        modules = top_modules(unpacked)
        for top in tops:
            (unpacked / top).rename(self.packages / top)
        libraries = [str(self.packages / library) for library in blamed]
        print(json.dumps([modules, libraries]), file=self.server.stdin, flush=True)
        imports, opens = json.loads(self.server.stdout.readline())
        for top in tops:
            (self.packages / top).rename(unpacked / top)
        return list(filter(None, imports)), list(filter(None, opens))


def compare(verdict: dict[str, Any], environment: Environment, unpacked: Path) -> tuple[str, str]:
    errors = [item["message"] for item in verdict["findings"] if item["severity"] == "error"]
    blamed = sorted({message.split()[0] for message in errors if re.match(r"\S+\.so", message)})
    import_errors, open_errors = environment.try_wheel(unpacked, blamed)
    codes = {item["code"] for item in verdict["findings"]}
    if import_errors and verdict["loads"] and "requirement-missing" in codes:
        outcome = "fails, and doctor names a requirement"
    elif verdict["loads"]:
        outcome = "false will-load" if import_errors else "both load"
    elif import_errors:
        outcome = "both fail"
    elif blamed and len(open_errors) == len(blamed):
        outcome = "imports without the blamed libraries"
    else:
        outcome = "false will-not-load"
    return outcome, " ".join("".join((import_errors + open_errors)[:1]).split())[-110:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", type=Path, nargs="+")
    parser.add_argument("--python", action="append", required=True, help="one for each torch")
    parser.add_argument("--extras", type=Path, help="a folder with what else the wheels import")
    parser.add_argument("--wheelmill", default="wheelmill", help="the program to check")
    arguments = parser.parse_args()

    print("| wheel | torch | outcome | doctor's errors | real error |\n|---|---|---|---|---|")
    outcomes: Counter[str] = Counter()
    agreeing = 0
    with tempfile.TemporaryDirectory() as scratch:
        environments = [
            Environment(python, Path(scratch, str(number)), arguments.extras)
            for number, python in enumerate(arguments.python)
        ]
        for wheel in arguments.wheels:
            unpacked = Path(scratch, "wheel")
            with zipfile.ZipFile(wheel) as archive:
                archive.extractall(unpacked)
            if not top_modules(unpacked):
                sys.exit(f"error: {wheel} has no top-level module, so its import proves nothing")
            own = []
            for environment in environments:
                command = [arguments.wheelmill, "doctor", wheel, "--env", environment.python]
                answer = subprocess.run([*command, "--json"], stdout=subprocess.PIPE)
                verdict = json.loads(answer.stdout)
                outcome, error = compare(verdict, environment, unpacked)
                own.append(outcome)
                codes = [
                    item["code"] for item in verdict["findings"] if item["severity"] == "error"
                ]
                name = " ".join(wheel.name.split("-")[:2])
                torch = verdict["environment"]["torch"]["version"]
                print(f"| {name} | {torch} | {outcome} | {' '.join(codes)} | {error} |", flush=True)
            outcomes.update(own)
            agreeing += set(own) <= {"both load", "both fail"}
            shutil.rmtree(unpacked)
    print(f"\n{dict(outcomes)}")
    print(f"{agreeing} of {len(arguments.wheels)} wheels agree in every environment")
    sys.exit(outcomes["false will-load"] > 0)


if __name__ == "__main__":
    main()
