-- A change is found by comparing whole rows, in each way that people write it.
CREATE TABLE t (id int, a varchar(20), b varchar(20));
CREATE TABLE s (id int, a varchar(20), b varchar(20));
INSERT INTO t VALUES (1, 'a', NULL), (2, 'c', NULL);
INSERT INTO s VALUES (1, 'a', NULL), (2, 'c', 'd');
\set head 'MERGE INTO t USING s ON t.id = s.id WHEN MATCHED AND'
:head (t.*) IS DISTINCT FROM (s.*) THEN UPDATE SET b = t.b;
:head t IS DISTINCT FROM s THEN UPDATE SET b = t.b;
:head ROW(t.*) IS NOT DISTINCT FROM ROW(s.*) THEN UPDATE SET b = t.b;
:head (t.a, t.b) IS DISTINCT FROM (s.a, s.b) THEN UPDATE SET b = t.b;
-- Two rows as values are equal where both are NULL. Two lists of columns are not.
:head t = s THEN UPDATE SET b = t.b;
:head t <> s THEN UPDATE SET b = t.b;
:head ROW(t.*) = ROW(s.*) THEN UPDATE SET b = t.b;
:head t.* IS DISTINCT FROM s.* THEN UPDATE SET b = s.b;
SELECT * FROM t;
-- A computed column is needed by the comparison of its row, as well as where it is named.
CREATE TABLE kept (k int, v int);
INSERT INTO kept VALUES (1, 11), (2, 0);
CREATE TABLE sent (k int, v int);
INSERT INTO sent VALUES (1, 10), (2, 20);
MERGE INTO kept USING (SELECT k, v + 1 AS v FROM sent) fresh ON kept.k = fresh.k
WHEN MATCHED AND 10 / kept.k > 0 THEN UPDATE SET v = CASE WHEN fresh IS NOT DISTINCT FROM kept THEN -1 ELSE fresh.v END;
SELECT * FROM kept;
