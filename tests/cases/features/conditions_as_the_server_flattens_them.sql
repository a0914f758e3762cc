-- A condition stops at a NULL under NOT, or in a term that every arm of an OR has.
-- script not on stand-ins: Redshift promises no order of evaluation
CREATE TABLE t (k int, n int);
INSERT INTO t VALUES (1, 0), (2, 0), (3, 0);
CREATE VIEW through AS TABLE t;
CREATE TABLE feed (k int, op text, raw text);
INSERT INTO feed VALUES (1, 'U', '11'), (2, 'D', 'junk'), (3, NULL, 'junk'), (4, 'U', '44'), (5, NULL, 'junk');
CREATE VIEW typed AS SELECT k, op, raw::int AS n FROM feed;
\set head 'MERGE INTO t USING typed s ON t.k = s.k WHEN MATCHED'
:head AND NOT (s.op <> 'U' OR s.n < 0) THEN UPDATE SET n = t.n + s.n;
:head AND NOT (s.op <> 'U' OR 1 / (s.k - 3) > 0) THEN UPDATE SET n = t.n + 1;
:head AND NOT (s.op <> 'U' OR NOT (s.k > 0 AND s.n > 0)) THEN UPDATE SET n = t.n + s.n WHEN MATCHED THEN UPDATE SET n = t.n - 1;
:head AND (s.op = 'U' AND s.n > 0) OR (s.op = 'U' AND s.n < 0) THEN UPDATE SET n = t.n + s.n;
:head AND (s.n > 0 AND s.op = 'U') OR (s.n < 0 AND s.op = 'U') THEN UPDATE SET n = t.n + s.n;
:head AND NOT ((s.op <> 'U' OR s.n > 0) AND (s.op <> 'U' OR s.n < 0)) THEN UPDATE SET n = t.n + s.n;
-- not on greenplum-cluster: its views are not updatable
MERGE INTO through t USING typed s ON t.k = s.k WHEN MATCHED AND NOT (s.op <> 'U' OR s.n < 0) THEN UPDATE SET n = t.n + s.n
WHEN NOT MATCHED AND NOT (s.op <> 'U' OR s.n < 0) THEN INSERT VALUES (s.k, s.n);
SELECT * FROM t;
-- These have a NOT that is not written before them.
:head AND NOT (s.k IN (SELECT 0) OR s.k NOT IN (SELECT 1)) THEN UPDATE SET n = t.n + 100;
:head AND NOT ((s.k) NOT IN (SELECT 2) OR (NOT s.k > 0) NOT IN (SELECT false) OR 1 / s.k < 0) THEN UPDATE SET n = t.n + 200;
:head AND NOT (NOT s.k NOT IN (SELECT 3) OR s.k NOT BETWEEN 1 AND 3 OR s.op NOT LIKE 'U' OR s.k NOT IN (1, t.k) OR 1 / s.k < 0) THEN UPDATE SET n = t.n + 400;
:head AND NOT (s.op IS NOT DISTINCT FROM 'U' OR (s.k > 2) IS NOT TRUE OR s.op IS NOT NULL OR 1 / s.k < 0) THEN UPDATE SET n = t.n + 800;
SELECT * FROM t;
-- A subquery reads the column only in a clause that acts, and in an arm that is taken.
:head AND s.op IN ('U', 'I') THEN UPDATE SET n = (SELECT count(*) FROM feed f WHERE f.k < s.n);
:head THEN UPDATE SET n = CASE WHEN s.op = 'U' THEN (SELECT max(f.k) FROM feed f WHERE f.k < s.n) ELSE t.n END;
-- not on 9.5, greenplum, greenplum-cluster: they cannot find a record's fields through a subquery
MERGE INTO t USING (SELECT k, op, raw::int AS n, ROW(k, k + 7) AS r FROM feed) s ON t.k = s.k
WHEN MATCHED AND s.op = 'D' THEN UPDATE SET n = (s.r).f2 WHEN MATCHED AND s.op = 'U' THEN UPDATE SET n = s.n;
SELECT * FROM t;
-- A view has no system columns, so a bare one is the source's.
-- not on greenplum-cluster: its views are not updatable
MERGE INTO through t USING feed s ON t.k = s.k WHEN MATCHED THEN UPDATE SET n = length(tableoid::regclass::text);
SELECT * FROM t;
