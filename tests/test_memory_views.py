"""`report --mem-mode` and `mem report`."""

import pytest

from builder import Elf, Event, Recording, Sample
from harness import squeezed
from programs import APP_BASE, LEAF, MAIN, WORK, app_elf, profile, running, user_chain
from sweep import sweep_allocations

FIELDS = (Sample.ADDR | Sample.WEIGHT_STRUCT | Sample.DATA_SRC | Sample.PHYS_ADDR
          | Sample.DATA_PAGE_SIZE | Sample.CALLCHAIN)
DATA, HEAP = 0x600000, 0x7f0000000000
TABLE = DATA + 0x2000
LOAD, STORE, HIT = 2, 4, 2 << 5
L1_LOAD = LOAD | HIT | 1 << 33 | 2 << 19 | (2 | 8) << 26
RAM_STORE = STORE | HIT | 13 << 33 | 16 << 19 | 2 << 24 | (4 | 16) << 26 | 2 << 40


@pytest.fixture
def accesses(tmp_path):
    """Four samples whose weights add up to 200."""
    recording = running(app_elf().write(tmp_path / "app"), Event("loads", also=FIELDS))
    data = Elf().function("table", 0x2000, 0x100).write(tmp_path / "data.so")
    recording.mmap(100, DATA, 0x10000, data, executable=False)
    recording.mmap(100, HEAP, 0x10000, "//anon", offset=HEAP, executable=False)
    for ip, address, weight, source, page in [
        (LEAF, TABLE + 0x48, 10, L1_LOAD, 4096), (LEAF, TABLE + 0x48, 10, L1_LOAD, 4096),
        (LEAF, TABLE + 0x50, 30, L1_LOAD, 4096), (WORK, HEAP + 0x88, 150, RAM_STORE, 2 << 20),
    ]:
        recording.sample(ip, address=address, weight=weight | 7 << 32 | 3 << 48, period=1000,
                         data_source=source, physical_address=0x9000 + address % 4096,
                         data_page_size=page, chain=user_chain(ip, MAIN))
    return recording.write(tmp_path / "perf.data")


def test_rows_are_shares_of_the_weight(perflite, accesses):
    text = perflite.report(accesses, "--mem-mode", "-g", "none")
    assert "# Total weight : 200\n# Sort order   : local_weight,mem,sym,dso," in text
    assert squeezed(text) == [
        "75.00% 150 RAM hit [.] work app [.] 0x00007f0000000088 anon HitM L2 miss Yes Data 7 3",
        "15.00% 30 L1 hit [.] leaf app [.] table+0x50 data.so None L1 hit No N/A 7 3",
        "10.00% 10 L1 hit [.] leaf app [.] table+0x48 data.so None L1 hit No N/A 7 3"]


@pytest.mark.parametrize("options, expected", [
    ("-s dcacheline", ["75.00% [.] 0x00007f0000000080", "25.00% [.] table+0x40"]),
    ("-s dso_daddr,data_page_size", ["75.00% anon 2M", "25.00% data.so 4K"]),
    ("-s phys_daddr --symbols work", ["75.00% [.] 0x0000000000009088"]),
    ("-s weight,ins_lat", ["75.00% 150 7", "15.00% 30 7", "10.00% 20 14"]),
    ("-s symbol_iaddr", ["75.00% [.] work", "25.00% [.] leaf"]),
    ("-F weight1,weight2,sym -s weight1", ["150.0 7.0 [.] work", "16.7 7.0 [.] leaf"]),
    ("-F overhead,op,sym", ["75.00% 0.0% 75.0% [.] work", "25.00% 25.0% 0.0% [.] leaf"]),
])
def test_keys(perflite, accesses, options, expected):
    assert perflite.rows(accesses, "--mem-mode", "-g", "none", *options.split()) == expected


def test_a_hierarchy_has_sums_and_graphs(perflite, accesses):
    assert perflite.rows(accesses, "--mem-mode", "--hierarchy", "-s", "mem,symbol_daddr",
                         "-g", "folded,0,caller,period") == [
        "75.00% RAM hit", "75.00% [.] 0x00007f0000000088", "150 main;work",
        "25.00% L1 hit", "15.00% [.] table+0x50", "30 main;leaf",
        "10.00% [.] table+0x48", "20 main;leaf"]


def test_the_keys_also_divide_periods(perflite, accesses):
    assert perflite.rows(accesses, "--no-children", "-g", "none", "-s", "mem") == [
        "75.00% L1 hit", "25.00% RAM hit"]


@pytest.mark.parametrize("words, first_row", [
    ("report -s mem", "75.00% 1 RAM hit"),
    ("-p rep -s mem --data-page-size", "75.00% 1 RAM hit [.] 0x0000000000009088 2M"),
    ("report -x , -s mem,locked", "75.00% , 1 ,RAM hit ,Yes"),
    ("-t store report", "75.00% 1 RAM hit [.] work app [.] 0x00007f0000000088 anon L2 miss Yes"),
])
def test_mem_report(perflite, accesses, words, first_row):
    result = perflite.run("mem", *words.split(), "-i", accesses, "--stdio", "-g", "none")
    assert squeezed(result.out)[0] == first_row


@pytest.mark.parametrize("words, cause", [
    ("mem report -D", "not supported"), ("mem -t both report", "--type"),
    ("mem report -i plain.data", "no memory samples"), ("report --mem-mode -b", "--branch-stack"),
])
def test_refusals(perflite, accesses, tmp_path, words, cause):
    profile(tmp_path, False).write(tmp_path / "plain.data")
    result = perflite.run(*words.split())
    assert result.status == 2 and result.fails(cause)


def test_other_subcommands_go_to_perf(perflite, tmp_path):
    (tmp_path / "perf").write_text('#!/bin/sh\necho "perf $*"\n')
    (tmp_path / "perf").chmod(0o755)
    perflite.environment["PATH"] = str(tmp_path)
    assert perflite.run("mem", "-t", "load", "record", "report").out == (
        "perf mem -t load record report\n")


def test_limits_and_jobs_do_not_show(perflite, tmp_path):
    recording = Recording(Event(also=FIELDS))
    for number in range(30000):
        recording.sample(APP_BASE + number % 11, address=HEAP + number * 8, weight=number % 97,
                         data_source=L1_LOAD, chain=user_chain(APP_BASE, number % 3))
    path = recording.write(tmp_path / "wide.data")
    options = ["--mem-mode", "-H", "-s", "sym,dcacheline,symbol_daddr,local_weight"]
    usual = perflite.report(path, *options)
    assert usual.count("[.] 0x00007f") == 30000
    assert perflite.report(path, *options, "--max-memory", "16M", "--jobs", "3") == usual


def test_any_allocation_may_fail(perflite, accesses, tmp_path):
    sweep_allocations(perflite, tmp_path, ["mem", "report", "-i", accesses, "-s", "+dcacheline"],
                      stride=5)
