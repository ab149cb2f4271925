-- tumble_fill and the aggregates that see across windows, in streams. measurement_property has random cases.
SET client_min_messages = warning;
SET timezone = 'UTC';
SET datestyle = 'ISO';
CREATE SCHEMA metering;
SET search_path = metering, public;
\pset format unaligned
\pset tuples_only on

CREATE TABLE ev (ts bigint, k text, v int);
CREATE INDEX ON ev (ts);
CREATE PROCEDURE start(name text, query text) BEGIN ATOMIC
    SELECT windowing.create_stream(name, query, every => NULL, idle_timeout => NULL, changelog => true);
    SELECT windowing.advance(name);
END;
CREATE PROCEDURE pass(name text, up_to bigint DEFAULT NULL) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.advance(name);
    PERFORM windowing.advance(name, up_to) WHERE up_to IS NOT NULL;
END $$;
CREATE PROCEDURE finish(name text) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.drop_stream(name, cascade => true);
    TRUNCATE ev;
END $$;
CREATE FUNCTION stored_rows(name regclass) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    rows bigint;
BEGIN
    EXECUTE (SELECT 'SELECT count(*) FROM ' || state FROM windowing.stream_catalog WHERE result = name) INTO rows;
    RETURN rows;
END $$;

-- Another key's rows move the watermark, and so reveal a's silence. The live view has the window that has begun.
CALL start('quiet', 'SELECT tumble_fill(ts, 10, 30) AS during, k, count(*) AS n FROM ev GROUP BY 1, 2');
CALL start('total', 'SELECT tumble(lower(during), 20) AS during, k, count(*) FILTER (WHERE n = 0) AS silent
    FROM quiet GROUP BY 1, 2');
INSERT INTO ev VALUES (5, 'a'), (25, 'b');
CALL pass('quiet');
SELECT * FROM quiet ORDER BY k, during;
SELECT * FROM quiet_live ORDER BY k, during;
CALL pass('quiet', 100);
CALL pass('total');
SELECT * FROM total ORDER BY k, during;
SELECT stored_rows('quiet');

-- A late row brings empty windows, and a deleted one takes them along.
INSERT INTO ev VALUES (15, 'a');
BEGIN;
SET LOCAL windowing.deletes = 'correct';
DELETE FROM ev WHERE k = 'b';
COMMIT;
CALL pass('quiet');
CALL pass('total');
SELECT * FROM quiet ORDER BY k, during;
SELECT * FROM total ORDER BY k, during;
CALL finish('quiet');

-- One value is all that is left of a key whose windows are sealed, and it survives a purge.
CALL start('meter', 'SELECT tumble(ts, 10) AS during, k, counter_increase(v) AS used, time_integral(v, 1) AS area
    FROM ev GROUP BY 1, 2');
INSERT INTO ev VALUES (0, 'a', 100), (5, 'a', 110), (25, 'a', 130), (45, 'a', 160);
CALL pass('meter', 50);
SELECT stored_rows('meter');

-- A late row changes its own window and that of the next value, and no other.
TRUNCATE meter_changes;
INSERT INTO ev VALUES (15, 'a', 125);
CALL pass('meter');
SELECT change_op, during, used, area FROM meter_changes ORDER BY during, change_id;

-- The first window after a purge can still be corrected.
DELETE FROM ev WHERE ts < 20;
UPDATE ev SET v = 135 WHERE ts = 25;
CALL pass('meter');
SELECT * FROM meter ORDER BY during;
TRUNCATE ev;
INSERT INTO ev VALUES (55, 'a', 200);
CALL pass('meter');
SELECT * FROM meter_live WHERE NOT is_final;
SELECT count(*) FROM windowing.verify('meter');

-- It follows a wider column, and a new query that has the same values.
ALTER TABLE ev ALTER v TYPE bigint;
INSERT INTO ev VALUES (65, 'a', 5000000200);
CALL pass('meter', 70);
TRUNCATE ev;
CALL pass('meter');
SELECT windowing.alter_stream('meter', query => 'SELECT tumble(ts, 10) AS during, k, counter_increase(v) AS used
    FROM ev GROUP BY 1, 2');
INSERT INTO ev VALUES (75, 'a', 5000000201);
CALL pass('meter', 80);
SELECT * FROM meter WHERE lower(during) >= 50 ORDER BY during;

-- forget erases it.
TRUNCATE ev;
SELECT windowing.forget('meter', '{"k": "a"}');
SELECT stored_rows('meter');
INSERT INTO ev VALUES (85, 'a', 5000000300);
CALL pass('meter', 90);
TABLE meter;
CALL finish('meter');

-- With max_gap, it goes once it is stale.
CALL start('gauge', 'SELECT tumble(ts, 10) AS during, k, last_known(v, 30) FROM ev GROUP BY 1, 2');
INSERT INTO ev VALUES (5, 'a', 1);
CALL pass('gauge', 30);
SELECT stored_rows('gauge');
CALL pass('gauge', 40);
SELECT stored_rows('gauge');
CALL finish('gauge');

-- A dropped partition leaves no rows to tell what came last. The window after it stays, and the change is listed.
CREATE TABLE parted (ts bigint, v int) PARTITION BY RANGE (ts);
CREATE TABLE early PARTITION OF parted FOR VALUES FROM (0) TO (10);
CREATE TABLE later PARTITION OF parted FOR VALUES FROM (10) TO (100);
CALL start('parts', 'SELECT tumble(ts, 10) AS during, counter_increase(v) AS used FROM parted GROUP BY 1');
INSERT INTO parted VALUES (5, 10), (15, 30), (25, 60), (35, 100);
CALL pass('parts', 40);
DROP TABLE early;
UPDATE parted SET v = v + 1 WHERE ts = 25;
CALL pass('parts');
SELECT * FROM parts ORDER BY during;
UPDATE parted SET v = v + 1 WHERE ts = 15;
CALL pass('parts');
SELECT * FROM parts ORDER BY during;
SELECT ts, late_reason FROM parts_late;

-- It stays listed, as repair cannot do better without force.
SELECT windowing.repair('parts', 10::bigint);
SELECT ts, late_reason FROM parts_late;
SELECT windowing.repair('parts', 10::bigint, force => true);
SELECT * FROM parts ORDER BY during;
SELECT count(*) FROM parts_late;
CALL finish('parts');

-- A correction reads only the rows around it, also for a key that has no values for one of the aggregates.
INSERT INTO ev SELECT i, 'a', i FROM generate_series(1, 5000) i;
ANALYZE ev;
CALL start('near', 'SELECT tumble(ts, 10) AS during, k, counter_increase(v) AS used, last_known(v) FILTER (WHERE v < 0)
    FROM ev GROUP BY 1, 2');
CREATE FUNCTION rows_read() RETURNS bigint RETURN
    (SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables WHERE relid = 'ev'::regclass);
UPDATE ev SET v = 0 WHERE ts = 2509;
BEGIN;
SELECT rows_read() AS before \gset
CALL pass('near');
SELECT rows_read() - :before < 100;
COMMIT;
SELECT * FROM near WHERE during && '[2500,2530)' ORDER BY during;
UPDATE ev SET v = -1 WHERE ts = 2509;
CALL pass('near');
SELECT min(lower(during)), count(*) FROM near_live WHERE last_known = -1;
CALL finish('near');

-- A stream that adopts a result goes on from the rows before "since".
CALL start('heir', 'SELECT tumble_fill(ts, 10, 10) AS during, k, counter_increase(v) AS used FROM ev GROUP BY 1, 2');
INSERT INTO ev VALUES (5, 'a', 10), (15, 'a', 30), (25, 'a', 60), (35, 'a', 100), (16, 'b', 7), (45, 'b', 9);
CALL pass('heir');
SELECT windowing.drop_stream('heir', keep_results => true);
SELECT windowing.create_stream('heir', 'SELECT tumble_fill(ts, 10, 10) AS during, k, counter_increase(v) AS used
    FROM ev GROUP BY 1, 2', adopt => true, since => 20::bigint, every => NULL, idle_timeout => NULL);
CALL pass('heir');
UPDATE ev SET v = 61 WHERE ts = 25;
CALL pass('heir', 50);
SELECT * FROM heir ORDER BY k, during;
SELECT ts, late_reason FROM heir_late;
CALL finish('heir');

-- A line may run through several tables.
CREATE TABLE manual (LIKE ev);
CALL start('merged', 'SELECT tumble(ts, 10) AS during, counter_increase(v) AS used
    FROM (TABLE ev UNION ALL TABLE manual) u GROUP BY 1');
INSERT INTO ev VALUES (5, 'a', 10), (25, 'a', 60), (45, 'a', 150);
INSERT INTO manual VALUES (15, 'a', 30), (35, 'a', 100);
CALL pass('merged', 50);
DELETE FROM manual WHERE ts < 20;
UPDATE ev SET v = 61 WHERE ts = 25;
CALL pass('merged');
SELECT * FROM merged ORDER BY during;
CALL finish('merged');

-- Of rows at one instant the last counts, whatever a join or an UPDATE does to their order.
CREATE TABLE tied (id int PRIMARY KEY, ts bigint, k int, v int, note text);
CREATE TABLE sites AS SELECT generate_series(2000, 1, -1) AS k;
ANALYZE sites;
CALL start('latest', 'SELECT tumble(ts, 10) AS during, last_known(v) FROM tied JOIN sites USING (k) GROUP BY 1');
SET enable_hashjoin = off;
SET enable_nestloop = off;
INSERT INTO tied SELECT i, 5, 1001 - i, i FROM generate_series(1, 1000) i;
CALL pass('latest', 10);
RESET enable_hashjoin;
RESET enable_nestloop;
TABLE latest;
UPDATE tied SET note = 'moved' WHERE id = 1;
SELECT count(*) FROM windowing.verify('latest');
CALL finish('latest');

-- A row that raises an error is on no line. It is listed once, even if it is purged.
CALL start('faulty', 'SELECT tumble(ts, 10) AS during, time_integral(60 / v, 1) AS area FROM ev GROUP BY 1');
INSERT INTO ev VALUES (0, 'a', 6), (8, 'a', 0), (15, 'a', 3);
CALL pass('faulty', 20);
DELETE FROM ev WHERE ts < 10;
CALL pass('faulty');
SELECT * FROM faulty ORDER BY during;
SELECT ts, late_reason FROM faulty_late;
CALL finish('faulty');

\set VERBOSITY terse
CALL start('bad', 'SELECT tumble_fill(ts, 1, 1000001), count(*) FROM ev GROUP BY 1');
CALL start('bad', 'SELECT lower(tumble(ts, 10)), last_known(v) FROM ev GROUP BY 1');
CALL start('bad', 'SELECT session(ts, 10), last_known(v) FROM ev GROUP BY 1');
CALL start('bad', 'SELECT custom_window(ts, tumble(ts, 10)), last_known(v) FROM ev GROUP BY 1');
CALL start('bad', 'SELECT tumble(ts, 10), last_known(v, pg_backend_pid()) FROM ev GROUP BY 1');

DROP SCHEMA metering CASCADE;
