"""A Spark job: converts two folders of recordings on the executors, and prints rank.sql as CSV."""

import argparse
import csv
import re
import shlex
import subprocess
import sys
from pathlib import Path

from pyspark.sql import SparkSession, functions

VERSIONS = ["before", "after"]


def convert(command: list[str]) -> str:
    """Runs on an executor, and returns perflite's warnings."""
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
                          errors="backslashreplace")
    if done.returncode != 0:
        raise RuntimeError(f"{shlex.join(command)}: {done.stderr}")
    return done.stderr


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for version in VERSIONS:
        parser.add_argument(version, type=Path, help="a folder of recordings named *.data")
    parser.add_argument("tables", type=Path, help="a folder for the Parquet tables")
    parser.add_argument("--perflite", default="perflite", help="the program, on the executors")
    parser.add_argument("--export-options", type=shlex.split, default=[],
                        help="as in --export-options='--max-memory 256M --symbol-dir /symbols'")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    commands, exports = [], {}
    for version in VERSIONS:
        recordings = sorted(getattr(options, version).resolve().glob("*.data"))
        if not recordings:
            sys.exit(f"{getattr(options, version)} holds no *.data")
        folder = options.tables.resolve() / version
        folder.mkdir(parents=True, exist_ok=True)
        # Spark takes a path for a pattern, and cannot read one that has a colon.
        exports[version] = [folder / f"{number}-{re.sub(r'[^A-Za-z0-9.-]', '_', path.stem)}"
                            for number, path in enumerate(recordings)]
        if others := set(folder.iterdir()) - set(exports[version]):
            sys.exit(f"{min(others)} is not of these recordings; name an empty folder")
        # Spark may run a task again, hence --force.
        commands += [[options.perflite, "export", "--format=parquet", "--force", "--jobs=1",
                      f"--input={recording}", f"--output={export}", *options.export_options]
                     for recording, export in zip(recordings, exports[version])]

    spark = SparkSession.builder.appName("perflite fleet").getOrCreate()
    warnings = spark.sparkContext.parallelize(commands, len(commands)).map(convert).collect()
    sys.stderr.writelines(warnings)

    def files(table: str, *versions: str) -> list[str]:
        return [f"file://{export}/{table}.parquet"
                for version in versions for export in exports[version]]

    before, after = (spark.read.parquet(*files("samples", version))
                     .withColumn("version", functions.lit(version)) for version in VERSIONS)
    before.union(after).createTempView("samples")
    for table in "stacks", "frames":
        spark.read.parquet(*files(table, *VERSIONS)).createTempView(table)
    ranking = spark.sql(Path(__file__).with_name("rank.sql").read_text())
    csv.writer(sys.stdout, lineterminator="\n").writerows([ranking.columns, *ranking.collect()])
    spark.stop()


if __name__ == "__main__":
    main()
