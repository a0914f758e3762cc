-- A star stands for columns, even where variables have their names.
-- script not on stand-ins: they run no functions or DO blocks
CREATE TABLE t (id int, n int, seen text);
INSERT INTO t VALUES (1, 0, '');
DO $$ #variable_conflict use_variable
DECLARE a int := 3; k int := 4; r record;
BEGIN
  MERGE INTO t USING (SELECT 1 AS k) g JOIN (SELECT 5 AS a) h ON true ON t.id = g.k WHEN MATCHED THEN UPDATE SET n = h.a RETURNING * INTO r;
  INSERT INTO t VALUES (2, 0, r::text);
  MERGE INTO t USING (SELECT 1 AS k, 6 AS a) s ON t.id = s.k WHEN MATCHED THEN UPDATE SET n = s.a + a RETURNING * INTO r;
  INSERT INTO t VALUES (3, 0, r::text);
END $$;
SELECT * FROM t;
