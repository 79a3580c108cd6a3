"""Has a package's build backend build a wheel, as PEP 517 lays down.

Usage: build_wheel.py PACKAGE_FOLDER OUTPUT_FOLDER BACKEND [BACKEND_PATH...]
"""

import functools
import gc
import importlib
import os
import site
import sys


def main(package: str, output: str, backend_name: str, *backend_path: str) -> None:
    os.chdir(package)
    # In place of this script's own folder.
    sys.path[:1] = [os.path.abspath(folder) for folder in backend_path]
    for folder in os.environ["PYTHONPATH"].split(os.pathsep):
        site.addsitedir(folder)  # Python itself reads no .pth file there.
    sys.argv = sys.argv[:1]
    gc.set_threshold(100_000)  # Importing torch makes many objects, and little garbage.
    module, _, attributes = backend_name.partition(":")
    names = filter(None, attributes.split("."))
    functools.reduce(getattr, names, importlib.import_module(module)).build_wheel(output)
    gc.freeze()  # Spares the last collection; exit handlers still run.


if __name__ == "__main__":
    main(*sys.argv[1:])
