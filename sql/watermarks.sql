-- watermark_by and idle_timeout. Writers that commit slowly are in the isolation specs.
SET client_min_messages = warning;

CREATE TABLE ev (ts bigint, device text, site text);

-- By a key: each device's windows close, and its rows are judged, on its own time.
SELECT windowing.create_stream('by_device', 'SELECT tumble(ts, 10) AS during, device AS d, count(*) FROM ev GROUP BY 1, 2',
    watermark_by => '{device}', every => NULL, on_late => 'side_output');

-- By another column: the stream waits for the slowest device.
SELECT windowing.create_stream('by_site', 'SELECT tumble(ts, 10) AS during, site, count(*) FROM ev GROUP BY 1, 2',
    watermark_by => '{device}', every => NULL, on_late => 'side_output');

CREATE FUNCTION pass() RETURNS TABLE (stream regclass, watermark bigint, late bigint, emitted bigint) LANGUAGE sql AS $$
    SELECT windowing.advance(stream) FROM windowing.streams;
    SELECT stream, watermark_integer, rows_late, windows_emitted FROM windowing.streams ORDER BY stream::text;
$$;

INSERT INTO ev VALUES (1, 'fast', 'x'), (100, 'fast', 'x'), (2, 'slow', 'x'), (3, NULL, 'x');
SELECT * FROM pass();
INSERT INTO ev VALUES (5, 'fast', 'x'), (12, 'slow', 'x'), (25, NULL, 'x');
SELECT * FROM pass();
SELECT * FROM by_device_live ORDER BY d, during;
SELECT * FROM by_site_live ORDER BY during;

-- A new device starts with no watermark of its own, and the stream's does not go back for it.
INSERT INTO ev VALUES (4, 'new', 'x');
SELECT * FROM pass();

-- 'infinity' raises each just far enough for its own windows.
SELECT * FROM windowing.advance('by_device', 'infinity');
INSERT INTO ev VALUES (19, 'slow', 'x'), (20, 'slow', 'x');
SELECT * FROM windowing.advance('by_device');
SELECT windowing.drop_stream('by_device'), windowing.drop_stream('by_site');
TRUNCATE ev;

-- A pass touches only the watermarks that have rows, and only the slices that they concern.
SELECT windowing.create_stream('many', 'SELECT tumble(ts, 10) AS during, device, count(*) FROM ev GROUP BY 1, 2',
    watermark_by => '{device}', idle_timeout => '1 day', every => NULL);
INSERT INTO ev SELECT 1, i FROM generate_series(1, 20000) i;
SELECT * FROM windowing.advance('many');
INSERT INTO ev VALUES (10, '7');
CREATE VIEW rows_touched AS
    SELECT sum(seq_tup_read + idx_tup_fetch + n_tup_ins + n_tup_upd + n_tup_del) AS n
    FROM pg_stat_xact_all_tables WHERE relname IN ('many_state', 'many_watermarks');
BEGIN;
SELECT n AS before FROM rows_touched \gset
SELECT * FROM windowing.advance('many');
SELECT n - :before BETWEEN 1 AND 30 AS few_rows_touched FROM rows_touched;
COMMIT;
SELECT windowing.drop_stream('many');
TRUNCATE ev;

-- When rows stop, time runs on at the clock's pace. Here a unit is a millisecond.
SELECT windowing.create_stream(name, format('SELECT tumble(ts, %s) AS during, %s, count(*) FROM ev GROUP BY 1, 2', size, key),
    time_unit => '1 ms', watermark_delay => '0', idle_timeout => timeout, watermark_by => by, every => NULL)
FROM (VALUES ('short', 50, 'site', interval '20 ms', NULL::text[]),
             ('short_by_key', 50, 'device', '20 ms', '{device}'),
             ('short_by_other', 50, 'site', '20 ms', '{device}'),
             ('long_window', 86400000, 'site', '20 ms', NULL),
             ('long_timeout', 50, 'site', '1 day', NULL)) v (name, size, key, timeout, by);
INSERT INTO ev VALUES (1, 'a', 'x'), (2, 'b', 'x');
SELECT stream, emitted FROM pass();
SELECT pg_sleep(0.1);
SELECT stream, emitted FROM pass();

-- With nothing left to close, an idle stream writes nothing.
BEGIN;
SELECT count(*) FROM pass();
SELECT pg_current_xact_id_if_assigned() IS NULL AS wrote_nothing;
COMMIT;

-- Time never runs on past rows that are waiting.
SELECT windowing.create_stream('waiting', 'SELECT tumble(ts, 50) AS during, count(*) FROM ev GROUP BY 1',
    time_unit => '1 ms', watermark_delay => '0', idle_timeout => '20 ms', every => NULL);
SELECT * FROM windowing.advance('waiting');
INSERT INTO ev VALUES (3, 'a', 'x');
SELECT pg_sleep(0.1);
SELECT * FROM windowing.advance('waiting');

-- A value that is too large to index has no watermark. If it is a key, its rows are set aside. Either
-- way, verify and repair agree with the pass.
CREATE TABLE long_names (ts int, name text);
SELECT windowing.create_stream('by_long_key', $$
    SELECT tumble(ts, 10) AS during, name, count(*) FROM long_names GROUP BY 1, 2 $$,
    watermark_by => '{name}', every => NULL);
SELECT windowing.create_stream('by_long_column', $$
    SELECT tumble(ts, 10) AS during, count(*) FROM long_names GROUP BY 1 $$,
    watermark_by => '{name}', every => NULL);
SELECT windowing.create_stream('by_long_runs', $$
    SELECT session(ts, 5) AS during, name, count(*) FROM long_names GROUP BY 1, 2 $$,
    watermark_by => '{name}', every => NULL);
INSERT INTO long_names SELECT 1, string_agg(md5(i::text), '') FROM generate_series(1, 200) i;
INSERT INTO long_names VALUES (2, 'short'), (20, 'short');
\set long 'FROM unnest(''{by_long_key, by_long_column, by_long_runs}''::regclass[]) name'
SELECT name, a.* :long, windowing.advance(name) a;
SELECT name, (SELECT count(*) FROM windowing.verify(name)) AS problems :long;
SELECT name, r.* :long, windowing.repair(name, 10, 20) r;
SELECT name, r.* :long, windowing.repair(name) r;
TABLE by_long_column;
SELECT ts, late_detail FROM by_long_key_late UNION ALL SELECT ts, late_detail FROM by_long_runs_late;

SELECT count(windowing.drop_stream(stream::text)) FROM (SELECT stream FROM windowing.streams ORDER BY 1) s;
DROP TABLE long_names;
DROP VIEW rows_touched;
DROP TABLE ev;
DROP FUNCTION pass;
