"""No step runs twice on the same input, and none is reused on another."""

import json
import signal
import subprocess
import time

import pytest
from harness import run, wheelmill

pytestmark = pytest.mark.compiles


def test_a_rerun_builds_nothing_and_a_new_folder_compiles_nothing(saxpy):
    saxpy.build()
    wheel, manifest = saxpy.wheel.read_bytes(), saxpy.manifest
    saxpy.build("--offline", "--store-dir", saxpy.folder / "empty store")
    assert saxpy.report["timeline"] == []
    assert [wheel["state"] for wheel in saxpy.report["wheels"]] == ["cached"]

    saxpy.wheel.write_text("damaged")
    saxpy.build("--offline")
    assert saxpy.report["steps"] == {"run": 0, "cached": 6, "uncacheable": 0, "retried": 0}
    assert (saxpy.wheel.read_bytes(), saxpy.manifest) == (wheel, manifest)


def test_another_arch_compiles_only_for_that_arch(cold_saxpy):
    cold_saxpy.build()
    cold_saxpy.build("--arch", "8.0,9.0")
    device = [step for step in cold_saxpy.steps_run() if step[0] in ("cicc", "ptxas")]
    assert device == [("cicc", "csrc/saxpy.cu compute_90"), ("ptxas", "csrc/saxpy.cu sm_90")]
    assert len(cold_saxpy.manifest["wheels"]) == 2


def test_another_torch_on_the_same_cuda_compiles_nothing(saxpy):
    saxpy.build("--torch", "2.9.1")
    assert saxpy.report["steps"]["uncacheable"] == 0
    saxpy.build("--torch", "2.9.1,2.10.0")
    assert len(saxpy.wheels) == 2
    assert saxpy.report["steps"] == {"run": 0, "cached": 6, "uncacheable": 0, "retried": 0}


def test_an_edit_is_a_miss_and_a_touch_is_not(cold_saxpy):
    project = cold_saxpy
    host_only = "#ifndef __CUDA_ARCH__\nint host_only() { return 1; }\n#endif\n"
    project.edit("csrc/saxpy.cu", "void saxpy(", host_only + "void saxpy(")
    project.build()

    project.edit("csrc/saxpy.cu", "return 1;", "return 2;")
    project.build()
    assert [tool for tool, _ in project.steps_run()] == ["c++", "cudafe++"]

    project.edit("csrc/scale.h", "2.0F", "3.0F")
    project.build()
    assert ("cicc", "csrc/saxpy.cu compute_80") in project.steps_run()

    (project.source / "csrc/saxpy.cu").touch()
    project.wheel.unlink()
    project.build()
    assert project.steps_run() == []


def test_a_file_that_the_assembler_reads_is_never_stale(saxpy):
    saxpy.edit("csrc/origin.cpp", "// These", 'asm(".incbin \\"data.bin\\"");\n//')
    saxpy.edit("recipe.toml", "nvcc-flags", 'include-dirs = ["csrc"]\nnvcc-flags')
    for text in (b"first payload", b"second payload"):
        (saxpy.source / "csrc/data.bin").write_bytes(text)
        saxpy.build()
        assert text in saxpy.member("saxpy/_C.so")
        (step,) = (s for s in saxpy.report["timeline"] if s["kind"] == "uncacheable")
        assert "assembler" in step["reason"]


def test_an_unknown_flag_compiles_whole_and_says_so(saxpy):
    saxpy.edit("recipe.toml", "nvcc-flags", 'cxx-flags = ["-march=native"]\nnvcc-flags')
    saxpy.edit("recipe.toml", '"-lineinfo"', '"-lineinfo", "--threads", "0"')
    saxpy.build()
    (step,) = (s for s in saxpy.report["timeline"] if s["kind"] == "uncacheable")
    assert step["subject"] == "csrc/origin.cpp"
    assert "-march=native" in step["reason"]


def test_the_cache_can_be_measured_and_pruned(cold_saxpy):
    def stats(*arguments):
        return json.loads(wheelmill("cache", *arguments, "--json", "--cache-dir", cache).stdout)

    cache = cold_saxpy.cache
    cold_saxpy.build()
    assert stats("stats")["entries"] == 6
    half = stats("stats")["size"] // 2
    assert stats("prune", "--cache-max", f"{half}B")["size"] <= half
    cold_saxpy.build("--cache-max", "0B")
    assert stats("stats")["entries"] == 0


@pytest.mark.parametrize(
    ("stop", "status", "sandbox"),
    [
        (signal.SIGINT, 130, "bubblewrap"),
        (signal.SIGTERM, 75, "landlock"),
        (signal.SIGKILL, -signal.SIGKILL, "bubblewrap"),
        (signal.SIGKILL, -signal.SIGKILL, "landlock"),
    ],
)
def test_a_stopped_build_leaves_no_process_and_goes_on_later(cold_saxpy, stop, status, sandbox):
    project = cold_saxpy
    work = project.folder / "work"
    flags = ["--work-dir", work, "--sandbox", sandbox, "--jobs", "1"]
    with subprocess.Popen(project.build_command(*flags), cwd=project.folder) as build:
        while len(list(project.cache.glob("steps/*/[0-9a-f]*"))) < 2:
            assert build.poll() is None
            time.sleep(0.01)
        build.send_signal(stop)
    assert build.returncode == status
    assert project.wheels == []
    assert project.manifest["pending"] == ["saxpy-cu130-torch2.11-cp312-cxx11-sm80"]

    patience = time.monotonic() + 20
    while (left := run("pgrep", "-af", work, status=None).stdout) and time.monotonic() < patience:
        time.sleep(0.05)
    assert left == ""

    project.build(*flags)
    assert project.report["steps"]["cached"] >= 2
    assert project.manifest["pending"] == []
    assert not list(work.iterdir())


def test_a_deadline_with_no_progress_is_a_failure(cold_saxpy):
    cold_saxpy.fetch()
    assert "deadline" in cold_saxpy.build("--deadline", "0.001s", status=1).stderr
