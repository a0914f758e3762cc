"""A statement together with the tables that it names: what each column reference means."""
from dataclasses import dataclass, replace
from functools import cached_property

from .lexer import find, key_at, path_at, unwrap

# PostgreSQL 8.0's catalogs, of which Redshift's descend.
OLD_CATALOGS = {"pg_" + name for name in """aggregate am amop amproc attrdef attribute cast class
    constraint conversion database depend description group index indexes inherits language locks
    namespace opclass operator proc rewrite rules settings shadow stat_activity statistic stats
    tables tablespace trigger type user views""".split()}
SYSTEM_VIEWS = {"svv_columns", "svv_external_columns", "svv_external_schemas",
                "svv_external_tables", "svv_attached_masking_policy", "stv_db_isolation_level"}


@dataclass(frozen=True)
class Relation:
    """What standin.describe() in catalog.sql tells of a table or view."""
    oid: int
    schema: str
    name: str
    kind: str
    temporary: bool
    storage: str | None  # an external table's format
    diststyle: int | None
    distkey: str | None
    sortkey: list | None
    columns: list  # [name, type, number, not null, identity]
    masks: dict  # column -> [policy, input columns], for this user
    bases: list  # [oid, name, storage] of the tables that reading it reads
    partition_key: list
    has_update_triggers: bool  # a foreign key's count
    hides_rows: bool  # from this user, by a policy
    protection: str | None  # RLS or DDM, if it has such a policy for anyone

    @cached_property
    def description(self):
        """All but its oid, which changes each time that a table is made again."""
        return repr(replace(self, oid=0, bases=[base[1:] for base in self.bases]))

    @property
    def is_catalog(self):
        return self.schema in ("pg_catalog", "information_schema")

    @property
    def is_spectrum(self):
        return self.storage not in (None, "iceberg")


@dataclass(frozen=True)
class Column:
    name: str
    type: str | None = None
    relation: Relation | None = None  # set only for a table's own column
    stored_name: str | None = None
    untyped: object = None  # the bare string or NULL that it comes from


@dataclass(frozen=True)
class Binding:
    block: object
    source: object
    column: Column | None
    hops: int  # query levels between the reference and its source
    length: int  # parts of the reference that name the column; the rest is a SUPER path


def cast_of(nodes):
    """(operand, type) if the whole expression is a cast."""
    nodes = unwrap(nodes)
    if len(nodes) == 2 and nodes[0].key == "cast" and nodes[1].key == "(":
        nodes, at = nodes[1].items, find(nodes[1].items, "as")
    else:
        at = max((i for i, node in enumerate(nodes) if node.key == "::"), default=None)
        if at and any(node.kind == "op" and node.key not in (".", "::") for node in nodes):
            at = None
    return (unwrap(nodes[:at]), nodes[at + 1:]) if at else None


class Analysis:
    """`setting` tells the rules where the statement runs; see Executor."""

    def __init__(self, statement, relations, product, setting):
        self.statement, self.relations = statement, relations
        self.product, self._setting = product, setting
        self.has_shown_setting = False
        self._columns = {}
        self._reference_at = {use.parts[0]: use for use in statement.references}

    @property
    def setting(self):
        self.has_shown_setting = True
        return self._setting

    def relation(self, source):
        return self.relations.get(source.table)

    def targets(self, *kinds):
        """(block, relation) for each write of one of these kinds."""
        return [(block, self.relation(block.target)) for block in self.statement.writes
                if block.kind in kinds and self.relation(block.target)]

    @property
    def named(self):
        return [self.relations[key] for key in self.statement.named if self.relations.get(key)]

    def reference(self, nodes):
        """The column reference that is all of `nodes`, if it is one."""
        nodes = unwrap(nodes)
        use = self._reference_at.get(nodes[0]) if nodes else None
        return use if use and use.end - use.start == len(nodes) else None

    def columns(self, source):
        """The columns of a source, or None when they are not known."""
        if source not in self._columns:
            self._columns[source] = None  # ends the descent into a recursive WITH
            columns = None
            if relation := self.relation(source):
                columns = [Column(name, type_, relation, name)
                           for name, type_, *_ in relation.columns]
            elif source.query and source.query.arms:
                columns = self.outputs(source.query.arms[0])
                if columns and len(source.query.arms) > 1:
                    columns = [replace(column, untyped=None) for column in columns]
            for i, alias in enumerate(source.column_aliases[:len(columns or ())]):
                columns[i] = replace(columns[i], name=alias.name)
            self._columns[source] = columns
        return self._columns[source]

    def outputs(self, block):
        if block.kind != "select":
            return None
        outputs = []
        for nodes, alias in block.items:
            if key_at(nodes, len(nodes) - 1) != "*":
                column = self.column_of(nodes)
                outputs.append(replace(column, name=alias.name) if alias else column)
                continue
            for source in block.sources:
                if len(nodes) < 3 or nodes[-3].name == source.label:
                    if (columns := self.columns(source)) is None:
                        return None
                    outputs += [replace(column, relation=None) for column in columns]
        return [column for column in outputs if column.name not in block.excluded]

    def column_of(self, nodes):
        """The name and, where it is plain to see, the type of an expression."""
        nodes = unwrap(nodes)
        if use := self.reference(nodes):
            binding = self.resolve(use)
            if binding and binding.column and binding.length == len(use.parts):
                return replace(binding.column, relation=None)
            return Column(use.name)
        if len(nodes) == 1 and (nodes[0].kind == "string" or nodes[0].key == "null"):
            return Column("?column?", untyped=nodes[0])
        if cast := cast_of(nodes):
            type_ = key_at(cast[1], 0)
            return Column(self.column_of(cast[0]).name, "boolean" if type_ == "bool" else type_)
        keys = {node.key for node in nodes}
        if not keys & {"case", "select"} and keys & {
                "true", "false", "=", "<>", "<", ">", "<=", ">=", "is", "and", "or", "not"}:
            return Column("?column?", "boolean")
        if nodes and nodes[0].name:
            parts, end = path_at(nodes, 0)
            if key_at(nodes, end) == "(":
                return Column(parts[-1].name)
        return Column("?column?")

    def resolve(self, use):
        block, hops, visible = use.block, 0, True
        names = [part.name for part in use.parts]
        if self._is_output_name(use):
            return None
        while block:
            if visible:
                if found := self._in_block(block, names):
                    return Binding(block, found[0], found[1], hops, found[2])
                if len(names) == 1 and any(self.columns(s) is None for s in block.sources):
                    return None
            visible = block.place not in ("from", "insert")
            block, hops = block.parent, hops + 1
        return None

    def _is_output_name(self, use):
        """In ORDER BY or GROUP BY, a query's own output hides the columns of outer queries."""
        if use.clause not in ("order", "group") or len(use.parts) > 1:
            return False
        first = use.block.query.arms[0]
        return not self._in_block(use.block, [use.name]) and any(
            (alias or nodes[-1]).name == use.name for nodes, alias in first.items)

    def _in_block(self, block, names):
        for source in block.sources:
            longest = 3 if source.table and not source.alias else 1
            for length in range(min(longest, len(names) - 1), 0, -1):
                if names[length - 1] == source.label:
                    return source, self._column(source, names[length]), length + 1
        for source in block.sources:
            column = self._column(source, names[0])
            if column and (len(names) == 1 or column.type == "super"):
                return source, column, 1
        return None

    def _column(self, source, name):
        return next((column for column in self.columns(source) or () if column.name == name), None)

    @cached_property
    def bindings(self):
        """Every reference that could be resolved, with its meaning."""
        return {use: binding for use in self.statement.references if (binding := self.resolve(use))}

    def bindings_in(self, tokens):
        uses = (self._reference_at.get(token) for token in tokens)
        return [self.bindings[use] for use in uses if use in self.bindings]

    @cached_property
    def correlated(self):
        """The subqueries that read a column of the query that holds them."""
        found = set()
        for use, binding in self.bindings.items():
            block = use.block
            for _ in range(binding.hops):
                found.add(block)
                block = block.parent
        return found

    def scans(self):
        """A Relation.bases entry for each read of a table; a WITH query counts at each use."""
        def through(blocks, seen):
            for block in blocks:
                for source in block.sources:
                    if relation := self.relation(source):
                        yield from relation.bases
                    elif source.query and source.parts and source.query not in seen:
                        yield from through(inside(source.query.arms), seen | {source.query})

        def inside(roots):
            return [block for block in self.statement.blocks if owner(block) in roots]

        def owner(block):
            return block if block.place == "with" else block.parent and owner(block.parent)

        return list(through(inside([None]), frozenset()))
