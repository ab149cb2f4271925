--
-- Turning alerts on and off, DDL on their levels, and rights.
--
\pset format unaligned
\set SHOW_CONTEXT never
SET client_min_messages = warning;
CREATE ROLE regress_recorder;
CREATE ROLE regress_listener;
CREATE SCHEMA alerts_ddl;
CREATE SCHEMA alerts_moved;
GRANT ALL ON SCHEMA alerts_ddl, alerts_moved TO PUBLIC;
SET search_path = alerts_ddl, alerts_moved, public;
CREATE VIEW tables AS
SELECT string_agg(concat_ws(' of ', relname, substring(relowner::regrole::text, 'regress_(.*)')), ', '
                  ORDER BY relname) AS tables
FROM pg_class WHERE relkind = 'r' AND relname ~ '_(alerts|said|cohorts|alerting)$';
GRANT SELECT ON tables TO PUBLIC;
SET ROLE regress_recorder;

CREATE TABLE events (ts int, device int, zone varchar(2), event text, down boolean);
INSERT INTO events VALUES (0, 1, 'a', '', true);
CREATE PROCEDURE report(ts int, device bigint, zone text, down boolean) LANGUAGE sql AS $$
    INSERT INTO events VALUES (ts, device, zone, '', down);
    SELECT windowing.advance('devices'::text::regclass);
$$;

-- Refusals leave nothing behind.
SELECT windowing.record('devices', 'events', 'ts', '{event}', 'down', alerts => true);
SELECT windowing.record('devices', 'events', 'ts', '{device}', 'down', parents => '{zone}', every => NULL,
    alerts => true);
SELECT rows_read FROM windowing.advance('devices');
SELECT windowing.create_rollup(repeat('z', 57), 'devices', '{zone}', alerts => true);
CREATE TABLE zones_alerts ();
SELECT windowing.create_rollup('zones', 'devices', '{zone}', alerts => true);
DROP TABLE zones_alerts;
SELECT name FROM windowing.recordings;

-- if_not_exists compares them too.
SELECT windowing.create_rollup('zones', 'devices', '{zone}');
SELECT windowing.create_rollup('zones', 'devices', '{zone}', if_not_exists => true, alerts => true);
SELECT windowing.record('devices', 'events', 'ts', '{device}', 'down', parents => '{zone}', every => NULL,
    if_not_exists => true);

-- On, on again, off, on with what was missed, and on anew.
SELECT windowing.alter_rollup('zones', alerts => true), windowing.alter_rollup('zones', alerts => true);
SELECT windowing.alter_rollup('zones', alerts => false);
CALL report(10, 1, 'a', false);
SELECT event, zone, during FROM zones_alerts;
SELECT name, alerts FROM windowing.recordings ORDER BY name;
DELETE FROM zones_alerts;
SELECT windowing.alter_rollup('zones', alerts => true);
SELECT alert_id, event, window_id, zone, during FROM zones_alerts;
SELECT windowing.alter_rollup('zones', alerts => false);
DROP TABLE zones_alerts;
TABLE tables;
SELECT windowing.alter_rollup('zones', alerts => true);
SELECT event, zone, during FROM zones_alerts ORDER BY alert_id;

-- The table follows its view's name, schema and columns, and takes columns of the user's.
ALTER VIEW zones RENAME TO areas;
ALTER VIEW areas SET SCHEMA alerts_moved;
ALTER VIEW areas RENAME zone TO area;
ALTER VIEW areas RENAME area TO event;
ALTER TABLE areas_alerts DROP area;
ALTER TABLE areas_alerts RENAME during TO times;
ALTER TABLE areas_alerts ALTER area TYPE int USING 0;
ALTER TABLE areas_alerts ADD is_acknowledged boolean DEFAULT false;
ALTER VIEW devices RENAME TO machines;
SELECT alerts FROM windowing.recordings ORDER BY name;
ALTER VIEW machines RENAME TO devices;
CALL report(20, 1, 'a', true);
SELECT event, area, during, is_acknowledged FROM alerts_moved.areas_alerts WHERE alert_id = 3;

-- And a wider column of the source.
ALTER TABLE events ALTER device TYPE bigint, ALTER zone TYPE text;
CALL report(30, 5000000000, 'north', true);
CALL report(40, 1, 'a', false);
SELECT event, window_id, device, during FROM devices_alerts WHERE alert_id > 2 ORDER BY alert_id;
SELECT event, window_id, area, during FROM areas_alerts WHERE alert_id > 2 ORDER BY alert_id;

-- They go with their level. To drop their table turns them off.
SELECT windowing.drop_rollup('areas');
TABLE tables;
SELECT windowing.create_rollup('zones', 'devices', '{zone}', alerts => true);
DROP TABLE zones_alerts;
CALL report(50, 1, 'a', true);
TABLE tables;

-- Another role's roll-up: its triggers run as that role, and its faults do not stop the recording.
GRANT SELECT ON devices, devices_spans TO regress_listener;
SET ROLE regress_listener;
SELECT count(*) FROM devices_alerts;
SELECT windowing.create_rollup('watched', 'devices', '{zone}', alerts => true);
CREATE TABLE pages (paged_by name CONSTRAINT pager_is_broken CHECK (false));
CREATE FUNCTION page() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO pages VALUES (current_user);
    RETURN NULL;
END $$;
CREATE TRIGGER page AFTER INSERT ON watched_alerts FOR EACH ROW EXECUTE FUNCTION page();
SET ROLE regress_recorder;
CALL report(60, 1, 'a', false);
SELECT event, during FROM devices_alerts ORDER BY alert_id DESC LIMIT 1;
SELECT alerts_error FROM windowing.recordings WHERE name = 'watched';
SET ROLE regress_listener;
SELECT alerts_error FROM windowing.recordings WHERE name = 'watched';
ALTER TABLE pages DROP CONSTRAINT pager_is_broken;
SET ROLE regress_recorder;
SELECT rows_read FROM windowing.advance('devices');

-- It hears nothing while it may not read the spans.
REVOKE SELECT ON devices_spans FROM regress_listener;
CALL report(70, 1, 'a', true);
RESET ROLE;
TABLE pages;
SELECT event, during FROM watched_alerts ORDER BY alert_id DESC LIMIT 1;

-- The tables have their view's owner.
ALTER TABLE watched_alerts OWNER TO regress_recorder;
DROP TRIGGER page ON watched_alerts;
ALTER VIEW watched OWNER TO regress_recorder;
CALL report(80, 2, 'b', false);
SELECT event, during FROM watched_alerts ORDER BY alert_id DESC LIMIT 1;
TABLE tables;

-- keep_results leaves them as plain tables.
SELECT windowing.drop_stream('devices', cascade => true, keep_results => true);
TABLE tables;
DROP TABLE devices_spans, devices_spans_late, devices_alerts, watched_alerts;

-- With row security on the source, only the owner sees alerts until there is a policy.
SET ROLE regress_recorder;
ALTER TABLE events ENABLE ROW LEVEL SECURITY;
SELECT windowing.record('devices', 'events', 'ts', '{device}', 'down', parents => '{zone}', every => NULL,
    alerts => true);
SELECT windowing.create_rollup('zones', 'devices', '{zone}', alerts => true);
SELECT rows_read FROM windowing.advance('devices');
GRANT SELECT ON devices, devices_spans, devices_alerts, zones_alerts TO regress_listener;
SET ROLE regress_listener;
SELECT (SELECT count(*) FROM devices_alerts) AS devices, (SELECT count(*) FROM zones_alerts) AS zones;
SELECT windowing.create_rollup('watched', 'devices', '{zone}', alerts => true);
SET ROLE regress_recorder;
CREATE POLICY north ON zones_alerts FOR SELECT USING (zone = 'north');
SET ROLE regress_listener;
SELECT event, zone FROM zones_alerts;

RESET ROLE;
DROP VIEW devices CASCADE;
TABLE tables;
DROP SCHEMA alerts_ddl, alerts_moved CASCADE;
DROP ROLE regress_recorder, regress_listener;
