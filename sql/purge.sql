-- A late row that is older than what a purge has left does not hide the purge.
SET client_min_messages = warning;
\set VERBOSITY terse
CREATE SCHEMA purging;
SET search_path = purging, public;
CREATE TABLE ev (ts int, up boolean);
CREATE PROCEDURE feed(VARIADIC times int[]) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ev SELECT t, t / 10 % 2 = 0 FROM unnest(times) t;
    PERFORM windowing.advance('s');
END $$;
CREATE PROCEDURE start(during text) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.drop_stream('s', true);
    DELETE FROM ev;
    PERFORM windowing.create_stream('s',
        format('SELECT %s AS during, count(*) AS n FROM ev GROUP BY 1', during), every => NULL,
        on_late => 'side_output', purge_after => '0');
    CALL feed(105, 115, 125, 135, 145, 155, 165);
END $$;

-- Purges the rows before a time, sends a late one, and repairs all.
CREATE FUNCTION outcome(during text, purged int, late int) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CALL start(during);
    DELETE FROM ev WHERE ts < purged;
    CALL feed(late);
    PERFORM windowing.repair('s');
    RETURN CASE WHEN EXISTS (SELECT FROM windowing.verify('s')) THEN 'wrong' ELSE 'repaired' END;
EXCEPTION WHEN object_not_in_prerequisite_state THEN
    RETURN 'refused';
END $$;
SELECT during, outcome(during, 0, 1) AS no_purge, outcome(during, 0, 105) AS same_time,
       outcome(during, 130, 1) AS older_than_all, outcome(during, 130, 105) AS at_the_oldest
FROM unnest(ARRAY['tumble(ts, 10)', 'hop(ts, 10, 20)', 'session(ts, 3)', 'slidingwindow(ts, 15, 1)',
                  'state_window(ts, up)', 'count_window(2, 2, ts)']) during;

-- The windows from the oldest row that was in time can be repaired, even if a late one has its time.
CALL start('tumble(ts, 5)');
DELETE FROM ev WHERE ts < 130;
CALL feed(107, 135);
SELECT * FROM windowing.repair('s', 115, 120);
SELECT * FROM windowing.repair('s', 135);
SELECT * FROM windowing.repair('s', 115, 120, force => true);
SELECT * FROM s ORDER BY 1;

-- A purge of sealed windows does not stand in the way of a new query.
\set wider 'SELECT tumble(ts, 50) AS during, count(*) AS n, max(ts) FROM ev GROUP BY 1'
CALL start('tumble(ts, 50)');
DELETE FROM ev WHERE ts < 150;
CALL feed(1);
SELECT windowing.alter_stream('s', query => :'wider');
SELECT * FROM s_live ORDER BY 1;

-- Dates, with a late row that has since been purged itself.
CREATE TABLE days (day date);
SELECT windowing.create_stream('daily', $$
    SELECT tumble(day, '1 day') AS during, count(*) FROM days GROUP BY 1 $$, every => NULL,
    on_late => 'side_output', purge_after => '0');
INSERT INTO days SELECT date '2024-01-01' + i FROM generate_series(0, 9) i;
SELECT rows_late FROM windowing.advance('daily');
INSERT INTO days VALUES ('2024-01-02');
SELECT rows_late FROM windowing.advance('daily');
DELETE FROM days WHERE day < '2024-01-06';
INSERT INTO days VALUES ('1970-01-01'), ('2024-01-06'), (NULL), ('-infinity');
SELECT rows_late FROM windowing.advance('daily');
\set VERBOSITY sqlstate
SELECT * FROM windowing.repair('daily', '2024-01-05');
SELECT * FROM windowing.repair('daily', '2024-01-06');

DROP SCHEMA purging CASCADE;
