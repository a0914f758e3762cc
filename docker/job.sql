CREATE TEMPORARY TABLE stock (item text PRIMARY KEY, quantity int);
INSERT INTO stock VALUES ('bolt', 10), ('nut', 4);

MERGE INTO stock
USING (VALUES ('bolt', 5), ('nut', -4), ('washer', 7)) AS delivery (item, change)
ON stock.item = delivery.item
WHEN MATCHED AND quantity + change = 0 THEN DELETE
WHEN MATCHED THEN UPDATE SET quantity = quantity + change
WHEN NOT MATCHED THEN INSERT VALUES (delivery.item, delivery.change);

SELECT * FROM stock ORDER BY item;
