"""What the judge cannot decide: Redshift's own clause, and which statements are rewritten."""
import psycopg
import pytest

from support.backends import POSTGRES_PLAN, WAREHOUSE_PLAN
from support.races import race


@pytest.mark.parametrize("backend", (*POSTGRES_PLAN, WAREHOUSE_PLAN), ids=str)
def test_remove_duplicates(open_backend, backend):
    database, endpoint = open_backend(backend)
    database.sql("""CREATE TABLE t (k int, v text); CREATE TABLE s (id int, label text);
                    INSERT INTO t VALUES (1, 'a'), (1, 'b'), (2, 'c'), (2, 'c'), (NULL, 'd');
                    INSERT INTO s VALUES (1, 'x'), (3, 'y'), (NULL, 'z')""")
    with endpoint.connect() as client:
        client.execute("MERGE INTO t USING s ON t.k = s.id REMOVE DUPLICATES")
        for other_shape in ("SELECT id FROM s", "SELECT *, 1 AS extra FROM s"):
            with pytest.raises(psycopg.ProgrammingError):
                client.execute(f"MERGE INTO t USING ({other_shape}) s ON k = id REMOVE DUPLICATES")
    assert database.sql("SELECT * FROM t ORDER BY k, v") == [
        (1, "x"), (2, "c"), (2, "c"), (3, "y"), (None, "d"), (None, "z")]


PLAIN = "MERGE INTO t USING (SELECT 1) s ON false WHEN NOT MATCHED THEN INSERT VALUES (1)"


@pytest.mark.parametrize("version, flags, statement, is_rewritten", [
    ("16", (), PLAIN, False),
    ("16", (), "WITH w AS (SELECT 'BY SOURCE RETURNING') " + PLAIN, False),
    ("16", (), PLAIN + " RETURNING 1", True),
    ("16", (), PLAIN + " WHEN NOT MATCHED BY SOURCE THEN DELETE", True),
    ("16", (), PLAIN.replace("MATCHED", "MATCHED BY TARGET"), True),
    ("16", (), PLAIN.replace("INTO t", "INTO v"), True),
    ("16", ("--rewrite", "always"), PLAIN, True),
    ("18", (), PLAIN.replace("INTO t", "INTO v") + " RETURNING 1", False),
])
def test_only_what_the_server_lacks_is_rewritten(database, start_proxy, flags, statement,
                                                 is_rewritten):
    database.sql("""CREATE TABLE t (k int, ran text DEFAULT current_query());
                    CREATE VIEW v AS TABLE t""")
    start_proxy(database, *flags).sql(statement)
    (ran,), = database.sql("SELECT ran FROM t")
    assert (ran != statement) == is_rewritten


@pytest.mark.parametrize("version", ["9.5", "14"])
def test_explain_shows_the_plan_that_really_runs(database, proxy):
    database.sql("CREATE TABLE t (k int)")
    plan = "\n".join(line for line, in proxy.sql(f"EXPLAIN {PLAIN}"))
    assert "Insert on t" in plan


@pytest.mark.parametrize("version, flags, trigger", [
    ("14", (), False), ("14", ("--dialect", "redshift"), False), ("9.5", (), True)])
def test_a_cast_that_could_cut_a_field_is_refused(database, start_proxy, flags, trigger):
    database.sql("CREATE TYPE tight AS (name varchar(3)); CREATE TABLE t (k int, c tight);"
                 "INSERT INTO t VALUES (1)")
    clauses = "WHEN NOT MATCHED THEN INSERT VALUES (2, ROW('abcd'))"
    if trigger:
        database.sql("CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql "
                     "AS 'BEGIN RETURN NULL; END';"
                     "CREATE TRIGGER g AFTER UPDATE ON t EXECUTE PROCEDURE f()")
        clauses = ("WHEN MATCHED AND s.k > 5 THEN UPDATE SET k = 0 "
                   "WHEN MATCHED THEN UPDATE SET c = ROW('abcd')")
    with start_proxy(database, *flags).connect() as client:
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="cuts a long string"):
            client.execute(f"MERGE INTO t USING (VALUES (1), (2)) s (k) ON t.k = s.k {clauses}")
    assert database.sql("TABLE t") == [(1, None)]


@pytest.mark.parametrize("view", [
    "CREATE VIEW t AS TABLE base",
    "CREATE TABLE top (LIKE base); ALTER TABLE base INHERIT top; CREATE VIEW t AS TABLE top",
], ids=["table", "child"])
@pytest.mark.parametrize("backend", POSTGRES_PLAN, ids=str)
def test_a_row_that_a_trigger_keeps_under_a_view_is_not_taken_for_deleted(open_backend, backend,
                                                                          view):
    database, endpoint = open_backend(backend)
    database.sql(f"""CREATE TABLE base AS SELECT 1 AS k, false AS gone; {view};
        CREATE FUNCTION soften() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN UPDATE base SET gone = true; RETURN NULL; END $$;
        CREATE TRIGGER soften BEFORE DELETE ON base FOR EACH ROW EXECUTE PROCEDURE soften()""")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="a trigger skipped"):
        endpoint.sql("MERGE INTO t USING (SELECT 1 AS k) s ON t.k = s.k "
                     "WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.k)")
    assert database.sql("TABLE base") == [(1, False)]


@pytest.mark.parametrize("backend", POSTGRES_PLAN[:2], ids=str)
@pytest.mark.parametrize("other, rows", [("UPDATE base SET v = 1", [(1, 1)]),
                                         ("DELETE FROM base", [])])
def test_a_row_of_a_view_is_never_written_without_its_source_columns(open_backend, backend, other,
                                                                     rows):
    database, endpoint = open_backend(backend)
    database.sql("CREATE TABLE base AS SELECT 1 AS k, 0 AS v; CREATE VIEW t AS TABLE base;"
                 "CREATE TABLE feed AS SELECT 1 AS k, '5'::text AS raw")
    merge = ("MERGE INTO t USING (SELECT k, raw::int AS v FROM feed) s ON t.k = s.k "
             "WHEN MATCHED AND t.v = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET v = s.v "
             "WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v)")
    with endpoint.connect() as client:
        with pytest.raises(psycopg.errors.SerializationFailure), client.transaction():
            race(database, client, other, merge)
        assert database.sql("TABLE base") == rows
        if database.server.version_num >= 100000:  # In autocommit it is tried again.
            database.sql("DELETE FROM base; INSERT INTO base VALUES (1, 0)")
            race(database, client, other, merge)
            assert database.sql("TABLE base") == [(1, 5)]


@pytest.mark.parametrize("backend", POSTGRES_PLAN, ids=str)
def test_a_view_that_picks_its_rows_by_chance_is_refused(open_backend, backend):
    database, endpoint = open_backend(backend)
    database.sql("CREATE TABLE base AS SELECT 1 AS k, 0 AS v;"
                 "CREATE VIEW t AS SELECT *, random() AS lot FROM base WHERE k > 0")
    merge = ("MERGE INTO t USING (SELECT 1 AS k) s ON t.k = s.k "
             "WHEN MATCHED THEN UPDATE SET v = v + 1")
    with endpoint.connect() as client:
        assert client.execute(merge).rowcount == 1
        database.sql("CREATE OR REPLACE VIEW t AS SELECT *, 0::float8 AS lot FROM base "
                     "WHERE random() < 2")
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="cannot merge into view"):
            client.execute(merge)
    assert database.sql("TABLE base") == [(1, 1)]


@pytest.mark.parametrize("backend", POSTGRES_PLAN, ids=str)
@pytest.mark.parametrize("view", ["SELECT k, v FROM base WHERE toss()",
                                  "SELECT CASE WHEN toss() THEN k END AS k, v FROM base"])
@pytest.mark.parametrize("source", ["(SELECT 1 AS k)", "(VALUES (1), (2))"])
def test_a_view_whose_rows_vary_gives_the_result_of_one_reading_or_none(
        open_backend, backend, view, source):
    database, endpoint = open_backend(backend)
    database.sql(f"""CREATE TABLE base AS SELECT k, 0 AS v FROM unnest(ARRAY[1, 2, 2]) k;
                     CREATE FUNCTION toss() RETURNS boolean LANGUAGE plpgsql STABLE
                       AS 'BEGIN RETURN true; END';
                     CREATE VIEW t AS {view}""")
    merge = (f"MERGE INTO t USING {source} s (k) ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = 1 "
             "WHEN NOT MATCHED THEN INSERT (v) VALUES (-s.k)")
    outcomes = set()
    with endpoint.connect() as client:
        client.execute(f"BEGIN; {merge}; ROLLBACK")
        database.sql("""CREATE OR REPLACE FUNCTION toss() RETURNS boolean LANGUAGE plpgsql
                          AS 'BEGIN RETURN random() < 0.5; END'""")
        client.execute("SELECT setseed(0.5)")
        for _ in range(100):
            database.sql("DELETE FROM base WHERE k IS NULL; UPDATE base SET v = 0")
            try:
                count = client.execute(merge).rowcount
            except psycopg.errors.SerializationFailure as error:
                assert "mark it STABLE" in error.diag.message_hint
                count = None
            changed = database.sql("SELECT k, v FROM base WHERE v <> 0")
            outcomes.add(count is None)
            assert len(changed) == (count or 0)
            for key in range(1, 2 + ("VALUES" in source)) if count is not None else ():
                assert ((key, 1) in changed) != ((None, -key) in changed)
    assert outcomes == {True, False}


@pytest.mark.parametrize("backend", POSTGRES_PLAN[1:2], ids=str)
def test_a_volatile_view_takes_a_concurrent_change_that_leaves_the_verdict(open_backend, backend):
    database, endpoint = open_backend(backend)
    database.sql("""CREATE TABLE base AS SELECT 1 AS k, 0 AS v;
                    CREATE FUNCTION one() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';
                    CREATE VIEW t AS SELECT * FROM base WHERE k = one()""")
    with endpoint.connect() as client:
        race(database, client, "UPDATE base SET v = 10",
             "MERGE INTO t USING (SELECT 1 AS k) s ON t.k = s.k "
             "WHEN MATCHED THEN UPDATE SET v = v + 1 WHEN NOT MATCHED THEN INSERT VALUES (s.k, 0)")
    assert database.sql("TABLE base") == [(1, 11)]


@pytest.mark.parametrize("backend", POSTGRES_PLAN[1:2], ids=str)
def test_a_row_under_a_volatile_on_gets_the_columns_of_its_new_clause(open_backend, backend):
    database, endpoint = open_backend(backend)
    database.sql("""CREATE TABLE t AS SELECT generate_series(1, 2) AS k, 0 AS v;
                    CREATE TABLE s AS SELECT * FROM (VALUES (1, '5'), (2, 'n/a')) s (k, raw);
                    CREATE FUNCTION same(int) RETURNS int LANGUAGE plpgsql
                      AS 'BEGIN RETURN $1; END'""")
    with endpoint.connect() as client:
        race(database, client, "UPDATE t SET v = 10 WHERE k = 1",
             "MERGE INTO t USING (SELECT k, raw::int AS n FROM s) s ON t.k = same(s.k) "
             "WHEN MATCHED AND v = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET v = v + s.n")
    assert database.sql("TABLE t") == [(1, 15)]


@pytest.mark.parametrize("backend", (POSTGRES_PLAN[1], WAREHOUSE_PLAN), ids=str)
@pytest.mark.parametrize("directive", ["", "#variable_conflict use_variable"])
def test_remove_duplicates_copies_a_column_that_has_a_variables_name(
        open_backend, backend, directive):
    database, endpoint = open_backend(backend)
    database.sql("CREATE TABLE t AS SELECT 1 AS k, 0 AS n")
    endpoint.sql(f"""DO $$ {directive}
        DECLARE n int := 333;
        BEGIN MERGE INTO t USING (SELECT 1 AS k, 5 AS n) s ON t.k = s.k REMOVE DUPLICATES;
        END $$""")
    assert database.sql("TABLE t") == [(1, 5)]


@pytest.mark.parametrize("backend", POSTGRES_PLAN[:2], ids=str)
def test_each_changed_row_is_judged_again_by_a_condition_whose_bare_name_folds_away(
        open_backend, backend):
    database, endpoint = open_backend(backend)
    database.sql("""CREATE TABLE t AS SELECT 1 AS k, generate_series(1, 2) AS v;
                    CREATE TABLE s (k int);
                    CREATE FUNCTION same(int) RETURNS int LANGUAGE plpgsql
                      AS 'BEGIN RETURN $1; END'""")
    with endpoint.connect() as client:
        done = race(database, client, "UPDATE t SET v = 3",
                    "MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN DELETE "
                    "WHEN NOT MATCHED BY SOURCE AND same(coalesce(1, k)) < 3 THEN DELETE")
    assert (done.rowcount, database.sql("TABLE t")) == (2, [])


@pytest.mark.parametrize("backend", POSTGRES_PLAN[:2], ids=str)
@pytest.mark.parametrize("target", ["t", "through"])
def test_one_row_is_inserted_if_its_match_is_lost_beside_one_that_no_clause_takes(
        open_backend, backend, target):
    database, endpoint = open_backend(backend)
    database.sql("CREATE TABLE t AS SELECT 0 AS k, generate_series(0, 1) AS v;"
                 "CREATE VIEW through AS TABLE t")
    with endpoint.connect() as client:
        race(database, client, "UPDATE t SET k = 10",
             f"MERGE INTO {target} t USING (SELECT 0 AS k) s ON t.k = s.k "
             "WHEN MATCHED AND t.v > 0 THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.k, 5)")
    assert database.sql("SELECT * FROM t ORDER BY k, v") == [(0, 5), (10, 0), (10, 1)]
