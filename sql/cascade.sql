-- Streams over streams. Random data is in the property tests.
SET client_min_messages = warning;
SET timezone = 'UTC';
SET datestyle = 'ISO';

CREATE TABLE ev (ts timestamptz, v int);
SELECT windowing.create_stream('minutes', $$
    SELECT tumble_start(ts, '1 minute') AS minute, tumble_end(ts, '1 minute') AS until, sum(v) AS v
    FROM ev GROUP BY tumble(ts, '1 minute') $$, watermark_delay => '0', allowed_lateness => '1 minute', every => NULL);
SELECT windowing.create_stream('hours', $$
    SELECT tumble(minute, '1 hour') AS during, sum(v) AS v FROM minutes GROUP BY 1 $$, emit => 'on_update', every => NULL);
SELECT windowing.create_stream('days', $$
    SELECT tumble(lower(during), '1 day') AS during, sum(v) AS v FROM hours GROUP BY 1 $$, every => NULL);

CREATE FUNCTION feed(at timestamptz, v int) RETURNS TABLE (stream text, start timestamp, v numeric) LANGUAGE sql AS $$
    INSERT INTO ev VALUES (at, v);
    SELECT windowing.advance('minutes'), windowing.advance('hours'), windowing.advance('days');
    SELECT 'minutes', minute::timestamp, v FROM minutes
    UNION ALL SELECT 'hours', lower(during), v FROM hours
    UNION ALL SELECT 'days', lower(during), v FROM days ORDER BY 1 DESC, 2;
$$;

-- The live views have a row at every level before any window has closed.
SELECT * FROM feed('2024-01-01 23:59:10', 1);
SELECT v, is_final FROM days_live;

-- A minute is emitted, and then revised. The hour follows.
SELECT * FROM feed('2024-01-02 00:00:00', 10);
SELECT * FROM feed('2024-01-01 23:59:20', 100);

-- The pass that seals the day's last minute lets the hour and the day close too.
SELECT * FROM feed('2024-01-02 00:01:00', 1000);

-- A cascade cannot be pushed past windows that upstream still has open.
SELECT * FROM windowing.advance('days', 'infinity');
SELECT m.windows_emitted FROM windowing.advance('minutes', 'infinity') m;
SELECT h.rows_read, h.rows_late FROM windowing.advance('hours', 'infinity') h;
SELECT * FROM windowing.advance('days', 'infinity');
SELECT lower(during), v, is_final FROM days_live ORDER BY 1;

-- A cascade that is created later reads the sealed rows that are there.
SELECT windowing.create_stream('runs', $$
    SELECT session(minute, '1 minute') AS during, count(*) FROM minutes GROUP BY 1 $$, every => NULL);
SELECT * FROM windowing.advance('runs', 'infinity');
TABLE runs;

-- It must be timed by a bound of the window itself.
SELECT windowing.create_stream('bad', $$ SELECT tumble(until, '1 hour'), sum(v) FROM minutes GROUP BY 1 $$);
SELECT windowing.create_stream('bad', $$ SELECT tumble(upper(during) - interval '1 s', '1 day'), sum(v) FROM hours GROUP BY 1 $$);

-- It has no watermark of its own.
SELECT windowing.create_stream('bad', $$ SELECT tumble(minute, '1 hour'), v FROM minutes GROUP BY 1, 2 $$, watermark_by => '{v}');
SELECT windowing.alter_stream('hours', watermark_delay => '1 s');
SELECT windowing.alter_stream('hours', watermark_delay => '0', idle_timeout => '1 minute');
SELECT windowing.alter_stream('hours', disable => '{idle_timeout}');
SELECT watermark_delay = '0' AS no_delay FROM windowing.streams WHERE stream = 'hours'::regclass;

-- Nor does a recording need one.
SELECT windowing.record('busy', 'SELECT minute, 1 AS site, v FROM minutes', time_column => 'minute', key => '{site}',
    active_when => 'v > 100', every => NULL);
SELECT rows_read, rows_late FROM windowing.advance('busy');
SELECT during FROM busy ORDER BY 1;
SELECT windowing.drop_stream('busy');

-- Upstream cannot be dropped from under it.
\set VERBOSITY terse
SELECT windowing.drop_stream('minutes');
SELECT count(windowing.drop_stream(name)) FROM unnest('{runs, days, hours, minutes}'::text[]) name;
DROP FUNCTION feed;

-- An idle upstream moves on for the sake of a window downstream, though it has none of its own.
TRUNCATE ev;
SELECT windowing.create_stream('fine', $$ SELECT tumble(ts, '10 ms') AS during, sum(v) AS v FROM ev GROUP BY 1 $$,
    watermark_delay => '0', idle_timeout => '1 ms', every => NULL);
SELECT windowing.create_stream('coarse', $$ SELECT tumble(lower(during), '200 ms'), sum(v) FROM fine GROUP BY 1 $$,
    every => NULL);
INSERT INTO ev VALUES ('2024-01-01', 5);
DO $$ BEGIN
    FOR pass IN 1..6 LOOP
        PERFORM windowing.advance('fine'), windowing.advance('coarse'), pg_sleep(0.06);
    END LOOP;
END $$;
TABLE coarse;

SELECT windowing.drop_stream('coarse'), windowing.drop_stream('fine');
DROP TABLE ev;
