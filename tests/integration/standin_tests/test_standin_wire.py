"""What the stand-in announces, and Redshift's extensions of the protocol."""
import hashlib
import socket
import struct
import subprocess
import sys

import psycopg
import pytest

from standin import AUTH_DIGEST, AUTH_TOKEN
from standin.fixtures import StandinEndpoint
from support import pgwire
from support.common import ROOT, Endpoint
from support.pgwire import SYNC, Client, Message, ServerError


@pytest.fixture
def connect(standin, cleanup):
    return lambda **settings: cleanup.enter_context(Client(standin, **settings))


@pytest.mark.parametrize("product, server_version, parameter, in_version", [
    ("redshift", "8.0.2", "padb_version", "Redshift 1.0.40083"),
    ("redshift-merge", "8.0.2", "padb_revision", "Redshift 1.0.323213"),
    ("greenplum5", "8.3.23", "DateStyle", "Greenplum Database 5"),
    ("greenplum6", "9.4.26", "gp_server_version", "Greenplum Database 6"),
    ("greenplum7", "12.12", "gp_server_version", "Greenplum Database 7"),
    ("cloudberry", "14.4", "gp_server_version", "Cloudberry"),
    ("yugabytedb", "15.12-YB-2025.2.0.0-b0", "DateStyle", "-YB-"),
    ("cockroachdb", "13.0.0", "crdb_version", "CockroachDB"),
])
def test_announces_itself(connect, product, server_version, parameter, in_version):
    client = connect()
    assert client.parameters["server_version"] == server_version
    assert client.value("SHOW server_version") == server_version
    assert client.value("SELECT current_setting('server_version')") == server_version
    assert parameter in client.parameters
    assert ("standard_conforming_strings" in client.parameters) != product.startswith("redshift")
    assert in_version in client.value("SELECT pg_catalog.version()")


def test_records_startup_and_statements(standin, connect):
    client = connect(driver_version="1", os_version="x")
    assert not standin.compression_asked
    assert client.sql("/* a */ SELECT 1;SELECT  2").tags == ["SELECT", "SELECT"]
    assert list(standin.statements) == ["/* a */ SELECT 1;SELECT  2"]
    assert list(standin.executed) == ["SELECT 1", "SELECT  2"]
    connect(**{"_pq_.compression": "lz4:1"})
    assert standin.compression_asked


@pytest.mark.parametrize("asked, flags", [(0, None), (1, 0x1000), (2, 0x1000), (3, 0x1002)])
def test_row_description_follows_the_protocol_version(standin, connect, asked, flags):
    client = connect(client_protocol_version=asked)
    assert client.parameters["server_protocol_version"] == str(asked)
    client.sql("CREATE TABLE t (v varchar(5) NOT NULL)")
    expected = b"" if flags is None else (f"public\0t\0v\0{standin.dbname}\0".encode()
                                          + struct.pack("!H", flags))
    for extended in (False, True):
        client.sql("SELECT v AS w FROM t", extended)
        description = [message for message in client.received if message.kind == "T"][-1]
        assert description.body[2 + len(b"w\0") + 18:] == expected


def test_binary_numeric_is_a_scaled_integer(connect):
    replies = connect(client_protocol_version=2).exchange(
        [pgwire.parse("SELECT (-12345.6)::numeric(10, 2)"), pgwire.bind(results=[1]),
         pgwire.execute(), SYNC], "Z")
    assert replies[2].values() == [struct.pack("!q", -1234560)]


def digest_reply(request, password):
    salt, nonce = request[12:28], request[32:]
    digest = hashlib.sha256(hashlib.sha256(password + salt).digest() + nonce + b"mine").digest()
    return Message("d", struct.pack("!I", 32) + digest + struct.pack("!I", 4) + b"mine")


@pytest.mark.parametrize("password, outcome", [(b"right", b"R"), (b"wrong", b"E")])
@pytest.mark.parametrize("code, reply", [(AUTH_DIGEST, digest_reply),
                                         (AUTH_TOKEN, lambda _, token: Message("i", token))])
def test_redshift_logins(start_standin, code, reply, password, outcome):
    standin = start_standin(auth=code, password="right")
    startup = f"user\0\0database\0{standin.dbname}\0\0".encode()
    with socket.create_connection((standin.host, standin.port)) as sock, sock.makefile("rb") as io:
        sock.sendall(struct.pack("!II", len(startup) + 8, pgwire.PROTOCOL_3_0) + startup)
        request = io.read(struct.unpack("!xI", io.read(5))[0] - 4)
        assert request[:4] == struct.pack("!I", code)
        sock.sendall(bytes(reply(request, password)))
        assert io.read(1) == outcome


def test_tls_and_a_relayed_password(private_server, tmp_path, cleanup):
    files = tmp_path / "cert", tmp_path / "key"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test",
                    "-out", files[0], "-keyout", files[1]], check=True, capture_output=True)
    server = private_server(hba="host all postgres all trust\nhost all all all md5\n")
    server.sql("SET password_encryption = md5; CREATE USER clerk PASSWORD 'right'")
    standin = cleanup.enter_context(StandinEndpoint(server, "redshift", tls=files))
    with standin.connect(user="clerk", password="right", sslmode="require") as client:
        assert client.execute("SELECT current_user").fetchall() == [("clerk",)]
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        standin.connect(user="clerk", password="wrong")


def test_extended_replies_are_those_of_postgresql(standin, connect, cleanup):
    standin.sql("CREATE TABLE t (k int); INSERT INTO t VALUES (1), (2), (3)")
    messages = [
        pgwire.parse("SELECT k FROM t WHERE k >= $1 ORDER BY k", "s"),
        pgwire.describe_statement("s"),
        pgwire.bind(1, statement="s", portal="p", results=[1]), pgwire.describe_portal("p"),
        pgwire.execute("p", 2), pgwire.execute("p", 2), SYNC,
        pgwire.execute("p"), *pgwire.run("SELECT 1"), SYNC,
        pgwire.parse("SELECT 1", "s"), SYNC, pgwire.parse("SELECT 1; SELECT 2"), SYNC,
        pgwire.parse("SELECT nothing FROM t"), SYNC, pgwire.bind(statement="s"), SYNC,
        *pgwire.run(""), pgwire.close_statement("s"), SYNC,
        *[message for k in range(300) for message in pgwire.run("DELETE FROM t WHERE k = $1", -k)],
        SYNC]

    def replies(client):
        return [(reply.kind, reply.fields()["C"] if reply.kind == "E" else reply.body[:6]
                 if reply.kind == "C" else reply.body)
                for reply in client.exchange(messages, "Z" * 8)]

    real = cleanup.enter_context(Client(standin.database))
    assert replies(connect()) == replies(real)


@pytest.mark.parametrize("extended", [False, True])
def test_copy_both_ways(connect, extended):
    def start(sql):
        return [*pgwire.run(sql), SYNC] if extended else [pgwire.query(sql)]

    client = connect()
    client.sql("CREATE TABLE t (k int)")
    client.exchange(start("COPY t FROM STDIN"), "G")
    client.send(pgwire.copy_data("1\n2\n"), pgwire.COPY_DONE, *[SYNC] * extended)
    assert client.result().tags == ["COPY 2"]
    client.exchange(start("COPY t FROM STDIN"), "G")
    client.send(pgwire.copy_data("3\n"), pgwire.COPY_FAIL, *[SYNC] * extended)
    with pytest.raises(ServerError):
        client.result()
    replies = client.exchange(start("COPY t TO STDOUT"), "Z")
    assert [reply.body for reply in replies if reply.kind == "d"] == [b"1\n", b"2\n"]


def test_error_position_is_in_the_clients_text(connect):
    sql = "SELECT 1; SELECT getdate(), nothing"
    with pytest.raises(ServerError) as raised:
        connect().sql(sql)
    assert raised.value.fields["P"] == str(sql.index("nothing") + 1)


def test_runs_as_a_program(database):
    command = [sys.executable, "-m", "tests.standin", str(database.port)]
    with subprocess.Popen(command, cwd=ROOT, text=True, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as program:
        try:
            endpoint = Endpoint()
            endpoint.port, endpoint.dbname = int(program.stdout.readline()), database.dbname
            with Client(endpoint) as client:
                with pytest.raises(ServerError):
                    client.sql("SAVEPOINT a")
        finally:
            program.terminate()
        assert (program.stderr.read(), program.wait()) == ("savepoint: SAVEPOINT a\n", 1)
