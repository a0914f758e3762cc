-- A source column is not evaluated where a CASE, a COALESCE, an AND or an OR passes it by.
-- script not on redshift: it promises no order of evaluation
CREATE TABLE t (k int, n int, gone boolean, op text);
INSERT INTO t VALUES (1, 0, false, ''), (2, 2, false, ''), (3, NULL, true, '');
CREATE TABLE feed (k int, op text, raw text, kept int);
INSERT INTO feed VALUES (1, 'U', '10', NULL), (2, 'D', 'n/a', 7), (4, 'I', '40', NULL), (5, 'D', 'n/a', 8);
CREATE VIEW typed AS SELECT k, op, raw::int AS n, kept, op AS kind FROM feed;
BEGIN;
MERGE INTO t USING typed s ON t.k = s.k
WHEN MATCHED THEN UPDATE SET n = CASE WHEN s.op <> 'D' THEN s.n END, gone = s.op = 'D'
WHEN NOT MATCHED THEN INSERT VALUES (s.k, CASE WHEN s.op <> 'D' THEN s.n END, s.op = 'D');
SELECT * FROM t;
ROLLBACK;
BEGIN;
MERGE INTO t USING (SELECT k, op, raw::int AS n, kept FROM feed) s ON t.k = s.k
WHEN MATCHED THEN UPDATE SET n = CASE s.op WHEN 'D' THEN t.n WHEN 'X' THEN 0 ELSE t.n + s.n END
WHEN NOT MATCHED THEN INSERT VALUES (k, CASE WHEN op = 'D' THEN 0 WHEN n > 20 THEN 20 ELSE n END, op = 'D' OR n < 0);
SELECT * FROM t;
MERGE INTO t USING typed s ON t.k = s.k WHEN MATCHED THEN UPDATE SET n = abs(COALESCE(s.kept, s.n)), gone = kind <> 'D' AND s.n > 0;
SELECT * FROM t;
ROLLBACK;
BEGIN;
MERGE INTO t USING typed s ON t.k = s.k WHEN NOT MATCHED THEN INSERT (k, n) VALUES (s.k, COALESCE(kept, n));
SELECT * FROM t;
ROLLBACK;
-- The test may read the target, or fail for the rows of other clauses.
BEGIN;
MERGE INTO t USING typed s ON t.k = s.k WHEN MATCHED THEN UPDATE SET n = CASE WHEN t.n = 0 THEN s.n ELSE -1 END
WHEN NOT MATCHED AND s.op = 'I' THEN INSERT (k, n) VALUES (s.k, CASE WHEN 10 / (s.k - 5) < 0 THEN s.n END);
SELECT * FROM t;
ROLLBACK;
-- A row that does get to the column still fails, and a NULL test passes no later arm by.
MERGE INTO t USING typed s ON t.k = s.k WHEN MATCHED THEN UPDATE SET n = CASE WHEN s.op <> 'U' THEN s.n END;
MERGE INTO t USING typed s ON t.k = s.k WHEN MATCHED THEN UPDATE SET n = CASE WHEN s.op = 'U' THEN s.n END + s.n;
BEGIN;
MERGE INTO t USING typed s ON t.k = s.k WHEN MATCHED THEN UPDATE SET n = CASE WHEN s.kept > 0 THEN 0 ELSE s.n END, gone = s.kept < 0 AND s.n < 0;
SELECT * FROM t;
ROLLBACK;
-- A parameter may be the test.
PREPARE load AS MERGE INTO t USING typed s ON t.k = s.k WHEN MATCHED THEN UPDATE SET n = CASE WHEN s.op <> $1 THEN COALESCE($2, s.n) END;
BEGIN;
EXECUTE load('D', NULL);
SELECT * FROM t;
ROLLBACK;
-- A condition ends at a term that is NULL.
UPDATE feed SET op = NULL WHERE op = 'D';
BEGIN;
MERGE INTO t USING feed s ON t.k = s.k WHEN MATCHED AND s.op = 'U' AND s.raw::int > 0 THEN DELETE;
MERGE INTO t USING feed s ON t.k = s.k WHEN MATCHED AND s.op = 'U' AND s.raw::int > 0 THEN UPDATE SET n = 1
WHEN NOT MATCHED AND s.op = 'I' AND s.raw::int > 0 THEN INSERT (k) VALUES (s.k);
MERGE INTO t USING typed s ON t.k = s.k WHEN MATCHED AND s.op = 'I' AND s.n > 0 THEN UPDATE SET n = s.n
WHEN NOT MATCHED AND s.op = 'U' AND s.n > 0 THEN INSERT (k) VALUES (s.k);
MERGE INTO t USING (SELECT 2 AS k, NULL::text AS op) s ON t.k = s.k WHEN MATCHED AND s.op = 'U' AND 1 / (t.k - 2) > 0 THEN DELETE;
SELECT * FROM t;
ROLLBACK;
-- Nothing is joined, and the target is replaced.
BEGIN;
MERGE INTO t USING typed s ON false WHEN NOT MATCHED BY SOURCE THEN DELETE WHEN NOT MATCHED AND s.op IS NOT NULL THEN INSERT (k, n) VALUES (s.k, s.n);
SELECT * FROM t;
MERGE INTO t USING typed s ON false WHEN NOT MATCHED BY SOURCE AND t.k = 1 THEN DELETE WHEN NOT MATCHED BY SOURCE THEN UPDATE SET gone = true
WHEN NOT MATCHED AND 10 / s.k IN (2, 10) AND s.k <> 5 AND s.n > 0 THEN INSERT (k, n) VALUES (s.k, s.n);
SELECT * FROM t;
ROLLBACK;
-- The test may call the common built-in functions.
MERGE INTO t USING (SELECT *, raw::int AS n FROM feed) s ON t.k = s.k WHEN MATCHED THEN UPDATE SET n = CASE WHEN length(raw) = 2 THEN s.n END
WHEN NOT MATCHED THEN INSERT (k, n) VALUES (s.k, CASE WHEN translate(raw, '0123456789', '') = '' THEN s.n END);
SELECT * FROM t;
-- CASE takes rows to be equal even if they hold a NULL.
MERGE INTO t USING (SELECT k, op, kept + 1 AS n FROM feed) s ON t.k = s.k
WHEN MATCHED THEN UPDATE SET n = CASE ROW(s.k, s.op) WHEN ROW(2, NULL::text) THEN s.n ELSE 5 END;
SELECT * FROM t;
