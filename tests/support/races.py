"""Forces one order on two connections, with no sleeping."""
from concurrent.futures import ThreadPoolExecutor

from support.common import wait_until


def race(database, client, other, statement, ending="COMMIT"):
    """Runs `other` in a transaction, and ends that once the client's statement waits for it.

    Returns the statement's cursor, or raises its error.
    """
    with ThreadPoolExecutor(1) as pool, database.connect() as blocker:
        blocker.execute(f"BEGIN; {other}")
        running = pool.submit(client.execute, statement)
        waiting = ("SELECT FROM pg_locks WHERE NOT granted AND pid = %s", [client.info.backend_pid])
        wait_until(lambda: running.done() or blocker.execute(*waiting).rowcount, "MERGE to wait")
        assert not running.done(), f"it did not wait: {running.result().statusmessage}"
        blocker.execute(ending)
        return running.result()
