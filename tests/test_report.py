"""`report --stdio`. Most tests use the five samples of programs.profile()."""

import re

import pytest

from builder import Branch, Event, Feature, Fields, Sample
from harness import squeezed
from programs import (LEAF, MAIN, NAMELESS, OTHER, WORK, app_elf, profile, running, user_chain,
                      with_chains)

LEAF_ROW = "60.00% app app [.] leaf"
HELPER_ROW = "25.00% worker libhelp.so [.] helper"
WORK_ROW = "11.00% child app [.] work"
KERNEL_ROW = "4.00% child [kernel.kallsyms] [k] copy_page"


@pytest.fixture
def report(perflite, tmp_path):
    def run(options="", chains=False):
        return perflite.report(profile(tmp_path, chains), "--kallsyms", "kallsyms",
                               *options.split())

    return run


def table(text):
    """The lines that are not comments, exactly but for blanks at the ends of lines and text."""
    lines = [line.rstrip() for line in text.splitlines() if not line.startswith("#")]
    return "\n".join(lines).strip("\n")


def test_layout(report):
    assert report().splitlines()[:15] == [
        "# To display the perf.data header info, please use --header/--header-only options.",
        "#",
        "#",
        "# Total Lost Samples: 0",
        "#",
        "# Samples: 5  of event 'cpu-clock'",
        "# Event count (approx.): 100",
        "#",
        "# Overhead  Command  Shared Object      Symbol       ",
        "# ........  .......  .................  .............",
        "#",
        "    60.00%  app      app                [.] leaf",
        "    25.00%  worker   libhelp.so         [.] helper",
        "    11.00%  child    app                [.] work",
        "     4.00%  child    [kernel.kallsyms]  [k] copy_page",
    ]


@pytest.mark.unlike_perf
def test_no_tip_follows_the_table(report):
    assert report().rstrip().endswith("[k] copy_page")


def test_text_is_the_default_when_output_is_no_terminal(perflite, tmp_path):
    result = perflite.succeed("report", profile(tmp_path, False), "--kallsyms", "kallsyms")
    assert squeezed(result.out) == [LEAF_ROW, HELPER_ROW, WORK_ROW, KERNEL_ROW]


ROWS = {
    "--sort comm": ["60.00% app", "25.00% worker", "15.00% child"],
    "--sort pid": ["60.00% 100:app", "25.00% 101:worker", "15.00% 200:child"],
    "--sort tgid": ["85.00% 100:app", "15.00% 200:child"],
    "--sort dso": ["71.00% app", "25.00% libhelp.so", "4.00% [kernel.kallsyms]"],
    "--sort sym": ["60.00% [.] leaf", "25.00% [.] helper", "11.00% [.] work",
                   "4.00% [k] copy_page"],
    "--sort cpu": ["45.00% 001", "44.00% 000", "11.00% 002"],
    "--sort time": ["40.00% 2.000000", "25.00% 2.100000", "20.00% 2.200000", "11.00% 2.300000",
                    "4.00% 2.400000"],
    "-s cpu,comm": ["40.00% 000 app", "25.00% 001 worker", "20.00% 001 app", "11.00% 002 child",
                    "4.00% 000 child"],
    "-F period,sample,comm": ["60 2 app", "25 1 worker", "15 2 child"],
    "-F overhead,dso": ["71.00% app", "25.00% libhelp.so", "4.00% [kernel.kallsyms]"],
    "-F period,comm -s comm": ["60 app", "15 child", "25 worker"],
    "-n -s comm": ["60.00% 2 app", "25.00% 1 worker", "15.00% 2 child"],
    "--percent-limit 15": [LEAF_ROW, HELPER_ROW],
    "--comms app,child": [LEAF_ROW, WORK_ROW, KERNEL_ROW],
    "--comms worker": ["25.00% libhelp.so [.] helper"],
    "--dsos app": ["60.00% app [.] leaf", "11.00% child [.] work"],
    "--symbols leaf,work": [LEAF_ROW, WORK_ROW],
    "--pid 100": [LEAF_ROW, HELPER_ROW],
    "--tid 101,200": [HELPER_ROW, WORK_ROW, KERNEL_ROW],
    "--cpu 0,2 -s comm": ["72.73% app", "27.27% child"],
    "--cpu 1-2 -s comm": ["44.64% worker", "35.71% app", "19.64% child"],
    "--time 2.05,2.25 -s comm": ["55.56% worker", "44.44% app"],
    "--time 2.25, -s comm": ["100.00% child"],
    "-f --no-inline --no-demangle": [LEAF_ROW, HELPER_ROW, WORK_ROW, KERNEL_ROW],
}


@pytest.mark.parametrize("options", ROWS)
def test_rows(report, options):
    assert squeezed(report(options)) == ROWS[options]


@pytest.mark.unlike_perf
def test_sort_by_tid(report):
    assert squeezed(report("--sort tid")) == ROWS["--sort pid"]


def test_sort_by_symbol(report):
    assert [row.split()[2] for row in squeezed(report("--sort symbol"))] == [
        "leaf", "helper", "work", "copy_page"]


def test_quiet(report):
    assert report("-q -s comm").rstrip("\n").splitlines() == [
        "    60.00%  app    ", "    25.00%  worker ", "    15.00%  child  "]


def test_field_separator(report):
    rows = table(report("-t , -n -s comm,dso")).splitlines()
    assert [[field.strip() for field in row.split(",")] for row in rows[:2]] == [
        ["60.00%", "2", "app", "app"], ["25.00%", "1", "worker", "libhelp.so"]]


def test_column_widths(report):
    assert table(report("-w 10,4,5,8")) == """\
      60.00%  app   app    [.] leaf
      25.00%  work  libhe  [.] help
      11.00%  chil  app    [.] work
       4.00%  chil  [kern  [k] copy"""


@pytest.mark.unlike_perf
def test_verbose_shows_paths_and_addresses(report, tmp_path):
    words = squeezed(report("-v"))[0].split()
    assert words[:4] + words[-2:] == ["60.00%", "app", f"{tmp_path}/app", "0x1200", "[.]", "leaf"]


def test_header(report):
    lines = report("--header").splitlines()
    assert {"# hostname : testhost", "# os release : 6.1.0-test", "# arch : x86_64",
            "# nrcpus online : 8"} <= set(lines)
    assert LEAF_ROW in squeezed("\n".join(lines))


def test_header_only(perflite, app):
    recording = running(app)
    recording.features[Feature.CMDLINE] = Fields().u32(2).string("perf").string("record")
    recording.sample(MAIN)
    text = perflite.report(recording, "--header-only")
    assert "# cmdline : perf record" in [line.rstrip() for line in text.splitlines()]
    assert "# event : name = cpu-clock," in text
    assert squeezed(text) == []


def test_stats(report):
    assert report("--stats").strip("\n") == """\
Aggregated stats:
               TOTAL events:         13
                COMM events:          3  (23.1%)
                FORK events:          2  (15.4%)
              SAMPLE events:          5  (38.5%)
               MMAP2 events:          3  (23.1%)
cpu-clock stats:
              SAMPLE events:          5"""


def test_lost_samples_are_counted(perflite, app):
    recording = running(app)
    recording.sample(MAIN)
    recording.lost_samples(7)
    assert "# Total Lost Samples: 7\n" in perflite.report(recording)


def test_addresses_without_a_symbol_have_a_row_each(perflite, app):
    recording = running(app)
    for address, period in (NAMELESS, 5), (NAMELESS + 4, 3), (0x1234, 2):
        recording.sample(address, period=period)
    assert perflite.rows(recording, "-s", "dso,sym") == [
        "50.00% app [.] 0x0000000000003000", "30.00% app [.] 0x0000000000003004",
        "20.00% [unknown] [.] 0x0000000000001234"]


def test_files_of_one_base_name_share_a_row(perflite, app, tmp_path):
    recording = running(app)
    recording.mmap(100, 0x800000, 0x10000, app_elf(b"x" * 20).write(tmp_path / "other/app"))
    recording.sample(MAIN)
    recording.sample(0x801010)
    assert perflite.rows(recording, "-s", "dso") == ["100.00% app"]


def two_events(app, grouped):
    clock, faults = Event(), Event("page-faults", config=2)
    recording = running(app, clock, faults)
    if grouped:
        recording.group(0, 2)
    for event, ip, period in (clock, MAIN, 3), (clock, WORK, 1), (faults, WORK, 5):
        recording.sample(ip, event=event, period=period)
    return recording


@pytest.mark.parametrize("grouped, options", [(False, []), (True, ["--no-group"])])
def test_a_table_for_each_event(perflite, app, grouped, options):
    text = perflite.report(two_events(app, grouped), "-s", "sym", *options)
    assert re.findall(r"# Samples: (\d+)  of events? '(.*)'", text) == [
        ("2", "cpu-clock"), ("1", "page-faults")]
    assert squeezed(text) == ["75.00% [.] main", "25.00% [.] work", "100.00% [.] work"]


@pytest.mark.parametrize("grouped, options", [(True, []), (False, ["--group"])])
def test_a_column_for_each_member_of_a_group(perflite, app, grouped, options):
    assert perflite.rows(two_events(app, grouped), "-s", "sym", *options) == [
        "75.00% 0.00% [.] main", "25.00% 100.00% [.] work"]


def test_no_branch_stack(perflite, app):
    recording = running(app, Event(also=Sample.BRANCH_STACK, branch_type=8))
    recording.features[Feature.BRANCH_STACK] = Fields()
    recording.sample(LEAF, branches=[Branch(MAIN, WORK)])
    assert perflite.rows(recording, "--no-branch-stack") == ["100.00% app app [.] leaf"]


ROWS_WITH_CHAINS = {
    "-s sym -g none": [
        "100.00% 0.00% [.] main", "76.00% 11.00% [.] work", "60.00% 60.00% [.] leaf",
        "25.00% 25.00% [.] helper", "24.00% 0.00% [.] other", "4.00% 4.00% [k] copy_page",
        "4.00% 0.00% [k] sys_read"],
    "--children -s dso -g none": [
        "100.00% 71.00% app", "25.00% 25.00% libhelp.so", "4.00% 4.00% [kernel.kallsyms]"],
    "--no-children -g none": [LEAF_ROW, HELPER_ROW, WORK_ROW, KERNEL_ROW],
    "--no-children -g none -s parent": ["96.00% [other]", "4.00% sys_read"],
    "--no-children -g none -s parent -p ^work": ["76.00% work", "24.00% [other]"],
    "--no-children -s comm --pid 100 -g folded": [
        "60.00% app", "40.00% leaf;work;main", "20.00% leaf;other;main",
        "25.00% worker", "25.00% helper;work;main"],
    "--no-children -s comm --tid 100 -g folded,caller,count": [
        "60.00% app", "1 main;work;leaf", "1 main;other;leaf"],
    "--no-children -s comm --tid 100 -g folded,30,callee,period": [
        "60.00% app", "40 leaf;work;main"],
    "--no-children -s comm --tid 100 -g folded --max-stack 2": [
        "60.00% app", "40.00% leaf;work", "20.00% leaf;other"],
    "--no-children -s comm --tid 100 -g flat": [
        "60.00% app", "40.00%", "leaf", "work", "main", "20.00%", "leaf", "other", "main"],
}


@pytest.mark.parametrize("options", ROWS_WITH_CHAINS)
def test_rows_with_chains(report, options):
    # perf marks a caller with the mode of the sample's last frame, not with its own.
    rows = [row.replace("[.] sys_read", "[k] sys_read")
            for row in squeezed(report(options, chains=True))]
    assert rows == ROWS_WITH_CHAINS[options]


GRAPHS = {
    "--no-children -s dso --percent-limit 30 -g graph,0.5": """\
    71.00%  app
            |
            |--60.00%--leaf
            |          |
            |          |--40.00%--work
            |          |          main
            |          |
            |           --20.00%--other
            |                     main
            |
             --11.00%--work
                       main""",
    "--no-children -s comm --tid 100,101 -g fractal": """\
    60.00%  app
            |
            ---leaf
               |
               |--66.67%--work
               |          main
               |
                --33.33%--other
                          main

    25.00%  worker
            |
            ---helper
               work
               main""",
    "--no-children -s dso --pid 100 -g graph,22,caller,period": """\
    60.00%  app
            |
            ---main
               |
                --40--work
                          leaf

    25.00%  libhelp.so
            |
            ---main
               work
               helper""",
    "--tid 101": """\
    25.00%     0.00%  worker   app            [.] main
            |
            ---main
               work
               helper

    25.00%     0.00%  worker   app            [.] work
            |
            ---work
               helper

    25.00%    25.00%  worker   libhelp.so     [.] helper
            |
            ---main
               work
               helper""",
}


@pytest.mark.parametrize("options", GRAPHS)
def test_graph(report, options):
    assert sorted(table(report(options, chains=True)).split("\n\n")) == sorted(
        GRAPHS[options].split("\n\n"))


def test_recursion_counts_once(perflite, app):
    recording = running(app, with_chains())
    recording.sample(LEAF, period=3, chain=user_chain(LEAF, WORK, LEAF, WORK, WORK, MAIN))
    recording.sample(WORK, period=1, chain=user_chain(WORK, MAIN))
    recording.sample(MAIN, period=1, chain=user_chain(MAIN))
    assert perflite.rows(recording, "-s", "sym", "-g", "none") == [
        "100.00% 20.00% [.] main", "80.00% 20.00% [.] work", "60.00% 60.00% [.] leaf"]


@pytest.mark.unlike_perf
def test_max_stack_keeps_the_frames_next_to_the_leaf(perflite, app):
    recording = running(app, with_chains())
    recording.sample(LEAF, chain=user_chain(LEAF, WORK, OTHER, MAIN))
    assert sorted(perflite.rows(recording, "-s", "sym", "-g", "none", "--max-stack", "2")) == [
        "100.00% 0.00% [.] work", "100.00% 100.00% [.] leaf"]


@pytest.mark.parametrize("options, heading", [
    ("-s dso", "# Children Self Shared Object"),
    ("-F overhead,dso", "# Overhead Shared Object"),
    ("--time 2.25,", "# Samples: 2 of event 'cpu-clock' (time slices: 2.25,)")])
def test_headings_follow_the_options(report, options, heading):
    assert heading in [" ".join(line.split()) for line in report(options, chains=True).splitlines()]


def test_children_column_needs_children(perflite, tmp_path):
    result = perflite.attempt("report", profile(tmp_path, True), "--no-children", "-F",
                              "overhead_children,dso")
    assert result.fails("overhead_children", "--no-children")


def test_folded_frames_are_joined_by_the_field_separator(report):
    lines = report("--no-children -g folded,0,caller,count -t |", chains=True).splitlines()
    assert any(re.fullmatch(r"\d+ main\|work\|leaf", line) for line in lines)


def test_command_column_fits_the_last_names(perflite, app):
    recording = running(app)
    recording.comm(100, "starting-up")
    recording.sample(LEAF)
    recording.comm(100, "finished")
    assert perflite.rows(recording, "--sort", "comm") == ["100.00% starting"]
    assert perflite.rows(recording, "--sort", "comm", "-w", "0,11") == ["100.00% starting-up"]


@pytest.mark.unlike_perf
def test_filters_that_nothing_passes_draw_a_warning(perflite, tmp_path):
    result = perflite.attempt("report", profile(tmp_path, True), "--symbols", "main")
    assert result.status == 0 and result.warns("no sample passes")


@pytest.mark.unlike_perf
def test_a_bare_percent_sign_is_no_percentage(perflite, tmp_path):
    result = perflite.attempt("report", profile(tmp_path, chains=False), "--percent-limit", "%")
    assert result.fails("'%' is not a percentage")
