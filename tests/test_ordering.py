"""Records come out in the order in which perf delivers them. A sample's period identifies it."""

import random

import pytest

from builder import Event, Record, Recording, Sample
from programs import APP_BASE, MAIN, UNKNOWN

ROUND = "round"
NO_TIME = 2**64 - 1


def delivered(items):
    """The positions of the times in `items`, as a naive model of perf's rounds delivers them."""
    order, queue = [], []
    newest = limit = 0
    for position, item in enumerate(items):
        if item == ROUND:
            order += [at for time, at in sorted(queue) if time <= limit]
            queue = [(time, at) for time, at in queue if time > limit]
            limit = newest
        elif item in (0, NO_TIME):
            order.append(position)
        else:
            newest = max(newest, item) if queue else item
            queue.append((item, position))
    return order + [at for _, at in sorted(queue)]


def order_shown(perflite, items, **form):
    recording = Recording()
    for position, item in enumerate(items):
        if item == ROUND:
            recording.round()
        else:
            recording.sample(MAIN, time=item, period=position + 1)
    path = recording.write(perflite.folder / "data", **form)
    return [int(line) - 1 for line in perflite.lines(path, "-F", "period")]


def ring_buffers(chance, late_share):
    """Times as a recorder writes them: each round has a sorted run from each CPU."""
    items, now = [], 1000
    for _ in range(chance.randint(1, 12)):
        for _ in range(chance.randint(1, 5)):
            run = sorted(now + chance.randint(-30, 60) for _ in range(chance.randint(0, 20)))
            items += [chance.choice([0, chance.randint(1, now)])
                      if chance.random() < late_share else time for time in run]
        now += 50
        items += [now + 15, ROUND]
    return items


def test_worked_example(perflite):
    items = [50, 30, 30, 0, ROUND, 40, 90, ROUND, 20, NO_TIME, ROUND, 10]
    expected = [3, 1, 2, 5, 0, 9, 8, 6, 11]
    assert delivered(items) == expected
    assert order_shown(perflite, items) == expected


@pytest.mark.parametrize("late_share", [0, 0.05])
@pytest.mark.parametrize("form", [{}, dict(pipe=True), dict(zstd=Record.COMPRESSED2)],
                         ids=["file", "pipe", "zstd"])
def test_rounds_match_the_model(perflite, form, late_share):
    for seed in range(8):
        items = ring_buffers(random.Random(seed), late_share)
        assert order_shown(perflite, items, **form) == delivered(items), f"seed {seed}"


@pytest.mark.parametrize("form", [{}, dict(pipe=True), dict(zstd=Record.COMPRESSED)],
                         ids=["file", "pipe", "zstd"])
def test_without_markers_everything_is_sorted(perflite, form):
    chance = random.Random(1)
    times = [chance.randint(1, 1000) for _ in range(3000)]
    assert order_shown(perflite, times, **form) == sorted(range(3000), key=times.__getitem__)


def test_files_of_a_directory_are_merged(perflite):
    times = random.Random(2).sample(range(1, 100000), 300)
    for file in range(3):
        times[file::3] = sorted(times[file::3])
    assert order_shown(perflite, times, files=3) == sorted(range(300), key=times.__getitem__)


def test_changes_take_effect_at_their_time_wherever_they_are_written(perflite, app):
    recording = Recording()
    recording.comm(100, "before", time=10)
    recording.sample(MAIN, time=50)
    recording.sample(MAIN, time=20)
    recording.round()
    recording.comm(100, "after", time=30)
    recording.mmap(100, APP_BASE, 0x10000, app, time=40)
    assert [(sample.comm, sample.symbol) for sample in perflite.samples(recording)] == [
        ("before", UNKNOWN), ("after", "main")]


@pytest.mark.parametrize("event", [Event(without=Sample.TIME), Event(flags=())],
                         ids=["no time", "no sample_id_all"])
def test_file_order_where_records_cannot_be_sorted(perflite, event):
    recording = Recording(event)
    for period, time in enumerate([30, 10, 20], 1):
        recording.sample(MAIN, time=time, period=period)
    assert perflite.lines(recording, "-F", "period") == ["1", "2", "3"]
