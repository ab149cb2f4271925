-- Streams over UNION ALL follow three tables whose rows come out of order and out of step, change, go and
-- are purged at random. After each pass they must agree with their query, and have the watermark of the
-- slowest table.
--
-- For a longer run: PGOPTIONS='-c property.seeds=200' make installcheck REGRESS=union_property
SET client_min_messages = error;
SET jit = off;
CREATE SCHEMA unions;
SET search_path = unions, public;

-- They differ in the names, the order and the types of their columns. The views hide that from the trial.
CREATE TABLE a (id serial PRIMARY KEY, ts bigint, k int, v int);
CREATE TABLE b (amount smallint, shop int, at int, id serial) PARTITION BY HASH (id);
CREATE TABLE b_0 PARTITION OF b FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE b_1 PARTITION OF b FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE c (LIKE a INCLUDING ALL);
CREATE INDEX ON a (ts);
CREATE INDEX ON b (at);
CREATE VIEW table_0 AS TABLE a;
CREATE VIEW table_1 (id, ts, k, v) AS SELECT id, at, shop, amount FROM b;
CREATE VIEW table_2 AS TABLE c;
CREATE TABLE shops (shop int PRIMARY KEY, k int);
INSERT INTO shops VALUES (0, 1), (1, 1), (2, NULL);

CREATE TABLE gone (source int, LIKE a);   -- the purged rows
CREATE TABLE used_times (ts bigint PRIMARY KEY);
CREATE TABLE seen (what text PRIMARY KEY);

CREATE FUNCTION pick(n int) RETURNS int RETURN floor(random() * n);
CREATE FUNCTION one_of(VARIADIC choices text[]) RETURNS text
    RETURN choices[1 + pick(cardinality(choices))];

-- No two rows have one time, as the order of arrival is not known across tables.
CREATE FUNCTION a_time(now int, floor int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    time int := greatest(now - pick(one_of('10', '10', '40', '150')::int), floor);
BEGIN
    LOOP
        INSERT INTO used_times VALUES (time) ON CONFLICT DO NOTHING;
        EXIT WHEN FOUND;
        time := time + 1;
    END LOOP;
    RETURN time;
END $$;

-- With "%1$s" for a, "%2$s" for b and "%3$s" for c.
CREATE FUNCTION random_from(may_repeat bool) RETURNS text RETURN one_of(
    'SELECT ts, k, v FROM %1$s a UNION ALL SELECT at, shop, amount FROM %2$s b '
    'UNION ALL SELECT ts, k, -v FROM %3$s c WHERE v %% 3 > 0',
    'SELECT at AS ts, k, amount AS v FROM %2$s b JOIN shops USING (shop) '
    'UNION ALL SELECT ts, k, v FROM (SELECT * FROM %1$s a UNION ALL SELECT * FROM %3$s c) both_',
    CASE WHEN may_repeat THEN
        'SELECT ts, k, v FROM %1$s a UNION ALL SELECT ts, 7, k FROM %1$s a WHERE v > 50 ' ELSE
        'SELECT ts, k, v FROM %1$s a WHERE v > 50 ' END ||
    'UNION ALL SELECT ts, k, v FROM %3$s c UNION ALL SELECT at, NULL, amount FROM %2$s b');

CREATE FUNCTION with_purged(source int) RETURNS text RETURN format(
    '(SELECT id, ts AS %s, k AS %s, v AS %s FROM (TABLE table_%s UNION ALL SELECT id, ts, k, v FROM gone WHERE source = %4$s) t)',
    VARIADIC CASE source WHEN 1 THEN '{at, shop, amount}'::text[] ELSE '{ts, k, v}' END || source::text);

CREATE PROCEDURE expect_none(trial text, what text, query text) LANGUAGE plpgsql AS $$
DECLARE
    rows text;
BEGIN
    EXECUTE format('SELECT string_agg(q::text, '' '') FROM (%s) q', query) INTO rows;
    IF rows IS NOT NULL THEN
        RAISE '% in %', what, trial USING DETAIL = rows;
    END IF;
END $$;

CREATE PROCEDURE trial(seed int, call text) LANGUAGE plpgsql AS $$
DECLARE
    name text := format('seed %s of %s', seed, call);
    is_additive bool := call ~ '^(tumble|hop|cumulate)' AND seed % 2 = 0;
    has_changes bool := seed % 3 > 0;
    delay int;
    query text;
    whole text;
    nows int[] := '{0, 0, 0}';
    newest bigint[] := '{NULL, NULL, NULL}';   -- the greatest time that each table has had
    floor int := -1000;                        -- all purged rows are older
    source int;
    greatest_now bigint;
    slowest bigint;
BEGIN
    PERFORM setseed(('x' || left(md5(name), 7))::bit(28)::int / 2.0 ^ 28);
    PERFORM windowing.drop_stream('s', if_exists => true);
    TRUNCATE a, b, c, gone, used_times RESTART IDENTITY;
    delay := one_of('0', '8', '30');
    query := format('SELECT %s AS during, k, count(*) AS n, %s(v) AS total FROM (%s) u GROUP BY 1, 2',
                    call, CASE WHEN is_additive THEN 'sum' ELSE 'max' END,
                    random_from(call !~ '^(state|count)'));
    whole := format(query, with_purged(0), with_purged(1), with_purged(2));

    FOR round IN 0..10 LOOP
        IF round = seed % 2 THEN
            PERFORM windowing.create_stream('s', format(query, 'a', 'b', 'c'),
                watermark_delay => delay * interval '1 s', ledger => true, every => NULL);
            PERFORM windowing.advance('s');
        END IF;
        FOR statement IN 1..2 + pick(5) LOOP
            source := pick(3);
            CASE one_of('add', 'add', 'add', CASE WHEN has_changes AND round > 1 THEN
                                                 one_of('update', 'move', 'delete', 'purge') ELSE 'add' END)
            WHEN 'add' THEN
                nows[source + 1] := nows[source + 1] + one_of('0', '20', '50', '120')::int;
                EXECUTE format('INSERT INTO table_%s (ts, k, v) SELECT a_time($1, $2), pick(3), pick(100) '
                               'FROM generate_series(0, $3)', source)
                    USING nows[source + 1], floor, pick(8);
            WHEN 'update' THEN
                EXECUTE format('UPDATE table_%s SET (k, v) = (pick(3), pick(100)) WHERE pick(5) = 0', source);
            WHEN 'move' THEN
                EXECUTE format('UPDATE table_%s SET ts = a_time($1, $2) WHERE pick(8) = 0', source)
                    USING nows[source + 1], floor;
            WHEN 'delete' THEN
                SET LOCAL windowing.deletes = 'correct';
                EXECUTE format('DELETE FROM table_%s WHERE pick(5) = 0', source);
            ELSE
                -- Only counts and sums stay exact once they are frozen.
                CONTINUE WHEN NOT is_additive;
                SET LOCAL windowing.deletes = 'purge';
                floor := greatest(floor, nows[source + 1] - 60);
                EXECUTE format('WITH taken AS (DELETE FROM table_%s WHERE ts < $1 RETURNING *) '
                               'INSERT INTO gone SELECT %1$s, * FROM taken', source) USING floor;
            END CASE;
            EXECUTE format('SELECT max(ts) FROM table_%s', source) INTO greatest_now;
            newest[source + 1] := greatest(newest[source + 1], greatest_now);
            IF pick(2) = 0 THEN
                COMMIT;
            END IF;
        END LOOP;
        CONTINUE WHEN round < seed % 2;

        PERFORM windowing.advance('s', CASE WHEN round = 10 THEN 1e9::bigint END);
        CALL expect_none(name, 'the live view is wrong', format(
            '(SELECT during, k, n, total FROM s_live WHERE n > 0 EXCEPT ALL (%s)) UNION ALL '
            '((%1$s) EXCEPT ALL SELECT during, k, n, total FROM s_live)', whole));
        CALL expect_none(name, 'the ledger is wrong',
            'SELECT during, k FROM (SELECT during, k, entry_sign * n AS n FROM s_ledger '
            'UNION ALL SELECT during, k, -n FROM s_live WHERE is_final) l GROUP BY 1, 2 HAVING sum(n) <> 0');
        CALL expect_none(name, 'a row is listed', 'TABLE s_late');
        CALL expect_none(name, 'verify finds a problem', 'SELECT * FROM windowing.verify(''s'')');
        slowest := (SELECT min(time) FROM unnest(newest) time HAVING count(time) = 3);
        CALL expect_none(name, 'the watermark is wrong', format(
            'SELECT watermark_integer FROM windowing.streams WHERE stream = ''s''::regclass AND %L '
            'AND watermark_integer IS DISTINCT FROM %L::bigint',
            NOT has_changes AND round < 10, slowest - delay));
    END LOOP;

    INSERT INTO seen SELECT 'a sealed row of ' || split_part(call, '(', 1) || ' changed' FROM s_ledger WHERE entry_sign = -1
    UNION SELECT 'a purge' FROM gone
    ON CONFLICT DO NOTHING;
END $$;

-- A trial prints nothing unless it fails.
SELECT coalesce(current_setting('property.seeds', true), '4') AS seeds \gset
\set ECHO errors
\set SHOW_CONTEXT never
SELECT format('CALL trial(%s, %L)', seed, call)
FROM unnest(ARRAY['tumble(ts, 20)', 'hop(ts, 10, 35)', 'cumulate(ts, 10, 50)', 'session(ts, 9)',
                  'slidingwindow(ts, 12, 3)', 'state_window(ts, v > 40)', 'count_window(4, 2, ts)']) call,
     generate_series(1, :seeds) seed \gexec
\set ECHO all

-- The trials did reach the cases that matter.
SELECT what FROM seen ORDER BY what COLLATE "C";

DROP SCHEMA unions CASCADE;
