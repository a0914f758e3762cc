"""mergeproxy rewrite: what it prints does the MERGE's work, and it changes nothing itself."""
import psycopg
import pytest

from support.proxy import run_mergeproxy
from support.races import race

TABLES = """CREATE TABLE t (k int, v int, kept text); INSERT INTO t VALUES (1, 0, 'a'), (9, 0, 'z');
            CREATE TABLE s (k int, v int); INSERT INTO s VALUES (1, 10), (2, 20)"""
MERGE = """MERGE INTO t USING s ON t.k = s.k
WHEN MATCHED THEN UPDATE SET v = s.v
WHEN NOT MATCHED THEN INSERT (k, v) VALUES (s.k, s.v);
"""
READ = "SELECT * FROM t ORDER BY k"


@pytest.fixture
def rewrite(tmp_path):
    def run(content, *flags):
        path = tmp_path / "load.sql"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return run_mergeproxy("rewrite", *flags, str(path))
    return run


@pytest.mark.parametrize("dialect", ["postgres", "redshift", "greenplum"])
def test_the_printed_sql_is_the_merge(rewrite, database, dialect):
    database.sql(TABLES)
    before = database.sql(READ)
    done = rewrite(MERGE, "--dialect", dialect, "--rewrite", "always",
                   "--backend", database.conninfo())
    assert (done.returncode, done.stderr, database.sql(READ)) == (0, "", before)
    assert "MERGE INTO" not in done.stdout
    database.sql(done.stdout)
    assert database.sql(READ) == [(1, 10, "a"), (2, 20, None), (9, 0, "z")]


def test_without_a_backend_it_says_what_it_assumes_or_needs(rewrite):
    assert "assumes PostgreSQL 14" in rewrite(MERGE).stdout
    done = rewrite(MERGE, "--dialect", "redshift")
    assert (done.returncode, done.stdout) == (1, "")
    assert "--backend" in done.stderr


@pytest.mark.parametrize("source", ["popped", "(SELECT k, v + 1 AS v FROM pop())"])
def test_without_a_backend_a_volatile_source_is_not_read_twice(rewrite, database, source):
    database.sql(f"""{TABLES}; CREATE SEQUENCE readings;
        CREATE FUNCTION pop() RETURNS SETOF s LANGUAGE sql
          AS 'SELECT k, nextval(''readings'')::int FROM s';
        CREATE VIEW popped AS SELECT k, v + 1 AS v FROM pop()""")
    printed = rewrite(f"MERGE INTO t USING {source} s ON t.k = s.k WHEN MATCHED AND t.v < 0 "
                      "THEN DELETE WHEN MATCHED THEN UPDATE SET v = s.v;").stdout
    database.sql(printed)
    assert database.sql(READ) == [(1, 2, "a"), (9, 0, "z")]
    with database.connect() as client, pytest.raises(psycopg.DataError, match="--backend"):
        race(database, client, "UPDATE t SET kept = 'b' WHERE k = 1", printed)
    assert database.sql(READ) == [(1, 2, "b"), (9, 0, "z")]


def test_other_statements_are_kept(rewrite):
    printed = rewrite(f"SELECT 'MERGE INTO';\n{MERGE}VACUUM t -- last").stdout
    assert printed.startswith("SELECT 'MERGE INTO';\n") and printed.endswith("\nVACUUM t;\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_like_any_other(rewrite, encoding):
    assert rewrite(MERGE.replace("\n", "\r\n").encode(encoding)).stdout == rewrite(MERGE).stdout


@pytest.mark.parametrize("old, new, message", [
    ("THEN INSERT", "THEN INSRT", 'load.sql:3: syntax error at or near "INSRT"'),
    ("WHEN NOT ", "WHEN\N{NO-BREAK SPACE}NOT ", "load.sql:3: a no-break space"),
    ("INTO t", "INTO nowhere t", "42P01"),
])
def test_a_fault_is_named(rewrite, database, old, new, message):
    database.sql(TABLES)
    done = rewrite(MERGE.replace(old, new), "--rewrite", "always", "--backend", database.conninfo())
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
