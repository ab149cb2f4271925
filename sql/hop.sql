-- hop: windows of one size, with one starting every slide. Months and zones are in calendar.sql.
SET datestyle = ISO;
SET timezone = 'UTC';
\pset null (null)

-- A row is in every window that contains its time.
SELECT hop(timestamptz '2024-05-06 10:07', '5 minutes', '15 minutes');
SELECT * FROM hop(date '2024-05-06', '1 day', '2 days');

-- The size need not be a multiple of the slide. Then some rows are in one window more than others.
SELECT t, ARRAY(SELECT hop(t, 15, 20)), ARRAY(SELECT hop(t, 15, 20, origin => 2)) AS from_2
FROM unnest('{-1, 0, 4, 5, 15, 20}'::int[]) t;

-- With a slide as long as the size, it is tumble.
SELECT hop(17, 10, 10), tumble(17, 10);

-- A NULL or infinite time has one window, the NULL one.
CREATE TABLE readings (ts timestamp, value int);
INSERT INTO readings VALUES ('2024-05-06 10:10', 1), ('2024-05-06 11:10', 2),
                            ('2024-05-06 15:00', 4), (NULL, 8), ('infinity', 16);

SELECT hop(ts, '1 hour', '2 hours') AS during, sum(value) FROM readings GROUP BY 1 ORDER BY 1;
SELECT value, count(*) AS windows, count(during) AS not_null
FROM readings, hop(ts, '1 hour', '2 hours') during GROUP BY value ORDER BY value;
DROP TABLE readings;

-- Beside a longer set, it ends after that one row.
SELECT hop(NULL::int, 1, 2), generate_series(1, 2);

-- A set that is left unfinished does not run on into the next row's.
SELECT t, (SELECT hop(t, 10, 30) LIMIT 1) FROM generate_series(0, 200, 100) t;

-- Refusals. They do not depend on the time.
SELECT hop(NULL::timestamptz, '1 hour', '5 minutes');
SELECT hop(1, NULL, 10);
SELECT hop(1, 5, NULL);
SELECT hop(1, 0, 10);
SELECT hop(1, 5, -10);
SELECT hop(1, 2, 2000001);
SELECT count(*) FROM (SELECT hop(1, 2, 2000000)) w;

-- Every window of a row must fit the type.
SELECT hop(9223372036854775804, 1, 3);
SELECT hop(9223372036854775805, 1, 3);
SELECT hop(-9223372036854775806, 1, 3);
SELECT hop(-9223372036854775807, 1, 3);

-- Random arguments agree with trying every start that could do.
SELECT setseed(0.2);
CREATE TABLE samples AS
SELECT (random() * 400 - 200)::int AS t, slide, slide + (random() * 40)::int AS size,
       (random() * 100 - 50)::int AS origin
FROM (SELECT 1 + (random() * 12)::int AS slide FROM generate_series(1, 5000)) s;

SELECT count(*) AS samples,
       count(*) FILTER (WHERE ARRAY(SELECT hop(t, slide, size, origin))
                            = ARRAY(SELECT int8range(start, start + size)
                                    FROM generate_series(t - size + 1, t) start
                                    WHERE (start - origin) % slide = 0 ORDER BY start)) AS agree
FROM samples;
DROP TABLE samples;
