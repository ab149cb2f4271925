-- fill_forward and fill_linear. Random data is in query_property.sql.
SET datestyle = ISO;
SET timezone = 'UTC';
\pset null (null)

CREATE TABLE gauge (k text, ts int, v int);
INSERT INTO gauge VALUES
    ('a', 0, NULL), ('a', 1, 10), ('a', 2, NULL), ('a', 4, NULL), ('a', 5, 20), ('a', 6, NULL),
    ('b', 0, NULL), ('b', 1, 7);

-- Nothing is carried from one partition to the next, and the frame plays no part.
SELECT k, ts, v, fill_forward(v) OVER w, fill_forward('v' || v) OVER w AS text,
       fill_forward(v) OVER (PARTITION BY k ORDER BY ts DESC) AS backward,
       fill_linear(v, ts) OVER w, fill_linear(v::numeric, ts) OVER (w ROWS CURRENT ROW) AS exact
FROM gauge WINDOW w AS (PARTITION BY k ORDER BY ts) ORDER BY k, ts;

-- A line goes by elapsed time: this day has 23 hours.
SET timezone = 'Europe/Berlin';
SELECT fill_linear(v, ts) OVER (ORDER BY ts) AS elapsed, fill_linear(v, ts::timestamp) OVER (ORDER BY ts) AS local
FROM (VALUES (timestamptz '2024-03-31 00:00', 0.0), ('2024-03-31 12:00', NULL), ('2024-04-01 00:00', 552)) v (ts, v);
SET timezone = 'UTC';

-- A row with no finite place is neither filled nor a neighbour. Neighbours in one place give the first.
SELECT at, v, fill_linear(v, at) OVER (ORDER BY n)
FROM unnest('{0, NULL, NaN, 1, Infinity, 4, 4, 4}'::float8[], '{0, NULL, 99, NULL, NULL, 8, NULL, 9}'::int[])
     WITH ORDINALITY u (at, v, n);

-- Nothing overflows, and a bigint keeps its digits.
SELECT fill_linear(whole, at) OVER w AS whole, fill_linear(float, at) OVER w AS float
FROM (VALUES (-9223372036854775807, 9223372036854775805, -1.5e308::float8), (0, NULL, NULL),
             (9223372036854775807, 9223372036854775807, 1.5e308)) v (at, whole, float)
WINDOW w AS (ORDER BY at);

SELECT fill_linear(v, k) OVER (ORDER BY k) FROM gauge;
SELECT fill_forward(v) FROM gauge;

DROP TABLE gauge;
