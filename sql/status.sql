-- windowing.streams shows how each stream is doing, and why its next window has not closed.
SET client_min_messages = warning;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA watching;
SET search_path = watching, public;
CREATE TABLE ev (ts timestamptz, k text, v int);
CREATE VIEW st AS SELECT * FROM windowing.streams WHERE stream = to_regclass('watching.s');
\set why 'SELECT status, waiting_for FROM st;'
\set pass 'SELECT * FROM windowing.advance(''s'');'
\set minutes 'SELECT tumble(ts, ''1 minute'') AS during, k, count(*) AS n FROM ev WHERE v > 0 GROUP BY 1, 2'

SELECT windowing.create_stream('s', :'minutes', every => NULL, on_late => 'side_output');
:why
:pass
:why

-- Rows are pending even before their transaction has written them out.
BEGIN;
INSERT INTO ev VALUES ('2020-01-01 00:00:10', 'a', 0), (NULL, 'a', 1);
SELECT pending_rows, pending_bytes > 0, waiting_for FROM st;
COMMIT;
:pass
:why

-- The window ends at 00:01, and watermark_delay is five seconds.
INSERT INTO ev VALUES ('2020-01-01 00:00:30', 'a', 1);
:pass
:why
INSERT INTO ev VALUES ('2020-01-01 00:01:05', 'a', 0);
:pass
:why
INSERT INTO ev VALUES ('2020-01-01 00:00:00', 'a', 1), ('2020-01-01 00:01:01', 'a', 1), ('2999-01-01', 'a', 1);
:pass
:why
SELECT source, owner = current_user::regrole, query ~ 'v > 0', watermark, watermark_integer,
       lag > '1 year', state_bytes > 0, last_pass_at IS NOT NULL, last_error FROM st;

-- The counters agree with the tables.
SELECT rows_read = (SELECT count(*) FROM ev), windows_emitted = (SELECT count(*) FROM s),
       rows_late = (SELECT count(*) FROM s_late WHERE late_reason = 'late'),
       rows_failed = (SELECT count(*) FROM s_late WHERE late_reason = 'no_time'),
       rows_read, windows_emitted, rows_late, rows_failed FROM st;

-- Reading the view writes nothing, and keeps no lock on the source.
BEGIN;
SELECT count(waiting_for) FROM st;
SELECT pg_current_xact_id_if_assigned() IS NULL, count(*) FROM pg_locks
WHERE pid = pg_backend_pid() AND relation = 'ev'::regclass;
COMMIT;

-- What an operator must put right comes first.
SELECT windowing.pause('s');
:why
SELECT windowing.resume('s');
BEGIN;
ALTER TABLE ev DISABLE TRIGGER USER;
:why
ROLLBACK;
BEGIN;
SELECT windowing.alter_stream('s', every => '1 hour');
UPDATE windowing.stream_progress SET last_error = 'disk full' WHERE result = 's'::regclass;
:why
-- A stream that is half restored is still listed.
DELETE FROM windowing.stream_progress WHERE result = 's'::regclass;
:why
ROLLBACK;

SELECT windowing.create_stream('hours', $$SELECT tumble(lower(during), '1 hour') AS hour, sum(n) FROM s GROUP BY 1$$,
    every => NULL);
SELECT * FROM windowing.advance('hours');
SELECT waiting_for FROM windowing.streams WHERE stream = 'hours'::regclass;
SELECT windowing.drop_stream('hours'), windowing.drop_stream('s');

-- One slow sender. Only a role that may read the result learns which.
TRUNCATE ev;
INSERT INTO ev VALUES ('2020-01-01 00:00:10', 'slow', 1), ('2020-01-01 00:09:00', 'fast', 1);
SELECT windowing.create_stream('s', :'minutes', every => NULL, watermark_by => '{k}');
:pass
CREATE ROLE regress_status_reader;
CREATE ROLE regress_status_monitor IN ROLE pg_monitor;
GRANT USAGE ON SCHEMA watching TO PUBLIC;
GRANT SELECT ON st TO PUBLIC;
SET ROLE regress_status_monitor;
:why
SET ROLE regress_status_reader;
SELECT count(*) FROM st;
RESET ROLE;
GRANT SELECT ON s TO regress_status_reader;
SET ROLE regress_status_reader;
:why
RESET ROLE;

-- An error may quote a row.
BEGIN;
SELECT windowing.alter_stream('s', every => '1 hour');
UPDATE windowing.stream_progress SET last_error = 'slow owes 5' WHERE result = 's'::regclass;
SET ROLE regress_status_monitor;
SELECT status, last_error, waiting_for ~ 'owes' FROM st;
SET ROLE regress_status_reader;
SELECT status, last_error ~ 'owes', waiting_for ~ 'owes' FROM st;
RESET ROLE;
GRANT SELECT ON ev TO regress_status_reader;
SET ROLE regress_status_reader;
SELECT last_error FROM st;
ROLLBACK;
SELECT windowing.drop_stream('s');

-- No sender is waited for while the query leaves all rows out.
SELECT windowing.create_stream('s', replace(:'minutes', 'v > 0', 'v > 1'), every => NULL, watermark_by => '{k}');
:pass
:why
SELECT windowing.drop_stream('s');

-- Some windows wait for something other than time.
SELECT windowing.create_stream('s', 'SELECT count_window(5) AS during FROM ev GROUP BY 1', every => NULL);
:pass
:why
SELECT windowing.drop_stream('s');
SELECT windowing.create_stream('s', 'SELECT state_window(ts, v) AS during FROM ev GROUP BY 1', every => NULL);
:pass
:why
SELECT windowing.drop_stream('s');

SELECT windowing.create_stream('s', 'SELECT custom_window(v, int8range(0, NULL)) AS during FROM ev GROUP BY 1',
    every => NULL);
:pass
:why
SELECT windowing.drop_stream('s');

-- An integer watermark is a moment too, if there is a time_unit.
SELECT windowing.create_stream('s', 'SELECT session(v, 10) AS during FROM ev GROUP BY 1', every => NULL,
    time_unit => '1 day', watermark_delay => '0');
:pass
SELECT watermark_integer, watermark, waiting_for FROM st;
SELECT windowing.drop_stream('s');

DROP SCHEMA watching CASCADE;
DROP ROLE regress_status_reader, regress_status_monitor;
