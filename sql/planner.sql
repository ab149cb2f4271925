-- A windowed GROUP BY wherever a query can stand, over any input, and under anything.
\pset null (null)

-- With a gap of 10, key a has the sessions [0,15) and [20,35), and key b has [3,13).
CREATE TABLE events (id int PRIMARY KEY, k text, t int, v int);
INSERT INTO events VALUES (1, 'a', 0, 1), (2, 'a', 5, 2), (3, 'a', 20, 4), (4, 'b', 3, 8), (5, 'a', 25, 16);
CREATE TABLE owners (k text PRIMARY KEY, gap int, name text);
INSERT INTO owners VALUES ('a', 10, 'Ann'), ('c', 3, 'Cy');
ANALYZE events, owners;

-- The first query of a session loads the library in time.
\c
SELECT k, session(t, 10), sum(v) FROM events GROUP BY 1, 2 ORDER BY 1, 2;

-- Views keep the call as it was written.
CREATE VIEW sessions AS
SELECT k, session(t, gap => 10) AS during, sum(v) FROM events GROUP BY k, during;
DO $$ BEGIN EXECUTE 'CREATE MATERIALIZED VIEW copied AS ' || pg_get_viewdef('sessions'); END $$;
SELECT pg_get_viewdef('copied') = pg_get_viewdef('sessions') AS round_trip;
REFRESH MATERIALIZED VIEW copied;
SELECT * FROM sessions JOIN copied USING (k, during) ORDER BY k, during;
DROP MATERIALIZED VIEW copied;

-- A condition on the window filters windows, not rows.
SELECT * FROM sessions WHERE during @> 12::bigint ORDER BY k;
WITH hops AS (SELECT hop(t, 10, 20) AS during, sum(v) FROM events GROUP BY during)
SELECT * FROM hops WHERE lower(during) = 10;

-- Sizes may be parameters, in a generic plan too.
SET plan_cache_mode = force_generic_plan;
PREPARE by_gap (bigint) AS
SELECT session(t, $1), sum(v) FROM events GROUP BY 1 HAVING upper(session(t, $1)) > 10 ORDER BY 1;
EXECUTE by_gap (3);
EXECUTE by_gap (15);
EXECUTE by_gap (0);
RESET plan_cache_mode;

-- Cursors.
BEGIN;
DECLARE scrolling SCROLL CURSOR WITH HOLD FOR SELECT session(t, 3), sum(v) FROM events GROUP BY 1;
FETCH 2 FROM scrolling;
FETCH PRIOR FROM scrolling;
COMMIT;
FETCH LAST FROM scrolling;
CLOSE scrolling;

-- Rescans, with outer values in the size, the filter, an aggregate and HAVING; and cut short.
SELECT gap, w.* FROM owners,
LATERAL (SELECT session(t, gap), sum(v * gap), count(DISTINCT k) FROM events WHERE v < gap * 2
         GROUP BY 1 HAVING lower(session(t, gap)) < gap * 7) w ORDER BY 1, 2;
SELECT gap, (SELECT array_agg(v ORDER BY v) FROM events GROUP BY slidingwindow(t, 0, gap) LIMIT 1)
FROM owners ORDER BY gap;

-- Subqueries in the time, the size, a key, an aggregate and HAVING, with the window repeated.
SELECT upper(session(t + (SELECT 100), (SELECT 10))) AS ends,
       (SELECT name FROM owners o WHERE o.k = e.k), sum((SELECT e.v))
FROM events e GROUP BY session(t + (SELECT 100), (SELECT 10)), 2
HAVING lower(session(t + (SELECT 100), (SELECT 10))) < 110 AND sum(v) IN (SELECT 3 UNION SELECT 8)
ORDER BY 1;
SELECT lower(hop(t, (SELECT 10), 20)), sum(v) FROM events GROUP BY hop(t, (SELECT 10), 20) ORDER BY 1;
SELECT session(t, 10), (SELECT count(*) FROM owners WHERE gap < sum(v) - 5) FROM events GROUP BY 1 ORDER BY 1;

-- Inputs: outer joins, a pulled-up subquery, UNION ALL, and none.
SELECT k, known, session(t, 10), count(*)
FROM events FULL JOIN (SELECT k, true AS known FROM owners) o USING (k) GROUP BY 1, 2, 3 ORDER BY 1, 3;
SELECT session(t, 10), count(*)
FROM (SELECT t FROM events UNION ALL SELECT gap + 2 FROM owners) u GROUP BY 1;
SELECT session(t, 10) FROM events WHERE false GROUP BY 1;
SELECT hop(1, 10, 20), count(*) GROUP BY 1 ORDER BY 1;

-- A column that depends on a primary key needs no aggregate.
SELECT name, session(t, 10) FROM events JOIN owners o USING (k) GROUP BY o.k, 2 ORDER BY 2;

-- Above the grouping: OVER, DISTINCT, LIMIT and set-returning functions.
SELECT DISTINCT ON (k) k, session(t, 10), lag(session(t, 10)) OVER (PARTITION BY k ORDER BY min(t))
FROM events GROUP BY 1, 2 ORDER BY k, session(t, 10) DESC;
SELECT session(t, 10), generate_series(1, count(*)) FROM events GROUP BY 1 ORDER BY 1, 2 LIMIT 4;

-- Another window beside it is a key.
SELECT tumble(t, 4), session(t, 10), sum(v) FROM events GROUP BY 1, 2 ORDER BY 1, 2;

-- Partitions, by key and by time. A session runs across them.
CREATE TABLE parts (LIKE events) PARTITION BY LIST (k);
CREATE TABLE parts_a PARTITION OF parts FOR VALUES IN ('a') PARTITION BY RANGE (t);
CREATE TABLE parts_a1 PARTITION OF parts_a FOR VALUES FROM (0) TO (4);
CREATE TABLE parts_a2 PARTITION OF parts_a DEFAULT;
CREATE TABLE parts_b PARTITION OF parts FOR VALUES IN ('b');
INSERT INTO parts TABLE events;
ANALYZE parts;
SET enable_partitionwise_aggregate = on;
SELECT k, session(t, 10), sum(v) FROM parts GROUP BY 1, 2 ORDER BY 1, 2;
SELECT state_window(t, k), k, sum(v) FROM parts GROUP BY 1, 2 ORDER BY 1;
SELECT k, session(t, 10) FROM parts WHERE k = 'pruned' GROUP BY 1, 2;
RESET enable_partitionwise_aggregate;

-- Workers may read the input, and expressions may be compiled.
BEGIN;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
EXPLAIN (COSTS OFF) TABLE sessions;
SET LOCAL jit_above_cost = 0;
SELECT k, session(t, 10), sum(v), count(DISTINCT v) FROM parts GROUP BY 1, 2 ORDER BY 1, 2;
COMMIT;
DROP TABLE parts;

-- EXPLAIN. The setting turns the node off only where there is another way.
EXPLAIN (COSTS OFF) SELECT hop(t, 10, 20), k, sum(v) FROM events GROUP BY 1, 2 HAVING sum(v) > 1;
CREATE FUNCTION plan_of(options text, query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan text;
BEGIN
    EXECUTE format('EXPLAIN (%s) %s', options, query) INTO plan;
    RETURN plan;
END $$;
SELECT node ->> 'Window' AS "window", node -> 'Keys' AS keys, node -> 'Slices' AS slices,
       node -> 'Spills' AS spills
FROM jsonb_path_query(plan_of('ANALYZE, FORMAT JSON', 'TABLE sessions')::jsonb, '$[0].Plan') node;
SELECT substring(plan_of('VERBOSE, FORMAT XML', 'TABLE sessions') FROM '<Window>.*</Window>') AS xml,
       substring(plan_of('FORMAT YAML', 'TABLE sessions') FROM 'Window: [^\n]*') AS yaml;
SET windowing.enable_node = off;
SELECT w, plan_of('COSTS OFF', format('SELECT count(*) FROM events GROUP BY %s', w)) ~ 'Windowing' AS node
FROM unnest(ARRAY['tumble(t, 10)', 'hop(t, 10, 20)', 'cumulate(t, 10, 20)', 'session(t, 10)']) w;
RESET windowing.enable_node;
DROP FUNCTION plan_of;

-- Grouping sets take the plain windows only.
SELECT hop(t, 20, 20), sum(v) FROM events GROUP BY ROLLUP (1) ORDER BY 1;
SELECT session(t, 10) FROM events GROUP BY ROLLUP (1);
SELECT GROUPING(k) FROM events GROUP BY session(t, 10), k;
SELECT count(*) FROM events GROUP BY session(t, 10), count_window(2);

-- A window that depends on other rows is refused anywhere else, even behind a SQL function.
SELECT session(t, 10) FROM events;
\set VERBOSITY terse
SELECT count(*) FROM events GROUP BY lower(session(t, 10));
SELECT count(*) FROM events WHERE session(t, 10) IS NULL GROUP BY session(t, 10);
SELECT max(lower(session(t, 10))) FROM events GROUP BY session(t, 10);
SELECT session(t, 20) FROM events GROUP BY session(t, 10), t;
SELECT * FROM events, session(t, 10);
CREATE FUNCTION hidden(t int) RETURNS int8range LANGUAGE sql AS 'SELECT session(t, 10)';
SELECT max(lower(hidden(t))) FROM events GROUP BY session(t, 10);
SELECT count(*) FROM events WHERE hidden(t) IS NULL GROUP BY session(t, 10);
SELECT windowing.window_time(NULL::int8range, 'session'::text, t, 10) FROM events;

DROP FUNCTION hidden;
DROP VIEW sessions;
DROP TABLE events, owners;
