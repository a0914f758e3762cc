#!/usr/bin/python3
"""Kills the client, the server's backend or the proxy, or cuts their link, in mid-MERGE.

The table must then be wholly as before or wholly as after, and agree with what the client was told.
Faults strike between and inside the messages of the request and of the server's leg.
"""
import argparse
import collections
import contextlib
import itertools
import random
import socket
import threading

from support import pgwire
from support.common import wait_until
from support.pgwire import SYNC, Client, ServerError, query
from support.plans import PLANS, plan_flags
from support.proxy import Proxy
from support.relay import DOWN, UP, Relay, message_starts
from support.servers import Servers

RESET = """DROP TABLE IF EXISTS t;
           CREATE TABLE t AS SELECT generate_series(1, 60) AS id, 0 AS n, 'kept'::text AS v"""
MERGE = """MERGE INTO t USING generate_series({}, 90) AS s (id) ON t.id = s.id
           WHEN MATCHED AND t.id % 3 = t.n THEN DELETE
           WHEN MATCHED THEN UPDATE SET n = t.n + 1
           WHEN NOT MATCHED THEN INSERT VALUES (s.id, 0, 'new')"""
# Each is one transaction.
REQUESTS = {
    "simple": [query(MERGE.format(20))],
    "string": [query(f"{MERGE.format(20)}; {MERGE.format(40)}")],
    "extended": [*pgwire.run(MERGE.format("$1::int"), 20), SYNC],
    "batch": [*pgwire.run(MERGE.format("$1::int"), 20), pgwire.bind(40), pgwire.execute(), SYNC],
}
VICTIMS = ["client", "backend", "proxy", "link"]
REQUEST = "from the client"


class Rig:
    """A proxy, the relay behind it and a direct connection, for one fault after another."""

    def __init__(self, stack, database, plan):
        self.admin = stack.enter_context(Client(database))
        self.relay = stack.enter_context(Relay(database))
        self.flags = plan_flags(plan, database)
        self.proxy = Proxy(self.relay, *self.flags)
        stack.callback(lambda: self.proxy.stop())

    def table(self):
        return self.admin.sql("SELECT * FROM t ORDER BY 1, 2").rows

    def strike(self, victim, client, link):
        if victim == "client":
            client.socket.shutdown(socket.SHUT_RDWR)
        elif victim == "backend":
            self.admin.sql(f"SELECT pg_terminate_backend({client.pid})")
        elif victim == "proxy":
            self.proxy.kill()
        # What the relay has yet to pass on stands for what a dying proxy never wrote.
        if victim in ("proxy", "link"):
            link.cut()

    def attempt(self, request, victim=None, direction=None, offset=None):
        """Returns whether the client was told of success, and the traffic of the server's leg."""
        self.admin.sql(RESET)
        struck = threading.Event()

        def spring():
            self.strike(victim, client, link)
            struck.set()

        with Client(self.proxy) as client:
            client.sql("SELECT 1")
            link = self.relay.watch()
            if direction in (UP, DOWN):
                link.trap(direction, offset, spring)
            try:
                if direction == REQUEST:
                    client.socket.sendall(pgwire.encode(request)[:offset])
                    spring()
                else:
                    client.send(*request)
                client.result()
                succeeded = True
            except (ConnectionError, ServerError):
                if not victim:
                    raise
                succeeded = False
            traffic = {way: bytes(data) for way, data in link.traffic.items()}
            if victim and succeeded and not struck.is_set():
                # The traffic was shorter than in the trial run, so the fault comes at its end.
                link.clear()
                spring()
            assert not victim or struck.wait(10), "the request failed before any fault"
        alive = f"SELECT 1 FROM pg_stat_activity WHERE pid = {client.pid}"
        wait_until(lambda: not self.admin.sql(alive).rows, "the backend to exit")
        if victim == "proxy":
            self.proxy.stop()
            self.proxy = Proxy(self.relay, *self.flags)
        return succeeded, traffic


def faults(traffics, rng):
    """Endless (request, victim, direction, offset): all boundaries in random order, then as many
    places inside messages, and so on."""
    for inside in itertools.cycle([False, True]):
        places = []
        for name, traffic in traffics.items():
            for way, data in {**traffic, REQUEST: pgwire.encode(REQUESTS[name])}.items():
                starts = message_starts(data)
                places += [(name, victim, way, rng.randrange(start, end) if inside else start)
                           for start, end in zip(starts, [*starts[1:], len(data)])
                           for victim in (["client"] if way == REQUEST else VICTIMS)]
        rng.shuffle(places)
        yield from places


def run(database, plan, count, seed):
    """Returns how often each (victim, state) came about. Raises AssertionError at a wrong one."""
    outcomes = collections.Counter()
    with contextlib.ExitStack() as stack:
        rig = Rig(stack, database, plan)
        rig.admin.sql(RESET)
        before, after, traffics = rig.table(), {}, {}
        for name, request in REQUESTS.items():
            traffics[name] = rig.attempt(request)[1]
            after[name] = rig.table()
            assert after[name] != before
        for name, *fault in itertools.islice(faults(traffics, random.Random(seed)), count):
            succeeded, _ = rig.attempt(REQUESTS[name], *fault)
            table = rig.table()
            assert table in (before, after[name]), f"half applied: {name}, {fault}"
            assert table != before or not succeeded, f"success reported but lost: {name}, {fault}"
            assert table == before or REQUEST not in fault, f"half a request ran: {name}, {fault}"
            outcomes[fault[0], "before" if table == before else "after"] += 1
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=1000, help="kills for each plan")
    parser.add_argument("--plan", choices=PLANS, action="append")
    parser.add_argument("--server", default="14", help="PostgreSQL version")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with contextlib.closing(Servers()) as servers:
        for plan in options.plan or PLANS:
            with servers.shared(options.server).database() as database:
                outcomes = run(database, plan, options.count, options.seed)
            print(f"{plan} plan: {options.count} kills, none half applied")
            for victim in VICTIMS:
                print(f"  {victim:8}{outcomes[victim, 'before']:6} before"
                      f"{outcomes[victim, 'after']:6} after")


if __name__ == "__main__":
    main()
