-- availability: for each key, the share of its observed time that is in no window.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = error;
SET TimeZone = 'UTC';
SET IntervalStyle = 'postgres';
CREATE SCHEMA availability;
SET search_path = availability, public;

CREATE TABLE ev (ts int, device text, zone text, region text, stage text, down boolean);
SELECT windowing.record('r', 'ev', 'ts', '{device}', 'down', segments => '{stage}',
    parents => '{zone, region}', every => NULL);
SELECT windowing.create_rollup('zones', 'r', '{zone}');
SELECT windowing.create_rollup('regions', 'zones', '{region}', 'active_count = total_count', '{}');
SELECT * FROM windowing.availability('r', int8range(0, 100));
INSERT INTO ev VALUES
    (0, 'a', 'north', 'eu', 'live', false), (10, 'a', 'north', 'eu', 'live', true),
    (20, 'a', 'north', 'eu', 'test', true), (30, 'a', 'north', 'eu', 'test', false),
    (90, 'a', 'north', 'eu', 'test', true),
    (0, 'b', 'north', 'eu', 'live', false), (25, 'b', 'north', 'eu', 'live', true),
    (35, 'b', 'north', 'eu', 'live', false),
    (50, 'c', 'south', 'eu', 'live', false), (100, 'c', 'south', 'eu', 'live', false),
    (60, NULL, NULL, 'us', 'live', true);
SELECT windowing.advance('r');

-- A key is observed from its first row on, and has a row without a window. Segments that follow one
-- another or overlap are one incident. An open one is in no mean.
SELECT * FROM windowing.availability('r', int8range(0, 100));
SELECT * FROM windowing.availability('zones', int8range(0, 100));
SELECT * FROM windowing.availability('regions', int8range(0, 100));

-- Integer time without a unit has come as far as the recording has read.
SELECT key, observed FROM windowing.availability('zones', int8range(0, 1000));
SELECT key, observed FROM windowing.availability('zones', NULL::int8range);
SELECT count(*) FROM windowing.availability('zones', int8range(100, 1000));
SELECT count(*) FROM windowing.availability('zones', 'empty'::int8range);

-- North is down in [10,35). An incident has ended if it did by the range's end, and lasts for the time that
-- counts. In pieces it is still one, and in no time that counts it is none.
SELECT * FROM windowing.availability('zones', int8range(0, 30));
SELECT * FROM windowing.availability('zones', int8range(15, 35));
SELECT * FROM windowing.availability('zones', int8range(0, 50), excluding => '{[15,20), [25,30)}');
SELECT * FROM windowing.availability('zones', int8range(0, 50), within => '{[0,12), [33,)}', excluding => '{[0,4)}');
SELECT * FROM windowing.availability('zones', int8range(0, 50), excluding => '{[10,35)}');
SELECT count(*) FROM windowing.availability('zones', int8range(0, 50), within => '{}');

-- An absent key is not observed, and a roll-up's key is while any child is.
CREATE TABLE pings (ts int, device text, zone text, status int);
SELECT windowing.record('pinged', 'pings', 'ts', '{device}', 'status = 500', parents => '{zone}', every => NULL,
    silent_after => '10', when_silent => 'absent', retired_when => 'status = 410');
SELECT windowing.create_rollup('pinged_zones', 'pinged', '{zone}');
INSERT INTO pings VALUES (0, 'a', 'z', 500), (50, 'a', 'z', 200), (55, 'a', 'z', 410), (5, 'b', 'z', 200), (100, 'b', 'z', 200);
SELECT windowing.advance('pinged');
SELECT * FROM windowing.availability('pinged', int8range(0, 100));
SELECT * FROM windowing.availability('pinged_zones', int8range(0, 100));

-- By a key's expression, and with waits: the zone is down in [0,10), which is just long enough.
SELECT windowing.create_rollup('shouted', 'pinged', '{"upper(zone) AS zone"}', open_after => '10');
SELECT windowing.create_rollup('initials', 'shouted', '{"ascii(zone) AS code"}', 'active_count = 0');
SELECT * FROM windowing.availability('shouted', int8range(0, 100));
SELECT * FROM windowing.availability('initials', int8range(0, 100));

-- Timestamps. The future is not observed, even if a row is there already.
CREATE TABLE probes (ts timestamptz, monitor text, site text, down boolean);
SELECT windowing.record('sites', 'probes', 'ts', '{site}', 'down', partition_by => '{monitor}', every => NULL);
BEGIN;
INSERT INTO probes VALUES (now() - interval '4 hours', 'paris', 'shop', false),
    (now() - interval '1 hour', 'paris', 'shop', true), (now() + interval '2 minutes', 'paris', 'shop', false);
SELECT windowing.advance('sites');
SELECT * FROM windowing.availability('sites');
SELECT * FROM windowing.availability('sites', '[2000-01-01, infinity]');
SELECT * FROM windowing.availability('sites', excluding => tstzmultirange(tstzrange(now() - interval '30 minutes', NULL)));
SELECT count(*) FROM windowing.availability('sites', tstzrange(now(), NULL));
COMMIT;
CREATE TABLE days (day date, down boolean);
INSERT INTO days VALUES ('2024-03-01', true), ('2024-03-02', false), ('2024-03-04', true), ('2024-03-06', false);
SELECT windowing.record('closed', 'days', 'day', '{}', 'down', every => NULL);
SELECT windowing.advance('closed');
SELECT * FROM windowing.availability('closed', tsrange('2024-02-01', '2024-03-11'));

-- Refusals.
SELECT * FROM windowing.availability('ev');
SELECT * FROM windowing.availability(NULL);
SELECT * FROM windowing.availability('r');
SELECT * FROM windowing.availability('sites', int8range(0, 1));

-- It takes SELECT on the level's view, and obeys the policies of the spans.
CREATE ROLE regress_availability;
GRANT USAGE ON SCHEMA availability TO regress_availability;
GRANT SELECT ON zones TO regress_availability;
SET ROLE regress_availability;
SELECT key, observed, active FROM windowing.availability('zones', int8range(0, 100));
SELECT * FROM windowing.availability('r', int8range(0, 100));
SELECT * FROM windowing.availability('regions', 'empty'::int8range);
RESET ROLE;
ALTER TABLE r_spans ENABLE ROW LEVEL SECURITY;
CREATE POLICY only_b ON r_spans USING (device = 'b');
SET ROLE regress_availability;
SELECT key, observed, active FROM windowing.availability('zones', int8range(0, 100));
RESET ROLE;

-- Random rows, against a count of the instants.
SELECT windowing.drop_stream('r', cascade => true);
TRUNCATE ev;
SELECT windowing.record('r', 'ev', 'ts', '{device}', 'down', segments => '{stage}',
    parents => '{zone, region}', every => NULL);
SELECT windowing.create_rollup('zones', 'r', '{zone}');
SELECT windowing.create_rollup('regions', 'zones', '{region}', 'active_count >= 2', '{}');
SELECT setseed(0.7);
INSERT INTO ev
SELECT ts, 'd' || device, zone, CASE WHEN zone IN ('1', '2') THEN 'eu' WHEN zone IS DISTINCT FROM '3' THEN 'us' END,
       CASE WHEN random() < 0.3 THEN 'test' ELSE 'live' END, random() < 0.4
FROM (SELECT ts, device, nullif(floor(random() * 6), 0)::text AS zone
      FROM generate_series(0, 200) ts, generate_series(1, 8) device
      WHERE ts >= device * 10 AND random() + 0 * ts < 0.12 + (ts = 200)::int) picked;
SELECT windowing.advance('r');
CREATE TABLE at_instant AS
WITH devices AS (
    SELECT DISTINCT ON (device, instant) instant, device, zone, region, down
    FROM generate_series(0, 200) instant JOIN ev ON ts <= instant ORDER BY device, instant, ts DESC
), zones AS (
    SELECT instant, zone, region, bool_or(down) AS down FROM devices WHERE zone IS NOT NULL GROUP BY 1, 2, 3
)
SELECT 'r' AS level, jsonb_build_object('device', device) AS key, instant, down FROM devices
UNION ALL SELECT 'zones', jsonb_build_object('zone', zone), instant, down FROM zones
UNION ALL SELECT 'regions', jsonb_build_object('region', region), instant, count(*) FILTER (WHERE down) >= 2
          FROM zones WHERE region IS NOT NULL GROUP BY region, instant;
WITH numbered AS (
    SELECT *, instant - row_number() OVER (PARTITION BY level, key, down ORDER BY instant) AS incident
    FROM at_instant
), judged AS (
    SELECT *, max(instant) OVER (PARTITION BY level, key, down, incident) < 170 AS has_ended FROM numbered
), expected AS (
    SELECT level, key, count(*), count(*) FILTER (WHERE down), count(DISTINCT incident) FILTER (WHERE down),
           round(count(*) FILTER (WHERE down AND has_ended)::numeric
                 / nullif(count(DISTINCT incident) FILTER (WHERE down AND has_ended), 0), 6)
    FROM judged WHERE instant >= 25 AND instant < 170 AND instant % 20 < 13 AND instant NOT BETWEEN 61 AND 66
    GROUP BY level, key
), got AS (
    SELECT level, key, observed, active, incidents, round(mean_duration, 6)
    FROM unnest('{r, zones, regions}'::text[]) level,
         windowing.availability(level::regclass, int8range(25, 170),
             (SELECT range_agg(int8range(t, t + 13)) FROM generate_series(0, 200, 20) t), '{[61,66]}')
)
SELECT (SELECT count(*) FROM got WHERE incidents > 0), count(*)
FROM ((TABLE expected EXCEPT ALL TABLE got) UNION ALL (TABLE got EXCEPT ALL TABLE expected)) differences;

DROP SCHEMA availability CASCADE;
DROP ROLE regress_availability;
