"""pytest fixtures. Unlike the stand-in itself, they need the rest of tests/."""
import pytest

from support.common import Endpoint
from support.servers import JUDGE_VERSION

from . import Standin


class StandinEndpoint(Standin, Endpoint):
    """A stand-in with connect() and sql(). `database` is the same data, free of the rules."""

    def __init__(self, database, product, **options):
        super().__init__((database.host, database.port), product, **options)
        self.database, self.dbname = database, database.dbname

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
        assert not self.faults, self.faults[0]
        assert not self.broken, f"rules were broken: {self.broken[:5]}"


def in_front(product, **options):
    """For the `front` of a support.backends.Backend."""
    return lambda database: StandinEndpoint(database, product, **options)


@pytest.fixture
def start_standin(new_database, cleanup):
    """start_standin(product, **options): a stand-in on an empty database.

    The test fails if it leaves a broken rule that it has not claimed with take_broken().
    """
    def start(product="redshift", database=None, **options):
        runs_merge = product == "redshift-merge"
        database = database or new_database(JUDGE_VERSION if runs_merge else "14")
        return cleanup.enter_context(StandinEndpoint(database, product, **options))
    return start


@pytest.fixture
def product():
    """What `standin` claims to be. Parametrise a test on this name for others."""
    return "redshift"


@pytest.fixture
def standin(start_standin, product):
    return start_standin(product)


@pytest.fixture
def standin_proxy(start_proxy, standin):
    """A proxy with default settings in front of `standin`."""
    return start_proxy(standin)
