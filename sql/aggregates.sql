-- Every sort of aggregate works in a window, and gives what it gives in a plain GROUP BY.
\pset null (null)

-- FILTER guards the arguments, so there is no division by zero.
SELECT session(t, 10), sum(100 / v) FILTER (WHERE v <> 0), count(DISTINCT v),
       array_agg(v ORDER BY t DESC), percentile_cont(0.5) WITHIN GROUP (ORDER BY v),
       rank(5) WITHIN GROUP (ORDER BY v)
FROM (VALUES (0, 4), (1, 0), (2, 4), (3, 10), (50, 0)) r (t, v) GROUP BY 1 ORDER BY 1;

CREATE SCHEMA aggregates;
SET search_path = aggregates, public;

CREATE FUNCTION add_square(bigint, int) RETURNS bigint LANGUAGE sql STRICT AS 'SELECT $1 + $2 * $2';
CREATE AGGREGATE squares(int) (SFUNC = add_square, STYPE = bigint, INITCOND = '0', COMBINEFUNC = int8pl);
CREATE AGGREGATE squares_alone(int) (SFUNC = add_square, STYPE = bigint, INITCOND = '0');

-- PL/pgSQL hands back an expanded array.
CREATE FUNCTION tally_step(counts int[], value int) RETURNS int[] LANGUAGE plpgsql AS $$
BEGIN
    counts[coalesce(abs(value) % 2 + 1, 3)] := counts[coalesce(abs(value) % 2 + 1, 3)] + 1;
    RETURN counts;
END $$;
CREATE FUNCTION tally_combine(a int[], b int[]) RETURNS int[] LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1..3 LOOP
        a[i] := a[i] + b[i];
    END LOOP;
    RETURN a;
END $$;
CREATE AGGREGATE tally(int) (SFUNC = tally_step, STYPE = int[], INITCOND = '{0,0,0}',
                             COMBINEFUNC = tally_combine);
CREATE AGGREGATE tally_alone(int) (SFUNC = tally_step, STYPE = int[], INITCOND = '{0,0,0}');

CREATE FUNCTION sorted(anycompatiblearray) RETURNS anycompatiblearray LANGUAGE sql
    AS 'SELECT array_agg(e ORDER BY e) FROM unnest($1) e';
CREATE AGGREGATE bag(anycompatible) (SFUNC = array_append, STYPE = anycompatiblearray,
                                     COMBINEFUNC = array_cat, FINALFUNC = sorted);

CREATE FUNCTION greater(anyelement, anyelement) RETURNS anyelement LANGUAGE sql STRICT
    AS 'SELECT greatest($1, $2)';
CREATE AGGREGATE top(anyelement) (SFUNC = greater, STYPE = anyelement, COMBINEFUNC = greater);

CREATE FUNCTION add_all(int, VARIADIC int[]) RETURNS int LANGUAGE sql
    AS 'SELECT $1 + coalesce(sum(e), 0) FROM unnest($2) e';
CREATE AGGREGATE total(VARIADIC int[]) (SFUNC = add_all, STYPE = int, INITCOND = '0', COMBINEFUNC = int4pl);

CREATE TABLE calls (call text);
INSERT INTO calls VALUES
    ('count(*), count(v), count(1), count(NULL), sum(2), sum(v), avg(v), min(v), max(v)'),
    ('sum(v::bigint), avg(v::bigint), min(v::bigint), max(v::bigint), avg(v::smallint)'),
    ('sum(v / 4.0), avg(v / 4.0), stddev(v / 4.0), var_pop(v), max(v / 4.0)'),
    ('sum(v::float8), avg(v::float8), round(variance(v::float8)::numeric, 3), regr_count(v, t)'),
    ($$min(nullif(v, 3) * 'Infinity'::float8), max(v * 'Infinity'::float8)$$),
    ($$sum(v * interval '1 hour'), avg(v * interval '1 hour'), max(to_timestamp(v))$$),
    ('min(word), max(word COLLATE "POSIX"), max(ARRAY[v, t]), bool_or(v > 40), bit_xor(v)'),
    ('sum(1000 / v) FILTER (WHERE v <> 0), count(*) FILTER (WHERE v > 0), max(v) FILTER (WHERE false)'),
    ('count(DISTINCT v), sum(DISTINCT 1000 / v) FILTER (WHERE v <> 0), count(DISTINCT (v % 3, word))'),
    ('count(DISTINCT 1), count(*) FILTER (WHERE v > 0), array_agg(1)'),
    ($$string_agg(word, ',' ORDER BY v DESC, id), array_agg(ARRAY[v] ORDER BY id)$$),
    ('json_agg(v ORDER BY id), jsonb_object_agg(id, word), range_agg(int4range(t, t + 2))'),
    ('percentile_cont(ARRAY[0.1, 0.5]) WITHIN GROUP (ORDER BY v), mode() WITHIN GROUP (ORDER BY word)'),
    ('percentile_disc(k / 2.0) WITHIN GROUP (ORDER BY v) FILTER (WHERE v > 30)'),
    ($$rank(k, 'c') WITHIN GROUP (ORDER BY v, word), cume_dist(0) WITHIN GROUP (ORDER BY v DESC)$$),
    ('first_by(word, (v, id)), last_by(ROW(v, word), id), session_agg(t, 2)'),
    ('squares(v), squares_alone(v), tally(v), tally_alone(v)'),
    ('bag(v), bag(word), top(word), top(v / 4.0), total(v, t, 1)');

SELECT setseed(0.4);
CREATE TABLE samples AS
SELECT id, id % 3 AS k, (random() * 600)::int AS t, nullif((random() * 100)::int - 50, 7) AS v,
       nullif(left(md5(random()::text), 1), 'f') AS word
FROM generate_series(1, 1200) id;

-- Sliding windows overlap, so a slice is merged into many. Plain SQL joins each to its rows.
CREATE TABLE members AS
SELECT int8range(centre - 8, centre + 1) AS during, s.*
FROM (SELECT DISTINCT k, t AS centre FROM samples) c
JOIN samples s ON s.k = c.k AND t BETWEEN centre - 8 AND centre;

CREATE FUNCTION differences(call text) RETURNS bigint LANGUAGE plpgsql AS $body$
DECLARE
    result bigint;
BEGIN
    EXECUTE format($$
        SELECT count(*) FILTER (WHERE ours.value IS DISTINCT FROM plain.value)
        FROM (SELECT k, slidingwindow(t, 8) AS during, ROW(%1$s)::text AS value
              FROM samples GROUP BY k, during) ours
        FULL JOIN (SELECT k, during, ROW(%1$s)::text AS value FROM members GROUP BY k, during) plain
        USING (k, during)$$, call) INTO result;
    RETURN result;
END $body$;

SELECT count(DISTINCT (k, during)) AS windows FROM members;
SELECT differences(call), left(call, 60) AS call FROM calls;
SET work_mem = '64kB';
SELECT count(*) AS calls, sum(differences(call)) AS differences_when_spilling FROM calls;
RESET work_mem;

-- Errors are the aggregate's own.
SELECT sum(1e308::float8 + t) FROM samples GROUP BY session(t, 100);

-- The user must be allowed to call the aggregate.
CREATE ROLE regress_windowing_reader;
GRANT USAGE ON SCHEMA aggregates TO regress_windowing_reader;
GRANT SELECT ON samples TO regress_windowing_reader;
REVOKE EXECUTE ON FUNCTION squares, squares_alone FROM PUBLIC;
SET ROLE regress_windowing_reader;
SELECT count(*) FROM samples GROUP BY session(t, 100);
SELECT squares(v) FROM samples GROUP BY session(t, 100);
SELECT squares_alone(v) FROM samples GROUP BY session(t, 100);
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA aggregates CASCADE;
DROP ROLE regress_windowing_reader;
