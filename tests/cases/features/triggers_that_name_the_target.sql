-- The warehouse plan refuses a trigger that would see a MERGE half done, and no other.
-- script not on redshift, greenplum-cluster: roles, and triggers that write
CREATE SCHEMA audit;
CREATE TABLE orders (id int, v int);
CREATE TABLE audit.orders (id int, v int);
CREATE TABLE s (id int, v int);
INSERT INTO orders VALUES (1, 1), (2, 2);
INSERT INTO s VALUES (1, 10), (3, 30);
CREATE FUNCTION twice(int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT $1 * 2';
CREATE FUNCTION never() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'never'; END $$;
CREATE TRIGGER no_truncate BEFORE TRUNCATE ON orders EXECUTE PROCEDURE never();
CREATE TRIGGER no_delete BEFORE DELETE ON orders FOR EACH ROW EXECUTE PROCEDURE never();
CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  -- Keeps each row from orders.
  IF NEW.v < 0 THEN RAISE 'cannot update orders with a negative value'; END IF;
  INSERT INTO audit.orders VALUES (NEW.id, NEW.v);
  RETURN NULL;
END $$;
CREATE TRIGGER watch AFTER INSERT OR UPDATE ON orders FOR EACH ROW EXECUTE PROCEDURE watch();
MERGE INTO orders t USING s ON t.id = s.id
WHEN MATCHED THEN UPDATE SET v = twice(s.v) WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.v)
RETURNING t.*;
SELECT * FROM audit.orders;

CREATE OR REPLACE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN INSERT INTO audit.orders SELECT 0, count(*) FROM (SELECT 1) one, public.orders; RETURN NULL; END $$;
BEGIN;
-- refused on warehouses: the trigger reads the target between two writes
MERGE INTO orders t USING s ON t.id = s.id * 3
WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT VALUES (s.id * 3, s.v);
ROLLBACK;

CREATE OR REPLACE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN EXECUTE format('INSERT INTO audit.orders SELECT 0, count(*) FROM %I', TG_TABLE_NAME); RETURN NULL; END $$;
BEGIN;
-- refused on warehouses: the trigger reads the target between two writes
MERGE INTO orders t USING s ON t.id = s.id * 3
WHEN MATCHED THEN UPDATE SET v = s.v WHEN NOT MATCHED THEN INSERT VALUES (s.id * 3, s.v);
ROLLBACK;

-- Nor does the test of a user's rights evaluate a default that the MERGE does not use.
CREATE FUNCTION secret() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN 7; END';
REVOKE ALL ON FUNCTION secret() FROM PUBLIC;
CREATE TABLE narrow (id int DEFAULT secret(), v int);
GRANT SELECT, DELETE, INSERT (id, v) ON narrow TO clerk;
GRANT SELECT ON s TO clerk;
SET ROLE clerk;
MERGE INTO narrow t USING s ON t.id = s.id
WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.v);
SELECT * FROM narrow;
