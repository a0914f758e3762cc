"""MERGEs of one row, where round trips and planning are most of the cost."""
from functools import partial

from bench.report import OURS, at_least, at_most, compare, interleave, rate, state, timed
from bench.rig import pgbench, psql, run
from bench.workloads import ONE_ROW, PUT, SMALL_KEYS, make_small_table, recipe
from support import pgwire
from support.pgwire import SYNC, Client, bind, execute, parse, query
from support.plans import PLANS
from support.proxy import BINARY
from support.relay import Relay

RANDOM_KEY = f"\\set k random(1, {2 * SMALL_KEYS})\n"
PUT_RANDOM = RANDOM_KEY + PUT.format(":k", ":k") + ";\n"


def small_database(rig, *version):
    database = rig.database(*version)
    make_small_table(database)
    return database


def trips(rig):
    """Round trips between the proxy and PostgreSQL 14 for a MERGE that the session has sent before.
    A relay holds back replies until the proxy has nothing more to send."""
    database = small_database(rig, "14")
    bound = [bind(1, 2, statement="put"), execute()]
    requests = {"simple": [query(PUT.format(1, 2))],
                "extended": [*pgwire.run(PUT.format("$1", "$2"), 1, 2), SYNC],
                "prepared": [*bound, SYNC]}
    for plan, most in ("postgres", 1), ("warehouse", 2):
        batches = {"pipeline of 1,000": [*bound * 1000, SYNC]} if plan == "postgres" else {}
        relay = rig.enter_context(Relay(database))
        with Client(rig.rewriter(database, plan, backend=relay)) as client:
            client.send(parse(PUT.format("$1", "$2"), "put"), SYNC)
            client.result()
            for name, messages in {**requests, **batches}.items():
                for patience in None, 0.1:
                    link = relay.watch()
                    link.patience = patience
                    replies = client.exchange(messages, "Z")
                    assert all(reply.kind != "E" for reply in replies), replies
                state(f"Round trips, {name}, {plan} plan", link.round_trips, at_most(most))


def distant(rig):
    """One row at a time, with PostgreSQL 14 behind a relay that adds 20 ms to each round trip. The
    recipe is six statements, sent one by one."""
    database = small_database(rig, "14")
    far = rig.distant(database, 0.020)

    def per_second(client, statements):
        return 3 / timed(lambda: [client.sql(sql) for sql in statements * 3])

    contenders = {"recipe": partial(per_second, rig.enter_context(Client(far)),
                                    recipe(ONE_ROW.format(1, 2), ["v"]))}
    for plan in PLANS:
        client = rig.enter_context(Client(rig.rewriter(database, plan, backend=far)))
        client.sql(PUT.format(1, 2))
        contenders[plan] = partial(per_second, client, [PUT.format(1, 2)])
    figures = interleave(contenders, rig.rounds())
    for plan in PLANS:
        compare(f"Small MERGE, {plan} plan", figures, "recipe", at_least(2.5), rate, plan)


def set_durable(server, value):
    for name in "fsync", "synchronous_commit":
        server.sql(f"ALTER SYSTEM SET {name} = {value}")
    server.sql("SELECT pg_reload_conf()")


def one_row(rig):
    """pgbench runs a prepared MERGE on PostgreSQL 18, with one client. Native MERGE and the recipe,
    which cannot be prepared, pass through the proxy too."""
    database = small_database(rig)
    rewriter, relay = rig.rewriter(database, "postgres"), rig.proxy(database)
    by_hand = RANDOM_KEY + ";\n".join(recipe(ONE_ROW.format(":k", ":k"), ["v"]))
    rig.callback(set_durable, database.server, "off")
    for fsync, count in ("off", 3000), ("on", 1000):
        set_durable(database.server, fsync)
        count = rig.scaled(count)
        figures = interleave({
            OURS: partial(pgbench, rewriter, PUT_RANDOM, count, "-M", "prepared"),
            "native": partial(pgbench, relay, PUT_RANDOM, count, "-M", "prepared"),
            "recipe": partial(pgbench, relay, by_hand, count // 25)}, rig.rounds(9))
        compare(f"One row, fsync {fsync}", figures, "native", at_least(0.8), rate)
        compare(f"One row, fsync {fsync}", figures, "recipe", at_least(3), rate)


def interfaces(rig):
    """The time of a one-row MERGE on PostgreSQL 18, by each way of sending it. Native MERGE passes
    through the proxy too."""
    database = small_database(rig)
    endpoints = {plan: rig.rewriter(database, plan, *rig.identity.flags) for plan in PLANS}
    endpoints["native"] = rig.proxy(database, *rig.identity.flags)
    count = rig.scaled(200)

    def each(mode, endpoint, tls=False):
        return 1 / pgbench(endpoint, PUT_RANDOM, count, "-M", mode, tls=tls)

    def batched(endpoint):
        script = f"\\startpipeline\n{PUT_RANDOM * 50}\\endpipeline"
        return 1 / 50 / pgbench(endpoint, script, max(1, count // 4), "-M", "prepared")

    for work, seconds in {
        **{mode.title(): partial(each, mode) for mode in ("simple", "extended", "prepared")},
        "Prepared, in batches of 50": batched,
        "Prepared, over TLS": partial(each, "prepared", tls=True),
        "`psql -c`, with its login": lambda endpoint: timed(psql, endpoint, PUT.format(1, 2)),
    }.items():
        figures = interleave({name: partial(seconds, to) for name, to in endpoints.items()},
                             rig.rounds(3))
        for plan in PLANS:
            compare(f"{work}, {plan} plan", figures, "native", ours=plan)

    statement = rig.directory / "merge.sql"
    statement.write_text(PUT.format(1, 2))
    figures = interleave({OURS: partial(timed, run, BINARY, "rewrite", statement),
                          "`--version`": partial(timed, run, BINARY, "--version")}, rig.rounds(15))
    compare("`mergeproxy rewrite`, with no server", figures, "`--version`")
