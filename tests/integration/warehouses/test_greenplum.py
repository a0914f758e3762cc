"""Greenplum's UPDATE cannot always take a row to another segment or partition. MERGE can."""
import psycopg
import pytest

from support.backends import GREENPLUM, GREENPLUM_CLUSTERS
from support.proxy import run_mergeproxy

SOURCE = """CREATE TABLE s (k int, v int) DISTRIBUTED BY (k);
            INSERT INTO s VALUES (1, 20), (2, 5), (3, 30)"""
HEAD = "MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET "
ROWS = "SELECT k, v FROM t ORDER BY k, v"


@pytest.fixture(params=[GREENPLUM, *GREENPLUM_CLUSTERS], ids=str)
def backend(request):
    return request.param


@pytest.fixture
def client(backend, open_backend):
    _, endpoint = open_backend(backend)
    with endpoint.connect() as connection:
        if backend.cluster:
            connection.execute("SET optimizer = off")
        connection.execute(SOURCE)
        yield connection


def test_a_key_that_others_refer_to_is_set_to_itself(client):
    client.execute("CREATE TABLE t (k int PRIMARY KEY, v int) DISTRIBUTED BY (k);"
                   "CREATE TABLE child (k int REFERENCES t) DISTRIBUTED BY (k);"
                   "INSERT INTO t VALUES (1, 0), (2, 0); INSERT INTO child VALUES (1)")
    assert client.execute(HEAD + "k = s.k, v = s.v").rowcount == 2
    assert client.execute(ROWS).fetchall() == [(1, 20), (2, 5)]


def test_rows_move_to_another_partition(backend, client):
    client.execute(
        "CREATE TABLE t (k int, v int, note text) DISTRIBUTED BY (k) PARTITION BY RANGE (v) "
        "(START (0) END (40) EVERY (10))" if backend.cluster else
        "CREATE TABLE t (k int, v int, note text) PARTITION BY RANGE (v) DISTRIBUTED BY (k);"
        "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);"
        "CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (40)")
    client.execute("INSERT INTO t VALUES (1, 0, 'a'), (1, 0, 'a'), (2, 15, 'b'), (9, 15, 'c')")
    assert client.execute(HEAD + "v = s.v").rowcount == 3
    assert client.execute("SELECT * FROM t ORDER BY k").fetchall() == [
        (1, 20, "a"), (1, 20, "a"), (2, 5, "b"), (9, 15, "c")]


@pytest.mark.parametrize("spread", ["BY (k)", "RANDOMLY", "REPLICATED"])
def test_rows_take_each_others_keys(client, spread):
    client.execute(f"CREATE TABLE t (k int, v int) DISTRIBUTED {spread};"
                   "INSERT INTO t VALUES (1, 1), (2, 2), (2, 2)")
    assert client.execute(HEAD + "k = 3 - t.k").rowcount == 3
    assert client.execute(ROWS).fetchall() == [(1, 2), (1, 2), (2, 1)]


def test_identical_rows_each_draw_their_own_value(client):
    client.execute("CREATE TABLE t (k int, v float8) DISTRIBUTED BY (k);"
                   "CREATE TABLE heir () INHERITS (t); INSERT INTO t VALUES (1, 0), (1, 0);"
                   "INSERT INTO heir VALUES (1, 0)")
    assert client.execute(HEAD + "v = random() + 1").rowcount == 3
    assert client.execute("SELECT count(DISTINCT v) FROM t WHERE v >= 1").fetchall() == [(3,)]


def test_a_replicated_table_is_read_where_its_rows_are(backend, client):
    client.execute("CREATE TABLE t (k int, v int) DISTRIBUTED REPLICATED;"
                   "INSERT INTO t VALUES (5, 1), (6, 1)")
    if backend.cluster:
        client.execute("SET optimizer = on")
    done = client.execute("MERGE INTO t USING (VALUES (5), (9)) x (k) ON t.k > x.k "
                          "WHEN MATCHED AND t.v + random() < 3 THEN UPDATE SET v = 2 "
                          "WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = 3")
    assert done.rowcount == 2 and client.execute(ROWS).fetchall() == [(5, 3), (6, 2)]


@pytest.mark.parametrize("matched", ["", "WHEN MATCHED THEN DELETE"])
def test_a_correlated_not_in_is_true_of_no_rows(backend, client, matched):
    client.execute("CREATE TABLE t (k int, v int); CREATE TABLE other (k int);"
                   "INSERT INTO other VALUES (1), (NULL), (5)")
    if backend.cluster:
        client.execute("SET optimizer = on")
    client.execute(f"MERGE INTO t USING s ON t.k = s.k {matched} WHEN NOT MATCHED AND 5 NOT IN "
                   "(SELECT x.k FROM other x WHERE x.k = s.v) THEN INSERT VALUES (s.k, s.v)")
    assert client.execute(ROWS).fetchall() == [(1, 20), (3, 30)]


@pytest.mark.parametrize("matched", ["", "WHEN MATCHED THEN UPDATE SET v = s.v"])
def test_so_it_is_inside_a_view(backend, client, matched):
    client.execute("CREATE TABLE t (k int, v int); CREATE TABLE other (k int);"
                   "INSERT INTO other VALUES (1), (NULL), (5); CREATE VIEW picked AS"
                   " SELECT * FROM s WHERE 5 NOT IN (SELECT x.k FROM other x WHERE x.k = s.v)")
    if backend.cluster:
        client.execute("SET optimizer = on")
    client.execute(f"MERGE INTO t USING picked s ON t.k = s.k {matched} "
                   "WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v)")
    assert client.execute(ROWS).fetchall() == [(1, 20), (3, 30)]


def test_a_prepared_merge_returns_a_subquery(client):
    """Its Bind starts work on the segments, which then take no BEGIN."""
    client.execute("CREATE TABLE t (k int, v int); INSERT INTO t VALUES (1, 0)")
    for _ in range(2):
        done = client.execute(HEAD + "v = t.v + 1 RETURNING (SELECT max(v) FROM s)", prepare=True)
        assert done.fetchall() == [(30,)]
    assert client.execute(ROWS).fetchall() == [(1, 2)]


@pytest.mark.parametrize("source", ["wide s", "swapped s (k, v)"])
def test_a_row_is_found_again_by_its_own_key_and_not_the_sources(client, source):
    """As a float8 the key is one less."""
    client.execute("CREATE TABLE t (k bigint, v int) DISTRIBUTED BY (k);"
                   f"INSERT INTO t VALUES ({2 ** 53 + 1}, 0); CREATE TABLE wide (k float8, v int);"
                   f"INSERT INTO wide VALUES ({2 ** 53}, 7);"
                   "CREATE TABLE swapped (v float8, k bigint);"
                   "INSERT INTO swapped SELECT * FROM wide")
    client.execute(f"MERGE INTO t USING {source} ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = s.v "
                   "WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v)")
    assert client.execute(ROWS).fetchall() == [(2 ** 53 + 1, 7)]


def test_and_so_is_one_whose_clause_uses_no_column_of_the_source(client):
    client.execute("CREATE TABLE t (k int, v int) DISTRIBUTED BY (k); INSERT INTO t VALUES (1, 0);"
                   "CREATE VIEW ratios AS SELECT k, 100 / v AS v FROM s")
    done = client.execute("MERGE INTO t USING ratios s ON t.k = s.k WHEN MATCHED THEN DELETE "
                          "WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v)")
    assert done.rowcount == 3 and client.execute(ROWS).fetchall() == [(2, 20), (3, 3)]


@pytest.mark.parametrize("clauses, keys", [
    ("ON t.k = r.k WHEN MATCHED THEN UPDATE SET v = random()", [1]),
    ("ON t.k = r.k WHEN NOT MATCHED THEN INSERT VALUES (r.k, random())", [1, 2]),
    ("ON false WHEN NOT MATCHED THEN INSERT VALUES (r.k, random())", [1, 1, 2])])
@pytest.mark.parametrize("spread", ["BY (k)", "REPLICATED"])
def test_a_volatile_value_does_not_multiply_replicated_rows(client, spread, clauses, keys):
    client.execute(f"CREATE TABLE t (k int, v float8) DISTRIBUTED {spread};"
                   "CREATE TABLE r (k int) DISTRIBUTED REPLICATED;"
                   "INSERT INTO t VALUES (1, 0); INSERT INTO r VALUES (1), (2)")
    client.execute(f"MERGE INTO t USING r {clauses}")
    assert [k for k, _ in client.execute(ROWS)] == keys


@pytest.mark.parametrize("parameters, ending", [(None, ""), ([0], ""), ([0], " RETURNING t.k")])
def test_a_write_that_fails_on_a_segment_gives_its_own_error(backend, client, parameters, ending):
    """Without a savepoint, one in twenty would say that the stage does not exist."""
    client.execute("CREATE TABLE t (k int, v int CHECK (v < 30)) DISTRIBUTED BY (v)")
    merge = (f"{HEAD} v = s.v WHEN NOT MATCHED THEN "
             f"INSERT VALUES (s.k, s.v + {'%s' if parameters else 0}){ending}")
    for _ in range(40 if backend.cluster else 1):
        with pytest.raises(psycopg.errors.CheckViolation):
            client.execute(merge, parameters)
    assert client.execute(ROWS).fetchall() == []


@pytest.mark.parametrize("parameters", [None, [0]], ids=["simple", "extended"])
def test_a_failure_frees_the_locks_as_far_as_the_clients_own_savepoint(backend, open_backend,
                                                                       parameters):
    database, endpoint = open_backend(backend)
    endpoint.sql(f"{SOURCE}; CREATE TABLE t (k int, v int CHECK (v < 30)) DISTRIBUTED BY (k)")
    merge = (f"{HEAD} v = s.v WHEN NOT MATCHED THEN "
             f"INSERT VALUES (s.k, s.v + {'%s' if parameters else 0})")
    with endpoint.connect() as client:
        client.execute("BEGIN; INSERT INTO t VALUES (8, 8); SAVEPOINT mine")
        for undo in ("ROLLBACK TO mine; RELEASE mine", "ROLLBACK"):
            with pytest.raises(psycopg.errors.CheckViolation):
                client.execute(merge, parameters)
            with pytest.raises(psycopg.errors.InFailedSqlTransaction):
                client.execute(ROWS)
            if undo == "ROLLBACK":
                database.sql("BEGIN; LOCK t NOWAIT; COMMIT")
            client.execute(undo)
            assert client.execute(ROWS).fetchall() == [(8, 8)] * (undo != "ROLLBACK")


FAILING = f"{HEAD} v = s.v WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v)"


@pytest.mark.parametrize("backend", GREENPLUM_CLUSTERS, ids=str)
@pytest.mark.parametrize("is_converted", [False, True], ids=["routine", "script"])
def test_a_write_in_plpgsql_gives_its_own_error_too(backend, open_backend, is_converted):
    database, endpoint = open_backend(backend)
    endpoint.sql(f"{SOURCE}; CREATE TABLE t (k int, v int CHECK (v < 30)) DISTRIBUTED BY (v)")
    endpoint.sql(f"CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$BEGIN {FAILING}; END$$")
    call = "SELECT f()"
    if is_converted:
        call = run_mergeproxy("rewrite", "--backend", database.conninfo(),
                              input=f"SELECT 1; {FAILING};").stdout
    with endpoint.connect() as client:
        for _ in range(60):
            with pytest.raises(psycopg.errors.CheckViolation):
                client.execute(call)
        client.execute("DELETE FROM s WHERE v = 30")
        client.execute(call)
    assert sorted(database.sql(ROWS)) == [(1, 20), (2, 5)]


@pytest.mark.parametrize("command", ["SAVEPOINT a", "RELEASE a", "ROLLBACK TO chain"])
def test_a_savepoint_behind_a_merge_needs_a_block(client, command):
    """Greenplum itself would end the connection."""
    client.execute("CREATE TABLE t (k int, v int)")
    with pytest.raises(psycopg.errors.NoActiveSqlTransaction, match=command[:7]):
        client.execute(f"{FAILING}; {command}")
    assert client.execute(ROWS).fetchall() == []
    assert client.info.transaction_status == psycopg.pq.TransactionStatus.IDLE


def test_the_explain_hint_shows_the_savepoint(client):
    client.execute("CREATE TABLE t (k int, v int)")
    *steps, asides = (row[0] for row in client.execute(f"/* mergeproxy: explain */ {FAILING}"))
    assert [step.splitlines()[-1] for step in steps if "mergeproxy_staged" in step] == [
        "SAVEPOINT mergeproxy_staged", "RELEASE mergeproxy_staged"]
    assert "ROLLBACK TO mergeproxy_staged" in asides and "'statement_timeout'" in asides
