-- min-version: 10
-- IS DISTINCT FROM NULL needs no equality operator.
CREATE TABLE t (k int, j json, v int);
INSERT INTO t VALUES (1, '{}', 1), (2, NULL, 2);
MERGE INTO t USING (VALUES (1), (2)) s (k) ON t.k = s.k
WHEN MATCHED AND t.j IS DISTINCT FROM NULL THEN UPDATE SET v = 0;
SELECT * FROM t ORDER BY k;
