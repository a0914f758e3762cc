"""Short runs of tests/kills.py and tests/soak.py."""
import collections

import kills
import soak


def test_kills_leave_the_table_before_or_after(database, plan):
    outcomes = kills.run(database, plan, count=32, seed=1)
    assert sum(outcomes.values()) == 32
    states = collections.Counter(state for _, state in outcomes)
    assert states["before"] and states["after"]


def test_mixed_load_loses_nothing_and_leaks_no_descriptor(database, plan):
    assert soak.run(database, plan, seconds=0.5, samples=1).problems == []
