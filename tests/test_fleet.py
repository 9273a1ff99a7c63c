"""examples/fleet, on a Spark cluster of two executors that listens only on the loopback address."""

import csv
import json
import random
import subprocess
from collections import Counter

import pytest

from builder import Elf, Recording
from exporting import reported_periods
from harness import ROOT
from programs import APP_BASE, user_chain, with_chains
from toolchain import installed, run_tool

pytestmark = [pytest.mark.heavy, pytest.mark.unlike_perf]

FLEET = ROOT / "examples/fleet"
FUNCTIONS = {"before": ["main", "parse", 'odd,"name', "dropped"],
             "after": ["main", "added", "parse", 'odd,"name']}
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
SETTINGS = {
    "driver.host": "127.0.0.1", "driver.bindAddress": "127.0.0.1", "ui.enabled": "false",
    "master.rest.enabled": "false",
    "cores.max": 2, "scheduler.minRegisteredResourcesRatio": 1, "executor.memory": "512m",
    "scheduler.maxRegisteredResourcesWaitingTime": "200s",
    "driver.extraJavaOptions": QUICK_JVM, "executor.extraJavaOptions": QUICK_JVM,
    "sql.shuffle.partitions": 2, "sql.adaptive.enabled": "false", "sql.codegen.wholeStage": "false",
    "eventLog.enabled": "true", "eventLog.compress": "false", "eventLog.rolling.enabled": "false",
}


def record_fleet(folder, version, totals):
    """Three hosts, which load the version's build at different addresses."""
    names, chance = FUNCTIONS[version], random.Random(version)
    elf = Elf(build_id=version.encode().ljust(20, b"."))
    for number, name in enumerate(names):
        elf.function(name, 0x1000 + 0x100 * number, 0x100)
    folder.mkdir()
    program = elf.write(folder / "app")
    for host in range(3):
        recording, base = Recording(with_chains(), hostname=f"web{host}"), APP_BASE << host
        recording.mmap(100, base, 0x10000, program)
        for _ in range(200):
            stack = [*chance.choices(range(1, 4), k=chance.randrange(4)), 0]
            chain, period = [base + 0x1010 + 0x100 * at for at in stack], chance.randint(1, 1000)
            recording.sample(chain[0], period=period, chain=user_chain(*chain))
            totals.update({names[at]: period for at in stack})
        yield recording.write(folder / f"web{host} [10:30].data")


def ranking(text):
    return [row | {"points_gained": float(row["points_gained"])}
            for row in csv.DictReader(text.splitlines())]


def test_spark_and_duckdb_agree_with_report(perflite, tmp_path):
    totals = Counter()
    before, after = (sum((reported_periods(perflite, path)
                          for path in record_fleet(tmp_path / version, version, totals)), Counter())
                     for version in FUNCTIONS)
    (tmp_path / "log").mkdir()
    settings = SETTINGS | {"eventLog.dir": tmp_path / "log", "local.dir": tmp_path}
    done = subprocess.run(
        [installed("spark"), "--master", "local-cluster[2,1,512]",
         *(f"--conf=spark.{name}={value}" for name, value in settings.items()),
         FLEET / "rank.py", "before", "after", "tables", "--perflite", perflite.program],
        cwd=tmp_path, capture_output=True, text=True, timeout=400, env=perflite.environment | {
            "SPARK_LOCAL_IP": "127.0.0.1", "SPARK_LOCAL_HOSTNAME": "127.0.0.1"})
    assert done.returncode == 0, done.stderr[-6000:]
    events = map(json.loads, next((tmp_path / "log").glob("app-*")).read_text().splitlines())
    assert len({event["Task Info"]["Executor ID"] for event in events
                if event["Event"] == "SparkListenerTaskEnd" and event["Stage ID"] == 0}) == 2

    expected = [
        {"event": "cpu-clock", "dso": "app", "symbol": name, "hosts": "3",
         "total": str(totals[name]), "self": str(period), "self_before": str(before[name]),
         "self_after": str(after[name]), "points_gained": round(
             100 * (after[name] / after.total() - before[name] / before.total()), 2)}
        for name, period in (before + after).most_common()]
    assert len(expected) == 5 and ranking(done.stdout) == expected
    query = (FLEET / "duckdb.sql").read_text() + (FLEET / "rank.sql").read_text()
    assert ranking(run_tool(installed("duckdb"), "-csv", input=query, text=True,
                            cwd=tmp_path / "tables", env=perflite.environment)) == expected
