"""Fixtures for the tests that use real servers. See tests/README.md."""
import contextlib
import os

import pytest

from support.proxy import Proxy
from support.servers import JUDGE_VERSION, bindir

pytest.register_assert_rewrite("batching")


@pytest.fixture(scope="session", autouse=True)
def no_libpq_variables():
    """The user's own PGSSLMODE and the like are meant for another server."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("PG")]:
            patch.delenv(name)
        yield


def installed(version):
    """The system's server stands in for a missing 14. Any other missing version skips the test."""
    if bindir(version):
        return version
    if os.environ.get("CI") == "true":
        pytest.fail(f"PostgreSQL {version} is not installed, and CI may leave nothing out")
    if version != "14":
        pytest.skip(f"PostgreSQL {version} needs micromamba")
    return "system"


@pytest.fixture
def cleanup():
    """An ExitStack that unwinds when the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def shared_server(servers):
    """shared_server(version): the whole run's server. Never stop or configure it."""
    return lambda version: servers.shared(installed(version))


@pytest.fixture
def private_server(servers, cleanup):
    """private_server(version, settings={}, hba="", files={}): a server for this test alone."""
    def start(version="14", **options):
        server = servers.private(installed(version), **options)
        cleanup.callback(server.stop)
        return server
    return start


@pytest.fixture
def new_database(shared_server, cleanup):
    """new_database(version): an empty database on the shared server."""
    return lambda version: cleanup.enter_context(shared_server(version).database())


@pytest.fixture
def start_proxy(cleanup):
    """start_proxy(backend, *flags, env={}): a Proxy that is stopped and checked after the test."""
    def start(backend, *flags, **options):
        version = getattr(getattr(backend, "server", backend), "version", None)
        if version == "system" and "--rewrite" not in flags:
            flags += ("--rewrite", "always")
        return cleanup.enter_context(Proxy(backend, *flags, **options))
    return start


@pytest.fixture
def version():
    """The version behind `database` and `proxy`. Parametrise a test on this name for others."""
    return "14"


@pytest.fixture
def database(new_database, version):
    return new_database(version)


@pytest.fixture
def proxy(start_proxy, database):
    """A proxy with default settings. Its connect() leads to `database`."""
    return start_proxy(database)


@pytest.fixture
def judge(new_database):
    """An empty database on a server with the whole of MERGE."""
    return new_database(JUDGE_VERSION)


@pytest.fixture
def open_backend(new_database, start_proxy, cleanup):
    """open_backend(Backend): an empty database, and the endpoint that clients reach it by."""
    def open_(backend, *flags):
        database = (cleanup.enter_context(backend.cluster.database()) if backend.cluster
                    else new_database(backend.version))
        if backend.flags is None:
            return database, database
        behind = cleanup.enter_context(backend.front(database)) if backend.front else database
        return database, start_proxy(behind, *backend.flags, *flags)
    return open_
