"""advertise_version reaches each of the ways in which tools ask for the server's version."""
import struct

import pytest

from support.conversation import Transcript, assert_same, upsert
from support.pgwire import SYNC, Client, bind, describe_statement, execute, parse, run

NUMBER = "SELECT current_setting('server_version_num')::INTEGER"
QUESTIONS = {
    "SHOW server_version": "15.4",
    "show SERVER_VERSION ;": "15.4",
    "/* a tool's comment */ SHOW server_version_num": "150004",
    NUMBER: "150004",
    "select pg_catalog.current_setting('server_version')": "15.4",
    "SELECT version()": "PostgreSQL 15.4",
    "select pg_catalog.version();": "PostgreSQL 15.4",
}
LOOKALIKES = [
    "SELECT 'SHOW server_version', 'version()', $$current_setting('server_version_num')$$",
    "SELECT 1 AS server_version /* SELECT version() */ -- SHOW server_version",
    "SELECT version FROM (SELECT 3 AS version) AS server_version",
    "SELECT public.version()",
    "SELECT current_setting('server_encoding')",
    "SHOW server_encoding",
    "SHOW server_version_number",
    "SELECT version(1)",
]


@pytest.fixture
def advertising(start_proxy, database):
    return start_proxy(database, "--advertise-version", "15.4")


def assert_untouched(database, proxy, statements):
    database.sql("CREATE TABLE t (a int, b int);"
                 "CREATE FUNCTION version() RETURNS int LANGUAGE sql AS 'SELECT 7'")
    turns = [turn for sql in statements for turn in (sql, [*run(sql), SYNC])]
    with Client(database) as direct, Client(proxy) as proxied:
        assert_same(Transcript(direct, turns), Transcript(proxied, turns))
        return direct.parameters, proxied.parameters


def shape(client):
    """The kinds of the latest replies, with their columns and tags but not their rows."""
    replies, client.received = client.received, []
    return [reply.kind if reply.kind == "D" else reply for reply in replies]


@pytest.mark.parametrize("version", ["9.5", "14"])
def test_every_channel(database, advertising):
    with Client(database) as direct, Client(advertising) as client:
        assert client.parameters["server_version"] == "15.4"
        for sql, expected in QUESTIONS.items():
            for extended in False, True:
                direct.value(sql, extended)
                answer = client.value(sql, extended)
                assert f"{answer} ".startswith(f"{expected} "), sql
                assert shape(client) == shape(direct), sql


def test_prepared_with_a_binary_result(advertising):
    with Client(advertising) as client:
        client.exchange([parse(NUMBER, "v"), describe_statement("v"), SYNC], "Z")
        replies = client.exchange([bind(statement="v", results=[1]), execute(), SYNC] * 2, "ZZ")
    assert [r.values() for r in replies if r.kind == "D"] == [[struct.pack("!i", 150004)]] * 2


def test_merge_is_still_rewritten(advertising):
    with Client(advertising) as client:
        client.sql("CREATE TABLE t (id int, v text); CREATE TABLE s AS SELECT 1 id, 'x'::text v")
        assert client.sql(upsert()).tags == ["MERGE 1"]


def test_other_queries_are_untouched(database, advertising):
    assert_untouched(database, advertising, LOOKALIKES)


def test_off_by_default(database, proxy):
    real, reported = assert_untouched(database, proxy, QUESTIONS)
    assert reported == real
