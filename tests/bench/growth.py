"""Looks for plans that old servers make quadratic when their statistics mislead them."""
import math
from functools import partial

import psycopg

from bench import workloads
from bench.report import at_most, compare, interleave, timed
from support.plans import PLANS
from support.scripts import CREATE_CLERK
from support.servers import JUDGE_VERSION

FACTOR = 4
SHAPES = {"upsert": workloads.UPSERT, **workloads.SHAPES, "10 rows": workloads.FEW_ROWS}
ONE_ROW_IT_SEEMS = "(SELECT * FROM changes WHERE k % 1 = 0 AND v % 1 = 0 AND k * 0 = 0)"
# What is done to the empty tables, and the source that stands for `changes`.
STATISTICS = {
    "missing statistics": ("", "changes"),
    "stale statistics": (f"{workloads.fill_tables(5)}; ANALYZE t; ANALYZE changes; ANALYZE few;"
                         "DELETE FROM t; DELETE FROM changes; DELETE FROM few", "changes"),
    "no index, source taken for one row": ("ALTER TABLE t DROP CONSTRAINT t_pkey",
                                           ONE_ROW_IT_SEEMS),
}


def seconds(rig, database, endpoint, statistics, sql, rows):
    """Infinite if the statement runs into its timeout."""
    setup, source = STATISTICS[statistics]
    sql = sql.replace("USING changes", f"USING {source}")
    database.sql(f"DROP TABLE IF EXISTS t, changes, few, snapshot; {workloads.CREATE_TABLES};"
                 f"{setup}")
    database.sql(workloads.fill_tables(rows))
    with endpoint.connect() as client:
        client.execute(f"SET statement_timeout = '{2 if rig.quick else 10}s'")
        try:
            return timed(client.execute, sql)
        except psycopg.errors.QueryCanceled:
            return math.inf


def growth(rig):
    """Each shape on two sizes of table, one 4 times the other, with statistics that are missing or
    mislead. Linear growth gives a ratio of 4 and quadratic 16; a timeout shows as inf or nan."""
    rows = 4000 if rig.quick else 20_000
    peer = f"{rows:,} rows"
    subjects = {}
    for version in "9.5", "14":
        database = rig.database(version)
        for plan in PLANS:
            subjects[f"{version}, {plan} plan"] = database, rig.rewriter(database, plan)
    subjects[f"{JUDGE_VERSION}, native"] = (rig.database(),) * 2

    for shape, sql in SHAPES.items():
        for statistics in STATISTICS:
            for name, subject in subjects.items():
                once = partial(seconds, rig, *subject, statistics, sql)
                figures = interleave({peer: partial(once, rows),
                                      "more": partial(once, rows * FACTOR)}, 1)
                compare(f"{shape}, {statistics}, {name}", figures, peer,
                        at_most(2 * FACTOR), ours="more")


def skipped_rows(database, size):
    database.sql(f"""CREATE TABLE t (k int, v int) PARTITION BY LIST (k);
        CREATE TABLE rest PARTITION OF t DEFAULT; GRANT ALL ON t TO clerk;
        INSERT INTO t SELECT k, 0 FROM generate_series(1, {size}) k; ANALYZE t;
        CREATE TRIGGER same BEFORE UPDATE ON t FOR EACH ROW
        EXECUTE PROCEDURE suppress_redundant_updates_trigger()""")
    return ("MERGE INTO t USING (SELECT 1 AS k) s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = v "
            "WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = v")


def long_on(database, size):
    database.sql("CREATE TABLE t AS SELECT generate_series(1, 2000) AS k, 0 AS v; ANALYZE t;"
                 "GRANT ALL ON t TO clerk")
    excluded = ", ".join(map(str, range(10_000, 10_000 + size)))
    clauses = " ".join(f"WHEN MATCHED AND s.k = {n} THEN UPDATE SET v = {n}"
                       for n in range(max(1, size // 200)))
    return (f"MERGE INTO t USING generate_series(1, 2000) s (k) ON t.k = s.k "
            f"AND t.v NOT IN ({excluded}) {clauses}")


def wide_table(database, size):
    columns = ", ".join(f"c{n} int DEFAULT 1" for n in range(size))
    database.sql(f"CREATE TABLE t (k int, {columns}); GRANT ALL ON t TO clerk")
    return ("/* mergeproxy: unchanged=skip */ MERGE INTO t USING generate_series(1, 2) s (k) "
            "ON t.k = s.k WHEN MATCHED THEN UPDATE SET c0 = 2 "
            "WHEN NOT MATCHED THEN INSERT VALUES (s.k)")


def tenfold(rig):
    """Shapes that a careless plan makes quadratic, on PostgreSQL 14 at two sizes, one ten times the
    other. Linear growth gives a ratio of 10, and quadratic 100."""
    database = rig.database("14")
    database.sql(f"{CREATE_CLERK}; GRANT USAGE ON SCHEMA public TO clerk")
    proxy = rig.rewriter(database, "postgres")

    def once(make, size):
        database.sql("DROP TABLE IF EXISTS t")
        sql = make(database, size)
        with proxy.connect() as client:
            client.execute("SET ROLE clerk")
            return timed(client.execute, sql)

    rows = rig.scaled(4000)
    for size, work, make in (
            (rows, "rows that a trigger skips, with rights on the parent only", skipped_rows),
            (rows, "values in ON, and a clause for each 200", long_on),
            (150, "columns with a default", wide_table)):
        figures = interleave({"a tenth": partial(once, make, size),
                              "more": partial(once, make, size * 10)}, rig.rounds(3))
        compare(f"{size * 10:,} {work}", figures, "a tenth", at_most(20), ours="more")
