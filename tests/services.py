"""Real servers for tests, on loopback."""

import csv
import gzip
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
from psycopg import sql

from mmc_exporter.domain.fields import field_named

MEMORY = Path("/dev/shm")  # making and deleting many databases is slow on a disk


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for(condition, seconds=30):
    """The first true value of `condition()`. An OSError, as from a server that is still starting, counts as false."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if outcome := condition():
                return outcome
        except OSError as error:
            outcome = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"still {outcome!r} after {seconds} s")
        time.sleep(0.05)


class Postgres:
    """A throw-away PostgreSQL server that asks for a password."""

    user = "postgres"
    password = "throw-away-password"

    def __init__(self, in_memory=True):
        installed = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
        initdb = installed[-1] if installed else shutil.which("initdb")
        if initdb is None:
            raise RuntimeError("PostgreSQL is not installed. `make test` installs it.")
        self.programs = Path(initdb).parent
        self.port = free_port()
        # Not under pytest's tmp_path, which the postgres user may not enter.
        roomy = in_memory and MEMORY.is_dir() and shutil.disk_usage(MEMORY).free > 4 << 30
        self.folder = Path(tempfile.mkdtemp(prefix="mmc-postgres-", dir=MEMORY if roomy else None))
        self.data = self.folder / "data"
        self._owner = "postgres" if os.geteuid() == 0 else None
        self._numbers = itertools.count(1)
        (self.folder / "password").write_text(self.password)
        if self._owner:
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, self._owner)
        login = ("-U", self.user, "--auth=scram-sha-256", "--pwfile=password")
        self._run("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync")
        with (self.data / "postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses = '127.0.0.1'\nport = {self.port}\nunix_socket_directories = ''\n"
                "fsync = off\nfull_page_writes = off\n"
            )

    def url(self, database="postgres"):
        return f"postgresql://{self.user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test_{next(self._numbers)}"
        execute(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    @property
    def running(self):
        return (self.data / "postmaster.pid").exists()

    def start(self):
        if not self.running:
            self._run("pg_ctl", "start", "--wait", "--log=server.log")

    def stop(self, mode="fast"):
        if self.running:
            self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def remove(self):
        self.stop("immediate")
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        command = [self.programs / program, "-D", self.data, *arguments]
        done = subprocess.run(command, user=self._owner, cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")


def execute(url, statements, parameters=None):
    """Runs and commits SQL, and returns its rows if it has any."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statements, parameters)
        return cursor.fetchall() if cursor.description else None


def load_csv(url, table, path, types=None):
    """Copies a clean CSV file, gzipped or not, into a new indexed table. `types` overrides a column's SQL type."""
    with (gzip.open if str(path).endswith(".gz") else open)(path, "rt", encoding="utf-8", newline="") as file:
        names = next(csv.reader([file.readline()]))
        columns = sql.SQL(", ").join(
            sql.SQL("{} {}").format(sql.Identifier(name), sql.SQL((types or {}).get(name) or _usual_type(name)))
            for name in names
        )
        target = sql.Identifier(table)
        with psycopg.connect(url) as connection:
            connection.execute(sql.SQL("CREATE TABLE {} ({})").format(target, columns))
            with connection.cursor().copy(sql.SQL("COPY {} FROM STDIN (FORMAT csv)").format(target)) as copy:
                while block := file.read(1 << 20):
                    copy.write(block)
            if "acquired_at" in names:
                connection.execute(sql.SQL("CREATE INDEX ON {} (acquired_at)").format(target))
            connection.execute(sql.SQL("ANALYZE {}").format(target))


def _usual_type(name):
    if name.startswith("pred_") or field_named(name).kind == "number":
        return "double precision"
    return "smallint" if name.startswith("label_") else "timestamp" if name == "acquired_at" else "text"


def load_rows(url, rows, table="mmc_images"):
    """`load_csv`, for dicts with the same keys."""
    with tempfile.NamedTemporaryFile("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
        file.flush()
        load_csv(url, table, file.name)
