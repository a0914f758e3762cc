"""Memory and calls, which the machine's load does not disturb."""
import contextlib
import re
import struct
from functools import partial
from pathlib import Path

from bench.report import OURS, at_most, compare, interleave, size, state
from bench.rig import PROGRAMS, Rig
from bench.workloads import PUT, make_small_table
from support.pgwire import SYNC, Client, bind, execute, parse, query, run
from support.plans import PLANS


def resident_bytes(pid):
    return 1024 * int(re.search(r"Anonymous:\s*(\d+)",
                                Path(f"/proc/{pid}/smaps_rollup").read_text())[1])


def idle(rig):
    """The growth of a fresh relay's resident memory, for each client that has logged in to the
    sink and sent one query. The kernel's socket buffers are not counted."""
    sink = rig.sink()
    count = rig.scaled(5000)

    def bytes_each(start_relay):
        with Rig(rig.server, rig.quick) as own, contextlib.ExitStack() as clients:
            relay = start_relay(own, sink)
            clients.enter_context(Client(relay)).sql("SELECT 1")
            before = resident_bytes(relay.pid)
            for _ in range(count):
                clients.enter_context(Client(relay)).sql("SELECT 1")
            return (resident_bytes(relay.pid) - before) / count

    figures = interleave({OURS: partial(bytes_each, Rig.relay),
                          "PgBouncer": partial(bytes_each, Rig.pgbouncer),
                          "HAProxy": partial(bytes_each, Rig.haproxy)}, 1)
    state(f"Bytes per idle connection, of {count:,}", figures[OURS][0], at_most(2048))
    for peer in "PgBouncer", "HAProxy":
        compare("Memory per idle connection", figures, peer, unit=size)


def calls(rig):
    """Allocations and calls to libpg_query for each repeat of a request, counted by a preloaded
    library, in front of PostgreSQL 14."""
    database = rig.database("14")
    make_small_table(database)
    tally = rig.directory / "tally"
    tally.write_bytes(bytes(16))
    env = {"LD_PRELOAD": str(PROGRAMS / "tally.so"), "TALLY_FILE": str(tally)}

    def count(client, work, messages, allocations=None, parser_calls=None):
        totals = []
        for repeats in 10, rig.scaled(250):
            for _ in range(repeats):
                client.send(*messages)
                client.result()
            totals.append(struct.unpack("QQ", tally.read_bytes()))
        each = [(after - before) / repeats for before, after in zip(*totals)]
        state(f"Allocations, {work}", each[0], allocations)
        state(f"libpg_query calls, {work}", each[1], parser_calls)

    none = at_most(0)
    select = "SELECT v FROM t WHERE k = $1"
    with Client(rig.proxy(database, env=env)) as client:
        client.send(parse(select, "select"), SYNC)
        client.result()
        for work, messages in {
            "simple query": [query("SELECT v FROM t WHERE k = 1")],
            "extended query": [*run(select, 1), SYNC],
            "prepared query": [bind(1, statement="select"), execute(), SYNC],
            "transaction": [query("BEGIN; UPDATE t SET v = 2 WHERE k = 1; COMMIT")],
            "query with 'merge' in a string": [query("SELECT 'merge into t' AS merged")],
        }.items():
            count(client, work, messages, none, none)

    for plan in PLANS:
        with Client(rig.rewriter(database, plan, env=env)) as client:
            before = tally.read_bytes()
            client.send(parse(PUT.format("$1", "$2"), "put"), SYNC)
            client.result()
            after = tally.read_bytes()
            assert before[:8] != after[:8] and before[8:] != after[8:], "the tally counts nothing"
            count(client, f"prepared MERGE, {plan} plan",
                  [bind(1, 2, statement="put"), execute(), SYNC], parser_calls=none)
