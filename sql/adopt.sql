-- since, keep_results and adopt: a stream that starts at a time, and one that takes over another's history.
SET client_min_messages = warning;
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
CREATE SCHEMA heirs;
SET search_path = heirs, public;
CREATE TABLE ev (ts int, k text, v int);
CREATE PROCEDURE start(query text, options text = 'adopt => false') LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT windowing.create_stream(''s'', %L, every => NULL, on_late => ''apply'', %s)',
                   query, options);
END $$;
CREATE PROCEDURE feed(k text, VARIADIC times int[]) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ev SELECT t, k, 1 FROM unnest(times) t;
    PERFORM windowing.advance('s');
END $$;
CREATE PROCEDURE clear() LANGUAGE sql AS $$
    SELECT windowing.drop_stream('s', cascade => true);
    TRUNCATE ev;
$$;
\set sums 'SELECT tumble(ts, 10) AS during, k, sum(v) AS total FROM ev GROUP BY 1, 2'
\set doubled 'SELECT tumble(ts, 10) AS during, k, sum(2 * v) AS total, count(*) AS n FROM ev GROUP BY 1, 2'
\set live 'SELECT * FROM s_live ORDER BY 1, 2;'
\set leave 'SELECT windowing.drop_stream(''s'', keep_results => true);'

-- The backfill starts at since, whether or not a scan can tell the time. All before it is purged.
INSERT INTO ev SELECT t, 'a', 1 FROM generate_series(0, 35, 5) t;
CALL start(:'sums', 'since => 15');
:live
SELECT rows_read FROM windowing.advance('s');
CALL feed('a', 3, 27);
:live
SELECT ts, late_reason FROM s_late;
SELECT count(*) FROM windowing.verify('s');
SELECT windowing.repair('s');
-- A row from before since is in no sum, so its change must not be either.
BEGIN;
SET LOCAL windowing.deletes = 'correct';
SELECT windowing.alter_stream('s', on_late => 'apply');
UPDATE ev SET v = 100 WHERE ts IN (5, 15);
DELETE FROM ev WHERE ts = 10;
SELECT FROM windowing.advance('s');
:live
SELECT ts, late_reason, late_detail FROM s_late ORDER BY 1;
ROLLBACK;
SELECT windowing.drop_stream('s');
CALL start(replace(:'sums', '(ts,', '(ts + 100,'), 'since => 120');
SELECT FROM windowing.advance('s');
:live
CALL clear();

-- The result and its logs stay as plain tables, and all else goes.
CALL start(:'sums', 'ledger => true, changelog => true');
CALL feed('a', 1, 11, 21, 31);
UPDATE ev SET v = 0 WHERE ts = 21;
SELECT FROM windowing.advance('s');
CALL feed('a', NULL);
CREATE INDEX mine ON s (total);
:leave
SELECT relname FROM pg_class WHERE relnamespace = 'heirs'::regnamespace AND relkind <> 'i' ORDER BY 1;
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'ev'::regclass;

-- Windows before since stay, and the rest are computed. The logs go on, and see only the difference.
DELETE FROM ev WHERE ts IS NULL OR ts < 10;
CALL start(:'doubled');
CALL start(:'doubled', 'adopt => true');
CALL start(:'doubled', 'adopt => true, since => 10');
SELECT FROM windowing.advance('s');
:live
SELECT entry_id, entry_sign, during, total, n FROM s_ledger ORDER BY 1;
SELECT change_id, change_op, is_final, during, total FROM s_changes WHERE change_id > 4 ORDER BY 1;
CALL feed('a', NULL);
SELECT late_id, late_reason FROM s_late ORDER BY 1;
SELECT count(*) FROM pg_index WHERE indrelid = 's'::regclass;
SELECT windowing.repair('s', 0, 10);

-- The same query gives no entry. The ids go on even if the log is empty. A window that since cuts
-- through stays whole.
:leave
TRUNCATE s_ledger;
CALL start(:'doubled', 'adopt => true, since => 15');
CALL feed('a', 41);
:live
SELECT entry_id, entry_sign, during, total FROM s_ledger ORDER BY 1;

-- If it has no row yet, it counts the rows from since on.
CALL feed('a', 45, 46);
:leave
CALL start(:'doubled', 'adopt => true, since => 45');
CALL feed('a', 47, 50);
SELECT during, n FROM s WHERE lower(during) >= 40;

-- A ledger that was turned off has a gap, so it is not adopted.
SELECT windowing.alter_stream('s', ledger => false);
:leave
CALL start(:'doubled', 'adopt => true, since => 50, ledger => true');
DROP TABLE s_ledger;
CALL start(:'doubled', 'adopt => true, since => 50, ledger => true');
SELECT sum(entry_sign * total) = (SELECT sum(total) FROM s) FROM s_ledger;
CALL clear();

-- A window that stays takes a refund under the same query, and lists it under another.
CALL start(:'sums');
CALL feed('a', 1, 2, 11);
:leave
CALL start(:'sums', 'adopt => true, since => 10');
CALL feed('a', 12);
UPDATE ev SET v = 5 WHERE ts = 2;
CALL feed('a', 13);
:leave
CALL start(:'doubled', 'adopt => true, since => 10');
CALL feed('a', 14);
UPDATE ev SET v = 0 WHERE ts = 2;
CALL feed('a', 15);
:live
SELECT ts, late_reason FROM s_late;
CALL clear();

-- The end of a stream seals its open rows. The next takes back those that are open for it.
CALL start(:'sums', 'ledger => true, emit => ''on_update''');
CALL feed('a', 1, 11);
BEGIN;
INSERT INTO ev VALUES (12, 'a', 1);
:leave
CALL start(:'sums', 'adopt => true, since => 10');
CALL feed('a', 13);
COMMIT;
CALL feed('a', 20);
SELECT entry_sign, during, total FROM s_ledger ORDER BY entry_id;
CALL clear();

-- The rows of a session that stays make no other. A run that has no end cannot stay.
\set sessions 'SELECT session(ts, 5) AS during, k, count(*) AS n FROM ev GROUP BY 1, 2'
CALL start(:'sessions');
CALL feed('a', 1, 5, 9, 13, 30, 50);
CALL feed('b', 52);
:leave
CALL start(replace(:'sessions', 'count', '10 * count'), 'adopt => true, since => 8, watermark_by => ''{k}''');
CALL feed('b', 70);
:live
CALL clear();
\set runs 'SELECT state_window(ts, k) AS during, k, count(*) AS n FROM ev GROUP BY 1, 2'
CALL start(:'runs', 'emit => ''on_update''');
CALL feed('a', 1, 2);
CALL feed('b', 10, 20);
:leave
CALL start(:'runs', 'adopt => true, since => 20');
CALL start(:'runs', 'adopt => true, since => 10');
CALL feed('a', 30);
:live
CALL clear();

-- Cascades are left and adopted with their upstream.
\set below 'SELECT tumble(lower(during), 20) AS during, sum(total) AS total FROM s GROUP BY 1'
CALL start(:'sums');
SELECT windowing.create_stream('below', :'below', every => NULL, ledger => true);
CALL feed('a', 1, 11, 21, 31, 41);
SELECT FROM windowing.advance('below');
:leave
SELECT windowing.drop_stream('s', cascade => true, keep_results => true);
CALL start(:'doubled', 'adopt => true, since => 20');
SELECT FROM windowing.advance('s');
SELECT windowing.create_stream('below', :'below', every => NULL, adopt => true, since => 20);
SELECT FROM windowing.advance('below');
SELECT entry_sign, during, total FROM below_ledger ORDER BY entry_id;
SELECT windowing.drop_stream('below');
CALL clear();

-- A table of one's own can be adopted, if a stream can write to it.
CREATE VIEW s AS SELECT 1;
CALL start(:'sums', 'adopt => true');
DROP VIEW s;
CREATE TABLE s (note text, total int, period int8range UNIQUE);
INSERT INTO s VALUES ('imported', 7, '[0,10)');
CALL start(:'sums', 'adopt => true, since => 10');
ALTER TABLE s ALTER total TYPE bigint;
CALL start(:'sums', 'adopt => true, since => 10');
ALTER TABLE s RENAME period TO during;
CALL start(:'sums', 'adopt => true, since => 10');
ALTER TABLE s DROP CONSTRAINT s_period_key;
CALL start(replace(:'sums', 'tumble(ts, 10)', 'count_window(2, 2, ts)'), 'adopt => true, since => 10');
CALL start(replace(:'sums', 'FROM ev', 'FROM ev WHERE EXISTS (TABLE s)'), 'adopt => true, since => 10');
CREATE ROLE regress_heir;
GRANT ALL ON SCHEMA heirs TO regress_heir;
GRANT ALL ON ev, s TO regress_heir;
SET ROLE regress_heir;
CALL start(:'sums', 'adopt => true, since => 10');
RESET ROLE;
CALL start(:'sums', 'adopt => true, since => 10');
CALL start(:'sums', 'adopt => true, since => 10');
CALL start(:'sums', 'adopt => true, since => 10, if_not_exists => true');
SELECT windowing.create_stream('ev', 'SELECT tumble(lower(during), 20), count(*) FROM s GROUP BY 1', adopt => true);
CALL feed('a', 11, 21);
SELECT * FROM s ORDER BY during;
CALL clear();

-- Without a table there is nothing to adopt. Processing time needs no since.
\set arrivals 'SELECT tumble(processing_time(), ''1 hour'') AS during, count(*) AS n FROM ev GROUP BY 1'
SELECT windowing.create_stream('s', :'arrivals', every => NULL, adopt => true);
:leave
INSERT INTO s VALUES ('[2020-01-01 00:00Z,2020-01-01 01:00Z)', 5);
SELECT windowing.create_stream('s', :'arrivals', every => NULL, adopt => true);
CALL feed('a', 1);
SELECT n FROM s_live ORDER BY during;
CALL clear();

-- A recording starts at since too, and leaves its spans.
INSERT INTO ev VALUES (1, 'a', 1), (5, 'a', 0), (10, 'a', 1), (15, 'a', 0);
SELECT windowing.record('down', 'ev', 'ts', '{k}', 'v = 1', every => NULL, since => 5, ledger => true);
SELECT FROM windowing.advance('down');
SELECT k, during FROM down;
SELECT windowing.drop_stream('down', keep_results => true);
SELECT to_regclass('down'), to_regproc('down'), (SELECT count(*) FROM down_spans),
       (SELECT sum(entry_sign) FROM down_spans_ledger);

DROP SCHEMA heirs CASCADE;
DROP ROLE regress_heir;
