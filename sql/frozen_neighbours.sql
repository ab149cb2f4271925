-- Windows beside frozen ones are corrected and verified, and never made of a frozen window's rows.
SET client_min_messages = warning;
CREATE SCHEMA frozen_neighbours;
SET search_path = frozen_neighbours, public;
LOAD 'windowing';
SET windowing.deletes = 'correct';

CREATE TABLE ev (ts int, v int);
CREATE INDEX ON ev (ts);

-- The stream "s" reads rows at these times, and then those in "purged" are purged.
CREATE PROCEDURE start(during text, condition text, purged int4range, VARIADIC times int[])
    LANGUAGE plpgsql SET windowing.deletes = 'purge' AS $$
BEGIN
    PERFORM windowing.drop_stream('s', if_exists => true);
    TRUNCATE ev;
    INSERT INTO ev SELECT t, t / 10 FROM unnest(times) t;
    PERFORM windowing.create_stream('s',
        format('SELECT %s AS during, count(*) FROM ev GROUP BY 1 %s', during, condition),
        on_late => 'apply', every => NULL);
    PERFORM windowing.advance('s');
    DELETE FROM ev WHERE ts <@ purged;
    PERFORM windowing.advance('s');
END $$;

-- A run ends where the frozen one after it begins.
CALL start('state_window(ts, v)', '', '[20,30)', 10, 11, 20, 30, 40);
INSERT INTO ev VALUES (12, 1);
SELECT FROM windowing.advance('s');
SELECT * FROM s_live ORDER BY 1;
SELECT * FROM windowing.verify('s');

-- The row that ends a frozen run stays listed when the run that it begins is computed again.
CALL start('state_window(ts, v)', '', '[10,11)', 10, 20, 25, 30, 40);
UPDATE ev SET v = 1 WHERE ts = 20;
SELECT FROM windowing.advance('s');
INSERT INTO ev VALUES (27, 2);
SELECT FROM windowing.advance('s');
SELECT ts, late_reason FROM s_late;

-- HAVING hides a frozen window. What is left of its rows is no window, and takes no late row.
CALL start('session(ts, 2)', 'HAVING count(*) < 4', '[14,15)', 10, 11, 13, 14, 16, 17, 30, 50);
SELECT * FROM windowing.verify('s');
INSERT INTO ev VALUES (9, 0), (18, 0), (31, 0);
SELECT FROM windowing.advance('s');
SELECT * FROM s_live ORDER BY 1;
SELECT ts, late_reason FROM s_late ORDER BY 1;

CALL start('state_window(ts, v)', 'HAVING count(*) < 4', '[10,12)', 10, 11, 13, 14, 20, 30, 50);
SELECT * FROM windowing.verify('s');
INSERT INTO ev VALUES (15, 1), (21, 2);
SELECT FROM windowing.advance('s');
SELECT * FROM s_live ORDER BY 1;
SELECT ts, late_reason FROM s_late ORDER BY 1;

-- The stored run before it says nothing about where it begins.
CALL start('state_window(ts, v)', 'HAVING count(*) < 4', '[10,11)', 9, 10, 11, 13, 14, 20, 40);
DELETE FROM ev WHERE ts = 11;
SELECT FROM windowing.advance('s');
SELECT * FROM s_live ORDER BY 1;

-- A hidden frozen window loses no row unnoticed.
CALL start('session(ts, 2)', 'HAVING count(*) < 3', '(,12)', 10, 11, 13, 30);
DELETE FROM ev WHERE ts = 13;
SELECT FROM windowing.advance('s');
SELECT ts, late_reason FROM s_late;

-- A hidden run shows once it has lost its key's first row.
CALL start('state_window(ts, v)', 'HAVING count(*) < 3', 'empty', 10, 15, 16, 20, 40);
DELETE FROM ev WHERE ts = 10;
SELECT FROM windowing.advance('s');
SELECT * FROM s_live ORDER BY 1;

-- Where the frozen one has a row, that says where it ends, even if a listed row would bridge the two.
CALL start('session(ts, 2)', 'HAVING count(*) < 4', '[10,11)', 10, 13, 30);
INSERT INTO ev VALUES (11, 0);
SELECT FROM windowing.advance('s');
INSERT INTO ev VALUES (14, 0);
SELECT FROM windowing.advance('s');
SELECT * FROM s_live ORDER BY 1;
SELECT ts, late_reason FROM s_late ORDER BY 1;

-- No sealed count has rows from after the sealing point.
CALL start('count_window(2, 2, ts)', '', '(,41)', 10, 20, 30, 40, 41);
SELECT FROM windowing.advance('s', 41);
SELECT * FROM s ORDER BY 1;
SELECT * FROM windowing.verify('s');

-- Counts are computed again from a checkpoint, here at row 128. A refused deletion has taken the rows after it,
-- but windows still lie across it. So the next is refused too, and the count goes on as if all rows were there.
SELECT array_agg(ts) AS times FROM generate_series(0, 142) ts \gset
CALL start('count_window(5, 2, ts)', '', '(,50)', VARIADIC :'times');
SELECT FROM windowing.advance('s', 142);
DELETE FROM ev WHERE ts BETWEEN 120 AND 138;
SELECT FROM windowing.advance('s');
DELETE FROM ev WHERE ts > 138;
SELECT FROM windowing.advance('s');
INSERT INTO ev SELECT ts, ts FROM generate_series(143, 150) ts;
SELECT FROM windowing.advance('s', 200);
SELECT late_reason, count(*), min(ts), max(ts) FROM s_late GROUP BY 1;
SELECT * FROM s WHERE upper(during) > 138 ORDER BY 1;

-- A later change is corrected from that checkpoint. The windows before it stay, and so do their listed rows.
CALL start('count_window(5, 2, ts)', '', '(,50)', VARIADIC :'times');
SELECT FROM windowing.advance('s', 142);
DELETE FROM ev WHERE ts = 129;
SELECT FROM windowing.advance('s');
DELETE FROM ev WHERE ts = 141;
SELECT FROM windowing.advance('s');
SELECT ts, late_reason FROM s_late;

-- With a key from a lookup, sessions on both sides of a frozen one change together.
CREATE TABLE teams AS SELECT generate_series(0, 3) AS v, 1 AS team;
SELECT FROM windowing.drop_stream('s');
TRUNCATE ev;
INSERT INTO ev SELECT unnest('{0, 6, 10, 12, 14, 16, 18, 22, 28}'::int[]), 0;
SELECT FROM windowing.create_stream('s', $$
    SELECT session(ts, 3) AS during, team, sum(v) FROM ev JOIN teams USING (v) GROUP BY 1, 2
$$, watermark_delay => '100 s', every => NULL);
SELECT FROM windowing.advance('s');
SET windowing.deletes = 'purge';
DELETE FROM ev WHERE ts = 14;
UPDATE ev SET v = 3;
SELECT FROM windowing.advance('s');
SELECT * FROM s_live ORDER BY 1;
SELECT ts, late_reason FROM s_late ORDER BY 1;

DROP SCHEMA frozen_neighbours CASCADE;
