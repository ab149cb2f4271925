-- A new query may drop columns or name another source, and keeps the history of purged rows.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
\set SHOW_CONTEXT never
CREATE SCHEMA alter_history;
SET search_path = alter_history, public;

CREATE TABLE ev (id int PRIMARY KEY, ts bigint, k text, v int, note text);
CREATE TABLE names AS SELECT 'a'::text AS k, 'Ann'::text AS name;
CREATE PROCEDURE requery(columns text, source text = 'ev') LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.alter_stream('s', query => format(
        'SELECT tumble(ts, 10) AS during, %s FROM %s JOIN names USING (k) GROUP BY 1, name', columns, source));
END $$;
SELECT windowing.create_stream('s', $$
    SELECT tumble(ts, 10) AS during, count(*) AS n, name, string_agg(note, '' ORDER BY ts) AS notes,
           sum(v) AS total, array_agg(v ORDER BY ts) AS every, lower(tumble(ts, 10)) AS start
    FROM ev JOIN names USING (k) GROUP BY 1, name
$$, every => NULL, changelog => true, ledger => true, watermark_by => '{name}');
SELECT windowing.create_stream('above', 'SELECT tumble(lower(during), 100) AS during, sum(total) FROM s GROUP BY 1',
    every => NULL);
INSERT INTO ev VALUES (1, 1, 'a', 1, 'x'), (2, 11, 'a', 2, 'y');
SELECT rows_read FROM windowing.advance('s');
SELECT rows_read FROM windowing.advance('above');
TRUNCATE ev;
INSERT INTO ev VALUES (3, 12, 'a', 4, 'z');

-- The open window keeps the row at 11, and the source can lose the column that is no longer read.
RESET client_min_messages;
CALL requery('name, sum(v) AS total, array_agg(v ORDER BY ts) AS every');
SET client_min_messages = warning;
ALTER TABLE ev DROP note;
INSERT INTO ev VALUES (4, 13, 'a', 8);
SELECT * FROM s_live ORDER BY 1;

-- What others need, and what would only be renamed, stays.
CALL requery('name, array_agg(v ORDER BY ts) AS every');
CALL requery('name, sum(v) AS total, array_agg(v ORDER BY ts) AS all_values');
CREATE VIEW report AS SELECT total FROM s_live;
CALL requery('name, sum(v) AS total');
DROP VIEW report;

-- The last aggregate that keeps its rows goes.
CALL requery('name, sum(v) AS total');
INSERT INTO ev VALUES (5, 21, 'a', 16), (6, 22, 'a', 32);
SELECT rows_read FROM windowing.advance('s');
SELECT * FROM s_live ORDER BY 1;
SELECT entry_sign, to_jsonb(l) - '{entry_id, entry_sign, entry_at}'::text[] FROM s_ledger l ORDER BY entry_id;
SELECT change_op, to_jsonb(c) - '{change_id, change_op, change_at}'::text[] FROM s_changes c ORDER BY change_id;

-- A copy, partitioned, in another order and with wider columns, and with one row more.
CREATE TABLE copy (v bigint, k text, ts bigint, id bigint, PRIMARY KEY (id, ts)) PARTITION BY RANGE (ts);
CREATE TABLE copy_1 PARTITION OF copy DEFAULT;
INSERT INTO ev VALUES (7, 23, 'a', 64);
INSERT INTO copy SELECT v, k, ts, id FROM ev UNION ALL VALUES (128, 'a', 24, 8);
CALL requery('name, sum(v) AS total', 'copy');
DROP TABLE ev;
INSERT INTO copy VALUES (2 ^ 40, 'a', 25, 9);
SELECT *, pg_typeof(total) FROM s_live ORDER BY 1;

-- An empty table: the old rows count as purged.
CREATE TABLE fresh (LIKE copy);
CALL requery('name, sum(v) AS total', 'ONLY fresh AS f');
DROP TABLE copy;
INSERT INTO fresh VALUES (256, 'a', 26, 10), (512, 'a', 31, 11);
SELECT rows_read FROM windowing.advance('s');
SELECT * FROM s_live ORDER BY 1;
SELECT * FROM above_live;
SELECT count(*) FROM s_late;

-- Another source and another column at once.
CREATE TABLE last AS TABLE fresh;
CALL requery('name, sum(v) AS total, count(*) AS n', 'last');
SELECT * FROM s_live ORDER BY 1;

-- The new source must have the old one's columns, no narrower, and be no stream's result.
CREATE TABLE narrow (ts int, k text, v bigint);
CALL requery('name, sum(v) AS total, count(*) AS n', 'narrow');
CREATE TABLE keyed (LIKE last, serial int PRIMARY KEY);
CALL requery('name, sum(v) AS total, count(*) AS n', 'keyed');
CREATE TABLE results (LIKE s);
SELECT windowing.alter_stream('above', query => 'SELECT tumble(lower(during), 100) AS during, sum(total) FROM results GROUP BY 1');
SELECT windowing.drop_stream('s', cascade => true);

-- A row that the copy lacks among others is a correction. So is a DELETE after a move to an empty table.
CREATE TABLE first AS SELECT ts, 1 AS v FROM generate_series(1, 12) ts;
CREATE TABLE second AS SELECT * FROM first WHERE ts <> 8;
CREATE TABLE third (LIKE first);
SELECT windowing.create_stream('s', 'SELECT tumble(ts, 10) AS during, sum(v) FROM first GROUP BY 1',
    every => NULL, on_late => 'apply');
BEGIN;
SET LOCAL windowing.deletes = 'purge';
SELECT windowing.alter_stream('s', query => 'SELECT tumble(ts, 10) AS during, sum(v) FROM second GROUP BY 1');
SELECT * FROM s;
ROLLBACK;
SELECT windowing.alter_stream('s', query => 'SELECT tumble(ts, 10) AS during, sum(v) FROM second GROUP BY 1');
SELECT windowing.alter_stream('s', query => 'SELECT tumble(ts, 10) AS during, sum(v) FROM third GROUP BY 1');
INSERT INTO third SELECT ts, 1 FROM generate_series(13, 16) ts;
SELECT rows_read FROM windowing.advance('s');
DELETE FROM third WHERE ts = 15;
SELECT rows_read FROM windowing.advance('s');
SELECT * FROM s_live ORDER BY 1;
SELECT windowing.drop_stream('s');

-- Neither change computes a window again, so both suit a stream in order of arrival.
SELECT windowing.create_stream('s', 'SELECT count_window(3) AS during, sum(v), max(v) FROM last GROUP BY 1', every => NULL);
SELECT windowing.alter_stream('s', query => 'SELECT count_window(3) AS during, sum(v) FROM fresh GROUP BY 1');
INSERT INTO fresh VALUES (1, 'a', 0, 12);
SELECT * FROM s_live;

-- A frozen window takes a difference only under the query that made its sums.
SELECT windowing.drop_stream('s');
CREATE TABLE bills (ts int, v int);
INSERT INTO bills VALUES (1, 1), (5, 50), (11, 1), (15, 50), (21, 1), (25, 50);
SELECT windowing.create_stream('s', 'SELECT tumble(ts, 10) AS during, sum(v) FROM bills GROUP BY 1', every => NULL);
SELECT FROM windowing.advance('s');
DELETE FROM bills WHERE ts = 1;
SELECT windowing.alter_stream('s', query => 'SELECT tumble(ts, 10) AS during, sum(v), count(*) FROM bills GROUP BY 1');
UPDATE bills SET v = -1 WHERE ts = 5;
SELECT FROM windowing.advance('s');
SELECT * FROM s_live ORDER BY 1;
SELECT windowing.alter_stream('s', query => 'SELECT tumble(ts, 10) AS during, sum(2 * v), count(*) FROM bills GROUP BY 1');
SELECT FROM windowing.repair('s', 10);
INSERT INTO bills VALUES (31, 1);
BEGIN;
SET LOCAL windowing.deletes = 'purge';
DELETE FROM bills WHERE ts = 11;
COMMIT;
UPDATE bills SET v = 7 WHERE ts IN (5, 15, 25);
SELECT FROM windowing.advance('s');
SELECT * FROM s_live ORDER BY 1;
SELECT ts, late_reason FROM s_late;

RESET search_path;
DROP SCHEMA alter_history CASCADE;
