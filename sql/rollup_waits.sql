--
-- Roll-ups with keys by expression, weights, open_after and close_after, and alter_rollup().
-- rollup_property.sql compares them with a replay.
--
\pset format unaligned
SET client_min_messages = warning;
CREATE ROLE regress_zones_owner;
CREATE ROLE regress_regions_owner;
CREATE SCHEMA waits;
GRANT ALL ON SCHEMA waits TO PUBLIC;
SET search_path = waits, public;
SET ROLE regress_zones_owner;

CREATE TABLE events (ts int, device int, zone text, region text, kw int, down boolean);
SELECT windowing.record('devices', 'events', 'ts', '{device}', 'down', parents => '{zone, region}',
    weight => 'kw', retired_when => 'kw < 0', watermark_delay => '0', every => NULL);
CREATE PROCEDURE report(ts int, device int, down boolean) LANGUAGE sql AS $$
    INSERT INTO events VALUES (ts, device, (ARRAY['a', 'A', 'b'])[device], 'eu', device * 10, down);
    SELECT windowing.advance('devices');
$$;

-- The site A has the devices 1 and 2. Device 3 only moves the clock.
SELECT windowing.create_rollup('sites', 'devices', ARRAY['upper(zone) AS site'],
    open_after => '50 s', close_after => '30 s');
SELECT windowing.create_rollup('regions', 'sites', '{region}', 'active_weight * 2 >= total_weight');
CREATE VIEW both_levels AS SELECT site, during FROM sites UNION ALL SELECT region, during FROM regions;
CALL report(0, 1, false);
CALL report(0, 2, false);
CALL report(0, 3, false);

-- Too short; then not yet certain; then certain, from its true start.
CALL report(100, 1, true);
CALL report(120, 1, false);
CALL report(200, 1, true);
CALL report(249, 3, false);
TABLE both_levels;
CALL report(250, 3, false);
TABLE both_levels;

-- A short break does not end it, and a long one only once the clock has seen it.
CALL report(260, 1, false);
CALL report(270, 2, true);
CALL report(275, 2, false);
SELECT rows_read FROM windowing.advance('devices', 304);
TABLE both_levels;
SELECT site, during FROM sites('[1000,2000)');
SELECT rows_read FROM windowing.advance('devices', 305);
TABLE both_levels;

-- A range may lie before the window is confirmed, or in a break, and have any bounds.
SELECT asked, during FROM unnest('{"[190,201)", "[262,263]", "(273,400)", "[275,)"}'::int8range[]) asked
LEFT JOIN sites(asked) ON true;
SELECT depth, key, during FROM windowing.explain('regions', '{}', NULL::int8range);
SELECT windowing.export('sites', int8range(270, 280));
SELECT * FROM windowing.timeline('sites', '[190,290)', 10);
SELECT kind, during FROM windowing.compare('sites', 'devices', '{}', int8range(210, 300));
SELECT during FROM windowing.windows(NULL::sites, int8range(0, 210), '{"site": "A"}');

-- After one long stretch, a site flaps for far longer than either wait. A range must look back to it.
INSERT INTO events SELECT 1000, 1, 'a', 'eu', 10, true
UNION ALL SELECT ts, 1, 'a', 'eu', 10, ts % 20 = 0 FROM generate_series(1100, 9000, 10) ts
UNION ALL SELECT ts, 3, 'b', 'eu', 30, ts % 20 = 0 FROM generate_series(1100, 9000, 10) ts;
SELECT rows_read FROM windowing.advance('devices');
SELECT site, during FROM sites('[8000,8005)') UNION ALL SELECT region, during FROM regions('[8000,8005)');

-- Bad arguments leave nothing behind.
\set VERBOSITY terse
SELECT windowing.create_rollup('bad', 'devices', '{zone}', open_after => '-1 s');
SELECT windowing.create_rollup('bad', 'devices', '{zone}', close_after => '1 month');
SELECT windowing.create_rollup('bad', 'devices', '{zone}', close_after => '2000000000 days');
SELECT windowing.create_rollup('bad', 'devices', ARRAY['zone || random() AS site']);
SELECT windowing.create_rollup('bad', 'devices', ARRAY['zone || region']);
SELECT windowing.create_rollup('bad', 'devices', ARRAY['device % 2 AS odd']);
SELECT windowing.create_rollup('bad', 'devices', ARRAY['max(zone) AS site']);
SELECT windowing.create_rollup('bad', 'devices', ARRAY['to_json(zone) AS site']);
SELECT windowing.create_rollup('bad', 'devices', ARRAY['zone AS active_weight']);
SELECT windowing.create_rollup('bad', 'devices', ARRAY['zone AS during']);
SELECT windowing.create_rollup('bad', 'devices', ARRAY['zone', 'region AS zone']);
SELECT windowing.alter_rollup('sites', 'nothing > 0');
SELECT windowing.alter_rollup('sites', 'false', open_after => '1 year');
SELECT windowing.alter_rollup('devices', 'true');
SELECT windowing.alter_rollup('events', 'true');

-- if_not_exists compares what the arguments mean.
SELECT windowing.create_rollup('sites', 'devices', ARRAY['UPPER( zone ) site'], if_not_exists => true,
    open_after => '49.5 s', close_after => '0.5 min');
SELECT windowing.create_rollup('sites', 'devices', ARRAY['lower(zone) AS site'], if_not_exists => true,
    open_after => '50 s', close_after => '30 s');
SELECT windowing.create_rollup('sites', 'devices', ARRAY['upper(zone) AS site'], if_not_exists => true,
    open_after => '50 s');
SELECT name, key, rule, open_after, close_after FROM windowing.recordings WHERE child IS NOT NULL ORDER BY 1;

-- alter_rollup changes what it is given, for all of the past and for the levels above, whoever owns
-- them. Grants, options, new names and the views on top stay.
GRANT SELECT ON sites, devices_spans TO regress_regions_owner;
ALTER VIEW sites RENAME site TO place;
ALTER VIEW sites SET (security_barrier);
SET ROLE regress_regions_owner;
SELECT windowing.create_rollup('theirs', 'sites', '{}');
SELECT windowing.alter_rollup('sites', open_after => '0');
SET ROLE regress_zones_owner;
SELECT windowing.alter_rollup('sites', $$active_weight > 0 AND place = 'A'$$, open_after => '0');
SELECT * FROM both_levels WHERE upper(during) < 1000;
SELECT rule, open_after, close_after, reloptions
FROM windowing.recordings JOIN pg_class ON oid = name::regclass WHERE name = 'sites';
SET ROLE regress_regions_owner;
SELECT (SELECT range_agg(during) FROM theirs) AS theirs, (SELECT range_agg(during) FROM sites) AS sites;

-- But no rule may get at the rights of another owner.
SET ROLE regress_zones_owner;
CREATE FUNCTION quorum() RETURNS int LANGUAGE sql STABLE RETURN 1;
CREATE DOMAIN positive AS int CHECK (VALUE >= quorum());
SELECT windowing.alter_rollup('sites', 'active_count >= (SELECT count(*) FROM events)');
SELECT windowing.alter_rollup('sites', 'active_count >= quorum()');
SELECT windowing.alter_rollup('sites', $$active_count = ANY ('{1}'::positive[])$$);
SELECT windowing.alter_rollup('regions', 'active_count >= (SELECT quorum())');
\set VERBOSITY default

-- A key may look its value up. A zone whose devices have all retired is in no count.
CREATE TABLE halls AS SELECT * FROM (VALUES ('a', 1), ('A', 2), ('b', 1)) v (name, floor);
SELECT windowing.create_rollup('floors', 'devices', ARRAY['(SELECT floor FROM halls WHERE name = zone) AS floor']);
SELECT windowing.create_rollup('all_floors', 'floors', '{}', 'active_count = total_count');
INSERT INTO events VALUES (9100, 2, 'A', 'eu', -1, false), (9200, 2, 'A', 'eu', 20, false);
SELECT rows_read FROM windowing.advance('devices');
SELECT during FROM all_floors;
SELECT depth, key FROM windowing.explain('all_floors', '{}', int8range(9000, 9300));
SELECT during FROM floors('[0,1000)') WHERE floor = 2;

-- Whoever may read the views may have them explained, and sees what the policies of the spans allow.
GRANT SELECT ON devices, floors, all_floors TO regress_regions_owner;
SET ROLE regress_regions_owner;
SELECT depth, key FROM windowing.explain('all_floors', '{}', int8range(9000, 9300));
SET ROLE regress_zones_owner;
ALTER VIEW floors SET (security_invoker);
SET ROLE regress_regions_owner;
SELECT depth, key FROM windowing.explain('floors', '{}', int8range(9000, 9300));
SET ROLE regress_zones_owner;
ALTER VIEW floors RESET (security_invoker);
ALTER TABLE devices_spans ENABLE ROW LEVEL SECURITY;
CREATE POLICY second_device ON devices_spans USING (device = 2);
SELECT windowing.alter_rollup('floors', close_after => '1 s');
SET ROLE regress_regions_owner;
SELECT floor, during FROM floors;
SELECT depth, key, during FROM windowing.explain('all_floors', '{}', int8range(0, 9000));
SET ROLE regress_zones_owner;

-- A cast that nobody wrote does not outlast the type that called for it.
CREATE TABLE meters (ts int, meter int, line smallint, kw smallint);
SELECT windowing.record('drawing', 'meters', 'ts', '{meter}', 'coalesce(kw, 0) > 0', parents => '{line}',
    weight => 'kw', every => NULL);
SELECT windowing.create_rollup('lines', 'drawing', ARRAY['coalesce(line, 0) AS line'], 'active_weight > 0.1');
SELECT windowing.create_rollup('any_line', 'lines', '{}', 'active_weight < 1');
ALTER TABLE meters ALTER line TYPE bigint, ALTER kw TYPE numeric;
ALTER TABLE drawing_spans RENAME line TO feeder;
ALTER TABLE drawing_spans RENAME kw TO power;
INSERT INTO meters VALUES (1, 1, 5000000000, 0.25), (2, 2, NULL, 0.75);
SELECT rows_read FROM windowing.advance('drawing');
SELECT windowing.alter_rollup('lines', 'active_weight > 0.2');
SELECT depth, key, during FROM windowing.explain('any_line', '{}', NULL::int8range);

-- Weights add up exactly, and one that has gone leaves no trace, be it huge or no number at all.
CREATE FUNCTION weighed(VARIADIC weights anycompatiblearray) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT CASE WHEN length(total_weight::text) > 60 THEN length(total_weight::text) || ' characters'
                ELSE total_weight::text END
    FROM windowing.weights((SELECT windowing.sweep(int8range(0, 100 - n), true, weight)
                            FROM unnest(weights) WITH ORDINALITY w (weight, n)))
    ORDER BY total_count
$$;
SELECT weighed(0.1::float8, 0.2, 1e300, 5e-324, '-Infinity', 'Infinity');
SELECT weighed(16777216::real, 1, 1e-20, 'NaN');
SELECT weighed(9223372036854775807, 9223372036854775807, NULL, -9223372036854775808);
SELECT weighed(999999999.999999999, 0.000000001, -0.5, 1e-16383, 1e131071);
SELECT weighed('1 day'::interval);
SELECT * FROM windowing.weights('\x0101010102ffff7f0202');

-- Timestamps: waits are in microseconds, and a range may reach to the ends of time.
CREATE TABLE probes (ts timestamp, site text, down boolean);
SELECT windowing.record('probed', 'probes', 'ts', '{site}', 'down', watermark_delay => '0', every => NULL);
SELECT windowing.create_rollup('any_site', 'probed', '{}', open_after => '1 day', close_after => '1 hour');
INSERT INTO probes VALUES ('2024-03-01', 'shop', true), ('2024-03-01 12:00', 'shop', false),
    ('2024-03-04', 'shop', true), ('2024-03-05', 'shop', false), ('2024-03-05 00:30', 'shop', true),
    ('2024-03-05 00:40', 'shop', false), ('2024-03-06', 'shop', false);
SELECT rows_read FROM windowing.advance('probed');
SET DateStyle = ISO;
SELECT asked, during
FROM unnest('{"[-infinity,infinity]", "[2024-03-05,2024-03-05]", "[4713-01-01 BC,294276-12-31 23:00)",
              "[infinity,infinity]", "[-infinity,-infinity]"}'::tsrange[]) asked
LEFT JOIN any_site(asked) ON true;

RESET ROLE;
DROP SCHEMA waits CASCADE;
DROP ROLE regress_zones_owner, regress_regions_owner;
