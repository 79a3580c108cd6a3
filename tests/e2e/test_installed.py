"""wheelmill as users install it, away from the checkout."""

import re
import sys
import tarfile

import pytest
from harness import ROOT, SETUP, TOOLS, published, run, wheelmill

pytestmark = pytest.mark.compiles


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(ROOT / "scripts/package", folder)
    return folder


def install(kind, dist, folder):
    if kind == "tarball":
        with tarfile.open(next(dist.glob("*.tar.gz"))) as tar:
            tar.extractall(folder, filter="data")
        return next(folder.glob("*/bin/wheelmill"))
    requirement = next(dist.glob("*.whl")) if kind == "wheel" else f"git+file://{ROOT}"
    pip = [sys.executable, "-m", "pip", "install", "--no-cache-dir", "--target", folder]
    run(*pip, requirement)
    return folder / "bin/wheelmill"


def run_alone(program, *arguments, **options):
    """With the checkout's data and all that its scripts installed out of sight."""
    hidden = [SETUP / name for name in ("driver", "build", "bin")]
    hidden += [ROOT / name for name in ("kernels", "matrix", "recipes")]
    mounts = [word for folder in hidden for word in ("--tmpfs", folder)]
    bare = ["env", "-u", "WHEELMILL_TOOLS_DIR", "PATH=/nowhere", f"PYTHONPATH={program.parents[1]}"]
    return run(
        TOOLS / "bwrap", "--dev-bind", "/", "/", *mounts, *bare, program, *arguments, **options
    )


@pytest.mark.parametrize("kind", ["tarball", "wheel"])
def test_an_installation_builds_the_same_bytes(dist, saxpy, tmp_path, kind):
    program = install(kind, dist, tmp_path / "some where")
    saxpy.build()
    run_alone(program, *saxpy.build_command("--out", "installed")[1:], cwd=tmp_path)
    assert published(tmp_path / "installed") == published(saxpy.out)
    assert "causal-conv1d" in run_alone(program, "recipes").stdout


def test_nothing_in_it_needs_more_than_glibc_2_28(dist, tmp_path):
    prefix = install("tarball", dist, tmp_path).parents[1]
    files = [file for part in ("bin", "lib", "libexec") for file in (prefix / part).iterdir()]
    versions = run(TOOLS / "x86_64-conda-linux-gnu-readelf", "--version-info", *files).stdout
    assert max(int(minor) for minor in re.findall(r"GLIBC_2\.(\d+)", versions)) <= 28


@pytest.mark.long
@pytest.mark.parametrize("kind", ["tarball", "wheel", "git"])
def test_an_installation_builds_the_quick_matrix(dist, tmp_path, kind):
    program = install(kind, dist, tmp_path / "installed")
    (quick,) = (tmp_path / "installed").rglob("quick.toml")
    run_alone(program, "build", quick, "--locked", cwd=tmp_path)
    wheelmill("build", ROOT / "matrix/quick.toml", "--locked", "--out", tmp_path / "expected")
    assert published(tmp_path / "wheelhouse") == published(tmp_path / "expected")
