"""INSERT ... ON CONFLICT on servers that lack it, judged by PostgreSQL's own."""
import itertools
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from support.backends import CLUSTERS, GREENPLUM, REDSHIFT_WITH_MERGE
from support.common import unique_name
from support.proxy import run_mergeproxy
from upserts.judge import attempt, open_court
from upserts.statements import Upsert

with_constraints = pytest.mark.parametrize(
    "backend", [GREENPLUM, *(c for c in CLUSTERS if c.cluster.product == "greenplum")], ids=str)

TABLES = ("CREATE TABLE t (k int PRIMARY KEY, v int NOT NULL DEFAULT 0, note varchar(3))",
          "INSERT INTO t VALUES (1, 10, 'a'), (2, 20, 'b')",
          "CREATE TABLE s (k bigint, v bigint, note varchar(9))",
          "INSERT INTO s VALUES (2, 1, 'x'), (3, 2, 'y'), (3, 3, 'z'), (4, 4, NULL)")
ADD = "ON CONFLICT (k) DO UPDATE SET v = t.v + excluded.v"


def agree(court, *statements):
    """Returns the replies."""
    replies = []
    for statement in statements:
        upsert = Upsert(statement) if isinstance(statement, str) else statement
        verdict, reply = court.hear(upsert, prepare=False)
        assert verdict == "as native", f"{upsert.sql}\n{reply}"
        replies.append(reply)
    return replies


def refused(court, statement, reason):
    before = court.tables("SELECT * FROM t")[1]
    reply, error = attempt(court.subject, statement)
    assert reply.sqlstate == "0A000" and reason in str(error), (statement, error)
    assert "MERGE" not in error.diag.message_primary
    assert court.tables("SELECT * FROM t")[1] == before


def test_random_statements(court):
    assert not list(court.differences(seed=1, statements=60))
    assert court.native_outcomes["success"] > 20 and court.native_outcomes["21000"] > 0


def test_statements_that_succeed(court):
    court.on_both(*TABLES)
    replies = agree(
        court,
        f"INSERT INTO t VALUES (1, 5), (7, 7) {ADD}",
        "insert into t (K) values (1), (8), (8) on /* here */ conflict\r\ndo nothing",
        "INSERT INTO t SELECT * FROM s ORDER BY v DESC ON CONFLICT DO NOTHING",
        "DELETE FROM t WHERE k > 2",
        "INSERT INTO t (SELECT k, v FROM s ORDER BY 2) ON CONFLICT (k, k) DO NOTHING RETURNING *",
        "INSERT INTO t SELECT k + 10, -v AS v FROM s ORDER BY v ON CONFLICT DO NOTHING",
        "INSERT INTO t SELECT k + 20, v FROM s UNION ALL SELECT 23, 9 ORDER BY v DESC "
        "ON CONFLICT ON CONSTRAINT t_pkey DO NOTHING",
        f"INSERT INTO t SELECT k, sum(v), 'sum' FROM s GROUP BY k ORDER BY max(v) {ADD}",
        f"INSERT INTO t (note, k, v) SELECT NULL, x.* FROM (SELECT 1, 2) x {ADD}",
        f"WITH t AS (SELECT 1 AS k) INSERT INTO t SELECT k, 3 FROM t {ADD}",
        "INSERT INTO t VALUES (1, 1), (1, 99) ON CONFLICT (k) DO UPDATE SET v = excluded.v "
        "WHERE excluded.v > t.v",
        "INSERT INTO t VALUES (1, 1, 'new') ON CONFLICT (k) DO UPDATE "
        "SET (v, note) = (DEFAULT, excluded.note) RETURNING note, t.v, xmax <> 0",
        "INSERT INTO t VALUES (2, (SELECT max(v) FROM s)) ON CONFLICT (k) WHERE k > 0 DO UPDATE "
        "SET v = excluded.v + (SELECT count(*) FROM s)",
        "INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET k = t.k + 100",
        "INSERT INTO t VALUES (2, 2, substring('abcdef', 2, 3)) ON CONFLICT (k) DO UPDATE "
        "SET note = excluded.note",
        "INSERT INTO t VALUES (2, 2, 'mp_') ON CONFLICT (k) DO UPDATE SET v = length('mp__rank')",
        "INSERT INTO t SELECT k, v FROM s WHERE false ON CONFLICT DO NOTHING")
    assert [reply.sqlstate for reply in replies] == [None] * len(replies)
    assert replies[0].tag == "INSERT 0 2"


ERRORS = {
    f"INSERT INTO t VALUES (1, 1), (1, 2) {ADD}": "21000",
    f"INSERT INTO t VALUES (9, 1), (9, 2) {ADD} WHERE false": "21000",
    f"INSERT INTO t VALUES (1, 99), (1, 1) {ADD} WHERE excluded.v > t.v": "21000",
    "INSERT INTO t VALUES (1, NULL) ON CONFLICT DO NOTHING": "23502",
    "INSERT INTO t VALUES (9, 1), (9, NULL) ON CONFLICT DO NOTHING": "23502",
    "INSERT INTO t DEFAULT VALUES ON CONFLICT DO NOTHING": "23502",
    "INSERT INTO t VALUES (1, 1, 'long') ON CONFLICT DO NOTHING": "22001",
    "INSERT INTO t SELECT 1, v * 3000000000 FROM s ON CONFLICT DO NOTHING": "22003",
    "INSERT INTO t VALUES (9, 1), (1, 3000000000) ON CONFLICT DO NOTHING": "22003",
    "INSERT INTO t VALUES (1, 'x') ON CONFLICT DO NOTHING": "22P02",
    "INSERT INTO t VALUES (1, true) ON CONFLICT DO NOTHING": "42804",
    "INSERT INTO t VALUES (1) ON CONFLICT (v) DO NOTHING": "42P10",
    "INSERT INTO t VALUES (1) ON CONFLICT (k, v) DO NOTHING": "42P10",
    "INSERT INTO t VALUES (1) ON CONFLICT (k DESC) DO NOTHING": "42P10",
    "INSERT INTO t VALUES (1) ON CONFLICT ON CONSTRAINT nope DO NOTHING": "42704",
    "INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET v = 1, v = 2": "42601",
    "INSERT INTO t (k, v) SELECT * FROM s ON CONFLICT DO NOTHING": "42601",
    "INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET v = excluded.nope": "42703",
}
PLACED_ERRORS = {
    "INSERT INTO nope VALUES (1) ON CONFLICT DO NOTHING": "42P01",
    "INSERT INTO t (k, nope) VALUES (1, 2) ON CONFLICT DO NOTHING": "42703",
    "INSERT INTO t (k, k) VALUES (1, 2) ON CONFLICT DO NOTHING": "42701",
    "INSERT INTO t (k) VALUES (1, 2) ON CONFLICT DO NOTHING": "42601",
    "INSERT INTO t (k, v) VALUES (1) ON CONFLICT DO NOTHING": "42601",
    "INSERT INTO t VALUES (1), (2, 3) ON CONFLICT DO NOTHING": "42601",
    "INSERT INTO t VALUES (1, nope) ON CONFLICT DO NOTHING": "42703",
    "INSERT INTO t VALUES (1) ON CONFLICT DO UPDATE SET v = 1": "42601",
    "INSERT INTO t VALUES (1) ON CONFLICT (k) DO DELETE": "42601",
    f"INSERT INTO t VALUES (1) {ADD} WHEN NOT MATCHED BY SOURCE THEN DELETE": "42601",
    "INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING WHERE true": "42601",
    "INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET v = v + 1": "42702",
    "INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET nope = 1": "42703",
    "/* é */ INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET v = nope(t.v)": "42883",
    f"INSERT INTO t VALUES (1) {ADD} RETURNING excluded.v": "42P01",
}


def test_errors(court):
    court.on_both(*TABLES)
    for statement, sqlstate in {**ERRORS, **PLACED_ERRORS}.items():
        assert agree(court, statement)[0].sqlstate == sqlstate, statement
    for statement in PLACED_ERRORS:
        native, found = (attempt(side, statement)[1].diag for side in (court.judge, court.subject))
        assert found.statement_position == native.statement_position, statement
    native, found = (attempt(side, next(iter(ERRORS)))[1] for side in (court.judge, court.subject))
    assert str(found) == str(native)


def test_what_cannot_be_exact_is_refused(court):
    court.on_both(*TABLES, "CREATE VIEW shown AS SELECT * FROM t")
    refused(court, "INSERT INTO t VALUES (1), (9) ON CONFLICT (k) DO UPDATE SET k = 9",
            "key column")
    refused(court, "INSERT INTO shown VALUES (1) ON CONFLICT DO NOTHING", "cannot write to")
    refused(court, f"WITH x AS (INSERT INTO t VALUES (1) {ADD} RETURNING k) SELECT * FROM x",
            "inside WITH")
    refused(court, f"EXPLAIN INSERT INTO t VALUES (1) {ADD}", "EXPLAIN")
    refused(court, f"INSERT INTO t VALUES (1) {ADD} RETURNING xmin", "system column")


def test_keys_are_compared_as_they_are_stored(court):
    court.on_both("CREATE TABLE t (k varchar(3) DEFAULT 'abc  ', n numeric(3,1), UNIQUE (k, n))")
    replies = agree(court, *(f"INSERT INTO t {rows} ON CONFLICT DO NOTHING" for rows in (
        "VALUES ('abc', 1), ('abc ', 1.04)", "(n) VALUES (0.96)", "(n) SELECT 1.01")))
    assert [reply.tag for reply in replies] == ["INSERT 0 1", "INSERT 0 0", "INSERT 0 0"]


def test_chains_of_conflicts_on_several_keys(court):
    """Each row shares a key with the one before, so every other row is inserted."""
    court.on_both("CREATE TABLE t (k int, a int, b int, UNIQUE (k, a), UNIQUE (k, b))")

    def chain(k, length):
        rows = ", ".join(f"({k}, {n // 2}, {(n + 1) // 2})" for n in range(length))
        return f"INSERT INTO t VALUES {rows} ON CONFLICT DO NOTHING"
    assert agree(court, chain(1, 4))[0].tag == "INSERT 0 2"
    refused(court, chain(2, 5), "too long a chain")


def test_long_list_of_values(court):
    court.on_both(*TABLES)
    rows = ", ".join(f"({n}, {n}, 'n{n % 99}')" for n in range(600, 0, -1))
    (reply,) = agree(court, f"INSERT INTO t VALUES {rows} {ADD} RETURNING k")
    assert reply.rows == [(n,) for n in range(600, 0, -1)]


def test_parameters_and_prepared_statements(court):
    court.on_both(*TABLES)
    upsert = f"INSERT INTO t VALUES ($1, $2, $3) {ADD} WHERE t.v < $4 RETURNING v, note"
    described = []
    for side in (court.judge, court.subject):
        side.pgconn.prepare(b"named", upsert.encode())
        result = side.pgconn.describe_prepared(b"named")
        described.append([*map(result.param_type, range(result.nparams)),
                          *map(result.ftype, range(result.nfields))])
        for key in (b"1", b"5", b"5"):
            done = side.pgconn.exec_prepared(b"named", [key, b"2", None, b"99"])
            assert done.command_status == b"INSERT 0 1", done.error_message
        side.cursor().executemany(f"INSERT INTO t VALUES (%s, %b, %s) {ADD}",
                                  [(n % 7, n, "b") for n in range(20)])
    assert described[0] == described[1]
    agree(court, f"PREPARE p (int) AS INSERT INTO t VALUES ($1, $2) {ADD}", "EXECUTE p (1, 4)",
          Upsert(f"INSERT INTO t SELECT %s, %s {ADD}", parameters=["1", "3"]),
          f"BEGIN; INSERT INTO t VALUES (30, 1) {ADD}; INSERT INTO t VALUES (30, 1) {ADD}; COMMIT")


def test_table_that_is_altered_elsewhere(court, warehouse):
    court.on_both("CREATE TABLE t (k int, v int, CONSTRAINT one UNIQUE (k))")
    upsert = "INSERT INTO t (k, v) VALUES (1, 1), (1, 2) ON CONFLICT DO NOTHING"
    for change in ("ADD w int DEFAULT 4", "DROP CONSTRAINT one", "DROP w",
                   "ADD CONSTRAINT two UNIQUE (k, v)", "ADD CONSTRAINT three UNIQUE (k)"):
        agree(court, upsert, "DELETE FROM t")
        court.judge.execute(f"ALTER TABLE t {change}")
        warehouse.sql(f"ALTER TABLE t {change}")
        agree(court, "BEGIN", upsert, "ROLLBACK")


@pytest.mark.parametrize("action", ["DO NOTHING", "DO UPDATE SET v = t.v + 1"])
def test_concurrent_upserts_make_no_duplicate(warehouse, action):
    warehouse.sql("CREATE TABLE t (k int PRIMARY KEY, v int)")

    def work(_):
        with warehouse.connect() as client:
            upsert = f"INSERT INTO t VALUES (%s, 1) ON CONFLICT (k) {action}"
            return sum(client.execute(upsert, [key]).rowcount for key in range(8))
    with ThreadPoolExecutor(4) as pool:
        counted = sum(pool.map(work, range(4)))
    each = 1 if action == "DO NOTHING" else 4
    assert warehouse.sql("SELECT * FROM t ORDER BY k") == [(key, each) for key in range(8)]
    assert counted == 8 * each


@with_constraints
def test_indexes_children_and_sequences(court):
    court.on_both("CREATE TABLE t (k int, email text, gone date, id serial CHECK (id < 1000))",
                  "CREATE UNIQUE INDEX ON t (k, lower(email)) WHERE gone IS NULL",
                  "CREATE TABLE heir () INHERITS (t)", "INSERT INTO heir VALUES (1, 'a', NULL, 0)")
    into = "INSERT INTO t (k, email, gone) VALUES"
    key = "ON CONFLICT (lower(t.email), k) WHERE (gone IS NULL)"
    agree(court, f"{into} (1, 'A', NULL) {key} DO NOTHING",
          f"{into} (1, 'a', NULL) {key} DO UPDATE SET email = excluded.email",
          f"{into} (1, 'a', '2024-01-01') {key} DO NOTHING RETURNING id",
          f"{into} (1, 'a', NULL) ON CONFLICT (k) DO NOTHING",
          f"{into} (1, 'a', NULL) ON CONFLICT ON CONSTRAINT t_id_check DO NOTHING",
          "INSERT INTO t VALUES (1, 'a', NULL, 1000) ON CONFLICT DO NOTHING",
          "WITH RECURSIVE n (k) AS (SELECT 5 UNION ALL SELECT k + 1 FROM n WHERE k < 7) "
          "INSERT INTO t (k, id) SELECT k, k FROM n ON CONFLICT DO NOTHING")
    refused(court, f"{into} (1, 'a', NULL) {key} AND k > 0 DO NOTHING", "which index")


@with_constraints
@pytest.mark.parametrize("one, other", [
    ("(k) WHERE a AND (b OR c)", "(k) WHERE (a AND b) OR c"),
    ("(k, (a::int::numeric / 2))", "(k, (a::int / 2))"),
])
def test_indexes_that_differ_only_in_parentheses_or_casts_are_not_confused(court, one, other):
    court.on_both("CREATE TABLE t (k int, a bool, b bool, c bool, at timestamp)",
                  f"CREATE UNIQUE INDEX ON t {one}", f"CREATE UNIQUE INDEX ON t {other}",
                  "INSERT INTO t VALUES (1, false, false, true, '2024-01-01')")
    for key in [one, other] if "WHERE" in one else [other]:
        refused(court, "INSERT INTO t VALUES (1, true, true, false, '2024-01-02') "
                       f"ON CONFLICT {key} DO NOTHING", "which index")


@with_constraints
def test_a_cast_tells_indexes_apart(court):
    court.on_both("CREATE TABLE t (k int, at timestamp)", "INSERT INTO t VALUES (1, '2024-01-01')",
                  "CREATE UNIQUE INDEX ON t (k, (at::date))")
    insert = "INSERT INTO t VALUES (1, '2024-01-02') ON CONFLICT (k, (at::{})) DO NOTHING"
    refused(court, insert.format("time"), "which index")
    court.on_both("CREATE UNIQUE INDEX ON t (k, (at::time))")
    replies = agree(court, insert.format("time"), insert.format("date"))
    assert [reply.sqlstate for reply in replies] == [None, "23505"]


@with_constraints
def test_parentheses_in_a_conflict_target_matter_as_on_postgresql(court):
    court.on_both("CREATE TABLE t (k int, a int, b int, c int)",
                  "CREATE UNIQUE INDEX ON t (k, ((a + b) * c))",
                  "INSERT INTO t VALUES (1, 1, 2, 3)")
    insert = "INSERT INTO t VALUES (1, 2, 1, 3) ON CONFLICT (k, ({})) DO NOTHING"
    replies = agree(court, *map(insert.format, ["((a) + b) * (c)", "a + b * c", "a + (b * c)"]))
    assert [reply.sqlstate for reply in replies] == [None, "42P10", "42P10"]


@with_constraints
@pytest.mark.parametrize("index, written", [
    ("(k) WHERE (a > 0 OR b > 0) AND c > 0", "(k) WHERE a > 0 OR b > 0 AND c > 0"),
    ("(k, ((a / b)::numeric))", "(k, (a / b::numeric))"),
])
def test_parentheses_around_a_cast_or_in_a_predicate_are_not_overlooked(court, index, written):
    court.on_both("CREATE TABLE t (k int, a int, b int, c int)",
                  f"CREATE UNIQUE INDEX ON t {index}")
    insert = "INSERT INTO t VALUES (1, 1, 2, 3), (1, 1, 3, 3) ON CONFLICT {} DO NOTHING"
    refused(court, insert.format(written), "which index")
    assert agree(court, insert.format(index))[0].tag == "INSERT 0 1"


@pytest.mark.parametrize("second_key", ["", ", UNIQUE (k, v)"])
def test_an_order_that_the_server_drops_never_picks_a_row(court, backend, second_key):
    court.on_both(f"CREATE TABLE t (k int PRIMARY KEY, v int{second_key})", *TABLES[2:],
                  "CREATE VIEW inside AS SELECT k, v FROM s",
                  "CREATE VIEW outside AS SELECT * FROM inside WHERE v > 0")
    insert = "INSERT INTO t SELECT * FROM {} ON CONFLICT DO NOTHING"
    agree(court, insert.format("(SELECT k, 0 AS v FROM outside) AS q"), "DELETE FROM t")
    court.on_both("CREATE OR REPLACE VIEW inside AS SELECT k, v FROM s ORDER BY v DESC")
    subqueries = ["(SELECT k, v FROM s ORDER BY v DESC) AS q"] * ("redshift" in backend.names)
    for source in "inside", "outside", *subqueries:
        refused(court, insert.format(source), "drops the order")
    agree(court, insert.format("outside WHERE k <> 3"), insert.format("outside ORDER BY v DESC"),
          insert.format("outside"))


@with_constraints
@pytest.mark.parametrize("insert", [
    "INSERT INTO t SELECT * FROM ({}) AS q WHERE v > 3",
    "INSERT INTO t WITH q AS ({}) SELECT * FROM q",
    "WITH q AS ({}) INSERT INTO t SELECT * FROM q",
    "WITH RECURSIVE q AS ({}) INSERT INTO t SELECT * FROM q",
])
def test_rows_keep_the_order_of_a_subquery(court, insert):
    court.on_both("CREATE TABLE t (k int PRIMARY KEY, v int)", "CREATE TABLE s (v int, k int)",
                  "INSERT INTO s SELECT n * 37 % 301, n % 10 FROM generate_series(1, 300) AS n")
    agree(court, insert.format("SELECT k, v FROM s ORDER BY (v) DESC, abs(k)")
          + " ON CONFLICT DO NOTHING RETURNING *")


@with_constraints
def test_partitions(court, backend):
    table = "CREATE TABLE t (k int PRIMARY KEY, v int) PARTITION BY RANGE (k)"
    halves = "".join(f"; CREATE TABLE t{n} PARTITION OF t FOR VALUES FROM ({n}) TO ({n + 5})"
                     for n in (0, 5))
    court.judge.execute(table + halves)
    greenplums = " (START (0) END (10) EVERY (5))"
    court.subject.execute(table + (greenplums if backend.cluster else halves))
    replies = agree(court, "INSERT INTO t VALUES (1, 1), (7, 1) ON CONFLICT DO NOTHING",
                    f"INSERT INTO t VALUES (7, 1), (2, 1) {ADD}",
                    "INSERT INTO t VALUES (1, 5), (8, 1) ON CONFLICT DO NOTHING")
    assert [reply.tag for reply in replies] == ["INSERT 0 2", "INSERT 0 2", "INSERT 0 1"]


@with_constraints
def test_before_trigger_is_refused(court):
    court.on_both(*TABLES, "CREATE FUNCTION f() RETURNS trigger LANGUAGE plpgsql "
                  "AS 'BEGIN NEW.v := 1; RETURN NEW; END'",
                  "CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW EXECUTE PROCEDURE f()")
    refused(court, "INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING", "BEFORE trigger")


@with_constraints
def test_inside_routines(court, backend):
    court.on_both(*TABLES, f"""
        CREATE FUNCTION put(a int, b int, word text) RETURNS text LANGUAGE plpgsql AS $$
        DECLARE n int; total int;
        BEGIN
          INSERT INTO t VALUES (a, 1, word), (b, 2, word) {ADD};
          GET DIAGNOSTICS n = ROW_COUNT;
          INSERT INTO t (k, v) VALUES (a, n) {ADD} RETURNING v INTO total;
          INSERT INTO t SELECT * FROM s ORDER BY v DESC ON CONFLICT DO NOTHING;
          RETURN n || ' ' || total || ' ' || FOUND;
        EXCEPTION WHEN cardinality_violation THEN RETURN SQLERRM;
        END $$""")
    if not backend.cluster:  # The stand-in does not translate a body.
        court.subject.execute("UPDATE pg_proc SET prosrc = regexp_replace(prosrc, "
                              "'DISTRIBUTED (RANDOMLY|BY [^)]*.)', '', 'g') WHERE proname = 'put'")
    agree(court, "SELECT put(1, 9, 'x')", "SELECT put(1, 9, 'y')", "SELECT put(8, 8, 'x')",
          "SELECT put(1, 2, 'long')",
          "DO $$ BEGIN INSERT INTO t VALUES (1), (50) ON CONFLICT DO NOTHING; END $$")
    court.subject.execute("ALTER TABLE t DROP CONSTRAINT t_pkey")
    with pytest.raises(psycopg.Error, match="no longer as it was rewritten for"):
        court.subject.execute("SELECT put(1, 9, 'x')")


def test_redshift_procedure(standin, judge):
    original = f"""CREATE PROCEDURE p(more int, INOUT n int) AS $$ BEGIN
                     INSERT INTO t SELECT * FROM s ORDER BY v DESC ON CONFLICT DO NOTHING;
                     INSERT INTO t VALUES (1, more), (9, more) {ADD};
                     GET DIAGNOSTICS n := ROW_COUNT;
                   END; $$ LANGUAGE plpgsql;"""
    standin.sql("; ".join(TABLES))
    done = run_mergeproxy("rewrite", "--backend", standin.conninfo(), input=original)
    assert (done.returncode, done.stderr) == (0, "")
    assert "DELETE FROM t WHERE 1 = 0" in done.stdout, "DO NOTHING must take the lock too"
    standin.sql(done.stdout)
    judge.sql("; ".join([*TABLES, original]))
    for statement in ("CALL p(100, NULL)", "SELECT * FROM t ORDER BY k"):
        assert standin.sql(statement) == judge.sql(statement)
    standin.sql("ALTER TABLE t ADD UNIQUE (k, v)")
    with pytest.raises(psycopg.Error, match="mergeproxy routines rewrite"):
        standin.sql("CALL p(100, NULL)")


def test_user_who_cannot_take_the_lock_is_refused(standin, standin_proxy):
    user = unique_name("loader")
    standin.database.sql(f"{TABLES[0]}; CREATE USER {user}; GRANT SELECT, INSERT ON t TO {user}")
    with standin_proxy.connect(user=user) as client:
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="cannot lock"):
            client.execute("INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING")


@pytest.fixture
def loader(standin, cleanup):
    """An ordinary user of Redshift, who is shown no policy."""
    user = unique_name("loader")
    standin.sql("CREATE TABLE t (k int PRIMARY KEY, v int, note varchar(3) UNIQUE);"
                "INSERT INTO t VALUES (1, 10, 'a'), (2, 20, 'b');"
                f"CREATE USER {user}; GRANT ALL ON t TO {user}")
    cleanup.callback(standin.database.sql, f"DROP OWNED BY {user}; DROP USER {user}")
    return user


def is_refused_whole(standin, send, reason):
    before = standin.database.sql("SELECT * FROM t ORDER BY k")
    with pytest.raises(psycopg.errors.FeatureNotSupported, match=reason):
        send()
    assert standin.database.sql("SELECT * FROM t ORDER BY k") == before


@pytest.mark.parametrize("clause", [ADD, "ON CONFLICT DO NOTHING"])
def test_redshift_row_that_a_policy_hides(standin, standin_proxy, loader, clause):
    """The new row would be visible, and only the one that it repeats is not."""
    with standin_proxy.connect(user=loader) as client:
        client.execute(f"INSERT INTO t VALUES (3, 30, 'c') {clause}")
        standin.database.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY;"
                             "CREATE POLICY large ON t USING (v > 10)")
        is_refused_whole(standin, lambda: client.execute(f"INSERT INTO t VALUES (1, 99) {clause}"),
                         "row-level security")
    standin_proxy.sql(f"INSERT INTO t VALUES (1, 99) {clause}")
    assert standin.sql("SELECT count(*) FROM t") == [(3,)]


@pytest.mark.parametrize("mask", ["NULL", "'x'", "upper(note)",
                                  "CASE WHEN v > 5 THEN 'x' ELSE note END"])
def test_redshift_key_that_is_masked(standin, standin_proxy, start_proxy, loader, mask, tmp_path):
    """The last mask hides the key of the old row, and not that of the new one."""
    by_note = "ON CONFLICT (note) DO UPDATE SET v = excluded.v"
    with standin_proxy.connect(user=loader) as client:
        client.execute(f"BEGIN; INSERT INTO t VALUES (1, 10, 'a') {by_note}")
        setting = client.execute("SELECT current_setting('enable_case_sensitive_super_attribute')")
        assert setting.fetchall() == [("off",)]
        client.execute("COMMIT")
        standin.sql(f"CREATE MASKING POLICY hide WITH (note varchar(3), v int) USING ({mask});"
                    f"ATTACH MASKING POLICY hide ON t (note) USING (note, v) TO {loader}")
        for clause in by_note, "ON CONFLICT (note) DO NOTHING", "ON CONFLICT DO NOTHING":
            is_refused_whole(
                standin, lambda: client.execute(f"INSERT INTO t VALUES (7, 0, 'a') {clause}"),
                "masks or hides")
        is_refused_whole(standin, lambda: client.cursor().executemany(
            f"INSERT INTO t VALUES (%s, 0, %s) {by_note}",
            [(k, None if k == 3 else "abcdefgh"[k - 4]) for k in range(3, 12)]), "masks or hides")

    # A superuser can see that this key has no mask. For another user, the owner must say so.
    standin_proxy.sql(f"INSERT INTO t VALUES (3, 3, 'c') {ADD}")
    config = tmp_path / "mergeproxy.ini"
    config.write_text("[table public.t]\nunmasked = on\n")
    with start_proxy(standin, "--config", config).connect(user=loader) as client:
        done = client.execute(f"INSERT INTO t VALUES (3, 1, 'z'), (4, 4, 'd') {ADD}")
        assert done.statusmessage == "INSERT 0 2"
    assert standin.sql("SELECT * FROM t WHERE k > 2 ORDER BY k") == [(3, 4, "c"), (4, 4, "d")]


def test_redshift_procedure_that_is_called_under_row_level_security(standin, standin_proxy, loader):
    standin_proxy.sql("CREATE PROCEDURE p() AS $$ BEGIN INSERT INTO t VALUES (1, 99) "
                      "ON CONFLICT DO NOTHING; END; $$ LANGUAGE plpgsql")
    with standin.connect(user=loader) as client:
        client.execute("CALL p()")
        standin.database.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY;"
                             "CREATE POLICY large ON t USING (v > 10)")
        is_refused_whole(standin, lambda: client.execute("CALL p()"), "RLS protected")


def test_redshift_identity(standin, standin_proxy):
    standin.sql("CREATE TABLE t (id int IDENTITY(1, 1) PRIMARY KEY, k int UNIQUE, v int)")
    with standin_proxy.connect() as client:
        insert = "INSERT INTO t VALUES (DEFAULT, 1, 1), (DEFAULT, 2, 2)"
        tags = [client.execute(f"{insert} {clause}").statusmessage
                for clause in ("ON CONFLICT DO NOTHING", "ON CONFLICT DO NOTHING", ADD)]
        assert tags == ["INSERT 0 2", "INSERT 0 0", "INSERT 0 2"]
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="identity column"):
            client.execute(f"INSERT INTO t (k) VALUES (1) {ADD} + excluded.id")
    assert standin.sql("SELECT * FROM t ORDER BY k") == [(1, 1, 2), (2, 2, 4)]


def test_redshift_returns_the_identity_of_a_new_row(standin, standin_proxy):
    """As Django asks for it, from release 5 on."""
    standin.sql("CREATE TABLE t (id int IDENTITY(1, 1) PRIMARY KEY, k int NOT NULL UNIQUE, v int,"
                " note int UNIQUE); INSERT INTO t (k, v) VALUES (7, 0)")
    with standin_proxy.connect() as client:
        for rows, clause, keys in (("(9, 1), (7, 1), (8, 1)", ADD, [9, 7, 8]), ("(6, 1)", ADD, [6]),
                                   ("(7, 1), (5, 1), (5, 2)", "ON CONFLICT DO NOTHING", [5])):
            returned = client.execute(f"INSERT INTO t (k, v) VALUES {rows} {clause} RETURNING *")
            stored = {row[1]: row for row in standin.sql("SELECT * FROM t")}
            assert returned.fetchall() == [stored[k] for k in keys]
        with pytest.raises(psycopg.errors.FeatureNotSupported, match="that the server makes"):
            client.execute("INSERT INTO t (k) VALUES (1) ON CONFLICT (note) DO NOTHING RETURNING *")


@with_constraints
def test_rows_from_arrays(court):
    """As Django sends them, from release 5.2 on."""
    court.on_both(*TABLES)
    rows = """INSERT INTO t ("k", "note") SELECT * FROM
              UNNEST(('{7,2,5}'::int2[])::integer[], ('{i''s,"a,",NULL}')::varchar[]) ON CONFLICT"""
    update = '("k") DO UPDATE SET "note" = EXCLUDED."note" RETURNING "t"."k"'
    replies = agree(court, rows + update, f"{rows.replace('7', '8')} DO NOTHING",
                    rows.replace("a,", "too long") + update)
    assert [reply.tag or reply.sqlstate for reply in replies] == ["INSERT 0 3", "INSERT 0 1",
                                                                  "22001"]


def test_redshift_keys_that_differ_in_trailing_blanks(start_standin, start_proxy):
    standin = start_standin(ignores_trailing_blanks=True)
    standin.sql("CREATE TABLE t (k varchar(5) PRIMARY KEY, v int)")
    start_proxy(standin).sql("INSERT INTO t VALUES ('a', 1), ('a ', 2) ON CONFLICT DO NOTHING")
    assert standin.sql("SELECT * FROM t") == [("a", 1)]


def test_redshift_key_that_ignores_case(start_standin, start_proxy, new_database):
    standin = start_standin(database=new_database("18"))  # which has ICU
    standin.sql("CREATE TABLE t (k varchar(5) COLLATE case_insensitive PRIMARY KEY, v int)")
    with start_proxy(standin).connect() as client:
        done = client.execute("INSERT INTO t VALUES ('a', 1), ('A', 2) ON CONFLICT DO NOTHING")
        assert done.statusmessage == "INSERT 0 1"
        with pytest.raises(psycopg.errors.CardinalityViolation):
            client.execute(f"INSERT INTO t VALUES ('b', 1), ('B', 2) {ADD}")
    assert standin.sql("SELECT * FROM t") == [("a", 1)]


def test_redshift_with_its_own_merge(judge, open_backend):
    with open_court(judge, open_backend(REDSHIFT_WITH_MERGE)[1], REDSHIFT_WITH_MERGE) as court:
        court.on_both(*TABLES)
        assert agree(court, f"INSERT INTO t VALUES (1, 5) {ADD}")[0].tag == "INSERT 0 1"


@pytest.mark.parametrize("product", ["greenplum7", "cloudberry", "yugabytedb"])
def test_server_that_has_it_gets_it_untouched(standin, start_proxy):
    standin.sql(TABLES[0])
    upsert = f"INSERT INTO t VALUES (1, 5) {ADD}"
    sent = len(standin.statements)
    start_proxy(standin, "--rewrite", "always").sql(upsert)
    assert list(itertools.islice(standin.statements, sent, None)) == [upsert]


@pytest.mark.parametrize("product", ["greenplum6"])
def test_other_statements_pass_untouched(standin, standin_proxy):
    standin.sql("CREATE TABLE t (note text, conflict boolean)")
    others = ["INSERT INTO t VALUES ('x ON CONFLICT DO NOTHING') -- ON CONFLICT DO NOTHING",
              "SELECT 1 FROM t JOIN (SELECT 1) x ON conflict",
              "CREATE INDEX ON t (conflict)"]
    sent = len(standin.statements)
    for statement in others:
        standin_proxy.sql(statement)
    assert list(itertools.islice(standin.statements, sent, None)) == others
