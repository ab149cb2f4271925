-- Every kind of window agrees with plain SQL on random rows, in memory and when it spills.
--
-- For each window, the plain side says which rows are in it, and an ordinary GROUP BY does the rest.
CREATE SCHEMA property;
SET search_path = property, public;
SET jit = off;

-- Rows come in no order, with ties, pauses, negative times, NULL times and a NULL key.
SELECT setseed(0.5);
CREATE TABLE samples AS
SELECT id, nullif((random() * 5)::int, 0) AS k,
       CASE WHEN random() > 0.01 THEN (random() * 1600)::int - 800 END AS t,
       nullif((random() * 1000)::int, 5) AS v, nullif((random() ^ 4 * 2)::int, 2) AS state
FROM generate_series(1, 2500) id;
CREATE VIEW timed AS SELECT * FROM samples WHERE t IS NOT NULL;
ANALYZE samples;

CREATE FUNCTION by_hop(slide int, size int, origin int) RETURNS TABLE (id int, during int8range)
LANGUAGE sql AS $$
    SELECT id, int8range(start, start + size)
    FROM timed, generate_series(t - size + 1, t) start WHERE (start - origin) % slide = 0 $$;

CREATE FUNCTION by_cumulate(step int, size int, origin int) RETURNS TABLE (id int, during int8range)
LANGUAGE sql AS $$
    SELECT id, int8range(lower(during), stop)
    FROM by_hop(size, size, origin) JOIN timed USING (id),
         generate_series(lower(during) + step, upper(during), step) stop WHERE t < stop $$;

CREATE FUNCTION by_session(gap int) RETURNS TABLE (id int, during int8range) LANGUAGE sql AS $$
    SELECT id, int8range(min(t) OVER run, max(t) OVER run + gap)
    FROM (SELECT *, count(*) FILTER (WHERE pause > gap) OVER (PARTITION BY k ORDER BY t) AS number
          FROM (SELECT *, t - lag(t) OVER (PARTITION BY k ORDER BY t) AS pause FROM timed) p) n
    WINDOW run AS (PARTITION BY k, number) $$;

-- One instant at a time: "stop" is the session's end so far. "gap" is NULL for one of each row's own.
CREATE FUNCTION by_chain(gap int, longest int, ending int) RETURNS TABLE (id int, during int8range)
LANGUAGE sql AS $$
    WITH RECURSIVE instants AS (
        SELECT coalesce(k, 0) AS key, t, max(t + coalesce(gap, 1 + id % 9)) AS reach,
               bool_or(state = ending) IS TRUE AS ends,
               row_number() OVER (PARTITION BY k ORDER BY t) AS n
        FROM timed GROUP BY k, t),
    walk AS (
        SELECT key, n, t, t AS first, reach AS stop, ends FROM instants WHERE n = 1
        UNION ALL
        SELECT i.key, i.n, i.t, CASE WHEN joins THEN first ELSE i.t END,
               greatest(i.reach, CASE WHEN joins THEN stop END), i.ends
        FROM walk w JOIN instants i ON i.key = w.key AND i.n = w.n + 1,
             LATERAL (SELECT i.t <= stop AND NOT w.ends AND (i.t >= first + longest) IS NOT TRUE) j (joins))
    SELECT id, CASE WHEN bool_or(ends) OVER s THEN int8range(first, max(w.t) OVER s, '[]')
                    ELSE int8range(first, least(max(stop) OVER s, first + longest)) END
    FROM walk w JOIN timed ON coalesce(k, 0) = key AND timed.t = w.t
    WINDOW s AS (PARTITION BY key, first) $$;

CREATE FUNCTION by_sliding(back int, ahead int) RETURNS TABLE (id int, during int8range)
LANGUAGE sql AS $$
    SELECT id, int8range(centre - back, centre + ahead, '[]')
    FROM timed, generate_series(t - ahead, t + back) centre
    WHERE (coalesce(k, 0), centre) IN (SELECT coalesce(k, 0), t FROM timed) $$;

CREATE FUNCTION by_count(size int, slide int, ordered boolean) RETURNS TABLE (id int, during int8range)
LANGUAGE sql AS $$
    SELECT id, int8range(greatest(stop - size, 0), stop)
    FROM (SELECT id, row_number() OVER (PARTITION BY k ORDER BY t, id) - 1 AS n
          FROM timed WHERE ordered
          UNION ALL
          SELECT id, row_number() OVER (PARTITION BY k ORDER BY id) - 1 FROM samples WHERE NOT ordered) r,
         generate_series(n + 1, n + size) stop
    WHERE stop % slide = 0 $$;

CREATE FUNCTION by_state() RETURNS TABLE (id int, during int8range) LANGUAGE sql AS $$
    WITH instants AS (SELECT DISTINCT ON (k, t) k, t, ARRAY[state] AS state
                      FROM timed ORDER BY k, t, id DESC),
         changes AS (SELECT *, lag(state) OVER (PARTITION BY k ORDER BY t) AS before FROM instants),
         runs AS (SELECT k, int8range(t, lead(t) OVER (PARTITION BY k ORDER BY t)) AS during
                  FROM changes WHERE state IS DISTINCT FROM before)
    SELECT id, during
    FROM timed JOIN runs ON coalesce(timed.k, 0) = coalesce(runs.k, 0) AND during @> t::bigint $$;

CREATE TABLE cases (call text, plain text);
INSERT INTO cases VALUES
    ('tumble(t, 1)', 'by_hop(1, 1, 0)'),
    ('tumble(t, 7, 3)', 'by_hop(7, 7, 3)'),
    ('hop(t, 5, 20)', 'by_hop(5, 20, 0)'),
    ('hop(t, 7, 17, -2)', 'by_hop(7, 17, -2)'),
    ('hop(t, 1, 4)', 'by_hop(1, 4, 0)'),
    ('cumulate(t, 4, 24)', 'by_cumulate(4, 24, 0)'),
    ('cumulate(t, 3, 9, 5)', 'by_cumulate(3, 9, 5)'),
    ('session(t, 1)', 'by_session(1)'),
    ('session(t, 6)', 'by_session(6)'),
    ('session(t, 20)', 'by_session(20)'),
    ('session(t, 1 + id % 9)', 'by_chain(NULL, NULL, NULL)'),
    ('session(t, 6, 15)', 'by_chain(6, 15, NULL)'),
    ('session(t, 20, ends_when => state = 1)', 'by_chain(20, NULL, 1)'),
    ('session(t, 1 + id % 9, 7, state = 1)', 'by_chain(NULL, 7, 1)'),
    ('slidingwindow(t, 0)', 'by_sliding(0, 0)'),
    ('slidingwindow(t, 12)', 'by_sliding(12, 0)'),
    ('slidingwindow(t, 3, 9)', 'by_sliding(3, 9)'),
    ('count_window(1)', 'by_count(1, 1, false)'),
    ('count_window(10)', 'by_count(10, 10, false)'),
    ('count_window(7, 3)', 'by_count(7, 3, false)'),
    ('count_window(5, 1, t)', 'by_count(5, 1, true)'),
    ('count_window(12, 5, t)', 'by_count(12, 5, true)'),
    ('state_window(t, state)', 'by_state()'),
    ('custom_window(t, tumble(t, 9))', 'by_hop(9, 9, 0)');

-- A row that is in no window is in the NULL one.
CREATE TABLE members (call text, id int, during int8range);
DO $$
DECLARE
    one cases;
BEGIN
    FOR one IN TABLE cases LOOP
        EXECUTE format('INSERT INTO members SELECT %L, id, during FROM samples LEFT JOIN %s USING (id)',
                       one.call, one.plain);
    END LOOP;
END $$;

-- The aggregates in "kept" cannot be combined, so slices keep their rows for them.
\set combined 'count(*), sum(v), min(v), max(v::text), avg(v::numeric), last_by(v, id)'
\set kept 'sum(v), count(DISTINCT v % 5), array_agg(id ORDER BY id)'
ANALYZE members;
CREATE TABLE expected AS
SELECT call, k, during, ROW(:combined)::text AS combined, ROW(:kept)::text AS kept
FROM members JOIN samples USING (id) GROUP BY call, k, during;

-- "spills" is NULL where the plan does not have the node.
CREATE FUNCTION compare(call text, answer text, aggregates text, memory text, node boolean,
                        OUT windows bigint, OUT differences bigint, OUT spills int)
LANGUAGE plpgsql SET work_mem = '4MB' SET windowing.enable_node = on AS $body$
DECLARE
    plan jsonb;
BEGIN
    PERFORM set_config('work_mem', memory, true), set_config('windowing.enable_node', node::text, true);
    EXECUTE format('EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) CREATE TEMP TABLE ours AS
                    SELECT k, %s AS during, ROW(%s)::text FROM samples GROUP BY 1, 2', call, aggregates)
        INTO plan;
    spills := jsonb_path_query_first(plan, 'strict $.**.Spills');

    SET LOCAL work_mem = '4MB';
    EXECUTE format('WITH plain AS (SELECT k, during, %I FROM expected WHERE call = $1)
                    SELECT (SELECT count(*) FROM plain), count(*)
                    FROM ((TABLE ours EXCEPT ALL TABLE plain)
                          UNION ALL (TABLE plain EXCEPT ALL TABLE ours)) d', answer)
        INTO windows, differences USING call;
    DROP TABLE ours;
END $body$;

SELECT call, roomy.windows, roomy.differences AS in_memory, tight.differences AS spilling,
       stock.differences AS node_off, roomy.spills = 0 AND tight.spills > 0 AS both_ways
FROM cases, compare(call, 'combined', :'combined', '4MB', true) roomy,
     compare(call, 'combined', :'combined', '64kB', true) tight,
     compare(call, 'combined', :'combined', '4MB', false) stock;

SELECT memory, count(*) AS cases, sum(differences) AS differences
FROM cases, unnest('{4MB, 64kB}'::text[]) memory, compare(call, 'kept', :'kept', memory, true)
GROUP BY memory ORDER BY memory;

-- session_of gives each row the session that it is grouped in.
CREATE FUNCTION misplaced(call text) RETURNS bigint LANGUAGE plpgsql AS $body$
DECLARE
    result bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM (SELECT id, %s OVER (PARTITION BY k ORDER BY t) FROM samples
                    EXCEPT SELECT id, during FROM members WHERE call = $1) d',
                   replace(call, 'session', 'session_of')) INTO result USING call;
    RETURN result;
END $body$;
SELECT call, misplaced(call) FROM cases WHERE call LIKE 'session%';

-- On the calendar, across changes of the clock, the node agrees with the plain functions.
CREATE TABLE clocked AS
SELECT k, v, timestamptz '2024-07-01 00:00+00' + t * interval '4 hours 7 minutes' AS ts FROM samples;

CREATE FUNCTION digest_of(call text, node boolean) RETURNS text
LANGUAGE plpgsql SET work_mem = '64kB' SET windowing.enable_node = on AS $body$
DECLARE
    result text;
BEGIN
    PERFORM set_config('windowing.enable_node', node::text, true);
    EXECUTE format($$SELECT md5(string_agg(w::text, '' ORDER BY w))
                     FROM (SELECT k, %s, count(*), sum(v) FROM clocked GROUP BY 1, 2) w$$, call)
        INTO result;
    RETURN result;
END $body$;

SELECT call, digest_of(call, true) = digest_of(call, false) AS agree
FROM unnest(ARRAY[$$tumble(ts, '1 day', 'America/New_York')$$,
                  $$tumble(ts::date, '1 week')$$,
                  $$hop(ts, '30 minutes', '2 hours', 'Australia/Lord_Howe')$$,
                  $$hop(ts, '1 month', '3 months', 'Europe/Berlin')$$,
                  $$hop(ts::timestamp, '5 hours', '1 day')$$,
                  $$cumulate(ts, '1 day', '1 month', 'America/Santiago')$$]) call;

-- Sessions go by elapsed time, whatever the clock does: they are those of the integers.
SET timezone = 'America/New_York';
WITH ours AS (
    SELECT k, session(timestamptz '2024-11-03 06:00+00' + t * interval '4 hours',
                      (1 + id % 9) * interval '4 hours', '1 day 4 hours', state = 1) AS during, count(*)
    FROM timed GROUP BY 1, 2),
numbered AS (
    SELECT k, int8range((extract(epoch FROM lower(during)) - 1730613600)::bigint / 14400,
                        (extract(epoch FROM upper(during)) - 1730613600)::bigint / 14400
                        + upper_inc(during)::int), count
    FROM ours)
SELECT count(*) AS differences FROM (
    SELECT k, session(t, 1 + id % 9, 7, state = 1), count(*) FROM timed GROUP BY 1, 2
    EXCEPT ALL TABLE numbered) d;

-- The fills agree with a search for each row's neighbours, in both directions and on disk.
SET work_mem = '64kB';
CREATE TABLE holed AS
SELECT id, k, t, CASE WHEN id % 7 = 0 OR abs(t) < 50 THEN v END AS v,
       row_number() OVER (PARTITION BY k ORDER BY t, id) AS n
FROM samples;
CREATE INDEX ON holed (coalesce(k, 0), n) WHERE v IS NOT NULL;
ANALYZE holed;
SELECT count(*) FILTER (WHERE h.v IS NULL AND plain IS NOT NULL) > 1000 AS has_filled,
       count(*) FILTER (WHERE forward IS DISTINCT FROM (
           SELECT v::text FROM holed WHERE coalesce(k, 0) = coalesce(h.k, 0) AND n <= h.n AND v IS NOT NULL
           ORDER BY n DESC LIMIT 1)) AS forward,
       count(*) FILTER (WHERE round(line::numeric, 6) IS DISTINCT FROM round(plain, 6)) AS line,
       count(*) FILTER (WHERE round(exact, 6) IS DISTINCT FROM round(plain, 6)) AS exact,
       count(*) FILTER (WHERE round(backward, 6) IS DISTINCT FROM round(plain, 6) AND a.t <> b.t) AS backward
FROM (SELECT *, fill_forward(v::text) OVER w AS forward, fill_linear(v, t) OVER w AS line,
             fill_linear(v::numeric, timestamptz '2024-11-03' + t * interval '1 hour') OVER w AS exact,
             fill_linear(v::bigint, t / 4.0) OVER (PARTITION BY k ORDER BY n DESC) AS backward
      FROM holed WINDOW w AS (PARTITION BY k ORDER BY n)) h
LEFT JOIN LATERAL (SELECT t, v FROM holed WHERE coalesce(k, 0) = coalesce(h.k, 0) AND n < h.n
                   AND v IS NOT NULL AND t IS NOT NULL ORDER BY n DESC LIMIT 1) a ON true
LEFT JOIN LATERAL (SELECT t, v FROM holed WHERE coalesce(k, 0) = coalesce(h.k, 0) AND n > h.n
                   AND v IS NOT NULL AND t IS NOT NULL ORDER BY n LIMIT 1) b ON true,
LATERAL (SELECT coalesce(h.v, CASE WHEN a.t = b.t THEN a.v
                                   ELSE a.v + (b.v - a.v)::numeric * (h.t - a.t) / (b.t - a.t) END)) p (plain);

SET client_min_messages = warning;
DROP SCHEMA property CASCADE;
