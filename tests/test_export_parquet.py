"""`export --format parquet`, as DuckDB reads it. People keep these files: what is asserted here of
columns and ids holds for every file of schema version 1."""

import json
import struct

import pytest

from builder import Context, Elf, Event, Feature, Fields, Mode, Recording, Sample
from exporting import (KALLSYMS, SHOWN_COMM, SHOWN_FUNCTION, crowded, hostile, inlining,
                       reported_periods)
from programs import (APP_BASE, APP_ID, COPY_PAGE, KERNEL_BASE, LEAF, MAIN, NAMELESS, WORK, app_elf,
                      profile, running, user_chain, with_chains, write_kallsyms)
from toolchain import installed, run_tool

pytestmark = [pytest.mark.heavy, pytest.mark.unlike_perf]

SELF = "SELECT symbol, sum(period)::BIGINT FROM samples JOIN frames USING (frame_id) GROUP BY ALL"
STACKS = """SELECT path, sum(period)::BIGINT FROM samples JOIN (
        SELECT stack_id, string_agg(coalesce(function, dso, '?'), ' ' ORDER BY depth) AS path
        FROM stacks JOIN frames USING (frame_id) GROUP BY ALL) USING (stack_id)
    GROUP BY ALL"""
COLUMNS = {
    "samples": "host VARCHAR, time BIGINT, wall_time TIMESTAMP, event VARCHAR, period BIGINT, "
               "pid INTEGER, tid INTEGER, cpu INTEGER, comm VARCHAR, stack_id BIGINT, "
               "frame_id BIGINT",
    "stacks": "stack_id BIGINT, depth INTEGER, frame_id BIGINT",
    "frames": "frame_id BIGINT, function VARCHAR, symbol VARCHAR, inline_depth INTEGER, "
              "source_file VARCHAR, source_line INTEGER, dso VARCHAR, dso_path VARCHAR, "
              "dso_offset BIGINT, build_id VARCHAR, is_kernel BOOLEAN",
}


@pytest.fixture
def tables(perflite, tmp_path):
    """Exports a recording, and gives a function that answers a query with a list of tuples."""
    def query(text):
        views = "".join(f"CREATE VIEW {name} AS FROM 'out.parquet/{name}.parquet';"
                        for name in COLUMNS)
        lines = run_tool(installed("duckdb"), "-jsonlines", "-c",
                         "SET autoinstall_known_extensions = false;" + views + text,
                         cwd=tmp_path, env=perflite.environment).splitlines()
        return [tuple(json.loads(line).values()) for line in lines]

    def export(source, *options):
        perflite.succeed("export", source, "-o", "out.parquet", "--force", *options)
        return query
    return export


def id_of(content):
    import xxhash  # only make test-all installs it
    return struct.unpack(">8xq", xxhash.xxh3_128_digest(content))[0]


@pytest.mark.parametrize("options", ["", "--comms child", "--symbols leaf", "--time 2.05,2.25"])
def test_totals_are_those_of_report(perflite, tables, tmp_path, options):
    recording, options = profile(tmp_path, True), (*KALLSYMS, *options.split())
    assert dict(tables(recording, *options)(SELF)) == reported_periods(perflite, recording,
                                                                       *options)


def test_schema_even_without_samples(tables, app):
    query = tables(running(app))
    for table, columns in COLUMNS.items():
        assert ", ".join(" ".join(row[:2]) for row in query(f"FROM (DESC {table})")) == columns
        assert query(f"SELECT count(*) FROM {table}") == [(0,)]
    assert query("SELECT key::TEXT, value::TEXT FROM parquet_kv_metadata('out.parquet/*')") == [
        ("perflite.schema_version", "1")] * 3


@pytest.mark.parametrize("pipe", [False, True])
def test_samples(tables, tmp_path, pipe):
    recording = profile(tmp_path, True)
    recording.features[Feature.CLOCK_DATA] = Fields().u32(1, 1).u64(10 ** 18, 10 ** 9)
    query = tables(recording.write(tmp_path / "data", pipe=pipe), *KALLSYMS)
    assert query("SELECT * EXCLUDE (stack_id, frame_id) FROM samples WHERE period = 25") == [
        ("testhost", 2_100_000_123, "2001-09-09 01:46:41.1", "cpu-clock", 25, 100, 101, 1,
         "worker")]
    assert dict(query(STACKS)) == {
        "leaf work main": 40, "helper work main": 25, "leaf other main": 20, "work main": 11,
        "copy_page sys_read other main": 4}
    assert sorted(query("SELECT symbol FROM frames WHERE is_kernel")) == [
        ("copy_page",), ("sys_read",)]


def test_what_is_not_known_is_null(tables, app):
    recording = running(app, Event(without=Sample.TIME))
    del recording.features[Feature.HOSTNAME]
    recording.sample(0x10)
    assert tables(recording)("""SELECT host, time, wall_time, cpu, function, dso, build_id,
        source_line, dso_offset FROM samples JOIN frames USING (frame_id)""") == [
            (None,) * 8 + (0x10,)]


def test_odd_stacks(tables, app):
    recording = running(app, with_chains())
    recording.sample(LEAF, period=2, chain=user_chain(WORK, MAIN))
    recording.sample(NAMELESS, period=3, chain=user_chain(NAMELESS, 0x10, MAIN))
    assert dict(tables(recording)(STACKS)) == {"leaf work main": 2, "app ? main": 3}


def test_an_ip_that_its_chain_lacks_keeps_its_inlined_functions(tables, tmp_path):
    assert dict(tables(inlining(tmp_path, is_ip_in_chain=False))(STACKS)) == {"inner leaf main": 1}


def test_lines_and_inlined_functions(tables, tmp_path):
    query, source = tables(inlining(tmp_path)), str(tmp_path / "app.c")
    assert query("""SELECT function, symbol, inline_depth, source_file, source_line
                    FROM stacks JOIN frames USING (frame_id) ORDER BY depth""") == [
        ("inner", "leaf", 1, source, 4), ("leaf", "leaf", 0, source, 5),
        ("main", "main", 0, source, 7)]
    assert query("SELECT function FROM samples JOIN frames USING (frame_id)") == [("leaf",)]


def test_ids_are_the_documented_hashes(tables, tmp_path):
    query = tables(profile(tmp_path, True), *KALLSYMS)
    helper = id_of(b"N" + struct.pack("<QI", 0x1010, 0)
                   + f"{tmp_path}/libhelp.so\0helper\0helper\0\0".encode())
    work, main = (id_of(b"B" + struct.pack("<QI", address - APP_BASE - 1, 0) + APP_ID)
                  for address in (WORK, MAIN))
    assert query("SELECT frame_id, stack_id FROM samples WHERE comm = 'worker'") == [
        (helper, id_of(struct.pack("<3q", helper, work, main)))]


def on_host(folder, host, shift, has_file=True, reference="_text"):
    """The same stack, through a kernel, a program and generated code that lie elsewhere."""
    recording, pid = Recording(with_chains(), hostname=host), (1 << 22) + shift
    recording.kernel(KERNEL_BASE + shift, 0x100000, reference)
    recording.build_id("[kernel.kallsyms]", b"k" * 20, Mode.KERNEL)
    recording.mmap(pid, APP_BASE + shift, 0x10000, f"/{host}-app", build_id=APP_ID)
    if has_file:
        app_elf().write(folder / f"{host}-app")
    recording.mmap(pid, 0x70000000, 1 << 24, "//anon")
    (folder / "tmp").mkdir(exist_ok=True)
    (folder / f"tmp/perf-{pid}.map").write_text(f"{0x70000000 + shift:x} 100 script\n")
    recording.sample(COPY_PAGE + shift, pid, chain=[
        Context.KERNEL, COPY_PAGE + shift, *user_chain(0x70000010 + shift, MAIN + shift)])
    write_kallsyms(folder / "kallsyms")
    return recording.write(folder / f"{host}.data")


def test_hosts_agree_on_ids(tables, tmp_path):
    paths = on_host(tmp_path, "a", 0, has_file=False), on_host(tmp_path, "b", 0x200000)
    options = "--symfs", tmp_path, *KALLSYMS
    first, second = (tables(path, *options)("SELECT stack_id FROM samples") for path in paths)
    assert first == second
    query = tables(paths[0], "-i", paths[1], *options)
    assert query("SELECT host, stack_id FROM samples") == [("a", *first[0]), ("b", *first[0])]
    assert query(STACKS) == [("copy_page script main", 2)]
    other = on_host(tmp_path, "c", 0, reference="_stext")
    assert tables(other, *options)("SELECT stack_id FROM samples") != first


def test_different_files_at_one_path_keep_their_names(tables, tmp_path):
    ids = set()
    for name in "old", "new":
        recording = running(Elf().function(name, 0x1000, 0x100).write(tmp_path / "app"))
        recording.sample(MAIN)
        ids.update(tables(recording)(f"SELECT frame_id FROM frames WHERE symbol = '{name}'"))
    assert len(ids) == 2


def test_hostile_names(tables, tmp_path):
    assert tables(hostile(tmp_path))(
        "SELECT comm, function FROM samples JOIN frames USING (frame_id)") == [
            (SHOWN_COMM, SHOWN_FUNCTION)]


def test_many_pages_and_row_groups(tables, tmp_path):
    path, periods = crowded(tmp_path, 9000, depth=100)
    query = tables(path, "--max-memory", "8M")
    is_same = {tuple(names.split()): period for names, period in query(STACKS)} == periods
    assert is_same
    assert query("""SELECT count(DISTINCT row_group_id), min(compression)
                    FROM parquet_metadata('out.parquet/stacks.parquet')""") == [(2, "ZSTD")]
    # Readers skip row groups by their least and greatest values.
    for (bound,) in query("SELECT unnest([min(stack_id), max(stack_id)]) FROM samples"):
        assert query(f"SELECT count(*) FROM stacks WHERE stack_id = {bound}") == [(100,)]
