"""Redshift's own SQL is carried as written, and what is generated is Redshift's SQL too."""
import re

import psycopg
import pytest
from sqlfluff.core import FluffConfig, Lexer, Parser

from support.pgwire import Client

TABLES = """
    CREATE TABLE t (k int, v varchar(30)) DISTKEY (k); INSERT INTO t VALUES (1, 'old');
    CREATE TABLE s (k int, v varchar(30), doc super);
    INSERT INTO s SELECT 1, 'a', json_parse('{"a": [{"b": 5}]}');
    INSERT INTO s SELECT 1, 'b', json_parse('{"a": [{"b": 6}]}')"""
LAST = "(SELECT * FROM s WHERE v = 'b')"

# A source, a new value, and what is then stored.
FORMS = [
    ("(SELECT TOP 1 * FROM s ORDER BY v DESC)", "s.v", "b"),
    ("(SELECT * FROM s x QUALIFY row_number() OVER (PARTITION BY k ORDER BY v) = 1)", "s.v", "a"),
    ("(SELECT * EXCLUDE (doc) FROM s MINUS SELECT 1, 'a')", "s.v", "b"),
    ("(SELECT k, listagg(v, '+') WITHIN GROUP (ORDER BY v) v FROM s GROUP BY ALL)", "s.v", "a+b"),
    ("(SELECT k, APPROXIMATE count(DISTINCT v) AS n FROM s GROUP BY k)", "s.n::varchar(5)", "2"),
    ("(SELECT k, x.doc.a[0].b::int AS n FROM s x WHERE v = 'a')", "s.n::varchar(5)", "5"),
    (LAST, "s.doc.a[0].b::int::varchar(5)", "6"),
    (LAST, "CAST(s.v AS varchar(max))", "b"),
    (LAST, "convert(varchar(2), 123)", "12"),
    (LAST, "datediff(day, '2024-01-01', dateadd(day, 3, '2024-01-01'))::varchar(5)", "3"),
    (LAST, "CASE WHEN sysdate > '2000-01-01' THEN 'later' END", "later"),
    (LAST, r"'it\'s; WHEN \\'", "it's; WHEN \\"),
]

OTHER_STATEMENTS = [
    "CREATE TABLE d (k int ENCODE az64, merge_note varchar(max)) DISTSTYLE ALL SORTKEY (k)",
    "COPY d FROM 's3://b/MERGE INTO' IAM_ROLE default ;",
    r"UNLOAD ('SELECT \'; MERGE INTO t USING s ON true\'') TO 's3://b/k'",
    "CREATE EXTERNAL SCHEMA lake FROM DATA CATALOG DATABASE 'd' IAM_ROLE default",
    "CREATE EXTERNAL TABLE lake.e (k int) STORED AS PARQUET LOCATION 's3://b/merge'",
    "/* merge */ CREATE VIEW late AS\r\n\tSELECT * FROM lake.e WITH NO SCHEMA BINDING",
    "SELECT TOP 1 k AS merge FROM d;;  SELECT 2 -- MERGE INTO",
]


def test_redshifts_forms_are_carried_verbatim(standin, standin_proxy):
    standin.sql(TABLES)
    with standin_proxy.connect() as client:
        for source, value, expected in FORMS:
            standin.forget()
            client.execute(f"MERGE INTO t USING {source} AS s ON t.k = s.k "
                           f"WHEN MATCHED THEN UPDATE SET v = {value}")
            sent = "\n".join(standin.statements)
            assert source in sent and ("s." in value or value in sent), sent
            assert client.execute("SELECT v FROM t").fetchall() == [(expected,)], value


def test_bare_names_inside_on_are_refused_only_if_they_correlate(standin, standin_proxy):
    merge = ("MERGE INTO t USING s ON k = id AND EXISTS (SELECT 1 FROM {} WHERE d = k AND d = id) "
             "WHEN NOT MATCHED THEN INSERT VALUES (id)")
    with standin_proxy.connect() as client:
        client.execute("CREATE TABLE t (k int); CREATE TABLE s (id int); INSERT INTO s VALUES (1);"
                       "CREATE TABLE narrow (d int); CREATE TABLE wide (d int, k int, id int)")
        # Where the catalog cannot tell, Redshift's own refusal is put into the same words.
        for item, broken in (("narrow", []),
                             ("(SELECT * FROM narrow) x", ["correlated-outer-join"])):
            with pytest.raises(psycopg.errors.FeatureNotSupported, match="HINT: +Move the sub"):
                client.execute(merge.format(item))
            assert standin.take_broken() == broken
        assert client.execute(merge.format("wide")).rowcount == 1


def test_hash_names_and_case_folding(standin_proxy):
    with standin_proxy.connect() as client:
        client.execute("CREATE TABLE #t (k int, v int); CREATE TABLE #s (k int, v int);"
                       "INSERT INTO #t VALUES (1, 10); INSERT INTO #s VALUES (1, 1), (2, 2)")
        client.execute("MERGE INTO #t USING #s ON #t.k = #s.k "
                       "WHEN MATCHED THEN UPDATE SET v = #t.v + #s.v "
                       "WHEN NOT MATCHED THEN INSERT VALUES (#s.k, #s.v)")
        client.execute('MERGE INTO "#T" AS "X" USING #S "Y" ON x."K" = y.k '
                       'WHEN MATCHED THEN UPDATE SET "V" = "x".V + "Y"."V"')
        assert client.execute("SELECT * FROM #t ORDER BY k").fetchall() == [(1, 12), (2, 4)]


def test_case_sensitive_names_once_they_are_turned_on(standin_proxy):
    with standin_proxy.connect() as client:
        client.execute("SET enable_case_sensitive_identifier TO true")
        client.execute('CREATE TABLE "T" (k int, "V" int, v int); INSERT INTO "T" VALUES (1, 2, 3)')
        client.execute('MERGE INTO "T" USING (SELECT 1 AS k) s ON "T".k = s.k '
                       'WHEN MATCHED THEN UPDATE SET "V" = "T"."V" * 10')
        assert client.execute('SELECT * FROM "T"').fetchall() == [(1, 20, 3)]


def test_other_statements_pass_byte_for_byte(standin, standin_proxy):
    with Client(standin_proxy) as client:
        for sql in OTHER_STATEMENTS:
            client.sql(sql)
    assert list(standin.statements) == OTHER_STATEMENTS


def test_sqlfluff_takes_the_generated_sql_for_redshifts(standin, standin_proxy):
    standin.sql(TABLES)
    standin.forget()
    with standin_proxy.connect() as client:
        client.execute("MERGE INTO t x USING (VALUES (1, 'p'), (2, 'q')) s (k, v) ON x.k = s.k "
                       "WHEN MATCHED AND x.v IS DISTINCT FROM s.v THEN UPDATE SET v = nvl(s.v, '') "
                       "WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v) "
                       "WHEN NOT MATCHED BY SOURCE THEN DELETE")
    generated = set(standin.executed)
    assert {re.sub(r"/\*.*?\*/", "", sql).split()[0] for sql in generated} >= {
        "SELECT", "CREATE", "INSERT", "UPDATE", "DELETE", "DROP"}

    config = FluffConfig(overrides={"dialect": "redshift"})

    def is_parsed(sql):
        # sqlfluff does not know this cast, which AWS's own examples use.
        sql = sql.replace("::regclass", "")
        tokens, faults = Lexer(config=config).lex(sql)
        return not faults and not list(Parser(config=config).parse(tokens).iter_unparsables())

    assert not is_parsed("DELETE FROM t WHERE k = = 1")
    assert [sql for sql in generated if not is_parsed(sql)] == []
