-- Every update and delete reaches a stream once, however it is written.
SET client_min_messages = warning;
\set VERBOSITY terse
\pset format unaligned
CREATE SCHEMA capture_changes;
SET search_path = capture_changes, public;

-- Runs a pass. Shows what was waiting for it, what it made of that, and how many windows differ
-- from the view <stream>_truth.
CREATE FUNCTION pass(s regclass, OUT pending bigint, OUT read bigint, OUT changed bigint,
                     OUT purged bigint, OUT wrong bigint) LANGUAGE plpgsql AS $$
DECLARE
    before record;
BEGIN
    SELECT pending_rows INTO pending FROM windowing.streams WHERE stream = s;
    SELECT * INTO before FROM windowing.stream_progress WHERE result = s;
    PERFORM windowing.advance(s);
    SELECT rows_read - before.rows_read, rows_changed - before.rows_changed, rows_purged - before.rows_purged
    INTO read, changed, purged FROM windowing.stream_progress WHERE result = s;
    EXECUTE format('SELECT count(*) FROM %1$s_live a FULL JOIN %1$s_truth b USING (during)
                    WHERE (a.n, a.total) IS DISTINCT FROM (b.n, b.total)', s) INTO wrong;
END $$;
CREATE PROCEDURE follow(name text, source text, total text DEFAULT 'sum(v)') LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT tumble(ts, 100) AS during, count(*) AS n, %s AS total FROM %s GROUP BY 1',
                         total, source);
BEGIN
    EXECUTE format('CREATE VIEW %s_truth AS %s', name, query);
    PERFORM windowing.advance(windowing.create_stream(name, query, on_late => 'apply', every => NULL));
END $$;

CREATE TABLE ev (id int PRIMARY KEY, ts int, v numeric, note text);
INSERT INTO ev SELECT i, i, 1 FROM generate_series(1, 1000) i;
CALL follow('s', 'ev');

-- An update counts only if it changes the bytes of a captured column.
UPDATE ev SET note = 'seen';
UPDATE ev SET v = 1, ts = ts;
SELECT * FROM pass('s');
UPDATE ev SET v = 1.0 WHERE id = 1;
UPDATE ev SET v = NULL WHERE id = 2;
UPDATE ev SET ts = 950 WHERE id = 3;
SELECT * FROM pass('s');

-- More rows than one row group holds.
UPDATE ev SET v = id;
SELECT * FROM pass('s');

CREATE FUNCTION refund() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.v := 0; RETURN NEW; END $$;
CREATE TRIGGER refund BEFORE UPDATE ON ev FOR EACH ROW EXECUTE FUNCTION refund();
UPDATE ev SET note = 'refunded' WHERE id IN (10, 990);
DROP TRIGGER refund ON ev;
SELECT * FROM pass('s');

-- Upserts, MERGE and WITH: three new rows, three updates and two deletes.
INSERT INTO ev VALUES (500, 500, 7), (1001, 1001, 7) ON CONFLICT (id) DO UPDATE SET v = excluded.v;
MERGE INTO ev USING (VALUES (501), (502), (1002)) AS s (id) ON ev.id = s.id
    WHEN MATCHED AND s.id = 501 THEN UPDATE SET v = 8
    WHEN MATCHED THEN DELETE
    WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1002, 8);
WITH a AS (UPDATE ev SET v = 9 WHERE id = 503), b AS (DELETE FROM ev WHERE id = 504)
INSERT INTO ev VALUES (1003, 1003, 9);
SELECT * FROM pass('s');

-- Rows that one transaction inserts and changes, and changes that are rolled back.
BEGIN;
INSERT INTO ev VALUES (1004, 1004, 1), (1005, 1005, 1);
UPDATE ev SET ts = 400 WHERE id = 1004;
SAVEPOINT a;
UPDATE ev SET v = -1;
DELETE FROM ev;
ROLLBACK TO a;
DELETE FROM ev WHERE id = 1005;
SAVEPOINT b;
UPDATE ev SET v = 2 WHERE id = 1004;
RELEASE b;
SET LOCAL session_replication_role = replica;
UPDATE ev SET v = 3 WHERE id = 1004;
COMMIT;
SELECT * FROM pass('s');

-- Changes that wait in the inbox outlast a change to the captured columns.
UPDATE ev SET v = 5 WHERE id BETWEEN 200 AND 899;
DELETE FROM ev WHERE id = 600;
ALTER TABLE ev ALTER id TYPE text;
SELECT * FROM pass('s');

-- Each DELETE is judged by itself: the first takes the oldest rows. The two windows keep theirs.
DO $$ BEGIN
    DELETE FROM ev WHERE ts < 50;
    DELETE FROM ev WHERE ts = 700;
    SET LOCAL windowing.deletes = 'purge';
    DELETE FROM ev WHERE ts IN (800, 801);
END $$;
SELECT * FROM pass('s');
SET windowing.deletes = 'sometimes';

-- The setting works before the library is loaded, and ends with its transaction.
CREATE TABLE fresh AS SELECT i AS ts, 1 AS v FROM generate_series(1, 300) i;
CALL follow('f', 'fresh');
\c
BEGIN;
SET LOCAL windowing.deletes = 'correct';
DELETE FROM capture_changes.fresh WHERE ts <= 10;
COMMIT;
SET search_path = capture_changes, public;
SELECT * FROM pass('f');
\c
BEGIN;
SET LOCAL windowing.deletes = 'correct';
COMMIT;
DELETE FROM capture_changes.fresh WHERE ts <= 20;
SET search_path = capture_changes, public;
SET client_min_messages = warning;
SELECT * FROM pass('f');

-- A foreign key's cascade is one statement. Judged one at a time, the rows of batch 1 would be a
-- correction, as they are not the oldest. The next cascade is a statement of its own.
CREATE TABLE batches (id int PRIMARY KEY);
CREATE TABLE items (batch int REFERENCES batches ON DELETE CASCADE, ts int, v int DEFAULT 1);
INSERT INTO batches SELECT generate_series(0, 9);
INSERT INTO items SELECT i / 10, i FROM generate_series(0, 99) i;
DELETE FROM items WHERE batch = 1 AND ts > 10;
INSERT INTO items VALUES (9, 5), (9, 6);
CALL follow('i', 'items');
BEGIN;
DELETE FROM batches WHERE id <= 1;
DELETE FROM batches WHERE id = 8;
COMMIT;
SELECT pending, changed, purged FROM pass('i');

-- A column that is generated from the one assigned, and one assigned through a view.
CREATE TABLE priced (ts int, price int, v int GENERATED ALWAYS AS (price * 2) STORED);
INSERT INTO priced VALUES (1, 1), (2, 1);
CALL follow('p', 'priced');
CREATE VIEW renamed AS SELECT price AS cost, ts AS at FROM priced;
UPDATE priced SET price = 5 WHERE ts = 1;
UPDATE renamed SET at = 200 WHERE at = 2;
SELECT * FROM pass('p');

-- None of the query's expressions runs in the writer.
CREATE TABLE ratios AS SELECT 1 AS ts, 1 AS v;
CALL follow('r', 'ratios', 'sum(1 / v)');
UPDATE ratios SET v = 0;
DELETE FROM ratios;

-- 98 columns.
SELECT format('CREATE TABLE wide AS SELECT 1 AS ts, %s', string_agg(format('1 AS c%s', i), ', ')),
       format('CALL follow(''w'', ''wide'', ''sum(%s)'')', string_agg('c' || i, ' + '))
FROM generate_series(1, 97) i
\set ECHO none
\gexec
\set ECHO all
UPDATE wide SET c97 = 5;
SELECT * FROM pass('w');

-- Values in the TOAST table: kept, assigned again, changed, and larger than a row group may be.
CREATE TABLE docs (ts int, body text, note text);
ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;
INSERT INTO docs VALUES (1, 'old'), (1, 'old'), (2, repeat('a', 10000)), (3, repeat('b', 5000000));
CALL follow('d', 'docs', 'sum(length(body))');
UPDATE docs SET note = 'seen';
UPDATE docs SET body = body || '';
SELECT * FROM pass('d');
UPDATE docs SET body = body || 'c' WHERE ts > 1;
DELETE FROM docs WHERE ts = 3;
SELECT * FROM pass('d');

-- A move between partitions is an update, with any access method, and with a foreign key.
CREATE ACCESS METHOD capture_heap TYPE TABLE HANDLER heap_tableam_handler;
CREATE TABLE orders (id int, status int, ts int, v int DEFAULT 1, UNIQUE (id, status, ts))
    PARTITION BY LIST (status);
CREATE TABLE orders_new PARTITION OF orders FOR VALUES IN (0) USING capture_heap;
CREATE TABLE orders_old (v int, ts int, status int, id int);
ALTER TABLE orders ATTACH PARTITION orders_old DEFAULT;
CREATE TABLE lines (id int, status int, ts int,
                    FOREIGN KEY (id, status, ts) REFERENCES orders (id, status, ts) ON UPDATE CASCADE);
SELECT windowing.create_stream('arrivals',
    'SELECT tumble(processing_time(), ''100 years'') AS during, count(*) AS n FROM orders GROUP BY 1',
    every => NULL);
SELECT rows_read FROM windowing.advance('arrivals');
INSERT INTO orders SELECT i, 0, i FROM generate_series(1, 2000) i;
INSERT INTO lines VALUES (1, 0, 1);
CALL follow('o', 'orders');
CALL follow('o_new', 'orders_new');
UPDATE orders SET status = 1 WHERE id <= 1500;
SELECT * FROM pass('o');
UPDATE orders SET status = 0, ts = ts + 1000 WHERE id <= 1000;
SELECT * FROM pass('o');

UPDATE orders SET v = 2 WHERE id = 1500;
SELECT * FROM pass('o');

-- For a stream on one partition, rows have left and come. That is never a purge.
SELECT * FROM pass('o_new');

-- A stream on processing time follows only inserts.
DELETE FROM orders WHERE id = 1700;
SELECT pending_rows FROM windowing.streams WHERE stream = 'arrivals'::regclass;
SELECT sum(n) FROM arrivals_live;

DROP SCHEMA capture_changes CASCADE;
DROP ACCESS METHOD capture_heap;
