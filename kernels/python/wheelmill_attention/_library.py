"""Loads the compiled library, after checking that it was built for this torch."""

import json
from pathlib import Path
from typing import Any

import torch

_FOLDER = Path(__file__).parent
_FIX = "Run `wheelmill install attention` in this environment to get a build that fits."


def build_info() -> dict[str, Any]:
    """What this build is for: its "torch", "cuda", "abi" and "arch" list."""
    try:
        return json.loads((_FOLDER / "_build.json").read_text())
    except FileNotFoundError:
        raise ImportError(f"{_FOLDER} holds sources that were not built. {_FIX}") from None


def find_mismatch(built: dict[str, Any], version: str, cuda: str | None, cxx11: bool) -> str | None:
    """Says why a build cannot be loaded into the given torch, if it cannot."""
    if version.split(".")[:2] != built["torch"].split(".")[:2]:
        return f"was built for torch {built['torch']}, but this is torch {version}"
    if cuda is None:
        return f"was built for CUDA {built['cuda']}, but this torch has no CUDA support"
    if cuda.split(".")[0] != built["cuda"].split(".")[0]:
        return f"was built for CUDA {built['cuda']}, but this torch uses CUDA {cuda}"
    abi = "cxx11" if cxx11 else "pre-cxx11"
    if abi != built["abi"]:
        return f"was built for the {built['abi']} C++ ABI, but this torch uses {abi}"
    return None


def load() -> None:
    mismatch = find_mismatch(
        build_info(), torch.__version__, torch.version.cuda, torch.compiled_with_cxx11_abi()
    )
    if mismatch:
        raise ImportError(f"wheelmill_attention {mismatch}. {_FIX}")
    try:
        torch.ops.load_library(str(_FOLDER / "_C.so"))
    except OSError as error:
        raise ImportError(
            f"wheelmill_attention cannot be loaded into torch {torch.__version__}. {_FIX}"
        ) from error
