-- Upserts that look like an UPDATE and then an INSERT, and where that would go wrong.
CREATE TABLE t (k int, j int, v int);
CREATE TABLE s (k int, j int, v int);
INSERT INTO t VALUES (1, 1, 10), (1, 1, 10), (2, 1, 20), (NULL, 1, 30);
INSERT INTO s VALUES (1, 1, 15), (1, 2, 5), (3, 1, 1), (3, 1, 2), (NULL, 1, 3), (NULL, 1, 4);

-- Keys repeat, but only one of each acts on a row.
MERGE INTO t USING s ON t.k = s.k WHEN MATCHED AND s.v > t.v THEN UPDATE SET v = s.v
WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.j, s.v);
SELECT * FROM t;

MERGE INTO t USING s ON t.k = s.k WHEN MATCHED THEN UPDATE SET v = s.v;
MERGE INTO t USING s ON t.k = s.k AND t.j = s.j WHEN MATCHED THEN UPDATE SET v = s.v;
DELETE FROM s WHERE k = 3;
MERGE INTO t USING s ON t.k = s.k AND t.j = s.j WHEN MATCHED THEN UPDATE SET v = t.v + s.v
WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.j, s.v);
SELECT * FROM t;

-- The UPDATE takes a row out of ON's reach.
MERGE INTO t USING s ON t.k = s.k AND t.j = s.j AND t.v < 100 WHEN MATCHED THEN UPDATE SET v = 100
WHEN NOT MATCHED THEN INSERT VALUES (s.k, s.j, s.v);
MERGE INTO t USING (SELECT 2 AS k) o ON t.k = o.k AND v < 100 WHEN MATCHED THEN UPDATE SET v = 100
WHEN NOT MATCHED THEN INSERT VALUES (o.k, 0, 0);
SELECT * FROM t;

-- The source is the target, and the INSERT must see its old values.
CREATE TABLE chain (k int, next int, v int);
INSERT INTO chain VALUES (1, 2, 10), (2, 3, 20);
MERGE INTO chain c USING chain p ON c.k = p.next WHEN MATCHED THEN UPDATE SET v = p.v + 1
WHEN NOT MATCHED THEN INSERT VALUES (p.next, 0, p.v);
SELECT * FROM chain;

-- Two keys of the source are one in the target's type.
CREATE TABLE rough (k float8, v int);
CREATE TABLE fine (k bigint, v int);
INSERT INTO rough VALUES (9007199254740992, 0);
INSERT INTO fine VALUES (9007199254740992, 1), (9007199254740993, 2);
MERGE INTO rough USING fine ON rough.k = fine.k WHEN MATCHED THEN UPDATE SET v = fine.v;
SELECT v FROM rough;

-- A condition is not tried on a row that matches nothing.
MERGE INTO t USING (SELECT 7 AS k, 1 AS d) o ON t.k = o.k
WHEN MATCHED AND 1 / (t.j - o.d) > 0 THEN UPDATE SET v = 0
WHEN NOT MATCHED THEN INSERT VALUES (o.k, 0, 0);
SELECT * FROM t;

-- What looks like a column, or like an operator, reads what the UPDATE changes.
CREATE FUNCTION doubled(t) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 2 * $1.v'; -- not on stand-ins: PostgreSQL's own
-- not on stand-ins: PostgreSQL's own
MERGE INTO t USING (SELECT 7 AS k, 0 AS doubled) o ON t.k = o.k AND t.doubled = o.doubled
WHEN MATCHED THEN UPDATE SET v = 1 WHEN NOT MATCHED THEN INSERT VALUES (o.k, 0, 0);
SELECT * FROM t;
CREATE FUNCTION total(int, int) RETURNS int LANGUAGE sql STABLE AS 'SELECT CAST(sum(v) AS int) FROM chain'; -- not on stand-ins: PostgreSQL's own
CREATE OPERATOR ### (PROCEDURE = total, LEFTARG = int, RIGHTARG = int); -- not on stand-ins: PostgreSQL's own
-- not on stand-ins, greenplum-cluster: a segment's function cannot read a table
MERGE INTO chain c USING chain p ON c.k = p.next WHEN MATCHED THEN UPDATE SET v = 100
WHEN NOT MATCHED THEN INSERT VALUES (p.next, 0, p.v ### 1);
SELECT * FROM chain;

-- No row of the source is needed, but it must make sense.
MERGE INTO t USING nowhere ON false WHEN NOT MATCHED BY SOURCE THEN DELETE;
MERGE INTO t USING (SELECT nothing FROM s) o ON false WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = 0;
SELECT * FROM t;
