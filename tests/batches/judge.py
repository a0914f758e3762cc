"""Sends a batch to native MERGE and through the proxy, and compares all that the client sees."""
import collections
import contextlib
import difflib
import itertools

from batches.cases import Case
from support.conversation import REPLIES
from support.pgwire import SYNC, Client, close_statement

TIDYING = ["DROP TABLE IF EXISTS parts, t CASCADE", "DROP SEQUENCE IF EXISTS numbers",
           "DROP FUNCTION IF EXISTS size()", "DROP FUNCTION IF EXISTS stamp()"]
# The smallest groups that the plans make, and a few more.
LEAST = {"postgres": 60, "warehouse": 5}


def line_of(reply):
    if reply.kind == "E":
        fields = reply.fields()
        # Redshift reports a NOT NULL violation as an internal error. Which constraint an execution
        # breaks first depends on the order of the rows that it matches.
        is_violation = fields["C"].startswith("23") or "Cannot insert a NULL" in fields["M"]
        return f"error {'23' if is_violation else fields['C']}"
    if reply.kind == "N":
        return f"notice {reply.fields()['M']}"
    if reply.kind == "T":
        return f"columns {[(name, oid, form) for name, oid, *_, form in reply.columns()]}"
    if reply.kind == "C" and reply.body.startswith(b"SELECT"):
        return "SELECT"  # Redshift gives no count.
    return f"{REPLIES[reply.kind]} {reply.values() if reply.kind == 'D' else reply.body}"


def lines_of(replies):
    """One execution's rows may come in any order."""
    runs = itertools.groupby(replies, lambda reply: reply.kind == "D")
    return [line for are_rows, run in runs
            for line in (sorted if are_rows else list)(map(line_of, run))]


def without_lead_up(lines):
    """Leaves out what comes before an error in its batch: Redshift cannot name the row."""
    kept, start = [], 0
    for line in lines:
        if line.startswith("error"):
            del kept[start:]
        kept.append(line)
        start = len(kept) if line.startswith("ReadyForQuery") else start
    return kept


class Side:
    """The tables are made behind the endpoint's back, and its connection stays open."""

    def __init__(self, database, endpoint, is_laid_out=False, user=None):
        settings = {name: value for name, value in getattr(database, "login", {}).items()
                    if name in ("user", "options")}
        self.owner = Client(database, 120, **settings)
        self.grants = [f"GRANT ALL ON t TO {user}"] * bool(user)
        if user:
            self.owner.sql(f"CREATE USER {user}")
        self.client = Client(endpoint, 120, **settings | ({"user": user} if user else {}))
        self.is_laid_out = is_laid_out
        self.errors = []

    def close(self):
        self.owner.close()
        self.client.close()

    def send(self, case):
        return self.client.exchange(case.messages, "Z" * case.messages.count(SYNC), case.piece)

    def close_statements(self, case):
        self.client.exchange([*map(close_statement, case.names.values()), SYNC], "Z")

    def run(self, case):
        client = self.client
        self.owner.sql("; ".join([*TIDYING, case.create + case.layout * self.is_laid_out,
                                  *self.grants, *case.filling * (not case.is_rehearsed)]))
        # A MERGE in a transaction block may fail once on a table that was replaced unseen.
        client.sql("SET timezone = 'UTC'")
        if case.is_rehearsed:
            self.send(case)
            self.close_statements(case)
            self.owner.sql("; ".join(["DELETE FROM t", *case.filling]))
        if self.is_laid_out:
            client.sql(f"SET optimizer = {case.pick(['on', 'off'])}")
        if case.begin == "before":
            client.sql("BEGIN")
        replies = self.send(case)
        self.errors = [reply.fields() for reply in replies if reply.kind == "E"]
        lines = lines_of(replies)
        if client.status != "I":
            lines += client.sql("COMMIT").tags
        self.close_statements(case)
        lines += sorted(map(str, self.owner.sql("SELECT * FROM t").rows))
        client.received.clear()
        self.owner.received.clear()
        return lines


class Trial(contextlib.ExitStack):
    """`plan` is postgres or warehouse, and `product` as in Case. `user` is an ordinary one to
    make and to send as."""

    def __init__(self, judge, database, endpoint, plan, product, is_real=False, user=None):
        super().__init__()
        self.native = self.enter_context(contextlib.closing(Side(judge, judge)))
        self.ours = self.enter_context(contextlib.closing(
            Side(database, endpoint, is_real and product == "greenplum", user)))
        self.least, self.product, self.is_real = LEAST[plan], product, is_real
        self.may_name = True
        self.tally = collections.Counter()

    def difference(self, seed, number):
        """A report of how this batch differs, or None."""
        case = Case(self.product, f"{seed}/{number}", self.least, self.is_real, self.may_name)
        native, ours = self.native.run(case), self.ours.run(case)
        self.tally.update({"batches": 1, "executions": case.count,
                           "failing batches": bool(self.native.errors)})
        # A stand-in reports a bad value at the Execute, and not at the Bind.
        if self.product == "redshift" or (self.product == "greenplum" and not self.is_real):
            native, ours = without_lead_up(native), without_lead_up(ours)
        if native == ours:
            return None
        diff = difflib.unified_diff(native, ours, "native", "proxied", lineterm="", n=1)
        return "\n".join([f"-- --seed {seed} --first {number} --batches 1 --least {self.least}",
                          str(case), *itertools.islice(diff, 20),
                          f"native: {self.native.errors[:1]}", f"proxied: {self.ours.errors[:1]}"])


def plan_and_product(backend):
    """The warehouse plan on PostgreSQL respells the SQL as for Redshift, but runs anything."""
    product = next((name for name in ("redshift", "greenplum") if name in backend.names),
                   "postgres")
    return "warehouse" if "warehouses" in backend.names else "postgres", product
