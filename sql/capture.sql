-- Every inserted row is counted once, however it comes, and no other row is.
SET client_min_messages = warning;
\set VERBOSITY terse

CREATE TABLE ev (id int PRIMARY KEY, ts int, v int DEFAULT 1);
SELECT windowing.create_stream('totals',
    'SELECT tumble(ts, 1000) AS during, count(*) AS n, sum(v) AS total FROM ev GROUP BY 1', every => NULL);
SELECT rows_read FROM windowing.advance('totals');

INSERT INTO ev VALUES (1, 1, 1);
COPY ev FROM stdin;
2	1	10
\.
MERGE INTO ev USING (VALUES (2), (3)) AS s (id) ON ev.id = s.id
    WHEN MATCHED THEN UPDATE SET ts = 2 WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1, 100);
INSERT INTO ev VALUES (3, 1, -1), (4, 1, 1000) ON CONFLICT DO NOTHING;
INSERT INTO ev VALUES (4, 1, -1), (5, 1, 10000) ON CONFLICT (id) DO UPDATE SET ts = 2;
WITH a AS (INSERT INTO ev VALUES (6, 1, 100000)) SELECT 1 AS one;
SET session_replication_role = replica;
INSERT INTO ev VALUES (7, 1, 1000000);
RESET session_replication_role;
INSERT INTO ev VALUES (8, 1, -1), (1, 1, -1);
SELECT n, total FROM totals_live;
SELECT rows_read FROM windowing.advance('totals');

-- Savepoints, with more rows than one row group holds. The rows with v = -1 are all rolled back.
BEGIN;
INSERT INTO ev VALUES (10, 1001);
SAVEPOINT a;
INSERT INTO ev SELECT i, 1001, -1 FROM generate_series(10000, 19999) i;
SAVEPOINT b;
INSERT INTO ev VALUES (11, 1001, -1);
RELEASE b;
ROLLBACK TO a;
INSERT INTO ev SELECT i, 1001 FROM generate_series(10000, 19999) i;
SAVEPOINT c;
INSERT INTO ev VALUES (12, 1001);
COMMIT;
DO $$ BEGIN
    FOR i IN 20..29 LOOP
        BEGIN
            INSERT INTO ev VALUES (i, 1001, 1 - 2 * (i % 2));
            PERFORM 1 / (1 - i % 2);
        EXCEPTION WHEN division_by_zero THEN
        END;
    END LOOP;
END $$;
SELECT rows_read FROM windowing.advance('totals');

-- A pass that is rolled back gives back the rows that it read of the transaction around it.
BEGIN;
INSERT INTO ev VALUES (30, 1001);
SAVEPOINT a;
INSERT INTO ev VALUES (31, 1001, -1);
SELECT rows_read FROM windowing.advance('totals');
ROLLBACK TO a;
SAVEPOINT b;
SELECT rows_read FROM windowing.advance('totals');
RELEASE b;
INSERT INTO ev VALUES (32, 1001);
COMMIT;
SELECT rows_read FROM windowing.advance('totals', 'infinity');
SELECT * FROM totals ORDER BY during;
SELECT tumble(ts, 1000), count(*), sum(v) FROM ev GROUP BY 1 ORDER BY 1;

-- Nothing of the query runs in the writer, and no one else can feed the stream.
SELECT windowing.create_stream('ratios', 'SELECT tumble(ts, 10), sum(1 / v) FROM ev GROUP BY 1', every => NULL);
INSERT INTO ev VALUES (40, 2001, 0);
SELECT windowing.capture('totals', tableoid, id, ts, v) FROM ev;

-- A stream that is dropped with rows on their way
BEGIN;
INSERT INTO ev VALUES (41, 2001, 1);
SELECT windowing.drop_stream('ratios');
COMMIT;
SELECT windowing.drop_stream('totals');
DROP TABLE ev;

-- Arrival order holds across savepoints.
CREATE TABLE ev (v int);
SELECT windowing.create_stream('fives', 'SELECT count_window(5), array_agg(v) FROM ev GROUP BY 1', every => NULL);
SELECT rows_read FROM windowing.advance('fives');
BEGIN;
INSERT INTO ev VALUES (1);
SAVEPOINT a;
INSERT INTO ev VALUES (2);
RELEASE a;
INSERT INTO ev VALUES (3);
SAVEPOINT b;
INSERT INTO ev VALUES (4);
RELEASE b;
SELECT * FROM fives_live;
INSERT INTO ev VALUES (5);
COMMIT;
SELECT rows_read FROM windowing.advance('fives');
TABLE fives;
SELECT windowing.drop_stream('fives');
DROP TABLE ev;

-- More streams than there are places for their triggers' parsed conditions, on two tables in turn.
CREATE TABLE ev (ts int);
CREATE TABLE other (junk text, ts int);
SELECT count(windowing.create_stream('many' || i, format('SELECT tumble(ts, 10), count(*) FROM %s GROUP BY 1',
    (ARRAY['ev', 'other'])[1 + i % 2]), every => NULL)) FROM generate_series(1, 40) i;
SELECT sum(rows_read) FROM generate_series(1, 40) i, windowing.advance(('many' || i)::regclass);
CREATE FUNCTION echo(ts int) RETURNS int LANGUAGE sql AS 'INSERT INTO other (ts) VALUES (ts), (ts) RETURNING ts';
INSERT INTO ev SELECT echo(i) FROM generate_series(1, 3) i;
SELECT i % 2 AS on_other, rows_read, count(*)
FROM generate_series(1, 40) i, windowing.advance(('many' || i)::regclass) GROUP BY 1, 2 ORDER BY 1;
SELECT count(windowing.drop_stream('many' || i)) FROM generate_series(1, 40) i;
DROP FUNCTION echo;
DROP TABLE ev, other;

-- In the whole row, a column that was added after the stream is NULL.
CREATE TABLE ev (ts int);
SELECT windowing.create_stream('whole', 'SELECT tumble(ts, 10), jsonb_agg(ev) FROM ev GROUP BY 1', every => NULL);
ALTER TABLE ev ADD extra int;
INSERT INTO ev VALUES (1), (2);
SELECT rows_read FROM windowing.advance('whole', 'infinity');
TABLE whole;
SELECT windowing.drop_stream('whole');
DROP TABLE ev;

-- A stored generated column is read like any other. A virtual one, from version 18, is refused.
CREATE TABLE ev (raw text, ts int GENERATED ALWAYS AS (raw::int) STORED);
SELECT windowing.create_stream('stored', 'SELECT tumble(ts, 10), count(*) FROM ev GROUP BY 1', every => NULL);
SELECT rows_read FROM windowing.advance('stored');
INSERT INTO ev VALUES ('7');
TABLE stored_live;
DO $$
BEGIN
    IF current_setting('server_version_num')::int >= 180000 THEN
        EXECUTE 'ALTER TABLE ev ADD v int GENERATED ALWAYS AS (raw::int) VIRTUAL';
        PERFORM windowing.create_stream('computed', 'SELECT tumble(ts, 10), sum(v) FROM ev GROUP BY 1');
        RAISE 'not refused';
    END IF;
EXCEPTION WHEN feature_not_supported THEN
    ASSERT SQLERRM ~ 'virtual generated column "v"', SQLERRM;
END $$;
SELECT windowing.drop_stream('stored');
DROP TABLE ev;

-- Partitions, at any depth, whenever they came and whatever the order of their columns
CREATE TABLE ev (ts int, k text, v int DEFAULT 1) PARTITION BY RANGE (ts);
CREATE TABLE ev_a PARTITION OF ev FOR VALUES FROM (0) TO (100);
INSERT INTO ev VALUES (1, 'before');
SELECT windowing.create_stream('parts', 'SELECT tumble(ts, 1000), k, sum(v) FROM ev GROUP BY 1, 2', every => NULL);
SELECT rows_read FROM windowing.advance('parts');

CREATE TABLE ev_b (v int, gone int, k text, ts int) PARTITION BY LIST (k);
ALTER TABLE ev_b DROP gone;
CREATE TABLE ev_b1 PARTITION OF ev_b DEFAULT;
ALTER TABLE ev ATTACH PARTITION ev_b FOR VALUES FROM (100) TO (200);
INSERT INTO ev VALUES (2, 'routed'), (102, 'routed');
INSERT INTO ev_b1 (ts, k, v) VALUES (103, 'direct', 1);

-- A row that an UPDATE moves to another partition is not new. Those that come with it are.
UPDATE ev SET ts = ts + 100 WHERE ts < 100;
MERGE INTO ev USING (VALUES ('direct'), ('merged')) AS s (k) ON ev.k = s.k
    WHEN MATCHED THEN UPDATE SET ts = 3 WHEN NOT MATCHED THEN INSERT VALUES (4, s.k, 1);
WITH old AS (DELETE FROM ev WHERE k = 'merged' RETURNING *) INSERT INTO ev SELECT 104, 'again' FROM old;

-- Nor is a new row taken for one whose move has been called off.
CREATE FUNCTION call_off() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER call_off BEFORE INSERT ON ev FOR EACH ROW WHEN (NEW.v = 0) EXECUTE FUNCTION call_off();
MERGE INTO ev USING (VALUES ('again'), ('next')) AS s (k) ON ev.k = s.k
    WHEN MATCHED THEN UPDATE SET ts = 3, v = 0 WHEN NOT MATCHED THEN INSERT VALUES (4, s.k, 1);
WITH moved AS (UPDATE ev SET ts = 104, v = 0 WHERE k = 'next' RETURNING k)
    INSERT INTO ev SELECT 4, 'next', count(*) + 1 FROM moved;
DROP FUNCTION call_off CASCADE;

ALTER TABLE ev DETACH PARTITION ev_a;
INSERT INTO ev_a VALUES (5, 'detached');
SELECT rows_read FROM windowing.advance('parts', 'infinity');
SELECT * FROM parts ORDER BY k;
SELECT windowing.drop_stream('parts');
DROP TABLE ev, ev_a;
