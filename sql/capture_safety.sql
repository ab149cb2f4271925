-- What works without a stream works with one, and the stream gets each row as it was written.
SET client_min_messages = warning;
\set VERBOSITY terse

-- Capture uses no sequence, so lastval() is the application's.
CREATE TABLE ev (id serial, ts int, a text, b text);
SELECT windowing.create_stream('pairs', $$
    SELECT count_window(2) AS during, string_agg(left(a, 1), '') AS letters,
           sum(length(a) + coalesce(length(b), 0)) AS size
    FROM ev GROUP BY 1$$, every => NULL);
SELECT rows_read FROM windowing.advance('pairs');
SELECT setval('ev_id_seq', 5000);
INSERT INTO ev (ts, a) VALUES (1, 'a');
SELECT lastval();

-- A large row is stored in pieces. It keeps its place among the others, and follows savepoints.
BEGIN;
INSERT INTO ev (ts, a) VALUES (1, 'b');
SAVEPOINT kept;
INSERT INTO ev (ts, a, b) VALUES (1, repeat('c', 3000000), repeat('-', 2000000));
RELEASE kept;
INSERT INTO ev (ts, a) VALUES (1, 'd');
SAVEPOINT undone;
INSERT INTO ev (ts, a) VALUES (1, repeat('x', 5000000));
ROLLBACK TO undone;
INSERT INTO ev (ts, a) VALUES (1, repeat('e', 5000000)), (1, 'f');
SELECT letters, size FROM pairs_live ORDER BY letters;
COMMIT;
SELECT max(length(data)) < 1100000 AS in_pieces FROM windowing.pairs_inbox;
SELECT pending_rows FROM windowing.streams;

-- The waiting rows are written again when a captured column changes.
ALTER TABLE ev ALTER id TYPE bigint;
SELECT rows_read FROM windowing.advance('pairs', 'infinity');
SELECT letters, size FROM pairs ORDER BY letters;
DROP TABLE pairs, ev CASCADE;

-- A row that an UPDATE in WITH moves out of the source does not hide the statement's own insert,
-- in whichever partition that lands. A move within the source is still no new row.
CREATE TABLE job (state text, ts int) PARTITION BY LIST (state);
CREATE TABLE done PARTITION OF job DEFAULT;
CREATE TABLE todo PARTITION OF job FOR VALUES IN ('todo') PARTITION BY RANGE (ts);
CREATE TABLE early PARTITION OF todo FOR VALUES FROM (0) TO (30);
CREATE TABLE later PARTITION OF todo DEFAULT;
SELECT windowing.create_stream('jobs',
    'SELECT tumble(ts, 10) AS during, count(*) FROM todo GROUP BY 1', every => NULL);
SELECT rows_read FROM windowing.advance('jobs');
INSERT INTO job VALUES ('todo', 1);
\c
WITH moved AS (UPDATE job SET state = 'done' WHERE state = 'todo' RETURNING ts)
    INSERT INTO job SELECT 'todo', ts + 20 FROM moved;
WITH moved AS (UPDATE job SET state = 'done' WHERE state = 'todo' RETURNING ts)
    INSERT INTO job SELECT 'todo', ts + 20 FROM moved;
WITH moved AS (UPDATE job SET ts = 11 WHERE state = 'todo' RETURNING ts)
    INSERT INTO job SELECT 'todo', 61 FROM moved;
SELECT * FROM jobs_live ORDER BY during;
SET client_min_messages = warning;
DROP TABLE jobs, job CASCADE;

-- A waiting row and an open window keep their enum member and their table when a name is reused.
CREATE TYPE plan AS ENUM ('pro');
CREATE TABLE orders ();
CREATE TABLE ev (ts int, plan plan, origin regclass);
SELECT windowing.create_stream('plans', $$
    SELECT tumble(ts, 10) AS during, array_agg(plan) AS plans, array_agg(origin) AS origins
    FROM ev GROUP BY 1$$, every => NULL);
INSERT INTO ev VALUES (1, 'pro', 'orders');
SELECT rows_read FROM windowing.advance('plans');
INSERT INTO ev VALUES (2, 'pro', 'orders');
ALTER TYPE plan RENAME VALUE 'pro' TO 'legacy';
ALTER TYPE plan ADD VALUE 'pro';
ALTER TABLE orders RENAME TO old_orders;
CREATE TABLE orders ();
INSERT INTO ev VALUES (3, 'pro', 'orders');
SELECT plans, origins FROM plans_live;
DROP TABLE plans, ev, orders, old_orders CASCADE;
DROP TYPE plan;
