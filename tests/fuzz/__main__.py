"""Runs fuzz targets one after another: python3 -m fuzz BUILD SECONDS [TARGET...]

SECONDS is processor time for each. BUILD/corpus keeps what they learn, and BUILD/finds what fails.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from .seeds import SEEDS, prepare

LONGEST_INPUT = 16384


def processor_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run_for(seconds, command, **options):
    """Returns the exit status, and the processor time that was used."""
    used = 0
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, **options) as fuzzer:
        while fuzzer.poll() is None:
            used = processor_seconds(fuzzer.pid)
            if used >= seconds:
                fuzzer.send_signal(signal.SIGUSR1)
            time.sleep(0.5)
    return fuzzer.returncode, used


def fuzz(build, target, seconds):
    """Returns whether nothing was found."""
    corpus, finds, log = build / "corpus" / target, build / "finds", build / f"{target}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    finds.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, log.open("wb") as stream:
        inputs = prepare(target, Path(folder))
        # The targets count their own time and leaks.
        status, used = run_for(seconds, [
            build / "tests/fuzz/fuzzer", corpus, f"-seed_inputs={','.join(map(str, inputs))}",
            f"-artifact_prefix={finds}/{target}-", f"-max_len={LONGEST_INPUT}", "-len_control=20",
            "-timeout=0", "-report_slow_units=600", "-detect_leaks=0", "-print_final_stats=1",
        ], cwd=folder, stderr=stream, env=os.environ | {
            "FUZZ_TARGET": target, "UBSAN_OPTIONS": "print_stacktrace=1",
            "ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=16:malloc_context_size=0"})
        stream.write(Path(folder, "messages").read_bytes())
    runs = re.search(r"number_of_executed_units: (\d+)", log.read_text(errors="replace"))
    print(f"{target}: {runs[1] if runs else 'no'} inputs in {used:.0f} s, "
          + (f"FAILED: see {log}" if status else "nothing found"), flush=True)
    return status == 0


def main(build, seconds, *targets):
    for target in set(targets) - set(SEEDS):
        sys.exit(f"there is no target '{target}', only {', '.join(SEEDS)}")
    results = [fuzz(Path(build).resolve(), target, float(seconds)) for target in targets or SEEDS]
    sys.exit(not all(results))


main(*sys.argv[1:])
