--
-- The alerts of higher levels, and of keys by expression, read counts of the latest spans and not the spans.
--
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
SET timezone = 'UTC';
CREATE SCHEMA alert_cohorts;
SET search_path = alert_cohorts, public;

-- 2,000 devices of 0.1 kW, in 20 zones and 2 regions. The parent "serial" is not read by any level.
CREATE TABLE beats (ts timestamptz, device int, zone int, region int, serial int, kw real, down boolean);
CREATE INDEX ON beats (ts);
INSERT INTO beats SELECT '2024-01-01', i, i % 20, i % 2, i, 0.1, false FROM generate_series(0, 1999) i;
SELECT FROM windowing.record('devices', 'beats', 'ts', '{device}', 'down', parents => '{zone, region, serial}',
    weight => 'kw', every => NULL, purge_after => NULL);
SELECT rows_read FROM windowing.advance('devices');
SELECT FROM windowing.create_rollup('zones', 'devices', '{zone}');
SELECT FROM windowing.create_rollup('regions', 'zones', '{region}', alerts => true);
SELECT FROM windowing.create_rollup('world', 'regions', '{}', alerts => true);
SELECT FROM windowing.create_rollup('halves', 'devices', ARRAY['zone / 10 AS half'], alerts => true);
SELECT count(*), sum(members), sum(weight) FROM windowing.halves_cohorts;

CREATE PROCEDURE report(hours int, device int, kw real, down boolean) LANGUAGE sql AS $$
    INSERT INTO beats VALUES ('2024-01-01'::timestamptz + hours * interval '1 hour', device, device % 20,
                              device % 2, device, kw, down);
    SELECT windowing.advance('devices'::text::regclass);
$$;
CREATE VIEW latest AS
SELECT level, event, to_char(lower(during), 'DD HH24'), to_char(upper(during), 'DD HH24') AS until,
       active_count, total_count, active_weight, total_weight
FROM (SELECT (jsonb_populate_record(NULL::world_alerts, alert)).*, level
      FROM (VALUES ('halves', (SELECT to_jsonb(a) FROM halves_alerts a ORDER BY alert_id DESC LIMIT 1)),
                   ('regions', (SELECT to_jsonb(a) FROM regions_alerts a ORDER BY alert_id DESC LIMIT 1)),
                   ('world', (SELECT to_jsonb(a) FROM world_alerts a ORDER BY alert_id DESC LIMIT 1))
           ) AS levels (level, alert)) AS alerts;
CREATE VIEW spans_read AS
SELECT seq_tup_read + idx_tup_fetch AS spans FROM pg_stat_xact_user_tables WHERE relid = 'devices_spans'::regclass;

-- A pass reads the device's own spans, and not its region's thousand.
BEGIN;
SET LOCAL enable_seqscan = off;
SELECT spans AS before FROM spans_read \gset
CALL report(1, 3, 0.1, true);
SELECT spans - :before < 50 AS reads_few FROM spans_read;
COMMIT;
TABLE latest;

-- A weight that is no number goes again without a trace, and NULL is 0.
CALL report(2, 3, 'NaN', false);
TABLE latest;
CALL report(3, 3, '-Infinity', true);
TABLE latest;
CALL report(4, 3, NULL, false);
TABLE latest;

-- Days later, the counts no longer go back to a correction.
CALL report(100, 3, 0.1, false);
CALL report(50, 4, 0.1, true);
TABLE latest;
CALL report(101, 4, 0.1, false);
TABLE latest;
SELECT min(lower(during)) > '2024-01-03' AS is_recent FROM windowing.world_cohorts;

-- A span that is deleted by hand and repaired counts once.
DELETE FROM devices_spans WHERE device = 5;
SELECT FROM windowing.repair('devices');
CALL report(102, 5, 0.1, true);
TABLE latest;

-- Wider types.
ALTER TABLE beats ALTER zone TYPE bigint;
CALL report(103, 5, 0.1, false);
TABLE latest;

-- forget() takes a key out of the counts, also while the alerts are off.
SELECT FROM windowing.alter_rollup('world', alerts => false);
DELETE FROM beats WHERE device = 7;
SELECT FROM windowing.forget('devices', '{"device": 7}');
SELECT count(*) FROM windowing.world_cohorts;
SELECT FROM windowing.alter_rollup('world', alerts => true);
CALL report(104, 5, 0.1, true);
TABLE latest;

-- They go with their levels.
DROP SCHEMA alert_cohorts CASCADE;
SELECT count(*) FROM pg_class WHERE relname LIKE '%\_cohorts';
