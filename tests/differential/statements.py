"""Random MERGE statements, and the ways to send them."""
from dataclasses import replace

from differential.expressions import Expressions, refs
from differential.sources import random_source
from differential.writer import random_writer

MATCHED, BY_TARGET, BY_SOURCE = "MATCHED", "NOT MATCHED", "NOT MATCHED BY SOURCE"

# What may be assigned to a column of each kind, its own kind first.
ASSIGNABLE = {"int": ("int",) * 12 + ("numeric", "numeric", "bigint"),
              "bigint": ("bigint", "bigint", "int", "numeric"),
              "numeric": ("numeric", "numeric", "int"),
              "text": ("text",) * 5 + ("int",)}

# Clauses that fail before any row is read. {t} and {s} stand for the keys of target and source.
MISTAKES = (
    "WHEN MATCHED AND {s} = 1 THEN UPDATE SET missing = 1",
    "WHEN MATCHED AND missing THEN DELETE",
    "WHEN MATCHED AND {s} THEN DELETE",
    "WHEN MATCHED AND count(*) > 0 THEN DELETE",
    "WHEN MATCHED AND {s} = 1 THEN UPDATE SET g = 1, g = 2",
    "WHEN MATCHED AND {s} = 1 THEN UPDATE SET g = max({s})",
    "WHEN MATCHED AND {s} = 1 THEN UPDATE SET g = {s} > 0",
    "WHEN MATCHED AND {s} = 1 THEN UPDATE SET g = 'one'",
    "WHEN MATCHED THEN DELETE WHEN MATCHED THEN DO NOTHING",
    "WHEN NOT MATCHED AND {t} IS NULL THEN DO NOTHING",
    "WHEN NOT MATCHED AND {s} = 1 THEN INSERT (k) VALUES ({t})",
    "WHEN NOT MATCHED AND {s} = 1 THEN INSERT (k, g) VALUES (1)",
    "WHEN NOT MATCHED AND {s} = 1 THEN INSERT (k, k) VALUES (1, 1)",
    "WHEN NOT MATCHED AND {s} = 1 THEN DELETE",
)


class Merge:
    """One statement.

    protocol      simple, extended (the unnamed statement) or prepared
    begin         what opens a block, which is then rolled back; None for autocommit
    alters        "make" or "undo", for what befalls the world's alteration after a first try
    alters_late   whether it is made only after BEGIN
    writer        what another transaction does meanwhile
    repeats       how many times in a row it is sent
    keeps_order   whether RETURNING's first column shows the order of the source
    model         for a statement that the judge lacks, SQL with the same effect
    """

    def __init__(self, choices, world):
        self.world = world
        self.features = world.features
        self.protocol = choices.pick(("simple", "simple", "extended", "prepared"))
        self.possible_errors = world.possible_errors()
        self.is_mistaken = False
        self._choose_course(choices.part())
        self.expressions = Expressions(
            world, self.protocol != "simple" and "parameters" in self.features)
        self.model = None
        self.sets_row = False
        self.returning = ""
        self.row_names = {"old": "old", "new": "new"}
        self.keeps_order = False
        self._choose_target(choices.part())
        # The model deletes and inserts, which would move a child table's row to its parent.
        may_remove = ("remove_duplicates" in self.features and "view" not in self.target
                      and world.shape != "inherited" and not (self.alters or self.writer)
                      and not (world.alteration and world.alteration.session))
        if choices.chance(0.03) and may_remove:
            self._remove_duplicates(choices.part())
            return
        source = random_source(choices.part(), world, self.expressions)
        self.source_refs = source.refs
        if " AS j" in source.sql:
            # With this alias, native MERGE lets each clause see bare names that it should not.
            self.target_refs = qualified_only(self.target_refs)
            self.source_refs = qualified_only(self.source_refs)
        if any(ref.can_fail for ref in source.refs):
            self.possible_errors.add("22012")
        self.head = f"{source.with_clause}MERGE INTO {self.target}\nUSING {source.sql}"
        self.on = self._on(choices.part())
        self.clauses = self._clauses(choices.part())
        if choices.chance(0.5 if source.place else 0.2) and "returning" in self.features:
            self.returning = self._returning(choices.part(), source.place)

    @property
    def sql(self):
        return self.text(self.on, self.clauses)

    def text(self, on, clauses):
        return "\n".join([self.head, f"ON {on}", *clauses]) + self.returning

    @property
    def hashable_sql(self):
        """The same statement with an equality in ON, without which the judge has no FULL JOIN."""
        keys = [f"0 * coalesce({side[0].qualified}, 0)"
                for side in (self.target_refs, self.source_refs)]
        return self.text(f"({self.on}) AND {' = '.join(keys)}", self.clauses)

    def and_returning(self, items):
        """What to append so that it also returns these, in which {old} and {new} are the rows."""
        return (", " if self.returning else "\nRETURNING ") + items.format(**self.row_names)

    def _choose_course(self, choices):
        self.begin = choices.pick((None, "BEGIN", "BEGIN"))
        self.repeats = 2 if choices.chance(0.1) else 1
        self.alters = choices.pick((None, "make", "make", "make", "undo"))
        if not self.world.alteration:
            self.alters = None
        elif self.protocol == "prepared" and not self.world.alteration.reaches_prepared:
            self.protocol = "extended"
        self.alters_late = choices.chance(0.3) and self.alters == "make"
        self.writer = None
        if choices.chance(0.4) and "writer" in self.features:
            self.writer = random_writer(choices.part())
            if choices.chance(0.15) and self.begin and not self.alters_late:
                self.begin = "BEGIN ISOLATION LEVEL REPEATABLE READ"
            if self.begin not in (None, "BEGIN") or self.world.shape == "partitioned":
                self.possible_errors.add("40001")

    def _writes_key(self):
        if self.world.key:
            self.possible_errors.add("23505")

    def _choose_target(self, choices):
        name = self.world.target
        self.table = choices.pick((name, name, f"{self.world.schema}.{name}"))
        only = "ONLY " * (choices.chance(0.3) and self.world.shape == "inherited")
        alias = choices.pick(("", " t", " AS t", ' "target"', " AS d"))
        self.target = only + self.table + alias
        qualifier = alias.split()[-1] if alias else choices.pick((name, self.table))
        self.target_refs = refs(qualifier, self.world.columns)

    def _remove_duplicates(self, choices):
        source = choices.pick(("twin", "(SELECT * FROM twin WHERE k > 1)"))
        self.head = f"MERGE INTO {self.target}\nUSING {source} s"
        self.on = f"{self.target_refs[0].qualified} = s.k"
        self.clauses = ["REMOVE DUPLICATES"]
        self._writes_key()
        self.model = (f"DELETE FROM {self.target} USING {source} s WHERE {self.on}; "
                      f"INSERT INTO {self.table} SELECT * FROM {source} s")

    def _on(self, choices):
        scope = self.target_refs + self.source_refs
        t, s = (self.expressions.spell(choices, scope, side[0])
                for side in (self.target_refs, self.source_refs))
        t2, s2 = (choices.pick([ref.qualified for ref in side
                                if ref.kind == "int" and ref.qualifier and not ref.can_fail][::-1])
                  for side in (self.target_refs, self.source_refs))
        forms = ["{t} = {s}"] * 6 + [
            "({s} = {t})", "{t} = {s} AND {t2} = {s2}", "{t} = {s} + 1", "{t2} = {s}", "FALSE",
            "{t} = {s} AND ({both})", "{t} = {s} AND ({target})", "({source}) AND {s} = {t}"]
        if "any_join" in self.features:
            forms += ["{t} IS NOT DISTINCT FROM {s}", "{t} = {s} OR ({t} IS NULL AND {s} IS NULL)",
                      "{t} = {s} OR {t2} = {s2}", "CASE WHEN {t} = {s} THEN 0 ELSE 1 END = 0",
                      "{t} > {s}", "{both}", "TRUE"]
        form = choices.pick(forms)
        # Conditions on one side still name their columns in the scope of both.
        sides = {"both": scope, "target": qualified_only(self.target_refs),
                 "source": qualified_only(self.source_refs)}
        extra = {name: self.expressions.condition(choices, side, 1)
                 for name, side in sides.items() if f"{{{name}}}" in form}
        return form.format(t=t, s=s, t2=t2, s2=s2, **extra)

    def _clauses(self, choices):
        kinds = [MATCHED, BY_TARGET] * 2 + [BY_SOURCE] * ("by_source" in self.features)
        parts = [(part.pick(kinds), part) for part in choices.parts(6, 0.42, least=1)]
        clauses = []
        for position, (kind, part) in enumerate(parts):
            is_last = all(later != kind for later, _ in parts[position + 1:])
            clauses.append(self._clause(part, kind, part.chance(0.4) or not is_last))
        if choices.chance(0.03) and "mistakes" in self.features:
            self.is_mistaken = True
            clauses.insert(0, choices.pick(MISTAKES).format(t=self.target_refs[0].qualified,
                                                            s=self.source_refs[0].qualified))
        return clauses

    def _clause(self, choices, kind, conditional):
        scope = {MATCHED: self.target_refs + self.source_refs, BY_TARGET: self.source_refs,
                 BY_SOURCE: self.target_refs}[kind]
        if kind == BY_TARGET:
            verb = choices.pick(("INSERT",) * 7 + ("DO NOTHING",))
            kind += " BY TARGET" * (choices.chance(0.1) and "by_source" in self.features)
        else:
            verb = choices.pick(("DELETE",) * 2 + ("UPDATE",) * 5 + ("DO NOTHING",))
        if kind == MATCHED and verb != "DO NOTHING":
            self.possible_errors.add("21000")
        condition = ""
        if conditional:
            part = choices.part("condition")
            divides = part.chance(0.04) and verb != "DO NOTHING" and "division" in self.features
            condition = (f" AND {self._division(part, scope)} > 3" if divides
                         else f" AND {self.expressions.condition(part, scope)}")
        write = {"UPDATE": self._update, "INSERT": self._insert}.get(verb)
        action = write(choices.part("action"), scope) if write else verb
        return f"WHEN {kind}{condition} THEN {action}"

    def _division(self, choices, scope):
        """Fails for some rows, which shows whether a clause was evaluated without being chosen."""
        self.possible_errors.add("22012")
        return f"12 / {self.expressions.column(choices, scope, 'int')}"

    def _assigned(self, choices, scope, column):
        choices = choices.part()
        form = choices.pick(["source"] * 7 + ["value"] * 7 + ["untyped"] * 3 + ["default", "12 /"])
        if form == "untyped":
            return self.expressions.untyped(choices, column.kind)
        if form == "default":
            return "DEFAULT"
        if form == "12 /" and column.kind == "int" and "division" in self.features:
            return self._division(choices, scope)
        offered = [ref for ref in self.source_refs if ref in scope and ref.kind == column.kind]
        if form == "source" and offered:
            ref = offered[0] if column.name == "k" else choices.pick(
                offered + [ref for ref in offered if ref.can_fail] * 4)
            if spelt := self.expressions.spell(choices, scope, ref):
                return self._guarded(choices.part(), scope, spelt) if ref.can_fail else spelt
        kind = choices.pick(ASSIGNABLE.get(column.kind, (column.kind,)))
        return self.expressions.value(choices, scope, kind)

    def _guarded(self, choices, scope, fragile):
        """Perhaps behind a test of the source row, as loaders of change data write it."""
        ref = choices.pick([ref for ref in self.source_refs
                            if ref.kind == "int" and not ref.can_fail])
        forms = ("{x}", "{x}", "CASE WHEN {n} > 2 THEN {x} END", "coalesce(nullif({n}, 3), {x})",
                 "CASE {n} WHEN 0 THEN 0 WHEN 1 THEN 1 WHEN 2 THEN 2 ELSE {x} END",
                 "CASE WHEN {n} IS NULL OR {n} < 3 OR {x} > 3 THEN -1 ELSE {x} END")
        return choices.pick(forms).format(x=fragile, n=self.expressions.spell(choices, scope, ref))

    def _update(self, choices, scope):
        key, *others = self.world.columns
        columns = choices.part().subset(others, 0.5) or others[:1]
        if choices.chance(0.2) and "key_changes" in self.features:
            columns.append(key)
            self._writes_key()
        names = [column.name for column in columns]
        # With two of these in one MERGE, PostgreSQL 18.6 mixes up their results.
        if choices.chance(0.04) and "row_subqueries" in self.features and not self.sets_row:
            self.sets_row = True
            row = self.expressions.subquery(choices, scope, "count(*), max({x}.k)")
            self._writes_key()
            return f"UPDATE SET (g, k) = ({row})"
        values = [self._assigned(choices.part(column.name), scope, column) for column in columns]
        if choices.chance(0.15) and len(columns) > 1 and "multi_column_set" in self.features:
            return f"UPDATE SET ({', '.join(names)}) = ({', '.join(values)})"
        return "UPDATE SET " + ", ".join(map("{} = {}".format, names, values))

    def _insert(self, choices, scope):
        self._writes_key()
        form = choices.pick(["named"] * 12 + ["all"] * 5 + ["leading"] * 2 + ["defaults"])
        if form == "defaults":
            return "INSERT DEFAULT VALUES"
        columns, listed = self.world.columns, ""
        if form == "named":
            columns = choices.part().shuffled(columns[:1] + choices.part().subset(columns[1:], 0.6))
            listed = f" ({', '.join(column.name for column in columns)})"
        elif form == "leading":
            columns = columns[:choices.pick((1, 2))]
        values = [self._assigned(choices.part(column.name), scope, column) for column in columns]
        return f"INSERT{listed} VALUES ({', '.join(values)})"

    def _returning(self, choices, place):
        scope = self.target_refs + self.source_refs
        self.keeps_order = bool(place)
        items, options, sides = [place] * bool(place), "", [self.target_refs, self.source_refs]
        if choices.chance(0.6) and "old_and_new" in self.features:
            renamed = choices.pick(({}, {}, {"old": "was"}, {"new": "now", "old": "was"},
                                    {"old": "new", "new": "old"}))
            self.row_names |= renamed
            options = ", ".join(f"{row.upper()} AS {name}" for row, name in renamed.items())
            versions = [qualified_only(refs(name, self.world.columns))
                        for name in self.row_names.values()]
            scope, sides = scope + 2 * (versions[0] + versions[1]), sides + 2 * versions
        for part in choices.parts(4, 0.5, least=1):
            form = part.pick(("merge_action()", "*", "side", "value", "value", "labelled"))
            if form == "side":
                form = part.pick(sides)[0].qualifier + ".*"
            elif form in ("value", "labelled"):
                value = self.expressions.value(part, scope, part.pick(scope).kind, 1)
                form = value + (self.expressions.label(part) or " AS act") * (form == "labelled")
            items.append(form)
        return f"\nRETURNING {f'WITH ({options}) ' * bool(options)}{', '.join(items)}"


def qualified_only(scope):
    return [replace(ref, has_bare_name=False) for ref in scope if ref.qualifier]
