-- Source columns are evaluated as late on a view, and beside a function that is not marked STABLE.
-- script not on warehouses: it is about the PostgreSQL plan
CREATE TABLE t (k int PRIMARY KEY, n int, frozen boolean);
INSERT INTO t VALUES (1, 0, false), (2, 2, true), (3, 3, false);
CREATE VIEW through AS TABLE t;
CREATE TABLE feed (k int, op text, raw text);
INSERT INTO feed VALUES (1, 'U', '10'), (2, 'D', 'n/a'), (4, 'I', '40'), (5, 'D', 'n/a');
CREATE VIEW typed AS SELECT k, op, raw::int AS n FROM feed;
CREATE FUNCTION same(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
-- A condition, a CASE or RETURNING reads the column.
BEGIN;
MERGE INTO through t USING typed s ON t.k = s.k WHEN MATCHED AND s.op = 'D' THEN DELETE WHEN MATCHED AND s.n <> t.n THEN UPDATE SET n = s.n
WHEN NOT MATCHED AND s.op <> 'D' AND s.n > 0 THEN INSERT VALUES (s.k, s.n);
SELECT * FROM t;
ROLLBACK;
BEGIN;
MERGE INTO through t USING typed s ON t.k = s.k WHEN MATCHED THEN UPDATE SET n = CASE WHEN s.op <> 'D' THEN s.n ELSE t.n END
WHEN NOT MATCHED THEN INSERT VALUES (s.k, CASE op WHEN 'I' THEN n END);
SELECT * FROM t;
ROLLBACK;
BEGIN;
MERGE INTO through t USING typed s ON t.k = s.k WHEN MATCHED AND NOT t.frozen THEN UPDATE SET n = 1
WHEN NOT MATCHED AND s.op = 'I' THEN INSERT VALUES (s.k) RETURNING s.k, s.n;
SELECT * FROM t;
ROLLBACK;
BEGIN;
MERGE INTO through t USING typed s ON t.k = s.k WHEN MATCHED THEN DELETE RETURNING s.k, CASE WHEN s.op <> 'D' THEN s.n END;
SELECT * FROM t;
ROLLBACK;
BEGIN;
MERGE INTO t USING typed s ON t.k = s.k WHEN MATCHED THEN DELETE RETURNING s.k, CASE WHEN s.op <> 'D' THEN s.n END;
SELECT * FROM t;
ROLLBACK;
BEGIN;
MERGE INTO through t USING (SELECT *, raw::int AS n FROM feed) s ON t.k = s.k WHEN MATCHED THEN UPDATE SET n = CASE WHEN raw ~ '^[0-9]+$' THEN s.n END;
SELECT * FROM t;
ROLLBACK;
-- Only the target tells, and ON or a condition is volatile.
BEGIN;
MERGE INTO t USING typed s ON t.k = same(s.k) WHEN MATCHED AND t.frozen THEN DELETE WHEN MATCHED THEN UPDATE SET n = s.n
WHEN NOT MATCHED AND same(s.k) = 4 THEN INSERT VALUES (s.k, s.n);
SELECT * FROM t;
ROLLBACK;
BEGIN;
MERGE INTO t USING typed s ON t.k = same(s.k) WHEN NOT MATCHED AND s.k < 5 THEN INSERT VALUES (s.k, s.n);
SELECT * FROM t;
ROLLBACK;
BEGIN;
MERGE INTO through t USING typed s ON t.k = s.k WHEN MATCHED AND t.frozen THEN DELETE WHEN MATCHED AND same(t.k) > 0 THEN UPDATE SET n = s.n
WHEN NOT MATCHED AND s.k < 5 THEN INSERT VALUES (s.k, s.n);
SELECT * FROM t;
ROLLBACK;
-- The source is volatile, though not in its columns.
BEGIN;
MERGE INTO t USING (SELECT * FROM typed WHERE same(k) > 0) s ON t.k = s.k WHEN MATCHED AND s.op = 'D' THEN DELETE WHEN MATCHED THEN UPDATE SET n = s.n
WHEN NOT MATCHED AND s.op <> 'D' THEN INSERT VALUES (s.k, s.n);
SELECT * FROM t;
ROLLBACK;
-- A row that a trigger skips is paired again without asking a volatile ON.
CREATE FUNCTION spare() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER spare BEFORE UPDATE ON t FOR EACH ROW EXECUTE PROCEDURE spare();
BEGIN;
MERGE INTO t USING typed s ON t.k = same(s.k) WHEN MATCHED AND t.frozen THEN DELETE WHEN MATCHED THEN UPDATE SET n = s.n;
SELECT * FROM t;
ROLLBACK;
-- A whole row is passed by like any column.
BEGIN;
MERGE INTO t USING typed s ON t.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (s.k, CASE WHEN s.op <> 'D' THEN length(s::text) END);
SELECT * FROM t;
ROLLBACK;
-- A condition ends at a term that is NULL.
UPDATE feed SET op = NULL WHERE op = 'D';
MERGE INTO through t USING typed s ON t.k = s.k WHEN MATCHED AND s.op = 'U' AND s.n > 0 THEN DELETE
WHEN MATCHED AND s.op = 'X' THEN UPDATE SET n = s.n;
SELECT * FROM t;
