-- What cannot spill to disk is refused past windowing.max_memory, and no row is lost by that.
\pset format unaligned
SET client_min_messages = warning;
CREATE SCHEMA limits;
SET search_path = limits, public;
CREATE TABLE ev (ts bigint, k integer);
INSERT INTO ev SELECT i, i FROM generate_series(1, 20000) i;
SET windowing.max_memory = '1MB';

-- It is the slices of one window that count: not all slices, and not the rows in them.
SELECT max(n) FROM (SELECT count(*) AS n FROM ev GROUP BY slidingwindow(ts, 99)) w;
SELECT max(n) FROM (SELECT count(DISTINCT repeat(k::text, 30)) AS n FROM ev GROUP BY session(ts, 1)) w;
SELECT max(n) FROM (SELECT count(*) AS n FROM ev GROUP BY count_window(20000)) w;
SELECT max(n) FROM (SELECT count(*) AS n FROM ev GROUP BY slidingwindow(ts, 20000)) w;
\echo :LAST_ERROR_SQLSTATE
SELECT max(n) FROM (SELECT count(*) AS n FROM ev GROUP BY count_window(20000, 1)) w;

-- Few slices, whose merges are large.
SELECT count(sessions) FROM (SELECT session_agg(ts * 3, 1) AS sessions FROM ev
    WHERE ts <= 1000 GROUP BY slidingwindow(ts, 900)) w;

SELECT windowing.create_stream('wide',
    'SELECT slidingwindow(ts, 20000) AS during, count(*) AS n FROM ev GROUP BY 1', every => NULL);
SELECT windowing.record('many', 'ev', 'ts', '{k}', 'k % 2 = 0', every => NULL);
SELECT windowing.advance('wide');
SELECT count(*) FROM wide_live;
SELECT windowing.advance('many');

RESET windowing.max_memory;
SELECT rows_read FROM windowing.advance('wide');
SELECT rows_read FROM windowing.advance('many');
SELECT count(*), max(n), (SELECT count(*) FROM many) AS active,
       (SELECT sum(rows_late + rows_failed) FROM windowing.streams
        WHERE source = 'ev'::regclass) AS set_aside
FROM wide;

-- A pass that touches few of many watermarks needs little.
SET windowing.max_memory = '1MB';
INSERT INTO ev VALUES (30000, 1);
SELECT rows_read FROM windowing.advance('many');

DROP SCHEMA limits CASCADE;
