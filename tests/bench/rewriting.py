"""The parser and the planner alone, with no server."""
from functools import partial

from bench.report import OURS, at_most, compare, interleave
from bench.rig import PROGRAMS, run

MERGE = """MERGE INTO sales.orders AS t USING {} ON t.id = s.id
WHEN MATCHED AND s.state = 'cancelled' THEN DELETE
WHEN MATCHED THEN UPDATE SET state = s.state, total = s.total, changed = now()
WHEN NOT MATCHED THEN INSERT (id, state, total, changed) VALUES (s.id, s.state, s.total, now());
"""
TYPICAL = MERGE.format("staging.orders AS s")
ROW = "(123456, 'open', 19.99)"


def many_values(size):
    return MERGE.format(f"(VALUES {', '.join([ROW] * (size // (len(ROW) + 2)))}) "
                        "AS s (id, state, total)")


def many_statements(size):
    return TYPICAL * (size // len(TYPICAL))


def seconds(what, text, repeats=1):
    return float(run(PROGRAMS / "rewriting", what, repeats, input=text))


def rewriting(rig):
    """CPU time of `script_parse` and `plan_make`, for the postgres plan and a plain table. The
    warehouse plan cannot be made without a server's answers."""
    repeats = rig.scaled(2500)
    figures = interleave({OURS: partial(seconds, "rewrite", TYPICAL, repeats),
                          "`pg_query_scan`": partial(seconds, "scan", TYPICAL, repeats)},
                         rig.rounds())
    compare("Typical MERGE", figures, "`pg_query_scan`", at_most(10))

    size = rig.scaled(16_000_000)
    peer = "16 times a sixteenth"
    for shape, make in ("VALUES in one MERGE", many_values), ("MERGEs", many_statements):
        whole, part = make(size), make(size // 16)
        figures = interleave({OURS: partial(seconds, "rewrite", whole),
                              peer: lambda: 16 * seconds("rewrite", part)}, rig.rounds(3))
        compare(f"{size / 1e6:g} MB of {shape}", figures, peer, at_most(1.5))
