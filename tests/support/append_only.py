"""The append-only commands, aimed at an endpoint."""
from support.proxy import run_mergeproxy


def append_only(endpoint, *arguments):
    """Returns subprocess's result, whatever the exit status."""
    return run_mergeproxy("append-only", *arguments, "--backend", endpoint.conninfo())


def succeeds(endpoint, *arguments):
    done = append_only(endpoint, *arguments)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def set_up(endpoint, view, *flags):
    return succeeds(endpoint, "setup", view, *flags)


def compact(endpoint, view):
    return succeeds(endpoint, "compact", view)
