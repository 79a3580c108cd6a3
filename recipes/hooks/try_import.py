"""Imports modules, or loads libraries, beside torch.

Usage: try_import.py LIBCUDA_STUB MODULE_OR_PATH...
"""

import ctypes
import gc
import importlib
import multiprocessing
import os
import site
import sys


def load(target: str) -> None:
    if os.path.isabs(target):
        ctypes.CDLL(target, os.RTLD_NOW)
    else:
        importlib.import_module(target)


def main(libcuda_stub: str, *targets: str) -> int:
    for folder in os.environ["PYTHONPATH"].split(os.pathsep):
        site.addsitedir(folder)  # Python itself reads no .pth file there.
    gc.disable()  # It would walk all of torch, many times over, in a process that lives seconds.
    importlib.import_module("torch")
    # A build machine may have no driver, and a library may need one just to load.
    if os.path.exists(libcuda_stub):
        ctypes.CDLL(libcuda_stub)
    for target in targets:
        # Each in a process of its own: two libraries of one wheel may be alternatives.
        child = multiprocessing.get_context("fork").Process(target=load, args=[target], name=target)
        child.start()
        child.join()
        if child.exitcode != 0:
            print(f"{target} did not load (status {child.exitcode})", flush=True)
            return 1
    return 0


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))  # Taking torch apart again is a fifth of the time.
