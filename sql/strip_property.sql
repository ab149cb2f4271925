-- A pass takes plain columns in strips, and inserts into a plain result by the page. Neither may show: such a
-- stream agrees with a twin whose WHERE clause and whose result's trigger rule both out.
CREATE SCHEMA strips;
SET search_path = strips, public;
SET client_min_messages = warning;
SELECT setseed(0.75);

CREATE TABLE ev (id serial PRIMARY KEY, t bigint, small int2, ts timestamptz, k int, label text, f float8, n numeric);
CREATE FUNCTION seldom_null(anyelement, share float8) RETURNS anyelement LANGUAGE sql
    AS 'SELECT CASE WHEN random() >= share THEN $1 END';
CREATE FUNCTION always(int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN true; END';
CREATE FUNCTION nothing() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';

-- With "odd", some rows have NULLs, are late, have no window, or make a sum overflow.
CREATE PROCEDURE feed(start int, count int, odd float8) LANGUAGE sql AS $$
    INSERT INTO ev (t, small, ts, k, label, f, n)
    SELECT seldom_null(CASE WHEN random() < odd THEN -9223372036854775807 ELSE t END, odd), t,
           CASE WHEN random() < odd THEN 'infinity' ELSE timestamptz '2024-01-01 00:00+00' + t * interval '1 s' END,
           seldom_null((random() * 30)::int, odd), seldom_null(repeat('k', (random() * 50)::int), odd),
           seldom_null(CASE WHEN random() < 5 * odd THEN 1.5e308 ELSE 0 END, odd), round(random()::numeric, 2)
    FROM (SELECT start + i - (random() * CASE WHEN random() < odd THEN 900 ELSE 20 END)::int
          FROM generate_series(1, count) i) made (t) $$;

CREATE TABLE queries (n serial, list text, options text);
INSERT INTO queries (list, options) VALUES
    ('tumble(t, 500) AS during, k, count(*), sum(f), min(small)', $$on_late => 'side_output'$$),
    ('hop(ts, ''1 min'', ''3 min'') AS during, label, count(k), sum(n), max(t)', 'changelog => true'),
    ('session(small, 40) AS during, k, count(*), array_agg(id ORDER BY id)', $$on_late => 'side_output', emit => 'on_update'$$),
    ('tumble(ts, ''1 hour'') AS during, true AS one, string_agg(label, label ORDER BY id)', 'ledger => true');
DO $do$
DECLARE
    q queries;
BEGIN
    FOR q IN TABLE queries LOOP
        EXECUTE format($$
            SELECT windowing.create_stream('fast%1$s', %2$L, %4$s, every => NULL),
                   windowing.create_stream('slow%1$s', %3$L, %4$s, every => NULL);
            CREATE TRIGGER nothing AFTER INSERT ON slow%1$s EXECUTE FUNCTION nothing() $$,
            q.n, format('SELECT %s FROM ev GROUP BY 1, 2', q.list),
            format('SELECT %s FROM ev WHERE always(id) GROUP BY 1, 2', q.list), q.options);
    END LOOP;
END $do$;

CREATE FUNCTION sorted(query text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    rows text[];
BEGIN
    EXECUTE format('SELECT array_agg(q::text ORDER BY q::text) FROM (%s) q', query) INTO rows;
    RETURN rows;
END $$;
CREATE FUNCTION agree(query text, n int) RETURNS boolean LANGUAGE sql AS $$
    SELECT sorted(format(query, 'fast' || n)) IS NOT DISTINCT FROM sorted(format(query, 'slow' || n)) $$;
CREATE VIEW outcome AS
SELECT n, agree('SELECT * FROM windowing.advance(%L)', n) AS counts, agree('TABLE %s', n) AS result,
       agree('TABLE %s_live', n) AS live, agree('SELECT id, late_reason, late_detail FROM %s_late', n) AS late
FROM queries;

CALL feed(0, 1200, 0.01);
TABLE outcome;
CALL feed(1200, 1500, 0);
TABLE outcome;
CALL feed(2700, 1500, 0.01);
TABLE outcome;
SET work_mem = '64kB';
CALL feed(4200, 2000, 0.002);
TABLE outcome;
RESET work_mem;

-- There were rows of each sort, and the indexes have the rows that were inserted by the page.
SELECT DISTINCT late_reason, id IS NULL AS of_window FROM fast1_late ORDER BY 1, 2;
SET enable_seqscan = off;
SELECT agree('SELECT * FROM %s WHERE k = 3', 1) AND count(*) > 5 AS by_key FROM fast1 WHERE k = 3;
SELECT length(string_agg) > 100000 AS toasted FROM fast4 ORDER BY lower(during) DESC LIMIT 1;
RESET enable_seqscan;

-- The inbox packs numbers by column. Each comes back as it was: alike or not, NULL or not, stored or still buffered.
CREATE TABLE words (t int, a int2, b int4, c int8, d float4, e float8, f date, g oid, h bool, i text);
SELECT windowing.create_stream('packed', $$
    SELECT tumble(t, 10000) AS during, array_agg(words::text ORDER BY t) AS rows FROM words GROUP BY 1 $$, every => NULL);
SELECT FROM windowing.advance('packed');
BEGIN;
INSERT INTO words
SELECT t, seldom_null(r % 32767, nulls), r % 2147483647, seldom_null(r, nulls), r / 7.0, seldom_null(r / 4.0, nulls),
       date '2000-01-01' + (r % 99999)::int, abs(r) % 4294967296, r > 0, seldom_null(repeat('x', (abs(r) % 60)::int), 0.5)
FROM (SELECT t, (t / 500 % 3) * 0.3 AS nulls,
             ((random() - 0.5) * 2 ^ CASE WHEN random() < 0.002 THEN 63 ELSE t / 400 * 9 END)::int8 AS r
      FROM generate_series(1, 3000) t) made;
SAVEPOINT undone;
SELECT rows_read FROM windowing.advance('packed');
ROLLBACK TO undone;
INSERT INTO words (t, b) SELECT 3001, 7 FROM generate_series(1, 5000);
SELECT rows = (SELECT array_agg(words::text ORDER BY t) FROM words) AS same FROM packed_live;
COMMIT;
SELECT rows_read FROM windowing.advance('packed', 10000);
SELECT rows = (SELECT array_agg(words::text ORDER BY t) FROM words) AS same FROM packed;
SELECT windowing.drop_stream('packed');

-- A result's constraints hold all the same.
DELETE FROM fast1 WHERE k IS NULL;
ALTER TABLE fast1 ALTER k SET NOT NULL;
INSERT INTO ev (t) VALUES (7000);
\set VERBOSITY terse
SELECT FROM windowing.advance('fast1', 8000);

SELECT count(windowing.drop_stream(side || n)) FROM queries, unnest('{fast, slow}'::text[]) side;
DROP SCHEMA strips CASCADE;
