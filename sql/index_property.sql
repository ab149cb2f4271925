-- Whatever rows a result has, its indexes give the answer that a table without indexes gives.
--
-- For a longer run: PGOPTIONS='-c property.seeds=50' make installcheck REGRESS=index_property
SET client_min_messages = warning;
SET timezone = 'Europe/Oslo';
SET datestyle = 'ISO';
SET jit = off;
CREATE SCHEMA index_property;
SET search_path = index_property, public;

CREATE FUNCTION one_of(VARIADIC choices text[]) RETURNS text
    RETURN choices[1 + floor(random() * cardinality(choices))];

-- Mostly a number from 0 to 199, or as many quarters of an hour around a change of the clock.
CREATE FUNCTION a_time(type text, n int) RETURNS text RETURN CASE
    WHEN random() < 0.04 THEN NULL
    WHEN type = 'int8' AND random() < 0.06 THEN one_of('-9223372036854775808', '-9223372036854775807', '9223372036854775806')
    WHEN type = 'int8' THEN n::text
    WHEN random() < 0.06 THEN one_of('-infinity', 'infinity', '4713-01-01 BC', '294276-12-30')
    ELSE (timestamptz '2023-10-28' + n * interval '15 min')::text END;

CREATE FUNCTION a_range(type text, range text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    n int := random() * 199;
    result text;
BEGIN
    EXECUTE format('SELECT %s(%L, %L, %L)::text', range, a_time(type, n),
        a_time(type, n + (random() ^ 3 * 40)::int), one_of('[)', '[)', '[)', '[]', '()', '(]')) INTO result;
    RETURN result;
EXCEPTION WHEN data_exception THEN
    RETURN one_of('empty', NULL);
END $$;

CREATE FUNCTION a_condition(type text, range text) RETURNS text RETURN one_of(
    format('during %s (SELECT %L::%s)', one_of('&&', '@>', '<@'), a_range(type, range), range),
    format('%L::%s %s during', a_range(type, range), range, one_of('&&', '@>', '<@')),
    format('during @> %L::%s', a_time(type, (random() * 199)::int), type),
    format('%s(during) %s %L::%s', one_of('lower', 'upper'), one_of('<', '<=', '=', '>=', '>', '<>'),
           a_time(type, (random() * 199)::int), type),
    format('%L::%s %s upper(during)', a_time(type, (random() * 199)::int),
           CASE type WHEN 'int8' THEN type ELSE one_of('date', 'timestamp', 'timestamptz') END,
           one_of('<', '<=', '=', '>=', '>')),
    one_of('k = 1', 'k IN (0, 2)', 'true'));

CREATE PROCEDURE trial(seed int, type text, range text) LANGUAGE plpgsql AS $$
DECLARE
    query text;
    relation text;
    actual text;
    expected text;
BEGIN
    PERFORM setseed(seed / 1000.0);
    EXECUTE format('CREATE TABLE source (ts %s, k int)', type);
    PERFORM windowing.create_stream('s', format('SELECT tumble(ts, %s) AS during, k FROM source GROUP BY 1, 2',
        CASE type WHEN 'int8' THEN '8' ELSE $q$'2 hours'$q$ END), every => NULL);
    EXECUTE format('INSERT INTO source SELECT a_time(%L, i)::%1$s, i %% 3 FROM generate_series(0, 199) i', type);
    PERFORM windowing.advance('s'::text::regclass);
    EXECUTE format('INSERT INTO s SELECT a_range(%L, %2$L)::%2$s, i %% 3 FROM generate_series(1, 300) i
                    ON CONFLICT DO NOTHING', type, range);
    CREATE TABLE plain_s AS TABLE s;
    CREATE TABLE plain_s_live AS TABLE s_live;
    SET LOCAL enable_seqscan = off;

    FOR i IN 1..300 LOOP
        query := format('SELECT string_agg(r::text, '' '') FROM (SELECT during, k FROM %%s WHERE %s AND %s ORDER BY %s) r',
            a_condition(type, range), one_of('true', a_condition(type, range)),
            one_of('k, during', format('%s %s %s, k, during LIMIT %s', one_of('during', 'lower(during)', 'upper(during)'),
                one_of('ASC', 'DESC'), one_of('', 'NULLS FIRST', 'NULLS LAST'), one_of('3', '40'))));
        relation := one_of('s', 's_live');
        PERFORM set_config('enable_sort', one_of('on', 'off'), true);
        EXECUTE format(query, relation) INTO actual;
        EXECUTE format(query, 'plain_' || relation) INTO expected;
        IF actual IS DISTINCT FROM expected THEN
            RAISE 'wrong answer to %', format(query, relation) USING DETAIL = format(E'%s\n%s', actual, expected);
        END IF;
    END LOOP;
    ROLLBACK;
END $$;

-- A trial prints nothing unless it fails.
SELECT coalesce(current_setting('property.seeds', true), '1') AS seeds \gset
\set ECHO errors
\set SHOW_CONTEXT never
SELECT format('CALL trial(%s, %L, %L)', seed, type, range)
FROM (VALUES ('int8', 'int8range'), ('timestamp', 'tsrange'), ('timestamptz', 'tstzrange')) types (type, range),
    generate_series(1, :seeds) seed \gexec
\set ECHO all

DROP SCHEMA index_property CASCADE;
