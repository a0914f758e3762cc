"""One connection's statements: rules, locks, snapshots and transactions.

Every statement runs inside a transaction block on PostgreSQL, whatever the client's state, so that
the simple and the extended protocol share one path.
"""
import functools
import json
from dataclasses import dataclass, field

from . import checks, procedures
from .analysis import Analysis, Relation
from .backend import Result
from .lexer import lex, quote_text
from .locks import APPEND, EXCLUSIVE, READ, WRITE
from .plans import SETTINGS, plan
from .products import BUILD_OF_TODAY
from .rules import as_redshift_reports, isolation_violation
from .syntax import WRITES, Statement
from .translate import real_table
from .wire import SqlError

IDLE, IMPLICIT, BLOCK, FAILED = "idle", "implicit", "block", "failed"
_ENDINGS = ("commit", "end", "rollback", "abort")
_DDL = ("create", "drop", "alter", "truncate", "attach", "detach", "grant", "revoke", "comment")


@dataclass(frozen=True)
class Setting:
    """Where a statement runs. The defaults break no rule, and serve at Parse."""
    alone: bool = True  # the only statement of its transaction, as far as can be known
    in_block: bool = False
    several: bool = True  # one of several in a query string
    changed: frozenset = frozenset()  # see checks.changes


@dataclass
class Transaction:
    began: int | None = None  # Locks.commits when PostgreSQL's transaction began
    has_snapshot: bool = False  # whether Redshift would have fixed its snapshot by now
    preamble: list = field(default_factory=list)  # the SETs from before that
    relations: dict = field(default_factory=dict)
    changed: frozenset = frozenset()
    written: set = field(default_factory=set)


@dataclass
class Known:
    """What holds for a statement each time that it meets tables of the same description."""
    open_rules: list  # it has passed the others, wherever it runs
    plans: dict = field(default_factory=dict)  # by the session's settings


@functools.lru_cache(maxsize=512)
def _parse(text, redshift, fold_quoted):
    return [Statement(nodes, text) for nodes in lex(text, redshift, fold_quoted)]


def _fixes_snapshot(statement):
    """Whether reading a catalog does so on Redshift is unknown. Here it does."""
    if statement.verb in ("select", "with"):
        return bool(statement.tables or statement.has("into"))
    return statement.verb not in ("lock", "set", "reset", "show", "prepare", "deallocate")


class Executor:
    def __init__(self, server, backend, database):
        self.server, self.backend, self.database = server, backend, database
        self.product, self.locks = server.product, server.locks
        self.state = IDLE
        self.transaction = Transaction()
        self.settings = dict(SETTINGS) if self.product.is_redshift else {}
        self.prepared = {}  # by SQL's PREPARE
        self.on_end = lambda: None
        self._catalogs = {}
        self._known = functools.lru_cache(maxsize=512)(lambda *_: Known(server.rules))

    @property
    def status(self):
        return {BLOCK: b"T", FAILED: b"E"}.get(self.state, b"I")

    def parse(self, text):
        redshift = self.product.is_redshift
        return _parse(text, redshift,
                      redshift and self.settings["enable_case_sensitive_identifier"] == "off")

    def describe(self, statement, types):
        """Judges a statement as Parse does. The Result has its parameter types and columns."""
        self.refuse_if_failed(statement)
        if self.product.is_redshift and statement.starts("show procedure"):
            return self.backend.describe("SELECT ''::text", types)
        if self._is_control(statement) or self._is_about_procedure(statement):
            return Result(types=types)
        at = self._check(statement, Setting())
        steps = self._plan(at)
        if not steps.steps or statement.verb in ("set", "alter"):
            return Result(types=types)
        return self._translating_errors(
            at, steps.translation, lambda: self.backend.describe(steps.steps[steps.main], types))

    def bind(self, statement):
        """PostgreSQL 8 starts a SELECT at Bind, with its snapshot and its locks."""
        if not (self.product.is_redshift and statement.verb in ("select", "with")
                and _fixes_snapshot(statement)):
            return
        if self.state == IDLE:
            self.state = IMPLICIT
        self._lock(self._check(statement, Setting()), None)
        if not self.transaction.has_snapshot:
            self._begin()
            self.backend.run("SELECT 1")
            self.transaction.has_snapshot = True

    def execute(self, statement, arguments=None, several=False):
        self.refuse_if_failed(statement)
        self.server.executed.append(statement.text)
        setting = Setting(self.state == IDLE and not several, self.state == BLOCK, several,
                          self.transaction.changed)
        if self.state == IDLE:
            self.state = IMPLICIT
        if self._is_control(statement):
            return self._control(statement)
        if self._is_about_procedure(statement):
            self._begin()
            result = procedures.execute(self, statement)
            self.transaction.has_snapshot |= statement.verb == "create"
            return result
        if statement.verb == "set" and (name := statement.nodes[1].name) in self.settings:
            value = statement.nodes[-1].text.strip("'").lower()
            self.settings[name] = {"true": "on", "false": "off"}.get(value, value)
            return Result("SET")
        return self._run(self._check(statement, setting), arguments)

    def refuse_if_failed(self, statement):
        if self.state == FAILED and statement.verb not in _ENDINGS:
            raise SqlError("25P02", "current transaction is aborted, commands ignored until end of "
                                    "transaction block")

    def finish(self):
        """At Sync and at the end of a query string."""
        if self.state in (IDLE, IMPLICIT):
            self._end("COMMIT")

    def fail(self):
        in_block = self.state in (BLOCK, FAILED)
        if self.product.is_redshift or not in_block:  # Otherwise a savepoint may yet save it.
            self._end("ROLLBACK")
        self.state = FAILED if in_block else IDLE

    def abandon(self):
        self._end("ROLLBACK")

    def _is_about_procedure(self, statement):
        return self.product.is_redshift and statement.starts(
            "create procedure", "create or replace procedure", "call", "show procedure")

    # Transactions

    def _is_control(self, statement):
        return statement.verb in ("begin", "start", *_ENDINGS) and "to" not in statement.words

    def _control(self, statement):
        if statement.verb in _ENDINGS:
            commits = statement.verb in ("commit", "end") and self.state != FAILED
            ending = "COMMIT" if commits else "ROLLBACK"
            self._end(ending)
            return Result(ending)
        if not self.product.is_redshift and self.backend.status == b"I":
            self.backend.run(statement.text)  # Its isolation level counts, unlike on Redshift.
        self.state = BLOCK
        return Result("BEGIN" if statement.verb == "begin" else "START TRANSACTION")

    def _begin(self):
        if self.backend.status == b"I":
            self.transaction.began = self.locks.commits
            level = " ISOLATION LEVEL REPEATABLE READ" * self.product.is_redshift
            self.backend.run(";".join([f"BEGIN{level}", *self.transaction.preamble]))

    def _rewind(self):
        """Drops a snapshot that PostgreSQL has taken before Redshift would."""
        if not self.transaction.has_snapshot and self.backend.status != b"I":
            self.backend.run("ROLLBACK")
            self.transaction.relations.clear()

    def _end(self, ending):
        written = self.transaction.written if ending == "COMMIT" else ()
        self.state, self.transaction = IDLE, Transaction()
        try:
            if self.backend.status != b"I":
                self.backend.run(ending)
        finally:
            self.locks.release(self, written)
            self.on_end()

    # Rules

    def _analyse(self, statement, setting):
        known = self.transaction.relations
        known.update((key, self._catalogs[key]) for key in statement.tables & self._catalogs.keys())
        if missing := sorted(statement.tables - known.keys()):
            self._begin()
            names = list(map(real_table, missing)) if self.product.is_redshift else missing
            found = self.backend.value(f"SELECT standin.describe({quote_text(json.dumps(names))})")
            known.update((key, facts and Relation(*facts))
                         for key, facts in zip(missing, json.loads(found)))
            self._catalogs.update((key, known[key]) for key in missing
                                  if key.startswith('"pg_catalog".'))
        return Analysis(statement, {key: known[key] for key in statement.tables}, self.product,
                        setting)

    def _check(self, statement, setting):
        if self.product.is_redshift and self.transaction.began != self.locks.commits:
            self._rewind()
        at = self._analyse(statement, setting)
        known, still_open = self._known_of(at), []
        for rule in known.open_rules:
            at.has_shown_setting = False
            if callable(rule.test) and (found := rule.test(at)):
                raise self.server.broke(rule, statement, found)
            if at.has_shown_setting:
                still_open.append(rule)
        known.open_rules = still_open
        return at

    def _known_of(self, at):
        return self._known(at.statement, *(relation and relation.description
                                           for _, relation in sorted(at.relations.items())))

    def _translating_errors(self, at, translation, action):
        try:
            return action()
        except SqlError as error:
            if (position := error.fields.pop("P", None)) and translation:
                error.fields["P"] = str(translation.client_position(int(position)))
            for rule in self.server.rules:
                if rule.test == error.fields["C"]:
                    raise self.server.broke(rule, at.statement, error.fields["M"]) from None
            raise as_redshift_reports(error) if self.product.is_redshift else error from None

    # Locks

    def _wanted_locks(self, at, arguments):
        statement = at.statement
        wanted = [(oid, READ) for oid, _, _ in at.scans()]
        # Since patch 187 INSERT and COPY share their lock.
        append = APPEND if self.product.build >= BUILD_OF_TODAY else WRITE
        for block, table in at.targets(*WRITES):
            if not table.temporary and (self.server.empty_write_locks
                                        or self._hits_rows(at, arguments)):
                wanted.append((table.oid, append if block.kind == "insert" else WRITE))
        if statement.verb == "copy":
            mode = append if statement.has("from") else READ
        else:
            mode = READ if statement.verb == "create" else EXCLUSIVE
        return [(table.oid, mode) for table in at.named] + wanted[::-1]

    def _hits_rows(self, at, arguments):
        """Tries the write and takes it back. One that fails or waits has met a row."""
        steps = self._plan(at)
        self.backend.run("SAVEPOINT trial; SET LOCAL lock_timeout = 1")
        try:
            return any([self.backend.run(step, arguments).count for step in steps.steps])
        except SqlError:
            return True
        finally:
            self.backend.run("ROLLBACK TO trial; RELEASE trial")

    def _lock(self, at, arguments):
        """Takes the statement's locks, before its snapshot if it is the first to need one."""
        transaction = self.transaction
        while True:
            wanted = [((self.database, oid), mode)
                      for oid, mode in self._wanted_locks(at, arguments)]
            needed = [lock for lock in wanted if not self.locks.holds(self, *lock)]
            for lock in needed:
                if not self.locks.try_acquire(self, *lock):
                    self._rewind()
                    self.locks.acquire(self, *lock)
            if transaction.has_snapshot or not needed or (
                    transaction.began == self.locks.commits and self.backend.status != b"I"):
                break
            self._rewind()
            at = self._analyse(at.statement, at.setting)
        writes = [table for table, mode in wanted if mode in (APPEND, WRITE)]
        for table in writes if transaction.has_snapshot else ():
            if self.locks.changed_since(table, transaction.began):
                raise isolation_violation(table[1])
        return at, writes

    # Running

    def _plan(self, at):
        plans, settings = self._known_of(at).plans, tuple(self.settings.values())
        if settings not in plans:
            plans[settings] = plan(at, self.settings, self.server)
        return plans[settings]

    def _run(self, at, arguments):
        statement, transaction = at.statement, self.transaction
        subject, writes = self._subject(at), []
        if self.product.is_redshift and subject:
            subject, writes = self._lock(subject, arguments)
            at = subject if subject.statement is statement else at
        steps = self._plan(at)
        if not statement.starts("vacuum", "create database", "drop database"):
            self._begin()
        elif at.setting.alone:
            self._end("COMMIT")
        if self.product.is_redshift and subject:
            self._refuse_protected(subject)
        results = [self._translating_errors(at, steps.translation if i == steps.main else None,
                                            lambda: self.backend.run(step, arguments))
                   for i, step in enumerate(steps.steps)]
        result = results[steps.main] if results else Result()
        if result.count != 0:
            transaction.written.update(writes)
        self._note(at, subject, steps)
        if steps.tag:
            result.tag = steps.tag.format(result.count)
        elif self.product.is_redshift and result.tag.startswith("SELECT"):
            result.tag = "SELECT"
        return result

    def _refuse_protected(self, at):
        """t_ddm-considerations and t_rls_usage. It breaks no rule: it is how one finds out."""
        for kind in filter(None, (table and table.protection for table in at.relations.values())):
            if self.backend.value("SHOW standin.enable_case_sensitive_super_attribute") == "on":
                raise SqlError("0A000", f"{kind} protected relation does not support session level "
                               "config on case sensitivity being different from its default value.")

    def _subject(self, at):
        """The analysis of what really reads and writes tables, if anything does."""
        statement = at.statement
        if statement.verb == "execute" and statement.nodes[1].name in self.prepared:
            return self._analyse(self.prepared[statement.nodes[1].name], at.setting)
        if statement.verb == "prepare":
            self.prepared[statement.nodes[1].name] = statement
        elif statement.verb != "explain" and (
                statement.definition is None or statement.definition.kind == "table"):
            return at
        return None

    def _note(self, at, subject, steps):
        statement, transaction = at.statement, self.transaction
        if self.state == FAILED:  # This was ROLLBACK TO.
            self.state = BLOCK
        if statement.verb in (*_DDL, "set", "reset", "rollback", "discard") or statement.has(
                "set_config"):
            transaction.relations.clear()
        if not self.product.is_redshift:
            return
        if subject:
            self.server.count_scans(name for _, name, storage in subject.scans() if storage)
            transaction.changed |= checks.changes(subject)
            if checks.joins_without_equality(subject):
                self.server.nested_loops.append(statement.text)
        if statement.verb in _DDL and not (statement.definition and statement.definition.temporary):
            transaction.written.add((self.database, 0))
        if _fixes_snapshot(statement):
            transaction.has_snapshot = True
        elif not transaction.has_snapshot and (
                statement.verb in ("set", "reset") or statement.has("set_config")):
            transaction.preamble += steps.steps
        if statement.verb == "truncate" or checks.must_run_alone(at) or checks.external_inserts(at):
            state = self.state
            transaction.written.update((self.database, table.oid) for table in at.named)
            self._end("COMMIT")
            self.state = state
