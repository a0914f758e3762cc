"""Random batches: a table, a one-row MERGE, its rows of parameters, and the way they are sent."""
import random
import re
import struct
from dataclasses import dataclass, field

from differential.greenplum import PARTITIONS, STORAGE
from support.pgwire import (FLOAT8, INT2, INT4, INT8, SYNC, TEXT, bind, describe_portal, execute,
                            parse, run)

NUMERIC = 1700
PACKING = {INT2: "!h", INT4: "!i", INT8: "!q", FLOAT8: "!d"}
OIDS = {"int": INT4, "bigint": INT8, "uuid": 2950, "float8": FLOAT8, "numeric": NUMERIC,
        "text": TEXT}

# A key column's type, the types of the values that are compared with it, and how its n-th value may
# be spelt. Some spellings are equal to the server, and some are not stored as they are compared.
KEYS = [
    ("int", ["int", "bigint"], ["{}", "{}", "0{}", " {}"]),
    ("int", ["numeric", "float8"], ["{}", "{}.0"] * 40 + ["{}.5"]),
    ("bigint", ["int", "bigint"], ["{}"]),
    ("numeric(9,1)", ["numeric(9,2)"], ["{}", "{}.0", "{}.10", "{}.1"] * 20 + ["{}.14"]),
    ("float8", ["float8"], ["{}", "{}.0", "{}e0"]),
    ("varchar(9)", ["varchar(9)"], ["k{}", "K{}", "k'{}\\"]),
    ("char(7)", ["char(7)"], ["k{}", "k{} "]),
    ("date", ["date"], ["{:04}-01-02", "{:04}0102"]),
]
UNLIKE_REDSHIFT_KEYS = [
    ("text", ["text", "varchar"], ["k{}", "K{}", '"k{}\\'] * 30 + ["k{} ", "é{}"]),
    ("varchar(5)", ["text", "varchar"], ["k{:04}"] * 90 + ["k{:04} "]),
    ("uuid", ["uuid"], ["abcdef00-0000-0000-0000-{:0>12}", "ABCDEF{:0>26}"]),
]
POSTGRES_KEYS = [("numeric", ["numeric"], ["{}", "{}.0", "{}.00"]),
                 ("interval", ["interval"], ["{} days", "{} days 24 hours"])]

# Each makes some batches unfit for a group, and shows if one is grouped all the same.
HAZARDS = ["changed key", "other key", "subquery", "by source", "no equality"]
CATALOG_HAZARDS = ["serial", "sequence", "function"]
POSTGRES_HAZARDS = ["trigger", "own foreign key", "cascade", "unique", "unique pair",
                    "partial unique", "check that reads", "child trigger"]


@dataclass
class Parameter:
    field: str
    type: str
    is_declared: bool


@dataclass
class Case:
    """`product` is postgres, greenplum or redshift: what the tables and the SQL may use."""

    product: str
    seed: str
    least: int
    is_real: bool = False
    may_name: bool = True  # its statements
    parameters: list = field(default_factory=list)

    def __post_init__(self):
        self.random = random.Random(self.seed)
        self.pick = self.random.choice
        is_postgres = self.product == "postgres"
        self.key_type, compared, self.spellings = self.pick(
            KEYS + UNLIKE_REDSHIFT_KEYS * (self.product != "redshift")
            + POSTGRES_KEYS * is_postgres)
        self.types = {"k": self.pick(compared), "g": "int", "u": "int", "n": "int",
                      "v": "varchar(20)", "op": "int"}
        hazards = (HAZARDS + CATALOG_HAZARDS * (self.product != "redshift")
                   + POSTGRES_HAZARDS * is_postgres)
        self.hazard = self.pick(hazards) if self.chance(0.35) else None
        self.is_upsert = not is_postgres and not self.hazard and self.chance(0.35)
        self.is_pair = self.chance(0.25)
        self._choose_size()
        self._make_tables()
        self.types_vary = self.chance(0.25)
        self.sql = self._upsert() if self.is_upsert else self._merge()
        self._make_rows()
        self._make_messages()

    def chance(self, share):
        return self.random.random() < share

    def _choose_size(self):
        """A batch that may run one by one is slow. So it is short, and its keys meet often."""
        is_crowded = self.chance(0.2)
        more = self.least if self.hazard or is_crowded else self.pick([1, 2, 6]) * self.least
        self.count = self.least + self.random.randrange(more)
        sparse = [] if self.hazard else [4 * self.count, 7000]
        self.key_count = 3 if is_crowded else self.pick([self.count, 2 * self.count, *sparse])

    def key(self):
        return self.pick(self.spellings).format(
            100 + self.random.randrange(self.key_count))

    def _make_tables(self):
        self.is_keyed = self.is_upsert or (self.product != "redshift" and self.chance(0.65))
        extra = f", UNIQUE (k{', g' * self.is_pair})" * self.is_keyed
        check = " CHECK (n <> 777)" * (self.product != "redshift")
        self.create = (f"CREATE TABLE t (k {self.key_type}, g int, u int, n int NOT NULL DEFAULT 5"
                       f"{check}, v varchar(20) DEFAULT 'none'{extra})")
        self.layout = ""
        if self.is_real and self.product == "greenplum":
            self._lay_out()
        numbers = self.random.sample(range(self.key_count), min(self.key_count // 2, 300))
        if not self.is_keyed:
            numbers += numbers[:self.pick([0, 2])]
        rows = [f"('{self.spellings[0].format(100 + number)}', {at % 2}, {at}, {at}, 'old{at}')"
                for at, number in enumerate(numbers)]
        self.filling = [f"INSERT INTO t (k, g, u, n, v) VALUES {', '.join(rows)}",
                        *self._hazard_in_catalog()]

    def _lay_out(self):
        storage = "" if self.is_keyed else self.pick(STORAGE)
        places = ["BY (k)", "REPLICATED"] + ["BY (g)", "RANDOMLY"] * (not self.is_keyed)
        self.layout = f"{storage} DISTRIBUTED {self.pick(places)}"
        if not self.is_keyed and "REPLICATED" not in self.layout and self.chance(0.3):
            self.layout += self.pick(PARTITIONS).format("g")

    def _hazard_in_catalog(self):
        counter = ("CREATE FUNCTION size() RETURNS int LANGUAGE plpgsql STABLE "
                   "AS 'BEGIN RETURN (SELECT count(*) FROM t); END'")
        stamp = ("CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS "
                 "'BEGIN NEW.v := NEW.v || nextval(''numbers''); RETURN NEW; END'")
        sequence = "CREATE SEQUENCE numbers"
        unique = "ALTER TABLE t ADD UNIQUE (u)"
        return {
            "sequence": [sequence],
            "serial": [sequence, "ALTER TABLE t ADD id int",
                       "ALTER TABLE t ALTER id SET DEFAULT nextval('numbers')"],
            "function": [counter],
            "check that reads": [counter, "ALTER TABLE t ADD CHECK (size() < 310)"],
            "trigger": [sequence, stamp, "CREATE TRIGGER stamp BEFORE INSERT ON t "
                        "FOR EACH ROW EXECUTE PROCEDURE stamp()"],
            "child trigger": [sequence, stamp, "CREATE TABLE child () INHERITS (t)",
                              "WITH moved AS (DELETE FROM t WHERE k IN (SELECT k FROM t GROUP BY k "
                              "HAVING count(*) = 1) RETURNING *) INSERT INTO child TABLE moved",
                              "CREATE TRIGGER stamp BEFORE UPDATE ON child FOR EACH ROW "
                              "WHEN (OLD.v LIKE 'old%') EXECUTE PROCEDURE stamp()"],
            "own foreign key": [unique, "ALTER TABLE t ADD FOREIGN KEY (g) REFERENCES t (u) "
                                "ON DELETE CASCADE NOT VALID"],
            "cascade": [unique, "CREATE TABLE parts (u int REFERENCES t (u) ON DELETE CASCADE)",
                        "INSERT INTO parts SELECT u FROM t"],
            "unique": [unique],
            "unique pair": ["CREATE UNIQUE INDEX ON t (g, u)"],
            "partial unique": ["CREATE UNIQUE INDEX ON t (u) WHERE n % 2 = 0"],
        }.get(self.hazard, [])

    def _parameter(self, name, needs_type):
        """A new one, as JDBC makes for each question mark, or else one that there is."""
        known = [at for at, each in enumerate(self.parameters) if each.field == name]
        if not known or self.chance(0.5):
            type_ = self.types[name.rstrip("2")]
            self.parameters.append(Parameter(name, type_, type_ in OIDS and self.chance(0.6)))
            known = [len(self.parameters) - 1]
        parameter, text = self.parameters[known[0]], f"${known[0] + 1}"
        if parameter.is_declared and not self.types_vary and self.chance(0.7):
            return text
        if not needs_type and (self.is_upsert or parameter.type == self.types["v"]):
            return text
        return self.pick([f"{text}::{parameter.type}", f"CAST({text} AS {parameter.type})"])

    def value(self, name, needs_type=True):
        if name not in self.in_source:
            return self._parameter(name, needs_type)
        return name if name == "op" and self.chance(0.5) else f"s.{name}"

    def _source(self):
        choices = [list(self.types), list(self.types), ["k", "op"]]
        # The judge's FULL JOIN needs a column on each side.
        self.in_source = self.pick(choices + [[]] * (self.hazard != "by source"))
        values = [self._parameter(name, True) for name in self.in_source]
        if not values:
            return self.pick(["(SELECT 1) AS s", "(SELECT 1 AS one) s"])
        if self.chance(0.5):
            return f"(VALUES ({', '.join(values)})) AS s ({', '.join(self.in_source)})"
        return f"(SELECT {', '.join(map('{} AS {}'.format, values, self.in_source))}) AS s"

    def _on(self):
        key = self.value("k")
        if self.hazard == "no equality":
            return f"t.k >= {key} AND t.k <= {key}"
        terms = [self.pick([f"t.k = {key}", f"{key} = t.k"] * 3
                           + [f"t.k IS NOT DISTINCT FROM {key}",
                              f"(t.k = {key} OR (t.k IS NULL AND {key} IS NULL))"])]
        if self.hazard == "by source":
            terms = [f"t.k = {key}"]  # The judge's FULL JOIN needs a plain equality.
        if self.is_pair:
            terms.append(f"t.g = {self.value('g')}")
        if not self.is_keyed and self.chance(0.15):
            terms.append("t.n % 5 <> 0")
        return " AND ".join(self.random.sample(terms, len(terms)))

    def _number(self, usual):
        return {"subquery": "(SELECT CAST(count(*) AS int) FROM t AS other)",
                "function": "size()"}.get(self.hazard) or usual()

    def _update(self):
        number = self._number(
            lambda: self.pick(["t.n * 3 % 500 + {}", "{}"]).format(self.value("n")))
        items = [f"n = {number}"]
        if self.chance(0.6):
            items.append("v = " + self.pick([
                lambda: self.value("v", False), lambda: "DEFAULT",
                lambda: f"substr(COALESCE({self.value('v')}, '-') || t.v, 1, 12)"])())
        if self.hazard == "changed key":
            items.append(f"k = {self.value('k2')}")
        elif self.chance(0.2):
            items.append(f"k = {self.pick(['t.k', None]) or self.value('k')}")
        items += [f"{name} = {self.value(name)}" for name in "ug" if self.chance(0.3)]
        return f"UPDATE SET {', '.join(items)}"

    def _insert(self):
        values = {"k": self.value("k2" if self.hazard == "other key" else "k")}
        values |= {name: self.value(name) for name in "gu" if self.chance(0.9)}
        if self.hazard == "sequence":
            values["n"] = "nextval('numbers')"
        elif self.chance(0.8):
            values["n"] = self._number(lambda: self.value("n"))
        if self.chance(0.8):
            values["v"] = self.value("v", False)
        listed = "" if "gunv".startswith("".join(values)[1:]) and self.chance(0.3) else (
            f"({', '.join(values)}) ")
        return f"INSERT {listed}VALUES ({', '.join(values.values())})"

    def _condition(self, match):
        if match == "MATCHED" and self.chance(0.4):
            return f"t.n < {self.value('n')}"
        return f"{self.value('op')} {self.pick(['= 0', '= 1', '> 0', '<> 2'])}"

    def _clauses(self, match, actions):
        count = self.pick([0, 1, 1, 1, 2, 2, 3])
        for at in range(count):
            is_last = at == count - 1 and self.chance(0.7)
            condition = "" if is_last else f" AND {self._condition(match)}"
            yield f"WHEN {match}{condition} THEN {self.pick(actions)()}"

    def _returning(self):
        items = [lambda: "t.*", lambda: "t.n", lambda: "merge_action()", lambda: "*", lambda: "s.*",
                 lambda: "old.n", lambda: "new.v", lambda: f"{self.value('n')} + 1 AS next"]
        # A numeric parameter has no scale, so Redshift's stage cannot hold it.
        if self.product == "redshift" and self.types["k"] == "numeric":
            del items[3:5]
        return "RETURNING " + ", ".join(item() for item in self.random.sample(items, 2))

    def _upsert(self):
        names = ["k", "g", "n", *"v" * self.chance(0.8)]
        values = ", ".join(self._parameter(name, self.chance(0.4)) for name in names)
        action = self.pick(["NOTHING", "UPDATE SET n = excluded.n, v = excluded.v",
                            "UPDATE SET n = t.n * 3 % 500 + excluded.n",
                            "UPDATE SET n = excluded.n WHERE t.n < excluded.n"])
        self.returns = self.chance(0.3)
        return (f"INSERT INTO t ({', '.join(names)}) VALUES ({values}) ON CONFLICT "
                f"(k{', g' * self.is_pair}) DO {action}{' RETURNING *' * self.returns}")

    def _merge(self):
        parts = [f"MERGE INTO t USING {self._source()} ON {self._on()}",
                 *self._clauses("MATCHED", [self._update] * 4 + [lambda: "DELETE"] * 2
                                + [lambda: "DO NOTHING"]),
                 *self._clauses("NOT MATCHED", [self._insert] * 6 + [lambda: "DO NOTHING"])]
        if len(parts) == 1:
            parts.append(f"WHEN NOT MATCHED THEN {self._insert()}")
        if self.hazard == "by source":
            parts.append("WHEN NOT MATCHED BY SOURCE AND t.n < 9 THEN UPDATE SET n = t.n + 1")
        # The warehouse plan cannot return what a trigger has changed.
        self.returns = self.chance(0.3) and "trigger" not in str(self.hazard)
        if self.returns:
            parts.append(self._returning())
        return "\n".join(parts)

    def _make_rows(self):
        nulls = self.pick([0, 0, 0.1])
        spread = self.pick([100, 100_000])
        self.rows = []
        for _ in range(self.count):
            row = {"k": self.key(), "k2": self.key(), "g": self.random.randrange(2),
                   "u": self.random.randrange(spread), "v": self.pick(["a", "é,'\"", "", "{b}"]),
                   "op": self.random.randrange(3)}
            row = {name: None if self.chance(nulls) else value for name, value in row.items()}
            self.rows.append({**row, "n": self.pick([1, 1, 1, 40_000]) + self.random.randrange(99)})
        if self.chance(0.15):
            self.pick(self.rows)["n"] = self.pick([None, 777, "seven"])

    def _type_of(self, parameter, value):
        """psycopg gives an integer the narrowest type that holds it, and NULL no type."""
        oid = OIDS[parameter.type] if parameter.is_declared else 0
        if not self.types_vary or oid != INT4:
            return oid
        return 0 if not isinstance(value, int) else INT2 if value < 2 ** 15 else INT4

    def _encode(self, value, oid):
        is_packed = (self.is_binary and oid in PACKING and re.fullmatch(r"\d+", str(value))
                     and self.chance(self.share_packed))
        return (struct.pack(PACKING[oid], int(value)), 1) if is_packed else (value, 0)

    def _make_messages(self):
        self.is_binary, self.share_packed = self.chance(0.5), self.pick([1, 1, 0.9])
        is_named, describes = self.chance(0.7) and self.may_name, self.chance(0.5)
        results = self.pick([(), (), (0,), (1,)])
        limit = 0 if self.returns else self.pick([0, 1])
        self.names, self.messages, latest = {}, [], None
        reparses = not is_named and self.chance(0.6)
        for row in self.rows:
            values = [row[parameter.field] for parameter in self.parameters]
            types = tuple(map(self._type_of, self.parameters, values))
            is_new = types not in self.names if is_named else reparses or types != latest
            name = self.names.setdefault(types, f"put_{len(self.names)}") if is_named else ""
            encoded, formats = zip(*map(self._encode, values, types))
            self.messages += [parse(self.sql, name, types)] * is_new
            self.messages += [bind(*encoded, statement=name, formats=formats * any(formats),
                                   results=results), *[describe_portal()] * describes,
                              execute(limit=limit)]
            latest = types
            if self.chance(0.3 / self.count):
                self.messages += self.pick([run("SELECT count(*) FROM t"), [SYNC]])
                latest = None
        self.messages.append(SYNC)
        self.begin = self.pick([None, None, "before", "within"])
        if self.begin == "within":
            self.messages[:0] = run("BEGIN")
        # It has run before, when the table had yet to get its hazard.
        self.is_rehearsed = (self.product == "postgres" and not self.begin and self.chance(0.5)
                             and self.hazard in (None, "serial", *POSTGRES_HAZARDS))
        self.piece = self.pick([None, None, None, 8192, 500])

    def __str__(self):
        rows = [[row[parameter.field] for parameter in self.parameters] for row in self.rows]
        return "\n".join([*(f"{sql};" for sql in (self.create + self.layout, *self.filling)),
                          self.sql, f"-- {self.parameters}",
                          f"-- BEGIN: {self.begin}; rehearsed: {self.is_rehearsed}",
                          f"-- {''.join(message.kind for message in self.messages)}", f"-- {rows}"])
