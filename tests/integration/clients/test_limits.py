"""Statements at and past the limits on size and nesting."""
import pytest

from support.conversation import one_row, upsert
from support.pgwire import SYNC, Client, ServerError, query, run

OVER_THE_LIMIT = 64 * 1024 * 1024 + 1
BEFORE = [("1", "one"), ("2", "two")]
PROTOCOLS = pytest.mark.parametrize("extended", [False, True], ids=["simple", "extended"])
ONE_PLAN = pytest.mark.parametrize("plan", ["postgres"])


def outcome(client):
    try:
        return client.result().tags[-1]
    except ServerError as error:
        return error.sqlstate


def nested(depth, opening="(", closing=")"):
    return one_row(opening * depth + "1" + closing * depth, "'x'::text")


def assert_refused(client, sql, extended, sqlstate):
    """Like any error, it aborts the transaction and leaves the connection usable."""
    client.sql("BEGIN; DELETE FROM t")
    client.send(*([*run(sql), SYNC] if extended else [query(sql)]))
    assert (outcome(client), client.status) == (sqlstate, "E")
    assert client.sql("COMMIT; SELECT id, v FROM t ORDER BY 1").rows == BEFORE
    assert client.sql(upsert(), extended).tags == ["MERGE 2"]


@ONE_PLAN
@PROTOCOLS
def test_oversized_merge(route, extended):
    with Client(route) as client:
        assert_refused(client, one_row(1, f"'{'x' * OVER_THE_LIMIT}'::text"), extended, "54000")


@ONE_PLAN
@pytest.mark.parametrize("template, words, extended", [
    ("SELECT octet_length('{}')", "", True),
    ("WITH w AS (SELECT 1) SELECT octet_length('{}') FROM w", f"; {upsert()};", False),
], ids=["plain", "mentions merge"])
def test_larger_statement_that_is_no_merge(route, template, words, extended):
    text = words + "x" * OVER_THE_LIMIT + words
    with Client(route, timeout=60) as client:
        assert client.value(template.format(text), extended) == str(len(text))
        assert client.sql(upsert()).tags == ["MERGE 2"]


@PROTOCOLS
@pytest.mark.parametrize("sql", [nested(1001), nested(200_000), nested(1001, "abs("),
                                 nested(1001, "(SELECT ")],
                         ids=["parentheses", "very many", "calls", "subqueries"])
def test_too_deep(route, sql, extended):
    with Client(route) as client:
        assert_refused(client, sql, extended, "54001")


def test_deep_but_within_the_limit(route):
    with Client(route) as client:
        assert client.sql(nested(990)).tags == ["MERGE 1"]
        assert client.sql(one_row(1, f"'{'(' * 5000}'::text")).tags == ["MERGE 1"]


def test_statements_that_libpg_query_cannot_take(own_proxy):
    """The sums would overflow its parser's stack, and the comments stall its scanner."""
    ones, comment = "1" + "+1" * 100_000, "/*" * 60_000
    outcomes = {
        one_row(ones, "'x'::text"): {"54001"},
        upsert().replace("t.id = s.id", f"t.id = s.id + {ones}"): {"54001"},
        f"{upsert()} {comment}": {"54001", "42601"},
        f"{upsert()} {comment} {'*/' * 60_000}": {"54001", "MERGE 2"},
    }
    proxy = own_proxy("--workers", "1")
    with Client(proxy, timeout=60) as client, Client(proxy, timeout=10) as bystander:
        for sql, allowed in outcomes.items():
            client.send(query(sql))
            for _ in range(5):
                assert bystander.sql(one_row(1, "'x'::text")).tags == ["MERGE 1"]
            assert outcome(client) in allowed


def test_100_000_values_rows(route):
    rows = ", ".join(f"({n}, 'v{n}')" for n in range(1, 100_001))
    with Client(route, timeout=100) as client:
        assert client.sql(upsert(f"(VALUES {rows}) AS s (id, v)")).tags == ["MERGE 100000"]
        assert client.sql("SELECT count(*), count(DISTINCT id) FROM t WHERE v = 'v' || id").rows \
            == [("100000", "100000")]


@pytest.mark.parametrize("updated", [1599, 1], ids=["all", "one"])
def test_1600_columns(route, updated):
    columns = [f"c{n}" for n in range(1, 1600)]
    for table, n in ("wide", 1), ("feed", 2):
        route.admin.sql(f"CREATE TABLE {table} AS SELECT generate_series({n}, {n + 1}) AS id, "
                        + ", ".join(f"{n}::smallint AS {c}" for c in columns))
    sql = ("MERGE INTO wide t USING feed s ON t.id = s.id WHEN MATCHED THEN UPDATE SET "
           + ", ".join(f"{c} = t.{c} + s.{c}" for c in columns[:updated])
           + f" WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.{', s.'.join(columns)})")
    with Client(route, timeout=100) as client:
        assert client.sql(sql).tags == ["MERGE 2"]
        assert client.sql("SELECT * FROM wide ORDER BY 1").rows == [
            ("1", *"1" * 1599), ("2", *"3" * updated, *"1" * (1599 - updated)), ("3", *"2" * 1599)]


def test_500_when_clauses(route):
    route.admin.sql("TRUNCATE t, s; INSERT INTO t SELECT g, 'old' FROM generate_series(1, 400) g;"
                    "INSERT INTO s SELECT generate_series(1, 510)")
    clauses, expected = [], []
    for key in range(1, 501):
        action = (f"INSERT VALUES (s.id, 'new {key}')" if key > 400 else "DELETE" if key % 10 == 0
                  else f"UPDATE SET v = 'new {key}'")
        clauses.append(f"WHEN {'NOT ' * (key > 400)}MATCHED AND s.id <= {key} THEN {action}")
        expected += [(str(key), f"new {key}")] * (action != "DELETE")
    with Client(route, timeout=100) as client:
        done = client.sql(f"MERGE INTO t USING s ON t.id = s.id {' '.join(clauses)}")
        assert done.tags == ["MERGE 500"]
        assert client.sql("SELECT id, v FROM t ORDER BY 1").rows == expected
