"""The target as an append-only view. The judge's is a plain table with that primary key."""
from differential.subject import Subject, run
from support.append_only import compact, set_up

STATEMENTS_PER_COMPACTION = 5


class AppendOnly(Subject):
    """The log keeps its history from one statement to the next, until it is compacted."""

    def __init__(self, database, endpoint):
        super().__init__(database, endpoint)
        self.endpoint = endpoint
        self._statements = 0

    def create_target(self):
        super().create_target()
        run(self.owner, "ALTER TABLE tgt RENAME TO original")
        set_up(self.endpoint, "tgt", "--key", "k", "--like", "original")
        self.restore_target()

    def restore_target(self):
        version = "(SELECT coalesce(max(mergeproxy_version), 0) + 1 FROM tgt_log)"
        run(self.owner, f"INSERT INTO tgt_log SELECT *, {version}, true FROM tgt",
            f"INSERT INTO tgt_log SELECT *, {version}, false FROM original")

    def between_statements(self):
        self._statements += 1
        if self._statements % STATEMENTS_PER_COMPACTION == 0:
            compact(self.endpoint, "tgt")
