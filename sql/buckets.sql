-- A report that groups by date_trunc() or the like becomes a stream as it stands.
SET timezone = 'Europe/Oslo';
SET datestyle = 'ISO';
SET client_min_messages = warning;
CREATE SCHEMA buckets;
SET search_path = buckets, public;

CREATE TABLE sales (ts timestamptz, shop text, cents int);
CREATE INDEX ON sales (ts);
INSERT INTO sales VALUES ('2024-03-30 23:30', 'a', 1), ('2024-03-31 00:30', 'a', 2),
    ('2024-03-31 23:30', 'a', 4), ('2024-04-01 08:00', 'b', 8);

SELECT windowing.create_stream('daily', $$
    SELECT date_trunc('day', ts) AS day, shop, sum(cents) AS cents
    FROM sales GROUP BY 1, 2 ORDER BY 1 DESC, sum(cents)
$$, every => NULL, ledger => true, purge_after => NULL);
SELECT windowing.create_stream('monthly', $$
    SELECT date_trunc('month', day)::date AS month, sum(cents) AS cents FROM daily GROUP BY 1
$$, every => NULL);
SELECT indexdef FROM pg_indexes WHERE tablename = 'daily' ORDER BY 1;

-- The days stay those of the creator's zone.
SET timezone = 'UTC';
SELECT rows_read FROM windowing.advance('daily');
SELECT rows_read FROM windowing.advance('monthly');
SELECT * FROM daily_live ORDER BY 1;
SELECT * FROM monthly_live ORDER BY 1;
SET timezone = 'Europe/Oslo';

UPDATE sales SET ts = '2024-03-30 12:00' WHERE cents = 2;
SELECT rows_read FROM windowing.advance('daily');
SELECT entry_sign, day, cents FROM daily_ledger ORDER BY day, entry_id;

DELETE FROM daily WHERE day = '2024-03-31';
SELECT problem, expected FROM windowing.verify('daily');
SELECT windows_added FROM windowing.repair('daily', '2024-03-31 12:00', '2024-03-31 13:00');
SELECT count(*) FROM windowing.verify('daily');

-- A new query may add a column, whatever the zone of who gives it. It cannot change the window.
SET timezone = 'Asia/Tokyo';
SELECT windowing.alter_stream('daily', query => $$
    SELECT date_trunc('day', ts) AS day, shop, sum(cents) AS cents, count(*) AS n FROM sales GROUP BY 1, 2 $$);
SET timezone = 'Europe/Oslo';
SELECT * FROM daily_live ORDER BY 1;
\set VERBOSITY terse
SELECT windowing.alter_stream('daily', query => $$
    SELECT date_trunc('day', ts, 'UTC') AS day, shop, sum(cents) AS cents, count(*) AS n FROM sales GROUP BY 1, 2 $$);
\set VERBOSITY default

-- retain goes by the window's end.
SELECT windowing.alter_stream('daily', retain => '12 hours');
SELECT rows_read FROM windowing.advance('daily');
SELECT rows_read FROM windowing.advance('monthly');
SELECT * FROM daily ORDER BY 1;
SELECT * FROM monthly ORDER BY 1;
SELECT windowing.forget('daily', '{"shop": "a"}');
SELECT * FROM daily_live ORDER BY 1;

-- The table that the report has filled so far can be adopted, if it has the same days.
CREATE TABLE summary AS SELECT date '2024-01-01' AS day, 100::bigint AS n;
SELECT windowing.create_stream('summary', $$ SELECT date(ts) AS day, count(*) AS n FROM sales GROUP BY 1 $$,
    adopt => true, since => '2024-03-31', every => NULL);
SELECT rows_read FROM windowing.advance('summary');
SELECT * FROM summary_live ORDER BY 1;
CREATE TABLE in_utc AS SELECT timestamptz '2024-01-01 00:00+00' AS day, 100::bigint AS n;
SELECT windowing.create_stream('in_utc', $$ SELECT date_trunc('day', ts) AS day, count(*) AS n FROM sales GROUP BY 1 $$,
    adopt => true, since => '2024-03-31');

-- Weeks do not nest in months.
SELECT windowing.create_stream('weekly', $$ SELECT date_trunc('week', ts)::date AS week, count(*) FROM sales GROUP BY 1 $$);
SELECT windowing.create_stream('uneven', $$ SELECT date_trunc('month', week), sum(count) FROM weekly GROUP BY 1 $$);

-- Ways of writing it. Each gives the result's columns, and how many rows differ from the query's.
CREATE TABLE ev AS
    SELECT ts, ts::timestamp AS local, ts::date AS day, i AS number, i % 2 AS k
    FROM generate_series(0, 400) AS i,
         LATERAL (SELECT timestamptz '2023-10-28 22:00' + i * i * interval '3 minutes') AS t (ts);
CREATE FUNCTION try(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    columns text;
    wrong bigint;
BEGIN
    EXECUTE 'CREATE TABLE wanted AS ' || query;
    PERFORM windowing.create_stream('s', query, every => NULL), windowing.advance('s'::text::regclass);
    SELECT string_agg(quote_ident(attname), ', ') INTO columns
    FROM pg_attribute WHERE attrelid = 'wanted'::text::regclass AND attnum > 0;
    EXECUTE format('SELECT count(*) FROM ((TABLE wanted EXCEPT ALL SELECT %1$s FROM s_live) UNION ALL
                    (SELECT %1$s FROM s_live EXCEPT ALL TABLE wanted)) AS d', columns) INTO wrong;
    wrong := wrong + (SELECT count(*) FROM windowing.verify('s'::text::regclass));
    SELECT string_agg(attname || ' ' || typname, ', ' ORDER BY attnum) INTO columns
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = 's'::text::regclass AND attnum > 0;
    RAISE EXCEPTION '%: %', columns, wrong;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END
$$;
CREATE FUNCTION try_item(item text) RETURNS text
    RETURN try(format('SELECT %s AS b, count(*) AS n FROM ev GROUP BY 1 ORDER BY 1', item));

SELECT unit, try_item(format('date_trunc(%L, ts)', unit))
FROM unnest('{ms, second, MINUTE, hours, day, week, month, quarter, year, decade, century, millennium}'::text[]) AS unit;

SELECT item, try_item(item) FROM unnest(ARRAY[
    $$date_trunc('week', local)$$, $$date_trunc('month', day)$$, $$date_trunc('month', day)::date$$,
    $$date_trunc('week', ts::date)$$, $$date_trunc('day', ts, 'Asia/Kolkata')$$,
    $$date_trunc('month', ts, 'EST')$$, $$date_trunc('hour', ts, '+05:45')$$,
    $$local::date$$, $$day::date$$, $$CAST(ts AS date)$$, $$ts::date::timestamptz$$,
    $$(ts AT TIME ZONE 'Asia/Tokyo')::date$$, $$date_trunc('month', ts)::date$$,
    $$date_trunc('day', ts, 'Asia/Tokyo')::date$$, $$date_trunc('hour', ts)::date$$,
    $$date_trunc('hour', ts)::timestamp$$, $$date_trunc('hour', ts) AT TIME ZONE 'UTC'$$,
    $$date_trunc('hour', ts AT TIME ZONE 'Europe/Paris') AT TIME ZONE 'Europe/Paris'$$,
    $$date_trunc('day', ts AT TIME ZONE 'Asia/Tokyo') AT TIME ZONE 'UTC'$$,
    $$date_trunc('day', local AT TIME ZONE 'UTC' AT TIME ZONE 'America/Lima')::date$$,
    $$date_bin('7 hours', ts, TIMESTAMP '2024-01-01 03:00')$$, $$date_bin('90 min', local, '2030-01-01')$$,
    $$lower(tumble(ts, '1 month', 'Europe/Oslo'))::date$$, $$lower(tumble(number, 7))$$,
    $$to_char(date_trunc('month', ts), 'YYYY-MM')$$, $$to_char(date_trunc('week', ts), 'IYYY-"W"IW')$$,
    $$extract(epoch FROM date_trunc('hour', ts))::bigint * 1000$$,
    $$date_trunc('month', ts) + interval '1 month'$$, $$ts::date::text$$,
    $$date_trunc('day', ts) AT TIME ZONE 'America/New_York'$$,
    $$to_char(ts, 'YYYY-MM')$$, $$to_char(local, 'DD Mon YYYY')$$, $$to_char(day, 'YYYY "Q"Q')$$,
    $$to_char(ts, 'IYYY-IW')$$, $$to_char(ts, 'YYYY-MM-DD HH24:00')$$, $$to_char(ts, 'YYYY "MM" Dy')$$,
    $$to_char(ts AT TIME ZONE 'Asia/Tokyo', 'YYYYMMDD')$$]) AS item;

SELECT try(query) FROM unnest(ARRAY[
    $$SELECT date_trunc('month', ts)::date AS m, count(*) FROM ev GROUP BY date_trunc('month', ts)$$,
    $$SELECT to_char(date_trunc('month', ts), 'Mon') AS m, count(*) FROM ev GROUP BY date_trunc('month', ts)$$,
    $$SELECT ts::date AS d, date_trunc('hour', ts) AS h, k, max(number) FROM ev GROUP BY 1, 2, 3$$,
    $$SELECT ts::date AS d, extract(hour FROM ts) AS h, extract(dow FROM ts::date) AS w, count(*) FROM ev GROUP BY 1, 2, 3$$,
    $$SELECT ts::date AS d, min(ts::date), count(*) FROM ev GROUP BY 1 HAVING ts::date > '2024-01-01'$$,
    $$SELECT d, count(*) FROM (SELECT date_trunc('day', ts) AS d FROM ev ORDER BY k) AS x GROUP BY d$$,
    $$WITH a AS (SELECT date_trunc('week', ts) AS w, k FROM ev), b AS (SELECT w::date AS d, k FROM a)
      SELECT d, k, count(*) FROM b GROUP BY d, k$$,
    $$SELECT d, count(*) FROM ev, LATERAL (SELECT ts::date AS d) AS x GROUP BY d$$,
    $$SELECT date_trunc('day', t) AS d, count(*) FROM (SELECT ts FROM ev UNION ALL SELECT local FROM ev) AS x (t) GROUP BY d$$,
    $$SELECT lower(tumble(ts, '1 week')) AS w, local::date AS d, count(*) FROM ev GROUP BY 1, 2$$,
    $$SELECT ts::date AS d, to_char(local, 'YYYY') AS y, count(*) FROM ev GROUP BY 1, 2$$,
    $$SELECT tumble(ts, '1 week') AS w, ts::date AS d, count(*) FROM ev GROUP BY 1, 2$$]) AS query;

-- These are no windows: they put different days together, or leave it open which time is meant.
SELECT item, try_item(item) FROM unnest(ARRAY[
    $$to_char(date_trunc('month', ts), 'Mon')$$, $$to_char(date_trunc('hour', ts), 'YYYY-MM-DD HH24')$$,
    $$extract(dow FROM date_trunc('day', ts))$$, $$date_trunc((ARRAY['day', 'week'])[k + 1], ts)$$,
    $$to_char(ts, 'MM-DD')$$, $$to_char(ts - local, 'YYYY')$$]) AS item;
\set VERBOSITY default
SELECT windowing.create_stream('s', $$ SELECT date_bin('15 min', ts, 'epoch')::timestamp FROM ev GROUP BY 1 $$);
CREATE VIEW "Daily" AS SELECT ts::date, count(*) FROM ev GROUP BY 1;
SELECT windowing.create_stream('s', $$ SELECT * FROM "Daily" $$);
SELECT try(pg_get_viewdef('"Daily"'));
SELECT windowing.create_stream('s', $$ WITH d AS (SELECT ts::date, count(*) FROM ev GROUP BY 1) TABLE d $$);
SELECT windowing.create_stream('s', $$ SELECT ts::date AS a, local::date AS b FROM ev GROUP BY 1, 2 $$);
SELECT windowing.create_stream('s', $$ SELECT date_bin('1 month', ts, '2024-01-01') FROM ev GROUP BY 1 $$);
\set VERBOSITY sqlstate
SELECT windowing.create_stream('s', $$ SELECT date_trunc('fortnight', ts) FROM ev GROUP BY 1 $$);
\set VERBOSITY default

-- time_bucket() counts only if it is TimescaleDB's. Another extension stands in for that here.
BEGIN;
CREATE FUNCTION time_bucket(size interval, ts timestamp) RETURNS timestamp IMMUTABLE STRICT
    RETURN CASE size WHEN '3 months' THEN date_trunc('quarter', ts) ELSE date_bin(size, ts, '2000-01-03') END;
CREATE FUNCTION time_bucket(size interval, ts timestamptz) RETURNS timestamptz IMMUTABLE STRICT
    RETURN time_bucket(size, ts AT TIME ZONE 'UTC') AT TIME ZONE 'UTC';
CREATE FUNCTION time_bucket(size interval, ts date) RETURNS date IMMUTABLE STRICT
    RETURN time_bucket(size, ts::timestamp);
CREATE FUNCTION time_bucket(size interval, ts timestamp, "offset" interval) RETURNS timestamp IMMUTABLE STRICT
    RETURN time_bucket(size, ts - "offset") + "offset";
CREATE FUNCTION time_bucket(size int, ts int) RETURNS int IMMUTABLE STRICT RETURN ts / size * size;
SELECT try_item($$time_bucket('5 days', ts)$$);
ALTER EXTENSION plpgsql ADD FUNCTION time_bucket(interval, timestamp);
ALTER EXTENSION plpgsql ADD FUNCTION time_bucket(interval, timestamptz);
ALTER EXTENSION plpgsql ADD FUNCTION time_bucket(interval, date);
ALTER EXTENSION plpgsql ADD FUNCTION time_bucket(interval, timestamp, interval);
ALTER EXTENSION plpgsql ADD FUNCTION time_bucket(int, int);
UPDATE pg_extension SET extname = 'timescaledb' WHERE extname = 'plpgsql';
SELECT item, try_item(item) FROM unnest(ARRAY[
    $$time_bucket('5 days', ts)$$, $$time_bucket('3 months', ts)$$, $$time_bucket('7 hours', local)$$,
    $$time_bucket('5 days', day)$$, $$time_bucket('1 day', local, "offset" => '6 hours')$$,
    $$time_bucket(7, number)$$]) AS item;
ROLLBACK;

-- A local time is compared with the clock in its zone: it is neither in the future, nor long past.
CREATE TABLE recent AS
    SELECT now() - i * interval '2 hours' AS ts, 'Pacific/Kiritimati' AS zone FROM generate_series(0, 1) AS i;
CREATE FUNCTION closes(local_time text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    emitted bigint;
BEGIN
    PERFORM windowing.create_stream('s', format($q$
        SELECT tumble(t, '1 hour'), count(*) FROM (SELECT %s AS t FROM recent) AS r GROUP BY 1 $q$, local_time));
    emitted := (windowing.advance('s'::text::regclass)).windows_emitted;
    PERFORM windowing.drop_stream('s');
    RETURN emitted;
END
$$;
SELECT closes($$ts AT TIME ZONE 'Asia/Tokyo'$$), closes($$ts AT TIME ZONE interval '11:00'$$),
       closes($$ts AT TIME ZONE zone$$);
INSERT INTO recent VALUES (now() + interval '3 hours');
SELECT closes($$ts AT TIME ZONE 'Pacific/Honolulu'$$);

DROP SCHEMA buckets CASCADE;
