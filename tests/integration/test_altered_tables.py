"""Another connection alters the target between two runs of one MERGE, or while it waits."""
from contextlib import nullcontext, suppress

import psycopg
import pytest

from support.backends import FORCED_POSTGRES_PLAN, NATIVE, POSTGRES_PLAN, WAREHOUSE_PLAN
from support.races import race
from support.scripts import CREATE_CLERK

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


@pytest.mark.parametrize("backend", (NATIVE, *POSTGRES_PLAN[:2]), ids=str)
def test_a_merge_that_can_write_nothing_still_sees_a_new_rule(open_backend, backend):
    database, endpoint = open_backend(backend)
    database.sql(TABLES)
    merge = "MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN DO NOTHING RETURNING t.k"
    with endpoint.connect() as client:
        assert client.execute(merge).fetchall() == []
        database.sql("CREATE RULE r AS ON UPDATE TO t DO ALSO DELETE FROM s")
        with pytest.raises(psycopg.errors.FeatureNotSupported):
            client.execute(merge)


ROW_LOCKING = (NATIVE, *POSTGRES_PLAN[:2], FORCED_POSTGRES_PLAN)
FUNCTIONS = """CREATE TABLE log (what text); CREATE SEQUENCE n;
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      INSERT INTO log VALUES (TG_OP || nextval('n'));
      IF TG_LEVEL = 'ROW' THEN RETURN NEW; END IF; RETURN NULL; END $$;
    CREATE FUNCTION draw() RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN RETURN 1; END $$;
    CREATE FUNCTION below(int, text) RETURNS boolean IMMUTABLE LANGUAGE sql AS 'SELECT false';
    GRANT USAGE ON SCHEMA public TO clerk; GRANT ALL ON t, s, log, n TO clerk;"""
AS_VIEW = "ALTER TABLE t RENAME TO base; CREATE VIEW t AS TABLE base; GRANT ALL ON t TO clerk;"
HEAD = "MERGE INTO t USING s ON t.k = s.k "
UPSERT = HEAD + "WHEN MATCHED THEN UPDATE SET v = 0 WHEN NOT MATCHED THEN INSERT VALUES (s.k, 0)"
TWO_UPDATES = (HEAD + "WHEN MATCHED AND t.v < 0 THEN UPDATE SET w = 0 "
                      "WHEN MATCHED THEN UPDATE SET v = 0")
RULE = "CREATE RULE r AS ON UPDATE TO {} DO INSTEAD UPDATE s SET v = 0 RETURNING 1, 1, 1"
BEFORE_STATEMENT = "CREATE TRIGGER early BEFORE UPDATE OR INSERT ON t EXECUTE PROCEDURE note();"
# What the tables start with, the change, the MERGE, and what t and the log then hold.
FACTS = {
    "a column trigger": (
        "", "CREATE TRIGGER note AFTER UPDATE OF w ON t FOR EACH ROW EXECUTE PROCEDURE note()",
        TWO_UPDATES, ["(1,0,1)", "UPDATE1"]),
    "a trigger on a column that takes its default": (
        "CREATE TRIGGER idle AFTER UPDATE OF k ON t FOR EACH ROW EXECUTE PROCEDURE note();",
        "CREATE TRIGGER note AFTER UPDATE OF w ON t FOR EACH ROW EXECUTE PROCEDURE note()",
        TWO_UPDATES.replace("w = 0", "w = DEFAULT"), ["(1,0,1)", "UPDATE1"]),
    "a volatile comparison": (
        "CREATE OPERATOR < (LEFTARG = int, RIGHTARG = text, PROCEDURE = below);",
        "CREATE OR REPLACE FUNCTION below(int, text) RETURNS boolean LANGUAGE plpgsql "
        "AS $$ BEGIN RETURN nextval('n') > 1; END $$",
        "MERGE INTO t USING (SELECT k, v::int FROM s) s ON t.k = s.k "
        "WHEN MATCHED THEN UPDATE SET v = CASE WHEN s.k < 'a'::text THEN s.v ELSE 2 END",
        ["(1,2,1)"]),
    "a statement trigger beside a row trigger": (
        TRIGGER, BEFORE_STATEMENT, TWO_UPDATES, ["(1,0,98)", "UPDATE1"]),
    "nothing runs twice": (
        BEFORE_STATEMENT, "CREATE TABLE child () INHERITS (t)", UPSERT,
        ["(1,0,1)", "(2,0,7)", "INSERT1", "UPDATE2"]),
    "a bare name becomes ambiguous": (
        "", "ALTER TABLE s ADD w int", HEAD + "WHEN MATCHED THEN UPDATE SET v = w", "42702"),
    "a bare name moves to the source": (
        "", "ALTER TABLE t RENAME w TO x; ALTER TABLE s ADD w int DEFAULT 4",
        HEAD + "WHEN MATCHED THEN UPDATE SET v = w", ["(1,4,1)"]),
    "a column like the plan's own": (
        "", "ALTER TABLE t ADD mp__verdict int", UPSERT, ["(1,0,1,)", "(2,0,7,)"]),
    "a column that takes its default goes": (
        "", "ALTER TABLE t DROP w",
        HEAD + "WHEN NOT MATCHED THEN INSERT (k, w) VALUES (s.k, DEFAULT)", "42703"),
    "the right to such a column goes": (
        "", "REVOKE INSERT ON t FROM clerk; GRANT INSERT (k) ON t TO clerk",
        HEAD + "WHEN NOT MATCHED THEN INSERT (k, w) VALUES (s.k, DEFAULT)", "42501"),
    "a policy": (
        "CREATE POLICY see ON t FOR SELECT USING (true)", "ALTER TABLE t ENABLE ROW LEVEL SECURITY",
        HEAD + "WHEN MATCHED THEN DELETE", "42501"),
    "a rule goes": (
        "CREATE RULE r AS ON UPDATE TO t DO INSTEAD NOTHING", "DROP RULE r ON t",
        UPSERT, ["(1,0,1)", "(2,0,7)"]),
    "a right is granted": (
        "REVOKE SELECT ON t FROM clerk; GRANT SELECT (k) ON t TO clerk", "GRANT ALL ON t TO clerk",
        HEAD + "WHEN MATCHED AND random() < 2 THEN UPDATE SET v = 0", ["(1,0,1)"]),
    "a view becomes a table": (
        AS_VIEW, "DROP VIEW t; ALTER TABLE base RENAME TO t",
        HEAD + "WHEN MATCHED AND random() < 2 THEN UPDATE SET v = 0", ["(1,0,1)"]),
    "a rule under two views": (
        AS_VIEW + AS_VIEW.replace("base", "middle"),
        RULE.format("base"),
        UPSERT, "0A000"),
    "a trigger for one of a view's actions": (
        AS_VIEW, "CREATE TRIGGER note INSTEAD OF INSERT ON t FOR EACH ROW EXECUTE PROCEDURE note()",
        UPSERT, "0A000"),
}


def attempt(database, client, statement, way):
    def send():
        with client.transaction() if way == "in a block" else nullcontext():
            client.execute(statement, prepare=way == "prepared")
    rows = result(database, send)
    return rows if isinstance(rows, str) else rows + [
        what for what, in database.sql("TABLE log ORDER BY 1")]


@pytest.mark.parametrize("way", ["simple", "prepared", "in a block"])
@pytest.mark.parametrize("backend", ROW_LOCKING, ids=str)
def test_no_remembered_fact_is_acted_on(open_backend, backend, way):
    """In a block, the MERGE may fail once, having done nothing."""
    database, endpoint = open_backend(backend)
    database.sql(CREATE_CLERK)
    got = {}
    for name, (start, change, statement, expected) in FACTS.items():
        database.sql(f"{TABLES}; {FUNCTIONS} {start}")
        with endpoint.connect() as client:
            client.execute("SET ROLE clerk")
            send = (database, client, statement, way)
            attempt(*send)
            database.sql(f"{RESET}; DELETE FROM log; ALTER SEQUENCE n RESTART; {change}")
            got[name] = attempt(*send)
            if way == "in a block" and isinstance(got[name], str):
                got[name] = attempt(*send)
    assert got == {name: case[-1] for name, case in FACTS.items()}


@pytest.mark.parametrize("backend", ROW_LOCKING, ids=str)
def test_a_change_after_the_snapshot_is_noticed(open_backend, backend):
    database, endpoint = open_backend(backend)
    database.sql(TABLES)
    with endpoint.connect() as client:
        client.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
        database.sql(RULE.format("t"))
        with pytest.raises(psycopg.errors.FeatureNotSupported):
            client.execute(UPSERT)


@pytest.mark.parametrize("backend", ROW_LOCKING, ids=str)
def test_a_table_gains_children_whose_rows_change_meanwhile(open_backend, backend):
    database, endpoint = open_backend(backend)
    database.sql("CREATE TABLE t (k int, v int); CREATE TABLE s AS SELECT 9 AS k")
    statement = (HEAD + "WHEN MATCHED THEN UPDATE SET v = t.v + 1 "
                        "WHEN NOT MATCHED BY SOURCE AND t.v < 0 THEN DELETE")
    with endpoint.connect() as client:
        client.execute(statement)
        database.sql("""CREATE TABLE one () INHERITS (t); INSERT INTO one VALUES (1, -1), (2, 500);
                        CREATE TABLE two () INHERITS (t); INSERT INTO two VALUES (3, -1)""")
        done = race(database, client, "UPDATE t SET v = v - 1 WHERE v < 0", statement)
    assert (done.rowcount, database.sql("TABLE t")) == (2, [(2, 500)])


@pytest.mark.parametrize("backend", (NATIVE, POSTGRES_PLAN[1]), ids=str)
def test_a_partition_gains_a_trigger_and_a_row_changes_meanwhile(open_backend, backend):
    database, endpoint = open_backend(backend)
    database.sql("""CREATE TABLE t (k int, v int, w int) PARTITION BY LIST (k);
                    CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (1, 0, 0);
                    CREATE TABLE s AS SELECT 1 AS k""")
    statement = HEAD + "WHEN MATCHED THEN UPDATE SET v = t.v + 1"
    with endpoint.connect() as client:
        client.execute(statement)
        database.sql(TRIGGER)
        done = race(database, client, "UPDATE t SET v = 50", statement)
    assert (done.rowcount, database.sql("TABLE t")) == (1, [(1, 51, 98)])


@pytest.mark.parametrize("backend", POSTGRES_PLAN[:2], ids=str)
def test_a_function_that_has_become_volatile_is_called_once_for_a_row(open_backend, backend):
    database, endpoint = open_backend(backend)
    database.sql(f"{CREATE_CLERK}; {TABLES}; {FUNCTIONS}")
    statement = f"/* mergeproxy: unchanged=skip */ {HEAD} WHEN MATCHED THEN UPDATE SET v = draw()"
    with endpoint.connect() as client:
        client.execute(statement)
        database.sql("""CREATE OR REPLACE FUNCTION draw() RETURNS int VOLATILE LANGUAGE plpgsql
                        AS $$ BEGIN RETURN 100 + nextval('n'); END $$""")
        client.execute(statement)
    assert database.sql("SELECT v FROM t") == [(101,)]


@pytest.mark.parametrize("source", ["(SELECT 1 AS k) s", "s"], ids=["one row", "table"])
@pytest.mark.parametrize("target", ["base", "through"])
@pytest.mark.parametrize("write", ["UPDATE base SET v = 9", "DELETE FROM base"])
@pytest.mark.parametrize("backend", (NATIVE, POSTGRES_PLAN[1]), ids=str)
def test_a_trigger_that_is_newer_than_the_snapshot_leads_to_no_insert(open_backend, backend, source,
                                                                      target, write):
    database, endpoint = open_backend(backend)
    database.sql(f"""CREATE TABLE s (k int PRIMARY KEY); INSERT INTO s VALUES (1);
        CREATE TABLE base (k int REFERENCES s, v int); INSERT INTO base VALUES (1, 0);
        CREATE VIEW through AS TABLE base;
        CREATE FUNCTION divert() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN {write}; RETURN NULL; END $$""")
    with endpoint.connect() as client:
        client.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        database.sql("CREATE TRIGGER divert BEFORE UPDATE ON base FOR EACH ROW "
                     "WHEN (NEW.v = 1) EXECUTE PROCEDURE divert()")
        with suppress(psycopg.errors.InsufficientPrivilege, psycopg.errors.SerializationFailure):
            client.execute(f"MERGE INTO {target} t USING {source} ON t.k = s.k WHEN MATCHED "
                           "THEN UPDATE SET v = 1 WHEN NOT MATCHED THEN INSERT VALUES (s.k, 2)")
        has_failed = client.execute("COMMIT").statusmessage == "ROLLBACK"
    diverted = [(1, 9)] if "UPDATE" in write else []
    assert database.sql("TABLE base") == ([(1, 0)] if has_failed else diverted)


def test_a_function_made_volatile_after_the_snapshot_is_not_trusted(database, proxy):
    database.sql(f"{TABLES}; CREATE VIEW through AS TABLE t;"
                 "CREATE FUNCTION draw() RETURNS int STABLE LANGUAGE sql AS 'SELECT 1'")
    with proxy.connect() as client:
        client.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT")
        database.sql("ALTER FUNCTION draw() VOLATILE")
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="altered"):
            client.execute("MERGE INTO through t USING s ON t.k = s.k "
                           "WHEN MATCHED AND draw() = 1 THEN DELETE")
