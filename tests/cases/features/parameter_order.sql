-- An untyped parameter takes its type from its first use, in the order that the client wrote.
CREATE TABLE t (id int, v int, d date, n numeric(8,2));
INSERT INTO t VALUES (1, 10), (2, 20);
PREPARE insert_first AS MERGE INTO t USING (SELECT $1::int AS id) s ON t.id = s.id
WHEN NOT MATCHED THEN INSERT (id, n) VALUES (s.id, $2)
WHEN MATCHED THEN UPDATE SET n = t.v * $2;
EXECUTE insert_first(7, 1.5);
EXECUTE insert_first(1, 1.5);
MERGE INTO t USING (VALUES (1), (2)) s (id) ON t.id = s.id
WHEN MATCHED AND t.id = 1 THEN UPDATE SET n = $1
WHEN MATCHED AND t.v * $1 > 0 THEN DELETE \bind 0.4 \g
MERGE INTO t USING (VALUES (1), (8)) s (id) ON t.id = s.id
WHEN NOT MATCHED THEN INSERT VALUES (s.id, 0, $1)
WHEN MATCHED THEN UPDATE SET d = $1 + 1 \bind 2024-01-31 \g
SELECT * FROM t;
