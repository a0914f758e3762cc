-- MERGE INTO facts USING loaded l ON false
-- WHEN NOT MATCHED THEN INSERT VALUES (l.id, l.day, l.amount)
-- WHEN NOT MATCHED BY SOURCE AND facts.day = '2024-02-28' THEN DELETE;

-- Keep the server from compiling the next statement.
SELECT pg_catalog.set_config('mergeproxy.jit', pg_catalog.current_setting('jit'), true), pg_catalog.set_config('jit', 'off', true);
WITH
-- The source, read once.
mp__source AS (SELECT l.id, l.day, l.amount FROM loaded l),
-- Deletes the rows of clause 2.
mp__delete AS (
  DELETE FROM facts
  WHERE true AND (facts.day = '2024-02-28')
  RETURNING NULL::bigint AS mp__id, 2 AS mp__verdict
),
-- The changes that were made.
mp__written AS (SELECT mp__id, mp__verdict FROM mp__delete),
-- Fails if a row was hit twice or wrongly passed over, and counts the changes.
mp__done AS (
  SELECT (SELECT pg_catalog.count(*) FROM mp__delete) AS mp__deleted, 0 AS mp__updated,
    0 AS mp__skipped
),
-- Inserts the rows of clause 1.
mp__insert AS (
  INSERT INTO facts
  SELECT l.id, l.day, l.amount
  FROM (SELECT l.* FROM mp__source AS l OFFSET 0) AS l
  WHERE (SELECT mp__updated FROM mp__done) >= 0
  RETURNING 1
)
-- Fails if the target is no longer what this was written for. Else runs the writes.
SELECT CASE WHEN mp__inserted + mp__updated + mp__deleted + mp__skipped >= 0 AND pg_catalog.set_config('jit', COALESCE(NULLIF(pg_catalog.current_setting('mergeproxy.jit', true), ''),
  pg_catalog.current_setting('jit')), true) <> '' THEN mp__inserted + mp__updated + mp__deleted + mp__skipped END AS merged,
  mp__inserted AS inserted, mp__updated AS updated, mp__deleted AS deleted, mp__skipped AS skipped
FROM (
  SELECT (SELECT pg_catalog.count(*) FROM mp__insert) AS mp__inserted
  OFFSET 0
) AS mp__inserts,
LATERAL (SELECT * FROM mp__done WHERE mp__inserted >= 0 OFFSET 0) AS mp__changes
WHERE CAST(CASE WHEN (
  SELECT mp__c.relkind IN ('r', 'p')
    AND NOT (NOT mp__c.xmax = '0' AND pg_catalog.currtid2('pg_catalog.pg_class', mp__c.ctid) <> mp__c.ctid)
    AND NOT mp__c.relhasrules AND NOT pg_catalog.row_security_active(mp__c.oid)
      AND NOT mp__c.relhastriggers
  FROM pg_catalog.pg_class mp__c
  WHERE mp__c.oid = 'facts'::pg_catalog.regclass
) IS NOT TRUE
  THEN 'mergeproxy: the target of MERGE was altered after the statement was planned' END AS integer) IS NULL;
