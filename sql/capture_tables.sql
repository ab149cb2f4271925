-- TRUNCATE, and partitions that are dropped, detached and attached.
SET client_min_messages = warning;
\set VERBOSITY terse
\pset format unaligned
CREATE SCHEMA capture_tables;
SET search_path = capture_tables, public;

-- Runs a pass, and shows each window's count, with a star if repair finds the window frozen.
CREATE FUNCTION counts(s regclass) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    w record;
    shown text := '';
BEGIN
    PERFORM windowing.advance(s);
    FOR w IN EXECUTE format('SELECT during, n FROM %s_live ORDER BY 1', s) LOOP
        shown := format('%s %s:%s', shown, lower(w.during), w.n);
        BEGIN
            PERFORM windowing.repair(s, lower(w.during), upper(w.during));
            RAISE EXCEPTION 'undo';
        EXCEPTION
            WHEN raise_exception THEN
            WHEN object_not_in_prerequisite_state THEN shown := shown || '*';
        END;
    END LOOP;
    RETURN ltrim(shown);
END $$;
CREATE PROCEDURE follow(name text, source text, t text DEFAULT 'ts') LANGUAGE sql AS $$
    SELECT windowing.advance(windowing.create_stream(name,
        format('SELECT tumble(%s, 10) AS during, count(*) AS n FROM %s GROUP BY 1', t, source),
        on_late => 'apply', every => NULL))
$$;
CREATE VIEW truncate_triggers AS
    SELECT string_agg(relname, ' ' ORDER BY relname) AS tables
    FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
    WHERE tgname = 'windowing_truncate' AND tgenabled = 'A'
      AND relnamespace = 'capture_tables'::regnamespace;

-- TRUNCATE freezes all that was read, also in a session that has not loaded the library.
CREATE TABLE plain AS SELECT generate_series(0, 19) AS ts;
CALL follow('p', 'plain');
BEGIN;
TRUNCATE plain;
ROLLBACK;
SELECT counts('p');
\c
TRUNCATE capture_tables.plain;
SET client_min_messages = warning;
SET search_path = capture_tables, public;
INSERT INTO plain VALUES (25), (35);
SELECT counts('p');
DROP TRIGGER windowing_truncate ON plain;

-- A partition's rows are purged between its bounds. An empty one purges nothing.
CREATE TABLE ev (ts int, tenant int DEFAULT 0) PARTITION BY RANGE (ts);
CREATE TABLE ev_0 PARTITION OF ev FOR VALUES FROM (0) TO (10);
CREATE TABLE ev_1 PARTITION OF ev FOR VALUES FROM (10) TO (20);
CALL follow('s', 'ev');
CREATE TABLE ev_2 PARTITION OF ev FOR VALUES FROM (20) TO (30);
CREATE TABLE ev_3 PARTITION OF ev FOR VALUES FROM (30) TO (40);
CREATE TABLE ev_4 PARTITION OF ev FOR VALUES FROM (40) TO (50);
CREATE TABLE ev_5 PARTITION OF ev FOR VALUES FROM (50) TO (70) PARTITION BY LIST (tenant);
CREATE TABLE ev_5a PARTITION OF ev_5 FOR VALUES IN (0);
CREATE TABLE ev_5b PARTITION OF ev_5 FOR VALUES IN (1);
CREATE TABLE ev_rest PARTITION OF ev DEFAULT;
TRUNCATE ev;
INSERT INTO ev SELECT generate_series(0, 99);
SELECT * FROM truncate_triggers;
DROP TABLE ev_5b;
SELECT counts('s');
TRUNCATE ev_1;
SELECT counts('s');
DROP TABLE ev_0;
ALTER TABLE ev DETACH PARTITION ev_3;
SELECT counts('s');
DROP TABLE ev_5;
SELECT counts('s');

-- A partition that one transaction detaches and attaches again has not been purged.
BEGIN;
ALTER TABLE ev DETACH PARTITION ev_rest;
CREATE TABLE ev_7 PARTITION OF ev FOR VALUES FROM (70) TO (80);
WITH moved AS (DELETE FROM ev_rest WHERE ts < 80 RETURNING *) INSERT INTO ev SELECT * FROM moved;
UPDATE ev_rest SET ts = 95 WHERE ts = 85;
ALTER TABLE ev ATTACH PARTITION ev_rest DEFAULT;
COMMIT;
SELECT counts('s');

-- Where the bounds do not tell, a small table's rows do.
DELETE FROM ev_rest WHERE ts = 99;
UPDATE ev_rest SET ts = 91 WHERE ts < 90;
SELECT counts('s');
ALTER TABLE ev DETACH PARTITION ev_rest;
SELECT counts('s');
ALTER TABLE ev DETACH PARTITION ev_4 CONCURRENTLY;
SELECT counts('s');
SELECT * FROM truncate_triggers;

-- An attached partition's rows count, late or not, whatever the order of its columns.
CREATE TABLE ev_8 (tenant int, ts int) PARTITION BY HASH (tenant);
CREATE TABLE ev_8a PARTITION OF ev_8 FOR VALUES WITH (MODULUS 1, REMAINDER 0);
INSERT INTO ev_8 VALUES (0, 80), (0, 81);
ALTER TABLE ev ATTACH PARTITION ev_8 FOR VALUES FROM (80) TO (90);
CREATE TABLE ev_10 AS SELECT generate_series(100, 104) AS ts, 0 AS tenant;
ALTER TABLE ev ATTACH PARTITION ev_10 FOR VALUES FROM (100) TO (110);
SELECT counts('s');
SELECT * FROM truncate_triggers;

-- If it comes back later, its rows are listed, and do not count twice. Newer ones do count.
ALTER TABLE ev DETACH PARTITION ev_10;
INSERT INTO ev_10 VALUES (107);
ALTER TABLE ev ATTACH PARTITION ev_10 FOR VALUES FROM (100) TO (110);
ALTER TABLE ev ATTACH PARTITION ev_3 FOR VALUES FROM (30) TO (40);
SELECT counts('s');
SELECT late_reason, min(ts), max(ts), count(*) FROM s_late GROUP BY 1, ts / 10 ORDER BY 2;

-- Bounds of other kinds. With a time that is no column, they say nothing.
CREATE TABLE kinds (ts int, k int) PARTITION BY RANGE (ts, k);
CREATE TABLE kinds_low PARTITION OF kinds FOR VALUES FROM (0, 0) TO (10, 5);
CREATE TABLE kinds_high PARTITION OF kinds FOR VALUES FROM (10, 5) TO (MAXVALUE, MAXVALUE)
    PARTITION BY LIST (ts);
CREATE TABLE kinds_some PARTITION OF kinds_high FOR VALUES IN (30, 31, NULL);
CREATE TABLE kinds_rest PARTITION OF kinds_high DEFAULT;
INSERT INTO kinds SELECT generate_series(0, 49), 0;
CALL follow('k', 'kinds');
CALL follow('k_sum', 'kinds', 'ts + k');
TRUNCATE kinds_low, kinds_some;
SELECT counts('k'), counts('k_sum');

CREATE TABLE pairs (LIKE kinds) PARTITION BY RANGE (ts, k);
CREATE TABLE pairs_low PARTITION OF pairs FOR VALUES FROM (0, MINVALUE) TO (10, MINVALUE);
CREATE TABLE pairs_rest PARTITION OF pairs DEFAULT;
INSERT INTO pairs VALUES (5, 0), (10, 0);
CALL follow('two', 'pairs');
DROP TABLE pairs_low;
SELECT counts('two');

-- The trigger for TRUNCATE stays until a table's last stream goes.
SELECT windowing.drop_stream('s'), windowing.drop_stream('k'), windowing.drop_stream('two');
DROP TABLE p CASCADE;
SELECT * FROM truncate_triggers;
DROP TABLE kinds CASCADE;
DROP SCHEMA capture_tables CASCADE;
