"""The plans that servers choose when their statistics mislead them. Work is counted, not timed."""
import json

import pytest

from support.races import race
from support.scripts import CREATE_CLERK

UPDATE = "WHEN MATCHED THEN UPDATE SET v = s.v "
INSERT = "WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v)"
# The statistics are from before the second batch, so it is taken to be one row.
TABLES = """
    CREATE TABLE t AS SELECT k, k AS v FROM generate_series(1, 3000) k; ANALYZE t;
    CREATE TABLE batches AS SELECT -k AS k, k AS v, 1 AS batch FROM generate_series(1, 1000) k;
    ANALYZE batches;
    INSERT INTO batches SELECT 20 * k, k, 2 FROM generate_series(1, 300) k;
    CREATE VIEW of_t AS TABLE t"""
USING = "x USING (SELECT * FROM batches WHERE batch = 2) s ON x.k = s.k "


def nodes(plan):
    yield plan
    for child in plan.get("Plans", ()):
        yield from nodes(child)


def explain(client, statement):
    (answer,), = client.execute(f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}")
    return list(nodes((json.loads(answer) if isinstance(answer, str) else answer)[0]["Plan"]))


@pytest.mark.parametrize("version", ["9.5", "14"])
@pytest.mark.parametrize("target", ["t", "of_t"])
def test_a_source_taken_for_one_row_is_not_tried_on_every_row(database, proxy, target):
    database.sql(TABLES)
    with proxy.connect() as client:
        for clauses in [UPDATE + INSERT, INSERT] if target == "t" else [UPDATE + INSERT]:
            found = explain(client, f"MERGE INTO {target} {USING} {clauses}")
            wasted = sum(node.get("Rows Removed by Join Filter", 0) * node["Actual Loops"]
                         for node in found)
            assert wasted < 3000, clauses


def test_one_row_is_written_without_a_look_at_other_partitions(database, proxy):
    database.sql("CREATE TABLE t (k int PRIMARY KEY, v int) PARTITION BY LIST (k);" + ";".join(
        f"CREATE TABLE t{k} PARTITION OF t FOR VALUES IN ({k})" for k in range(4)))
    with proxy.connect() as client:
        found = explain(client, "MERGE INTO t USING (VALUES (2, 0)) s (k, v) ON t.k = s.k "
                                f"WHEN MATCHED AND t.v <> s.v THEN UPDATE SET v = s.v {INSERT}")
    written = {table["Relation Name"] for node in found for table in node.get("Target Tables", ())}
    assert written == {"t2"}


class TestJit:
    """The system's server is the one that is built with it."""

    MERGE = f"MERGE INTO t {USING} {UPDATE} {INSERT}"

    @pytest.fixture
    def client(self, servers, start_proxy, cleanup):
        database = cleanup.enter_context(servers.shared("system").database())
        database.sql(TABLES)
        client = cleanup.enter_context(start_proxy(database).connect())
        client.execute("SET jit = on; SET jit_above_cost = 1")
        return client

    @pytest.mark.parametrize("way", ["simple", "prepared", "EXECUTE"])
    def test_the_plan_is_not_compiled_and_the_setting_stays(self, client, way):
        client.execute(f"PREPARE put AS {self.MERGE}")
        client.execute("LOAD 'auto_explain'; SET auto_explain.log_level = notice")
        plans = []
        client.add_notice_handler(lambda notice: plans.append(notice.message_primary))
        with client.transaction():
            client.execute("SET LOCAL auto_explain.log_min_duration = 0")
            done = client.execute("EXECUTE put" if way == "EXECUTE" else self.MERGE,
                                  prepare=way == "prepared")
            assert done.statusmessage == "MERGE 300"
            assert [plan for plan in plans if "Update on t" in plan and "JIT:" not in plan]
            client.execute("SELECT sum(k) FROM t")
            assert "JIT:" in plans[-1]
            client.execute("SET LOCAL jit = off")
            client.execute(self.MERGE, prepare=way == "prepared")
            assert client.execute("SHOW jit").fetchall() == [("off",)]
        assert client.execute("SHOW jit").fetchall() == [("on",)]


@pytest.mark.parametrize("rows", [2000, 8000])
@pytest.mark.parametrize("cause", ["a trigger", "another writer"])
def test_rows_passed_over_are_followed_in_one_scan_with_rights_on_the_parent_only(
        database, proxy, cause, rows):
    database.sql(f"""{CREATE_CLERK}; CREATE TABLE t (k int, v int) PARTITION BY LIST (k);
        CREATE TABLE rest PARTITION OF t DEFAULT; GRANT ALL ON t TO clerk;
        INSERT INTO t SELECT k, 0 FROM generate_series(1, {rows}) k; ANALYZE t""")
    statement = ("EXPLAIN (ANALYZE, FORMAT JSON) MERGE INTO t USING (SELECT 1 AS k) s ON t.k = s.k "
                 "WHEN MATCHED THEN UPDATE SET v = v "
                 "WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = v")
    with proxy.connect() as client:
        client.execute("SET jit = off; SET ROLE clerk")
        if cause == "a trigger":
            database.sql("CREATE TRIGGER same BEFORE UPDATE ON t FOR EACH ROW "
                         "EXECUTE PROCEDURE suppress_redundant_updates_trigger()")
            done = client.execute(statement)
        else:
            done = race(database, client, "UPDATE t SET v = 1", statement)
        found = nodes(done.fetchone()[0][0]["Plan"])
    tried = sum((node["Actual Rows"] + node.get("Rows Removed by Filter", 0)
                 + node.get("Rows Removed by Join Filter", 0)) * node["Actual Loops"]
                for node in found)
    assert tried < 100 * rows


@pytest.mark.parametrize("target", ["t", "of_t"])
def test_a_long_on_is_not_copied_for_each_clause(database, proxy, target):
    database.sql(f"{TABLES}; DELETE FROM t WHERE k > 2000; CREATE INDEX ON t (k); ANALYZE")
    excluded = ", ".join(map(str, range(10_000, 30_000)))
    clauses = " ".join(f"WHEN MATCHED AND s.v = {n} THEN UPDATE SET v = -{n}" for n in range(100))
    statement = f"MERGE INTO {target} {USING} AND x.v NOT IN ({excluded}) {clauses}"
    with proxy.connect() as client:
        client.execute("SET statement_timeout = '30s'")
        sent = client.execute(f"/* mergeproxy: explain */ {statement}").fetchall()
        assert sum(len(step) for step, in sent) < 4 * len(statement)
        assert client.execute(statement).rowcount == 99
    assert database.sql("SELECT count(*) FROM t WHERE v = -k / 20") == [(99,)]


def test_long_conditions_are_not_repeated_for_each_column_of_a_wide_source(database, proxy):
    database.sql(TABLES)
    columns = ", ".join(f"v + {n} AS c{n}" for n in range(1500))
    deletes = " ".join(
        f"WHEN MATCHED AND {' AND '.join(f's.c{n} IN (-{clause}, 0)' for n in range(60))} "
        "THEN DELETE" for clause in range(15))
    widest = ", ".join(f"s.c{n}" for n in range(1500))
    statement = (f"MERGE INTO of_t x USING (SELECT k, {columns} FROM batches) s ON x.k = s.k "
                 f"{deletes} WHEN MATCHED THEN UPDATE SET v = greatest({widest})")
    sent = proxy.sql(f"/* mergeproxy: explain */ {statement}")[0][0]
    assert len(sent) < 30 * len(statement)
