"""What the tests of batches share. PostgreSQL 18, which runs executions in order, judges."""
from batches.judge import lines_of
from support.pgwire import SYNC, Client, bind, execute, parse

COUNT = 120
TABLE = ("CREATE TABLE t (k int PRIMARY KEY, v int CHECK (v <> -1), u int);"
         "INSERT INTO t SELECT n, 0, n FROM generate_series(1, 60) n")
SOURCE = "(SELECT CAST($1 AS int) AS k, CAST($2 AS int) AS v) AS s"
UPDATE = "WHEN MATCHED THEN UPDATE SET v = t.v * 2 + s.v"
INSERT = "WHEN NOT MATCHED THEN INSERT (k, v) VALUES (s.k, s.v)"
DELETE = "WHEN MATCHED AND s.v % 7 = 0 THEN DELETE"
ROWS = [(n % 100, n) for n in range(COUNT)]
SIZE = ("CREATE FUNCTION size() RETURNS int LANGUAGE plpgsql STABLE "
        "AS 'BEGIN RETURN (SELECT count(*) FROM t); END'")
SET_U = "WHEN MATCHED THEN UPDATE SET u = s.v"
MANY_ROWS = [(n % 250, n) for n in range(300)]


def merge(*clauses, source=SOURCE, on="t.k = s.k"):
    return f"MERGE INTO t USING {source} ON {on} {' '.join(clauses or (UPDATE, INSERT))}"


def executions(rows, **options):
    return [message for row in rows for message in (bind(*row, **options), execute())]


def batch(sql=merge(), rows=ROWS):
    """A group of the PostgreSQL plan need not be large if each execution is parsed."""
    return [*(message for row in rows for message in (parse(sql), *executions([row]))), SYNC]


class Pair:
    """A proxy and the judge, which are given the same tables and the same messages."""

    def __init__(self, admin, database, judge, cleanup):
        self.admin, self.database, self.judge = admin, database, judge
        self.client, self.native = (cleanup.enter_context(Client(to))
                                    for to in (admin.proxy, judge))

    def create(self, sql):
        for database in self.database, self.judge:
            database.sql(sql)

    @property
    def grouped(self):
        return self.admin.metrics()["merges_grouped_total"]

    def agree(self, *messages):
        """Returns the replies."""
        until = "Z" * sum(message.kind in "SQ" for message in messages)
        ours, native = (lines_of(client.exchange(messages, until))
                        for client in (self.client, self.native))
        assert ours == native
        if self.client.status != "E":
            ours, native = (sorted(client.sql("SELECT * FROM t").rows, key=repr)
                            for client in (self.client, self.native))
            assert ours == native
        return self.client.received


def trigger(table, events="INSERT"):
    return ("CREATE SEQUENCE numbers; CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS "
            "$$BEGIN NEW.u := nextval('numbers'); RAISE NOTICE 'stamp'; RETURN NEW; END$$;"
            f"CREATE TRIGGER stamp BEFORE {events} ON {table} "
            "FOR EACH ROW EXECUTE PROCEDURE stamp()")
