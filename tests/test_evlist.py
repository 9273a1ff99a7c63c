"""`evlist`."""

import pytest

from builder import Event, Recording
from sweep import sweep_allocations
from test_tracepoints import format_text, traced

GROUP_TIP = "# Tip: use 'perf evlist -g' to show group information"
FIELDS_TIP = "# Tip: use 'perf evlist --trace-fields' to show fields for tracepoint events"


@pytest.fixture
def evlist(perflite):
    return lambda recording, *options: perflite.succeed("evlist", recording,
                                                        *options).out.splitlines()


def grouped():
    recording = Recording(Event(period=99, flags=("sample_id_all", "freq")),
                          Event("task-clock", config=1, period=0), Event("faults", config=2))
    recording.group(0, 2)
    recording.sample(1)
    return recording


@pytest.mark.parametrize("options, lines", [
    ([], ["cpu-clock", "task-clock", "faults", GROUP_TIP]),
    (["-g"], ["{cpu-clock,task-clock}", "faults"]),
    (["-F"], ["cpu-clock: sample_freq=99", "task-clock: sample_period=0",
              "faults: sample_period=1", GROUP_TIP])])
def test_listing(evlist, options, lines):
    assert evlist(grouped(), *options) == lines


def test_attributes(evlist):
    assert evlist(grouped(), "-v")[0] == (
        "cpu-clock: type: 1 (PERF_TYPE_SOFTWARE), size: 128, config: 0 (PERF_COUNT_SW_CPU_CLOCK), "
        "{ sample_period, sample_freq }: 99, sample_type: IP|TID|TIME|PERIOD|IDENTIFIER, freq: 1, "
        "sample_id_all: 1")


def test_trace_fields(evlist):
    recording = traced(format_text('"x"'))
    assert evlist(recording) == ["test:thing", FIELDS_TIP]
    assert evlist(recording, "-F", "--trace-fields") == [
        "test:thing: sample_period=1, trace_fields: count,name,address,bytes,comm"]
    assert evlist(grouped(), "--trace-fields")[0] == "cpu-clock: (not a tracepoint)"


@pytest.mark.unlike_perf
def test_pipe(perflite):
    result = perflite.run("evlist", "-g", input=grouped().to_bytes(pipe=True))
    assert result.out == "{cpu-clock,task-clock}\nfaults\n"


@pytest.mark.unlike_perf
def test_groups_have_no_details(perflite):
    assert perflite.attempt("evlist", grouped(), "-g", "-v").fails("--group cannot be combined")


@pytest.mark.unlike_perf
def test_any_allocation_may_fail(perflite, tmp_path):
    traced(format_text('"x"')).write(tmp_path / "traced.data")
    sweep_allocations(perflite, tmp_path, ["evlist", "-i", "traced.data", "-v", "--trace-fields"])
