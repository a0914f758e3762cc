-- MERGE INTO visible t USING s ON t.k = s.k
-- WHEN MATCHED AND s.gone THEN DELETE
-- WHEN MATCHED THEN UPDATE SET v = s.v
-- WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.v);

-- Keep the server from compiling the next statement.
SELECT pg_catalog.set_config('mergeproxy.jit', pg_catalog.current_setting('jit'), true), pg_catalog.set_config('jit', 'off', true);
WITH
-- The source, read once.
mp__source AS (
  SELECT s.k, s.gone, s.v, pg_catalog.row_number() OVER () AS mp__id
  FROM s
),
-- The matches. A verdict is the number of the clause that should change the row.
mp__join AS (
  SELECT mp__id, CASE WHEN (s.gone) THEN 1 ELSE 2 END AS mp__verdict
  FROM mp__source AS s JOIN visible AS t ON (t.k = s.k)
),
-- Deletes the rows of clause 1.
mp__delete AS (
  DELETE FROM visible AS t
  USING mp__source AS s
  WHERE (t.k = s.k)
    AND CASE WHEN (t.k = s.k) THEN CASE WHEN (s.gone) THEN 1 ELSE 2 END = 1 END
  RETURNING mp__id AS mp__id, 1 AS mp__verdict
),
-- Updates the rows of clause 2.
mp__update AS (
  UPDATE visible AS t
  SET v = s.v
  FROM mp__source AS s
  WHERE (t.k = s.k)
    AND CASE WHEN (t.k = s.k) THEN CASE WHEN (s.gone) THEN 1 ELSE 2 END = 2 END
    AND (SELECT pg_catalog.count(*) FROM mp__delete) >= 0
  RETURNING mp__id AS mp__id, 2 AS mp__verdict
),
-- The changes that were made.
mp__written AS (
  SELECT mp__id, mp__verdict FROM mp__delete
  UNION ALL
  SELECT mp__id, mp__verdict FROM mp__update
),
-- The changes that were planned and not made, if any.
mp__missed AS (
  SELECT mp__id, mp__verdict FROM mp__join WHERE mp__verdict > 0 AND (SELECT pg_catalog.count(*) FROM mp__join WHERE mp__verdict > 0) > (SELECT pg_catalog.count(mp__id) FROM mp__written)
  EXCEPT ALL SELECT mp__id, mp__verdict FROM mp__written WHERE (SELECT pg_catalog.count(*) FROM mp__join WHERE mp__verdict > 0) > (SELECT pg_catalog.count(mp__id) FROM mp__written)
),
-- Has a row if there is none.
mp__none_missed AS (SELECT WHERE NOT EXISTS (SELECT 1 FROM mp__missed)),
-- Their source rows.
mp__suspects AS (
  SELECT *
  FROM mp__source
  WHERE (mp__id IN (SELECT pg_catalog.unnest(ARRAY(SELECT mp__id FROM mp__missed)))) IS TRUE
  OFFSET 0
),
-- The unchanged rows that still match those, judged as they are now.
mp__retry AS (
  SELECT s.*, CASE WHEN (s.gone) THEN 1 ELSE 2 END AS mp__verdict
  FROM mp__suspects AS s JOIN visible AS t ON (t.k = s.k)
  WHERE NOT EXISTS (SELECT 1 FROM mp__none_missed)
  FOR NO KEY UPDATE OF t
),
-- The matches that another transaction has taken away.
mp__gone AS (SELECT mp__id FROM mp__missed EXCEPT ALL SELECT mp__id FROM mp__retry),
-- Those that it has made another clause's.
mp__strayed AS (
  SELECT mp__id, mp__verdict FROM mp__retry WHERE mp__verdict > 0
  EXCEPT ALL SELECT mp__id, mp__verdict FROM mp__missed
),
-- The source rows of those.
mp__redo AS (
  SELECT *
  FROM mp__retry
  WHERE (mp__id IN (SELECT pg_catalog.unnest(ARRAY(SELECT mp__id FROM mp__strayed)))) IS TRUE
  OFFSET 0
),
-- Deletes those of them that now fall to clause 1.
mp__redo_delete AS (
  DELETE FROM visible AS t
  USING mp__redo AS s
  WHERE (t.k = s.k) AND mp__verdict = 1 AND NOT EXISTS (SELECT 1 FROM mp__none_missed)
  RETURNING mp__id, mp__verdict
),
-- Updates those of them that now fall to clause 2.
mp__redo_update AS (
  UPDATE visible AS t
  SET v = s.v
  FROM mp__redo AS s
  WHERE (t.k = s.k) AND mp__verdict = 2 AND NOT EXISTS (SELECT 1 FROM mp__none_missed)
    AND (SELECT pg_catalog.count(*) FROM mp__redo_delete) >= 0
  RETURNING mp__id, mp__verdict
),
-- Fails if a row was hit twice or wrongly passed over, and counts the changes.
mp__done AS (
  SELECT (SELECT pg_catalog.count(*) FROM mp__delete)
    + (SELECT pg_catalog.count(*) FROM mp__redo_delete) AS mp__deleted,
    (SELECT pg_catalog.count(*) FROM mp__update)
      + (SELECT pg_catalog.count(*) FROM mp__redo_update) AS mp__updated, 0 AS mp__skipped
  WHERE (CAST(CASE WHEN (SELECT pg_catalog.count(*) FROM mp__join WHERE mp__verdict > 0) > (SELECT pg_catalog.count(mp__id) FROM mp__written)
    AND (SELECT pg_catalog.count(*) FROM mp__join WHERE mp__verdict > 0) > (
      SELECT pg_catalog.count(*)
      FROM visible AS t
      WHERE EXISTS (
        SELECT 1
        FROM mp__source AS s
        WHERE (t.k = s.k)
          AND CASE WHEN (t.k = s.k) THEN CASE WHEN (s.gone) THEN 1 ELSE 2 END > 0 END
      )
    )
    THEN 'mergeproxy: MERGE command cannot affect row a second time'
    || COALESCE(' DETAIL ' || (
    SELECT 'Key (k)=(' || pg_catalog.left(pg_catalog.min(pg_catalog.concat_ws(', ', COALESCE((s.k)::pg_catalog.text, 'null'))), 500)
      || ') is matched by more than one source row.'
    FROM mp__source AS s, visible AS t
    WHERE (t.k = s.k)
      AND CASE WHEN (t.k = s.k) THEN CASE WHEN (s.gone) THEN 1 ELSE 2 END > 0 END
    GROUP BY ROW(t.*)::pg_catalog.text
    HAVING pg_catalog.min(mp__id) < pg_catalog.max(mp__id)
    LIMIT 1
  ), '') END AS integer) IS NULL
    AND CAST(CASE WHEN EXISTS (
      SELECT
      FROM mp__join
      WHERE EXISTS (SELECT 1 FROM mp__strayed)
        AND (mp__id IN (SELECT pg_catalog.unnest(ARRAY(SELECT mp__id FROM mp__strayed)))) IS TRUE
      GROUP BY mp__id
      HAVING pg_catalog.count(*) > 1
    )
      OR pg_catalog.left(pg_catalog.current_setting('transaction_isolation'), 4) <> 'read'
        AND EXISTS (SELECT 1 FROM mp__gone)
      OR EXISTS (
        SELECT 1
        FROM mp__join
        WHERE EXISTS (SELECT 1 FROM mp__gone) AND mp__verdict = 0
          AND (mp__id IN (SELECT pg_catalog.unnest(ARRAY(SELECT mp__id FROM mp__gone)))) IS TRUE
      )
      THEN 'mergeproxy: could not serialize access due to concurrent update' END AS integer) IS NULL) IS TRUE
),
-- Inserts the rows of clause 3.
mp__insert AS (
  INSERT INTO visible
  SELECT s.k, s.v
  FROM (
    SELECT * FROM mp__source WHERE NOT (mp__id IN (SELECT pg_catalog.unnest(ARRAY(SELECT mp__id FROM mp__join)))) IS TRUE
    UNION ALL
    SELECT s.*
    FROM mp__suspects AS s FULL JOIN mp__gone ON mp__gone.mp__id = s.mp__id
    WHERE EXISTS (SELECT 1 FROM mp__gone) AND CASE WHEN mp__gone.mp__id IS NOT NULL THEN true END
    OFFSET 0
  ) AS s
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
  SELECT mp__is_current
    AND NOT EXISTS (SELECT 1 FROM pg_catalog.pg_rewrite mp__r WHERE mp__r.ev_type <> '1' AND mp__r.ev_enabled <> 'D' AND mp__r.ev_class = ANY (mp__c.mp__reached))
      AND NOT (pg_catalog.row_security_active(mp__c.oid) OR EXISTS (SELECT 1 FROM pg_catalog.pg_class mp__b WHERE mp__b.relrowsecurity AND mp__b.oid <> mp__c.oid AND mp__b.oid = ANY (mp__c.mp__reached)))
      AND NOT (SELECT pg_catalog.bool_or((pg_catalog.strpos(mp__r.ev_action::pg_catalog.text, ':waitPolicy 1') > 0 OR EXISTS (SELECT 1 FROM pg_catalog.pg_proc mp__p
        WHERE mp__p.provolatile = 'v' AND mp__p.oid = ANY (ARRAY(
          SELECT (pg_catalog.regexp_matches(mp__r.ev_action::pg_catalog.text, 'funcid ([0-9]+)', 'g'))[1]::pg_catalog.oid))))) FROM pg_catalog.pg_rewrite mp__r WHERE mp__r.ev_class = ANY (mp__c.mp__reached)) IS TRUE
      AND NOT EXISTS (
        SELECT 1
        FROM pg_catalog.pg_trigger mp__g
        WHERE mp__g.tgrelid = ANY (mp__c.mp__reached) AND (mp__g.tgtype & 1 = 0
          OR mp__g.tgtype & 3 = 3 AND mp__g.tgtype & 24 > 0
          OR mp__g.tgrelid = mp__c.oid AND mp__g.tgtype & 68 = 68
          OR mp__g.tgrelid = mp__c.oid AND mp__g.tgtype & 80 = 80
          OR mp__g.tgrelid = mp__c.oid AND mp__g.tgtype & 72 = 72)
      )
        AND NOT EXISTS (SELECT 1 FROM pg_catalog.pg_class mp__b WHERE mp__b.relhassubclass AND mp__b.oid = ANY (mp__c.mp__reached))
  FROM (
    SELECT mp__c.oid, mp__c.relkind, mp__c.relowner, mp__c.relhasrules, mp__c.relhassubclass,
      mp__c.relhastriggers,
      mp__c.relkind = 'v'
        AND NOT (NOT mp__c.xmax = '0' AND pg_catalog.currtid2('pg_catalog.pg_class', mp__c.ctid) <> mp__c.ctid) AS mp__is_current,
      ARRAY(WITH RECURSIVE mp__below (mp__oid) AS (
        SELECT mp__c.oid
        UNION
        SELECT pg_catalog.unnest(ARRAY(
          SELECT mp__d.refobjid
          FROM pg_catalog.pg_rewrite mp__w JOIN pg_catalog.pg_depend mp__d ON mp__d.classid = mp__w.tableoid AND mp__d.objid = mp__w.oid
          WHERE mp__w.ev_class = mp__below.mp__oid AND mp__w.ev_type = '1' AND mp__c.relkind = 'v'
            AND mp__d.refclassid = mp__c.tableoid
        )) FROM mp__below
      ) TABLE mp__below) AS mp__reached
    FROM pg_catalog.pg_class mp__c
    WHERE mp__c.oid = 'visible'::pg_catalog.regclass
    OFFSET 0
  ) AS mp__c
) IS NOT TRUE
  OR EXISTS (
    SELECT 1
    FROM pg_catalog.pg_class mp__v
    WHERE mp__v.relname IN ('s') AND mp__v.relkind = 'v'
  )
  OR EXISTS (
    SELECT 1 FROM pg_catalog.pg_operator mp__o WHERE mp__o.oid >= 16384 AND CASE WHEN mp__o.oprname = ANY ('{=,<>,<,<=,>,>=}')
      THEN (SELECT mp__p.provolatile = 'v' FROM pg_catalog.pg_proc mp__p WHERE mp__p.oid = mp__o.oprcode) END
  )
  THEN 'mergeproxy: the target of MERGE was altered after the statement was planned' END AS integer) IS NULL;
