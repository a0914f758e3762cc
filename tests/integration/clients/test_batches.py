"""Executions of one MERGE that run as a group. PostgreSQL 18, which runs them in order, judges."""
import contextlib
import functools
import struct

import pytest

from admin import Admin
from batches.drivers import DRIVERS
from batches.judge import Trial, lines_of, plan_and_product
from batching import (COUNT, DELETE, INSERT, MANY_ROWS, ROWS, SET_U, SIZE, SOURCE, TABLE, UPDATE,
                      batch, executions, merge, trigger)
from differential.plans import PLANS as BACKENDS
from support.backends import CLUSTERS
from support.common import unique_name, wait_until
from support.pgbouncer import Bystander, PgBouncer, lasting_temp_tables
from support.pgwire import (FLUSH, INT2, INT4, INT8, SYNC, Client, bind, describe_portal,
                            execute, parse, query, run)


def case(name, sql=merge(), more="", rows=ROWS, table=TABLE):
    return pytest.param(f"{table}; {more}", sql, rows, id=name)


def keyed_by(name, type_, spellings, before="", cast=None):
    source = f"(SELECT CAST($1 AS {cast or type_}) AS k, CAST($2 AS int) AS v) AS s"
    return case(name, merge(source=source), table=f"{before}; CREATE TABLE t (k {type_}, v int)",
                rows=[(spellings[n // 60].format(n % 60), n) for n in range(COUNT)])


PARTITIONED = """CREATE TABLE t (k int PRIMARY KEY, v int, u int) PARTITION BY RANGE (k);
    CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (50);
    CREATE TABLE high PARTITION OF t DEFAULT"""
SIZE_OF = "CREATE FUNCTION {} LANGUAGE sql STABLE AS 'SELECT {} FROM t'"
AWKWARD = ['"', "\\", "{a,b}", "NULL", "", " a ", "é\\\"", "'", "\n", None]
EARLY = f"{SIZE}; CREATE DOMAIN early AS int CHECK (size() < 90)"


GROUPED = [
    case("repeated keys"),
    case("a delete and then an insert", merge(DELETE, UPDATE, INSERT)),
    case("returning", merge(DELETE, UPDATE, INSERT) + " RETURNING merge_action(), old.v, *, $2"),
    case("parameters in the clauses", merge(
        "WHEN MATCHED THEN UPDATE SET v = t.v + $2 WHEN NOT MATCHED THEN INSERT (k, v) "
        "VALUES ($3, $2)", source="(SELECT 1) AS s", on="t.k = $1"),
         rows=[(*r, r[0]) for r in ROWS]),
    case("a constant in ON", merge(source=SOURCE.replace(" v)", " v, 0 AS u)"),
                                   on="t.k = s.k AND t.v >= 0 AND t.u = s.u"),
         table="CREATE TABLE t (k int, v int, u int DEFAULT 0)"),
    case("null keys", table="CREATE TABLE t (k int, v int)", rows=[(None, 1), *ROWS[:40]] * 3),
    case("null-safe keys", merge(on="t.k IS NOT DISTINCT FROM s.k"),
         table="CREATE TABLE t (k int, v int)", rows=[(None, 1), *ROWS[:40]] * 3),
    case("a key that matches twice", table="CREATE TABLE t AS SELECT n % 50 AS k, n AS v "
                                           "FROM generate_series(1, 100) n"),
    case("the key set to itself", merge("WHEN MATCHED THEN UPDATE SET k = s.k, v = s.v", INSERT)),
    case("skipping unchanged rows", "/* mergeproxy: unchanged=skip */" + merge(
        "WHEN MATCHED THEN UPDATE SET v = s.v", INSERT), rows=[(k, k % 2) for k, _ in ROWS]),
    case("names like the proxy's", merge().replace(" k,", " k, 1 AS mp__n,"),
         "ALTER TABLE t ADD mp1__p1 int"),
    case("arrays and json", merge(
        "WHEN MATCHED THEN UPDATE SET a = t.a || s.a, j = jsonb_build_object('a', s.a)",
        source="(VALUES ($1::int, $2::int[])) s (k, a)"), "ALTER TABLE t ADD a int[], ADD j jsonb",
        [(k, f"{{{v},NULL}}") for k, v in ROWS]),
    case("a steady default", more="ALTER TABLE t ALTER u SET DEFAULT length(current_schema())"),
    case("an unused sequence", merge(UPDATE), "ALTER TABLE t ADD id serial"),
    case("a unique column that is not changed", more="ALTER TABLE t ADD UNIQUE (u)"),
    case("foreign keys to and from other tables", merge(DELETE, UPDATE, INSERT),
         "CREATE TABLE up AS SELECT u FROM t; ALTER TABLE up ADD UNIQUE (u);"
         "ALTER TABLE t ADD FOREIGN KEY (u) REFERENCES up (u);"
         "CREATE TABLE down (k int REFERENCES t)"),
    case("partitions", table=PARTITIONED),
    case("conditions on the target", merge(
        "WHEN MATCHED AND t.k % 5 = 0 THEN DO NOTHING WHEN MATCHED AND t.v > s.v % 9 THEN DELETE",
        UPDATE, "WHEN NOT MATCHED AND s.k % 2 = 0 THEN INSERT VALUES (s.k, DEFAULT, s.v)",
        "WHEN NOT MATCHED AND s.k % 3 = 0 THEN INSERT (k) VALUES (s.k)")),
    case("strings that an array must quote", merge(
        "WHEN MATCHED THEN UPDATE SET w = $2 WHEN NOT MATCHED THEN INSERT (k, w) VALUES ($1, $2)",
        source="(SELECT 1) AS s", on="t.k = $1"), table="CREATE TABLE t (k text UNIQUE, w text)",
        rows=[(f"{AWKWARD[n % 9] or ''}{n % 50}", AWKWARD[n % 10]) for n in range(COUNT)]),
    case("functions that read the target, out of the statement's reach", more=f"""{SIZE};
        CREATE DOMAIN early AS int CHECK (size() < 90); CREATE TABLE other (e early);
        CREATE TYPE mood AS ENUM ('sad'); {SIZE_OF.format("m(mood) RETURNS int", "1")};
        {SIZE_OF.format("same(mood, mood) RETURNS bool", "true")};
        {SIZE_OF.format("plus(int, int) RETURNS int", "1")};
        CREATE CAST (mood AS int) WITH FUNCTION m(mood) AS IMPLICIT;
        CREATE OPERATOR = (LEFTARG = mood, RIGHTARG = mood, PROCEDURE = same);
        CREATE OPERATOR <+> (LEFTARG = int, RIGHTARG = int, PROCEDURE = plus)"""),
    keyed_by("integers", "int UNIQUE", ["{}", "0{}"], cast="bigint"),
    keyed_by("integers with a sign", "int UNIQUE", ["{}", "+{}"], cast="int"),
    keyed_by("uuids", "uuid UNIQUE", ["abcdef00-0000-0000-0000-{:012}", "ABCDEF{:026}"],
             cast="uuid"),
    keyed_by("strings that a cast cuts", "text UNIQUE", ["{:03}a", "{:03}b"], cast="varchar(3)"),
    keyed_by("numerics", "numeric", ["{}", "{}.00"]),
    keyed_by("padded strings", "char(5)", ["{}", "{} "]),
    keyed_by("citext", "citext", ["k{}", "K{}"], "CREATE EXTENSION citext"),
]
ONE_BY_ONE = [
    case("a trigger", more=trigger("t")),
    case("a trigger on a partition", more=trigger("high"), table=PARTITIONED),
    case("row-level security", more="ALTER TABLE t ENABLE ROW LEVEL SECURITY"),
    case("a cascade", merge(DELETE, UPDATE),
         "CREATE TABLE down (k int REFERENCES t ON DELETE CASCADE)"),
    case("a sequence", more="ALTER TABLE t ADD id serial"),
    case("an identity", more="ALTER TABLE t ADD id int GENERATED ALWAYS AS IDENTITY"),
    case("a function that reads the target",
         merge("WHEN NOT MATCHED THEN INSERT VALUES (s.k, size())"), SIZE),
    case("such a function, written as a column",
         merge("WHEN MATCHED THEN UPDATE SET u = t.size", INSERT),
         SIZE_OF.format("size(t) RETURNS bigint", "count(*)")),
    case("a cast that reads the target, in an assignment",
         merge("WHEN NOT MATCHED THEN INSERT VALUES (s.k, current_date + s.v)"),
         SIZE_OF.format("size(date) RETURNS int", "count(*)::int")
         + "; CREATE CAST (date AS int) WITH FUNCTION size(date) AS ASSIGNMENT"),
    case("an operator that reads the target, behind LIKE",
         merge("WHEN NOT MATCHED AND s.k LIKE s.v THEN INSERT VALUES (s.k, s.v)"),
         SIZE_OF.format("has_room(int, int) RETURNS bool", "count(*) < 90")
         + "; CREATE OPERATOR ~~ (LEFTARG = int, RIGHTARG = int, PROCEDURE = has_room)"),
    case("a cast to a domain that reads the target",
         merge("WHEN NOT MATCHED THEN INSERT VALUES (s.k, CAST(s.v AS early))"),
         EARLY),
    case("such a domain, deep in a column's type",
         merge("WHEN NOT MATCHED THEN INSERT (k, p) VALUES (s.k, ARRAY[ROW(s.v)::pair])"),
         f"{EARLY}; CREATE DOMAIN inside AS early; CREATE TYPE pair AS (e inside);"
         "ALTER TABLE t ADD p pair[]"),
    case("such a domain, as a function's argument",
         merge("WHEN NOT MATCHED THEN INSERT VALUES (s.k, same(s.v))"),
         f"{EARLY}; CREATE FUNCTION same(early) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 1'"),
    case("an operator that reads the target, in a check", more=SIZE_OF.format(
        "has_room(int, int) RETURNS bool", "count(*) < 90") + "; CREATE OPERATOR <<< (LEFTARG = "
        "int, RIGHTARG = int, PROCEDURE = has_room); ALTER TABLE t ADD CHECK (k <<< k)"),
    case("a cast that reads the target, to a column's type",
         merge("WHEN NOT MATCHED THEN INSERT (k, m) VALUES (s.k, s.v)"),
         "CREATE TYPE mood AS ENUM ('sad', 'glad'); ALTER TABLE t ADD m mood;" + SIZE_OF.format(
             "m(int) RETURNS mood", "CASE WHEN count(*) < 90 THEN mood ''sad'' END")
         + "; CREATE CAST (int AS mood) WITH FUNCTION m(int) AS ASSIGNMENT"),
    case("a default that reads the target",
         more=f"{SIZE}; ALTER TABLE t ALTER u SET DEFAULT size()"),
    case("a check that reads the target", more=f"{SIZE}; ALTER TABLE t ADD CHECK (size() < 90)"),
    case("an = of the user's own", merge(source=SOURCE.replace("$1 AS int", "$1 AS varchar")),
         "CREATE FUNCTION alike(varchar, varchar) RETURNS bool LANGUAGE sql IMMUTABLE AS "
         "'SELECT lower($1) = lower($2)';"
         "CREATE OPERATOR = (LEFTARG = varchar, RIGHTARG = varchar, PROCEDURE = alike)",
         [(f"{'aA'[n % 2]}{n // 2}", n) for n in range(COUNT)],
         "CREATE TABLE t (k varchar(9) PRIMARY KEY, v int)"),
    case("a subquery", merge("WHEN MATCHED THEN UPDATE SET v = (SELECT max(v) + 1 FROM t AS o)")),
    case("a source of several rows", merge(source=SOURCE.replace(
        "CAST($1 AS int)", "generate_series($1::int, $1 + 1)"))),
    case("a changed key", merge("WHEN MATCHED THEN UPDATE SET k = t.k + 1"),
         table="CREATE TABLE t AS SELECT 5 AS k"),
    case("an insert of another key",
         merge(UPDATE, "WHEN NOT MATCHED THEN INSERT VALUES (s.k + 1, 0)"),
         table="CREATE TABLE t (k int, v int)"),
    case("a key that is rounded", merge(source=SOURCE.replace("$1 AS int", "$1 AS numeric")),
         table="CREATE TABLE t (k int, v int)", rows=[(n / 2, n) for n in range(COUNT)]),
    case("a unique value that is freed too late", merge(SET_U), "ALTER TABLE t ADD UNIQUE (u)",
         [(n, 100 + n if n != 40 else 50) for n in range(1, 61)]),
    case("a key into the table itself", merge("WHEN NOT MATCHED THEN INSERT VALUES (s.k, 0, s.v)"),
         "ALTER TABLE t ADD FOREIGN KEY (u) REFERENCES t",
         [(n, 1 if n != 140 else 150) for n in range(100, 200)]),
    case("by source", merge(UPDATE, "WHEN NOT MATCHED BY SOURCE THEN UPDATE SET u = t.u + 1")),
    case("the whole source row", merge("WHEN MATCHED THEN UPDATE SET v = length(s::text)")),
    case("one key throughout", rows=[(1, n % 2) for n in range(20)] * 3,
         sql=merge("WHEN MATCHED THEN UPDATE SET v = t.v + s.v")),
]


@pytest.mark.parametrize("tables, sql, rows", GROUPED)
def test_a_batch_runs_in_groups(pair, tables, sql, rows):
    pair.create(tables)
    replies = pair.agree(*batch(sql, rows))
    assert all(reply.kind != "E" for reply in replies)
    assert pair.grouped >= len(rows) / 2


@pytest.mark.parametrize("tables, sql, rows", ONE_BY_ONE)
def test_a_batch_whose_order_could_show_runs_one_by_one(pair, tables, sql, rows):
    pair.create(tables)
    pair.agree(*batch(sql, rows))
    assert pair.grouped == 0


@pytest.mark.parametrize("version", ["18"])
def test_keys_are_equal_by_their_columns_collation(pair):
    if not pair.judge.sql("SELECT 1 FROM pg_collation WHERE collname = 'en-x-icu'"):
        pytest.skip("this build has no ICU")
    tables, sql, rows = keyed_by(
        "", "text COLLATE loose", ["k{}", "K{}"], "CREATE COLLATION loose (provider = icu, "
        "locale = '@colStrength=secondary', deterministic = false)", "text").values
    test_a_batch_runs_in_groups(pair, tables, sql, rows)


@pytest.mark.parametrize("plan", ["postgres"])
@pytest.mark.parametrize("clauses", [
    (UPDATE, INSERT), (DELETE, UPDATE, INSERT),
    ("WHEN MATCHED AND t.v > 500 THEN DELETE", UPDATE, INSERT),
    ("WHEN MATCHED AND t.v < 500 THEN DELETE", UPDATE)], ids=len)
@pytest.mark.parametrize("other", ["UPDATE t SET v = 1000",
                                   "UPDATE t SET k = 1000", "DELETE FROM t"])
def test_a_row_that_is_changed_while_its_group_runs(pair, database, clauses, other):
    """The group stops at row 30, after its snapshot and before it comes to row 45."""
    pair.create(f"{TABLE}; CREATE TABLE go (); CREATE FUNCTION has_gone() RETURNS bool "
                "LANGUAGE sql VOLATILE AS 'SELECT EXISTS (TABLE go)';"
                "CREATE FUNCTION pause(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN WHILE "
                "$1 = 30 AND NOT has_gone() LOOP PERFORM pg_sleep(0.01); END LOOP; RETURN $1; END'")
    messages = batch(merge(*clauses, source=SOURCE.replace("CAST($2 AS int)", "pause($2)")),
                     ROWS[:60])
    pair.client.send(*messages)
    wait_until(lambda: database.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' "
                                    f"AND pid = {pair.client.pid}"), "the group to run")
    pair.create(f"{other} WHERE k = 45; INSERT INTO go DEFAULT VALUES")
    assert lines_of(pair.client.read_until("Z")) == lines_of(pair.native.exchange(messages, "Z"))
    pair.agree()


@pytest.mark.parametrize("value", [-1, "x"], ids=["in its row", "in its Bind"])
@pytest.mark.parametrize("lead_in", [[], [query("BEGIN; SAVEPOINT own")]],
                         ids=["alone", "in a block"])
def test_an_error_comes_at_its_own_execute(pair, lead_in, value):
    pair.create(TABLE)
    pair.agree(*lead_in, *batch(rows=[*ROWS[:90], (500, value), *ROWS[90:]]))
    if lead_in:
        pair.agree(query("ROLLBACK TO own"))
    pair.agree(*batch(), query("COMMIT; SELECT name FROM pg_prepared_statements"))
    assert pair.grouped >= COUNT - 1


@pytest.mark.parametrize("after", [
    run("SELECT 1 / 0"), run("BEGIN"), run("SELECT sum(v) FROM t"), [describe_portal()],
    run("SELECT current_setting('lock_timeout')"),
], ids=["an error", "BEGIN", "a read", "Describe", "lock_timeout"])
def test_the_rest_of_the_batch_shares_its_transaction(pair, after):
    pair.create(TABLE)
    pair.agree(query("SET lock_timeout = '7s'"), *batch()[:-1], *after, SYNC)
    assert pair.grouped > 0


def test_a_deferred_check_fails_at_the_sync(pair):
    pair.create(TABLE + "; CREATE TABLE up (u int UNIQUE); UPDATE t SET u = NULL;"
                "ALTER TABLE t ADD FOREIGN KEY (u) REFERENCES up (u) INITIALLY DEFERRED")
    pair.agree(*batch(merge(SET_U)))
    assert pair.grouped > 0


def test_formats_and_types_may_differ_from_row_to_row(pair):
    pair.create(TABLE)
    codes = {INT2: "!h", INT4: "!i", INT8: "!q"}
    sql = merge() + " RETURNING t.k, t.v"
    messages = [parse(sql, f"put_{oid}", (INT4, oid)) for oid in (0, *codes)]
    for (key, value), oid in zip(MANY_ROWS, [0, *codes] * COUNT):
        messages += [bind(key, struct.pack(codes[oid], value) if oid else None, formats=(0, 1),
                          statement=f"put_{oid}", results=(1, 0)), describe_portal(), execute()]
    pair.agree(*messages, SYNC)
    assert pair.grouped >= COUNT / 2


def test_a_type_that_shows_is_kept(pair):
    """The smallint overflows, and the others do not."""
    pair.create(TABLE)
    sql = merge("WHEN MATCHED THEN UPDATE SET v = $2 * CASE WHEN t.k > 0 THEN $2 END",
                source="(SELECT $1::int AS k) AS s")
    pair.agree(parse(sql, "wide", (0, INT4)), parse(sql, "narrow", (0, INT2)),
               *executions(MANY_ROWS, statement="wide"),
               *executions([(1, 300)], statement="narrow"),
               *executions(MANY_ROWS, statement="wide"), SYNC)
    assert pair.grouped > 0


def test_a_limit_on_rows_still_suspends_each_portal(pair):
    pair.create(TABLE)
    pair.agree(*(message for row in ROWS[:50] for message in (
        parse(merge() + " RETURNING t.v"), bind(*row), execute(limit=1))), SYNC)


def test_the_proxy_does_not_wait_for_the_rest_of_a_batch(pair):
    pair.create(TABLE)
    pair.client.exchange([*batch()[:-1], FLUSH], "C" * COUNT)
    assert pair.grouped > 0


def wait_for_lock(database, client):
    wait_until(lambda: database.sql(
        "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND "
        f"pid = {client.pid} AND clock_timestamp() - state_change > '0.2 s'"), "the batch to wait")


@pytest.mark.parametrize("plan", ["postgres"])
def test_sorted_batches_do_not_deadlock(pair, database):
    """A group deletes before it updates, and so would lock row 56 before row 45."""
    pair.create(TABLE)
    with Client(database) as other:
        other.sql("BEGIN; UPDATE t SET v = 1000 WHERE k = 45")
        pair.client.send(*batch(merge(DELETE, UPDATE), ROWS[:60]))
        wait_for_lock(database, pair.client)
        other.sql("SELECT FROM t WHERE k = 56 FOR UPDATE NOWAIT; COMMIT")
    assert len(pair.client.result().tags) == 60
    assert database.sql("SELECT v FROM t WHERE k = 45") == [(2045,)]


def slow_table(seconds):
    return (f"{TABLE}; CREATE FUNCTION slow(int) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS "
            f"'BEGIN PERFORM pg_sleep({seconds}); RETURN true; END';"
            "ALTER TABLE t ADD CHECK (slow(k)) NOT VALID")


def test_a_cancel_ends_the_batch(pair, database):
    pair.create(slow_table("CASE WHEN $1 = 50 THEN 60 ELSE 0 END"))
    pair.client.send(*batch())
    wait_until(lambda: database.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep' "
                                    f"AND pid = {pair.client.pid}"), "the group to run")
    pair.client.cancel()
    errors = [reply.fields()["C"] for reply in pair.client.read_until("Z") if reply.kind == "E"]
    assert (errors, pair.client.status) == (["57014"], "I")
    assert pair.client.value("SELECT sum(v) FROM t") == "0"


def test_statement_timeout_is_for_each_execution(pair):
    pair.create(slow_table(0.03))
    pair.client.sql("SET statement_timeout = '1s'")
    pair.client.send(*batch(rows=ROWS[:45]))
    assert pair.client.result().tags == ["MERGE 1"] * 45


def test_grouping_can_be_turned_off(start_pair):
    pair = start_pair("never")
    pair.create(TABLE)
    pair.agree(*batch())
    assert pair.grouped == 0


def test_each_execution_is_logged(pair):
    pair.create(TABLE)
    pair.agree(*batch())
    pair.admin.proxy.wait_for_log(" group=")
    metrics = pair.admin.metrics()
    for action, count in ("inserted", 40), ("updated", 80):
        assert sum(value for name, value in metrics.items() if action in name) == count


def test_behind_a_pooler(start_pair, database, cleanup):
    pooler = cleanup.enter_context(PgBouncer(database, "transaction", pool_size=2))
    pair, bystander = start_pair(backend=pooler), Bystander(pooler)
    cleanup.enter_context(bystander.client)
    pair.create(TABLE)
    for mark, rows in enumerate([ROWS, [*ROWS, (500, -1), *ROWS], ROWS]):
        pair.agree(*batch(rows=rows))
        bystander.check(mark)
    assert pair.grouped > COUNT
    assert lasting_temp_tables(database) == []


@pytest.mark.parametrize("name", DRIVERS)
def test_driver(pair, name):
    pair.create(TABLE)
    sql = merge("WHEN MATCHED THEN UPDATE SET v = COALESCE(t.v, 5) + s.v", INSERT)
    rows = [(n % 700, None if n % 11 == 0 else n * 50) for n in range(1000)]
    with contextlib.closing(DRIVERS[name]()) as driver:
        for endpoint in pair.admin.proxy, pair.judge:
            driver.send(endpoint, sql.replace("$1", "{}").replace("$2", "{}"), rows)
    pair.agree()
    # psycopg sends each row as soon as it has it, and PostgreSQL may well keep up.
    assert pair.grouped > 0 or name == "psycopg 3"


RANDOM = {"9.5": 25, "14": 25, "16-always": 15, "14-redshift": 25, "greenplum6": 6, "redshift": 6,
          **{backend.name: 25 for backend in CLUSTERS}}


@pytest.mark.parametrize("name", RANDOM)
def test_random_batches_agree_with_native(name, judge, new_database, start_proxy, cleanup):
    backend, _ = BACKENDS[name]
    database = (cleanup.enter_context(backend.cluster.database()) if backend.cluster
                else new_database(backend.version))
    behind = cleanup.enter_context(backend.front(database)) if backend.front else database
    admin = Admin(start_proxy, behind, *backend.flags, "--grouping", "always")
    with Trial(judge, database, admin.proxy, *plan_and_product(backend),
               is_real=bool(backend.cluster),
               user=unique_name("loader") if name == "redshift" else None) as trial:
        for report in filter(None, map(functools.partial(trial.difference, name),
                                       range(RANDOM[name]))):
            pytest.fail(report, pytrace=False)
    assert admin.metrics()["merges_grouped_total"] > 0
