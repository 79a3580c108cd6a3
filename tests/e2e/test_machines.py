"""Odd file systems, full disks, and other runs."""

import json
import subprocess
import sys
import zipfile

import pytest
from harness import published, run

pytestmark = pytest.mark.compiles

BROKEN_FLOCK = """
#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>
int flock(int fd, int operation) {
  if (FAILURE == EBADF && (fcntl(fd, F_GETFL) & O_ACCMODE) != O_RDONLY) {
    return syscall(SYS_flock, fd, operation);
  }
  errno = FAILURE;
  return -1;
}
"""


def break_flock(project, failure):
    """The start of a command in which flock() fails as on Lustre, or with EBADF as on NFSv4."""
    gcc = project.toolchain() / "bin/x86_64-conda-linux-gnu-gcc"
    library = project.folder / "flock.so"
    flags = ["-shared", "-fPIC", f"-DFAILURE={failure}", "-o", library]
    run(gcc, *flags, "-x", "c", "-", input=BROKEN_FLOCK)
    return ["env", f"LD_PRELOAD={library}"]


def test_work_cache_and_output_may_be_on_three_file_systems(saxpy, tmp_path):
    saxpy.build()
    mounts = [word for name in "abc" for word in ("--tmpfs", tmp_path / name)]
    saxpy.in_namespace(mounts, "build --work-dir a --cache-dir b --out c; cp -r c copy")
    assert published(tmp_path / "copy") == published(saxpy.out)


def test_a_container_that_denies_user_namespaces_gives_the_same_bytes(saxpy, tmp_path):
    saxpy.build("--out", "expected")
    saxpy.in_namespace(
        ["--unshare-user", "--disable-userns", "--cap-drop", "ALL"], "build --cache-dir cold"
    )
    assert saxpy.report["sandbox"] == "landlock"
    assert published(saxpy.out) == published(tmp_path / "expected")


@pytest.mark.parametrize("flag", ["--work-dir", "--cache-dir", "--out"])
def test_a_full_disk_is_named_and_the_build_goes_on_later(saxpy, tmp_path, flag):
    saxpy.build("--out", "expected")
    small = tmp_path / "small"
    saxpy.in_namespace(
        ["--size", str(2**26), "--tmpfs", small],
        f"""
        head -c {2**26 - 2**14} /dev/zero >small/filler
        if build {flag} small/ours 2>error; then exit 1; fi
        test -z "$(find small wheelhouse -name '*.whl' -o -name '*.partial')"
        rm small/filler
        build {flag} small/ours
        test {flag} != --out || cp -r small/ours wheelhouse
        """,
    )
    message = (tmp_path / "error").read_text()
    assert "[disk-full]" in message
    assert f"the file system at {small}," in message
    assert published(saxpy.out) == published(tmp_path / "expected")


@pytest.mark.parametrize("failure", ["ENOSYS", "ENOLCK", "EBADF"])
def test_racing_builds_agree_where_flock_is_broken(saxpy, failure):
    saxpy.set_matrix(arch=[["8.0"], ["9.0"]])
    saxpy.build("--out", "expected")
    command = [*break_flock(saxpy, failure), *saxpy.build_command()]
    racers = [
        subprocess.Popen([*command, "--only", glob], cwd=saxpy.folder)
        for glob in ("*sm80", "*sm90", "*")
    ]
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    assert published(saxpy.out) == published(saxpy.folder / "expected")
    assert not list(saxpy.out.rglob("*.lease"))


def test_a_run_says_whom_it_waits_for_and_goes_on_when_that_one_dies(saxpy):
    lock = saxpy.out / "logs/.lock"
    lock.parent.mkdir(parents=True)
    lock.write_text("the holder")
    hold = "import fcntl, sys; fcntl.flock(f := open(sys.argv[1]), fcntl.LOCK_EX); input('held\\n')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, lock], **pipes) as holder:
        holder.stdout.readline()
        with subprocess.Popen(saxpy.build_command(), cwd=saxpy.folder, **pipes) as build:
            assert any(b"held by the holder" in line for line in build.stderr)
            holder.kill()
            build.communicate()
    assert build.returncode == 0


def test_the_lease_of_a_killed_run_lapses(saxpy):
    lease = saxpy.out / "logs/.lock.lease"
    lease.parent.mkdir(parents=True)
    lease.write_text("last beat")
    result = run(*break_flock(saxpy, "ENOSYS"), *saxpy.build_command(), cwd=saxpy.folder)
    assert "waiting for" in result.stderr
    assert not lease.exists()


def test_sixteen_compiles_with_one_name_and_one_pid_stay_apart(saxpy):
    for number in range(16):
        text = (
            f'extern "C" [[gnu::visibility("default")]] int get_{number}() {{ return {number}; }}'
        )
        (saxpy.source / f"csrc/{number}").mkdir()
        (saxpy.source / f"csrc/{number}/same.cu").write_text(text)
    saxpy.edit("recipe.toml", "csrc/*.cu", "csrc/**/*.cu")
    saxpy.build("--jobs", "16", "--sandbox", "bubblewrap")  # There, every step is pid 1.

    library = saxpy.folder / "library.so"
    library.write_bytes(saxpy.member("saxpy/_C.so"))
    code = f"import ctypes; library = ctypes.CDLL('{library}')\n"
    code += "print([library[f'get_{number}']() for number in range(16)])"
    cudart = {"LD_LIBRARY_PATH": saxpy.toolchain() / "targets/x86_64-linux/lib"}
    assert json.loads(run(sys.executable, "-c", code, env=cudart).stdout) == list(range(16))


@pytest.mark.parametrize(("epoch", "date"), [(0, (1980, 1, 1)), (1700000000, (2023, 11, 14))])
def test_source_date_epoch_dates_the_entries(saxpy, epoch, date):
    saxpy.build(env={"SOURCE_DATE_EPOCH": epoch})
    with zipfile.ZipFile(saxpy.wheel) as wheel:
        assert {entry.date_time[:3] for entry in wheel.infolist()} == {date}
