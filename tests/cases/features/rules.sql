-- A target with rules is refused, and the rules do not run.
-- script not on redshift: no rules
CREATE TABLE t (k int, v int);
CREATE TABLE journal (k int);
INSERT INTO t VALUES (1, 0);
CREATE RULE noted AS ON INSERT TO t DO ALSO INSERT INTO journal VALUES (NEW.k);
MERGE INTO t USING (VALUES (1), (2)) s (k) ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = 1 WHEN NOT MATCHED THEN INSERT VALUES (k);
MERGE INTO t USING (VALUES (2)) s (k) ON t.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (k);
MERGE INTO t USING (VALUES (1)) s (k) ON t.k = s.k WHEN MATCHED THEN DELETE;
DROP RULE noted ON t;
CREATE RULE diverted AS ON UPDATE TO t DO INSTEAD INSERT INTO journal VALUES (NEW.k) RETURNING k, k;
MERGE INTO t USING (VALUES (1)) s (k) ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = 1;
CREATE VIEW over_t AS SELECT * FROM t;
-- worded otherwise on all: it names the view
MERGE INTO over_t USING (VALUES (1)) s (k) ON over_t.k = s.k WHEN MATCHED THEN UPDATE SET v = 1;
DROP RULE diverted ON t;
MERGE INTO t USING (VALUES (1)) s (k) ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = v + 2;
SELECT * FROM t;
SELECT * FROM journal;
