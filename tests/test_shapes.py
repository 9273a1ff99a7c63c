"""Small versions of the awkward shapes whose costs bench/shapes.py measures."""

import re

import pytest

from builder import Event, Mode, Record, Recording, Sample
from harness import squeezed
from programs import (APP_BASE, APP_ID, LEAF, LIBRARY_BASE, MAIN, OTHER, UNKNOWN, WORK, app_elf,
                      running, user_chain, with_chains)

pytestmark = pytest.mark.unlike_perf

SPACING = 0x10000
FUNCTIONS = {"main": MAIN, "work": WORK, "leaf": LEAF, "other": OTHER}


@pytest.fixture
def program(tmp_path):
    return app_elf().write(tmp_path / "app")


def test_many_threads_keep_their_own_names(perflite, program):
    recording, tids = running(program), range(1000, 3000)
    for tid in tids:
        recording.fork(100, 100, tid)
        recording.comm(100, f"worker-{tid}", tid)
    for tid in tids:
        recording.sample(MAIN, 100, tid, period=tid)
        recording.exit(100, tid, time=recording.now)
    assert perflite.rows(recording, "-q", "-F", "period,pid") == [
        f"{tid} {tid}:worker-{tid}" for tid in reversed(tids)]


def test_maps_that_arrive_in_descending_order(perflite, program):
    recording, names, expected = running(program), list(FUNCTIONS), []
    for number in range(1000):
        name = names[number % len(names)]
        recording.mmap(100, LIBRARY_BASE - number * SPACING, 0x10, program,
                       FUNCTIONS[name] - APP_BASE)
        for sampled in number, number // 2, number + 1:
            recording.sample(LIBRARY_BASE - sampled * SPACING)
        expected += [name, names[number // 2 % len(names)], UNKNOWN]
    assert perflite.symbols(recording) == expected


@pytest.mark.parametrize("limit", ["8M", "1G"])
def test_interleaved_runs_of_many_cpus(perflite, program, limit):
    recording, cpus, start = running(program, Event(also=Sample.CPU)), 256, 2_000_000_000
    for first in 0, 4:
        for cpu in reversed(range(cpus)):
            for turn in range(first, first + 4):
                recording.sample(MAIN, cpu=cpu, time=start + turn * cpus + cpu)
        recording.round()
    assert perflite.lines(recording, "--ns", "-F", "cpu,time", "--max-memory", limit) == [
        f"[{number % cpus:03}] 2.{number:09}:" for number in range(8 * cpus)]


def test_deepest_recursion(perflite, program):
    recording, deep = running(program, with_chains()), ["--max-stack", 8192]
    for turns in 4000, 1:
        recording.sample(LEAF, chain=user_chain(LEAF, *[OTHER, WORK] * turns, MAIN))
    folded = perflite.succeed("export", recording, "--format", "folded", *deep).out
    assert sorted(squeezed(folded)) == [
        f"app;main;{'work;other;' * turns}leaf 1" for turns in (1, 4000)]
    assert sorted(perflite.rows(recording, "-q", "-g", "none", "-s", "sym", *deep)) == [
        "100.00% 0.00% [.] main", "100.00% 0.00% [.] other", "100.00% 0.00% [.] work",
        "100.00% 100.00% [.] leaf"]


def test_addresses_of_every_length_have_rows_of_their_own(perflite):
    edges = [0x300000, *(1 << bit for bit in range(1, 64))]
    addresses = sorted({*edges, *(edge - 1 for edge in edges)})
    recording = Recording()
    for address in addresses:
        recording.sample(address, mode=Mode.USER)
    assert perflite.rows(recording, "-q", "-F", "sample,sym") == [
        f"1 [.] {address:#018x}" for address in addresses]


@pytest.mark.parametrize("unmapped", [0, 300])
def test_late_build_id_reaches_every_file_of_a_path(perflite, program, unmapped):
    """Enough of the first ones are unmapped for the oldest to be forgotten."""
    recording, count = Recording(), 400
    for number in range(count):
        recording.mmap(100, APP_BASE + number * SPACING, SPACING, program, device=(0, number))
    if unmapped:
        recording.mmap(100, APP_BASE, unmapped * SPACING, "//anon", executable=False)
    recording.round()
    recording.round()
    recording.build_id(program, APP_ID[::-1])
    misc, body = recording.build_ids.pop()
    recording.record(Record.HEADER_BUILD_ID, body, misc)
    for number in range(unmapped, count):
        recording.sample(MAIN + number * SPACING)
    stream = recording.write(program.with_name("stream"), pipe=True)
    assert perflite.symbols(stream) == [UNKNOWN] * (count - unmapped)
    app_elf(APP_ID[::-1]).write(program)
    assert perflite.symbols(stream) == ["main"] * (count - unmapped)


def test_inject_keeps_the_other_maps_of_a_binary_among_many(perflite, program, tmp_path):
    recording = Recording(Event(also=Sample.REGS_USER | Sample.STACK_USER))
    own = [20, 23, 30, 31, 40]
    for number in range(60):
        recording.mmap(100, number * SPACING, SPACING, program if number in own else f"/{number}")
    recording.sample(30 * SPACING + MAIN - APP_BASE)
    perflite.succeed("inject", recording, "-B", "-o", tmp_path / "out")
    text = perflite.script(tmp_path / "out", "--show-mmap-events")
    assert [int(start, 16) for start in re.findall(r"\[(0x\w+)\(", text)] == [
        number * SPACING for number in own]
