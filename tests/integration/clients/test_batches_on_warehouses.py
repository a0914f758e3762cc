"""What is particular to the groups of Redshift and Greenplum, on the stand-in."""
import pytest

from admin import Admin
from batches.cases import NUMERIC
from batching import COUNT, ROWS, Pair, batch, executions, merge
from support.common import unique_name
from support.pgwire import INT2, INT4, SYNC, TEXT, Client, parse


@pytest.mark.parametrize("product", ["redshift", "greenplum6"])
def test_on_conflict_is_grouped_too(standin, start_proxy, judge, cleanup):
    pair = Pair(Admin(start_proxy, standin), standin, judge, cleanup)
    pair.create("CREATE TABLE t (k int PRIMARY KEY, v int NOT NULL)")
    sql = "INSERT INTO t VALUES ($1, $2) ON CONFLICT (k) DO UPDATE SET v = t.v * 2 + excluded.v"
    pair.agree(parse(sql + " RETURNING v", "put"), *executions(ROWS, statement="put"), SYNC)
    assert pair.grouped >= COUNT - 2


@pytest.mark.parametrize("product", ["redshift", "greenplum6"])
def test_on_conflict_takes_the_types_that_insert_would(standin, start_proxy, judge, cleanup):
    pair = Pair(Admin(start_proxy, standin), standin, judge, cleanup)
    pair.create("CREATE TABLE t (k int PRIMARY KEY, day date)")
    sql = "INSERT INTO t VALUES ($1, $2) ON CONFLICT (k) DO UPDATE SET day = excluded.day"
    rows = [(n, f"2024-01-{n:02}") for n in range(1, 9)]
    pair.agree(parse(sql, "open"), *executions(rows, statement="open"), SYNC)
    assert pair.grouped == len(rows) - 1
    replies = pair.client.exchange(
        [parse(sql, "text", [INT4, TEXT]), *executions(rows[:1], statement="open"),
         *executions(rows, statement="text"), SYNC], "Z")
    assert [reply.fields()["C"] for reply in replies if reply.kind == "E"] == ["42804"]


def test_on_redshift_a_returned_parameter_may_grow_wider(standin, start_proxy, judge, cleanup):
    pair = Pair(Admin(start_proxy, standin), standin, judge, cleanup)
    pair.create("CREATE TABLE t (k int, v int)")
    sql = merge() + " RETURNING CAST($2 AS int)"
    pair.agree(parse(sql, "narrow", [INT4, INT2]), parse(sql, "wide", [INT4, INT4]),
               *executions(ROWS[:5], statement="narrow"),
               *executions([(k, 40_000) for k in range(5)], statement="wide"), SYNC)
    assert pair.grouped >= 4


def test_on_redshift_numerics_are_grouped_and_keep_their_digits(standin, start_proxy, judge,
                                                                cleanup):
    """A value with more digits than a group carries runs alone, and one too large for the key
    matches nothing."""
    pair = Pair(Admin(start_proxy, standin), standin, judge, cleanup)
    pair.create("CREATE TABLE t (k numeric(3,1), v numeric(38,20));"
                "INSERT INTO t VALUES (1, 0), (2, 0), (3, 0), (4, 0), (5, 0)")
    sql = merge("WHEN MATCHED THEN UPDATE SET v = $2", source="(SELECT 1) AS s", on="t.k = $1")
    rows = [(1, 1), (2, "0." + "7" * 18), (1234, 1), ("3.00", 2.5), (4, "0." + "3" * 20),
            (5, "1e-20"), *((n, 0) for n in range(6, 12))]
    pair.agree(parse(sql, "put", [NUMERIC] * 2), *executions(rows, statement="put"), SYNC)
    assert 6 <= pair.grouped <= len(rows) - 3


def test_on_redshift_keys_that_differ_in_trailing_blanks_keep_their_order(start_standin,
                                                                          start_proxy):
    standin = start_standin(ignores_trailing_blanks=True)
    standin.sql("CREATE TABLE t (k varchar(5), v int)")
    sql = merge(source="(SELECT CAST($1 AS varchar(5)) AS k, CAST($2 AS int) AS v) AS s")
    admin = Admin(start_proxy, standin)
    with Client(admin.proxy) as client:
        client.exchange(batch(sql, [(k, 1) for k in ("a", "b", "c", "b ", "d")]), "Z")
    assert standin.sql("SELECT * FROM t ORDER BY k") == [("a", 1), ("b", 3), ("c", 1), ("d", 1)]
    assert admin.metrics()["merges_grouped_total"] == 4


def test_on_redshift_an_error_comes_early_and_nothing_is_written(standin, standin_proxy):
    standin.sql("CREATE TABLE t (k int, v int NOT NULL)")
    with Client(standin_proxy) as client:
        replies = client.exchange(batch(rows=[*ROWS[:8], (8, None)]), "Z")
        assert "".join(reply.kind for reply in replies) == "12C1EZ"
        assert "NULL" in replies[4].fields()["M"]
        assert (client.status, client.value("SELECT count(*) FROM t")) == ("I", "0")


@pytest.mark.parametrize("mask, keys", [
    ("k", None), ("CASE WHEN k > 100 THEN 0 ELSE k END", [1, 2, 101, 0, 3]),
    ("CASE WHEN v > 1 THEN 0 ELSE k END", [1, 2, 7, 0, 3]), ("COALESCE(k, 0)", [1, 2, None, 0, 3])])
def test_on_redshift_a_mask_cannot_make_a_group_differ(standin, start_proxy, cleanup, mask, keys):
    """In order, the execution for key 0 would find the row that the one before it has written."""
    user = unique_name("loader")
    standin.sql("CREATE TABLE t (k int, v int); INSERT INTO t VALUES (7, 1);"
                f"CREATE USER {user}; GRANT ALL ON t TO {user};"
                f"CREATE MASKING POLICY hide WITH (k int, v int) USING ({mask});"
                f"ATTACH MASKING POLICY hide ON t (k) USING (k, v) TO {user}")
    cleanup.callback(standin.database.sql, f"DROP OWNED BY {user}; DROP USER {user}")
    admin = Admin(start_proxy, standin)
    with Client(admin.proxy, user=user) as client:
        replies = client.exchange(batch(rows=[(k, 1) for k in keys or [1, 7, None, 2, 2, 3]]), "Z")
    errors = [reply.fields()["C"] for reply in replies if reply.kind == "E"]
    count = standin.sql("SELECT count(*) FROM t")[0][0]
    assert (errors, count, admin.metrics()["merges_grouped_total"]) == (
        (["0A000"], 1, 0) if keys else ([], 5, 5))
