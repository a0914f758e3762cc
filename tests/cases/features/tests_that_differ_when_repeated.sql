-- A row never loses a source column because a test came out otherwise when the plan repeated it.
-- script not on stand-ins: functions and settings
CREATE TABLE feed AS SELECT g AS id, g::text AS raw FROM generate_series(1, 60) g;
CREATE VIEW typed AS SELECT id, raw::int AS n FROM feed;
CREATE VIEW coin AS SELECT id, random() AS lot FROM feed;
CREATE TABLE t AS SELECT id, 0 AS n FROM feed;
CREATE VIEW through AS TABLE t;
CREATE FUNCTION toss(t) RETURNS boolean LANGUAGE sql VOLATILE AS 'SELECT random() < 0.5';
CREATE FUNCTION drawn(a int, lot float8 DEFAULT random()) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN lot < 0.5; END';
CREATE FUNCTION mislabelled(int) RETURNS boolean LANGUAGE plpgsql STABLE AS 'BEGIN RETURN random() < 0.5; END';
\set head 'MERGE INTO t USING typed s ON t.id = s.id WHEN MATCHED'
\set sound 'SELECT count(*) FROM t WHERE n IS NULL'
:head AND (SELECT lot FROM coin c WHERE c.id = s.id) < 0.5 THEN UPDATE SET n = s.n WHEN MATCHED THEN UPDATE SET n = -1;
:sound;
:head AND drawn(s.id) THEN UPDATE SET n = s.n WHEN MATCHED THEN UPDATE SET n = -1;
:sound;
:head AND mislabelled(s.id) THEN UPDATE SET n = s.n WHEN MATCHED THEN UPDATE SET n = -1;
:sound;
:head AND t.toss THEN UPDATE SET n = s.n WHEN MATCHED THEN UPDATE SET n = -1;
:sound;
:head THEN UPDATE SET n = CASE WHEN t.toss THEN s.n ELSE -1 END;
:sound;
:head THEN UPDATE SET n = CASE WHEN drawn(s.id) THEN s.n ELSE -1 END;
:sound;
:head THEN UPDATE SET n = CASE WHEN mislabelled(s.id) THEN s.n ELSE -1 END;
:sound;
MERGE INTO through t USING typed s ON t.id = s.id WHEN MATCHED THEN UPDATE SET n = CASE WHEN mislabelled(s.id) THEN s.n ELSE -1 END;
:sound;
SET my.latest = '';
:head THEN UPDATE SET id = s.id + 0 * length(set_config('my.latest', s.id::text, true)),
  n = CASE WHEN current_setting('my.latest') = s.id::text THEN s.n ELSE -1 END;
:sound;
