-- What a repair costs follows its span and its key, however many other windows are open.
SET client_min_messages = warning;
CREATE SCHEMA repair_cost;
SET search_path = repair_cost, public;

CREATE TABLE ev (ts bigint, k int);
CREATE INDEX ON ev (ts);
CREATE INDEX ON ev (k, ts);
INSERT INTO ev SELECT 1, i FROM generate_series(1, 10000) i;
ANALYZE ev;

-- To read each key's state would take over 10,000 buffers, and to write it as many WAL records.
CREATE FUNCTION cost(call text, OUT few_buffers boolean, OUT little_wal boolean) LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, BUFFERS, WAL, FORMAT JSON) SELECT ' || call INTO plan;
    plan := plan->0->'Plan';
    few_buffers := (plan->'Shared Hit Blocks')::int + (plan->'Shared Read Blocks')::int < 1000;
    little_wal := (plan->'WAL Records')::int < 100;
END $$;

SELECT FROM windowing.create_stream('sessions',
    'SELECT session(ts, 1000) AS during, k, count(*) FROM ev GROUP BY 1, 2', every => NULL);
SELECT FROM windowing.create_stream('hops',
    'SELECT hop(ts, 500, 1000) AS during, k, count(*) FROM ev GROUP BY 1, 2', every => NULL);

-- The first passes do store every key.
SELECT * FROM cost($$ windowing.advance('sessions') $$);
SELECT * FROM cost($$ windowing.advance('hops') $$);

-- A span with no rows and no windows.
SELECT * FROM cost($$ windowing.repair('sessions', 5000, 5010) $$);
SELECT * FROM cost($$ windowing.repair('hops', 5000, 5010) $$);

-- One key.
SELECT * FROM cost($$ windowing.repair('sessions', key => '{"k": 7}') $$);
SELECT * FROM cost($$ windowing.repair('hops', key => '{"k": 7}') $$);

SELECT count(*), sum(count) FROM sessions_live;
SELECT count(*), sum(count) FROM hops_live;

SELECT windowing.drop_stream('sessions'), windowing.drop_stream('hops');
DROP SCHEMA repair_cost CASCADE;
