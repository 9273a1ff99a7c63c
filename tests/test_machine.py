"""Threads and address spaces."""

import random

import pytest

from builder import Elf, Mode, Recording
from programs import APP_BASE, LEAF, MAIN, UNKNOWN, WORK, running

PAGE = 0x1000


def who_and_where(perflite, recording):
    return [(sample.comm, sample.symbol) for sample in perflite.samples(recording)]


def paged_library(path, pages):
    """A file where the function NAME_N fills page N, counting from 1."""
    elf = Elf(text_size=pages * PAGE)
    for page in range(1, pages + 1):
        elf.function(f"{path.name}_{page}", page * PAGE, PAGE)
    return elf.write(path)


@pytest.fixture
def library(tmp_path):
    return paged_library(tmp_path / "lib", 4)


def test_unknown_and_idle_threads(perflite, app):
    recording = running(app)
    recording.sample(MAIN, 100, 105)
    recording.sample(MAIN, 300)
    recording.sample(MAIN, 0)
    assert who_and_where(perflite, recording) == [
        (":105", "main"), (":300", UNKNOWN), ("swapper", UNKNOWN)]


def test_threads_share_maps_made_later(perflite, app, library):
    recording = running(app)
    recording.fork(100, 100, 101)
    recording.mmap(100, APP_BASE, 0x10000, library, tid=101)
    recording.sample(MAIN, 100, 100)
    recording.sample(MAIN, 100, 101)
    assert who_and_where(perflite, recording) == [("app", "lib_1")] * 2


@pytest.mark.parametrize("changer, expected", [(100, ["lib_1", "main"]), (200, ["main", "lib_1"])])
def test_fork_takes_a_snapshot(perflite, app, library, changer, expected):
    recording = running(app)
    recording.fork(100, 200)
    recording.mmap(changer, APP_BASE, 0x10000, library)
    recording.sample(MAIN, 100)
    recording.sample(MAIN, 200)
    assert perflite.symbols(recording) == expected


def test_task_that_existed_before_the_recording_inherits_no_maps(perflite, app):
    recording = running(app)
    recording.fork(100, 200, existing=True)
    recording.sample(MAIN, 200)
    assert who_and_where(perflite, recording) == [("app", UNKNOWN)]


def test_rename_is_for_one_thread_from_then_on(perflite, app):
    recording = running(app)
    recording.fork(100, 100, 101)
    recording.sample(MAIN, 100, 101, period=6)
    recording.comm(100, "worker", 101)
    recording.sample(MAIN, 100, 101, period=3)
    recording.sample(MAIN, 100, 100, period=1)
    assert [sample.comm for sample in perflite.samples(recording)] == ["app", "worker", "app"]
    assert perflite.rows(recording, "-s", "comm") == ["70.00% app", "30.00% worker"]
    assert perflite.rows(recording, "-s", "pid") == ["90.00% 101:worker", "10.00% 100:app"]


def test_report_credits_early_samples_to_the_first_name(perflite):
    recording = Recording()
    recording.sample(MAIN)
    recording.comm(100, "late")
    recording.sample(MAIN)
    assert [sample.comm for sample in perflite.samples(recording)] == [":100", "late"]
    assert perflite.rows(recording, "-s", "comm") == ["100.00% late"]


@pytest.mark.unlike_perf
def test_exec_drops_the_maps_of_that_process_alone(perflite, app):
    recording = running(app)
    recording.fork(100, 200)
    recording.sample(MAIN, 200)
    recording.comm(200, "next", exec=True)
    recording.sample(MAIN, 200)
    recording.sample(MAIN, 100)
    assert who_and_where(perflite, recording) == [
        ("app", "main"), ("next", UNKNOWN), ("app", "main")]


@pytest.mark.unlike_perf
def test_samples_just_after_exit_keep_their_names(perflite, app):
    recording = running(app)
    recording.exit(100)
    recording.sample(MAIN)
    assert who_and_where(perflite, recording) == [("app", "main")]


def test_threads_outlive_the_main_one(perflite, app):
    recording = running(app)
    recording.fork(100, 100, 101)
    recording.exit(100)
    recording.sample(MAIN, 100, 101, time=3600 * 10**9)
    assert who_and_where(perflite, recording) == [("app", "main")]


def with_reused_pid(app, library):
    recording = running(app)
    recording.comm(50, "shell")
    recording.mmap(50, APP_BASE, 0x10000, library)
    recording.sample(WORK, 100, period=3)
    recording.exit(100)
    recording.fork(50, 100)
    recording.sample(WORK, 100, period=1)
    return recording


def test_reused_pid_is_a_new_process(perflite, app, library):
    assert who_and_where(perflite, with_reused_pid(app, library)) == [
        ("app", "work"), ("shell", "lib_1")]


@pytest.mark.unlike_perf
def test_reused_pid_has_a_row_of_its_own(perflite, app, library):
    assert perflite.rows(with_reused_pid(app, library), "-s", "pid") == [
        "75.00% 100:app", "25.00% 100:shell"]


@pytest.mark.parametrize("old", [False, True], ids=["MMAP2", "MMAP"])
def test_new_map_splits_the_old_one(perflite, app, library, old):
    recording = running(library, old=old)
    recording.mmap(100, APP_BASE + 2 * PAGE, PAGE, app, PAGE, old=old)
    for offset in 2 * PAGE - 1, 2 * PAGE, 3 * PAGE, 4 * PAGE:
        recording.sample(APP_BASE + offset)
    assert perflite.symbols(recording) == ["lib_1", "main", "lib_3", "lib_4"]


def test_the_mode_alone_chooses_between_kernel_and_user_maps(perflite, app):
    recording = running(app)
    for mode in Mode.USER, Mode.KERNEL, Mode.HYPERVISOR:
        recording.sample(LEAF, mode=mode)
    assert [sample.dso for sample in perflite.samples(recording)] == [str(app), UNKNOWN, UNKNOWN]


def test_thread_joins_its_process_as_soon_as_the_pid_is_known(perflite, app):
    recording = running(app)
    recording.sample(LEAF, -1, 101)
    recording.sample(LEAF, 100, 101)
    assert perflite.symbols(recording) == [UNKNOWN, "leaf"]


def test_guest_samples_are_hidden(perflite, app):
    recording = running(app)
    recording.sample(LEAF, mode=Mode.GUEST_USER)
    recording.sample(MAIN)
    assert perflite.symbols(recording) == ["main"]


@pytest.mark.parametrize("has_guest, symbol", [(False, "leaf"), (True, UNKNOWN)])
def test_guest_label_on_a_map_counts_only_if_there_is_a_guest(perflite, app, has_guest, symbol):
    recording = Recording()
    if has_guest:
        recording.mmap(0, 0xffffffff81000000, PAGE, "[guest.kernel.kallsyms]_text",
                       mode=Mode.GUEST_KERNEL)
    recording.mmap(100, APP_BASE, 0x10000, app, mode=Mode.GUEST_USER)
    recording.sample(LEAF)
    assert perflite.symbols(recording) == [symbol]


class NaiveMachine:
    """Writes random changes to a recording, and keeps each address space as a dictionary."""

    PAGES = 48
    LIBRARY_PAGES = 16

    def __init__(self, seed, libraries):
        self.chance = random.Random(seed)
        self.libraries = libraries
        self.recording = Recording()
        self.recording.comm(100, "first")
        self.threads = {100: (100, "first")}  # by tid: the pid and the name
        self.spaces = {100: {}}  # by pid, then by page: the function there
        self.last_id = 100
        self.expected = []

    def map(self, pid, tid):
        library = self.chance.choice(self.libraries)
        count = self.chance.randint(1, self.LIBRARY_PAGES)
        first = self.chance.randint(1, self.LIBRARY_PAGES - count + 1)
        start = self.chance.randrange(self.PAGES)
        self.recording.mmap(pid, APP_BASE + start * PAGE, count * PAGE, library, first * PAGE,
                            tid=tid)
        self.spaces[pid] |= {start + i: f"{library.name}_{first + i}" for i in range(count)}

    def start_thread(self, pid, tid):
        self.last_id += 1
        self.recording.fork(pid, pid, self.last_id, parent_tid=tid)
        self.threads[self.last_id] = self.threads[tid]

    def fork(self, pid, tid):
        self.last_id += 1
        child = self.last_id
        others = [other for other in self.spaces if other != pid]
        if others and self.chance.random() < 0.3:
            child = self.chance.choice(others)
            self.end_threads(child)
        self.recording.fork(pid, child, parent_tid=tid)
        self.threads[child] = (child, self.threads[tid][1])
        self.spaces[child] = dict(self.spaces[pid])

    def end_threads(self, pid, but=None):
        for tid in reversed([tid for tid, (owner, _) in self.threads.items() if owner == pid]):
            if tid != but:
                self.recording.exit(pid, tid)
                del self.threads[tid]

    def rename(self, pid, tid, exec=False):
        self.threads[tid] = (pid, f"name{self.chance.randrange(1000)}")
        self.recording.comm(pid, self.threads[tid][1], tid, exec=exec)

    def exec(self, pid, _):
        self.end_threads(pid, but=pid)
        self.rename(pid, pid, exec=True)
        self.spaces[pid] = {}

    def sample(self, pid, tid):
        page = self.chance.randrange(self.PAGES)
        self.recording.sample(APP_BASE + page * PAGE + self.chance.choice([0, PAGE - 1]), pid, tid)
        self.expected.append((self.threads[tid][1], self.spaces[pid].get(page, UNKNOWN)))

    def run(self, steps, exec_weight):
        actions = {self.sample: 60, self.map: 30, self.start_thread: 2, self.fork: 3,
                   self.rename: 2, self.exec: exec_weight}
        for action in self.chance.choices(list(actions), actions.values(), k=steps):
            tid = self.chance.choice(list(self.threads))
            action(self.threads[tid][0], tid)


@pytest.mark.parametrize("exec_weight", [0, pytest.param(2, marks=pytest.mark.unlike_perf)])
def test_address_spaces_match_the_model(perflite, tmp_path, exec_weight):
    libraries = [paged_library(tmp_path / f"lib{letter}", NaiveMachine.LIBRARY_PAGES)
                 for letter in "abc"]
    for seed in range(10):
        machine = NaiveMachine(seed, libraries)
        machine.run(800, exec_weight)
        assert who_and_where(perflite, machine.recording) == machine.expected, f"seed {seed}"
