"""SQLite files and a PostgreSQL server of the tests' own, read through their usual clients."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Sqlite:
    def __init__(self, path):
        self.address = path

    def records(self, query):
        return json.loads(output_of("sqlite3", "-json", self.address, query) or "[]")

    def rows(self, query):
        return [tuple(record.values()) for record in self.records(query)]

    def names(self):
        return {name for name, in self.rows(
            "SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")}


class Postgresql(Sqlite):
    def __init__(self, programs, folder, name, options=""):
        self.programs, self.folder, self.name = programs, folder, name
        self.address = f"postgresql://tester@/{name}?host={quote(str(folder))}&port=5432{options}"

    def run(self, statements):
        return output_of(self.programs / "psql", "-XAtq", self.address, "-c", statements,
                         env={"PGCLIENTENCODING": "UTF8"})

    def records(self, query):
        return json.loads(self.run(f"SELECT coalesce(json_agg(q), '[]') FROM ({query}) q"))

    def names(self):
        return {name for name, in self.rows("SELECT table_name FROM information_schema.tables "
                                            "WHERE table_schema = current_schema()")}

    def in_schema(self, schema):
        return Postgresql(self.programs, self.folder, self.name,
                          f"&options=-csearch_path%3D{schema}")


@contextmanager
def postgresql_server():
    """It listens only on a socket in a private folder. PostgreSQL refuses to run as root."""
    installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    assert installed, "PostgreSQL is not installed: run make test-all"
    programs = installed[-1].parent
    identity = {"user": 65534, "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        if identity:
            shutil.chown(folder, identity["user"], identity["group"])
        how = {"cwd": folder, "env": {}, **identity}
        output_of(programs / "initdb", "-D", "data", "-U", "tester", "-A", "trust", "-E", "UTF8",
                  "--no-sync", **how)
        with subprocess.Popen([programs / "postgres", "-D", "data", "-k", folder, "-h", "", "-F",
                               "-p", "5432", "-c", "jit=off"],
                              stderr=subprocess.DEVNULL, **how) as server:
            try:
                while subprocess.call([programs / "pg_isready", "-q", "-h", folder], env={}):
                    assert server.poll() is None, "PostgreSQL did not start"
                    time.sleep(0.05)
                yield Postgresql(programs, folder, "postgres")
            finally:
                server.send_signal(signal.SIGINT)
