-- A value sees what a BEFORE trigger has set.
-- script not on redshift, greenplum-cluster: no statement triggers
CREATE TABLE t (k int, v text, batch text DEFAULT current_setting('my.batch'));
CREATE TABLE s (k int);
SET my.batch = 'none';
INSERT INTO t VALUES (1, ''), (2, '');
INSERT INTO s VALUES (1), (2), (3);
CREATE VIEW labelled AS SELECT k, current_setting('my.batch') AS batch FROM s;
CREATE FUNCTION batch() RETURNS text LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN current_setting('my.batch'); END $$;
CREATE FUNCTION open_batch() RETURNS void LANGUAGE plpgsql AS $$ BEGIN SET LOCAL my.batch = 'open'; END $$;
CREATE FUNCTION opens() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN SET LOCAL my.batch = 'open'; RETURN NEW; END $$;
CREATE FUNCTION has_it_opened() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM open_batch(); RETURN NEW; END $$;
CREATE TRIGGER g BEFORE UPDATE ON t EXECUTE PROCEDURE opens();
-- refused on warehouses: values are computed first
MERGE INTO t USING labelled s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = s.batch;
SELECT * FROM t;
DROP TRIGGER g ON t;
CREATE TRIGGER g BEFORE UPDATE ON t EXECUTE PROCEDURE has_it_opened();
-- refused on warehouses: values are computed first
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = current_setting('my.batch') || '1';
-- refused on warehouses: values are computed first
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED AND batch() = 'open' THEN UPDATE SET v = v || '2';
-- refused on warehouses: values are computed first
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET batch = DEFAULT;
SELECT * FROM t;
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = upper('plain');
SELECT * FROM t;
DROP TRIGGER g ON t;
CREATE TRIGGER g BEFORE UPDATE ON t FOR EACH ROW EXECUTE PROCEDURE opens();
-- refused on warehouses: values are computed first
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = batch();
SELECT v FROM t;
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = 'plain again';
SELECT * FROM t;
DROP TRIGGER g ON t;
CREATE TRIGGER g BEFORE DELETE ON t EXECUTE PROCEDURE opens();
CREATE VIEW through AS TABLE t;
-- refused on warehouses: values are computed first
MERGE INTO t USING (SELECT * FROM labelled ORDER BY k) s ON t.k = s.k WHEN MATCHED AND s.k = 0 THEN DELETE
WHEN MATCHED THEN UPDATE SET v = s.batch || '3' WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.batch, '');
SELECT * FROM t;
-- refused on warehouses: values are computed first
MERGE INTO through t USING labelled s ON t.k = s.k WHEN MATCHED AND s.k = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET v = s.batch || '4';
SELECT * FROM t;
