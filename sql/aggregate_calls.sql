-- The engine calls an aggregate's functions, and computes its inputs, as a plain GROUP BY does.
\pset null (null)
CREATE SCHEMA aggregate_calls;
SET search_path = aggregate_calls, public;
SET client_min_messages = warning;

CREATE TABLE two (t int);
INSERT INTO two VALUES (1), (2);
CREATE TABLE many AS SELECT i, i % 7 AS t FROM generate_series(1, 30000) i;

-- PL/pgSQL returns a writable array. One use of the result must neither change it nor free it.
CREATE FUNCTION ones(n bigint) RETURNS int[] LANGUAGE plpgsql IMMUTABLE
    AS 'DECLARE r int[]; BEGIN FOR i IN 1..n LOOP r[i] := 1; END LOOP; RETURN r; END';
CREATE AGGREGATE marks(*) (SFUNC = int8inc, STYPE = bigint, INITCOND = 0, COMBINEFUNC = int8pl,
                           FINALFUNC = ones);
CREATE FUNCTION total(a int[]) RETURNS bigint LANGUAGE plpgsql IMMUTABLE
    AS 'BEGIN RETURN (SELECT sum(x) FROM unnest(a) x); END';

SELECT marks(*) || 9, marks(*) FROM two GROUP BY session(t, 10);
SELECT total(marks(*)), total(marks(*)) FROM many GROUP BY session(t, 10);
SELECT windowing.create_stream('marked', every => NULL, query => $$
    SELECT tumble(t, 10) AS during, marks(*) || 9 AS more, marks(*) FROM two GROUP BY 1$$);
SELECT * FROM marked_live;

-- A state may stay an expanded array. A copy for each row would not fit in memory, and would spill.
CREATE AGGREGATE gather(int) (SFUNC = array_append, STYPE = int[], INITCOND = '{}',
                              COMBINEFUNC = array_cat);
SELECT total(gather(i)), sum(i) FROM many GROUP BY session(t, 10);
DO $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) SELECT gather(i) FROM many GROUP BY session(t, 10)' INTO plan;
    ASSERT plan #> '{0,Plan,Spills}' = '0', plan;
END $$;

-- Two aggregates share a state, and the final function of the first changes it.
CREATE FUNCTION with_nine(a int[]) RETURNS int[] LANGUAGE plpgsql AS 'BEGIN a := a || 9; RETURN a; END';
CREATE AGGREGATE gather_nine(int) (SFUNC = array_append, STYPE = int[], INITCOND = '{}',
                                   COMBINEFUNC = array_cat, FINALFUNC = with_nine,
                                   FINALFUNC_MODIFY = READ_WRITE);
SELECT hop(t, 1, 2), gather_nine(t), gather(t) FROM two GROUP BY 1 ORDER BY 1;

-- Once a strict transition function has returned NULL, the result is NULL, whatever follows.
CREATE FUNCTION add_positive(int, int) RETURNS int LANGUAGE sql STRICT
    AS 'SELECT CASE WHEN $2 > 0 THEN $1 + $2 END';
CREATE AGGREGATE sum_positive(int) (SFUNC = add_positive, STYPE = int, INITCOND = 0, COMBINEFUNC = int4pl);
SELECT hop(t, 1, 2), sum_positive(v)
FROM (VALUES (0, 1), (1, -1), (2, 4), (3, 8)) r (t, v) GROUP BY 1 ORDER BY 1;

-- A volatile FILTER runs once for each row, and the arguments only where it holds.
CREATE SEQUENCE filters;
CREATE SEQUENCE arguments;
SELECT string_agg(nextval('arguments') || ':' || t, sep) FILTER (WHERE nextval('filters') % 2 = 0)
FROM (VALUES (1, ' '), (2, ' '), (3, ' '), (4, ' '), (5, ' ')) r (t, sep) GROUP BY session(t, 10);
SELECT currval('filters') AS filters, currval('arguments') AS arguments;

-- Half of the rows pass each filter. A row whose argument is NULL passes like any other.
SELECT sum(i * 0 + 1) FILTER (WHERE nextval('filters') % 2 = 0) FROM many GROUP BY session(t, 10);
SELECT sum(i * 0 + 1) FILTER (WHERE (SELECT nextval('filters') % 2 = i * 0)) FROM many GROUP BY session(t, 10);
SELECT array_agg(nullif(t, t)) FILTER (WHERE nextval('filters') % 2 = 0) FROM two GROUP BY session(t, 10);

-- Calls that look alike are still two calls: between them they take 1, 2, 3 and 4.
ALTER SEQUENCE arguments RESTART;
SELECT sum(nextval('arguments')) + sum(nextval('arguments')) AS ten FROM two GROUP BY session(t, 10);

-- Rights are checked even if there are no rows.
CREATE ROLE regress_windowing_caller;
GRANT USAGE ON SCHEMA aggregate_calls TO regress_windowing_caller;
GRANT SELECT ON two TO regress_windowing_caller;
REVOKE EXECUTE ON FUNCTION gather FROM PUBLIC;
SET ROLE regress_windowing_caller;
SELECT gather(t) FROM two WHERE t > 2 GROUP BY session(t, 10);
SELECT gather(t ORDER BY t) FROM two WHERE t > 2 GROUP BY session(t, 10);
RESET ROLE;

DROP SCHEMA aggregate_calls CASCADE;
DROP ROLE regress_windowing_caller;
