-- A trigger on UPDATE OF a column fires for the rows of every UPDATE clause, whatever the rights.
-- script not on warehouses: they need rights to the whole table
CREATE TABLE t (k int, v int, secret int, note text);
INSERT INTO t VALUES (1, 0, 0), (2, 0, 0);
CREATE TABLE fired (name text, k int);
CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS 'BEGIN INSERT INTO fired VALUES (TG_NAME, NEW.k); RETURN NULL; END';
CREATE TRIGGER of_v AFTER UPDATE OF v ON t FOR EACH ROW EXECUTE PROCEDURE watch();
GRANT SELECT (k, v), UPDATE (v, secret, note) ON t TO clerk;
SET ROLE clerk;
MERGE INTO t USING (VALUES (1), (2)) s (k) ON t.k = s.k WHEN MATCHED AND s.k = 1 THEN UPDATE SET v = 1, secret = 1
WHEN MATCHED THEN UPDATE SET note = 'other';
RESET ROLE;
SELECT * FROM fired;
CREATE TRIGGER of_secret AFTER UPDATE OF secret ON t FOR EACH ROW EXECUTE PROCEDURE watch();
SET ROLE clerk;
MERGE INTO t USING (VALUES (1), (2)) s (k) ON t.k = s.k WHEN MATCHED AND s.k = 1 THEN UPDATE SET v = 2, secret = 2
WHEN MATCHED THEN UPDATE SET secret = 3;
-- refused on 9.5, 14, 16-always: the column cannot be read, and so cannot be set to itself
MERGE INTO t USING (VALUES (1), (2)) s (k) ON t.k = s.k WHEN MATCHED AND s.k = 1 THEN UPDATE SET secret = 4
WHEN MATCHED THEN UPDATE SET note = 'last';
RESET ROLE;
SELECT * FROM fired;
SELECT * FROM t;
