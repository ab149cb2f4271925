-- retain deletes sealed results that are far enough behind the watermark. retain_changes and
-- retain_late delete rows of the two logs by their age.
SET client_min_messages = warning;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
CREATE SCHEMA retaining;
SET search_path = retaining, public;
CREATE TABLE ev (ts bigint, k text);
\set tens 'SELECT tumble(ts, 10) AS during, k, count(*) AS n FROM ev GROUP BY 1, 2'

-- With the watermark at 50, [20,30) ended exactly 20 behind it, and stays.
SELECT windowing.create_stream('s', :'tens', every => NULL,
    on_late => 'side_output', retain => '20', changelog => true);
SELECT windowing.create_stream('below', 'SELECT tumble(lower(during), 100) AS span, sum(n) AS n FROM s GROUP BY 1',
    every => NULL);
INSERT INTO ev SELECT generate_series(0, 50), 'a';
SELECT * FROM windowing.advance('s');
-- Nothing goes until the cascade has read the table for the first time.
SELECT count(*) FROM s;
SELECT * FROM windowing.advance('below');
SELECT * FROM windowing.advance('s');
SELECT * FROM s ORDER BY 1;

-- Neither the changelog nor the cascade hears of it.
INSERT INTO ev SELECT generate_series(51, 100), 'a';
SELECT * FROM windowing.advance('s');
SELECT * FROM windowing.advance('below');
SELECT change_op, count(*) FROM s_changes GROUP BY 1;
TABLE below;
SELECT windowing.drop_stream('below');

-- The logs are trimmed on a stream with no new rows.
INSERT INTO ev VALUES (1, 'a'), (2, 'a');
SELECT windowing.alter_stream('s', retain_changes => '1 day', retain_late => '1 month');
SELECT * FROM windowing.advance('s');
UPDATE s_changes SET change_at = change_at - interval '25 hours' WHERE change_id <= 8;
UPDATE s_late SET late_at = late_at - CASE ts WHEN 1 THEN interval '32 days' ELSE '27 days' END;
SELECT * FROM windowing.advance('s');
SELECT change_id FROM s_changes ORDER BY 1;
SELECT ts FROM s_late;

-- With nothing to delete, a pass runs no statement and takes no transaction id.
CREATE FUNCTION complain() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'deleting'; END $$;
CREATE TRIGGER complain BEFORE DELETE ON s EXECUTE FUNCTION complain();
BEGIN;
SELECT * FROM windowing.advance('s');
SELECT pg_current_xact_id_if_assigned();
COMMIT;
SELECT windowing.drop_stream('s');
TRUNCATE ev;

-- A window that is emitted but not sealed stays.
SELECT windowing.create_stream('s', :'tens', every => NULL, retain => '0', allowed_lateness => '25');
INSERT INTO ev SELECT generate_series(0, 45), 'a';
SELECT * FROM windowing.advance('s');
SELECT * FROM s ORDER BY 1;
SELECT windowing.drop_stream('s');
TRUNCATE ev;

-- Months follow the calendar: a month before the 15th of March is the 15th of February.
CREATE TABLE days (day date);
INSERT INTO days SELECT generate_series(date '2021-02-01', '2021-03-15', '1 day');
SELECT windowing.create_stream('s', $$SELECT tumble(day, '1 day') AS during FROM days GROUP BY 1$$,
    every => NULL, watermark_delay => '0', retain => '50000 years');
SELECT * FROM windowing.advance('s');
SELECT min(upper(during)) FROM s;
SELECT windowing.alter_stream('s', retain => '1 month');
SELECT * FROM windowing.advance('s');
SELECT min(upper(during)) FROM s;
SELECT windowing.drop_stream('s');

SELECT windowing.create_stream('s', 'SELECT count_window(5) AS during FROM ev GROUP BY 1', retain => '1 day');

-- With watermark_by, each key is measured against its own watermark, also when retain comes later.
-- On random sessions, the result is the query's less what has expired.
SELECT windowing.create_stream('s', 'SELECT session(ts, 8) AS during, k, count(*) AS n FROM ev GROUP BY 1, 2',
    every => NULL, watermark_by => '{k}');
SELECT setseed(0.5);
INSERT INTO ev SELECT random() * 400 * (1 + i % 3), nullif(i % 3, 0) FROM generate_series(1, 300) i;
SELECT rows_read FROM windowing.advance('s');
SELECT windowing.alter_stream('s', retain => '150');
INSERT INTO ev SELECT 800 + random() * 100, 1 FROM generate_series(1, 10);
SELECT rows_read FROM windowing.advance('s');
WITH expected AS (
    SELECT during, k, n FROM (SELECT session(ts, 8) AS during, k, count(*) AS n FROM ev GROUP BY 1, 2) q,
         LATERAL (SELECT max(ts) AS watermark FROM ev WHERE ev.k IS NOT DISTINCT FROM q.k) w
    WHERE upper(during) BETWEEN watermark - 150 AND watermark - 1)
SELECT (SELECT count(*) FROM (TABLE s EXCEPT TABLE expected) d) AS extra,
       (SELECT count(*) FROM (TABLE expected EXCEPT TABLE s) d) AS missing,
       (SELECT count(DISTINCT coalesce(k, '')) FROM s) AS keys;

SELECT windowing.drop_stream('s');

-- A cascade counts in upstream's time_unit. With the watermark at 120 s, one minute keeps two windows.
TRUNCATE ev;
INSERT INTO ev SELECT generate_series(0, 120000, 10000);
SELECT windowing.create_stream('s', 'SELECT tumble(ts, 10000) AS during FROM ev GROUP BY 1',
    every => NULL, watermark_delay => '0', time_unit => '1 ms');
SELECT windowing.create_stream('c', 'SELECT tumble(lower(during), 40000), count(*) FROM s GROUP BY 1',
    every => NULL, retain => '1 minute');
SELECT rows_read FROM windowing.advance('s');
SELECT rows_read FROM windowing.advance('c');
SELECT * FROM c ORDER BY 1;

SELECT windowing.drop_stream('c'), windowing.drop_stream('s');
DROP SCHEMA retaining CASCADE;
