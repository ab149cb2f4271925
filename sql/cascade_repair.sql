-- Repairs flow down a cascade, and lose nothing on the way.
SET client_min_messages = warning;
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA mending;
SET search_path = mending, public;
CREATE TABLE ev (ts bigint, k int DEFAULT 1, n int DEFAULT 1);

-- Makes s1 over ev, s2 over s1, and so on.
CREATE PROCEDURE start(calls text[], retain interval = NULL, by text[] = NULL) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.drop_stream('s' || depth, if_exists => true) FROM generate_series(3, 1, -1) depth;
    DELETE FROM ev;
    FOR depth IN 1..cardinality(calls) LOOP
        PERFORM windowing.create_stream('s' || depth,
            format('SELECT %s AS during, k, sum(n)::bigint AS n FROM %s GROUP BY 1, 2',
                   format(calls[depth], CASE depth WHEN 1 THEN 'ts' ELSE 'lower(during)' END),
                   CASE depth WHEN 1 THEN 'ev' ELSE 's' || depth - 1 END),
            every => NULL,
            on_late => 'side_output', changelog => true, retain => CASE depth WHEN 1 THEN retain END,
            watermark_by => CASE depth WHEN 1 THEN by END);
    END LOOP;
END $$;
CREATE PROCEDURE feed(VARIADIC times int[]) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ev SELECT unnest(times);
    PERFORM windowing.advance(s) FROM unnest(ARRAY[to_regclass('s1'), to_regclass('s2'), to_regclass('s3')]) s
    WHERE s IS NOT NULL;
END $$;

-- The late row at 8 joins a sealed session to an open one, which starts in a window that is sealed
-- downstream. The cascade gets it back when it closes, and is not final twice.
CALL start('{"session(%s, 10)", "tumble(%s, 5)"}');
CALL feed(0);
CALL feed(16, 24);
CALL feed(8);
TABLE s2;
SELECT * FROM windowing.repair('s1');
TABLE s2;
CALL feed(100);
TABLE s2;
SELECT change_op, is_final, n FROM s2_changes ORDER BY change_id;
SELECT count(*) FROM s2_late;

-- It is the same where open windows are written, so that the cascade meets the session sooner.
CALL start('{"session(%s, 10)", "tumble(%s, 5)"}');
SELECT count(windowing.alter_stream(s, emit => 'on_update')) FROM unnest('{s1, s2}'::regclass[]) s;
CALL feed(0);
CALL feed(16, 24);
CALL feed(8);
SELECT * FROM windowing.repair('s1');
CALL feed(100);
SELECT * FROM s2 ORDER BY during;

-- A new filter may move a session's start in the same way.
CALL start('{"session(%s, 10)", "tumble(%s, 5)"}');
SELECT windowing.alter_stream('s1',
    query => 'SELECT session(ts, 10) AS during, k, sum(n)::bigint AS n FROM ev WHERE ts <> 8 GROUP BY 1, 2');
CALL feed(8, 16, 24);
SELECT windowing.alter_stream('s1',
    query => 'SELECT session(ts, 10) AS during, k, sum(n)::bigint AS n FROM ev GROUP BY 1, 2');
CALL feed(100);
TABLE s2;

-- If "retain" has deleted the rest of that window by then, the row is listed, and the stream goes on.
CALL start('{"session(%s, 10)", "tumble(%s, 30)"}', retain => '25');
CALL feed(0);
CALL feed(31, 39, 47);
CALL feed(23);
SELECT * FROM windowing.repair('s1', 23, 24);
CALL feed(100);
TABLE s2;
SELECT during, n, late_reason FROM s2_late;

-- So is a change that a repair makes to such a window's other rows.
CALL start('{"tumble(%s, 10)", "tumble(%s, 100)"}', retain => '20');
CALL feed(1, 11);
CALL feed(51, 61);
CALL feed(52);
SELECT * FROM windowing.repair('s1', 50, 60);
SELECT during, n, late_reason, late_detail FROM s2_late ORDER BY late_id;

-- It is so too if the oldest row is still there, as a long session outlasts a short one. A new
-- query is refused. Once upstream has the row again, a forced repair of the cascade loses nothing.
CALL start('{"session(%s, 10)", "tumble(%s, 100)"}', retain => '30');
INSERT INTO ev VALUES (5, 2);
CALL feed(0, 10, 20, 30, 40, 55);
CALL feed(70);
SELECT during, k FROM s1 ORDER BY 1;
UPDATE ev SET n = 2 WHERE ts = 0;
SELECT * FROM windowing.repair('s1');
\set daily 'SELECT tumble(lower(during), 100) AS during, k, sum(n)::bigint AS n, count(*) FROM s1 GROUP BY 1, 2'
SELECT windowing.alter_stream('s2', query => :'daily');
SELECT windowing.alter_stream('s1', retain => '100');
SELECT * FROM windowing.repair('s1');
SELECT * FROM windowing.repair('s2', force => true);
SELECT windowing.alter_stream('s2', query => :'daily');
SELECT * FROM s2_live ORDER BY k;

-- A window that a repair adds, and that expires in the same pass, stays until the cascade has it.
CALL start('{"tumble(%s, 10)", "tumble(%s, 10)"}', retain => '30');
CALL feed(21);
INSERT INTO ev VALUES (1), (55);
SELECT * FROM windowing.repair('s1');
CALL feed(56);
SELECT (SELECT min(lower(during)) FROM s1), (SELECT min(lower(during)) FROM s2);

-- A row that upstream's repair has removed was not purged, even if it was the cascade's oldest.
CALL start('{"tumble(%s, 10)", "tumble(%s, 100)"}');
SELECT windowing.alter_stream('s1',
    query => 'SELECT tumble(ts, 10) AS during, k, sum(n)::bigint AS n FROM ev WHERE n > 0 GROUP BY 1, 2');
CALL feed(1, 51, 200);
UPDATE ev SET n = 0 WHERE ts = 1;
SELECT * FROM windowing.repair('s1');
CALL feed(52);
SELECT * FROM windowing.repair('s1');
TABLE s2;

-- HAVING hid a session of three rows. Without the middle one it is two sessions, which both show.
CALL start('{"tumble(%s, 10)", "session(%s, 10)"}');
SELECT windowing.alter_stream('s2', query => $$
    SELECT session(lower(during), 10) AS during, k, sum(n)::bigint AS n FROM s1 GROUP BY 1, 2 HAVING count(*) < 3 $$);
CALL feed(1, 11, 21, 200);
DELETE FROM ev WHERE ts = 11;
SELECT * FROM windowing.repair('s1');
SELECT * FROM s2 ORDER BY during;

-- A slow key holds a cascade back. One that is new comes too late for it, until it is repaired.
CALL start('{"tumble(%s, 10)", "tumble(%s, 100)"}', by => '{k}');
INSERT INTO ev VALUES (5, 2);
CALL feed(1, 250);
TABLE s2;
INSERT INTO ev VALUES (250, 2);
CALL feed(251);
INSERT INTO ev VALUES (5, 3), (250, 3);
CALL feed(252);
SELECT during, k, late_reason FROM s2_late;
SELECT * FROM windowing.repair('s2');
SELECT * FROM s2 ORDER BY k;

-- Upstream finds its earliest open window without reading all of its state.
CALL start('{"session(%s, 10)", "tumble(%s, 100)"}');
INSERT INTO ev SELECT 1, k FROM generate_series(1, 1000) k;
CALL feed(1);
CREATE FUNCTION state_rows_read() RETURNS bigint RETURN (
    SELECT pg_stat_get_xact_tuples_returned(state) + sum(pg_stat_get_xact_tuples_returned(indexrelid))
    FROM windowing.stream_catalog JOIN pg_index ON indrelid = state
    WHERE result = to_regclass('s1') GROUP BY state);
BEGIN;
SELECT state_rows_read() AS before \gset
CALL feed(2);
SELECT state_rows_read() - :before BETWEEN 1 AND 20;
COMMIT;

-- Three deep, with rows that come late or are deleted, and repairs of random spans. At the end each
-- level equals its query on the one before, and its changelog replays to it.
CREATE FUNCTION trial(seed int, calls text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    wrong text := '';
    found bigint[];
BEGIN
    PERFORM setseed(seed / 1000.0);
    CALL start(calls);
    INSERT INTO ev VALUES (-1000, 0);
    FOR step IN 1..14 LOOP
        INSERT INTO ev SELECT step * 12 - 50 * random() ^ 2, nullif((random() * 2)::int, 1), 1 + random() * 2
        FROM generate_series(1, 4);
        DELETE FROM ev WHERE ts > 0 AND random() < 0.02;
        CALL feed(step * 12);
        IF random() < 0.4 THEN
            PERFORM windowing.repair('s1', step * 12 - (random() * 60)::int - 1, step * 12);
        END IF;
    END LOOP;
    PERFORM windowing.repair('s1');
    CALL feed(1000);
    FOR depth IN 1..3 LOOP
        EXECUTE format($q$
            WITH expected AS (%2$s), replayed AS (
                SELECT during, k, n FROM (SELECT DISTINCT ON (during, k) * FROM %1$s_changes
                                          ORDER BY during, k, change_id DESC) c WHERE change_op <> 'delete')
            SELECT ARRAY[
                (SELECT count(*) FROM (TABLE expected EXCEPT SELECT during, k, n FROM %1$s_live) d),
                (SELECT count(*) FROM (SELECT during, k, n FROM %1$s_live EXCEPT TABLE expected) d),
                (SELECT count(*) FROM ((TABLE replayed EXCEPT TABLE %1$s) UNION (TABLE %1$s EXCEPT TABLE replayed)) d),
                (SELECT count(*) FROM (SELECT FROM %1$s_changes WHERE is_final GROUP BY during, k HAVING count(*) > 1) d),
                (SELECT count(*) FROM %1$s_late)]$q$,
            's' || depth,
            format('SELECT %s AS during, k, sum(n)::bigint AS n FROM %s GROUP BY 1, 2',
                   format(calls[depth], CASE depth WHEN 1 THEN 'ts' ELSE 'lower(during)' END),
                   CASE depth WHEN 1 THEN 'ev' ELSE format('s%s_live', depth - 1) END))
        INTO found;
        IF 0 < ANY (found) THEN
            wrong := format('%s s%s %s', wrong, depth, found);
        END IF;
    END LOOP;
    RETURN wrong;
END $$;
CREATE FUNCTION trials(calls text[]) RETURNS text RETURN (
    SELECT coalesce(string_agg(format('seed %s:%s', seed, wrong), '; '), 'ok')
    FROM generate_series(1, coalesce(current_setting('property.seeds', true), '2')::int) seed,
        trial(seed, calls) wrong
    WHERE wrong <> '');
SELECT trials('{"session(%s, 9)", "tumble(%s, 8)", "tumble(%s, 24)"}');
SELECT trials('{"session(%s, 7)", "session(%s, 15)", "hop(%s, 10, 25)"}');
SELECT trials('{"tumble(%s, 4)", "session(%s, 8)", "tumble(%s, 10)"}');
SELECT trials('{"hop(%s, 5, 12)", "slidingwindow(%s, 10)", "cumulate(%s, 10, 40)"}');
SELECT trials('{"slidingwindow(%s, 6, 3)", "tumble(%s, 7)", "session(%s, 7)"}');

SELECT count(windowing.drop_stream(name)) FROM unnest('{s3, s2, s1}'::text[]) name;
DROP SCHEMA mending CASCADE;
