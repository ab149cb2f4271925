-- The node takes a table's rows a page at a time, and aggregates them by column. Neither may show:
-- it agrees with PostgreSQL's own grouping, however the rows are laid out and whatever their values.
CREATE SCHEMA pages;
SET search_path = pages, public;
SET jit = off;
SELECT setseed(0.25);

-- Fields of each alignment, NULLs, toasted values, a dropped and an added column, and dead rows.
CREATE TABLE mixed (small int2, gone text, label text, flag bool, t int8, tag uuid, k int4,
                    note text, ts timestamptz, v int4, f float8, n numeric);
CREATE FUNCTION seldom_null(anyelement) RETURNS anyelement LANGUAGE sql
    AS 'SELECT CASE WHEN random() > 0.02 THEN $1 END';
CREATE VIEW made AS
SELECT (random() * 2)::int2 AS small,
       seldom_null(repeat('k', (ARRAY[0, 3, 8, 17, 32, 33, 200, 9000])[1 + random() ^ 2 * 7])) AS label,
       random() < 0.5 AS flag, seldom_null(i + (random() * 40)::int) AS t,
       md5((i % 3)::text)::uuid AS tag, seldom_null((random() * 6)::int - 3) AS k,
       CASE WHEN i % 500 = 0 THEN (SELECT string_agg(md5(j::text), '') FROM generate_series(i, i + 300) j)
            ELSE repeat('x', i % 7) END AS note,
       CASE i % 700 WHEN 0 THEN 'infinity' WHEN 1 THEN '-infinity' WHEN 2 THEN NULL
            ELSE timestamptz '2024-01-01 00:00+00' + (i + (random() * 40)::int) * interval '1 s' END AS ts,
       seldom_null((random() * 4e9 - 2e9)::int) AS v,
       seldom_null(CASE i % 900 WHEN 0 THEN 'NaN' WHEN 300 THEN 'inf' WHEN 600 THEN '-inf'
                        ELSE round(random() * 800 - 400) / 4 END) AS f,
       seldom_null(CASE i % 1100 WHEN 0 THEN 'NaN' WHEN 300 THEN 'inf' WHEN 600 THEN 1e40 WHEN 900 THEN 1e-40
                        ELSE round((random() - 0.5)::numeric * 10::numeric ^ (random() * 24 - 8)::int,
                                   (random() * 16)::int) END) AS n
FROM generate_series(1, 1500) i;
INSERT INTO mixed SELECT small, 'gone', label, flag, t, tag, k, note, ts, v, f, n FROM made;
ALTER TABLE mixed ADD added text DEFAULT 'old';
INSERT INTO mixed SELECT small, 'gone', label, flag, t, tag, k, note, ts, v, f, n, 'new' FROM made;
ALTER TABLE mixed DROP gone;
INSERT INTO mixed SELECT * FROM made LIMIT 300;
DELETE FROM mixed WHERE t % 11 = 0 OR t BETWEEN 700 AND 900;
UPDATE mixed SET v = v / 2 WHERE t % 13 = 0;

-- Its partitions have their columns in other orders.
CREATE TABLE parted (LIKE mixed) PARTITION BY RANGE (t);
CREATE TABLE part_1 AS SELECT added, n, f, v, ts, note, k, tag, t, flag, label, small FROM mixed LIMIT 0;
ALTER TABLE parted ATTACH PARTITION part_1 FOR VALUES FROM (0) TO (450);
CREATE TABLE part_2 PARTITION OF parted FOR VALUES FROM (450) TO (1000);
CREATE TABLE part_3 PARTITION OF parted DEFAULT;
INSERT INTO parted TABLE mixed;
ANALYZE mixed, parted;

-- The rows of a query, and whether the node made them.
CREATE FUNCTION answer(query text, node boolean, OUT rows text[], OUT by_node boolean)
LANGUAGE plpgsql SET windowing.enable_node = on SET enable_hashagg = on SET enable_sort = off AS $body$
DECLARE
    plan jsonb;
BEGIN
    PERFORM set_config('windowing.enable_node', node::text, true),
            set_config('enable_hashagg', (NOT node)::text, true);
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    by_node := plan::text LIKE '%Windowing%';
    EXECUTE format('SELECT array_agg(md5(q::text) ORDER BY md5(q::text)) FROM (%s) q', query) INTO rows;
END $body$;

CREATE FUNCTION agrees(query text) RETURNS boolean LANGUAGE sql AS $$
    SELECT ours.rows = stock.rows AND ours.by_node AND NOT stock.by_node
    FROM answer(query, true) ours, answer(query, false) stock $$;

\set all 'count(*), count(note), sum(v), avg(v), min(v), max(v), min(ts), max(t), sum(t), avg(t), sum(f), avg(f), min(f), max(f), sum(n), avg(n), min(n), max(n)'
CREATE TABLE lists (aggregates text);
INSERT INTO lists VALUES
    (:'all'),
    (:'all' || ', var_pop(t), max(note), bool_or(flag)'),
    ('count(*) FILTER (WHERE flag), sum(f) FILTER (WHERE flag), min(n) FILTER (WHERE flag), sum(v)'),
    ('sum(n * 2), max(note || t), min(f + 1) FILTER (WHERE v > 0), max((SELECT note WHERE flag))');

SELECT source, count(*) AS cases,
       string_agg(query, E'\n') FILTER (WHERE agrees(query) IS NOT TRUE) AS differing
FROM unnest('{mixed, parted}'::text[]) source, lists,
     (VALUES ('tumble(t, 100)', 'k', 'true'),
             ('tumble(t, 100)', 'small, k', 'v % 3 = 0 OR note > ''xx'''),
             ('tumble(k, 2)', 'label', 'true'),
             ('tumble(ts, ''5 min'')', 'tag, added', 'true'),
             ('tumble(ts, ''5 min'')', 'upper(label)', 'small = 1'),
             ('tumble(ts::date, ''1 day'')', 'tableoid', 'true')) shape (call, keys, condition),
     format('SELECT %s, %s, %s FROM %s WHERE %s GROUP BY 1, %2$s',
            call, keys, aggregates, source, condition) query
GROUP BY source ORDER BY source;

-- The kinds that only the node has give the same from a subquery, whose rows come one at a time.
SET work_mem = '64kB';
SELECT source, count(*) AS cases,
       string_agg(call, ', ') FILTER (WHERE paged.rows IS DISTINCT FROM single.rows) AS differing
FROM unnest('{mixed, parted}'::text[]) source,
     unnest(ARRAY['hop(t, 20, 60)', $$session(ts, '9 s')$$, 'slidingwindow(t, 30)', 'count_window(7)',
                  'count_window(7, 3, ts)', 'state_window(t, added)', 'session(t, 20, 50)']) call,
     unnest('{small, label}'::text[]) keys,
     format('SELECT %s, %s, sum(v), min(n), max(note), max(%2$s), string_agg(note, '''' ORDER BY note)
             FROM %%s GROUP BY 1, 2', call, keys) query,
     answer(format(query, source), true) paged,
     answer(format(query, format('(SELECT * FROM %s OFFSET 0) s', source)), true) single
GROUP BY source ORDER BY source;

-- One key's rows, in no order, exceed work_mem many times.
CREATE TABLE shuffled AS
SELECT id, (random() * 3000)::int AS t, repeat('x', CASE WHEN id % 999 = 0 THEN 1900 ELSE id % 40 END) AS note
FROM generate_series(1, 20000) id;
SELECT count(*) AS windows, count(*) FILTER (WHERE ours IS DISTINCT FROM plain) AS differing
FROM (SELECT lower(count_window(9, order_by => t)) AS start, string_agg(id || note, '' ORDER BY id) AS ours
      FROM shuffled GROUP BY count_window(9, order_by => t)) a
FULL JOIN (SELECT n - n % 9 AS start, string_agg(id || note, '' ORDER BY id) AS plain
           FROM (SELECT *, row_number() OVER (ORDER BY t, id) - 1 AS n FROM shuffled) s GROUP BY 1) b USING (start);
RESET work_mem;

-- Numerics at the edges of what is summed as integers. Of equal ones, min and max give the last.
CREATE TABLE edges AS
SELECT t, n FROM (VALUES (1, '{1.0, 1.00, 1}'), (2, '{0, 0.000, -0.0}'), (3, '{5.5, -5.5}'),
                         (4, '{1, -0.0000000000000001}'), (5, '{-1, 0.0000000000000001}'),
                         (6, '{1.00000000000000000, 1.0}'), (7, '{1.0, 1.00000000000000000}'),
                         (8, '{10000000000000000, -9999999999999999}'), (9, '{NULL}'),
                         (10, '{-inf, 3}'), (11, '{100000000, 0.00010000}')) v (t, ns),
                 unnest(ns::numeric[]) n;
SELECT lower(tumble(t, 1)) AS t, sum(n), min(n), max(n) FROM edges GROUP BY tumble(t, 1) ORDER BY 1;
INSERT INTO edges SELECT 20 + sign, sign * 9999999999999999.9999999999999999
FROM generate_series(1, 2000), unnest('{1, -1}'::int[]) sign;
ANALYZE edges;
SELECT agrees('SELECT tumble(t, 1), sum(n), avg(n), min(n), max(n) FROM edges GROUP BY 1');

-- Bigints whose sums leave the type, on either side, and come back.
CREATE TABLE wide AS
SELECT i % 4 AS t, (ARRAY[9223372036854775807, -9223372036854775807 - 1, 1, -1])[
           CASE WHEN i % 4 < 2 THEN 1 + i % 4 ELSE 1 + random() * 3 END] AS b
FROM generate_series(1, 1000) i;
ANALYZE wide;
SELECT agrees('SELECT tumble(t, 1), sum(b), avg(b), min(b), max(b) FROM wide GROUP BY 1');

-- Slices' sums are merged, and divided, to the same digits: those that are integers, and the server's own.
INSERT INTO edges SELECT 30 + i / 3, round((random() - 0.5)::numeric * 10::numeric ^ (random() * 40 - 9)::int,
                                           (random() ^ 3 * 18)::int) FROM generate_series(1, 900) i;
INSERT INTO edges VALUES (400, 1e28 - 1), (401, 1e28 - 1), (402, -1e28), (403, 'NaN'), (404, 0.5), (405, -0.50);
SELECT count(*) AS windows, count(*) FILTER (WHERE ours::text IS DISTINCT FROM plain::text) AS differing
FROM (SELECT hop(t, 1, 3) AS w, sum(n) AS total, avg(n) AS mean, sum(b) AS b_total, avg(b) AS b_mean
      FROM (SELECT t, n, NULL AS b FROM edges UNION ALL SELECT t, NULL, b FROM wide) s GROUP BY w) ours,
     LATERAL (SELECT * FROM (SELECT w, sum(n), avg(n) FROM edges WHERE w @> t::bigint) numerics,
                            (SELECT sum(b), avg(b) FROM wide WHERE w @> t::bigint) bigints) plain;

-- A sum of floats overflows just where it does in PostgreSQL.
CREATE TABLE huge AS SELECT 1 AS t, f FROM unnest('{1, 1.7976931348623157e308, 4e291, 4e291}'::float8[]) f;
SELECT sum(f) FROM huge GROUP BY session(t, 1);
INSERT INTO huge VALUES (1, 1e292);
SELECT sum(f) FROM huge GROUP BY session(t, 1);

-- EXPLAIN and the statistics count each row that the scan has read.
CREATE FUNCTION counts(query text, node boolean) RETURNS text
LANGUAGE plpgsql SET windowing.enable_node = on AS $body$
DECLARE
    tuples CONSTANT text := $$SELECT sum(seq_tup_read) FROM pg_stat_xact_user_tables WHERE schemaname = 'pages'$$;
    before bigint;
    after bigint;
    plan jsonb;
BEGIN
    PERFORM set_config('windowing.enable_node', node::text, true);
    EXECUTE tuples INTO before;
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    EXECUTE tuples INTO after;
    RETURN (SELECT string_agg(concat_ws('/', n -> 'Actual Rows', n -> 'Actual Loops',
                                        n -> 'Rows Removed by Filter'), ' ')
            FROM jsonb_path_query(plan, 'strict $.** ? (@."Node Type" like_regex "Seq Scan|Append")') n)
           || ' ' || after - before;
END $body$;
SELECT query, counts(query, true) = counts(query, false) AS same_counts, agrees(query)
FROM unnest(ARRAY['SELECT count(*) FROM mixed GROUP BY tumble(t, 100)',
                  'SELECT max(note || t) FROM mixed WHERE flag GROUP BY tumble(t, 100)',
                  'SELECT count(*) FROM parted WHERE flag GROUP BY tumble(t, 100)',
                  'SELECT * FROM generate_series(0, 2) i, LATERAL
                   (SELECT sum(v) FROM parted WHERE small = i GROUP BY tumble(t, 100)) w']) query;

-- Row security hides rows from the aggregates, and from the query's own conditions.
CREATE ROLE regress_page_reader;
GRANT USAGE ON SCHEMA pages TO regress_page_reader;
GRANT SELECT ON mixed TO regress_page_reader;
ALTER TABLE mixed ENABLE ROW LEVEL SECURITY;
CREATE POLICY only_some ON mixed USING (small <> 0);
SELECT count(*) AS shown FROM mixed WHERE small <> 0 \gset
SET ROLE regress_page_reader;
SELECT sum(count) = :shown AS only_those
FROM (SELECT count(*) FROM mixed WHERE 1 / small >= 0 GROUP BY session(t, 5)) w;
RESET ROLE;

-- Processes that share a scan take each page once.
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT source, ours.rows = alone.rows AS agrees
FROM unnest('{mixed, parted}'::text[]) source,
     format('SELECT session(t, 5), k, %s FROM %%s GROUP BY 1, 2', :'all') query,
     answer(format(query, source), true) ours,
     answer(format(query, format('(SELECT * FROM %s OFFSET 0) s', source)), true) alone;

SET client_min_messages = warning;
DROP SCHEMA pages CASCADE;
DROP ROLE regress_page_reader;
