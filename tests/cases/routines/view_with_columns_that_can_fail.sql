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
