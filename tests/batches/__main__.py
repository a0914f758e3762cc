"""Compares random batches through the proxy with native MERGE, row by row. Exits with 1 if any
differs."""
import argparse
import contextlib
import itertools
import shlex
import sys
import time

from batches.judge import Trial, plan_and_product
from differential.plans import PATTERN_PLANS, PLANS
from integration.admin import Admin
from support.pgbouncer import PgBouncer
from support.proxy import Proxy
from support.servers import JUDGE_VERSION, Servers


def parse_arguments():
    parser = argparse.ArgumentParser(prog="batches", description=__doc__)
    parser.add_argument("--backend", default="14",
                        choices=[name for name in PLANS if name not in (*PATTERN_PLANS, "native")])
    parser.add_argument("--batches", type=int, default=500)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--first", type=int, default=0, help="the number of the first batch")
    parser.add_argument("--least", type=int, help="executions in the smallest batch")
    parser.add_argument("--flags", default="", help="for the proxy, as --flags='--unchanged skip'")
    parser.add_argument("--pgbouncer", action="store_true",
                        help="behind the proxy, in transaction mode; no statement is named")
    parser.add_argument("--user", help="for the Redshift stand-in: an ordinary one to make and use")
    parser.add_argument("--failures", type=int, default=1, help="how many to find before stopping")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    backend, _ = PLANS[arguments.backend]
    with contextlib.ExitStack() as stack:
        servers = stack.enter_context(contextlib.closing(Servers()))
        judge = stack.enter_context(servers.shared(JUDGE_VERSION).database())
        database = stack.enter_context(
            (backend.cluster or servers.shared(backend.version)).database())
        behind = stack.enter_context(backend.front(database)) if backend.front else database
        if arguments.pgbouncer:
            behind = stack.enter_context(PgBouncer(behind, "transaction", pool_size=2))
        admin = Admin(lambda *given: stack.enter_context(Proxy(*given)), behind, *backend.flags,
                      "--grouping", "always", *shlex.split(arguments.flags))
        trial = stack.enter_context(Trial(judge, database, admin.proxy, *plan_and_product(backend),
                                          is_real=bool(backend.cluster), user=arguments.user))
        trial.may_name = not arguments.pgbouncer
        trial.least = arguments.least or trial.least
        end = time.monotonic() + arguments.seconds
        numbers = itertools.takewhile(lambda _: time.monotonic() < end,
                                      range(arguments.first, arguments.first + arguments.batches))
        reports = filter(None, (trial.difference(arguments.seed, number) for number in numbers))
        failures = 0
        for failures, report in enumerate(itertools.islice(reports, arguments.failures), 1):
            print(report, end="\n\n", flush=True)
        print(f"{dict(trial.tally)}; {admin.metrics()['merges_grouped_total']:.0f} executions ran "
              f"in groups; {failures} batches differ")
    return 1 if failures else 0


sys.exit(main())
