"""Bad input gives what can be saved and a warning, or one clear error; never a crash."""

import gzip
import random

import pytest

from builder import Record
from programs import LEAF, MAIN, UNKNOWN, WORK, app_elf, profile, running, user_chain, with_chains

pytestmark = pytest.mark.unlike_perf
both_commands = pytest.mark.parametrize("command", ["report", "script"])

SAMPLE_SIZE = 72


def ten_samples(app):
    recording = running(app, with_chains())
    for period in range(1, 11):
        recording.sample(LEAF, period=period, chain=user_chain(LEAF, MAIN))
    return recording


def end_of_samples(data):
    return data.rindex(MAIN.to_bytes(8, "little")) + 8


def assert_recovers(perflite, path, count):
    samples, result = perflite.samples_and_result(path)
    assert [(sample.period, sample.stack) for sample in samples] == [
        (period, ["leaf", "main"]) for period in range(1, count + 1)]
    assert result.warns(path.name)


@both_commands
def test_missing_file(perflite, command):
    assert perflite.attempt(command, "absent.data").fails("absent.data", "no such file")


@both_commands
def test_empty_file(perflite, tmp_path, command):
    (tmp_path / "nothing.data").touch()
    assert perflite.attempt(command, "nothing.data").fails("nothing.data", "empty")


@both_commands
@pytest.mark.parametrize("data", [b"text\n" * 100, gzip.compress(b"text\n" * 100)],
                         ids=["plain", "gzip"])
def test_not_a_recording(perflite, tmp_path, command, data):
    (tmp_path / "letter.txt").write_bytes(data)
    result = perflite.attempt(command, "letter.txt")
    assert result.fails("letter.txt", "not a")
    assert result.out == ""


def test_directory_without_a_recording(perflite, tmp_path):
    (tmp_path / "folder").mkdir()
    assert perflite.attempt("report", "folder").fails("folder")


@pytest.mark.parametrize("size", [4, 12, 60, 110, 200])
def test_cut_before_the_first_record(perflite, app, tmp_path, size):
    (tmp_path / "cut.data").write_bytes(ten_samples(app).to_bytes()[:size])
    assert perflite.attempt("report", "cut.data").fails("cut.data")


@both_commands
def test_unwritable_output(perflite, app, command):
    with open("/dev/full", "wb") as full:
        assert perflite.attempt(command, ten_samples(app), stdout=full).fails("no space left")


@pytest.mark.parametrize("zstd", [0, Record.COMPRESSED, Record.COMPRESSED2])
def test_killed_recorder(perflite, app, tmp_path, zstd):
    assert_recovers(perflite, ten_samples(app).write(tmp_path / "killed.data", killed=True,
                                                     zstd=zstd), 10)


@pytest.mark.parametrize("form", [{}, dict(pipe=True), dict(killed=True)],
                         ids=["file", "pipe", "killed"])
@pytest.mark.parametrize("missing, whole", [(1, 9), (SAMPLE_SIZE - 3, 9), (3 * SAMPLE_SIZE + 8, 6)])
def test_half_copied(perflite, app, tmp_path, form, missing, whole):
    data = ten_samples(app).to_bytes(**form)
    (tmp_path / "half.data").write_bytes(data[:end_of_samples(data) - missing])
    assert_recovers(perflite, tmp_path / "half.data", whole)


@pytest.mark.parametrize("kept", [0, 20, 200])
def test_cut_among_the_features(perflite, app, tmp_path, kept):
    data = ten_samples(app).to_bytes()
    (tmp_path / "half.data").write_bytes(data[:end_of_samples(data) + kept])
    assert_recovers(perflite, tmp_path / "half.data", 10)


def test_cut_compressed_record(perflite, app, tmp_path):
    data = ten_samples(app).to_bytes(pipe=True, zstd=Record.COMPRESSED,
                                     payload_size=4 * SAMPLE_SIZE)
    (tmp_path / "half.data").write_bytes(data[:-5])
    assert_recovers(perflite, tmp_path / "half.data", 8)


def test_record_of_size_zero(perflite, app, tmp_path):
    data = bytearray(ten_samples(app).to_bytes())
    size_field = end_of_samples(data) - 2 * SAMPLE_SIZE + 6
    data[size_field:size_field + 2] = bytes(2)
    (tmp_path / "zero.data").write_bytes(data)
    result = perflite.attempt("script", "zero.data", "-F", "period")
    assert result.warns("zero.data") or result.fails("zero.data")


def test_chain_longer_than_its_sample(perflite, app, tmp_path):
    data = bytearray(ten_samples(app).to_bytes())
    count_field = end_of_samples(data) - 32
    data[count_field:count_field + 8] = (1 << 61).to_bytes(8, "little")
    (tmp_path / "long.data").write_bytes(data)
    result = perflite.attempt("script", "long.data")
    assert result.warns("long.data") or result.fails("long.data")


@pytest.mark.parametrize("size", [0, 30, 0x2000])
def test_damaged_binary_costs_only_its_names(perflite, app, tmp_path, size):
    broken = tmp_path / "broken.so"
    broken.write_bytes(app_elf().to_bytes()[:size])
    recording = running(app)
    recording.mmap(100, 0x800000, 0x10000, broken)
    recording.sample(0x801010)
    recording.sample(WORK)
    assert perflite.symbols(recording) == [UNKNOWN, "work"]


@pytest.mark.parametrize("form", [{}, dict(pipe=True), dict(zstd=Record.COMPRESSED2)],
                         ids=["file", "pipe", "zstd"])
@both_commands
def test_scrambled_bytes(perflite, app, tmp_path, command, form):
    clean = ten_samples(app).to_bytes(**form)
    for seed in range(30):
        chance = random.Random(seed)
        data = bytearray(clean)
        for _ in range(4):
            data[chance.randrange(8, len(data))] = chance.choice([0, 255, chance.randrange(256)])
        (tmp_path / "scrambled.data").write_bytes(data)
        result = perflite.attempt(command, "scrambled.data")
        assert result.status == 0 or result.fails(), f"seed {seed}"


@both_commands
@pytest.mark.parametrize("option, value", [("--time", "noon"), ("--cpu", "first"),
                                           ("--max-stack", "deep"), ("--jobs", "many")])
def test_senseless_value(perflite, app, command, option, value):
    assert perflite.attempt(command, ten_samples(app), option, value).fails(value)


@pytest.mark.parametrize("command, options, suggestion", [
    ("report", ["--sort", "symbl"], "symbol"), ("report", ["-F", "overhaed"], "overhead"),
    ("report", ["--no-childern"], "children"), ("script", ["-F", "perid"], "period")])
def test_mistyped_word_suggests_the_nearest(perflite, app, command, options, suggestion):
    assert perflite.attempt(command, ten_samples(app), *options).fails(suggestion)


@pytest.mark.parametrize("data", [b"", "1000 T _text\n".encode("utf-16"), gzip.compress(b"1 T a")],
                         ids=["empty", "utf-16", "gzip"])
def test_kallsyms_that_lists_nothing(perflite, tmp_path, data):
    recording = profile(tmp_path, chains=False)
    (tmp_path / "kallsyms").write_bytes(data)
    result = perflite.succeed("script", recording, "--kallsyms", "kallsyms")
    assert result.warns("kallsyms lists no symbols")
