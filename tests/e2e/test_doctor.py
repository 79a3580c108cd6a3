import sys
import zipfile

import pytest
from handmade import (
    LABEL,
    SITE_PACKAGES,
    USES_C10,
    ask,
    codes,
    new_python,
    pack,
    python_beside_torch,
)
from harness import run, wheelmill

pytestmark = pytest.mark.compiles

# Loads each library given, as an extension is loaded, and prints whether that worked.
LOAD = """
import ctypes, sys, torch
for library in sys.argv[1:]:
    try:
        print(bool(ctypes.CDLL(library)))
    except OSError:
        print(False)
"""


def doctor(*arguments, python=sys.executable, **options):
    return ask("doctor", "--env", python, *arguments, **options)


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """One without torch, which takes seconds to import."""
    return new_python(tmp_path_factory.mktemp("bare"))


def test_the_environment_is_described_with_the_command_that_builds_for_it():
    document = doctor("--arch", "h100", "--driver", "570.86.15")
    environment = document["environment"]
    assert environment["torch"] == {"version": "2.11.0", "cuda": "13.0", "abi": "cxx11"}
    assert (environment["gpus"], environment["driver"]) == (["9.0"], "570.86.15")
    assert "--cuda 13.0 --torch 2.11.0" in document["command"]
    assert document["command"].endswith("--abi cxx11 --arch 9.0")
    assert "driver-too-old" in codes(document)


def test_a_python_without_torch_is_reported(bare_python):
    assert "[torch-missing]" in wheelmill("doctor", "--env", bare_python, status=1).stdout


def test_each_library_gets_the_verdict_of_a_real_load(compilers, tmp_path):
    c10 = SITE_PACKAGES / "torch/lib/libc10.so"
    cases = {
        "fine": compilers.library(USES_C10, c10),
        "cxx11-abi-mismatch": compilers.library(USES_C10, c10, "-D_GLIBCXX_USE_CXX11_ABI=0"),
        "torch-symbol-missing": compilers.library(USES_C10.replace("Error", "Gone"), c10),
        "cudart-mismatch": compilers.needing("libcudart.so.10.2"),
        "glibc-too-old": compilers.needing("libc.so.6", "GLIBC_2.99"),
        "libstdcxx-too-old": compilers.needing("libstdc++.so.6", "GLIBCXX_3.4.99"),
        "unknown-library": compilers.needing("libfoo.so.1"),
        "symbol-missing": compilers.library("void gone(); void use() { gone(); }"),
    }
    wheel = pack(tmp_path, {f"{code}.so": library for code, library in cases.items()})
    document = doctor(wheel)
    errors = [item for item in document["findings"] if item["severity"] == "error"]
    verdicts = [(item["message"].split(".so ")[0], item["code"]) for item in errors]
    assert verdicts == [(code, code) for code in cases if code != "fine"]
    assert document["loads"] is False

    with zipfile.ZipFile(wheel) as archive:
        files = [archive.extract(f"{code}.so", tmp_path) for code in cases]
    loaded = run(sys.executable, "-c", LOAD, *files).stdout.split()
    assert loaded == [str(code == "fine") for code in cases]


def test_a_library_is_found_where_the_loader_looks(compilers, bare_python, tmp_path):
    wheel = pack(tmp_path, {"_C.so": compilers.needing("libfoo.so.1", "FOO_2")}, label="")
    compilers.needing("libfoo.so.1", "FOO_1")
    copy = tmp_path / "libfoo.so.1"
    copy.write_bytes((compilers.folder / "stub.so").read_bytes())
    document = doctor(wheel, python=bare_python, env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert codes(document) == ["library-too-old"]
    assert str(copy) in document["findings"][0]["message"]


def test_a_library_off_the_search_path_counts_if_the_package_opens_it(
    compilers, bare_python, tmp_path
):
    files = {"demo/_C.so": compilers.needing("libfoo.so.1")}
    files["demo/libfoo.so.1"] = (compilers.folder / "stub.so").read_bytes()
    assert codes(doctor(pack(tmp_path, files, label=""), python=bare_python)) == ["unknown-library"]
    files["demo/__init__.py"] = b"ctypes.CDLL(here / 'libfoo.so.1')"
    assert doctor(pack(tmp_path, files, label=""), python=bare_python)["loads"]


def test_python_modules_that_an_import_needs_are_looked_for(bare_python, tmp_path):
    optional = b"from . import part\ntry:\n    import absent_but_optional\nexcept: pass"
    files = {"demo/__init__.py": optional, "demo/part.py": b"import json", "demo/x.py": b"import y"}
    assert doctor(pack(tmp_path, files, label=""), python=bare_python)["loads"]
    files["demo/part.py"] = b"from absent.inner import name"
    (error, _) = doctor(pack(tmp_path, files, label=""), python=bare_python)["findings"]
    assert error["code"] == "module-missing" and "imports absent," in error["message"]
    declared = pack(tmp_path, files, label="", headers={"Requires-Dist": "absent"})
    assert codes(doctor(declared, python=bare_python), "warning") == ["requirement-missing"]
    too_new = pack(tmp_path, files, label="", headers={"Requires-Dist": "pytest<2"})
    assert "requires pytest<2," in doctor(too_new, python=sys.executable)["findings"][0]["message"]


def test_a_placeholder_that_only_raises_will_not_load(bare_python, tmp_path):
    refusal = b"raise ImportError('see our own index')"
    guarded = pack(tmp_path, {"demo/__init__.py": b"if False: " + refusal}, label="")
    assert doctor(guarded, python=bare_python)["loads"]
    files = {"demo/__init__.py": refusal}
    placeholder = pack(tmp_path, files, label="", headers={"Requires-Dist": "absent"})
    document = doctor(placeholder, python=bare_python)
    assert codes(document) == ["import-refused"] and not document["loads"]
    assert "see our own index" in document["findings"][0]["message"]


def test_an_executable_stack_is_noticed(compilers, bare_python, tmp_path):
    wheel = pack(tmp_path, {"_C.so": compilers.library("", "-Wl,-z,execstack")}, label="")
    assert doctor(wheel, python=bare_python)["findings"][0]["code"] == "executable-stack"
    assert "executable-stack" in codes(ask("audit", wheel), "warning")


def test_newly_compressed_device_code_needs_driver_550(compilers, bare_python, tmp_path):
    wheel = pack(tmp_path, {"_C.so": compilers.kernel("sm_80", compress=True)}, label="cu128")
    for driver, expected in [("535", ["driver-too-old"]), ("550", [])]:
        document = doctor(wheel, "--arch", "8.0", "--driver", driver, python=bare_python)
        assert codes(document) == expected


@pytest.mark.parametrize(("old", "new"), [(".whl", " (1).whl"), ("+", "%2B"), ("-py3-none", "")])
def test_a_renamed_wheel_is_given_its_name_back(bare_python, tmp_path, old, new):
    wheel = pack(tmp_path, {}, label="local", tag="py3-none-any")
    renamed = wheel.rename(tmp_path / wheel.name.replace(old, new))
    assert doctor(renamed, python=bare_python)["findings"][0]["fix"] == f"rename it to {wheel.name}"


@pytest.mark.parametrize(
    ("targets", "gpu", "driver", "expected", "launches"),
    [
        (["sm_80"], "8.6", "580", [], True),
        (["sm_80"], "7.5", "580", ["no-kernel-image"], False),
        (["sm_80"], "8.0", "570", ["driver-too-old"], False),
        (["sm_80", "compute_90"], "10.0", "580", ["jit-only"], True),
        (["sm_80", "sm_120f", "compute_120f"], "12.1", "580", [], True),
        (["sm_120a"], "12.1", "580", ["no-kernel-image"], False),
    ],
)
def test_launching(compilers, bare_python, tmp_path, targets, gpu, driver, expected, launches):
    wheel = pack(tmp_path, {"_C.so": compilers.kernel(*targets)}, label="cu130")
    document = doctor(wheel, "--arch", gpu, "--driver", driver, python=bare_python)
    assert [item["code"] for item in document["findings"]] == expected
    assert (document["loads"], document["launches"]) == (True, launches)


def test_the_right_wheel_is_picked_or_each_is_explained(compilers, tmp_path):
    def add(label, *targets, **options):
        return pack(tmp_path, {"_C.so": compilers.kernel(*targets)}, label, **options)

    right = add(f"{LABEL}.sm90", "sm_90a")
    add(f"{LABEL}.sm80.sm90ptx", "sm_80", "compute_90")
    add("cu130torch2.9cxx11abitrue.sm90", "sm_90a")
    add("cu128torch2.11cxx11abitrue.sm90", "sm_90a")
    add(f"{LABEL}.sm90", "sm_90a", tag="cp38-cp38-linux_x86_64")
    shared = pack(tmp_path, {}, label="", tag="py3-none-any", name="addon")

    document = doctor(tmp_path, "--arch", "9.0", "--driver", "580")
    assert (document["pick"], document["picks"]) == (right.name, [right.name, shared.name])

    document = doctor(tmp_path, "--arch", "7.5", "--driver", "580")
    assert document["pick"] is None
    assert sorted(codes(document)) == [
        "cuda-version-differs",
        "no-kernel-image",
        "no-kernel-image",
        "python-tag",
        "torch-version-differs",
    ]


def test_the_newest_version_is_picked(bare_python, tmp_path):
    suffixes = [".dev3", "a1", "rc9", "rc10.dev1", "rc10", "", ".post9", ".post10", ".1a1"]
    for suffix in suffixes:
        newest = pack(tmp_path, {}, label="", tag="py3-none-any", release=f"1.0{suffix}")
        assert doctor(tmp_path, python=bare_python)["pick"] == newest.name


def test_install_takes_the_pick_and_leaves_torch_alone(compilers, tmp_path):
    python, packages = python_beside_torch(tmp_path / "env")
    house = tmp_path / "house"
    for arch, target in {"sm80": "sm_80", "sm90": "sm_90a"}.items():
        files = {"demo/__init__.py": f"# {arch}".encode(), "demo/_C.so": compilers.kernel(target)}
        pack(house, files, f"{LABEL}.{arch}")
    install = ["install", house, "--env", python, "--offline", "--arch"]

    assert "no-kernel-image" in wheelmill(*install, "7.5", status=1).stderr
    assert not (packages / "demo").exists()
    older = tmp_path / "demo.py"
    older.write_text("raise ImportError")
    said = wheelmill(*install, "8.6", env={"PYTHONPATH": str(tmp_path)}).stderr
    assert "imported demo" in said and f"takes {older}, not the wheel's copy" in said
    assert (packages / "demo/__init__.py").read_text() == "# sm80"
    advice = wheelmill("doctor", "--env", python, "--arch", "h100", status=1).stdout
    assert "wheelmill install --stale --arch 9.0" in advice
    assert not (packages / "torch").exists()


def test_bad_input_is_refused(bare_python, tmp_path):
    for arguments, complaint in [
        ([tmp_path], "no wheel in"),
        ([tmp_path / "gone.whl"], "gone.whl"),
        (["--driver", "12.8"], "570.86.15"),
    ]:
        assert complaint in wheelmill("doctor", "--env", bare_python, *arguments, status=2).stderr
