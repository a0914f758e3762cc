"""The relay under pressure and faults: what one connection suffers, the rest do not."""
import contextlib
import os
import resource
import select
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from network import (READY, Identity, MockServer, Peer, cancel_request, descriptors,
                     isolated, startup, use_hosts)
from support.common import wait_until
from support.pgwire import TERMINATE, Message, copy_data, query
from support.proxy import Proxy, run_mergeproxy

COPY_BOTH = Message("W", b"\0\0\0")
SHUTDOWN_ERROR = Message("E", b"SFATAL\0C57P01\0Mterminating connection\0\0")


@pytest.fixture
def mock(start_proxy):
    """Closes before the proxies stop, or they would wait for its connections."""
    with MockServer() as listening:
        yield listening


def fill(peer, data):
    """Writes until the path is full. Returns the rest of `data`."""
    rest = memoryview(data)
    peer.socket.setblocking(False)
    while rest and select.select([], [peer.socket], [], 0.2)[1]:
        with contextlib.suppress(BlockingIOError, ssl.SSLWantWriteError):
            rest = rest[peer.socket.send(rest[:16384]):]
    peer.socket.settimeout(20)
    return rest


@pytest.mark.parametrize("tls", [False, True])
def test_both_directions_full(mock, start_proxy, tmp_path, tls):
    identity = Identity(tmp_path) if tls else None
    proxy = start_proxy(mock.backend("sslmode=require" if tls else "sslmode=disable"),
                        *(identity.flags if tls else ()))
    client, server = mock.session(proxy, identity)
    client.send(query("START_REPLICATION"))
    server.read()
    server.send(COPY_BOTH)
    client.read()

    data = b"".join(bytes(copy_data(os.urandom(size))) for size in (1, 70, 5000, 300000)) * 160
    rests = fill(client, data), fill(server, data)
    assert all(rests), "the proxy took everything without pushing back"
    mock.session(proxy, identity)
    with ThreadPoolExecutor(1) as pool:
        for writer, reader, rest in zip((client, server), (server, client), rests):
            written = pool.submit(writer.socket.sendall, rest)
            assert reader.take(len(data)) == data
            written.result()


def test_large_values_and_copy_through_several_workers(database, start_proxy):
    proxy = start_proxy(database, "--workers", 3)

    def round_trip(seed):
        value = os.urandom(2_000_000 + seed)
        with proxy.connect() as client, client.cursor() as cursor:
            cursor.execute("CREATE TEMP TABLE t (v bytea)")
            with cursor.copy("COPY t FROM STDIN") as copy:
                copy.write_row([value])
            return cursor.execute("SELECT v FROM t WHERE v = %s", [value]).fetchall() == [(value,)]

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(round_trip, range(6)))


@pytest.mark.parametrize("mode", ["simple", "extended", "prepared"])
def test_pgbench(database, proxy, tmp_path, mode):
    (tmp_path / "script").write_text("\\set n random(1, 9)\nSELECT :n;\n")
    done = subprocess.run([database.server.bindir / "pgbench", "-n", "-c4", "-t50", "-M", mode,
                           "-f", tmp_path / "script", proxy.conninfo()],
                          capture_output=True, text=True)
    assert "processed: 200/200" in done.stdout, done.stderr


def test_half_closed_client_gets_all_its_rows(proxy):
    with Peer.to(proxy) as client:
        client.send(startup(), query("SELECT repeat('x', 9999) FROM generate_series(1, 2000)"))
        client.socket.shutdown(socket.SHUT_WR)
        client.read_until("Z")
        assert [message.kind for message in client.read_until("Z")].count("D") == 2000
        assert client.is_closed()


def test_a_long_reply_that_pauses_is_not_held_back(mock, start_proxy):
    client, server = mock.session(start_proxy(mock.backend()))
    client.send(query("SELECT 1"))
    server.read()
    row = bytes(Message("D", b"x" * 8000))
    with ThreadPoolExecutor(1) as pool:
        for count in 700, 1, 1, 40, 1:
            pool.submit(server.socket.sendall, row * count)
            assert client.take(len(row) * count) == row * count


def test_servers_last_words_reach_a_client_that_is_still_writing(mock, start_proxy):
    client, server = mock.session(start_proxy(mock.backend()))
    rest = fill(client, bytes(copy_data(bytes(60000))) * 800)
    server.send(SHUTDOWN_ERROR).socket.shutdown(socket.SHUT_WR)
    client.send(rest[:100000])
    assert client.fatal()["C"] == "57P01"


@pytest.mark.parametrize("leave", [Peer.close, Peer.reset])
def test_server_that_vanishes_is_reported(mock, start_proxy, leave):
    client, server = mock.session(start_proxy(mock.backend()))
    leave(server)
    assert client.fatal()["C"] == "08006"


def test_no_error_is_put_inside_a_message_or_after_terminate(mock, start_proxy):
    proxy = start_proxy(mock.backend())
    client, server = mock.session(proxy)
    client.send(query("SELECT 1"))
    server.read()
    half = bytes(Message("D", b"x" * 100))[:50]
    server.send(half).close()
    assert client.take(len(half)) == half and client.is_closed()

    client, server = mock.session(proxy)
    client.send(TERMINATE)
    assert server.read() == TERMINATE
    server.close()
    assert client.is_closed()


@pytest.mark.parametrize("unfinished", [b"", b"Q\0", b"Q\0\0\1\0MERGE INTO"])
@pytest.mark.parametrize("leave", [Peer.close, Peer.reset])
def test_client_that_vanishes_leaves_nothing_open(mock, start_proxy, leave, unfinished):
    proxy = start_proxy(mock.backend())
    mock.session(proxy)
    before = descriptors(proxy)
    client, server = mock.session(proxy)
    client.send(query("SELECT pg_sleep(60)"))
    server.read()
    leave(client.send(unfinished))
    wait_until(server.is_closed)
    server.close()
    wait_until(lambda: descriptors(proxy) == before)


def test_server_restart(private_server, start_proxy):
    server = private_server()
    proxy = start_proxy(server)
    with Peer.to(proxy) as client:
        client.send(startup()).read_until("Z")
        server.stop("fast")
        assert client.fatal()["C"] == "57P01"
    with pytest.raises(psycopg.OperationalError, match="could not connect.*connection refused"):
        proxy.connect()
    server.start()
    assert proxy.sql("SELECT 1") == [(1,)]


@isolated
def test_name_is_resolved_again_and_every_address_tried(tmp_path):
    hosts = use_hosts(tmp_path, "")
    with MockServer("127.0.0.3") as mock, Proxy(mock.backend(host="db.invalid")) as proxy:
        error = mock.client(proxy).send(startup()).fatal()
        assert error["C"] == "08006" and "db.invalid" in error["M"]
        hosts.write_text("127.0.0.2 db.invalid\n")
        assert "refused" in mock.client(proxy).send(startup()).fatal()["M"]
        hosts.write_text("127.0.0.2 db.invalid\n127.0.0.3 db.invalid\n::1 db.invalid\n")
        mock.session(proxy)

        # The cancel belongs where the session is, even if an earlier address now answers.
        with MockServer("127.0.0.2", mock.port):
            mock.client(proxy).send(cancel_request(b"pid.key."))
            with mock.accept() as server:
                assert server.read_packet() == cancel_request(b"pid.key.")


def test_connect_timeout(start_proxy):
    with MockServer(backlog=0) as full:
        full.client(full)
        proxy = start_proxy(full.backend(), "--connect-timeout", "200ms")
        assert "timed out" in full.client(proxy).send(startup()).fatal()["M"]
    with MockServer() as silent:
        proxy = start_proxy(silent.backend("sslmode=require"), "--connect-timeout", "200ms")
        assert "timed out" in silent.client(proxy).send(startup()).fatal()["M"]


def test_login_timeout_spares_those_who_are_in(mock, start_proxy):
    proxy = start_proxy(mock.backend(), "--login-timeout", "1s")
    client, server = mock.session(proxy)
    slow, unanswered = mock.client(proxy).send(startup()[:6]), mock.client(proxy).send(startup())
    assert slow.fatal()["M"] == "login_timeout passed while mergeproxy waited for the client"
    assert unanswered.fatal()["M"].endswith("for the server")
    client.send(query("SELECT 1"))
    assert server.read() == query("SELECT 1")


def test_connection_limit_exempts_cancels(mock, start_proxy):
    proxy = start_proxy(mock.backend(), "--max-connections", 2, "--workers", 2)
    (client, server), _ = mock.session(proxy), mock.session(proxy)
    error = mock.client(proxy).send(startup()).fatal()
    assert error["C"] == "53300" and "max_connections" in error["M"]
    mock.client(proxy).send(cancel_request(b"pid.key."))
    with mock.accept() as cancelled:
        assert cancelled.read_packet() == cancel_request(b"pid.key.")
    server.close()
    client.fatal()
    mock.session(proxy)


def test_cancel_is_held_until_the_server_closes(mock, start_proxy, tmp_path):
    proxy = start_proxy(mock.backend(), "--require-tls=on", *Identity(tmp_path).flags)
    request = cancel_request(bytes(range(256)) + b"more")
    for client in mock.client(proxy), mock.client(proxy).start_tls():
        client.send(request, TERMINATE)
        with mock.accept() as server:
            assert server.read_packet() == request
            assert not select.select([client.socket, server.socket], [], [], 0.05)[0]
        assert client.is_closed()

    Peer.to(proxy).send(request).close()
    with mock.accept() as server:
        assert server.read_packet() == request


@pytest.mark.parametrize("left, clients", [(0, 3), (1, 1)])
def test_descriptors_exhausted(mock, start_proxy, left, clients):
    proxy = start_proxy(mock.backend())
    client, server = mock.session(proxy)
    before = descriptors(proxy)
    soft, hard = resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, (before + left, hard))
    for refused in [Peer.to(proxy).send(startup()) for _ in range(clients)]:
        with refused:
            error = refused.fatal()
        assert error["C"] == "53300" and "descriptors" in error["M"]
    client.send(query(""))
    server.read()
    server.send(Message("I"), READY)
    assert client.read_until("Z") == [Message("I"), READY]
    resource.prlimit(proxy.pid, resource.RLIMIT_NOFILE, (soft, hard))
    mock.session(proxy)


def test_keepalive_on_both_legs(mock, start_proxy):
    proxy = start_proxy(mock.backend())
    client, server = mock.session(proxy)

    def keepalive_is_armed(peer):
        ends = [f"0100007F:{port:04X}" for _, port in
                (peer.socket.getpeername(), peer.socket.getsockname())]
        with open("/proc/net/tcp") as table:
            timers = [row[5].split(":") for row in map(str.split, table) if row[1:3] == ends]
        return any(kind == "02" and int(ticks, 16) <= 60 * 100 for kind, ticks in timers)

    wait_until(lambda: keepalive_is_armed(client) and keepalive_is_armed(server))


def test_port_in_use_stops_the_start(mock):
    done = run_mergeproxy("--backend", "host=/nowhere", "--listen", f"{mock.host}:{mock.port}",
                          "--workers", 2)
    assert done.returncode == 1 and "in use" in done.stderr
