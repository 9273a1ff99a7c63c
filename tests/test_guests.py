"""Virtual machines: `kvm report`, and the guest options of `report` and `script`."""

import pytest

from builder import Context, Elf, Event, Fields, Misc, Mode, Recording, Sample
from harness import squeezed
from programs import APP_BASE, KERNEL_BASE, SYS_READ, UNKNOWN, WORK, write_kallsyms
from sweep import sweep_allocations

MODULE_BASE = 0xffffffffc0000000
ID_INDEX = 69
GUEST_KERNEL = "[guest.kernel.kallsyms]"


def write_guest_files(folder, function, base=KERNEL_BASE):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "kallsyms").write_text(
        f"{base:x} T _text\n{base + 0x1000:x} T {function}\n{base + 0x2000:x} T _etext\n"
        f"{MODULE_BASE + 0x100:x} t poll_queue\t[virtio]\n")
    (folder / "modules").write_text(f"virtio 16384 1 net, Live 0x{MODULE_BASE:x} (E)\n")


def map_guest(recording, pid):
    name = f"[guest.kernel.kallsyms.{pid}]" if pid else GUEST_KERNEL
    recording.mmap(pid, KERNEL_BASE, 0x10000, name + "_text", KERNEL_BASE, tid=0,
                   mode=Mode.GUEST_KERNEL, old=True)
    body = Fields().u32(pid).raw(bytes([pid % 255 + 1]) * 20).u8(20, 0, 0, 0)
    recording.build_ids.append((Mode.GUEST_KERNEL | Misc.BUILD_ID_SIZE,
                                body.text(name, 64).raw(bytes(4))))


@pytest.fixture
def hosting(app, tmp_path):
    """Processes 500 and 600 run guests, in which the host's addresses mean something else."""
    def make(*mapped, chains=False):
        recording = Recording(Event(flags=("sample_id_all",),
                                    also=Sample.CALLCHAIN if chains else 0))
        recording.kernel(KERNEL_BASE, 0x10000)
        for pid in mapped:
            map_guest(recording, pid)
        for pid in (500, 600):
            recording.comm(pid, "qemu")
            recording.mmap(pid, APP_BASE, 0x10000, app)
            recording.comm(pid, "vcpu", pid + 1)
        for period, pid, ip, mode in [
                (4, 500, SYS_READ, Mode.KERNEL), (6, 500, WORK, Mode.USER),
                (40, 500, SYS_READ, Mode.GUEST_KERNEL), (20, 500, WORK, Mode.GUEST_USER),
                (30, 600, SYS_READ, Mode.GUEST_KERNEL)]:
            recording.sample(ip, pid, pid + 1, mode=mode, period=period,
                             chain=[Context.KERNEL if ip == SYS_READ else Context.USER, ip])
        return recording

    write_kallsyms(tmp_path / "host")
    write_guest_files(tmp_path, "idle")
    write_guest_files(tmp_path / "guests/500/proc", "first")
    write_guest_files(tmp_path / "guests/600/proc", "second", base=KERNEL_BASE + 0x200000)
    return make


def kvm(perflite, recording, options, report_options=""):
    name = "perf.data.kvm" if "--host" in options else "perf.data.guest"
    recording.write(perflite.folder / name)
    result = perflite.run("kvm", *options.split(), "report", "--stdio", "--kallsyms", "host",
                          *report_options.split())
    assert result.status == 0, result.err
    return squeezed(result.out)


GUEST_ROWS = [f"40.00% :501 {GUEST_KERNEL} [g] idle", f"30.00% :601 {GUEST_KERNEL} [g] idle",
              "20.00% :501 [unknown] [u] 0x0000000000401110"]
HOST_ROWS = ["6.00% vcpu app [.] work", "4.00% vcpu [kernel.kallsyms] [k] sys_read"]


def test_host_and_guest(perflite, hosting):
    assert kvm(perflite, hosting(0), "--host --guest --guestkallsyms kallsyms") == [
        *GUEST_ROWS, *HOST_ROWS]


def test_guest_alone_is_a_share_of_the_whole(perflite, hosting):
    assert kvm(perflite, hosting(0), "--guestkallsyms=kallsyms") == GUEST_ROWS


def test_shares_of_the_modes(perflite, hosting):
    assert kvm(perflite, hosting(0), "--host", "-s comm --show-cpu-utilization") == [
        "60.00% 0.00% 0.00% 40.00% 20.00% :501", "30.00% 0.00% 0.00% 30.00% 0.00% :601",
        "10.00% 4.00% 6.00% 0.00% 0.00% vcpu"]


def test_filters(perflite, hosting):
    assert kvm(perflite, hosting(0), "--host --guestkallsyms kallsyms",
               "-s comm,sym --tid 601") == ["30.00% :601 [g] idle"]


def test_each_guest_has_its_own_kernel(perflite, hosting, tmp_path):
    rows = kvm(perflite, hosting(500, 600), f"--guestmount {tmp_path}/guests", "-s dso,sym")
    assert rows[:2] == ["40.00% [guest.kernel.kallsyms.500] [g] first",
                        "30.00% [guest.kernel.kallsyms.600] [g] second"]


def test_script(perflite, hosting):
    samples = perflite.samples(hosting(0), "--kallsyms", "host", "--guestkallsyms", "kallsyms")
    assert [(sample.comm, sample.symbol) for sample in samples] == [
        ("vcpu", "sys_read"), ("vcpu", "work"), (":501", "idle"), (":501", UNKNOWN),
        (":601", "idle")]


def test_guest_code(perflite, hosting):
    sample = perflite.samples(hosting(), "--guest-code")[3]
    assert (sample.comm, sample.symbol) == ("[guest/500]", "work")


@pytest.mark.unlike_perf
def test_chains_stay_in_the_guest(perflite, hosting):
    assert kvm(perflite, hosting(0, chains=True), "--guestkallsyms kallsyms", "-s sym -g none") == [
        "70.00% 70.00% [g] idle", "20.00% 20.00% [u] 0x0000000000401110"]


@pytest.mark.unlike_perf
def test_hosts_names_are_never_used(perflite, hosting):
    samples, result = perflite.samples_and_result(hosting(0), "--kallsyms", "host",
                                                  "--machines", "guest")
    assert [sample.symbol for sample in samples] == [UNKNOWN] * 3
    assert result.warns(GUEST_KERNEL, "--guestkallsyms")


@pytest.mark.unlike_perf
def test_an_empty_report_of_guests_points_to_the_host(perflite):
    recording = Recording()
    recording.sample(WORK)
    result = perflite.succeed("report", recording, "--machines", "guest")
    assert result.warns("only the guests are shown") and "--dsos" not in result.err


@pytest.mark.unlike_perf
def test_host_alone(perflite, hosting):
    result = perflite.succeed("script", hosting(0), "--kallsyms", "host")
    assert result.warns("3 samples", "--machines")
    result = perflite.succeed("script", hosting(0), "--kallsyms", "host", "--machines", "host")
    assert (len(result.out.splitlines()), result.err) == (2, "")


@pytest.mark.unlike_perf
@pytest.mark.parametrize("options, function", [
    ("--guestkallsyms kallsyms --guestmodules modules", "idle"), ("--guestmount guests", "first")])
def test_files_map_what_the_recording_does_not(perflite, hosting, options, function):
    recording = hosting()
    recording.sample(MODULE_BASE + 0x110, 500, 501, mode=Mode.GUEST_KERNEL)
    samples = perflite.samples(recording, *options.split())
    assert samples[2].symbol == function
    assert (samples[5].symbol, samples[5].dso) == ("poll_queue", "[virtio]")


@pytest.mark.unlike_perf
def test_vmlinux(perflite, hosting, tmp_path):
    recording = hosting(0)
    recording.build_ids.clear()
    kernel = Elf().function("_text", 0x1000, 0x10).function("halt", 0x2000, 0x100)
    kernel.write(tmp_path / "guest.elf")
    symbols = perflite.symbols(recording, "--guestvmlinux", "guest.elf", "--kallsyms", "host")
    assert symbols[::2] == ["sys_read", "halt", "halt"]


def injected(app):
    """As `perf inject --guest-data` leaves it. Both machines have a process 100 at `app`."""
    host, guest = Event(ids=[10]), Event("task-clock", config=1, ids=[20])
    recording = Recording(host, guest)
    recording.record(ID_INDEX, Fields().u64(2, 10, 0, 0, 0, 20, 1, 0, 0, 0, 0, 500, 3))
    recording.comm(100, "outside")
    recording.mmap(100, APP_BASE, 0x10000, app)
    recording.kernel_record(3, Fields().u32(100, 100).text("inside"), Mode.GUEST_USER, pid=100,
                            event=guest)
    recording.mmap(100, APP_BASE, 0x10000, app, mode=Mode.GUEST_USER, event=guest)
    recording.sample(WORK)
    recording.sample(WORK, mode=Mode.GUEST_USER, event=guest)
    return recording


@pytest.mark.unlike_perf  # it reads the host's file
def test_samples_recorded_inside_a_guest(perflite, app, tmp_path):
    copy = tmp_path / f"guests/500/{app}"
    copy.parent.mkdir(parents=True)
    Elf().function("serve", 0x1100, 0x100).write(copy)
    assert perflite.script(injected(app), "--guestmount", tmp_path / "guests", "-F",
                           "machine_pid,vcpu,comm,ip,sym").splitlines() == [
        "         outside            401110 work",
        "VM:  500 VCPU:003           inside            401110 serve"]


@pytest.mark.unlike_perf
def test_a_guests_path_is_not_sought_on_the_host(perflite, app):
    assert perflite.symbols(injected(app), "--machines", "all") == ["work", UNKNOWN]


@pytest.mark.unlike_perf
def test_many_guests_under_any_limit(perflite, tmp_path):
    recording = Recording(Event(flags=("sample_id_all",)))
    pids = range(500, 512)
    listed = f"{KERNEL_BASE:x} T _text\n" + "".join(
        f"{KERNEL_BASE + 2 * n:x} T function_{n}_of_PID_{'x' * 30}\n" for n in range(1, 25000))
    for pid in pids:
        (tmp_path / f"guests/{pid}/proc").mkdir(parents=True)
        (tmp_path / f"guests/{pid}/proc/kallsyms").write_text(listed.replace("PID", str(pid)))
        map_guest(recording, pid)
    places = [(pids[turn % len(pids)], 1 + turn * 7 % 24000) for turn in range(6000)]
    for pid, number in places:
        recording.sample(KERNEL_BASE + 2 * number, pid, mode=Mode.GUEST_KERNEL)
    path = recording.write(tmp_path / "many.data")
    for limits in (["--jobs", 1], ["--jobs", 4, "--max-memory", "16M"]):
        assert perflite.lines(path, "--guestmount", "guests", "-F", "ip,sym", *limits) == [
            f"{KERNEL_BASE + 2 * n:x} function_{n}_of_{pid}_{'x' * 30}" for pid, n in places]


@pytest.mark.unlike_perf
def test_any_allocation_may_fail(perflite, hosting, app, tmp_path):
    hosting(500).write(tmp_path / "perf.data.kvm")
    injected(app).write(tmp_path / "perf.data")
    for words in ("kvm --host --guestmount guests report --kallsyms host",
                  "script -i perf.data --guestmount guests",
                  "script -i perf.data.kvm --kallsyms host --guest-code"):
        sweep_allocations(perflite, tmp_path, words.split(), stride=5)


@pytest.mark.unlike_perf
@pytest.mark.parametrize("words, message", [
    ("kvm --gest report", "did you mean '--guest'"), ("kvm report", "perf.data.guest"),
    ("kvm --host --no-guest rep", "perf.data.host"), ("kvm -o x report", "--output"),
    ("script --machines some", "not host, guest or all")])
def test_mistakes(perflite, words, message):
    assert perflite.run(*words.split()).fails(message)


@pytest.mark.unlike_perf
@pytest.mark.parametrize("words", [
    "kvm --guest record -a", "kvm stat report", "kvm -i report top", "kvm"])
def test_other_subcommands_go_to_perf(perflite, tmp_path, words):
    (tmp_path / "perf").write_text('#!/bin/sh\necho "$@"\n')
    (tmp_path / "perf").chmod(0o755)
    perflite.environment["PATH"] = str(tmp_path)
    assert perflite.run(*words.split()).out == words + "\n"
