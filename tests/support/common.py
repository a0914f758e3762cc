"""What servers and proxies share: ports, waiting, and ways to connect."""
import collections
import random
import socket
import time
import uuid
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

ROOT = Path(__file__).resolve().parents[2]
HOST = "127.0.0.1"


def unique_name(stem):
    """For a role, which outlives its test. Databases are reused, so their names will not do."""
    return f"{stem}_{uuid.uuid4().hex[:12]}"


_claims = collections.deque()


def _claim(port):
    """Keeps free_port() in every process from giving the port again, for the next hundred calls.

    The claim is a socket's abstract name, which the kernel gives to one holder and frees at exit.
    """
    claim = socket.socket(socket.AF_UNIX)
    try:
        claim.bind(f"\0mergeproxy-test-port-{port}")
    except OSError:
        claim.close()
        raise
    _claims.append(claim)
    if len(_claims) > 100:
        _claims.popleft().close()


def free_port():
    """Below the ephemeral range, so that no outgoing connection takes it before it is used."""
    while True:
        port = random.SystemRandom().randrange(20000, 32000)
        try:
            with socket.socket() as probe:
                probe.bind((HOST, port))
            _claim(port)
        except OSError:
            continue
        return port


def wait_until(condition, what="the condition", timeout=30):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(0.005)
    return value


class Endpoint:
    """Something that a client can log in to."""

    host = HOST
    port = None
    dbname = "postgres"
    # Where tables go.
    schema = "public"
    # Connection parameters: those that go through a proxy, and those for this one leg, such as TLS.
    login = {"user": "postgres"}
    transport = {}

    def address(self):
        """What a proxy in front of it takes as its backend."""
        return make_conninfo(**{**self.transport, "host": self.host, "port": self.port})

    def conninfo(self, **overrides):
        parameters = {**self.login, "dbname": self.dbname, **overrides}
        return make_conninfo(self.address(), **parameters)

    def connect(self, **overrides):
        """A psycopg 3 connection in autocommit that prepares nothing unless it is asked to."""
        defaults = {"autocommit": True, "prepare_threshold": 1 << 30}
        return psycopg.connect(self.conninfo(), **{**defaults, **overrides})

    def sql(self, statements, params=None):
        """Runs SQL on a connection of its own. Returns the last statement's rows, if it has any."""
        with self.connect() as connection:
            cursor = connection.execute(statements, params)
            while cursor.nextset():
                pass
            return cursor.fetchall() if cursor.description else None
