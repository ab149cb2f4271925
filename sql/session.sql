-- session: a key's rows, until a pause longer than the gap. Random data is in query_property.sql.
SET datestyle = ISO;
SET intervalstyle = postgres;
SET timezone = 'UTC';
\pset null (null)

CREATE TABLE clicks (visitor text, ts timestamp);
INSERT INTO clicks VALUES
    ('ann', '2024-05-06 10:00'), ('ann', '2024-05-06 10:20'), ('bob', '2024-05-06 10:25'),
    ('ann', '2024-05-06 10:50'), ('ann', '2024-05-06 11:20:00.000001'),
    ('bob', NULL), ('bob', 'infinity'), ('bob', '-infinity');

-- A row exactly one gap after the last joins, and one a microsecond later does not. Rows with no
-- finite time are in their key's NULL window.
SELECT visitor, session(ts, '30 minutes') AS during, count(*)
FROM clicks GROUP BY visitor, during ORDER BY visitor, during;

-- Without a key there is one timeline. The select list, HAVING and ORDER BY may repeat the window.
SELECT upper(session(ts, '30 minutes')) - lower(session(ts, '30 minutes')) AS length, count(*)
FROM clicks GROUP BY session(ts, '30 minutes')
HAVING session(ts, '30 minutes') IS NOT NULL ORDER BY session(ts, '30 minutes');

-- A row that comes last can bridge two sessions.
SELECT session(t, 10), count(*) FROM unnest('{-10, 10, 0}'::int[]) t GROUP BY 1;

-- Each type of time, and domains. A day is 24 hours, whatever the session's zone does.
CREATE DOMAIN moment AS timestamptz;
CREATE DOMAIN tick AS smallint;
SET timezone = 'Europe/Berlin';
SELECT session('2024-03-30 12:00'::moment, '1 day') GROUP BY 1;
SELECT session(d, '1 day'), count(*)
FROM unnest('{2024-03-30, 2024-03-31, 2024-04-02, infinity}'::date[]) d GROUP BY 1 ORDER BY 1;
SET timezone = 'UTC';
SELECT session(32767::tick, 5) GROUP BY 1;
SELECT session(gap => 5, ts => 2147483647) GROUP BY 1;
DROP DOMAIN moment, tick;

-- The end must fit the type, also for a row that joins a session which did fit.
SELECT session(t, 10), count(*)
FROM unnest('{-9223372036854775808, 9223372036854775797}'::bigint[]) t GROUP BY 1 ORDER BY 1;
SELECT session(t, 10) FROM unnest('{9223372036854775797, 9223372036854775798}'::bigint[]) t GROUP BY 1;
SELECT session(t, 9223372036854775807), count(*)
FROM unnest('{-9223372036854775808, -1, 0}'::bigint[]) t GROUP BY 1;
SELECT session(timestamp '4714-11-24 00:00 BC', '1 hour') GROUP BY 1;
SELECT session(timestamp '294276-12-31 23:00', '1 hour') GROUP BY 1;
SELECT session(date '300000-01-01', '1 hour') GROUP BY 1;

-- A bad gap is refused even if there are no rows.
SELECT session(ts, NULL) FROM clicks WHERE false GROUP BY 1;
SELECT session(ts, '0') FROM clicks GROUP BY 1;
SELECT session(ts, '-1 minute') FROM clicks GROUP BY 1;
SELECT session(ts, '1 month') FROM clicks GROUP BY 1;
SELECT session(ts, '2000000000 days') FROM clicks GROUP BY 1;

DROP TABLE clicks;
