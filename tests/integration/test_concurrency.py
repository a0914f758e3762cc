"""MERGE beside other writers. Every test also runs natively, which proves what it expects."""
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import product

import psycopg
import pytest

from support.backends import (FORCED_POSTGRES_PLAN, GREENPLUM, NATIVE, POSTGRES_PLAN, REDSHIFT,
                              WAREHOUSE_PLAN)
from support.common import wait_until
from support.races import race
from support.scripts import CREATE_CLERK

ROW_LOCKING = (NATIVE, *POSTGRES_PLAN[:2], FORCED_POSTGRES_PLAN)

COLUMNS = "k int, v int, note text DEFAULT ''"
ROWS = "VALUES (1, 10), (2, 20)"
LAYOUTS = {
    "keyless": f"CREATE TABLE t ({COLUMNS}); INSERT INTO t {ROWS}",
    "keyed": f"CREATE TABLE t ({COLUMNS}, PRIMARY KEY (k)); INSERT INTO t {ROWS}",
    "view": f"CREATE TABLE base ({COLUMNS}); CREATE VIEW t AS TABLE base; INSERT INTO t {ROWS}",
    "inherited": f"CREATE TABLE t ({COLUMNS}); CREATE TABLE child () INHERITS (t);"
                 "INSERT INTO child VALUES (1, 10); INSERT INTO t VALUES (2, 20)",
}

HEAD = "MERGE INTO t USING (SELECT 1 AS k) s ON t.k = s.k "
# The same row, from a source that could have more.
FROM_A_SET = "MERGE INTO t USING generate_series(1, 1) s (k) ON t.k = s.k "
BUMP = "WHEN MATCHED THEN UPDATE SET v = v + 1 "
INSERT = "WHEN NOT MATCHED THEN INSERT VALUES (s.k, 0) "
SET_50 = "UPDATE t SET v = 50 WHERE k = 1"
DELETE = "DELETE FROM t WHERE k = 1"


@dataclass
class Race:
    """`other` is uncommitted when the MERGE starts, and ends once the MERGE waits for it."""

    other: str
    clauses: str
    count: int
    rows: list
    ending: str = "COMMIT"


RACES = {
    "an update is built on": Race(SET_50, BUMP, 1, [(1, 51), (2, 20)]),
    "an upsert builds on an update": Race(SET_50, BUMP + INSERT, 1, [(1, 51), (2, 20)]),
    "a chain of updates is followed": Race(
        f"{SET_50}; UPDATE t SET v = v * 2", BUMP + INSERT, 1, [(1, 101), (2, 40)]),
    "a rolled back update is ignored": Race(
        SET_50, BUMP + INSERT, 1, [(1, 11), (2, 20)], "ROLLBACK"),
    "a rolled back delete is ignored": Race(
        DELETE, BUMP + INSERT, 1, [(1, 11), (2, 20)], "ROLLBACK"),
    "a mere lock changes nothing": Race(
        "SELECT FROM t FOR UPDATE", BUMP + INSERT, 1, [(1, 11), (2, 20)]),
    "an updated row is still deleted": Race(SET_50, "WHEN MATCHED THEN DELETE", 1, [(2, 20)]),
    "UPDATE gives way to DELETE": Race(
        SET_50, "WHEN MATCHED AND v = 50 THEN DELETE " + BUMP + INSERT, 1, [(2, 20)]),
    "DELETE gives way to UPDATE": Race(
        SET_50, "WHEN MATCHED AND v = 10 THEN DELETE " + BUMP + INSERT, 1, [(1, 51), (2, 20)]),
    "one UPDATE gives way to an earlier": Race(
        SET_50, "WHEN MATCHED AND v = 50 THEN UPDATE SET v = -v " + BUMP, 1, [(1, -50), (2, 20)]),
    "one UPDATE gives way to a later": Race(
        SET_50, "WHEN MATCHED AND v = 10 THEN UPDATE SET v = -v " + BUMP, 1, [(1, 51), (2, 20)]),
    "UPDATE gives way to DO NOTHING": Race(
        SET_50, "WHEN MATCHED AND v = 50 THEN DO NOTHING " + BUMP + INSERT, 0, [(1, 50), (2, 20)]),
    "a row that no clause wants any more is still matched": Race(
        SET_50, "WHEN MATCHED AND v = 10 THEN UPDATE SET v = 0 " + INSERT, 0, [(1, 50), (2, 20)]),
    "a deleted row is not matched": Race(DELETE, BUMP + INSERT, 1, [(1, 0), (2, 20)]),
    "a row deleted twice is not matched": Race(
        DELETE, "WHEN MATCHED THEN DELETE " + INSERT, 1, [(1, 0), (2, 20)]),
    "a deleted row is not counted": Race(DELETE, BUMP, 0, [(2, 20)]),
    "an updated, then deleted row is not matched": Race(
        f"{SET_50}; {DELETE}", BUMP + INSERT, 1, [(1, 0), (2, 20)]),
    "a row whose key changed is not matched": Race(
        "UPDATE t SET k = 3 WHERE k = 1", BUMP + INSERT, 1, [(1, 0), (2, 20), (3, 10)]),
    "a row whose key changed is not matched by source": Race(
        "UPDATE t SET k = 3 WHERE k = 1",
        BUMP + INSERT + "WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = -v",
        3, [(1, 0), (2, -20), (3, -10)]),
    "BY SOURCE builds on an update": Race(
        "UPDATE t SET v = 50 WHERE k = 2", "WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = v + 1",
        1, [(1, 10), (2, 51)]),
    "BY SOURCE is judged again": Race(
        "UPDATE t SET v = 50 WHERE k = 2",
        "WHEN NOT MATCHED BY SOURCE AND v = 20 THEN DELETE "
        "WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = v + 1", 1, [(1, 10), (2, 51)]),
    # No INSERT clause here: PostgreSQL 18 would run it for the deleted row, on a source of NULLs.
    "BY SOURCE skips a deleted row": Race(
        "DELETE FROM t WHERE k = 2", BUMP + "WHEN NOT MATCHED BY SOURCE THEN DELETE", 1, [(1, 11)]),
}
# A view has no row identifiers by which a BY SOURCE clause could be given a row late.
TOO_MUCH_FOR_A_VIEW = {"a row whose key changed is not matched by source",
                       "BY SOURCE is judged again"}


def rows(database):
    return database.sql("SELECT k, v FROM t ORDER BY k, v")


@pytest.fixture
def opened(open_backend, backend, cleanup):
    database, endpoint = open_backend(backend)
    return database, cleanup.enter_context(endpoint.connect())


def race_in_block(database, client, *arguments):
    """There the plan itself must see to the rows that it passed over."""
    with client.transaction():
        return race(database, client, *arguments)


@pytest.mark.parametrize("backend, layout, way", [
    *product(ROW_LOCKING, LAYOUTS, ["one row", "a set in a block"]),
    *product(POSTGRES_PLAN[1:2], LAYOUTS, ["a set"]),
    *product([WAREHOUSE_PLAN], ["keyless", "keyed"], ["one row"])], ids=str)
def test_a_row_changed_meanwhile_is_judged_again(opened, backend, layout, way):
    """Each way takes another plan: outside a block, the MERGE can simply be tried again."""
    database, client = opened

    def run(case):
        head = HEAD if way == "one row" else FROM_A_SET
        with client.transaction() if "block" in way else nullcontext():
            return race(database, client, case.other, head + case.clauses, case.ending)

    got = {}
    for name, case in RACES.items():
        database.sql(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {LAYOUTS[layout]}")
        if layout == "view" and name in TOO_MUCH_FOR_A_VIEW and "native" not in backend.name:
            with pytest.raises(psycopg.errors.SerializationFailure):
                race_in_block(database, client, case.other, HEAD + case.clauses)
            continue
        got[name] = (run(case).rowcount, rows(database))
    assert got == {name: (case.count, case.rows) for name, case in RACES.items() if name in got}


@pytest.mark.parametrize("backend", (*ROW_LOCKING, WAREHOUSE_PLAN), ids=str)
class TestEveryPlan:
    def test_a_change_to_another_column_survives(self, opened):
        database, client = opened
        database.sql(LAYOUTS["keyless"])
        race(database, client, "UPDATE t SET note = 'theirs'", HEAD + BUMP + INSERT)
        assert database.sql("SELECT v, note FROM t WHERE k = 1") == [(11, "theirs")]

    def test_identical_rows_are_judged_apart(self, opened):
        database, client = opened
        database.sql(f"CREATE TABLE t ({COLUMNS}); INSERT INTO t VALUES (1, 10), (1, 10), (1, 10)")
        other = "UPDATE t SET v = 50 WHERE ctid = '(0,2)'"
        done = race(database, client, other, HEAD + "WHEN MATCHED AND v = 10 THEN DELETE " + BUMP)
        assert (done.rowcount, rows(database)) == (3, [(1, 51)])

    def test_a_duplicate_match_is_still_an_error(self, opened):
        database, client = opened
        database.sql(LAYOUTS["keyless"])
        with pytest.raises(psycopg.errors.CardinalityViolation):
            race(database, client, SET_50,
                 "MERGE INTO t USING (VALUES (1), (1)) s (k) ON t.k = s.k " + BUMP + INSERT)
        assert rows(database) == [(1, 50), (2, 20)]

    def test_a_key_inserted_meanwhile_is_an_error_or_a_match(self, opened):
        database, client = opened
        database.sql(f"CREATE TABLE t ({COLUMNS}, PRIMARY KEY (k))")
        try:
            race(database, client, "INSERT INTO t VALUES (1, 50)", HEAD + BUMP + INSERT)
            expected = 51
        except psycopg.errors.UniqueViolation:
            expected = 50
        assert rows(database) == [(1, expected)]

    def test_readers_neither_wait_nor_see_an_open_merge(self, opened):
        database, client = opened
        database.sql(LAYOUTS["keyed"])
        with client.transaction():
            client.execute(HEAD + BUMP + "WHEN NOT MATCHED BY SOURCE THEN DELETE")
            read = "SET lock_timeout = '5s'; SELECT k, v FROM t ORDER BY k"
            assert database.sql(read) == [(1, 10), (2, 20)]


@pytest.mark.parametrize("backend", (*ROW_LOCKING, WAREHOUSE_PLAN, GREENPLUM, REDSHIFT), ids=str)
@pytest.mark.parametrize("layout", ["keyless", "keyed"])
def test_nothing_is_lost_under_load(open_backend, backend, layout):
    database, endpoint = open_backend(backend)
    database.sql(LAYOUTS[layout])
    clients, rounds = 8, 4 if backend.front else 10
    # Row 1 passes back and forth between two clauses. Row 2 counts down and is then deleted.
    statements = (
        HEAD + BUMP + INSERT,
        HEAD + "WHEN MATCHED AND length(note) % 2 = 0 THEN UPDATE SET note = note || 'a' "
               "WHEN MATCHED THEN UPDATE SET note = note || 'b' " + INSERT,
        "MERGE INTO t USING (SELECT 2 AS k) s ON t.k = s.k "
        "WHEN MATCHED AND v = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET v = v - 1")

    def work(number):
        with endpoint.connect() as client:
            return sum(client.execute(statement, prepare=number % 2 == 1).rowcount
                       for _ in range(rounds) for statement in statements)

    with ThreadPoolExecutor(clients) as pool:
        counted = sum(pool.map(work, range(clients)))
    each = clients * rounds
    assert database.sql("TABLE t") == [(1, 10 + each, "ab" * (each // 2))]
    assert counted == 2 * each + 21


@pytest.mark.parametrize("backend", ROW_LOCKING, ids=str)
class TestRowLocks:
    def test_higher_isolation_levels_fail_instead(self, opened):
        database, client = opened
        database.sql(LAYOUTS["keyless"])
        for level in ("REPEATABLE READ", "SERIALIZABLE"):
            for other in (SET_50, DELETE):
                for clauses in (BUMP, BUMP + INSERT, "WHEN MATCHED THEN DELETE " + INSERT):
                    database.sql(f"DELETE FROM t; INSERT INTO t {ROWS}")
                    client.execute(f"BEGIN ISOLATION LEVEL {level}")
                    with pytest.raises(psycopg.errors.SerializationFailure):
                        race(database, client, other, HEAD + clauses)
                    client.execute("ROLLBACK")

    def test_returning_shows_the_row_that_was_written(self, opened):
        database, client = opened
        database.sql(LAYOUTS["keyless"])
        statement = HEAD + BUMP + INSERT + "RETURNING merge_action(), t.v"
        assert race(database, client, SET_50, statement).fetchall() == [("UPDATE", 51)]
        assert race(database, client, DELETE, statement).fetchall() == [("INSERT", 0)]

    def test_it_waits_only_for_rows_that_it_changes(self, opened):
        database, client = opened
        database.sql(LAYOUTS["keyed"])
        client.execute("SET lock_timeout = '5s'")
        both = "MERGE INTO t USING generate_series(1, 2) s (k) ON t.k = s.k "
        with database.connect() as other, other.transaction():
            other.execute("UPDATE t SET v = 0 WHERE k = 2")
            # As a foreign key's check does.
            other.execute("SELECT FROM t WHERE k = 1 FOR KEY SHARE")
            for statement in (
                    HEAD + BUMP + INSERT,
                    HEAD + "WHEN MATCHED AND v < 0 THEN DELETE " + BUMP + INSERT,
                    HEAD + BUMP + "WHEN NOT MATCHED BY SOURCE AND v < 0 THEN DELETE",
                    both + "WHEN MATCHED AND t.k = 2 THEN DO NOTHING " + BUMP + INSERT,
                    both + "WHEN MATCHED AND v < 20 THEN UPDATE SET v = v + 1 " + INSERT):
                assert client.execute(statement).rowcount == 1, statement

    def test_it_locks_nothing_more_than_it_changes(self, opened):
        database, client = opened
        database.sql(LAYOUTS["keyed"] + "; CREATE TABLE s AS SELECT generate_series(1, 3) AS k")
        with client.transaction():
            client.execute("MERGE INTO t USING s ON t.k = s.k WHEN MATCHED AND v = 0 THEN DELETE "
                           "WHEN MATCHED AND v = 10 THEN UPDATE SET v = 11 " + INSERT)
            modes = database.sql(
                "SELECT relation::regclass::text, mode FROM pg_locks "
                "WHERE pid = %s AND relation IN ('t'::regclass, 's'::regclass) "
                "AND mode NOT IN ('AccessShareLock', 'RowShareLock')", [client.info.backend_pid])
            assert modes == [("t", "RowExclusiveLock")]
            assert database.sql("SELECT k FROM t FOR UPDATE SKIP LOCKED") == [(2,)]
            assert len(database.sql("SELECT k FROM s FOR UPDATE SKIP LOCKED")) == 3


EXTRAS = {
    "nothing": "",
    "key": "ALTER TABLE t ADD PRIMARY KEY (k); ANALYZE t",
    "foreign key": "ALTER TABLE t ADD PRIMARY KEY (k); CREATE TABLE child (k int REFERENCES t)",
    "child": "CREATE TABLE child () INHERITS (t)",
    "row trigger": "CREATE TRIGGER pass BEFORE UPDATE ON t FOR EACH ROW EXECUTE PROCEDURE pass()",
    "statement trigger": "ALTER TABLE t ADD PRIMARY KEY (k); ANALYZE t;"
                         "CREATE TRIGGER pass AFTER UPDATE ON t EXECUTE PROCEDURE pass()",
}


@pytest.mark.parametrize("backend", ROW_LOCKING, ids=str)
def test_several_rows_changed_at_once_are_all_built_on(opened):
    database, client = opened
    got = {}
    for name, extra in EXTRAS.items():
        database.sql(f"""DROP SCHEMA public CASCADE; CREATE SCHEMA public;
            CREATE TABLE t ({COLUMNS}); INSERT INTO t SELECT k, k FROM generate_series(1, 5) k;
            CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql
            AS $$ BEGIN IF TG_LEVEL = 'ROW' THEN RETURN NEW; END IF; RETURN NULL; END $$;
            {extra}""")
        client.execute("DISCARD ALL")
        done = race(database, client, "UPDATE t SET v = v + 100 WHERE k <> 3",
                    "MERGE INTO t USING generate_series(1, 4) s (k) ON t.k = s.k " + BUMP +
                    "WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = -v")
        got[name] = (done.rowcount, rows(database))
    assert got == dict.fromkeys(EXTRAS, (5, [(1, 102), (2, 103), (3, 4), (4, 105), (5, -105)]))


@pytest.mark.parametrize("backend", ROW_LOCKING, ids=str)
def test_rows_are_locked_in_the_order_of_a_sorted_source(opened):
    """Locked clause by clause, row 2 would be held while the MERGE waits for row 1."""
    database, client = opened
    database.sql(LAYOUTS["keyed"] + "; INSERT INTO t SELECT generate_series(3, 5000); ANALYZE t")
    done = race_in_block(
        database, client, "UPDATE t SET v = 50 WHERE k = 1",
        "MERGE INTO t USING (VALUES (1), (2)) s (k) ON t.k = s.k "
        "WHEN MATCHED AND s.k = 2 THEN UPDATE SET v = -v " + BUMP,
        "UPDATE t SET v = 60 WHERE k = 2; COMMIT")
    assert (done.rowcount, rows(database)[:2]) == (2, [(1, 51), (2, -60)])


@pytest.mark.parametrize("backend", ROW_LOCKING, ids=str)
class TestViews:
    BOTH = "MERGE INTO t USING (VALUES (1), (2)) s (k) ON t.k = s.k "

    def test_rows_are_locked_in_the_order_of_a_sorted_source(self, opened):
        database, client = opened
        database.sql(LAYOUTS["view"])
        done = race_in_block(
            database, client, SET_50,
            self.BOTH + "WHEN MATCHED AND s.k = 2 THEN UPDATE SET v = -v " + BUMP,
            "UPDATE t SET v = 60 WHERE k = 2; COMMIT")
        assert (done.rowcount, rows(database)) == (2, [(1, 51), (2, -60)])

    @pytest.mark.parametrize("deleted, expected", [
        ("10, 15", [(1, 0), (1, 0), (2, 20)]), ("10", [(1, 0), (1, 16), (2, 20)])])
    def test_each_deleted_match_leaves_its_source_row_unmatched(self, opened, deleted, expected):
        database, client = opened
        database.sql(LAYOUTS["view"] + ", (1, 15)")
        done = race_in_block(
            database, client, f"DELETE FROM t WHERE v IN ({deleted})", HEAD + BUMP + INSERT)
        assert (done.rowcount, rows(database)) == (2, expected)

    @pytest.mark.parametrize("view", ["TABLE small", "SELECT * FROM base WHERE v < 100"])
    def test_a_by_source_row_that_leaves_the_view_is_not_passed_over(self, opened, backend, view):
        database, client = opened
        database.sql(f"""CREATE TABLE base ({COLUMNS}); INSERT INTO base {ROWS};
            CREATE VIEW small AS SELECT * FROM base WHERE v < 100; CREATE VIEW t AS {view}""")
        statement = HEAD + BUMP + "WHEN NOT MATCHED BY SOURCE THEN DELETE"
        leave = "UPDATE base SET v = 500 WHERE k = 2"
        if backend is NATIVE:
            assert race_in_block(database, client, leave, statement).rowcount == 2
            return
        with pytest.raises(psycopg.errors.SerializationFailure):
            race_in_block(database, client, leave, statement)
        assert database.sql("TABLE base ORDER BY k") == [(1, 10, ""), (2, 500, "")]


FAMILY = f"""CREATE TABLE t ({COLUMNS});
    CREATE TABLE one () INHERITS (t); CREATE TABLE two () INHERITS (t);
    INSERT INTO one VALUES (1, 10), (3, 30); INSERT INTO two VALUES (2, 20), (4, 40);
    CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NEW; END $$;"""
AS_CLERK = "GRANT ALL ON t TO clerk; GRANT USAGE ON SCHEMA public TO clerk; SET ROLE clerk;"
POLICY = "ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY small ON t USING (v < 1000);"
FAMILIES = {
    "plain": "",
    "triggers": "CREATE TRIGGER pass BEFORE UPDATE ON one FOR EACH ROW EXECUTE PROCEDURE pass();"
                "CREATE TRIGGER pass BEFORE UPDATE ON two FOR EACH ROW EXECUTE PROCEDURE pass()",
    "rights on the parent": AS_CLERK,
    "a policy": POLICY + "GRANT ALL ON one, two TO clerk;" + AS_CLERK,
    "a policy, and rights on the parent": POLICY + AS_CLERK,
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("backend", ROW_LOCKING, ids=str)
def test_rows_of_different_children_with_one_ctid_are_told_apart(opened, family):
    database, client = opened
    database.sql(CREATE_CLERK)
    client.execute(FAMILY + FAMILIES[family])
    done = race_in_block(
        database, client, "UPDATE t SET v = v + 100",
        HEAD + BUMP + "WHEN NOT MATCHED BY SOURCE AND v <> 130 THEN UPDATE SET v = -v")
    assert (done.rowcount, rows(database)) == (3, [(1, 111), (2, -120), (3, 130), (4, -140)])


@pytest.mark.parametrize("backend", ROW_LOCKING, ids=str)
@pytest.mark.parametrize("layout", ["keyed", "inherited"])
def test_a_row_judged_again_gets_the_source_columns_of_its_new_clause(opened, layout):
    database, client = opened
    database.sql(LAYOUTS[layout] + """; INSERT INTO t VALUES (3, 30), (4, 40);
        CREATE TABLE feed (k int, low text, high text, fresh text);
        INSERT INTO feed VALUES (1, '11', '12', 'x'), (2, '21', 'x', '23'), (3, '31', 'x', 'x'),
                                (4, 'x', 'x', 'x'), (5, 'x', 'x', '53')""")
    done = race_in_block(
        database, client, f"{SET_50}; DELETE FROM t WHERE k = 2", """
        MERGE INTO t USING (SELECT k, low::int, high::int, fresh::int FROM feed) s ON t.k = s.k
        WHEN MATCHED AND v = 50 THEN UPDATE SET v = high
        WHEN MATCHED AND v < 40 THEN UPDATE SET v = low
        WHEN NOT MATCHED THEN INSERT VALUES (k, fresh) RETURNING s.k, old.v, new.v""")
    assert set(done) == {(1, 50, 12), (2, None, 23), (3, 30, 31), (5, None, 53)}
    assert rows(database) == [(1, 12), (2, 23), (3, 31), (4, 40), (5, 53)]


@pytest.mark.parametrize("backend", ROW_LOCKING, ids=str)
@pytest.mark.parametrize("in_view", [False, True], ids=["in the source", "in a view"])
def test_a_job_that_was_skipped_as_locked_stays_skipped(opened, in_view):
    database, client = opened
    take = "SELECT k, amount::int FROM jobs ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED"
    database.sql(f"""{LAYOUTS['keyed']}; CREATE TABLE jobs (id int, k int, amount text);
        INSERT INTO jobs VALUES (1, 1, '1'), (2, 1, '2'); CREATE VIEW next_job AS {take}""")
    source = "next_job" if in_view else f"({take})"
    race_in_block(database, client, f"SELECT FROM jobs WHERE id = 1 FOR UPDATE; {SET_50}",
                  f"MERGE INTO t USING {source} s ON t.k = s.k "
                  f"WHEN MATCHED THEN UPDATE SET v = v + amount {INSERT}")
    assert rows(database) == [(1, 52), (2, 20)]


@pytest.mark.parametrize("backend", ROW_LOCKING, ids=str)
@pytest.mark.parametrize("extra, value", [
    ("", "v + 1"), ("", "v + 1 + 0 * nextval('n')"), ("", "DEFAULT"),
    ("CREATE TRIGGER draw BEFORE UPDATE ON t FOR EACH ROW WHEN (NEW.v <> 50) "
     "EXECUTE PROCEDURE draw()", "v + 1")])
def test_a_conflict_draws_no_value_twice(opened, extra, value):
    """Row 1 is written before the MERGE meets row 2, which the other transaction has deleted."""
    database, client = opened
    database.sql(f"""{LAYOUTS['keyed']}; CREATE SEQUENCE n; ALTER TABLE t ADD id serial;
        ALTER TABLE t ALTER v SET DEFAULT 11 + 0 * nextval('n');
        CREATE FUNCTION draw() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN PERFORM nextval('n'); RETURN NEW; END $$; {extra}""")
    done = race(database, client, "DELETE FROM t WHERE k = 2",
                "MERGE INTO t USING (VALUES (1), (2)) s (k) ON t.k = s.k "
                f"WHEN MATCHED THEN UPDATE SET v = {value} {INSERT}")
    assert (done.rowcount, database.sql("SELECT k, v, id FROM t ORDER BY k")) == (
        2, [(1, 11, 1), (2, 0, 3)])
    # A value is drawn for row 2 before the wait, and a trigger fires only after it.
    assert database.sql("SELECT nextval('n') - 1") == [(1 if extra else 2 * (value != "v + 1"),)]


@pytest.mark.parametrize("backend", POSTGRES_PLAN[:1], ids=str)
def test_old_releases_are_kept_from_a_subquery_that_would_crash_them(opened):
    database, client = opened
    database.sql(CREATE_CLERK)
    view = "CREATE VIEW through AS TABLE t; GRANT ALL ON through TO clerk;"
    client.execute(FAMILY + POLICY + view + AS_CLERK)
    merge = "MERGE INTO {} t USING (VALUES (8), (9)) s (k) ON t.k < s.k AND s.k = 9 WHEN MATCHED {}"
    done = race_in_block(database, client, "UPDATE t SET v = v + 1",
                         merge.format("t", "THEN UPDATE SET v = v + 100"))
    assert (done.rowcount, rows(database)) == (4, [(1, 111), (2, 121), (3, 131), (4, 141)])
    listed = "ARRAY(SELECT note FROM t LIMIT 1)"
    in_condition = f"AND (v = 1 OR note = ANY ({listed})) THEN UPDATE SET v = 0"
    in_value = f"THEN UPDATE SET v = 0, note = CASE WHEN v <> 1 THEN {listed}::text END"
    database.sql("UPDATE t SET v = 1")
    done = race_in_block(database, client, "UPDATE t SET v = 2", merge.format("t", in_condition))
    assert (done.rowcount, database.sql("SELECT DISTINCT v FROM t")) == (4, [(0,)])
    for case in ("t", in_value), ("through", in_value), ("through", in_condition):
        database.sql("UPDATE t SET v = 1")
        with pytest.raises(psycopg.errors.SerializationFailure):
            race_in_block(database, client, "UPDATE t SET v = 2", merge.format(*case))


@pytest.mark.parametrize("backend", ROW_LOCKING, ids=str)
@pytest.mark.parametrize("layout", ["keyed", "inherited"])
def test_a_value_is_not_tried_on_the_version_that_its_clause_did_not_take(opened, layout):
    database, client = opened
    database.sql(LAYOUTS[layout])
    done = race_in_block(database, client, "UPDATE t SET v = v + 5", FROM_A_SET + """
        WHEN MATCHED AND v = 10 THEN DELETE WHEN MATCHED THEN UPDATE SET v = 50 / (v - 10) + s.k
        WHEN NOT MATCHED BY SOURCE AND v = 20 THEN DELETE
        WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = 50 / (t.v - 20) + k""")
    assert (done.rowcount, rows(database)) == (2, [(1, 11), (2, 12)])


@pytest.mark.parametrize("backend", (NATIVE, *POSTGRES_PLAN), ids=str)
@pytest.mark.parametrize("source, match", [("true", "MATCHED"), ("false", "NOT MATCHED BY SOURCE")])
def test_a_subquery_has_its_value_for_each_changed_row(open_backend, backend, source, match):
    database, endpoint = open_backend(backend)
    database.sql("CREATE TABLE t AS SELECT generate_series(1, 3) AS k, 0 AS v;"
                 f"CREATE TABLE s AS SELECT k FROM t WHERE {source};"
                 "CREATE TABLE bound AS SELECT 9 AS k")
    merge = (f"MERGE INTO t USING s ON t.k = s.k WHEN {match} AND t.k < (SELECT max(k) FROM bound) "
             f"THEN UPDATE SET v = v + 1 WHEN {match} THEN DELETE")
    with endpoint.connect() as client, client.transaction():
        assert race(database, client, "UPDATE t SET v = 5", merge).rowcount == 3
    assert database.sql("SELECT * FROM t ORDER BY k") == [(1, 6), (2, 6), (3, 6)]


@pytest.mark.parametrize("version", ["9.5", "14"])
def test_of_two_source_rows_for_one_row_only_one_loses_its_match(database, proxy):
    """Native MERGE inserts that one, or gives 21000 if it comes first. Both must not go in."""
    database.sql("CREATE TABLE t (k int); INSERT INTO t VALUES (5);"
                 "CREATE TABLE s (k int); INSERT INTO s VALUES (4), (1)")
    with database.connect() as writer, proxy.connect() as client, ThreadPoolExecutor() as pool:
        client.execute("BEGIN")
        with writer.transaction():
            writer.execute("UPDATE t SET k = 4")
            merge = pool.submit(client.execute, "MERGE INTO t USING s ON t.k > s.k WHEN MATCHED "
                                "THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.k)")
            wait_until(lambda: database.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        assert merge.exception().sqlstate == "21000"
    assert database.sql("TABLE t") == [(4,)]


@pytest.mark.parametrize("version", ["9.5", "14"])
def test_a_lost_match_is_inserted_though_a_trigger_changes_how_it_is_printed(database, proxy):
    database.sql("""CREATE TABLE t (k int, at timestamptz); INSERT INTO t VALUES (1), (2);
        CREATE TABLE s AS SELECT generate_series(1, 3) AS k, now() AS at;
        CREATE FUNCTION move() RETURNS trigger LANGUAGE plpgsql AS
        $$BEGIN PERFORM set_config('timezone', 'Etc/GMT-9', true); RETURN NEW; END$$;
        CREATE TRIGGER move BEFORE UPDATE ON t FOR EACH ROW EXECUTE PROCEDURE move()""")
    merge = ("MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET at = s.at "
             "WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.at)")
    with proxy.connect() as client:
        other = "DELETE FROM t WHERE k = 1; UPDATE t SET at = NULL"
        assert race(database, client, other, merge).rowcount == 3
    assert database.sql("SELECT k FROM t WHERE at IS NOT NULL ORDER BY k") == [(1,), (2,), (3,)]
