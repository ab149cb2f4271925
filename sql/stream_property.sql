-- Streams of every kind, fed in random orders and batches, against a model of the rules that is
-- written in plain SQL. After each pass, all that a user can see must be as the model says.
--
-- For a longer run: PGOPTIONS='-c property.seeds=200' make installcheck REGRESS=stream_property
SET client_min_messages = warning;
SET jit = off;
CREATE SCHEMA property;
SET search_path = property, public;

CREATE TYPE event AS (id bigint, ts bigint, k int, v bigint);
CREATE TABLE source (id bigint PRIMARY KEY, ts bigint, k int, v bigint, shard int, at timestamptz);
CREATE TABLE lookup AS SELECT generate_series(0, 2) AS remainder;
ANALYZE lookup;

-- The streams of one trial. Each reads the one before it, and the first reads the source.
CREATE TABLE level (depth int, name text, kind text, a int, b int, delay int, lateness int,
    on_update bool, watermark_by text, keeps_rows bool, has_having bool,
    has_errors bool, has_join bool, in_time bool);

-- The model: what became of each row, the watermarks, and the windows. A window's emit_at and
-- seal_at are the least watermarks at which it is emitted and sealed.
CREATE TABLE fed (id bigint, ts bigint, k int, v bigint, shard int, fate text, is_read bool);
CREATE TABLE mark (depth int, k int, w bigint);
CREATE TABLE model (depth int, k int, during int8range, emit_at bigint, seal_at bigint,
    total bigint, value text, shown bool);
CREATE TABLE seen (what text PRIMARY KEY);

CREATE FUNCTION never() RETURNS bigint IMMUTABLE RETURN 1000000000;
CREATE FUNCTION pick(low int, high int) RETURNS int RETURN low + floor(random() * (high - low + 1));
CREATE FUNCTION round_down(t bigint, size int) RETURNS bigint IMMUTABLE
    RETURN t - (t % size + size) % size;

-- The model counts in integers. For a stream that is in_time, they are microseconds from 1970.
CREATE FUNCTION as_time(t bigint) RETURNS timestamptz IMMUTABLE RETURN to_timestamp(t / 1e6);
CREATE FUNCTION as_numbers(during int8range) RETURNS int8range RETURN during;
CREATE FUNCTION as_numbers(during tstzrange) RETURNS int8range
    RETURN int8range((extract(epoch FROM lower(during)) * 1e6)::bigint,
        (extract(epoch FROM upper(during)) * 1e6)::bigint + upper_inc(during)::int);

-- The windows of a row, for the kinds in which they do not depend on other rows.
CREATE FUNCTION own_windows(l level, ts bigint, v bigint) RETURNS SETOF int8range IMMUTABLE
BEGIN ATOMIC
    SELECT int8range(round_down(ts, l.a), round_down(ts, l.a) + l.a) WHERE l.kind = 'tumble'
    UNION ALL
    SELECT int8range(s, s + l.b) FROM generate_series(round_down(ts, l.a), ts - l.b + 1, -l.a) s
    WHERE l.kind = 'hop'
    UNION ALL
    SELECT int8range(round_down(ts, nullif(l.b, 0)), e)
    FROM generate_series(round_down(ts, nullif(l.b, 0)) + l.b, ts + 1, -l.a) e WHERE l.kind = 'cumulate'
    UNION ALL
    SELECT int8range(round_down(ts, l.a), round_down(ts, l.a) + l.a * (1 + v % 3))
    WHERE l.kind = 'custom';
END;

-- With limits, b is max_length, or 0 for none. A session that has none has ends_when.
CREATE FUNCTION gap_of(l level, v bigint) RETURNS bigint IMMUTABLE
    RETURN l.a * CASE WHEN l.kind = 'own gaps' OR l.a % 2 = 0 THEN 1 + v % 7 ELSE 3 END;
CREATE FUNCTION ends(l level, v bigint) RETURNS bool IMMUTABLE
    RETURN l.kind = 'limits' AND l.b % 2 = 0 AND v % 11 < 2;

-- The windows and when they are emitted and sealed (rule 5): a row for each window and each value in it.
CREATE FUNCTION members(l level, events event[])
    RETURNS TABLE (k int, during int8range, emit_at bigint, seal_at bigint, v bigint)
    LANGUAGE plpgsql AS $$
#variable_conflict use_column
BEGIN
    CASE
    WHEN l.kind = 'session' THEN RETURN QUERY
        SELECT k, int8range(min(ts) OVER w, max(ts) OVER w + l.a), max(ts) OVER w + l.a + 1,
            max(ts) OVER w + l.a + 1 + l.lateness, v
        FROM (SELECT *, count(*) FILTER (WHERE pause > l.a) OVER (PARTITION BY k ORDER BY ts) AS run
              FROM (SELECT *, ts - lag(ts) OVER (PARTITION BY k ORDER BY ts) AS pause
                    FROM unnest(events)) e) e
        WINDOW w AS (PARTITION BY k, run);
    WHEN l.kind IN ('own gaps', 'limits') THEN RETURN QUERY
        WITH RECURSIVE instants AS (
            SELECT k, ts, max(ts + gap_of(l, v)) AS reach, bool_or(ends(l, v)) AS ends,
                row_number() OVER (PARTITION BY k ORDER BY ts) AS n
            FROM unnest(events) GROUP BY k, ts),
        walk AS (
            SELECT k, n, ts, ts AS first, reach, ends FROM instants WHERE n = 1
            UNION ALL
            SELECT i.k, i.n, i.ts, CASE WHEN joins THEN first ELSE i.ts END,
                greatest(i.reach, CASE WHEN joins THEN w.reach END), i.ends
            FROM walk w JOIN instants i ON coalesce(i.k, -1) = coalesce(w.k, -1) AND i.n = w.n + 1,
                LATERAL (SELECT i.ts <= w.reach AND NOT w.ends AND (l.b = 0 OR i.ts < first + l.b)) j (joins)),
        sessions AS (
            SELECT k, first, max(ts) AS last, bool_or(ends)::int AS closed,
                CASE WHEN bool_or(ends) THEN max(ts) ELSE least(max(reach), first + nullif(l.b, 0)) END AS stop
            FROM walk GROUP BY k, first)
        SELECT s.k, int8range(first, stop + closed), stop + 1,
            stop + 1 + closed * (NOT l.in_time)::int + l.lateness, v
        FROM sessions s JOIN unnest(events) e
            ON coalesce(e.k, -1) = coalesce(s.k, -1) AND e.ts BETWEEN first AND last;
    WHEN l.kind IN ('lookback', 'lookahead') THEN RETURN QUERY
        SELECT t.k, int8range(t.ts - l.a, t.ts + l.b, '[]'),
            CASE WHEN l.b = 0 THEN -never() ELSE t.ts + l.b END, t.ts + l.b + 1 + l.lateness, e.v
        FROM (SELECT DISTINCT k, ts FROM unnest(events)) t
        JOIN unnest(events) e
            ON coalesce(e.k, -1) = coalesce(t.k, -1) AND e.ts BETWEEN t.ts - l.a AND t.ts + l.b;
    WHEN l.kind IN ('count', 'ordered count') THEN RETURN QUERY
        SELECT k, during, point, point, v
        FROM (SELECT k, v, int8range(greatest(0, stop - l.b), stop) AS during,
                  coalesce(max(ts + 1) FILTER (WHERE n = stop - 1) OVER (PARTITION BY k, stop),
                           never()) AS point
              FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY ts, id) - 1 AS n
                    FROM unnest(events)) e,
                  generate_series(round_down(n, l.a) + l.a, n + l.b, l.a) stop) e;
    WHEN l.kind = 'state' THEN RETURN QUERY
        WITH instants AS (
            SELECT DISTINCT ON (k, ts) k, ts, v % 4 = 0 AS state FROM unnest(events)
            ORDER BY k, ts, id DESC),
        runs AS (
            SELECT k, ts, lead(ts) OVER (PARTITION BY k ORDER BY ts) AS stop
            FROM (SELECT *, lag(state) OVER (PARTITION BY k ORDER BY ts) FROM instants) i
            WHERE state IS DISTINCT FROM lag)
        SELECT r.k, int8range(r.ts, stop), CASE WHEN stop IS NULL THEN never() ELSE -never() END,
            coalesce(stop + 1 + l.lateness, never()), e.v
        FROM runs r JOIN unnest(events) e
            ON coalesce(e.k, -1) = coalesce(r.k, -1) AND e.ts <@ int8range(r.ts, stop);
    ELSE RETURN QUERY
        SELECT k, w, upper(w), upper(w) + l.lateness, v FROM unnest(events), own_windows(l, ts, v) w;
    END CASE;
END $$;

CREATE FUNCTION windows(l level, events event[]) RETURNS SETOF model
BEGIN ATOMIC
    SELECT l.depth, k, during, emit_at, seal_at, sum(v)::bigint,
        concat_ws(' ', count(*), sum(v), min(v),
                  CASE WHEN l.keeps_rows THEN array_agg(v ORDER BY v) END),
        NOT l.has_having OR sum(v) % 3 <> 0
    FROM members(l, events) GROUP BY k, during, emit_at, seal_at;
END;

-- The watermark that governs a key (rule 4). The stream's own is kept under the key -1.
CREATE FUNCTION w_of(l level, key int) RETURNS bigint STABLE LANGUAGE plpgsql AS $$
BEGIN
    RETURN coalesce((SELECT max(w) FROM mark WHERE depth = l.depth AND k IS NOT DISTINCT FROM
                         CASE WHEN l.watermark_by = 'k' THEN key ELSE -1 END), -never());
END $$;

-- The last column of rule 5's table.
CREATE FUNCTION judge(l level, e fed) RETURNS text STABLE LANGUAGE plpgsql AS $$
DECLARE
    w bigint := w_of(l, e.k);
    in_sealed bool;
    in_unsealed bool;
BEGIN
    IF l.kind = 'count' THEN
        RETURN 'counted';
    ELSIF e.ts IS NULL THEN
        RETURN 'no_time';
    ELSIF e.ts >= w THEN
        RETURN 'counted';
    ELSIF l.kind = 'session' THEN
        SELECT bool_or(seal_at <= w AND e.ts BETWEEN lower(during) - l.a AND upper(during)),
            bool_or(seal_at > w AND e.ts BETWEEN lower(during) AND upper(during))
        INTO in_sealed, in_unsealed FROM model WHERE depth = 1 AND k IS NOT DISTINCT FROM e.k;
        RETURN CASE WHEN in_unsealed THEN 'counted'
                    WHEN in_sealed OR e.ts + l.a + l.lateness < w THEN 'late' ELSE 'counted' END;
    ELSIF l.kind = 'own gaps' THEN
        -- With HAVING, the stream cannot tell whether there is a sealed session.
        SELECT bool_or(seal_at <= w AND e.ts <= upper(during)),
            bool_or(seal_at > w AND e.ts BETWEEN lower(during) AND upper(during))
        INTO in_sealed, in_unsealed FROM model WHERE depth = 1 AND k IS NOT DISTINCT FROM e.k;
        RETURN CASE WHEN in_unsealed OR e.ts + l.lateness >= w THEN 'counted'
                    WHEN in_sealed OR l.has_having OR e.ts + gap_of(l, e.v) + l.lateness < w THEN 'late'
                    ELSE 'counted' END;
    ELSIF l.kind IN ('lookback', 'lookahead') THEN
        RETURN CASE WHEN e.ts + l.a + l.b + l.lateness < w THEN 'late'
                    WHEN e.ts + l.lateness < w THEN 'partly_late' ELSE 'counted' END;
    ELSIF l.kind = 'ordered count' THEN
        RETURN 'late';
    ELSIF l.kind IN ('state', 'limits') THEN
        RETURN CASE WHEN e.ts + l.lateness < w THEN 'late' ELSE 'counted' END;
    END IF;
    RETURN (SELECT CASE WHEN bool_and(w >= upper(d) + l.lateness) THEN 'late'
                        WHEN bool_or(w >= upper(d) + l.lateness) THEN 'partly_late'
                        ELSE 'counted' END
            FROM own_windows(l, e.ts, e.v) d);
END $$;

-- Every window of a level, counting the rows that no pass has read: what the live view shows.
-- Nothing is ever late for a cascade, so its sealed windows too are computed afresh (rule 10).
CREATE FUNCTION live_windows(l level) RETURNS SETOF model LANGUAGE plpgsql AS $$
BEGIN
    IF l.depth > 1 THEN
        RETURN QUERY SELECT * FROM windows(l, ARRAY(
            SELECT (0, lower(during), k, total)::event FROM level up, live_windows(up) m
            WHERE up.depth = l.depth - 1 AND shown));
        RETURN;
    END IF;
    RETURN QUERY
        SELECT * FROM model WHERE depth = 1 AND seal_at <= w_of(l, k)
        UNION ALL
        SELECT * FROM windows(l, ARRAY(
            SELECT (id, CASE WHEN l.kind = 'count' THEN id ELSE ts END, k, v)::event FROM fed
            WHERE fate IN ('counted', 'partly_late')))
        WHERE seal_at > w_of(l, k);
END $$;

CREATE VIEW stored AS
    SELECT m.*, seal_at <= w_of(l, k) AS is_final FROM model m JOIN level l USING (depth)
    WHERE shown AND (l.on_update OR emit_at <= w_of(l, k));

-- Rule 10: the least start of a window that is unsealed, or could still appear.
CREATE FUNCTION open_start(l level) RETURNS bigint STABLE
    RETURN least(
        (SELECT min(lower(during)) FROM model WHERE depth = l.depth AND seal_at > w_of(l, k)),
        (SELECT CASE l.kind
                    WHEN 'session' THEN sealed - l.a
                    WHEN 'state' THEN sealed
                    WHEN 'limits' THEN sealed
                    WHEN 'lookback' THEN sealed - l.a
                    WHEN 'lookahead' THEN sealed - l.a - l.b
                    ELSE (SELECT min(lower(d)) FROM own_windows(l, sealed, 0) d) END
         FROM (SELECT w_of(l, NULL) - l.lateness) s (sealed)));

-- What a pass does to the model (rules 1, 2 and 4). An up_to of never() stands for 'infinity'.
CREATE PROCEDURE model_pass(l level, up_to bigint) LANGUAGE plpgsql AS $$
DECLARE
    fresh model[];
BEGIN
    IF l.depth = 1 THEN
        fresh := ARRAY(SELECT m FROM live_windows(l) m);
        UPDATE fed SET is_read = true WHERE NOT is_read;
    ELSE
        -- A lookahead is emitted when the watermark is at its end, before any row that starts there.
        fresh := ARRAY(SELECT m FROM windows(l, ARRAY(
            SELECT (0, lower(during), k, total)::event FROM stored
            WHERE depth = l.depth - 1 AND (is_final OR l.on_update OR l.kind <> 'lookahead'))) m);
    END IF;
    DELETE FROM model WHERE depth = l.depth;
    INSERT INTO model SELECT * FROM unnest(fresh);

    IF l.depth > 1 THEN
        INSERT INTO mark SELECT l.depth, -1, open_start(up) FROM level up WHERE depth = l.depth - 1;
    ELSIF l.kind = 'count' THEN
        INSERT INTO mark SELECT 1, -1, max(id) + 1 FROM fed;
    ELSIF l.watermark_by = 'k' THEN
        INSERT INTO mark SELECT 1, k, max(ts) - l.delay FROM fed WHERE ts IS NOT NULL GROUP BY k;
    ELSE
        INSERT INTO mark SELECT 1, -1, min(newest) - l.delay
        FROM (SELECT max(ts) FROM fed GROUP BY CASE WHEN l.watermark_by = 'shard' THEN shard END)
            s (newest);
    END IF;

    IF up_to = never() THEN
        INSERT INTO mark SELECT l.depth, CASE WHEN l.watermark_by = 'k' THEN k ELSE -1 END, seal_at
        FROM model WHERE depth = l.depth AND seal_at < never();
    ELSIF up_to IS NOT NULL THEN
        INSERT INTO mark SELECT DISTINCT depth, k, up_to FROM mark WHERE depth = l.depth;
    END IF;
    WITH old AS (DELETE FROM mark RETURNING *)
    INSERT INTO mark SELECT depth, k, max(w) FROM old GROUP BY depth, k;
END $$;

CREATE FUNCTION expect_same(l level, what text, actual text[], expected text[]) RETURNS void
    LANGUAGE plpgsql AS $$
DECLARE
    extra text[] := ARRAY(SELECT unnest(actual) EXCEPT ALL SELECT unnest(expected));
    missing text[] := ARRAY(SELECT unnest(expected) EXCEPT ALL SELECT unnest(actual));
BEGIN
    IF extra <> '{}' OR missing <> '{}' THEN
        RAISE 'wrong % in %', what, l USING DETAIL = format(E'extra %s\nmissing %s\nmarks %s\n%s',
            extra[:4], missing[:4], ARRAY(SELECT m FROM mark m), ARRAY(SELECT s FROM level s));
    END IF;
END $$;

CREATE FUNCTION rows_of(relation text, more text DEFAULT '') RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    result text[];
BEGIN
    EXECUTE format('SELECT ARRAY(SELECT (k, as_numbers(during), '
                   'concat_ws('' '', n, v, low, kept) %s)::text FROM %s)', more, relation) INTO result;
    RETURN result;
END $$;

CREATE PROCEDURE check_live(l level) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM expect_same(l, 'live view', rows_of(l.name || '_live', ', is_final'),
        ARRAY(SELECT (k, during, value, seal_at <= w_of(l, k))::text FROM live_windows(l)
              WHERE shown));
END $$;

-- How many slices a stream may need: one for each row that an unsealed window has or could have,
-- and for some kinds one more for each key, to remember where it stands.
CREATE FUNCTION slices_needed(l level) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE
        WHEN l.kind = 'session' THEN
            (SELECT count(*) FROM model WHERE depth = 1 AND seal_at + l.a > w_of(l, k))
        WHEN l.kind IN ('lookback', 'lookahead') THEN
            (SELECT count(DISTINCT (k, ts)) FROM fed
             WHERE fate IN ('counted', 'partly_late') AND ts + l.a + l.b + l.lateness >= w_of(l, k))
        WHEN l.kind = 'own gaps' THEN
            (SELECT count(*) FROM model WHERE depth = 1 AND seal_at > w_of(l, k))
        WHEN l.kind = 'limits' THEN
            (SELECT count(*) FROM model WHERE depth = 1 AND seal_at > w_of(l, k)) +
            (SELECT count(DISTINCT (k, ts)) FROM fed
             WHERE fate = 'counted' AND ts + gap_of(l, v) + l.lateness >= w_of(l, k))
        WHEN l.kind = 'state' THEN
            (SELECT count(*) FROM model WHERE depth = 1 AND seal_at > w_of(l, k)) +
            (SELECT count(DISTINCT (k, ts)) FROM fed
             WHERE fate = 'counted' AND ts + l.lateness >= w_of(l, k))
        WHEN l.kind IN ('count', 'ordered count') THEN
            (SELECT count(DISTINCT (k, 0)) * l.b +
                 count(*) FILTER (WHERE l.kind <> 'count' AND ts >= w_of(l, k))
             FROM fed WHERE fate = 'counted')
        ELSE
            (SELECT count(DISTINCT (k, ts, CASE WHEN l.kind = 'custom' THEN v % 3 END))
             FROM fed, own_windows(l, ts, v) d
             WHERE fate IN ('counted', 'partly_late') AND upper(d) + l.lateness > w_of(l, k))
        END;
END $$;

CREATE PROCEDURE check_tables(l level) LANGUAGE plpgsql AS $$
DECLARE
    expected text[] := ARRAY(SELECT (k, during, value)::text FROM stored WHERE depth = l.depth);
    history text := format('(SELECT *, lag(change_op, 1, ''delete'') OVER w AS previous, '
        'lead(change_op) OVER w AS next FROM %s_changes '
        'WINDOW w AS (PARTITION BY k, during ORDER BY change_id)) c WHERE ', l.name);
    written_once bool :=
        NOT l.on_update AND (l.kind LIKE '%count' OR
                             l.lateness = 0 AND l.kind NOT IN ('lookback', 'lookahead', 'state', 'limits'));
    late text[];
    slices bigint;
    strays bigint;
BEGIN
    PERFORM expect_same(l, 'result', rows_of(l.name), expected);

    -- A window's error is listed too, with no row.
    EXECUTE format('SELECT ARRAY(SELECT (%s, late_reason)::text FROM %s_late WHERE v IS NOT NULL)',
                   CASE WHEN l.depth = 1 THEN 'id' ELSE 'k' END, l.name) INTO late;
    PERFORM expect_same(l, 'late rows', late, ARRAY(
        SELECT (id, fate)::text FROM fed WHERE l.depth = 1 AND fate NOT IN ('counted', 'filtered')));

    PERFORM expect_same(l, 'replay of the changelog',
        rows_of(history || 'next IS NULL AND change_op <> ''delete'''), expected);
    PERFORM expect_same(l, 'final changes', rows_of(l.name || '_changes WHERE is_final'),
        ARRAY(SELECT (k, during, value)::text FROM stored WHERE depth = l.depth AND is_final));
    PERFORM expect_same(l, 'order of changes', rows_of(history ||
        '(change_op = ''insert'') <> (previous = ''delete'') OR is_final AND next IS NOT NULL' ||
        CASE WHEN written_once THEN ' OR NOT is_final' ELSE '' END), '{}');

    -- Kept rows go with their slice. A row with a negative number is a note, and has none.
    IF l.depth = 1 THEN
        EXECUTE format('SELECT count(*) FILTER (WHERE NOT is_chunk), count(*) FILTER (WHERE NOT '
            'follows_slice) FROM (SELECT is_chunk, bool_or(NOT is_chunk) OVER (PARTITION BY key1 '
            'ORDER BY major, minor) AS follows_slice FROM %s WHERE number >= 0) s',
            (SELECT state FROM windowing.stream_catalog WHERE result = l.name::regclass))
        INTO slices, strays;
        IF slices > slices_needed(l) OR strays > 0 THEN
            RAISE '% holds % slices for %, and % stray chunks', l, slices, slices_needed(l), strays;
        END IF;
    END IF;
END $$;

CREATE PROCEDURE run_pass(l level, up_to bigint) LANGUAGE plpgsql AS $$
DECLARE
    counts record;
BEGIN
    IF up_to = never() THEN
        counts := windowing.advance(l.name::regclass, 'infinity');
    ELSIF l.in_time THEN
        counts := windowing.advance(l.name::regclass, as_time(up_to));
    ELSE
        counts := windowing.advance(l.name::regclass, up_to);
    END IF;
    IF l.depth = 1 THEN
        PERFORM expect_same(l, 'counts', ARRAY[(counts.rows_read, counts.rows_late)::text], ARRAY(
            SELECT (count(*), count(*) FILTER (WHERE fate = 'late'))::text FROM fed
            WHERE NOT is_read));
    END IF;
    CALL model_pass(l, up_to);
    CALL check_tables(l);
END $$;

CREATE FUNCTION random_level(depth int, kind text, is_alone bool, in_time bool) RETURNS level
    LANGUAGE plpgsql AS $$
DECLARE
    l level := (depth, 'level' || depth, kind, pick(1, 7 * depth), 0, 0, 0, random() < 0.4, NULL,
                random() < 0.5, random() < 0.4, random() < 0.3, random() < 0.3, in_time);
BEGIN
    l.b := CASE WHEN kind = 'hop' THEN l.a + pick(0, 20)
                WHEN kind = 'cumulate' THEN l.a * pick(1, 6)
                WHEN kind = 'lookahead' THEN pick(1, 8)
                WHEN kind = 'limits' THEN least(pick(0, 3), 1) * pick(1, 30)
                WHEN kind LIKE '%count' THEN l.a + pick(0, 1) * pick(1, 8) ELSE 0 END;
    l.lateness := (ARRAY[0, 0, 1, 6, 40])[pick(1, 5)];
    IF depth = 1 AND kind <> 'count' THEN
        l.delay := (ARRAY[0, 0, 3, 15, 120])[pick(1, 5)];
        l.watermark_by := (ARRAY[NULL, NULL, 'shard', 'k'])[pick(1, 3 + is_alone::int)];
    END IF;
    RETURN l;
END $$;

-- Random windows need not nest, and the warning about that is left out.
CREATE PROCEDURE create_level(l level) LANGUAGE plpgsql SET client_min_messages = error AS $$
DECLARE
    unit interval := CASE WHEN l.in_time THEN '1 microsecond' ELSE '1 second' END;
    in_time bool := l.in_time AND l.kind NOT LIKE '%count';
    custom text := format(CASE WHEN in_time THEN 'tstzrange(as_time(%s), as_time(%1$s + %s))'
                               ELSE 'int8range(%s, %1$s + %s)' END,
                          format('round_down(ts, %s)', l.a), l.a || ' * (1 + v % 3)');
    call text := format(
        CASE l.kind
            WHEN 'tumble' THEN 'tumble(%s, %s)'
            WHEN 'hop' THEN 'hop(%s, %s, %s)'
            WHEN 'cumulate' THEN 'cumulate(%s, %s, %s)'
            WHEN 'custom' THEN 'custom_window(%s, %4$s)'
            WHEN 'session' THEN 'session(%s, %s)'
            WHEN 'own gaps' THEN 'session(%s, %s * (1 + v %% 7))'
            WHEN 'limits' THEN concat(
                'session(%s, %s * ', CASE WHEN l.a % 2 = 0 THEN '(1 + v %% 7)' ELSE '3' END,
                CASE WHEN l.b > 0 THEN ', %s' END,
                CASE WHEN l.b % 2 = 0 THEN ', ends_when => v %% 11 < 2' END, ')')
            WHEN 'lookback' THEN 'slidingwindow(%s, %s)'
            WHEN 'lookahead' THEN 'slidingwindow(%s, %s, %s)'
            WHEN 'count' THEN 'count_window(%3$s, %2$s)'
            WHEN 'ordered count' THEN 'count_window(%3$s, %2$s, %1$s)'
            WHEN 'state' THEN 'state_window(%s, v %% 4 = 0)' END,
        CASE WHEN l.depth > 1 THEN 'lower(during)' WHEN l.in_time THEN 'at' ELSE 'ts' END,
        CASE WHEN in_time THEN format('interval %L', l.a * unit) ELSE l.a::text END,
        CASE WHEN in_time THEN quote_literal(l.b * unit) ELSE l.b::text END, custom);
BEGIN
    PERFORM windowing.create_stream(l.name,
        concat_ws(' ',
            'SELECT k,', call, 'AS during, count(*) AS n, sum(v)::bigint AS v, min(v) AS low,',
            CASE WHEN l.keeps_rows THEN 'array_agg(v ORDER BY v)' ELSE 'NULL::bigint[]' END,
            'AS kept FROM', CASE WHEN l.depth = 1 THEN 'source' ELSE 'level' || l.depth - 1 END,
            CASE WHEN l.has_join THEN 'JOIN lookup ON remainder = v % 3' END,
            CASE WHEN l.depth > 1 THEN NULL
                 WHEN l.has_errors THEN 'WHERE 100 / (v % 20) > 0' ELSE 'WHERE v % 20 > 0' END,
            'GROUP BY 1, 2',
            CASE WHEN NOT l.has_having THEN NULL
                 WHEN l.has_errors THEN 'HAVING 1 / (sum(v) % 3) > 0'
                 ELSE 'HAVING sum(v) % 3 > 0' END),
        watermark_delay => CASE WHEN l.depth = 1 THEN l.delay * unit END,
        allowed_lateness => l.lateness * unit,
        emit => CASE WHEN l.on_update THEN 'on_update' ELSE 'on_close' END,
        watermark_by => nullif(ARRAY[l.watermark_by], '{NULL}'), changelog => true, every => NULL,
        on_late => 'side_output');
END $$;

-- Inserts rows from around a time and before it, and judges them as the next pass must.
CREATE PROCEDURE feed(l level, how_many int, now int, spread int, keys int) LANGUAGE plpgsql AS $$
DECLARE
    newest bigint := (SELECT coalesce(max(id), 0) FROM fed);
BEGIN
    WITH inserted AS (
        INSERT INTO source
        SELECT newest + i, ts, nullif(pick(1, keys), 2), pick(1, 100000), nullif(pick(0, 2), 0),
            as_time(ts)
        FROM (SELECT i, CASE WHEN random() > 0.02 THEN now - (spread * random() ^ 2)::int END AS ts
              FROM generate_series(1, how_many) i) times
        RETURNING *)
    INSERT INTO fed
    SELECT id, ts, k, v, shard,
        CASE WHEN v % 20 > 0 THEN judge(l, (id, ts, k, v, shard, NULL, NULL))
             WHEN l.has_errors THEN 'error' ELSE 'filtered' END, false
    FROM inserted;
END $$;

-- One trial: a stream of each of these kinds, each reading the one before.
CREATE PROCEDURE trial(seed int, VARIADIC kinds text[]) LANGUAGE plpgsql AS $$
DECLARE
    l level;
    top level;
    now int := -60;
    keys int;
    created int := 1;
    is_alone bool := cardinality(kinds) = 1;
    is_long bool := is_alone AND seed % 6 > 3 AND kinds[1] IN ('hop', 'cumulate', 'lookback', 'lookahead');
    up_to bigint;
BEGIN
    PERFORM setseed(('x' || left(md5(seed || kinds::text), 7))::bit(28)::int / 2.0 ^ 28);
    PERFORM set_config('work_mem', CASE WHEN seed % 2 = 0 THEN '64kB' ELSE '4MB' END, false);
    PERFORM windowing.drop_stream('level' || depth, if_exists => true)
    FROM generate_series(3, 1, -1) depth;
    TRUNCATE source, level, fed, mark, model;
    INSERT INTO level SELECT r.* FROM unnest(kinds) WITH ORDINALITY u (kind, depth),
        random_level(depth::int, kind, is_alone, seed % 3 = 0) r;

    -- Windows of so many slices that the old ones are stored in bundles.
    UPDATE level SET a = CASE WHEN kind LIKE 'look%' THEN pick(50, 120) ELSE pick(1, 2) END,
        b = CASE WHEN kind LIKE 'look%' THEN b ELSE 2 * pick(40, 80) END,
        delay = least(delay, 3), lateness = least(lateness, 6), keeps_rows = false
    WHERE is_long;
    SELECT * INTO top FROM level WHERE depth = 1;
    keys := pick(1, CASE WHEN is_long THEN 2 ELSE 4 END);

    CALL feed(top, pick(0, 1) * 15, now, 30, keys);
    CALL create_level(top);

    FOR step IN 1..12 LOOP
        -- A cascade may be added to a stream that has been running.
        FOR l IN SELECT * FROM level WHERE depth > created ORDER BY depth LOOP
            EXIT WHEN step < 6 AND random() < 0.4;
            CALL create_level(l);
            created := l.depth;
        END LOOP;

        now := now + CASE WHEN random() < 0.1 THEN pick(40, 200) ELSE pick(0, 12) END;
        FOR batch IN 1..pick(0, 2) LOOP
            CALL feed(top, pick(1, 12) + 20 * is_long::int, now, (ARRAY[2, 15, 60, 200])[pick(1, 4)], keys);
            COMMIT;
        END LOOP;
        IF step = 9 AND seed % 4 = 0 AND is_alone THEN
            CALL feed(top, 400, now + 300, 500, keys);   -- more than fits in work_mem
            now := now + 200;
        END IF;
        IF random() < 0.15 THEN
            COMMIT;
            CALL feed(top, 10, now + 50, 100, keys);
            PERFORM windowing.advance(name::regclass) FROM level
            WHERE depth <= created AND random() < 0.7;
            ROLLBACK;
        END IF;

        FOR l IN SELECT * FROM level WHERE depth <= created ORDER BY depth LOOP
            CALL check_live(l);
            up_to := CASE WHEN l.depth > 1 OR l.kind = 'count' OR random() < 0.8 THEN NULL
                          WHEN random() < 0.3 THEN never() ELSE now + pick(-20, 20) END;
            IF is_alone OR random() < 0.8 THEN
                CALL run_pass(l, up_to);
            END IF;
        END LOOP;
        INSERT INTO seen SELECT 'bundles of ' || kinds[1] FROM windowing.level1_state
        WHERE is_long AND is_chunk ON CONFLICT DO NOTHING;
        COMMIT;
    END LOOP;

    CALL run_pass(top, never());
    FOR l IN SELECT * FROM level ORDER BY depth LOOP
        CALL run_pass(l, NULL);
        CALL check_live(l);
    END LOOP;

    -- 'infinity' at each level in turn loses nothing. Only a run of one state cannot be closed.
    FOR l IN SELECT * FROM level WHERE depth > 1 ORDER BY depth LOOP
        PERFORM windowing.advance(l.name::regclass, 'infinity');
        PERFORM expect_same(l, 'last windows',
            rows_of(l.name || CASE WHEN 'state' = ANY (kinds) THEN '_live'
                                   ELSE '_live WHERE is_final' END),
            ARRAY(SELECT (k, during, value)::text FROM live_windows(l) WHERE shown));
    END LOOP;

    INSERT INTO seen SELECT fate FROM fed
    UNION SELECT change_op FROM level1_changes
    UNION SELECT 'sealed at depth ' || depth FROM stored WHERE is_final
    ON CONFLICT DO NOTHING;
END $$;

-- A trial prints nothing unless it fails.
SELECT coalesce(current_setting('property.seeds', true), '6') AS seeds \gset
\set ECHO errors
\set SHOW_CONTEXT never
SELECT format('CALL trial(%s, %L)', seed, kind)
FROM unnest('{tumble, hop, cumulate, custom, session, lookback, lookahead, count, ordered count,
              state, own gaps, limits}'::text[]) kind, generate_series(1, :seeds) seed \gexec

-- Rows of a cumulate share their start, and it is not defined which of them would set a state.
SELECT format('CALL trial(%s, %L, %L, %L)', seed, one, two, three)
FROM (SELECT seed, kinds[1 + seed % 7], kinds[1 + (seed + seed / 7) % 7], kinds[1 + seed * 3 / 2 % 7]
      FROM CAST('{tumble, hop, session, cumulate, lookback, lookahead, state}' AS text[]) kinds,
          generate_series(1, 2 * :seeds) seed) trials (seed, one, two, three)
WHERE ('cumulate', 'state') NOT IN ((one, two), (two, three)) \gexec

SELECT format('CALL trial(%s, %L, %L, %L)', seed, 'limits', 'hop', 'limits')
FROM generate_series(1, :seeds / 2) seed \gexec

-- Here upstream deletes all that a cascade's open window was made of, just before it is sealed.
CALL trial(5, 'lookahead', 'lookahead', 'hop');
\set ECHO all

-- The trials did reach the cases that matter.
SELECT what FROM seen ORDER BY what COLLATE "C";

-- On a long run, the slices of every kind stay level: here, in rows, after 15 passes and after 60.
CREATE TABLE ticks (ts int, k int);
CREATE FUNCTION state_growth(call text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    stream regclass := windowing.create_stream('long_run', format(
        'SELECT k, %s, count(*) AS n, count(DISTINCT ts) AS kept FROM ticks GROUP BY 1, 2', call),
        allowed_lateness => '5 seconds', every => NULL, on_late => 'side_output');
    sizes bigint[];
    size bigint;
BEGIN
    FOR pass IN 1..60 LOOP
        INSERT INTO ticks SELECT 10 * pass + i, k FROM generate_series(0, 4) i, generate_series(1, 2) k;
        PERFORM windowing.advance(stream);
        EXECUTE format('SELECT count(*) FROM %s WHERE number >= 0',
                       (SELECT state FROM windowing.stream_catalog WHERE result = stream)) INTO size;
        sizes := sizes || size;
    END LOOP;
    PERFORM windowing.drop_stream('long_run');
    DELETE FROM ticks;
    RETURN sizes[60] - sizes[15];
END $$;

SELECT call, state_growth(call)
FROM unnest(ARRAY['slidingwindow(ts, 30)', 'slidingwindow(ts, 30, 20)', 'hop(ts, 10, 45)',
    'session(ts, 3)', 'count_window(12, 5, ts)', 'state_window(ts, ts / 30)',
    'session(ts, 10, 30)', 'session(ts, 1 + ts % 3)']) call;

-- A pass reads few of a long window's slices: here, with 10,000 in it, under 500 rows of the state.
SELECT windowing.create_stream('long_run', $$
    SELECT slidingwindow(ts, 9999) AS during, count(*), min(ts) FROM ticks GROUP BY 1 $$, every => NULL,
    on_late => 'side_output');
INSERT INTO ticks SELECT generate_series(1, 20000);
SELECT rows_read FROM windowing.advance('long_run');
BEGIN;
SELECT pg_stat_get_xact_tuples_fetched(indexrelid) AS before FROM pg_index
WHERE indrelid = 'windowing.long_run_state'::regclass AND indnatts > 2 \gset
INSERT INTO ticks VALUES (20001), (15000), (20077);
SELECT * FROM windowing.advance('long_run');
SELECT pg_stat_get_xact_tuples_fetched(indexrelid) - :before BETWEEN 1 AND 500 AS few FROM pg_index
WHERE indrelid = 'windowing.long_run_state'::regclass AND indnatts > 2;
COMMIT;
SELECT * FROM long_run WHERE upper(during) > 19999 ORDER BY during;

DROP SCHEMA property CASCADE;
