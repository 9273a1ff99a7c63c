"""`report` on recordings of branches."""

import pytest

from builder import Branch, Event, Feature, Fields, Sample
from programs import (APP_BASE, LEAF, MAIN, OTHER, WORK, app_elf, profile, running, user_chain,
                      with_chains)
from sweep import sweep_allocations

ANY_BRANCH, CALL_STACK = 1 << 3, 1 << 11
CALL, LOOP = Branch(MAIN, WORK, cycles=9), Branch(WORK + 8, WORK + 4, cycles=2)
LEAVE = Branch(WORK + 16, LEAF, mispredicted=True, cycles=5)


def branching(folder, *samples):
    """Each sample is its ip, and then its branches, newest first."""
    recording = running(app_elf().write(folder / "app"),
                        Event(also=Sample.BRANCH_STACK, branch_type=ANY_BRANCH))
    recording.features[Feature.BRANCH_STACK] = Fields()
    for ip, *branches in samples:
        recording.sample(ip, period=1000, branches=branches)
    return recording.write(folder / "perf.data")


@pytest.fixture
def branches(tmp_path):
    return branching(tmp_path, (LEAF, LEAVE, LOOP, LOOP, CALL), (OTHER, LOOP))


def test_each_branch_counts_once(perflite, branches):
    assert "# Samples: 2  of event 'cpu-clock'\n# Event count (approx.): 5\n" in (
        perflite.report(branches))
    assert perflite.rows(branches) == ["60.00% app app [.] work [.] work 2",
                                       "20.00% app app [.] main [.] work 9",
                                       "20.00% app app [.] work [.] leaf 5"]


@pytest.mark.parametrize("options, expected", [
    ("-s mispredict,abort,in_tx,dso_to", ["80.00% N . . app", "20.00% Y . . app"]),
    ("-s addr_from,addr_to --percent-limit 50", ["60.00% [.] work+0x18 [.] work+0x14"]),
    ("-s srcline_from --percent-limit 50", ["60.00% work+24"]),
    ("-s symbol_to --symbols other", ["20.00% [.] work"]),
    ("-H -s symbol_to,symbol_from", ["80.00% [.] work", "60.00% [.] work", "20.00% [.] main",
                                     "20.00% [.] leaf", "20.00% [.] work"]),
    ("--no-branch-stack -s sym", ["50.00% [.] leaf", "50.00% [.] other"]),
])
def test_keys(perflite, branches, options, expected):
    assert perflite.rows(branches, *options.split()) == expected


def test_one_command_heads_the_report_in_place_of_its_column(perflite, branches):
    options = "--comms", "app", "-s", "comm,mispredict"
    assert "# comm: app\n" in perflite.report(branches, *options)
    assert perflite.rows(branches, *options) == ["80.00% N", "20.00% Y"]


def test_a_history_folds_loops_and_notes_each_branch(perflite, tmp_path):
    sample = (LEAF, LEAVE, LOOP, LOOP, CALL)
    path = branching(tmp_path, sample, sample)
    assert perflite.rows(path, "--branch-history", "--no-children", "-s", "dso") == [
        "100.00% app", "|", "---leaf +16 (predicted:0.0%)", "work +32 (cycles:5)",
        "work +20", "work +24 (cycles:2)", "work +16", "main +16 (cycles:9 iter:1 avg_cycles:2)"]


def test_a_history_starts_with_the_oldest_branch_by_default(perflite, tmp_path):
    rows = perflite.rows(branching(tmp_path, (LEAF, LEAVE, CALL)), "--branch-history", "-s", "dso")
    assert [row.split(" (")[0] for row in rows[2:]] == [
        "---work +16", "main +16", "leaf +16", "work +32"]


def test_notes_are_means_over_the_samples(perflite, tmp_path):
    path = branching(tmp_path, (LEAF, LEAVE), (LEAF, Branch(WORK + 16, LEAF, cycles=15)))
    assert perflite.rows(path, "--branch-history", "--no-children") == [
        "100.00% leaf+16 [.] leaf app 25.0% 0 5", "|", "---leaf +16 (predicted:50.0%)",
        "work +32 (cycles:10)"]


def test_the_word_branch_adds_them_to_any_graph(perflite, branches):
    assert perflite.rows(branches, "--no-branch-stack", "-s", "sym", "--symbols", "leaf",
                         "-g", "folded,0,caller,branch,count") == [
        "50.00% [.] leaf", "1 work;main;work;work;leaf;work"]


def test_a_call_stack_of_branches_ends_at_the_sampled_instruction(perflite, tmp_path):
    recording = running(app_elf().write(tmp_path / "app"),
                        with_chains(also=Sample.BRANCH_STACK, branch_type=CALL_STACK))
    recording.features[Feature.BRANCH_STACK] = Fields()
    recording.sample(LEAF, chain=user_chain(OTHER), branches=[LEAVE, CALL])
    assert perflite.rows(recording, "--no-children", "-s", "sym", "-g", "folded,caller") == [
        "100.00% [.] leaf", "100.00% main;work;leaf"]


@pytest.mark.parametrize("options, cause", [
    ("-i plain.data -b", "perf record -b"), ("-i plain.data -s cycles", "perf record -b"),
    ("-i plain.data --branch-history", "no branch records"), ("-s mem", "--no-branch-stack"),
])
def test_refusals(perflite, branches, tmp_path, options, cause):
    profile(tmp_path, True).write(tmp_path / "plain.data")
    result = perflite.run("report", *options.split())
    assert result.status == 2 and result.fails(cause)


def test_limits_and_jobs_do_not_show(perflite, tmp_path):
    path = branching(tmp_path, *(
        (LEAF, *(Branch(APP_BASE + (number * step) % 0x4001, MAIN + step, cycles=number % 5)
                 for step in range(16))) for number in range(3000)))
    for options in ["-s", "addr_from,addr_to,cycles"], ["--branch-history", "-g", "graph,0"]:
        usual = perflite.report(path, *options)
        assert usual.count("\n") > 20000
        assert perflite.report(path, *options, "--max-memory", "16M", "--jobs", "3") == usual


@pytest.mark.parametrize("option", ["-b", "--branch-history"])
def test_any_allocation_may_fail(perflite, branches, tmp_path, option):
    sweep_allocations(perflite, tmp_path, ["report", "-i", branches, option], stride=5)
