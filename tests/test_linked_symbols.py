"""Symbols of files that real toolchains made."""

import lzma
import re

import pytest

from builder import Elf, Recording
from programs import APP_BASE, KERNEL_BASE, UNKNOWN, running
from toolchain import functions, map_code, need, run_tool, section

IMPORTS = ["zeta", "alpha", "middle"]
LIBRARY = "".join(f"void {name}(void); int call_{name}(void) {{ {name}(); return 1; }}\n"
                  for name in IMPORTS)


def link(path, source, *options, language="c"):
    need("ld.lld")
    run_tool("clang", "-O1", "-nostdlib", "-fuse-ld=lld", *options, "-o", path, "-x", language, "-",
             input=source.encode())
    return path


def names_at(perflite, path, addresses, arch="x86_64"):
    recording = Recording(arch=arch)
    map_code(recording, path)
    for address in addresses:
        recording.sample(address)
    return perflite.symbols(recording)


def called_by(path, caller):
    """The address that a function calls, by its disassembly."""
    text = run_tool("llvm-objdump", "--no-show-raw-insn", "--mattr=+c", path,
                    f"--disassemble-symbols={caller}", text=True)
    far = re.search(r"(\w+):\s+auipc\s+ra, (\d+)\n.*jalr\s+(-?\d+)\(ra\)", text)
    if far:
        return (int(far[1], 16) + (int(far[2]) << 12) + int(far[3])) % 2 ** 32
    return int(re.findall(r"\s(?:call[lq]?|blx?|jal)\s+0x(\w+)", text)[-1], 16)


@pytest.mark.unlike_perf
@pytest.mark.parametrize("arch, options", [
    ("x86_64", "--target=x86_64-linux-gnu"),
    ("x86_64", "--target=x86_64-linux-gnu -fcf-protection"),
    ("i686", "--target=i386-linux-gnu"),
    ("i686", "--target=i386-linux-gnu -fcf-protection"),
    ("aarch64", "--target=aarch64-linux-gnu"),
    ("aarch64", "--target=aarch64-linux-gnu -mbranch-protection=standard -Wl,-z,pac-plt"),
    ("armv7l", "--target=armv7-linux-gnueabihf"),
    ("armv7l", "--target=armv7-linux-gnueabihf -mthumb"),
    ("riscv64", "--target=riscv64-linux-gnu -mno-relax"),
])
def test_plt_stub_is_named_for_what_is_called(perflite, tmp_path, arch, options):
    library = link(tmp_path / "lib.so", LIBRARY, "-shared", "-fPIC", *options.split())
    stubs = [called_by(library, f"call_{name}") for name in IMPORTS]
    addresses = [section(library, ".plt")[0], *stubs, *(stub + 11 for stub in stubs)]
    assert names_at(perflite, library, addresses, arch) == [".plt"] + 2 * [
        f"{name}@plt" for name in IMPORTS]


@pytest.mark.unlike_perf
@pytest.mark.parametrize("arch", ["x86_64", "i386"])
def test_retpoline_stubs_get_no_wrong_name(perflite, tmp_path, arch):
    library = link(tmp_path / "lib.so", LIBRARY, "-shared", "-fPIC", f"--target={arch}-linux-gnu",
                   "-Wl,-z,retpolineplt")
    stubs = [called_by(library, f"call_{name}") for name in IMPORTS]
    assert set(names_at(perflite, library, stubs)) <= {".plt", UNKNOWN}


@pytest.mark.unlike_perf
def test_symbols_in_sections_beyond_65280(perflite, tmp_path):
    source = "".join(f'.section .code{i},"ax"\nret\n' for i in range(65300))
    source += ".type far,@function\nfar: ret\n.size far,1\n"
    library = link(tmp_path / "lib.so", source, "-shared", language="assembler")
    assert b".symtab_shndx" in library.read_bytes()
    start = functions(library)["far"].start
    assert names_at(perflite, library, [start - 1, start]) == [UNKNOWN, "far"]


@pytest.mark.unlike_perf
def test_linked_vmlinux(perflite, tmp_path):
    source = """
        __asm__(".text; .globl _text; _text: nop; entry: .skip 32");
        int __x64_sys_read(int n) { return n + 1; }
        __attribute__((section(".init.text"))) int start_kernel(int n) { return n * 3; }"""
    (tmp_path / "script").write_text(
        f"SECTIONS {{ . = {KERNEL_BASE:#x}; .text : AT(0x1000000) {{ *(.text) }}"
        " . = ALIGN(0x10000); .init.text : { *(.init.text) } }")
    image = link(tmp_path / "image", source, "--target=x86_64-linux-gnu", "-mcmodel=kernel",
                 "-fno-pic", "-fno-asynchronous-unwind-tables", "-static",
                 f"-Wl,--build-id=none,-e,_text,-T,{tmp_path}/script")
    linked, shift = functions(image), 0x1e000000
    recording = Recording()
    recording.kernel(KERNEL_BASE + shift, 0x100000)
    for address in KERNEL_BASE + 20, linked["__x64_sys_read"][-1], linked["start_kernel"][0]:
        recording.sample(address + shift)
    assert perflite.symbols(recording, "--vmlinux", image) == [
        "entry", "__x64_sys_read", "start_kernel"]


def with_mini_debug_info(path, change=lambda packed: packed):
    embedded = Elf().function("inner", 0x1000, 8).to_bytes(debug_only=True)
    elf = Elf().function("exported", 0x1100, 8, table=".dynsym")
    recording = running(elf.section(".gnu_debugdata", change(lzma.compress(embedded, preset=0)))
                        .write(path))
    recording.sample(APP_BASE + 0x1000)
    recording.sample(APP_BASE + 0x1100)
    return recording


def test_mini_debug_info_adds_to_the_exported_names(perflite, tmp_path):
    samples, result = perflite.samples_and_result(with_mini_debug_info(tmp_path / "app"))
    assert [sample.symbol for sample in samples] == ["inner", "exported"]
    assert result.warnings == []


@pytest.mark.unlike_perf
@pytest.mark.parametrize("change", [lambda packed: packed[:-40], lambda _: lzma.compress(b"text")],
                         ids=["cut short", "not ELF"])
def test_damaged_mini_debug_info(perflite, tmp_path, change):
    samples, result = perflite.samples_and_result(with_mini_debug_info(tmp_path / "app", change))
    assert [sample.symbol for sample in samples] == [UNKNOWN, "exported"]
    assert result.warns(tmp_path / "app", ".gnu_debugdata")
