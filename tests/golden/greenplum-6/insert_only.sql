-- MERGE INTO t USING s ON t.k = s.k
-- WHEN NOT MATCHED THEN INSERT (k, v) VALUES (s.k, s.v);

-- Unless the client is in a transaction already.
BEGIN;
-- Keep other writers out.
LOCK TABLE t IN EXCLUSIVE MODE;
-- Fail if the tables have changed. Then convert the script again.
SELECT CAST(CASE WHEN (
  SELECT mp__c.relkind IN ('r', 'p') AND NOT false
    AND NOT mp__c.relkind = 'p' AND NOT mp__c.relhassubclass AND NOT mp__c.relhasrules
      AND NOT mp__c.relhastriggers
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
-- Insert the rows that the target lacks.
INSERT INTO t ("k", "v")
SELECT s.k, s.v
FROM s
WHERE EXISTS (SELECT 1 FROM pg_catalog.pg_am)
  AND NOT EXISTS (SELECT 1 FROM t WHERE (t.k = s.k));
-- Unless the transaction is the client's.
COMMIT;
