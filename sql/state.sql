-- state_window: a run of a key's rows with equal state values. Random data is in query_property.sql.
SET datestyle = ISO;
SET timezone = 'UTC';
\pset null (null)

CREATE TABLE reports (device text, t int, status text, load int);
INSERT INTO reports VALUES ('a', 0, 'up', 1), ('a', 10, 'up', 9), ('a', 20, 'down', 9),
                           ('a', 30, NULL, 1), ('a', 40, NULL, 1), ('a', 50, 'up', 1),
                           ('b', 5, 'down', 1), ('b', NULL, 'up', 1);

-- A run ends where the next begins, and the last has no end. NULL is a state like any other. A
-- state in GROUP BY is not a key.
CREATE VIEW runs AS
SELECT device, state_window(t, status) AS during, status, count(*)
FROM reports GROUP BY device, during, status;
SELECT * FROM runs ORDER BY device, during;

-- There may be several states, and they need not be in GROUP BY.
SELECT state_window(t, status, load > 5) AS during, count(*)
FROM reports WHERE device = 'a' GROUP BY during ORDER BY during;
SELECT state_window(t, 1) AS during, count(*) FROM reports GROUP BY during ORDER BY during;

-- A condition on a state filters windows. In WHERE it filters rows, and the runs of "up" join.
SELECT * FROM runs WHERE status = 'up' AND device = 'a' ORDER BY during;
SELECT state_window(t, status) AS during FROM reports
GROUP BY device, during, status HAVING status = 'up' AND device = 'a' ORDER BY during;
SELECT state_window(t, status) AS during FROM reports
WHERE status = 'up' AND device = 'a' GROUP BY during;

-- The condition on the key is still applied to the rows.
EXPLAIN (COSTS OFF) SELECT * FROM runs WHERE status = 'up' AND device = 'a';

-- The same holds through a join's merged column, and for a column that depends on a state.
CREATE TABLE statuses (status text PRIMARY KEY, is_good boolean);
INSERT INTO statuses VALUES ('up', true), ('down', false);
SELECT state_window(t, status) AS during FROM reports FULL JOIN statuses USING (status)
WHERE device = 'a' GROUP BY during, status HAVING status = 'up' ORDER BY during;
SELECT state_window(t, s.status) AS during, s.is_good FROM reports JOIN statuses s USING (status)
WHERE device = 'a' GROUP BY during, s.status HAVING s.is_good ORDER BY during;

-- Put in GROUP BY, that column is a key, with a timeline for each of its values.
SELECT state_window(t, s.status) AS during, s.is_good FROM reports JOIN statuses s USING (status)
WHERE device = 'a' GROUP BY during, s.status, s.is_good ORDER BY during;

-- A state may hold a subquery.
SELECT * FROM (SELECT state_window(t, load > (SELECT 5)) AS during, load > (SELECT 5) AS busy
               FROM reports WHERE device = 'a' GROUP BY during, busy) w
WHERE NOT busy ORDER BY during;

-- Of rows at one time, the last to arrive sets the state, and all are counted in its window.
SELECT state_window(t, v > 1) AS during, v > 1 AS high, NOT v > 1 AS low, array_agg(v)
FROM (VALUES (1, 0), (1, 5), (2, 7), (2, 1), (3, 0)) r (t, v) GROUP BY during, v > 1 ORDER BY during;

-- States are compared with their type's equality.
SELECT state_window(t, v), count(*)
FROM (VALUES (1, 1.0), (2, 1.00), (3, 2)) r (t, v) GROUP BY 1 ORDER BY 1;

-- Each type of time, to its limits.
SELECT state_window(t, t) FROM unnest('{-9223372036854775808, 9223372036854775807}'::bigint[]) t
GROUP BY 1 ORDER BY 1;
SELECT state_window(d, d) FROM unnest('{2024-05-06, 2024-05-08, -infinity}'::date[]) d
GROUP BY 1 ORDER BY 1;
SELECT state_window(timestamptz '294276-12-31 23:59:59.999999', true) GROUP BY 1;

-- Refusals.
SELECT state_window(t, to_json(status)) FROM reports GROUP BY 1;
SELECT state_window(t, VARIADIC ARRAY[status, device]) FROM reports GROUP BY 1;
SELECT state_window(t, status) FROM reports;

DROP VIEW runs;
DROP TABLE reports, statuses;

-- Runs of thousands of rows that arrive backwards, where one instant in 700 has a second row. That
-- row is the last to arrive, so it sets the state, and at 3500 it starts a run.
WITH r (t, s, v) AS (
    SELECT t, t >= 2000 AND t <= 3500, t FROM generate_series(4999, 0, -1) t
    UNION ALL SELECT t, t >= 2000 AND t < 3500, -t FROM generate_series(700, 4999, 700) t)
SELECT state_window(t, s) AS during, s, count(*), sum(v), (array_agg(v))[700:703] AS in_order
FROM r GROUP BY during, s ORDER BY 1;
