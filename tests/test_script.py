"""`script`, byte for byte. Most tests use the five samples of programs.profile()."""

import pytest

from builder import Context, Event, Mode, Recording, Sample
from harness import squeezed
from programs import (APP_BASE, APP_ID, LEAF, MAIN, NAMELESS, WORK, profile, running, user_chain,
                      with_chains)


@pytest.fixture
def script(perflite, tmp_path):
    """The lines printed, with the test's folder left out of paths."""
    def run(options="", chains=False):
        text = perflite.script(profile(tmp_path, chains), "--kallsyms", "kallsyms",
                               *options.split())
        return text.replace(str(tmp_path), "").splitlines()

    return run


def test_layout(script):
    assert script("--pid 200") == [
        "           child     200 [002]     2.300000:         11 cpu-clock: "
        "           401110 work+0x10 (/app)",
        "           child     200 [000]     2.400000:          4 cpu-clock: "
        " ffffffff81002010 copy_page+0x10 ([kernel.kallsyms])"]


def test_layout_with_chains(script):
    assert script("--pid 200", chains=True) == [
        "child     200 [002]     2.300000:         11 cpu-clock: ",
        "\t          401110 work+0x10 (/app)",
        "\t          401010 main+0x10 (/app)",
        "",
        "child     200 [000]     2.400000:          4 cpu-clock: ",
        "\tffffffff81002010 copy_page+0x10 ([kernel.kallsyms])",
        "\tffffffff81001010 sys_read+0x10 ([kernel.kallsyms])",
        "\t          401310 other+0x10 (/app)",
        "\t          401010 main+0x10 (/app)",
        ""]


def test_hidden_chains(script):
    assert script("-G", chains=True) == script()


@pytest.mark.unlike_perf
def test_callchain_offsets(script):
    assert script("--cpu 0 --pid 200 -F ip,sym --callchain-offsets", chains=True) == [
        "", "\tffffffff81002010 copy_page", "\tffffffff81001010 sys_read",
        "\t            1310 other", "\t            1010 main", ""]


FIELDS = {
    "-F comm": "          worker ",
    "-F pid": "    100 ",
    "-F tid": "    101 ",
    "-F tid,pid": "    100/101     ",
    "-F cpu,event": "[001] cpu-clock: ",
    "-F time": "    2.100000: ",
    "-F time --ns": "    2.100000123: ",
    "-F period": "        25 ",
    "-F ip": "     7f0000001010",
    "-F ip,sym": "     7f0000001010 helper",
    "-F ip,sym,symoff": "     7f0000001010 helper+0x10",
    "-F ip,dso": "     7f0000001010 (/libhelp.so)",
    "-F sw:comm,tid": "          worker     101 ",
    "-F hw:comm -F sw:tid": "    101 ",
    "-F +pid,-period,-dso": "          worker     100/101     [001]     2.100000: cpu-clock: "
                            "     7f0000001010 helper+0x10",
    "-F -comm -F -time,-cpu,-symoff": "    101         25 cpu-clock:      7f0000001010 helper"
                                      " (/libhelp.so)",
}


@pytest.mark.parametrize("options", FIELDS)
def test_fields(script, options):
    assert script(options)[1] == FIELDS[options]


def test_fields_for_each_type_of_event(perflite, app):
    cycles, clock = Event("cycles", type=0), Event()
    recording = running(app, cycles, clock)
    recording.sample(MAIN, event=cycles, period=7)
    recording.sample(MAIN, event=clock)
    assert perflite.lines(recording, "-F", "hw:period", "-F", "sw:comm") == ["7", "app"]


def test_event_names_are_aligned(perflite, app):
    clock, faults = Event(), Event("page-faults", config=2)
    recording = running(app, clock, faults)
    recording.sample(MAIN, event=clock)
    recording.sample(MAIN, event=faults)
    assert perflite.script(recording, "-F", "event") == "  cpu-clock: \npage-faults: \n"


def test_default_fields_are_those_recorded(perflite, app):
    recording = running(app, Event(without=Sample.TIME))
    recording.sample(MAIN)
    assert perflite.lines(recording) == [f"app 100 1 cpu-clock: 401010 main+0x10 ({app})"]


def test_field_that_was_not_recorded(perflite, app):
    recording = running(app)
    recording.sample(MAIN)
    result = perflite.attempt("script", recording, "-F", "cpu")
    assert result.status != 0 and "cpu" in result.err.lower()


PERIODS = {
    "--comms worker,child": [25, 11, 4],
    "--dsos libhelp.so": [25],
    "--symbols leaf,copy_page": [40, 20, 4],
    "--pid 100": [40, 25, 20],
    "--tid 101,200": [25, 11, 4],
    "--cpu 0,2": [40, 11, 4],
    "--time 2.05,2.25": [25, 20],
    "--time ,2.15": [40, 25],
    "--pid 100 --cpu 1": [25, 20],
    "-f --no-inline": [40, 25, 20, 11, 4],
}


@pytest.mark.parametrize("options", PERIODS)
def test_filters(script, options):
    assert [int(line) for line in script("-F period " + options)] == PERIODS[options]


def test_max_stack_does_not_count_markers(script):
    assert squeezed("\n".join(script("--cpu 0 --pid 200 -F ip,sym --max-stack 3", True))) == [
        "ffffffff81002010 copy_page", "ffffffff81001010 sys_read", "401310 other"]


def test_header(script):
    lines = script("--header -F period")
    assert lines[0] == "# ========" and "# hostname : testhost" in lines
    assert squeezed("\n".join(lines)) == ["40", "25", "20", "11", "4"]


def test_frames_without_names(perflite, app):
    recording = running(app, with_chains())
    recording.sample(NAMELESS, chain=user_chain(NAMELESS, 0x1234))
    assert perflite.script(recording).splitlines()[1:] == [
        f"\t          403000 [unknown] ({app})", "\t            1234 [unknown] ([unknown])", ""]


def test_chain_is_shown_as_recorded(perflite, app):
    recording = running(app, with_chains())
    recording.sample(LEAF, chain=[WORK, MAIN])
    recording.sample(LEAF, chain=[])
    recording.sample(LEAF, chain=[Context.USER, LEAF, Context.GUEST, MAIN])
    assert [sample.stack for sample in perflite.samples(recording)] == [["work", "main"], [], []]


def test_task_events(perflite, app):
    recording = running(app)
    recording.fork(100, 200)
    recording.comm(200, "next", exec=True)
    recording.exit(200, parent=100)
    assert perflite.script(recording, "--show-task-events").splitlines() == [
        "             app     100     1.000001: PERF_RECORD_COMM: app:100/100",
        "             app     100     1.000003: PERF_RECORD_FORK(200:200):(100:100)",
        "            next     200     1.000004: PERF_RECORD_COMM exec: next:200/200",
        "            next     200     1.000005: PERF_RECORD_EXIT(200:200):(100:100)"]


def test_mmap_events(perflite):
    recording = running("/bin/one", offset=0x1000, device=(8, 1), inode=77, generation=5)
    recording.mmap(100, APP_BASE, 0x1000, "/bin/two", build_id=APP_ID, executable=False)
    recording.mmap(100, APP_BASE, 0x1000, "/bin/three", old=True)
    assert perflite.script(recording, "--show-mmap-events", "-F", "tid").splitlines() == [
        "    100 PERF_RECORD_MMAP2 100/100: [0x400000(0x10000) @ 0x1000 08:01 77 5]: r-xp /bin/one",
        f"    100 PERF_RECORD_MMAP2 100/100: [0x400000(0x1000) @ 0 <{APP_ID.hex()}>]:"
        " rw-p /bin/two",
        "    100 PERF_RECORD_MMAP 100/100: [0x400000(0x1000) @ 0]: x /bin/three"]


def test_lost_events(perflite, app):
    recording = running(app)
    recording.sample(MAIN)
    recording.lost(12, pid=100)
    assert perflite.lines(recording, "-F", "tid") == ["100"]
    assert perflite.lines(recording, "-F", "tid", "--show-lost-events") == [
        "100", "100 PERF_RECORD_LOST lost 12"]


def test_module_is_shown_by_path_only_if_its_build_id_is_listed(perflite):
    recording = Recording()
    recording.build_id("/gone/listed.ko", APP_ID, Mode.KERNEL)
    for number, name in enumerate(["listed", "other-one"]):
        recording.module(0xffffffffc0000000 + number * 0x1000, 0x1000, f"/gone/{name}.ko")
        recording.sample(0xffffffffc0000010 + number * 0x1000)
    assert [sample.dso for sample in perflite.samples(recording)] == ["/gone/listed.ko",
                                                                      "[other_one]"]


@pytest.mark.parametrize("jobs", [1, 4])
def test_data_source_is_padded_to_the_widest_so_far(perflite, app, jobs):
    short, long = 0x10268100142, 0x1026a100142  # "LCK No" and "LCK Yes"
    recording = running(app, Event(also=Sample.DATA_SRC))
    for source in [short, long] + [short] * 6000:
        recording.sample(LEAF, data_source=source)
    first, second, *rest = perflite.script(recording, "-F", "data_src", "--jobs", jobs).splitlines()
    assert first.endswith("|LCK No|BLK  N/A") and second.endswith("|LCK Yes|BLK  N/A")
    assert rest == [first + " "] * 6000
