"""Routines whose every answer must be the native one. A case is a list of statements."""
from dataclasses import dataclass

TABLES = """CREATE TABLE t (k int, v int, note text DEFAULT 'new');
            INSERT INTO t VALUES (1, 10, 'a'), (2, 20, 'b'), (3, 30, 'c');
            CREATE TABLE s (k int, v int); INSERT INTO s VALUES (1, 1), (2, 2), (7, 7)"""
UPSERT = """MERGE INTO t USING s ON t.k = s.k
  WHEN MATCHED AND s.v > 0 THEN UPDATE SET v = t.v + s.v
  WHEN NOT MATCHED THEN INSERT (k, v) VALUES (s.k, s.v)"""
TWICE = """MERGE INTO t USING (VALUES (1), (1)) s (k) ON t.k = s.k
  WHEN MATCHED THEN UPDATE SET v = 0"""
BUMP = "MERGE INTO t USING s ON t.k = s.k AND t.k <= top WHEN MATCHED THEN UPDATE SET v = t.v + 1"


@dataclass
class Case:
    statements: list
    min_version: float = 0
    needs: str = ""  # "with": what only the PostgreSQL plan has; "triggers": ones that write


def function(body, head="f() RETURNS text", declare="", options=""):
    return (f"CREATE OR REPLACE FUNCTION {head} LANGUAGE plpgsql {options} AS $$\n"
            f"DECLARE n bigint; r record; seen text := ''; {declare}\nBEGIN\n{body}\nEND $$")


def counted(statement):
    return f"{statement}; GET DIAGNOSTICS n = ROW_COUNT; RETURN concat(FOUND, ' ', n, ' ', seen);"


TOPS = ["SELECT f(0)", "SELECT f(1)", "SELECT f(2)"]
TOP = "f(top int) RETURNS text"

CASES = {
    "do": Case([f"DO $$ BEGIN {UPSERT}; END $$", f"DO LANGUAGE plpgsql 'BEGIN {UPSERT}; END'",
                f"do $x$begin {UPSERT.lower()};end$x$ language 'plpgsql'"]),
    "plain quotes": Case([
        "CREATE FUNCTION f() RETURNS void AS'BEGIN MERGE INTO t USING s ON t.k = s.k '\n"
        "  'WHEN MATCHED THEN UPDATE SET note = ''it''''s $$''; END' LANGUAGE plpgsql",
        "SELECT f()", "TABLE t",
        "DO E'BEGIN\\nMERGE INTO t USING s ON t.k = s.k\\tWHEN MATCHED THEN "
        "UPDATE SET note = \\'\\x41\\\\é\\'; END'"]),
    "found and row count": Case([function(counted(BUMP), TOP), *TOPS]),
    "a returned column keeps its domain": Case([
        "CREATE DOMAIN label AS text NOT NULL", "ALTER TABLE t ADD title label DEFAULT 'x'",
        function(f"RETURN QUERY {UPSERT} RETURNING t.title;", "f() RETURNS SETOF label"),
        "SELECT f()::text"]),
    "found alone": Case([function(f"{BUMP}; RETURN FOUND::text;", TOP), *TOPS]),
    "found is read by the merge": Case([
        function(f"""PERFORM WHERE top > 1; {UPSERT.replace("s.v > 0", "NOT FOUND")};
                     PERFORM WHERE top > 0;
                     EXECUTE '{UPSERT.replace("s.v > 0", "$1")}' USING FOUND;
                     DECLARE found int := 5; BEGIN {UPSERT}; RETURN found; END;""", TOP), *TOPS]),
    "found is read in the loop": Case([
        function(f"""PERFORM WHERE false;
                     FOR r IN {BUMP} RETURNING t.k LOOP seen := seen || FOUND; END LOOP;
                     RETURN seen;""", TOP), *TOPS], needs="with"),
    "a value for a string is named like a generated one": Case([
        function(counted(f"EXECUTE '{BUMP.replace('top', '$1')}' USING MP__row_total"),
                 declare="mp__row_total int := 2;"), "SELECT f()"]),
    "row count later": Case([
        function(f"{BUMP}; IF FOUND THEN GET DIAGNOSTICS n := ROW_COUNT; END IF; RETURN n;", TOP),
        *TOPS]),
    "variables everywhere": Case([
        function("""whole.note := 'row';
                    MERGE INTO t USING (SELECT what AS k, $2 AS more) s ON t.k = s.k AND low < 9
                    WHEN MATCHED AND t.v > high THEN DELETE
                    WHEN MATCHED AND (SELECT count(*) FROM t x WHERE x.v > low) > 0
                      THEN UPDATE SET v = t.v + s.more + f.step, note = whole.note
                    WHEN NOT MATCHED AND step > 0 THEN INSERT VALUES (what, list[2], seen);
                    RETURN FOUND::text;""", "f(what int, step int) RETURNS text",
                 "low CONSTANT int := 1; high int := 25; list int[] := '{4,5}';"
                 "whole t;"),
        "SELECT f(1, 5)", "SELECT f(3, 5)", "SELECT f(8, 5)", "SELECT f(9, 0)"]),
    "a variable named like a column of the target": Case([
        function("""MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET note = f.note
                    WHEN NOT MATCHED AND note <> '' THEN INSERT (k, note) VALUES (s.k, note);
                    RETURN FOUND::text;""", "f(note text) RETURNS text"), "SELECT f('given')"]),
    "columns without their table": Case([
        "CREATE TABLE u (id int, amount int); INSERT INTO u VALUES (1, 5), (8, 6)",
        function(counted("""MERGE INTO t USING u ON k = id
                            WHEN MATCHED THEN UPDATE SET v = v + amount * top
                            WHEN NOT MATCHED THEN INSERT VALUES (id, amount + top)"""), TOP),
        "SELECT f(2)"]),
    "conflicts": Case([
        statement for rule in ("use_column", "use_variable") for statement in (
            f"""CREATE OR REPLACE FUNCTION f(note text) RETURNS void LANGUAGE plpgsql AS $$
                #variable_conflict {rule}
                BEGIN MERGE INTO t USING s ON t.k = s.k
                      WHEN MATCHED AND note > '' THEN UPDATE SET note = note || '!'; END $$""",
            "SELECT f('given')", "TABLE t")]),
    "names like generated ones": Case([
        function(counted(UPSERT), declare="mp__verdict int := 5; mp__row_total text; c record;"
                 "mp1__join record; planned int; written int; ctid int; tableoid int; oid int;"),
        "SELECT f()"]),
    "every place for a statement": Case([function(f"""
        <<outer_block>> DECLARE merge int := 0; BEGIN {UPSERT}; merge := 1; END outer_block;
        IF n IS NULL THEN {UPSERT}; ELSIF (CASE WHEN true THEN false END) THEN NULL; END IF;
        IF false THEN NULL; ELSE /* MERGE INTO */ {UPSERT}; END IF;
        CASE 1 WHEN 2 THEN NULL; WHEN 1 THEN {UPSERT}; END CASE;
        <<l>> FOR i IN 1..2 LOOP {UPSERT}; EXIT l; END LOOP l;
        FOREACH n IN ARRAY ARRAY[1] LOOP {UPSERT}; END LOOP;
        WHILE n < 2 LOOP {UPSERT}; n := n + 1; END LOOP;
        BEGIN PERFORM 1 / (n - n); EXCEPTION WHEN division_by_zero THEN
          WITH s AS (SELECT 3 AS k, 1 AS v) {UPSERT}; END;
        SELECT 1 merge INTO n;
        RETURN 'MERGE INTO';""".replace("SELECT 1 merge", "SELECT 1 AS merge")), "SELECT f()"]),
    "21000 is caught": Case([
        function(f"""{TWICE}; RETURN 'no error';
                     EXCEPTION WHEN cardinality_violation THEN RETURN SQLSTATE || SQLERRM;"""),
        "SELECT f()", f"DO $$ BEGIN {TWICE}; END $$"]),
    "the user's own errors stay": Case([
        function("""MERGE INTO t USING s ON t.k = s.k WHEN MATCHED AND t.k = top
                    THEN UPDATE SET v = CASE top WHEN 1 THEN t.note::int ELSE 1 / (t.k - 2) END;
                    RETURN 'done';""", TOP), *TOPS]),
    "a source that the routine makes": Case([
        function("CREATE TEMP TABLE fresh AS SELECT k, v * top AS v FROM s;"
                 + UPSERT.replace("USING s", "USING fresh s").replace("> 0", ">= top")
                 + "; DROP TABLE fresh; RETURN FOUND::text;", TOP), *TOPS]),
    "stars": Case([
        function(counted("""MERGE INTO t USING (SELECT *, seen FROM s WHERE k > top) s ON t.k = s.k
                            WHEN NOT MATCHED THEN INSERT VALUES (s.*)"""), TOP), "SELECT f(1)"]),
    "stars over what only the catalog can list": Case([
        statement for before, source in (
            ("WITH s AS (SELECT * FROM s), x (k, w) AS (TABLE s UNION TABLE s ORDER BY 1 LIMIT 1)",
             "x"),
            ("", "(s JOIN (SELECT 5 AS w, 1 AS k) x USING (k)) y"),
            ("", "((SELECT 1 AS v, 6 AS w) x NATURAL JOIN s) y"))
        for statement in (
            function(f"""{before} MERGE INTO t USING {source} ON t.k = {source[-1]}.k
                         WHEN MATCHED THEN UPDATE SET v = top RETURNING * INTO r; RETURN r;""",
                     TOP), "SELECT f(2)")]),
    "a column named like a relation": Case([
        "ALTER TABLE t ADD s int DEFAULT 4; ALTER TABLE t ADD new int DEFAULT 6",
        function("""MERGE INTO t USING s ON t.k = s.k AND t.k = 1
                    WHEN MATCHED THEN UPDATE SET v = s RETURNING new INTO r; RETURN r;"""),
        "SELECT f()"]),
    "a function as the source": Case([
        statement for source, key in (
            ("unnest(list) s (id)", "s.id"), ("generate_series(top, 4) g", "g"),
            ("unnest(list) x", "x"), ("unnest(list, list) WITH ORDINALITY s (id, w, place)", "id"),
            ("(SELECT * FROM generate_series(3, top + 3) g (id)) s", "s.id"),
            ("""json_to_recordset('[{"id": 2, "w": 5}]') AS s (id int, w int)""", "s.id"))
        for statement in (
            function(f"""MERGE INTO t USING {source} ON t.k = {key}
                         WHEN MATCHED AND t.k = 2 THEN UPDATE SET v = {key}
                         WHEN NOT MATCHED THEN INSERT (k) VALUES ({key}) RETURNING * INTO r;
                         RETURN r;""", TOP, "list int[] := ARRAY[top, 1];"),
            "SELECT f(2)", "SELECT f(3)")]),
    "the second try leaves no trace": Case([
        "CREATE SEQUENCE drawn",
        function(f"""PERFORM 1 / (top - top); EXCEPTION WHEN division_by_zero THEN BEGIN
                     MERGE INTO t USING (VALUES (1), (top), (8)) s (k) ON t.k = s.k
                     WHEN MATCHED THEN UPDATE SET note = SQLSTATE
                     WHEN NOT MATCHED THEN INSERT VALUES (s.k, nextval('drawn'));
                     EXCEPTION WHEN cardinality_violation THEN NULL; END;
                     {counted("PERFORM FROM t WHERE note = '22012'")}""", TOP),
        "SELECT f(1)", "SELECT f(2)"], needs="with"),
    "bare names of a source that the routine makes": Case([
        function("""CREATE TEMP TABLE fresh AS SELECT k AS id, v AS amount FROM s;
                    MERGE INTO t USING fresh ON k = id
                    WHEN MATCHED THEN UPDATE SET v = amount + (SELECT max(v) FROM s)
                    WHEN NOT MATCHED THEN INSERT VALUES (id, amount); RETURN 1;"""), "SELECT f()"]),
    "a name that is both a variable and a column": Case([
        function("MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = length(note);",
                 "f(note text) RETURNS void"), "SELECT f('given')"]),
    "a constant string": Case([
        function(counted(f"EXECUTE '{BUMP.replace('top', '$1')}' || ' + $2' USING top, 5"), TOP),
        *TOPS, f"DO $$ BEGIN EXECUTE $q${UPSERT}$q$; END $$"]),
    "a routine inside another": Case([
        f"DO $outer$ BEGIN IF true THEN {function(counted(UPSERT))}; END IF; END $outer$",
        "SELECT f()"]),
    "recursion": Case([
        function(f"IF top > 0 THEN seen := f(top - 1); END IF; {counted(BUMP)}", TOP),
        "SELECT f(3)"]),
    "a trigger": Case([
        function("""MERGE INTO t USING (SELECT NEW.k AS k) s ON t.k = s.k
                    WHEN MATCHED AND NEW.v < 0 THEN DELETE
                    WHEN MATCHED THEN UPDATE SET v = t.v + NEW.v - OLD.v, note = TG_OP
                    WHEN NOT MATCHED THEN INSERT VALUES (NEW.k, NEW.v);
                    RETURN NEW;""", "f() RETURNS trigger"),
        "CREATE TRIGGER g AFTER UPDATE ON s FOR EACH ROW EXECUTE PROCEDURE f()",
        "UPDATE s SET v = v * 3 - 4"], needs="triggers"),
    "a trigger of the target calls it again": Case([
        function("""MERGE INTO t USING (SELECT NEW.k + 1 AS k) s ON t.k = s.k
                    WHEN MATCHED AND t.v > 0 THEN UPDATE SET v = NEW.v + 1;
                    RETURN NULL;""", "f() RETURNS trigger"),
        "CREATE TRIGGER g AFTER UPDATE ON t FOR EACH ROW EXECUTE PROCEDURE f()",
        "UPDATE t SET v = 100 WHERE k = 1"], needs="with"),
    "a transition table": Case([
        function(UPSERT.replace("USING s", "USING added s")
                 + " WHEN NOT MATCHED BY SOURCE AND t.k = 3 THEN DELETE; RETURN NULL;",
                 "f() RETURNS trigger"),
        "CREATE TRIGGER g AFTER INSERT ON s REFERENCING NEW TABLE AS added EXECUTE PROCEDURE f()",
        "INSERT INTO s VALUES (1, 5), (8, 8)"], 10, needs="with"),
    "a target that the routine makes": Case([
        function("CREATE TEMP TABLE made AS SELECT * FROM t;"
                 + UPSERT.replace("INTO t", "INTO made t")
                 + "; SELECT sum(v) INTO seen FROM made; DROP TABLE made; RETURN seen;"),
        "SELECT f()", "SELECT f()"], needs="with"),
    "a function that is made later": Case([
        function(UPSERT.replace("s.v > 0", "g(s.v) > 0") + "; RETURN 1;"),
        "CREATE FUNCTION g(int) RETURNS int VOLATILE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END'",
        "SELECT f()"], needs="with"),
    "a stable function": Case([function(counted(UPSERT), options="STABLE"), "SELECT f()"]),
    "commit": Case([
        f"""CREATE PROCEDURE p(INOUT n int) LANGUAGE plpgsql AS $$ BEGIN
              {UPSERT}; GET DIAGNOSTICS n = ROW_COUNT; COMMIT; {UPSERT}; ROLLBACK; END $$""",
        "CALL p(NULL)", f"DO $$ BEGIN {UPSERT}; COMMIT; {UPSERT}; ROLLBACK; END $$"], 11),
    "security definer": Case([
        function(counted(UPSERT), options="SECURITY DEFINER SET search_path = public"),
        "SET ROLE clerk", "SELECT f()", "RESET ROLE",
        "ALTER FUNCTION f() SECURITY INVOKER", "SET ROLE clerk", "SELECT f()", "RESET ROLE",
        "GRANT ALL ON t, s TO clerk", "SET ROLE clerk", "SELECT f()", "RESET ROLE"]),
    "returning into": Case([
        statement for into, kept in (("INTO seen, top", "n"), ("INTO STRICT seen, top", "top"))
        for statement in (
            function(counted(f"{BUMP} RETURNING merge_action(), t.v {into}")
                     + "EXCEPTION WHEN too_many_rows OR no_data_found THEN"
                       f" RETURN concat(SQLSTATE, {kept});", TOP), *TOPS)]),
    "returning into a row": Case([
        function(f"{BUMP} RETURNING t.* INTO whole; {BUMP} RETURNING t.v AS w, s.k INTO r;"
                 "RETURN concat(whole, r.w, r);", TOP, "whole t;"), *TOPS]),
    "returning to nowhere": Case([function(counted(f"{BUMP} RETURNING t.k"), TOP), "SELECT f(1)"]),
    "returning from a string": Case([
        statement for into in ("", "INTO seen", "INTO STRICT seen") for statement in (
            function(counted(f"EXECUTE '{BUMP.replace('top', '$1')} RETURNING merge_action()'"
                             f" USING top {into}"), TOP), *TOPS)]),
    "return query": Case([
        function(f"""RETURN QUERY {BUMP} RETURNING t.k, t.v; GET DIAGNOSTICS n = ROW_COUNT;
                     RETURN QUERY SELECT n::int, FOUND::int;
                     RETURN QUERY EXECUTE '{UPSERT} RETURNING t.k, -t.v';""",
                 "f(top int) RETURNS TABLE (a int, b int)"),
        "SELECT * FROM f(0)", "SELECT * FROM f(2)"]),
    "for loop": Case([
        function(f"""n := 0; <<rows>> FOR r IN {BUMP} RETURNING t.k, t.v LOOP
                       FOR i IN 1..2 LOOP n := n + r.v; {UPSERT}; CONTINUE rows; END LOOP;
                     END LOOP rows;
                     seen := concat(FOUND, n);
                     FOR n IN EXECUTE '{TWICE} RETURNING 1' LOOP END LOOP;
                     EXCEPTION WHEN cardinality_violation THEN RETURN seen;""", TOP), *TOPS,
        function(f"FOR r IN {BUMP} RETURNING t.k LOOP EXIT; END LOOP; RETURN FOUND::text;", TOP),
        *TOPS], needs="with"),
    "inside with": Case([
        function(counted(f"WITH m AS ({BUMP} RETURNING t.v) SELECT sum(v) INTO seen FROM m"), TOP),
        *TOPS,
        function(counted(f"WITH m AS ({BUMP} RETURNING t.k) INSERT INTO s SELECT k + 10 FROM m"),
                 TOP), *TOPS], needs="with"),
    "sql": Case([
        f"CREATE FUNCTION f(top int) RETURNS void LANGUAGE sql AS $${BUMP}$$",
        "SELECT f(1)",
        f"CREATE FUNCTION g(int) RETURNS bigint AS '{BUMP.replace('top', '$1')}; {UPSERT};"
        " SELECT sum(v) FROM t' LANGUAGE SQL", "SELECT g(2)",
        f"CREATE FUNCTION h(top int) RETURNS SETOF t LANGUAGE sql AS $${BUMP} RETURNING t.*; $$",
        "SELECT * FROM h(2)",
        f"CREATE FUNCTION one(top int) RETURNS text LANGUAGE sql "
        f"AS $${BUMP} RETURNING 'x'::text$$",
        "SELECT one(2)",
        f"CREATE FUNCTION twice() RETURNS void LANGUAGE sql AS $${TWICE} -- last\n$$",
        function("PERFORM twice(); EXCEPTION WHEN cardinality_violation THEN RETURN 'caught';"),
        "SELECT f()"], needs="with"),
    "a variable in the source that is named like a column of the target": Case([
        "CREATE TABLE child () INHERITS (t)",
        """CREATE FUNCTION g(v int) RETURNS void LANGUAGE sql AS $$
             MERGE INTO t USING (SELECT v AS id) s ON t.k = s.id
             WHEN MATCHED THEN UPDATE SET note = 'g' WHEN NOT MATCHED THEN INSERT VALUES (s.id)
           $$""",
        "SELECT g(1)",
        function("""MERGE INTO t USING (SELECT k, v) s ON t.k = s.k
                    WHEN MATCHED THEN UPDATE SET v = s.v RETURNING t.note INTO seen;
                    RETURN seen;""", "f(k int, v int) RETURNS text"),
        "SELECT f(2, 5)"], needs="with"),
    "begin atomic": Case([
        f"""CREATE FUNCTION f(top int) RETURNS bigint BEGIN ATOMIC
              {BUMP}; SELECT CASE WHEN true THEN sum(v) END FROM t; END""", "SELECT f(2)",
        f"CREATE PROCEDURE p() LANGUAGE sql BEGIN ATOMIC {UPSERT}; END",
        "CREATE SCHEMA other; CREATE TABLE other.t (k int); SET search_path = other",
        "CALL public.p()", "RESET search_path"], 14, needs="with"),
}
