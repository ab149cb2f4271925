--
-- To its user, a recording or a roll-up is its view: ALTER VIEW and DROP VIEW reach all its parts.
--
SET client_min_messages = warning;
CREATE ROLE regress_first_owner;
CREATE ROLE regress_next_owner ROLE regress_first_owner;
CREATE SCHEMA here AUTHORIZATION regress_next_owner;
CREATE SCHEMA there AUTHORIZATION regress_next_owner;
SET search_path = here, there, public;

CREATE TEMP VIEW parts AS
SELECT schema::regnamespace, owner::regrole, string_agg(name, ', ' ORDER BY name COLLATE "C") AS names
FROM (SELECT relnamespace, relowner, relname::text FROM pg_class
      WHERE relkind IN ('r', 'v') AND relname <> 'events'
      UNION ALL SELECT pronamespace, proowner, proname || '()' FROM pg_proc) objects (schema, owner, name)
WHERE schema::regnamespace::text IN ('here', 'there') GROUP BY 1, 2 ORDER BY 1, 2;
GRANT SELECT ON parts TO PUBLIC;

SET ROLE regress_first_owner;
CREATE TABLE events (ts int, device int, zone int, down boolean);
GRANT SELECT ON events TO regress_next_owner;
SELECT windowing.record('devices', 'events', 'ts', '{device}', 'down', parents => '{zone}', every => NULL);
SELECT windowing.create_rollup('zones', 'devices', '{zone}');
TABLE parts;

-- A recording has no query to alter, so the hint names another way.
ALTER TABLE events DROP down;

-- A rename frees every old name. A function of the user's own keeps its name.
CREATE FUNCTION zone_7(during int8range) RETURNS SETOF zones
BEGIN ATOMIC SELECT * FROM windowing.windows(NULL::zones, during, '{"zone": 7}'); END;
ALTER VIEW devices RENAME TO "Pumps";
ALTER TABLE zones RENAME TO areas;
TABLE parts;
SELECT windowing.record('devices', 'events', 'ts', '{device}', 'down', parents => '{zone}', every => NULL);
SELECT windowing.create_rollup('zones', 'devices', '{zone}');
DROP VIEW devices, zones;
TABLE parts;

-- A name must leave room for the endings.
ALTER VIEW "Pumps" RENAME TO a_name_that_fits_the_view_but_not_the_changelog_of_its_spans;

ALTER VIEW "Pumps" SET SCHEMA there;
ALTER VIEW areas SET SCHEMA there;
ALTER VIEW "Pumps" OWNER TO regress_next_owner;
ALTER VIEW areas OWNER TO regress_next_owner;
TABLE parts;

INSERT INTO events VALUES (1, 1, 7, true);
SET ROLE regress_next_owner;
SELECT rows_read FROM windowing.advance('"Pumps"');
SELECT device, during FROM there."Pumps"('[0,5)');
SELECT zone, during FROM there.areas('[0,5)');

-- The spans may have a name and a schema of their own, but the view must share their owner.
RESET ROLE;
ALTER TABLE "Pumps_spans" RENAME TO evidence;
ALTER TABLE evidence SET SCHEMA here;
ALTER TABLE evidence OWNER TO regress_first_owner;
TABLE parts;

-- Only what the user has built stands in the way of a drop.
\set VERBOSITY sqlstate
DROP VIEW "Pumps";
DROP VIEW areas;
\set VERBOSITY default
DROP FUNCTION zone_7;
DROP VIEW areas;
DROP VIEW "Pumps";
TABLE parts;

DROP SCHEMA here, there CASCADE;
DROP VIEW parts;
DROP ROLE regress_first_owner, regress_next_owner;
