"""Redshift's table locks, and which tables have changed since a snapshot.

They are kept here rather than in PostgreSQL, whose locks would need other privileges and would be
granted only after the snapshot that they have to precede.
"""
import threading
from collections import defaultdict

from .wire import SqlError

READ, APPEND, WRITE, EXCLUSIVE = "read", "append", "write", "exclusive"
_CONFLICTS = {READ: {EXCLUSIVE}, APPEND: {WRITE, EXCLUSIVE}, WRITE: {APPEND, WRITE, EXCLUSIVE},
              EXCLUSIVE: {READ, APPEND, WRITE, EXCLUSIVE}}


class Locks:
    """An owner is any object that stands for a connection; a table is (database, oid)."""

    def __init__(self):
        self.commits = 0  # counts the commits that changed anything; a snapshot is a value of it
        self.waiting = {}  # owner -> (table, mode)
        self._held = defaultdict(set)  # owner -> {(table, mode)}
        self._changed_at = {}
        self._cancelled = set()
        self._condition = threading.Condition()

    def holds(self, owner, table, mode):
        with self._condition:
            return (table, mode) in self._held[owner]

    def try_acquire(self, owner, table, mode):
        with self._condition:
            if self._blockers(owner, table, mode):
                return False
            self._held[owner].add((table, mode))
            return True

    def acquire(self, owner, table, mode):
        with self._condition:
            self.waiting[owner] = table, mode
            try:
                while not self.try_acquire(owner, table, mode):
                    if self._waits_for(owner, owner, set()):
                        raise SqlError("40P01", "deadlock detected")
                    self._condition.wait()
                    if owner in self._cancelled:
                        raise SqlError("57014", "canceling statement due to user request")
            finally:
                del self.waiting[owner]
                self._cancelled.discard(owner)

    def cancel(self, owner):
        """Ends the owner's wait. False if it was not waiting."""
        with self._condition:
            if owner in self.waiting:
                self._cancelled.add(owner)
                self._condition.notify_all()
            return owner in self.waiting

    def release(self, owner, committed=()):
        with self._condition:
            self.commits += bool(committed)
            self._changed_at.update(dict.fromkeys(committed, self.commits))
            if self._held.pop(owner, None):
                self._condition.notify_all()

    def changed_since(self, table, snapshot):
        return self._changed_at.get(table, 0) > snapshot

    def _blockers(self, owner, table, mode):
        return [other for other, held in self._held.items() if other is not owner
                and any((table, conflict) in held for conflict in _CONFLICTS[mode])]

    def _waits_for(self, owner, goal, seen):
        if owner in seen or owner not in self.waiting:
            return False
        seen.add(owner)
        return any(other is goal or self._waits_for(other, goal, seen)
                   for other in self._blockers(owner, *self.waiting[owner]))
