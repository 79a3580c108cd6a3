"""Wheels as another builder might make them, faults included, from real compilers' output."""

import base64
import hashlib
import json
import sys
import sysconfig
import zipfile
from pathlib import Path

from harness import run, wheelmill

LABEL = "cu130torch2.11cxx11abitrue"
TAG = "py3-none-manylinux_2_28_x86_64"
SITE_PACKAGES = Path(sysconfig.get_path("platlib"))

# Imports c10::Error's constructor, as every TORCH_CHECK does, without torch's slow headers.
USES_C10 = """
#include <string>
namespace c10 {
struct SourceLocation { const char *function, *file; unsigned line; };
struct Error { Error(SourceLocation, std::string); char state[256]; };
}
void fail(std::string& why) { c10::Error({}, static_cast<std::string&&>(why)); }
"""


def record_row(name, content):
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(content)}\n"


def pack(
    folder, files, label=LABEL, tag=TAG, name="demo", headers=None, tampered=None, release="1.0"
):
    """`headers` replace those of METADATA; `tampered` members are swapped in after RECORD."""
    version = f"{release}+{label}" if label else release
    info = f"{name}-{version}.dist-info"
    pin = {"Requires-Dist": "torch==2.11.*"} if "torch" in label else {}
    fields = {"Metadata-Version": "2.1", "Name": name, "Version": version} | pin | (headers or {})
    texts = {
        "METADATA": "".join(f"{key}: {value}\n" for key, value in fields.items() if value),
        "WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n",
    }
    members = files | {f"{info}/{file}": text.encode() for file, text in texts.items()}
    record = "".join(record_row(*member) for member in members.items()) + f"{info}/RECORD,,\n"
    folder.mkdir(exist_ok=True)
    wheel = folder / f"{name}-{version}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in (members | {f"{info}/RECORD": record} | (tampered or {})).items():
            archive.writestr(member, content)
    return wheel


class Compilers:
    def __init__(self, folder, toolchain):
        self.folder = folder
        self.nvcc = toolchain / "bin/nvcc"
        self.cxx = toolchain / "bin/x86_64-conda-linux-gnu-g++"
        self.kernels = {}

    def compile(self, compiler, file, source, flags):
        (self.folder / file).write_text(source)
        run(compiler, "-shared", file, "-o", "out.so", *flags, cwd=self.folder)
        return (self.folder / "out.so").read_bytes()

    def library(self, source="", *flags):
        return self.compile(self.cxx, "source.cpp", source, ["-fPIC", "-O2", *flags])

    def needing(self, soname, version=None):
        """A library that is linked to `soname`, and to that symbol version of it."""
        (self.folder / "versions").write_text(f"{version or ''} {{ global: *; }};")
        flags = ["-nostdlib", f"-Wl,-soname,{soname},--version-script,versions"]
        (self.folder / "stub.so").write_bytes(self.library("void stub() {}", *flags))
        return self.library("void stub(); void use() { stub(); }", "-nostdlib", "stub.so")

    def kernel(self, *targets, compress=False):
        """A library with one kernel, for targets such as sm_80 and compute_90."""
        flags = ["-ccbin", self.cxx, "-Xcompiler=-fPIC", *["-Xfatbin=-compress-all"] * compress]
        flags += [f"-gencode=arch=compute_{code.split('_')[1]},code={code}" for code in targets]
        source = "__global__ void one(int* out) { *out = 1; }"
        if (key := tuple(flags)) not in self.kernels:
            self.kernels[key] = self.compile(self.nvcc, "source.cu", source, flags)
        return self.kernels[key]


def codes(document, severity="error"):
    return [item["code"] for item in document["findings"] if item["severity"] == severity]


def ask(*arguments, **options):
    """A command's JSON, once its exit status has been held to its findings."""
    result = wheelmill(*arguments, "--json", status=None, **options)
    assert result.stdout, result.stderr
    document = json.loads(result.stdout)
    assert result.returncode == (1 if codes(document) else 0)
    return document


def new_python(folder):
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    return folder / "bin/python"


def python_beside_torch(folder):
    """A new environment that sees this one's torch: its interpreter and its own site-packages."""
    python = new_python(folder)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "torch.pth").write_text(str(SITE_PACKAGES))
    return python, packages
