"""The end-to-end tests run the program that $PERFLITE names, by default build/perflite.

perf can stand in for it, which checks the tests: PERFLITE=perf pytest -m "not unlike_perf".
They expect the text of perf 7.2.
"""

import os
import shutil

import pytest

from harness import ROOT, Command, is_instrumented
from programs import app_elf


@pytest.fixture(scope="session")
def perflite_path():
    name = os.environ.get("PERFLITE", str(ROOT / "build/perflite"))
    path = shutil.which(name)
    assert path, f"there is no {name}: run make"
    return os.path.abspath(path)


@pytest.fixture(scope="session")
def is_sanitized(perflite_path):
    return is_instrumented(perflite_path)


@pytest.fixture
def perflite(perflite_path, tmp_path):
    return Command(perflite_path, tmp_path)


@pytest.fixture
def app(tmp_path):
    """The path of a program with the functions main, work, leaf and other."""
    return app_elf().write(tmp_path / "app")
