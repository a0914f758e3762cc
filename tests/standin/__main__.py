"""Runs the stand-in until SIGINT or SIGTERM. Exits with 1 if a rule was broken."""
import argparse
import signal
import sys

from . import AUTH_DIGEST, AUTH_TOKEN, PRODUCTS, RULES, Standin


def main():
    parser = argparse.ArgumentParser(prog="python3 -m tests.standin", description=__doc__)
    parser.add_argument("backend", type=int, help="the port of PostgreSQL on 127.0.0.1")
    parser.add_argument("--port", type=int, default=0, help="by default a free one")
    parser.add_argument("--product", choices=PRODUCTS, default="redshift")
    parser.add_argument("--build", type=int, help="Redshift's build, the N of 1.0.N")
    parser.add_argument("--auth", type=int, choices=(AUTH_DIGEST, AUTH_TOKEN))
    parser.add_argument("--password", default="", help="the password or token for --auth")
    parser.add_argument("--tls", nargs=2, metavar=("CERT", "KEY"))
    parser.add_argument("--no-empty-write-locks", dest="empty_write_locks", action="store_false",
                        help="a write that hits no row takes no lock")
    parser.add_argument("--allow", action="append", choices=RULES, default=[], metavar="RULE")
    options = vars(parser.parse_args())

    endings = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, endings)
    standin = Standin(("127.0.0.1", options.pop("backend")), **options,
                      on_broken=lambda broken: print(*broken, sep=": ", file=sys.stderr))
    print(standin.port, flush=True)
    signal.sigwait(endings)
    standin.close()
    return 1 if standin.broken or standin.faults else 0


sys.exit(main())
