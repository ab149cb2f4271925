-- reset takes a stream back, its watermark included. logs_property has the other kinds of window.
SET client_min_messages = warning;
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
CREATE SCHEMA resets;
SET search_path = resets, public;
CREATE TABLE ev (ts int, v int);
CREATE PROCEDURE feed(VARIADIC times int[]) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ev SELECT t, 1 FROM unnest(times) t;
    PERFORM windowing.advance('s');
    PERFORM windowing.advance('below');
END $$;
SELECT windowing.create_stream('s', 'SELECT tumble(ts, 10) AS during, sum(v) AS total FROM ev GROUP BY 1',
    every => NULL, on_late => 'side_output', ledger => true, changelog => true);
SELECT windowing.create_stream('below',
    'SELECT tumble(lower(during), 20) AS during, sum(total) AS total FROM s GROUP BY 1',
    every => NULL, on_late => 'side_output');
\set marks 'SELECT stream, watermark_integer FROM windowing.streams WHERE stream IN (''s''::regclass, ''below'') ORDER BY stream::text;'
\set live 'SELECT * FROM s_live ORDER BY 1;'

-- A wrong time has sealed all, and the rows after it are late.
CALL feed(1, 11, 21, 9000);
CALL feed(12, 22);
:marks
SET windowing.deletes = 'correct';
DELETE FROM ev WHERE ts = 9000;
RESET windowing.deletes;

-- The late rows are taken in, and the last window is open again, here and in the cascade.
SELECT windowing.reset('s');
:marks
:live
SELECT count(*) FROM s_late;
CALL feed(23, 40);
SELECT entry_sign, during, total FROM s_ledger ORDER BY entry_id;
SELECT change_op, is_final, total FROM s_changes WHERE during = '[20,30)' ORDER BY change_id;
SELECT * FROM below ORDER BY 1;
SELECT count(*) FROM below_late;

-- If nothing has changed, nothing is logged.
SELECT windowing.reset('s');
SELECT count(*) FROM s_ledger;

-- What comes before since stays, and the watermark goes no further back.
CALL feed(2, 24);
SELECT FROM windowing.advance('s', 500);
SELECT windowing.reset('s', 20);
:live
SELECT ts FROM s_late;
SELECT FROM windowing.advance('s', 500);
SELECT windowing.reset('s', 100);
:marks

-- Frozen windows need force, and then are frozen no more.
DELETE FROM ev WHERE ts < 12;
SELECT windowing.reset('s');
SELECT windowing.reset('s', 20);
SELECT windowing.reset('s', force => true);
:live
SELECT * FROM below ORDER BY 1;
SELECT windowing.reset('s');

-- So do those that retain has deleted. One that comes back is not in the ledger twice.
SELECT windowing.alter_stream('s', retain => '15 seconds');
CALL feed(41);
SELECT windowing.reset('s');
SELECT windowing.alter_stream('s', disable => '{retain}');
SELECT windowing.reset('s', force => true);
SELECT sum(entry_sign * total), (SELECT sum(total) FROM s) FROM s_ledger;

-- Nor is a row that a user has deleted, and a repair restores.
DELETE FROM s WHERE during = '[20,30)';
SELECT windows_added FROM windowing.repair('s', 20, 30);
SELECT sum(entry_sign * total), (SELECT sum(total) FROM s) FROM s_ledger;

-- A recording is reset by its own name.
CREATE TABLE beats (ts int, device text, down boolean);
SELECT windowing.record('outage', 'beats', 'ts', '{device}', 'down', every => NULL, purge_after => NULL);
INSERT INTO beats VALUES (1, 'a', true), (9000, 'a', false), (3, 'b', true);
SELECT FROM windowing.advance('outage');
DELETE FROM beats WHERE ts = 9000;
SELECT windowing.reset('outage');
INSERT INTO beats VALUES (5, 'a', false);
SELECT rows_late FROM windowing.advance('outage');
SELECT device, during FROM outage ORDER BY 1;

-- It goes on from its stored state at since, even if the rows of that are purged.
INSERT INTO beats VALUES (10, 'a', true), (20, 'a', true), (9000, 'a', false), (9001, 'a', true);
SELECT FROM windowing.advance('outage');
SET windowing.deletes = 'purge';
DELETE FROM beats WHERE ts <= 10;
RESET windowing.deletes;
DELETE FROM beats WHERE ts >= 9000;
SELECT windowing.reset('outage', 15);
SELECT device, during FROM outage ORDER BY 1, 2;
INSERT INTO beats VALUES (30, 'a', false);
SELECT rows_late FROM windowing.advance('outage');
SELECT device, during FROM outage ORDER BY 1, 2;

-- Refusals.
SELECT windowing.reset('s', 'infinity');
SELECT windowing.create_stream('arrivals', 'SELECT count_window(2), count(*) FROM ev GROUP BY 1', every => NULL);
SELECT windowing.reset('arrivals');
CREATE ROLE regress_resetter;
GRANT USAGE ON SCHEMA resets TO regress_resetter;
GRANT ALL ON s TO regress_resetter;
SET ROLE regress_resetter;
SELECT windowing.reset('s');
RESET ROLE;

DROP SCHEMA resets CASCADE;
DROP ROLE regress_resetter;
