-- windowing.streams says what needs attention. Each warning ends when its advice is followed.
SET client_min_messages = error;
SET IntervalStyle = 'postgres';
\pset format unaligned
\pset tuples_only on
\pset null (none)
CREATE SCHEMA warnings;
SET search_path = warnings, public;
CREATE TABLE ev (ts bigint, v int DEFAULT 1);
CREATE VIEW st AS SELECT * FROM windowing.streams WHERE stream = to_regclass('warnings.s');

CREATE PROCEDURE follow(options text, aggregate text DEFAULT 'sum(v)') LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.drop_stream('s', if_exists => true);
    TRUNCATE ev;
    EXECUTE format('SELECT windowing.create_stream(''s'', %L, every => NULL, %s)',
                   format('SELECT tumble(ts, 10) AS during, %s AS n FROM ev GROUP BY 1', aggregate), options);
    PERFORM windowing.advance('s');
END $$;

-- Runs a statement and a pass, and returns the warning.
CREATE FUNCTION after(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    PERFORM windowing.advance('s');
    RETURN (SELECT warning FROM st);
END $$;
CREATE FUNCTION advice() RETURNS text LANGUAGE sql
    AS $$ SELECT substring(warning FROM '((ALTER|CREATE|SELECT|DELETE FROM) .*;)$') FROM st $$;

-- A missing index. A stream that corrects no sealed window needs none until a row changes.
CALL follow($$on_late => 'side_output'$$);
SELECT after('INSERT INTO ev VALUES (1)');
SELECT after('UPDATE ev SET v = 2');
CALL follow($$on_late => 'apply'$$);
SELECT warning FROM st;
SELECT after(advice());

-- pending_for is the age of the oldest row or correction that waits.
SELECT pending_for FROM st;
INSERT INTO ev VALUES (1);
SELECT clock_timestamp() AS between \gset
INSERT INTO ev VALUES (2);
SELECT pending_for >= statement_timestamp() - :'between' FROM st;
SELECT FROM windowing.advance('s');
SELECT clock_timestamp() AS before \gset
UPDATE ev SET v = 3;
SELECT pending_for > '0', pending_for <= clock_timestamp() - :'before' FROM st;
SELECT FROM windowing.advance('s');
SELECT pending_for, rows_read, rows_changed, rows_purged, rows_unmatched FROM st;

-- Rows listed as changed, however many late rows are listed after them.
CALL follow($$on_late => 'side_output'$$);
SELECT after('INSERT INTO ev VALUES (1), (2), (25)');
SELECT after('UPDATE ev SET v = 5 WHERE ts = 2');
SELECT after('INSERT INTO ev SELECT 3 + 30 * (i % 2) FROM generate_series(1, 21000) i') ~ 'changed';
SELECT after(advice());
TABLE s ORDER BY during;

-- Rows listed as frozen. A purge of the oldest rows is no cause for a warning.
CALL follow($$on_late => 'apply'$$, 'max(v)');
SELECT after('INSERT INTO ev VALUES (1), (2), (3), (25)');
SELECT after('DELETE FROM ev WHERE ts < 3');
SELECT after('UPDATE ev SET v = 5 WHERE ts = 3');
SELECT rows_changed, rows_purged FROM st;
SELECT after(advice());

-- A purge from the middle. The advice is safe as it stands only if no other purge is near.
CALL follow($$on_late => 'apply', purge_after => '20 s'$$);
SELECT after('INSERT INTO ev SELECT generate_series(0, 100)');
SELECT after('DELETE FROM ev WHERE ts IN (44, 45)');
SELECT after(advice());
SELECT n FROM s WHERE during @> 44::bigint;
SELECT after('DELETE FROM ev WHERE ts < 12');
SELECT after('DELETE FROM ev WHERE ts = 18');
SELECT after('DELETE FROM ev WHERE ts < 20');

-- A table that is emptied from its newest end.
CALL follow($$on_late => 'apply'$$);
SELECT after('INSERT INTO ev SELECT generate_series(1, 40)');
SELECT after('DELETE FROM ev WHERE ts > 30');
SELECT after('DELETE FROM ev WHERE ts > 18');
SELECT after(advice());

-- Late rows, for as long as they are most of the recent ones.
CALL follow($$on_late => 'apply'$$);
SELECT after('INSERT INTO ev SELECT generate_series(1, 5000)');
SELECT after('INSERT INTO ev SELECT generate_series(1, 20)');
SELECT after('INSERT INTO ev SELECT generate_series(21, 90)');
SELECT after('INSERT INTO ev SELECT generate_series(5001, 5070)');
SELECT after('INSERT INTO ev SELECT generate_series(1, 100)') IS NOT NULL;
SELECT after($$SELECT windowing.reset('s')$$);

-- Rows ahead of the clock.
CALL follow($$time_unit => '1 s'$$);
SELECT after('INSERT INTO ev VALUES (1), (9000000000)');
SELECT after('INSERT INTO ev SELECT generate_series(9000000001, 9000000020)');
SELECT after(advice());

-- Milliseconds that are taken for seconds, and the reverse; and with no unit, which suits only seconds.
CALL follow($$time_unit => '1 s'$$);
SELECT after('INSERT INTO ev VALUES (1700000000000)');
CALL follow($$time_unit => '1 ms'$$);
SELECT after('INSERT INTO ev VALUES (1700000000)');
SELECT after('INSERT INTO ev VALUES (1700000000000)');
CALL follow($$time_unit => NULL$$);
SELECT after('INSERT INTO ev VALUES (1700000000)');
SELECT after('INSERT INTO ev VALUES (1700000000000000)');

-- Disabled triggers.
CALL follow($$on_late => 'apply'$$);
SELECT after('ALTER TABLE ev DISABLE TRIGGER USER; INSERT INTO ev VALUES (1), (15)');
SELECT after(advice());
SELECT during, n FROM s_live ORDER BY 1;

DROP SCHEMA warnings CASCADE;
