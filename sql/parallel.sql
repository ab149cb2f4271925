-- In a parallel plan, each process sorts its own rows into slices, and one makes the windows.
CREATE TYPE shade AS ENUM ('light', 'dark');
CREATE TABLE spread (t int, k int, name text, amount numeric, shade shade) PARTITION BY HASH (t);
CREATE TABLE spread_0 PARTITION OF spread FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE spread_1 PARTITION OF spread FOR VALUES WITH (MODULUS 2, REMAINDER 1);
SELECT setseed(0.25);
INSERT INTO spread
SELECT CASE WHEN i % 97 > 0 THEN i / 20 + i / 2000 * 200 - 2000 - floor(random() * 50) END, nullif(floor(random() * 10), 7),
       'name ' || i % 5, round(i % 3, i % 2), (enum_range(NULL::shade))[1 + i % 2]
FROM generate_series(1, 20000) i;
CREATE TABLE flat AS TABLE spread;
ANALYZE spread, flat;

SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SET max_parallel_workers_per_gather = 2;
SET parallel_leader_participation = off;
EXPLAIN (COSTS OFF) SELECT tumble(t, 1000), k, sum(amount) FROM flat GROUP BY 1, 2;

-- Without workers, and for the first three windows without the node, the answer must be the same.
CREATE FUNCTION rows_of(query text) RETURNS text[] LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TEMP TABLE answer AS %s', query);
    RETURN ARRAY(SELECT answer::text FROM answer ORDER BY 1);
END $$;
CREATE FUNCTION try(query text, OUT parallel boolean, OUT same boolean) LANGUAGE plpgsql AS $$
DECLARE
    plan text;
    ours text[] := rows_of(query);
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    parallel := plan ~ 'Partial Windowing';
    DROP TABLE answer;
    SET LOCAL max_parallel_workers_per_gather = 0;
    SET LOCAL windowing.enable_node = off;
    same := ours = rows_of(query);
    DROP TABLE answer;
    SET LOCAL max_parallel_workers_per_gather = 2;
    RESET windowing.enable_node;
END $$;

CREATE VIEW trials AS
SELECT during, bool_and(parallel) AS parallel, bool_and(same) AS same
FROM unnest(ARRAY['tumble(t, 200)', 'hop(t, 200, 500)', 'cumulate(t, 200, 600)', 'session(t, 100)']) during,
     (VALUES ('flat', 'k'), ('spread', 'name, shade'), ('flat', 'amount'), ('flat', '(k / 3, shade)'))
         AS shapes (source, keys),
     try(format('SELECT %s AS during, count(*), trim_scale(sum(amount)), max(name),
                        count(*) FILTER (WHERE k > 4) AS high, last_by(t, t)
                 FROM %s GROUP BY 1, %s HAVING count(*) > 1', during, source,
                replace(keys, '(k', 'ROW(k')))
GROUP BY during ORDER BY during;
SET parallel_tuple_cost = 0;
SET cpu_tuple_cost = 0;
TABLE trials;

-- The same with the leader at work too, and both kinds of node spilling.
RESET parallel_leader_participation;
SET work_mem = '64kB';
TABLE trials;

-- A slice that comes to the leader several times, too large to be spilled in one piece.
SELECT * FROM try('SELECT tumble(k, 2), md5(max(repeat(md5(t::text), 2000))) FROM flat
                   WHERE t % 50 = 0 GROUP BY 1');
RESET work_mem;

-- No rows; no workers to be had; a rescan.
SELECT * FROM try('SELECT tumble(t, 200), count(*) FROM flat WHERE t % 2 = 2 GROUP BY 1');
SET max_parallel_workers = 0;
SELECT * FROM try('SELECT tumble(t, 200), count(*) FROM flat GROUP BY 1');
RESET max_parallel_workers;
SET enable_material = off;
SELECT * FROM try('SELECT * FROM (VALUES (1), (2), (3)) v
                   LEFT JOIN (SELECT tumble(t, 2000), count(*) FROM flat GROUP BY 1) w ON count > column1');
RESET enable_material;

-- An aggregate that keeps its rows, or that is not parallel safe, stays in one process.
CREATE AGGREGATE homebound(int) (SFUNC = int4pl, STYPE = int, COMBINEFUNC = int4pl, PARALLEL = RESTRICTED);
SELECT * FROM try('SELECT session(t, 100), count(DISTINCT k) FROM flat GROUP BY 1');
SELECT * FROM try('SELECT session(t, 100), homebound(k) FROM flat GROUP BY 1');

-- At the usual costs, it depends on how many rows fall into a slice.
RESET ALL;
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT size, parallel
FROM unnest('{1, 1000}'::int[]) size,
     try(format('SELECT tumble(t, %s), k, count(*) FROM flat GROUP BY 1, 2', size));

-- A condition on the time leaves fewer slices, where one on another column leaves emptier ones.
SELECT condition, parallel
FROM unnest(ARRAY['t BETWEEN 0 AND 100', 'name = ''name 1'' AND shade = ''dark'' AND k < 3']) condition,
     try(format('SELECT session(t, 10), count(*) FROM flat WHERE %s GROUP BY 1', condition));

SELECT windowing.partial_slice();

DROP VIEW trials;
DROP TABLE spread, flat;
DROP TYPE shade;
DROP AGGREGATE homebound(int);
DROP FUNCTION try, rows_of;
