"""`unchanged = skip` writes every row that differs in any way, and no other."""
import os

import pytest

from support.plans import PLANS

SKIP = "/* mergeproxy: unchanged=skip */ "
SYNC = "MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = s.v"
both_plans = pytest.mark.parametrize("plan", PLANS)

# For each type, pairs of values that are not identical, however they compare.
TRAPS = {
    "int": [("0", None), (None, "0"), ("1", "2")],
    "boolean": [("false", None), (None, "false")],
    "numeric": [("1.0", "1.00"), ("0", "0.0"), ("NaN", None)],
    "float8": [("0", "-0"), ("0.3", "0.30000000000000004"), ("NaN", "Infinity")],
    "float4": [("0", "-0"), ("1", "1.0000001")],
    "text": [("a", "a "), ("a", "A"), ("", None), (None, "")],
    "varchar(5)": [("a", "a "), ("", " ")],
    "bpchar": [("a", "a ")],
    "interval": [("1 day", "24 hours"), ("1 mon", "30 days")],
    "timetz": [("12:00+00", "13:00+01")],
    "json": [('{"a":1}', '{"a": 1}'), ("null", None)],
    "jsonb": [("1.0", "1.00"), ("null", None)],
    "numeric[]": [("{1.0}", "{1.00}")],
    "int[]": [("{1}", "[2:2]={1}"), ("{}", None), ("{NULL}", "{}")],
    "point": [("(0,0)", "(0,0.0000001)")],
    "box": [("(0,0),(1,4)", "(0,0),(2,2)")],
    "pair": [("(,)", None), (None, "(,)"), ("(1.0,a)", "(1.00,a)")],
    "amount": [("1.0", "1.00")],
    "inet": [("10.0.0.1/32", "10.0.0.1/24")],
    "bytea": [("", None)],
}
# In doubt it may write, but not for these.
MUST_SKIP = {"int", "boolean", "numeric", "text", "varchar(5)", "json", "jsonb", "interval"}


def written_by(client, statement, table="t"):
    """Returns the command tag, and the keys of the rows that the statement wrote."""
    read = f"SELECT k, xmin::text FROM {table}"
    before = set(client.execute(read))
    tag = client.execute(statement).statusmessage
    return tag, sorted(key for key, _ in set(client.execute(read)) - before)


def make_two_rows(database, table="t"):
    database.sql(f"CREATE TABLE {table} AS SELECT * FROM (VALUES (1, 'same'), (2, 'old')) v (k, v);"
                 "CREATE TABLE IF NOT EXISTS s AS "
                 "SELECT * FROM (VALUES (1, 'same'), (2, 'new')) v (k, v)")


@both_plans
@pytest.mark.parametrize("version", ["9.5", "14"])
def test_only_identical_values_are_skipped(plan, database, start_proxy):
    database.sql("CREATE TYPE pair AS (n numeric, t text); CREATE DOMAIN amount AS numeric")
    traps = dict(TRAPS)
    if database.sql("SELECT 1 FROM pg_available_extensions WHERE name = 'citext'"):
        database.sql("CREATE EXTENSION citext")
        traps["citext"] = [("a", "A")]
    with start_proxy(database, *PLANS[plan]).connect() as client, database.connect() as owner:
        # With these the text of a float hides its last digits.
        client.execute("SET extra_float_digits = 0")
        owner.execute("SET extra_float_digits = 3")
        for type_, pairs in traps.items():
            owner.execute(f"DROP TABLE IF EXISTS t, s; CREATE TABLE t (k int, v {type_});"
                          "CREATE TABLE s (LIKE t)")
            rows = pairs + [(old, old) for old, _ in pairs]
            for key, (old, new) in enumerate(rows):
                owner.execute("INSERT INTO t VALUES (%s, %s)", [key, old])
                owner.execute("INSERT INTO s VALUES (%s, %s)", [key, new])
            tag, written = written_by(client, SKIP + SYNC)
            assert tag == f"MERGE {len(rows)}"
            assert written[:len(pairs)] == list(range(len(pairs))), type_
            assert len(written) == len(pairs) or type_ not in MUST_SKIP, type_
            texts = [owner.execute(f"SELECT {name}::text FROM {name} ORDER BY k").fetchall()
                     for name in "ts"]
            assert texts[0] == texts[1], type_


@both_plans
@pytest.mark.parametrize("version", ["18"])
@pytest.mark.parametrize("blind", ["t", "s", "ts"])
def test_a_collation_that_ignores_case_hides_nothing(plan, blind, database, start_proxy):
    database.sql("CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', "
                 "deterministic = false)")
    for name, value in (("t", "a"), ("s", "A")):
        database.sql(f"CREATE TABLE {name} (k int, v text {'COLLATE blind' * (name in blind)});"
                     f"INSERT INTO {name} VALUES (1, 'same'), (2, '{value}')")
    with start_proxy(database, *PLANS[plan]).connect() as client:
        assert written_by(client, SKIP + SYNC) == ("MERGE 2", [2])


@both_plans
def test_values_are_compared_as_they_would_be_stored(plan, database, start_proxy):
    database.sql("CREATE TABLE t (k int, v numeric(4,1), c varchar(3));"
                 "INSERT INTO t VALUES (1, 1.5, 'abc'), (2, 1.5, 'abc');"
                 "CREATE TABLE s AS SELECT * FROM (VALUES (1, 1.51), (2, 1.56)) v (k, v)")
    with start_proxy(database, *PLANS[plan]).connect() as client:
        assert written_by(client, SKIP + SYNC) == ("MERGE 2", [2])
        with pytest.raises(Exception, match="too long"):
            client.execute(SKIP + SYNC + ", c = 'abc' || 'd'")


def test_redshift_writes_a_value_that_differs_in_trailing_blanks(start_standin, start_proxy):
    standin = start_standin(ignores_trailing_blanks=True)
    standin.sql("CREATE TABLE t (k int, v varchar(5)); CREATE TABLE s (k int, v varchar(5));"
                "INSERT INTO t VALUES (1, 'a'), (2, 'a'), (3, NULL), (4, NULL);"
                "INSERT INTO s VALUES (1, 'a'), (2, 'a '), (3, NULL), (4, '')")
    read = "SELECT k, xmin::text FROM t"
    before = set(standin.database.sql(read))
    start_proxy(standin).sql(SKIP + SYNC)
    assert {key for key, _ in set(standin.database.sql(read)) - before} == {2, 4}


@both_plans
@pytest.mark.parametrize("config, hint, skipping", [
    ("", "", []),
    ("unchanged = skip", "", ["t", "other.t", "u"]),
    ("unchanged = skip", "/* mergeproxy: unchanged=write */", []),
    ("[table t]\nunchanged = skip", "", ["t", "other.t"]),
    ("[table public.t]\nunchanged = skip", "", ["t"]),
    ("unchanged = skip\n[table other.t]\nunchanged = write", "", ["t", "u"]),
    ("[table t]\nunchanged = write", "-- MergeProxy: Unchanged = Skip\n", ["t", "other.t", "u"]),
])
def test_the_hint_beats_the_table_and_the_table_the_setting(plan, config, hint, skipping, database,
                                                            start_proxy, tmp_path):
    (tmp_path / "proxy.ini").write_text(f"[mergeproxy]\n{config}\n")
    database.sql("CREATE SCHEMA other")
    proxy = start_proxy(database, *PLANS[plan], "--config", tmp_path / "proxy.ini")
    with proxy.connect() as client:
        for table in ("t", "other.t", "u"):
            make_two_rows(database, table)
            merge = hint + SYNC.replace("INTO t", f"INTO {table} t")
            expected = [2] if table in skipping else [1, 2]
            assert written_by(client, merge, table) == ("MERGE 2", expected), table


@pytest.mark.parametrize("version", ["16", "18"])
def test_skip_is_honoured_where_merge_is_native(database, proxy):
    make_two_rows(database)
    with proxy.connect() as client:
        assert written_by(client, SKIP + SYNC) == ("MERGE 2", [2])
        assert written_by(client, SYNC) == ("MERGE 2", [1, 2])


@pytest.mark.parametrize("version", ["14", "18"])
def test_a_mistyped_hint_is_an_error(database, proxy):
    make_two_rows(database)
    with proxy.connect() as client:
        for hint in ("mergeproxy: unchanged=skpi", "mergeproxy: unchange=skip", "mergeproxy:",
                     "mergeproxy unchanged=skip", "mergeproxy: unchanged", "mergeproxy: explian",
                     "mergeproxy: unchanged=skip unchanged=write"):
            for prepare in (False, True):
                with pytest.raises(Exception, match="invalid mergeproxy hint") as raised:
                    client.execute(f"/* {hint} */ {SYNC}", prepare=prepare)
                assert raised.value.sqlstate == "22023"
    assert database.sql("SELECT v FROM t WHERE k = 2") == [("old",)]


@both_plans
def test_a_skipped_row_fires_no_row_trigger_but_still_may_not_match_twice(plan, database,
                                                                          start_proxy):
    make_two_rows(database)
    database.sql("CREATE TABLE fired (k int); CREATE FUNCTION note() RETURNS trigger LANGUAGE "
                 "plpgsql AS 'BEGIN INSERT INTO fired VALUES (NEW.k); RETURN NEW; END';"
                 "CREATE TRIGGER note BEFORE UPDATE ON t FOR EACH ROW EXECUTE PROCEDURE note()")
    proxy = start_proxy(database, *PLANS[plan])
    proxy.sql(SKIP + SYNC)
    assert database.sql("TABLE fired") == [(2,)]
    database.sql("INSERT INTO s VALUES (1, 'same')")
    with pytest.raises(Exception, match="second time"):
        proxy.sql(SKIP + SYNC)


@both_plans
def test_a_snapshot_with_three_percent_changed_writes_only_those_rows(plan, database, start_proxy):
    rows = int(os.environ.get("TEST_SNAPSHOT_ROWS", 10000))
    database.sql(f"""
        CREATE TABLE t AS SELECT k, md5(k::text) AS v, k * 0.01 AS price,
            nullif(k % 7, 0) AS rank FROM generate_series(1, {rows}) k;
        CREATE TABLE s AS SELECT k, CASE WHEN k % 100 < 3 THEN 'new' ELSE v END AS v, price, rank
            FROM t;
        ALTER TABLE t ADD PRIMARY KEY (k); ANALYZE t; ANALYZE s""")
    with start_proxy(database, *PLANS[plan]).connect() as client:
        tag, written = written_by(client, SKIP + SYNC + """,
            price = s.price, rank = s.rank
            WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v, s.price, s.rank)
            WHEN NOT MATCHED BY SOURCE THEN DELETE""")
    assert tag == f"MERGE {rows}"
    assert written == [key for key in range(1, rows + 1) if key % 100 < 3]
    assert database.sql("(TABLE s EXCEPT TABLE t) UNION ALL (TABLE t EXCEPT TABLE s)") == []


@pytest.mark.parametrize("key", ["", "ALTER TABLE t ADD PRIMARY KEY (k)"], ids=["keyless", "keyed"])
def test_a_skipped_row_is_not_locked(key, database, proxy):
    make_two_rows(database)
    database.sql(key)
    with proxy.connect() as client, client.transaction():
        client.execute(SKIP + SYNC)
        assert database.sql("SELECT k FROM t FOR UPDATE SKIP LOCKED") == [(1,)]
