-- UNION ALL in FROM: each table is a source, with a watermark of its own.
CREATE SCHEMA merged;
SET search_path = merged, public, windowing;
SET timezone = 'UTC';

CREATE TABLE views (ts bigint, page text);
CREATE TABLE clicks (id int, target varchar(10), at int, is_robot boolean DEFAULT false);
INSERT INTO views VALUES (1, 'a'), (2, 'a');
SELECT create_stream('pages', $$
    SELECT tumble(ts, 10) AS during, page,
           count(*) FILTER (WHERE kind = 'view') AS views,
           count(*) FILTER (WHERE kind = 'click') AS clicks
    FROM (SELECT ts, page, 'view' AS kind FROM views
          UNION ALL
          SELECT at, target, 'click' FROM clicks WHERE NOT is_robot) AS events
    GROUP BY 1, 2 $$, every => NULL);
CREATE VIEW report AS
    SELECT watermark_integer AS watermark, pending_rows, rows_read, waiting_for
    FROM streams WHERE stream = 'pages'::regclass;

-- A table that has had no row is waited for too.
INSERT INTO views VALUES (25, 'b');
SELECT * FROM advance('pages');
TABLE report;

-- The slower table sets the pace. A row that its branch filters out moves it all the same.
INSERT INTO clicks VALUES (1, 'a', 3, false), (2, 'c', 4, false), (3, 'a', 12, true);
TABLE report;
SELECT * FROM pages_live ORDER BY 1, 2;
SELECT * FROM advance('pages');
SELECT * FROM pages ORDER BY 1, 2;
TABLE report;
INSERT INTO clicks VALUES (4, 'b', 41);
SELECT * FROM advance('pages');
TABLE report;

-- up_to raises the watermark of every table.
SELECT * FROM advance('pages', 30);
INSERT INTO views VALUES (50, 'a');
SELECT * FROM advance('pages');
TABLE report;

-- Late rows and changes correct the result, whichever table they are in.
SET windowing.deletes = 'correct';
INSERT INTO clicks VALUES (5, 'b', 22);
UPDATE clicks SET is_robot = NOT is_robot WHERE id IN (2, 3);
DELETE FROM views WHERE ts = 2;
SELECT * FROM advance('pages');
SELECT * FROM pages ORDER BY 1, 2;
SELECT * FROM verify('pages');

-- Or they are listed, with their tables and their values, until a repair takes them in.
SELECT alter_stream('pages', on_late => 'side_output');
INSERT INTO views VALUES (5, 'a');
INSERT INTO clicks VALUES (6, 'a, b', 6), (7, 'a', NULL);
UPDATE clicks SET target = 'd' WHERE id = 1;
SELECT * FROM advance('pages');
SELECT ts, page, late_reason, late_detail FROM pages_late ORDER BY late_id;
SELECT warning FROM streams WHERE stream = 'pages'::regclass;
SELECT count(*) FROM verify('pages');
SELECT * FROM repair('pages');
SELECT ts, page, late_reason, late_detail FROM pages_late ORDER BY late_id;
SELECT * FROM pages ORDER BY 1, 2;

-- forget finds a key's listed rows in each table.
INSERT INTO clicks VALUES (8, 'd', 7), (9, 'b', 8);
SELECT forget('pages', '{"page": "d"}');
SELECT late_reason, late_detail FROM pages_late ORDER BY late_id;
SELECT count(*) FROM pages WHERE page = 'd';
DELETE FROM clicks WHERE target = 'd';
SELECT reset('pages');
SELECT * FROM verify('pages');
SELECT alter_stream('pages', on_late => 'apply');

-- A purge of one table freezes the windows. A late row of the other cannot be a purged one that is
-- loaded again, so it is added to them.
TRUNCATE clicks;
INSERT INTO views VALUES (6, 'a');
INSERT INTO clicks VALUES (5, 'b', 22);
SELECT * FROM advance('pages');
SELECT * FROM pages ORDER BY 1, 2;
SELECT late_reason, late_detail FROM pages_late WHERE late_reason = 'frozen';
SELECT * FROM repair('pages');
RESET windowing.deletes;

-- What is left of the late rows when the stream goes.
SELECT drop_stream('pages', keep_results => true);
SELECT late_reason, late_detail FROM pages_late ORDER BY late_id;
SELECT relname FROM pg_class WHERE relname LIKE 'pages%' AND relkind IN ('r', 'v') ORDER BY 1;
SELECT count(*) FROM pg_trigger WHERE tgrelid IN ('views'::regclass, 'clicks'::regclass);

-- One table twice, by two of its columns. Its rows count once as read.
CREATE TABLE calls (began bigint, ended bigint);
SELECT create_stream('load', $$
    WITH edges AS (SELECT began AS ts, 1 AS step FROM calls
                   UNION ALL SELECT ended, -1 FROM calls WHERE ended IS NOT NULL)
    SELECT tumble(ts, 10) AS during, sum(step) AS change FROM edges GROUP BY 1 $$, every => NULL);
INSERT INTO calls VALUES (1, 15), (2, NULL), (31, 35);
SELECT * FROM advance('load');
INSERT INTO calls VALUES (32, 36);
SELECT pending_rows FROM streams WHERE stream = 'load'::regclass;
UPDATE calls SET ended = 22 WHERE began = 2;
SELECT * FROM advance('load');
SELECT * FROM load ORDER BY 1;
SELECT rows_read, rows_changed FROM streams WHERE stream = 'load'::regclass;

-- Each branch has its own lookups, and its own rows without a partner.
CREATE TABLE shops (shop int PRIMARY KEY, town text);
CREATE TABLE sales (ts bigint, shop int, amount int);
CREATE TABLE refunds (ts bigint, shop int, amount numeric);
CREATE TABLE online (ts bigint, town text, amount int);
INSERT INTO shops VALUES (1, 'Oslo');
SELECT create_stream('takings', $$
    SELECT tumble(ts, 10) AS during, town, sum(amount) AS amount
    FROM (SELECT ts, town, amount FROM online
          UNION ALL
          SELECT ts, town, amount
          FROM (SELECT * FROM sales UNION ALL SELECT ts, shop, -amount FROM refunds) AS tills
          JOIN shops USING (shop)) AS money
    GROUP BY 1, 2 $$, every => NULL);
SELECT * FROM advance('takings');
INSERT INTO online VALUES (1, 'Oslo', 100);
INSERT INTO sales VALUES (2, 1, 10), (3, 2, 20);
INSERT INTO refunds VALUES (4, 1, 0.5), (5, 2, 1.5);
SELECT * FROM advance('takings', 10);
SELECT late_reason, late_detail FROM takings_late ORDER BY late_id;
INSERT INTO shops VALUES (2, 'Bergen');
SELECT * FROM advance('takings');
SELECT * FROM takings ORDER BY 1, 2;
SELECT count(*) FROM takings_late;

-- A table that is idle is not waited for.
CREATE TABLE busy (ts timestamptz, k int);
CREATE TABLE quiet (LIKE busy);
SELECT create_stream('both_', $$
    SELECT tumble(ts, '1 minute') AS during, k, count(*) AS n
    FROM (TABLE busy UNION ALL TABLE quiet) AS u GROUP BY 1, 2 $$,
    every => NULL, idle_timeout => '1 hour');
INSERT INTO busy VALUES ('2024-01-01 00:00:30', 1), ('2024-01-01 00:02:00', 1);
SELECT * FROM advance('both_');
SELECT waiting_for FROM streams WHERE stream = 'both_'::regclass;
UPDATE stream_progress SET last_row_at = last_row_at - interval '2 hours'
    WHERE result = (SELECT other_sources[3] FROM stream_catalog WHERE result = 'both_'::regclass);
SELECT * FROM advance('both_');
SELECT * FROM both_;

-- With watermark_by, a key goes by its own rows, but no further than the slower table.
SELECT create_stream('by_key', $$
    SELECT tumble(ts, '1 minute') AS during, k, count(*) AS n
    FROM (TABLE busy UNION ALL TABLE quiet) AS u GROUP BY 1, 2 $$,
    every => NULL, idle_timeout => NULL, watermark_by => '{k}');
INSERT INTO quiet VALUES ('2024-01-01 00:00:10', 2);
SELECT * FROM advance('by_key');
INSERT INTO quiet VALUES ('2024-01-01 00:03:00', 3);
SELECT * FROM advance('by_key');
SELECT * FROM by_key;

-- Streams without event time read all their tables too.
SET client_min_messages = warning;
SELECT create_stream('pairs', $$
    SELECT count_window(2) AS during, sum(k) AS k
    FROM (TABLE busy UNION ALL TABLE quiet) AS u GROUP BY 1 $$, every => NULL);
SELECT * FROM advance('pairs');
SELECT * FROM pairs ORDER BY 1;

-- What is refused.
CREATE FUNCTION try(from_item text, by text[] DEFAULT NULL) RETURNS regclass LANGUAGE sql AS $$
    SELECT create_stream('refused', format(
        'SELECT tumble(u.ts, ''1 hour'') AS during, count(*) FROM %s GROUP BY 1', from_item),
        watermark_by => by) $$;
\set SHOW_CONTEXT never
SELECT try('(TABLE busy UNION TABLE quiet) u');
SELECT try('(TABLE busy UNION ALL (TABLE quiet EXCEPT TABLE busy)) u');
SELECT try('(TABLE busy UNION ALL TABLE quiet LIMIT 5) u');
SELECT try('(TABLE busy UNION ALL SELECT DISTINCT * FROM quiet) u');
SELECT try('(TABLE busy UNION ALL SELECT now(), 1) u');
SELECT try('shops LEFT JOIN (TABLE busy UNION ALL TABLE quiet) u ON k = shop');
SELECT try('(TABLE busy UNION ALL SELECT lower(during), k FROM both_) u');
SELECT try('(TABLE busy UNION ALL TABLE quiet) u', '{k}');
SELECT try('(' || repeat('TABLE busy UNION ALL ', 64) || 'TABLE quiet) u');

DROP SCHEMA merged CASCADE;
SELECT count(*) FROM windowing.stream_progress;
