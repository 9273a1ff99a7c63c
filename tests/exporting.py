"""What the tests of export's folded, pprof and Parquet formats share."""

import random
from collections import Counter

from builder import Elf, Recording
from programs import APP_BASE, user_chain, with_chains
from toolchain import map_code, run_tool

KALLSYMS = ("--kallsyms", "kallsyms")
# A thread's name, and a function's, with what each becomes in a format whose strings are UTF-8.
HOSTILE_COMM, SHOWN_COMM = "a;b\n'\"é\udcff", "a;b\\x0a'\"é\\xff"
HOSTILE_FUNCTION, SHOWN_FUNCTION = "f<x;y>(); --\x1b[2J\udcc3", "f<x;y>(); --\\x1b[2J\\xc3"

# It prints the return addresses of a call made from leaf().
PROGRAM = """#include <execinfo.h>
#include <stdio.h>
volatile int sink; void show(void);
static inline __attribute__((always_inline)) void inner(void) { show(); }
__attribute__((noinline)) void leaf(void) { inner();
    sink++; }
int main(void) { leaf();
    return sink - 1; }
__attribute__((noinline)) void show(void) {
    void *chain[3]; backtrace(chain, 3); printf("%p %p", chain[1], chain[2]); }
"""


def inlining(folder, is_ip_in_chain=True):
    """One sample in inner() at line 4, inlined in leaf() at line 5, called by main() at line 7."""
    (folder / "app.c").write_text(PROGRAM)
    run_tool("gcc", "-O2", "-g", "-no-pie", folder / "app.c", "-o", folder / "app")
    leaf, main = (int(word, 16) for word in run_tool(folder / "app").split())
    recording = Recording(with_chains())
    recording.comm(100, "app")
    map_code(recording, folder / "app")
    recording.sample(leaf - 1, chain=user_chain(*[leaf - 1] * is_ip_in_chain, main))
    return recording


def hostile(folder):
    library = Elf().function(HOSTILE_FUNCTION, 0x1000, 0x100).write(folder / "odd.so")
    recording = Recording(with_chains())
    recording.comm(100, HOSTILE_COMM)
    recording.mmap(100, APP_BASE, 0x10000, library)
    recording.sample(APP_BASE + 0x1010, period=7, chain=user_chain(APP_BASE + 0x1010))
    return recording


def crowded(folder, samples, functions=3000, depth=12):
    """A recording in which no two stacks are alike, and the sum of periods for each of them."""
    chance = random.Random(samples)
    elf = Elf(text_size=16 * functions)
    for number in range(functions):
        elf.function(f"f{number}", 0x1000 + 16 * number, 16)
    recording = Recording(with_chains())
    recording.comm(100, "app")
    recording.mmap(100, APP_BASE, 1 << 24, elf.write(folder / "crowd.so"))
    periods = Counter()
    for _ in range(samples):
        stack, period = chance.sample(range(functions), depth), chance.randint(1, 1000)
        chain = [APP_BASE + 0x1001 + 16 * number + chance.randrange(8) for number in stack]
        recording.sample(chain[0], period=period, chain=user_chain(*chain))
        periods[tuple(f"f{number}" for number in stack)] += period
    return recording.write(folder / "crowd.data"), periods


def reported_periods(perflite, source, *options):
    """The sum of periods that `report` gives each symbol itself."""
    periods = Counter()
    for row in perflite.rows(source, "--no-children", "-g", "none", "-F", "period,sym", *options):
        period, _, symbol = row.split(" ", 2)
        periods[symbol] += int(period)
    assert periods
    return periods
