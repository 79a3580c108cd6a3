"""The bundled third-party recipes, from their sdists. `scripts/test recipes` runs these."""

import json
import shutil
import sys

import pytest
from harness import FIXTURES, published, run_installed, wheelmill

pytestmark = pytest.mark.recipes

CELL = ["--torch", "2.11.0", "--python", "3.12"]

CONVOLVE = """
import torch
from causal_conv1d import causal_conv1d_fn
torch.manual_seed(0)
x = torch.randn(2, 64, 257, device="cuda", requires_grad=True)
weight = torch.randn(64, 4, device="cuda", requires_grad=True)
ours = causal_conv1d_fn(x, weight)
plain = torch.nn.functional.conv1d(x.double(), weight.double()[:, None], padding=3, groups=64)
plain = plain[..., :257]
torch.testing.assert_close(ours, plain.float(), atol=1e-4, rtol=1e-4)
gradients = [torch.autograd.grad(out.square().sum(), (x, weight)) for out in (ours, plain)]
torch.testing.assert_close(*gradients, atol=1e-2, rtol=1e-3)
"""


def build(target, out, *arguments):
    return json.loads(wheelmill("build", target, "--out", out, "--json", *arguments).stdout)


@pytest.mark.parametrize(
    "recipe",
    [
        "causal-conv1d",
        "mamba-ssm",
        "torch-cluster",
        "torch-scatter",
        FIXTURES / "flash-attn-lean.toml",
    ],
    ids=lambda recipe: getattr(recipe, "stem", recipe),
)
def test_it_gives_a_wheel_that_imports(recipe, tmp_path):
    report = build(recipe, tmp_path, *CELL, "--arch", "8.0")  # No wheel is written unless it does.
    assert [wheel["state"] for wheel in report["wheels"]] == ["built"]
    assert report["steps"]["uncacheable"] == 0


def test_more_pythons_compile_no_kernel_again(tmp_path):
    build("causal-conv1d", tmp_path, *CELL, "--arch", "8.0")
    report = build("causal-conv1d", tmp_path, "--torch=2.11.0", "--python=3.11,3.13", "--arch=8.0")
    compiled = {step["subject"] for step in report["timeline"] if step["kind"] == "run"}
    assert compiled <= {"csrc/causal_conv1d.cpp"}
    assert len(list(tmp_path.glob("*.whl"))) == 3


def test_two_cold_builds_give_the_same_bytes(tmp_path):
    for name in ("one", "two"):
        folders = ["--cache-dir", tmp_path / name / "cache", "--work-dir", tmp_path / name / "work"]
        build("causal-conv1d", tmp_path / name, *CELL, "--arch", "8.0", *folders)
    assert published(tmp_path / "one") == published(tmp_path / "two")


@pytest.mark.skipif(not shutil.which("nvidia-smi"), reason="needs a GPU")
def test_causal_conv1d_gives_the_numbers_of_a_plain_convolution(tmp_path):
    build("causal-conv1d", tmp_path, "--env", sys.executable)
    run_installed(sys.executable, next(tmp_path.glob("*.whl")), tmp_path / "site", CONVOLVE)
