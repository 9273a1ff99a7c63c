"""The rule for each address is the one that libdw finds, however the file was built."""

import os
import random
from pathlib import Path

import pytest

from toolchain import SOURCES, need, run_tool, section

pytestmark = pytest.mark.unlike_perf

NO_EH_FRAME = ["-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables"]
PROGRAM = """
#include <stdio.h>
#include <stdlib.h>
int sink(void *, ...);
""" + "".join(f"""
int f{n}(int a, int b) {{
    _Alignas({8 << n % 4}) char bytes[{"a" if n % 5 == 0 else 1 + n * n * 9}];
    if (a == {n}) return sink(0, b);
    for (int i = 0; i < b; i++) a += sink(bytes, a, b, i, a * i, b * {n}, 1, 2, 3);
    if (a < 0) abort();
    return a + puts(bytes);
}}""" for n in range(30)) + """
__attribute__((weak)) int sink(void *p, ...) { return !p; }
int main(void) { return 0; }
"""


@pytest.fixture
def probe(perflite_path):
    program = Path(perflite_path).with_name("unwind_rules_probe")
    if not program.exists():
        pytest.skip("the probe was not built: it needs libdw")

    def run(path, oracle=None, *, addresses=20000, limit=0, debug=None):
        arguments = [program, path, oracle or path, addresses, limit] + [debug] * bool(debug)
        return run_tool(*map(str, arguments), text=True).splitlines()
    return run


def assert_agrees(lines, least=2000):
    assert lines[:-1] == []
    assert int(lines[-1].removeprefix("compared ")) >= least


def build(folder, compiler, *flags):
    run_tool(compiler, "-O2", *flags, "-xc", "-", "-o", folder / "program", input=PROGRAM.encode())
    return folder / "program"


@pytest.mark.parametrize("compiler, linker, flags", [
    ("gcc", "bfd", []),
    ("gcc", "bfd", ["-static"]),
    ("gcc", "bfd", ["-no-pie", "-fno-pie", "-fno-omit-frame-pointer"]),
    ("gcc", "bfd", [*NO_EH_FRAME, "-gz"]),
    ("gcc", "mold", []),
    ("clang", "lld", []),
    ("clang", "lld", ["-static"]),
    ("clang", "lld", [*NO_EH_FRAME, "-gdwarf64"]),
    ("clang", "mold", ["-no-pie"]),
], ids=str)
def test_compilers_and_linkers(probe, tmp_path, compiler, linker, flags):
    need("ld." + linker)
    assert_agrees(probe(build(tmp_path, compiler, "-fuse-ld=" + linker, *flags)))


@pytest.mark.parametrize("target", ["i386-linux-gnu", "aarch64-linux-gnu", "riscv64-linux-gnu"])
def test_other_architectures(probe, tmp_path, target):
    need("ld.lld")
    run_tool("clang", "--target=" + target, "-O2", "-fasynchronous-unwind-tables", "-nostdlib",
             *["-mno-relax"] * ("riscv" in target), "-static", "-fuse-ld=lld",
             SOURCES / "capture.c", "-o", tmp_path / "program")
    assert_agrees(probe(tmp_path / "program"), 300)


@pytest.mark.parametrize("name", ["libc.so.6", "libm.so.6", "libstdc++.so.6"])
def test_system_libraries(probe, name):
    path = run_tool("gcc", "-print-file-name=" + name, text=True).strip()
    if not os.path.isabs(path):
        pytest.skip(f"{name} is not installed")
    assert_agrees(probe(path, addresses=100000), 50000)


def test_go(probe, tmp_path):
    (tmp_path / "main.go").write_text("package main\nfunc main() { println() }\n")
    run_tool("go", "build", "-o", "program", "main.go", cwd=tmp_path)
    assert_agrees(probe(tmp_path / "program"), 10000)


def test_no_section_headers(probe, tmp_path):
    program = build(tmp_path, "gcc", "-m64")
    data = bytearray(program.read_bytes())
    data[0x28:0x30] = bytes(8)
    data[0x3c:0x40] = bytes(4)
    (tmp_path / "bare").write_bytes(data)
    assert_agrees(probe(tmp_path / "bare", program))


def test_separate_debug_file(probe, tmp_path):
    program = build(tmp_path, "gcc", *NO_EH_FRAME)
    run_tool("objcopy", "--only-keep-debug", program, tmp_path / "debug")
    run_tool("strip", program, "-o", tmp_path / "stripped")
    assert probe(tmp_path / "stripped", program)[0].startswith("differs")
    assert_agrees(probe(tmp_path / "stripped", program, debug=tmp_path / "debug"))


def test_index_that_does_not_fit(probe, tmp_path):
    source = "".join(f".cfi_startproc; nop; .cfi_def_cfa_offset {n}; nop; .cfi_endproc\n"
                     for n in range(100000))
    run_tool("gcc", "-nostdlib", "-static", "-Wl,--no-eh-frame-hdr,-e0", "-xassembler", "-", "-o",
             tmp_path / "program", input=source.encode())
    assert_agrees(probe(tmp_path / "program", addresses=20, limit=768 * 1024), 19)


@pytest.mark.parametrize("name", [".eh_frame", ".eh_frame_hdr"])
def test_damage_draws_one_warning(probe, tmp_path, name):
    program, damaged = build(tmp_path, "gcc"), tmp_path / "damaged"
    _, offset, size = section(program, name)
    seen = set()
    for seed in range(25):
        data, dice = bytearray(program.read_bytes()), random.Random(seed)
        for _ in range(8):
            data[offset + dice.randrange(size)] = dice.randrange(256)
        damaged.write_bytes(data)
        seen.add(tuple(line for line in probe(damaged, program, addresses=2000)
                       if line.startswith("warning")))
    assert seen - {()} == {
        (f"warning: {damaged}: its unwind data is damaged, so some stacks stop there",)}
