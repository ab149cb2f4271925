--
-- Reports on recordings and roll-ups: explain, export, timeline, duration, compare and coverage.
--
\pset null '-'
SET client_min_messages = warning;
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';
CREATE SCHEMA reports;
SET search_path = reports, public;

CREATE FUNCTION at(hour int) RETURNS timestamptz
    RETURN timestamptz '2024-03-01' + hour * interval '1 hour';
CREATE FUNCTION hours(during tstzrange) RETURNS int8range
    RETURN int8range(extract(hour FROM lower(during))::int, extract(hour FROM upper(during))::int);

-- a is down from 1 to 5. b is down from 3 to 9, and moves to zone 2 at 7. c is down from 12 on.
CREATE TABLE events (ts timestamptz, monitor text, device text, zone int, region text, stage text,
                     cause text, down boolean);
INSERT INTO events
SELECT at(hour), 'east', device, zone, 'r', 'live', cause, down
FROM (VALUES (1, 'a', 1, 'power', true), (5, 'a', 1, NULL, false), (3, 'b', 1, 'cable', true),
             (7, 'b', 2, NULL, true), (9, 'b', 2, NULL, false), (12, 'c', 2, 'flood', true)
     ) rows (hour, device, zone, cause, down);
SELECT windowing.record('devices', 'events', 'ts', '{device}', 'down', '{stage}', '{zone, region}',
    partition_by => '{monitor}', tags => '{cause}', every => NULL);
SELECT rows_read FROM windowing.advance('devices');
SELECT windowing.create_rollup('zones', 'devices', '{zone}');
SELECT windowing.create_rollup('regions', 'zones', '{region}', segments => '{}');

-- A range keeps the kind of its bounds.
SELECT during FROM regions(tstzrange(at(2), at(4), '(]'));
SELECT during FROM regions(tstzrange(at(1), at(1), '[]'));
SELECT during FROM regions(tstzrange(at(9), at(9), '[]'));
SELECT during FROM regions('[2024-03-01 10:00, infinity]');

-- explain: b is behind both zones. The range may be left out, or be a literal.
SELECT depth, name, key, segments, hours(during), parent_key
FROM windowing.explain('regions', '{"region": "r"}');
SELECT depth, key, hours(during)
FROM windowing.explain('zones', '{"zone": 2}', '[2024-03-01 00:00, 2024-03-01 08:00)');
SELECT depth, key, hours(during) FROM windowing.explain('devices', '{"device": "a"}');
SELECT count(*) FROM windowing.explain('zones', '{"zone": 2, "monitor": null}');
SELECT * FROM windowing.explain('zones', '{"region": "r"}');
SELECT * FROM windowing.explain('zones', '2');
SELECT * FROM windowing.explain('zones', '{}', int8range(1, 2));
SELECT * FROM windowing.explain('events', '{}');

-- A key that its domain would refuse is just not there.
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
SELECT windowing.record('numbered', 'SELECT ts, zone::positive, down FROM events', 'ts', '{zone}',
    'down', every => NULL);
SELECT count(*) FROM windowing.explain('numbered', '{"zone": -1}');

-- export
\pset format unaligned
SELECT windowing.export('devices', tstzrange(at(8), NULL));
SELECT * FROM windowing.export('regions');
\pset format aligned

-- timeline: here an hour a character, then four. However short a window is, it shows.
SELECT * FROM windowing.timeline('devices', tstzrange(at(0), at(16)), 16);
SELECT * FROM windowing.timeline('zones', '[2024-03-01 00:00, 2024-03-01 16:00)', width => 4);
-- Without a range, it runs from the first window to now.
SELECT * FROM windowing.timeline('zones', width => 10);
SELECT * FROM windowing.timeline('zones', 'empty');
SELECT * FROM windowing.timeline('zones', width => 0);
SELECT windowing.bar('{[1,2), [3,4)}'::int8multirange, int8range(0, 4), 8);
SELECT windowing.bar('{[0,)}'::int8multirange, '[-9000000000000000000,9000000000000000000)', 10);

-- duration
SELECT windowing.duration(tstzrange(at(1), at(27))) AS whole,
       windowing.duration(tstzrange(at(1), NULL), '[2024-03-01, 2024-03-02)') AS clipped,
       windowing.duration(range_agg(during), tstzrange(at(0), at(13))) AS merged
FROM zones;
SELECT windowing.duration(tstzrange(now() - interval '1 hour', NULL),
                          tstzrange(NULL, now() + interval '1 day')) AS up_to_now,
       windowing.duration(tsrange(localtimestamp - interval '1 hour', NULL)) AS local,
       windowing.duration(tstzrange(now() + interval '1 hour', NULL)) AS not_begun,
       windowing.duration('empty'::tstzrange) AS empty;
SELECT windowing.duration('{[1,3), [10,)}'::int8multirange, int8range(2, 15)) AS clipped,
       windowing.duration(int8range(10, NULL)) AS endless;
SELECT windowing.duration(int8range(-9000000000000000000, 9000000000000000000));

-- compare and coverage take any relation with a column "during", whose rows may overlap.
CREATE TABLE tickets AS
SELECT zone::bigint, tstzrange(at(opened), at(closed)) AS during
FROM (VALUES (1, 2, 4), (1, 3, 8), (1, 10, 11), (NULL, 1, 2)) rows (zone, opened, closed);
SELECT key, kind, hours(during) FROM windowing.compare('zones', 'tickets', '{zone}');
SELECT key, kind, hours(during) FROM windowing.compare('regions', 'tickets', '{}', tstzrange(at(6), at(14)));
SELECT * FROM windowing.coverage('zones', 'tickets', '{zone}', tstzrange(at(0), at(14)));

-- An open window counts up to now, though the range and the other side's window go on.
BEGIN;
INSERT INTO tickets VALUES (2, tstzrange(at(12), now() + interval '1 day'));
SELECT key, duration = now() - at(12) AS up_to_now, ratio
FROM windowing.coverage('zones', 'tickets', '{zone}', tstzrange(at(12), now() + interval '1 year'));
ROLLBACK;

SELECT * FROM windowing.compare('zones', 'events', '{zone}');
SELECT * FROM windowing.compare('zones', 'tickets', '{stage}');

-- Against an answer for each instant, on seeded random windows; one side has multiranges.
SELECT setseed(0.5);
CREATE TABLE one AS
SELECT nullif(i % 9, 0) AS k, int8range(start, start + (random() * 12)::int) AS during
FROM (SELECT i, (random() * 100)::int AS start FROM generate_series(1, 80) i) drawn;
CREATE TABLE other AS
SELECT nullif(i % 7, 0) AS k, multirange(int8range(start, start + (random() * 20)::int)) AS during
FROM (SELECT i, (random() * 100)::int AS start FROM generate_series(1, 40) i) drawn;
CREATE TABLE instants AS
SELECT jsonb_build_object('k', key) AS key, t,
       EXISTS (SELECT FROM one WHERE k IS NOT DISTINCT FROM key AND during @> t) AS a,
       EXISTS (SELECT FROM other WHERE k IS NOT DISTINCT FROM key AND during @> t) AS b
FROM (SELECT k FROM one UNION SELECT k FROM other) keys (key), generate_series(10::bigint, 89) t;

WITH kinds AS (
    SELECT key, t, CASE WHEN a AND b THEN 'overlap' WHEN a THEN 'residual' WHEN b THEN 'missing'
                        WHEN bool_or(a OR b) OVER (PARTITION BY key ORDER BY t)
                         AND bool_or(a OR b) OVER (PARTITION BY key ORDER BY t DESC) THEN 'gap' END AS kind
    FROM instants),
expected AS (
    SELECT key, kind, unnest(range_agg(int8range(t, t + 1))) AS during
    FROM kinds WHERE kind IS NOT NULL GROUP BY 1, 2)
SELECT count(DISTINCT kind) AS kinds, count(*) FILTER (WHERE got IS NULL OR expected IS NULL) AS wrong
FROM windowing.compare('one', 'other', '{k}', int8range(10, 90)) got
FULL JOIN expected USING (key, kind, during);

SELECT count(*) AS keys, count(*) FILTER (WHERE got IS NULL OR expected IS NULL) AS wrong
FROM windowing.coverage('one', 'other', '{k}', int8range(10, 90)) got
FULL JOIN (SELECT key, count(*) AS duration, count(*) FILTER (WHERE b) AS covered
           FROM instants WHERE a GROUP BY key) expected USING (key, duration, covered);

-- Only a tstzrange may be left out where the result has its type.
SELECT * FROM windowing.compare('one', 'other', '{k}');

-- More tags than one function call has arguments for.
SELECT 'CREATE TABLE wide AS SELECT 1 AS ts, 1 AS k, ' || string_agg(format('%s AS tag%1$s', i), ', ') AS made
FROM generate_series(1, 90) i \gset
:made;
SELECT windowing.record('tagged', 'wide', 'ts', '{k}', 'true', every => NULL,
    tags => ARRAY(SELECT 'tag' || i FROM generate_series(1, 90) i));
SELECT rows_read FROM windowing.advance('tagged');
SELECT line->'tags' = (SELECT to_jsonb(wide) - 'ts' - 'k' FROM wide) AS has_all
FROM windowing.export('tagged') line;

DROP SCHEMA reports CASCADE;
