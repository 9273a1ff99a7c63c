"""`report --header-only`, `report --stats`, and script's text for records that are not samples."""

import os

import pytest

from builder import Event, Feature, Fields, Read, Record, Recording, Sample

CPU_PMU_CAPS, CLOCK_DATA, PMU_CAPS, E_MACHINE, CLN_SIZE = 28, 29, 31, 33, 34
SWITCH, SWITCH_CPU_WIDE, NAMESPACES, BPF_EVENT, CGROUP = 14, 15, 16, 18, 19
SWITCH_OUT, PREEMPTED, FILTERED = 1 << 13, 1 << 14, 1 << 15
CLOCK_LINE = (
    "# event : name = cpu-clock, , id = { 10 }, type = 1 (PERF_TYPE_SOFTWARE), size = 128, "
    "config = 0 (PERF_COUNT_SW_CPU_CLOCK), { sample_period, sample_freq } = 1, "
    "sample_type = IP|TID|TIME|PERIOD, sample_id_all = 1, exclude_guest = 1")


def sampled(*events, features=None):
    recording = Recording(*events)
    recording.features |= features or {}
    recording.sample(0x1000)
    return recording


def strings(*texts):
    out = Fields()
    for text in texts:
        out.string(text)
    return out


@pytest.fixture
def header(perflite, tmp_path):
    def lines(recording, **form):
        path = recording.write(tmp_path / "header.data", **form)
        os.utime(path, (0, 5 * 86400 + 3661))
        perflite.environment["TZ"] = "UTC"
        return perflite.report(path, "--header-only").splitlines()
    return lines


MACHINE_LINES = ["# hostname : testhost", "# os release : 6.1.0-test", "# arch : x86_64",
                 "# nrcpus online : 8", "# nrcpus avail : 8"]


@pytest.mark.parametrize("big_endian", [False, True])
def test_whole_header(header, big_endian):
    assert header(sampled(), big_endian=big_endian) == [
        "# ========", "# captured on    : Tue Jan  6 01:01:01 1970", "# header version : 1",
        "# data offset    : 256", "# data size      : 40", "# feat offset    : 296",
        *MACHINE_LINES, CLOCK_LINE,
        "# missing features: TRACING_DATA BUILD_ID VERSION CPUDESC CPUID TOTAL_MEM CMDLINE "
        "CPU_TOPOLOGY NUMA_TOPOLOGY BRANCH_STACK PMU_MAPPINGS GROUP_DESC AUXTRACE STAT CACHE "
        "SAMPLE_TIME MEM_TOPOLOGY CLOCKID DIR_FORMAT BPF_PROG_INFO BPF_BTF COMPRESSED CPU_PMU_CAPS "
        "CLOCK_DATA HYBRID_TOPOLOGY PMU_CAPS CPU_DOMAIN_INFO E_MACHINE CLN_SIZE ",
        "# ========", "#"]


def test_stream_has_its_features_after_the_block(header):
    assert header(sampled(), pipe=True)[3:] == [
        "# data offset    : 0", "# data size      : 0", "# feat offset    : 0", "# ========", "#",
        *MACHINE_LINES, CLOCK_LINE]


@pytest.mark.unlike_perf
def test_killed_recording_still_has_its_events(header):
    lines = header(sampled(), killed=True)
    assert lines[6] == CLOCK_LINE.replace("cpu-clock", "cpu-clock:H")
    assert lines[7].startswith("# missing features: TRACING_DATA BUILD_ID HOSTNAME ")


FEATURES = {
    Feature.TOTAL_MEM: (Fields().u64(1 << 33), ["total memory : 8589934592 kB"]),
    Feature.CMDLINE: (Fields().u32(2).extend(strings("perf", "it's")), ["cmdline : perf it\\'s "]),
    Feature.PMU_MAPPINGS: (Fields().u32(2, 4).string("cpu").u32(11).string("ibs_op"),
                           ["pmu mappings: cpu = 4, ibs_op = 11"]),
    Feature.SAMPLE_TIME: (Fields().u64(1_000_002_999, 3_500_000_000),
                          ["time of first sample : 1.000002", "time of last sample : 3.500000",
                           "sample duration :   2499.997 ms"]),
    Feature.CLOCKID: (Fields().u64(1), ["clockid frequency: 1000 MHz"]),
    Feature.BPF_PROG_INFO: (Fields().u32(0), ["bpf_prog_info empty"]),
    Feature.COMPRESSED: (Fields().u32(0, 1, 3, 7, 4096),
                         ["compressed : Zstd, level = 3, ratio = 7"]),
    CPU_PMU_CAPS: (Fields().u32(2).extend(strings("branches", "32", "max_precise", "3")),
                   ["cpu pmu capabilities: branches=32, max_precise=3"]),
    CLOCK_DATA: (Fields().u32(1, 7).u64(61_000_002_000, 6_000_000_001),
                 ["clockid: boottime (7)", "reference time: 1970-01-01 00:01:01.000002 = "
                  "61.000002 (TOD) = 6.000000001 (boottime)"]),
    PMU_CAPS: (Fields().u32(1, 1).extend(strings("mtc", "1", "intel_pt")),
               ["intel_pt pmu capabilities: mtc=1"]),
    E_MACHINE: (Fields().u32(62, 5), ["e_machine : 62", "  e_flags : 5"]),
    CLN_SIZE: (Fields().u32(64), ["cacheline size: 64"]),
}


@pytest.mark.parametrize("big_endian", [False, True])
def test_features(header, big_endian):
    recording = sampled(features={number: body for number, (body, _) in FEATURES.items()})
    lines = header(recording, big_endian=big_endian)
    lines.remove(CLOCK_LINE)
    assert lines[11:-3] == ["# " + line for _, expected in FEATURES.values() for line in expected]


def bpf_program(number, name, functions, btf_id=0):
    """`functions` are (address, size, BTF type id); each one's tag is its size, repeated."""
    count = len(functions)
    data = Fields().u64(*(address for address, _, _ in functions))
    data.u32(*(size for _, size, _ in functions))
    for _, _, type_id in functions:
        data.u32(0, type_id)
    data.raw(b"".join(bytes([size]) * 8 for _, size, _ in functions))
    info = Fields().u32(0, number).raw(bytes(56) + name.ljust(16, b"\0") + bytes(24))
    info.u32(count, count).u64(0, 8 * count).u32(btf_id, 8).u64(12 * count).u32(count)
    info.raw(bytes(32)).u32(count).u64(20 * count).raw(bytes(40))
    arrays = 1 << 3 | 1 << 4 | 1 << 5 | 1 << 8
    return Fields().u32(len(info), len(data)).u64(arrays).extend(info).extend(data)


def test_bpf_functions_are_named_from_their_types(header):
    integer, prototype, function = 1 << 24, 13 << 24, 12 << 24
    types = Fields().u32(1, integer, 4, 32, 0, prototype | 1, 1, 1, 1,
                         5, function, 2, 11, function, 2)
    names = b"\0int\0entry\0helper\0"
    btf = Fields().u16(0xeb9f).u8(1, 0).u32(24, 0, len(types), len(types), len(names))
    btf.extend(types).raw(names)
    programs = Fields().u32(2).extend(bpf_program(3, b"plain", [(0x1000, 0x11, 0)]))
    programs.extend(bpf_program(4, b"typed", [(0x2000, 0x22, 3), (0x3000, 0x33, 4)], btf_id=9))
    assert header(sampled(features={
        Feature.BPF_PROG_INFO: programs,
        Feature.BPF_BTF: Fields().u32(1, 9, len(btf)).extend(btf)}))[12:-3] == [
        "# bpf_prog_info 3: bpf_prog_1111111111111111_plain addr 0x1000 size 17",
        "# bpf_prog_info 4:",
        "# \tsub_prog 0: bpf_prog_2222222222222222_entry addr 0x2000 size 34",
        "# \tsub_prog 1: bpf_prog_3333333333333333_helper addr 0x3000 size 51",
        "# btf info of id 9"]


def test_groups_and_attributes(header):
    recording = sampled(
        Event("misses", type=3, config=0x10102, period=9, ids=[7, 8], flags=("inherit", "freq")),
        Event("cycles", type=0, flags=(), branch_type=0b1001, user_registers=0xff))
    recording.group(0, 2, "pair")
    fields = "sample_type = IP|TID|TIME|PERIOD|IDENTIFIER"
    assert header(recording)[11:-3] == [
        "# event : name = misses, , id = { 7, 8 }, type = 3 (PERF_TYPE_HW_CACHE), size = 128, "
        "config = 0x10102 (PERF_COUNT_HW_CACHE_RESULT_MISS | PERF_COUNT_HW_CACHE_OP_WRITE | "
        f"PERF_COUNT_HW_CACHE_LL), {{ sample_period, sample_freq }} = 9, {fields}, inherit = 1, "
        "freq = 1",
        "# event : name = cycles, , id = { 20 }, type = 0 (PERF_TYPE_HARDWARE), size = 128, "
        f"config = 0 (PERF_COUNT_HW_CPU_CYCLES), {{ sample_period, sample_freq }} = 1, {fields}, "
        "branch_sample_type = USER|ANY, sample_regs_user = 0xff",
        "# group: pair{misses,cycles}"]


@pytest.mark.unlike_perf
def test_pmus_are_named_as_on_the_recording_machine(header):
    mappings = Fields().u32(2, 8).string("cs_etm").u32(4).string("cpu_core")
    lines = header(sampled(Event(type=8), Event(type=0, config=4 << 32),
                           features={Feature.PMU_MAPPINGS: mappings}))
    assert ", type = 8 (cs_etm), " in lines[11]
    assert ", config = 0x400000000 (cpu_core/PERF_COUNT_HW_CPU_CYCLES/), " in lines[12]


@pytest.mark.unlike_perf
def test_damaged_section_costs_only_its_line(perflite):
    recording = sampled(features={Feature.CMDLINE: Fields().u32(0xffffffff).string("perf"),
                                  Feature.HOSTNAME: strings("a\nb")})
    result = perflite.succeed("report", recording, "--header-only")
    assert result.warns("CMDLINE", "damaged") and "cmdline" not in result.out
    assert "# hostname : a\\x0ab\n" in result.out


def test_stats_of_lost_samples(perflite):
    recording = sampled(Event("a"), Event("quiet"), Event("b"))
    recording.lost(4)
    recording.lost_samples(7)
    recording.kernel_record(Record.LOST_SAMPLES, Fields().u64(3), FILTERED,
                            event=recording.events[2])
    recording.record(99, bytes(8))
    assert perflite.report(recording, "--stats") == """
Aggregated stats:
               TOTAL events:          4
                LOST events:          1  (25.0%)
              SAMPLE events:          1  (25.0%)
        LOST_SAMPLES events:          2  (50.0%)
a stats:
              SAMPLE events:          1
        LOST_SAMPLES events:          7
b stats:
  LOST_SAMPLES (BPF) events:          3
"""


def test_stats_count_the_counters_that_moved(perflite):
    leader, member = (Event(name, also=Sample.READ, read_format=Read.GROUP | Read.ID)
                      for name in ("leader", "member"))
    recording = Recording(leader, member)
    for first, second in (1, 0), (2, 5), (3, 5):
        recording.sample(0x1000, counts=[(leader, first), (member, second)])
    assert perflite.rows(recording, "--stats")[3:] == [
        "leader stats:", "SAMPLE events: 3", "member stats:", "SAMPLE events: 1"]


@pytest.mark.parametrize("flags, name", [
    ((), "cycles"), (("exclude_guest",), "cycles:H"), (("exclude_host",), "cycles:G"),
    (("exclude_host", "exclude_guest"), "cycles")])
def test_host_and_guest_in_default_names(perflite, tmp_path, flags, name):
    path = sampled(Event(type=0, flags=flags)).write(tmp_path / "unnamed", event_names=False)
    assert perflite.rows(path, "--stats")[3] == f"{name} stats:"


def shown(perflite, recording, kind):
    text = perflite.script(recording, "-F", "tid", f"--show-{kind}-events")
    return [part.rstrip(" 0123456789-")[:-1] for part in text.split("PERF_RECORD_")[1:]]


def test_task_and_mmap_records(perflite):
    recording = sampled()
    recording.comm(100, "app", exec=True)
    recording.fork(100, 100, 101)
    recording.exit(100, 101)
    recording.mmap(100, 0, 0x1000, "/old", old=True, executable=False)
    recording.mmap(100, 0x1000, 0x2000, "/data", executable=False, flags=1, device=(259, 3),
                   inode=5, generation=6)
    recording.mmap(100, 0x4000, 0x1000, "/code", 0x3000, build_id=b"\x01\xab")
    assert shown(perflite, recording, "task") == [
        "COMM exec: app:100/100", "FORK(100:101):(100:100)", "EXIT(100:101):(1:1)"]
    assert shown(perflite, recording, "mmap") == [
        "MMAP 100/100: [0(0x1000) @ 0]: r /old",
        "MMAP2 100/100: [0x1000(0x2000) @ 0 103:03 5 6]: rw-s /data",
        "MMAP2 100/100: [0x4000(0x1000) @ 0x3000 <01ab>]: r-xp /code"]


@pytest.mark.parametrize("option, kind, body, misc, text", [
    ("lost", Record.LOST, Fields().u64(10, 5), 0, "LOST lost 5"),
    ("switch", SWITCH, Fields(), 0, "SWITCH IN         "),
    ("switch", SWITCH, Fields(), SWITCH_OUT | PREEMPTED, "SWITCH OUT preempt"),
    ("switch", SWITCH_CPU_WIDE, Fields().u32(7, 8), SWITCH_OUT,
     "SWITCH_CPU_WIDE OUT          next pid/tid:     7/8    "),
    ("namespace", NAMESPACES, Fields().u32(100, 100).u64(5, *range(10)), 0,
     "NAMESPACES 100/100 - nr_namespaces: 5\n"
     "\t\t[0/net: 0/0x1, 1/uts: 2/0x3, 2/ipc: 4/0x5, 3/pid: 6/0x7, \n\t\t 4/user: 8/0x9]"),
    ("cgroup", CGROUP, Fields().u64(5).text("/user"), 0, "CGROUP cgroup: 5 /user"),
    ("bpf", Record.KSYMBOL, Fields().u64(0xf00).u32(5).u16(1, 1).text("k"), 0,
     "KSYMBOL addr f00 len 5 type 1 flags 0x1 name k"),
    ("bpf", BPF_EVENT, Fields().u16(2, 0).u32(3).u64(0), 0, "BPF_EVENT type 2, flags 0, id 3"),
])
def test_other_records(perflite, option, kind, body, misc, text):
    recording = sampled()
    recording.kernel_record(kind, Fields().extend(body), misc, pid=100)
    assert shown(perflite, recording, option) == [text]
