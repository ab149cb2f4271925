-- Joins on time against their query, on random rows. Each table is out of order, and out of step with the others.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE SCHEMA join_property;
SET search_path = join_property, public;

CREATE TABLE a (id int, ts int, k int, v int, expires int);
CREATE TABLE b (LIKE a);
CREATE TABLE c (LIKE a);
CREATE INDEX ON b (k, ts);
CREATE INDEX ON c (ts);
CREATE TABLE regions AS SELECT k, k % 2 AS region FROM generate_series(0, 3) k;

-- These keep the rows that are purged.
CREATE TABLE all_a (LIKE a);
CREATE TABLE all_b (LIKE a);
CREATE TABLE all_c (LIKE a);

CREATE SEQUENCE serial;
CREATE FUNCTION pick(n int) RETURNS int LANGUAGE sql RETURN floor(random() * n);
CREATE FUNCTION differ(a text, b text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    found boolean;
BEGIN
    EXECUTE format('SELECT EXISTS ((%1$s EXCEPT ALL %2$s) UNION ALL (%2$s EXCEPT ALL %1$s))', a, b) INTO found;
    RETURN found;
END $$;

-- Each has a row "s" with a time, a key and a value.
CREATE TABLE shapes (name text, rows text);
INSERT INTO shapes VALUES
    ('inner', 'SELECT x.ts, x.k, y.v FROM #a x JOIN #b y ON y.k = x.k AND y.ts BETWEEN x.ts - 10 AND x.ts + 25'),
    ('left', 'SELECT x.ts, x.k, y.v FROM #a x LEFT JOIN #b y ON y.k = x.k AND y.ts >= x.ts AND x.expires > y.ts'),
    ('exists', 'SELECT ts, k, v FROM #a x WHERE EXISTS (SELECT FROM #c y WHERE y.k = x.k AND abs(y.ts - x.ts) <= 12)'),
    ('not exists', 'SELECT ts, k, v FROM #a x WHERE NOT EXISTS (SELECT FROM #b y WHERE y.k = x.k AND y.v < 7 AND x.ts BETWEEN y.ts - 20 AND y.ts)'),
    ('subplan', 'SELECT ts, k, v FROM #a x WHERE v = 0 OR k NOT IN (SELECT k FROM #c y WHERE y.v > 5 AND y.ts BETWEEN x.ts AND x.expires)'),
    ('itself', 'SELECT x.ts, x.k, y.v FROM #a x LEFT JOIN #a y ON y.k = x.k AND y.v > 4 AND y.ts > x.ts AND y.ts <= x.ts + 20 WHERE x.v < 8'),
    ('windows', 'SELECT x.ts, y.k, x.v + y.v FROM #a x, #c y WHERE tumble(x.ts, 20) = tumble(y.ts, 20)'),
    ('grouped', 'SELECT ts, k, v FROM #a JOIN (SELECT tumble(ts, 30) AS w, max(v) AS top FROM #a GROUP BY 1) m ON tumble(ts, 30) = w AND v = top'),
    ('two', 'SELECT x.ts, x.k, y.v + (SELECT count(*)::int FROM #c z WHERE z.k = x.k AND z.ts BETWEEN x.ts AND x.expires) FROM #a x JOIN #b y ON y.k = x.k AND y.ts BETWEEN x.ts - 5 AND x.ts + 15'),
    ('chain', 'SELECT x.ts, x.k, z.v FROM #a x JOIN #b y ON y.k = x.k AND y.ts BETWEEN x.ts AND x.ts + 15 LEFT JOIN #c z ON z.k = y.k AND z.ts BETWEEN y.ts AND y.ts + 10'),
    ('lookup', 'SELECT x.ts, region, y.v FROM #a x JOIN regions USING (k) JOIN #b y ON y.k = x.k AND y.ts <@ int4range(x.ts, greatest(x.ts, x.expires))'),
    ('union', 'SELECT x.ts, x.k, y.v FROM (TABLE #a UNION ALL TABLE #c) x JOIN #b y ON y.k = x.k AND y.ts BETWEEN x.ts AND x.ts + 15');

-- Runs a statement on a table, and on the one that keeps its purged rows.
CREATE PROCEDURE on_both(name text, statement text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format(statement, name);
    EXECUTE format(statement, 'all_' || name);
END $$;

--   timely    No row is later than watermark_delay. No window is ever revised, and nothing is listed.
--   unruly    Rows come late, change and go, and the stream is pushed on, repaired and reset.
--   purged    The same for recent rows, while old ones are purged. Sums in frozen windows stay right.
CREATE FUNCTION try(rows text, call text, mode text, seed int, key text DEFAULT 'k', rounds int DEFAULT 10)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT %s AS during, %s AS k, count(*) AS n, sum(%s) AS v FROM (%s) s (ts, k, v) GROUP BY 1%s',
        call, coalesce(key, '0'), CASE mode WHEN 'purged' THEN 'coalesce(v, 0)' ELSE 'v' END, rows,
        CASE WHEN key IS NOT NULL THEN ', 2' END);
    truth text;
    clocks int[] := '{100,100,100}';
    name text;
    problem text;
BEGIN
    truth := format('SELECT * FROM (%s) AS answer WHERE n > 0', replace(query, '#', 'all_'));
    PERFORM setseed(hashtext(concat(rows, call, mode, seed)) / 2147483648.0);
    TRUNCATE a, b, c, all_a, all_b, all_c;
    PERFORM windowing.create_stream('s', replace(query, '#', ''), every => NULL, watermark_delay => '10 seconds',
        changelog => true, on_late => CASE mode WHEN 'timely' THEN 'side_output' ELSE 'apply' END,
        allowed_lateness => CASE WHEN seed % 3 = 2 THEN interval '25 seconds' ELSE '0' END,
        watermark_by => CASE WHEN seed % 4 = 3 AND mode <> 'timely' AND key IS NOT NULL THEN '{k}'::text[] END);
    FOR round IN 1..rounds LOOP
        SET LOCAL windowing.deletes = 'correct';
        FOR t IN 1..3 LOOP
            name := (ARRAY['a', 'b', 'c'])[t];
            CONTINUE WHEN pick(4) = 0 AND mode <> 'purged';
            FOR i IN 1..pick(8) + 1 LOOP
                clocks[t] := CASE mode WHEN 'purged' THEN 100 + round * 40 + i * 4 ELSE clocks[t] + pick(9) END;
                CALL on_both(name, format('INSERT INTO %%s VALUES (%s, %s, %s, %s, %2$s + %5$s)', nextval('serial'),
                    clocks[t] - pick(10) - CASE WHEN mode <> 'timely' AND pick(6) = 0 THEN pick(60) ELSE 0 END,
                    pick(4), pick(10), pick(35)));
            END LOOP;
            CONTINUE WHEN mode = 'timely';
            CALL on_both(name, format('%s WHERE id %%%% 5 = %s AND ts > %s',
                (ARRAY['UPDATE %s SET v = (v + 3) %% 10', 'UPDATE %s SET k = (k + 1) %% 4', 'DELETE FROM %s',
                    'UPDATE %s SET ts = ts + 9, expires = expires + 3'])[pick(4) + 1], pick(8), clocks[t] - 80));
        END LOOP;
        CONTINUE WHEN pick(5) = 0 AND mode <> 'purged' AND round < rounds;

        IF mode = 'purged' THEN
            SET LOCAL windowing.deletes = 'purge';
            EXECUTE format('DELETE FROM %s WHERE ts < %s', (ARRAY['a', 'b', 'c'])[pick(3) + 1], round * 40 - 120);
        ELSIF mode = 'unruly' THEN
            CASE pick(12)
                WHEN 0 THEN PERFORM windowing.advance('s', 'infinity');
                WHEN 1 THEN PERFORM windowing.advance('s', clocks[1] + pick(20));
                WHEN 2 THEN PERFORM windowing.repair('s', clocks[1] - 60, clocks[1] - pick(40));
                WHEN 3 THEN PERFORM windowing.reset('s', clocks[1] - pick(80));
                WHEN 4 THEN PERFORM windowing.alter_stream('s', query => replace(
                    replace(query, '#', ''), 'count(*)', format('count(%s)', round)));
                ELSE NULL;
            END CASE;
        END IF;
        PERFORM windowing.advance('s');

        problem := CASE
            WHEN differ(truth, 'SELECT during, k, n, v FROM s_live WHERE n > 0') THEN 'windows'
            WHEN EXISTS (TABLE s_late) THEN 'listed'
            WHEN round % 4 = 0 AND EXISTS (SELECT FROM windowing.verify('s')) THEN 'verify' END;
        IF problem IS NOT NULL THEN
            problem := format('seed %s, round %s: wrong %s', seed, round, problem);
            EXIT;
        END IF;
    END LOOP;

    PERFORM windowing.advance('s', 'infinity');
    problem := coalesce(problem, format('seed %s: ', seed) || CASE
        WHEN call !~ 'state' AND differ(truth, 'SELECT during, k, n, v FROM s WHERE n > 0') THEN 'wrong at the end'
        WHEN mode = 'timely' AND call ~ 'tumble|hop|session'
            AND EXISTS (SELECT FROM s_changes WHERE change_op NOT IN ('insert', 'seal')) THEN 'revised' END);
    PERFORM windowing.drop_stream('s');
    RETURN problem;
END $$;

-- JOIN_SEEDS in the environment asks for more runs of each case.
\getenv seeds JOIN_SEEDS
\if :{?seeds}
\else
    \set seeds 1
\endif

CREATE TABLE cases AS
SELECT name AS title, rows, call, mode, seed + length(name) AS seed, 'k' AS key
FROM shapes, generate_series(1, :seeds) seed,
    (VALUES ('timely', 'tumble(ts, 40)'), ('unruly', 'tumble(ts, 40)'), ('purged', 'tumble(ts, 300)')) AS modes (mode, call)
UNION ALL
SELECT call, rows, call, mode, seed + 2, (ARRAY['k', 'nullif(k, 1)', NULL])[(seed + length(call)) % 3 + 1]
FROM shapes, generate_series(1, :seeds) seed, unnest('{timely,unruly}'::text[]) mode,
    unnest(ARRAY['hop(ts, 20, 60)', 'cumulate(ts, 20, 60)', 'session(ts, 12)', 'session(ts, 12, 40)', 'slidingwindow(ts, 30)',
        'tumble_fill(ts, 10, 30)', 'custom_window(ts, tumble(ts, 25))', 'state_window(ts, ts % 3 = 0)']) call
WHERE name = 'left';

CREATE TABLE outcomes (title text, mode text, problem text);
DO $$
DECLARE
    c cases;
BEGIN
    FOR c IN TABLE cases LOOP
        INSERT INTO outcomes VALUES (c.title, c.mode, try(c.rows, c.call, c.mode, c.seed, c.key));
        COMMIT;
    END LOOP;
END $$;
SELECT title, mode, coalesce(string_agg(problem, '; '), 'ok') FROM outcomes GROUP BY 1, 2 ORDER BY title COLLATE "C", mode;

-- Rows with one key and time keep their order of arrival while they wait, whatever happens to those around them.
CREATE FUNCTION try_ties(columns text, seed int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    model text := format($q$SELECT %s FROM (SELECT id, ts, k, v FROM a x
        WHERE NOT EXISTS (SELECT FROM b y WHERE y.k = x.k AND y.v = x.v AND y.ts BETWEEN x.ts AND x.ts + 12)
            AND NOT EXISTS (SELECT FROM c z WHERE z.v = x.v + 9 AND z.ts BETWEEN x.ts AND x.ts + 6) #) s GROUP BY 1, 2$q$, columns);
    problem text;
BEGIN
    PERFORM setseed(seed / 1000.0);
    TRUNCATE a, b, c;
    SET LOCAL windowing.deletes = 'correct';
    PERFORM windowing.create_stream('s', replace(model, '#', ''), every => NULL, watermark_delay => '10 seconds');
    FOR round IN 1..14 LOOP
        INSERT INTO a SELECT nextval('serial'), round * 3 - pick(10), pick(2), pick(10) FROM generate_series(0, pick(12));
        INSERT INTO b SELECT 0, round * 3 + pick(9), pick(2), pick(10) WHERE pick(2) = 0;
        INSERT INTO c SELECT 0, round * 3 + pick(9), 0, pick(10) WHERE pick(3) = 0;
        DELETE FROM a WHERE ts > round * 3 - 3 AND id % 11 = round;
        PERFORM windowing.advance('s');
        IF differ(replace(model, '#', 'ORDER BY id'), 'SELECT during, k, v FROM s_live') THEN
            problem := coalesce(problem, format('seed %s, round %s', seed, round));
        END IF;
    END LOOP;
    PERFORM windowing.drop_stream('s');
    RETURN problem;
END $$;
ALTER TABLE a ADD PRIMARY KEY (id);
SELECT columns, coalesce(string_agg(try_ties(columns, seed), '; '), 'ok')
FROM generate_series(1, :seeds + 1) seed, unnest(ARRAY[
    'tumble(ts, 4) AS during, k, time_integral(v, 1) AS v',
    'count_window(3, order_by => ts) AS during, k, sum(v) AS v',
    'state_window(ts, v > 4) AS during, k, sum(v) AS v']) columns
GROUP BY 1 ORDER BY columns COLLATE "C";

-- Bounds that are solved from calendar arithmetic must not be too narrow, at a clock change or a month's end.
-- With no index, each row is joined only to the partners within its bounds, and here each has a pass to itself.
SET timezone = 'Europe/Oslo';
CREATE TABLE calls (ts timestamptz);
CREATE TABLE answers AS
SELECT generate_series(day, day + '4 days', '30 minutes') AS at
FROM unnest('{2024-02-27, 2024-03-29, 2024-04-29, 2024-10-25}'::timestamptz[]) day;
CREATE FUNCTION try_bounds(condition text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    query text := format($q$SELECT tumble(ts, '1 minute'), count(*) FROM calls JOIN answers ON %s GROUP BY 1$q$, condition);
    moment timestamptz;
    outcome text;
BEGIN
    TRUNCATE calls;
    PERFORM windowing.create_stream('s', query, every => NULL), windowing.advance(to_regclass('s'));
    FOREACH moment IN ARRAY '{2024-02-29 12:00, 2024-03-30 02:30, 2024-03-31 01:30, 2024-03-31 03:30, 2024-04-01 02:30,
        2024-04-30 12:00, 2024-10-26 02:30, 2024-10-27 02:30+02, 2024-10-27 02:30+01, 2024-10-28 02:00}'::timestamptz[] LOOP
        INSERT INTO calls VALUES (moment);
        PERFORM windowing.advance('s', 'infinity');
    END LOOP;
    outcome := CASE WHEN NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'answers'::regclass) THEN 'a lookup'
        WHEN differ(query, 'TABLE s') THEN 'wrong' ELSE 'ok' END;
    PERFORM windowing.drop_stream('s');
    RETURN outcome;
END $$;
SELECT condition, try_bounds(condition) FROM unnest(ARRAY[
    $$ts BETWEEN at - interval '1 day' AND at + interval '1 day'$$,
    $$ts BETWEEN at - interval '1 month' AND at + interval '1 month'$$,
    $$at - ts BETWEEN '-1 day' AND '1 day'$$,
    $$ts - at BETWEEN '-1 month' AND '1 month'$$,
    $$abs(extract(epoch FROM ts - at)) <= 86400$$,
    $$abs(extract(epoch FROM ts - at)) / 3600 <= 24$$,
    $$NOT (at < ts OR at > ts + '1 day')$$,
    $$at = ts + '1 day'$$,
    $$at - interval '1 month' = ts$$,
    $$at::date = ts::date$$,
    $$date_trunc('day', at) = ts::date + 1$$,
    $$date_trunc('month', at) = date_trunc('month', ts)$$,
    $$date_trunc('day', at, 'America/Nuuk') = date_trunc('day', ts, 'America/Nuuk')$$,
    $$date_bin('1 day', at, '2024-01-01') = date_bin('1 day', ts, '2024-01-01')$$,
    $$tumble(at, '1 day', 'Europe/Oslo') = tumble(ts, '1 day', 'Europe/Oslo')$$]) condition;

DROP SCHEMA join_property CASCADE;
