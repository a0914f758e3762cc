"""Holds one conversation with two servers and compares their replies, message for message.

A conversation is a list of turns. A turn is a Query's text, or a list of messages that are sent
together. The next turn waits for one ReadyForQuery per Sync and Query, unless the list ends with a
string, which then names the kinds of reply to wait for.
"""

import difflib
import struct

import pytest

from support.pgwire import query

TABLES = """
    SET client_min_messages = error;
    DROP SCHEMA IF EXISTS public, other CASCADE;
    CREATE SCHEMA public;
    CREATE TABLE t (id int, v text, n int DEFAULT 7 CHECK (n >= 0));
    CREATE TABLE s (id int, v text);
    INSERT INTO t VALUES (1, 'one', 7), (2, 'two', 7);
    INSERT INTO s VALUES (2, 'deux'), (3, 'trois');
"""

# What every conversation ends with: the table as its transaction sees it and as it is committed,
# and whatever has been left on the connection.
AFTERMATH = [
    "SELECT * FROM t ORDER BY 1, 2",
    "COMMIT",
    "SELECT * FROM t ORDER BY 1, 2",
    "SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema() ORDER BY 1",
    "SELECT name, from_sql FROM pg_prepared_statements ORDER BY 1",
]

REQUESTS = {"Q": "Query", "P": "Parse", "B": "Bind", "E": "Execute", "D": "Describe", "C": "Close",
            "S": "Sync", "H": "Flush", "d": "CopyData", "c": "CopyDone", "f": "CopyFail"}
REPLIES = {"1": "ParseComplete", "2": "BindComplete", "3": "CloseComplete", "n": "NoData",
           "s": "PortalSuspended", "I": "EmptyQueryResponse", "C": "CommandComplete",
           "Z": "ReadyForQuery", "G": "CopyInResponse", "H": "CopyOutResponse", "d": "CopyData",
           "c": "CopyDone", "S": "ParameterStatus", "T": "RowDescription", "D": "DataRow",
           "t": "ParameterDescription", "E": "ErrorResponse", "N": "NoticeResponse",
           "A": "NotificationResponse"}


def upsert(source="s"):
    return (f"MERGE INTO t USING {source} ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = s.v "
            "WHEN NOT MATCHED THEN INSERT (id, v) VALUES (s.id, s.v)")


def one_row(key, value):
    return upsert(f"(SELECT {key} AS id, {value} AS v) AS s")


def _shown(body):
    return repr(body.rstrip(b"\0").replace(b"\0", b"|"))[1:] if body else ""


def _reply_line(reply, positions):
    """One reply, without what may differ between two servers: oids, pids and errors' wording."""
    if reply.kind in "EN":
        fields = reply.fields()
        codes = "SCM" if reply.kind == "N" else "SCP" if positions else "SC"
        detail = " ".join(fields.get(code, "-") for code in codes)
    elif reply.kind == "T":
        detail = reply.columns()
    elif reply.kind == "D":
        detail = reply.values()
    elif reply.kind == "t":
        detail = [oid for (oid,) in struct.iter_unpack("!I", reply.body[2:])]
    else:
        detail = _shown(reply.body[4:] if reply.kind == "A" else reply.body)
    return f"    {REPLIES.get(reply.kind, reply.kind)} {detail}".rstrip()


def _split(turn):
    """A turn's messages, and the kinds of reply that end it."""
    if isinstance(turn, (str, bytes)):
        return [query(turn)], "Z"
    if isinstance(turn[-1], str):
        return turn[:-1], turn[-1]
    return turn, "Z" * sum(message.kind in "QS" for message in turn)


class Transcript:
    """What a client saw. `delivery` is "turns", "at once" (no waiting) or "bytes" (one a write)."""

    def __init__(self, client, turns, delivery="turns", positions=False):
        self.lines, self.errors, self.complete = [], [], True
        turns = [_split(turn) for turn in [*turns, *AFTERMATH]]
        try:
            if delivery == "at once":
                client.send(*(message for messages, _ in turns for message in messages))
            for messages, until in turns:
                self.lines += [f"{REQUESTS[m.kind]} {_shown(m.body[:300])}" for m in messages]
                self._take_turn(client, [] if delivery == "at once" else messages, until,
                                1 if delivery == "bytes" else None, positions)
        except OSError as error:
            self.lines.append(f"    (no more replies: {error})")
            self.complete = False

    def _take_turn(self, client, messages, until, piece, positions):
        start = len(client.received)
        try:
            client.exchange(messages, until, piece)
        finally:
            # Only 18 reports search_path.
            replies = [reply for reply in client.received[start:]
                       if not (reply.kind == "S" and reply.body.startswith(b"search_path\0"))]
            self.lines += [_reply_line(reply, positions) for reply in replies]
            self.errors += [reply.fields() for reply in replies if reply.kind == "E"]


def assert_same(native, proxied):
    assert native.complete, "\n".join(["the native server did not finish:", *native.lines])
    if native.lines != proxied.lines:
        diff = list(difflib.unified_diff(native.lines, proxied.lines, "native", "proxied", n=12,
                                         lineterm=""))
        errors = [f"proxied error {error.get('C')}: {error.get('M')}" for error in proxied.errors]
        pytest.fail("\n".join(["the replies differ", *diff[:120], *errors[:10]]), pytrace=False)
