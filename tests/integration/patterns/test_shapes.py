"""Each shape of MERGE gets its cheapest plan, which the explain hint shows."""
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.backends import GREENPLUM, POSTGRES_PLAN, REDSHIFT, WAREHOUSE_PLAN
from support.common import wait_until
from support.plans import PLANS
from support.proxy import run_mergeproxy

POSTGRES = POSTGRES_PLAN[1]
EXPLAIN = "/* mergeproxy: explain */ "
WRITE = r"\b(INSERT|DELETE|UPDATE|CREATE) (?:INTO|FROM|TEMP|ONLY|t\b)"
TABLES = ("CREATE TABLE t (k int, v int); CREATE TABLE s (k int, v int);"
          "INSERT INTO t VALUES (1, 1), (2, 2); INSERT INTO s VALUES (2, 20), (3, 30)")
INSERT = " WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v)"
JOINED, UNJOINED = "MERGE INTO t USING s ON t.k = s.k", "MERGE INTO t USING s ON false"
UPSERT = JOINED + " WHEN MATCHED THEN UPDATE SET v = s.v" + INSERT
REPLACE = UNJOINED + INSERT + " WHEN NOT MATCHED BY SOURCE THEN DELETE"
# The statement, its writes, and the rows afterwards.
SHAPES = {
    "insert only": (JOINED + INSERT, ["INSERT"], [(1, 1), (2, 2), (3, 30)]),
    "delete the missing": (JOINED + " WHEN NOT MATCHED BY SOURCE THEN DELETE", ["DELETE"],
                           [(2, 2)]),
    "append": (UNJOINED + INSERT, ["INSERT"], [(1, 1), (2, 2), (2, 20), (3, 30)]),
    "replace a part": (UNJOINED + INSERT + " WHEN NOT MATCHED BY SOURCE AND t.k > 1 THEN DELETE",
                       ["DELETE", "INSERT"], [(1, 1), (2, 20), (3, 30)]),
    "replace everything": (REPLACE, ["DELETE", "INSERT"], [(2, 20), (3, 30)]),
}
every_plan = pytest.mark.parametrize("backend", [POSTGRES, WAREHOUSE_PLAN, REDSHIFT, GREENPLUM],
                                     ids=str)


def explained(client, merge, *parameters, **options):
    """The steps, without the last row, which has the reads of the catalog."""
    return [row[0] for row in client.execute(EXPLAIN + merge, parameters or None, **options)][:-1]


@every_plan
def test_simple_shapes_need_no_stage_and_on_false_no_join(backend, open_backend):
    database, proxy = open_backend(backend)
    with proxy.connect() as client:
        for name, (merge, writes, rows) in SHAPES.items():
            client.execute(f"DROP TABLE IF EXISTS t, s; {TABLES}")
            steps = "\n".join(step for step in explained(client, merge) if "1 = 0" not in step)
            found = re.findall(WRITE, steps)
            assert sorted(found) == writes, (name, steps)
            if backend is POSTGRES and "ON false" in merge:
                steps = "\n".join(row[0] for row in client.execute("EXPLAIN " + merge))
                assert not re.search(r"(Hash|Merge|Loop) (Left|Right|Full|Anti)", steps), steps
            elif "ON false" in merge:
                steps = steps.replace("EXISTS (SELECT 1 FROM pg_catalog.pg_am)", "")  # against ORCA
                assert not re.search("JOIN|EXISTS|USING", steps), (name, steps)
            client.execute(merge)
            assert database.sql("SELECT * FROM t ORDER BY k, v") == rows, name


@every_plan
def test_the_explain_hint_runs_nothing_in_any_protocol(backend, open_backend):
    database, proxy = open_backend(backend)
    with proxy.connect() as client:
        client.execute(TABLES)
        steps = explained(client, UPSERT)
        assert any("INSERT INTO t" in step for step in steps)
        for options in ({"prepare": True}, {"binary": True}):
            # The extended protocol spells the lock in another way.
            assert [step for step in explained(client, UPSERT, **options) if "LOCK" not in step] \
                == [step for step in steps if "LOCK" not in step]
        assert "$1" in "".join(explained(client, UPSERT.replace("v = s.v", "v = %s"), 5))
        assert client.info.transaction_status.name == "IDLE"
        assert database.sql("SELECT * FROM t ORDER BY k") == [(1, 1), (2, 2)]
        for step in steps:
            client.execute(step)
    assert database.sql("SELECT * FROM t ORDER BY k") == [(1, 1), (2, 20), (3, 30)]


@pytest.mark.parametrize("flags", PLANS.values(), ids=PLANS)
def test_the_explain_hint_and_rewrite_show_all_that_is_sent(private_server, start_proxy, flags):
    server = private_server("14", settings={"log_line_prefix": "entry"})
    server.sql(f"{TABLES}; CREATE VIEW lazy AS SELECT k, v + 1 AS v FROM s")
    merge = ("MERGE INTO t USING lazy s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = abs(s.v) "
             "WHEN NOT MATCHED THEN INSERT VALUES (k, v)")
    proxy = start_proxy(server, *flags)
    shown = ["\n".join(row[0] for row in proxy.sql(EXPLAIN + merge)), run_mergeproxy(
        "rewrite", "--backend", server.conninfo(), *flags, input=merge).stdout]
    with proxy.connect(options="-c log_statement=all") as client:
        client.execute(merge)
    reads = [entry.partition("*/")[2] for entry in server.log.split("\nentry")
             if re.search(r"by mergeproxy, (?!step|lock)", entry)]
    assert len(reads) >= 3
    for text in shown:
        assert [sql for sql in reads if squeezed(sql) not in squeezed(text)] == []


def squeezed(sql):
    return re.sub(r"(?m)^--|\s", "", sql)


def test_the_explain_hint_shows_the_first_try_of_a_small_merge(database, proxy):
    database.sql(TABLES)
    asides = proxy.sql(EXPLAIN + UPSERT)[-1][0]
    assert "UPDATE t" in asides.partition("Tried first")[2]
    assert all(line.startswith("--") for line in asides.splitlines())


def test_so_is_the_test_for_keeping_a_statement_prepared(private_server, start_proxy):
    server = private_server("14")
    server.sql("CREATE TABLE t (k int, v text)")
    proxy = start_proxy(server)
    merge = ("MERGE INTO t USING (VALUES (1, 'now')) s (k, v) ON t.k = s.k "
             "WHEN MATCHED THEN UPDATE SET v = 'old' WHEN NOT MATCHED THEN INSERT VALUES (k, v)")
    with proxy.connect(options="-c log_statement=all", prepare_threshold=None) as client:
        wait_until(lambda: client.execute(merge) and "may it be kept" in server.log, "the test")
    sent = server.log.partition("may it be kept */")[2].partition(";")[0]
    for shown in (proxy.sql(EXPLAIN + merge)[-1][0],
                  run_mergeproxy("rewrite", "--backend", server.conninfo(), input=merge).stdout):
        assert "pg_backend_pid" in sent and squeezed(sent) in squeezed(shown)


@pytest.mark.parametrize("version", ["18"])
def test_the_explain_hint_shows_a_native_merge_without_running_it(database, proxy):
    database.sql(TABLES)
    with proxy.connect() as client:
        assert explained(client, UPSERT) == [UPSERT]
    assert database.sql("SELECT count(*) FROM t") == [(2,)]


@pytest.mark.parametrize("backend", [POSTGRES, WAREHOUSE_PLAN, REDSHIFT], ids=str)
@pytest.mark.parametrize("merge, after", [(REPLACE, [(2, 20), (3, 30)]),
                                          (UPSERT, [(1, 1), (2, 20), (3, 30)])],
                         ids=["replace", "upsert"])
def test_a_reader_sees_the_old_table_until_the_merge_ends(backend, merge, after, open_backend):
    database, proxy = open_backend(backend)
    proxy.sql(TABLES + "; CREATE VIEW report AS SELECT * FROM t")
    # A default holds the MERGE in its last INSERT, after any DELETE and UPDATE.
    database.sql("CREATE FUNCTION gate() RETURNS int LANGUAGE sql AS "
                 "'SELECT 1 FROM pg_advisory_xact_lock(7)'; ALTER TABLE t ADD c int;"
                 "ALTER TABLE t ALTER c SET DEFAULT gate()")
    read = "SELECT * FROM report ORDER BY k"
    with ThreadPoolExecutor(1) as pool, database.connect() as gate:
        gate.execute("SELECT pg_advisory_lock(7)")
        running = pool.submit(proxy.sql, merge)
        wait_until(lambda: running.done() or gate.execute(
            "SELECT FROM pg_locks l JOIN pg_database d ON d.oid = database WHERE NOT granted "
            "AND datname = current_database()").rowcount)
        assert not running.done(), running.result()
        assert proxy.sql(read) == [(1, 1), (2, 2)]
    assert proxy.sql(read) == after


def test_on_redshift_keeping_a_value_writes_nothing_to_matched_rows(standin, standin_proxy):
    standin.sql(TABLES)
    read = "SELECT k, xmin::text, ctid FROM t WHERE k < 3 ORDER BY k"
    before = standin.database.sql(read)
    with standin_proxy.connect() as client:
        assert client.execute(UPSERT.replace("v = s.v", "v = t.v")).rowcount == 2
    assert standin.database.sql(read) == before
    assert standin.sql("SELECT * FROM t ORDER BY k") == [(1, 1), (2, 2), (3, 30)]
