-- Counts and exact sums follow a change by its difference, without reading the source. So may min, max and avg.
SET client_min_messages = warning;
CREATE SCHEMA difference;
SET search_path = difference, public;
LOAD 'windowing';
SET windowing.deletes = 'correct';

CREATE TABLE ev (id int, ts int, k int, v numeric);

-- The stream "s" on these rows. The windows before 20 are sealed.
CREATE PROCEDURE start(measures text, on_late text DEFAULT 'apply', rest text DEFAULT '')
    LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.drop_stream('s', if_exists => true);
    TRUNCATE ev;
    INSERT INTO ev VALUES (1, 1, 1, 10), (2, 2, 1, 20), (3, 11, 1, 30), (4, 21, 1, 40), (5, 22, 1, 50);
    PERFORM windowing.create_stream('s',
        format('SELECT tumble(ts, 10) AS during, %s FROM ev %s GROUP BY 1, 2', measures, rest),
        on_late => on_late, changelog => true, every => NULL);
    PERFORM windowing.advance('s');
END $$;

CREATE FUNCTION pass(OUT reads_source boolean) LANGUAGE plpgsql AS $$
DECLARE
    before bigint := pg_stat_get_xact_numscans('ev'::regclass);
BEGIN
    PERFORM windowing.advance('s');
    reads_source := pg_stat_get_xact_numscans('ev'::regclass) > before;
END $$;

CREATE PROCEDURE purge(until int) LANGUAGE plpgsql SET windowing.deletes = 'purge' AS $$
BEGIN
    DELETE FROM ev WHERE ts < until;
    PERFORM windowing.advance('s');
END $$;

-- A late row, a new value, a new key, and a window's last row.
CALL start('k, count(*), sum(v)');
INSERT INTO ev VALUES (6, 3, 1, 5);
UPDATE ev SET v = 41 WHERE id = 4;
UPDATE ev SET k = 2 WHERE id IN (2, 5);
DELETE FROM ev WHERE id = 3;
SELECT * FROM pass();
SELECT * FROM s_live ORDER BY 1, 2;

-- A window that comes back is not final again.
INSERT INTO ev VALUES (3, 12, 1, 31);
SELECT * FROM pass();
SELECT change_op, is_final, sum FROM s_changes WHERE during @> 11::bigint ORDER BY change_id;

-- Only the rows can tell whether a sum of 0 is NULL, or which scale it has now.
CALL start('k, count(*), sum(v)');
UPDATE ev SET v = NULL WHERE id >= 3;
SELECT * FROM pass();
UPDATE ev SET v = 0.25 WHERE id IN (1, 4);
UPDATE ev SET v = 7 WHERE id = 5;
SELECT * FROM pass();
DELETE FROM ev WHERE v = 0.25;
SELECT * FROM pass();
SELECT * FROM s_live ORDER BY 1, 2;

-- Or, without count(*), whether any row is left.
CALL start('k, count(v)');
UPDATE ev SET v = NULL WHERE ts < 10;
DELETE FROM ev WHERE id = 3;
SELECT * FROM pass();
SELECT * FROM s_live ORDER BY 1, 2;

-- A window that only overlaps one in doubt still takes its late row.
SELECT FROM windowing.create_stream('own', $$
    SELECT custom_window(ts, tumble(ts, k * 10)) AS during, count(v) FROM ev GROUP BY 1
$$, on_late => 'apply', every => NULL);
SELECT FROM windowing.advance('own', 50);
DELETE FROM ev WHERE ts < 10;
INSERT INTO ev VALUES (6, 15, 2, 1);
SELECT FROM windowing.advance('own');
SELECT * FROM own ORDER BY 1;
SELECT FROM windowing.drop_stream('own');

-- A NaN cannot be subtracted.
CALL start('k, sum(v)');
UPDATE ev SET v = 'NaN' WHERE id IN (1, 4);
SELECT FROM pass();
DELETE FROM ev WHERE v = 'NaN';
SELECT * FROM pass();
SELECT * FROM s_live ORDER BY 1, 2;

-- These windows have missed a late row and a change, which must not be subtracted later.
CALL start('k, count(*), sum(v)', 'drop');
INSERT INTO ev VALUES (6, 3, 1, 5);
UPDATE ev SET v = 33 WHERE id = 3;
SELECT FROM pass();
SELECT windowing.alter_stream('s', on_late => 'apply');
DELETE FROM ev WHERE id = 6;
UPDATE ev SET v = 34 WHERE id = 3;
SELECT * FROM pass();
SELECT * FROM s_live ORDER BY 1, 2;

-- Nor must a row that an earlier query left out.
CALL start('k, count(*), sum(v)', rest => 'WHERE v > 10');
SELECT windowing.alter_stream('s',
    query => 'SELECT tumble(ts, 10) AS during, k, count(*), sum(v) FROM ev GROUP BY 1, 2');
DELETE FROM ev WHERE id = 1;
SELECT * FROM pass();
SELECT * FROM s_live ORDER BY 1, 2;

-- Frozen windows take changes too, sealed or not.
CALL start('k, count(*), sum(v)');
INSERT INTO ev VALUES (6, 0, 1, 1), (7, 20, 1, 2);
SELECT FROM pass();
SET windowing.deletes = 'purge';
DELETE FROM ev WHERE id = 6;
DELETE FROM ev WHERE id = 7;
SET windowing.deletes = 'correct';
UPDATE ev SET v = v + 100 WHERE id IN (1, 4);
DELETE FROM ev WHERE id IN (2, 5);
SELECT * FROM pass();
SELECT * FROM s_live ORDER BY 1, 2;

-- A row for a purged time is listed, not counted. It stays so through updates, and its entry goes with
-- it, whether or not a pass comes in between. Moved to another time, it counts.
CALL start('k, count(*), sum(v)');
CALL purge(3);
INSERT INTO ev VALUES (6, 1, 1, 1), (7, 1, 1, 2), (8, 1, 1, 3);
SELECT FROM pass();
BEGIN;
INSERT INTO ev VALUES (9, 2, 1, 4), (10, 2, 1, 5);
UPDATE ev SET v = v + 100 WHERE id IN (6, 9);
UPDATE ev SET v = v + 100 WHERE id IN (6, 9);
DELETE FROM ev WHERE id IN (7, 10);
UPDATE ev SET ts = 12 WHERE id = 8;
COMMIT;
SELECT FROM pass();
SELECT * FROM s_live ORDER BY 1, 2;
SELECT ts, v, late_reason FROM s_late ORDER BY v;

-- The same for one that was listed as late, before the stream applied late rows.
CALL start('k, count(*), sum(v)', 'side_output');
INSERT INTO ev VALUES (6, 5, 1, 1), (7, 5, 1, 2);
CALL purge(2);
SELECT windowing.alter_stream('s', on_late => 'apply');
DELETE FROM ev WHERE id = 6;
UPDATE ev SET v = 3 WHERE id = 7;
SELECT FROM pass();
SELECT * FROM s_live ORDER BY 1, 2;
SELECT count(*) FROM s_late;

-- A row may have been counted under another key than its lookup gives now, so its windows are
-- computed again.
CREATE TABLE plans AS SELECT 1 AS k, 'old' AS plan;
CALL start('plan, count(*), sum(v)', rest => 'JOIN plans USING (k)');
UPDATE plans SET plan = 'new';
UPDATE ev SET v = v - 1 WHERE id IN (2, 5);
SELECT * FROM pass();
SELECT * FROM s_live ORDER BY 1, 2;

-- A frozen window cannot be. The change goes to the new key, and the sum over both is right.
SET windowing.deletes = 'purge';
DELETE FROM ev WHERE id = 1;
DELETE FROM ev WHERE id = 4;
SET windowing.deletes = 'correct';
UPDATE plans SET plan = 'newer';
UPDATE ev SET v = v - 1 WHERE id IN (2, 5);
SELECT FROM pass();
SELECT * FROM s_live ORDER BY 1, 2;

-- In a sealed window, a min and a max follow unless they lose their row, and an avg follows its sum.
CALL start('k, count(*), sum(v), avg(v), min(v), max(v)');
INSERT INTO ev VALUES (6, 3, 1, 15), (7, 4, 1, NULL), (8, 12, 1, 3), (9, 12, 1, 9);
SELECT * FROM pass();
UPDATE ev SET v = 26 WHERE id IN (2, 6);
DELETE FROM ev WHERE id = 9;
SELECT * FROM pass();
SELECT * FROM s ORDER BY 1, 2;
DELETE FROM ev WHERE id = 2;
SELECT * FROM pass();

-- A value that has come and gone is no maximum.
INSERT INTO ev VALUES (10, 13, 1, 100);
UPDATE ev SET v = 31 WHERE id = 10;
SELECT * FROM pass();

-- An avg of 0 does not say how many values it is of. An unsealed window has no row to follow.
INSERT INTO ev VALUES (11, 5, 1, 0);
SELECT * FROM pass();
UPDATE ev SET v = 60 WHERE id = 5;
SELECT * FROM pass();
SELECT * FROM s_live ORDER BY 1, 2;

-- Nor has one whose row the user has deleted, or a trigger has changed.
DELETE FROM s WHERE during @> 11::bigint;
INSERT INTO ev VALUES (13, 14, 1, 8);
SELECT * FROM pass();
CREATE FUNCTION in_tens() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.max := NEW.max / 10; RETURN NEW; END $$;
CREATE TRIGGER in_tens BEFORE UPDATE ON s FOR EACH ROW EXECUTE FUNCTION in_tens();
INSERT INTO ev VALUES (14, 14, 1, 9);
SELECT FROM pass();
INSERT INTO ev VALUES (15, 14, 1, 9);
SELECT * FROM pass();
SELECT * FROM s WHERE during @> 11::bigint;
DROP TRIGGER in_tens ON s;

-- A frozen window could not be computed again if it were in doubt, so it stays as it is.
CALL purge(2);
INSERT INTO ev VALUES (12, 6, 1, 99);
SELECT FROM pass();
SELECT max FROM s WHERE during @> 6::bigint;
SELECT ts, v, late_reason FROM s_late;

DROP SCHEMA difference CASCADE;
