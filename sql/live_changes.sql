-- The live view and verify, while changes and purges wait for a pass.
SET client_min_messages = warning;

CREATE TABLE ev (ts int, v int);
SELECT windowing.create_stream('s', 'SELECT tumble(ts, 100) AS during, sum(v), max(v) FROM ev GROUP BY 1',
    on_late => 'apply', every => NULL);
INSERT INTO ev VALUES (10, 1), (20, 2), (110, 10), (120, 20), (130, 30), (140, 40), (180, 80);
SELECT rows_read FROM windowing.advance('s');
CREATE VIEW open_sum AS SELECT sum FROM s_live WHERE lower(during) = 100;
TABLE open_sum;

-- An update and a delete show after the pass, and a new row at once: 180 + 1, and then + 5 - 30.
BEGIN;
UPDATE ev SET v = 25 WHERE ts = 120;
DELETE FROM ev WHERE ts = 130;
INSERT INTO ev VALUES (150, 1);
TABLE open_sum;
COMMIT;

-- To show that, the view reads no row of the source, which could make a serializable writer fail.
BEGIN ISOLATION LEVEL SERIALIZABLE;
TABLE open_sum;
SELECT count(*) AS locks FROM pg_locks WHERE relation = 'ev'::regclass AND mode = 'SIReadLock';
COMMIT;
SELECT rows_read FROM windowing.advance('s');
TABLE open_sum;

-- The rows of a reload do not show beside those that they replace, not even the newest.
BEGIN;
DELETE FROM ev WHERE ts >= 140;
INSERT INTO ev VALUES (140, 4), (160, 6), (180, 8), (181, 1000);
TABLE open_sum;
COMMIT;
SELECT rows_read FROM windowing.advance('s');
SELECT sum, (SELECT sum(v) FROM ev WHERE ts >= 100) AS expected FROM open_sum;

-- A row that comes before a purge counts. One that comes back after it does not, now or later.
INSERT INTO ev VALUES (111, 100);
DELETE FROM ev WHERE ts < 125;
INSERT INTO ev VALUES (110, 10);
TABLE open_sum;

-- The sealed window has lost its rows, which verify does not take for a fault.
SELECT * FROM windowing.verify('s');
SELECT rows_read FROM windowing.advance('s');
TABLE open_sum;
INSERT INTO ev VALUES (120, 25), (126, 1);
TABLE open_sum;
SELECT rows_read FROM windowing.advance('s');
TABLE open_sum;
SELECT ts, late_reason FROM s_late ORDER BY ts;

-- A queue takes new rows at any time that is not sealed.
SELECT windowing.alter_stream('s', purge_after => '0');
DELETE FROM ev;
INSERT INTO ev VALUES (110, 5000);
TABLE open_sum;
SELECT rows_read FROM windowing.advance('s');
TABLE open_sum;

-- A partition that is detached and attached again counts once, even its newest row.
CREATE TABLE parted (ts int) PARTITION BY RANGE (ts);
CREATE TABLE part PARTITION OF parted FOR VALUES FROM (0) TO (100);
SELECT windowing.create_stream('p', 'SELECT tumble(ts, 100), count(*) FROM parted GROUP BY 1',
    on_late => 'apply', every => NULL);
INSERT INTO parted VALUES (1), (50);
SELECT rows_read FROM windowing.advance('p');
ALTER TABLE parted DETACH PARTITION part;
ALTER TABLE parted ATTACH PARTITION part FOR VALUES FROM (0) TO (100);
SELECT count FROM p_live;
SELECT rows_read FROM windowing.advance('p');
SELECT count FROM p_live;

-- So does a row that is moved out of the default partition, though its time is beyond max_future.
CREATE TABLE daily (ts timestamptz) PARTITION BY RANGE (ts);
CREATE TABLE rest PARTITION OF daily DEFAULT;
SELECT windowing.create_stream('d', $$SELECT tumble(ts, '1 day'), count(*) FROM daily GROUP BY 1$$,
    on_late => 'apply', every => NULL);
SELECT rows_read FROM windowing.advance('d');
INSERT INTO daily VALUES ('2999-01-01');
BEGIN;
DELETE FROM rest;
CREATE TABLE future PARTITION OF daily FOR VALUES FROM ('2999-01-01') TO ('2999-01-02');
INSERT INTO future VALUES ('2999-01-01');
COMMIT;
SELECT count FROM d_live;
SELECT rows_read FROM windowing.advance('d');
SELECT count FROM d_live;

DROP TABLE s, ev, p, parted, d, daily CASCADE;
