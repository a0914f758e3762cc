-- MERGE INTO t AS old_rows USING (SELECT k, v + 1 AS v, gone FROM s) AS changes ON old_rows.k = changes.k
-- WHEN MATCHED AND changes.gone THEN DELETE
-- WHEN MATCHED AND old_rows.v IS DISTINCT FROM changes.v THEN UPDATE SET v = changes.v
-- WHEN NOT MATCHED AND NOT changes.gone THEN INSERT (k, v) VALUES (changes.k, changes.v)
-- WHEN NOT MATCHED BY SOURCE THEN UPDATE SET note = 'missing';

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
SELECT old_rows."k" AS "mp__1_k", old_rows."k" AS "mp__2_k", old_rows."v" AS "mp__3_v",
  old_rows."note" AS "mp__4_note", old_rows."k" AS "mp__5_k", old_rows."v" AS "mp__6_v",
  old_rows."note" AS "mp__7_note", 0 AS mp__verdict
FROM t AS old_rows
WHERE 1 = 0
DISTRIBUTED RANDOMLY;
-- Keep the stage if a step fails, or Greenplum may report its loss instead of the error.
SAVEPOINT mergeproxy_staged;
-- Decide each row's fate and new values, before anything is written.
INSERT INTO mp__stage
SELECT "old_rows.k", CASE WHEN mp__verdict IN (2, 4) THEN "old_rows.k" END,
  CASE WHEN mp__verdict IN (2, 3) THEN "changes.v" END,
  CASE WHEN mp__verdict = 2 THEN "old_rows.note" END,
  CASE WHEN mp__verdict = 3 THEN "changes.k" END,
  CASE WHEN mp__verdict = 4 THEN "old_rows.v" END, ('missing'), mp__verdict
FROM (
  -- The verdict is the number of the clause that acts: 0 for none, -2 for no change.
  SELECT CASE WHEN CASE mp__match WHEN 0 THEN CASE WHEN ("changes.gone") THEN 1
    WHEN ("old_rows.v" IS DISTINCT FROM "changes.v") THEN 2 ELSE 0 END
    WHEN 1 THEN CASE WHEN (NOT "changes.gone") THEN 3 ELSE 0 END WHEN 2 THEN 4 ELSE 0 END = 3 THEN "changes.k" END AS "changes.k",
    CASE WHEN CASE mp__match WHEN 0 THEN CASE WHEN ("changes.gone") THEN 1
      WHEN ("old_rows.v" IS DISTINCT FROM "changes.v") THEN 2 ELSE 0 END
      WHEN 1 THEN CASE WHEN (NOT "changes.gone") THEN 3 ELSE 0 END WHEN 2 THEN 4 ELSE 0 END IN (2, 3) THEN "changes.v" ELSE mp__null_1 END AS "changes.v",
    "old_rows.v", "old_rows.k", "old_rows.note",
    CASE mp__match WHEN 0 THEN CASE WHEN ("changes.gone") THEN 1
      WHEN ("old_rows.v" IS DISTINCT FROM "changes.v") THEN 2 ELSE 0 END
      WHEN 1 THEN CASE WHEN (NOT "changes.gone") THEN 3 ELSE 0 END WHEN 2 THEN 4 ELSE 0 END AS mp__verdict
  FROM (
    -- Pair the rows. A match of 0 has both, 1 no target, 2 no source.
    SELECT CASE WHEN mp__source_row IS NULL THEN 2 WHEN old_rows."k" IS NULL THEN 1 ELSE 0 END AS mp__match,
      mp__s."changes.k", mp__s."changes.gone", mp__s."changes.v", old_rows.v AS "old_rows.v",
      old_rows."k" AS "old_rows.k", old_rows."note" AS "old_rows.note"
    FROM (
      SELECT *, 1 AS mp__source_row
      FROM (
        SELECT changes.k AS "changes.k", changes.gone AS "changes.gone",
          changes.v AS "changes.v"
        FROM (SELECT k, v + 1 AS v, gone FROM s) AS changes
      ) AS mp__s
      OFFSET 0
    ) AS mp__s
    FULL JOIN t AS old_rows ON ((old_rows.k = "changes.k"))
  ) AS mp__pairs
  LEFT JOIN (
    -- Has no rows. Gives a NULL of each column's own type.
    SELECT mp__s."changes.v" AS mp__null_1
    FROM (
      SELECT changes.k AS "changes.k", changes.gone AS "changes.gone", changes.v AS "changes.v"
      FROM (SELECT k, v + 1 AS v, gone FROM s) AS changes
    ) AS mp__s
    WHERE 1 = 0
    OFFSET 0
  ) AS mp__nulls ON 1 = 0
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
  SELECT pg_catalog.count(CASE WHEN mp__verdict = 3 THEN 1 END) AS mp__inserted,
    pg_catalog.count(CASE WHEN mp__verdict IN (2, 4) THEN 1 END) AS mp__updated,
    pg_catalog.count(CASE WHEN mp__verdict = 1 THEN 1 END) AS mp__deleted, 0 AS mp__skipped
  FROM mp__stage
) AS mp__totals,
  (
    SELECT pg_catalog.min(mp__key) AS mp__suspect, COALESCE(pg_catalog.sum(mp__more), 0) AS mp__surplus
    FROM (
      SELECT ' DETAIL Key (k)=(' || COALESCE(CAST("mp__1_k" AS text), 'null') || ') is matched by more than one source row.' AS mp__key, pg_catalog.count(*) - 1 AS mp__more
      FROM mp__stage
      WHERE mp__verdict IN (1, 2, 4)
      GROUP BY "mp__1_k"
      HAVING pg_catalog.count(*) > 1
    ) AS mp__keys
  ) AS mp__repeats
WHERE EXISTS (SELECT 1 FROM pg_catalog.pg_am);
-- Delete the rows that go, and those that are to be inserted anew.
DELETE FROM t
USING mp__stage
WHERE t."k" = mp__stage."mp__1_k" AND mp__verdict IN (1, 2, 4);
-- Insert the rows that were updated, and any new ones like them.
INSERT INTO t ("k", "v", "note")
SELECT "mp__1_k", CASE mp__verdict WHEN 2 THEN "mp__3_v" WHEN 4 THEN "mp__6_v" END,
  CASE mp__verdict WHEN 2 THEN "mp__4_note" WHEN 4 THEN "mp__7_note" END
FROM mp__stage
WHERE mp__verdict IN (2, 4);
-- Insert the new rows.
INSERT INTO t ("k", "v")
SELECT "mp__5_k", "mp__3_v" FROM mp__stage WHERE mp__verdict = 3;
RELEASE mergeproxy_staged;
-- Leave nothing behind.
DROP TABLE mp__stage;
-- Unless the transaction is the client's.
COMMIT;
