"""Decides whether an outcome is one that native MERGE could have had."""
import copy
import re
from dataclasses import replace

from support import messages

AGREED = "agreed"
DIFFERENT = "different"
# Names that the server makes up for the world's tables and constraints start so.
MADE_UP = ("tgt", "src", "late", "former")
FRAGILE = re.compile(r"(?<=\*, )12 / (.+) AS ratio")
VOLATILE = re.compile(r"\b(drawn|mod|random)\(")
TEXT_OID, VARCHAR_OID = 25, 1043
# The last is an OR of equalities that are the same, once two of the source's names mean one column.
FOLDED_SINCE = {r" IN \(": 110000, r" ANY \(": 110000, " IS NULL": 170000, " NOT NULL": 170000,
                r"\bk = \S+ OR \S*\bk = ": 140000}


def varied(merge, **changes):
    other = copy.copy(merge)
    vars(other).update(changes)
    return other


def native_outcome(judge, merge, sql=None):
    if not merge.model:
        return judge.try_out(merge, sql)
    return judge.try_out(varied(merge, protocol="simple"), merge.model)


def without_tags(outcome):
    """Redshift does not document what REMOVE DUPLICATES counts."""
    return replace(outcome, replies=[replace(reply, tag=None) for reply in outcome.replies])


def without_text_type(outcome):
    """Redshift calls it varchar."""
    return replace(outcome, replies=[
        replace(reply, columns=[(name, VARCHAR_OID if oid == TEXT_OID else oid)
                                for name, oid in reply.columns]) for reply in outcome.replies])


def fails_in_planning(judge, merge, sql, sqlstate):
    return judge.try_out(merge, f"EXPLAIN {sql}").sqlstate == sqlstate


def verdict(judge, subject, merge):
    """Runs it on both sides. Returns a verdict, then the native outcome and the subject's.

    The verdict is AGREED, the reason why another answer is right, or starts with DIFFERENT.
    """
    got = subject.try_out(merge)
    found, expected = compare(judge, subject, merge, got)
    may_fail_once = merge.begin and subject.may_be_stale and len(got.replies) == 1
    if found == DIFFERENT and may_fail_once and got.sqlstate and failed_cleanly(judge, merge, got):
        got = subject.try_out(merge, fails_first=True)
        found, expected = compare(judge, subject, merge, got)
        subject.may_be_stale = bool(merge.alters)
        if not found.startswith(DIFFERENT):
            found = "agreed: at the second try, after an alteration had failed one block"
    return found, expected, got


def compare(judge, subject, merge, got):
    found, expected = compare_in_one_order(judge, subject, merge, got)
    if found != DIFFERENT or not merge.writer:
        return found, expected
    one_by_one = varied(merge, writer=replace(merge.writer, overlaps=False))
    if compare_in_one_order(judge, subject, one_by_one, got)[0] != DIFFERENT:
        return "agreed: as if the writer had gone first", expected
    return excuse_for_a_race(judge, subject, merge, got) or DIFFERENT, expected


def judge_outcome(judge, merge, got=None):
    """Returns it with the SQL that gave it: another ON, if the judge cannot join on this one."""
    expected = native_outcome(judge, merge)
    if expected != got and "FULL JOIN is only supported" in expected.replies[-1].message:
        return native_outcome(judge, merge, merge.hashable_sql), merge.hashable_sql
    return expected, merge.sql


def compare_in_one_order(judge, subject, merge, got):
    expected, sql = judge_outcome(judge, merge, got)
    if expected.sqlstate == "XX000":
        return "not judged: the judge had an internal error", expected
    if merge.model:
        expected, got = without_tags(expected), without_tags(got)
    if subject.is_redshift:
        expected, got = without_text_type(expected), without_text_type(got)
    if expected == got:
        return blemish(merge, expected.replies[-1], got.replies[-1]) or AGREED, expected
    if expected.sqlstate == "22012" and FRAGILE.search(merge.head):
        # The judge's plan computes it early. If any row needed it, the odd number will show.
        harmless = FRAGILE.sub(r"CASE \1 WHEN 0 THEN -77 ELSE 12 / \1 END AS ratio", merge.head)
        if compare_in_one_order(judge, subject, varied(merge, head=harmless), got)[0] != DIFFERENT:
            return "agreed: only the judge computed a source column that no clause used", expected
    return excuse(judge, subject, merge, sql, expected, got) or DIFFERENT, expected


def blemish(merge, native, ours):
    """What is wrong with a reply that has the right SQLSTATE or rows."""
    if not ours.sqlstate:
        places = [int(row[0]) for row in ours.rows_as_sent if merge.keeps_order and row[0]]
        return None if places == sorted(places) else f"{DIFFERENT}: not in the source's order"
    if ours.told == native.told:
        return None
    alteration = merge.world.alteration
    own = [native.told, merge.sql, *merge.world.definitions,
           *(alteration.make if alteration else ())]
    # Which row or mistake is met first may differ, and the name with it.
    strange = [name for name in messages.foreign_names(ours.told.split("\n")[0], *own)
               if not name.startswith(MADE_UP)]
    strange += set(messages.GENERATED_NAME.findall(ours.told)) - messages.words(" ".join(own))
    if strange:
        return f"{DIFFERENT}: the error has a name that is not the user's"
    return None


def excuse_for_a_race(judge, subject, merge, got):
    writes = [clause for clause in merge.clauses if not clause.endswith("DO NOTHING")]
    if (any("BY SOURCE" in clause for clause in writes) and "THEN INSERT" in " ".join(writes)
            and "DELETE" in " ".join(merge.writer.changes)):
        return "not judged: the judge inserts a row of NULLs for a BY SOURCE row that was deleted"
    if not (got.sqlstate and failed_cleanly(judge, merge, got)):
        return None
    alteration = merge.world.alteration
    hides_rows = merge.world.shape == "view" or (alteration and alteration.hides_rows)
    if hides_rows and (got.sqlstate == "40001" or "a trigger skipped" in got.replies[-1].told):
        return "refused: a row with no identifier to follow was changed meanwhile"
    version = subject.owner.info.server_version
    if got.sqlstate == "40001" and version <= 90504 and merge.sql.startswith("WITH"):
        return "refused: this release finds a WITH query empty when it judges a row again"
    in_values = any("(SELECT" in line.partition("UPDATE SET")[2] for line in merge.sql.splitlines())
    needs_old_row = "(SELECT" in merge.sql and "old" in merge.sql.partition("RETURNING")[2].lower()
    if got.sqlstate == "40001" and version < 90515 and (in_values or needs_old_row):
        return "refused: this release can crash on a subquery when it judges a row again"
    if "violates row-level security policy (USING" in got.replies[-1].told:
        if version < 100000 and "DELETE" in " ".join(merge.writer.changes):
            return "refused: on 9.x a deleted row looks like one that a policy forbids"
        if any("(true)" not in policy for policy in alteration.set_up[:2]):
            return "refused: a policy hides the row that was changed meanwhile from a lock"
    alone = judge_outcome(judge, varied(merge, writer=None))[0].sqlstate
    if alone == got.sqlstate or {alone, got.sqlstate} <= merge.possible_errors:
        return "agreed: as if it had failed before the writer began"
    return None


def has_two_faults(merge, expected, got):
    """An alteration has made it wrong before any row is read, and it was wrong in another way."""
    alteration = merge.world.alteration
    if not (alteration and expected.sqlstate and got.sqlstate):
        return False
    is_static = expected.sqlstate.startswith(("42", "0A", "22P"))
    folds = expected.sqlstate.startswith("22") or got.sqlstate.startswith("22")
    return (got.sqlstate in alteration.mistakes and (is_static or folds)
            or expected.sqlstate in alteration.mistakes and (folds or merge.is_mistaken))


def failed_cleanly(judge, merge, outcome):
    """After one execution, as any failed statement does. A second may follow a first's commit."""
    nothing = judge.try_out(merge, "SELECT FROM nowhere")
    if len(outcome.replies) > 1:
        nothing = replace(nothing, rows=outcome.rows, rows_at_end=outcome.rows_at_end)
    return replace(outcome, replies=nothing.replies) == nothing


def folds_only_later(subject, on):
    return any(re.search(form, on) and subject.owner.info.server_version < since
               for form, since in FOLDED_SINCE.items())


def starts_alike(failed, other):
    return failed.replies[:-1] == other.replies[:len(failed.replies) - 1]


def reuses_a_key(judge, subject, merge, sql, failed):
    """Whether, in the execution that failed, a row takes a key that another may still hold."""
    if merge.model:
        return False
    traced = judge.try_out(merge, sql + merge.and_returning("merge_action(), {old}.k, {new}.k"))
    moves = [row[-3:] for reply in traced.replies[len(failed.replies) - 1:][:1]
             for row in reply.rows if row[-2] != row[-1]]
    if subject.writes_in_order:
        moves = [move for move in moves if move[0] == b"UPDATE"]
    freed, taken = ({move[side] for move in moves} - {None} for side in (1, 2))
    return not freed.isdisjoint(taken)


def excuse(judge, subject, merge, sql, expected, got):
    cannot_join = got.sqlstate and "FULL JOIN is only supported" in got.replies[-1].message
    if cannot_join and expected.sqlstate and failed_cleanly(judge, merge, got):
        return "agreed: the judge cannot make that join either, and met another error first"
    if cannot_join and folds_only_later(subject, merge.on) and failed_cleanly(judge, merge, got):
        return "refused: only a later planner sees that this ON is constant, as FULL JOIN needs"
    if got.sqlstate and "Redshift cannot run this correlated" in got.replies[-1].message:
        if failed_cleanly(judge, merge, got):
            return "refused: Redshift has no outer join on such a subquery"
    if got.sqlstate and "that may depend on $" in got.replies[-1].message:
        if subject.is_redshift and failed_cleanly(judge, merge, got):
            return "refused: Redshift cannot return a column whose type hangs on a parameter"
    if got.sqlstate and "what a BEFORE trigger makes" in got.replies[-1].message:
        if merge.alters == "make" and merge.returning and failed_cleanly(judge, merge, got):
            return "refused: the warehouse plan cannot return what a trigger makes of a row"
    if got.sqlstate and "source of MERGE has several columns" in got.replies[-1].message:
        if subject.is_redshift and merge.alters and failed_cleanly(judge, merge, got):
            return "refused: on Redshift, an alteration gave the source two columns of one name"
    if got.sqlstate and "cannot be told apart" in got.replies[-1].message:
        if VOLATILE.search(sql) and merge.world.key != "PRIMARY KEY":
            if failed_cleanly(judge, merge, got):
                return "refused: a volatile condition might treat identical rows differently"
        several = sql.count("THEN UPDATE") > 1
        if subject.is_redshift and several and failed_cleanly(judge, merge, got):
            return "refused: on Redshift, one UPDATE clause made a row look like another's"
    if got.sqlstate == "0A000" and "takes one UPDATE clause" in got.replies[-1].message:
        has_trigger = merge.alters and "EACH STATEMENT" in " ".join(merge.world.alteration.make)
        repeats_verb = max(sql.count("THEN UPDATE"), sql.count("THEN DELETE")) > 1
        if (has_trigger and repeats_verb and merge.world.shape == "view"
                and subject.owner.info.server_version < 100000
                and failed_cleanly(judge, merge, got)):
            return "refused: on 9.x a view's statement triggers would fire for each clause"
    if got.sqlstate == "0A000" and "skip-level correlations" in got.replies[-1].message:
        if merge.world.greenplum and failed_cleanly(judge, merge, got):
            return "refused: Greenplum's planner cannot correlate across two levels"
    if got.sqlstate == "XX000" and merge.world.greenplum and failed_cleanly(judge, merge, got):
        # One about the transaction would be the proxy's doing.
        if planner_fault := re.search(r"\((?!cdbtm)\w+\.c(pp)?:\d+\)", got.replies[-1].told):
            return f"not judged: Greenplum had an internal error {planner_fault[0]}"
    if has_two_faults(merge, expected, got) and failed_cleanly(judge, merge, got):
        return "agreed: the statement has two faults, and the other was found first"
    skips_rows = merge.alters == "make" and merge.world.alteration.skips_rows
    if got.sqlstate == "21000" and skips_rows and failed_cleanly(judge, merge, got):
        unaltered = varied(merge, alters=None, alters_late=False)
        if judge.try_out(unaltered, sql).sqlstate or len(got.replies) > 1:
            return "refused: a row is matched twice, though a trigger would skip it"
    if got.sqlstate and not (got.sqlstate in merge.possible_errors
                             and failed_cleanly(judge, merge, got)):
        return None
    if got.sqlstate and expected.sqlstate in merge.possible_errors - {got.sqlstate}:
        if got.replies[:-1] == expected.replies[:-1]:
            return "agreed: another row's error came first"
    if "23505" in (expected.sqlstate, got.sqlstate):
        with judge.with_deferred_key():
            orderless = native_outcome(judge, merge, sql)
            collides = got.sqlstate == "23505" and reuses_a_key(judge, subject, merge, sql, got)
        if got == orderless or (collides and starts_alike(got, orderless)):
            return "agreed: a key was reused, which depends on row order"
        fails_alike = got.replies[:-1] == orderless.replies[:-1] and got.rows == orderless.rows
        if got.sqlstate and orderless.sqlstate and (got.sqlstate != "23505" or fails_alike):
            return "agreed: another row's error came first"
    if expected.sqlstate in ("22001", "22003", "22012") and not merge.model:
        if fails_in_planning(judge, merge, sql, expected.sqlstate):
            return "not judged: the judge's planner evaluated a failing constant"
    return None
