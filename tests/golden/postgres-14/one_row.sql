-- MERGE INTO t USING (SELECT CAST($1 AS int) AS k) s ON t.k = s.k
-- WHEN MATCHED THEN UPDATE SET v = $2
-- WHEN NOT MATCHED THEN INSERT (k, v) VALUES (s.k, $2);

WITH
-- Updates the rows of clause 1.
mp__update AS (
  UPDATE t
  SET v = ($2)
  FROM (SELECT CAST($1 AS int) AS k) s
  WHERE (t.k = s.k)
  RETURNING 1
),
-- Inserts the rows of clause 2.
mp__insert AS (
  INSERT INTO t (k, v)
  SELECT s.k, ($2)
  FROM (SELECT CAST($1 AS int) AS k) s
  WHERE CASE WHEN EXISTS (SELECT 1 FROM mp__update)
    OR EXISTS (SELECT FROM t WHERE (t.k = s.k) FOR NO KEY UPDATE)
    THEN false ELSE true END
  RETURNING 1
)
-- Fails if the target is no longer what this was written for. Else runs the writes.
SELECT *
FROM (
  SELECT 1, 1, 0, 0, 0 FROM mp__insert
  UNION ALL
  SELECT 1, 0, 1, 0, 0 FROM mp__update
) AS mp__written (merged, inserted, updated, deleted, skipped)
WHERE CAST(CASE WHEN (
  SELECT mp__c.relkind IN ('r', 'p')
    AND NOT (NOT mp__c.xmax = '0' AND pg_catalog.currtid2('pg_catalog.pg_class', mp__c.ctid) <> mp__c.ctid)
    AND NOT mp__c.relhassubclass AND NOT mp__c.relhasrules
      AND NOT pg_catalog.row_security_active(mp__c.oid) AND NOT mp__c.relhastriggers
  FROM pg_catalog.pg_class mp__c
  WHERE mp__c.oid = 't'::pg_catalog.regclass
) IS NOT TRUE
  THEN 'mergeproxy: the target of MERGE was altered after the statement was planned' END AS integer) IS NULL;
