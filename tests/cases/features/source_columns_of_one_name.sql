-- A star stands for the source's columns even if some share a name.
-- script not on redshift: it refuses, for want of a way to read a column by its position
CREATE TABLE t (a int, b int, c int);
INSERT INTO t VALUES (1, 0, 0);
CREATE TABLE s (k int, v int);
INSERT INTO s VALUES (1, 10), (2, 20);
MERGE INTO t USING (SELECT k, v + 1, v + 2 FROM s) x ON t.a = x.k WHEN NOT MATCHED THEN INSERT VALUES (x.*);
MERGE INTO t USING (SELECT s.k + 1 AS id, * FROM s JOIN s AS other ON other.k <> s.k) x ON t.a = id
WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (id) RETURNING *;
MERGE INTO t USING (SELECT k, v, -v AS v FROM s) x ON t.a = x.k WHEN MATCHED THEN UPDATE SET b = 1
WHEN NOT MATCHED THEN INSERT VALUES (x.*) RETURNING t.b, x.*;
MERGE INTO t USING (SELECT k, v, -v AS v FROM s) x ON t.a = x.k WHEN MATCHED THEN UPDATE SET b = x.v RETURNING x.*;
SELECT * FROM t;
-- In a join, a relation's own star tells them apart too.
CREATE TABLE pairs (k int, a int, b text);
MERGE INTO pairs USING (SELECT 0 AS a) g JOIN (SELECT 1 AS k, 2 AS a, 'three'::text AS a) s ON g.a = 0 ON pairs.k = s.k
WHEN NOT MATCHED THEN INSERT VALUES (s.*);
MERGE INTO pairs USING (SELECT 0 AS a) g JOIN (SELECT 1 AS k, 4 AS a, 'five'::text AS a) s ON g.a = 0 ON pairs.k = s.k
WHEN MATCHED THEN UPDATE SET a = pairs.a + 1 RETURNING g.*, s.*;
SELECT * FROM pairs;
