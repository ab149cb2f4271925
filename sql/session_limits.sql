-- session with max_length, ends_when or a gap for each row. Random data is in the property files.
SET datestyle = ISO;
SET intervalstyle = postgres;
SET timezone = 'UTC';
SET client_min_messages = warning;
\pset null (null)

CREATE TABLE hits (ts bigint, gap int DEFAULT 5, bye boolean);

-- A row at the start plus max_length begins a new session, and no session ends later than that.
SELECT session(t, 5, 10), array_agg(t) FROM unnest('{0, 4, 9, 10, 12, 30, NULL}'::int[]) t
GROUP BY 1 ORDER BY 1;

-- ends_when takes the other rows of its instant with it, and NULL ends nothing.
INSERT INTO hits (ts, bye) VALUES (0, false), (2, NULL), (3, true), (3, false), (4, true), (5, false);
SELECT session(ts, 5, ends_when => bye), array_agg(ts) FROM hits GROUP BY 1 ORDER BY 1;
SELECT ts, session_of(ts, 5, ends_when => bye) OVER (ORDER BY ts) FROM hits;

-- A short gap does not cut a longer one short, and a row at the very end still joins.
SELECT session(t, gap), array_agg(t) FROM (VALUES (0, 20), (5, 1), (20, 2), (23, 1)) v (t, gap)
GROUP BY 1 ORDER BY 1;

-- HAVING filters sessions, also by a key that ends them.
SELECT session(ts, 5, ends_when => bye), count(*) FROM hits GROUP BY 1, bye HAVING NOT bye ORDER BY 1;

-- Lengths are elapsed time: this night has an hour less.
SET timezone = 'Europe/Berlin';
SELECT session(t, '13 hours', '1 day', t = '2024-04-01 01:00'), count(*)
FROM generate_series(timestamptz '2024-03-30 12:00', '2024-04-01 01:00', '12 hours') t
GROUP BY 1 ORDER BY 1;
SET timezone = 'UTC';

-- Parameters, and a limit that is NULL.
SET plan_cache_mode = force_generic_plan;
PREPARE limited (bigint, boolean) AS
SELECT array_agg(s ORDER BY s) FROM (SELECT session(ts, 5, $1, $2) s FROM hits GROUP BY 1) s;
EXECUTE limited (3, NULL);
EXECUTE limited (NULL, NULL);
EXECUTE limited (NULL, true);
RESET plan_cache_mode;

-- Workers read the input, and the sort spills. Each key has 1,000 sessions of 10 rows.
CREATE TABLE many AS SELECT i % 2 AS k, i / 2 AS ts, 1 + i % 3 AS gap FROM generate_series(0, 19999) i;
ANALYZE many;
BEGIN;
SET LOCAL work_mem = '64kB';
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
SET LOCAL max_parallel_workers_per_gather = 2;
EXPLAIN (COSTS OFF) SELECT k, session(ts, gap, 10), count(*) FROM many GROUP BY 1, 2;
SELECT k, count(*), min(n), max(n)
FROM (SELECT k, session(ts, gap, 10), count(*) AS n FROM many GROUP BY 1, 2) s GROUP BY k ORDER BY k;
SELECT k, count(*), min(n), max(n)
FROM (SELECT k, session(ts, gap, NULL, ts % 10 = 9), count(*) AS n FROM many GROUP BY 1, 2) s
GROUP BY k ORDER BY k;
COMMIT;

-- The limits of the type.
SELECT session(t, 9223372036854775807, 9223372036854775806), count(*)
FROM unnest('{-9223372036854775808, -3, -2}'::bigint[]) t GROUP BY 1 ORDER BY 1;
SELECT session(9223372036854775807, 1, 5) GROUP BY 1;

-- Refusals.
SELECT session(ts, 5, 0) FROM hits WHERE false GROUP BY 1;
SELECT session(now(), '1 day', '1 month') GROUP BY 1;
SELECT session(ts, 5, gap) FROM hits GROUP BY 1;
SELECT session(ts, ts) FROM hits GROUP BY 1;
SELECT session(ts, nullif(gap, 5)) FROM hits GROUP BY 1;
SELECT session(ts, generate_series(1, gap)) FROM hits GROUP BY 1;
SELECT session_of(ts, 5, -1) OVER (ORDER BY ts) FROM hits;
SELECT session_of(ts, 5, ts + 1) OVER (ORDER BY ts) FROM hits;
SELECT session_of(ts, ts) OVER (ORDER BY ts) FROM hits;
SELECT session_of(ts, gap, 10) OVER (ORDER BY ts DESC) FROM hits;

-- A stream closes a session at its greatest length, though rows keep coming.
TRUNCATE hits;
SELECT windowing.create_stream('visits', $$
    SELECT session(ts, gap, 10, bye) AS during, count(*) FROM hits GROUP BY 1
$$, every => NULL, purge_after => NULL, ledger => true);
SELECT windowing.create_stream('visitors', $$
    SELECT tumble(lower(during), 100) AS during, count(*), sum(count) FROM visits GROUP BY 1
$$, every => NULL);
INSERT INTO hits (ts) SELECT generate_series(4, 36, 4);
SELECT rows_read FROM windowing.advance('visits');
TABLE visits ORDER BY 1;
TABLE visits_live ORDER BY 1;

-- A late row cuts all later sessions anew, and so does a change. A bad gap is listed.
INSERT INTO hits VALUES (0, 5), (37, 0);
SELECT rows_late FROM windowing.advance('visits');
TABLE visits_live ORDER BY 1;
UPDATE hits SET bye = true WHERE ts = 16;
SELECT rows_late FROM windowing.advance('visits', 1000);
TABLE visits ORDER BY 1;
SELECT ts, late_reason FROM visits_late;
SELECT sum(entry_sign) AS sessions, sum(entry_sign * count) AS hits FROM visits_ledger;
SELECT rows_late FROM windowing.advance('visitors');
TABLE visitors;

-- A purge freezes the sessions that it takes rows from. Later ones are still corrected.
BEGIN;
SET LOCAL windowing.deletes = 'purge';
DELETE FROM hits WHERE ts < 6;
COMMIT;
UPDATE hits SET bye = true WHERE ts IN (8, 24);
SELECT rows_late FROM windowing.advance('visits');
TABLE visits ORDER BY 1;
SELECT ts, late_reason FROM visits_late ORDER BY 1;

-- verify finds what repair mends.
ALTER TABLE hits DISABLE TRIGGER USER;
DELETE FROM hits WHERE ts = 28;
ALTER TABLE hits ENABLE TRIGGER USER;
SELECT count(*) FROM windowing.verify('visits');
SELECT count(*) FROM windowing.repair('visits', 20);
TABLE visits ORDER BY 1;
SELECT count(*) FROM windowing.verify('visits');

SELECT windowing.drop_stream('visitors'), windowing.drop_stream('visits');

-- Rows that go together are corrected one after another. The pause that they leave in an open session is
-- longer than its gap, and so hides the rest of that session from each of them.
CREATE TABLE paced (ts int PRIMARY KEY);
CREATE FUNCTION wrong_after_deleting(call text, times int4range) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT %s AS during, count(*) FROM paced GROUP BY 1', call);
    live text := 'SELECT during, count FROM thinned_live';
    wrong bigint;
BEGIN
    SET LOCAL client_min_messages = warning;
    INSERT INTO paced SELECT generate_series(0, 75, 5) ON CONFLICT DO NOTHING;
    PERFORM windowing.advance(
        windowing.create_stream('thinned', query, watermark_delay => '0', every => NULL));
    DELETE FROM paced WHERE ts <@ times;
    PERFORM windowing.advance('thinned');
    EXECUTE format('SELECT count(*) FROM ((%1$s EXCEPT %2$s) UNION ALL (%2$s EXCEPT %1$s)) d', live, query)
    INTO wrong;
    PERFORM windowing.drop_stream('thinned');
    RETURN wrong;
END $$;
SELECT call, times, wrong_after_deleting(call, times)
FROM unnest(ARRAY['session(ts, 9, 40)', 'session(ts, 9, ends_when => ts = 35)']) call,
     unnest(ARRAY[int4range(60, NULL), '[50,65]', '[35,60]']) times;
DROP FUNCTION wrong_after_deleting;

-- A repair in such a pause replaces the sealed session with all that is left of it, on both sides.
TRUNCATE paced;
INSERT INTO paced SELECT generate_series(0, 150, 5);
SET client_min_messages = warning;
SELECT FROM windowing.advance(windowing.create_stream('thinned',
    'SELECT session(ts, 9, ends_when => ts = 100) AS during, count(*) FROM paced GROUP BY 1',
    watermark_delay => '0', every => NULL));
ALTER TABLE paced DISABLE TRIGGER USER;
DELETE FROM paced WHERE ts BETWEEN 20 AND 80;
ALTER TABLE paced ENABLE TRIGGER USER;
SELECT FROM windowing.repair('thinned', 50, 51);
TABLE thinned ORDER BY 1;
SELECT FROM windowing.drop_stream('thinned');
DROP TABLE paced;
DROP TABLE hits, many;
