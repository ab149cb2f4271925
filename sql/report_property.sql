-- Reports that group by date_trunc() or the like, around odd changes of the clocks, with random inserts,
-- updates and deletes. Half of them read a view. A stream, its ledger and a cascade must agree with the report.
--
-- For a longer run: PGOPTIONS='-c property.seeds=50' make installcheck REGRESS=report_property
SET client_min_messages = error;
SET jit = off;
CREATE SCHEMA report_property;
SET search_path = report_property, public;

CREATE TABLE source (id serial PRIMARY KEY, ts timestamptz, k int, v int);
CREATE INDEX ON source (ts);
CREATE TABLE kept (LIKE source);
CREATE VIEW source_view AS SELECT ts, k, v + 1 AS v FROM source WHERE v % 4 <> 0;
CREATE VIEW kept_view AS SELECT ts, k, v + 1 AS v FROM kept WHERE v % 4 <> 0;

CREATE TABLE change (zone text, at timestamptz);
INSERT INTO change VALUES
    ('Europe/Oslo', '2023-10-29 01:00+00'),           -- an hour is repeated
    ('America/Sao_Paulo', '2017-10-15 03:00+00'),     -- midnight is skipped
    ('America/Havana', '2020-11-01 05:00+00'),        -- midnight is repeated, on the first of a month
    ('America/St_Johns', '2009-11-01 02:31+00'),      -- from 00:01 back to 23:01
    ('Australia/Lord_Howe', '2023-04-01 15:00+00'),   -- back by half an hour
    ('Australia/Lord_Howe', '2023-09-30 15:30+00'),   -- and forward
    ('Pacific/Apia', '2011-12-30 10:00+00'),          -- a day is skipped
    ('Asia/Kathmandu', '1985-12-31 18:30+00');        -- forward by 15 minutes

CREATE TABLE item (item text, unit interval);
INSERT INTO item VALUES
    ($$date_trunc('hour', ts)$$, '30 min'), ($$date_trunc('day', ts)$$, '8 hours'),
    ($$date_trunc('month', ts)$$, '10 days'), ($$ts::date$$, '8 hours'),
    ($$date_trunc('week', ts)::date$$, '2 days'), ($$date_trunc('hour', ts::timestamp)$$, '30 min'),
    ($$date_trunc('day', ts AT TIME ZONE 'Asia/Tokyo')$$, '8 hours'), ($$ts::date::timestamptz$$, '8 hours'),
    ($$date_bin('50 min', ts, '2001-01-01 00:07+00')$$, '30 min'),
    ($$lower(tumble(ts, '1 day', 'America/Havana'))$$, '8 hours');

CREATE PROCEDURE expect_same(what text, actual text, expected text) LANGUAGE plpgsql AS $$
DECLARE
    wrong text;
BEGIN
    EXECUTE format('SELECT string_agg(d::text, '' '') FROM ((SELECT ''extra'', * FROM ((%1$s) EXCEPT ALL (%2$s)) e)
                    UNION ALL (SELECT ''missing'', * FROM ((%2$s) EXCEPT ALL (%1$s)) m)) d', actual, expected)
        INTO wrong;
    IF wrong IS NOT NULL THEN
        RAISE 'wrong %: %', what, wrong;
    END IF;
END $$;

-- Half of the times are within 90 minutes of the change.
CREATE FUNCTION some_time(at timestamptz, unit interval, round int) RETURNS timestamptz
    RETURN date_bin('1 min', at + CASE WHEN random() < 0.5 AND round > 1 THEN (random() - 0.5) * interval '3 hours'
                                       ELSE (round - 2 - 3 * random() ^ 2) * unit END, 'epoch');

CREATE PROCEDURE trial(seed int, zone text, at timestamptz, item text, unit interval) LANGUAGE plpgsql AS $$
DECLARE
    report text;
    above text := $q$SELECT date_trunc('month', b) AS m, sum(n) AS n FROM %s GROUP BY 1$q$;
BEGIN
    PERFORM setseed(hashtext(concat(seed, zone, item)) / 2.0 ^ 31), set_config('timezone', zone, true);
    report := format('SELECT %s AS b, k, count(*) AS n, %s(v) AS v FROM %s GROUP BY 1, 2', item,
                     CASE WHEN random() < 0.5 THEN 'sum' ELSE 'max' END,
                     CASE WHEN random() < 0.5 THEN 'source' ELSE 'source_view' END);
    INSERT INTO source (ts, k, v) SELECT some_time(at, unit, 0), i % 2, i FROM generate_series(1, 5) i;
    PERFORM windowing.create_stream('s', report, every => NULL, ledger => true, purge_after => NULL,
        idle_timeout => NULL, allowed_lateness => CASE WHEN random() < 0.3 THEN interval '40 min' ELSE '0' END,
        emit => CASE WHEN random() < 0.3 THEN 'on_update' ELSE 'on_close' END);
    PERFORM windowing.create_stream('c', format(above, 's'), every => NULL);
    above := format(above, '(' || report || ') r');

    FOR round IN 1..5 LOOP
        INSERT INTO source (ts, k, v) SELECT some_time(at, unit, round), i % 2, i FROM generate_series(1, 8) i;
        UPDATE source SET ts = some_time(at, unit, round), v = v + 1 WHERE random() < 0.05;
        DELETE FROM source WHERE random() < 0.05;
        PERFORM windowing.advance('s'::text::regclass), windowing.advance('c'::text::regclass);
        CALL expect_same('live view', 'SELECT b, k, n, v FROM s_live', report);
        CALL expect_same('cascade', 'SELECT m, n FROM c_live', above);
    END LOOP;
    CALL expect_same('ledger', 'SELECT b, k, sum(entry_sign * n) FROM s_ledger GROUP BY 1, 2 HAVING sum(entry_sign) <> 0',
                     'SELECT b, k, n FROM s_live WHERE is_final');
    CALL expect_same('verify', $q$SELECT count(*) FROM windowing.verify('s')$q$, 'SELECT 0');

    -- A purge changes nothing, and the last windows can still be closed.
    INSERT INTO kept TABLE source;
    TRUNCATE source;
    PERFORM windowing.advance('s'::text::regclass, 'infinity'), windowing.advance('c'::text::regclass, 'infinity');
    CALL expect_same('result', 'TABLE s', replace(report, 'source', 'kept'));
    CALL expect_same('result of the cascade', 'TABLE c', replace(above, 'source', 'kept'));
    ROLLBACK;
END $$;

-- A trial prints nothing unless it fails. Each seed takes half of the pairs.
SELECT coalesce(current_setting('property.seeds', true), '1') AS seeds \gset
\set ECHO errors
\set SHOW_CONTEXT never
SELECT format('CALL trial(%s, %L, %L, %L, %L)', seed, zone, at, item, unit)
FROM (SELECT *, row_number() OVER () AS i FROM change) c, (SELECT *, row_number() OVER () AS j FROM item) i,
    generate_series(1, :seeds) seed
WHERE (i + j + seed) % 2 = 0 \gexec
\set ECHO all

DROP SCHEMA report_property CASCADE;
