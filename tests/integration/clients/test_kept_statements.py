"""The server keeps a repeated MERGE prepared, and the client must not be able to tell."""
import pytest

from support.common import unique_name, wait_until
from support.pgbouncer import PgBouncer
from support.pgwire import (FLUSH, SYNC, Client, ServerError, bind, close_statement,
                            describe_statement, execute, parse, query, run)

OFTEN = 14
# The trigger notes each run of a kept statement.
TABLES = """CREATE SCHEMA first; CREATE TABLE t (k int PRIMARY KEY, v text);
            CREATE TYPE mood AS ENUM ('fine', 'sad'); CREATE SEQUENCE ids;
            CREATE TABLE other AS SELECT 'secret' AS v; CREATE TABLE kept (prepared timestamptz);
            CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$BEGIN
              INSERT INTO public.kept SELECT prepare_time FROM pg_prepared_statements
              WHERE name = 'mp__kept'; RETURN NULL; END$$;
            CREATE TRIGGER note AFTER INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION note()"""
KEPT = "SELECT count(*) FROM kept"


def upsert(values, new="s.v"):
    return (f"MERGE INTO t USING (VALUES ({values})) s (k, v) ON t.k = s.k "
            f"WHEN MATCHED THEN UPDATE SET v = {new} "
            f"WHEN NOT MATCHED THEN INSERT (k, v) VALUES (s.k, {new})")


UNNAMED = upsert("$1::int, $2")
WAYS = {"simple": lambda k, new="s.v": [query(upsert(f"{k}, 'value {k}'", new))],
        "unnamed": lambda k, new="s.v": [*run(upsert("$1::int, $2", new), k, f"value {k}"), SYNC]}
by_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


def outcome(client, messages):
    client.send(*messages)
    try:
        return client.result()
    except ServerError as error:
        return error.sqlstate, error.fields.get("P")


def repeat(client, way, *arguments):
    for k in range(OFTEN):
        assert outcome(client, way(k, *arguments)).tags == ["MERGE 1"]


@pytest.fixture
def client(database, proxy):
    database.sql(TABLES)
    with Client(proxy, options="-c search_path=first,public") as client:
        yield client


@pytest.fixture
def as_native(client, judge):
    """as_native(talk): talk(client, database) must give the same here as on the judge."""
    judge.sql(TABLES)

    def compare(talk, database):
        with Client(judge, options="-c search_path=first,public") as native:
            assert talk(client, database) == talk(native, judge)
    return compare


def repeat_until_kept(client, way):
    """A streak lasts only a second, which on a busy machine may be too short."""
    def is_kept():
        repeat(client, way)
        return client.value(KEPT) != "0"
    wait_until(is_kept, "the statement to be kept")


@by_way
@pytest.mark.parametrize("begin", ["SELECT", "BEGIN"])
def test_is_kept_and_takes_each_runs_values(client, way, begin):
    client.sql(begin)
    repeat_until_kept(client, way)
    assert client.sql("SELECT k, v FROM t ORDER BY k").rows == [
        (str(k), f"value {k}") for k in range(OFTEN)]


@by_way
@pytest.mark.parametrize("extended", [False, True])
def test_is_not_listed_among_the_clients(client, way, extended):
    repeat(client, way)
    assert client.sql("TABLE pg_prepared_statements", extended).rows == []


@by_way
def test_is_prepared_afresh_now_and_then(database, client, way):
    def was_prepared_twice():
        repeat(client, way)
        return database.sql("SELECT count(DISTINCT prepared) > 1 FROM kept")[0][0]
    wait_until(was_prepared_twice, "a second preparation")


@by_way
def test_is_not_kept_between_other_statements(client, way):
    for k in range(OFTEN):
        outcome(client, way(k))
        assert client.value(KEPT) == "0"


@pytest.mark.parametrize("usual, odd", [
    ("1", ["-1", " -7", "2147483647", "2147483648", "-2147483648", "-2147483649", "1.50", "1e3",
           "NULL", "'x'", "1 + 1", "007", "99999999999999999999", "1--\n", "1.", "true"]),
    ("1.5", ["2.50", "-0.0", "3", "1.5e2", "NULL", "1.5.5"]),
    ("'a'", ["'it''s'", " E'a\\'b\\\\'", "NULL", "''", "'a'\n'b'", "$$a$$", "1", "'é'", "'a",
             "'a'), (2, 'b'", "E'\\xff'", "U&'\\0061'", "'a' || 'b'"]),
    ("'2020-01-01'::date", ["'2020-02-30'::date", "NULL::date", "'epoch'::date", "1::date"]),
    ("CAST('abc' AS varchar(2))", ["CAST('defg' AS varchar(2))", "CAST(NULL AS varchar(2))"]),
    ("'1'::interval day", ["'2'::interval day"]),
    ("5::text", ["-5::text", "NULL::text", "6::text"]),
    ("true", ["FALSE", "NULL", "truest"]),
])
def test_a_literal_means_what_it_would(as_native, database, usual, odd):
    def talk(client, _):
        def merge(value):
            return outcome(client, [query(upsert(f"1, {value}", "concat(pg_typeof(s.v), s.v)"))])

        seen = []
        for value in odd:
            seen += [merge(usual) for _ in range(OFTEN)]
            seen += [merge(value), client.sql("TABLE t")]
        return seen
    as_native(talk, database)


@by_way
@pytest.mark.parametrize("new, change", [
    ("'now'::timestamp", ""), ("'fine'::mood", ""), ("s.v::first.short", ""), ("mine(s.v)", ""),
    ("nextval('ids')", ""), ("'t'::regclass", ""), ("(SELECT v FROM other)", ""),
    ("CASE WHEN s.k >= 0 THEN 1 ELSE 1 / 0 END", ""), ("(s.k / 1 > 0 AND s.k > 0)", ""),
    ("s.v", "ALTER TABLE t ADD w text DEFAULT mine('')"),
    ("s.v", "ALTER DOMAIN first.short SET DEFAULT mine(''); ALTER TABLE t ADD w first.short"),
    ("s.v", "ALTER TABLE t RENAME TO base; CREATE VIEW t AS SELECT *, mine(v) FROM base"),
])
def test_what_could_come_to_mean_something_else_is_not_kept(database, client, way, new, change):
    database.sql("CREATE DOMAIN first.short AS text; CREATE FUNCTION mine(text) RETURNS text "
                 f"IMMUTABLE LANGUAGE sql AS 'SELECT $1'; {change}")
    repeat(client, way, new)
    assert client.value(KEPT) == "0"


@pytest.mark.parametrize("source", ["(SELECT 1 AS k, v FROM other) s",
                                    "(SELECT generate_series(1, 2) AS k, 'x' AS v) s"])
def test_a_source_that_may_grow_is_not_kept(client, source):
    for _ in range(OFTEN):
        client.sql(UNNAMED.replace("(VALUES ($1::int, $2)) s (k, v)", source))
    assert client.value(KEPT) == "0"


@by_way
@pytest.mark.parametrize("gift, loss", [("GRANT {group} TO {user}", "REVOKE {group} FROM {user}"),
                                        ("ALTER ROLE {user} BYPASSRLS",
                                         "ALTER ROLE {user} NOBYPASSRLS")])
def test_a_policy_follows_the_role(database, client, way, gift, loss):
    names = {"user": unique_name("user"), "group": unique_name("group")}
    database.sql(f"""CREATE ROLE {{user}}; CREATE ROLE {{group}}; GRANT ALL ON t TO PUBLIC; {gift};
                     ALTER TABLE t ENABLE ROW LEVEL SECURITY;
                     CREATE POLICY members ON t TO {{group}} USING (true)""".format(**names))
    client.sql(f"SET ROLE {names['user']}")
    repeat(client, way)
    database.sql(loss.format(**names))
    assert outcome(client, way(99))[0] == "42501"


@pytest.mark.parametrize("before, between", [
    ([], [query("SELECT set_config('timezone', 'Japan', false)")]),
    ([parse("SELECT set_config('timezone', 'Japan', false)", "set"), SYNC],
     [bind(statement="set"), execute(), SYNC]),
    ([query("BEGIN; SELECT set_config('timezone', 'Japan', true)")], [query("COMMIT")]),
    (run("SELECT set_config('timezone', 'Japan', true)"), [SYNC]),
], ids=["by a query", "by a prepared statement", "until COMMIT", "until Sync"])
def test_a_literal_follows_the_settings(as_native, database, before, between):
    merge = upsert("$1::int, $2", "extract(epoch FROM '2020-01-01'::timestamptz)::int8")

    def talk(client, _):
        is_batch = between == [SYNC]
        client.exchange(before, "Z" * (bool(before) and not is_batch))
        for k in range(OFTEN):
            client.exchange([*run(merge, k, "x"), FLUSH if is_batch else SYNC],
                            "C" if is_batch else "Z")
        client.exchange(between, "Z")
        client.exchange([query("BEGIN"), *run(merge, 99, "x"), SYNC], "ZZ")
        return client.sql("TABLE t ORDER BY k")
    as_native(talk, database)


def test_returning_follows_the_columns_in_a_block(database, client):
    merge = f"{UNNAMED} RETURNING t.*"
    for k in range(OFTEN):
        client.exchange([query("BEGIN"), *run(merge, k, "x"), SYNC, query("COMMIT")], "ZZZ")
    assert client.value(KEPT) == "0"


def test_a_parameter_takes_its_columns_new_type(database, client):
    merge = upsert("$1::int, 0", "$2")
    database.sql("ALTER TABLE t ALTER v TYPE date USING NULL")
    repeat(client, lambda k: [*run(merge, k, "2020-01-01"), SYNC])
    database.sql("ALTER TABLE t ALTER v TYPE timestamp")
    outcome(client, [*run(merge, 1, "2020-01-01 12:00"), SYNC])
    assert client.value("SELECT v FROM t WHERE k = 1") == "2020-01-01 12:00:00"


@by_way
@pytest.mark.parametrize("change", [
    "CREATE TABLE first.t (k int, v text)",
    "CREATE FUNCTION lower(varchar) RETURNS text LANGUAGE sql AS $$SELECT 'mine'$$",
    "ALTER TABLE t RENAME TO old; CREATE TABLE t (k int, v text)",
    "ALTER TABLE t DROP v",
    "ALTER TABLE t ALTER v TYPE varchar(2) USING ''",
    "DROP TABLE t",
])
def test_another_connection_changes_what_it_means(as_native, database, way, change):
    def talk(client, database):
        repeat(client, way, "lower(s.v::varchar)")
        database.sql(change)
        return outcome(client, way(99, "lower(s.v::varchar)")), outcome(client, [query("TABLE t")])
    as_native(talk, database)


@by_way
@pytest.mark.parametrize("begin, loss", [
    ("SELECT", "DISCARD ALL"), ("BEGIN", "DEALLOCATE ALL"), ("BEGIN", "SELECT; DEALLOCATE ALL"),
    ("BEGIN", "SELECT forget()")])
def test_the_client_deallocates_everything(database, client, way, begin, loss):
    database.sql("CREATE FUNCTION forget() RETURNS void LANGUAGE plpgsql "
                 "AS $$BEGIN DEALLOCATE ALL; END$$")
    client.sql(begin)
    repeat(client, way)
    client.send(query(loss), *way(1))
    client.result()
    assert client.result().tags == ["MERGE 1"]
    repeat(client, way)


@pytest.mark.parametrize("turns", [
    [[bind(20, "again"), execute(), bind(21, "again"), execute(), SYNC]],
    [[describe_statement(), SYNC], [bind(20, "again"), execute(), SYNC]],
    [[close_statement(), SYNC], [bind(20, "closed"), execute(), SYNC]],
    [[query("SELECT 1")], [bind(20, "replaced"), execute(), SYNC]],
    [[bind(20), execute(), SYNC]],
    [[bind("x", "bad"), execute(), SYNC]],
    [[parse("DEALLOCATE ALL", "d"), SYNC], [*run(UNNAMED, 1, "x"), SYNC],
     [bind(statement="d"), execute(), SYNC], [bind(20, "outlives"), execute(), SYNC]],
    [[query("BEGIN; SELECT 1 / 0")], [parse(UNNAMED), SYNC], [query("ROLLBACK")]],
], ids=["bound again", "described", "closed", "replaced", "too few values", "bad value",
        "outlives DEALLOCATE", "failed transaction"])
def test_it_is_still_the_unnamed_statement(as_native, database, turns):
    def talk(client, _):
        repeat(client, WAYS["unnamed"])
        replies = [reply for turn in turns for reply in client.exchange(turn, "Z")]
        return ([reply.fields()["C"] if reply.kind == "E" else reply for reply in replies],
                client.sql("TABLE t ORDER BY k"))
    as_native(talk, database)


@pytest.mark.parametrize("failing", range(3, 8))
def test_a_failure_in_a_pipeline_skips_its_preparation(as_native, database, failing):
    def talk(client, _):
        seen = []
        for _ in range(3):
            batches = [[*run("SELECT 1 / $1::int", int(k != failing)), *run(UNNAMED, k, "x"), SYNC]
                       for k in range(OFTEN)]
            client.send(query("BEGIN"), *(message for batch in batches for message in batch))
            seen += [outcome(client, []) for _ in range(OFTEN + 1)]
            seen += [client.sql("ROLLBACK"), client.sql("BEGIN")]
            repeat(client, WAYS["unnamed"])
            client.sql("COMMIT")
        return seen
    as_native(talk, database)


@by_way
def test_one_streak_after_another(client, way):
    for _ in range(2):
        for number in range(12):
            repeat(client, way, f"s.v || {number}")
            assert client.value("SELECT v FROM t WHERE k = 1") == f"value 1{number}"


@by_way
def test_nothing_is_kept_behind_a_pooler(database, start_proxy, way):
    database.sql(TABLES)
    with PgBouncer(database, "transaction", 1) as pooler, Client(start_proxy(pooler)) as client:
        repeat(client, way)
        assert client.value(KEPT) == "0"
