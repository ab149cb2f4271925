-- A DELETE's rows reach each stream once, whatever its plan is.
SET client_min_messages = warning;
\set VERBOSITY terse
\pset format unaligned
CREATE SCHEMA capture_deletes;
SET search_path = capture_deletes, public;
SET windowing.deletes = 'correct';

-- The last partition has its columns in another order, and some values in its TOAST table.
CREATE TABLE ev (ts int, v bigint, note text) PARTITION BY RANGE (ts);
CREATE TABLE low PARTITION OF ev FOR VALUES FROM (0) TO (10000);
CREATE TABLE high (note text, v bigint, ts int);
ALTER TABLE high ALTER note SET STORAGE EXTERNAL;
ALTER TABLE ev ATTACH PARTITION high DEFAULT;
INSERT INTO ev
SELECT i, nullif(i % 7 - 3, 0) * (1::bigint << i % 50), repeat('x', CASE WHEN i % 997 = 0 THEN 9000 ELSE i % 3 END)
FROM generate_series(0, 19999) i;
CREATE INDEX ON ev (ts);

CREATE PROCEDURE follow(name text, total text) LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT tumble(ts, 500) AS during, count(*) AS n, %s AS total FROM ev GROUP BY 1', total);
BEGIN
    EXECUTE format('CREATE VIEW %s_truth AS %s', name, query);
    PERFORM windowing.advance(windowing.create_stream(name, query, every => NULL), 20000);
END $$;
CALL follow('sums', 'sum(v)');
CALL follow('lengths', 'sum(length(note))');

-- Runs a pass. Shows how many rows were waiting for it, and how many windows differ from the query's.
CREATE FUNCTION pass(OUT pending bigint, OUT wrong bigint) RETURNS SETOF record LANGUAGE plpgsql AS $$
DECLARE
    s regclass;
BEGIN
    FOREACH s IN ARRAY '{sums, lengths}'::regclass[] LOOP
        SELECT pending_rows INTO pending FROM windowing.streams WHERE stream = s;
        PERFORM windowing.advance(s);
        EXECUTE format('SELECT count(*) FROM %1$s a FULL JOIN %1$s_truth b USING (during)
                        WHERE (a.n, a.total) IS DISTINCT FROM (b.n, b.total)', s) INTO wrong;
        RETURN NEXT;
    END LOOP;
END $$;

-- Each kind of scan: 4,000 rows, then three times 20, then 1, and none.
DELETE FROM ev WHERE ts % 5 = 0;
SELECT * FROM pass();
SET enable_seqscan = off;
DELETE FROM ev WHERE ts BETWEEN 9976 AND 10000;
SET enable_indexscan = off;
DELETE FROM ev WHERE ts BETWEEN 10951 AND 10975;
RESET enable_indexscan;
DELETE FROM low WHERE ctid <= '(0, 25)';
RESET enable_seqscan;
DELETE FROM low WHERE ctid = '(0, 27)';
DELETE FROM ev WHERE ts = 5;
SELECT * FROM pass();

-- A join, WITH, EXPLAIN, a cursor, and a caller that takes only the first row: 4 + 4 + 4 + 1 + 1 rows.
DELETE FROM ev USING generate_series(101, 104) i WHERE ts = i;
WITH gone AS (DELETE FROM ev WHERE ts BETWEEN 111 AND 114) SELECT 1 AS done;
DO $$
DECLARE
    c CURSOR FOR SELECT ts FROM low WHERE ts = 131 FOR UPDATE;
    n int;
BEGIN
    EXECUTE 'EXPLAIN ANALYZE DELETE FROM ev WHERE ts BETWEEN 121 AND 124';
    OPEN c;
    FETCH c INTO n;
    DELETE FROM low WHERE CURRENT OF c;
    DELETE FROM low WHERE ts = 132 RETURNING ts INTO n;
END $$;
SELECT * FROM pass();

-- A DELETE inside another takes the rows that that one is about to pass over: 4 + 4 rows.
CREATE FUNCTION takes_later(t int) RETURNS boolean LANGUAGE sql COST 1000
    AS 'DELETE FROM low WHERE ts = t + 1000; SELECT true';
DELETE FROM low WHERE ts BETWEEN 201 AND 204 AND takes_later(ts);
SELECT * FROM pass();

-- A statement that fails has taken nothing. The next takes 4 rows.
DO $$ BEGIN
    DELETE FROM ev WHERE 1 / (ts - 15001) <= 0;
EXCEPTION WHEN division_by_zero THEN
    DELETE FROM ev WHERE ts BETWEEN 211 AND 214;
END $$;
SELECT * FROM pass();

-- The user's triggers fire, and one keeps every other row: 2 + 4 + 4 rows.
CREATE TABLE fired (name text);
CREATE FUNCTION note_firing() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO fired VALUES (TG_NAME);
    RETURN CASE WHEN OLD.ts % 2 = 0 THEN OLD END;
END $$;
CREATE TRIGGER before_row BEFORE DELETE ON low FOR EACH ROW EXECUTE FUNCTION note_firing();
CREATE TRIGGER after_row AFTER DELETE ON high FOR EACH ROW WHEN (OLD.ts > 0) EXECUTE FUNCTION note_firing();
DELETE FROM ev WHERE ts % 10000 BETWEEN 221 AND 224;
DROP TRIGGER before_row ON low;
CREATE FUNCTION note_rows() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO fired SELECT TG_NAME FROM gone;
    RETURN NULL;
END $$;
CREATE TRIGGER after_all AFTER DELETE ON low REFERENCING OLD TABLE AS gone EXECUTE FUNCTION note_rows();
DELETE FROM low WHERE ts BETWEEN 231 AND 234;
SELECT name, count(*) FROM fired GROUP BY 1 ORDER BY 1;
SELECT * FROM pass();

DROP SCHEMA capture_deletes CASCADE;
