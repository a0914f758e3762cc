"""Throwaway PostgreSQL servers, through the script tests/postgres, and databases in them."""
import contextlib
import fcntl
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from support.common import ROOT, Endpoint

SCRIPT = ROOT / "tests/postgres"
OLD_VERSIONS = ("9.5", "14", "16")
JUDGE_VERSION = "18"

EMPTY_DATABASE = """
    SET client_min_messages = error;
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid();
    DO $$ DECLARE name text; BEGIN
      FOR name IN SELECT nspname FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema$)'
      LOOP EXECUTE format('DROP SCHEMA %I CASCADE', name); END LOOP;
      EXECUTE format('ALTER DATABASE %I RESET ALL', current_database());
    END $$;
    CREATE SCHEMA public;
    GRANT ALL ON SCHEMA public TO public
"""


def script(*arguments):
    return subprocess.run([SCRIPT, *arguments], check=True, stdout=subprocess.PIPE,
                          text=True).stdout.strip()


@functools.cache
def bindir(version):
    """Where psql, pgbench and the rest of this version are; None if it is not installed."""
    found = subprocess.run([SCRIPT, "bindir", version], capture_output=True, text=True)
    return Path(found.stdout.strip()) if found.returncode == 0 else None


class Server(Endpoint):
    """One cluster. Its `directory` holds the data, the log and the unix socket."""

    def __init__(self, version, directory):
        self.version = version
        self.directory = Path(directory)
        self.bindir = bindir(version)
        self._spare_databases = []
        self._databases_made = 0

    def init(self, settings=None, hba=None, files=None, initdb=()):
        """`hba` replaces pg_hba.conf. `files` maps names in the data folder to their contents."""
        script("init", self.version, self.directory, *initdb)
        with open(self.directory / "postgresql.conf", "a") as conf:
            for name, value in (settings or {}).items():
                quoted = str(value).replace("'", "''")
                conf.write(f"{name} = '{quoted}'\n")
        for name, content in (files or {}).items():
            self.write_file(name, content)
        if hba is not None:
            self.write_file("pg_hba.conf", hba)

    def write_file(self, name, content):
        """Puts text or bytes where the server, and only the server, can read them."""
        path = self.directory / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        path.chmod(0o600)
        owner = self.directory.stat()
        os.chown(path, owner.st_uid, owner.st_gid)
        return path

    def start(self):
        self.port = int(script("start", self.directory))

    def stop(self, mode="immediate"):
        script("stop", self.directory, mode)

    @property
    def log(self):
        return (self.directory / "server.log").read_text(errors="replace")

    @functools.cached_property
    def version_num(self):
        return int(self.sql("SHOW server_version_num")[0][0])

    @contextlib.contextmanager
    def database(self):
        """An empty database. Emptying a used one takes a tenth of the time of making another."""
        database = self._spare_databases.pop() if self._spare_databases else self._make_database()
        database.sql(EMPTY_DATABASE)
        yield database
        self._spare_databases.append(database)

    def _make_database(self):
        self._databases_made += 1
        name = f"test_{os.getpid()}_{self._databases_made}"
        self.sql(f"CREATE DATABASE {name} TEMPLATE template0")
        return Database(self, name)


class Database(Endpoint):
    def __init__(self, server, dbname):
        self.server = server
        self.port = server.port
        self.dbname = dbname


class Servers:
    """The servers of one run. Processes that name the same directory share them."""

    def __init__(self, directory=None):
        self.directory = Path(directory or tempfile.mkdtemp(prefix="mergeproxy-"))
        self.directory.chmod(0o755)
        self._shared = {}

    def shared(self, version):
        """Starts the server on first use."""
        if version not in self._shared:
            server = Server(version, self.directory / version)
            with open(self.directory / f"{version}.lock", "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                if not server.directory.exists():
                    server.init()
                    server.start()
            server.port = int((server.directory / "port").read_text())
            self._shared[version] = server
        return self._shared[version]

    def private(self, version, **options):
        """Starts a server that the caller may configure, stop and restart. See Server.init."""
        server = Server(version, tempfile.mkdtemp(prefix="private-", dir=self.directory))
        server.init(**options)
        server.start()
        return server

    def close(self):
        stops = [subprocess.Popen([SCRIPT, "stop", pid_file.parent])
                 for pid_file in self.directory.glob("*/postmaster.pid")]
        for stop in stops:
            stop.wait()
        shutil.rmtree(self.directory)
