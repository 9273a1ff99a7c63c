"""`report --hierarchy`, on the five samples of programs.profile()."""

import pytest

from builder import Recording
from programs import profile
from sweep import sweep_allocations


@pytest.fixture
def levels(perflite, tmp_path):
    def run(options, chains=False):
        text = perflite.report(profile(tmp_path, chains), "--kallsyms", "kallsyms", "--hierarchy",
                               *options.split())
        return [line.rstrip() for line in text.splitlines()[8:] if line.strip("# ")]

    return run


def test_each_key_divides_the_one_before(levels):
    assert levels("--sort dso,symbol") == [
        "#    Overhead  Shared Object / Symbol",
        "# ...........  ......................",
        "    71.00%     app",
        "       60.00%     [.] leaf",
        "       11.00%     [.] work",
        "    25.00%     libhelp.so",
        "       25.00%     [.] helper",
        "     4.00%     [kernel.kallsyms]",
        "        4.00%     [k] copy_page",
    ]


def test_keys_in_braces_share_a_level(levels):
    lines = levels("--sort {comm,dso},cpu")
    assert lines[0].endswith("Command+Shared Object / CPU")
    assert [line.split() for line in lines[2:5]] == [
        ["60.00%", "app", "app"], ["40.00%", "000"], ["20.00%", "001"]]


def test_the_limit_applies_at_every_level(levels):
    assert levels("--sort comm,dso -n --percent-limit 12")[-2:] == [
        "    15.00%             2     child", " " * 32 + "no entry >= 12.00%"]


def test_a_stack_counts_once_for_a_level(levels):
    assert [" ".join(line.split()) for line in levels("--sort dso,symbol -g none", True)[2:5]] == [
        "100.00% 71.00% app", "100.00% 0.00% [.] main", "76.00% 11.00% [.] work"]


def test_graphs_hang_from_the_last_level(levels):
    lines = levels("--sort dso,symbol --no-children -g folded,0,caller", True)
    assert [" ".join(line.split()) for line in lines[2:6]] == [
        "71.00% app", "60.00% [.] leaf", "40.00% main;work;leaf", "20.00% main;other;leaf"]


def test_limits_and_jobs_do_not_show(perflite, tmp_path):
    recording = Recording()
    for number in range(30000):
        recording.sample(0x1000 + number % 20011, pid=100 + number % 7, period=1 + number % 5)
    path = recording.write(tmp_path / "wide.data")
    options = ["--hierarchy", "--sort", "pid,symbol"]
    usual = perflite.report(path, *options)
    assert usual.count("[.] 0x") == 30000
    assert perflite.report(path, *options, "--max-memory", "16M", "--jobs", "3") == usual


def test_any_allocation_may_fail(perflite, tmp_path):
    path = profile(tmp_path, True).write(tmp_path / "test.data")
    sweep_allocations(perflite, tmp_path, ["report", "-i", path, "-H", "--kallsyms", "kallsyms"],
                      stride=5)
