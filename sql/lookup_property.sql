-- Random inserts, updates and deletes, while partners come, move and go, for every kind of window.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE SCHEMA lookup_property;
SET search_path = lookup_property, public;

CREATE TABLE ev (ts int, shop int, v int);
CREATE INDEX ON ev (ts);
CREATE TABLE shops (shop int PRIMARY KEY, region int, shift int);
CREATE SEQUENCE serial;
CREATE FUNCTION pick(n int) RETURNS int LANGUAGE sql RETURN floor(random() * n);
CREATE FUNCTION differ(a text, b text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    found boolean;
BEGIN
    EXECUTE format('SELECT EXISTS ((%1$s EXCEPT ALL %2$s) UNION ALL (%2$s EXCEPT ALL %1$s))', a, b) INTO found;
    RETURN found;
END $$;

-- While partners only come, the live view is the query, and just the rows without one are listed.
-- Once they also move and go, the windows may be of any age. But each row is in one, or else listed.
CREATE FUNCTION try(call text, key text, partners_change boolean, seed int, rounds int DEFAULT 14)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT %s AS during, %s AS k, count(*) AS n, array_agg(v ORDER BY v) AS vs
        FROM ev JOIN shops USING (shop) GROUP BY 1, 2', call, key);
    problem text;
BEGIN
    PERFORM setseed(seed / 1000.0);
    TRUNCATE ev, shops;
    PERFORM setval('serial', 1);
    INSERT INTO shops VALUES (0, 0, 0), (1, 1, 0);
    PERFORM windowing.create_stream('s', query, every => NULL, on_late => 'apply', watermark_delay => '300 seconds');
    PERFORM windowing.advance('s');
    SET LOCAL windowing.deletes = 'correct';
    FOR round IN 1..rounds LOOP
        -- No two rows have the same time.
        INSERT INTO ev SELECT (round * 4 + pick(6) - pick(5) / 4 * pick(round * 4)) * 256 + v, pick(6), v
        FROM (SELECT nextval('serial')::int FROM generate_series(1, 6)) AS new (v);
        UPDATE ev SET shop = pick(6) WHERE random() < 0.02;
        DELETE FROM ev WHERE random() < 0.01;
        INSERT INTO shops SELECT pick(6), pick(3), pick(3) * 300 WHERE random() < 0.5 ON CONFLICT DO NOTHING;
        IF partners_change THEN
            UPDATE shops SET region = pick(3), shift = pick(3) * 300 WHERE random() < 0.15;
            DELETE FROM shops WHERE random() < 0.06;
        END IF;
        IF pick(8) = 0 AND call !~ 'count' THEN
            PERFORM windowing.repair('s', round * 512, round * 512 + 500);
        END IF;
        PERFORM windowing.advance('s');

        problem := CASE
            WHEN round = rounds AND differ('SELECT count(*) FROM s_late',
                $q$ SELECT rows_unmatched FROM windowing.streams WHERE stream = 's'::regclass $q$) THEN 'count'
            WHEN partners_change THEN CASE WHEN differ('SELECT v FROM ev',
                '(SELECT unnest(vs) FROM s_live UNION ALL SELECT v FROM s_late)') THEN 'rows' END
            WHEN differ(query, 'SELECT during, k, n, vs FROM s_live') THEN 'windows'
            WHEN differ($q$ SELECT v, 'unmatched' FROM ev WHERE shop NOT IN (SELECT shop FROM shops) $q$,
                'SELECT v, late_reason FROM s_late') THEN 'listed' END;
        IF problem IS NOT NULL THEN
            problem := format('seed %s, round %s: wrong %s', seed, round, problem);
            EXIT;
        END IF;
    END LOOP;
    PERFORM windowing.drop_stream('s');
    RETURN problem;
END $$;

CREATE TABLE kinds (call text, overlaps_itself boolean DEFAULT false);
INSERT INTO kinds VALUES ('tumble(ts, 2000)'), ('session(ts, 700)'), ('state_window(ts, v % 3 = 0)'),
    ('state_window(ts, shift)'), ('count_window(4, order_by => ts)'),
    ('custom_window(ts, int8range((ts + 9000 + shift) / 1500 * 1500 - 9000 - shift, (ts + 9000 + shift) / 1500 * 1500 - 7500 - shift))');
INSERT INTO kinds VALUES ('hop(ts, 1000, 3000)', true), ('cumulate(ts, 1000, 4000)', true),
    ('slidingwindow(ts, 500)', true);

SELECT left(call, 24), key, partners_change, coalesce(string_agg(try(call, key, partners_change, seed), '; '), 'ok')
FROM kinds, unnest('{shop,region}'::text[]) key, unnest('{f,t}'::boolean[]) partners_change, generate_series(1, 1) seed
WHERE NOT (partners_change AND overlaps_itself)
GROUP BY call, key, partners_change ORDER BY call COLLATE "C", 2, 3;

DROP SCHEMA lookup_property CASCADE;
