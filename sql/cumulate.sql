-- cumulate: from the start of a tumbling window to each step boundary in it.
SET datestyle = ISO;
SET timezone = 'UTC';
\pset null (null)

-- A row is in the windows that end after it.
SELECT cumulate(timestamptz '2024-05-06 10:07', '6 hours', '1 day');
SELECT t, ARRAY(SELECT cumulate(t, 10, 30)), ARRAY(SELECT cumulate(t, 10, 30, 5)) AS from_5
FROM unnest('{-1, 0, 10, 29, 30}'::int[]) t;

-- So grouping gives a running total that begins again with each size: here, month to date. A NULL
-- or infinite time has one window, the NULL one.
CREATE TABLE sales (day date, amount int);
INSERT INTO sales VALUES ('2024-02-27', 1), ('2024-02-29', 2), ('2024-03-30', 4), (NULL, 8),
                         ('-infinity', 16);
SELECT cumulate(day, '1 day', '1 month') AS during, sum(amount) FROM sales GROUP BY 1 ORDER BY 1;
DROP TABLE sales;

-- Week to date begins on Monday. Year to date may go by quarters.
SELECT cumulate(date '2024-05-11', '1 day', '1 week');
SELECT cumulate(date '2024-08-11', '3 months', '1 year');

-- Refusals. They do not depend on the time.
SELECT cumulate(NULL::int, 7, 30);
SELECT cumulate(1, 30, 10);
SELECT cumulate(1, NULL, 10);
SELECT cumulate(1, 0, 10);
SELECT cumulate(now(), '1 week', '1 month');
SELECT cumulate(now(), '1 month', '60 days');
SELECT cumulate(now(), '5 months', '1 year');
SELECT cumulate(1, 1, 1000001);
SELECT cumulate(now(), '1 second', '1 month');
SELECT cumulate(now(), '1 microsecond', '100000000 years');

-- The last window of a row must fit the type, though the first would.
SELECT cumulate(9223372036854775800, 1, 10);

-- Random arguments agree with trying every start and end that could do.
SELECT setseed(0.3);
CREATE TABLE samples AS
SELECT (random() * 400 - 200)::int AS t, step, step * (1 + (random() * 6)::int) AS size,
       (random() * 100 - 50)::int AS origin
FROM (SELECT 1 + (random() * 9)::int AS step FROM generate_series(1, 5000)) s;

SELECT count(*) AS samples,
       count(*) FILTER (WHERE ARRAY(SELECT cumulate(t, step, size, origin))
                            = ARRAY(SELECT int8range(start, stop)
                                    FROM generate_series(t - size + 1, t) start,
                                         generate_series(start + step, start + size, step) stop
                                    WHERE (start - origin) % size = 0 AND stop > t
                                    ORDER BY stop)) AS agree
FROM samples;
DROP TABLE samples;
