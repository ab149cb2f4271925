-- session_of and session_agg: sessions without GROUP BY session(...).
CREATE SCHEMA session_companions;
SET search_path = session_companions, public;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';

CREATE TABLE clicks (visitor text, ts timestamptz);
INSERT INTO clicks VALUES
    ('a', '2024-01-01 10:21'), ('a', '2024-01-01 10:00'), ('a', '2024-01-01 10:10'),
    ('b', '2024-01-01 10:05'), ('b', NULL), ('b', 'infinity'), ('b', '-infinity'), ('c', NULL);

-- A row exactly one gap after the last joins its session. A NULL or infinite time has none.
SELECT visitor, ts, session_of(ts, '10 minutes') OVER (PARTITION BY visitor ORDER BY ts)
FROM clicks ORDER BY visitor, ts;
SELECT visitor, session_agg(ts, '10 minutes') FROM clicks GROUP BY visitor ORDER BY visitor;

-- Dates and timestamps give a tsrange, and integers an int8range.
SELECT session_of(d, '1 day') OVER (ORDER BY d) AS of_date,
       session_of(d::timestamp, '1 hour') OVER (ORDER BY d) AS of_timestamp
FROM (VALUES (date '1969-12-31'), ('1970-01-01')) v (d);
SELECT session_agg(d, '1 day') AS of_date, session_agg(d::timestamp, '1 hour') AS of_timestamp
FROM (VALUES (date '1969-12-31'), ('1970-01-01')) v (d) \gx

-- Each row may have a gap of its own. The frame plays no part in session_of.
SELECT n, gap, session_of(n, gap) OVER (ORDER BY n ROWS CURRENT ROW),
       session_agg(n, gap) OVER (ORDER BY n) AS so_far
FROM (VALUES (-5, 10), (0, 1), (5, 2), (8, 1)) v (n, gap);

-- session_of needs its rows in time order.
SELECT session_of(n, 5) OVER (ORDER BY n DESC) FROM generate_series(1, 3) n;
SELECT session_of(n, 5) OVER (ORDER BY id) FROM (VALUES (1, 1), (2, 50), (3, NULL), (4, 2)) v (id, n);

-- Gaps that are refused, and bounds that overflow.
SELECT session_of(ts, '0') OVER (ORDER BY ts) FROM clicks;
SELECT session_of(ts, NULL) OVER (ORDER BY ts) FROM clicks;
SELECT session_agg(ts, '1 month') FROM clicks;
SELECT session_agg(1, -1);
SELECT session_agg(9223372036854775807, 1);
SELECT session_of(timestamp '294276-12-31 23:00', '2 hours') OVER ();

-- Random rows in no order, against sessions found with lag().
SELECT setseed(0.5);
CREATE TABLE events AS
SELECT id, (random() * 4)::int AS key, (random() * 40000)::bigint - 20000 AS n
FROM generate_series(1, 10000) id;
ANALYZE events;

CREATE TABLE expected AS
SELECT id, key, int8range(min(n) OVER s, max(n) OVER s + 30) AS during
FROM (SELECT *, count(*) FILTER (WHERE pause > 30) OVER (PARTITION BY key ORDER BY n) AS number
      FROM (SELECT *, n - lag(n) OVER (PARTITION BY key ORDER BY n) AS pause FROM events) p) s
WINDOW s AS (PARTITION BY key, number);
SELECT count(DISTINCT (key, during)) BETWEEN 1000 AND 5000 AS many_sessions FROM expected;

-- Every row agrees, also when the partition is on disk and the gap is read from each row.
SET work_mem = '64kB';
SELECT count(*) FILTER (WHERE fixed = during) AS fixed, count(*) FILTER (WHERE own = during) AS own
FROM (SELECT id, session_of(n, 30) OVER w AS fixed, session_of(n, 30 + 0 * id) OVER w AS own
      FROM events WINDOW w AS (PARTITION BY key ORDER BY n)) s
JOIN expected USING (id);
SELECT count(*), during = int8range(min(n), max(n) + 40000) AS one_session
FROM (SELECT n, session_of(n, 40000 + 0 * id) OVER (ORDER BY n) AS during FROM events) s
GROUP BY during;
RESET work_mem;

-- So do all five keys, in one process and in several.
CREATE TABLE expected_sets AS SELECT key, range_agg(during) AS sessions FROM expected GROUP BY key;
CREATE VIEW found AS SELECT key, session_agg(n, 30) AS sessions FROM events GROUP BY key;
SELECT count(*) FROM found NATURAL JOIN expected_sets;

SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SET max_parallel_workers_per_gather = 2;
EXPLAIN (COSTS OFF) SELECT session_agg(n, 30) FROM events;
SELECT count(*) FROM found NATURAL JOIN expected_sets;
SELECT (SELECT session_agg(n, 3) FROM events) = range_agg(int8range(n, n + 3)) AS agrees FROM events;

SET client_min_messages = warning;
DROP SCHEMA session_companions CASCADE;
