"""Runs the unit tests and the end-to-end tests of one build, and prints one count of them all."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

ROOT = Path(__file__).resolve().parent.parent
CPUS = len(os.sched_getaffinity(0))
EXIT_SKIPPED = 77


def count_tap(output: str, status: int) -> Counter[str]:
    """A program that crashes, leaks or stops short of its plan has one failure at least."""
    counts: Counter[str] = Counter()
    for verdict, rest in re.findall(r"^(ok|not ok) \d+(.*)", output, re.MULTILINE):
        counts["skipped" if "# SKIP" in rest else "passed" if verdict == "ok" else "failed"] += 1
    planned = sum(map(int, re.findall(r"^1\.\.(\d+)", output, re.MULTILINE)))
    if status == EXIT_SKIPPED and not counts:
        return Counter(skipped=1)
    if status != 0 or planned == 0 or counts.total() < planned:
        counts["failed"] = max(counts["failed"], 1)
    return counts


def summary(counts: Counter[str]) -> str:
    skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
    return f"{counts['passed']} passed, {counts['failed']} failed{skipped}"


def run_unit_program(test: dict[str, Any], build: Path) -> Counter[str]:
    """`test` is an entry of Meson's list of tests."""
    environment = os.environ | test["env"] | {"CMOCKA_MESSAGE_OUTPUT": "TAP"}
    try:
        done = subprocess.run(test["cmd"], cwd=test["workdir"] or build, env=environment,
                              timeout=test["timeout"] or None, stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        output, status = done.stdout.decode(errors="replace"), done.returncode
    except subprocess.TimeoutExpired as error:
        output, status = f"{(error.stdout or b'').decode(errors='replace')}\n{error}\n", 1
    counts = count_tap(output, status)
    details = f"{output}exit status {status}\n" if counts["failed"] else ""
    print(f"{details}unit/{test['name']}: {summary(counts)}", flush=True)
    return counts


def run_unit_tests(build: Path) -> Counter[str]:
    tests = json.loads((build / "meson-info/intro-tests.json").read_text())
    if not tests:
        print(f"{build} has no unit tests")
        return Counter(failed=1)
    with ThreadPoolExecutor(CPUS) as pool:
        return sum(pool.map(lambda test: run_unit_program(test, build), tests), Counter())


def run_pytest(build: Path, marker: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        results = Path(folder) / "results.xml"
        status = subprocess.call(
            [sys.executable, "-m", "pytest", "-q", "-m", marker, f"--junitxml={results}",
             f"--numprocesses={min(CPUS, 8)}",
             "--dist=loadfile"],  # so that a file's shared inputs are built once
            cwd=ROOT, env=os.environ | {"PERFLITE": str(build / "perflite")})
        for case in ElementTree.parse(results).iter("testcase") if results.exists() else []:
            tags = {child.tag for child in case}
            counts["failed" if tags & {"failure", "error"}
                   else "skipped" if "skipped" in tags else "passed"] += 1
    if status != 0:
        counts["failed"] = max(counts["failed"], 1)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a Meson build directory, already built")
    parser.add_argument("--marker", default="not heavy",
                        help="which end-to-end tests to run, as pytest's -m")
    options = parser.parse_args()
    build = options.build.resolve()
    counts = run_unit_tests(build) + run_pytest(build, options.marker)
    print(summary(counts))
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
