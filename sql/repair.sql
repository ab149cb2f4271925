-- repair computes the windows that overlap a span again from the source.
SET client_min_messages = warning;
CREATE TABLE ev (ts int, k text DEFAULT 'a', v int DEFAULT 1);
SELECT windowing.create_stream('s', $$
    SELECT tumble(ts, 10) AS during, sum(v) AS total FROM ev GROUP BY 1 $$,
    every => NULL, on_late => 'side_output', changelog => true);
INSERT INTO ev (ts) VALUES (1), (2), (11), (31), (41), (51);
SELECT * FROM windowing.advance('s');
INSERT INTO ev (ts) VALUES (3), (12), (22);
DELETE FROM ev WHERE ts = 31;
UPDATE ev SET v = 5 WHERE ts IN (41, 51);

-- Only the windows that overlap the span change, and only their late rows go.
SELECT * FROM windowing.repair('s', 15, 35);
SELECT * FROM s_live ORDER BY 1;
SELECT ts, late_reason FROM s_late;

-- The changelog says is_final of a window once: here, only of the one that is new.
SELECT * FROM (SELECT change_id, change_op, is_final, during, total FROM s_changes) c
WHERE change_id > 4 ORDER BY 1;

-- Open windows are mended too. A second time, there is nothing to do.
SELECT * FROM windowing.repair('s', since => 40);
SELECT * FROM s_live WHERE lower(during) >= 40 ORDER BY 1;
SELECT * FROM windowing.repair('s', since => 40);

-- A window whose rows are purged is refused, unless by force.
DELETE FROM ev WHERE ts < 3;
SELECT * FROM windowing.repair('s');
SELECT * FROM windowing.repair('s', 10);
SELECT * FROM windowing.repair('s', force => true);
SELECT * FROM s WHERE lower(during) = 0;
SELECT windowing.drop_stream('s');

-- What still fails stays listed under its id, what is mended goes, and what fails anew is added.
TRUNCATE ev;
SELECT windowing.create_stream('s', $$
    SELECT tumble(ts, 10) AS during, sum(100 / v) AS share, 100 / (count(*) - 3) AS odd
    FROM ev GROUP BY 1 $$, every => NULL, on_late => 'side_output');
INSERT INTO ev (ts, v) VALUES (1, 1), (2, 0), (11, 0), (12, 0), (NULL, 1), (21, 1), (22, 1), (23, 1),
    (31, 1), (32, 1), (33, 1), (41, 1), (51, 1);
SELECT * FROM windowing.advance('s');
UPDATE ev SET v = 1 - v WHERE ts IN (2, 11, 41);
DELETE FROM ev WHERE ts = 23 OR ts IS NULL;
SELECT * FROM windowing.repair('s', 10, 50);
SELECT late_id, ts, late_reason, late_detail FROM s_late ORDER BY 1;
SELECT * FROM windowing.repair('s');
SELECT ts, late_reason, late_detail FROM s_late ORDER BY late_id;
SELECT * FROM s ORDER BY 1;
SELECT windowing.drop_stream('s');

-- Sessions merge and split. The repair follows them as far as old and new ones overlap.
TRUNCATE ev;
SELECT windowing.create_stream('s', $$
    SELECT session(ts, 5) AS during, count(*) AS n FROM ev GROUP BY 1 $$, every => NULL,
    on_late => 'side_output');
INSERT INTO ev (ts) VALUES (0), (20), (24), (28), (36), (60), (100);
SELECT * FROM windowing.advance('s');
INSERT INTO ev (ts) VALUES (1), (32), (61);
DELETE FROM ev WHERE ts = 24;
SELECT * FROM windowing.repair('s', 40, 41);
SELECT * FROM s ORDER BY 1;
SELECT ts FROM s_late ORDER BY 1;
SELECT windowing.drop_stream('s');

-- Ordered counts are numbered again, from the span onward.
TRUNCATE ev;
SELECT windowing.create_stream('s', $$
    SELECT count_window(2, 2, ts) AS during, array_agg(ts ORDER BY ts) FROM ev GROUP BY 1 $$,
    every => NULL, on_late => 'side_output');
INSERT INTO ev (ts) VALUES (1), (2), (4), (5), (6), (7), (9);
SELECT * FROM windowing.advance('s');
INSERT INTO ev (ts) VALUES (3);
SELECT * FROM windowing.repair('s', 3, 4);
SELECT * FROM s_live ORDER BY 1;
SELECT windowing.drop_stream('s');

-- A late row from before the span takes the repair back to the start, or 30 would be in two windows.
TRUNCATE ev;
SELECT windowing.create_stream('s', $$
    SELECT count_window(2, 2, ts) AS during, array_agg(ts ORDER BY ts) FROM ev GROUP BY 1 $$,
    every => NULL, on_late => 'side_output');
INSERT INTO ev (ts) VALUES (10), (30), (200);
SELECT * FROM windowing.advance('s');
INSERT INTO ev (ts) VALUES (20), (40), (50);
SELECT * FROM windowing.repair('s', 100);
SELECT * FROM s_live ORDER BY 1;
SELECT ts FROM s_late;
SELECT windowing.drop_stream('s');

-- Dropped rows from before the span count in the new numbers. The windows that they fill are not lost.
TRUNCATE ev;
SELECT windowing.create_stream('s', $$
    SELECT count_window(2, 2, ts) AS during, array_agg(ts ORDER BY ts) FROM ev GROUP BY 1 $$,
    on_late => 'drop', every => NULL);
INSERT INTO ev (ts) VALUES (1), (2), (20);
SELECT * FROM windowing.advance('s');
INSERT INTO ev (ts) VALUES (3), (4), (5), (6), (7);
SELECT * FROM windowing.repair('s', 10);
SELECT * FROM s_live ORDER BY 1;
SELECT windowing.drop_stream('s');

-- A repair reaches cascades at any depth, each as its own owner, and counts no row twice.
TRUNCATE ev;
SELECT windowing.create_stream('s', $$
    SELECT tumble(ts, 10) AS during, count(*) AS n FROM ev GROUP BY 1 $$, every => NULL,
    on_late => 'side_output');
SELECT windowing.create_stream('s2', $$
    SELECT tumble(lower(during), 100) AS during, sum(n) AS n FROM s GROUP BY 1 $$, every => NULL,
    on_late => 'side_output');
SELECT windowing.create_stream('s3', $$
    SELECT tumble(lower(during), 1000) AS during, sum(n) AS n FROM s2 GROUP BY 1 $$, every => NULL,
    on_late => 'side_output');
CREATE ROLE regress_repair_other;
GRANT SELECT ON s TO regress_repair_other;
ALTER TABLE s2 OWNER TO regress_repair_other;
CREATE FUNCTION say_who() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE WARNING '% is revised by %', NEW.during, current_user;
    RETURN NULL;
END $$;
CREATE TRIGGER who AFTER UPDATE ON s2 FOR EACH ROW EXECUTE FUNCTION say_who();
INSERT INTO ev (ts) VALUES (11), (21), (1001), (1101), (1121);
SELECT (windowing.advance(name)).rows_read FROM unnest('{s,s2,s3}'::regclass[]) name;
INSERT INTO ev (ts) VALUES (1), (12), (1011), (1111);
SELECT * FROM windowing.repair('s');
SELECT (windowing.advance(name)).rows_read FROM unnest('{s,s2,s3}'::regclass[]) name;
SELECT * FROM s2_live ORDER BY 1;
SELECT * FROM s3_live ORDER BY 1;
SELECT count(*) FROM (SELECT FROM s2_late UNION ALL SELECT FROM s3_late) late;

-- It takes ownership, and may not be called from the stream's own triggers.
SET ROLE regress_repair_other;
SELECT windowing.repair('s');
RESET ROLE;
CREATE FUNCTION repair_again() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN PERFORM windowing.repair('public.s'); RETURN NULL; END $$;
CREATE TRIGGER again AFTER UPDATE ON s FOR EACH ROW EXECUTE FUNCTION repair_again();
INSERT INTO ev (ts) VALUES (2);
\set SHOW_CONTEXT never
SELECT windowing.repair('s');
SELECT windowing.drop_stream(name) FROM unnest('{s3,s2,s}'::text[]) name;
DROP FUNCTION repair_again, say_who;
DROP ROLE regress_repair_other;

-- What "retain" has deleted is neither missing nor brought back.
TRUNCATE ev;
SELECT windowing.create_stream('s', $$
    SELECT tumble(ts, 10) AS during, count(*) AS n FROM ev GROUP BY 1 $$,
    every => NULL, on_late => 'side_output', retain => '20 s');
INSERT INTO ev (ts) VALUES (1), (11), (41), (55);
SELECT rows_read FROM windowing.advance('s');
SELECT count(*) FROM windowing.verify('s');
SELECT * FROM windowing.repair('s');
SELECT * FROM s;
SELECT windowing.drop_stream('s');

-- Rows that were never captured are taken in, and move the watermark.
CREATE TABLE parted (day date, k text) PARTITION BY RANGE (day);
CREATE TABLE january PARTITION OF parted FOR VALUES FROM ('2024-01-01') TO ('2024-02-01');
CREATE TABLE february (LIKE parted);
INSERT INTO january VALUES ('2024-01-30', 'a');
INSERT INTO february VALUES ('2024-02-01', 'a'), ('2024-02-20', 'a'), ('2024-02-02', 'b');
SELECT windowing.create_stream('s', $$
    SELECT tumble(day, '1 week') AS during, k, count(*) FROM parted GROUP BY 1, 2 $$,
    every => NULL, on_late => 'side_output', watermark_by => '{k}');
SELECT * FROM windowing.advance('s');
ALTER TABLE parted DISABLE TRIGGER s_inbox;
ALTER TABLE parted ATTACH PARTITION february FOR VALUES FROM ('2024-02-01') TO ('2024-03-01');
ALTER TABLE parted ENABLE TRIGGER s_inbox;
SELECT * FROM windowing.repair('s', '2024-02-01', '2024-03-01');
SELECT lower(during)::date - date '2024-01-29' AS day, k, count, is_final FROM s_live ORDER BY 1, 2;
SELECT windowing.drop_stream('s');
DROP TABLE parted;

-- A recording goes by its own name.
TRUNCATE ev;
SELECT windowing.record('down', 'ev', time_column => 'ts', key => '{k}', active_when => 'v = 0',
    every => NULL, on_late => 'side_output');
INSERT INTO ev (ts, v) VALUES (1, 1), (10, 0), (20, 1), (30, 0), (40, 1), (50, 1);
SELECT rows_read FROM windowing.advance('down');
UPDATE ev SET v = 0 WHERE ts = 20;
SELECT problem, coalesce(stored, expected) ->> 'during' AS during FROM windowing.verify('down');
SELECT * FROM windowing.repair('down', 20, 21);
SELECT k, during FROM down;
SELECT windowing.drop_stream('down');

SELECT windowing.create_stream('s', $$
    SELECT tumble(processing_time(), '1 hour') AS during, count(*) FROM ev GROUP BY 1 $$,
    every => NULL);
SELECT windowing.repair('s');
SELECT windowing.drop_stream('s');
DROP TABLE ev;
