-- count_window: every slide rows of a key, its last size rows. Random data is in query_property.sql.
\pset null (null)

CREATE TABLE ticks (symbol text, t int, label text);
INSERT INTO ticks VALUES ('x', 30, 'a'), ('y', 5, 'b'), ('x', 10, 'c'), ('x', 20, 'd'),
                         ('x', 10, 'e'), ('x', NULL, 'f');

-- Rows are numbered from 0 as they arrive. A query also shows the window that is not full yet.
SELECT symbol, count_window(2) AS during, string_agg(label, '')
FROM ticks GROUP BY symbol, during ORDER BY symbol, during;

-- With a slide, the first windows are short, and every window that has a row is shown.
SELECT count_window(3, 2) AS during, string_agg(label, '')
FROM ticks WHERE symbol = 'x' GROUP BY during ORDER BY during;

-- order_by numbers rows by a time, and ties by arrival. A row without one gets no number.
SELECT count_window(3, order_by => t) AS during, string_agg(label, '')
FROM ticks WHERE symbol = 'x' GROUP BY during ORDER BY during;

-- It may be of any type of time.
CREATE DOMAIN tick AS smallint;
SELECT count_window(3, 3, t::tick) AS during, string_agg(label, '') FROM ticks GROUP BY 1 ORDER BY 1;
SELECT count_window(3, 3, date '2024-01-01' + t) AS during, string_agg(label, '')
FROM ticks GROUP BY 1 ORDER BY 1;
SELECT count_window(3, 3, to_timestamp(coalesce(t, 'infinity'::float8))) AS during,
       string_agg(label, '')
FROM ticks GROUP BY 1 ORDER BY 1;
SELECT count_window(2, 2, t), array_agg(t)
FROM unnest('{9223372036854775807, 0, -9223372036854775808, 9223372036854775807}'::bigint[]) t
GROUP BY 1 ORDER BY 1;
DROP DOMAIN tick;

-- A sorted subquery sets the arrival order, by any type.
SELECT count_window(4) AS during, string_agg(label, '')
FROM (SELECT * FROM ticks ORDER BY label DESC) sorted GROUP BY during ORDER BY during;

-- Parallel workers would shuffle the rows, so there are none.
BEGIN;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
EXPLAIN (COSTS OFF) SELECT count_window(2), count(*) FROM ticks GROUP BY 1;
COMMIT;

-- A condition on the window does not renumber the rows.
SELECT count_window(2), string_agg(label, '') FROM ticks GROUP BY 1 HAVING lower(count_window(2)) = 2;

SELECT count_window(9223372036854775807), count(*) FROM ticks GROUP BY 1;

-- Refusals.
SELECT count_window(NULL) FROM ticks GROUP BY 1;
SELECT count_window(0) FROM ticks GROUP BY 1;
SELECT count_window(2, -1) FROM ticks GROUP BY 1;
SELECT count_window(2, 3) FROM ticks GROUP BY 1;
SELECT count_window(1000001, 1) FROM ticks GROUP BY 1;
SELECT count_window(9223372036854775807, 9223372036854775806) FROM ticks GROUP BY 1;
SELECT count_window(2, order_by => label) FROM ticks GROUP BY 1;
SELECT count_window(t) FROM ticks GROUP BY 1;
SELECT count_window(2) FROM ticks;

DROP TABLE ticks;

-- Windows of thousands of rows, whose starts and ends do not coincide.
SELECT count_window(2500, 1500, order_by => t) AS during, count(*), min(t), max(t), count(DISTINCT t) AS kinds
FROM generate_series(4999, 0, -1) t GROUP BY during ORDER BY 1;
