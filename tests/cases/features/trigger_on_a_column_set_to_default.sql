-- min-version: 12
-- A trigger on UPDATE OF a column fires for every updated row if any clause sets that column.
-- script not on warehouses: it is about the PostgreSQL plan
CREATE TABLE t (k int, v int DEFAULT 7, twice int GENERATED ALWAYS AS (k * 2) STORED, id int GENERATED ALWAYS AS IDENTITY, note text);
INSERT INTO t (k, v) VALUES (1, 0), (2, 0);
CREATE TABLE fired (name text, k int);
CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO fired VALUES (TG_NAME, NEW.k); RETURN NULL; END';
CREATE TRIGGER of_v AFTER UPDATE OF v ON t FOR EACH ROW EXECUTE PROCEDURE watch();
CREATE TRIGGER of_twice AFTER UPDATE OF twice ON t FOR EACH ROW EXECUTE PROCEDURE watch();
MERGE INTO t USING (SELECT 1 AS k) s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = DEFAULT, twice = DEFAULT, id = DEFAULT
WHEN NOT MATCHED BY SOURCE THEN UPDATE SET note = 'missing';
SELECT * FROM t;
SELECT * FROM fired;
