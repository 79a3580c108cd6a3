"""Sources from archives, servers and repositories. Nothing here is compiled."""

import hashlib
import http.server
import io
import json
import shutil
import tarfile

import pytest
from harness import run, serve, wheelmill

pytestmark = pytest.mark.compiles  # They need a whole torch.


def write_recipe(demo, source):
    (demo.folder / "fork.toml").write_text(f'name = "fork"\nbuilder = "pep517"\nsource = {source}')
    demo.set_matrix(recipe="fork.toml")


def say_and_stop(demo, words):
    """A build of these sources shows at once which they were."""
    (demo.source / "setup.py").write_text(f"raise SystemExit('this is {words}')")


@pytest.mark.parametrize("escape", ["../x", "/tmp/x", "demo-1/link/x"])
def test_an_sdist_that_reaches_outside_its_folder_is_refused(demo, tmp_path, escape):
    with tarfile.open(tmp_path / "demo-1.tar.gz", "w:gz") as sdist:
        link = tarfile.TarInfo("demo-1/link")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        sdist.addfile(link)
        sdist.addfile(tarfile.TarInfo(escape.replace("/tmp", str(tmp_path))), io.BytesIO())
    demo.set_matrix(recipe="demo-1.tar.gz")
    message = demo.build("--store-dir", tmp_path / "store", status=2).stderr
    assert "would be unpacked outside its folder" in message
    assert not list(tmp_path.rglob("x"))


def test_a_download_is_tried_again_and_checked(demo, tmp_path):
    class Flaky(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            return self.send_error(failures.pop()) if failures else super().do_GET()

    say_and_stop(demo, f"the download for {tmp_path}")
    archive = shutil.make_archive(tmp_path / "demo", "gztar", tmp_path, demo.source.name)
    sha256 = hashlib.sha256((tmp_path / archive).read_bytes()).hexdigest()
    failures = [503, 500]
    with serve(tmp_path, Flaky) as url:
        write_recipe(demo, f'{{ url = "{url}/demo.tar.gz", sha256 = "{sha256}" }}')
        demo.fetch()
        assert failures == []
        assert "this is the download" in demo.build("--offline", status=1).stderr

        write_recipe(demo, f'{{ url = "{url}/demo.tar.gz", sha256 = "{sha256[::-1]}" }}')
        assert "[hash-mismatch]" in demo.build(status=1).stderr


def test_a_branch_stays_at_its_pinned_commit_until_it_is_upgraded(demo, tmp_path):
    def commit(words):
        say_and_stop(demo, words)
        git = ["git", "-C", tmp_path, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        run(*git, "add", demo.source)
        run(*git, "commit", "--message", words)
        return run(*git, "rev-parse", "HEAD").stdout.strip()

    run("git", "init", "--initial-branch", "main", tmp_path)
    first = commit("the first commit")
    write_recipe(demo, f'{{ git = "file://{tmp_path}", rev = "main", subdir = "setuptools_demo" }}')
    assert json.loads(wheelmill("lock", demo.matrix, "--json").stdout)["changed"]
    assert json.loads(demo.lock.read_text())["sources"]["fork"]["digest"] == first
    assert "://" not in demo.lock.read_text()

    commit("the second commit")
    assert "this is the first commit" in demo.build(status=1).stderr
    wheelmill("lock", demo.matrix, "--upgrade", "fork")
    assert "this is the second commit" in demo.build(status=1).stderr

    write_recipe(demo, f'{{ git = "file://{tmp_path}", rev = "mian" }}')
    assert 'no branch or tag named "mian"' in demo.build(status=2).stderr
