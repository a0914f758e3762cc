-- 21000 is raised only when two source rows would both change one target row.
CREATE TABLE t (k int, v int);
INSERT INTO t VALUES (1, 0), (2, 0), (2, 0);
CREATE TABLE s (k int, v int);
INSERT INTO s VALUES (1, 1), (1, 2), (3, 1), (3, 1), (NULL, 1), (NULL, 1), (2, 2);
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED AND s.v = 2 THEN UPDATE SET v = t.v + 1;
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED AND s.v = 1 THEN DO NOTHING WHEN MATCHED THEN UPDATE SET v = t.v + 10;
MERGE INTO t USING s ON t.k = s.k AND s.k <> 1 WHEN MATCHED THEN UPDATE SET v = t.v + 100 WHEN NOT MATCHED AND k <> 1 THEN INSERT VALUES (k, v);
MERGE INTO t USING s ON t.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (k, v);
SELECT * FROM t;
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = t.v;
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN DELETE;
-- The second source row is judged against the row as it was before the first changed it.
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED AND t.k = 1 AND t.v > 0 THEN UPDATE SET v = 0;
-- Source keys that differ can still be equal to one target key.
MERGE INTO t USING (VALUES (1.0), (1.00)) n (k) ON t.k = n.k WHEN MATCHED THEN DELETE;
MERGE INTO t USING (VALUES (1.1), (1.2)) n (k) ON t.k = n.k::int WHEN MATCHED THEN DELETE;
CREATE TABLE rough (k float8 PRIMARY KEY, v int);
INSERT INTO rough VALUES (9007199254740992, 0);
MERGE INTO rough USING (VALUES (9007199254740992), (9007199254740993)) n (k) ON rough.k = n.k
WHEN MATCHED THEN UPDATE SET v = v + 1 WHEN NOT MATCHED THEN INSERT VALUES (k, 0);
SELECT * FROM t;
SELECT v FROM rough;
