"""Proxies and databases that many short tests share, since starting them would take the longest."""
import contextlib

import pytest

from admin import Admin
from batching import Pair
from support.common import Endpoint
from support.conversation import TABLES, Transcript
from support.pgwire import Client
from support.plans import PLANS, plan_flags
from support.proxy import Proxy
from support.servers import JUDGE_VERSION


class Route(Endpoint):
    """A way into `database`: through a proxy with `plan`, or direct if that is None."""

    def __init__(self, database, plan):
        self.database, self.dbname, self.plan = database, database.dbname, plan
        self.admin = Client(database)
        self.proxy = None
        self.port = database.port

    def reset(self):
        """Makes the tables anew, and a proxy too if an earlier test was the end of the last."""
        if self.plan and not self.proxy:
            self.proxy = Proxy(self.database, *plan_flags(self.plan, self.database))
            self.port = self.proxy.port
        self.admin.sql(TABLES)
        self.admin.received.clear()
        return self

    def transcript(self, turns, settings=None, **options):
        with Client(self, timeout=10, **(settings or {})) as client:
            return Transcript(client, turns, **options)

    def stop_proxy(self):
        proxy, self.proxy = self.proxy, None
        if proxy:
            proxy.stop()


@pytest.fixture(scope="session")
def routes(shared_server):
    """routes(version, plan): a Route with fresh tables. A plan of None leaves the proxy out."""
    made = {}

    def get(version, plan):
        if (version, plan) not in made:
            database = stack.enter_context(shared_server(version).database())
            route = made[version, plan] = Route(database, plan)
            stack.enter_context(route.admin)
            stack.callback(route.stop_proxy)
        return made[version, plan].reset()

    with contextlib.ExitStack() as stack:
        yield get


@pytest.fixture(params=PLANS)
def plan(request):
    return request.param


@pytest.fixture
def route(routes, version, plan):
    """A proxy with `plan`, in front of the tables of support.conversation.TABLES."""
    route = routes(version, plan)
    yield route
    if route.proxy.process.poll() is not None:
        route.stop_proxy()


@pytest.fixture
def own_proxy(start_proxy, database, plan):
    """own_proxy(*flags, backend=database): a proxy with `plan` for one test, and fresh tables."""
    def start(*flags, backend=database):
        return start_proxy(backend, *plan_flags(plan, database), *flags)

    database.sql(TABLES)
    return start


@pytest.fixture
def start_pair(start_proxy, database, judge, plan, cleanup):
    def start(grouping="always", backend=database):
        admin = Admin(start_proxy, backend, *plan_flags(plan, database), "--grouping", grouping)
        return Pair(admin, database, judge, cleanup)
    return start


@pytest.fixture
def pair(start_pair):
    return start_pair()


@pytest.fixture(scope="session")
def native(routes):
    """native(turns, ...): the Transcript of a server with the whole of MERGE."""
    transcripts = {}

    def get(turns, version=JUDGE_VERSION, **options):
        key = repr((turns, version, options))
        if key not in transcripts:
            transcripts[key] = routes(version, None).transcript(turns, **options)
        return transcripts[key]
    return get
