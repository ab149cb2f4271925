-- What a pass costs follows its rows, and not the stream's state, its lookups or an old snapshot.
SET client_min_messages = error;
SET max_parallel_workers_per_gather = 0;
CREATE SCHEMA pass_cost;
SET search_path = pass_cost, public;

CREATE FUNCTION buffers(stream text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE format('EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT windowing.advance(%L)', stream) INTO plan;
    RETURN (plan->0->'Plan'->'Shared Hit Blocks')::int + (plan->0->'Plan'->'Shared Read Blocks')::int;
END $$;

CREATE FUNCTION differences(a text, b text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    n bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM (((%1$s) EXCEPT ALL (%2$s)) UNION ALL ((%2$s) EXCEPT ALL (%1$s))) AS d',
                   a, b) INTO n;
    RETURN n;
END $$;

-- The source has n rows, and then ten times as many. "setup" makes the stream s, and perhaps a cascade c on it.
-- The last of three passes, each after one change, is measured. The result must then be right.
CREATE TABLE ev (ts bigint, k int, v int);
CREATE INDEX ON ev (ts);
CREATE FUNCTION trial(row_of_i text, setup text, change text, result text, answer text,
                      n int DEFAULT 2000, OUT is_flat boolean, OUT wrong_rows bigint) LANGUAGE plpgsql AS $$
DECLARE
    costs int[];
    cost int;
    size int;
    measured text;
BEGIN
    wrong_rows := 0;
    FOREACH size IN ARRAY ARRAY[n, 10 * n] LOOP
        TRUNCATE ev;
        EXECUTE format('INSERT INTO ev SELECT %s FROM generate_series(1, $1) AS i', row_of_i) USING size;
        EXECUTE setup;
        measured := coalesce(to_regclass('c'), 's'::text::regclass);
        PERFORM windowing.advance('s'), windowing.advance(measured);
        FOR i IN 1..3 LOOP
            EXECUTE change USING size, i;
            cost := CASE WHEN measured = 'c' THEN buffers('s') ELSE 0 END;
            cost := cost + buffers(measured);
        END LOOP;
        costs := costs || cost;
        wrong_rows := wrong_rows + differences(result, answer);
        PERFORM windowing.drop_stream('c', true), windowing.drop_stream('s');
    END LOOP;
    is_flat := costs[2] <= 1.5 * costs[1];
END $$;

-- A cascade that writes its open windows, over many open windows upstream.
\set cascade 'SELECT windowing.create_stream(''s'', ''SELECT tumble(ts, 10) AS during, k, v, count(*) AS n FROM ev GROUP BY 1, 2, 3'', emit => ''on_update'', every => NULL), windowing.create_stream(''c'', ''SELECT tumble(lower(during), 1000) AS during, k, sum(n) AS n FROM s GROUP BY 1, 2'', emit => ''on_update'', every => NULL)'
SELECT * FROM trial('1, i, 0', :'cascade', 'INSERT INTO ev VALUES (1, nullif($2, 2), $2)',
    'SELECT k, n FROM c', 'SELECT k, count(*) FROM ev GROUP BY k', 500);

-- A key that upstream loses leaves the cascade too.
CREATE INDEX by_key ON ev (k, ts);
SELECT * FROM trial('1, i, 0', :'cascade', 'UPDATE ev SET k = -k WHERE k = $2',
    'SELECT k, n FROM c', 'SELECT k, count(*) FROM ev GROUP BY k', 500);
DROP INDEX by_key;

-- The cascade lacks upstream's first key, for which an index makes up. Or it has the keys in another order.
\set upstream 'SELECT windowing.create_stream(''s'', ''SELECT tumble(ts, 10) AS during, k, v::text, count(*) AS n FROM ev GROUP BY 1, 2, 3'', emit => ''on_update'', every => NULL);'
SELECT * FROM trial('1, i % 10, i / 2', :'upstream' || $$CREATE INDEX ON s (v, lower(during));
    SELECT windowing.create_stream('c', 'SELECT tumble(lower(during), 1000) AS during, v, sum(n) AS n FROM s GROUP BY 1, 2',
        emit => 'on_update', every => NULL)$$, 'INSERT INTO ev VALUES (1, 20 + $2, nullif($2, 2))',
    'SELECT v, n FROM c', 'SELECT v::text, count(*) FROM ev GROUP BY v', 500);
SELECT * FROM trial('1, i, i / 2', :'upstream' || $$
    SELECT windowing.create_stream('c', 'SELECT tumble(lower(during), 1000) AS during, v, k, sum(n) AS n FROM s GROUP BY 1, 2, 3',
        emit => 'on_update', every => NULL)$$, 'INSERT INTO ev VALUES (1, 20 + $2, nullif($2, 2))',
    'SELECT v, k, n FROM c', 'SELECT v::text, k, count(*) FROM ev GROUP BY v, k', 500);

-- Many runs within allowed_lateness: a row at their end, and rows in their middle.
\set runs 'SELECT windowing.create_stream(''s'', ''SELECT state_window(ts, v) AS during, count(*) FROM ev GROUP BY 1'', allowed_lateness => ''1000000 s'', emit => ''on_update'', every => NULL)'
\set plain_runs 'SELECT min(ts), lead(min(ts)) OVER (ORDER BY run), count(*) FROM (SELECT ts, count(*) FILTER (WHERE is_new) OVER (ORDER BY ts) AS run FROM (SELECT ts, v IS DISTINCT FROM lag(v) OVER (ORDER BY ts) AS is_new FROM ev) AS marked) AS numbered GROUP BY run'
SELECT * FROM trial('2 * i, 1, i / 10', :'runs', 'INSERT INTO ev VALUES (2 * $1 + $2, 1, 0)',
    'SELECT lower(during), upper(during), count FROM s', :'plain_runs');
SELECT * FROM trial('2 * i, 1, i / 10', :'runs', 'INSERT INTO ev VALUES (200 * $2 + 5, 1, -1), (2 * $1 - 200 * $2 - 1, 1, -1)',
    'SELECT lower(during), upper(during), count FROM s', :'plain_runs');

-- The same in a recording that watches for silence.
SELECT * FROM trial('2 * i, 1, i / 10 % 2',
    $$SELECT windowing.record('s', 'ev', 'ts', '{k}', 'v = 1', silent_after => '1000 s', when_silent => 'inactive',
        allowed_lateness => '1000000 s', every => NULL)$$,
    'INSERT INTO ev VALUES (2 * $1 + $2, 1, 0)',
    'SELECT lower(during), upper(during) FROM s',
    $$SELECT ts, ts + 20 FROM ev WHERE ts % 40 = 20 AND v = 1$$);

-- Sessions with a greatest length, which depend on each other only up to a gap.
SELECT * FROM trial('2 * i + i / 25 * 10, 1, 0',
    $$SELECT windowing.create_stream('s', 'SELECT session(ts, 5, max_length => 20) AS during, count(*) FROM ev GROUP BY 1',
        allowed_lateness => '1000000 s', emit => 'on_update', every => NULL)$$,
    'INSERT INTO ev VALUES (600 * $2 - 3, 1, 0), (600 * $2 - 7, 1, 0), (3 * $1 + $2, 1, 0)',
    'SELECT during, count FROM s', 'SELECT session(ts, 5, max_length => 20), count(*) FROM ev GROUP BY 1');

-- Aggregates with DISTINCT keep each value once.
SELECT * FROM trial('i, i % 3, i % 10',
    $$SELECT windowing.create_stream('s', 'SELECT tumble(ts, 1000000) AS during, count(DISTINCT v) AS n,
        string_agg(DISTINCT repeat(k::text, 50), '','') FILTER (WHERE v > 0) AS keys FROM ev GROUP BY 1',
        emit => 'on_update', every => NULL)$$,
    'INSERT INTO ev VALUES ($1 + $2, $2, 8 + $2)',
    'SELECT n, keys FROM s',
    $$SELECT count(DISTINCT v), string_agg(DISTINCT repeat(k::text, 50), ',') FILTER (WHERE v > 0) FROM ev$$);

-- Unless another needs all rows.
SELECT wrong_rows FROM trial('i, 1, i % 10',
    $$SELECT windowing.create_stream('s', 'SELECT tumble(ts, 1000000) AS during, count(DISTINCT v) AS n,
        cardinality(array_agg(v)) AS rows FROM ev GROUP BY 1', emit => 'on_update', every => NULL)$$,
    'INSERT INTO ev VALUES ($1 + $2, 1, 0)',
    'SELECT n, rows FROM s', 'SELECT count(DISTINCT v), count(*) FROM ev', 10);

-- Within one transaction no old version can be removed, as under another session's snapshot.
TRUNCATE ev;
SELECT FROM windowing.create_stream('s', 'SELECT tumble(ts, 86400) AS during, k, count(*) FROM ev GROUP BY 1, 2',
                                    every => NULL);
CREATE FUNCTION passes(count int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    cost int;
BEGIN
    FOR i IN 1..count LOOP
        INSERT INTO ev SELECT i, nullif(k, 1) FROM generate_series(1, 50) AS k;
        cost := buffers('s');
    END LOOP;
    RETURN cost;
END $$;
BEGIN;
SELECT passes(10) AS early \gset
SELECT passes(290) <= 2 * :early AS is_flat;
COMMIT;
SELECT count(*), min(count), max(count) FROM s_live;
SELECT FROM windowing.drop_stream('s');

-- Nor does a pass step over the slices of all windows that have closed since.
CREATE FUNCTION closing(call text, OUT is_flat boolean, OUT windows bigint) LANGUAGE plpgsql AS $$
DECLARE
    costs int[];
BEGIN
    TRUNCATE ev;
    PERFORM windowing.create_stream('s', format('SELECT %s AS during, k, count(*) FROM ev GROUP BY 1, 2', call),
                                    watermark_delay => '0', every => NULL);
    FOR i IN 1..100 LOOP
        INSERT INTO ev SELECT 10 * i, k FROM generate_series(1, 20) AS k;
        costs := costs || buffers('s');
    END LOOP;
    is_flat := costs[100] <= 2 * costs[10];
    windows := count(*) FROM s_live;
    PERFORM windowing.drop_stream('s');
END $$;
SELECT call, closing.* FROM unnest(ARRAY['tumble(ts, 10)', 'hop(ts, 10, 30)', 'session(ts, 5)']) AS call, closing(call);

-- Nor over the runs, counts, alarms and watermarks that are gone. Their cost rises and falls, so the dearest of
-- twenty passes counts. Then rows come late, and go, among those that passes no longer look at.
CREATE FUNCTION moving_on(setup text, state_of_i text, rows_each int, result text, answer text,
                          OUT is_flat boolean, OUT wrong_rows bigint) LANGUAGE plpgsql AS $$
DECLARE
    costs int[];
BEGIN
    TRUNCATE ev;
    EXECUTE setup;
    FOR i IN 1..140 LOOP
        EXECUTE format('INSERT INTO ev SELECT 100 * i + 2 * j, nullif(k, 1), %s FROM (SELECT $1 AS i) AS pass,
            generate_series(1, 12) AS k, generate_series(1, $2) AS j', state_of_i) USING i, rows_each;
        costs := costs || buffers('s');
    END LOOP;
    is_flat := (SELECT max(cost) FROM unnest(costs[121:]) AS cost) <= 1.7 * (SELECT max(cost) FROM unnest(costs[21:40]) AS cost);
    wrong_rows := differences(result, answer);

    INSERT INTO ev VALUES (5001, 2, 7), (9001, NULL, 7), (13001, 3, 7);
    UPDATE ev SET k = 99 WHERE k = 4 AND ts > 7000;
    FOR i IN 150..152 LOOP
        PERFORM windowing.advance('s');
        wrong_rows := wrong_rows + differences(result, answer);
        INSERT INTO ev SELECT 100 * i, nullif(k, 1), i % 2 FROM generate_series(1, 7) AS k;
    END LOOP;
    PERFORM windowing.advance('s');
    wrong_rows := wrong_rows + differences(result, answer);
END $$;
CREATE FUNCTION moving_on(call text, options text, state_of_i text, rows_each int DEFAULT 1,
                          OUT is_flat boolean, OUT wrong_rows bigint) LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT %s AS during, k, count(*) FROM ev GROUP BY 1, 2', call);
BEGIN
    SELECT * INTO is_flat, wrong_rows
    FROM moving_on(format('SELECT windowing.create_stream(''s'', %L, every => NULL %s)', query, options),
                   state_of_i, rows_each, 'SELECT during, k, count FROM s_live', query);
    PERFORM windowing.drop_stream('s');
END $$;
SELECT call, options, moving_on.* FROM (VALUES
    ('state_window(ts, v)', '', 'i % 2', 1),
    ('state_window(ts, v)', ', watermark_delay => ''200 s''', '0', 45),
    ('count_window(2, order_by => ts)', '', '0', 1),
    ('tumble(ts, 100)', ', watermark_by => ''{k}''', '0', 1),
    ('tumble(ts, 100)', ', watermark_by => ''{v}'', idle_timeout => ''1 day''', 'k', 1)) AS t (call, options, state, rows_each),
    moving_on(call, options, state, rows_each);
SELECT * FROM moving_on($$SELECT windowing.record('s', 'ev', 'ts', '{k}', 'v = 1', silent_after => '100000 s',
        when_silent => 'inactive', every => NULL)$$, 'i % 2', 1,
    'SELECT k, lower(during), upper(during) FROM s',
    'SELECT k, ts, next FROM (SELECT *, lead(ts) OVER (PARTITION BY k ORDER BY ts) AS next FROM ev) AS rows WHERE v = 1');

-- The notes that this takes go once no snapshot is older than the first.
\set hollows 'SELECT count(*) FILTER (WHERE watermark_id = -11) AS of_keys, count(*) FILTER (WHERE watermark_id = -16) AS of_watermarks FROM windowing.s_spans_state'
:hollows;
UPDATE windowing.stream_progress SET hollows_xid = 3 WHERE hollows_xid <> 0;
SELECT FROM windowing.advance('s');
:hollows;
SELECT FROM windowing.drop_stream('s');

-- What a stream with a cascade reads of its state does not grow either: the starts, and the changed keys.
TRUNCATE ev;
SELECT FROM windowing.create_stream('s', 'SELECT session(ts, 5) AS during, k, count(*) AS n FROM ev GROUP BY 1, 2',
                                    emit => 'on_update', every => NULL);
SELECT FROM windowing.create_stream('c', 'SELECT tumble(lower(during), 100) AS during, k, sum(n) AS n FROM s GROUP BY 1, 2',
                                    emit => 'on_update', every => NULL);
CREATE FUNCTION entries_read(first int, last int) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    so_far text := 'SELECT sum(pg_stat_get_xact_tuples_returned(indexrelid)) FROM pg_index WHERE indrelid = ''windowing.s_state''::regclass';
    before bigint;
    after bigint;
BEGIN
    FOR i IN first..last LOOP
        INSERT INTO ev SELECT 10 * i, k FROM generate_series(1, 5) AS k;
        EXECUTE so_far INTO before;
        PERFORM windowing.advance('s');
        EXECUTE so_far INTO after;
        PERFORM windowing.advance('c');
    END LOOP;
    RETURN after - before;
END $$;
BEGIN;
SELECT entries_read(1, 10) AS early \gset
SELECT entries_read(11, 50) <= 1.5 * :early AS is_flat;
COMMIT;
SELECT differences('SELECT during, k, n FROM c', 'SELECT tumble(ts, 100), k, count(*) FROM ev GROUP BY 1, 2');
SELECT FROM windowing.drop_stream('s', cascade => true);

-- Many results at once go into each plain index in its own order.
TRUNCATE ev;
SELECT FROM windowing.create_stream('s', 'SELECT tumble(ts, 1) AS during, k, max(v) AS v FROM ev GROUP BY 1, 2',
                                    every => NULL);
CREATE INDEX ON s ((v::text) DESC, k);
INSERT INTO ev SELECT i, i % 7, nullif(i % 1000, 5) FROM generate_series(1, 51000) AS i;
SELECT windows_emitted FROM windowing.advance('s', 'infinity');
SET enable_seqscan = off;
SELECT (SELECT count(*) FROM s WHERE lower(during) > 1000) AS by_start,
    (SELECT count(*) FROM s WHERE v::text = '77') AS by_text, (SELECT count(*) FROM s WHERE v::text IS NULL) AS nulls;
RESET enable_seqscan;
SELECT FROM windowing.drop_stream('s');

-- A backfill of twelve batches reads a large lookup twice: for the first batch, and for all the others. The
-- source is wide, so that a batch has few rows.
SELECT string_agg(format('0 AS c%s', i), ', ') AS columns, string_agg(format('c%s', i), ' + ') AS total
FROM generate_series(1, 62) AS i \gset
CREATE TABLE wide AS SELECT i::bigint AS ts, i * 7 % 20100 AS id, :columns FROM generate_series(1, 24000) AS i;
CREATE TABLE lookup AS SELECT i AS id, i % 5 + 1 AS region, repeat('x', 300) AS name FROM generate_series(1, 20000) AS i;
ANALYZE wide, lookup;
\set joined 'SELECT tumble(ts, 5000) AS during, region, count(*) AS n, sum(60 / (region + ' :total ')) AS share FROM wide JOIN lookup USING (id) GROUP BY 1, 2'
SELECT FROM windowing.create_stream('s', :'joined', every => NULL);
SELECT buffers('s') < (pg_relation_size('wide') + 4 * pg_relation_size('lookup')) / 8192 AS reads_it_seldom;
SELECT differences('SELECT during, region, n, share FROM s_live', :'joined');
SELECT FROM windowing.drop_stream('s');

-- A row that fails in that join takes no others with it.
UPDATE wide SET c1 = -region FROM lookup WHERE lookup.id = wide.id AND ts = 20000;
SELECT FROM windowing.create_stream('s', :'joined', every => NULL);
SELECT FROM windowing.advance('s');
SELECT ts, late_reason FROM s_late;
SELECT differences('SELECT during, region, n, share FROM s_live', replace(:'joined', 'GROUP BY', 'WHERE ts <> 20000 GROUP BY'));
SELECT FROM windowing.drop_stream('s');

DROP SCHEMA pass_cost CASCADE;
