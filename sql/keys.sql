-- Keys and states of any type: values are the same exactly when a plain GROUP BY says so.
\pset null (null)

-- NULL is equal to NULL, and 1.0 to 1.00.
SELECT k, session(t, 10), count(*)
FROM (VALUES (1.0, 0), (NULL, 1), (1.00, 5), (NULL, 7)) r (k, t) GROUP BY 1, 2 ORDER BY 1;

CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TYPE pair AS (n numeric, word text);
CREATE DOMAIN code AS varchar(8);

-- Each expression makes a value from n, which is from 0 to 39.
CREATE TABLE cases (name text, value text);
INSERT INTO cases VALUES
    ('numeric', 'round(n / 4, n % 4)'),
    ('float', $$('{0, -0, NaN, Infinity, 1.5}'::float8[])[n % 6]$$),
    ('interval', $$('{1 day, 24 hours, 1 month, 30 days}'::interval[])[n % 5]$$),
    ('text', $$nullif(repeat('é', n), 'é')$$),
    ('char', $$(n / 4 || repeat(' ', n % 4))::bpchar$$),
    ('name', 'n::text::name'),
    ('domain', 'n::code'),
    ('boolean', 'n > 9'),
    ('smallint', '(n - 20)::smallint'),
    ('uuid', 'md5(n::text)::uuid'),
    ('enum', '(enum_range(NULL::mood))[n % 3]'),
    ('jsonb', $$jsonb_build_object('n', round(n / 4, n % 4))$$),
    ('array', 'ARRAY[round(n / 4, n % 4), NULL]'),
    ('range', 'numrange(0, round(n / 4, n % 4))'),
    ('composite', $$ROW(round(n / 4, n % 4), nullif(n % 2, 0))::pair$$),
    ('xid', 'n::text::xid'),
    ('compressed', $$repeat('long', 1000) || n$$),
    ('toasted', $$(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 100) i) || n$$);

SELECT setseed(0.3);
CREATE TABLE numbers AS SELECT id, (random() * 39)::int AS n FROM generate_series(1, 1500) id;

-- A session longer than all the data has all of its key's rows, and a run of states is a run of
-- rows in the same plain group.
CREATE FUNCTION agrees(value text, key text DEFAULT 'k', OUT groups bigint, OUT as_key boolean,
                       OUT as_state boolean) LANGUAGE plpgsql AS $body$
BEGIN
    EXECUTE format('CREATE TEMP TABLE sample AS SELECT id, %s AS k FROM numbers', value);
    EXECUTE format($$
        WITH plain AS (SELECT array_agg(id) AS ids, min(id) AS first, sum(id) FROM sample GROUP BY %1$s),
             keyed AS (SELECT min(id) AS first, sum(id) FROM sample GROUP BY slidingwindow(0, 0), %1$s),
             spread AS (SELECT min(id) AS first, sum(id) FROM sample
                        GROUP BY count_window(10000), %1$s),
             changes AS (SELECT id, first IS DISTINCT FROM lag(first) OVER (ORDER BY id) AS starts
                         FROM plain, unnest(ids) id)
        SELECT count(*),
               count(*) = count(first) FILTER (WHERE plain.sum = keyed.sum AND plain.sum = spread.sum),
               ARRAY(SELECT id FROM changes WHERE starts ORDER BY id)
                   = ARRAY(SELECT min(id) FROM sample GROUP BY state_window(id, %1$s) ORDER BY 1)
        FROM plain FULL JOIN keyed USING (first) FULL JOIN spread USING (first)
        $$, key) INTO groups, as_key, as_state;
    DROP TABLE sample;
END $body$;

CREATE VIEW outcomes AS
SELECT name, a.* FROM cases, agrees(value) a
UNION ALL SELECT 'record', * FROM agrees('round(n / 4, n % 4)', 'ROW(k, id % 2)');
CREATE TABLE in_memory AS TABLE outcomes;
TABLE in_memory;

SET work_mem = '64kB';
SELECT count(*) AS differences_when_spilling FROM (TABLE outcomes EXCEPT TABLE in_memory) d;
RESET work_mem;

-- A key that can only be hashed comes back as itself.
SELECT k, pg_typeof(k), session(t, 10) FROM (VALUES ('7'::xid, 0), ('7', 5)) r (k, t) GROUP BY k, 3;

-- Under a nondeterministic collation, different strings are equal. A server without ICU skips this.
DO $$
DECLARE
    memory text;
    outcome record;
BEGIN
    BEGIN
        CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
    EXCEPTION WHEN feature_not_supported THEN
        RETURN;
    END;
    FOREACH memory IN ARRAY '{4MB, 64kB}'::text[] LOOP
        PERFORM set_config('work_mem', memory, true);
        outcome := agrees('chr(65 + n / 2 + n % 2 * 32) COLLATE any_case');
        IF outcome <> (20::bigint, true, true) THEN
            RAISE 'wrong groups: %', outcome;
        END IF;
    END LOOP;
    DROP COLLATION any_case;
END $$;

-- Short keys and values have short cuts. These are of every length around their limits: all zeros, or
-- with one bit set.
CREATE TABLE near (t int, a bytea, b bytea, n int);
SELECT windowing.create_stream('by_one', 'SELECT tumble(t, 10), a, sum(n) FROM near GROUP BY 1, 2', every => NULL),
       windowing.create_stream('by_two', 'SELECT session(t, 20), a, b, sum(n) FROM near GROUP BY 1, 2, 3',
                               every => NULL);
SELECT count(windowing.advance(stream)) FROM windowing.streams;
INSERT INTO near
SELECT t, overlay(zeros PLACING substr('\x01'::bytea, 1, sign(place)::int) FROM greatest(place, 1)),
       substr(zeros, 1, other), row_number() OVER ()
FROM generate_series(0, 18, 6) t, generate_series(0, 48) length, decode(repeat('00', length), 'hex') zeros,
     generate_series(0, length) place, unnest('{0, 1, 9}'::int[]) other;
SELECT count(windowing.advance(stream, 'infinity')) FROM windowing.streams;

-- There are 49 * 50 / 2 values of "a".
SELECT count(*), count(*) FILTER (WHERE by_one.sum = plain.sum) AS right_sums
FROM by_one FULL JOIN (SELECT t / 10 * 10 AS start, a, sum(n) FROM near GROUP BY 1, 2) plain
    ON (lower(tumble), by_one.a) = (start, plain.a);
SELECT count(*), count(*) FILTER (WHERE by_two.sum = plain.sum AND session = '[0,38)') AS right_sums
FROM by_two FULL JOIN (SELECT a, b, sum(n) FROM near GROUP BY 1, 2) plain USING (a, b);
SELECT windowing.drop_stream('by_one'), windowing.drop_stream('by_two');

DROP VIEW outcomes;
DROP FUNCTION agrees;
DROP TABLE cases, numbers, in_memory, near;
DROP TYPE mood, pair, code;
