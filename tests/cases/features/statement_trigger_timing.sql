-- Statement triggers fire once for each kind of action named, and AFTER triggers see every write.
-- script not on redshift, greenplum-cluster: no statement triggers
CREATE TABLE t (k int, v int);
CREATE TABLE log (entry text);
INSERT INTO t VALUES (1, 1), (2, 2), (3, 3);
CREATE FUNCTION watch() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO log SELECT concat_ws(' ', TG_WHEN, TG_LEVEL, TG_OP, CASE TG_WHEN WHEN 'AFTER' THEN sum(v) END) FROM t;
  RETURN NULL;
END $$;
CREATE TRIGGER a BEFORE INSERT OR UPDATE OR DELETE ON t EXECUTE PROCEDURE watch();
CREATE TRIGGER b AFTER INSERT OR UPDATE OR DELETE ON t EXECUTE PROCEDURE watch();
CREATE TRIGGER c AFTER DELETE ON t FOR EACH ROW EXECUTE PROCEDURE watch();
-- refused on warehouses: the triggers read the target between two writes
MERGE INTO t USING (VALUES (1), (2), (4), (5)) s (k) ON t.k = s.k
WHEN MATCHED AND s.k = 1 THEN DELETE
WHEN MATCHED THEN UPDATE SET v = 20
WHEN NOT MATCHED AND k = 4 THEN INSERT VALUES (k, 400)
WHEN NOT MATCHED THEN INSERT (v, k) VALUES (5000, k)
WHEN NOT MATCHED BY SOURCE AND k = 0 THEN DELETE
WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = 30000;
DELETE FROM log RETURNING *;
-- refused on warehouses: the triggers read the target between two writes
MERGE INTO t USING (SELECT 1 AS k WHERE false) s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = 0 WHEN NOT MATCHED THEN INSERT VALUES (k);
DELETE FROM log RETURNING *;
MERGE INTO t USING (SELECT 2 AS k) s ON false WHEN MATCHED THEN DELETE;
DELETE FROM log RETURNING *;
MERGE INTO t USING (SELECT 2 AS k) s ON t.k = s.k WHEN MATCHED THEN DO NOTHING;
DELETE FROM log RETURNING *;
