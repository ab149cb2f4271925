-- After a new query, an open window has the rows that were read, less those that are listed.
SET client_min_messages = warning;
\set SHOW_CONTEXT never
CREATE SCHEMA requerying;
SET search_path = requerying, public;
CREATE TABLE ev (ts int, v int, w int);
CREATE TABLE twice (copy) AS VALUES (1), (2);
CREATE PROCEDURE feed(VARIADIC times int[]) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ev SELECT t, t, t FROM unnest(times) t;
    PERFORM windowing.advance('s');
END $$;
CREATE FUNCTION query(during text, rest text) RETURNS text
RETURN format('SELECT %s AS during, array_agg(ts ORDER BY ts) AS times FROM ev %s GROUP BY 1', during, rest);
CREATE PROCEDURE start(during text, rest text = '') LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.drop_stream('s', true, true);
    DELETE FROM ev;
    PERFORM windowing.create_stream('s', query(during, rest), every => NULL,
        on_late => 'side_output', purge_after => '0');
END $$;
CREATE PROCEDURE requery(during text, rest text) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.alter_stream('s', query => query(during, rest));
END $$;
\set show 'SELECT during, times, is_final, ARRAY(SELECT ts || '' '' || late_reason FROM s_late ORDER BY ts) AS listed FROM s_live ORDER BY 1;'

-- A row that is gone from anywhere would give the later rows of a count window new numbers.
CALL start('count_window(2, 2, ts)');
CALL feed(1, 2, 3, 4, 5);
DELETE FROM ev WHERE ts IN (2, 3);
\set wider 'SELECT windowing.alter_stream(''s'', query => replace(query(''count_window(2, 2, ts)'', ''''), '' FROM'', '', count(*) FROM''));'
:wider
SELECT windows_changed, windows_removed FROM windowing.repair('s', force => true);
:wider
CALL feed(6, 7);
:show

-- The row at 8 was late, and stays out. The one at 9 was filtered out, and joins the open session.
CALL start('session(ts, 10)', 'WHERE v <> 9');
CALL feed(16, 24);
CALL feed(8, 9);
CALL requery('session(ts, 10)', 'WHERE v > 0');
:show
-- It is known again when later queries read other columns, and by a repair.
CALL requery('session(ts, 10)', 'WHERE w > 0');
CALL requery('session(ts, 10)', 'WHERE w > 1');
:show
SELECT late_rows_cleared FROM windowing.repair('s');
:show

-- Nor does a late row lengthen a key's first run.
CALL start('state_window(ts, ts > 0)');
CALL feed(10, 20);
CALL feed(5);
CALL requery('state_window(ts, ts > 0)', 'WHERE v > 0');
:show

-- Which of two rows that look alike was late cannot be told, so its new column stays NULL.
CALL start('tumble(ts, 10)');
CALL feed(1, 10);
INSERT INTO ev VALUES (1, 100), (2, 200);
CALL requery('tumble(ts, 10)', 'WHERE v > 0');
SELECT ts, v FROM s_late ORDER BY ts;

-- A row that failed now counts in those of its windows that are open.
CALL start('hop(ts, 10, 20)', 'WHERE 1 / (v % 10 - 5) < 9');
CALL feed(11, 15, 21, 25);
CALL requery('hop(ts, 10, 20)', '');
:show

-- So does a late one that a join gives another window.
CALL start('custom_window(ts, int8range(0, 10 * copy * copy))', 'JOIN twice ON copy = 1');
CALL feed(1);
SELECT rows_read FROM windowing.advance('s', 15);
CALL feed(2);
CALL requery('custom_window(ts, int8range(0, 10 * copy * copy))', 'CROSS JOIN twice');
:show

-- On random rows, some late and some failing, with a new filter and a repair now and then. No two rows
-- have one time. A session or a run may lack rows that came too late while they were filtered out.
CREATE FUNCTION faults(call text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    filter text := 'true';
    unlisted text := 'ts NOT IN (SELECT ts FROM s_late WHERE late_reason <> ''partly_late'')';
    wrong boolean;
BEGIN
    CALL start(call);
    PERFORM windowing.alter_stream('s', changelog => true);
    FOR now IN 0..590 BY 10 LOOP
        INSERT INTO ev SELECT DISTINCT ON (t) t, random() * 99, random() * 99
        FROM (SELECT now - (random() ^ 3 * 50)::int AS t FROM generate_series(1, 4)) times
        WHERE t NOT IN (SELECT ts FROM ev) ORDER BY t;
        PERFORM windowing.advance('s');
        PERFORM windowing.repair('s', now - 30, now - 20, force => true) WHERE now % 70 = 0;
        CONTINUE WHEN now % 30 > 0;

        filter := (ARRAY['true', 'v % 3 > 0', 'w % 2 = 0', '1 / (v % 5) >= 0', 'ts % 4 > 0'])[1 + floor(random() * 5)]
                  || ' AND ts <> ' || now + 1000;
        CALL requery(call, 'WHERE ' || filter);
        RETURN QUERY SELECT 'counted and listed' FROM s_live, unnest(times) t JOIN s_late ON ts = t
                     WHERE NOT is_final AND late_reason <> 'partly_late';
        EXECUTE format('SELECT EXISTS (SELECT FROM s_live l LEFT JOIN (%s) q USING (during)
                        WHERE NOT is_final AND l.times IS DISTINCT FROM q.times)',
                       query(call, format('WHERE CASE WHEN v %% 5 = 0 AND %L ~ ''/'' THEN false ELSE %s AND %s %s END',
                           filter, filter, unlisted, CASE WHEN call ~ '^(session|state)' THEN
                           'AND ts >= (SELECT min(lower(during)) FROM s_live WHERE NOT is_final)' END)))
            INTO wrong;
        RETURN QUERY SELECT 'an open window differs' WHERE wrong;
    END LOOP;
    RETURN QUERY SELECT 'final twice' FROM s_changes WHERE is_final GROUP BY during HAVING count(*) > 1;
    RETURN QUERY SELECT 'never final' FROM s_live
                 WHERE is_final AND during NOT IN (SELECT during FROM s_changes WHERE is_final);
END $$;
SELECT setseed(0.5);
SELECT call, ARRAY(SELECT DISTINCT faults(call)) AS faults
FROM unnest(ARRAY['tumble(ts, 30)', 'hop(ts, 10, 35)', 'cumulate(ts, 20, 80)', 'session(ts, 9)',
                  'slidingwindow(ts, 20, 5)', 'state_window(ts, ts % 7 > 1)']) call;

SELECT windowing.drop_stream('s');
DROP SCHEMA requerying CASCADE;
