-- A row is updated although deleting its parent has changed a column that decided its fate.
-- script not on redshift: no enforced keys
-- script not on greenplum-cluster: foreign keys are not enforced
CREATE TABLE tree (id int PRIMARY KEY, parent int REFERENCES tree ON DELETE SET NULL, name text, v int);
INSERT INTO tree VALUES (1, NULL, 'a', 0), (2, 1, 'b', 0);
MERGE INTO tree USING (VALUES ('a'), ('b')) s (name) ON tree.name = s.name
WHEN MATCHED AND tree.parent IS NULL THEN DELETE
WHEN MATCHED THEN UPDATE SET v = 9;
SELECT * FROM tree;
-- A child that gets another parent outlives its old one.
CREATE TABLE branch (id int PRIMARY KEY, parent int REFERENCES branch ON DELETE CASCADE);
INSERT INTO branch VALUES (1, NULL), (2, 1), (3, NULL);
-- refused on warehouses: the cascade would come before the UPDATE
MERGE INTO branch USING (VALUES (1), (2)) s (id) ON branch.id = s.id
WHEN MATCHED AND s.id = 1 THEN DELETE
WHEN MATCHED THEN UPDATE SET parent = 3;
SELECT * FROM branch;
