-- A function that is not marked STABLE counts as volatile. A view that calls one is a target all the same.
-- script not on warehouses: they refuse such a view
CREATE TABLE base (tenant int, k int, v int);
INSERT INTO base VALUES (1, 1, 0), (1, 2, 0), (1, 2, 5), (1, 3, 0), (2, 1, 0), (2, 4, 0);
CREATE FUNCTION tenant() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN 1; END';
CREATE VIEW mine AS SELECT *, random() AS lot FROM base WHERE tenant = tenant();
CREATE VIEW t AS TABLE mine;
CREATE TABLE s AS SELECT g AS id FROM generate_series(2, 4) g;
MERGE INTO t USING s ON t.k = s.id WHEN MATCHED AND k = 3 THEN DELETE WHEN MATCHED THEN UPDATE SET v = v + 1 + floor(lot)
WHEN NOT MATCHED THEN INSERT VALUES (1, id, 0) WHEN NOT MATCHED BY SOURCE THEN UPDATE SET v = -1
RETURNING merge_action(), id, old.v, new.v;
MERGE INTO t USING (SELECT 2 AS id) s ON k = id WHEN MATCHED THEN UPDATE SET v = v * 2 WHEN NOT MATCHED THEN INSERT VALUES (1, id, 0);
MERGE INTO t USING (VALUES (2), (2)) s (id) ON k = id WHEN MATCHED THEN UPDATE SET v = 0;
SELECT * FROM base;
-- A trigger may skip a row only once the function is known not to vary.
CREATE VIEW plain AS SELECT k, v FROM base WHERE tenant = tenant();
CREATE TRIGGER quiet BEFORE UPDATE ON base FOR EACH ROW EXECUTE PROCEDURE suppress_redundant_updates_trigger();
-- refused on 9.5, 14, 16, 16-always: the row may have been left out by the function
MERGE INTO plain t USING s ON t.k = s.id WHEN MATCHED THEN UPDATE SET v = v;
ALTER FUNCTION tenant() STABLE;
MERGE INTO plain t USING s ON t.k = s.id WHEN MATCHED THEN UPDATE SET v = v;
