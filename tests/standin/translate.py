"""The queries and expressions of the claimed server, in PostgreSQL's words."""
from .analysis import SYSTEM_VIEWS
from .checks import AGGREGATES, is_super_path
from .lexer import OTHER_DATABASE, find, flatten, key_at, levels, quote_name, quote_text, split
from .syntax import select_list_start
from .wire import SqlError

_OWN_TABLES = SYSTEM_VIEWS | {"pg_class", "pg_attribute", "pg_attrdef", "pg_constraint", "pg_views"}
_OWN_FUNCTIONS = {"getdate", "dateadd", "datediff", "json_parse", "json_serialize", "format_type",
                  "pg_get_expr", "pg_get_viewdef", "json_serialize_to_varbyte", "from_hex",
                  "st_point", "st_geogfromtext", "st_asewkb", "st_astext", "hll_create_sketch",
                  "hll_cardinality"}
_RENAMED_FUNCTIONS = {"nvl": "coalesce", "len": "length"}
_RENAMED_WORDS = {"sysdate": "localtimestamp", "minus": "except", "approximate": "",
                  "nvarchar": "varchar",
                  **{name: f"standin.{name}" for name in
                     ("super", "varbyte", "geometry", "geography", "hllsketch")}}


def real_table(key):
    """The table that stands for `key` on a server that claims to be Redshift."""
    name = key.removeprefix('"pg_catalog".').strip('"')
    return f"standin.{name}" if name in _OWN_TABLES else key


def reported_setting(product, name):
    """The value of a setting that would give the real server away, or None."""
    if name == "server_version_num" and product.is_redshift:
        raise SqlError("42704", f'unrecognized configuration parameter "{name}"')
    return {"server_version": product.server_version,
            "server_version_num": str(product.server_version_num)}.get(name)


class Translation:
    """Edits to a statement's tokens. The statement itself is shared and stays as it is."""

    def __init__(self, analysis):
        self.at = analysis
        self.edits = {}
        self._versions()
        if analysis.product.is_redshift:
            self._redshift()
        elif "greenplum" in analysis.product.families:
            self._segment_ids()

    def text(self, nodes):
        edit = self.edits.get
        return "".join(token.gap + edit(token, token.text) for token in flatten(nodes))

    def replace(self, nodes, text):
        for token in flatten(nodes):
            self.edits[token], text = text, ""

    def append(self, nodes, text):
        *_, last = flatten(nodes)
        self.edits[last] = self.edits.get(last, last.text) + text

    def client_position(self, position):
        """Maps an error's position in the translated statement to the client's text."""
        for token in self.at.statement.tokens:
            position -= len(token.gap + self.edits.get(token, token.text))
            if position <= 0:
                break
        return token.start + 1

    def _replace_value(self, use, nodes, text):
        """Replaces an expression, and keeps its name if it is a whole select-list item."""
        whole = any(item == nodes and not alias for item, alias in use.block.items)
        self.replace(nodes, f"{text} AS {quote_name(use.name)}" if whole else text)

    def _versions(self):
        for call in self.at.statement.calls:
            arguments = call.siblings[call.end].items
            if call.name == "version":
                self.replace(call.nodes, "standin.version")
            elif arguments and arguments[0].text == "'enable_case_sensitive_super_attribute'":
                self.replace(arguments[:1], "'standin." + arguments[0].text[1:])
            elif call.name == "current_setting" and arguments:
                if value := reported_setting(self.at.product, arguments[0].text.strip("'")):
                    self._replace_value(call, call.siblings[call.start:call.end + 1],
                                        f"{quote_text(value)}::text")

    def _segment_ids(self):
        """All of a table's rows are on one segment."""
        for use in self.at.statement.references:
            binding = self.at.resolve(use)
            if use.name == "gp_segment_id" and not (binding and binding.column):
                self._replace_value(use, use.nodes, self.text(use.nodes[:-1]) + "tableoid::int")
        # A column called after one of Redshift's key words can hide a reference.
        seen = {use.nodes[-1] for use in self.at.statement.references}
        self.edits.update((token, "tableoid::int") for token in self.at.statement.tokens
                          if token.name == "gp_segment_id" and token not in seen)

    def _redshift(self):
        statement = self.at.statement
        for nodes in reversed(list(levels(statement.nodes))):
            for i, node in enumerate(nodes):
                if node.kind != "group":
                    self._token(nodes, i, node)
        for source in statement.sources:
            if source.table and real_table(source.table) != source.table:
                self.replace(source.nodes, real_table(source.table))
        for use in statement.references:
            self._reference(use)
        for block in reversed(statement.blocks):
            self._mask_sources(block)
            self._select_forms(block)
            if "qualify" in block.clauses:
                self._qualify(block)
            self._top(block)

    def _token(self, nodes, i, token):
        before, after = key_at(nodes, i - 1), key_at(nodes, i + 1)
        if token.name == OTHER_DATABASE and after == "." and key_at(nodes, i + 3) == ".":
            self.replace(nodes[i:i + 3], quote_name(f"{token.name}.{nodes[i + 2].name}"))
        elif token in self.edits and not self.edits[token]:
            pass
        elif token.kind == "quoted" or token.key[:1] == "#" and token.name:
            self.edits[token] = quote_name(token.name)
        elif token.kind == "string":
            if token.text[0] == "'" and "\\" in token.text:
                self.edits[token] = " E" + token.text
            if before == "interval" and after in ("days", "hours", "minutes", "months", "years"):
                self.edits[nodes[i + 1]] = after[:-1]
        elif token.key == "regclass" and "::" in (before, key_at(nodes, i - 3)):
            self.edits[token] = token.text + "::standin.local_relation"
        elif after == "(" and before != "function":
            self._call(nodes, i)
        elif token.key in _RENAMED_WORDS and before != ".":
            self.edits[token] = _RENAMED_WORDS[token.key]

    def _call(self, nodes, i):
        name, arguments = nodes[i].key, nodes[i + 1].items
        start = i - 2 if key_at(nodes, i - 1) == "." else i
        if start < i and nodes[start].name != "pg_catalog":
            return
        if name in _OWN_FUNCTIONS:
            self.replace(nodes[start:i + 1], f"standin.{name}")
        elif name in _RENAMED_FUNCTIONS or name in _RENAMED_WORDS:
            self.replace(nodes[start:i + 1], _RENAMED_FUNCTIONS.get(name) or _RENAMED_WORDS[name])
        if name in ("varchar", "nvarchar", "varying") and key_at(arguments, 0) == "max":
            self.replace(arguments, "65535")
        elif name in ("dateadd", "datediff", "date_part") and arguments and arguments[0].name:
            self.replace(arguments[:1], quote_text(arguments[0].name))
        elif name == "listagg":
            self._listagg(nodes, i)
        elif name == "convert" and (comma := find(arguments, ",")):
            self.replace(nodes[i:i + 1], "CAST")
            self.append(arguments, f" AS {self.text(arguments[:comma])}")
            self.replace(arguments[:comma + 1], "")

    def _listagg(self, nodes, i):
        arguments = nodes[i + 1].items
        value, *delimiter = split(arguments, ",")
        self.replace(nodes[i:i + 1], "string_agg")
        self.append(value, "::text" if delimiter else "::text, ''")
        if key_at(nodes, i + 2) == "within":
            if value[0].key != "distinct":  # DISTINCT sorts by the value anyway.
                self.append(arguments, " " + self.text(nodes[i + 4].items))
            self.replace(nodes[i + 2:i + 5], "")

    def _select_forms(self, block):
        """EXCLUDE, GROUP BY ALL and a subquery with no alias."""
        for source in block.sources:
            if source.query and not source.label:
                self.append(source.nodes, f' "subquery {source.nodes[0].open.start}"')
        if block.excluded and (outputs := self.at.outputs(block)):
            head = block.clauses["select"]
            self.replace(head[select_list_start(head):],
                         ", ".join(quote_name(column.name) for column in outputs))
        if [node.key for node in block.clauses.get("group", [])] == ["all"]:
            self.replace(block.clauses["group"], ", ".join(
                str(position) for position, (nodes, _) in enumerate(block.items, 1)
                if not any(token.key in AGGREGATES | {"min", "max"} for token in flatten(nodes))))

    def ignore_trailing_blanks(self):
        """In = and <> between a varchar column and another, or a literal."""
        for use, binding in self.at.bindings.items():
            sides = {key_at(use.siblings, use.start - 1), key_at(use.siblings, use.end)}
            if (binding.column and (binding.column.type or "").startswith("character varying")
                    and use.clause != "set" and sides & {"=", "<>", "!="}
                    and not sides & {"||", "::"}):
                self.append(use.nodes, "::bpchar")

    def narrow_bare_numeric(self):
        for _, _, type_ in self.at.statement.casts:
            if [node.key for node in type_] in (["numeric"], ["decimal"]):
                self.append(type_, "(18, 0)")

    def _reference(self, use):
        binding = self.at.bindings.get(use)
        if not binding:
            self._earlier_alias(use)
        elif is_super_path(use, binding):
            self._super_path(use, binding)
        elif binding.column and binding.column.relation and binding.column.relation.masks:
            if binding.source is binding.block.target:
                self.replace(use.nodes, self._masked(binding.source, binding.column))
            else:
                self.replace(use.nodes[:-3], "")  # The masking subquery has no schema.

    def _earlier_alias(self, use):
        """A select-list alias may be used later in that list, and in QUALIFY."""
        if len(use.parts) > 1 or use.clause not in ("select", "qualify") or any(
                self.at.columns(source) is None for source in use.block.sources):
            return
        for nodes, alias in use.block.items:
            if alias and alias.name == use.name and alias.start < use.parts[0].start:
                self._replace_value(use, use.nodes, f"({self.text(nodes)})")

    def _super_path(self, use, binding):
        nodes, end = use.siblings, use.start + 2 * binding.length - 1
        column, steps = self.text(nodes[use.start:end]), []
        while key_at(nodes, end) in (".", "["):
            dotted = nodes[end].key == "."
            steps.append(quote_text(nodes[end + 1].name) if dotted
                         else f"({self.text(nodes[end].items)})::text")
            end += 1 + dotted
        operator = "#>>" if key_at(nodes, end) in ("::", "as") else "#>"
        self._replace_value(use, nodes[use.start:end],
                            f"({column} {operator} ARRAY[{', '.join(steps)}])")

    def _masked(self, source, column):
        def stored(name):
            return f"{quote_name(source.label)}.{quote_name(name)}"
        if column.stored_name not in column.relation.masks:
            return stored(column.stored_name)
        policy, inputs = column.relation.masks[column.stored_name]
        return (f"standin.{quote_name('mask ' + policy)}({', '.join(map(stored, inputs))})"
                f"::{column.type}")

    def _mask_sources(self, block):
        for source in block.sources:
            relation = self.at.relation(source)
            if relation and relation.masks and source is not block.target:
                label = quote_name(source.label)
                columns = ", ".join(f"{self._masked(source, c)} AS {quote_name(c.stored_name)}"
                                    for c in self.at.columns(source))
                self.replace(source.nodes, f"(SELECT {columns} FROM {source.table} {label})"
                             + ("" if source.alias else label))

    def _top(self, block):
        head = block.clauses.get("select", [])
        at = find(head[:select_list_start(head)], "top")
        if at is not None:
            self.replace(head[at:at + 2], "")
            self.append(block.nodes, f" LIMIT {head[at + 1].text}")

    def _qualify(self, block):
        """The condition becomes a hidden first column, which an outer query filters on."""
        outputs = self.at.outputs(block)
        if outputs is None:
            return  # A table is missing, and PostgreSQL will object.
        head, condition = block.clauses["select"], block.clauses["qualify"]
        names = [quote_name(column.name) for column in outputs]
        first_item = head[select_list_start(head):][:1]
        self.replace(first_item, f"{', '.join(names)} FROM (SELECT {self.text(condition)}, "
                                 f"{self.text(first_item)}")
        self.replace([block.nodes[find(block.nodes, "qualify")], *condition],
                     f') qualified ("qualifies", {", ".join(names)}) WHERE "qualifies"')
        for key in split(block.clauses.get("group", []), ","):
            if len(key) == 1 and key[0].kind == "number":
                self.replace(key, str(int(key[0].text) + 1))
        for use in self.at.statement.references:
            if use.block is block and use.clause == "order":
                self.replace(use.nodes[:-1], "")
