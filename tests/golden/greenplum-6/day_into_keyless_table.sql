-- MERGE INTO facts f USING loaded l ON f.id = l.id AND f.day >= '2024-02-28'
-- WHEN MATCHED THEN UPDATE SET amount = l.amount
-- WHEN NOT MATCHED THEN INSERT VALUES (l.id, l.day, l.amount);

-- Unless the client is in a transaction already.
BEGIN;
-- Keep other writers out.
LOCK TABLE facts IN EXCLUSIVE MODE;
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
    )::pg_catalog.text) = '3a84f8ec313b4527afb47b1a0ee2e392'
      AND NOT EXISTS (
        SELECT 1
        FROM pg_catalog.pg_attribute mp__a
        WHERE mp__a.attrelid = mp__c.oid AND false
      )
  FROM pg_catalog.pg_class mp__c
  WHERE mp__c.oid = 'facts'::pg_catalog.regclass
) IS NOT TRUE
  OR (
    SELECT mp__c.relkind IN ('r', 'p') AND NOT false
      AND pg_catalog.md5(ARRAY(
        SELECT ROW(mp__a.attname, pg_catalog.format_type(mp__a.atttypid, mp__a.atttypmod), pg_catalog.pg_get_expr(mp__d.adbin, 0))
        FROM pg_catalog.pg_attribute mp__a LEFT JOIN pg_catalog.pg_attrdef mp__d ON mp__d.adrelid = mp__a.attrelid AND mp__d.adnum = mp__a.attnum
        WHERE mp__a.attrelid = mp__c.oid AND mp__a.attnum > 0 AND NOT mp__a.attisdropped
        ORDER BY mp__a.attnum
      )::pg_catalog.text) = '3a84f8ec313b4527afb47b1a0ee2e392'
        AND NOT EXISTS (
          SELECT 1
          FROM pg_catalog.pg_attribute mp__a
          WHERE mp__a.attrelid = mp__c.oid AND false
        )
    FROM pg_catalog.pg_class mp__c
    WHERE mp__c.oid = 'loaded'::pg_catalog.regclass
  ) IS NOT TRUE
  OR EXISTS (
    SELECT 1 FROM pg_catalog.pg_operator mp__o WHERE mp__o.oid >= 16384 AND CASE WHEN mp__o.oprname = ANY ('{=,<>,<,<=,>,>=}')
      THEN (SELECT mp__p.provolatile = 'v' FROM pg_catalog.pg_proc mp__p WHERE mp__p.oid = mp__o.oprcode) END
  )
  THEN 'the tables of this MERGE have changed' ELSE '0' END AS integer) AS outdated;
-- Make an empty stage, in the target's own types.
CREATE TEMP TABLE mp__stage AS
SELECT f."id" AS "mp__1_id", f."gp_segment_id" AS "mp__2_gp_segment_id", f."ctid" AS "mp__3_ctid",
  f."id" AS "mp__4_id", f."day" AS "mp__5_day", f."amount" AS "mp__6_amount", f."id" AS "mp__7_id",
  f."day" AS "mp__8_day", 0 AS mp__verdict
FROM facts AS f
WHERE 1 = 0
DISTRIBUTED RANDOMLY;
-- Keep the stage if a step fails, or Greenplum may report its loss instead of the error.
SAVEPOINT mergeproxy_staged;
-- Decide each row's fate and new values, before anything is written.
INSERT INTO mp__stage
SELECT "f.id", "f.gp_segment_id", "f.ctid", CASE WHEN mp__verdict = 1 THEN "f.id" END,
  CASE WHEN mp__verdict = 1 THEN "f.day" END, "l.amount",
  CASE WHEN mp__verdict = 2 THEN "l.id" END, CASE WHEN mp__verdict = 2 THEN "l.day" END, mp__verdict
FROM (
  -- The verdict is the number of the clause that acts: 0 for none, -2 for no change.
  SELECT *, CASE mp__match WHEN 0 THEN 1 WHEN 1 THEN 2 ELSE 0 END AS mp__verdict
  FROM (
    -- Pair the rows. A match of 0 has both, 1 no target, 2 no source.
    SELECT CASE WHEN f."id" IS NULL THEN 1 ELSE 0 END AS mp__match, mp__s."l.id", mp__s."l.amount",
      mp__s."l.day", f."id" AS "f.id", f."gp_segment_id" AS "f.gp_segment_id",
      f."ctid" AS "f.ctid", f."day" AS "f.day"
    FROM (
      SELECT l.id AS "l.id", l.amount AS "l.amount", l.day AS "l.day"
      FROM loaded l
    ) AS mp__s
    LEFT JOIN facts AS f ON ((f.id = "l.id") AND (f.day >= '2024-02-28'))
  ) AS mp__pairs
  OFFSET 0
) AS mp__judged
WHERE mp__verdict <> 0 AND EXISTS (SELECT 1 FROM pg_catalog.pg_am);
-- Count the rows, and fail if one is hit twice.
SELECT (mp__inserted + mp__updated + mp__deleted + mp__skipped)
  * 1 / CAST(CASE WHEN mp__suspect IS NOT NULL
    THEN 'mergeproxy: MERGE command cannot affect row a second time' || mp__suspect
    ELSE '1' END AS integer),
  mp__inserted, mp__updated, mp__deleted, mp__skipped
FROM (
  SELECT pg_catalog.count(CASE WHEN mp__verdict = 2 THEN 1 END) AS mp__inserted,
    pg_catalog.count(CASE WHEN mp__verdict = 1 THEN 1 END) AS mp__updated, 0 AS mp__deleted,
    0 AS mp__skipped
  FROM mp__stage
) AS mp__totals,
  (
    SELECT pg_catalog.min(mp__key) AS mp__suspect, COALESCE(pg_catalog.sum(mp__more), 0) AS mp__surplus
    FROM (
      SELECT ' DETAIL Key (id)=(' || COALESCE(CAST("mp__1_id" AS text), 'null') || ') is matched by more than one source row.' AS mp__key, pg_catalog.count(*) - 1 AS mp__more
      FROM mp__stage
      WHERE mp__verdict = 1
      GROUP BY "mp__1_id", "mp__2_gp_segment_id", "mp__3_ctid"
      HAVING pg_catalog.count(*) > 1
    ) AS mp__keys
  ) AS mp__repeats
WHERE EXISTS (SELECT 1 FROM pg_catalog.pg_am);
-- Delete the rows that go, and those that are to be inserted anew.
DELETE FROM facts
USING mp__stage
WHERE facts."id" = mp__stage."mp__1_id"
  AND facts."gp_segment_id" = mp__stage."mp__2_gp_segment_id"
  AND facts."ctid" = mp__stage."mp__3_ctid" AND (facts.day >= '2024-02-28')
  AND CASE WHEN mp__verdict = 1 THEN true END;
-- Insert the rows that were updated, and any new ones like them.
INSERT INTO facts ("id", "day", "amount")
SELECT CASE mp__verdict WHEN 1 THEN "mp__4_id" WHEN 2 THEN "mp__7_id" END,
  CASE mp__verdict WHEN 1 THEN "mp__5_day" WHEN 2 THEN "mp__8_day" END, "mp__6_amount"
FROM mp__stage
WHERE mp__verdict IN (1, 2);
RELEASE mergeproxy_staged;
-- Leave nothing behind.
DROP TABLE mp__stage;
-- Unless the transaction is the client's.
COMMIT;
