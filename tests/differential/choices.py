"""Random choices that can be replayed and shrunk.

Every choice is a number with a path, and zero always means the simplest option. Forgetting the
numbers under a path thus gives a simpler case that is still valid, and leaves the rest as it was.
"""


class Choices:
    def __init__(self, random=None, made=None, path=()):
        """Draws from `random`; without it, replays `made`."""
        self.random = random
        self.made = {} if made is None else made
        self._path = path
        self._count = 0

    def _next_path(self):
        self._count += 1
        return self._path + (self._count,)

    def _choose(self, draw):
        path = self._next_path()
        if self.random is None:
            return self.made.get(path, 0)
        number = draw(self.random.random())
        if number:
            self.made[path] = number
        return number

    def part(self, name=None):
        """Choices for one part of the case, which can shrink without disturbing the others."""
        return Choices(self.random, self.made, self._path + (name,) if name else self._next_path())

    def chance(self, probability):
        return bool(self._choose(lambda x: int(x < probability)))

    def pick(self, options):
        """Put the simplest option first, and repeat an option to make it likelier."""
        return options[self._choose(lambda x: int(x * len(options))) % len(options)]

    def parts(self, most, probability, least=0):
        """The parts for a list's elements."""
        parts = [self.part() for _ in range(most)]
        return [part for i, part in enumerate(parts) if part.chance(probability) or i < least]

    def subset(self, options, probability):
        return [option for option in options if self.chance(probability)]

    def shuffled(self, options):
        left = list(options)
        return [left.pop(self.pick(range(len(left)))) for _ in options]


def simpler(made):
    """Changes to try, largest first: a path to forget, or a path and a lower number for it."""
    prefixes = {path[:length] for path in made for length in range(1, len(path) + 1)}
    for prefix in sorted(prefixes, key=lambda prefix: (len(prefix), str(prefix))):
        yield prefix, 0
    for path, number in made.items():
        if number > 1:
            yield path, 1


def shrink(made, still_fails, budget=1500):
    """Returns the simplest choices found, in `budget` tries, for which still_fails holds."""
    progress = True
    while progress:
        progress = False
        for prefix, number in list(simpler(made)):
            trial = {path: value for path, value in made.items() if path[:len(prefix)] != prefix}
            if number and prefix in made:
                trial[prefix] = number
            if trial == made:
                continue
            if (budget := budget - 1) < 0:
                return made
            if still_fails(trial):
                made, progress = trial, True
    return made
