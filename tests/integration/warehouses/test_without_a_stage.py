"""A plain upsert is an UPDATE and an INSERT, which must see one source and hit no row twice."""
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support.backends import NATIVE, WAREHOUSE_PLAN
from support.common import wait_until

CLAUSES = "WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v)"
UPSERT = f"MERGE INTO t USING s ON t.k = s.k {CLAUSES}"
ROWS = "SELECT k, v FROM t ORDER BY k, v"


@pytest.mark.parametrize("source, tables", [("s", 1), ("(SELECT 1 AS k, 5 AS v) s", 0)])
def test_it_makes_no_stage(open_backend, source, tables):
    database, proxy = open_backend(WAREHOUSE_PLAN)
    database.sql("CREATE TABLE t (k int, v int); CREATE TABLE s (k int, v int)")
    shown = str(proxy.sql(f"/* mergeproxy: explain */ MERGE INTO t USING {source} ON t.k = s.k "
                          + CLAUSES))
    assert shown.count("CREATE TEMP TABLE") == tables and "verdict" not in shown


@pytest.mark.parametrize("backend", [NATIVE, WAREHOUSE_PLAN], ids=str)
def test_a_row_that_joins_the_source_meanwhile_is_not_seen(backend, open_backend):
    database, endpoint = open_backend(backend)
    database.sql("""
        CREATE TABLE t (k int, v int); INSERT INTO t VALUES (1, 0), (2, 0);
        CREATE TABLE s (k int, v int); INSERT INTO s VALUES (1, 5);
        ALTER TABLE t ADD CHECK (pg_advisory_xact_lock(1) IS NOT NULL)""")
    with ThreadPoolExecutor() as pool, database.connect() as other:
        other.execute("SELECT pg_advisory_lock(1)")
        merge = pool.submit(endpoint.sql, UPSERT)
        wait_until(lambda: other.execute(
            "SELECT 1 FROM pg_locks l JOIN pg_database d ON d.oid = l.database"
            " WHERE NOT granted AND datname = current_database()").fetchall(), "the UPDATE")
        other.execute("INSERT INTO s VALUES (2, 5), (3, 5)")
        other.execute("SELECT pg_advisory_unlock(1)")
        merge.result()
    assert database.sql(ROWS) == [(1, 5), (2, 0)]


def test_the_error_names_the_key_that_is_hit_twice(open_backend):
    database, proxy = open_backend(WAREHOUSE_PLAN)
    database.sql("CREATE TABLE t (k int, v int); INSERT INTO t VALUES (1, 0), (2, 0);"
                 "CREATE TABLE s (k int, v int); INSERT INTO s VALUES (1, 5), (2, 5), (2, 6)")
    with pytest.raises(psycopg.errors.CardinalityViolation) as raised:
        proxy.sql(UPSERT)
    assert raised.value.diag.message_detail == "Key (k)=(2) is matched by more than one source row."
