--
-- What <name>_alerts says (rule 19). alerts_ddl.sql has its life and its rights.
--
\pset format unaligned
SET client_min_messages = warning;
CREATE SCHEMA alerts;
SET search_path = alerts, public;

-- One unit of time is a day, so that the clock does not run on while the test does.
CREATE TABLE events (ts int, device text, zone text, kw int, down boolean);
SELECT windowing.record('devices', 'events', 'ts', '{device}', 'down', parents => '{zone}',
    weight => 'kw', time_unit => '1 day', watermark_delay => '0', purge_after => NULL, every => NULL,
    alerts => true);
SELECT windowing.create_rollup('zones', 'devices', '{zone}', alerts => true);
SELECT windowing.create_rollup('world', 'zones', '{}', 'active_count = total_count',
    open_after => '10 days', alerts => true);
SELECT name, alerts FROM windowing.recordings ORDER BY name;
SELECT attname, atttypid::regtype FROM pg_attribute
WHERE attrelid = 'zones_alerts'::regclass AND attnum > 0 ORDER BY attnum;

-- The tables are the user's to empty. This shows the new alerts, and deletes them.
CREATE FUNCTION news() RETURNS TABLE (of text, event text, window_id bigint, during int8range, counts text)
LANGUAGE sql AS $$
    WITH devices AS (DELETE FROM devices_alerts RETURNING *),
         zones AS (DELETE FROM zones_alerts RETURNING *),
         world AS (DELETE FROM world_alerts RETURNING *)
    SELECT of, event, window_id, during, counts FROM (
        SELECT 0 AS height, alert_id, device AS of, event, window_id, during, '' AS counts FROM devices
        UNION ALL SELECT 1, alert_id, zone, event, window_id, during,
            format('%s/%s, %s/%s kW', active_count, total_count, active_weight, total_weight) FROM zones
        UNION ALL SELECT 2, alert_id, 'world', event, window_id, during,
            format('%s/%s, %s/%s kW', active_count, total_count, active_weight, total_weight) FROM world) a
    ORDER BY height, alert_id
$$;
CREATE FUNCTION pass() RETURNS TABLE (of text, event text, window_id bigint, during int8range, counts text)
LANGUAGE sql AS $$ SELECT windowing.advance('devices'); SELECT * FROM news() $$;
CREATE PROCEDURE report(ts int, device text, down boolean) LANGUAGE sql AS $$
    INSERT INTO events VALUES (ts, device, upper(left(device, 1)), right(device, 1)::int * 10, down)
$$;

-- One outage of a zone is one pair of alerts, though its devices hand over.
CALL report(0, 'a1', false);
CALL report(0, 'a2', false);
CALL report(0, 'b1', false);
CALL report(10, 'a1', true);
SELECT * FROM pass();
CALL report(20, 'a2', true);
CALL report(20, 'a1', false);
SELECT * FROM pass();
CALL report(30, 'a2', false);
SELECT * FROM pass();

-- A window that opens and ends within a pass. A pass with no effect says nothing.
CALL report(40, 'a1', true);
CALL report(50, 'a1', false);
SELECT * FROM pass();
CALL report(55, 'a1', false);
SELECT * FROM pass();

-- A late row moves a start.
CALL report(5, 'a1', true);
SELECT * FROM pass();

-- A correction merges two of the zone's windows. The earlier one stays.
UPDATE events SET ts = 45 WHERE ts = 30;
SELECT * FROM pass();

-- A late pair of rows splits it. The second part's end has the counts of its own time.
CALL report(25, 'a2', false);
CALL report(28, 'a2', true);
SELECT * FROM pass();

-- A window that never happened; and one that has not ended after all.
DELETE FROM events WHERE ts = 40;
SELECT * FROM pass();
DELETE FROM events WHERE ts = 45;
SELECT * FROM pass();

-- The clock alone opens the world's window, from its true start.
CALL report(100, 'b1', true);
SELECT * FROM pass();
SELECT rows_read FROM windowing.advance('devices', 109);
SELECT * FROM news();
SELECT rows_read FROM windowing.advance('devices', 110);
SELECT * FROM news();

-- A new rule is applied to the past, here and above.
SELECT windowing.alter_rollup('zones', rule => 'active_weight > 10');
SELECT * FROM news();
SELECT windowing.alter_rollup('zones', rule => 'active_count > 0');
SELECT * FROM news();

-- repair and reset say only what they change. reset takes the clock back, and with it what that decided.
SELECT windowing.repair('devices') IS NOT NULL AS repaired;
SELECT windowing.reset('devices') IS NOT NULL AS reset;
SELECT rows_read FROM windowing.advance('devices', 110);
SELECT * FROM news();
SET windowing.deletes = 'purge';
DELETE FROM events WHERE ts = 5;
RESET windowing.deletes;
SELECT * FROM pass();
SELECT windowing.repair('devices', force => true) IS NOT NULL AS repaired;
SELECT * FROM news();

-- A trigger pages once for each outage. If it fails, so does the pass, and the next one pages.
CREATE TABLE pages (zone text, since int CONSTRAINT pager_is_broken CHECK (false));
CREATE FUNCTION page() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO pages VALUES (NEW.zone, lower(NEW.during));
    RETURN NULL;
END $$;
CREATE TRIGGER page AFTER INSERT ON zones_alerts FOR EACH ROW WHEN (NEW.event = 'opened')
    EXECUTE FUNCTION page();
CALL report(120, 'c1', true);
\set VERBOSITY terse
SELECT * FROM pass();
\set VERBOSITY default
ALTER TABLE pages DROP CONSTRAINT pager_is_broken;
SELECT * FROM pass();
TABLE pages;

-- A rule that fails does not stop the recording. Its alerts wait, and catch up.
SELECT windowing.alter_rollup('zones', rule => 'active_count * 3 / (3 - total_count) > 0');
CALL report(130, 'a3', false);
SELECT * FROM pass();
CALL report(135, 'c1', false);
SELECT of, event FROM pass() WHERE of = 'c1';
SELECT name, alerts_error FROM windowing.recordings ORDER BY name;
SELECT warning LIKE '%alerts of alerts.zones have fallen behind%' AS warns FROM windowing.streams;
SELECT windowing.alter_rollup('zones', rule => 'active_count > 0');
SELECT * FROM news();
SELECT count(alerts_error) FROM windowing.recordings;

-- forget takes the key's alerts. The levels above see a correction.
CALL report(140, 'c1', true);
SELECT rows_read FROM windowing.advance('devices');
DELETE FROM zones_alerts;
DELETE FROM world_alerts;
SET windowing.deletes = 'purge';
DELETE FROM events WHERE device = 'c1';
RESET windowing.deletes;
SELECT windowing.forget('devices', '{"device": "c1"}') IS NOT NULL AS forgotten;
SELECT * FROM news();

-- retain says nothing, and a window that began before the horizon keeps its start.
SELECT windowing.alter_stream('devices', retain => '20 days');
CALL report(200, 'a1', false);
CALL report(200, 'a2', true);
CALL report(200, 'b1', true);
SELECT * FROM pass();
SELECT zone, during FROM zones ORDER BY zone;
CALL report(210, 'a2', false);
SELECT * FROM pass();

-- retain_changes trims them.
CALL report(220, 'a2', true);
SELECT rows_read FROM windowing.advance('devices');
UPDATE zones_alerts SET alert_at = alert_at - interval '2 hours';
SELECT windowing.alter_stream('devices', retain_changes => '1 hour');
SELECT * FROM pass();

-- Alerts begin with the windows that the level has. This one has segments, and a key by expression.
CREATE TABLE beats (ts timestamptz, device int, zone text, stage text);
INSERT INTO beats VALUES ('2024-03-01 00:00', 1, 'a', 'live'), ('2024-03-01 00:00', 2, 'A', 'test'),
    ('2024-03-01 01:00', 1, 'a', 'live');
SET client_min_messages = error;
SELECT windowing.record('silent', 'beats', 'ts', '{device}', segments => '{stage}', parents => '{zone}',
    silent_after => '10 minutes', watermark_delay => '0', every => NULL);
SELECT rows_read FROM windowing.advance('silent');

-- The user's functions run with the creator's search path, but nothing there replaces one of the server's.
CREATE TABLE places AS SELECT zone, 'A'::varchar(3) AS site FROM unnest('{a, A}'::text[]) AS zone;
CREATE FUNCTION site_of(text) RETURNS text STABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN (SELECT site FROM places WHERE zone = $1); END';
CREATE FUNCTION range_merge(tstzmultirange) RETURNS tstzrange RETURN 'empty'::tstzrange;
SELECT windowing.create_rollup('sites', 'silent', ARRAY['site_of(zone)::varchar(3) AS site'], alerts => true);
SET search_path = public;
INSERT INTO alerts.beats VALUES ('2024-03-01 01:05', 2, 'A', 'test');
SELECT rows_read FROM windowing.advance('alerts.silent', timestamptz '2024-03-01 01:05');
SET search_path = alerts, public;
SELECT alert_id, event, window_id, site, stage, lower(during)::time, upper(during)::time
FROM sites_alerts ORDER BY alert_id;
SELECT count(alerts_error) FROM windowing.recordings;

-- forget reaches a key that is made from the forgotten column, unless others still share its value.
-- The first roll-up brings a function upper(int8range), which no query of ours may take for the server's.
CREATE TABLE logins (ts int, tenant int, person text, town text, away boolean);
INSERT INTO logins VALUES (0, 1, 'ann', 'x', true), (1, 1, 'ann', 'y', true), (0, 1, 'abe', 'z', true),
    (0, 1, 'bob', 'x', true), (0, 2, 'bob', 'x', true), (0, 1, 'cy', 'x', true);
SELECT windowing.record('away', 'logins', 'ts', '{tenant, person}', 'away', parents => '{person, town}',
    every => NULL, purge_after => NULL);
SELECT rows_read FROM windowing.advance('away');
SELECT windowing.create_rollup(name, 'away', ARRAY[key || ' AS shown'], alerts => true)
FROM (VALUES ('upper', 'upper(person)'), ('mixed', 'person || town'), ('initials', 'left(person, 1)'),
             ('towns', 'upper(town)')) AS levels (name, key);
SELECT windowing.create_rollup('people', 'away', '{person}', alerts => true);
SELECT windowing.alter_rollup('people', alerts => false);
DELETE FROM logins WHERE person = 'ann' OR tenant = 2;
SELECT windowing.forget('away', '{"person": "ann"}'), windowing.forget('away', '{"tenant": 2, "person": "bob"}');
SELECT count(windowing.alter_rollup(name::regclass, alerts => false)) FROM windowing.recordings WHERE child = 'away';
SET windowing.deletes = 'purge';
DELETE FROM logins WHERE person = 'cy';
RESET windowing.deletes;
SELECT windowing.forget('away', '{"tenant": 1, "person": "cy"}');
SELECT name, string_agg(shown || ' ' || event, ', ' ORDER BY shown COLLATE "C", alert_id) FROM (
    SELECT 'upper' AS name, shown, event, alert_id FROM upper_alerts
    UNION ALL SELECT 'mixed', shown, event, alert_id FROM mixed_alerts
    UNION ALL SELECT 'initials', shown, event, alert_id FROM initials_alerts
    UNION ALL SELECT 'towns', shown, event, alert_id FROM towns_alerts
    UNION ALL SELECT 'people', person, event, alert_id FROM people_alerts) AS alerts
GROUP BY name ORDER BY name;

DROP SCHEMA alerts CASCADE;
