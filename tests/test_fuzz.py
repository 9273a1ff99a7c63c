"""Replays each fuzz target's seeds and kept finds. See docs/fuzzing.md."""

import subprocess
from pathlib import Path

import pytest

from fuzz.seeds import FINDS, SEEDS, prepare


@pytest.mark.parametrize("target", SEEDS)
def test_replay(perflite_path, tmp_path, target):
    inputs = prepare(target, tmp_path)
    done = subprocess.run([Path(perflite_path).parent / "tests/fuzz/fuzz_replay", target, *inputs],
                          cwd=tmp_path, stderr=subprocess.PIPE, text=True, errors="replace")
    assert done.returncode == 0, done.stderr + (tmp_path / "messages").read_text(errors="replace")
    assert {line.split()[0] for line in done.stderr.splitlines()} == set(map(str, inputs))


def test_every_find_has_its_target():
    assert {path.name.split("-")[0] for path in FINDS.glob("*")} <= set(SEEDS)
