-- Bare literals and parameters without a type, as drivers and dashboards send them, work as times.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = error;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';
CREATE SCHEMA untyped_times;
SET search_path = untyped_times, public;

SELECT tumble_series('2024-05-06T10:30:00Z', '2024-05-06T11:00:00.001Z', '1h');
SELECT tumble_series('2024-05-06', '2024-05-06 01:00', '1d', 'Asia/Kolkata');
SELECT tumble_series('2024-05-06', '2024-05-06 01:00', '1d', origin => '2000-01-01 06:00');
PREPARE series AS SELECT * FROM tumble_series($1, $2, $3);
EXECUTE series('2024-05-06 10:30', '2024-05-06 10:31', '30s');
EXECUTE series(NULL, '2024-05-06 10:31', '30s');
\set VERBOSITY terse
EXECUTE series('0', '100', '10');
\set VERBOSITY default

-- One argument with a type still decides, and rows are still made as they are read.
SELECT tumble_series('0', '20', 10), tumble_series(timestamp '2024-05-06', '2024-05-07', '1 day');
SELECT tumble_series('2024-05-06', '2024-05-06 01:00', '1d', origin => timestamp '2000-01-01 06:00');
SELECT tumble_series('2000-01-01', '9999-01-01', '1ms') LIMIT 1;

CREATE TABLE ev (ts timestamptz, local timestamp, tick int, down boolean);
INSERT INTO ev SELECT ts, ts, hour, hour = 2 FROM generate_series(0, 4) hour,
    LATERAL (VALUES (timestamptz '2024-05-06' + hour * interval '1 hour')) v (ts);

PREPARE make AS SELECT windowing.create_stream($1, $2, since => $3, every => NULL, on_late => 'drop');
EXECUTE make('hours', 'SELECT tumble(ts, ''1 hour'') AS during, count(*) FROM ev GROUP BY 1', '2024-05-06T01:00Z');
EXECUTE make('ticks', 'SELECT tumble(tick, 1) AS during, count(*) FROM ev GROUP BY 1', '2');
PREPARE advance AS SELECT windows_emitted FROM windowing.advance($1, $2);
EXECUTE advance('hours', '2024-05-06T05:00:00Z');
EXECUTE advance('ticks', NULL);
EXECUTE advance('ticks', 'infinity');
EXECUTE advance('hours', 'soon');

-- Each of since and until may be left out, have a type, or have none. The wrong windows are 1 to 4 o'clock.
UPDATE hours SET count = 0;
UPDATE ticks SET count = 0;
PREPARE verify AS SELECT
    (SELECT count(*) FROM windowing.verify('hours')),
    (SELECT count(*) FROM windowing.verify('hours', $1)),
    (SELECT count(*) FROM windowing.verify('hours', until => $2)),
    (SELECT count(*) FROM windowing.verify('hours', $3, $4)),
    (SELECT count(*) FROM windowing.verify('hours', $5, timestamptz '2024-05-06 03:00')),
    (SELECT count(*) FROM windowing.verify('hours', date '2024-05-06', $6)),
    (SELECT count(*) FROM windowing.verify('hours', varchar '2024-05-06 04:00')),
    (SELECT count(*) FROM windowing.verify('ticks', 3, 'infinity'));
\set two '''2024-05-06 02:00'''
EXECUTE verify(:two, :two, :two, '2024-05-06 04:00', :two, :two);
PREPARE repair AS SELECT windows_changed FROM windowing.repair($1, $2, $3, $4, $5);
EXECUTE repair('hours', :two, '2024-05-06 04:00', false, NULL);
EXECUTE repair('ticks', NULL, '3', true, NULL);
PREPARE repair_until AS SELECT windows_changed FROM windowing.repair($1, until => $2, force => true);
EXECUTE repair_until('hours', :two);
PREPARE reset AS SELECT windowing.reset($1, $2);
EXECUTE reset('hours', '2024-05-06 04:00');
EXECUTE advance('hours', '2024-05-06T05:00:00Z');
SELECT count(*), sum(count) FROM hours;

-- Recordings and their reports.
PREPARE record AS SELECT windowing.record($1, 'ev', $2, '{}', 'down', since => $3, every => NULL);
EXECUTE record('outages', 'ts', '2024-05-06 01:00');
EXECUTE record('local_outages', 'local', NULL);
SELECT (windowing.advance('outages')).rows_read, (windowing.advance('local_outages')).rows_read;
PREPARE report AS SELECT observed, active, bar FROM windowing.availability($1, $2), windowing.timeline($1, $2, 4);
EXECUTE report('outages', '[2024-05-06T00:00:00Z,2024-05-06T04:00:00Z)');
EXECUTE report('local_outages', '[2024-05-06 00:00,2024-05-06 04:00)');
SELECT * FROM windowing.availability('local_outages', '[2024-05-06,2024-05-07)', excluding => '{}');

DROP SCHEMA untyped_times CASCADE;
