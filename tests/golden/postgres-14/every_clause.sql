-- MERGE INTO t AS old_rows USING (SELECT k, v + 1 AS v, gone FROM s) AS changes ON old_rows.k = changes.k
-- WHEN MATCHED AND changes.gone THEN DELETE
-- WHEN MATCHED AND old_rows.v IS DISTINCT FROM changes.v THEN UPDATE SET v = changes.v
-- WHEN NOT MATCHED AND NOT changes.gone THEN INSERT (k, v) VALUES (changes.k, changes.v)
-- WHEN NOT MATCHED BY SOURCE THEN UPDATE SET note = 'missing';

-- Keep the server from compiling the next statement.
SELECT pg_catalog.set_config('mergeproxy.jit', pg_catalog.current_setting('jit'), true), pg_catalog.set_config('jit', 'off', true);
WITH
-- Joins source and target. A pair's verdict is the number of the clause that changes its row.
mp__join AS (
  SELECT *
  FROM (
    SELECT changes.*, old_rows.tableoid AS mp__table, old_rows.ctid AS mp__tid,
      CASE WHEN old_rows.ctid IS NULL THEN 0 WHEN mp__has_source IS NULL THEN 4
        ELSE CASE WHEN (changes.gone) THEN 1
        WHEN (old_rows.v IS DISTINCT FROM changes.v) THEN 2 ELSE 0 END END AS mp__verdict
    FROM (
      SELECT changes.k, changes.gone, changes.v, true AS mp__has_source
      FROM (SELECT k, v + 1 AS v, gone FROM s) AS changes
    ) AS changes
    FULL JOIN t AS old_rows ON (old_rows.k = changes.k)
    OFFSET 0
  ) AS mp__all
  WHERE mp__verdict <> 0 OR mp__tid IS NULL
),
-- The ctids of the rows to delete.
mp__doomed AS (
  SELECT ARRAY(SELECT mp__tid FROM mp__join WHERE mp__verdict = 1 ORDER BY 1) AS mp__tids
),
-- Deletes the rows of clause 1.
mp__delete AS (
  DELETE FROM t AS old_rows
  WHERE old_rows.ctid = ANY ((SELECT mp__tids FROM mp__doomed)::pg_catalog.tid[])
    AND ((SELECT mp__tids FROM mp__doomed)[pg_catalog.width_bucket(old_rows.ctid, (SELECT mp__tids FROM mp__doomed))] = old_rows.ctid) IS TRUE
  RETURNING old_rows.tableoid AS mp__table, old_rows.ctid AS mp__tid
),
-- Updates the rows of clause 2.
mp__update_2 AS (
  UPDATE t AS old_rows
  SET v = changes.v, "note" = old_rows."note"
  FROM mp__join AS changes
  WHERE mp__verdict = 2 AND old_rows.ctid = mp__tid
    AND CASE WHEN old_rows.ctid = mp__tid AND old_rows.tableoid = mp__table THEN true END
    AND (SELECT pg_catalog.count(*) FROM mp__delete) >= 0
  RETURNING mp__table, mp__tid
),
-- Updates the rows of clause 4.
mp__update_4 AS (
  UPDATE t AS old_rows
  SET note = ('missing'), "v" = old_rows."v"
  FROM (SELECT mp__table, mp__tid, mp__verdict FROM mp__join) AS mp__rows
  WHERE mp__verdict = 4 AND old_rows.ctid = mp__tid
    AND CASE WHEN old_rows.ctid = mp__tid AND old_rows.tableoid = mp__table THEN true END
    AND (SELECT pg_catalog.count(*) FROM mp__delete) >= 0
  RETURNING mp__table, mp__tid
),
-- Runs those writes in order, and counts the changes planned and made.
mp__counts AS (
  SELECT pg_catalog.count(*) FILTER (WHERE mp__verdict > 0) AS mp__planned,
    (SELECT pg_catalog.count(*) FROM mp__delete) AS mp__deleted,
      (SELECT pg_catalog.count(*) FROM mp__update_2)
        + (SELECT pg_catalog.count(*) FROM mp__update_4) AS mp__updated
  FROM mp__join
),
-- Each row still to be changed, locked and judged again as it is now.
mp__retry AS (
  SELECT changes.*, mp__locked.*
  FROM (
    SELECT *, pg_catalog.currtid2(mp__table::pg_catalog.regclass::pg_catalog.text, mp__tid) AS mp__latest
    FROM mp__join AS changes
    WHERE (mp__verdict > 0)::integer = 1
      AND (SELECT mp__planned > mp__deleted + mp__updated FROM mp__counts)
      AND NOT (pg_catalog.concat(mp__table, mp__tid) IN (SELECT pg_catalog.unnest(ARRAY(
        SELECT pg_catalog.concat(mp__table, mp__tid)
        FROM (
          SELECT mp__table, mp__tid FROM mp__delete
          UNION ALL
          SELECT mp__table, mp__tid FROM mp__update_2
          UNION ALL
          SELECT mp__table, mp__tid FROM mp__update_4
        ) AS mp__written
      ))))
    OFFSET 0
  ) AS changes
  LEFT JOIN LATERAL (
    SELECT old_rows.ctid AS mp__now,
      CASE WHEN old_rows.ctid = mp__tid THEN 0
        WHEN mp__has_source AND (old_rows.k = changes.k) THEN CASE WHEN (changes.gone) THEN 1
        WHEN (old_rows.v IS DISTINCT FROM changes.v) THEN 2 ELSE 0 END
        ELSE 4 END AS mp__redo
    FROM t AS old_rows
    WHERE old_rows.tableoid = mp__table AND old_rows.ctid = ANY (ARRAY[mp__tid, mp__latest])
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
      HAVING pg_catalog.bool_or((mp__now IS NULL OR mp__redo = -1 OR mp__redo = 4) IS TRUE) AND NOT pg_catalog.bool_and((mp__now IS NULL
        OR mp__redo = -1 OR mp__redo = 4) IS TRUE)
    )
    THEN 'mergeproxy: MERGE command cannot affect row a second time'
    || COALESCE(' DETAIL ' || (
    SELECT 'Key (k)=(' || pg_catalog.left(pg_catalog.min(pg_catalog.concat_ws(', ', COALESCE((changes.k)::pg_catalog.text, 'null'))), 500)
      || ') is matched by more than one source row.'
    FROM mp__join AS changes
    WHERE mp__verdict <> 0
    GROUP BY mp__tid, mp__table
    HAVING pg_catalog.count(*) > 1
    LIMIT 1
  ), '') END AS integer) IS NULL
    AND CAST(CASE WHEN mp__moved > mp__followed
      THEN 'mergeproxy: target row violates row-level security policy (USING expression)' END AS integer) IS NULL) IS TRUE
),
-- Deletes those of them that now fall to clause 1.
mp__redo_delete AS (
  DELETE FROM t AS old_rows
  USING mp__retry AS changes
  WHERE CASE WHEN mp__redo = 1 THEN true END AND NOT EXISTS (SELECT FROM mp__moved WHERE mp__map IS NULL)
    AND old_rows.tableoid IN (mp__table, 0)
    AND COALESCE((SELECT mp__map FROM mp__moved) ->> pg_catalog.concat(old_rows.tableoid, old_rows.ctid),
      pg_catalog.concat(old_rows.ctid)) = pg_catalog.concat(mp__now) AND (old_rows.k = changes.k)
  RETURNING mp__table, mp__tid
),
-- Updates those of them that now fall to clause 2.
mp__redo_update_2 AS (
  UPDATE t AS old_rows
  SET v = changes.v, "note" = old_rows."note"
  FROM mp__retry AS changes
  WHERE CASE WHEN mp__redo = 2 THEN true END AND NOT EXISTS (SELECT FROM mp__moved WHERE mp__map IS NULL)
    AND old_rows.tableoid IN (mp__table, 0)
    AND COALESCE((SELECT mp__map FROM mp__moved) ->> pg_catalog.concat(old_rows.tableoid, old_rows.ctid),
      pg_catalog.concat(old_rows.ctid)) = pg_catalog.concat(mp__now) AND (old_rows.k = changes.k)
    AND (SELECT pg_catalog.count(*) FROM mp__redo_delete) >= 0
  RETURNING mp__table, mp__tid
),
-- Updates those of them that now fall to clause 4.
mp__redo_update_4 AS (
  UPDATE t AS old_rows
  SET note = ('missing'), "v" = old_rows."v"
  FROM (SELECT mp__table, mp__tid, mp__now, mp__redo FROM mp__retry) AS mp__rows
  WHERE CASE WHEN mp__redo = 4 THEN true END AND NOT EXISTS (SELECT FROM mp__moved WHERE mp__map IS NULL)
    AND old_rows.tableoid IN (mp__table, 0)
    AND COALESCE((SELECT mp__map FROM mp__moved) ->> pg_catalog.concat(old_rows.tableoid, old_rows.ctid),
      pg_catalog.concat(old_rows.ctid)) = pg_catalog.concat(mp__now)
    AND (SELECT pg_catalog.count(*) FROM mp__redo_delete) >= 0
  RETURNING mp__table, mp__tid
),
-- Runs the second writes, and counts the rows of both rounds.
mp__done AS (
  SELECT mp__deleted + mp__deleted_later AS mp__deleted, mp__updated + mp__updated_later AS mp__updated,
    0 AS mp__skipped
  FROM mp__moved, (
    SELECT (SELECT pg_catalog.count(*) FROM mp__redo_delete) AS mp__deleted_later,
      (SELECT pg_catalog.count(*) FROM mp__redo_update_2)
        + (SELECT pg_catalog.count(*) FROM mp__redo_update_4) AS mp__updated_later
    OFFSET 0
  ) AS mp__redone
  WHERE CAST(CASE WHEN mp__to_redo > mp__deleted_later + mp__updated_later
    THEN 'mergeproxy: could not serialize access due to concurrent update' END AS integer) IS NULL
),
-- The source rows that match nothing, each with the clause that takes it.
mp__new AS (
  SELECT changes.*, CASE WHEN (NOT changes.gone) THEN 3 ELSE 0 END AS mp__clause
  FROM mp__join AS changes
  WHERE (mp__tid IS NULL OR mp__has_source AND mp__verdict > 0 AND EXISTS (SELECT 1 FROM mp__retry)
    AND (pg_catalog.concat(mp__table, mp__tid) IN (SELECT pg_catalog.unnest(ARRAY(
      SELECT pg_catalog.concat(mp__table, mp__tid)
      FROM mp__retry
      WHERE mp__now IS NULL OR mp__redo = -1 OR mp__redo = 4
    )))))
  OFFSET 0
),
-- Inserts the rows of clause 3.
mp__insert AS (
  INSERT INTO t (k, v)
  SELECT changes.k, changes.v
  FROM mp__new AS changes
  WHERE mp__clause = 3 AND (SELECT mp__updated FROM mp__done) >= 0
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
    AND NOT mp__c.relhassubclass AND NOT mp__c.relhasrules
      AND NOT pg_catalog.row_security_active(mp__c.oid) AND NOT mp__c.relhastriggers
  FROM pg_catalog.pg_class mp__c
  WHERE mp__c.oid = 't'::pg_catalog.regclass
) IS NOT TRUE
  THEN 'mergeproxy: the target of MERGE was altered after the statement was planned' END AS integer) IS NULL;
