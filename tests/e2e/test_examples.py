"""The commands of the CI examples, run in the order in which those systems would run them."""

import json
import os
import shutil
from pathlib import Path

import pytest
import yaml
from harness import BINARY, ROOT, published, run

pytestmark = pytest.mark.compiles


@pytest.fixture
def shell(saxpy):
    saxpy.set_matrix(arch=[["8.0"], ["9.0"]])
    saxpy.build("--out", "expected")

    def run_commands(commands, **variables):
        env = {"PATH": f"{Path(BINARY).parent}:{os.environ['PATH']}", **variables}
        for command in commands:
            # The store is shared with the other tests, and must not be pruned.
            command = command.replace("--store-max 9G", "--store-max 999G")
            if not command.startswith("pip"):
                env["WHEELMILL_CACHE_DIR"] = saxpy.cache
                run("bash", "-eo", "pipefail", "-c", command, cwd=saxpy.folder, env=env)

    return run_commands


def example(name):
    return yaml.safe_load((ROOT / "docs/examples" / name).read_text())


def test_github_actions(shell, saxpy, tmp_path):
    def commands(job):
        steps = example("github-actions.yml")["jobs"][job]["steps"]
        return [step["run"] for step in steps if "run" in step]

    shell(commands("plan"), GITHUB_OUTPUT=tmp_path / "output")
    for job in json.loads((tmp_path / "output").read_text().removeprefix("matrix="))["include"]:
        shell(commands("build"), SHARD=job["shard"])
        shutil.move(saxpy.out, tmp_path / f"shards/shard-{job['number']}")
    shell(commands("merge"))
    assert published(saxpy.out) == published(tmp_path / "expected")


def test_gitlab_ci(shell, saxpy, tmp_path):
    jobs = example("gitlab-ci.yml")
    build, count = jobs["build"], jobs["build"]["parallel"]
    for index in range(1, count + 1):
        shell(build["script"] + build["after_script"], CI_NODE_INDEX=index, CI_NODE_TOTAL=count)
    shell(jobs["merge"]["script"])
    assert published(saxpy.out) == published(tmp_path / "expected")
