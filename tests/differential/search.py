"""Looks for a statement on which a subject and the judge differ, and shrinks it."""
import collections
import dataclasses
import random

from differential.choices import Choices, shrink
from differential.judge import DIFFERENT, failed_cleanly, verdict
from differential.statements import Merge
from differential.world import World

STATEMENTS_PER_WORLD = 25
REFUSED = "refused"


class Search:
    def __init__(self, judge, subject, features, allow_refusals=False):
        self.judge = judge
        self.subject = subject
        self.features = features
        self.allow_refusals = allow_refusals
        self.verdicts = collections.Counter()
        self.native_sqlstates = collections.Counter()
        self._world_choices = None

    def differences(self, seed, statements, first=0, shrink_budget=1500):
        """Yields a report of each difference. A statement depends only on seed and number."""
        for number in range(first, first + statements):
            if number == first or number % STATEMENTS_PER_WORLD == 0:
                world = Choices(random.Random(f"{seed} world {number // STATEMENTS_PER_WORLD}"))
                World(world.part("world"), self.features)
            choices = Choices(random.Random(f"{seed} {number}"), dict(world.made))
            found, _, expected, _ = trial = self._try(choices)
            self.verdicts[found] += 1
            self.native_sqlstates[expected.sqlstate or "success"] += 1
            if found == DIFFERENT:
                yield (f"-- seed {seed}, statement {number}\n"
                       + report(*self._shrunk(choices.made, trial, shrink_budget)[1:]))

    def _try(self, choices):
        of_world = {path: number for path, number in choices.made.items() if path[0] == "world"}
        if of_world != self._world_choices:
            self._world_choices = of_world
            world = World(Choices(made=of_world).part("world"), self.features)
            self.judge.enter(world)
            self.subject.enter(world)
        merge = Merge(choices.part("merge"), self.judge.world)
        got = self.subject.try_out(merge)
        found, expected = verdict(self.judge, self.subject, merge, got)
        if found == DIFFERENT:
            # A wrong answer may have come with a wrong commit, so make the tables afresh.
            self._world_choices = None
            refused = self.allow_refusals and got.sqlstate == "0A000"
            if refused and failed_cleanly(self.judge, merge, got):
                found = REFUSED
        return found, merge, expected, got

    def _shrunk(self, made, trial, budget):
        def symptom(trial):
            found, _, expected, got = trial
            return found, expected.sqlstate, got.sqlstate

        smallest = trial

        def still_fails(simpler):
            nonlocal smallest
            attempt = self._try(Choices(made=simpler))
            if symptom(attempt) == symptom(trial):
                smallest = attempt
            return smallest is attempt

        shrink(made, still_fails, budget)
        return smallest


def report(merge, expected, got):
    """A script for psql, with what differs in comments."""
    world = merge.world
    lines = [f"{sql};" for sql in
             (*world.create_sources(), *world.create_target(), *world.fill_target())]
    lines += ["ANALYZE;"] * world.analyzed
    lines.append(f"-- {merge.protocol} protocol, {merge.transaction}, sent {merge.repeats}x")
    if merge.expressions.values:
        lines.append(f"-- parameters {merge.expressions.values}, types {merge.expressions.types}")
    lines.append(f"{merge.sql};")
    for name in (field.name for field in dataclasses.fields(expected)):
        if getattr(expected, name) != getattr(got, name):
            lines += [f"-- {name}, native: {getattr(expected, name)}",
                      f"-- {name}, ours:   {getattr(got, name)}"]
    return "\n".join(lines)
