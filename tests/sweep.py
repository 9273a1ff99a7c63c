"""Runs a command under probes/allocation_sweep.c, which starves it and judges the outcomes."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import is_instrumented


def sweep_allocations(perflite, folder, words, stride=1, piped_in=os.devnull):
    """Refuses every `stride`-th allocation of the command in turn, and shrinks at every one."""
    sweeper = Path(perflite.program).with_name("allocation_sweep")
    if is_instrumented(sweeper):  # the plain build, which is far quicker, leaves none out
        stride *= 3
    done = subprocess.run([sweeper, str(stride), piped_in, *words], cwd=folder, text=True,
                          env=perflite.environment, capture_output=True, timeout=300)
    *earlier, last = done.stdout.splitlines()
    faults = [line for line in earlier if not line.startswith("run ")]
    if done.returncode != 0:
        pytest.fail("\n".join([*faults, last, (folder / "sweep.err").read_text()]))
    allocations, _, errors, _ = last.split()
    assert int(errors) >= int(allocations) // stride > 0
