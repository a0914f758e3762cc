-- Variables and bare names do not make a routine evaluate the columns that a row does not need.
-- script not on warehouses: it is about the PostgreSQL plan
CREATE TABLE t (k int, total int);
INSERT INTO t VALUES (1, 0), (2, 0);
CREATE TABLE feed (k int, op text, raw text);
INSERT INTO feed VALUES (1, 'U', '10'), (2, 'D', 'n/a'), (3, 'I', '30'), (4, 'D', 'n/a');
CREATE VIEW typed AS SELECT k, op, raw::int AS n FROM feed;
CREATE FUNCTION load(gone text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  MERGE INTO t USING typed s ON t.k = s.k
  WHEN MATCHED THEN UPDATE SET total = CASE WHEN op <> gone THEN total + n END
  WHEN NOT MATCHED AND op <> gone THEN INSERT VALUES (k, n);
END $$;
SELECT load('D');
SELECT * FROM t;
-- The routine outlasts a new column of the view.
CREATE OR REPLACE VIEW typed AS SELECT k, op, raw::int AS n, raw FROM feed;
SELECT load('D');
SELECT * FROM t;
-- A variable may have the name of a column that is always written with its table.
CREATE FUNCTION reload(n int, k int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  MERGE INTO t USING typed s ON t.k = s.k + 10 WHEN MATCHED AND s.op = 'D' THEN DELETE
  WHEN NOT MATCHED AND s.op <> 'D' THEN INSERT VALUES (s.k + 10, s.n);
END $$;
SELECT reload(98, 99);
DO $$ #variable_conflict use_variable
DECLARE n int := 5; k int := 6; op text := 'D';
BEGIN
  MERGE INTO t USING typed s ON t.k = s.k + 20 WHEN MATCHED AND s.op = 'D' THEN DELETE
  WHEN NOT MATCHED AND s.op <> 'D' THEN INSERT VALUES (s.k + 20, s.n + n);
  MERGE INTO t USING (SELECT f.k, f.op, f.raw::int AS n FROM feed f) s ON t.k = s.k + 20
  WHEN MATCHED THEN UPDATE SET total = CASE WHEN s.op <> op THEN s.n + t.total END
  WHEN NOT MATCHED THEN INSERT VALUES (s.k + k, CASE WHEN s.op <> op THEN s.n END);
END $$;
SELECT * FROM t;
-- Nor does a join or a star in the source.
CREATE TABLE kinds (op text, weight int);
INSERT INTO kinds VALUES ('U', 1), ('D', 2), ('I', 3);
CREATE FUNCTION weigh(gone text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  MERGE INTO t USING typed s JOIN kinds USING (op) ON t.k = s.k WHEN MATCHED AND op <> gone THEN UPDATE SET total = n * weight;
  MERGE INTO t USING (SELECT * FROM typed) s ON t.k = s.k WHEN MATCHED AND op <> gone THEN UPDATE SET total = total + n;
  MERGE INTO t USING (SELECT f.*, raw::int AS n FROM feed f) s ON t.k = s.k WHEN MATCHED AND op <> gone THEN UPDATE SET total = total + n;
END $$;
SELECT weigh('D');
ALTER TABLE kinds ADD note text;
SELECT weigh('D');
SELECT * FROM t;
