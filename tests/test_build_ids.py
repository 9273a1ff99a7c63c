"""buildid-list, buildid-cache and archive."""

import os
import shutil
from pathlib import Path

import pytest

from builder import Elf, Mode
from harness import Command
from programs import (APP_ID, HELPER, KERNEL_BASE, MAIN, SYS_READ, WORK, app_elf, running,
                      user_chain, with_chains, write_kallsyms)
from sweep import sweep_allocations
from test_identity import OTHER_ID, decoy, ran
from test_inject import IDLE_ID, LIBRARY_ID, with_libraries
from toolchain import need

pytestmark = pytest.mark.unlike_perf


def line(build_id, path):
    return f"{build_id.hex():40} {path}\n"


def cache(perflite, *words):
    result = perflite.run("buildid-cache", *words)
    assert result.status == 0, result.err
    return result.out


@pytest.fixture
def recording(tmp_path):
    recording = with_libraries(tmp_path, with_chains())
    recording.sample(HELPER, chain=user_chain(HELPER, MAIN))
    recording.build_id(f"{tmp_path}/app", APP_ID)
    recording.build_id(f"{tmp_path}/libidle.so", IDLE_ID)
    return recording


def test_list_and_hits(perflite, recording, tmp_path):
    app = line(APP_ID, tmp_path / "app")
    assert perflite.succeed("buildid-list", recording).out == app + line(
        IDLE_ID, tmp_path / "libidle.so")
    hits = line(b"", tmp_path / "libhelp.so") + app
    assert perflite.succeed("buildid-list", recording, "-H").out == hits
    assert perflite.succeed("buildid-list", "-", input=recording.to_bytes(pipe=True)).out == hits


def test_build_ids_in_maps_are_listed_with_printable_paths(perflite):
    recording = ran("/a\x1b[m", build_id=APP_ID)
    assert perflite.succeed("buildid-list", recording).out == line(APP_ID, "/a\\x1b[m")


def test_build_id_of_a_file(perflite, app, tmp_path):
    assert perflite.succeed("buildid-list", app).out == APP_ID.hex() + "\n"
    assert perflite.attempt("buildid-list", Elf().write(tmp_path / "bare")).fails("no build-id")


def test_build_id_of_the_running_kernel(perflite):
    result = perflite.run("buildid-list", "-k")
    if result.status:
        assert result.fails("running kernel")
    else:
        assert b"GNU\0" + bytes.fromhex(result.out) in Path("/sys/kernel/notes").read_bytes()


def test_a_cached_build_outlives_its_file(perflite, app):
    cache(perflite, "-a", "app")
    link = perflite.home / ".debug/.build-id" / APP_ID.hex()[:2] / APP_ID.hex()[2:]
    assert os.readlink(link) == f"../..{app}/{APP_ID.hex()}"
    decoy(app)
    assert perflite.symbols(ran(app, APP_ID)) == ["work"]


def test_update_replaces_a_stripped_copy(perflite, tmp_path):
    path = app_elf().write(tmp_path / "app", stripped=True)
    cache(perflite, "-a", path)
    whole = app_elf().write(path).read_bytes()
    copy = Path(f"{perflite.home}/.debug{path}/{APP_ID.hex()}/elf")
    cache(perflite, "-a", path)
    assert copy.read_bytes() != whole
    cache(perflite, "-u", path)
    assert copy.read_bytes() == whole


def test_remove_purge_and_missing(perflite, recording, tmp_path):
    app, library = tmp_path / "app", tmp_path / "libhelp.so"
    recording.write(tmp_path / "perf.data")
    assert cache(perflite, "-a", "app,libhelp.so", "-M", "perf.data") == line(
        IDLE_ID, tmp_path / "libidle.so")
    cache(perflite, "-a", decoy(app))
    assert cache(perflite, "-l") == "".join(sorted(
        [line(APP_ID, app), line(LIBRARY_ID, library), line(OTHER_ID, app)]))
    assert cache(perflite, "-r", app, "-l") == line(APP_ID, app) + line(LIBRARY_ID, library)
    app.unlink()
    assert cache(perflite, "-p", app, "-l") == line(LIBRARY_ID, library)
    assert cache(perflite, "-P", "-l") == ""
    assert os.listdir(perflite.home / ".debug") == [".build-id"]


def test_a_crooked_link_does_not_lead_removal_out_of_the_cache(perflite, app):
    outside = perflite.home / "precious" / APP_ID.hex() / "elf"
    app_elf().write(outside)
    link = perflite.home / ".debug/.build-id" / APP_ID.hex()[:2] / APP_ID.hex()[2:]
    link.parent.mkdir(parents=True)
    link.symlink_to(f"../../../precious/{APP_ID.hex()}")
    cache(perflite, "-P")
    assert outside.exists() and not link.is_symlink()


@pytest.mark.parametrize("words, message", [
    (["-a", "absent"], "no such file"), (["-a", "text"], "not an ELF"),
    (["-a", "bare"], "no build-id"), ([], "nothing to do"), (["--kcore", "x"], "kcore"),
])
def test_cache_errors(perflite, tmp_path, words, message):
    (tmp_path / "text").write_text("words")
    Elf().write(tmp_path / "bare")
    assert perflite.run("buildid-cache", *words).fails(message)


def test_perf_shares_the_cache(perflite, tmp_path):
    need("perf")
    perf, ours, theirs = Command("perf", tmp_path), shutil.which("true"), shutil.which("false")
    cache(perflite, "-a", ours)
    assert perf.run("buildid-cache", "-a", theirs).status == 0
    listed = cache(perflite, "-l").splitlines()
    assert len(listed) == 2 and sorted(perf.run("buildid-cache", "-l").out.splitlines()) == listed
    cache(perflite, "-r", theirs)
    assert os.path.realpath(theirs) not in perf.run("buildid-cache", "-l").out


@pytest.mark.parametrize("name", ["perf.data.tar.zst", "plain.tar"])
def test_an_archive_names_the_samples_elsewhere(perflite, tmp_path, name):
    need("tar", "zstd")
    folder = tmp_path / "recorded"
    app = app_elf().write(folder / ("long" * 40) / "app", stripped=True)
    app_elf().write(folder / "debug/app.debug", debug_only=True)
    recording = running(f"{folder}/debug/../{app.relative_to(folder)}", build_id=APP_ID)
    recording.mmap(100, 0x900000, 0x1000, decoy(folder / "idle"))
    recording.kernel(KERNEL_BASE, 0x100000, build_id=LIBRARY_ID)
    recording.build_id("[kernel.kallsyms]", LIBRARY_ID, Mode.KERNEL)
    recording.sample(WORK)
    recording.sample(SYS_READ)
    recording.write(tmp_path / "perf.data")
    result = perflite.run("archive", "perf.data", "--symbol-dir", folder, "--kallsyms",
                          write_kallsyms(folder / "kallsyms"), *["-o", name] * ("plain" in name))
    assert (result.status, result.err) == (0, "") and name in result.out
    shutil.rmtree(folder)
    (perflite.home / ".debug").mkdir()
    assert Command("tar", tmp_path).run("-xf", name, "-C", perflite.home / ".debug").status == 0
    assert perflite.symbols("perf.data") == ["work", "sys_read"]
    assert OTHER_ID.hex() not in cache(perflite, "-l")


def test_archive_says_what_it_lacks(perflite, recording, tmp_path):
    (tmp_path / "app").unlink()
    result = perflite.succeed("archive", recording)
    assert result.warns(tmp_path / "app") and result.warns("inject -B")
    (tmp_path / "libhelp.so").unlink()
    assert perflite.attempt("archive", recording, "-o", "none.tar").fails("no binary")
    assert not (tmp_path / "none.tar").exists()


@pytest.mark.parametrize("command", ["buildid-list -H", "archive -o -",
                                     "buildid-cache -a app -r app -u libhelp.so -l -M perf.data"])
def test_any_allocation_may_fail(perflite, recording, tmp_path, command):
    recording.write(tmp_path / "perf.data")
    words = command.split() + ["-i", "perf.data"] * ("cache" not in command)
    sweep_allocations(perflite, tmp_path, words, stride=2)
