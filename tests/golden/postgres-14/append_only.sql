-- MERGE INTO versioned t USING s ON t.k = s.k
-- WHEN MATCHED AND s.gone THEN DELETE
-- WHEN MATCHED THEN UPDATE SET v = s.v, note = NULL
-- WHEN NOT MATCHED THEN INSERT (k, v) VALUES (s.k, s.v);

-- Unless the client is in a transaction already.
BEGIN;
-- Keep other writers out.
SELECT pg_catalog.pg_advisory_xact_lock(1836085351, 'versioned_log'::pg_catalog.regclass::pg_catalog.oid::integer)
WHERE CAST(CASE WHEN pg_catalog.current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
  THEN 'mergeproxy: MERGE into an append-only view needs READ COMMITTED isolation' END AS integer) IS NULL;
-- Fail if the tables have changed. Then convert the script again.
SELECT CAST(CASE WHEN (
  SELECT mp__is_current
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
    WHERE mp__c.oid = 'versioned'::pg_catalog.regclass
    OFFSET 0
  ) AS mp__c
) IS NOT TRUE
  OR (
    SELECT mp__c.relkind IN ('r', 'p')
      AND NOT (NOT mp__c.xmax = '0' AND pg_catalog.currtid2('pg_catalog.pg_class', mp__c.ctid) <> mp__c.ctid)
      AND NOT mp__c.relkind = 'p' AND NOT mp__c.relhassubclass
        AND NOT pg_catalog.row_security_active(mp__c.oid) AND NOT mp__c.relhastriggers
      AND pg_catalog.md5(ARRAY(
        SELECT ROW(mp__a.attname, pg_catalog.format_type(mp__a.atttypid, mp__a.atttypmod), CASE WHEN mp__a.attgenerated = '' THEN pg_catalog.pg_get_expr(mp__d.adbin, 0) ELSE 'generated' END)
        FROM pg_catalog.pg_attribute mp__a LEFT JOIN pg_catalog.pg_attrdef mp__d ON mp__d.adrelid = mp__a.attrelid AND mp__d.adnum = mp__a.attnum
        WHERE mp__a.attrelid = mp__c.oid AND mp__a.attnum > 0 AND NOT mp__a.attisdropped
        ORDER BY mp__a.attnum
      )::pg_catalog.text) = '2d647c46ecdf750519ae924e7abbb457'
        AND NOT EXISTS (
          SELECT 1
          FROM pg_catalog.pg_attribute mp__a
          WHERE mp__a.attrelid = mp__c.oid AND (NOT mp__a.xmax = '0' AND pg_catalog.currtid2('pg_catalog.pg_attribute', mp__a.ctid) <> mp__a.ctid)
        )
    FROM pg_catalog.pg_class mp__c
    WHERE mp__c.oid = 'versioned_log'::pg_catalog.regclass
  ) IS NOT TRUE
  OR EXISTS (
    SELECT 1 FROM pg_catalog.pg_operator mp__o WHERE mp__o.oid >= 16384 AND CASE WHEN mp__o.oprname = ANY ('{=,<>,<,<=,>,>=}')
      THEN (SELECT mp__p.provolatile = 'v' FROM pg_catalog.pg_proc mp__p WHERE mp__p.oid = mp__o.oprcode) END
  )
  THEN 'the tables of this MERGE have changed' ELSE '0' END AS integer) AS outdated;
-- Make an empty stage, in the target's own types.
CREATE TEMP TABLE mp__stage AS
SELECT t."k" AS "mp__1_k", t."k" AS "mp__2_k", t."v" AS "mp__3_v", t."note" AS "mp__4_note",
  t."v" AS "mp__5_v", t."note" AS "mp__6_note", t."k" AS "mp__7_k", t."note" AS "mp__8_note",
  0 AS mp__verdict
FROM versioned AS t
WHERE 1 = 0;
-- Decide each row's fate and new values, before anything is written.
INSERT INTO mp__stage
SELECT "t.k", CASE WHEN mp__verdict IN (1, 2) THEN "t.k" END,
  CASE WHEN mp__verdict = 1 THEN "t.v" END, CASE WHEN mp__verdict = 1 THEN "t.note" END,
  CASE WHEN mp__verdict IN (2, 3) THEN "s.v" END, (NULL),
  CASE WHEN mp__verdict = 3 THEN "s.k" END, NULL, mp__verdict
FROM (
  -- The verdict is the number of the clause that acts: 0 for none, -2 for no change.
  SELECT *,
    CASE mp__match WHEN 0 THEN CASE WHEN ("s.gone") THEN 1 ELSE 2 END WHEN 1 THEN 3 ELSE 0 END AS mp__verdict
  FROM (
    -- Pair the rows. A match of 0 has both, 1 no target, 2 no source.
    SELECT CASE WHEN mp__source_row IS NULL THEN 2 WHEN t."k" IS NULL THEN 1 ELSE 0 END AS mp__match,
      mp__s."s.k", mp__s."s.gone", mp__s."s.v", t."k" AS "t.k", t."v" AS "t.v",
      t."note" AS "t.note"
    FROM (
      SELECT *, 1 AS mp__source_row
      FROM (
        SELECT s.k AS "s.k", s.gone AS "s.gone", s.v AS "s.v"
        FROM s
      ) AS mp__s
    ) AS mp__s
    FULL JOIN versioned AS t ON ((t.k = "s.k"))
  ) AS mp__pairs
  OFFSET 0
) AS mp__judged
WHERE mp__verdict <> 0;
-- Count the rows, and fail if one is hit twice.
SELECT (mp__inserted + mp__updated + mp__deleted + mp__skipped)
  * 1 / CAST(CASE WHEN mp__suspect IS NOT NULL
    THEN 'mergeproxy: MERGE command cannot affect row a second time' || mp__suspect
    ELSE '1' END AS integer),
  mp__inserted, mp__updated, mp__deleted, mp__skipped
FROM (
  SELECT pg_catalog.count(CASE WHEN mp__verdict = 3 THEN 1 END) AS mp__inserted,
    pg_catalog.count(CASE WHEN mp__verdict = 2 THEN 1 END) AS mp__updated,
    pg_catalog.count(CASE WHEN mp__verdict = 1 THEN 1 END) AS mp__deleted, 0 AS mp__skipped
  FROM mp__stage
) AS mp__totals,
  (
    SELECT pg_catalog.min(mp__key) AS mp__suspect, COALESCE(pg_catalog.sum(mp__more), 0) AS mp__surplus
    FROM (
      SELECT ' DETAIL Key (k)=(' || COALESCE(CAST("mp__1_k" AS text), 'null') || ') is matched by more than one source row.' AS mp__key, pg_catalog.count(*) - 1 AS mp__more
      FROM mp__stage
      WHERE mp__verdict IN (1, 2)
      GROUP BY "mp__1_k"
      HAVING pg_catalog.count(*) > 1
    ) AS mp__keys
  ) AS mp__repeats;
-- Divide by zero on a NULL key.
SELECT 1 / CASE WHEN pg_catalog.count(*) > 0 THEN 0 ELSE 1 END
FROM (
  SELECT 1 AS mp__fault
  FROM mp__stage
  WHERE mp__verdict IN (2, 3) AND (CASE mp__verdict WHEN 2 THEN "mp__2_k" WHEN 3 THEN "mp__7_k" END IS NULL)
) AS mp__faults;
-- Divide by zero if a key would have two rows.
SELECT 1 / CASE WHEN pg_catalog.count(*) > 0 THEN 0 ELSE 1 END
FROM (
  SELECT 1 AS mp__fault
  FROM (
    SELECT 1 AS mp__holders, CASE mp__verdict WHEN 2 THEN "mp__2_k" WHEN 3 THEN "mp__7_k" END AS mp__key_0
    FROM mp__stage
    WHERE mp__verdict IN (2, 3)
    UNION ALL
    SELECT 1, t."k" FROM versioned AS t
    UNION ALL
    SELECT -1, "mp__1_k"
    FROM mp__stage
    WHERE mp__verdict IN (1, 2)
  ) AS mp__keys
  GROUP BY mp__key_0
  HAVING pg_catalog.sum(mp__holders) > 1
) AS mp__faults;
-- Add the new versions, and tombstones for the keys given up.
INSERT INTO versioned_log ("k", "v", "note", "mergeproxy_version", "mergeproxy_deleted")
SELECT CASE mp__verdict WHEN 2 THEN "mp__2_k" WHEN 3 THEN "mp__7_k" END, "mp__5_v",
  CASE mp__verdict WHEN 2 THEN "mp__6_note" WHEN 3 THEN "mp__8_note" END, mp__newest + 2, false
FROM mp__stage, (
  SELECT COALESCE(pg_catalog.max(mergeproxy_version), 0) AS mp__newest
  FROM versioned_log
) AS mp__log
WHERE mp__verdict IN (2, 3)
UNION ALL
SELECT "mp__2_k", "mp__3_v", "mp__4_note", mp__newest + 1, true
FROM mp__stage, (
  SELECT COALESCE(pg_catalog.max(mergeproxy_version), 0) AS mp__newest
  FROM versioned_log
) AS mp__log
WHERE mp__verdict = 1 AND (mp__verdict = 1 OR "mp__1_k" <> "mp__2_k");
-- Leave nothing behind.
DROP TABLE mp__stage;
-- Unless the transaction is the client's.
COMMIT;
