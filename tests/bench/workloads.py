"""The tables and statements that are measured. `t` is the target."""

SMALL_KEYS = 10_000
ONE_ROW = "SELECT CAST({} AS int) AS k, CAST({} AS int) AS v"
PUT = (f"MERGE INTO t USING ({ONE_ROW}) s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = s.v "
       "WHEN NOT MATCHED THEN INSERT (k, v) VALUES (s.k, s.v)")

_UPDATE = "UPDATE SET v = s.v, note = s.note"
_INSERT = "WHEN NOT MATCHED THEN INSERT (k, v, note) VALUES (s.k, s.v, s.note)"
_UPSERT = f"WHEN MATCHED THEN {_UPDATE} {_INSERT}"


def _merge(source, clauses):
    return f"MERGE INTO t USING {source} s ON t.k = s.k {clauses}"


UPSERT = _merge("changes", _UPSERT)
FEW_ROWS = _merge("few", _UPSERT)
SYNC = _merge("snapshot", _UPSERT)
SHAPES = {
    "four clauses": _merge("changes", f"""
        WHEN MATCHED AND s.v % 10 = 0 THEN DELETE
        WHEN MATCHED AND s.v % 10 = 1 THEN UPDATE SET v = t.v + s.v {_UPSERT}"""),
    "BY SOURCE DELETE": _merge("changes", f"{_UPSERT} WHEN NOT MATCHED BY SOURCE THEN DELETE"),
    "BY SOURCE with a condition": _merge("changes", f"""{_UPSERT}
        WHEN NOT MATCHED BY SOURCE AND t.v % 10 = 0 THEN UPDATE SET note = 'gone'"""),
    "update only": _merge("changes", f"WHEN MATCHED THEN {_UPDATE}"),
    "delete only": _merge("changes", "WHEN MATCHED THEN DELETE"),
    "insert only": _merge("changes", _INSERT),
}


def recipe(source, columns=("v", "note")):
    """The upsert that people write by hand. It takes no lock and looks for no duplicates."""
    return ["BEGIN",
            f"CREATE TEMP TABLE stage AS {source}",
            f"UPDATE t SET {', '.join(f'{c} = s.{c}' for c in columns)} "
            "FROM stage s WHERE t.k = s.k",
            "INSERT INTO t SELECT s.* FROM stage s "
            "WHERE NOT EXISTS (SELECT FROM t WHERE t.k = s.k)",
            "DROP TABLE stage",
            "COMMIT"]


def replacing_recipe(source):
    """The other one, which is quicker, and right only if the source has every column."""
    begin, stage, _, _, *end = recipe(source)
    return [begin, stage, "DELETE FROM t USING stage s WHERE t.k = s.k",
            "INSERT INTO t SELECT * FROM stage", *end]


def make_small_table(database):
    database.sql("CREATE TABLE t (k int PRIMARY KEY, v int);"
                 f"INSERT INTO t SELECT k, 0 FROM generate_series(1, {SMALL_KEYS}) k; ANALYZE t")


CREATE_TABLES = """
    CREATE TABLE t (k int PRIMARY KEY, v int, note text);
    CREATE TABLE changes (LIKE t); CREATE TABLE few (LIKE t); CREATE TABLE snapshot (LIKE t)"""


def fill_tables(rows):
    """`changes` has two rows for every five of the target, and `few` ten. Half of each are new."""
    return f"""
        INSERT INTO t SELECT k, k, 'note ' || k FROM generate_series(1, {rows}) k;
        INSERT INTO changes SELECT k * 5, k, 'changed' FROM generate_series(1, {rows * 2 // 5}) k;
        INSERT INTO few SELECT k * {rows // 5}, k, 'changed' FROM generate_series(1, 10) k"""


FILL_SNAPSHOT = "INSERT INTO snapshot SELECT k, v + (k % 100 < 3)::int, note FROM t"
CHECKSUM = "SELECT count(*), sum(hashtext(k || ' ' || v || note)) FROM t"
