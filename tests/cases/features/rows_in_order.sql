-- Change-data loaders keep the newer (time, sequence). A NULL counts only where the comparison gets to it.
CREATE TABLE digits (d int);
INSERT INTO digits VALUES (1), (2), (3), (NULL);
CREATE TABLE s (id int, a int, b int, c int);
INSERT INTO s SELECT COALESCE(a.d, 0) * 100 + COALESCE(b.d, 0) * 10 + COALESCE(c.d, 0), a.d, b.d, c.d
FROM digits a, digits b, digits c;
CREATE TABLE t (id int, a int, b int, c int, lt boolean, le boolean, gt boolean, ge boolean, none boolean, whole boolean);
INSERT INTO t (id, a, b, c) SELECT id, 2, 2, 2 FROM s;
MERGE INTO t USING s ON t.id = s.id
WHEN MATCHED THEN UPDATE SET
  lt = (s.a, s.b, s.c) < (t.a, t.b, t.c), le = (s.a, s.b, s.c) <= (t.a, t.b, t.c),
  gt = ROW(s.a, s.b) > ROW(t.a, t.b), ge = NOT (s.a, s.b + 0, s.c) >= (t.a, t.b, t.c),
  none = (s.a, s.b, s.c) IS NULL, whole = (s.a, s.b, s.c) IS NOT NULL;
SELECT * FROM t;
MERGE INTO t USING s ON t.id = s.id AND (s.a, s.b) <= (t.a, t.b)
WHEN MATCHED AND (s.b, s.c) > (t.b, t.c) THEN DELETE
WHEN NOT MATCHED AND (s.a, s.b) IS NOT NULL THEN INSERT (id) VALUES (-s.id);
SELECT id FROM t;
