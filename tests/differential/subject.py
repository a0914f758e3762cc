"""Sends statements to one side of the comparison, and records all that a client could see."""
import contextlib
import threading
from dataclasses import dataclass, field
from typing import Optional

from psycopg.pq import DiagnosticField, ExecStatus, TransactionStatus

from differential import alterations
from support.scripts import CREATE_CLERK


@dataclass
class Reply:
    sqlstate: Optional[str]
    tag: Optional[str] = None
    columns: list = field(default_factory=list)
    rows: list = field(default_factory=list)
    message: str = field(default="", compare=False)
    # The message, detail and hint.
    told: str = field(default="", compare=False, repr=False)
    rows_as_sent: list = field(default_factory=list, compare=False, repr=False)


@dataclass
class Outcome:
    replies: list
    status: str
    # The target's rows: at once, unless the transaction is aborted, and after any ROLLBACK.
    rows: Optional[list]
    rows_at_end: list
    temp_tables: int

    @property
    def sqlstate(self):
        return self.replies[-1].sqlstate


def rows_of(result):
    columns = range(result.nfields)
    return [tuple(result.get_value(row, column) for column in columns)
            for row in range(result.ntuples)]


def in_any_order(rows):
    return sorted(rows, key=repr)


def reply_of(result):
    if result.status == ExecStatus.FATAL_ERROR:
        sqlstate = result.error_field(DiagnosticField.SQLSTATE) or b"connection lost"
        message = result.error_message.decode(errors="replace")
        # Redshift itself reports a NOT NULL violation as an internal error.
        if sqlstate == b"XX000" and "Cannot insert a NULL value into column" in message:
            sqlstate = b"23502"
        told = b"\n".join(result.error_field(part) or b"" for part in (
            DiagnosticField.MESSAGE_PRIMARY, DiagnosticField.MESSAGE_DETAIL,
            DiagnosticField.MESSAGE_HINT))
        return Reply(sqlstate.decode(), message=message, told=told.decode(errors="replace"))
    columns = [(result.fname(i), result.ftype(i)) for i in range(result.nfields)]
    rows = rows_of(result)
    return Reply(None, (result.command_status or b"").decode(), columns, in_any_order(rows),
                 rows_as_sent=rows)


def run(connection, *statements):
    if not statements:
        return None
    result = connection.pgconn.exec_(";\n".join(statements).encode())
    assert result.status != ExecStatus.FATAL_ERROR, (result.error_message, statements)
    return result


class Subject:
    """A database, and the endpoint that statements reach it by.

    Tables are made behind the endpoint's back while its connection stays open, so whatever the
    proxy remembers of them is soon stale. For another kind of target, such as an append-only
    view, override create_target, restore_target and between_statements, and narrow the features.
    """

    # Deletes, then updates, then inserts, so that only two updates can meet on a reused key.
    writes_in_order = True

    def __init__(self, database, endpoint=None, schema=None):
        self.database = database
        self._login = {"options": f"-c search_path={schema}"} if schema else {}
        self.owner = self._connect(database)
        self.client = self._connect(endpoint or database)
        self.is_redshift = self.client.info.server_version < 80100
        self.world = None
        # Whether anything has been altered since the proxy last had to find that out by failing.
        self.may_be_stale = False
        self._writer = None
        self._deferral = ""
        self._worlds_made = 0
        self._statements_prepared = 0

    def _connect(self, endpoint):
        return endpoint.connect(**self._login)

    def close(self):
        for connection in filter(None, (self.client, self.owner, self._writer)):
            connection.close()

    def enter(self, world):
        if self.world and self.world.alteration:
            run(self.client, *alterations.SESSION_RESET)
            run(self.owner, "DROP SCHEMA aside CASCADE")
        self.world = world
        self.may_be_stale = True
        run(self.owner, f"DROP SCHEMA IF EXISTS {world.schema} CASCADE",
            f"CREATE SCHEMA {world.schema}")
        self.create_sources()
        self.create_target()
        if world.alteration:
            run(self.owner, CREATE_CLERK, *alterations.PREPARATION, *world.alteration.set_up)
            run(self.client, *world.alteration.session)
        if world.analyzed:
            run(self.owner, *(f"ANALYZE {table}" for table in ("tgt", "src", "twin", "dim")))
        self._worlds_made += 1
        if self._worlds_made % 50 == 0:
            self.vacuum()

    def vacuum(self):
        run(self.owner, "VACUUM")

    def create_sources(self):
        run(self.owner, *self.world.create_sources())

    def create_target(self):
        run(self.owner, *self.world.create_target(), *self.world.fill_target())

    def restore_target(self):
        run(self.owner, "DELETE FROM tgt", *self.world.fill_target(),
            *alterations.TIDYING * bool(self.world.alteration))

    def between_statements(self):
        """Runs after each MERGE in autocommit, before the target is read."""

    def count_temp_tables(self):
        return run(self.owner, "SELECT FROM pg_class WHERE relpersistence = 't'").ntuples

    @contextlib.contextmanager
    def with_deferred_key(self):
        """Checks the key only at the end of each statement, where row order cannot matter."""
        def redefine(deferral):
            self._deferral = deferral
            run(self.owner, "ALTER TABLE tgt DROP CONSTRAINT tgt_key, "
                            f"ADD CONSTRAINT tgt_key {self.world.key} (k) {deferral}")
        redefine("DEFERRABLE")
        yield
        redefine("")

    def _alter(self, is_made):
        alteration = self.world.alteration
        self.may_be_stale = True
        for sql in alteration.make if is_made else alteration.undo:
            run(self.client if alteration.by_client else self.owner,
                sql.replace("{deferral}", self._deferral))

    def send(self, merge, sql):
        """Yields the reply to each execution."""
        pgconn, sql = self.client.pgconn, sql.encode()
        values = [None if value is None else value.encode() for value in merge.expressions.values]
        types = merge.expressions.types
        if merge.protocol == "prepared":
            self._statements_prepared += 1
            name = b"statement_%d" % self._statements_prepared
            while (parsed := reply_of(pgconn.prepare(name, sql, types))).sqlstate:
                yield parsed
        while True:
            if merge.protocol == "simple":
                yield reply_of(pgconn.exec_(sql))
            elif merge.protocol == "extended":
                yield reply_of(pgconn.exec_params(sql, values, types))
            else:
                yield reply_of(pgconn.exec_prepared(name, values))

    @contextlib.contextmanager
    def _beside(self, writer):
        """Has the writer's change open until the client waits for it, or has left the block."""
        self._writer = self._writer or self._connect(self.database)
        # If it fails, it does so on both sides.
        self._writer.pgconn.exec_("; ".join(["BEGIN", *writer.changes]).encode())
        waiting = f"SELECT FROM pg_locks WHERE NOT granted AND pid = {self.client.info.backend_pid}"
        is_done = threading.Event()

        def end_when_due():
            while writer.overlaps and not is_done.wait(0.002):
                if run(self.owner, waiting).ntuples:
                    break
            run(self._writer, writer.ending)

        watcher = threading.Thread(target=end_when_due)
        watcher.start()
        if not writer.overlaps:
            watcher.join()
        try:
            yield
        finally:
            is_done.set()
            watcher.join()

    def _read(self, *first):
        return in_any_order(rows_of(run(self.client, *first, self.world.read_target())))

    def roll_back(self, merge):
        """Returns the target's rows after it."""
        return self._read("ROLLBACK")

    def warm_up(self, merge, executions):
        """Runs it until the server keeps it prepared, and has given up planning it each time."""
        for _ in range(12 * ("repetition" in merge.features and merge.protocol != "prepared")):
            run(self.client, *filter(None, [merge.begin]))
            has_failed = next(executions).sqlstate
            if merge.begin:
                run(self.client, "ROLLBACK")
            elif not has_failed and merge.alters != "undo":
                self.restore_target()

    def _lead_up(self, merge, executions, fails_first):
        """Has the proxy learn about the tables, alters them, and opens any transaction block."""
        if merge.alters:
            if merge.alters == "undo":
                self._alter(True)
            self.warm_up(merge, executions)
            next(executions)
            if merge.alters == "undo":
                self._alter(False)
            self.restore_target()
        else:
            self.warm_up(merge, executions)
        if merge.alters == "make" and not merge.alters_late:
            self._alter(True)
        if merge.begin:
            run(self.client, merge.begin)
        if merge.alters_late:
            self._alter(True)
        if fails_first:
            next(executions)
            run(self.client, "ROLLBACK")
            run(self.client, merge.begin)
            if merge.alters_late and self.world.alteration.by_client:
                self._alter(True)

    def try_out(self, merge, sql=None, fails_first=False):
        """Runs the statement, or `sql` in its place, and then puts the tables back as they were.

        With `fails_first` there is a try before the one that counts, in a block of its own.
        """
        executions = self.send(merge, sql or merge.sql)
        self._lead_up(merge, executions, fails_first)
        replies = []
        while len(replies) < merge.repeats and not (replies and replies[-1].sqlstate):
            is_raced = merge.writer and not replies
            with self._beside(merge.writer) if is_raced else contextlib.nullcontext():
                replies.append(next(executions))
            if replies[-1].sqlstate == "connection lost":
                raise ConnectionError(f"{replies[-1].message}{merge.sql}")
            if not merge.begin:
                self.between_statements()
        status = TransactionStatus(self.client.pgconn.transaction_status).name
        rows = rows_at_end = None if status == "INERROR" else self._read()
        if status != "IDLE":
            rows_at_end = self.roll_back(merge)
        temp_tables = self.count_temp_tables() if status == "IDLE" else 0
        if merge.alters == "make":
            self._alter(False)
        # If it wrote and says that it did not, the search makes the tables afresh anyway.
        has_written = any(not reply.sqlstate for reply in replies)
        if (has_written and status == "IDLE") or merge.alters or merge.writer:
            self.restore_target()
        if self._statements_prepared >= 20:
            run(self.client, "DEALLOCATE ALL")
            self._statements_prepared = 0
        return Outcome(replies, status, rows, rows_at_end, temp_tables)


class Judge(Subject):
    """Native MERGE, which is not asked what is known: that ROLLBACK undoes it, for one."""

    def enter(self, world):
        super().enter(world)
        self._resting_rows = self._read()

    def warm_up(self, merge, executions):
        pass

    def roll_back(self, merge):
        if merge.alters or merge.writer:
            return super().roll_back(merge)
        run(self.client, "ROLLBACK")
        return self._resting_rows

    def count_temp_tables(self):
        return super().count_temp_tables() if self.world.alteration else 0
