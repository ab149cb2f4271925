-- tumble: windows of one size, back to back. Months and zones are in calendar.sql.
SET datestyle = ISO;
SET timezone = 'UTC';
\pset null (null)

-- A window includes its start and not its end. Division rounds down, also before the origin.
SELECT t, tumble(t, 100), tumble(t, 100, origin => 30) AS from_30
FROM unnest('{-101, -100, -1, 0, 29, 30, 100}'::int[]) t;

SELECT t, tumble(t, '1 hour')
FROM unnest('{1969-12-31 23:59:59.999999, 1999-12-31 23:30, 2024-05-06 10:00}'::timestamptz[]) t;

-- The origin is 1970-01-01 unless one is given, which may be after the time.
SELECT tumble(timestamp '1970-01-12', '5 days'),
       tumble(timestamp '2024-05-06 10:00', '1 day', origin => '2030-01-01 06:00');

-- The session's zone changes only how a result is shown.
SET timezone = 'Asia/Kolkata';
SELECT tumble(timestamptz '2024-05-06 10:00', '1 day'), tumble(date '2024-05-06', '1 day');
SET timezone = 'UTC';

-- Each type of time finds its own overload, and so do domains and parameters.
CREATE DOMAIN moment AS timestamp;
CREATE DOMAIN tick AS int;
SELECT pg_typeof(tumble(now(), INTERVAL '1' HOUR)) AS timestamptz,
       pg_typeof(tumble(localtimestamp, '1 hour')) AS timestamp,
       pg_typeof(tumble(current_date, '2 days')) AS date,
       tumble(7::smallint, 5::smallint) AS smallint, tumble(7::bigint, '5') AS bigint;
SELECT tumble(moment '2024-05-06 10:20', '1 hour'), tumble(tick '7', tick '5');
DROP DOMAIN moment, tick;

PREPARE by_size AS SELECT tumble(timestamp '2024-05-06 10:20', $1);
EXECUTE by_size('1 hour');
EXECUTE by_size('15 minutes');
DEALLOCATE by_size;

-- A NULL or infinite time has the NULL window.
SELECT tumble(NULL::int, 5), tumble(timestamptz 'infinity', '1 day'),
       tumble(timestamp '-infinity', '1 day'), tumble(date 'infinity', '1 day');

-- Sizes and origins may change from row to row, and from one turn of a loop to the next.
SELECT size, origin, tumble(17, size, origin)
FROM (VALUES (5, NULL), (10, NULL), (10, 3), (5, NULL), (5, 0)) v (size, origin);

DO $$
BEGIN
    FOR size IN 4..6 LOOP
        RAISE NOTICE '%', tumble(17, size);
    END LOOP;
END $$;

-- Bad sizes are refused, even if there is no time.
SELECT tumble(NULL::timestamptz, NULL);
SELECT tumble(1, NULL);
SELECT tumble(1, 0);
SELECT tumble(now(), '-1 hour');
SELECT tumble(now(), '-1 month');
SELECT tumble(now(), '1 month 1 day');
SELECT tumble(now(), '2000000000 days');
SELECT tumble(now(), '1 hour', origin => 'infinity');

-- Before PostgreSQL 17, an infinite interval cannot even be written.
DO $$
BEGIN
    PERFORM tumble(now(), 'infinity'::text::interval);
EXCEPTION WHEN invalid_parameter_value OR invalid_datetime_format THEN
    RAISE NOTICE 'refused';
END $$;

-- Windows reach the limits of the type, and no further.
SELECT tumble(9223372036854775806, 1), tumble(-9223372036854775808, 2);
SELECT tumble(5, 9223372036854775807), tumble(-5, 9223372036854775807, -9223372036854775808);
SELECT tumble(timestamp '4714-11-24 00:30 BC', '1 hour'), tumble(date '294276-12-30', '1 day');
SELECT tumble(9223372036854775807, 1);
SELECT tumble(-9223372036854775808, 10);
SELECT tumble(date '294276-12-31', '1 day');
SELECT tumble(timestamp '4714-11-24 BC', '1000 days');

-- tumble_start and tumble_end give the bounds of a group's window.
CREATE TABLE orders (ts timestamptz, amount int);
INSERT INTO orders VALUES ('2024-05-06 10:05', 1), ('2024-05-06 10:55', 2), ('2024-05-06 12:00', 4),
                          (NULL, 8), ('infinity', 16);

SELECT TUMBLE_START(ts, INTERVAL '1' HOUR), TUMBLE_END(ts, INTERVAL '1' HOUR), SUM(amount)
FROM orders GROUP BY TUMBLE(ts, INTERVAL '1' HOUR) ORDER BY 1;

-- They take all of tumble's arguments, by position. Like other aggregates, they skip NULLs.
SELECT tumble_start(ts, '1 day', 'Asia/Tokyo'), tumble_end(ts, '1 day', NULL, '2000-01-01 06:00'),
       tumble_start(ts::date, '1 month') AS month, tumble_end(amount, 100, 50) AS amount
FROM orders;

SELECT tumble_start(ts, '1 hour') FROM orders;
SELECT tumble_start(ts, '0') FROM orders;

-- Partial results combine, and are checked then too.
SELECT windowing.tumble_bounds_combine(int8range(0, 10), int8range(0, 10));
SELECT windowing.tumble_bounds_combine(int8range(0, 10), int8range(10, 20));

BEGIN;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
SET LOCAL max_parallel_workers_per_gather = 1;
EXPLAIN (COSTS OFF) SELECT tumble_end(ts, '1 day') FROM orders;
SELECT tumble_end(ts, '1 day') FROM orders;
COMMIT;

-- A state that no aggregate would make does no harm.
SELECT windowing.tumble_start_final(int8range 'empty'), windowing.tumble_end_final(tsrange '(,)');
SELECT windowing.tumble_bounds_step(int8range 'empty', 1, 10);

-- tumble_series has every window that overlaps a span, so a join shows the empty ones.
SELECT lower(during), sum(amount)
FROM tumble_series(timestamptz '2024-05-06 10:30', '2024-05-06 13:00', '1 hour') during
     LEFT JOIN orders ON tumble(ts, '1 hour') = during
GROUP BY during ORDER BY during;
DROP TABLE orders;

SELECT start, stop, ARRAY(SELECT tumble_series(start, stop, 10, origin => 5))
FROM (VALUES (0, 15), (0, 16), (7, 7), (9, 7), (NULL, 7)) v (start, stop);
SELECT tumble_series(date '2024-01-31', date '2024-03-01', '1 month');

-- Its rows are made as they are read.
SELECT tumble_series(0, 9223372036854775807, 1) LIMIT 2;

SELECT tumble_series(now(), 'infinity', '1 day');
SELECT tumble_series(NULL, 5, 0);

-- Random times, sizes and origins agree with exact arithmetic and with date_bin.
SELECT setseed(0.1);
CREATE TABLE samples AS
SELECT ((random() - 0.5) * 10 ^ (random() * 18))::bigint AS t,
       (10 ^ (random() * 18))::bigint AS size,
       ((random() - 0.5) * 1.8e19)::bigint AS origin,
       timestamptz '1985-01-01' + (random() - 0.5) * interval '40000 days' AS ts,
       ceil(random() * 3000) * interval '61 seconds' AS span
FROM generate_series(1, 20000);

SELECT count(*) AS samples,
       count(*) FILTER (WHERE tumble(t, size, origin) = int8range(start, start + size)) AS integers,
       count(*) FILTER (WHERE tumble(ts, span, origin => '1900-01-01')
                              = tstzrange(bin, bin + span)) AS timestamps,
       count(*) FILTER (WHERE ROW(tumble(ts, span, origin => '1900-01-01'))::record
                              *= ROW(tstzrange(bin, bin + span))::record) AS same_bytes
FROM samples,
     CAST(t - ((t::numeric - origin) % size + size) % size AS bigint) start,
     date_bin(span, ts, '1900-01-01') bin;
DROP TABLE samples;
