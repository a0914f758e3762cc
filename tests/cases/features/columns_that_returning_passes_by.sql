-- RETURNING computes a column of the source only in the rows that get as far as it.
CREATE TABLE t (k int, n int);
INSERT INTO t VALUES (1, 0), (2, 0);
CREATE TABLE feed (k int, op varchar(1), spelt varchar(9), given int);
INSERT INTO feed VALUES (1, 'U', '10', NULL), (2, 'D', 'junk', 2), (4, 'U', '40', NULL), (5, NULL, 'junk', 5);
CREATE VIEW typed AS SELECT k, op, spelt::int AS n, given FROM feed;
BEGIN;
MERGE INTO t USING typed s ON t.k = s.k WHEN MATCHED THEN UPDATE SET n = 1 WHEN NOT MATCHED THEN INSERT VALUES (s.k, 1)
RETURNING s.k, CASE WHEN s.op = 'U' THEN s.n END AS n;
MERGE INTO t USING (SELECT k, given, spelt::int AS amount FROM feed) s ON t.k = s.k WHEN MATCHED AND t.k < 5 THEN DELETE
RETURNING t.k, coalesce(given, amount) AS amount;
ROLLBACK;
BEGIN;
MERGE INTO t USING typed s ON t.k = s.k WHEN MATCHED AND s.op = 'U' THEN UPDATE SET n = s.n WHEN MATCHED THEN DELETE
RETURNING t.k, t.n, CASE s.op WHEN 'D' THEN -1 ELSE s.n END AS amount;
ROLLBACK;
MERGE INTO t USING typed s ON t.k = s.k WHEN MATCHED THEN DO NOTHING RETURNING s.n;
-- A row that does get there fails.
MERGE INTO t USING typed s ON t.k = s.k WHEN MATCHED THEN DELETE RETURNING CASE WHEN s.op = 'D' THEN s.n END;
SELECT * FROM t;
