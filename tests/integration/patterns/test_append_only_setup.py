"""mergeproxy append-only setup."""
import pytest

from support.append_only import append_only, compact, set_up
from support.backends import POSTGRES_PLAN, REDSHIFT

OWN = "mergeproxy_version bigint, mergeproxy_deleted boolean"
RELATIONS = ("SELECT oid, relname, relnatts FROM pg_class "
             "WHERE relnamespace = 'public'::regnamespace ORDER BY 1")
both_kinds = pytest.mark.parametrize("backend", [POSTGRES_PLAN[0], REDSHIFT], ids=str)


@both_kinds
def test_printed_sql_makes_a_working_view_and_printing_makes_nothing(backend, open_backend):
    database, proxy = open_backend(backend)
    proxy.sql("CREATE TABLE model (k int NOT NULL, v int DEFAULT 7)")
    before = database.sql(RELATIONS)
    sql = set_up(proxy, "T", "--key", "K", "--like", "model", "--print")
    assert database.sql(RELATIONS) == before
    assert ("WITH NO SCHEMA BINDING" in sql) == (backend is REDSHIFT)
    proxy.sql(sql)
    proxy.sql("MERGE INTO t USING (SELECT 1 AS k) s ON false "
              "WHEN NOT MATCHED THEN INSERT VALUES (k)")
    assert proxy.sql("SELECT * FROM t") == [(1, 7)]
    assert set_up(proxy, "t", "--key", "k", "--like", "model") == "The view is up to date.\n"


@both_kinds
def test_names_stay_text(backend, open_backend):
    _, proxy = open_backend(backend)
    schema, key = '"my schema"', '"a,b\'; --é"'
    view = schema + '."x""; drop table y; \\"'
    proxy.sql(f"CREATE SCHEMA {schema}")
    set_up(proxy, view, "--key", f"{key} , order", "--columns",
           f'{key} int, "order" numeric(4,1), v int -- a remark')
    for _ in range(2):
        proxy.sql(f"MERGE INTO {view} t USING (SELECT 1 AS k) s ON t.{key} = s.k WHEN MATCHED THEN "
                  "UPDATE SET v = t.v + 1 WHEN NOT MATCHED THEN INSERT VALUES (1, 2, 3)")
    assert "removed: 1." in compact(proxy, view)
    assert proxy.sql(f"SELECT * FROM {view}") == [(1, 2, 4)]


def test_a_refusal_names_its_cause_and_changes_nothing(database):
    database.sql(f"""
        CREATE TABLE mine (k int, v int); CREATE VIEW my_view AS TABLE mine;
        CREATE TABLE half (k int, mergeproxy_version int, mergeproxy_deleted boolean);
        CREATE TABLE keyed (k int PRIMARY KEY, {OWN});
        CREATE TABLE numbered (k int GENERATED ALWAYS AS IDENTITY, {OWN});
        CREATE TABLE computed (k int, v int GENERATED ALWAYS AS (k) STORED);
        CREATE TABLE tied (k int, {OWN}); INSERT INTO tied VALUES (1, 1, false), (1, 1, true);
        CREATE TABLE holed (k int, {OWN}); INSERT INTO holed VALUES (1, NULL, false);
        CREATE TYPE taken AS ENUM ()""")
    set_up(database, "made", "--key", "k", "--like", "mine")
    before = database.sql(RELATIONS)
    for arguments, status, message in (
        ("mine|--key|k|--like|mine", 1, "exists and is not an append-only view"),
        ("my_view|--key|k|--like|mine", 1, "exists and is not an append-only view"),
        ("t|--key|k|--log|mine", 1, "lacks mergeproxy_version bigint and mergeproxy_deleted"),
        ("t|--key|k|--log|half", 1, "lacks mergeproxy_version bigint\n"),
        ("t|--key|k|--log|my_view", 1, "not a table"),
        ("t|--key|k|--log|keyed", 1, "unique index"),
        ("t|--key|k|--log|numbered", 1, "identity"),
        ("t|--key|k|--log|tied", 1, "same key"),
        ("t|--key|k|--log|holed", 1, "NULL"),
        ("t|--key|v|--log|made_log", 1, 'already the log of "public"."made"'),
        ("t|--key|k|--like|computed", 1, "generated"),
        ("t|--key|k|--like|numbered", 1, "identity"),
        ("t|--key|k|--like|nothing", 1, "no table"),
        ("t|--key|id|--like|mine", 1, 'no column "id"'),
        ("t|--key|k|--columns|k nosuch", 1, "nosuch"),
        ("taken|--key|k|--like|mine", 1, "already exists"),
        ("made|--key|v", 1, 'already has the key ("k")'),
        ("made|--log|tied", 1, "already has the log"),
        ("made|--columns|k int, more int", 1, 'no column "more"'),
        ("t|--like|mine", 2, "--key"),
        ("t|--key|k", 2, "--like or --columns"),
        ("t|--key|k,k|--like|mine", 2, "twice"),
        ("t|--key|k,|--like|mine", 2, "cannot read"),
        ("t|--key||--like|mine", 2, "cannot read"),
        ("t u|--key|k|--like|mine", 2, "double quotes"),
        ('"t|--key|k|--like|mine', 2, "VIEW"),
        ("t|--key|k|--like|mine|--log|t", 2, "different names"),
        ("t" * 62 + "|--key|k|--like|mine", 2, "too long"),
        ("t|--key|k|--columns|k int primary key", 2, "give --key"),
        ("t|--key|k|--columns|k int); DROP TABLE mine; --", 2, "--columns"),
    ):
        done = append_only(database, "setup", *arguments.split("|"))
        assert (done.returncode, done.stdout) == (status, ""), (arguments, done.stderr)
        assert message in done.stderr, arguments
    for view, message in (("mine", "not an append-only view"), ("nothing", "does not exist")):
        assert message in append_only(database, "compact", view).stderr
    assert database.sql(RELATIONS) == before


def test_a_users_table_is_not_taken_for_the_lock(standin):
    standin.sql("CREATE TABLE t_log_turn (player int)")
    before = standin.database.sql(RELATIONS)
    done = append_only(standin, "setup", "t", "--key", "k", "--columns", "k int")
    assert done.returncode == 1 and "t_log_turn" in done.stderr
    assert standin.database.sql(RELATIONS) == before
