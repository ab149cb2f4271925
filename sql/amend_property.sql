-- Sealed windows with a min, a max or an avg follow random changes, by their difference where they can.
-- After each pass they must agree with plain SQL, digit for digit.
--
-- For a longer run: PGOPTIONS='-c property.seeds=200' make installcheck REGRESS=amend_property
SET client_min_messages = error;
SET jit = off;
CREATE SCHEMA amending;
SET search_path = amending, public;
SET windowing.deletes = 'correct';

CREATE TABLE ev (id serial, ts int, k int, v int);
CREATE TABLE seen (measures text, reads_source bool);

CREATE FUNCTION pick(n int) RETURNS int RETURN floor(random() * n);
CREATE FUNCTION a_value(spread int) RETURNS int RETURN CASE WHEN pick(8) > 0 THEN pick(spread) - spread / 4 END;
CREATE FUNCTION a_decimal(v int) RETURNS numeric IMMUTABLE
    RETURN CASE v WHEN 77 THEN 'NaN' WHEN 78 THEN 'Infinity' ELSE trim_scale(v * 0.125) END;

CREATE TABLE measures (name text, columns text);
INSERT INTO measures VALUES
    ('integers', 'count(*) AS n, sum(v) AS a, avg(v) AS b, min(v) AS c, max(v) AS d'),
    ('bigints', 'avg(v * 10000000000000) AS a, sum(v * 10000000000000) AS b'),
    ('decimals', 'sum(a_decimal(v)) AS a, avg(a_decimal(v)) AS b, max(a_decimal(v)) AS c'),
    ('decimal sums', 'count(*) AS n, sum(a_decimal(v)) AS a, min(ts) AS b'),
    ('filters', 'sum(v) FILTER (WHERE v % 3 > 0) AS a, avg(v) FILTER (WHERE v % 3 > 0) AS b, sum(v) AS c,
                 max(v) FILTER (WHERE v % 2 = 0) AS d'),
    ('other types', 'max(v::text COLLATE "C") AS a, min(ARRAY[v % 3, v]) AS b, max(a_decimal(v)::float8) AS c'),
    ('booleans', 'count(v) AS n, bool_or(v > 100) AS a, sum(v * interval ''1 h'') AS b');

-- The windows of each kind, as plain SQL.
CREATE TABLE kinds (call text, windows text);
INSERT INTO kinds VALUES
    ('tumble(ts, 20)', 'SELECT int8range(ts / 20 * 20, ts / 20 * 20 + 20)'),
    ('hop(ts, 10, 30)', 'SELECT int8range(s, s + 30) FROM generate_series(ts / 10 * 10 - 20, ts, 10) s'),
    ('cumulate(ts, 10, 30)',
     'SELECT int8range(ts / 30 * 30, e) FROM generate_series(ts / 10 * 10 + 10, ts / 30 * 30 + 30, 10) e');

CREATE PROCEDURE trial(seed int, m measures, kind kinds) LANGUAGE plpgsql AS $$
DECLARE
    keys int := CASE WHEN seed % 4 = 0 THEN 150 ELSE 3 END;
    spread int := CASE WHEN seed % 3 = 0 THEN 6 ELSE 200 END;
    scans bigint;
    chosen int[];
    wrong text;
BEGIN
    PERFORM setseed(('x' || left(md5(seed || m.name || kind.call), 7))::bit(28)::int / 2.0 ^ 28);
    PERFORM set_config('work_mem', CASE WHEN keys > 3 THEN '64kB' ELSE '4MB' END, true);
    TRUNCATE ev RESTART IDENTITY;
    INSERT INTO ev (ts, k, v) SELECT pick(60), nullif(pick(keys), 0), a_value(spread)
    FROM generate_series(1, 30 + keys * 2 + pick(100));
    PERFORM windowing.create_stream('s',
        format('SELECT %s AS during, k, %s FROM ev GROUP BY 1, 2', kind.call, m.columns), every => NULL);
    PERFORM windowing.advance('s', 200);

    FOR round IN 1..6 LOOP
        FOR statement IN 0..pick(3) LOOP
            chosen := ARRAY(SELECT id FROM ev ORDER BY id DESC LIMIT pick(2))
                || ARRAY(SELECT id FROM ev ORDER BY random() LIMIT pick(keys));
            CASE pick(5)
            WHEN 0, 1 THEN
                INSERT INTO ev (ts, k, v) SELECT pick(80), nullif(pick(keys), 0), a_value(spread)
                FROM generate_series(0, pick(keys));
            WHEN 2 THEN UPDATE ev SET v = a_value(spread) WHERE id = ANY (chosen);
            WHEN 3 THEN UPDATE ev SET ts = pick(80), k = nullif(pick(keys), 0) WHERE id = ANY (chosen);
            ELSE DELETE FROM ev WHERE id = ANY (chosen);
            END CASE;
        END LOOP;

        scans := pg_stat_get_xact_numscans('ev'::regclass);
        IF (windowing.advance('s')).windows_emitted > 0 THEN
            INSERT INTO seen VALUES (m.name, pg_stat_get_xact_numscans('ev'::regclass) > scans);
        END IF;
        EXECUTE format($q$
            WITH truth AS (SELECT q::text FROM (SELECT during, k, %s FROM ev, LATERAL (%s) w (during) GROUP BY 1, 2) q),
                stored AS (SELECT s::text FROM s)
            SELECT concat('has ' || (SELECT string_agg(s, ' ') FROM (TABLE stored EXCEPT TABLE truth) d),
                          ' lacks ' || (SELECT string_agg(q, ' ') FROM (TABLE truth EXCEPT TABLE stored) d))
            $q$, m.columns, kind.windows) INTO wrong;
        IF wrong <> '' THEN
            RAISE 'seed %, %, %, round %: %', seed, m.name, kind.call, round, wrong;
        END IF;
    END LOOP;
    PERFORM windowing.drop_stream('s');
END $$;

-- A trial prints nothing unless it fails.
SELECT coalesce(current_setting('property.seeds', true), '4') AS seeds \gset
\set ECHO errors
SELECT format('CALL trial(%s, %L, %L)', seed, m, kind)
FROM measures m, kinds kind, generate_series(1, :seeds) seed \gexec
\set ECHO all

-- Each query has been corrected in both ways.
SELECT measures, bool_or(reads_source) AS from_source, bool_or(NOT reads_source) AS by_difference
FROM seen GROUP BY 1 ORDER BY measures COLLATE "C";

DROP SCHEMA amending CASCADE;
