-- Infinite and NaN floats give what they give in a plain GROUP BY, however the rows fall into slices.
CREATE SCHEMA floats;
SET search_path = floats, public;
SET client_min_messages = warning;

SELECT hop(t, 5, 10), avg(v), sum(v), stddev_pop(v)
FROM (VALUES (1, 1::float8), (6, 'Infinity'), (11, '-Infinity')) r (t, v) GROUP BY 1 ORDER BY 1;

-- Each key has three of these values: two in one slice, and one in the next.
CREATE TABLE special (v float8);
INSERT INTO special VALUES (0), (1), (-4), ('Infinity'), ('-Infinity'), ('NaN'), (NULL);
CREATE TABLE readings AS
SELECT k, t, v
FROM (SELECT row_number() OVER () AS k, a.v AS a, b.v AS b, c.v AS c FROM special a, special b, special c) s,
     LATERAL (VALUES (0, a), (1, b), (6, c)) r (t, v);

SELECT $$SELECT k, hop(t, 5, 10) AS during, sum(v), avg(v), min(v), max(v), sum(v::real) AS sum4,
                avg(v::real) AS avg4, round(var_pop(v)::numeric, 9) AS variance,
                round(covar_pop(v, t)::numeric, 9) AS covariance, avg(v::numeric) AS exact
         FROM floats.readings GROUP BY 1, 2$$ AS query \gset

SET windowing.enable_node = off;
CREATE TABLE plain AS :query;
RESET windowing.enable_node;
SELECT count(*) FROM plain;

CREATE TABLE queried AS :query;
(TABLE plain EXCEPT ALL TABLE queried) UNION ALL (TABLE queried EXCEPT ALL TABLE plain);

SELECT windowing.create_stream('streamed', :'query', every => NULL);
SELECT windowing.advance('streamed') \g /dev/null
CREATE TABLE live AS TABLE streamed_live;
ALTER TABLE live DROP is_final;
(TABLE plain EXCEPT ALL TABLE live) UNION ALL (TABLE live EXCEPT ALL TABLE plain);

-- Finite values that overflow are an error, within a slice and between two.
SELECT avg(1e308::float8 + t) FROM (VALUES (0), (1)) r (t) GROUP BY hop(t, 5, 10);
SELECT avg(1e308::float8 + t) FROM (VALUES (0), (6)) r (t) GROUP BY hop(t, 5, 10);

DROP SCHEMA floats CASCADE;
