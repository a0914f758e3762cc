-- Setting a column to itself takes the right to update it.
CREATE TABLE t (k int, v int);
CREATE TABLE s (k int);
INSERT INTO t VALUES (1, 0), (2, 0);
INSERT INTO s VALUES (1), (2);
GRANT SELECT, DELETE ON t, s TO clerk;
SET ROLE clerk;
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED AND t.k = 1 THEN DELETE
WHEN MATCHED THEN UPDATE SET v = t.v;
RESET ROLE;
SELECT * FROM t;
