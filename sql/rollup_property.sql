--
-- Roll-ups against a replay. Seeded random rows, with moves, segments, partitions, weights, retired
-- and silent devices, NULLs and ties, arrive out of order, and some are corrected. Plain SQL then works
-- out every level at every instant, and no row may differ.
--
-- One unit of time is a day, so that the clock does not run on while the test does.
--
\pset format unaligned
SET client_min_messages = error;
CREATE SCHEMA rollup_property;
SET search_path = rollup_property, public;

CREATE TABLE events (arrival serial, ts int, tenant int, device int, zone int, region text,
                     country int, kind text, down boolean, kw numeric, gone boolean);

SELECT windowing.record('devices', 'events', 'ts', key => '{device}', active_when => 'down',
    segments => '{kind}', parents => '{zone, region, country}', partition_by => '{tenant}',
    tags => '{arrival}', allowed_lateness => '1000 days', every => NULL,
    weight => 'kw', retired_when => 'gone', watermark_delay => '3 days', time_unit => '1 day',
    silent_after => '11 days', when_silent => 'absent');
SELECT windowing.create_rollup('zones', 'devices', '{zone}',
    rule => 'active_count * 2 >= total_count OR (zone = 0 AND active_count > 0)',
    segments => ARRAY['lower(kind) AS stage']);
SELECT windowing.create_rollup('regions', 'zones', '{region}',
    rule => 'active_count * 3 > total_count * 2', segments => ARRAY['stage = ''live'' AS is_live']);
SELECT windowing.create_rollup('countries', 'regions', '{country}',
    rule => 'active_count = total_count OR active_count = 2', segments => '{}');
SELECT windowing.create_rollup('world', 'countries', '{}', rule => 'active_count < total_count');
-- This rule needs no total, and for zone 0 it holds with nobody active.
SELECT windowing.create_rollup('quorums', 'devices', '{zone}', 'active_count >= zone', '{}');

-- A second hierarchy has keys by expression, weights and waits. Its lowest level is altered last.
SELECT windowing.create_rollup('sites', 'devices', ARRAY['coalesce(zone, 5) % 4 AS site'],
    segments => ARRAY['lower(kind) AS stage'], close_after => '9 days');
SELECT windowing.create_rollup('areas', 'sites', ARRAY['upper(region) AS area'],
    'active_weight * 2 >= total_weight + active_count', '{}', close_after => '2 days');
SELECT windowing.create_rollup('lands', 'areas', '{country}', 'active_weight * 3 > total_weight * 2',
    open_after => '2 days');
SELECT windowing.create_rollup('loads', 'devices', '{zone}', 'active_weight >= 2', '{}',
    open_after => '4 days', close_after => '5 days');
SELECT windowing.alter_rollup('sites', 'active_weight * 2 > total_weight', '2 days', '3 days');

-- The replay. Rows have times from 0 to 59, so what holds at 60 holds for good.
CREATE MATERIALIZED VIEW device_at AS
SELECT * FROM (SELECT DISTINCT ON (t, tenant, device) t, events.*, coalesce(zone, 5) % 4 AS site
               FROM generate_series(0, 60) t JOIN events ON ts <= t
               ORDER BY t, tenant, device, ts DESC, arrival DESC) last_rows
WHERE NOT gone AND least(t + 1, (SELECT max(ts) - 3 FROM events)) <= ts + 11;

CREATE MATERIALIZED VIEW zone_at AS
SELECT t, tenant, zone, lower(kind) AS stage,
       count(*) FILTER (WHERE down) * 2 >= count(*) OR (zone = 0 AND bool_or(down)) AS active
FROM device_at WHERE zone IS NOT NULL GROUP BY 1, 2, 3, 4;

CREATE MATERIALIZED VIEW zone_in AS
SELECT DISTINCT z.*, d.region, d.country
FROM zone_at z JOIN device_at d USING (t, zone)
WHERE z.tenant IS NOT DISTINCT FROM d.tenant AND d.region IS NOT NULL;

CREATE MATERIALIZED VIEW region_at AS
SELECT t, tenant, region, stage = 'live' AS is_live,
       count(DISTINCT zone) FILTER (WHERE active) * 3 > count(DISTINCT zone) * 2 AS active
FROM zone_in GROUP BY 1, 2, 3, 4;

CREATE MATERIALIZED VIEW region_in AS
SELECT DISTINCT r.*, z.country
FROM region_at r JOIN zone_in z USING (t, region)
WHERE r.tenant IS NOT DISTINCT FROM z.tenant AND z.country IS NOT NULL;

CREATE MATERIALIZED VIEW country_at AS
SELECT t, tenant, country,
       count(DISTINCT region) FILTER (WHERE active) IN (2, count(DISTINCT region)) AS active
FROM region_in GROUP BY 1, 2, 3;

-- The instants in a window, from those at which the rule holds. An instant decides if all is alike
-- for the wait that follows it, and the clock has seen that.
CREATE FUNCTION waited(holds int[], open_after int, close_after int) RETURNS int[] LANGUAGE plpgsql AS $$
DECLARE
    clock int := max(ts) - 3 FROM rollup_property.events;
    is_open boolean := false;
    instants int[] := '{}';
    wait int;
    after int[];
BEGIN
    FOR t IN 0..60 LOOP
        wait := CASE WHEN t = ANY (holds) THEN open_after ELSE close_after END;
        after := ARRAY[t];
        FOR i IN 1..wait - 1 LOOP
            after := after || t + i;
        END LOOP;
        IF (wait = 0 OR t + wait <= clock) AND (holds @> after OR NOT holds && after) THEN
            is_open := holds @> after;
        END IF;
        IF is_open THEN
            instants := instants || t;
        END IF;
    END LOOP;
    RETURN instants;
END $$;

CREATE MATERIALIZED VIEW site_at AS
SELECT t, tenant, site, lower(kind) AS stage, coalesce(sum(kw), 0) AS weight,
       coalesce(sum(kw) FILTER (WHERE down), 0) * 2 > coalesce(sum(kw), 0) AS holds
FROM device_at GROUP BY 1, 2, 3, 4;

CREATE MATERIALIZED VIEW site_open AS
SELECT ROW(site, tenant, stage)::text AS timeline, unnest(waited(array_agg(t), 2, 3)) AS t
FROM site_at WHERE holds GROUP BY 1;

CREATE MATERIALIZED VIEW area_at AS
WITH whole_sites AS (
    SELECT s.t, tenant, site, sum(weight) AS weight, count(o.t) > 0 AS active
    FROM site_at s LEFT JOIN site_open o ON o.t = s.t AND timeline = ROW(site, tenant, stage)::text
    GROUP BY 1, 2, 3)
SELECT t, s.tenant, area, sum(weight) AS weight,
       coalesce(sum(weight) FILTER (WHERE active), 0) * 2
           >= sum(weight) + count(*) FILTER (WHERE active) AS holds
FROM whole_sites s JOIN (SELECT DISTINCT t, tenant, site, upper(region) AS area FROM device_at) d
    USING (t, site)
WHERE s.tenant IS NOT DISTINCT FROM d.tenant AND area IS NOT NULL GROUP BY 1, 2, 3;

CREATE MATERIALIZED VIEW area_open AS
SELECT ROW(area, tenant)::text AS timeline, unnest(waited(array_agg(t), 0, 2)) AS t
FROM area_at WHERE holds GROUP BY 1;

CREATE MATERIALIZED VIEW land_open AS
SELECT timeline, unnest(waited(array_agg(t), 2, 0)) AS t
FROM (SELECT ROW(country, a.tenant)::text AS timeline, a.t
      FROM area_at a
      JOIN (SELECT DISTINCT t, tenant, upper(region) AS area, country FROM device_at) d USING (t, area)
      LEFT JOIN area_open o ON o.t = a.t AND timeline = ROW(area, a.tenant)::text
      WHERE a.tenant IS NOT DISTINCT FROM d.tenant AND country IS NOT NULL GROUP BY 1, 2
      HAVING coalesce(sum(weight) FILTER (WHERE o.t IS NOT NULL), 0) * 3 > sum(weight) * 2) holding
GROUP BY 1;

CREATE VIEW area_open_by_key AS
SELECT area, tenant, t
FROM area_open JOIN (SELECT DISTINCT area, tenant FROM area_at) areas ON timeline = ROW(area, tenant)::text;

CREATE VIEW load_open AS
SELECT timeline, unnest(waited(array_agg(t), 4, 5)) AS t
FROM (SELECT ROW(zone, tenant)::text AS timeline, t FROM device_at WHERE zone IS NOT NULL AND down
      GROUP BY 1, 2 HAVING sum(kw) >= 2) holding
GROUP BY 1;

CREATE VIEW active_at (level, timeline, t) AS
SELECT 'devices', ROW(device, tenant, kind)::text, t FROM device_at WHERE down
UNION ALL SELECT 'zones', ROW(zone, tenant, stage)::text, t FROM zone_at WHERE active
UNION ALL SELECT 'regions', ROW(region, tenant, is_live)::text, t FROM region_at WHERE active
UNION ALL SELECT 'countries', ROW(country, tenant)::text, t FROM country_at WHERE active
UNION ALL SELECT 'world', ROW(tenant)::text, t FROM country_at GROUP BY t, tenant
          HAVING NOT bool_and(active)
UNION ALL SELECT 'quorums', ROW(zone, tenant)::text, t FROM device_at GROUP BY t, tenant, zone
          HAVING count(*) FILTER (WHERE down) >= zone
UNION ALL SELECT 'sites', * FROM site_open
UNION ALL SELECT 'areas', * FROM area_open
UNION ALL SELECT 'lands', * FROM land_open
UNION ALL SELECT 'loads', * FROM load_open;

CREATE MATERIALIZED VIEW replayed AS
SELECT level, timeline, unnest(range_agg(int8range(t, nullif(t + 1, 61)))) AS during
FROM active_at GROUP BY 1, 2;

CREATE VIEW whole (level, timeline, during) AS
SELECT 'devices', ROW(device, tenant, kind)::text, during FROM devices
UNION ALL SELECT 'zones', ROW(zone, tenant, stage)::text, during FROM zones
UNION ALL SELECT 'regions', ROW(region, tenant, is_live)::text, during FROM regions
UNION ALL SELECT 'countries', ROW(country, tenant)::text, during FROM countries
UNION ALL SELECT 'world', ROW(tenant)::text, during FROM world
UNION ALL SELECT 'quorums', ROW(zone, tenant)::text, during FROM quorums
UNION ALL SELECT 'sites', ROW(site, tenant, stage)::text, during FROM sites
UNION ALL SELECT 'areas', ROW(area, tenant)::text, during FROM areas
UNION ALL SELECT 'lands', ROW(country, tenant)::text, during FROM lands
UNION ALL SELECT 'loads', ROW(zone, tenant)::text, during FROM loads;

CREATE FUNCTION clipped(asked int8range) RETURNS SETOF whole LANGUAGE sql AS $$
    SELECT 'devices', ROW(device, tenant, kind)::text, during FROM devices(asked)
    UNION ALL SELECT 'zones', ROW(zone, tenant, stage)::text, during FROM zones(asked)
    UNION ALL SELECT 'regions', ROW(region, tenant, is_live)::text, during FROM regions(asked)
    UNION ALL SELECT 'countries', ROW(country, tenant)::text, during FROM countries(asked)
    UNION ALL SELECT 'world', ROW(tenant)::text, during FROM world(asked)
    UNION ALL SELECT 'quorums', ROW(zone, tenant)::text, during FROM quorums(asked)
    UNION ALL SELECT 'sites', ROW(site, tenant, stage)::text, during FROM sites(asked)
    UNION ALL SELECT 'areas', ROW(area, tenant)::text, during FROM areas(asked)
    UNION ALL SELECT 'lands', ROW(country, tenant)::text, during FROM lands(asked)
    UNION ALL SELECT 'loads', ROW(zone, tenant)::text, during FROM loads(asked)
$$;

-- The devices that are active at an instant at which their zone, region and country 0 are too.
CREATE VIEW devices_behind AS
WITH counted AS MATERIALIZED (
    SELECT t, device, zone, tenant, ROW(device, tenant, kind)::text AS timeline
    FROM device_at
    WHERE down AND ROW(t, tenant, zone, lower(kind))::text IN (
        SELECT ROW(t, tenant, zone, stage)::text FROM zone_in
        WHERE active AND ROW(t, tenant, region, stage = 'live')::text IN (
            SELECT ROW(t, tenant, region, is_live)::text FROM region_in
            WHERE active AND ROW(t, tenant, country)::text IN (
                SELECT ROW(t, tenant, country)::text FROM country_at WHERE active AND country = 0))))
SELECT DISTINCT jsonb_build_object('device', device, 'tenant', tenant) AS key,
       jsonb_build_object('zone', zone, 'tenant', tenant) AS parent_key, during
FROM counted JOIN replayed USING (timeline) WHERE level = 'devices' AND during @> t::bigint;

-- The same for the land 0, in the second hierarchy, with each instant at which that is so.
CREATE MATERIALIZED VIEW devices_behind_land AS
WITH counted AS MATERIALIZED (
    SELECT t, device, site, tenant, ROW(device, tenant, kind)::text AS timeline
    FROM device_at
    WHERE down AND (ROW(site, tenant, lower(kind))::text, t) IN (TABLE site_open)
      AND (ROW(0, tenant)::text, t) IN (TABLE land_open)
      AND (ROW(site, tenant)::text, t) IN (
          SELECT ROW(site, tenant)::text, t FROM device_at
          WHERE (ROW(upper(region), tenant)::text, t) IN (
              TABLE area_open
              INTERSECT SELECT ROW(upper(region), tenant)::text, t FROM device_at WHERE country = 0)))
SELECT jsonb_build_object('device', device, 'tenant', tenant) AS key,
       jsonb_build_object('site', site, 'tenant', tenant) AS parent_key,
       timeline, during, int8range(t, nullif(t + 1, 61)) AS at
FROM counted JOIN replayed USING (timeline) WHERE level = 'devices' AND during @> t::bigint;

CREATE FUNCTION differences(a text, b text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    wrong bigint;
    compared bigint;
BEGIN
    EXECUTE format('WITH a AS (%s), b AS (%s) SELECT count(*), (SELECT count(*) FROM b) FROM
                    ((TABLE a EXCEPT ALL TABLE b) UNION ALL (TABLE b EXCEPT ALL TABLE a)) d', a, b)
        INTO wrong, compared;
    RETURN CASE WHEN compared = 0 THEN 'nothing to compare' ELSE wrong::text END;
END $$;

CREATE FUNCTION pick(choices anyarray) RETURNS anyelement LANGUAGE sql
    AS 'SELECT choices[1 + floor(random() * cardinality(choices))]';

-- Each trial adds two new tenants, and more rows for the NULL one, in five batches.
CREATE FUNCTION trial(seed int, OUT levels bigint, OUT views text, OUT ranges text, OUT one_key text,
                      OUT tags text, OUT explained text, OUT by_expression text,
                      OUT exported text, OUT drawn text, OUT compared text)
LANGUAGE plpgsql AS $$
DECLARE
    asked text := '(VALUES (int8range(7, 31)), (int8range(20, 21)), (int8range(45, NULL)),
                           (int8range(NULL, 12)), (int8range(53, 55)), (int8range(70, 80)),
                           (''empty'')) ranges (asked)';
    view text;
BEGIN
    PERFORM setseed(seed / 100.0);
    FOR batch IN 1..5 LOOP
        INSERT INTO events (ts, tenant, device, zone, region, country, kind, down, kw, gone)
        SELECT ts, pick(ARRAY[seed, seed, -seed, NULL]), nullif(device, 0), zone,
               pick(ARRAY['r' || zone % 3, 'r' || zone % 3, 'r' || zone % 3, 'r1', NULL]),
               pick(ARRAY[zone % 3 / 2, zone % 3 / 2, 0, NULL]),
               pick(ARRAY['live', 'live', 'live', 'LIVE', 'LIVE', 'test', 'spare', NULL]),
               pick(ARRAY[true, true, true, true, false, NULL]),
               pick(ARRAY[1, 1, 2, 0.1, 0.2, 0.3, 2.5, -1, 12345678901.000000000001, NULL]), random() < 0.1
        FROM (SELECT floor(random() * 60)::int AS ts, device,
                     pick(ARRAY[device % 5, device % 5, device % 5, 0, NULL]) AS zone
              FROM generate_series(0, 11) device, generate_series(1, 7)) drawn
        ORDER BY random();
        PERFORM windowing.advance('devices');
    END LOOP;
    -- An update would change which of two rows of one instant is the later.
    UPDATE events SET kw = kw + 1, gone = NOT gone
    WHERE arrival % 13 = 0 AND arrival IN (SELECT min(arrival) FROM events WHERE tenant = seed
                                           GROUP BY device, ts HAVING count(*) = 1);
    PERFORM windowing.advance('devices');
    ANALYZE events, devices_spans;
    FOREACH view IN ARRAY '{device_at, zone_at, zone_in, region_at, region_in, country_at,
                            site_at, site_open, area_at, area_open, land_open, replayed,
                            devices_behind_land}'::text[] LOOP
        EXECUTE format('REFRESH MATERIALIZED VIEW %1$I; ANALYZE %1$I', view);
    END LOOP;

    levels := count(DISTINCT level) FROM replayed;
    views := differences('TABLE whole', 'TABLE replayed');
    ranges := differences(
        format('SELECT asked, c.* FROM %s, clipped(asked) c', asked),
        format('SELECT asked, level, timeline, during * asked FROM %s, replayed
                WHERE during && asked', asked));
    one_key := differences(
        'SELECT ROW(country, tenant)::text, during FROM countries WHERE country = 1',
        'SELECT timeline, during FROM replayed WHERE level = ''countries'' AND timeline ~ ''^\(1,''');
    -- A window's tag is that of the row that counts at its start, even when that is clipped off.
    tags := differences(
        format('SELECT ROW(device, tenant, kind)::text, arrival FROM %s, devices(asked)', asked),
        format('SELECT timeline, arrival FROM %s, replayed JOIN device_at
                    ON t = lower(during) AND timeline = ROW(device, tenant, kind)::text
                WHERE level = ''devices'' AND during && asked', asked));
    explained := differences(
        'SELECT key, parent_key, during
         FROM windowing.explain(''countries'', ''{"country": 0}'', NULL::int8range) WHERE depth = 3',
        'TABLE devices_behind');
    by_expression := differences(
        format($q$SELECT asked, key, parent_key, during
                  FROM %s, windowing.explain('lands', '{"country": 0}', asked) WHERE depth = 3$q$, asked),
        format('SELECT asked, key, parent_key, during * asked
                FROM %s JOIN devices_behind_land ON asked && at
                GROUP BY asked, key, parent_key, during, timeline', asked));
    exported := differences(
        $q$SELECT w - 'name' - 'tags' - 'segments' FROM windowing.export('areas', int8range(9, 58)) w$q$,
        $q$SELECT jsonb_build_object('key', jsonb_build_object('area', area), 'start', lower(during),
                                     'partition', jsonb_build_object('tenant', tenant), 'end', upper(during))
           FROM (SELECT area, tenant, unnest(range_agg(int8range(t, t + 1))) AS during
                 FROM area_open_by_key WHERE t >= 9 AND t < 58 GROUP BY 1, 2) windows$q$);
    drawn := differences(
        $q$SELECT key, 9 + i FROM windowing.timeline('areas', int8range(10, 50), 40),
                                  generate_series(1, 40) i WHERE substr(bar, i, 1) = '#'$q$,
        $q$SELECT jsonb_build_object('area', area, 'tenant', tenant), t
           FROM area_open_by_key WHERE t >= 10 AND t < 50$q$);
    compared := differences(
        $q$SELECT ROW(key->>'tenant')::text, kind, generate_series(lower(during), upper(during) - 1)
           FROM windowing.compare('lands', 'areas', '{tenant}', int8range(5, 59)) WHERE kind <> 'gap'$q$,
        $q$SELECT '(' || split_part(timeline, ',', 2),
                  CASE WHEN bool_and(is_land) THEN 'residual' WHEN bool_or(is_land) THEN 'overlap'
                       ELSE 'missing' END, t
           FROM (SELECT *, true AS is_land FROM land_open UNION ALL SELECT *, false FROM area_open) instants
           WHERE t >= 5 AND t < 59 GROUP BY 1, t$q$);
END $$;

SET jit = off;
SELECT seed, trial.* FROM generate_series(1, 2) seed, trial(seed);

-- Again with sorted groups in place of hashed ones, and with little memory.
SET enable_hashagg = off;
SET work_mem = '64kB';
SELECT seed, trial.* FROM generate_series(3, 3) seed, trial(seed);
RESET enable_hashagg;
SELECT seed, trial.* FROM generate_series(4, 4) seed, trial(seed);

DROP SCHEMA rollup_property CASCADE;
