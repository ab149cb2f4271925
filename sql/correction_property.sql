-- Streams of every kind follow a table whose rows come late, change, go and are purged at random.
-- After each pass they must agree with their query on all rows, the purged ones included.
--
-- For a longer run: PGOPTIONS='-c property.seeds=200' make installcheck REGRESS=correction_property
SET client_min_messages = error;
SET jit = off;
CREATE SCHEMA corrections;
SET search_path = corrections, public;

CREATE TABLE ev (id int PRIMARY KEY, ts int, k int, v int, up boolean, unread int);
CREATE SEQUENCE ids;
CREATE TABLE gone (LIKE ev);                  -- the purged rows
CREATE TABLE purges (times int8range);
CREATE TABLE versions (id int, ts int, k int, v int, up boolean);   -- all that each row has been
CREATE TABLE teams (k int, team int);         -- the lookup
CREATE TABLE used_times (ts int PRIMARY KEY);
CREATE TABLE seen (what text PRIMARY KEY);

CREATE TYPE trial AS (seed int, kind text, call text, measures text, lookup text, filter text,
    purges bool, on_late text, on_update bool, watermark_by text, delay int, lateness int,
    above text, has_index bool);

CREATE FUNCTION pick(n int) RETURNS int RETURN floor(random() * n);
CREATE FUNCTION one_of(VARIADIC choices text[]) RETURNS text
    RETURN choices[1 + pick(cardinality(choices))];

-- A row's windows do not depend on other rows.
CREATE FUNCTION is_fixed(t trial) RETURNS bool IMMUTABLE
    RETURN t.kind IN ('tumble', 'hop', 'long hop', 'cumulate', 'custom');

-- Even its frozen windows take every correction.
CREATE FUNCTION is_additive(t trial) RETURNS bool IMMUTABLE
    RETURN is_fixed(t) AND t.measures IN ('count and sum', 'sparse sums');

-- Some rows have a NULL gap, which is an error.
CREATE FUNCTION has_bad_gaps(t trial) RETURNS bool IMMUTABLE RETURN t.call = 'session(ts, 1 + v % 9)';

CREATE FUNCTION random_trial(seed int, kind text) RETURNS trial LANGUAGE plpgsql AS $$
DECLARE
    t trial;
BEGIN
    t.seed := seed;
    t.kind := kind;
    t.call := CASE kind
        WHEN 'tumble' THEN format('tumble(ts, %s)', one_of('3', '10', '70'))
        WHEN 'hop' THEN format('hop(ts, %s, %s)', one_of('4', '7'), one_of('14', '45'))
        WHEN 'long hop' THEN 'hop(ts, 1, 130)'
        WHEN 'cumulate' THEN format('cumulate(ts, 5, %s)', one_of('20', '60'))
        WHEN 'custom' THEN 'custom_window(ts, tumble(ts, 10 + coalesce(v, 0) % 2 * 15))'
        WHEN 'session' THEN format('session(ts, %s)', one_of('2', '7', '12'))
        WHEN 'chain' THEN format('session(ts, %s)', one_of(
            '1 + coalesce(v, 0) % 20', '1 + v % 9', '12, 8', '30, 25', '7, 20', '20, ends_when => up',
            '1 + coalesce(v, 0) % 20, 15, v % 5 = 0', '1 + coalesce(v, 0) % 30, ends_when => v % 5 = 0'))
        WHEN 'lookback' THEN format('slidingwindow(ts, %s)', one_of('9', '150'))
        WHEN 'lookahead' THEN 'slidingwindow(ts, 6, 3)'
        WHEN 'state' THEN 'state_window(ts, up)'
        WHEN 'count' THEN format('count_window(5, %s, ts)', one_of('2', '5')) END;
    t.measures := one_of('count and sum', 'sparse sums', one_of('max', 'distinct and having'));
    IF t.measures = 'max' AND is_fixed(t) AND seed % 4 > 1 THEN
        t.measures := 'sum and avg';
    END IF;
    t.filter := one_of(NULL, 'plain', 'failing');
    t.purges := seed % 2 = 0;
    t.on_late := CASE WHEN is_fixed(t) AND pick(5) = 0 THEN 'side_output' ELSE 'apply' END;
    t.lookup := one_of(NULL, NULL, NULL, 'fixed', 'fans out',
        CASE WHEN is_additive(t) AND NOT t.purges AND t.on_late = 'apply' THEN 'changes' END);
    t.on_update := pick(2) = 0;
    t.watermark_by := one_of(NULL, NULL,
        CASE WHEN t.lookup IS DISTINCT FROM 'changes' OR kind IN ('tumble', 'custom') THEN 'key' END);
    t.delay := one_of('0', '0', '6', '40');
    t.lateness := one_of('0', '0', '12');
    t.above := CASE WHEN kind <> 'count' THEN
        one_of(NULL, 'tumble(lower(during), 30)', 'hop(lower(during), 20, 40)',
               'session(lower(during), 10)') END;
    t.has_index := pick(2) = 0;
    RETURN t;
END $$;

-- With "safe", the filter leaves out the rows on which it would fail.
CREATE FUNCTION query_of(t trial, source text, safe bool) RETURNS text RETURN concat_ws(' ',
    'SELECT', t.call, 'AS during,', CASE WHEN t.lookup IS NULL THEN 'k' ELSE 'team' END, 'AS key,',
    CASE t.measures
        WHEN 'count and sum' THEN 'count(*) AS n, sum(v) AS total'
        WHEN 'sparse sums' THEN
            'count(v) FILTER (WHERE up) AS n, sum(trim_scale(v * 0.25)) FILTER (WHERE v < 60) AS total'
        WHEN 'max' THEN 'count(*) AS n, max(v) AS total'
        WHEN 'sum and avg' THEN 'sum(v) AS n, avg(v) AS total'
        ELSE 'count(DISTINCT v) AS n, sum(v) AS total' END,
    'FROM', source,
    CASE WHEN t.lookup IS NOT NULL THEN 'JOIN teams ON teams.k = coalesce(ev.k, 0)' END,
    CASE WHEN t.filter = 'failing' AND NOT safe THEN 'WHERE 100 / (v % 10) > 0'
         WHEN t.filter IS NOT NULL THEN 'WHERE v % 10 > 0'
         WHEN safe AND has_bad_gaps(t) THEN 'WHERE v IS NOT NULL' END,
    'GROUP BY 1, 2',
    CASE WHEN t.measures = 'distinct and having' THEN 'HAVING sum(v) % 7 > 0' END);

CREATE FUNCTION cascade_of(t trial, source text) RETURNS text
    RETURN format('SELECT %s AS during, 0 AS key, sum(n) AS n, %s(total) AS total FROM %s GROUP BY 1',
                  t.above, CASE WHEN t.seed % 3 = 0 THEN 'max' ELSE 'sum' END, source);

-- Mostly recent. The source does not say in which order rows arrived, so where that would matter, no
-- two have one time.
CREATE FUNCTION a_time(t trial, now int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    time int := CASE WHEN pick(40) > 0 THEN now - pick(one_of('8', '8', '30', '120')::int) END;
BEGIN
    WHILE t.kind IN ('state', 'count') AND time IS NOT NULL LOOP
        INSERT INTO used_times VALUES (time) ON CONFLICT DO NOTHING;
        EXIT WHEN FOUND;
        time := time + 1;
    END LOOP;
    RETURN time;
END $$;
CREATE FUNCTION a_key() RETURNS int RETURN nullif(pick(3), 0);
CREATE FUNCTION a_value() RETURNS int RETURN CASE WHEN pick(8) > 0 THEN pick(100) END;

CREATE FUNCTION some_ids() RETURNS int[] RETURN ARRAY(
    SELECT id FROM (SELECT id FROM ev ORDER BY id DESC LIMIT one_of('10', '1000')::int) e
    ORDER BY random() LIMIT 1 + pick(3));

CREATE PROCEDURE remember() BEGIN ATOMIC
    INSERT INTO versions SELECT id, ts, k, v, up FROM ev EXCEPT TABLE versions;
END;

CREATE PROCEDURE add_rows(t trial, now int, how_many int) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ev SELECT nextval('ids'), a_time(t, now), a_key(), a_value(), pick(3) = 0
    FROM generate_series(1, how_many);
    CALL remember();
END $$;

-- A seed above 1,000 changes half of the rows at once.
CREATE PROCEDURE change_rows(t trial, now int) LANGUAGE plpgsql AS $$
DECLARE
    chosen int[] := CASE WHEN t.seed <= 1000 THEN some_ids()
                         ELSE ARRAY(SELECT id FROM (SELECT id FROM ev ORDER BY id) e WHERE pick(2) = 0) END;
BEGIN
    CASE pick(8)
    WHEN 0, 1 THEN UPDATE ev SET v = a_value(), up = pick(3) = 0 WHERE id = ANY (chosen);
    WHEN 2 THEN UPDATE ev SET k = a_key() WHERE id = ANY (chosen);
    WHEN 3 THEN UPDATE ev SET ts = a_time(t, now) WHERE id = ANY (chosen);
    WHEN 4 THEN UPDATE ev SET unread = now, v = v + (pick(10) = 0)::int;
    WHEN 5 THEN
        INSERT INTO ev SELECT id, a_time(t, now), a_key(), a_value(), pick(3) = 0
        FROM unnest(chosen || nextval('ids')::int) id
        ON CONFLICT (id) DO UPDATE SET (ts, k, v) = (excluded.ts, excluded.k, excluded.v);
    ELSE
        SET LOCAL windowing.deletes = 'correct';
        DELETE FROM ev WHERE id = ANY (chosen);
    END CASE;
    CALL remember();
END $$;

-- Without bounds, it truncates.
CREATE PROCEDURE purge_rows(times int4range, only_key int) LANGUAGE plpgsql AS $$
BEGIN
    IF times IS NULL THEN
        INSERT INTO gone TABLE ev;
        INSERT INTO purges SELECT int8range(NULL, max(ts), '(]') FROM versions;
        TRUNCATE ev;
        RETURN;
    END IF;
    SET LOCAL windowing.deletes = 'purge';
    WITH taken AS (DELETE FROM ev WHERE ts <@ times AND (only_key IS NULL OR k = only_key) RETURNING *),
        kept AS (INSERT INTO gone TABLE taken)
    INSERT INTO purges SELECT int8range(min(ts), max(ts), '[]') FROM taken HAVING count(*) > 0;
END $$;

CREATE TYPE outcome AS (during int8range, key int, n numeric, total numeric);

CREATE FUNCTION rows_of(query text) RETURNS outcome[] LANGUAGE plpgsql AS $$
DECLARE
    rows outcome[];
BEGIN
    EXECUTE format('SELECT ARRAY(SELECT (during, key, n, total)::outcome FROM (%s) q)', query) INTO rows;
    RETURN rows;
END $$;

-- Rows are compared as text, so that a number's scale counts too.
CREATE FUNCTION minus(a outcome[], b outcome[]) RETURNS outcome[] RETURN ARRAY(
    SELECT r::outcome FROM (SELECT unnest(a)::text EXCEPT ALL SELECT unnest(b)::text) d (r) ORDER BY 1);

CREATE PROCEDURE expect_same(t trial, what text, actual outcome[], expected outcome[])
    LANGUAGE plpgsql AS $$
BEGIN
    IF minus(actual, expected) || minus(expected, actual) <> '{}' THEN
        RAISE '% is wrong in %', what, to_json(t) USING DETAIL = format(
            'It has %s, and lacks %s.', minus(actual, expected), minus(expected, actual));
    END IF;
END $$;

CREATE PROCEDURE expect_none(t trial, what text, query text) LANGUAGE plpgsql AS $$
DECLARE
    rows text;
BEGIN
    EXECUTE format('SELECT string_agg(q::text, '' '') FROM (%s) q', query) INTO rows;
    IF rows IS NOT NULL THEN
        RAISE '% in %', what, to_json(t) USING DETAIL = rows;
    END IF;
END $$;

CREATE FUNCTION is_frozen(during int8range) RETURNS bool STABLE
    RETURN EXISTS (SELECT FROM purges WHERE times && during);

-- A frozen sum may be 0 for NULL and keep digits that it no longer needs. An emptied window may stay.
CREATE FUNCTION loosened(rows outcome[]) RETURNS outcome[] STABLE RETURN ARRAY(
    SELECT CASE WHEN is_frozen(during) THEN (during, key, n, trim_scale(coalesce(total, 0)))::outcome
                ELSE r END
    FROM unnest(rows) r WHERE NOT is_frozen(during) OR n <> 0 OR total <> 0);

-- A row may be under the key that it had when it was counted, but it is under exactly one.
CREATE FUNCTION over_all_keys(rows outcome[]) RETURNS outcome[] RETURN ARRAY(
    SELECT (during, NULL, sum(n), trim_scale(sum(total)))::outcome FROM unnest(rows) GROUP BY during);

-- Leaves out the windows that may differ because of a change that is listed as frozen. Sessions and
-- runs pass a difference on to their neighbours, which HAVING may hide, and counts to all later windows.
-- Nor is a frozen run ever joined to a neighbour that comes to have the same state.
CREATE FUNCTION unexcused(t trial, rows outcome[], differing outcome[]) RETURNS outcome[]
    LANGUAGE plpgsql AS $$
BEGIN
    RETURN ARRAY(
        WITH listed AS (
            SELECT v.ts::bigint, CASE WHEN t.lookup IS NULL THEN v.k ELSE team END AS key
            FROM versions v JOIN teams ON teams.k = coalesce(v.k, 0)
            WHERE id IN (SELECT id FROM s_late WHERE late_reason IN ('frozen', 'changed'))),
        chains AS (
            SELECT key, unnest(range_agg(int8range(lower(during), upper(during), '[]'))) AS times
            FROM unnest(differing) GROUP BY key),
        unjoined AS (
            SELECT key, during FROM unnest(differing) whole
            WHERE t.kind = 'state' AND is_frozen(during) AND (t.measures LIKE '%having' OR during = (
                SELECT range_merge(range_agg(part.during)) FROM unnest(differing) part
                WHERE part.key IS NOT DISTINCT FROM whole.key AND part.during <@ whole.during
                  AND part.during <> whole.during))
            UNION ALL
            SELECT d.key, d.during FROM unnest(differing) d JOIN s_live l
                ON l.key IS NOT DISTINCT FROM d.key AND l.during -|- d.during AND is_frozen(l.during)
            WHERE t.kind = 'state' AND t.measures LIKE '%having')
        SELECT r FROM unnest(rows) r WHERE NOT EXISTS (
            SELECT FROM unjoined u WHERE u.key IS NOT DISTINCT FROM r.key AND u.during @> r.during)
        AND NOT EXISTS (
            SELECT FROM listed l WHERE l.key IS NOT DISTINCT FROM r.key AND CASE
                WHEN t.kind = 'count' OR t.kind IN ('session', 'chain', 'state') AND t.measures LIKE '%having' THEN true
                WHEN t.kind IN ('session', 'chain', 'state') THEN EXISTS (
                    SELECT FROM chains c
                    WHERE c.key IS NOT DISTINCT FROM r.key AND c.times @> r.during AND c.times @> l.ts)
                ELSE r.during @> l.ts AND is_frozen(r.during) END));
END $$;

-- "sealed" are the rows that were sealed before the pass.
CREATE PROCEDURE check_answer(t trial, sealed outcome[]) LANGUAGE plpgsql AS $$
DECLARE
    is_exact bool := is_additive(t) AND t.on_late = 'apply'
        AND NOT EXISTS (SELECT FROM s_late WHERE late_detail = 'in unsealed windows only');
    actual outcome[] := rows_of('TABLE s_live');
    expected outcome[] := rows_of(query_of(t, format($q$
        (SELECT * FROM (TABLE ev UNION ALL TABLE gone) e WHERE ts IS NOT NULL
         AND NOT (%L AND id IN (SELECT id FROM s_late WHERE late_reason = 'frozen'))) ev $q$,
        is_exact), true));
    differing outcome[];
BEGIN
    IF t.on_late = 'side_output' THEN
        CALL expect_same(t, 'a sealed window', minus(sealed, actual), '{}');
        actual := minus(actual, sealed);
        expected := ARRAY(SELECT r FROM unnest(expected) r
            WHERE upper(during) + t.lateness + t.delay > (SELECT max(ts) FROM versions)
               OR (during, coalesce(key, -1)) IN (SELECT a.during, coalesce(a.key, -1) FROM unnest(actual) a));
    END IF;
    IF t.lookup = 'changes' THEN
        actual := over_all_keys(actual);
        expected := over_all_keys(expected);
    ELSIF is_additive(t) THEN
        actual := loosened(actual);
        expected := loosened(expected);
    END IF;
    differing := minus(actual, expected) || minus(expected, actual);
    IF NOT is_exact AND differing <> '{}' THEN
        SELECT unexcused(t, minus(actual, expected), differing),
            unexcused(t, minus(expected, actual), differing) INTO actual, expected;
    END IF;
    CALL expect_same(t, 'the live view', actual, expected);
END $$;

CREATE PROCEDURE check_relations(t trial, name text) LANGUAGE plpgsql AS $$
DECLARE
    stored outcome[] := rows_of('TABLE ' || name);
    live outcome[] := rows_of(format('TABLE %s_live', name));
BEGIN
    IF name = 's' THEN
        CALL expect_same(t, 'the table', stored,
                         CASE WHEN t.on_update THEN live ELSE minus(stored, minus(stored, live)) END);
    END IF;
    CALL expect_same(t, 'the replayed changelog of ' || name, stored, rows_of(format(
        'SELECT * FROM (SELECT DISTINCT ON (during, key) * FROM %s_changes '
        'ORDER BY during, key, change_id DESC) c WHERE change_op <> ''delete''', name)));
    CALL expect_none(t, 'a window is final twice', format(
        'SELECT during, key FROM %s_changes WHERE is_final GROUP BY 1, 2 HAVING count(*) > 1', name));
    CALL expect_same(t, 'the ledger of ' || name,
        minus(rows_of(format('SELECT * FROM %s_ledger WHERE entry_sign = 1', name)),
              rows_of(format('SELECT * FROM %s_live WHERE is_final', name))),
        rows_of(format('SELECT * FROM %s_ledger WHERE entry_sign = -1', name)));
END $$;

CREATE PROCEDURE run_pass(t trial, up_to text, of_cascade bool) LANGUAGE plpgsql AS $$
DECLARE
    sealed outcome[] := rows_of('SELECT * FROM s_live WHERE is_final');
BEGIN
    EXECUTE format('SELECT windowing.advance(''s'', %L)', up_to);
    CALL check_answer(t, sealed);
    CALL check_relations(t, 's');

    CALL expect_none(t, 'a row is listed for no good reason', format($q$
        SELECT id, late_reason FROM s_late l WHERE NOT CASE late_reason
            WHEN 'no_time' THEN ts IS NULL
            WHEN 'error' THEN %L = 'failing' AND v %% 10 = 0 OR %L AND v IS NULL
            WHEN 'frozen' THEN EXISTS (
                SELECT FROM purges, versions v WHERE v.id = l.id AND (times @> v.ts::bigint OR NOT %L))
            ELSE %L = 'side_output' END $q$, t.filter, has_bad_gaps(t), is_additive(t), t.on_late));

    -- A change that was listed for reaching a frozen session or run may reach it no longer.
    IF t.on_late = 'apply' AND t.lookup IS DISTINCT FROM 'changes'
            AND NOT (t.kind IN ('session', 'chain', 'state')
                     AND EXISTS (SELECT FROM s_late WHERE late_reason = 'frozen')) THEN
        CALL expect_none(t, 'verify finds a problem', 'SELECT * FROM windowing.verify(''s'')');
    END IF;

    IF to_regclass('above') IS NOT NULL AND of_cascade THEN
        EXECUTE format('SELECT windowing.advance(''above'', %L)', up_to);
        CALL expect_same(t, 'a sealed window of the cascade',
            minus(rows_of('SELECT * FROM above_live WHERE is_final'),
                  rows_of(cascade_of(t, '(SELECT * FROM s_live WHERE is_final) s'))), '{}');

        -- An open window that the cascade has not waited for corrects it only once it is sealed.
        IF NOT EXISTS (SELECT FROM s_live, windowing.streams WHERE stream = 'above'::regclass
                       AND NOT is_final AND lower(during) < watermark_integer) THEN
            CALL expect_same(t, 'the cascade', rows_of('TABLE above_live'),
                             rows_of(cascade_of(t, 's_live')));
            CALL expect_same(t, 'the table of the cascade',
                             minus(rows_of('TABLE above'), rows_of(cascade_of(t, 's'))), '{}');
        END IF;
        CALL check_relations(t, 'above');
        CALL expect_none(t, 'verify finds a problem in the cascade',
                         'SELECT * FROM windowing.verify(''above'')');
    END IF;
END $$;

CREATE PROCEDURE clear(t trial) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('work_mem', CASE WHEN t.seed % 3 = 0 THEN '64kB' ELSE '4MB' END, false);
    PERFORM windowing.drop_stream('above', if_exists => true), windowing.drop_stream('s', if_exists => true);
    TRUNCATE ev, gone, purges, versions, teams, used_times;
    PERFORM setval('ids', 1, false);
    DROP INDEX IF EXISTS ev_ts_idx;
    IF t.has_index THEN
        CREATE INDEX ON ev (ts);
    END IF;
    INSERT INTO teams VALUES (0, NULL), (1, 1), (2, 1);
    INSERT INTO teams SELECT 2, 2 WHERE t.lookup = 'fans out';
END $$;

CREATE PROCEDURE create_stream(t trial) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.create_stream('s', query_of(t, 'ev', false), on_late => t.on_late,
        emit => CASE WHEN t.on_update THEN 'on_update' ELSE 'on_close' END,
        watermark_delay => t.delay * interval '1 s', allowed_lateness => t.lateness * interval '1 s',
        watermark_by => nullif(ARRAY[t.watermark_by], '{NULL}'),
        changelog => true, ledger => true, every => NULL);
    PERFORM windowing.advance('s');
END $$;

CREATE PROCEDURE create_cascade(t trial) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.create_stream('above', cascade_of(t, 's'), on_late => 'apply',
        emit => CASE WHEN t.seed % 5 < 2 THEN 'on_update' ELSE 'on_close' END,
        changelog => true, ledger => true, every => NULL);
END $$;

CREATE PROCEDURE trial(seed int, kind text) LANGUAGE plpgsql AS $$
DECLARE
    t trial;
    now int := 0;
    old int;
BEGIN
    PERFORM setseed(('x' || left(md5(seed || kind), 7))::bit(28)::int / 2.0 ^ 28);
    t := random_trial(seed, kind);
    CALL clear(t);
    CALL add_rows(t, now, pick(2) * 15);
    CALL create_stream(t);

    FOR round IN 1..10 LOOP
        IF t.above IS NOT NULL AND round = 1 + seed % 4 THEN
            CALL create_cascade(t);
        END IF;
        now := now + one_of('0', '5', '10', '20', '60')::int;

        FOR statement IN 1..1 + pick(6) LOOP
            CASE one_of('add', 'add', 'add', 'change', 'change', 'change', 'change', 'other')
            WHEN 'add' THEN CALL add_rows(t, now, 1 + pick(10));
            WHEN 'change' THEN CALL change_rows(t, now);
            ELSE
                -- The oldest rows, some from the middle, those of one key, or rarely all.
                IF t.purges THEN
                    old := now - pick(100);
                    CALL purge_rows(
                        CASE WHEN pick(12) > 0 THEN int4range(one_of(NULL, NULL, (old - 10)::text)::int, old) END,
                        one_of(NULL, NULL, NULL, '1')::int);
                END IF;
                UPDATE teams SET team = a_key() WHERE t.lookup = 'changes';
            END CASE;
            IF pick(2) = 0 THEN
                COMMIT;
            END IF;
        END LOOP;
        IF pick(8) = 0 THEN
            COMMIT;
            CALL change_rows(t, now);
            PERFORM windowing.advance('s') WHERE pick(2) = 0;
            ROLLBACK;
        END IF;
        CALL run_pass(t, NULL, pick(3) > 0);
    END LOOP;

    -- The state that corrections left must carry the open windows to their end.
    CALL run_pass(t, 'infinity', true);

    INSERT INTO seen SELECT 'listed as ' || late_reason FROM s_late
    UNION SELECT 'a sealed row of ' || kind || ' changed' FROM s_ledger WHERE entry_sign = -1
    UNION SELECT 'a frozen row changed' FROM s_ledger WHERE entry_sign = -1 AND is_frozen(during)
    ON CONFLICT DO NOTHING;
END $$;

-- A trial prints nothing unless it fails.
SELECT coalesce(current_setting('property.seeds', true), '4') AS seeds \gset
\set ECHO errors
\set SHOW_CONTEXT never
SELECT format('CALL trial(%s, %L)', seed, kind)
FROM unnest('{tumble, hop, long hop, cumulate, custom, session, chain, lookback, lookahead, state,
              count}'::text[]) kind,
     unnest(ARRAY(SELECT generate_series(1, :seeds) UNION ALL SELECT generate_series(1001, 1000 + :seeds / 2))) seed \gexec

-- Here a row at the very end of a frozen session is refused, and one just after it is then changed.
CALL trial(28, 'chain');
\set ECHO all

-- The trials did reach the cases that matter.
SELECT what FROM seen ORDER BY what COLLATE "C";

DROP SCHEMA corrections CASCADE;
