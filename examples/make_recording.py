"""Makes examples/recorded/, for machines where perf may not record: `make example-recording`.

It records numbers.c, then writes the samples and the symbols that they hit into fresh files, so
that nothing of the recording machine (host name, paths, kernel) comes along.
"""

import hashlib
import subprocess
import tempfile
from pathlib import Path

from builder import Context, Elf, Event, Record, Recording, Sample

EXAMPLES = Path(__file__).resolve().parent
PID = 1000
PERIOD_NS = 1_000_000
PAGE = 0x1000


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def record_stacks(program: Path) -> list[list[int]]:
    """The addresses of each sample, leaf first. A static program keeps them all in one file."""
    data = program.with_suffix(".data")
    output_of("cc", "-static", "-fno-omit-frame-pointer", "-o", program, EXAMPLES / "numbers.c")
    output_of("perf", "record", "-g", "-e", "cpu-clock:u", "-c", str(PERIOD_NS),
              "--no-buildid-cache", "-o", data, "--", program)
    # The raw dump has run-time addresses in every version of perf, which `script` does not.
    samples = output_of("perf", "report", "-D", "-i", data).split("FP chain:")[1:]
    chains = ([int(line.split()[-1], 16) for line in sample.splitlines()
               if line.startswith("..... ") and line.split()[1].rstrip(":").isdigit()]
              for sample in samples)
    return [[address for address in chain if address != Context.USER] for chain in chains]


def functions_of(program: Path) -> list[tuple[str, range]]:
    rows = (line.split() for line in output_of("nm", "-S", "--defined-only", program).splitlines())
    return [(row[3], range(int(row[0], 16), int(row[0], 16) + int(row[1], 16)))
            for row in rows if len(row) == 4 and row[2] in "tT"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "numbers"
        stacks = record_stacks(program)
        functions = functions_of(program)
        build_id = hashlib.sha1(program.read_bytes()).digest()

    addresses = {address for stack in stacks for address in stack}
    hit = [(name, span) for name, span in functions if any(at in span for at in addresses)]
    start = min(span.start for _, span in hit) // PAGE * PAGE
    size = max(span.stop for _, span in hit) - start
    symbols = Elf(build_id=build_id, text=start, text_size=size, shared=False)
    for name, span in hit:
        symbols.function(name, span.start, len(span))
    symbols.write(EXAMPLES / "recorded/numbers")

    event = Event("cpu-clock:u", period=PERIOD_NS, also=Sample.CALLCHAIN,
                  flags=("sample_id_all", "exclude_kernel"))
    recording = Recording(event, hostname="example", release="6.1.0")
    recording.comm(PID, "numbers")
    recording.mmap(PID, start, size, "/numbers", PAGE, build_id=build_id)
    for number, stack in enumerate(stacks, 1):
        # Above the C library's start-up code, which keeps no frame pointer, a chain is garbage.
        stack = [address for address in stack if any(address in span for _, span in hit)]
        if stack:
            recording.sample(stack[0], PID, time=recording.now + number * PERIOD_NS,
                             period=PERIOD_NS, chain=[Context.USER, *stack])
    recording.write(EXAMPLES / "recorded/numbers.data", zstd=Record.COMPRESSED, payload_size=50_000)


if __name__ == "__main__":
    main()
