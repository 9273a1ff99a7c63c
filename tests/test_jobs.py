"""The number of threads never shows in the output."""

import random
from collections import Counter

import pytest

from builder import Elf, Record, Recording
from programs import user_chain, with_chains

pytestmark = [pytest.mark.threaded, pytest.mark.unlike_perf]

SAMPLES = 30_000
LIBRARIES, FUNCTIONS = 6, 200
FORMS = {"file": {}, "zstd pipe": dict(pipe=True, zstd=Record.COMPRESSED2, payload_size=60_000),
         "directory": dict(files=3)}


class Workload:
    """About 5 MB of samples among forks and changes of maps, with many rows that tie."""

    def __init__(self, folder):
        self.chance = random.Random(7)
        self.libraries = [self.library(folder, number) for number in range(LIBRARIES)]
        self.recording = Recording(with_chains())
        self.leaves = []
        self.spaces = {100: list(range(LIBRARIES))}  # by pid: the library in each slot
        self.recording.comm(100, "first")
        for slot in range(LIBRARIES):
            self.map(100, slot, slot)
        for number in range(SAMPLES):
            if number % 500 == 0:
                self.fork(101 + number // 500)
            self.sample()
        self.paths = {name: self.recording.write(folder / name, **form)
                      for name, form in FORMS.items()}

    @staticmethod
    def library(folder, number):
        elf = Elf()
        for function in range(FUNCTIONS):
            elf.function(f"lib{number}_f{function}", 0x1000 + 16 * function, 16)
        return elf.write(folder / f"lib{number}.so")

    def map(self, pid, slot, library):
        self.recording.mmap(pid, (slot + 1) << 20, 0x10000, self.libraries[library])
        self.spaces[pid][slot] = library

    def fork(self, child):
        parent = self.chance.choice(list(self.spaces))
        self.recording.fork(parent, child)
        self.recording.comm(child, f"task{child % 7}")
        self.spaces[child] = list(self.spaces[parent])
        self.map(parent, self.chance.randrange(LIBRARIES), self.chance.randrange(LIBRARIES))
        self.recording.round()

    def sample(self):
        pid = self.chance.choice(list(self.spaces))
        slot, function = self.chance.randrange(LIBRARIES), self.chance.randrange(FUNCTIONS)
        start = ((slot + 1) << 20) + 0x1000
        callers = [start + 16 * depth for depth in range(self.chance.randint(4, 24), 0, -1)]
        leaf = start + 16 * function + self.chance.randrange(16)
        self.recording.sample(leaf, pid, chain=user_chain(leaf, *callers))
        self.leaves.append(f"lib{self.spaces[pid][slot]}_f{function}")


@pytest.fixture(scope="module")
def workload(tmp_path_factory):
    return Workload(tmp_path_factory.mktemp("workload"))


def same_for_any_jobs(perflite, command, path, *options):
    first, *others = (perflite.succeed(command, path, "--jobs", jobs, *options)
                      for jobs in (1, 2, 8))
    # Not `first == other`, which on failure would have pytest compare megabytes line by line.
    assert [first == other for other in others] == [True, True]
    return first.out


@pytest.mark.parametrize("form", FORMS)
def test_script(perflite, workload, form):
    text = same_for_any_jobs(perflite, "script", workload.paths[form], "-F", "ip,sym")
    leaves = [sample.split(maxsplit=2)[1] for sample in text.split("\n\n") if sample.strip()]
    assert leaves == workload.leaves


def test_script_with_other_records(perflite, workload):
    text = same_for_any_jobs(perflite, "script", workload.paths["file"], "-G",
                             "--show-task-events", "--show-mmap-events")
    assert (text.count("cpu-clock:"), text.count("PERF_RECORD_FORK")) == (SAMPLES, SAMPLES // 500)


@pytest.mark.parametrize("form", FORMS)
def test_report_counts(perflite, workload, form):
    text = same_for_any_jobs(perflite, "report", workload.paths[form], "-q", "--no-children",
                             "-g", "none", "-F", "sample,dso,sym")
    rows = [line.split() for line in text.splitlines() if line]
    assert {row[-1]: int(row[0]) for row in rows} == Counter(workload.leaves)


@pytest.mark.parametrize("options", [
    "--percent-limit 1", "--no-children -s pid -g folded,0", "-s dso -g fractal,2,callee"])
@pytest.mark.bulky
def test_report_graphs(perflite, workload, options):
    text = same_for_any_jobs(perflite, "report", workload.paths["file"], *options.split())
    assert f"# Event count (approx.): {SAMPLES}\n" in text
