"""One matrix on several machines."""

import json

import pytest
from harness import ROOT, published, wheelmill

THREE_WHEELS = [["8.0"], ["9.0"], ["8.0", "9.0"]]


def cells_of(*arguments):
    return json.loads(wheelmill("plan", *arguments, "--json").stdout)["cells"]


def test_the_github_matrix_covers_every_cell_once():
    release = ROOT / "matrix/release.toml"
    jobs = json.loads(wheelmill("plan", release, "--github-matrix", "--shards", "4").stdout)
    shards = [cells_of(release, "--shard", job["shard"]) for job in jobs["include"]]
    assert len(shards) == 4
    assert all(shards)
    assert sorted(cell["id"] for shard in shards for cell in shard) == sorted(
        cell["id"] for cell in cells_of(release)
    )


def test_the_summary_estimates_time_and_disk():
    axes = ["--torch", "2.11", "--python", "3.11,3.12", "--arch", "8.0,9.0", "--jobs", "10"]
    summary = wheelmill("plan", "flash-attn", *axes, "--summary").stdout
    assert "about 18h22m with an empty cache, or 1h50m on 10 CPUs" in summary
    assert "about 8.5 GiB, or 7.0 GiB with --store-max" in summary


@pytest.mark.compiles
def test_merged_shards_equal_one_build(saxpy, tmp_path):
    def merge(*arguments, **options):
        return wheelmill("merge", *arguments, "--out", "merged", cwd=tmp_path, **options)

    saxpy.set_matrix(arch=THREE_WHEELS)
    saxpy.build()
    for number in "1234":  # The last is empty.
        saxpy.build("--shard", f"{number}/4", "--out", number)

    assert "[cell-missing]" in merge("1", "2", status=1).stderr
    assert len(merge("1", "2", "--partial").stdout.split()) == 2
    merge("4", "3", "2", "1")
    assert published(tmp_path / "merged") == published(saxpy.out)
    assert len(list(tmp_path.glob("merged/logs/*.log"))) == 3
    merge("2", "--partial")
    assert published(tmp_path / "merged") == published(saxpy.out)

    saxpy.edit("csrc/scale.h", "2.0F", "2.0F /* The same code, from other sources. */")
    saxpy.build("--shard", "1/4", "--out", "edited")
    assert "one name and two hashes" in merge("1", "edited", "--partial", status=1).stderr
    next(tmp_path.glob("2/*.whl")).unlink()
    assert "[hash-mismatch]" in merge("1", "2", "3", status=1).stderr
    assert published(tmp_path / "merged") == published(saxpy.out)


@pytest.mark.compiles
@pytest.mark.parametrize("fixture", ["saxpy", "demo"])
def test_shards_of_steps_leave_nothing_for_the_last_build(request, fixture, tmp_path):
    project = request.getfixturevalue(fixture)
    project.cache = tmp_path / "cache"
    (project.source / "csrc/a.cu").write_text("__global__ void other_kernel() {}\n")
    if fixture == "demo":
        project.edit("setup.py", '"csrc/fill.cu"', '"csrc/fill.cu", "csrc/a.cu"')
    compiled = []
    for shard in ("1/2", "2/2"):
        project.build("--compile-only", "--shard", shard)
        compiled.append([subject for tool, subject in project.steps_run() if tool == "cicc"])
        assert (project.wheels, project.report["steps"]["cached"]) == ([], 0)
    assert [len(files) for files in compiled] == [1, 1]
    project.build()
    assert project.steps_run() == []


@pytest.mark.compiles
def test_after_fetch_a_build_needs_no_network_at_all(saxpy, tmp_path):
    saxpy.set_matrix(recipe=["./saxpy", str(ROOT / "tests/fixtures/setuptools_demo")])
    saxpy.fetch()
    saxpy.in_namespace(["--unshare-net"], "build --offline")
    assert len(saxpy.wheels) == 2


@pytest.mark.compiles
def test_github_gets_a_summary_and_annotations(saxpy, tmp_path):
    saxpy.edit("csrc/origin.cpp", "// These", "#error 100% <b>wrong</b>\n//")
    github = {"GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": tmp_path / "summary.md"}
    lines = saxpy.build(env=github, status=1).stderr.splitlines()
    (annotation,) = (line for line in lines if line.startswith("::"))
    assert annotation.startswith("::error title=saxpy-cu130-torch2.11-py3-cxx11-sm80::")
    assert "100%25 <b>wrong</b>%0A" in annotation
    summary = (tmp_path / "summary.md").read_text()
    assert "| failed |" in summary
    assert "&lt;b&gt;wrong" in summary


@pytest.mark.long
def test_a_small_store_holds_one_toolchain_at_a_time(saxpy, tmp_path):
    saxpy.set_matrix(torch=["2.9.1", "2.11.0"])
    store = ["--store-dir", tmp_path / "store"]
    saxpy.build(*store, "--store-max", "3G")
    assert len(saxpy.wheels) == 2
    assert len(list(tmp_path.glob("store/installed/torch-*/"))) == 1
    stats = json.loads(wheelmill("cache", "stats", *store, "--json").stdout)
    assert stats["store"]["size"] <= 3 * 2**30
