-- WITH queries serve the source and every subquery, run once, and may write.
CREATE TABLE t (k int, v int);
CREATE TABLE queue (k int, v int);
CREATE TABLE journal (note text);
INSERT INTO t VALUES (1, 0), (2, 0);
INSERT INTO queue VALUES (2, 20), (3, 30);
WITH a AS (SELECT * FROM queue), b (total) AS (SELECT sum(v) FROM a)
MERGE INTO t USING a ON t.k = a.k AND EXISTS (SELECT FROM b)
WHEN MATCHED AND a.v < (TABLE b) THEN UPDATE SET v = (TABLE b)
WHEN NOT MATCHED THEN INSERT VALUES (k, (SELECT total + 1 FROM b));
SELECT * FROM t;
WITH t AS (SELECT 1 AS k, 7 AS v) MERGE INTO t USING t s ON t.k = s.k
WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = (SELECT count(*) FROM t);
SELECT * FROM t;
-- refused on warehouses: a WITH that writes
WITH taken AS (DELETE FROM queue RETURNING *), unread AS (INSERT INTO journal VALUES ('ran'))
MERGE INTO t USING taken ON t.k = taken.k WHEN MATCHED THEN UPDATE SET v = taken.v WHEN NOT MATCHED THEN INSERT VALUES (k, v);
-- refused on warehouses: a WITH that writes
WITH unread AS (INSERT INTO journal VALUES ('ran again'))
MERGE INTO t USING queue ON false WHEN MATCHED THEN DO NOTHING;
SELECT * FROM t;
SELECT * FROM queue;
SELECT * FROM journal;
-- not on redshift: no recursive WITH in a subquery
MERGE INTO t USING (WITH RECURSIVE n (k) AS (SELECT 3 UNION ALL SELECT k + 1 FROM n WHERE k < 5) TABLE n) s ON t.k = s.k
WHEN NOT MATCHED THEN INSERT VALUES (k);
WITH RECURSIVE n (k) AS (SELECT 1) MERGE INTO t USING n ON t.k = n.k WHEN MATCHED THEN DELETE;
WITH a AS (SELECT 1), a AS (SELECT 2) MERGE INTO t USING a ON true WHEN MATCHED THEN DELETE;
-- worded otherwise on warehouses: a WITH that writes
WITH a AS (DELETE FROM journal) MERGE INTO t USING a ON true WHEN MATCHED THEN DELETE;
SELECT * FROM t;
