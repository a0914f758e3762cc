"""The backends that the differential test covers, and the features that each must get right."""
import contextlib

from differential import profiles
from differential.search import Search
from differential.subject import Subject, run
from support.backends import (FORCED_POSTGRES_PLAN, GREENPLUM, NATIVE, POSTGRES_PLAN, REDSHIFT,
                              WAREHOUSE_PLAN)

PLANS = {backend.name: (backend, features) for backend, features in (
    (NATIVE, profiles.POSTGRES - {"remove_duplicates"}),
    *((backend, profiles.POSTGRES) for backend in (*POSTGRES_PLAN, FORCED_POSTGRES_PLAN)),
    (WAREHOUSE_PLAN, profiles.WAREHOUSE),
    (GREENPLUM, profiles.WAREHOUSE),
    (REDSHIFT, profiles.REDSHIFT),
)}


class OtherRowOrder(Subject):
    """Native MERGE with other join methods. If this differs, the test itself is at fault."""

    deletes_first = False

    def __init__(self, database, endpoint):
        super().__init__(database, endpoint)
        run(self.client, "SET enable_hashjoin = off", "SET enable_nestloop = off")


@contextlib.contextmanager
def open_search(judge, database, endpoint, features, subject=None):
    subject = subject or (OtherRowOrder if endpoint is database else Subject)
    with contextlib.closing(Subject(judge)) as native, \
            contextlib.closing(subject(database, endpoint)) as ours:
        yield Search(native, ours, profiles.within_version(features, database.server.version_num))
