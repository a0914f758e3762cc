"""The conversations of test_protocol.py, by name. support/conversation.py has their form."""

import struct

from support.conversation import one_row, upsert
from support.pgwire import (COPY_DONE, COPY_FAIL, FLOAT8, FLUSH, INT2, INT4, INT8, SYNC, TEXT,
                            UNKNOWN, VARCHAR, bind, close_portal, close_statement, copy_data,
                            describe_portal, describe_statement, execute, parse, query, run)

MERGE = upsert()
PUT = one_row("$1::int", "$2::text")
UNDECLARED = ("MERGE INTO t USING (SELECT 1 AS one) AS s ON t.id = $1 "
              "WHEN MATCHED AND t.n < $3 THEN UPDATE SET v = $2 "
              "WHEN NOT MATCHED THEN INSERT VALUES ($1, $2, $3)")
BAD_SYNTAX = "MERGE INTO t USING s ON t.id = s.id WHEN MATCHED THEN UPSERT"
NO_TABLE = upsert("missing AS s")
NO_COLUMN = one_row("missing", "'x'::text")
TWICE = upsert("(SELECT 1 AS id, v FROM s) AS s")
# Its UPDATE succeeds and its INSERT breaks the check constraint.
FAILS_LATE = MERGE.replace("(id, v) VALUES (s.id, s.v)", "VALUES (s.id, s.v, -1)")
# Its INSERTs name no columns, so its plan changes with the target.
BY_POSITION = ("MERGE INTO t USING (SELECT 1 AS one) AS s ON t.id = $1 "
               "WHEN MATCHED THEN UPDATE SET n = $2 "
               "WHEN NOT MATCHED AND $1 < 0 THEN INSERT VALUES ($1) "
               "WHEN NOT MATCHED THEN INSERT VALUES ($1, 'x', $2)")
TO_VIEW = "ALTER TABLE t RENAME TO base; CREATE VIEW t AS TABLE base"
TO_REAL = f"ALTER TABLE t ALTER n TYPE real; {TO_VIEW}"
OTHER_WRITE = "INSERT INTO t VALUES (9, 'nine')"
SHOW = "SELECT * FROM t ORDER BY 1, 2"
COPY_IN = "COPY s FROM STDIN"
ROWS = copy_data("4\tquatre\n5\tcinq\n")
BAD_ROW = copy_data("six\tsix\n")
FAILURES = {"syntax": BAD_SYNTAX, "table": NO_TABLE, "column": NO_COLUMN, "duplicate": TWICE,
            "constraint": FAILS_LATE, "division": one_row("(SELECT 1 / (min(id) - 2) FROM s)", "1")}
TALKATIVE = """
    CREATE FUNCTION talk() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
        RAISE NOTICE '% of %', TG_OP, NEW.id; PERFORM pg_notify('news', NEW.v); RETURN NEW; END $$;
    CREATE TRIGGER talk BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE PROCEDURE talk();
    LISTEN news"""


def put(key, value="x", statement="m"):
    return [bind(key, value, statement=statement), execute()]


def again(statement=""):
    return [bind(statement=statement), execute(), SYNC]


def failing(name, sql):
    return {
        f"{name} error, simple": [sql, MERGE],
        f"{name} error skips to Sync": [
            [*run(OTHER_WRITE), *run(sql), *run(MERGE), SYNC], [*run(PUT, 5, "five"), SYNC]],
        f"{name} error in a transaction": ["BEGIN", OTHER_WRITE, [*run(sql), SYNC], MERGE],
        f"{name} error rolled back to a savepoint": [
            "BEGIN", one_row(5, "'five'::text"), "SAVEPOINT a", sql, "ROLLBACK TO a", MERGE],
    }


PREPARED = [parse(PUT, "m"), SYNC]

STATEMENTS = {
    "simple": [MERGE],
    "simple, twice and with no row": [MERGE, MERGE, upsert("(SELECT * FROM s LIMIT 0) AS s")],
    "comments and empty statements": [f"/* a /* b */ */ -- c\n ;; {MERGE.lower()} ; ; -- d"],
    "unnamed": [[*run(MERGE), SYNC]],
    "unnamed with a semicolon and a comment": [[*run(f"/* a */ {MERGE}; -- b"), SYNC]],
    "named, run past the generic plan": [PREPARED, *([*put(key), SYNC] for key in range(8))],
    "named portal": [[parse(PUT, "m"), bind(1, "x", statement="m", portal="p"),
                      describe_portal("p"), execute("p"), close_portal("p"), SYNC]],
    "one message a turn": ["BEGIN", *([message, SYNC] for message in run(PUT, 1, "x"))],
    "Parse alone writes nothing": [[parse(MERGE), SYNC]],
    "Bind alone writes nothing": [[parse(MERGE), bind(), describe_portal(), SYNC]],
    "Describe statement": [[parse(PUT, "m"), describe_statement("m"), SYNC],
                           [describe_statement("m"), *put(1), describe_statement("m"), SYNC]],
    "Describe after Execute": [[*run(MERGE), describe_portal(), describe_statement(), SYNC]],
    "row limit without RETURNING": [[parse(MERGE), bind(), execute(limit=1), SYNC]],
    "result formats without RETURNING": [[parse(MERGE), bind(results=[1]), execute(), SYNC],
                                         [bind(results=[1, 0, 1]), execute(), SYNC]],
    "duplicate name": [PREPARED, [parse(MERGE, "m"), SYNC], [parse("SELECT 1", "m"), SYNC],
                       [*put(1), SYNC]],
    "name taken by other SQL": [[parse("SELECT 1", "m"), SYNC], [parse(MERGE, "m"), SYNC],
                                again("m")],
    "long names are cut alike": [[parse(PUT, "m" * 63 + "a"), *put(1, "x", "m" * 63 + "b"), SYNC]],
    "failed Parse takes no name": [[parse(NO_TABLE, "m"), SYNC], again("m"),
                                   [parse("SELECT 1", "m"), *again("m")]],
    "skipped Parse takes no name": [[parse("SELEC"), parse(MERGE, "m"), SYNC], again("m"),
                                    [parse("SELECT 1", "m"), *again("m")]],
    "skipped Close keeps the name": [PREPARED, [parse("SELEC"), close_statement("m"), SYNC],
                                     [*put(1), SYNC]],
    "Close behind a failed Parse": [PREPARED, [parse("SELECT 1", "m"), SYNC],
                                    [close_statement("m"), SYNC], "EXECUTE m(4, 'x')"],
    "EXECUTE behind a failed Parse": [PREPARED, [parse("SELECT 1", "m"), SYNC],
                                      [*run("EXECUTE m(4, 'x')"), SYNC]],
    "statement outlives a rollback": ["BEGIN", PREPARED, [*put(1), SYNC], "ROLLBACK",
                                      [*put(4), SYNC]],
    "two statements in one Parse": [[*run(f"{MERGE}; SELECT 1"), SYNC],
                                    [*run(f"SELECT 1; {MERGE}"), SYNC]],
    **{f"{name}, then the name is reused": [
        PREPARED, [*put(1), SYNC], drop, [*put(2), SYNC], [parse("SELECT 1", "m"), *again("m")]]
       for name, drop in {"Close": [close_statement("m"), SYNC], "DEALLOCATE": "DEALLOCATE m",
                          "DEALLOCATE PREPARE": [*run('deallocate prepare "m"'), SYNC],
                          "DEALLOCATE ALL": "DEALLOCATE ALL",
                          "DISCARD ALL": "DISCARD ALL"}.items()},
    "Close and Parse in one pipeline": [[
        parse(PUT, "m"), *put(1), close_statement("m"), parse("SELECT $1::int, $2::text", "m"),
        *put(2), close_statement("m"), parse(MERGE, "m"), *again("m")]],
    "DISCARD PLANS and TEMP": [PREPARED, [*put(1), SYNC], "DISCARD PLANS", "DISCARD TEMP",
                               [*put(4), SYNC]],
    "DISCARD TEMP in a transaction": ["BEGIN", MERGE, "DISCARD TEMP", MERGE],
    "failed DISCARD ALL": [PREPARED, "BEGIN", "DISCARD ALL", "ROLLBACK", [*put(1), SYNC]],
    "a table made from a prepared MERGE": [
        PREPARED, "CREATE TABLE made AS EXECUTE m(1, 'x')",
        [*run("create table made as execute m(4, 'x') with data"), SYNC],
        "PREPARE q AS SELECT 1; CREATE TEMP TABLE made AS EXECUTE q"],
    "EXECUTE of a parsed MERGE": [PREPARED, "EXECUTE m(1, 'x')",
                                  [*run("EXECUTE m(4, 'y')"), SYNC], "EXECUTE m(1)"],
    "Bind of a PREPAREd MERGE": [f"PREPARE m AS {PUT}", [describe_statement("m"), *put(1), SYNC],
                                 [close_statement("m"), SYNC], "EXECUTE m(4, 'y')"],
    "PREPARE through Parse": [[*run(f"PREPARE m (int, text) AS {one_row('$1', '$2')}"), SYNC],
                              "EXECUTE m(2 + 2, 'y')", f"PREPARE m AS {MERGE}"],
    "PREPARE and EXECUTE in one string": [
        f"PREPARE m AS {PUT}; EXECUTE m(1, 'x'); EXECUTE M(4, 'y'); DEALLOCATE m"],
    "EXECUTE twice of a plan that has changed": [
        f"PREPARE m AS {BY_POSITION}", TO_VIEW, "EXECUTE m(5, 3); EXECUTE m(6, 3)"],
    "EXECUTE of a plan whose renewal was skipped": [
        f"PREPARE m AS {BY_POSITION}", TO_VIEW, "SELECT 1 / 0; EXECUTE m(5, 3)", "EXECUTE m(5, 3)"],
    "unnamed MERGE survives Sync": [[parse(MERGE), SYNC], again(), again()],
    "unnamed MERGE dies at a Query": [[parse(MERGE), SYNC], "SELECT 1", again()],
    "unnamed MERGE dies at Close": [[parse(MERGE), close_statement(), SYNC], again()],
    "unnamed MERGE is replaced": [[parse(MERGE), parse("SELECT 1"), *again()]],
    "unnamed MERGE dies at a failed Parse": [[parse(MERGE), SYNC], [parse("SELEC"), SYNC], again()],
    "unnamed survives a named MERGE": [[parse("SELECT 1"), parse(PUT, "m"), *put(1), SYNC],
                                       again()],
    "unnamed dies at a simple MERGE": [[parse("SELECT 1"), SYNC], MERGE, again()],
    "unnamed dies at a MERGE that does not parse": [
        [parse("SELECT 1"), SYNC], [parse(BAD_SYNTAX), SYNC], again()],
}

PARAMETERS = {
    "undeclared types": [[parse(UNDECLARED), describe_statement(), bind(1, "x", 8), execute(),
                          bind(4, "y", 8), execute(), SYNC]],
    "declared types": [[parse(UNDECLARED, types=[INT8, VARCHAR, INT2]), describe_statement(),
                        bind(4, "x", 8), execute(), SYNC]],
    "partly declared types": [[parse(UNDECLARED, types=[0, VARCHAR]), describe_statement(),
                               bind(1, "x", 8), execute(), SYNC]],
    "declared as unknown": [[parse(UNDECLARED, types=[UNKNOWN] * 3), FLUSH, describe_statement(),
                             FLUSH, SYNC], [bind(4, "x", 8), FLUSH, execute(), FLUSH, SYNC]],
    "binary": [[parse(UNDECLARED), bind(struct.pack("!i", 4), "é", struct.pack("!i", 8),
                                        formats=[1]), execute(), SYNC]],
    "binary and text": [[parse(UNDECLARED, types=[INT8, TEXT, FLOAT8]),
                         bind(4, "x", struct.pack("!d", 8.5), formats=[0, 0, 1]), execute(), SYNC]],
    "null, empty and awkward values": [[
        parse(PUT, "m"), *put(1, None), *put(2, ""), *put(None), *put(4, "'; $1 \\ --"), SYNC]],
    "large value": [[*run(one_row(1, "md5($1)"), "merge " * 100000), SYNC]],
    "unused, declared": [[parse(one_row("$2", "'$1'::text"), types=[TEXT, INT4, INT8]),
                          describe_statement(), bind("x", 4, 5), execute(), SYNC]],
    "unused, undeclared": [[parse(one_row("$2::int", "'x'::text")), describe_statement(), SYNC]],
    "unused, with a bad value": [[parse(MERGE, types=[INT4]), bind("x"), execute(), SYNC]],
    "types stay when the plan changes": [
        [parse(BY_POSITION, "m"), describe_statement("m"), SYNC], TO_REAL,
        [bind(5, struct.pack("!i", 9), statement="m", formats=[0, 1]), execute(), SYNC]],
    "parameter in a Query": [PUT],
    "wrong declared type": [[parse(UNDECLARED, types=[TEXT]), bind(1, "x", 8), execute(), SYNC]],
    "errors at Bind": [PREPARED, *([*run(OTHER_WRITE), bad, execute(), *put(4), SYNC] for bad in [
        bind(1, statement="m"), bind(1, "x", 3, statement="m"), bind("one", "x", statement="m"),
        bind(b"\0\0\0\0\1", "x", statement="m", formats=[1]), bind(1, b"\xff", statement="m"),
        bind(1, "x", statement="m", formats=[0, 0, 0])])],
}

PORTALS = {
    "finished portal run again": ["BEGIN", [*run(MERGE), execute(), SYNC]],
    "two portals bound, then run in reverse": [[
        parse(PUT, "m"), bind(4, "first", statement="m", portal="a"),
        bind(4, "second", statement="m", portal="b"), execute("b"), execute("a"), SYNC]],
    "portals of two MERGEs": [[parse(MERGE), bind(portal="a"), parse(PUT), bind(3, "x", portal="b"),
                               execute("a"), execute("b"), SYNC]],
    "duplicate portal": [[parse(MERGE), bind(portal="p"), bind(portal="p"), execute("p"), SYNC]],
    "unnamed portal is replaced": [[parse(PUT), bind(4, "x"), bind(5, "y"), execute(), SYNC],
                                   [bind(6, "z"), *run("SELECT 1"), SYNC]],
    "portal dies at Sync": [[parse(MERGE), bind(portal="p"), SYNC], [execute("p"), SYNC]],
    "portal lives in a transaction": [
        "BEGIN", [parse(MERGE), bind(portal="p"), SYNC], "SELECT 1", [execute("p"), SYNC]],
    "portal dies at COMMIT": [
        "BEGIN", [parse(MERGE), bind(portal="p"), SYNC], "COMMIT", [execute("p"), SYNC]],
    "portal dies with its savepoint": [
        "BEGIN", "SAVEPOINT a", [parse(MERGE), bind(portal="p"), SYNC], "ROLLBACK TO a",
        [execute("p"), SYNC]],
    "portal is closed": [[parse(MERGE), bind(portal="p"), close_portal("p"), execute("p"), SYNC]],
    **{f"portal outlives {name}": [
        "BEGIN", PREPARED, [bind(4, "x", statement="m", portal="p"), SYNC], "SAVEPOINT a",
        [*failure, SYNC], "ROLLBACK TO a", [execute("p"), SYNC]]
       for name, failure in {
           "a Bind of other values to its name": [bind(5, "y", statement="m", portal="p")],
           "a Bind of other SQL to its name": [parse("SELECT 1"), bind(portal="p")],
           "a skipped Close": [parse("SELEC"), close_portal("p")]}.items()},
    "cursor outlives a Bind to its name": [
        "BEGIN", PREPARED, "DECLARE p CURSOR FOR SELECT 5", "SAVEPOINT a",
        [bind(5, "y", statement="m", portal="p"), SYNC], "ROLLBACK TO a", [execute("p"), SYNC]],
    "portal is closed by SQL": [
        "BEGIN", [parse(MERGE), bind(portal="p"), SYNC], "CLOSE p", [execute("p"), SYNC]],
    "portal's name passes to a cursor": [
        [parse(MERGE), bind(portal="p"), SYNC], "BEGIN", "DECLARE p CURSOR FOR SELECT 1",
        [describe_portal("p"), execute("p"), SYNC]],
    "portal outlives its statement": [[parse(MERGE, "m"), bind(statement="m", portal="p"),
                                       close_statement("m"), execute("p"), SYNC]],
    "unnamed portal survives a named MERGE": [[
        parse("SELECT generate_series(1, 3)"), bind(), execute(limit=1), parse(MERGE, "m"),
        bind(statement="m", portal="p"), execute("p"), execute(), SYNC]],
    "cursor on the target stays open": [
        "BEGIN", f"DECLARE c CURSOR FOR {SHOW}", "FETCH 1 c", MERGE, "FETCH ALL c"],
}

PIPELINES = {
    "Flush after each message": [
        [parse(PUT), FLUSH, "1"], [describe_statement(), FLUSH, "n"], [bind(1, "x"), FLUSH, "2"],
        [describe_portal(), FLUSH, "n"], [execute(), FLUSH, "C"], [close_portal(), FLUSH, "3"],
        [SYNC]],
    "Flush commits nothing": [[*run(MERGE), FLUSH, "C"], [*run("SELECT 1 / 0"), SYNC]],
    "error comes without Flush": [[*run(TWICE), "E"], [*run(MERGE), FLUSH, SYNC]],
    "syntax error comes without Flush": [[parse(BAD_SYNTAX), "E"], [*run(MERGE), SYNC]],
    "Query is skipped after an error": [[parse("SELEC"), query(MERGE), SYNC, "Z"]],
    "Query ends an open pipeline": [[*run(PUT, 4, "x"), query(MERGE)]],
    "failed Query undoes an open pipeline": [[*run(OTHER_WRITE), query(TWICE)]],
    "failed Query undoes an open pipeline that follows a COMMIT": [
        "BEGIN", "COMMIT", [*run(OTHER_WRITE), query(TWICE)]],
    **{f"{outcome} Query after {end} and a write in an open pipeline": [
        "BEGIN", [*run(end), *run(OTHER_WRITE), query(sql)], "ROLLBACK"]
       for end in ["COMMIT", "ROLLBACK"] for outcome, sql in [("good", MERGE), ("failed", TWICE)]},
    "failed Query after COMMIT and a suspended write in an open pipeline": [
        "BEGIN", [*run("COMMIT"), parse(f"{OTHER_WRITE} RETURNING id"), bind(), execute(limit=1),
                  query(TWICE)]],
    "Query after COMMIT, a write and BEGIN in an open pipeline": [
        "BEGIN", [*run("COMMIT"), *run(OTHER_WRITE), *run("BEGIN"), query(MERGE)], "ROLLBACK"],
    "failed Query after COMMIT and a MERGE in an open pipeline": [
        "BEGIN", [*run("COMMIT"), *run(PUT, 4, "x"), query(f"SELECT 1; {TWICE}")]],
    "failed Query after COMMIT and a write in an open pipeline that is answered": [
        "BEGIN", [*run("COMMIT"), *run(OTHER_WRITE), FLUSH, "CC"], TWICE],
    "Query after ROLLBACK TO in an open pipeline": [
        "BEGIN", "SAVEPOINT a", [*run("ROLLBACK TO a"), query(MERGE)], "ROLLBACK"],
    "bare Syncs and empty queries": [[SYNC, *run(""), *run(MERGE), SYNC, SYNC, query(""), FLUSH,
                                      *run("-- merge"), SYNC]],
    "batch with one Sync": [[parse(PUT, "m"), *(m for i in range(40) for m in put(i % 9, i)),
                             SYNC]],
    "batch with a Sync each": [[parse(PUT, "m"),
                                *(m for i in range(20) for m in [*put(i % 9, i), SYNC])]],
    "batch that parses each time": [[*(m for i in range(10) for m in run(PUT, i % 4, i)), SYNC]],
    "batch fails midway": [[parse(PUT, "m"), *put(4), *put("x"), *put(5), SYNC, *put(6), SYNC]],
    "Queries back to back": [[query(sql) for sql in [MERGE, SHOW, TWICE, BAD_SYNTAX, MERGE]]],
    "reads between MERGEs": [[*run(SHOW), *run(MERGE), *run(SHOW), *run(PUT, 3, "x"), SYNC]],
    "BEGIN and ROLLBACK in a pipeline": [[*run("BEGIN"), *run(MERGE), *run("ROLLBACK"),
                                          *run(PUT, 4, "x"), SYNC]],
    "COMMIT in a pipeline": [[*run("BEGIN"), *run(MERGE), *run("COMMIT"), *run(PUT, 4, "x"),
                              *run(TWICE), SYNC]],
    "BEGIN after a MERGE in a pipeline": [[*run(MERGE), *run("BEGIN"), SYNC], "ROLLBACK"],
    "target created in the pipeline": [[
        *run("DROP TABLE t"), *run("CREATE TABLE t (v text, extra int DEFAULT 3, id int)"),
        *run(MERGE), SYNC]],
    "column added in the pipeline": [PREPARED, [
        *put(1), *run("ALTER TABLE t ADD extra int"), *run("UPDATE t SET extra = 5"), *put(2),
        SYNC]],
    "target dropped under a statement": [PREPARED, [*put(1), SYNC], "DROP TABLE t", [*put(1), SYNC],
                                         "CREATE TABLE t (v text, id int)", [*put(1), SYNC]],
    "temp table hides the target": [
        MERGE, "CREATE TEMP TABLE t (v text, id int)", MERGE, "SELECT * FROM public.t ORDER BY 1"],
}

TRANSACTIONS = {
    "left open": ["BEGIN", MERGE, [*run(PUT, 4, "x"), SYNC]],
    "rolled back": ["BEGIN", MERGE, "ROLLBACK", "BEGIN", [*run(PUT, 4, "x"), SYNC], "COMMIT"],
    "savepoints": ["BEGIN", "SAVEPOINT a", MERGE, "ROLLBACK TO a", one_row(4, "'x'::text"),
                   "SAVEPOINT b", MERGE, "RELEASE b", MERGE],
    "aborted": [PREPARED, "BEGIN", [bind(1, "x", statement="m", portal="p"), SYNC], "SELECT 1 / 0",
                MERGE, BAD_SYNTAX, [parse(MERGE), SYNC], [describe_statement("m"), SYNC],
                [*put(1), SYNC], [execute("p"), SYNC], "EXECUTE m(1, 'x')",
                [close_statement("m"), SYNC]],
    "read only": ["BEGIN READ ONLY", MERGE, "ROLLBACK", "BEGIN READ ONLY", [*run(MERGE), SYNC]],
    "serializable": ["BEGIN ISOLATION LEVEL SERIALIZABLE", MERGE, MERGE],
    "deferred constraint fails at the commit": [
        "ALTER TABLE t ADD UNIQUE (v) DEFERRABLE INITIALLY DEFERRED",
        [*run(PUT, 4, "one"), SYNC], "BEGIN", one_row(4, "'one'::text")],
    **{key: turns for name, sql in FAILURES.items() for key, turns in failing(name, sql).items()},
}

STRINGS = {
    "among other statements": [f"SELECT 1; {MERGE}; {SHOW}; {one_row(4, '1::text')}; SELECT 2"],
    "target created first": [f"DROP TABLE t; CREATE TABLE t (v text, x int, id int); {MERGE}"],
    "target altered between": [
        f"{MERGE}; ALTER TABLE t ADD extra int; UPDATE t SET extra = id; {MERGE}"],
    "source created and dropped": [
        f"BEGIN; CREATE TEMP TABLE u AS TABLE s; {upsert('u AS s')}; DROP TABLE u; END;"],
    "search_path set first": [
        "CREATE SCHEMA other; CREATE TABLE other.t (v text, id int)", MERGE,
        f"SET search_path = other, public; {MERGE}", "SELECT * FROM public.t ORDER BY 1"],
    "later error undoes it": [f"{MERGE}; SELECT 1 / 0; {OTHER_WRITE}"],
    "earlier error stops it": [f"{OTHER_WRITE}; SELECT 1 / 0; {MERGE}"],
    "its error undoes the rest": [f"{OTHER_WRITE}; {FAILS_LATE}; SELECT 1"],
    "later syntax error runs nothing": [f"SELECT 1; {MERGE}; COMMIT; SELEC 1"],
    "its syntax error runs nothing": [f"{OTHER_WRITE}; COMMIT; {BAD_SYNTAX}"],
    "unterminated string runs nothing": [f"{MERGE}; SELECT 'x"],
    "BEGIN left open": [f"BEGIN; {MERGE}", "ROLLBACK"],
    "BEGIN after it": [f"{MERGE}; BEGIN; SELECT 1", "ROLLBACK"],
    "COMMIT, then an error": [f"BEGIN; {MERGE}; COMMIT; {one_row(4, '1::text')}; SELECT 1 / 0"],
    "COMMIT without BEGIN": [f"{MERGE}; COMMIT; {OTHER_WRITE}; {TWICE}"],
    "ROLLBACK inside": [f"BEGIN; {MERGE}; ROLLBACK; {one_row(4, '1::text')}"],
    "ROLLBACK without BEGIN": [f"{MERGE}; ROLLBACK; {OTHER_WRITE}"],
    "error inside BEGIN": [f"BEGIN; {MERGE}; {TWICE}; COMMIT"],
    "savepoint inside": [f"BEGIN; SAVEPOINT a; {MERGE}; ROLLBACK TO a; {MERGE}; COMMIT"],
    "savepoint without BEGIN": [f"{MERGE}; SAVEPOINT a"],
    "VACUUM after it": [f"{MERGE}; VACUUM t"],
    "ROLLBACK ends an aborted transaction": ["BEGIN", "SELECT 1 / 0", f"ROLLBACK; {MERGE}"],
    "SET LOCAL lasts for the string": [
        "SET LOCAL work_mem = 777; " + one_row(1, "current_setting('work_mem')")],
}

COPIES = {
    "in, before": [[query(COPY_IN), "G"], [ROWS, COPY_DONE, query(MERGE), "ZZ"]],
    "in, within the string": [[query(f"{MERGE}; {COPY_IN}; {MERGE}"), "G"], [ROWS, COPY_DONE, "Z"]],
    "in, data that looks like SQL": [
        [query(COPY_IN), "G"], [copy_data(f"4\t{MERGE}\n"), COPY_DONE, "Z"], MERGE],
    "in, given up": [[query(f"{MERGE}; {COPY_IN}; {MERGE}"), "G"], [ROWS, COPY_FAIL, "Z"]],
    "in, bad row": [[query(f"{MERGE}; {COPY_IN}"), "G"], [BAD_ROW, "Z"],
                    [ROWS, COPY_DONE, query(one_row(4, "'x'::text"))]],
    "in, extended, with a Flush behind a MERGE": [
        [*run(MERGE), *run(COPY_IN), SYNC, FLUSH, "G"], [ROWS, COPY_DONE, SYNC, "Z"]],
    "in, no such table": [[query("COPY missing FROM STDIN"), ROWS, COPY_DONE, query(MERGE)]],
    "in, Syncs and Flushes inside": [
        [query(COPY_IN), "G"], [SYNC, ROWS, FLUSH, SYNC, COPY_DONE, "Z"], MERGE],
    "in, extended": [[*run(MERGE), *run(COPY_IN), SYNC, "G"],
                     [ROWS, SYNC, COPY_DONE, *run(MERGE), SYNC, "Z"], MERGE],
    "in, extended, bad row": [[*run(MERGE), *run(COPY_IN), SYNC, "G"], [BAD_ROW, "E"],
                              [ROWS, COPY_DONE, SYNC], [*run(PUT, 4, "x"), SYNC]],
    "in, extended, Sync after the bad row": [
        [*run(COPY_IN), SYNC, BAD_ROW, SYNC, COPY_DONE, SYNC, *run(MERGE), SYNC, "ZZZ"]],
    "in, extended, given up": [[*run(COPY_IN), SYNC, "G"], [COPY_FAIL, *run(MERGE), SYNC],
                               [*run(PUT, 4, "x"), SYNC]],
    "in, extended, no such table": [
        [*run("COPY missing FROM STDIN"), SYNC, ROWS, COPY_DONE, SYNC, *run(MERGE), SYNC]],
    "out, within the string": [f"COPY s TO STDOUT; {MERGE}; COPY ({SHOW}) TO STDOUT (FORMAT csv)"],
    "out, extended": [[*run("COPY s TO STDOUT (FORMAT binary)"), *run(MERGE),
                       *run(f"COPY ({SHOW}) TO STDOUT"), SYNC]],
    "out, fails midway": [f"{MERGE}; COPY (SELECT 1 / (3 - id) FROM s) TO STDOUT", MERGE],
}

ASIDES = {
    "from a trigger": [TALKATIVE, one_row(1, "'x'::text"), [*run(PUT, 4, "y"), SYNC]],
    "held until COMMIT": [TALKATIVE, "BEGIN", [*run(PUT, 4, "y"), SYNC], "COMMIT"],
    "from the source": [
        "CREATE FUNCTION loud() RETURNS SETOF s LANGUAGE plpgsql AS "
        "$$ BEGIN RAISE WARNING 'read'; RETURN QUERY SELECT * FROM s; END $$",
        upsert("loud() AS s")],
    "around it": [f"LISTEN news; NOTIFY news, 'a'; DROP TABLE IF EXISTS missing; {MERGE}"],
    "ParameterStatus": [f"SET application_name = 'a'; {MERGE}; SELECT 1"],
}

MENTIONS = {
    "in strings and comments": [
        f"SELECT '{MERGE}'::text, $x$; {MERGE}$x$::text, E'\\'; {MERGE}'::text /* ; {MERGE} */",
        f"-- {MERGE}", [*run(f"/* /* */ {MERGE} */ SELECT 1"), SYNC]],
    "as a name": [
        'CREATE TABLE merge (merge int, "merge into" int); INSERT INTO merge VALUES (1, 2)',
        "SELECT merge INTO merged FROM merge", "SELECT 1 AS merge INTO t2",
        "WITH merge AS (SELECT 1 AS merge) SELECT merge INTO t3 FROM merge",
        "WITH merge AS (SELECT 5) INSERT INTO merge SELECT * FROM merge",
        "PREPARE merge AS SELECT (merge) FROM merge; EXECUTE merge",
        [*run("DELETE FROM merge USING t WHERE merge = t.id"), SYNC]],
    "as a value": [[parse("SELECT $1::text", "merge"), bind(MERGE, statement="merge"), execute(),
                    SYNC]],
    "alone": ["MERGE", "MERGE INTO", "merged", [parse("merge into t"), SYNC]],
}

# Where several rows come back they are alike, since their order is not defined.
ALIKE = upsert("(SELECT g AS id, 'x'::text AS v FROM generate_series(1, 4) g) AS s")
ALIKE += " RETURNING t.v, t.n"
GIVES = f"{PUT} RETURNING merge_action(), t.*, s.v::varchar(5) AS short"

RETURNING = {
    "simple": [ALIKE, f"{ALIKE}; SELECT 1"],
    "Describe of both": [[parse(GIVES), describe_statement(), bind(1, "x"), describe_portal(),
                          execute(), SYNC]],
    "binary results": [[parse(GIVES), bind(4, "x", results=[1]), describe_portal(), execute(),
                        bind(4, "y", results=[0, 1, 0, 1, 0]), describe_portal(), execute(), SYNC]],
    "wrong number of formats": [[parse(GIVES), bind(4, "x", results=[1, 0]), execute(), SYNC]],
    "no row": [[*run(upsert("(SELECT * FROM s LIMIT 0) AS s") + " RETURNING *"), SYNC]],
    "row limit": [[parse(ALIKE), bind(), execute(limit=3), execute(limit=3), execute(), SYNC]],
    "row limit met exactly": [[parse(ALIKE), bind(), execute(limit=4), execute(limit=1), SYNC]],
    "suspended portal has written all": [[parse(ALIKE), bind(), execute(limit=1), SYNC]],
    "suspended across other work": [
        "BEGIN", [parse(ALIKE), bind(portal="p"), execute("p", 1), SYNC], SHOW, MERGE,
        [execute("p", 2), FLUSH, "s"], [execute("p"), SYNC]],
    "EXECUTE": [[parse(GIVES, "m"), SYNC], "EXECUTE m(1, 'x')", [*run("EXECUTE m(4, 'y')"), SYNC]],
    "result type may not change with the plan": [
        [parse(f"{BY_POSITION} RETURNING t.n", "m"), SYNC], TO_REAL, *[[*put(5, 9), SYNC]] * 2],
    "same result from another plan": [
        [parse(f"{BY_POSITION} RETURNING t.n", "m"), SYNC], TO_VIEW, *[[*put(5, 9), SYNC]] * 2],
    "inside WITH": [[*run(f"WITH m AS ({ALIKE}) SELECT count(*) FROM m"), SYNC]],
    "inside COPY": [f"COPY ({ALIKE}) TO STDOUT"],
}

GROUPS = {"statement": STATEMENTS, "parameter": PARAMETERS, "portal": PORTALS,
          "pipeline": PIPELINES, "transaction": TRANSACTIONS, "string": STRINGS, "copy": COPIES,
          "aside": ASIDES, "mention": MENTIONS, "returning": RETURNING}
CONVERSATIONS = {f"{group}: {name}": turns
                 for group, table in GROUPS.items() for name, turns in table.items()}

# PostgreSQL 9.5 itself answers these differently from 18, whatever statement stands for the MERGE.
UNLIKE_ON_9_5 = {"statement: DISCARD ALL, then the name is reused",
                 "string: savepoint without BEGIN", "aside: ParameterStatus"}
# In 18 a Query no longer ends the transaction of a pipeline that has had no Sync.
JUDGES = {name: "16" for name in CONVERSATIONS
          if name.startswith(("pipeline: Query ends", "pipeline: good Query"))}
