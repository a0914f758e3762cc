-- Installed in each database at the first login. The translator points Redshift's catalog and
-- function names at their namesakes here.
CREATE SCHEMA standin;
SET LOCAL search_path = standin;

-- What Redshift knows of a table and PostgreSQL does not.
CREATE TABLE tables (
    rel oid PRIMARY KEY, diststyle int2, distkey text, sortkey text[],
    storage text, location text, partition_columns int, late_binding_text text);
CREATE TABLE external_schemas (schemaname text);
CREATE TABLE masks (
    policy text, rel oid, output text, inputs text[], grantee text, grantee_type text,
    priority int);

CREATE DOMAIN super AS jsonb;
CREATE FUNCTION json_parse(text) RETURNS super IMMUTABLE LANGUAGE sql
    AS 'SELECT $1::jsonb::standin.super';

CREATE FUNCTION fail(sqlstate text, message text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RAISE USING ERRCODE = $1, MESSAGE = $2;
END $$;

CREATE FUNCTION "json_serialize"(super) RETURNS varchar IMMUTABLE LANGUAGE sql AS $$
    SELECT $1::text WHERE CASE WHEN octet_length($1::text) > 65535
        THEN standin.fail('RS002', 'the result is too long for a varchar') ELSE true END $$;

-- These have their names and their limits, and none of their arithmetic.
CREATE DOMAIN varbyte AS bytea;
CREATE DOMAIN geometry AS point;
CREATE DOMAIN geography AS point;
CREATE DOMAIN hllsketch AS json;
CREATE FUNCTION from_hex(text) RETURNS varbyte IMMUTABLE LANGUAGE sql
    AS $$ SELECT decode($1, 'hex')::standin.varbyte $$;
CREATE FUNCTION json_serialize_to_varbyte(super) RETURNS varbyte IMMUTABLE LANGUAGE sql
    AS $$ SELECT convert_to($1::text, 'UTF8')::standin.varbyte $$;
CREATE FUNCTION st_point(float8, float8) RETURNS geometry IMMUTABLE LANGUAGE sql
    AS 'SELECT point($1, $2)::standin.geometry';
CREATE FUNCTION st_geogfromtext(text) RETURNS geography IMMUTABLE LANGUAGE sql
    AS $$ SELECT replace(substr($1, 6), ' ', ',')::point::standin.geography $$;
CREATE FUNCTION st_asewkb(point) RETURNS varbyte IMMUTABLE LANGUAGE sql
    AS 'SELECT point_send($1)::standin.varbyte';
CREATE FUNCTION st_astext(point) RETURNS varchar IMMUTABLE LANGUAGE sql
    AS $$ SELECT 'POINT' || replace($1::text, ',', ' ') $$;
CREATE FUNCTION add_to_sketch(json, int) RETURNS json IMMUTABLE LANGUAGE sql
    AS 'SELECT ($1::jsonb || jsonb_build_object($2::text, 1))::json';
CREATE AGGREGATE hll_create_sketch(int) (SFUNC = add_to_sketch, STYPE = json, INITCOND = '{}');
CREATE FUNCTION hll_cardinality(json) RETURNS bigint IMMUTABLE LANGUAGE sql
    AS 'SELECT count(*) FROM json_object_keys($1)';

DO $$ BEGIN
    CREATE COLLATION case_insensitive (PROVIDER = icu, LOCALE = '@colStrength=secondary',
                                       DETERMINISTIC = false);
EXCEPTION WHEN feature_not_supported THEN NULL; -- PostgreSQL was built without ICU.
END $$;

-- The one schema of another database; see table_key in lexer.py.
CREATE SCHEMA "elsewhere.public";

-- Masking

CREATE FUNCTION masks_on(oid) RETURNS SETOF masks STABLE LANGUAGE sql AS $$
    SELECT DISTINCT ON (output) * FROM standin.masks m
    WHERE rel = $1 AND CASE grantee_type
        WHEN 'public' THEN true
        WHEN 'user' THEN grantee = current_user
        ELSE EXISTS (SELECT FROM pg_auth_members WHERE roleid = quote_ident(grantee)::regrole
                     AND member = quote_ident(current_user)::regrole) END
    ORDER BY output, priority DESC $$;

-- Fails when a column takes the mask of a real value that this transaction updates or has deleted.
CREATE FUNCTION guard_masks() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    m standin.masks;
    memory text;
    hidden jsonb;
    stored text;
    shown text;
    written text;
BEGIN
    FOR m IN SELECT * FROM standin.masks_on(TG_RELID) LOOP
        memory := 'standin.hidden_' || md5(TG_RELID || m.output);
        hidden := coalesce(nullif(current_setting(memory, true), ''), '[]');
        IF TG_OP <> 'INSERT' THEN
            EXECUTE format('SELECT r.%I::text, standin.%I(%s)::text FROM (SELECT ($1).*) r',
                           m.output, 'mask ' || m.policy,
                           (SELECT string_agg(quote_ident(i), ', ') FROM unnest(m.inputs) i))
            INTO stored, shown USING OLD;
            IF stored IS DISTINCT FROM shown THEN
                hidden := hidden || jsonb_build_array(shown);
            END IF;
        END IF;
        IF TG_OP = 'DELETE' THEN
            PERFORM set_config(memory, hidden::text, true);
            CONTINUE;
        END IF;
        EXECUTE format('SELECT ($1).%I::text', m.output) INTO written USING NEW;
        IF hidden @> jsonb_build_array(written)
           AND (TG_OP = 'INSERT' OR written IS DISTINCT FROM stored) THEN
            PERFORM standin.fail('RS001', format('a masked value was written back to %s.%s',
                                                 TG_TABLE_NAME, m.output));
        END IF;
    END LOOP;
    RETURN NULL;
END $$;

-- What the stand-in asks before each statement; see Relation in analysis.py.

CREATE FUNCTION bases(view oid) RETURNS json STABLE LANGUAGE sql AS $$
    WITH RECURSIVE used(rel) AS (
        SELECT $1 UNION
        SELECT refobjid FROM used JOIN pg_rewrite r ON ev_class = rel
        JOIN pg_depend ON objid = r.oid AND classid = 'pg_rewrite'::regclass
                      AND refclassid = 'pg_class'::regclass)
    SELECT json_agg(json_build_array(rel::int8, relnamespace::regnamespace || '.' || relname,
                                     storage))
    FROM used JOIN pg_class ON oid = rel LEFT JOIN standin.tables USING (rel) $$;

CREATE FUNCTION describe(names json) RETURNS json STABLE LANGUAGE plpgsql
SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off AS $$
DECLARE
    name text;
    id oid;
    found json[] := '{}';
BEGIN
    FOR name IN SELECT json_array_elements_text(names) LOOP
        id := to_regclass(name);
        found := array_append(found, (
            SELECT json_build_array(
                id::int8, nspname, relname, relkind, relpersistence = 't', storage, diststyle,
                distkey, sortkey,
                (SELECT coalesce(json_agg(json_build_array(
                            attname, standin.format_type(atttypid, atttypmod), attnum, attnotnull,
                            attidentity <> '') ORDER BY attnum), '[]')
                 FROM pg_attribute WHERE attrelid = id AND attnum > 0 AND NOT attisdropped),
                CASE WHEN relhastriggers THEN
                    (SELECT coalesce(json_object_agg(output, json_build_array(policy, inputs)),
                                     '{}') FROM standin.masks_on(id)) ELSE '{}' END,
                CASE WHEN relkind = 'v' THEN standin.bases(id) ELSE json_build_array(
                    json_build_array(id::int8, nspname || '.' || relname, storage)) END,
                ARRAY(SELECT attname FROM pg_partitioned_table, pg_attribute
                      WHERE partrelid = id AND attrelid = id AND attnum = ANY (partattrs)),
                relhastriggers AND EXISTS (SELECT FROM pg_trigger
                                           WHERE tgrelid = id AND tgtype & 16 <> 0),
                relrowsecurity AND row_security_active(id),
                CASE WHEN relrowsecurity THEN 'RLS' WHEN relhastriggers AND EXISTS (
                    SELECT FROM standin.masks WHERE rel = id) THEN 'DDM' END)
            FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            LEFT JOIN standin.tables t ON t.rel = c.oid WHERE c.oid = id));
    END LOOP;
    RETURN to_json(found);
END $$;

CREATE FUNCTION retype(rel regclass, place int, type text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE (SELECT format('ALTER TABLE %s ALTER %I TYPE %s', rel, attname, type)
             FROM pg_catalog.pg_attribute WHERE attrelid = rel AND attnum = place);
END $$;

-- Redshift's catalogs

CREATE FUNCTION format_type(oid, int) RETURNS text STABLE LANGUAGE sql
    AS $$ SELECT replace(replace(pg_catalog.format_type($1, $2), 'standin.', ''),
                         'varbyte', 'binary varying') $$;
CREATE FUNCTION pg_get_expr(text, oid, boolean = false) RETURNS text LANGUAGE sql AS 'SELECT $1';
CREATE FUNCTION pg_get_viewdef(regclass, boolean = false) RETURNS text STABLE LANGUAGE sql AS $$
    SELECT coalesce((SELECT late_binding_text FROM standin.tables WHERE rel = $1),
                    pg_catalog.pg_get_viewdef($1, $2)) $$;

-- External tables are in none of the pg_ catalogs, and regclass does not find them.
CREATE FUNCTION is_local(oid) RETURNS boolean STABLE LANGUAGE sql
    AS 'SELECT NOT EXISTS (SELECT FROM standin.tables WHERE rel = $1 AND storage IS NOT NULL)';
CREATE DOMAIN local_relation AS regclass CHECK (
    is_local(VALUE) OR fail('42P01', format('relation "%s" does not exist', VALUE)));

CREATE VIEW pg_class AS
SELECT oid, relname, relnamespace, reltype, relowner, relpages, reltuples, relhasindex, relisshared,
       relkind, relnatts, relchecks, 0::int2 AS reltriggers, relhasrules, relhassubclass, relacl,
       coalesce(diststyle, 9::int2) AS reldiststyle
FROM pg_catalog.pg_class LEFT JOIN tables ON rel = oid WHERE storage IS NULL;

CREATE VIEW pg_attribute AS
SELECT attrelid, attname, atttypid, attlen, attnum, attndims, atttypmod, attbyval, attstorage,
       attalign, attnotnull, atthasdef OR attidentity <> '' AS atthasdef, attisdropped, attislocal,
       attinhcount, coalesce(attname = distkey, false) AS attisdistkey,
       coalesce(array_position(sortkey, attname::text COLLATE "default"), 0) AS attsortkeyord
FROM pg_catalog.pg_attribute LEFT JOIN tables ON rel = attrelid
WHERE storage IS NULL AND late_binding_text IS NULL;

CREATE VIEW pg_attrdef AS
SELECT adrelid, adnum, text AS adbin, text AS adsrc FROM (
    SELECT adrelid, adnum, replace(pg_catalog.pg_get_expr(adbin, adrelid), 'standin.', '')
    FROM pg_catalog.pg_attrdef
    UNION ALL
    SELECT attrelid, attnum, (
        SELECT format('%s(%s, %s, ''%s,%s''::text)',
                      CASE attidentity WHEN 'a' THEN '"identity"' ELSE 'default_identity' END,
                      attrelid, attnum - 1, seqstart, seqincrement)
        FROM pg_depend JOIN pg_sequence ON seqrelid = objid
        WHERE refclassid = 'pg_catalog.pg_class'::regclass AND refobjid = attrelid
          AND refobjsubid = attnum)
    FROM pg_catalog.pg_attribute WHERE attidentity <> '') d (adrelid, adnum, text);

-- A declared key is kept as a CHECK that is always true: see key_check() in tables.py.
CREATE VIEW pg_constraint AS
SELECT oid, conname, connamespace, condeferrable, condeferred, conrelid, contypid, confrelid,
       confupdtype, confdeltype, confmatchtype, conkey, confkey,
       coalesce(substring(pg_catalog.pg_get_expr(conbin, conrelid), '''([pu]) key''')::"char", contype)
           AS contype
FROM pg_catalog.pg_constraint;

CREATE VIEW pg_views AS
SELECT nspname AS schemaname, relname AS viewname, pg_get_userbyid(relowner) AS viewowner,
       standin.pg_get_viewdef(c.oid::regclass) AS definition
FROM pg_catalog.pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relkind = 'v';

CREATE VIEW svv_external_schemas AS
SELECT DISTINCT schemaname FROM external_schemas JOIN pg_namespace ON nspname = schemaname;

CREATE VIEW svv_external_tables AS
SELECT current_database()::text AS redshift_database_name, nspname::text AS schemaname,
       relname::text AS tablename, 'TABLE'::text AS tabletype, location, storage AS input_format
FROM tables JOIN pg_catalog.pg_class c ON c.oid = rel JOIN pg_namespace n ON n.oid = relnamespace
WHERE storage IS NOT NULL;

-- It covers every database. In the other one, each table has a namesake.
CREATE VIEW svv_external_columns AS
SELECT database AS redshift_database_name, nspname::text AS schemaname,
       relname::text AS tablename, attname::text AS columnname,
       CASE type WHEN 'integer' THEN 'int' WHEN 'double precision' THEN 'double'
                 WHEN 'real' THEN 'float' WHEN 'character varying(16383)' THEN 'string'
                 WHEN 'timestamp without time zone' THEN 'timestamp'
                 ELSE replace(replace(replace(type, 'character varying', 'varchar'),
                                      'character', 'char'), 'numeric', 'decimal') END
           AS external_type,
       attnum::int AS columnnum, greatest(attnum - relnatts + partition_columns, 0) AS part_key,
       'true'::text AS is_nullable
FROM tables JOIN pg_catalog.pg_class c ON c.oid = rel JOIN pg_namespace n ON n.oid = relnamespace
JOIN pg_catalog.pg_attribute ON attrelid = rel AND attnum > 0 AND NOT attisdropped,
pg_catalog.format_type(atttypid, atttypmod) type,
unnest(ARRAY[current_database()::text, 'elsewhere']) database
WHERE storage IS NOT NULL;

CREATE VIEW svv_columns AS
SELECT table_catalog::text, table_schema::text, table_name::text, column_name::text,
       ordinal_position::int, column_default::text, is_nullable::text, data_type::text,
       character_maximum_length::int, numeric_precision::int, numeric_scale::int
FROM information_schema.columns;

CREATE VIEW svv_attached_masking_policy AS
SELECT policy AS policy_name, nspname::text AS schema_name, relname::text AS table_name,
       'table'::text AS table_type, grantee, grantee_type, priority,
       to_json(inputs)::text AS input_columns, json_build_array(output)::text AS output_columns
FROM masks JOIN pg_catalog.pg_class c ON c.oid = rel JOIN pg_namespace n ON n.oid = relnamespace
WHERE current_setting('is_superuser')::boolean;

CREATE VIEW stv_db_isolation_level AS
SELECT current_database()::text AS db_name, 'Snapshot Isolation'::text AS isolation_level;

-- Redshift's functions

CREATE FUNCTION version() RETURNS text STABLE LANGUAGE sql
    AS $$ SELECT current_setting('standin.version') $$;

-- It keeps microseconds, so that two readings can be told apart. A test sets the clock by defining
-- a public.getdate() of its own.
CREATE FUNCTION getdate() RETURNS timestamp STABLE LANGUAGE plpgsql AS $$
BEGIN
    IF to_regprocedure('public.getdate()') IS NOT NULL THEN
        RETURN public.getdate();
    END IF;
    RETURN statement_timestamp();
END $$;

CREATE FUNCTION unit(text) RETURNS text IMMUTABLE LANGUAGE sql AS $$
    SELECT CASE WHEN $1 IN ('y', 'yr', 'yrs') THEN 'year' WHEN $1 IN ('mon', 'mons') THEN 'month'
                WHEN $1 = 'w' THEN 'week' WHEN $1 = 'd' THEN 'day'
                WHEN $1 IN ('h', 'hr', 'hrs') THEN 'hour' WHEN $1 IN ('m', 'min') THEN 'minute'
                WHEN $1 IN ('s', 'sec') THEN 'second' WHEN $1 = 'ms' THEN 'millisecond'
                ELSE rtrim($1, 's') END $$;

CREATE FUNCTION dateadd(text, bigint, timestamp) RETURNS timestamp STABLE LANGUAGE sql AS $$
    SELECT $3 + $2 * CASE standin.unit($1) WHEN 'quarter' THEN interval '3 months'
                                           ELSE ('1 ' || standin.unit($1))::interval END $$;

-- Counts the boundaries that are crossed, not whole units.
CREATE FUNCTION datediff(text, timestamp, timestamp) RETURNS bigint STABLE LANGUAGE sql AS $$
    SELECT round(CASE WHEN unit IN ('year', 'quarter', 'month')
        THEN (extract(year FROM age(b, a)) * 12 + extract(month FROM age(b, a)))
             / CASE unit WHEN 'year' THEN 12 WHEN 'quarter' THEN 3 ELSE 1 END
        ELSE extract(epoch FROM b - a) / extract(epoch FROM ('1 ' || unit)::interval) END)::bigint
    FROM standin.unit($1) unit,
         LATERAL (SELECT CASE unit WHEN 'week' THEN interval '1 day' ELSE '0' END) s (to_monday),
         date_trunc(unit, $2 + to_monday) a, date_trunc(unit, $3 + to_monday) b $$;

GRANT USAGE ON SCHEMA standin TO public;
GRANT SELECT ON ALL TABLES IN SCHEMA standin TO public;
GRANT INSERT, UPDATE ON tables, external_schemas TO public;
