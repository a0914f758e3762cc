-- MERGE INTO t USING s ON t.k = s.k
-- WHEN MATCHED THEN UPDATE SET v = s.v
-- WHEN NOT MATCHED THEN INSERT (k, v) VALUES (s.k, s.v);

WITH
-- Joins source and target. A pair's verdict is the number of the clause that changes its row.
mp__join AS (
  SELECT s.*, t.tableoid AS mp__table, t.ctid AS mp__tid,
    CASE WHEN t.ctid IS NULL THEN 0
      ELSE 1 END AS mp__verdict
  FROM (SELECT s.k, s.v FROM s) AS s
  LEFT JOIN t ON (t.k = s.k)
),
-- Updates the rows of clause 1.
mp__update AS (
  UPDATE t
  SET v = s.v
  FROM mp__join AS s
  WHERE CASE WHEN mp__verdict = 1 THEN true END AND t.ctid = mp__tid
    AND CASE WHEN t.ctid = mp__tid AND t.tableoid = mp__table THEN true END AND (t.k = s.k)
  RETURNING mp__table, mp__tid
),
-- Runs those writes in order, and counts the changes planned and made.
mp__counts AS (
  SELECT pg_catalog.count(*) FILTER (WHERE mp__verdict > 0) AS mp__planned,
    0 AS mp__deleted, (SELECT pg_catalog.count(*) FROM mp__update) AS mp__updated
  FROM mp__join
),
-- Each row still to be changed, locked and judged again as it is now.
mp__retry AS (
  SELECT s.*, mp__locked.*
  FROM (
    SELECT *, pg_catalog.currtid2(mp__table::pg_catalog.regclass::pg_catalog.text, mp__tid) AS mp__latest
    FROM mp__join AS s
    WHERE (mp__verdict > 0)::integer = 1
      AND (SELECT mp__planned > mp__deleted + mp__updated FROM mp__counts)
      AND NOT (pg_catalog.concat(mp__table, mp__tid) IN (SELECT pg_catalog.unnest(ARRAY(
        SELECT pg_catalog.concat(mp__table, mp__tid)
        FROM (SELECT mp__table, mp__tid FROM mp__update) AS mp__written
      ))))
    OFFSET 0
  ) AS s
  LEFT JOIN LATERAL (
    SELECT t.ctid AS mp__now,
      CASE WHEN t.ctid = mp__tid THEN 0
        WHEN (t.k = s.k) THEN 1
        ELSE -1 END AS mp__redo
    FROM t
    WHERE t.tableoid = mp__table AND t.ctid = ANY (ARRAY[mp__tid, mp__latest])
    LIMIT 1
    FOR NO KEY UPDATE
  ) AS mp__locked ON true
  CROSS JOIN pg_catalog.unnest(ARRAY(SELECT 1)) AS mp__once
),
-- Fails if a row was hit twice or hidden by a policy. Maps old ctids to new ones.
mp__moved AS (
  SELECT mp__counts.*, mp__to_redo, mp__map
  FROM mp__counts, (
    SELECT pg_catalog.count(*) AS mp__retried, pg_catalog.count(mp__now) AS mp__locked,
      pg_catalog.count(*) FILTER (WHERE mp__latest <> mp__tid) AS mp__moved,
      pg_catalog.count(mp__now) FILTER (WHERE mp__latest <> mp__tid) AS mp__followed,
      pg_catalog.count(*) FILTER (WHERE mp__redo > 0) AS mp__to_redo,
      pg_catalog.count(DISTINCT pg_catalog.concat(mp__table, mp__tid)) FILTER (WHERE mp__redo > 0) AS mp__rows_to_redo,
      pg_catalog.jsonb_object(pg_catalog.array_agg(pg_catalog.concat(mp__table, mp__tid)) FILTER (WHERE mp__redo > 0),
        pg_catalog.array_agg(pg_catalog.concat(mp__now)) FILTER (WHERE mp__redo > 0)) AS mp__map
    FROM mp__retry
  ) AS mp__tally
  WHERE (CAST(CASE WHEN mp__planned > mp__deleted + mp__updated + mp__retried OR mp__to_redo > mp__rows_to_redo
    OR mp__moved > 0 AND mp__retried > mp__to_redo AND EXISTS (
      SELECT
      FROM mp__retry
      GROUP BY pg_catalog.concat(mp__table, mp__tid)
      HAVING pg_catalog.bool_or((mp__now IS NULL OR mp__redo = -1) IS TRUE) AND NOT pg_catalog.bool_and((mp__now IS NULL
        OR mp__redo = -1) IS TRUE)
    )
    THEN 'mergeproxy: MERGE command cannot affect row a second time'
    || COALESCE(' DETAIL ' || (
    SELECT 'Key (k)=(' || pg_catalog.left(pg_catalog.min(pg_catalog.concat_ws(', ', COALESCE((s.k)::pg_catalog.text, 'null'))), 500)
      || ') is matched by more than one source row.'
    FROM mp__join AS s
    WHERE mp__verdict <> 0
    GROUP BY mp__tid, mp__table
    HAVING pg_catalog.count(*) > 1
    LIMIT 1
  ), '') END AS integer) IS NULL
    AND CAST(CASE WHEN mp__moved > mp__followed
      THEN 'mergeproxy: target row violates row-level security policy (USING expression)' END AS integer) IS NULL) IS TRUE
),
-- Updates those of them that now fall to clause 1.
mp__redo_update AS (
  UPDATE t
  SET v = s.v
  FROM mp__retry AS s
  WHERE CASE WHEN mp__redo = 1 THEN true END AND NOT EXISTS (SELECT FROM mp__moved WHERE mp__map IS NULL)
    AND t.tableoid IN (mp__table, 0)
    AND COALESCE((SELECT mp__map FROM mp__moved) ->> pg_catalog.concat(t.tableoid, t.ctid),
      pg_catalog.concat(t.ctid)) = pg_catalog.concat(mp__now) AND (t.k = s.k)
  RETURNING mp__table, mp__tid
),
-- Runs the second writes, and counts the rows of both rounds.
mp__done AS (
  SELECT mp__deleted + mp__deleted_later AS mp__deleted, mp__updated + mp__updated_later AS mp__updated,
    0 AS mp__skipped
  FROM mp__moved, (
    SELECT 0 AS mp__deleted_later,
      (SELECT pg_catalog.count(*) FROM mp__redo_update) AS mp__updated_later
    OFFSET 0
  ) AS mp__redone
  WHERE CAST(CASE WHEN mp__to_redo > mp__deleted_later + mp__updated_later
    THEN 'mergeproxy: could not serialize access due to concurrent update' END AS integer) IS NULL
),
-- Inserts the rows of clause 2.
mp__insert AS (
  INSERT INTO t (k, v)
  SELECT s.k, s.v
  FROM mp__join AS s
  WHERE (mp__tid IS NULL OR mp__verdict > 0 AND EXISTS (SELECT 1 FROM mp__retry)
    AND (pg_catalog.concat(mp__table, mp__tid) IN (SELECT pg_catalog.unnest(ARRAY(
      SELECT pg_catalog.concat(mp__table, mp__tid)
      FROM mp__retry
      WHERE mp__now IS NULL OR mp__redo = -1
    ))))) AND (SELECT mp__updated FROM mp__done) >= 0
  RETURNING 1
)
-- Fails if the target is no longer what this was written for. Else runs the writes.
SELECT mp__inserted + mp__updated + mp__deleted + mp__skipped AS merged,
  mp__inserted AS inserted, mp__updated AS updated, mp__deleted AS deleted, mp__skipped AS skipped
FROM (
  SELECT (SELECT pg_catalog.count(*) FROM mp__insert) AS mp__inserted
  OFFSET 0
) AS mp__inserts,
LATERAL (SELECT * FROM mp__done WHERE mp__inserted >= 0 OFFSET 0) AS mp__changes
WHERE CAST(CASE WHEN (
  SELECT mp__c.relkind IN ('r', 'p')
    AND NOT (NOT mp__c.xmax = '0' AND pg_catalog.currtid2('pg_catalog.pg_class', mp__c.ctid) <> mp__c.ctid)
    AND NOT mp__c.relhassubclass AND NOT mp__c.relhasrules
      AND NOT pg_catalog.row_security_active(mp__c.oid) AND NOT mp__c.relhastriggers
  FROM pg_catalog.pg_class mp__c
  WHERE mp__c.oid = 't'::pg_catalog.regclass
) IS NOT TRUE
  OR EXISTS (
    SELECT 1
    FROM pg_catalog.pg_class mp__v
    WHERE mp__v.relname IN ('s') AND mp__v.relkind = 'v'
  )
  THEN 'mergeproxy: the target of MERGE was altered after the statement was planned' END AS integer) IS NULL;
