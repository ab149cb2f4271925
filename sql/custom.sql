-- custom_window: each row names its own window, which must contain its time.
SET datestyle = ISO;
SET timezone = 'UTC';
\pset null (null)

CREATE TABLE shifts (name text, during tsrange);
INSERT INTO shifts VALUES ('early', '[2024-05-06 06:00, 2024-05-06 14:00)'),
                          ('late', '[2024-05-06 14:00, 2024-05-06 22:00)');
CREATE TABLE parts (ts timestamp, made int);
INSERT INTO parts VALUES ('2024-05-06 06:00', 1), ('2024-05-06 13:59', 2), ('2024-05-06 14:00', 4),
                         (NULL, 8), ('infinity', 16);

-- Windows from a table. A NULL or infinite time has the NULL window, whatever the range is.
SELECT custom_window(ts, during) AS shift, name, sum(made)
FROM parts LEFT JOIN shifts ON during @> ts GROUP BY shift, name ORDER BY shift;

-- Each customer's own month.
SELECT zone, custom_window(ts, tumble(ts, '1 month', zone)) AS during, count(*)
FROM unnest('{2024-04-30 20:00, 2024-05-01 02:00}'::timestamptz[]) ts,
     unnest('{Asia/Tokyo, America/New_York}'::text[]) zone
GROUP BY zone, during ORDER BY zone, during;

-- It is a plain function, and keeps the range's own bounds, missing ones too.
SELECT custom_window(date '2024-05-06', '(2024-05-05, 2024-05-06]'),
       custom_window(-9223372036854775808, '(,0)') AS least,
       custom_window(9223372036854775807, '[0,)') AS greatest;
SELECT custom_window(timestamp '2024-05-06', '(-infinity, infinity)');

-- It agrees with @> at and beside every bound.
CREATE FUNCTION accepts(t bigint, during int8range) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN custom_window(t, during) = during;
EXCEPTION WHEN invalid_parameter_value THEN
    RETURN false;
END $$;
SELECT count(*) AS cases, count(*) FILTER (WHERE accepts(t, int8range(a, b, f)) = int8range(a, b, f) @> t) AS agree
FROM unnest('{-9223372036854775808, -9223372036854775807, 0, 9223372036854775806, 9223372036854775807}'::bigint[]) t,
     unnest('{NULL, -9223372036854775808, 0}'::bigint[]) a,
     unnest('{NULL, 0, 9223372036854775807}'::bigint[]) b, unnest('{"[)", "()"}'::text[]) f;
DROP FUNCTION accepts;

-- Refusals.
SELECT custom_window(timestamp '2024-05-06 14:00', during) FROM shifts WHERE name = 'early';
SELECT custom_window(1, 'empty');
SELECT custom_window(1, NULL);

DROP TABLE shifts, parts;
