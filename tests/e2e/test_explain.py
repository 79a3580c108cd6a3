import json

from handmade import codes
from harness import wheelmill

OOM = "nvcc error   : 'cicc' died due to signal 9 (Kill signal)"


def test_a_file_and_stdin_give_the_cause_and_the_fix(tmp_path):
    log = tmp_path / "build.log"
    log.write_bytes(f"\xff\n{OOM}\nninja: build stopped: subcommand failed.\n".encode("latin-1"))
    cause, evidence, fix = wheelmill("explain", log, status=1).stdout.splitlines()
    assert cause.startswith("error: ") and cause.endswith("[oom]")
    assert evidence == f"  line 2: {OOM}"
    assert fix.startswith("  fix: ")
    assert codes(json.loads(wheelmill("explain", "--json", input=OOM, status=1).stdout)) == ["oom"]


def test_it_says_when_it_does_not_know():
    log = "k.cu(3): error: expected a ;\nninja: build stopped: subcommand failed.\n"
    assert "no known cause" in wheelmill("explain", "-", input=log).stdout
    assert json.loads(wheelmill("explain", "--json", input=log).stdout)["findings"] == []


def test_a_missing_log_is_bad_input(tmp_path):
    assert "gone.log" in wheelmill("explain", tmp_path / "gone.log", status=2).stderr
