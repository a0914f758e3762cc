-- A column keeps its domain wherever a function or an operator could tell.
-- script not on redshift: no domains
CREATE DOMAIN label AS text NOT NULL;
CREATE FUNCTION kind(text) RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT 'plain'::text $$;
CREATE FUNCTION kind(label) RETURNS text LANGUAGE sql IMMUTABLE AS $$ SELECT 'label'::text $$;
CREATE FUNCTION alike(label, label) RETURNS bool LANGUAGE sql IMMUTABLE AS 'SELECT lower($1) = lower($2)';
CREATE OPERATOR = (LEFTARG = label, RIGHTARG = label, PROCEDURE = alike);
CREATE TABLE t (k int, n int, x text, title label DEFAULT 'new');
INSERT INTO t VALUES (1, 0, '', 'ONE'), (2, 0, '', 'two'), (9, 0, '', 'nine');
CREATE TABLE feed (k int, op text, raw text, title label);
INSERT INTO feed VALUES (1, 'U', '10', 'one'), (2, 'D', 'junk', 'two'), (4, 'U', '40', 'four'), (5, 'D', 'junk', 'five');
CREATE VIEW typed AS SELECT k, op, raw::int AS n, title FROM feed;
-- Beside a column that can fail.
BEGIN;
MERGE INTO t USING typed s ON t.k = s.k
WHEN MATCHED AND s.op = 'U' THEN UPDATE SET n = s.n, x = pg_typeof(s.title)::text || (t.title = s.title)::text
WHEN NOT MATCHED AND s.op = 'U' THEN INSERT VALUES (s.k, s.n, kind(s.title));
SELECT * FROM t;
ROLLBACK;
BEGIN;
-- not on greenplum-cluster: it computes a WITH query whole
WITH s AS (SELECT k, op, raw::int AS n, title FROM feed)
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED AND s.op = 'U' THEN UPDATE SET x = s.n::text || kind(s.title);
SELECT * FROM t;
ROLLBACK;
-- Where the two sides never meet.
BEGIN;
MERGE INTO t USING typed s ON false
WHEN NOT MATCHED AND s.op = 'U' THEN INSERT VALUES (s.k, s.n, kind(s.title))
WHEN NOT MATCHED BY SOURCE AND kind(t.title) = 'label' THEN UPDATE SET x = kind(t.title);
SELECT * FROM t;
ROLLBACK;
BEGIN;
MERGE INTO t USING feed s ON false
WHEN NOT MATCHED AND kind(s.title) = 'label' THEN INSERT VALUES (s.k, 0, kind(s.title))
WHEN NOT MATCHED BY SOURCE THEN UPDATE SET x = kind(title)
RETURNING t.k, s.title, kind(s.title);
SELECT * FROM t;
ROLLBACK;
-- In RETURNING, also for the rows in which it is NULL.
BEGIN;
MERGE INTO t USING typed s ON t.k = s.k
WHEN MATCHED AND s.op = 'D' THEN DELETE WHEN MATCHED THEN UPDATE SET title = s.title
WHEN NOT MATCHED THEN INSERT (k) VALUES (s.k)
RETURNING t.k, kind(t.title), kind(old.title), kind(new.title), old.title, new.title, kind(s.title),
          CASE WHEN s.op = 'U' THEN kind(s.title) || s.n::text END;
ROLLBACK;
BEGIN;
MERGE INTO t USING feed s ON t.k = s.k WHEN NOT MATCHED BY SOURCE THEN DELETE RETURNING t.k, s.title;
ROLLBACK;
BEGIN;
MERGE INTO t USING typed s ON t.k = s.k WHEN MATCHED THEN DELETE
RETURNING t.k, CASE WHEN s.op = 'U' THEN kind(s.title) END;
ROLLBACK;
