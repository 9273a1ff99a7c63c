"""Inlined frames and source lines in report and script, for a compiled program's own stack."""

import subprocess

import pytest

from builder import Recording
from programs import user_chain, with_chains
from toolchain import map_code, need, run_tool

pytestmark = pytest.mark.unlike_perf

# It prints the return addresses of a call made from leaf(). gcc splits guarded() in two.
PROGRAM = """#include <execinfo.h>
#include <stdio.h>
#define TEN(x) x x x x x x x x x x
volatile int sink, wanted = 1;
__attribute__((noinline)) void show(void) {
    void *chain[4]; backtrace(chain, 4); printf("%p %p %p\\n", chain[1], chain[2], chain[3]); }
static inline __attribute__((always_inline)) void inner(void) { show(); }
__attribute__((noinline)) void leaf(void) { inner();
    sink++; }
void guarded(void) {
    if (__builtin_expect(!wanted, 1)) return;
    leaf();
    TEN(sink++; sink ^= 3; sink += 5;) }
int main(void) { guarded(); sink++; guarded(); sink++; return 0; }
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    need("gcc")
    folder = tmp_path_factory.mktemp("sources")
    (folder / "app.c").write_text(PROGRAM)
    run_tool("gcc", "-O2", "-g", "-no-pie", folder / "app.c", "-o", folder / "app")
    if "guarded.part" not in run_tool("nm", folder / "app", text=True):
        pytest.skip("this gcc does not split the function")
    words = subprocess.check_output([folder / "app"], text=True).split()
    leaf, *callers = (int(word, 16) for word in words[:3])
    recording = Recording(with_chains())
    recording.comm(100, "app")
    map_code(recording, folder / "app")
    recording.sample(leaf - 1, chain=user_chain(leaf - 1, *callers))
    return recording


def frames(perflite, recording, fields, *options):
    words = perflite.script(recording, "-F", fields, *options).replace(" (inlined)", "*").split()
    return [word for word in words if not word.startswith("40")]


def test_script_shows_inlined_frames_and_a_split_function_once(perflite, recording):
    assert frames(perflite, recording, "ip,sym") == ["inner*", "leaf", "guarded.part.0", "main"]
    assert frames(perflite, recording, "ip,sym", "--no-inline") == [
        "leaf", "guarded.part.0", "main"]


def test_a_return_address_has_the_line_of_its_call(perflite, recording):
    assert frames(perflite, recording, "ip,sym,srcline") == [
        "inner", "app.c:7*", "leaf", "app.c:8", "guarded.part.0", "app.c:12", "main", "app.c:14"]


@pytest.mark.parametrize("how, path", [
    ("caller", "main;guarded.part.0;leaf;inner (inlined)"),
    ("callee", "inner (inlined);leaf;guarded.part.0;main"),
    ("caller,srcline", "main app.c:14;guarded.part.0 app.c:12;leaf app.c:8;"
                       "inner app.c:7 (inlined)"),
])
def test_report_paths(perflite, recording, how, path):
    assert perflite.rows(recording, "--no-children", "-g", "folded,count," + how) == [
        "100.00% app app [.] leaf", "1 " + path]


def test_inlined_functions_have_children_but_no_self(perflite, recording):
    assert sorted(perflite.rows(recording, "-g", "none", "--sort", "sym")) == [
        "100.00% 0.00% [.] guarded.part.0", "100.00% 0.00% [.] inner (inlined)",
        "100.00% 0.00% [.] main", "100.00% 100.00% [.] leaf"]


def test_sorting_by_line_and_file(perflite, recording):
    options = ["--no-children", "-g", "none", "--sort"]
    assert perflite.rows(recording, *options, "srcline,srcfile") == ["100.00% app.c:7 app.c"]
    row, = perflite.rows(recording, *options, "srcline", "--full-source-path")
    assert row.startswith("100.00% /") and row.endswith("/app.c:7")
