"""Small MERGEs of every shape against native, where the server's planning is most of the cost."""
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from time import perf_counter

from bench.report import OURS, at_most, compare, interleave
from bench.rig import pgbench
from support.common import wait_until

KEYS, PARTITIONS = 300_000, 64
INSERT = "WHEN NOT MATCHED THEN INSERT (k, v) VALUES (s.k, s.v)"
UPSERT = f"WHEN MATCHED THEN UPDATE SET v = s.v {INSERT}"
CLAUSES = {
    "upsert": UPSERT,
    "three clauses on the source": f"WHEN MATCHED AND s.v < 0 THEN DELETE {UPSERT}",
    "if changed": f"WHEN MATCHED AND t.v <> s.v THEN UPDATE SET v = s.v {INSERT}",
    "three clauses on the target": f"WHEN MATCHED AND t.v + s.v < 0 THEN DELETE {UPSERT}",
}
TARGETS = {"table": "plain", "view": "through", "partitions": "parts"}
# pgbench's mode, and what goes around the MERGE. A text that never repeats is never kept prepared.
WAYS = {
    "simple": ("simple", "{}"),
    "simple, never repeated": ("simple", "/* :k */ {}"),
    "unnamed": ("extended", "{}"),
    "prepared": ("prepared", "{}"),
    "unnamed, in a block": ("extended", "BEGIN;\n{}COMMIT;\n"),
    "prepared, in a block": ("prepared", "BEGIN;\n{}COMMIT;\n"),
}
USUAL_CLAUSES, USUAL_WAYS = ["three clauses on the source"], ["unnamed", "prepared"]


def values(rows):
    listed = ", ".join(f"(:k::int + {row}, :v::int)" for row in range(rows))
    if rows > 10:  # pgbench has a parameter for each mention, and only so many
        listed = ", ".join(f"({row})" for row in range(rows))
        return f"(SELECT :k::int + n AS k, :v::int AS v FROM (VALUES {listed}) r (n)) s"
    return f"(VALUES {listed}) s (k, v)"


SOURCES = {"1 row": values(1), "10 rows": values(10), "1,000 rows": values(1000),
           "a table of 100": "(SELECT :k::int + n AS k, :v::int AS v FROM hundred) s"}
CELLS = [*product(["1 row"], CLAUSES, ["table"], WAYS),
         *product(["1 row"], USUAL_CLAUSES, ["view", "partitions"], USUAL_WAYS),
         *product(["10 rows"], ["upsert", *USUAL_CLAUSES], ["table"], WAYS),
         *product(["10 rows"], USUAL_CLAUSES, ["view", "partitions"], USUAL_WAYS),
         *product(["a table of 100", "1,000 rows"], USUAL_CLAUSES, ["table", "view"], USUAL_WAYS)]


def make_tables(database):
    database.sql(f"""
        CREATE TABLE plain (k int PRIMARY KEY, v int);
        INSERT INTO plain SELECT k, 0 FROM generate_series(1, {KEYS}) k;
        CREATE VIEW through AS TABLE plain;
        CREATE TABLE hundred AS SELECT generate_series(1, 100) AS n;
        CREATE TABLE parts (k int PRIMARY KEY, v int) PARTITION BY HASH (k)""")
    for part in range(PARTITIONS):
        database.sql(f"CREATE TABLE part_{part} PARTITION OF parts "
                     f"FOR VALUES WITH (MODULUS {PARTITIONS}, REMAINDER {part})")
    database.sql("INSERT INTO parts TABLE plain; ANALYZE")


def script(source, clauses, target, way):
    merge = (f"MERGE INTO {TARGETS[target]} t USING {SOURCES[source]} ON t.k = s.k "
             f"{CLAUSES[clauses]};\n")
    return f"\\set k random(1, {KEYS * 5 // 4})\n\\set v random(0, 9)\n{WAYS[way][1].format(merge)}"


def matrix(rig):
    """The time of one MERGE on PostgreSQL 18, into 300,000 rows with a key; the partitions are 64.
    Native MERGE passes through the proxy too."""
    database = rig.database()
    make_tables(database)
    endpoints = {OURS: rig.rewriter(database, "postgres"), "native": rig.proxy(database)}

    def seconds(endpoint, cell):
        count = rig.scaled({"1 row": 1000, "10 rows": 300}.get(cell[0], 60))
        return 1 / pgbench(endpoint, script(*cell), count, "-M", WAYS[cell[-1]][0])

    for cell in CELLS:
        figures = interleave({name: partial(seconds, to, cell) for name, to in endpoints.items()},
                             rig.rounds(3))
        is_tight = cell[0] == "1 row" and cell[-1] == "prepared"
        compare("; ".join(cell), figures, "native", at_most(1.2 if is_tight else 1.5))


def contended(rig):
    """An upsert whose rows another transaction has all changed, timed from that one's commit."""
    database = rig.database()
    make_tables(database)
    endpoints = {OURS: rig.rewriter(database, "postgres"), "native": rig.proxy(database)}

    def seconds(endpoint, rows, begin):
        source = f"(SELECT k, 1 AS v FROM generate_series(1, {rows}) k) s"
        with endpoint.connect() as client, database.connect() as other, \
                ThreadPoolExecutor(1) as pool:
            client.execute(begin)
            other.execute(f"BEGIN; UPDATE plain SET v = 2 WHERE k <= {rows}")
            running = pool.submit(client.execute,
                                  f"MERGE INTO plain t USING {source} ON t.k = s.k {UPSERT}")
            wait_until(lambda: other.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount,
                       "the MERGE to wait")
            other.execute("COMMIT")
            start = perf_counter()
            running.result()
            return perf_counter() - start

    for rows, (way, begin) in product([rig.scaled(3000), rig.scaled(30_000)],
                                      [("autocommit", "SELECT"), ("in a block", "BEGIN")]):
        figures = interleave({name: partial(seconds, to, rows, begin)
                              for name, to in endpoints.items()}, rig.rounds())
        compare(f"{rows:,} rows, {way}", figures, "native", at_most(3))
