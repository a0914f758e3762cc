"""External tables: read once as a source, and only inserted into as a target."""
import psycopg
import pytest

from support.append_only import append_only, set_up
from support.plans import PLANS

INSERT = " WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v)"
UPDATE = " WHEN MATCHED THEN UPDATE SET v = s.v"
PRUNE = " WHEN NOT MATCHED BY SOURCE THEN DELETE"
TAILS = ["ON t.k = s.k" + clauses for clauses in (
    INSERT, UPDATE, PRUNE, " WHEN MATCHED THEN DELETE", UPDATE + INSERT, UPDATE + INSERT + PRUNE,
    " WHEN MATCHED AND s.v = 'x' THEN DELETE" + UPDATE + INSERT + PRUNE, " REMOVE DUPLICATES",
)] + ["ON false" + INSERT, "ON false" + INSERT + PRUNE]
FILL = "DELETE FROM t; INSERT INTO t VALUES (1, 'old'), (2, 'old')"
LAKE = "CREATE EXTERNAL SCHEMA lake FROM DATA CATALOG DATABASE 'lake' IAM_ROLE default"
STORED = "STORED AS PARQUET LOCATION 's3://bucket/lake'"


def file_table(database, name, columns, options):
    database.sql("CREATE EXTENSION IF NOT EXISTS file_fdw;"
                 "CREATE SERVER IF NOT EXISTS files FOREIGN DATA WRAPPER file_fdw;"
                 f"CREATE FOREIGN TABLE {name} ({columns}) SERVER files "
                 f"OPTIONS (format 'csv', {options})")


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
def test_a_file_is_scanned_once(plan, key, database, start_proxy):
    rows = database.server.write_file(f"{database.dbname}.csv", "3,new\n4,new\n")
    scans = database.server.write_file(f"{database.dbname}.scans", "")
    file_table(database, "s", "k int, v text", f"program 'echo >> {scans}; cat {rows}'")
    database.sql(f"CREATE TABLE t (k int {key}, v text)")
    with start_proxy(database, *PLANS[plan]).connect() as client:
        for tail in TAILS:
            for hint in ("", "/* mergeproxy: unchanged=skip */"):
                client.execute(FILL + ", (5, 'old')")
                rows.write_text("3,new\n4,new\n" + "2,new\n" * ("false" not in tail))
                scans.write_text("")
                client.execute(f"{hint} MERGE INTO t USING s {tail}")
                assert scans.read_text() == "\n", tail


@pytest.mark.parametrize("plan", PLANS)
def test_a_prepared_sync_follows_a_file_that_is_overwritten_and_added_to(plan, database,
                                                                         start_proxy):
    path = database.server.write_file(f"{database.dbname}.csv", "")
    file_table(database, "s", "k int, v text", f"filename '{path}'")
    database.sql("CREATE TABLE t (k int, v text)")
    with start_proxy(database, *PLANS[plan]).connect() as client:
        for mode, lines in (("w", "1,a\n2,b\n"), ("a", "3,c\n"), ("w", "2,B\n4,\n"), ("w", "")):
            with open(path, mode) as file:
                file.write(lines)
            client.execute("MERGE INTO t USING s ON t.k = s.k" + UPDATE + INSERT + PRUNE,
                           prepare=True)
            assert database.sql("TABLE t ORDER BY k") == database.sql("TABLE s ORDER BY k")


@pytest.mark.parametrize("plan", PLANS)
def test_a_foreign_target_takes_only_inserts(plan, database, start_proxy):
    database.sql(f"""
        CREATE TABLE stored AS SELECT 1 AS k, 'old' AS v;
        CREATE TABLE s AS SELECT k, 'new' AS v FROM generate_series(1, 2) k;
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER self FOREIGN DATA WRAPPER postgres_fdw
            OPTIONS (host '{database.host}', port '{database.port}', dbname '{database.dbname}');
        CREATE USER MAPPING FOR postgres SERVER self OPTIONS (user 'postgres');
        CREATE FOREIGN TABLE t (k int, v text) SERVER self OPTIONS (table_name 'stored')""")
    with start_proxy(database, *PLANS[plan]).connect() as client:
        with pytest.raises(psycopg.errors.FeatureNotSupported) as raised:
            client.execute("MERGE INTO t USING s ON t.k = s.k" + UPDATE + INSERT)
        assert "append-only" in raised.value.diag.message_hint
        assert client.execute("MERGE INTO t USING s ON t.k = s.k" + INSERT).rowcount == 1
    assert database.sql("TABLE stored ORDER BY k") == [(1, "old"), (2, "new")]


def test_a_log_in_a_file_can_be_read_but_not_compacted(database):
    path = database.server.write_file(f"{database.dbname}.csv", "1,a,1,f\n2,b,1,f\n")
    file_table(database, "t_log",
               "k int, v text, mergeproxy_version bigint, mergeproxy_deleted boolean",
               f"filename '{path}'")
    set_up(database, "t", "--key", "k")
    with open(path, "a") as file:
        file.write("1,A,2,f\n2,b,2,t\n")
    assert database.sql("TABLE t") == [(1, "A")]
    done = append_only(database, "compact", "t")
    assert done.returncode == 1 and "external table" in done.stderr


@pytest.fixture
def lake(standin, standin_proxy):
    """A client of Redshift, with an external schema and a source."""
    with standin_proxy.connect() as client:
        client.execute(LAKE)
        client.execute("CREATE TABLE s (k int, v varchar(9)); "
                       "INSERT INTO s VALUES (2, 'new'), (3, 'new')")
        yield client


def test_spectrum_is_scanned_once(standin, lake):
    lake.execute(f"CREATE EXTERNAL TABLE lake.s (k int, v varchar(9)) {STORED}")
    lake.execute("INSERT INTO lake.s SELECT * FROM s")
    lake.execute("CREATE TABLE t (k int, v varchar(9))")
    for tail in TAILS:
        lake.execute(FILL)
        before = standin.scans["lake.s"]
        lake.execute(f"MERGE INTO t USING lake.s AS s {tail}")
        assert standin.scans["lake.s"] == before + 1, tail


def test_spectrum_takes_a_lone_insert_outside_a_transaction(lake):
    lake.execute("CREATE EXTERNAL TABLE lake.t (k int, n int) "
                 f"PARTITIONED BY (v varchar(9)) {STORED}")
    head = "MERGE INTO lake.t AS t USING s ON t.k = s.k"
    insert = " WHEN NOT MATCHED {} THEN INSERT (v, k) VALUES (s.v, s.k)"
    assert lake.execute(head + insert.format("AND s.k < %s"), [3]).rowcount == 1
    several = insert.format("AND s.k > 9") + " WHEN NOT MATCHED THEN INSERT VALUES (s.k, 7, 'x')"
    assert lake.execute(head + several).rowcount == 1
    for clause in (UPDATE, PRUNE, " REMOVE DUPLICATES"):
        with pytest.raises(psycopg.errors.FeatureNotSupported) as raised:
            lake.execute(head + clause)
        assert "append-only" in raised.value.diag.message_hint
    with pytest.raises(psycopg.errors.ActiveSqlTransaction), lake.transaction():
        lake.execute(head + insert.format(""))
    assert lake.execute("SELECT * FROM lake.t ORDER BY k").fetchall() == [(2, None, "new"),
                                                                          (3, 7, "x")]


def test_an_external_log_takes_every_kind_of_clause(standin, lake):
    lake.execute("CREATE EXTERNAL TABLE lake.log (k int, mergeproxy_version bigint, "
                 f"mergeproxy_deleted boolean) PARTITIONED BY (v varchar(9)) {STORED}")
    set_up(standin, "t", "--key", "k", "--log", "lake.log")
    sync = "MERGE INTO t USING s ON t.k = s.k" + UPDATE + INSERT + PRUNE
    assert lake.execute(sync).rowcount == 2
    lake.execute("DELETE FROM s; INSERT INTO s VALUES (3, 'newer'), (4, 'new')")
    assert lake.execute(sync, prepare=True).rowcount == 3
    with pytest.raises(psycopg.errors.UniqueViolation):
        lake.execute("MERGE INTO t USING s ON false" + INSERT)
    assert lake.execute("SELECT * FROM t ORDER BY k").fetchall() == [(3, "newer"), (4, "new")]
    assert standin.database.sql("SELECT relname FROM pg_class WHERE relpersistence = 't'") == []
    with pytest.raises(psycopg.errors.ActiveSqlTransaction), lake.transaction():
        lake.execute(sync)
    done = append_only(standin, "compact", "t")
    assert done.returncode == 1 and "external table" in done.stderr
