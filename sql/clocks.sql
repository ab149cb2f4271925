-- Wrong clocks, and how far a cascade may go.
SET client_min_messages = warning;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA clocks;
SET search_path = clocks, public;
CREATE TABLE ev (ts timestamptz, k text, down boolean DEFAULT false);
CREATE FUNCTION pass(VARIADIC streams regclass[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.advance(stream) FROM unnest(streams) stream;
END $$;
CREATE FUNCTION follow(name text, query text, options text DEFAULT 'changelog => false') RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT windowing.create_stream(%L, %L, every => NULL, %s)', name, query, options);
    PERFORM pass(name::regclass);
END $$;
CREATE VIEW marks AS
SELECT stream::text, watermark, watermark_integer FROM windowing.streams
JOIN pg_class ON oid = stream AND relnamespace = 'clocks'::regnamespace ORDER BY 1;
CREATE PROCEDURE clear() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.drop_stream(name)
    FROM unnest(ARRAY(SELECT replace(stream, '_spans', '') FROM marks ORDER BY stream::regclass DESC)) name;
    TRUNCATE ev;
END $$;
\set days 'SELECT tumble(ts, ''1 day'') AS during, count(*) AS n FROM ev GROUP BY 1'
\set days_of_keys 'SELECT tumble(ts, ''1 day'') AS during, k, count(*) AS n FROM ev GROUP BY 1, 2'
\set months 'SELECT tumble(lower(during), ''1 month'') AS during, sum(n) AS n FROM keyed GROUP BY 1'

-- A sender in 1970 counts in its window, and holds back neither the watermark nor a cascade.
SELECT follow('guarded', :'days', $$on_late => 'apply', watermark_by => '{k}'$$),
       follow('trusting', :'days', $$on_late => 'apply', watermark_by => '{k}', max_past => NULL$$),
       follow('keyed', :'days_of_keys', $$watermark_by => '{k}'$$),
       follow('months', :'months', $$on_late => 'side_output'$$);
INSERT INTO ev VALUES ('2024-01-01', 'a');
SELECT pass('guarded', 'trusting', 'keyed');
INSERT INTO ev VALUES ('1970-01-01', 'b'), ('2024-02-02 12:00', 'a');
SELECT pass('guarded', 'trusting', 'keyed', 'months');
TABLE marks;
SELECT lower(during), n FROM guarded ORDER BY 1;
SELECT lower(during), n FROM months;

-- A backfill trusts every time, and goes on waiting for that sender.
SELECT follow('backfilled', :'days', $$watermark_by => '{k}'$$);
INSERT INTO ev VALUES ('1970-01-03', 'b');
SELECT pass('backfilled');
SELECT watermark FROM marks WHERE stream = 'backfilled';
CALL clear();

-- A recording lists such a row, and keeps to that when it reads the table again. Its old history stays.
INSERT INTO ev VALUES ('2000-01-01', 'a', true), ('2000-01-02', 'a', false), ('2024-01-01', 'a', false);
SELECT windowing.record('outages', 'ev', 'ts', '{k}', 'down', every => NULL);
SELECT pass('outages');
INSERT INTO ev VALUES ('1970-01-01', 'b', true), ('2024-01-02', 'b', false);
SELECT pass('outages');
SELECT * FROM windowing.verify('outages');
SELECT * FROM windowing.repair('outages');
SELECT k, during FROM outages;
SELECT k, ts, late_reason, late_detail FROM outages_spans_late;

-- Once its time is mended, it counts.
UPDATE ev SET ts = '2024-01-02 12:00' WHERE ts < '1971-01-01';
SELECT pass('outages');
SELECT k, during FROM outages ORDER BY k;
SELECT count(*) FROM outages_spans_late;
CALL clear();

-- Rows beyond max_future move the watermark to the wall clock, but only if no others come for idle_timeout.
SELECT follow('hasty', :'days', $$idle_timeout => '0'$$),
       follow('keyed', :'days_of_keys', $$idle_timeout => '0', watermark_by => '{k}'$$),
       follow('patient', :'days', $$idle_timeout => '1 day'$$),
       follow('never', :'days', $$idle_timeout => NULL$$);
SELECT windowing.record('outages', 'ev', 'ts', '{k}', 'down', idle_timeout => '0', every => NULL);
\set pass 'SELECT pass(''hasty'', ''keyed'', ''patient'', ''never'', ''outages'');'
\set at_clock 'SELECT string_agg(stream, '' '') FROM marks WHERE watermark BETWEEN now() - interval ''1 hour'' AND now();'
INSERT INTO ev VALUES ('2024-01-01', 'a');
:pass
INSERT INTO ev SELECT '2999-01-01', 'a' FROM generate_series(1, 5000);
INSERT INTO ev VALUES ('2024-01-01', 'a');
:pass
:at_clock
INSERT INTO ev VALUES ('2999-01-01', 'a');
:pass
:at_clock
SELECT lower(during), n FROM hasty UNION ALL SELECT lower(during), n FROM keyed;
CALL clear();

-- A stream that has read no other time does not need more of them.
INSERT INTO ev VALUES ('2999-01-01', 'a');
SELECT follow('hasty', :'days', $$idle_timeout => '0'$$);
:at_clock
SELECT pass('hasty');
:at_clock
CALL clear();

-- One that a reset has left with no time at all has read no such row.
INSERT INTO ev VALUES ('2024-01-01', 'a');
SELECT follow('hasty', :'days', $$idle_timeout => '0', purge_after => NULL$$);
DELETE FROM ev;
SELECT FROM windowing.reset('hasty');
SELECT pass('hasty');
:at_clock
CALL clear();

-- One endless session holds back only a cascade that could not take it in later.
CREATE TABLE hits (ts bigint, k text);
\set by_start 'SELECT tumble(lower(during), 100) AS during, count(*) AS n FROM visits GROUP BY 1'
SELECT follow('visits', 'SELECT session(ts, 10) AS during, k FROM hits GROUP BY 1, 2', $$on_late => 'apply'$$),
       follow('goes_on', :'by_start', $$on_late => 'apply'$$),
       follow('waits', :'by_start', $$on_late => 'side_output'$$),
       follow('by_end', replace(:'by_start', 'lower', 'upper'), $$on_late => 'apply'$$),
       follow('by_end_once', replace(:'by_start', 'lower', 'upper'), $$on_late => 'side_output'$$);
\set pass 'SELECT pass(''visits'', ''goes_on'', ''waits'', ''by_end'', ''by_end_once'');'
CREATE VIEW counted AS
SELECT tableoid::regclass::text, string_agg(format('%s: %s', during, n), ', ' ORDER BY during) FROM (
    SELECT tableoid, * FROM goes_on UNION ALL SELECT tableoid, * FROM waits UNION ALL
    SELECT tableoid, * FROM by_end UNION ALL SELECT tableoid, * FROM by_end_once) AS rows
GROUP BY 1 ORDER BY 1;
INSERT INTO hits SELECT generate_series(0, 245, 5), 'bot';
INSERT INTO hits VALUES (20, 'a'), (95, 'b'), (120, 'c');
:pass
TABLE counted;
INSERT INTO hits VALUES (320, 'd');
:pass
TABLE counted;

-- b's session now ends at 99, and so moves to the window before.
UPDATE hits SET ts = 89 WHERE k = 'b';
:pass
TABLE counted;
SELECT * FROM windowing.verify('by_end');
DROP VIEW counted;
CALL clear();

-- The same for one slow key.
SELECT follow('keyed', :'days_of_keys', $$watermark_by => '{k}'$$),
       follow('goes_on', :'months', $$on_late => 'apply'$$),
       follow('waits', :'months', $$on_late => 'side_output'$$);
INSERT INTO ev VALUES ('2024-01-10', 'slow'), ('2024-01-10', 'fast'), ('2024-02-10', 'fast');
SELECT pass('keyed', 'goes_on', 'waits');
SELECT (SELECT n FROM goes_on), (SELECT n FROM waits);
INSERT INTO ev VALUES ('2024-02-10', 'slow');
SELECT pass('keyed', 'goes_on', 'waits');
SELECT (SELECT n FROM goes_on), (SELECT n FROM waits);
CALL clear();

-- Windows that do not nest get a warning.
CREATE FUNCTION cascade(upstream text, downstream text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM follow('up', format('SELECT tumble(ts, %s) AS during FROM ev GROUP BY 1', upstream)),
            follow('down', format('SELECT tumble(lower(during), %s) AS span FROM up GROUP BY 1', downstream));
    CALL clear();
END $$;
SELECT cascade($$'1 hour'$$, $$'1 day', 'Asia/Kolkata'$$);
\set VERBOSITY terse
SELECT cascade($$'1 week'$$, $$'1 month'$$);
SELECT cascade($$'1 day'$$, $$'1 month', 'Europe/London'$$);
SELECT cascade($$'1 hour'$$, $$'1 minute'$$);
-- These nest.
SELECT cascade($$'30 minutes'$$, $$'1 day', 'Asia/Kolkata'$$),
       cascade($$'1 hour'$$, $$'1 day', 'Europe/London'$$),
       cascade($$'1 day', 'Europe/London'$$, $$'1 month', 'Europe/London'$$),
       cascade($$'1 month'$$, $$'1000 years'$$);

DROP SCHEMA clocks CASCADE;
