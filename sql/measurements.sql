-- tumble_fill, time_weighted_avg, time_integral, last_known and counter_increase in queries.
SET timezone = 'UTC';
SET datestyle = 'ISO';
CREATE SCHEMA measuring;
SET search_path = measuring, public;

CREATE TABLE ev (ts bigint, k text, v int);
INSERT INTO ev VALUES (25, 'a', 40), (2, 'a', 10), (6, 'a', 20), (8, 'a', NULL), (61, 'a', 5),
    (15, NULL, 7), (12, 'b', NULL), (NULL, 'b', 9);

-- Empty windows start less than fill_for after the end of one with rows. Aggregates there have no rows.
SELECT k, tumble_fill(ts, 10, 11) AS during, count(*), sum(v), array_agg(v ORDER BY ts)
FROM ev GROUP BY 1, 2 ORDER BY 1, 2;
SELECT tumble_fill(ts, 10, 0, origin => 5) AS during, count(*) FROM ev WHERE k = 'a' GROUP BY 1 ORDER BY 1;
SELECT tumble_start(ts, 10), tumble_end(ts, 10) FROM ev WHERE k IS NULL GROUP BY tumble_fill(ts, 10, 10) ORDER BY 1;
SELECT tumble_fill(ts, 10, 10) AS during FROM ev WHERE k = 'a' GROUP BY 1 HAVING count(*) = 0 ORDER BY 1;
SELECT tumble_fill(ts, 10, 10) FROM ev WHERE false GROUP BY 1;

-- Days and months go by the calendar, and hours do not. The type's last window ends the filling.
SELECT tumble_fill(ts, '1 day', '2 days', 'Europe/Berlin') AS during, count(*),
    time_integral(1, '1 hour') AS hours
FROM (VALUES (timestamptz '2024-03-30 00:00+01'), ('2024-10-26 00:00+02')) v (ts) GROUP BY 1 ORDER BY 1;
SELECT tumble_fill(ts, '1 hour', '2 hours', 'Europe/Berlin') AS during
FROM (VALUES (timestamptz '2024-10-27 01:30+02')) v (ts) GROUP BY 1 ORDER BY 1;
SELECT tumble_fill(day, '1 month', '2 months') AS during, count(*), time_integral(1, '1 day') AS days
FROM (VALUES (date '2024-01-31')) v (day) GROUP BY 1 ORDER BY 1;
SELECT tumble_fill(ts, 10, 1000) AS during FROM (VALUES (9223372036854775785)) v (ts) GROUP BY 1 ORDER BY 1;

-- A column that depends on the primary key has its value in an empty window too.
CREATE TABLE names (k text PRIMARY KEY, name text);
INSERT INTO names VALUES ('b', 'boiler');
SELECT name, tumble_fill(ts, 10, 10) AS during FROM names n JOIN ev USING (k) GROUP BY n.k, during ORDER BY 2;

-- A value holds until the next that is not NULL. A row without a time is on no line.
SELECT k, tumble_fill(ts, 10, 10) AS during, time_weighted_avg(v) AS mean, time_integral(v, 2) AS area,
    last_known(v) AS last, counter_increase(v) AS rise
FROM ev GROUP BY 1, 2 ORDER BY 1, 2;

-- Or for max_gap.
SELECT tumble_fill(ts, 10, 10) AS during, time_weighted_avg(v, 5) AS mean, time_integral(v, 1, 5) AS area,
    last_known(v, 5) AS last, last_known(v, NULL) AS ever,
    last_known(ARRAY[v]) FILTER (WHERE v < 30) AS low
FROM ev WHERE k = 'a' GROUP BY 1 ORDER BY 1;

SELECT hop(ts, 10, 20) AS during, time_integral(v, 1) AS area, counter_increase(v) AS rise
FROM ev WHERE k = 'a' GROUP BY 1 ORDER BY 1;
SELECT cumulate(ts, 10, 30) AS during, time_integral(v, 1) AS area, counter_increase(v) AS rise
FROM ev WHERE k = 'a' GROUP BY 1 ORDER BY 1;

-- A condition on the window does not take the rows before it away, and the node cannot be turned off.
SET windowing.enable_node = off;
SELECT * FROM (SELECT tumble(ts, 10) AS during, counter_increase(v) FROM ev WHERE k = 'a' GROUP BY 1) q
WHERE during @> 25::bigint;
SELECT counter_increase(v) FROM ev WHERE k = 'a' GROUP BY tumble(ts, 10) HAVING tumble(ts, 10) @> 25::bigint;
RESET windowing.enable_node;

-- The last row of an instant counts. Counters stay exact, and a NaN spoils only the windows in which it holds.
SELECT tumble(ts, 10) AS during, time_weighted_avg(v), last_known(v), counter_increase(v)
FROM (VALUES (0, 1), (5, 100), (5, 3), (5, NULL)) v (ts, v) GROUP BY 1;
SELECT tumble(ts, 10) AS during, counter_increase(b) AS b, counter_increase(n) AS n, time_weighted_avg(f) AS f
FROM (VALUES (0, -9223372036854775808, 0.1, float8 'NaN'), (1, 9223372036854775807, 1e20, NULL),
             (10, 9223372036854775806, 0.25, 1e308), (15, 9223372036854775807, 0.5, 1e308)) v (ts, b, n, f)
GROUP BY 1 ORDER BY 1;

-- Lengths may be parameters, or come from an outer query.
PREPARE area (bigint, bigint) AS
    SELECT time_integral(v, $1, $2) FROM ev WHERE k IS NULL GROUP BY tumble(ts, 10);
SET plan_cache_mode = force_generic_plan;
EXECUTE area (1, 2);
EXECUTE area (7, NULL);
RESET plan_cache_mode;
SELECT gap, area FROM (VALUES (1), (3)) g (gap),
    LATERAL (SELECT time_integral(v, 1, gap) FROM ev WHERE k IS NULL GROUP BY tumble(ts, 10)) a (area);

-- A slice that is far larger than the memory, in no order: the value t % 10 at each time t.
CREATE TABLE many AS SELECT (i * 7919::bigint) % 100000 AS ts, (i * 7919::bigint) % 10 AS v
FROM generate_series(0, 99999) i;
ANALYZE many;
SET work_mem = '256kB';
SET windowing.max_memory = '1MB';
SELECT tumble(ts, 80000) AS during, time_integral(v, 1, 1), last_known(v), counter_increase(v)
FROM many GROUP BY 1 ORDER BY 1;
RESET windowing.max_memory;
RESET work_mem;

-- Workers would shuffle the rows of one instant, so only tumble_fill by itself may have them.
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
EXPLAIN (COSTS OFF) SELECT last_known(v) FROM many GROUP BY tumble(ts, 80000);
EXPLAIN (COSTS OFF) SELECT count(*) FROM many GROUP BY tumble_fill(ts, 80000, 1);
SELECT tumble_fill(ts, 80000, 1) AS during, count(*), sum(v) FROM many GROUP BY 1 ORDER BY 1;
RESET parallel_setup_cost;
RESET parallel_tuple_cost;
RESET min_parallel_table_scan_size;

CREATE FUNCTION refusal(query text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE query;
    RETURN 'accepted';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ' ' || SQLERRM;
END $$;
\pset format unaligned
\pset tuples_only on
SELECT query || E'\n    ' || refusal('SELECT ' || query) FROM unnest(ARRAY[
    'tumble_fill(ts, 10, 10) FROM ev',
    'count(*) FROM ev GROUP BY lower(tumble_fill(ts, 10, 10))',
    'count(*) FROM ev GROUP BY ROLLUP (tumble_fill(ts, 10, 10))',
    'count(*) FROM ev GROUP BY tumble_fill(ts, 10, v)',
    'count(*) FROM ev GROUP BY tumble_fill(ts, 10, NULL)',
    'count(*) FROM ev GROUP BY tumble_fill(ts, 10, -1)',
    'count(*) FROM ev GROUP BY tumble_fill(ts, 1, 1000001)',
    'count(*) FROM ev GROUP BY tumble_fill(to_timestamp(ts), ''1 s'', ''365 days'')',
    'count(*) FROM ev GROUP BY tumble_fill(to_timestamp(ts), ''1 day'', ''178000000 years'')',
    'count(*) FROM ev GROUP BY tumble_fill(to_timestamp(ts), ''1 hour'', ''1 month'')',
    'count(*) FROM ev GROUP BY tumble_fill(ts::float8, 10, 10)',
    'time_weighted_avg(v) FROM ev',
    'time_weighted_avg(v) FROM ev WHERE false',
    'time_integral(v, 1) FROM ev GROUP BY k',
    'last_known(v) OVER (ORDER BY ts) FROM ev',
    'last_known(v) FROM ev GROUP BY lower(tumble(ts, 10))',
    'last_known(v) FROM ev GROUP BY custom_window(ts, tumble(ts, 10))',
    'counter_increase(v) FROM ev GROUP BY session(ts, 10)',
    'counter_increase(v) FROM ev GROUP BY slidingwindow(ts, 10)',
    'counter_increase(v) FROM ev GROUP BY ROLLUP (k, tumble(ts, 10))',
    'counter_increase(v) FROM ev GROUP BY tumble(ts, 10), tumble(ts, 20)',
    'counter_increase(v) FROM ev GROUP BY tumble(ts, v)',
    'counter_increase(DISTINCT v) FROM ev GROUP BY tumble(ts, 10)',
    'last_known(v ORDER BY k) FROM ev GROUP BY tumble(ts, 10)',
    'last_known(v, ts) FROM ev GROUP BY tumble(ts, 10)',
    'last_known(v, 0) FROM ev GROUP BY tumble(ts, 10)',
    'last_known(v, interval ''1 s'') FROM ev GROUP BY tumble(ts, 10)',
    'time_integral(v, NULL) FROM ev GROUP BY tumble(ts, 10)',
    'time_integral(v, ''1 month'') FROM ev GROUP BY tumble(to_timestamp(ts), ''1 day'')']) query;

SET client_min_messages = warning;
DROP SCHEMA measuring CASCADE;
