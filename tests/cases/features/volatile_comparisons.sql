-- An operator of the user's that is spelt like a comparison is evaluated once, if it may vary.
-- script not on stand-ins: operators
CREATE TABLE feed AS SELECT g AS id, g::text AS raw, '{"a": 1}'::json AS doc FROM generate_series(1, 60) g;
INSERT INTO feed VALUES (61, 'junk', '{}');
CREATE VIEW typed AS SELECT id, raw::int AS n, doc FROM feed;
CREATE TABLE t AS SELECT id, 0 AS n FROM feed;
CREATE VIEW through AS TABLE t;
-- This one is volatile only because it does not say otherwise, so it still spares a column.
CREATE FUNCTION same(json, json) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN $1::jsonb IS NOT DISTINCT FROM $2::jsonb; END';
CREATE OPERATOR = (LEFTARG = json, RIGHTARG = json, PROCEDURE = same);
MERGE INTO t USING typed s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = CASE WHEN s.doc = '{"a":1}'::json THEN s.n ELSE -1 END;
-- not on greenplum-cluster: its views are not updatable
MERGE INTO through t USING typed s ON t.id = s.id WHEN MATCHED AND s.doc = '{"a":1}'::json THEN UPDATE SET n = t.n + s.n WHEN MATCHED THEN DELETE;
SELECT count(*), sum(n) FROM t;
DELETE FROM feed WHERE id = 61;
CREATE FUNCTION toss(int, text) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN random() < 0.5; END';
CREATE OPERATOR < (LEFTARG = int, RIGHTARG = text, PROCEDURE = toss);
CREATE OPERATOR <= (LEFTARG = int, RIGHTARG = text, PROCEDURE = toss);
CREATE OPERATOR ~~ (LEFTARG = int, RIGHTARG = text, PROCEDURE = toss);
\set head 'MERGE INTO t USING typed s ON t.id = s.id WHEN MATCHED'
\set sound 'SELECT count(*), count(n) FROM t'
:head THEN UPDATE SET n = CASE WHEN s.id < 'a'::text THEN s.n ELSE -1 END;
:sound;
:head AND s.id < 'a'::text THEN UPDATE SET n = s.n WHEN MATCHED THEN UPDATE SET n = -1;
:sound;
:head THEN UPDATE SET n = CASE WHEN s.id BETWEEN 0 AND 'a'::text THEN s.n ELSE -1 END;
:sound;
:head THEN UPDATE SET n = CASE WHEN s.id < ANY (ARRAY['a']) THEN s.n ELSE -1 END;
:sound;
:head THEN UPDATE SET n = CASE WHEN s.id LIKE 'a' THEN s.n ELSE -1 END;
:sound;
UPDATE t SET n = 0;
-- not on greenplum-cluster: its views are not updatable
MERGE INTO through t USING feed s ON t.id = s.id WHEN MATCHED AND s.id < 'a'::text THEN UPDATE SET n = t.n + 1 WHEN MATCHED THEN UPDATE SET n = 1 + t.n;
SELECT count(*), sum(n) FROM t;
CREATE OPERATOR = (LEFTARG = int, RIGHTARG = text, PROCEDURE = toss);
:head THEN UPDATE SET n = CASE s.id WHEN 'a'::text THEN s.n ELSE -1 END;
:sound;
:head THEN UPDATE SET n = CASE WHEN s.id IN ('a'::text) THEN s.n ELSE -1 END;
:sound;
DO $$ BEGIN
  MERGE INTO t USING typed s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = CASE WHEN s.id < 'a'::text THEN s.n ELSE -1 END;
END $$;
:sound;
