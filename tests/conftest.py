"""One set of servers for the whole run, however many xdist workers it has."""
import os

import pytest

from support.servers import Servers

pytest_plugins = ["standin.fixtures"]

DIRECTORY = "TEST_SERVERS_DIRECTORY"


def pytest_configure(config):
    # Workers start after this and inherit the variable.
    if not hasattr(config, "workerinput"):
        servers = Servers()
        os.environ[DIRECTORY] = str(servers.directory)
        config.add_cleanup(servers.close)


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no worker is left with one while the others idle."""
    items.sort(key=lambda item: "many_merges_one_transaction" not in item.name)


@pytest.fixture(scope="session")
def servers():
    return Servers(os.environ[DIRECTORY])
