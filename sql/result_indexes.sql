-- A condition on a result's windows, or an order of them, reads only the rows that it needs.
SET timezone = 'UTC';
SET client_min_messages = warning;
SET datestyle = 'ISO';
SET jit = off;
CREATE SCHEMA result_indexes;
SET search_path = result_indexes, public;

CREATE TABLE ev AS
    SELECT timestamptz '2024-01-01' + i * interval '1 hour' AS ts, k, k % 2 AS side
    FROM generate_series(0, 999) AS i, generate_series(1, 10) AS k;
SELECT count(windowing.advance(windowing.create_stream(name, query, every => NULL))) FROM (VALUES
    ('hours', $$ SELECT tumble(ts, '1 hour') AS during, k, count(*) FROM ev GROUP BY 1, 2 $$),
    ('visits', $$ SELECT session(ts, '10 min') AS during, k, count(*) FROM ev GROUP BY 1, 2 $$),
    ('local', $$ SELECT hop(ts::timestamp, '1 hour', '2 hours') AS during, k, count(*) FROM ev GROUP BY 1, 2 $$),
    ('report', $$ SELECT date_trunc('hour', ts) AS hour, k, count(*) FROM ev GROUP BY 1, 2 $$),
    ('days', $$ SELECT ts::date AS start, k, extract(hour FROM ts) FROM ev GROUP BY 1, 2, 3 $$),
    ('clock', $$ SELECT date_trunc('hour', ts::timestamp) AS start, k FROM ev GROUP BY 1, 2 $$)) AS s (name, query);
ANALYZE hours, visits, local, report, days, clock;
SELECT indexdef FROM pg_indexes WHERE schemaname = 'result_indexes' AND indexdef ~ 'gist' ORDER BY 1;

-- How many rows a query gives, and whether it reads under a tenth of the table for them.
CREATE FUNCTION reads(result regclass, query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    work text := 'SELECT pg_stat_get_xact_tuples_returned($1) + sum(pg_stat_get_xact_tuples_returned(indexrelid))
                  FROM pg_index WHERE indrelid = $1';
    before bigint;
    after bigint;
    given bigint;
BEGIN
    EXECUTE work INTO before USING result;
    EXECUTE query;
    GET DIAGNOSTICS given = ROW_COUNT;
    EXECUTE work INTO after USING result;
    RETURN given || CASE WHEN after - before < 1000 THEN ' of few' ELSE ' of many' END;
END $$;

SELECT tail, reads('hours', 'SELECT * FROM hours ' || tail) AS hours,
    reads('hours', 'SELECT * FROM hours_live ' || tail) AS live,
    reads('visits', 'SELECT * FROM visits ' || tail) AS visits
FROM unnest(ARRAY[
    $$WHERE during && '[2024-01-20, 2024-01-20 03:00)'$$,
    $$WHERE (SELECT tstzrange('2024-01-20', '2024-01-20 03:00')) @> during$$,
    $$WHERE during @> timestamptz '2024-01-20'$$,
    $$WHERE during @> now()$$,
    $$WHERE k = 3 AND during && '[2024-01-20, 2024-01-21)'$$,
    $$WHERE upper(during) > '2024-02-11 12:00'$$,
    $$WHERE upper(during) BETWEEN date '2024-01-20' AND '2024-01-20 02:00'$$,
    $$WHERE upper(during) <= '2024-01-01 02:00'$$,
    $$ORDER BY during DESC LIMIT 15$$,
    $$ORDER BY during, k LIMIT 15$$,
    $$ORDER BY during DESC NULLS LAST LIMIT 15$$,
    $$ORDER BY lower(during) DESC LIMIT 15$$,
    $$ORDER BY upper(during) DESC LIMIT 15$$,
    $$ORDER BY upper(during), k LIMIT 15$$,
    $$WHERE k = 3 ORDER BY during DESC LIMIT 15$$,
    $$WHERE count > 1$$]) AS tail;
SELECT reads('local', $$SELECT * FROM local WHERE upper(during) > now()$$),
    reads('report', $$SELECT * FROM report_live ORDER BY hour DESC LIMIT 15$$),
    reads('report', $$SELECT * FROM report_live WHERE hour >= '2024-02-11'$$);
SELECT during, k, is_final FROM hours_live WHERE k < 3 ORDER BY during DESC, k LIMIT 4;
SELECT n, newest, (SELECT max(upper(during)) FROM visits) FROM generate_series(1, 2) AS n,
    LATERAL (SELECT upper(during) FROM visits WHERE count <= n ORDER BY 1 DESC OFFSET 10 * n LIMIT 1) AS v (newest);

-- So does a generic plan, in a session that has not loaded the library.
\c
SET timezone = 'UTC';
SET client_min_messages = warning;
SET datestyle = 'ISO';
SET jit = off;
SET search_path = result_indexes, public;
SET plan_cache_mode = force_generic_plan;
PREPARE at_time (timestamptz) AS SELECT * FROM hours WHERE during @> $1;
SELECT reads('hours', $$EXECUTE at_time ('2024-01-20')$$), reads('hours', $$EXECUTE at_time ('2024-01-30')$$);
RESET plan_cache_mode;

-- And a role under row security.
CREATE ROLE regress_result_reader;
GRANT USAGE ON SCHEMA result_indexes TO regress_result_reader;
GRANT SELECT ON hours, hours_live, report, report_live, days_live, clock_live TO regress_result_reader;
ALTER TABLE hours ENABLE ROW LEVEL SECURITY;
ALTER TABLE report ENABLE ROW LEVEL SECURITY;
ALTER TABLE days ENABLE ROW LEVEL SECURITY;
ALTER TABLE clock ENABLE ROW LEVEL SECURITY;
CREATE POLICY even ON days USING (k % 2 = 0);
CREATE POLICY even ON clock USING (k % 2 = 0);
CREATE POLICY even ON hours USING (k IN (2, 4, 6, 8, 10));
CREATE POLICY even ON report USING (k IN (2, 4, 6, 8, 10));
SET ROLE regress_result_reader;
SELECT tail, reads('hours', 'SELECT * FROM hours ' || tail) AS hours,
    reads('hours', 'SELECT * FROM hours_live ' || tail) AS live
FROM unnest(ARRAY[
    $$WHERE lower(during) >= '2024-01-20' AND lower(during) < '2024-01-20 03:00'$$,
    $$WHERE during && '[2024-01-20, 2024-01-20 03:00)'$$,
    $$ORDER BY during DESC LIMIT 15$$,
    $$ORDER BY upper(during) DESC LIMIT 15$$]) AS tail;
SELECT reads('report', $$SELECT * FROM report_live WHERE hour BETWEEN '2024-01-20' AND '2024-01-20 02:00'$$);
SELECT tail, reads('report', 'SELECT * FROM report WHERE ' || tail) AS report,
    reads('report', 'SELECT * FROM report_live WHERE ' || tail) AS live
FROM unnest(ARRAY[
    $$hour >= date '2024-02-11'$$, $$timestamp '2024-01-01 03:00' > hour$$, $$hour = date '2024-01-20'$$,
    $$hour > current_date$$]) AS tail;
SELECT tail, reads('days', 'SELECT * FROM days_live WHERE ' || tail) AS days,
    reads('clock', 'SELECT * FROM clock_live WHERE ' || tail) AS clock
FROM unnest(ARRAY[
    $$start >= timestamptz '2024-02-10 00:00'$$, $$start < timestamptz '2024-01-02 00:01'$$,
    $$start = timestamptz '2024-01-20'$$, $$start > timestamptz 'infinity'$$]) AS tail;
SELECT string_agg(k::text, ' ') FROM (SELECT k FROM hours_live ORDER BY during DESC, k LIMIT 7) AS newest;
RESET ROLE;

-- A list of keys limits the open windows that are computed: here, the times that noted() is called.
CREATE SEQUENCE calls;
CREATE FUNCTION note() RETURNS bigint RETURN nextval('calls');
CREATE FUNCTION noted(n bigint) RETURNS bigint STABLE LANGUAGE plpgsql AS $$ BEGIN PERFORM note(); RETURN n; END $$;
SELECT rows_read FROM windowing.advance(windowing.create_stream('open', $$
    SELECT tumble(ts, '1 year') AS during, side::text, k::bigint, noted(count(*)) AS n FROM ev GROUP BY 1, 2, 3
$$, every => NULL));
INSERT INTO ev VALUES ('2024-06-01', 1, 1), ('2024-06-01', 11, 1), ('2024-06-01', NULL, NULL);
CREATE FUNCTION computed(condition text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    before bigint := note();
    given text;
BEGIN
    EXECUTE 'SELECT string_agg(k || '':'' || n, '' '' ORDER BY k) FROM open_live WHERE ' || condition INTO given;
    RETURN format('%s, of %s', given, note() - before - 1);
END $$;
SELECT condition, computed(condition) FROM unnest(ARRAY[
    $$k IN (3, 1, 3, NULL, 11, 99)$$, $$side IN ('1', '0', '1') AND k IN (2, 3)$$, $$side = ANY ('{0}')$$,
    $$k = ANY ('{{1, 2}, {3, 4}}') AND k IN (4, 5)$$, $$k = ANY ('{}')$$, $$k <> ALL ('{1, 2, 3, 4, 5, 6, 7, 8, 9}')$$,
    $$k > ANY ('{9}')$$]) AS condition;
SELECT k FROM windowing.open_windows('open') AS w (during tstzrange, side text, k bigint, n bigint) WHERE k IN (2, 1) ORDER BY k;
SELECT k FROM windowing.open_windows('open', -3, 1::bigint) AS w (during tstzrange, side text, k bigint, n bigint);

-- A table that a stream has left needs nothing of the extension. Adoption brings the index back.
SELECT windowing.drop_stream('visits', keep_results => true);
SELECT count(*) FROM pg_indexes WHERE schemaname = 'result_indexes' AND tablename = 'visits' AND indexdef ~ 'windowing';
SELECT windowing.create_stream('visits', $$ SELECT session(ts, '10 min') AS during, k, count(*) FROM ev GROUP BY 1, 2 $$,
    adopt => true, since => '2024-03-01', every => NULL);
SELECT reads('visits', $$SELECT * FROM visits WHERE during @> timestamptz '2024-01-20'$$);

SELECT windowing.earlier('text'::text, 1);
DROP SCHEMA result_indexes CASCADE;
DROP ROLE regress_result_reader;
