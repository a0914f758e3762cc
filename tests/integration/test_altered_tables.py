"""Another connection alters the target between two runs of one MERGE, or while it waits."""
import psycopg
import pytest

from support.backends import FORCED_POSTGRES_PLAN, NATIVE, POSTGRES_PLAN, WAREHOUSE_PLAN
from support.races import race

TABLES = """DROP SCHEMA public CASCADE; CREATE SCHEMA public;
            CREATE TABLE t (k int, v int, w int DEFAULT 7); INSERT INTO t VALUES (1, 10, 1);
            CREATE TABLE s (k int, v numeric); INSERT INTO s VALUES (1, 1.5), (2, 2.5)"""
MERGE = """MERGE INTO t USING s ON t.k = s.k
           WHEN MATCHED AND s.v < 0 THEN UPDATE SET v = 0
           WHEN MATCHED THEN UPDATE SET v = s.v
           WHEN NOT MATCHED AND s.v < 0 THEN INSERT VALUES (s.k)
           WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v)"""
RESET = "DELETE FROM t; INSERT INTO t VALUES (1, 10, 1)"
TRIGGER = """CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql
             AS $$ BEGIN NEW.w := CASE TG_OP WHEN 'UPDATE' THEN 98 ELSE 99 END; RETURN NEW; END $$;
             CREATE TRIGGER mark BEFORE INSERT OR UPDATE ON t
             FOR EACH ROW EXECUTE PROCEDURE mark()"""
STATEMENT_TRIGGER = """CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql
                       AS $$ BEGIN UPDATE t SET w = w + 1; RETURN NULL; END $$;
                       CREATE TRIGGER tally AFTER INSERT ON t EXECUTE PROCEDURE tally()"""

# Each change, and the rows of t or the SQLSTATE after the next MERGE.
CHANGES = {
    "ALTER TABLE t ADD x int; UPDATE t SET x = 5": ["(1,2,1,5)", "(2,3,7,)"],
    "ALTER TABLE t DROP w": ["(1,2)", "(2,3)"],
    "ALTER TABLE t RENAME w TO x": ["(1,2,1)", "(2,3,7)"],
    "ALTER TABLE t ALTER v TYPE numeric": ["(1,1.5,1)", "(2,2.5,7)"],
    "ALTER TABLE t ALTER w TYPE text; UPDATE t SET w = 'kept'": ["(1,2,kept)", "(2,3,7)"],
    "ALTER TABLE t ALTER w SET DEFAULT 8": ["(1,2,1)", "(2,3,8)"],
    "ALTER TABLE t DROP v, ADD v int": ["(1,1,2)", "(2,3,)"],
    "ALTER TABLE t RENAME TO old; CREATE TABLE t (v int, k int); INSERT INTO t VALUES (0, 1)":
        ["(2,1)", "(2,3)"],
    "ALTER TABLE t ALTER k SET NOT NULL; CREATE TABLE child (x int) INHERITS (t);"
    "INSERT INTO child VALUES (2, 0, 4, 4)": ["(1,2,1)", "(2,3,4)"],
    TRIGGER: ["(1,2,98)", "(2,3,99)"],
    "ALTER TABLE t ADD PRIMARY KEY (k); CREATE TABLE child (k int REFERENCES t ON DELETE CASCADE);"
    "INSERT INTO s VALUES (1, 3)": "21000",
    "CREATE RULE ignored AS ON UPDATE TO t DO ALSO NOTIFY changed": "0A000",
    "ALTER TABLE t RENAME TO base; CREATE VIEW t AS TABLE base": ["(1,2,1)", "(2,3,7)"],
    STATEMENT_TRIGGER: ["(1,2,2)", "(2,3,8)"],
    "ALTER TABLE t DROP v": "42703",
    "DROP TABLE t": "42P01",
}


def result(database, send):
    try:
        send()
    except psycopg.Error as error:
        return error.sqlstate
    return [row for row, in database.sql("SELECT t::text FROM t ORDER BY 1")]


@pytest.mark.parametrize("when", ["between", "between prepared runs", "while it waits"])
@pytest.mark.parametrize(
    "backend", (NATIVE, *POSTGRES_PLAN[:2], FORCED_POSTGRES_PLAN, WAREHOUSE_PLAN), ids=str)
def test_the_next_merge_uses_the_table_as_it_is_now(open_backend, backend, when):
    database, endpoint = open_backend(backend)
    prepare = when == "between prepared runs"
    got = {}
    with endpoint.connect() as client:
        for change in CHANGES:
            database.sql(TABLES)
            for _ in range(2):
                assert client.execute(MERGE, prepare=prepare).rowcount == 2
            database.sql(RESET)
            if when == "while it waits":
                locked_change = f"LOCK t; {change}"
                got[change] = result(database, lambda: race(database, client, locked_change, MERGE))
            else:
                database.sql(change)
                got[change] = result(database, lambda: client.execute(MERGE, prepare=prepare))
    if when == "while it waits":
        # Natively, the statement's snapshot may be older than rows that came with the change.
        got = {change: got[change] for change in CHANGES if "INSERT INTO" not in change}
    assert got == {change: CHANGES[change] for change in got}


@pytest.mark.parametrize("columns", ["", "(k, v)"])
@pytest.mark.parametrize("backend", (NATIVE, POSTGRES_PLAN[1], WAREHOUSE_PLAN), ids=str)
def test_a_parameter_takes_the_type_that_its_column_has_now(open_backend, backend, columns):
    database, endpoint = open_backend(backend)
    merge = ("MERGE INTO t USING (SELECT 1 AS k) s ON t.k = s.k "
             f"WHEN NOT MATCHED THEN INSERT {columns} VALUES (s.k, %s)")
    with endpoint.connect() as client:
        for kind, value in (("int", "5"), ("text", "five"), ("date", "2024-05-05")):
            database.sql(f"DROP TABLE IF EXISTS t; CREATE TABLE t (k int, v {kind})")
            client.execute(merge, [value], prepare=False)
            assert database.sql("SELECT v::text FROM t") == [(value,)]


@pytest.mark.parametrize("backend", (NATIVE, POSTGRES_PLAN[1], WAREHOUSE_PLAN), ids=str)
def test_a_bare_name_finds_a_column_that_the_source_has_gained(open_backend, backend):
    database, endpoint = open_backend(backend)
    database.sql(TABLES)
    head = "MERGE INTO t USING s ON t.k = s.k "
    with endpoint.connect() as client:
        client.execute(head + "WHEN MATCHED THEN UPDATE SET v = w")
        database.sql("ALTER TABLE s ADD w int DEFAULT 5")
        with client.transaction():
            client.execute(head + "WHEN NOT MATCHED THEN INSERT VALUES (s.k, w)")
    assert database.sql("SELECT k, v FROM t ORDER BY k") == [(1, 1), (2, 5)]
