"""Random USING clauses. The first column of each is an integer to join on."""
from dataclasses import dataclass, replace

from differential.expressions import LABELS, Ref, cast, refs
from differential.world import DIM_COLUMNS, Column

PLACE = Column("place", "int", "int")


@dataclass
class Source:
    sql: str
    refs: list
    with_clause: str = ""
    # An integer that never falls from one of its rows to the next, if they have an order.
    place: str = ""


def aliased(choices, sql, columns, must_list=False):
    alias = choices.pick(("s", "s", "source", '"using"', "l"))
    listed = ""
    if (must_list or choices.chance(0.15)) and columns[-1].name not in LABELS:
        listed = f" ({', '.join(column.name for column in columns)})"
    return Source(f"{sql} {choices.pick(('', 'AS '))}{alias}{listed}", refs(alias, columns))


def table(choices, world, expressions):
    name = choices.pick(("src", "src", "src_view", f"{world.schema}.src"))
    if choices.chance(0.3):
        return Source(name, refs(choices.pick((name, name.split(".")[-1])), world.source_columns))
    return aliased(choices, name, world.source_columns)


def query(choices, world, expressions):
    """A SELECT with the columns of src."""
    scope = refs("src", world.source_columns)
    items = ["*"] if not choices.chance(0.7) else [
        f"{expressions.value(choices, scope, ref.kind, 1)} AS {ref.name}"
        if choices.chance(0.2) else ref.name for ref in scope]
    sql = f"SELECT {', '.join(items)} FROM src"
    if choices.chance(0.4):
        sql += f" WHERE {expressions.condition(choices, scope, 1)}"
    return sql + choices.pick(("", "", "", "", " ORDER BY 1 DESC", " UNION ALL SELECT * FROM src"))


def subquery(choices, world, expressions):
    return aliased(choices, f"({query(choices.part(), world, expressions)})", world.source_columns)


def common_table(choices, world, expressions):
    # One named twin hides that table from every subquery in the statement.
    name = choices.pick(("fresh", "fresh", "s", "twin"))
    body = query(choices.part(), world, expressions)
    if name == "twin":
        body = f"SELECT {world.source_columns[0].name} AS k FROM ({body}) AS b"
    columns = world.source_columns if name != "twin" else DIM_COLUMNS[:1]
    source = aliased(choices, name, columns) if choices.chance(0.5) else \
        Source(name, refs(name, columns))
    source.with_clause = f"WITH {name} AS ({body})\n"
    return source


def grouped(choices, world, expressions):
    key = world.source_columns[0].name
    sql = f"(SELECT {key} AS k, CAST(count(*) AS int) AS weight FROM src GROUP BY {key})"
    return aliased(choices, sql, DIM_COLUMNS)


def item(choices, expressions, column, typed):
    """Only text may go without a type: that is what a bare literal becomes."""
    if typed and (column.kind != "text" or choices.chance(0.5)):
        return expressions.constant(choices.part(), column.kind)
    return expressions.untyped(choices.part(), column.kind)


def values(choices, world, expressions):
    columns = world.source_columns
    rows = [", ".join(item(part, expressions, column, number == 0 or part.chance(0.5))
                      for column in columns)
            for number, part in enumerate(choices.parts(4, 0.5, least=1))]
    if "returning_order" in world.features:
        rows = [f"{row}, {place}" for place, row in enumerate(rows)]
        columns = [*columns, PLACE]
    source = aliased(choices, f"(VALUES ({'), ('.join(rows)}))", columns, must_list=True)
    return replace(source, place=source.refs[-1].qualified * (columns[-1] is PLACE))


def ordered(choices, world, expressions):
    key = world.source_columns[0].name
    if choices.chance(0.3) and "function_sources" in world.features:
        source = aliased(choices, "unnest(ARRAY[4, 1, 6, NULL, 3, 0, 2]) WITH ORDINALITY",
                         (DIM_COLUMNS[0], replace(PLACE, kind="bigint")), must_list=True)
        return replace(source, place=source.refs[1].qualified)
    source = aliased(choices, f"(SELECT * FROM src ORDER BY {key} DESC)", world.source_columns)
    return replace(source, place=f"-{source.refs[0].qualified}")


def failing(choices, world, expressions):
    """As a change-data feed: its last column can be computed for only some of the rows."""
    ints = [column.name for column in world.source_columns if column.kind == "int"]
    fragile = choices.pick(("12 / {}", "12 / ({} - 2)", "12 / (coalesce({}, 1) - 1)"))
    sql = f"SELECT *, {fragile.format(choices.pick(ints))} AS ratio FROM src"
    columns = [*world.source_columns, Column("ratio", "int", "int")]
    if choices.chance(0.25):
        source = replace(aliased(choices, "feed", columns), with_clause=f"WITH feed AS ({sql})\n")
    else:
        source = aliased(choices, f"({sql})", columns)
    source.refs[-1] = replace(source.refs[-1], can_fail=True)
    return source


def labelled(choices, world, expressions):
    # A name that the source has twice could not be referred to.
    taken = {column.name.strip('"') for column in world.source_columns}
    column = Column(choices.pick([label for label in LABELS if label not in taken]), "int", "int")
    sql = f"(SELECT *, {world.source_columns[0].name} + 1 AS {column.name} FROM src)"
    return aliased(choices, sql, [*world.source_columns, column])


def one_row(choices, world, expressions):
    items = [f"{item(choices, expressions, column, True)} AS {column.name}"
             for column in world.source_columns]
    return aliased(choices, f"(SELECT {', '.join(items)})", world.source_columns)


def function(choices, world, expressions):
    last = cast(expressions.untyped(choices, "int"), "int")
    sql, width = choices.pick(((f"generate_series(1, {last})", 1),
                               (f"unnest(ARRAY[2, NULL, {last}])", 1),
                               (f"unnest(ARRAY[1, 4], ARRAY[{last}])", 2)))
    return aliased(choices, sql, DIM_COLUMNS[:width], must_list=True)


def join(choices, world, expressions):
    left, right = refs("a", world.source_columns), refs("b", DIM_COLUMNS)
    sql = f"src a {choices.pick(('', 'LEFT ', 'RIGHT ', 'FULL '))}JOIN dim b"
    if choices.chance(0.5) and left[0].name == "k":
        sql += " USING (k)"
        hidden = [Ref(qualifier, "k", "int", has_bare_name=False) for qualifier in "ab"]
        merged = Ref(None, "k", "int")
        if choices.chance(0.4) and {"key_words", "join_aliases"} <= world.features:
            sql, merged = f"{sql} AS j", Ref("j", "k", "int")
        scope = hidden + [merged] + left[1:] + right[1:]
    else:
        sql += f" ON {left[0].qualified} = b.k"
        scope = left + right
    return Source(f"({sql})" if choices.chance(0.3) else sql, scope)


def target_itself(choices, world, expressions):
    if choices.chance(0.5):
        return aliased(choices, world.target, world.columns)
    items = ", ".join(["k + 1 AS k"] + [column.name for column in world.columns[1:]])
    return aliased(choices, f"(SELECT {items} FROM {world.target})", world.columns)


def random_source(choices, world, expressions):
    kinds = [table, table, table, subquery, subquery, values, values, one_row, one_row, join,
             common_table, grouped, target_itself]
    kinds += [function] * ("function_sources" in world.features)
    kinds += [ordered] * 2 * ("returning_order" in world.features)
    kinds += [failing] * 3 * ("failing_sources" in world.features)
    kinds += [labelled] * ("key_words" in world.features)
    return choices.pick(kinds)(choices.part(), world, expressions)
