-- Of the target's system columns, WHEN ... AND may read only tableoid; actions may read any.
-- script not on redshift: no system columns
-- script not on greenplum-cluster: each segment has its own ctids
CREATE TABLE t (k int, v text);
CREATE TABLE s (k int);
INSERT INTO t VALUES (1, 'a'), (2, 'b'), (2, 'b');
INSERT INTO s VALUES (1), (3);
MERGE INTO t USING s ON t.k = s.k
WHEN MATCHED AND t.tableoid = 't'::regclass THEN UPDATE SET v = t.tableoid::regclass || ' ' || s.tableoid::regclass || s.ctid::text
WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.ctid::text);
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED AND t.xmin::text <> '0' THEN DELETE;
-- refused on 14-redshift, redshift: rows that cannot be told apart
MERGE INTO t USING (SELECT max(ctid::text)::tid AS place FROM t WHERE k = 2) d ON t.ctid = d.place
WHEN MATCHED THEN DELETE;
-- worded otherwise on warehouses: no place
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET ctid = '(0,1)';
SELECT * FROM t;
-- A bare name is that of the one side which the clause sees, or which has such columns.
DELETE FROM t WHERE k = 3;
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN DELETE
WHEN NOT MATCHED AND tableoid > 0 THEN INSERT VALUES (s.k, tableoid::regclass::text || ctid::text);
MERGE INTO t USING (SELECT * FROM s) s ON t.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (s.k, tableoid::text);
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = tableoid::regclass::text;
MERGE INTO t USING (SELECT * FROM s) s ON t.k = s.k WHEN MATCHED AND tableoid > 0 THEN UPDATE SET v = v || tableoid::regclass::text;
SELECT * FROM t;
