-- Recordings with silence, hysteresis, retirement, weights and delays, on cases worked out by hand.
-- One unit of time is a day, so that the clock does not run on while the test does.
CREATE SCHEMA watch;
SET search_path = watch, public;
SET client_min_messages = warning;
CREATE TABLE beats (ts int, k text, v int, zone varchar(8) DEFAULT 'north');
CREATE INDEX ON beats (ts);
CREATE PROCEDURE watch(options text, rows text) LANGUAGE plpgsql SET client_min_messages = error AS $$
BEGIN
    PERFORM windowing.drop_stream('r', if_exists => true);
    TRUNCATE beats;
    EXECUTE format('SELECT windowing.record(''r'', ''beats'', ''ts'', ''{k}'', %s, parents => ''{zone}'', '
                   'every => NULL, time_unit => ''1 day'', purge_after => NULL)', options);
    EXECUTE 'INSERT INTO beats VALUES ' || rows;
    PERFORM windowing.advance('r');
END
$$;
CREATE FUNCTION windows(up_to bigint DEFAULT NULL) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.advance('r', up_to);
    RETURN (SELECT string_agg(k || ' ' || during, ', ' ORDER BY k, during) FROM r);
END
$$;

-- A gap of exactly silent_after is no silence. The other keys' rows move the clock, and so does advance.
CALL watch($$silent_after => '3 days'$$, $$(0, 'a'), (3, 'a'), (7, 'a'), (0, 'b'), (10, 'c')$$);
SELECT windows();
-- The clock has sealed nothing, so an upload takes the silence back.
INSERT INTO beats VALUES (2, 'b'), (4, 'b'), (9, 'b');
SELECT windows();
SELECT rows_late FROM windowing.streams WHERE stream = 'r_spans'::regclass;
SELECT windows(11);
DELETE FROM beats WHERE ts = 3;
SELECT windows();

-- What a silent key is.
CALL watch($$'v = 1', silent_after => '3 days', when_silent => 'inactive'$$, $$(0, 'a', 1), (8, 'a', 1)$$);
SELECT windows();
CALL watch($$'v = 1', silent_after => '3 days', when_silent => 'ACTIVE'$$, $$(0, 'a', 0), (8, 'a', 0)$$);
SELECT windows();
CALL watch($$'v = 1', silent_after => '3 days', when_silent => 'absent'$$, $$(0, 'a', 0), (8, 'a', 1)$$);
SELECT during, is_silent, is_active FROM r_spans ORDER BY during;

-- Hysteresis begins inactive, and outlasts a silence. If both conditions hold, the key is active.
CALL watch($$'v > 8', inactive_when => 'v < 3 OR v = 10', silent_after => '3 days', when_silent => 'inactive'$$,
    $$(0, 'a', 5), (1, 'a', 9), (2, 'a', NULL), (9, 'a', 5), (10, 'a', 2), (11, 'a', 5), (12, 'a', 10)$$);
SELECT windows();
UPDATE beats SET v = 5 WHERE ts = 1;
SELECT windows();

-- A retired key is never silent, until it comes back.
CALL watch($$silent_after => '3 days', retired_when => 'v < 0'$$, $$(0, 'a', 0), (5, 'a', -1), (20, 'a', 0)$$);
SELECT windows(30);

-- A window shows once it is certain, with its true bounds.
CALL watch($$'v = 1', open_after => '3 days', close_after => '2 days'$$,
    $$(0, 'a', 1), (2, 'a', 0), (5, 'a', 1), (7, 'a', 1)$$);
SELECT windows();
SELECT windows(8);
INSERT INTO beats VALUES (9, 'a', 0), (10, 'a', 1), (12, 'a', 0);
SELECT windows(13);
SELECT windows(14);

-- The live view has the spans' own columns, with the rows that wait.
CALL watch($$silent_after => '3 days'$$, $$(0, 'a')$$);
INSERT INTO beats VALUES (9, 'a');
SELECT k, during, is_silent, is_final FROM r_spans_live ORDER BY during;

-- Wider columns, another owner, and erasure.
ALTER TABLE beats ALTER ts TYPE bigint, ALTER zone TYPE text;
INSERT INTO beats VALUES (10, 'b');
SELECT windows(20);
CREATE ROLE regress_watch;
GRANT USAGE ON SCHEMA watch TO regress_watch;
GRANT SELECT ON beats TO regress_watch;
ALTER VIEW r OWNER TO regress_watch;
INSERT INTO beats VALUES (21, 'a');
SELECT windows(30);
DELETE FROM beats WHERE k = 'b';
SELECT FROM windowing.forget('r', '{"k": "b"}');
SELECT windows(40);

-- Our own columns give way to the user's.
CREATE TABLE clash (ts timestamptz, reading text, is_silent text, is_active text, settles_at text);
SELECT windowing.record('clashing', 'clash', 'ts', '{reading}', 'true', close_after => '1 hour',
    segments => '{is_silent}', parents => '{is_active}', tags => '{settles_at}', every => NULL);
INSERT INTO clash VALUES ('2024-01-01 00:00+00', 'k', 's', 'p', 't');
SELECT FROM windowing.advance('clashing');
SELECT reading, is_silent, settles_at, upper_inf(during) FROM clashing;

-- Warnings, and refusals that leave nothing behind.
CREATE PROCEDURE try(options text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT windowing.record(''bad'', ''beats'', ''ts'', ''{k}'', %s, every => NULL)', options);
    PERFORM windowing.drop_stream('bad');
END
$$;
\set SHOW_CONTEXT never
CALL try($$'to_timestamp(ts) < now() - interval ''1 minute'''$$);
CALL try($$tags => '{v}'$$);
CALL try($$silent_after => '0'$$);
CALL try($$silent_after => '1 month'$$);
CALL try($$'v = 1', silent_after => '1 minute'$$);
CALL try($$'v = 1', when_silent => 'absent'$$);
CALL try($$silent_after => '1 minute', when_silent => 'absent'$$);
CALL try($$silent_after => '1 minute', when_silent => 'down'$$);
CALL try($$silent_after => '1 minute', inactive_when => 'v = 0'$$);
CALL try($$'v = 1', retired_when => 'v'$$);
CALL try($$'v = 1', close_after => '-1 second'$$);
CALL try($$'v = 1', weight => 'zone'$$);
SELECT windowing.create_stream('bad', $$
    SELECT windowing.heartbeat_window(ts, 5, v) AS during, k, count(*) FROM beats GROUP BY 1, k $$);
SELECT count(*) FROM pg_class WHERE relname LIKE 'bad%';

-- Rows that went unseen leave a silence in the middle of a span. verify and repair find it for any key.
SET client_min_messages = error;
CREATE TABLE pings AS SELECT ts, k FROM generate_series(0, 40, 2) ts, unnest('{a,b}'::text[]) k;
SELECT FROM windowing.record('mute', 'pings', 'ts', '{k}', silent_after => '3 days', time_unit => '1 day',
    watermark_delay => '0', every => NULL);
SELECT FROM windowing.advance('mute');
ALTER TABLE pings DISABLE TRIGGER ALL;
DELETE FROM pings WHERE k = 'a' AND ts BETWEEN 10 AND 19;
ALTER TABLE pings ENABLE TRIGGER ALL;
SELECT problem, expected ->> 'during' FROM windowing.verify('mute', 10, 20) ORDER BY 2;
SELECT FROM windowing.repair('mute', 10, 20);
SELECT k, during FROM mute;

-- One pass has a delete for b, a late row that closes b's silence at 19, and a late row for a, whose reading
-- takes in b's too. Key b still recovers at 25, and its span from 10 is never written without an end.
CREATE TABLE tries (ts int, k text, v int);
CREATE INDEX ON tries (ts);
INSERT INTO tries VALUES (10, 'b', 1), (11, 'b', 0), (12, 'b', 1), (20, 'b', 1), (21, 'b', 1), (19, 'a', 0);
SELECT FROM windowing.record('failing', 'tries', 'ts', '{k}', 'v = 1', silent_after => '7 days',
    when_silent => 'inactive', time_unit => '1 day', watermark_delay => '0', purge_after => NULL, every => NULL,
    changelog => true);
SELECT FROM windowing.advance('failing');
DELETE FROM tries WHERE ts = 11;
INSERT INTO tries VALUES (16, 'b', 1), (25, 'b', 0), (15, 'a', 0);
SELECT FROM windowing.advance('failing');
SELECT k, during FROM failing;
SELECT count(*) FROM failing_spans_changes WHERE during = '[10,)';

DROP SCHEMA watch CASCADE;
DROP ROLE regress_watch;
