-- A log and its view as layout 1 stores them. Every release must read and write this: never edit it.
CREATE TABLE public.stock_log (
  shop int, item varchar(10), units int,
  mergeproxy_version bigint NOT NULL,
  mergeproxy_deleted boolean NOT NULL
);
INSERT INTO public.stock_log VALUES
  (1, 'bolt', 5, 2, false), (1, 'nut', 7, 2, false), (2, 'bolt', 1, 2, false),
  (1, 'nut', 7, 3, true), (1, 'bolt', 6, 4, false),
  (2, 'bolt', 1, 5, true), (2, 'bolt', 9, 8, false);
CREATE TABLE public.stock_log_turn (turn bigint NOT NULL); -- Redshift only
INSERT INTO public.stock_log_turn VALUES (4); -- Redshift only
CREATE VIEW public.stock AS
SELECT "shop", "item", "units"
FROM (
  SELECT "shop", "item", "units", mergeproxy_deleted,
    row_number() OVER (PARTITION BY "shop", "item" ORDER BY mergeproxy_version DESC) AS mergeproxy_rank
  FROM "public"."stock_log"
) AS mergeproxy_log_v1
WHERE mergeproxy_rank = 1 AND NOT mergeproxy_deleted
WITH NO SCHEMA BINDING -- Redshift only
;
