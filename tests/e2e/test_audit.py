import random
import struct
import sys
from importlib.metadata import version

import pytest
from handmade import LABEL, USES_C10, ask, codes, pack
from harness import wheelmill

pytestmark = pytest.mark.compiles


def audit(*wheels):
    return ask("audit", *wheels)


@pytest.mark.parametrize("compress", [False, True])
def test_a_true_wheel_passes_and_is_described(compilers, tmp_path, compress):
    files = {
        "demo/gpu.so": compilers.kernel(
            "sm_80", "sm_90", "sm_120f", "compute_120f", compress=compress
        ),
        "demo/hopper.so": compilers.kernel("sm_90a"),
        "demo/binding.so": compilers.library(USES_C10),
    }
    wheel = pack(tmp_path, files, f"{LABEL}.sm80.sm90.sm120ptx.nightly")
    document = audit(wheel)
    assert codes(document) == []
    gpu, hopper, binding = document["wheels"][0]["libraries"]
    assert (list(gpu["machine_code"]), list(gpu["ptx"])) == (["8.0", "9.0", "12.0f"], ["12.0f"])
    assert (list(hopper["machine_code"]), hopper["cuda_runtime"]) == (["9.0a"], "static")
    assert binding["abi"] == "cxx11"
    assert "sm_90a" in wheelmill("audit", wheel).stdout


def test_a_label_is_held_to_the_binary(compilers, tmp_path):
    for label, library, fact in [
        ("cu13torch2.11cxx11abiFALSE", compilers.library(USES_C10), "c10::Error::Error"),
        ("cu13torch2.11cxx11abiTRUE", compilers.needing("libcudart.so.12"), "libcudart.so.12"),
        (f"{LABEL}.sm90", compilers.kernel("sm_80"), "holds sm_80"),
    ]:
        document = audit(pack(tmp_path, {"demo/_C.so": library}, label))
        assert codes(document) == ["label-contradicts-binary"]
        assert fact in document["findings"][0]["message"]


def test_symbols_are_looked_for_in_the_torch_of_each_environment(compilers, tmp_path):
    here = f"--env={sys.executable}"
    wheel = pack(tmp_path, {"_C.so": compilers.library(USES_C10)})
    document = audit(wheel, here)
    assert codes(document) == []
    assert document["wheels"][0]["links_to"] == [version("torch")]
    assert (
        f"finds its symbols in torch {version('torch')}" in wheelmill("audit", wheel, here).stdout
    )

    wheel = pack(tmp_path, {"_C.so": compilers.library(USES_C10.replace("Error", "Gone"))})
    assert codes(audit(wheel)) == []
    document = audit(wheel, here)
    assert codes(document) == ["torch-symbol-missing"]
    assert document["wheels"][0]["links_to"] == []


def test_each_library_is_held_to_the_archs_in_the_name(compilers, tmp_path):
    files = {"hopper.so": compilers.kernel("sm_90a"), "old.so": compilers.kernel("sm_80")}
    document = audit(pack(tmp_path, files, f"{LABEL}.sm80.sm90"))
    assert codes(document) == ["label-contradicts-binary"]
    assert "old.so cannot run on sm_90" in document["findings"][0]["message"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-g", []),
        ("-mneeded", []),
        ("-g -march=native", ["cpu-specific"]),
        ("-mneeded -march=x86-64-v3", ["cpu-specific"]),
        ("-frecord-gcc-switches -march=haswell", ["cpu-specific"]),
    ],
)
def test_a_library_that_records_a_newer_cpu_is_reported(compilers, tmp_path, flags, expected):
    library = compilers.library("int one() { return 1; }", *flags.split())
    warnings = codes(audit(pack(tmp_path, {"_C.so": library})), "warning")
    assert [code for code in warnings if code != "absolute-rpath"] == expected


def test_archs_in_the_name_need_device_code(compilers, tmp_path):
    wheel = pack(tmp_path, {"demo/_C.so": compilers.library()}, f"{LABEL}.sm90")
    assert codes(audit(wheel)) == ["no-device-code"]


def test_metadata_is_held_to_the_name(tmp_path):
    def findings(headers):
        found = audit(pack(tmp_path, {}, headers=headers))["findings"]
        return [(item["severity"], item["code"]) for item in found]

    assert findings({}) == []
    assert findings({"Version": "1.0"}) == [("error", "version-mismatch")]
    assert findings({"Name": "other"}) == [("error", "name-mismatch")]
    assert findings({"Requires-Dist": "torch==2.9.*"}) == [("error", "version-mismatch")]
    assert findings({"Requires-Dist": "torch"}) == [("warning", "torch-unpinned")]


@pytest.mark.parametrize("member", ["demo.py", "unlisted.py"])
def test_members_are_held_to_record(tmp_path, member):
    document = audit(pack(tmp_path, {"demo.py": b"a = 1"}, tampered={member: b"a = 2"}))
    assert codes(document) == ["record-mismatch"]
    assert member in document["findings"][0]["message"]


@pytest.mark.parametrize(
    ("soname", "version", "expected"),
    [
        ("libc.so.6", "GLIBC_2.4", []),
        ("libc.so.6", "GLIBC_2.32", ["platform-tag"]),
        ("libstdc++.so.6", "GLIBCXX_3.4.32", ["platform-tag"]),
        ("libtorch.so", None, []),
        ("libcudart.so.13", "libcudart.so.13", []),
        ("libcuda.so.1", None, []),
        ("libfoo.so.1", None, ["unknown-library"]),
    ],
)
def test_needs_are_held_to_the_platform(compilers, tmp_path, soname, version, expected):
    wheel = pack(tmp_path, {"demo/_C.so": compilers.needing(soname, version)})
    assert codes(audit(wheel)) == expected


def test_a_library_that_the_wheel_holds_is_known(compilers, tmp_path):
    files = {"_C.so": compilers.needing("libfoo.so.1"), "libs/libfoo.so.1": compilers.library()}
    assert codes(audit(pack(tmp_path, files))) == []


def test_binaries_are_held_to_the_tags(compilers, tmp_path):
    files = {"_C.cpython-311-x86_64-linux-gnu.so": compilers.library("", "-Wl,-rpath,/opt/build")}
    assert codes(audit(pack(tmp_path, files, tag="cp312-cp312-linux_x86_64"))) == ["python-tag"]
    document = audit(pack(tmp_path, files, tag="cp311-cp311-any"))
    assert codes(document) == ["platform-tag"]
    assert codes(document, "warning") == ["absolute-rpath"]


def test_what_is_no_wheel_is_refused_with_the_reason(tmp_path):
    wheel = pack(tmp_path, {"demo.py": b"a = 1"})
    whole = wheel.read_bytes()
    for content, reason in [
        (b"", "not a zip"),
        (b"<html>404</html>", "not a zip"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (whole[: len(whole) // 2], "cut off"),
        (pack(tmp_path, {"../demo.py": b""}).read_bytes(), "outside its folder"),
    ]:
        wheel.write_bytes(content)
        document = audit(wheel)
        assert codes(document) == ["not-a-wheel"]
        assert reason in str(document["findings"])


def test_a_zip_bomb_is_refused_whether_or_not_it_admits_its_size(tmp_path):
    def audit_claiming(claimed):
        wheel.write_bytes(honest.replace(struct.pack("<I", size), struct.pack("<I", claimed)))
        return audit(wheel)["findings"][0]["message"]

    size = 80 * 2**20
    wheel = pack(tmp_path, {"zeros": bytes(size)})
    honest = wheel.read_bytes()
    assert audit(wheel)["findings"] == []
    assert "would unpack to more than" in audit_claiming(2**30 + 1)
    assert "zeros cannot be unpacked" in audit_claiming(1000)


@pytest.mark.long
def test_our_own_wheel_is_no_zip_bomb_however_well_it_compresses(tmp_path):
    (tmp_path / "tables").mkdir()
    with (tmp_path / "tables/zeros.bin").open("wb") as table:
        table.truncate(2**30 + 1)
    recipe = 'name = "t"\nversion = "1"\nbuilder = "native"\nsource.path = "."\npackages = "tables"'
    (tmp_path / "recipe.toml").write_text(recipe)
    wheelmill("build", ".", "--torch", "2.11.0", "--python", "3.12", "--arch", "8.0", cwd=tmp_path)
    assert list(tmp_path.glob("wheelhouse/simple/any/t/index.html"))


def test_a_member_of_many_chunks_is_hashed_whole(tmp_path):
    assert audit(pack(tmp_path, {"data": random.Random(0).randbytes(9 * 2**20)}))["findings"] == []


def test_a_damaged_library_is_named(compilers, tmp_path):
    whole = compilers.kernel("sm_80")
    fatbin_header = struct.pack("<IHH", 0xBA55ED50, 1, 16)
    for library in (whole[: len(whole) // 2], whole.replace(fatbin_header, b"garbage!")):
        document = audit(pack(tmp_path, {"demo/_C.so": library}))
        assert codes(document) == ["damaged-library"]
        assert "demo/_C.so" in document["findings"][0]["message"]


def test_one_bad_wheel_does_not_hide_the_others(tmp_path):
    bad = tmp_path / "bad-1-py3-none-any.whl"
    bad.write_text("no")
    good = pack(tmp_path, {})
    document = audit(bad, good)
    assert [item["wheel"] for item in document["findings"]] == [bad.name]
    assert [wheel["file"] for wheel in document["wheels"]] == [good.name]
    assert "gone.whl" in wheelmill("audit", good, tmp_path / "gone.whl", status=2).stderr
