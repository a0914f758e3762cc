-- MERGE INTO t USING s ON t.k = s.k
-- WHEN MATCHED AND s.gone THEN DELETE;

-- Unless the client is in a transaction already.
BEGIN;
-- Keep other writers out.
LOCK TABLE t IN EXCLUSIVE MODE;
-- Fail if the tables have changed. Then convert the script again.
SELECT CAST(CASE WHEN (
  SELECT mp__c.relkind IN ('r', 'p') AND NOT false
    AND pg_catalog.has_table_privilege(mp__c.oid, 'INSERT') AND NOT mp__c.relkind = 'p'
      AND NOT mp__c.relhassubclass
      AND NOT EXISTS (SELECT 1 FROM pg_catalog.pg_attribute mp__a WHERE mp__a.attrelid = mp__c.oid AND mp__a.attname = 'oid' AND mp__a.attnum < 0)
      AND NOT mp__c.relhasrules AND NOT mp__c.relhastriggers
    AND pg_catalog.md5(ARRAY(
      SELECT ROW(mp__a.attname, pg_catalog.format_type(mp__a.atttypid, mp__a.atttypmod), pg_catalog.pg_get_expr(mp__d.adbin, 0))
      FROM pg_catalog.pg_attribute mp__a LEFT JOIN pg_catalog.pg_attrdef mp__d ON mp__d.adrelid = mp__a.attrelid AND mp__d.adnum = mp__a.attnum
      WHERE mp__a.attrelid = mp__c.oid AND mp__a.attnum > 0 AND NOT mp__a.attisdropped
      ORDER BY mp__a.attnum
    )::pg_catalog.text) = '0254524aefc1d5a00ebfacc0dc0e931f'
      AND NOT EXISTS (
        SELECT 1
        FROM pg_catalog.pg_attribute mp__a
        WHERE mp__a.attrelid = mp__c.oid AND false
      )
  FROM pg_catalog.pg_class mp__c
  WHERE mp__c.oid = 't'::pg_catalog.regclass
) IS NOT TRUE
  OR EXISTS (
    SELECT 1 FROM pg_catalog.pg_operator mp__o WHERE mp__o.oid >= 16384 AND CASE WHEN mp__o.oprname = ANY ('{=,<>,<,<=,>,>=}')
      THEN (SELECT mp__p.provolatile = 'v' FROM pg_catalog.pg_proc mp__p WHERE mp__p.oid = mp__o.oprcode) END
  )
  THEN 'the tables of this MERGE have changed' ELSE '0' END AS integer) AS outdated;
-- Make an empty stage, in the target's own types.
CREATE TEMP TABLE mp__stage AS
SELECT t."k" AS "mp__1_k", 0 AS mp__verdict
FROM t
WHERE 1 = 0
DISTRIBUTED RANDOMLY;
-- Keep the stage if a step fails, or Greenplum may report its loss instead of the error.
SAVEPOINT mergeproxy_staged;
-- Decide each row's fate and new values, before anything is written.
INSERT INTO mp__stage
SELECT "t.k", mp__verdict
FROM (
  -- The verdict is the number of the clause that acts: 0 for none, -2 for no change.
  SELECT *,
    CASE mp__match WHEN 0 THEN CASE WHEN ("s.gone") THEN 1 ELSE 0 END ELSE 0 END AS mp__verdict
  FROM (
    -- Pair the rows. A match of 0 has both, 1 no target, 2 no source.
    SELECT 0 AS mp__match, mp__s."s.k", mp__s."s.gone", t."k" AS "t.k"
    FROM (SELECT s.k AS "s.k", s.gone AS "s.gone" FROM s) AS mp__s
    JOIN t ON ((t.k = "s.k"))
  ) AS mp__pairs
  OFFSET 0
) AS mp__judged
WHERE mp__verdict <> 0 AND EXISTS (SELECT 1 FROM pg_catalog.pg_am);
-- Fail if a row is hit twice.
SELECT 1 / CAST(CASE WHEN mp__suspect IS NOT NULL
  THEN 'mergeproxy: MERGE command cannot affect row a second time' || mp__suspect
  ELSE '1' END AS integer)
FROM (
  SELECT pg_catalog.min(mp__key) AS mp__suspect, COALESCE(pg_catalog.sum(mp__more), 0) AS mp__surplus
  FROM (
    SELECT ' DETAIL Key (k)=(' || COALESCE(CAST("mp__1_k" AS text), 'null') || ') is matched by more than one source row.' AS mp__key, pg_catalog.count(*) - 1 AS mp__more
    FROM mp__stage
    WHERE mp__verdict = 1
    GROUP BY "mp__1_k"
    HAVING pg_catalog.count(*) > 1
  ) AS mp__keys
) AS mp__repeats
WHERE EXISTS (SELECT 1 FROM pg_catalog.pg_am);
-- Delete the rows that go.
DELETE FROM t
USING mp__stage
WHERE t."k" = mp__stage."mp__1_k" AND mp__verdict = 1;
RELEASE mergeproxy_staged;
-- Leave nothing behind.
DROP TABLE mp__stage;
-- Unless the transaction is the client's.
COMMIT;
