"""Builds real programs for tests, and reads back what a recording of them would say."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

SOURCES = Path(__file__).resolve().parent / "sources"
PAGE = 4096


def need(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


def installed(name):
    """The launcher of a program that scripts/install-programs provides."""
    path = Path(__file__).resolve().parent.parent / ".programs/bin" / name
    assert path.exists(), f"there is no {name}: run scripts/install-programs {name}"
    return path


def run_tool(*command, **options):
    need(command[0])
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, timeout=120,
                          **options).stdout


def section(path, name):
    """A section's address, file offset and size."""
    found = re.search(rf" {re.escape(name)} +\S+ +(\S+) (\S+) (\S+)",
                      run_tool("readelf", "-SW", path, text=True))
    return tuple(int(number, 16) for number in found.groups())


def functions(path):
    """Maps each function's name to the range of its addresses."""
    rows = (line.split() for line in run_tool("readelf", "-sW", path, text=True).splitlines())
    return {row[7]: range(int(row[1], 16), int(row[1], 16) + int(row[2], 0))
            for row in rows if len(row) == 8 and row[3] == "FUNC"}


def map_code(recording, path, pid=100):
    """Maps the executable segments where they were linked, in whole pages as the kernel does."""
    for line in run_tool("readelf", "-lW", path, text=True).splitlines():
        words = line.split()
        if words[:1] == ["LOAD"] and "E" in "".join(words[6:-1]):
            offset, address, _, size = (int(word, 16) for word in words[1:5])
            slack = address % PAGE
            recording.mmap(pid, address - slack, -(-(size + slack) // PAGE) * PAGE, str(path),
                           offset - slack)
