"""Names, lines and inlined frames of stripped Go programs."""

import os
import random
import struct

import pytest

from builder import Recording
from builder.go import CALLS, MODULE, TABLE, GoFunction, go_program
from programs import APP_BASE, UNKNOWN, running, user_chain, with_chains
from test_debug_info import code_addresses, probe, run_probe
from toolchain import functions, map_code, need, run_tool

FUNCTIONS = [
    GoFunction("main.plain", 0x20, [(0x10, "/src/a.go", 5, -1), (8, "/src/a.go", 300, -1)]),
    GoFunction("main.(*T).outer", 0x400,
               [(0x100, "/src/a.go", 20, -1), (0x100, "/src/b.go", 7, 0),
                (0x100, "/src/c.go", 3, 1), (0x100, "/src/a.go", 21, -1)],
               [("lib.middle", 0x300), ("lib.inner", 0x100)]),
]
PLAIN, INNER = 0x1010, 0x1220
ANSWERS = {
    PLAIN: [("main.plain", "/src/a.go", 300, 0)],
    0x1020: [("main.(*T).outer", "/src/a.go", 20, 0)],
    INNER: [("lib.inner", "/src/c.go", 3, 0), ("lib.middle", "/src/b.go", 7, 0),
            ("main.(*T).outer", "/src/a.go", 21, 0)],
}


def sampled(path, *offsets):
    recording = running(path)
    for offset in offsets:
        recording.sample(APP_BASE + offset)
    return recording


@pytest.mark.unlike_perf
@pytest.mark.parametrize("layout", ["1.16", "1.18", "1.20"])
@pytest.mark.parametrize("bits", [32, 64])
@pytest.mark.parametrize("big_endian", [False, True], ids=["little", "big"])
def test_layouts(perflite, tmp_path, layout, bits, big_endian):
    app = go_program(FUNCTIONS, layout, bits=bits, big_endian=big_endian).write(tmp_path / "app")
    samples, result = perflite.samples_and_result(sampled(app, 0xfff, 0x101f, 0x141f, 0x1420))
    assert [sample.symbol for sample in samples] == [
        UNKNOWN, "main.plain", "main.(*T).outer", UNKNOWN]
    assert result.warnings == []
    assert probe(app, [0xfff, PLAIN, 0x1018, 0x1020, INNER, 0x1420], "-g") == ANSWERS


def test_lines_or_inlines_alone(tmp_path):
    app = go_program(FUNCTIONS).write(tmp_path / "app")
    assert probe(app, [INNER], "-g", "-l") == {INNER: [("", "/src/c.go", 3, 0)]}
    assert probe(app, [PLAIN, INNER], "-g", "-i") == {
        INNER: [(frame[0], "", 0, 0) for frame in ANSWERS[INNER]]}


@pytest.mark.unlike_perf
def test_stacks_and_source_lines(perflite, tmp_path):
    app = go_program(FUNCTIONS).write(tmp_path / "app")
    assert perflite.rows(sampled(app, PLAIN), "-s", "srcline") == ["100.00% a.go:300"]
    recording = running(app, with_chains())
    recording.sample(APP_BASE + INNER, chain=user_chain(APP_BASE + INNER, APP_BASE + PLAIN))
    assert perflite.samples(recording)[0].stack == [
        "lib.inner", "lib.middle", "main.(*T).outer", "main.plain"]


def test_symbol_table_comes_first(perflite, tmp_path):
    app = go_program(FUNCTIONS).function("main.plain.abi0", 0x1000, 0x20).write(tmp_path / "app")
    assert perflite.symbols(sampled(app, PLAIN)) == ["main.plain.abi0"]


def damaged(path, offset, data):
    image = bytearray(go_program(FUNCTIONS).to_bytes())
    if offset == "index":
        offset = TABLE + struct.unpack_from("<Q", image, TABLE + 64)[0] + 8
    image[offset:offset + len(data)] = data
    path.write_bytes(image)
    return path


@pytest.mark.unlike_perf
@pytest.mark.parametrize("offset, data", [
    (TABLE, b"\xfb"), (TABLE + 10, b"\x10"), ("index", b"\x08"), (MODULE, b"\1"),
    (MODULE + 22 * 8, b"\x10"),
], ids=["old magic", "count", "start of a function", "no module", "base of the code"])
def test_damaged_table_costs_only_its_binary(perflite, tmp_path, app, offset, data):
    broken = damaged(tmp_path / "broken", offset, data)
    recording = sampled(broken, PLAIN)
    recording.mmap(200, APP_BASE, 0x10000, app)
    recording.sample(APP_BASE + 0x1110, 200)
    samples, result = perflite.samples_and_result(recording)
    assert [sample.symbol for sample in samples] == [UNKNOWN, "work"]
    assert len(result.warnings) == 1 and result.warns(broken, ".gopclntab")


@pytest.mark.parametrize("offset, data", [(CALLS + 24, b"\0\2"), (MODULE + 40 * 8, b"\4")],
                         ids=["call within itself", "base of the data"])
def test_damaged_calls_leave_the_line(tmp_path, offset, data):
    assert probe(damaged(tmp_path / "app", offset, data), [PLAIN, INNER], "-g",
                 warning="inlined frames are missing") == {
        PLAIN: ANSWERS[PLAIN], INNER: [("", "/src/c.go", 3, 0)]}


def test_random_damage(tmp_path):
    chance = random.Random(1)
    size = len(go_program(FUNCTIONS).sections[1].data)
    for _ in range(60):
        app = damaged(tmp_path / "app", TABLE + chance.randrange(size), chance.randbytes(2))
        assert run_probe(app, range(0x1000, 0x1420, 8), "-g").returncode == 0


def test_each_allocation_may_fail(tmp_path):
    app = go_program(FUNCTIONS).write(tmp_path / "app")
    whole = run_probe(app, ANSWERS, "-g", "-v")
    for number in range(1, int(whole.stderr.split()[0]) + 1):
        result = run_probe(app, ANSWERS, "-g", "-f", number)
        assert (result.returncode, result.stdout) in [(0, whole.stdout), (1, "")]


SOURCE = """package main
func twice(n int) int { return n * 2 }
func main() { m := map[int]int{}; for i := 0; i < 9; i++ { m[twice(i)]++ }; print(len(m)) }
"""
BUILDS = {
    "plain": [],
    "PIE": ["-buildmode=pie"],
    "external PIE": ["-buildmode=pie", "-ldflags=-linkmode=external"],
    "lld PIE": ["-buildmode=pie", "-ldflags=-linkmode=external -extldflags=-fuse-ld=lld"],
}


@pytest.mark.unlike_perf
@pytest.mark.bulky
def test_real_programs_agree_with_their_unstripped_twins(perflite, tmp_path):
    """One test, so that the builds share the compiled runtime."""
    need("gcc", "ld.lld")
    (tmp_path / "app.go").write_text(SOURCE)
    twin, app = tmp_path / "twin", tmp_path / "app"
    for kind, options in BUILDS.items():
        run_tool("go", "build", *options, "-o", twin, tmp_path / "app.go",
                 env=os.environ | {"GOCACHE": str(tmp_path / "cache")})
        run_tool("strip", "-o", app, twin)
        addresses = code_addresses(twin)
        ours, theirs = probe(app, addresses, "-g"), probe(twin, addresses)
        assert sum(len(frames) > 1 for frames in ours.values()) > 400, kind
        assert len(ours) > 0.9 * len(addresses), kind
        # DWARF leaves out what is inlined into the wrappers that the compiler writes.
        ours = {at: frames for at, frames in ours.items() if frames[-1].path != "<autogenerated>"}
        assert ours == {address: theirs[address] for address in ours}, kind

        named = {name: span for name, span in functions(twin).items()
                 if span and name.startswith(("main.", "runtime.gc", "runtime.map"))}
        recording = Recording()
        map_code(recording, app)
        for span in named.values():
            recording.sample(span[-1])
        assert perflite.symbols(recording) == [name.removesuffix(".abi0") for name in named], kind
