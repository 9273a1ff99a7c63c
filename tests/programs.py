"""The made-up programs and recordings that several test files share."""

from builder import Context, Elf, Event, Recording, Sample

UNKNOWN = "[unknown]"

APP_ID = bytes(range(1, 21))
APP_BASE = 0x400000
MAIN, WORK, LEAF, OTHER = (APP_BASE + 0x1010 + 0x100 * number for number in range(4))
NAMELESS = APP_BASE + 0x3000

LIBRARY_BASE = 0x7f0000000000
HELPER = LIBRARY_BASE + 0x1010

KERNEL_BASE = 0xffffffff81000000
SYS_READ, COPY_PAGE = KERNEL_BASE + 0x1010, KERNEL_BASE + 0x2010


def app_elf(build_id=APP_ID, **options):
    elf = Elf(build_id=build_id, **options)
    for number, name in enumerate(["main", "work", "leaf", "other"]):
        elf.function(name, 0x1000 + 0x100 * number, 0x100)
    return elf


def write_kallsyms(path, base=KERNEL_BASE, more=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{base:x} T _text\n{base + 0x1000:x} T sys_read\n"
                    f"{base + 0x2000:x} t copy_page\n{base + 0x3000:x} T _etext\n{more}")
    return path


def running(path, *events, **map_options):
    """A recording in which process 100, `app`, has mapped the file at APP_BASE."""
    recording = Recording(*events)
    recording.comm(100, "app")
    recording.mmap(100, APP_BASE, 0x10000, path, **map_options)
    recording.finish_init()
    return recording


def with_chains(*arguments, also=0, **options):
    return Event(*arguments, also=Sample.CALLCHAIN | also, **options)


def user_chain(*addresses):
    return [Context.USER, *addresses]


def profile(folder, chains):
    """Five samples, 0.1 s apart, whose periods add up to 100. Needs `--kallsyms kallsyms`."""
    recording = Recording(Event(also=Sample.CPU | (Sample.CALLCHAIN if chains else 0)))
    write_kallsyms(folder / "kallsyms")
    recording.kernel(KERNEL_BASE, 0x100000)
    recording.comm(100, "app")
    recording.mmap(100, APP_BASE, 0x10000, app_elf().write(folder / "app"))
    library = Elf().function("helper", 0x1000, 0x100).write(folder / "libhelp.so")
    recording.mmap(100, LIBRARY_BASE, 0x10000, library)
    recording.fork(100, 100, 101)
    recording.comm(100, "worker", 101)
    recording.fork(100, 200)
    recording.comm(200, "child")
    for number, (period, pid, tid, cpu, chain) in enumerate([
        (40, 100, 100, 0, user_chain(LEAF, WORK, MAIN)),
        (25, 100, 101, 1, user_chain(HELPER, WORK, MAIN)),
        (20, 100, 100, 1, user_chain(LEAF, OTHER, MAIN)),
        (11, 200, 200, 2, user_chain(WORK, MAIN)),
        (4, 200, 200, 0, [Context.KERNEL, COPY_PAGE, SYS_READ, *user_chain(OTHER, MAIN)]),
    ]):
        recording.sample(chain[1], pid, tid, time=2_000_000_123 + number * 100_000_000,
                         period=period, cpu=cpu, chain=chain)
    return recording
