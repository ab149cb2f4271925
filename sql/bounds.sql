-- hop_start, hop_end, session_start and session_end; and times that must be converted first.
SET datestyle = ISO;
SET timezone = 'UTC';
SET client_min_messages = warning;
\pset null (null)

CREATE TABLE bids (ts timestamptz, n int, epoch float8, exact numeric, written text);
INSERT INTO bids (ts, n) VALUES
    ('2024-05-06 10:01', 1), ('2024-05-06 10:04', 4), ('2024-05-06 10:30', 30), (NULL, NULL);

SELECT SESSION_START(ts, INTERVAL '5' MINUTE), SESSION_END(ts, INTERVAL '5' MINUTE), count(*)
FROM bids GROUP BY SESSION(ts, INTERVAL '5' MINUTE) ORDER BY 1;
SELECT HOP_START(ts, INTERVAL '30' MINUTE, INTERVAL '1' HOUR), count(*)
FROM bids GROUP BY HOP(ts, INTERVAL '30' MINUTE, INTERVAL '1' HOUR)
HAVING HOP_END(ts, INTERVAL '30' MINUTE, INTERVAL '1' HOUR) > '2024-05-06 10:30' ORDER BY 1;

-- They are lower() and upper() of the window, for every type and argument.
SELECT hop_start(ts, '1 day', '2 days', 'Asia/Tokyo'), hop_end(ts, '1 day', '2 days', 'Asia/Tokyo', NULL)
FROM bids WHERE n = 1 GROUP BY hop(ts, '1 day', '2 days', time_zone => 'Asia/Tokyo') ORDER BY 1;
SELECT session_start(ts::date, '1 day'), session_end(ts::date, '1 day')
FROM bids GROUP BY session(ts::date, '1 day') ORDER BY 1;
SELECT session(n, n * 3, 50, n = 4), session_start(n, n * 3, 50, n = 4), session_end(n, n * 3, 50, n = 4)
FROM bids GROUP BY 1 ORDER BY 1;
SELECT session_end(n, (SELECT 5)) FROM bids GROUP BY session(n, (SELECT 5)) ORDER BY 1;
SET windowing.enable_node = off;
SELECT hop(n, 5, 10, 1), hop_start(n, 5, 10, 1), hop_end(n, 5, 10, 1) FROM bids GROUP BY 1 ORDER BY 1;
RESET windowing.enable_node;

-- Without that very window they have no value.
SELECT session_start(n, 6) FROM bids GROUP BY session(n, 5);
\set VERBOSITY terse
SELECT session_end(n, 5) FROM bids GROUP BY session(n, 5, 10);
SELECT session_start(n, 5) FILTER (WHERE n > 1) FROM bids GROUP BY session(n, 5);
SELECT hop_start(n, 5, 10) FROM bids GROUP BY cumulate(n, 5, 10);
SELECT hop_end(n, 5, 10) FROM bids;
SELECT hop_end(n, 5, 10) FROM bids GROUP BY ROLLUP (hop(n, 5, 10));
SELECT session_start(n, 5) OVER () FROM bids;
SELECT windowing.create_stream('s', 'SELECT hop_start(n, 5, 15) FROM bids GROUP BY hop(n, 5, 10)');
\set VERBOSITY default

-- In streams, with corrections. A cascade may be timed by one.
DELETE FROM bids WHERE n IS NULL;
SELECT windowing.create_stream('hops', $$
    SELECT hop_start(n, 5, 10), hop_end(n, 5, 10), count(*) FROM bids GROUP BY hop(n, 5, 10)
$$, every => NULL);
SELECT windowing.create_stream('visits', $$
    SELECT session_start(n, 5), session_end(n, 5), count(*) FROM bids GROUP BY session(n, 5)
$$, every => NULL);
SELECT windowing.create_stream('visitors', $$
    SELECT tumble(session_start, 20) AS during, sum(count) FROM visits GROUP BY 1
$$, every => NULL);
SELECT h.rows_read, v.rows_read FROM windowing.advance('hops') h, windowing.advance('visits') v;
UPDATE bids SET n = 7 WHERE n = 4;
SELECT h.rows_late, v.rows_late FROM windowing.advance('hops') h, windowing.advance('visits') v;
TABLE hops_live ORDER BY 1;
TABLE visits_live ORDER BY 1;
SELECT rows_late FROM windowing.advance('visitors');
TABLE visitors;
SELECT windowing.drop_stream(name) FROM unnest('{hops, visitors, visits}'::text[]) name;

-- A float, a numeric or a text is refused with its conversion, even if there are no rows.
SELECT tumble(epoch, '1 hour'), count(*) FROM bids WHERE false GROUP BY 1;
SELECT tumble(exact, 60) FROM bids;
SELECT tumble(written, '1 day', time_zone => 'UTC') FROM bids;
SELECT windowing.create_stream('s', $$
    SELECT TUMBLE_START(epoch, INTERVAL '1' HOUR) FROM bids GROUP BY TUMBLE(epoch, INTERVAL '1' HOUR) $$);

-- So it is in every window. This lists the calls that are not: there, a text is taken for a unit.
CREATE FUNCTION is_refused(call text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT %s FROM bids', call);
    RETURN false;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE = '42804' AND SQLERRM LIKE '% cannot be used as a time';
END $$;
SELECT call
FROM unnest('{epoch, epoch::real, exact, written, written::varchar, written::char(9)}'::text[]) ts,
     unnest(ARRAY['60', '0.5', '''1 hour''', 'interval ''1 hour''']) size,
     unnest(ARRAY['tumble(%s, %s)', 'tumble(%s, %s, ''UTC'')', 'hop(%s, %s, %2$s)', 'cumulate(%s, %s, %2$s)',
                  'session(%s, %s, ends_when => n = 1)', 'session_of(%s, %s) OVER ()', 'slidingwindow(%s, %s)',
                  'state_window(%s, %s)', 'custom_window(%s, int8range(0, 1))', 'tumble_end(%s, %s)',
                  'hop_start(%s, %s, %2$s)', 'session_end(%s, %s)', 'session_agg(%s, %s)',
                  'tumble_fill(%s, %s, %2$s)']) form,
     format(form, ts, size) call
WHERE NOT is_refused(call) ORDER BY call COLLATE "C";

-- Integers and bare literals still find their own functions.
SELECT tumble(7::smallint, 5), tumble('7', 5), tumble('2024-05-06 10:01', interval '1 hour');
SELECT tumble('2024-05-06 10:01', '1 day', time_zone => 'UTC');

DROP FUNCTION is_refused;
DROP TABLE bids;
