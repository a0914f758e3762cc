"""mergeproxy rewrite on real scripts: run directly, the output does what the original would."""
import re
import subprocess

import pytest

from support.backends import GREENPLUM, POSTGRES_PLAN, REDSHIFT, WAREHOUSE_PLAN
from support.proxy import run_mergeproxy

TABLES = """CREATE TABLE t (k int, v int, kept varchar(20));
            INSERT INTO t VALUES (1, 0, 'a'), (9, 0, 'z');
            CREATE TABLE s (k int, v int); INSERT INTO s VALUES (1, 10), (2, 20)"""
MERGE = """MERGE INTO t USING s ON t.k = s.k
WHEN MATCHED AND s.v > 0 THEN UPDATE SET v = t.v + s.v
WHEN NOT MATCHED THEN INSERT (k, v) VALUES (s.k, s.v)"""
READ = "SELECT * FROM t ORDER BY k, v"
RELATIONS = "SELECT relname FROM pg_class WHERE relnamespace = 2200 ORDER BY 1"
BACKENDS = [POSTGRES_PLAN[0], POSTGRES_PLAN[-1], WAREHOUSE_PLAN]

SCRIPTS = {
    "after_set": f"\\set ON_ERROR_STOP on\n{MERGE};\n",
    "rolled_back": f"BEGIN;\nDELETE FROM t WHERE k = 9;\n{MERGE};\nROLLBACK;\n",
    "to_a_savepoint": f"BEGIN; {MERGE}; SAVEPOINT p; {MERGE}; ROLLBACK TO p; {MERGE}; END;\n"
                      f"START TRANSACTION; {MERGE}; ABORT; {MERGE}",
    "autocommit_off": f"\\set AUTOCOMMIT off\n{MERGE};\nCOMMIT;\n{MERGE};\n",
    "begun_in_a_branch": f"\\if :yes\nBEGIN;\n\\endif\n{MERGE};\nROLLBACK;\n",
    "fails_and_goes_on": f"\\set ON_ERROR_ROLLBACK on\nBEGIN;\nINSERT INTO s VALUES (1, 5);\n"
                         f"{MERGE};\nINSERT INTO t VALUES (7, 7, 'on');\nCOMMIT;\n",
    "fails_alone": f"INSERT INTO s VALUES (1, 5);\n{MERGE};\nINSERT INTO t VALUES (7, 7, 'on');\n",
    "sent_by_g": f"{MERGE} \\g\n\\echo it's done; MERGE INTO \\\\ {MERGE}\\; SELECT 1;\n",
    "copy_data": "COPY t (k, kept) FROM stdin; -- rows\n5\tit's; MERGE INTO x\n6\t$$ /*\n\\.\n"
                 f"\\copy s from stdin csv\n3,30\n\\.\n{MERGE};\n",
    "variables": """\\set target t
        \\set note 'it''s :new'
        \\set extra 'AND s.v > 0'
        SELECT max(v) AS top FROM s \\gset
        MERGE INTO :"target" AS x USING (SELECT k, (ARRAY[v, 0])[1:yes_not] AS a, v
                                         FROM s, (SELECT 1 AS yes_not) one) s ON x.k = s.k
        WHEN MATCHED :extra THEN UPDATE SET v = :top + :step::int, kept = :'note'
        WHEN NOT MATCHED THEN INSERT VALUES (s.k, :step, :'word');\n""",
    "own_tables": """CREATE SCHEMA etl;
        CREATE TABLE etl.base (k int PRIMARY KEY, v int DEFAULT 4);
        ALTER TABLE etl.base ADD COLUMN note text DEFAULT 'n';
        INSERT INTO etl.base VALUES (1, 1, 'old');
        CREATE TEMP TABLE fresh AS SELECT k AS id, v AS amount FROM s;
        SET search_path = etl, public;
        MERGE INTO base USING fresh ON k = id WHEN MATCHED THEN UPDATE SET v = amount
        WHEN NOT MATCHED THEN INSERT VALUES (id, DEFAULT);
        INSERT INTO t SELECT * FROM base;\n""",
    "routines": f"""CREATE FUNCTION load() RETURNS void LANGUAGE plpgsql AS $$
        BEGIN {MERGE}; END $$;
        SELECT load();
        \\echo loaded
        DO 'BEGIN {MERGE}; END';\n""",
    "table_made_anew": f"""DROP TABLE IF EXISTS t;
        CREATE TABLE t (added text DEFAULT 'd', v int, k int);
        INSERT INTO t VALUES ('stays', 1, 1);
        {MERGE};\n""",
    "schema_made_anew": f"""DROP SCHEMA public CASCADE; CREATE SCHEMA public;
        CREATE TABLE public.base (added text DEFAULT 'd', v int, k int);
        CREATE TABLE IF NOT EXISTS t (kept text, v int, k int); INSERT INTO t VALUES ('x', 1, 1);
        CREATE VIEW s AS SELECT 1 AS k, 5 AS v; {MERGE};\n""",
    "schemas_swapped": f"""CREATE SCHEMA next; CREATE TABLE next.t (v int, k int, more int);
        CREATE TABLE next.s AS SELECT * FROM s;
        ALTER SCHEMA public RENAME TO past; ALTER SCHEMA next RENAME TO public; {MERGE};\n""",
    "harmless_strings": f"""DO $$ BEGIN EXECUTE format('ANALYZE %I', 't'); END $$;
        SELECT 'CREATE DATABASE never' WHERE false \\gexec
        {MERGE};\n""",
    "definition_rolled_back": f"""BEGIN; DROP TABLE t; CREATE TABLE t (k int, v int); {MERGE};
        ROLLBACK; {MERGE};\n""",
    "definition_rolled_back_to_a_savepoint": """BEGIN; CREATE TABLE n (k int, v int DEFAULT 4);
        SAVEPOINT p; DROP TABLE n; CREATE TABLE n (v int, k int); SAVEPOINT p; RELEASE p;
        ROLLBACK WORK TO SAVEPOINT P; COMMIT;
        MERGE INTO n USING s ON n.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (s.k, DEFAULT);
        INSERT INTO t SELECT k, v FROM n;\n""",
    "local_search_path": """CREATE SCHEMA etl; CREATE TABLE etl.t (v int DEFAULT 4, k int);
        BEGIN; SET LOCAL search_path = etl; SET LOCAL search_path = etl, public;
        MERGE INTO t USING s ON t.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (DEFAULT, s.k);
        COMMIT;
        MERGE INTO t USING s ON t.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (s.k, DEFAULT);
        INSERT INTO t SELECT k, v FROM etl.t;\n""",
}


@pytest.fixture
def psql(shared_server):
    def run(database, path, *flags):
        done = subprocess.run(
            [shared_server("18").bindir / "psql", "-X", "-vyes=1", "-vstep=3", "-vword=o'clock",
             *flags, "-f", path, database.conninfo()], capture_output=True, text=True, timeout=60)
        return len(re.findall("ERROR: (?!.*transaction is aborted)", done.stderr)), done.stderr
    return run


@pytest.fixture
def compare(tmp_path, judge, new_database, psql):
    def run(backend, script, convert_flags=(), psql_flags=()):
        database = new_database(backend.version)
        original, converted = tmp_path / "original.sql", tmp_path / "converted.sql"
        original.write_bytes(script if isinstance(script, bytes) else script.encode())
        database.sql(TABLES)
        judge.sql(TABLES)
        before = database.sql(READ), database.sql(RELATIONS)
        done = run_mergeproxy("rewrite", *backend.flags, *convert_flags, original,
                              "--backend", database.conninfo(), "--output", converted)
        assert (done.returncode, done.stderr) == (0, "")
        assert (database.sql(READ), database.sql(RELATIONS)) == before
        errors, text = psql(database, converted, *psql_flags)
        assert errors == psql(judge, original, *psql_flags)[0], text
        assert database.sql(READ) == judge.sql(READ)
    return run


@pytest.mark.parametrize("backend", BACKENDS, ids=str)
@pytest.mark.parametrize("name", SCRIPTS)
def test_the_output_leaves_the_rows_that_the_original_would(compare, backend, name):
    compare(backend, SCRIPTS[name])


def test_returning_prints_only_its_own_rows(tmp_path, database, psql):
    script, converted, rows = (tmp_path / name for name in ("a.sql", "b.sql", "rows"))
    script.write_text(f"{MERGE} RETURNING t.k \\g {rows}\n")
    database.sql(TABLES)
    run_mergeproxy("rewrite", script, "--backend", database.conninfo(), "--output", converted)
    assert psql(database, converted, "-Atq") == (0, "")
    assert sorted(rows.read_text().split()) == ["1", "2"]


def test_a_script_from_windows(compare):
    script = "\ufeff\\set n 1\n" + SCRIPTS["copy_data"] + SCRIPTS["variables"]
    compare(WAREHOUSE_PLAN, script.replace("\n", "\r\n"))


@pytest.mark.parametrize("ending, flags", [
    ("", []), (" RETURNING t.k", []), (" RETURNING t.k", ["--single-transaction"])])
def test_a_script_that_is_run_in_one_transaction(compare, ending, flags):
    compare(WAREHOUSE_PLAN, f"{MERGE}{ending};\nSELECT 1 / 0;\n", flags, ["-1"])


@pytest.mark.parametrize("ending", ["", " RETURNING t.k", " RETURNING (SELECT max(v) FROM t)"])
def test_no_step_runs_after_a_guard_has_failed(compare, ending):
    script = f"BEGIN; INSERT INTO s VALUES (1, 5); {MERGE}{ending}; COMMIT;"
    compare(WAREHOUSE_PLAN, script, psql_flags=["-vON_ERROR_ROLLBACK=on"])


@pytest.mark.parametrize("before, items", [
    ("INSERT INTO s VALUES (1, 5);", "t.k"), ("", "1 / (t.k - 2)"), ("", "t.k, s.k")],
    ids=["hit twice", "returning fails", "works"])
def test_nor_does_one_in_a_script_for_any_tool(tmp_path, judge, database, psql, before, items):
    script, converted, rows = (tmp_path / name for name in ("a.sql", "b.sql", "rows"))
    script.write_text(f"{before} {MERGE} RETURNING {items}; INSERT INTO t VALUES (7, 7);")
    database.sql(TABLES)
    judge.sql(TABLES)
    run_mergeproxy("rewrite", *WAREHOUSE_PLAN.flags, "--single-transaction", script,
                   "--backend", database.conninfo(), "--output", converted)
    assert "\\" not in converted.read_text()
    outcomes = []
    for server, path in ((database, converted), (judge, script)):
        errors, _ = psql(server, path, "-1", "-vON_ERROR_ROLLBACK=on", "-Atqo", rows)
        outcomes.append((errors > 0, sorted(rows.read_text().split()), server.sql(READ)))
    assert outcomes[0] == outcomes[1]


def test_such_a_script_cannot_return_what_must_be_read_before_the_writes(database):
    database.sql(TABLES)
    done = run_mergeproxy("rewrite", *WAREHOUSE_PLAN.flags, "--single-transaction", "--backend",
                          database.conninfo(), input=f"SELECT 1; {MERGE} RETURNING (SELECT 1);")
    assert done.returncode == 1 and "RETURNING cannot have a subquery" in done.stderr


@pytest.mark.parametrize("ending", ["\\gset", "\\gexec", "\\gdesc", "\\g rows.txt"])
def test_psql_cannot_take_the_result_of_a_staged_merge(database, ending):
    database.sql(TABLES)
    done = run_mergeproxy("rewrite", *WAREHOUSE_PLAN.flags, "--backend", database.conninfo(),
                          input=f"{MERGE} RETURNING t.k {ending}\nDELETE FROM t WHERE k = :k;")
    assert done.returncode == 1 and f"{ending.split()[0]} cannot take its result" in done.stderr


def test_a_routine_in_a_schema_that_a_variable_names(compare):
    script = SCRIPTS["routines"].replace("FUNCTION load", "FUNCTION :schema.load")
    compare(POSTGRES_PLAN[-1], script, psql_flags=["-vschema=public"])


def test_a_name_can_be_given(compare):
    compare(POSTGRES_PLAN[-1], MERGE.replace("INTO t USING s", "INTO :schema.t USING :source"),
            ["--set", "schema=public", "--set=source=s"], ["-vschema=public", "-vsource=s"])


@pytest.mark.parametrize("change", [
    "ALTER TABLE t ADD w int",
    "CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (2, 2)",
    "ALTER TABLE t ADD UNIQUE (k); CREATE TABLE other (k int REFERENCES t (k))",
    "DO $$ BEGIN CREATE TABLE child () INHERITS (t); END $$",
    "DO $$ BEGIN EXECUTE format('CREATE TABLE child () INHERITS (%I)', 't'); END $$",
    "SELECT 'CREATE TABLE child () INHERITS (t)' \\gexec\nINSERT INTO child VALUES (2, 2)",
    """CREATE FUNCTION inner_one() RETURNS void LANGUAGE sql AS 'CREATE TABLE c () INHERITS (t)';
       CREATE PROCEDURE p() LANGUAGE sql AS 'SELECT inner_one()'; CALL p()""",
])
def test_a_live_table_that_the_script_changes(compare, change):
    compare(POSTGRES_PLAN[-1], f"{change};\n{MERGE}")


@pytest.mark.parametrize("backend", [REDSHIFT, GREENPLUM], ids=str)
def test_a_warehouse_converts_a_script_with_its_own_tables(backend, database, tmp_path, psql):
    database.sql("CREATE TABLE s (k int, v int); INSERT INTO s VALUES (1, 10), (2, 20)")
    script = tmp_path / "load.sql"
    script.write_text("CREATE TABLE t (k int, v int);\nCREATE TABLE bad (k no_such_type);\n"
                      f"INSERT INTO t VALUES (1, 1);\n{MERGE};\n")
    with backend.front(database) as warehouse:
        done = run_mergeproxy("rewrite", "--backend", warehouse.conninfo(), script)
        assert (done.returncode, done.stderr) == (0, "")
        # The stand-in does not see into a DO block, so PostgreSQL would meet Greenplum's words.
        script.write_text(done.stdout.replace("DISTRIBUTED RANDOMLY", "")
                          .replace('t."gp_segment_id"', "0"))
        errors, told = psql(warehouse, script)
        assert errors == 1, told
    assert database.sql(READ) == [(1, 11), (2, 20)]


@pytest.mark.parametrize("backend", [WAREHOUSE_PLAN, REDSHIFT, GREENPLUM], ids=str)
def test_the_output_never_wipes_a_later_column(backend, database, tmp_path, psql, cleanup):
    database.sql(TABLES)
    server = cleanup.enter_context(backend.front(database)) if backend.front else database
    done = run_mergeproxy("rewrite", *backend.flags, "--backend", server.conninfo(), input=MERGE)
    (tmp_path / "load.sql").write_text(done.stdout)
    database.sql("ALTER TABLE t ADD added int; UPDATE t SET added = 5")
    before = database.sql(READ)
    assert (psql(server, tmp_path / "load.sql")[0], database.sql(READ)) == (1, before)


def test_a_live_table_is_neither_changed_nor_locked(database, tmp_path):
    database.sql(TABLES + "; ALTER TABLE t ADD PRIMARY KEY (k)")
    script = tmp_path / "load.sql"
    script.write_text(f"""CREATE TABLE child (k int REFERENCES t); CREATE INDEX ON t (v);
                          ALTER TABLE t ADD w int; DROP TABLE s; CREATE TABLE s (k int, v int);
                          CREATE TABLE heir () INHERITS (t); {MERGE};""")
    with database.connect() as writer, writer.transaction():
        writer.execute("UPDATE t SET v = 1; UPDATE s SET v = 1")
        done = run_mergeproxy("rewrite", "--backend", database.conninfo(), script)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("script, line, message", [
    (f"\\set a 1\n\n{MERGE.replace('INTO t', 'INTO :x.t')};", 3, 'the variable "x"'),
    (f"\\set x public\n\\i other.sql\n{MERGE.replace('INTO t', 'INTO :x.t')};", 3, "--set"),
    (MERGE.replace("WHEN NOT", "\\if :a\nWHEN NOT") + "\n\\endif\n;", 1, "backslash command"),
    (f"{MERGE};\n\\echo :ROW_COUNT\n", 4, "ROW_COUNT"),
    ("SELECT format('MERGE INTO %I', 't')\n\\gexec\n", 1, "gexec"),
    (f"ALTER TABLE t ADD w int;\n{MERGE};", 2, "Run that part first"),
    (f"CREATE TABLE child () INHERITS (t);\n{MERGE};", 2, "Run that part first"),
    (f"DO 'BEGIN ALTER TABLE public.t ADD w int; END';\n{MERGE};", 2, "Run that part first"),
    (f"DO $$ BEGIN EXECUTE 'ALTER TABLE ' || 't ADD w int'; END $$;\n{MERGE};", 2, "Run that part"),
    (f"SELECT 'ALTER TABLE t ADD w int' \\gexec\n{MERGE};", 2, "Run that part first"),
    (f"SELECT widen();\n{MERGE};", 2, "Run that part first"),
    ("SELECT 1;\n\\ir absent.sql\n", 2, "no file"),
    ("\\i :where/a.sql\n", 1, "--set"),
    (f"COPY s FROM stdin; {' '.join(MERGE.split())};\n\\.\n", 1, "on the line of a COPY"),
    (f"\\connect other\n{MERGE};", 2, "another database"),
    (f"\nPREPARE p AS {MERGE};", 2, "cannot be prepared"),
    (f"SELECT 1;\nEXPLAIN {MERGE};", 2, "EXPLAIN"),
    (f"DO $$ BEGIN\nNULL;\nOPEN c FOR {MERGE}; END $$;", 3, "in this place"),
    ("\nDO $$ BEGIN EXECUTE 'MERGE INTO ' || x; END $$;", 2, "seems to build a MERGE"),
])
def test_what_cannot_be_converted_is_reported(database, tmp_path, script, line, message):
    database.sql(f"{TABLES}; CREATE FUNCTION widen() RETURNS void LANGUAGE sql"
                 " AS 'ALTER TABLE t ADD w int'")
    (tmp_path / "load.sql").write_text(script)
    done = run_mergeproxy("rewrite", "--dialect", "redshift", "--backend", database.conninfo(),
                          tmp_path / "load.sql")
    assert (done.returncode, done.stdout) == (1, "")
    assert f"load.sql:{line}: " in done.stderr and message in done.stderr


@pytest.mark.parametrize("before, script", [
    ("SELECT", "DO $$ BEGIN EXECUTE 'ALTER TABLE t RENAME TO b; CREATE VIEW t AS TABLE b'; END $$"),
    ("CREATE TABLE jobs (ddl text)", "SELECT ddl FROM jobs \\gexec"),
    ("SELECT", "ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY"),
    ("ALTER TABLE t RENAME TO b; CREATE VIEW t AS TABLE b",
     "SELECT 'ALTER TABLE s ADD w int' \\gexec"),
])
def test_a_target_that_may_be_no_plain_table_is_reported(database, before, script):
    database.sql(f"{TABLES}; {before}")
    done = run_mergeproxy("rewrite", "--rewrite", "always", "--backend", database.conninfo(),
                          input=f"{script}\n;{MERGE}")
    assert (done.returncode, done.stdout) == (1, "")
    assert "input:2: " in done.stderr and "Run that part first" in done.stderr


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize("backend", BACKENDS, ids=str)
def test_an_included_file_gives_its_tables_and_variables(compare, tmp_path, backend):
    write_files(tmp_path, {
        "parts/all.sql": "\\set target t\n\\ir tables.inc\n",
        "parts/tables.inc": "ALTER TABLE t RENAME TO b;\nCREATE VIEW unused AS TABLE b;\n"
                            "CREATE TABLE t (v int, more int, k int)"})
    compare(backend, "\\set in parts\n\\ir :in/all.sql\n" + MERGE.replace(" t ", " :target t ", 1))


@pytest.mark.parametrize("backend", BACKENDS, ids=str)
def test_a_script_is_converted_where_it_is_included(backend, new_database, judge, tmp_path, psql,
                                                    monkeypatch):
    write_files(tmp_path / "sql", {
        "a/load.sql": MERGE.replace("INTO t", "INTO :target t"),
        "main.sql": "\\i z.sql\n\\set target t\nBEGIN;\n\\ir a/load.sql\nROLLBACK;\n"
                    "\\i a/load.sql\n",
        "z.sql": TABLES})
    database = new_database(backend.version)
    done = run_mergeproxy("rewrite", *backend.flags, "--backend", database.conninfo(),
                          tmp_path / "sql", "--output", tmp_path / "out")
    assert (done.returncode, done.stderr) == (0, "")
    for server, folder in ((database, "out"), (judge, "sql")):
        monkeypatch.chdir(tmp_path / folder)
        assert psql(server, "main.sql") == (0, "")
    assert database.sql(READ) == judge.sql(READ)


@pytest.mark.parametrize("operand, main, told", [
    ("sql/main.sql", "\\ir load.sql", "load.sql:2: another script includes"),
    ("sql", "\\i {}/sql/load.sql", "load.sql:2: another script includes"),
    ("sql", "\\ir load.sql\n\\set x s\n\\ir load.sql", "needs other SQL each time"),
])
def test_an_included_merge_that_would_not_be_converted_is_reported(tmp_path, operand, main, told):
    write_files(tmp_path / "sql", {"main.sql": "\\set x t\n" + main.format(tmp_path),
                                   "load.sql": "\n" + MERGE.replace("INTO t", "INTO :x t")})
    (tmp_path / "out").mkdir()
    done = run_mergeproxy("rewrite", tmp_path / operand, "--output", tmp_path / "out")
    assert done.returncode == 1 and told in done.stderr and "main.sql:" in done.stderr
    assert not (tmp_path / "out/main.sql").exists()


def test_scripts_that_include_each_other(tmp_path):
    write_files(tmp_path / "sql", {"a.sql": "\\if :more\n\\ir b.sql\n\\endif\n",
                                   "b.sql": f"{MERGE};\n\\ir a.sql\n"})
    done = run_mergeproxy("rewrite", tmp_path / "sql", "--output", tmp_path / "out")
    assert (done.returncode, done.stderr) == (0, "")
    assert "MERGE INTO" not in (tmp_path / "out/b.sql").read_text()


@pytest.mark.parametrize("script", [MERGE, f"{MERGE};\n{MERGE};\n"], ids=["alone", "twice"])
@pytest.mark.parametrize("flags", [[], ["--single-transaction"]], ids=str)
def test_a_script_for_redshift_under_psql_1(standin, judge, tmp_path, psql, script, flags):
    """It commits only with the file that follows it."""
    write_files(tmp_path, {"load.sql": script, "fails.sql": "SELECT 1 / 0", "works.sql": ""})
    standin.sql(TABLES)
    judge.sql(TABLES)
    done = run_mergeproxy("rewrite", "--backend", standin.conninfo(), *flags, tmp_path / "load.sql")
    (tmp_path / "converted.sql").write_text(done.stdout)
    for last in (tmp_path / "fails.sql", tmp_path / "works.sql"):
        errors, told = psql(standin, last, "-1", "-f", tmp_path / "converted.sql")
        assert errors == psql(judge, last, "-1", "-f", tmp_path / "load.sql")[0], told
        assert standin.sql(READ) == judge.sql(READ)


def test_all_else_stays_byte_for_byte():
    script = ("-- MERGE INTO a\r\n\\echo 'MERGE INTO' b\r\nSELECT  'MERGE INTO',\t:x ;;\r\n"
              "COPY t FROM STDIN;\r\nMERGE INTO t USING \xa0\r\n\\.\r\n/* end */").encode()
    assert run_mergeproxy("rewrite", input=script, text=False).stdout == script


def test_a_folder(database, judge, tmp_path, psql):
    files = {
        "V2__tables.sql": TABLES + ";\n",
        "V10__load.SQL": f"{MERGE};\n",
        "all.sql": "\\ir V2__tables.sql\n\\ir V10__load.SQL\n"
                   "BEGIN;\n\\ir V10__load.SQL\nROLLBACK;\n",
        "data/rows.csv": "\ufeffMERGE INTO,1\n",
        "data/wrong.sql": f"MERGE INTO t;\n{MERGE};\nMERGE INTO s;\n",
    }
    source, output = tmp_path / "sql", tmp_path / "sql/converted"
    write_files(source, files)
    for _ in range(2):
        if output.exists():
            (output / "data/wrong.sql").write_text("-- from an earlier run")
        done = run_mergeproxy("rewrite", "--dialect", "redshift", "--backend", database.conninfo(),
                              source, "--output", output)
        assert done.returncode == 1
        assert "wrong.sql:1: " in done.stderr and "wrong.sql:5: " in done.stderr
    written = {str(path.relative_to(output)) for path in output.rglob("*") if path.is_file()}
    assert written == set(files) - {"data/wrong.sql"}
    assert (output / "data/rows.csv").read_text() == files["data/rows.csv"]
    assert psql(database, output / "all.sql") == psql(judge, source / "all.sql") == (0, "")
    assert database.sql(READ) == judge.sql(READ)


def test_the_originals_are_never_replaced(tmp_path):
    (tmp_path / "load.sql").write_text(MERGE)
    for arguments in [[tmp_path], [tmp_path, "--output", tmp_path / "."],
                      [tmp_path / "load.sql", "--output", tmp_path]]:
        done = run_mergeproxy("rewrite", *arguments)
        assert done.returncode == 2 and "--output" in done.stderr
    assert (tmp_path / "load.sql").read_text() == MERGE
