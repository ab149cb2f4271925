--
-- Roll-ups as database objects: refusals, renames, dependencies and rights.
--
SET client_min_messages = warning;
CREATE ROLE regress_rollup_owner;
CREATE ROLE regress_rollup_reader;
CREATE SCHEMA objects AUTHORIZATION regress_rollup_owner;
GRANT ALL ON SCHEMA objects TO regress_rollup_reader;
SET search_path = objects, public;

-- An ordinary role does all of it.
SET ROLE regress_rollup_owner;
CREATE TABLE events (ts int, device int, zone int, region int, stage text, down boolean);
INSERT INTO events VALUES (1, 1, 10, 100, 'Live', true), (5, 1, 10, 100, 'Live', false);
SELECT windowing.record('devices', 'events', 'ts', '{device}', 'down', '{stage}', '{zone, region}',
    every => NULL);
SELECT rows_read FROM windowing.advance('devices');

-- Refusals
SELECT windowing.create_rollup('bad', 'events', '{zone}');
SELECT windowing.create_rollup('bad', 'devices', '{device}');
SELECT windowing.create_rollup('bad', 'devices', '{zone, zone}');
SELECT windowing.create_rollup('bad', 'devices', NULL);
SELECT windowing.create_rollup('bad', 'devices', '{zone}', 'active_count');
SELECT windowing.create_rollup('bad', 'devices', '{zone}', 'region = 1');
CREATE FUNCTION pg_temp.enough(bigint) RETURNS boolean IMMUTABLE RETURN $1 > 1;
\set VERBOSITY sqlstate
SELECT windowing.create_rollup('bad', 'devices', '{zone}', 'pg_temp.enough(active_count)');
SELECT windowing.alter_rollup(windowing.create_rollup('bad', 'devices', '{zone}'), 'pg_temp.enough(active_count)');
\set VERBOSITY default
SELECT windowing.create_rollup('pg_temp.brief', 'devices', '{zone}', 'pg_temp.enough(active_count)');
SELECT windowing.drop_rollup('brief');
SELECT windowing.create_rollup('bad', 'devices', '{zone}', 'sum(active_count) > 0');
SELECT windowing.create_rollup('bad', 'devices', '{zone}', 'random() < 0.5');
SELECT windowing.create_rollup('bad', 'devices', '{zone}', segments => '{device}');
SELECT windowing.create_rollup('bad', 'devices', '{zone}', segments => '{stage, lower(stage) AS stage}');
SELECT windowing.create_rollup('bad', 'devices', '{zone}', segments => '{stage AS during}');
SELECT windowing.create_rollup('bad', 'devices', '{zone}', segments => '{stage || stage}');
SELECT windowing.create_rollup('bad', 'devices', '{zone}', segments => '{max(stage)}');
SELECT windowing.create_rollup('bad', 'devices', '{zone}', segments => '{to_json(stage)}');
SELECT windowing.create_rollup('bad', 'devices', '{zone}', segments => '{ROW(stage)}');
SELECT windowing.create_rollup('events', 'devices', '{zone}');
CREATE FUNCTION taken(int8range) RETURNS int RETURN 1;
SELECT windowing.create_rollup('taken', 'devices', '{zone}');
DROP FUNCTION taken;
BEGIN READ ONLY;
SELECT windowing.create_rollup('bad', 'devices', '{zone}');
ROLLBACK;

-- A rule or a segment is one expression, and nothing more.
SELECT windowing.create_rollup('bad', 'devices', '{zone}', 'true; DROP TABLE events');
SELECT windowing.create_rollup('bad', 'devices', '{zone}', 'down FROM events');
SELECT windowing.create_rollup('bad', 'devices', '{zone}', '');
SELECT windowing.create_rollup('bad', 'devices', '{zone}', segments => ARRAY['stage, 1 AS one']);
\echo :LAST_ERROR_SQLSTATE
SELECT to_regclass('bad') IS NULL AS nothing_left;

CREATE FUNCTION enough(bigint) RETURNS boolean STABLE RETURN $1 > 0;
CREATE FUNCTION tidy(text) RETURNS text IMMUTABLE RETURN lower($1);
SELECT windowing.create_rollup('zones', 'devices', '{zone}', 'enough(active_count) -- any',
    ARRAY['tidy(stage) AS stage']);

-- if_not_exists accepts the same definition, however it is spelled, and no other.
SELECT windowing.create_rollup('zones', 'devices', '{ZONE}', 'objects.ENOUGH( active_count )',
    ARRAY['tidy(stage) stage'], if_not_exists => true);
SELECT windowing.create_rollup('zones', 'devices', '{zone}', 'enough(active_count)', if_not_exists => true);
SELECT windowing.create_rollup('events', 'devices', '{zone}', if_not_exists => true);

-- Anything may be renamed, and a roll-up built afterwards still has its child's meaning.
ALTER FUNCTION enough RENAME TO plenty;
ALTER FUNCTION tidy RENAME TO neat;
CREATE FUNCTION enough(bigint) RETURNS boolean RETURN false;
ALTER VIEW zones RENAME TO "Zone Outages";
ALTER VIEW "Zone Outages" RENAME COLUMN stage TO "Phase";
ALTER VIEW "Zone Outages" RENAME COLUMN zone TO area;
ALTER TABLE devices_spans RENAME TO evidence;
SELECT windowing.create_rollup('regions', '"Zone Outages"', '{region}');
TABLE regions;
SELECT * FROM "Zone Outages"(int8range(2, 3));
SELECT name, child, key, spans FROM windowing.recordings ORDER BY name COLLATE "C";
SELECT depth, name, key, segments FROM windowing.explain('regions', '{}', NULL::int8range);
ALTER VIEW "Zone Outages" RENAME TO zones;

-- Reading follows the grants on the view. The function gives no more, and needs no more.
SET ROLE regress_rollup_reader;
TABLE regions;
SELECT * FROM regions(NULL);
SELECT * FROM windowing.export('regions');
SELECT * FROM windowing.timeline('regions');
SELECT * FROM windowing.compare('regions', 'regions', '{}', NULL::int8range);
SET ROLE regress_rollup_owner;
GRANT SELECT ON regions TO regress_rollup_reader;
SET ROLE regress_rollup_reader;
TABLE regions;
SELECT * FROM regions(int8range(2, 3));
SELECT * FROM windowing.timeline('regions', '[0,10)', 10);

-- explain shows every level, so it takes a grant on each view, but none on the spans.
SELECT count(*) FROM windowing.explain('regions', '{}', NULL::int8range);
SET ROLE regress_rollup_owner;
GRANT SELECT ON zones, devices TO regress_rollup_reader;
SET ROLE regress_rollup_reader;
SELECT count(*) FROM windowing.explain('regions', '{}', NULL::int8range);

-- A new roll-up reads the spans, and so does a view that only claims to be one.
SELECT windowing.create_rollup('mine', 'zones', '{region}');
CREATE VIEW claimed AS SELECT 10 AS zone, int8range(0, 9) AS during
FROM (SELECT true FROM (SELECT 1, 1, 1) counts) rule_1, (SELECT FROM (SELECT 1) child) segments_1
WHERE windowing.rollup_of('evidence', 'devices', '{3}', '', '{}');
SELECT * FROM windowing.explain('claimed', '{}', NULL::int8range);
DROP VIEW claimed;
SELECT windowing.drop_rollup('regions');

-- A rule runs as its reader, never as an owner. Its tables are read with its own view's rights.
SET ROLE regress_rollup_owner;
CREATE TABLE quorum AS SELECT 1 AS needed;
SELECT windowing.create_rollup('as_reader', 'devices', '{zone}',
    $$current_user = 'regress_rollup_reader' AND active_count >= (TABLE quorum)$$);
GRANT SELECT ON as_reader TO regress_rollup_reader;
SELECT count(*) FROM as_reader(NULL);
SET ROLE regress_rollup_reader;
SELECT count(*) FROM as_reader(NULL);
RESET ROLE;
SELECT windowing.create_rollup('borrowed', 'as_reader', '{region}');
SET ROLE regress_rollup_owner;

-- A child cannot be dropped from under its parent.
\set VERBOSITY terse
SELECT windowing.drop_rollup('zones');
DROP VIEW zones;
DROP FUNCTION plenty;
\set VERBOSITY default
SELECT windowing.drop_rollup('devices');
SELECT windowing.drop_rollup('events');
SELECT windowing.drop_rollup('nothing');
SELECT windowing.drop_rollup('nothing', if_exists => true);
SELECT windowing.drop_rollup('as_reader');
SELECT windowing.create_rollup('plain', 'devices', '{zone}');
DROP VIEW plain;
SELECT windowing.drop_rollup('zones', cascade => true);
SELECT name FROM windowing.recordings;
SELECT proname FROM pg_proc WHERE pronamespace = 'objects'::regnamespace ORDER BY 1;

RESET ROLE;
DROP OWNED BY regress_rollup_owner, regress_rollup_reader CASCADE;
DROP ROLE regress_rollup_owner, regress_rollup_reader;
SELECT count(*) FROM windowing.recordings;
