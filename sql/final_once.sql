-- is_final is true once for each window, whatever repairs and new queries do to it.
SET client_min_messages = warning;
CREATE SCHEMA finals;
SET search_path = finals, public;
CREATE TABLE ev (ts int, k text, v int);
CREATE PROCEDURE feed(k text, VARIADIC times int[]) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ev SELECT t, k, t FROM unnest(times) t;
    PERFORM windowing.advance('s');
END $$;
CREATE PROCEDURE start(during text, emit text = 'on_close') LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.drop_stream('s', true, true);
    DELETE FROM ev;
    PERFORM windowing.create_stream('s',
        format('SELECT %s AS during, k, sum(v) AS total FROM ev GROUP BY 1, 2', during),
        every => NULL, on_late => 'side_output', changelog => true, emit => emit);
END $$;
CREATE PROCEDURE erase(VARIADIC times int[]) LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM ev WHERE ts = ANY (times);
    PERFORM windowing.repair('s', force => true);
END $$;
\set changes 'SELECT k, during, change_op, is_final, total FROM s_changes ORDER BY k, during, change_id;'

-- A count window loses a row and is open again. It is not final again when it has filled up, and a
-- cascade does not count it twice. The same window of another key is final as usual.
CALL start('count_window(2, 2, ts)');
SELECT windowing.create_stream('below', 'SELECT count_window(9) AS during, count(*) FROM s GROUP BY 1', every => NULL);
SELECT rows_read FROM windowing.advance('below');
CALL feed(NULL, 1, 2);
CALL feed('b', 3);
CALL erase(2);
CALL feed(NULL, 4, 5, 6);
CALL feed('b', 7, 8);
:changes
SELECT rows_read FROM windowing.advance('below');
SELECT windowing.drop_stream('below');

-- Nor has it a seal of its own, if its row is there while it is open.
CALL start('count_window(2, 2, ts)', 'on_update');
CALL feed('a', 1, 2, 3);
CALL erase(2);
CALL feed('a', 4);
:changes
SELECT during, is_final FROM s_live ORDER BY during;

-- A repair joins a final session to an open one, and a new filter splits it off again.
CALL start('session(ts, 10)');
CALL feed('a', 0, 18);
CALL feed('a', 9);
SELECT windows_removed FROM windowing.repair('s');
SELECT windowing.alter_stream('s',
    query => 'SELECT session(ts, 10) AS during, k, sum(v) AS total FROM ev WHERE v <> 9 GROUP BY 1, 2');
:changes

-- One repair removes a window and another brings it back. Meanwhile the log has been emptied, as
-- retain_changes does, and the query has changed. The window before it is new.
CALL start('tumble(ts, 10)');
CALL feed('a', 11, 21);
CALL erase(11);
DELETE FROM s_changes;
SELECT windowing.alter_stream('s',
    query => 'SELECT tumble(ts, 10) AS during, k, sum(v) AS total, count(*) FROM ev GROUP BY 1, 2');
CALL feed('a', 2, 12);
SELECT windows_added FROM windowing.repair('s', force => true);
:changes

-- A new changelog has had no final changes.
CALL erase(12);
SELECT windowing.alter_stream('s', changelog => false);
DROP TABLE s_changes;
SELECT windowing.alter_stream('s', changelog => true);
CALL feed('a', 13);
SELECT windows_added FROM windowing.repair('s', force => true);
:changes

-- Rows that an aggregate keeps are stored beside what is remembered of such windows.
SELECT windowing.drop_stream('s');
DELETE FROM ev;
SELECT windowing.create_stream('s',
    'SELECT count_window(3, 3, ts) AS during, k, array_agg(v ORDER BY v) AS total FROM ev GROUP BY 1, 2',
    every => NULL, on_late => 'side_output', changelog => true);
CALL feed('a', -1, 1, 2, 3);
CALL erase(2, 3);
CALL feed('a', 4, 5);
:changes

-- What is remembered is no open window.
SELECT windowing.drop_stream('s');
DELETE FROM ev;
SELECT windowing.create_stream('s', 'SELECT tumble(ts, 10), k FROM ev GROUP BY 1, 2',
    every => NULL, on_late => 'side_output', changelog => true, watermark_by => '{k}');
CALL feed('a', 1, 11);
SELECT windows_emitted FROM windowing.advance('s', 20);
CALL erase(11);
SELECT waiting_for FROM windowing.streams WHERE stream = 's'::regclass;

SELECT windowing.drop_stream('s');
DROP SCHEMA finals CASCADE;
