"""Writes real files for the fuzzers to start from: make_seeds.py FOLDER CXX NVCC."""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

LIBRARY = r"""
#include <string>
namespace c10 { void fail(std::string); void fail(int) {} }
void call() { c10::fail("no"); }
asm(".pushsection .nv_fatbin, \"a\"; .balign 8; .incbin \"kernel.fatbin\"; .popsection");
"""
NAME = "-1+cu130torch2.9cxx11abitrue.sm80.sm90aptx-cp312-cp312-manylinux_2_28_x86_64"
DIST_INFO = {
    "METADATA": b"Name: x\nVersion: 1+cu130\nRequires-Dist: torch (==2.9.*); os_name\n\ntext",
    "WHEEL": b"Tag: cp312-cp312-manylinux_2_28_x86_64\n",
    "RECORD": b'"a,b",sha256=AAAA,1\nx.cpython-312-x86_64-linux-gnu.so,md5=AAAA,\n',
}


def compile_samples(cxx: str, nvcc: list[str]) -> tuple[bytes, bytes]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "kernel.cu").write_text("__global__ void k(int* p) { *p = 1; }")
        (folder / "library.cpp").write_text(LIBRARY)
        (folder / "versions").write_text("X_1 { global: *; };")
        archs = ["-gencode=arch=compute_80,code=sm_80", "-arch=sm_90a", "-Xfatbin=-compress-all"]
        link = (
            "-Wl,-z,noseparate-code,-soname,libx.so,-rpath,/opt:$ORIGIN,--version-script,versions"
        )
        for command in (
            [*nvcc, "-fatbin", *archs, "kernel.cu", "-o", "kernel.fatbin"],
            [cxx, "-shared", "-fPIC", "-O1", "-s", link, "library.cpp", "-o", "library.so"],
        ):
            subprocess.run(command, cwd=folder, check=True)
        return (folder / "kernel.fatbin").read_bytes(), (folder / "library.so").read_bytes()


def main() -> None:
    out, cxx, nvcc = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
    fatbin, library = compile_samples(cxx, [nvcc, "-ccbin", cxx])
    members = b"\n--\n".join([NAME.encode(), *DIST_INFO.values(), library])
    for reader, seed in {"fatbin": fatbin, "elf": library, "wheel": members}.items():
        (out / reader).mkdir(parents=True, exist_ok=True)
        (out / reader / "seed").write_bytes(seed)
    for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(out / "wheel" / f"seed-{method}", "w", method) as archive:
            for name, content in DIST_INFO.items():
                archive.writestr(f"x-1.dist-info/{name}", content)
            with archive.open("x.so", "w", force_zip64=True) as member:
                member.write(library)


if __name__ == "__main__":
    main()
