-- Streams of runs and counts make one slice of many rows. Here passes have thousands of rows, out of order and
-- with ties, among stored slices, and with too little memory. After each, plain SQL must give the same.
SET client_min_messages = error;
SET jit = off;
CREATE SCHEMA sorted;
SET search_path = sorted, public;

CREATE TABLE source (id bigint GENERATED ALWAYS AS IDENTITY, ts bigint, k int, v int, busy bool);

-- The model. Of the rows at one time, the last to arrive sets the state.
CREATE VIEW instants AS
SELECT *, first_value(busy) OVER (PARTITION BY k, ts ORDER BY id DESC) AS state FROM source;
CREATE VIEW runs_model AS
SELECT int8range(min(ts), lead(min(ts)) OVER (PARTITION BY k ORDER BY run)) AS during, k, count(*) AS n,
    sum(v) AS total, count(DISTINCT v) AS kinds
FROM (SELECT *, count(*) FILTER (WHERE starts) OVER (PARTITION BY k ORDER BY ts) AS run
      FROM (SELECT *, state <> lag(state) OVER (PARTITION BY k ORDER BY ts, id) AS starts FROM instants) s) r
GROUP BY k, run;
CREATE FUNCTION counts_model(size int, slide int, by_time bool)
RETURNS TABLE (during int8range, k int, n bigint, total bigint)
BEGIN ATOMIC
    SELECT int8range(greatest(e - size, 0), e), k, count(*), sum(v)
    FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY CASE WHEN by_time THEN ts END, id) - 1 AS number
          FROM source) numbered,
        generate_series(number - number % slide + slide, number + size, slide) e
    GROUP BY e, k;
END;

CREATE FUNCTION differences(a text, b text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    result bigint;
BEGIN
    EXECUTE format('WITH a AS (%s), b AS (%s) SELECT count(*) + (NOT EXISTS (TABLE b))::int
        FROM ((TABLE a EXCEPT ALL TABLE b) UNION ALL (TABLE b EXCEPT ALL TABLE a)) d', a, b) INTO result;
    RETURN result;
END $$;

SELECT count(windowing.create_stream(name, format(
    'SELECT %s AS during, k, count(*) AS n, sum(v) AS total %s FROM source GROUP BY during, k', call, more),
    watermark_delay => '50', emit => emit, every => NULL))
FROM (VALUES ('runs', 'state_window(ts, busy)', ', count(DISTINCT v) AS kinds', 'on_update'),
             ('counts', 'count_window(100, order_by => ts)', '', 'on_close'),
             ('slides', 'count_window(70, 30, ts)', '', 'on_update')) s (name, call, more, emit);
SELECT windowing.create_stream('arrivals', $$
    SELECT count_window(64) AS during, k, count(*) AS n, sum(v) AS total FROM source GROUP BY during, k $$,
    every => NULL);

-- A recording's run also ends 12 after its last row.
SELECT windowing.record('watched', 'source', 'ts', '{k}', 'busy', silent_after => '12',
    when_silent => 'inactive', watermark_delay => '50', every => NULL);
CREATE VIEW watched_model AS
SELECT k, unnest(range_agg(int8range(ts, least(next, ts + 12)))) AS during
FROM (SELECT *, lead(ts) OVER (PARTITION BY k ORDER BY ts) AS next
      FROM (SELECT DISTINCT k, ts, state FROM instants) i) r
WHERE state GROUP BY k;

-- A pass has rows from "since" on, each up to 50 early. Key 0 has several for each time, and NULL has few.
CREATE FUNCTION pass(since int, rows int, memory text,
    OUT runs bigint, OUT counts bigint, OUT slides bigint, OUT arrivals bigint, OUT watched bigint)
LANGUAGE plpgsql AS $$
DECLARE
    closed text := format('upper(during) < %s', since + rows / 4 - 100);
BEGIN
    INSERT INTO source (ts, k, v, busy)
    SELECT ts, CASE WHEN draw < 0.7 THEN 0 WHEN draw < 0.95 THEN 1 END, floor(random() * 20),
        (ts % 500 < 200) <> (random() < 0.01)
    FROM (SELECT since + i / 4 - floor(random() * 50)::int AS ts, random() AS draw
          FROM generate_series(0, rows - 1) i) made;
    PERFORM set_config('work_mem', memory, true);
    PERFORM windowing.advance(name) FROM unnest('{runs, counts, slides, arrivals, watched}'::text[]) name;
    PERFORM set_config('work_mem', '4MB', true);
    runs := differences('TABLE runs', 'TABLE runs_model');
    counts := differences('SELECT during, k, n, total FROM counts_live',
        'SELECT * FROM counts_model(100, 100, true)');
    slides := differences('TABLE slides', 'SELECT * FROM counts_model(70, 30, true)');
    arrivals := differences('SELECT during, k, n, total FROM arrivals_live',
        'SELECT * FROM counts_model(64, 64, false)');
    watched := differences('SELECT k, during FROM watched WHERE ' || closed,
        'SELECT * FROM watched_model WHERE ' || closed);
END $$;

SELECT setseed(0.17);
SELECT * FROM pass(0, 3000, '4MB');
SELECT * FROM pass(750, 4000, '4MB');
SELECT * FROM pass(1750, 40, '4MB');
SELECT * FROM pass(1760, 8000, '64kB');
SELECT * FROM pass(3760, 400, '4MB');
SELECT sum(rows_late) AS late FROM windowing.streams;

-- Only the rows that may still get neighbours are slices of their own.
SELECT count(*) < 300 AS is_small FROM windowing.counts_state;

-- Those share rows of the state table. Here each key has dozens of such sheaves, and a pass has a few rows or
-- changes among them. A long key has its sheaves toasted.
SELECT count(windowing.drop_stream(name)) FROM unnest('{runs, counts, slides, arrivals, watched}'::text[]) name;
TRUNCATE source;
SELECT count(windowing.create_stream(name, format(
    'SELECT %s AS during, k, count(*) AS n, sum(v) AS total FROM source GROUP BY during, k, repeat(k::text, %s)',
    call, padding), watermark_delay => delay::interval, allowed_lateness => lateness::interval, emit => emit,
    every => NULL))
FROM (VALUES ('runs', 'state_window(ts, busy)', 1, '50', '600', 'on_update'),
             ('padded', 'state_window(ts, busy)', 1000, '600', '0', 'on_update'),
             ('counts', 'count_window(100, order_by => ts)', 1, '600', '0', 'on_close'),
             ('slides', 'count_window(70, 30, ts)', 1, '600', '0', 'on_update'))
    s (name, call, padding, delay, lateness, emit);
CREATE FUNCTION small_pass(now int, rows int) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    chosen int := now - floor(random() * 700);
BEGIN
    INSERT INTO source (ts, k, v, busy)
    SELECT ts, floor(random() * 2), floor(random() * 20), (ts % 90 < 40) <> (random() < 0.02)
    FROM (SELECT now - floor(random() * 590)::int AS ts FROM generate_series(1, rows)) made;
    IF random() < 0.2 THEN
        UPDATE source SET v = v + 1 WHERE ts = chosen
            AND (SELECT count(*) FROM source tied WHERE tied.ts = chosen AND tied.k = source.k) = 1;
    END IF;
    PERFORM windowing.advance(name) FROM unnest('{runs, padded, counts, slides}'::text[]) name;
    RETURN sum(differences('SELECT during, k, n, total FROM ' || name, 'SELECT during, k, n, total FROM ' || model))
    FROM (VALUES ('runs', 'runs_model'), ('padded', 'runs_model'),
                 ('counts_live', 'counts_model(100, 100, true)'), ('slides', 'counts_model(70, 30, true)'))
        pairs (name, model);
END $$;
SELECT small_pass(600, 900);
SELECT count(*) BETWEEN 10 AND 100 AS has_sheaves FROM windowing.counts_state;
SELECT sum(small_pass(600 + 20 * i, CASE WHEN i % 8 = 0 THEN 100 ELSE 2 END)) FROM generate_series(1, 24) i;

-- A sheaf follows a change of type, and one that a pass only reads is not written again.
DROP VIEW instants CASCADE;
DROP FUNCTION counts_model;
ALTER TABLE source ALTER v TYPE bigint;
INSERT INTO source (ts, k, v, busy) SELECT 2000 + i, 2, i, true FROM generate_series(1, 300) i;
SELECT rows_read FROM windowing.advance('runs');
CREATE TABLE places AS SELECT ctid AS place FROM windowing.runs_state WHERE key1 = 2;
INSERT INTO source (ts, k, v, busy) VALUES (2150, 2, 1, true);
SELECT rows_read FROM windowing.advance('runs');
SELECT count(*) BETWEEN 1 AND 2 AS few_are_new FROM windowing.runs_state
WHERE key1 = 2 AND ctid NOT IN (TABLE places);
SELECT sum(total) = (SELECT sum(v) FROM source) AS adds_up FROM counts_live;

-- An error in an aggregate spoils only its own window, though the rows around it were to share a slice.
CREATE TABLE floats (ts bigint, v float8);
SELECT windowing.create_stream('sums', $$
    SELECT count_window(3, order_by => ts) AS during, sum(v) FROM floats GROUP BY during $$, every => NULL);
SELECT windowing.advance('sums') IS NOT NULL AS ran;
INSERT INTO floats SELECT i, CASE WHEN i IN (4, 5) THEN 1e308 ELSE i END FROM generate_series(1, 9) i;
SELECT windowing.advance('sums', '100') IS NOT NULL AS ran;
SELECT * FROM sums ORDER BY during;
SELECT late_reason, late_detail FROM sums_late;

SELECT count(windowing.drop_stream(name))
FROM unnest('{runs, padded, counts, slides, sums}'::text[]) name;
DROP SCHEMA sorted CASCADE;
