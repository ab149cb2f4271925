--
-- Roll-ups on more rows: the sweep spills past work_mem, and a key or a range reads only its spans.
--
SET client_min_messages = warning;
SET jit = off;
SET max_parallel_workers_per_gather = 0;
CREATE SCHEMA scale;
SET search_path = scale, public;

-- 800 devices in 200 zones, 50 regions and 25 countries, with 40 spans each.
CREATE TABLE events (ts int, device int, zone int, region int, country int, down boolean);
SELECT setseed(0.25);
INSERT INTO events
SELECT step * 1000 + floor(random() * 1000), device, device / 4, device / 16, device / 32,
       (step + device) % 2 = 0
FROM generate_series(0, 39) step, generate_series(0, 799) device;
SELECT windowing.record('devices', 'events', 'ts', '{device}', 'down',
    parents => '{zone, region, country}', every => NULL);

-- The plans must depend neither on a random sample nor on when a vacuum runs.
ALTER TABLE devices_spans SET (autovacuum_enabled = off);
SET default_statistics_target = 200;
SELECT rows_read FROM windowing.advance('devices');
ANALYZE devices_spans;

SELECT windowing.create_rollup('zones', 'devices', '{zone}', 'active_count * 2 > total_count');
SELECT windowing.create_rollup('regions', 'zones', '{region}');
SELECT windowing.create_rollup('countries', 'regions', '{country}');
SELECT windowing.create_rollup('by_country', 'devices', '{country}', 'active_count * 2 > total_count');
SELECT windowing.create_rollup('fleet', 'devices', '{}', 'active_count * 2 > total_count');

-- The same rule by a running sum, for each country and for all (-1).
CREATE TABLE summed AS
SELECT parent, unnest(range_agg(during)) AS during
FROM (SELECT parent, int8range(t, lead(t) OVER w) AS during,
             sum(sum(change * is_active::int)) OVER w * 2 > sum(sum(change)) OVER w AS holds
      FROM devices_spans, LATERAL (VALUES (country), (-1)) parents (parent),
           LATERAL (VALUES (lower(during), 1), (upper(during), -1)) changes (t, change)
      WHERE t IS NOT NULL GROUP BY parent, t WINDOW w AS (PARTITION BY parent ORDER BY t)) steps
WHERE holds GROUP BY parent;

CREATE VIEW agreement AS
SELECT count(*) > 1000 AS many, count(*) FILTER (WHERE swept IS NULL OR summed IS NULL) AS wrong
FROM (SELECT country AS parent, during FROM by_country UNION ALL SELECT -1, during FROM fleet) swept
FULL JOIN summed USING (parent, during);

CREATE FUNCTION plan_of(query text) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) ' || query INTO plan;
    RETURN plan->0->'Plan';
END $$;
CREATE VIEW spills AS
SELECT name, (plan_of('TABLE ' || name)->'Temp Written Blocks')::int > 0 AS spills
FROM unnest('{by_country, fleet}'::text[]) name;

SET work_mem = '16MB';
TABLE agreement;
TABLE spills;

-- Here the countries share a file, and the fleet's one timeline is also sorted on disk.
SET work_mem = '256kB';
TABLE agreement;
TABLE spills;
RESET work_mem;

-- The share of the spans that a query fetches, by the server's own counters.
CREATE FUNCTION share_read(query text) RETURNS numeric LANGUAGE plpgsql AS $$
DECLARE
    counter text := 'SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
                     WHERE relid = ''devices_spans''::regclass';
    before bigint;
    after bigint;
BEGIN
    EXECUTE counter INTO before;
    EXECUTE format('SELECT count(*) FROM %s', query);
    EXECUTE counter INTO after;
    RETURN (after - before) / 32000.0;
END $$;

-- On so small a table, a scan of it all would soon be the cheapest plan.
SET random_page_cost = 1;
SELECT query, share_read(query) < 0.25 AS reads_little
FROM unnest(ARRAY['zones', 'devices WHERE device = 7', 'zones WHERE zone = 7',
                  'regions WHERE region = 7', 'countries WHERE country = 7',
                  'devices(''[20000,20100)'')', 'zones(''[20000,20100)'')',
                  'countries(''[20000,20100)'')',
                  'windowing.explain(''zones'', ''{"zone": 7}'', NULL::int8range)']) query;

-- A zone has 160 spans. A rule that ignores total_count fetches only the half that is active.
SELECT windowing.create_rollup('zones_any', 'devices', '{zone}');
SELECT query, (share_read(query) * 32000)::int AS spans
FROM unnest(ARRAY['zones WHERE zone = 7', 'zones_any WHERE zone = 7']) query;

-- A condition on the key reaches into a range function. This range has all the spans.
SELECT query, share_read(query) < 0.25 AS reads_little
FROM unnest(ARRAY['zones(''[0,)'')', 'devices(''[0,)'') WHERE device = 7', 'zones(''[0,)'') WHERE zone = 7',
                  'countries(''[0,)'') WHERE 7::bigint = country', 'zones(''[0,)'') WHERE zone IN (7, 8)',
                  'zones(''[0,)'') WHERE zone < 3', 'zones(''[0,)'') WHERE zone = (SELECT 7)',
                  'generate_series(7, 8) z, LATERAL (SELECT count(*) FROM zones(''[0,)'') WHERE zone = z) c WHERE count > 0']) query;

-- A key by expression can use an index on that expression. Without one, explain reads the spans a few
-- times over, and not once for each key.
SELECT windowing.create_rollup('pairs', 'devices', ARRAY['zone / 2 AS pair']);
SELECT windowing.create_rollup('any_pair', 'pairs', '{}');
SELECT share_read('windowing.explain(''any_pair'', NULL, ''[20000,20100)''::int8range)') < 1 AS reads_little;
CREATE INDEX ON devices_spans ((zone / 2));
SELECT query, share_read(query) < 0.25 AS reads_little
FROM unnest(ARRAY['pairs', 'pairs WHERE pair = 7', 'pairs(''[0,)'') WHERE pair = 7']) query;

-- A condition on the key changes no answer, for any type of key. OFFSET keeps it out.
CREATE TYPE mood AS ENUM ('calm', 'cross');
CREATE DOMAIN temper AS mood;
CREATE TYPE pair AS (a int, b int);
CREATE TABLE typed (ts int, name varchar(9) COLLATE "POSIX", mood temper, tags int[], pair pair, down boolean);
INSERT INTO typed VALUES (1, 'a', 'calm', '{1}', (1, 1), true), (2, 'B', 'cross', '{2}', (2, NULL), true),
                         (3, NULL, NULL, NULL, NULL, true);
SELECT windowing.record('moods', 'typed', 'ts', '{name, mood, tags, pair}', 'down', every => NULL);
SELECT rows_read FROM windowing.advance('moods');
CREATE FUNCTION starts(relation text, condition text) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    starts bigint[];
BEGIN
    EXECUTE format('SELECT array_agg(window_start ORDER BY window_start) FROM %s WHERE %s', relation, condition)
        INTO starts;
    RETURN starts;
END $$;
SELECT condition, starts('moods(''[0,)'')', condition),
       starts('(SELECT * FROM moods(''[0,)'') OFFSET 0) m', condition) AS kept_out
FROM unnest(ARRAY['name = ''a''', '''a'' > name', 'name = ANY (''{a, B, NULL}''::varchar[])', 'name <> ALL (''{a}'')',
                  'name = (SELECT NULL::text)', 'name = ''a''::name COLLATE "POSIX"', 'mood::mood = ''cross''',
                  'mood::mood IN (''calm'', ''cross'')', 'tags = ''{2}''', 'pair = (2, NULL)::pair',
                  'pair = (SELECT ROW(1, 1))', 'name = ''a'' OR name IS NULL']) condition;

-- The parts are public, and take nothing on trust.
SELECT * FROM windowing.counts('\x0105');
SELECT * FROM windowing.counts('\xff');
SELECT windowing.periods('\x', '{-1}', NULL::int8multirange);
SELECT windowing.periods('\x', '{}', NULL::nummultirange);
SELECT windowing.each_period('\xff', NULL, NULL::int8multirange);
SELECT windowing.sweep(numrange(1, 2), true);
SELECT windowing.unbroken(numrange(1, 2)) OVER ();
SELECT * FROM windowing.windows(1, int8range(1, 2));
SELECT * FROM windowing.windows(NULL::zones, int8range(1, 2), NULL, 1, 0::oid, false, 7);
SELECT * FROM windowing.windows(NULL::zones, int8range(1, 2), NULL, 1);

DROP SCHEMA scale CASCADE;
