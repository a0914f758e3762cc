"""Upserts as applications send them: in batches, and as INSERT ... ON CONFLICT."""
import contextlib
import random
from functools import partial

from batches.drivers import DRIVERS
from bench.report import OURS, at_least, at_most, compare, interleave
from bench.rig import cpu_seconds
from bench.warehouse import numbers
from bench.workloads import ONE_ROW, PUT
from support.backends import GREENPLUM
from support.pgwire import Client, query

KEYS = 20_000
THREE_CLAUSES = (f"MERGE INTO t USING ({ONE_ROW}) s ON t.k = s.k "
                 "WHEN MATCHED AND s.v < 10000 THEN DELETE WHEN MATCHED THEN UPDATE SET v = s.v "
                 "WHEN NOT MATCHED THEN INSERT (k, v) VALUES (s.k, s.v)")
ON_CONFLICT = "INSERT INTO t VALUES ({}, {}) ON CONFLICT (k) DO UPDATE SET v = excluded.v"
ONE_BY_ONE = ("--grouping", "never")


def make_table(database, key):
    database.sql("CREATE TABLE digits (d bigint)")
    database.sql(f"INSERT INTO digits VALUES {', '.join(f'({d})' for d in range(10))}")
    database.sql(f"CREATE TABLE t (k int {key}, v int)")
    database.sql(f"INSERT INTO t SELECT n, 0 FROM {numbers(KEYS // 2)}")
    database.sql("ANALYZE t")


def send(driver, endpoint, merge, count, scale=1):
    rows = [(key, random.randrange(100_000)) for key in random.sample(range(KEYS), count)]
    return scale * driver.send(endpoint, merge, rows)


def race(rig, contenders):
    interleave(contenders, 1 if rig.cluster else 3)  # The drivers prepare, and Java compiles.
    return interleave(contenders, rig.rounds(5 if rig.cluster else 15))


def each_driver(rig):
    for name, driver in DRIVERS.items():
        with contextlib.closing(driver()) as opened:
            yield name, opened


def postgres(rig):
    """A batch of 1,000 by the PostgreSQL plan, with its commit, on PostgreSQL 18. Native MERGE
    passes through the proxy too. Batches about as large as the smallest group must not lose by it.
    """
    database, count = rig.database(), rig.scaled(1000)
    make_table(database, "PRIMARY KEY")
    endpoints = {OURS: rig.rewriter(database, "postgres"), "native": rig.proxy(database),
                 "row by row": rig.rewriter(database, "postgres", *ONE_BY_ONE)}
    for name, driver in each_driver(rig):
        for shape, merge in ("upsert", PUT), ("three clauses", THREE_CLAUSES):
            figures = race(rig, {side: partial(send, driver, endpoint, merge, count)
                                 for side, endpoint in endpoints.items()})
            compare(f"{name}, {shape}", figures, "native", at_most(1))
            compare(f"{name}, {shape}", figures, "row by row")
    del endpoints["native"]
    with contextlib.closing(DRIVERS["asyncpg"]()) as driver:
        for count in 50, 100, 200:
            figures = race(rig, {side: partial(send, driver, endpoint, PUT, count)
                                 for side, endpoint in endpoints.items()})
            compare(f"asyncpg, a batch of {count}", figures, "row by row", at_most(1.05))


def warehouse(rig):
    """A batch of 1,000 by the warehouse plan, against the same row by row, which is timed for a
    fiftieth of the rows. The ratio is the gain. Without a cluster this is PostgreSQL 14."""
    database = rig.enter_context(rig.cluster.database()) if rig.cluster else rig.database("14")
    make_table(database, "" if rig.cluster else "PRIMARY KEY")
    grouping, plain = (
        rig.proxy(database, *flags) if rig.cluster else rig.rewriter(database, "warehouse", *flags)
        for flags in ((), ONE_BY_ONE))
    count = rig.scaled(1000)
    few = max(1, count // 50)
    for name, driver in each_driver(rig):
        figures = race(rig, {
            "in groups": partial(send, driver, grouping, PUT, count),
            "row by row": partial(send, driver, plain, PUT, few, count / few)})
        compare(f"{name}, row by row", figures, "in groups", at_least(50 if rig.cluster else 30),
                ours="row by row")


def on_conflict(rig):
    """ON CONFLICT through asyncpg on a server that lacks it, against the MERGE that does the same.
    Without a cluster this is the stand-in for Greenplum 6, whose own time counts too."""
    database = rig.enter_context(rig.cluster.database()) if rig.cluster else rig.database("14")
    behind = database if rig.cluster else rig.enter_context(GREENPLUM.front(database))
    make_table(behind, "PRIMARY KEY")
    grouping, plain = rig.proxy(behind), rig.proxy(behind, *ONE_BY_ONE)
    driver = rig.enter_context(contextlib.closing(DRIVERS["asyncpg"]()))
    count = rig.scaled(1000)
    few = max(1, count // 50)
    for work, rows in ("One row", 1), (f"A batch of {count:,}", count):
        figures = race(rig, {OURS: partial(send, driver, grouping, ON_CONFLICT, rows),
                             "MERGE": partial(send, driver, grouping, PUT, rows)})
        compare(work, figures, "MERGE")
    figures = race(rig, {"in groups": partial(send, driver, grouping, ON_CONFLICT, count),
                         "row by row": partial(send, driver, plain, ON_CONFLICT, few, count / few)})
    compare("The batch, row by row", figures, "in groups", at_least(50 if rig.cluster else 30),
            ours="row by row")


def other_inserts(rig):
    """The proxy's CPU for an INSERT without ON CONFLICT. In front of a server that lacks the clause
    it must look for one, and otherwise it need not. Both servers are sinks."""
    def cpu(proxy, client, messages, repeats):
        before = cpu_seconds(proxy.pid)
        for _ in range(repeats):
            client.exchange(messages, "Z")
        client.received.clear()
        return (cpu_seconds(proxy.pid) - before) / repeats

    proxies = {OURS: rig.relay(rig.sink("9.4.26")), "has the clause": rig.relay(rig.sink())}
    clients = {name: rig.enter_context(Client(proxy)) for name, proxy in proxies.items()}
    for rows, repeats in (1, 1000), (30, 1000), (1000, 500):
        values = ", ".join(f"({n}, 'a coil of flex, cut to length')" for n in range(rows))
        messages = [query(f"INSERT INTO t (k, note) VALUES {values}")]
        figures = interleave(
            {name: partial(cpu, proxy, clients[name], messages, rig.scaled(repeats))
             for name, proxy in proxies.items()}, rig.rounds(15))
        compare(f"CPU per INSERT, rows: {rows:,}", figures, "has the clause", at_most(1.05))
