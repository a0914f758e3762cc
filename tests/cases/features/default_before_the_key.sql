-- A column that is set to its default comes before the key, and one with no order comes after it.
CREATE TABLE t (n int DEFAULT 7, id int PRIMARY KEY, doc json);
INSERT INTO t VALUES (1, 1, '1'), (2, 2, '2');
MERGE INTO t USING (VALUES (2), (3), (1)) s (id) ON t.id = s.id
WHEN MATCHED THEN UPDATE SET n = DEFAULT
WHEN NOT MATCHED THEN INSERT (id, doc) VALUES (s.id, '3');
SELECT * FROM t ORDER BY id;
