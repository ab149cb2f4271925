-- tumble_fill and the aggregates that see across windows agree with plain SQL on random rows: as
-- queries, and as streams whose rows come late, change, go and are purged.
--
-- For a longer run: PGOPTIONS='-c property.seeds=200' make installcheck REGRESS=measurement_property
SET client_min_messages = error;
SET jit = off;
SET timezone = 'Europe/Berlin';
CREATE SCHEMA measurements;
SET search_path = measurements, public;

-- "at" is the same time in units of three hours, around the night on which the clocks go forward.
CREATE TABLE ev (id int, ts bigint, k int, v int, w numeric,
    at timestamptz GENERATED ALWAYS AS (to_timestamp(1711000800 + ts * 10800)) STORED);
CREATE TABLE keys AS SELECT generate_series(1, 2) AS k;
CREATE SEQUENCE ids;
CREATE TABLE gone (LIKE ev);                  -- the purged rows
CREATE TABLE versions (id int, ts bigint, k int, at timestamptz);
CREATE TABLE used_times (ts bigint PRIMARY KEY);
CREATE TABLE seen (what text PRIMARY KEY);

CREATE TYPE trial AS (seed int, kind text, time text, sizes text, fill_for text, gap text,
    measures text, hides bool, changes bool, purges bool, on_late text, on_update bool,
    watermark_by text, delay int, lateness int, has_index bool, is_dense bool, source text, has_key bool);

CREATE FUNCTION pick(n int) RETURNS int RETURN floor(random() * n);
CREATE FUNCTION one_of(VARIADIC choices text[]) RETURNS text
    RETURN choices[1 + pick(cardinality(choices))];
CREATE FUNCTION number(bigint) RETURNS bigint IMMUTABLE RETURN $1;
CREATE FUNCTION number(timestamptz) RETURNS bigint IMMUTABLE RETURN extract(epoch FROM $1);

CREATE FUNCTION random_trial(seed int, kind text) RETURNS trial LANGUAGE plpgsql AS $$
DECLARE
    t trial;
    zone text := ', time_zone => ''Europe/Berlin''';
BEGIN
    t.seed := seed;
    t.kind := kind;
    t.time := one_of('ts', 'ts', 'at');
    t.is_dense := t.time = 'ts' AND pick(4) = 0;
    t.sizes := CASE
        WHEN t.is_dense AND kind LIKE 'tumble%' THEN '3000'
        WHEN t.is_dense THEN '2000, 4000'
        WHEN t.time = 'ts' AND kind LIKE 'tumble%' THEN one_of('3', '10', '40')
        WHEN t.time = 'ts' AND kind = 'hop' THEN one_of('4, 14', '7, 45', '5, 10')
        WHEN t.time = 'ts' THEN one_of('5, 20', '5, 60')
        WHEN kind LIKE 'tumble%' THEN one_of('''1 day''', '''12 hours''', '''1 month''') || zone
        ELSE one_of('''1 day'', ''3 days''', '''12 hours'', ''2 days''') || zone END;
    t.fill_for := CASE WHEN kind <> 'tumble_fill' THEN NULL
        WHEN t.is_dense THEN '3000'
        WHEN t.time = 'ts' THEN one_of('0', '7', '30', '200')
        WHEN t.sizes LIKE '%hours%' THEN 'interval ''36 hours'''
        ELSE one_of('interval ''2 days''', 'interval ''1 month''') END;
    t.gap := CASE WHEN pick(2) = 0 THEN NULL WHEN t.is_dense THEN '90'
        WHEN t.time = 'ts' THEN one_of('1', '6', '25') ELSE 'interval ''30 hours''' END;
    t.measures := one_of('all', 'all', 'gauges', CASE WHEN kind = 'tumble_fill' THEN 'plain' ELSE 'all' END);
    t.hides := pick(4) = 0;
    t.changes := pick(4) > 0;
    t.purges := seed % 2 = 0;
    t.on_late := CASE WHEN pick(6) = 0 AND NOT t.purges AND kind LIKE 'tumble%' THEN 'side_output' ELSE 'apply' END;
    t.on_update := pick(2) = 0;
    t.watermark_by := one_of(NULL, NULL, 'key');
    t.delay := one_of('0', '0', '6', '40');
    t.lateness := one_of('0', '0', '12');
    t.has_index := pick(2) = 0;
    t.has_key := NOT t.purges AND pick(2) = 0;
    t.source := one_of('ev', 'ev', 'ev LEFT JOIN keys USING (k)', CASE WHEN t.purges OR t.has_key OR NOT t.changes
        OR t.on_late <> 'apply' THEN 'ev' ELSE
        '(SELECT * FROM ev WHERE id % 2 = 0 UNION ALL SELECT * FROM ev WHERE id % 2 = 1) ev' END);
    RETURN t;
END $$;

CREATE FUNCTION columns_of(t trial) RETURNS text RETURN 'during, key, n, ' || CASE t.measures
    WHEN 'all' THEN 'mean, area, last, rise, exact' WHEN 'gauges' THEN 'mean, last' ELSE 'list' END;

CREATE FUNCTION query_of(t trial, source text) RETURNS text RETURN format(
    'SELECT %s(%s, %s) AS during, k AS key, count(*) AS n, %s FROM %s WHERE id > 0 GROUP BY 1, 2 %s',
    t.kind, t.time, t.sizes || coalesce(', fill_for => ' || t.fill_for, ''),
    format(CASE t.measures
        WHEN 'all' THEN 'time_weighted_avg(v%1$s) AS mean, time_integral(v, %2$s%1$s) FILTER (WHERE v < 30) AS area,
            last_known(w::text%1$s) AS last, counter_increase(v) AS rise, counter_increase(w) AS exact'
        WHEN 'gauges' THEN 'time_weighted_avg(v%1$s) AS mean, last_known(w::text%1$s) AS last'
        ELSE 'array_agg(id ORDER BY id) AS list' END,
        ', ' || t.gap, CASE t.time WHEN 'ts' THEN '1' ELSE '''1 second''' END),
    source, CASE WHEN t.hides THEN 'HAVING count(*) <> 1' END);

-- The same in plain SQL. A line has a row for each instant, with the value before it and the time until
-- which its own holds.
CREATE FUNCTION model_of(t trial, source text) RETURNS text RETURN format($q$
    WITH ev AS (%1$s),
    own AS (SELECT %2$s(%3$s, %4$s) AS during, k, id FROM ev),
    windows AS (SELECT during, k FROM own UNION %5$s),
    points AS (
        SELECT DISTINCT ON (line, k, %3$s) line, k, %3$s AS time, value
        FROM ev, LATERAL (VALUES ('v', v), ('low', CASE WHEN v < 30 THEN v END), ('w', w)) l (line, value)
        WHERE value IS NOT NULL ORDER BY line, k, %3$s, id DESC),
    lines AS (
        SELECT *, lag(value) OVER o AS before, least(lead(time) OVER o, time + %6$s) AS until
        FROM points WINDOW o AS (PARTITION BY line, k ORDER BY time)),
    parts AS (
        SELECT w.*, line, value, until IS NULL OR until >= upper(during) AS is_last,
            number(least(until, upper(during))) - number(greatest(time, lower(during))) AS length,
            CASE WHEN time < lower(during) THEN NULL WHEN before IS NULL THEN 0
                 WHEN value < before THEN value ELSE value - before END AS rise
        FROM windows w LEFT JOIN lines l ON coalesce(l.k, 0) = coalesce(w.k, 0)
            AND time < upper(during) AND (until IS NULL OR until > lower(during)))
    SELECT * FROM (
        SELECT during, k AS key,
            sum(value * length) FILTER (WHERE line = 'v')::float8 / sum(length) FILTER (WHERE line = 'v') AS mean,
            sum(value * length) FILTER (WHERE line = 'low')::float8 AS area,
            min(value) FILTER (WHERE line = 'w' AND is_last)::text AS last,
            sum(rise) FILTER (WHERE line = 'v') AS rise, sum(rise) FILTER (WHERE line = 'w') AS exact
        FROM parts GROUP BY 1, 2) p,
    LATERAL (SELECT count(*) AS n, array_agg(id ORDER BY id) AS list
             FROM own WHERE own.during = p.during AND own.k IS NOT DISTINCT FROM p.key) o
    WHERE NOT (%7$L AND n = 1) $q$,
    source, replace(t.kind, '_fill', ''), t.time, t.sizes,
    CASE WHEN t.fill_for IS NULL THEN 'SELECT during, k FROM own' ELSE format(
        'SELECT tumble_series(upper(during), upper(during) + %s, %s), k FROM own', t.fill_for, t.sizes) END,
    coalesce(t.gap, CASE t.time WHEN 'ts' THEN 'NULL::int' ELSE 'NULL::interval' END), t.hides);

CREATE PROCEDURE expect_none(t trial, what text, query text) LANGUAGE plpgsql AS $$
DECLARE
    rows text;
BEGIN
    EXECUTE format('SELECT string_agg(q::text, E''\n'') FROM (%s) q', query) INTO rows;
    IF rows IS NOT NULL THEN
        RAISE '% in %', what, to_json(t) USING DETAIL = rows;
    END IF;
END $$;

CREATE PROCEDURE expect_same(t trial, what text, actual text, expected text,
    condition text DEFAULT 'true') LANGUAGE plpgsql AS $$
BEGIN
    CALL expect_none(t, what || ' is wrong', format($q$
        WITH a AS (SELECT %1$s FROM (%2$s) r WHERE %4$s), e AS (SELECT %1$s FROM (%3$s) r WHERE %4$s)
        SELECT 'has', * FROM (TABLE a EXCEPT ALL TABLE e) d
        UNION ALL SELECT 'lacks', * FROM (TABLE e EXCEPT ALL TABLE a) d $q$,
        columns_of(t), actual, expected, condition));
END $$;

-- Mostly recent. A row that is updated moves in its table, so without a primary key no two have one time.
CREATE FUNCTION a_time(t trial, now int) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    scale int := CASE WHEN t.is_dense THEN 50 ELSE 1 END;
    time bigint := now * scale - pick(scale * one_of('8', '8', '30', '120')::int);
BEGIN
    WHILE t.changes AND NOT t.has_key LOOP
        INSERT INTO used_times VALUES (time) ON CONFLICT DO NOTHING;
        EXIT WHEN FOUND;
        time := time + 1;
    END LOOP;
    RETURN time;
END $$;
CREATE FUNCTION a_key(t trial) RETURNS int RETURN CASE WHEN t.is_dense AND pick(20) > 0 THEN 1 ELSE nullif(pick(3), 0) END;
CREATE FUNCTION a_value() RETURNS int RETURN CASE WHEN pick(5) > 0 THEN pick(100) END;

CREATE PROCEDURE add_rows(t trial, now int, how_many int) LANGUAGE sql AS $$
    INSERT INTO ev SELECT nextval('ids'), a_time(t, now), a_key(t), a_value(),
        CASE WHEN t.seed % 5 > 1 OR pick(10) = 0 THEN a_value() * nullif(pick(3), 0) * 0.25 END
    FROM generate_series(1, how_many * CASE WHEN t.is_dense THEN 12 ELSE 1 END);
$$;

CREATE PROCEDURE change_rows(t trial, now int) LANGUAGE plpgsql AS $$
DECLARE
    chosen int[] := ARRAY(SELECT id FROM (SELECT id FROM ev ORDER BY id DESC LIMIT one_of('10', '1000')::int) e
                          ORDER BY random() LIMIT 1 + pick(3));
BEGIN
    CASE pick(5)
    WHEN 0 THEN UPDATE ev SET v = a_value(), w = a_value() WHERE id = ANY (chosen);
    WHEN 1 THEN UPDATE ev SET k = a_key(t) WHERE id = ANY (chosen);
    WHEN 2 THEN UPDATE ev SET ts = a_time(t, now) WHERE id = ANY (chosen);
    ELSE
        SET LOCAL windowing.deletes = 'correct';
        DELETE FROM ev WHERE id = ANY (chosen);
    END CASE;
END $$;

-- The oldest rows, some from the middle, some of the oldest, or all.
CREATE PROCEDURE purge_rows(t trial, now int) LANGUAGE plpgsql AS $$
DECLARE
    old bigint := (now - pick(100)) * CASE WHEN t.is_dense THEN 50 ELSE 1 END;
    since bigint := one_of(NULL, NULL, (old - 10)::text);
    divisor int := one_of('1', '1', '1', '2');
BEGIN
    IF pick(8) = 0 THEN
        INSERT INTO gone TABLE ev;
        TRUNCATE ev;
        RETURN;
    END IF;
    SET LOCAL windowing.deletes = 'purge';
    WITH taken AS (DELETE FROM ev WHERE ts <@ int8range(since, old) AND id % divisor = 0 RETURNING *)
    INSERT INTO gone TABLE taken;
END $$;

-- A row that is listed as frozen or as changed excuses its key's windows from there on. Of the empty
-- windows, the live view has those that have begun, and the table those that have been emitted.
CREATE PROCEDURE check_stream(t trial, is_done bool) LANGUAGE plpgsql AS $$
DECLARE
    model text := model_of(t, 'SELECT * FROM (TABLE ev UNION ALL TABLE gone) e
        WHERE id NOT IN (SELECT id FROM s_late WHERE late_reason = ''late'')');
    unexcused text := format($q$ NOT EXISTS (
        SELECT FROM versions v JOIN s_late l USING (id)
        WHERE late_reason <> 'late' AND v.k IS NOT DISTINCT FROM r.key AND v.%s < upper(during)) $q$, t.time);
BEGIN
    CALL expect_same(t, 'the live view', 'TABLE s_live', model, unexcused || CASE WHEN is_done THEN '' ELSE
        format(' AND (n > 0 OR lower(during) <= (SELECT max(%s) FROM (TABLE ev UNION ALL TABLE gone) e))', t.time) END);
    CALL expect_same(t, 'the table', 'TABLE s', 'SELECT * FROM s_live WHERE (during, coalesce(key, 0)) IN
        (SELECT during, coalesce(key, 0) FROM s) OR is_final' || CASE WHEN t.on_update THEN ' OR n > 0' ELSE '' END);
    CALL expect_same(t, 'the ledger', format(
        '(SELECT %1$s FROM s_ledger WHERE entry_sign = 1) EXCEPT ALL (SELECT %1$s FROM s_ledger WHERE entry_sign = -1)',
        columns_of(t)), 'SELECT * FROM s_live WHERE is_final');
    IF NOT EXISTS (SELECT FROM s_late) THEN
        CALL expect_none(t, 'verify finds a problem', 'SELECT * FROM windowing.verify(''s'')');
    END IF;
    IF NOT t.purges AND t.on_late = 'apply' THEN
        CALL expect_none(t, 'a row is listed', 'TABLE s_late');
    END IF;
    INSERT INTO seen SELECT DISTINCT late_reason FROM s_late ON CONFLICT DO NOTHING;
END $$;

CREATE PROCEDURE trial(seed int, kind text) LANGUAGE plpgsql AS $$
DECLARE
    t trial;
    now int := 0;
    unit interval;
BEGIN
    PERFORM setseed(('x' || left(md5(seed || kind), 7))::bit(28)::int / 2.0 ^ 28);
    t := random_trial(seed, kind);
    t.changes := t.changes AND t.on_late = 'apply';
    unit := CASE t.time WHEN 'ts' THEN '1 s' ELSE '3 hours' END;
    PERFORM set_config('work_mem', CASE WHEN seed % 3 = 0 THEN '64kB' ELSE '4MB' END, false);
    PERFORM windowing.drop_stream('s', if_exists => true);
    TRUNCATE ev, gone, versions, used_times;
    DROP INDEX IF EXISTS by_time;
    ALTER TABLE ev ALTER v TYPE int, DROP CONSTRAINT IF EXISTS ev_pkey;
    IF t.has_key THEN
        ALTER TABLE ev ADD PRIMARY KEY (id);
    END IF;
    IF t.has_index THEN
        EXECUTE format('CREATE INDEX by_time ON ev (%s)', t.time);
    END IF;

    CALL add_rows(t, now, pick(2) * 15);
    PERFORM windowing.create_stream('s', query_of(t, t.source),
        on_late => t.on_late, emit => CASE WHEN t.on_update THEN 'on_update' ELSE 'on_close' END,
        watermark_delay => t.delay * unit, allowed_lateness => t.lateness * unit, idle_timeout => NULL,
        watermark_by => nullif(ARRAY[t.watermark_by], '{NULL}'), ledger => true, every => NULL);
    PERFORM windowing.advance('s');

    FOR round IN 1..7 LOOP
        now := now + one_of('0', '5', '10', '20', '60')::int;
        FOR statement IN 1..1 + pick(5) LOOP
            INSERT INTO versions SELECT id, ts, k, at FROM ev EXCEPT TABLE versions;
            CASE one_of('add', 'add', 'add', 'change', 'change', 'change', 'purge')
            WHEN 'add' THEN CALL add_rows(t, now, 1 + pick(8));
            WHEN 'change' THEN IF t.changes THEN CALL change_rows(t, now); END IF;
            ELSE IF t.purges THEN CALL purge_rows(t, now); END IF;
            END CASE;
        END LOOP;
        INSERT INTO versions SELECT id, ts, k, at FROM ev EXCEPT TABLE versions;
        IF round = 4 AND pick(4) = 0 THEN
            ALTER TABLE ev ALTER v TYPE bigint;
        END IF;
        PERFORM windowing.advance('s');
        IF NOT t.purges AND t.on_late = 'apply' AND pick(12) = 0 THEN
            PERFORM windowing.alter_stream('s', query => replace(query_of(t, t.source), 'id > 0', 'id > -' || round));
        END IF;

        IF NOT t.purges AND t.on_late = 'apply' AND pick(4) = 0 THEN
            EXECUTE format(one_of('SELECT windowing.reset(''s'', %L)', 'SELECT windowing.repair(''s'', %L)',
                                  'SELECT windowing.repair(''s'', %L, key => ''{"key": 1}'')'),
                (SELECT CASE t.time WHEN 'ts' THEN ts::text ELSE at::text END FROM ev ORDER BY random() LIMIT 1));
        END IF;
        CALL check_stream(t, false);
    END LOOP;

    PERFORM windowing.advance('s', 'infinity');
    CALL check_stream(t, true);
    CALL expect_same(t, 'the query', query_of(t, '(TABLE ev ORDER BY id) ev'), model_of(t, 'TABLE ev'));
    COMMIT;
END $$;

DO $$
BEGIN
    FOR seed IN 1..coalesce(current_setting('property.seeds', true), '6')::int LOOP
        CALL trial(seed, 'tumble');
        CALL trial(seed, 'tumble_fill');
        CALL trial(seed, 'hop');
        CALL trial(seed, 'cumulate');
    END LOOP;
END $$;
SELECT * FROM seen ORDER BY what;

SELECT windowing.drop_stream('s');
DROP SCHEMA measurements CASCADE;
