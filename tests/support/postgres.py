"""A private PostgreSQL server on loopback, from the binaries that are installed.

def test_something(postgres_url):      # an empty database; `postgres` is the server itself
"""

import glob
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

import pytest

PASSWORD = "s3cr3t/p@ss:word"


def find_binaries():
    debian = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"), key=lambda path: float(path.split("/")[4]))
    initdb = debian[-1] if debian else shutil.which("initdb")
    return initdb and Path(initdb).resolve().parent


class Server:
    def __init__(self):
        self._binaries = find_binaries()
        self._numbers = itertools.count()
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]

    def __enter__(self):
        # PostgreSQL will not run as root, and no other user may enter pytest's folders.
        self._folder = Path(tempfile.mkdtemp(prefix="everycall-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None
        try:
            (self._folder / "password").write_text(PASSWORD)
            if self._user:
                shutil.chown(self._folder, self._user)
                shutil.chown(self._folder / "password", self._user)
            self._run("initdb", "--no-sync", "-Utester", "--pwfile=password", "-Amd5", "-EUTF8", "--locale=C")
            with open(self._folder / "data/postgresql.conf", "a") as settings:
                settings.write(
                    f"port={self.port}\nlisten_addresses='127.0.0.1'\nunix_socket_directories=''\n"
                )
                settings.write("fsync=off\nshared_buffers=32MB\n")
            self.start()
        except BaseException:
            shutil.rmtree(self._folder)
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        command = [self._binaries / program, "-D", "data", *arguments]
        done = subprocess.run(command, cwd=self._folder, user=self._user, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def _is_running(self):
        return (self._folder / "data/postmaster.pid").exists()

    def start(self):
        if not self._is_running():
            self._run("pg_ctl", "start", "--wait", "--log=log")

    def stop(self, mode="immediate"):
        """`immediate` is a crash; `fast` an orderly shutdown."""
        if self._is_running():
            self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def url(self, database):
        return f"postgresql://tester:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{database}"

    def emptied_database(self):
        """The same one each time: a new one is 300 more files to make and remove."""
        self._execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid();"
            "DROP SCHEMA IF EXISTS everycall, public CASCADE; CREATE SCHEMA public"
        )
        return self.url("postgres")

    def new_database(self, options=""):
        name = f"test{next(self._numbers)}"
        self._execute(f"CREATE DATABASE {name} {options}")
        return self.url(name)

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg")
    if not find_binaries():
        reason = "PostgreSQL is not installed (apt-get install postgresql)"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    with Server() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty database, on a server that runs even if an earlier test stopped it."""
    postgres.start()
    return postgres.emptied_database()
