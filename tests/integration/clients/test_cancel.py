"""A cancel at any step of a rewritten MERGE ends it as it would end a native one."""
import threading

import pytest

from support.common import wait_until
from support.conversation import TABLES, upsert
from support.pgwire import SYNC, Client, ServerError, query, run
from support.relay import DOWN, UP, Relay, message_starts

BEFORE = [("1", "one"), ("2", "two")]
AFTER = [("1", "one"), ("2", "deux"), ("3", "trois")]
GATE = """
    CREATE FUNCTION gate() RETURNS boolean LANGUAGE sql
        AS 'SELECT pg_advisory_xact_lock_shared(1) IS NOT NULL';
    CREATE FUNCTION gate_trigger() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM gate(); RETURN NEW; END';
"""
SHUT = "SELECT pg_advisory_xact_lock(1)"
CALL = "FOR EACH ROW EXECUTE PROCEDURE gate_trigger()"

# Where the MERGE is made to wait: what is set up first, and what another transaction then holds.
WAITS = {
    "target locked": ("", "LOCK t"),
    "source locked": ("", "LOCK s"),
    "row locked": ("", "UPDATE t SET n = 8 WHERE id = 2"),
    "key being inserted": ("ALTER TABLE t ADD UNIQUE (id)", "INSERT INTO t VALUES (3)"),
    "reading the source": (
        "ALTER TABLE s RENAME TO feed; CREATE VIEW s AS SELECT * FROM feed WHERE gate()", SHUT),
    "updating": (f"CREATE TRIGGER g BEFORE UPDATE ON t {CALL}", SHUT),
    "inserting": ("ALTER TABLE t ADD CHECK (id <> 3 OR gate())", SHUT),
    "committing": (
        f"CREATE CONSTRAINT TRIGGER g AFTER INSERT ON t INITIALLY DEFERRED {CALL}", SHUT),
}
REQUESTS = {"simple": [query(upsert())], "extended": [*run(upsert()), SYNC]}


def assert_clean(client, rows):
    assert client.status == "I"
    assert client.sql("SELECT id, v FROM t ORDER BY 1").rows == rows
    assert client.value("SELECT count(*) FROM pg_class WHERE relnamespace = pg_my_temp_schema()") \
        == "0"


def cancel_while_waiting(route, client, hold, messages, after_cancel=lambda: None):
    route.admin.sql(f"BEGIN; {hold}")
    try:
        client.send(*messages)
        waiting = f"SELECT 1 FROM pg_locks WHERE pid = {client.pid} AND NOT granted"
        wait_until(lambda: route.admin.sql(waiting).rows, "the MERGE to wait")
        client.cancel()
        after_cancel()
        with pytest.raises(ServerError, match="^57014"):
            client.result()
    finally:
        route.admin.sql("ROLLBACK")


@pytest.mark.parametrize("protocol", REQUESTS)
@pytest.mark.parametrize("wait", WAITS)
def test_while_waiting(route, wait, protocol):
    setup, hold = WAITS[wait]
    route.admin.sql(GATE + setup)
    with Client(route) as client:
        cancel_while_waiting(route, client, hold, REQUESTS[protocol])
        assert_clean(client, BEFORE)
        assert client.sql(upsert()).tags == ["MERGE 2"]
        assert_clean(client, AFTER)


@pytest.mark.parametrize("protocol", REQUESTS)
def test_in_a_transaction(route, protocol):
    with Client(route) as client:
        client.sql("BEGIN; INSERT INTO s VALUES (1, 'un'); SAVEPOINT a")
        cancel_while_waiting(route, client, "LOCK t", REQUESTS[protocol])
        assert client.status == "E"
        assert client.sql(f"ROLLBACK TO a; {upsert()}; COMMIT").tags[1] == "MERGE 3"
        assert_clean(client, [("1", "un"), *AFTER[1:]])


def test_next_request_of_a_pipeline_runs(route):
    with Client(route) as client:
        cancel_while_waiting(route, client, "LOCK t", [*REQUESTS["extended"], query("SELECT 5")])
        assert client.result().rows == [("5",)]
        assert_clean(client, BEFORE)


@pytest.mark.parametrize("protocol", REQUESTS)
def test_between_any_two_messages(database, own_proxy, cleanup, protocol):
    """A server ignores a cancel that finds it idle, so the MERGE may also succeed: but wholly."""
    relay = cleanup.enter_context(Relay(database))
    admin = cleanup.enter_context(Client(database))
    proxy = own_proxy(backend=relay)

    def attempt(offset):
        admin.sql(TABLES)
        with Client(proxy) as client:
            client.sql("SELECT 1")
            link = relay.watch()
            if offset is not None:
                link.trap(UP, offset, client.cancel)
            client.send(*REQUESTS[protocol])
            try:
                assert client.result().tags == ["MERGE 2"]
                rows = AFTER
            except ServerError as error:
                assert error.sqlstate == "57014"
                rows = BEFORE
            offsets = message_starts(link.traffic[UP])
            link.clear()
            assert_clean(client, rows)
            return offsets

    for offset in attempt(None):
        attempt(offset)


@pytest.mark.parametrize("workers", ["1", "2"])
@pytest.mark.parametrize("begins", [False, True], ids=["autocommit", "in a transaction"])
@pytest.mark.parametrize("protocol", REQUESTS)
def test_while_the_server_is_idle(database, own_proxy, cleanup, protocol, begins, workers):
    """The server has answered the proxy's first question, and so ignores the cancel."""
    relay = cleanup.enter_context(Relay(database))
    with Client(own_proxy("--workers", workers, backend=relay)) as client:
        client.sql("BEGIN" if begins else "SELECT 1")
        relay.watch().trap(DOWN, 0, client.cancel)
        client.send(*REQUESTS[protocol])
        with pytest.raises(ServerError, match="^57014"):
            client.result()
        assert client.status == ("E" if begins else "I")
        client.sql("ROLLBACK")
        assert_clean(client, BEFORE)
        assert client.sql(upsert()).tags == ["MERGE 2"]


def test_with_another_key(database, own_proxy, cleanup):
    relay = cleanup.enter_context(Relay(database))
    with Client(own_proxy(backend=relay)) as client:
        client.key = client.key[:-1] + bytes([client.key[-1] ^ 1])
        relay.watch().trap(DOWN, 0, client.cancel)
        assert client.sql(upsert()).tags == ["MERGE 2"]


def test_merge_behind_the_cancelled_request_runs(route, own_proxy, cleanup):
    """A server signals twice for one cancel, so its error is held back until both are past."""
    relay = cleanup.enter_context(Relay(route.database))
    is_past = threading.Event()
    with Client(own_proxy(backend=relay)) as client:
        relay.watch().trap(DOWN, 0, is_past.wait)
        cancel_while_waiting(route, client, "LOCK s", [query("TABLE s"), query(upsert())],
                             is_past.set)
        assert client.result().tags == ["MERGE 2"]
