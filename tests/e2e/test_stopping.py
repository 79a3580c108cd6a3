"""However a build ends, nothing is lost and nothing is left behind."""

import random
import shutil
import signal
import subprocess
import time

import pytest
from harness import cache_entries, published, run, wait_until, wheelmill

pytestmark = pytest.mark.compiles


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
        wait_until(lambda: len(cache_entries(project.cache)) >= 2)
        build.send_signal(stop)
    assert build.returncode == status
    assert project.wheels == []
    assert project.manifest["pending"] == ["saxpy-cu130-torch2.11-cp312-cxx11-sm80"]

    wait_until(lambda: run("pgrep", "-af", work, status=None).stdout == "", seconds=20)

    project.build(*flags)
    assert project.report["steps"]["cached"] >= 2
    assert project.manifest["pending"] == []
    assert not list(work.iterdir())


def test_a_deadline_with_no_progress_is_a_failure(cold_saxpy):
    cold_saxpy.fetch()
    assert "deadline" in cold_saxpy.build("--deadline", "0.001s", status=1).stderr


def test_a_slurm_job_that_is_about_to_end_is_a_deadline(cold_saxpy):
    job = {"SLURM_JOB_ID": 7, "SLURM_JOB_END_TIME": int(time.time()) + 5, "PATH": "/nowhere"}
    cold_saxpy.fetch()
    assert "deadline" in cold_saxpy.build(env=job, status=1).stderr


def test_only_the_objects_that_were_left_are_compiled(cold_saxpy):
    project = cold_saxpy
    for number in range(10):
        text = f"#include <map>\nint size_{number}() {{ return std::map<int, int>().size(); }}\n"
        (project.source / f"csrc/part{number}.cpp").write_text(text)
    project.build("--compile-only")
    total = project.report["steps"]["run"]
    shutil.rmtree(project.cache)

    with subprocess.Popen(project.build_command("--jobs", "1"), cwd=project.folder) as build:
        wait_until(lambda: len(cache_entries(project.cache)) > 6)
        build.terminate()
    done = project.report["steps"]["run"]
    for source in project.source.rglob("*"):
        source.touch()
    project.build()
    assert 6 <= done < total
    assert project.report["steps"]["run"] == total - done


def test_a_build_killed_at_any_of_fifty_moments_ends_with_the_same_bytes(cold_saxpy):
    project = cold_saxpy
    work = project.folder / "work"

    def undisturbed_seconds():
        shutil.rmtree(project.out, ignore_errors=True)
        began = time.monotonic()
        project.build("--work-dir", work)
        return time.monotonic() - began

    project.fetch()
    cold, warm = undisturbed_seconds(), undisturbed_seconds()
    expected = published(project.out)

    chance = random.Random(50)
    kills = 0
    while kills < 50:
        # Most start with a full cache, since packing and publishing are where files are written.
        is_cold = kills % 6 == 0
        for folder in (project.out, project.cache) if is_cold else (project.out,):
            shutil.rmtree(folder)
        command = project.build_command("--work-dir", work)
        with subprocess.Popen(command, cwd=project.folder) as build:
            time.sleep(chance.uniform(0, cold if is_cold else warm))
            build.kill()
        kills += build.returncode == -signal.SIGKILL
        for wheel in project.wheels:
            assert wheel.read_bytes() == expected[wheel.name]
        project.build("--work-dir", work)
        assert published(project.out) == expected
    wheelmill("verify", project.out)
    assert run("pgrep", "-af", work, status=None).stdout == ""
