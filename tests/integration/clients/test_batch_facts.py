"""A group must not go by facts or settings that have changed."""
import pytest

from batching import (COUNT, DELETE, INSERT, MANY_ROWS, SET_U, SIZE, SOURCE, TABLE, UPDATE, batch,
                      executions, merge, trigger)
from support.pgwire import SYNC, parse, query, run


def test_a_trigger_that_another_connection_has_added_is_seen(pair):
    pair.create(TABLE)
    pair.agree(parse(merge(), "put"), *executions(MANY_ROWS, statement="put"), SYNC)
    grouped = pair.grouped
    pair.create(trigger("t", "UPDATE"))
    pair.agree(*executions(MANY_ROWS, statement="put"), SYNC)
    assert 0 < grouped == pair.grouped


LATER = {
    "a default": "CREATE SEQUENCE numbers; ALTER TABLE t ALTER u SET DEFAULT nextval('numbers')",
    "a domain's default": "CREATE SEQUENCE numbers; ALTER DOMAIN d SET DEFAULT nextval('numbers')",
    "a function": "CREATE OR REPLACE FUNCTION fits() RETURNS bool LANGUAGE plpgsql STABLE "
                  "AS 'BEGIN RETURN (SELECT count(*) FROM t) < 200; END'",
    "a unique index": "CREATE UNIQUE INDEX ON t (u)",
    "a policy": "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
    "a check": f"{SIZE}; ALTER TABLE t ADD CHECK (size() < 200)",
}


@pytest.mark.parametrize("plan", ["postgres"])
@pytest.mark.parametrize("change", [*LATER, None])
def test_a_study_is_kept_only_while_it_holds(pair, change):
    pair.create(f"{TABLE}; CREATE FUNCTION fits() RETURNS bool LANGUAGE plpgsql IMMUTABLE "
                "AS 'BEGIN RETURN true; END'; ALTER TABLE t ADD CHECK (fits());"
                "CREATE DOMAIN d AS int; ALTER TABLE t ADD d d")
    rows = [*executions(MANY_ROWS, statement="put"), SYNC]
    pair.agree(parse(merge(DELETE, UPDATE, INSERT), "put"), *rows)
    grouped = pair.grouped
    pair.create("DELETE FROM t WHERE k > 60;" + LATER.get(change, "ALTER TABLE t ADD more int"))
    pair.agree(*rows)
    assert grouped > 0 and (pair.grouped == grouped) == bool(change)


@pytest.mark.parametrize("is_studied", [False, True])
def test_an_index_that_is_newer_than_the_snapshot_is_not_missed(pair, is_studied):
    """In order, a value is inserted before it is given up. A group would update first."""
    pair.create(TABLE)
    sql = merge(SET_U, "WHEN NOT MATCHED THEN INSERT (k, u) VALUES (s.k, s.v)")
    rows = [(n, n) for n in range(1, COUNT)]
    pair.agree(parse(sql, "put"), *executions(rows if is_studied else rows[:1], statement="put"),
               SYNC)
    pair.agree(query("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1"))
    pair.create("CREATE UNIQUE INDEX ON t (u)")
    pair.agree(*executions([rows[0], (500, 2), (2, 900), *rows[2:]], statement="put"), SYNC)
    assert pair.client.status == "E"


@pytest.mark.parametrize("type_", ["text", "varchar(9)", "char(5)", "bytea", "json", "bool"])
def test_a_null_stays_one_whatever_array_nulls_says(pair, type_):
    pair.create(f"CREATE TABLE t (k int PRIMARY KEY, v {type_})")
    pair.agree(query("SET array_nulls = off"), *batch(
        merge(INSERT, source=SOURCE.replace("$2 AS int", f"$2 AS {type_}")),
        [(n, None if n % 2 else "true") for n in range(COUNT)]))


@pytest.mark.parametrize("plan", ["postgres"])
@pytest.mark.parametrize("value", ["'now'", "'2020-01-01'",
                                   "to_timestamp(length(current_setting('lock_timeout')))"])
def test_a_value_is_that_of_the_prepared_statement(pair, value):
    pair.create("CREATE TABLE t (k int PRIMARY KEY, at timestamptz)")
    sql = merge(f"WHEN NOT MATCHED THEN INSERT (k, at) VALUES (s.k, {value})")
    for messages in ([query("SET timezone = 'UTC'")], [parse(sql, "put"), SYNC],
                     [query("SET timezone = 'Etc/GMT-9'")],
                     [*executions(MANY_ROWS, statement="put"), SYNC]):
        pair.client.exchange(messages, "Z")
    assert pair.client.sql("SELECT count(*), count(DISTINCT at) FROM t").rows == [("250", "1")]


@pytest.mark.parametrize("plan", ["postgres"])
def test_a_literal_with_a_digit_is_grouped_behind_begin(pair):
    pair.create("CREATE TABLE t (k int PRIMARY KEY, v text)")
    pair.agree(*run("BEGIN"), *batch(merge("WHEN NOT MATCHED THEN INSERT VALUES (s.k, 'v2')")))
    assert pair.grouped >= COUNT / 2


@pytest.mark.parametrize("lead_in", [[], run("BEGIN")], ids=["alone", "behind BEGIN"])
def test_a_literal_outlasts_a_time_zone_that_its_own_batch_sets(pair, lead_in):
    pair.create("CREATE TABLE t (k int PRIMARY KEY, at timestamptz)")
    sql = merge("WHEN NOT MATCHED THEN INSERT (k, at) VALUES (s.k, '2020-01-01')")
    switch = run("SELECT set_config('timezone', 'Etc/GMT-9', false)")
    for messages in ([query("SET timezone = 'UTC'")], [parse(sql, "put"), SYNC],
                     [*lead_in, *switch, *executions(MANY_ROWS, statement="put"), SYNC]):
        pair.client.exchange(messages, "Z")
    assert pair.client.sql("SELECT count(*), count(DISTINCT at) FROM t").rows == [("250", "1")]


def test_a_trigger_that_the_transaction_adds_between_its_batches_is_seen(pair):
    pair.create(TABLE)
    rows = [*executions(MANY_ROWS, statement="put"), SYNC]
    pair.agree(query("BEGIN"), parse(merge(), "put"), *rows, *rows)
    grouped = pair.grouped
    pair.agree(query(trigger("t", "UPDATE")), *rows, query("COMMIT"))
    assert len(MANY_ROWS) < grouped == pair.grouped
