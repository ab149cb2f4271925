-- first_by and last_by: the value at the least and at the greatest ord.
CREATE SCHEMA first_last;
SET search_path = first_last, public;

CREATE TABLE trades (id int, symbol text, ts timestamptz, price numeric);
INSERT INTO trades VALUES
    (1, 'A', '2024-01-01 09:02+00', 12), (2, 'A', '2024-01-01 09:00+00', 10),
    (3, 'A', '2024-01-01 09:05+00', 15), (4, 'A', NULL, 99),
    (6, 'B', '2024-01-01 09:00+00', 26), (5, 'B', '2024-01-01 09:00+00', 25),
    (7, 'C', '2024-01-01 09:00+00', NULL), (8, 'C', '2024-01-01 09:01+00', 31),
    (9, 'D', NULL, 40);

-- A row with no ord is ignored (A, D), and a NULL value is kept (C).
-- Of ties (B), first_by keeps the earlier input and last_by the later.
SELECT symbol, first_by(price, ts ORDER BY id) AS open, last_by(price, ts ORDER BY id) AS close
FROM trades GROUP BY symbol ORDER BY symbol;

-- A record breaks ties, whatever the order of the input.
SELECT first_by(price, (ts, id)), last_by(price, (ts, id)) FROM trades WHERE symbol = 'B';

-- No rows give NULL.
SELECT first_by(price, ts) IS NULL AS is_null FROM trades WHERE false;

-- The value may be a whole row, and need not be sortable. Ord must be.
SELECT (last_by(t, id)).symbol, first_by(point(id, id), id) FROM trades t;
SELECT first_by(id, point(id, id)) FROM trades;

-- They work as window functions.
SELECT id, last_by(price, ts) OVER (ORDER BY id) FROM trades WHERE symbol = 'A';

-- Ord sorts as its type does: an enum by position, and NaN after every number.
CREATE TYPE size AS ENUM ('small', 'large');
ALTER TYPE size ADD VALUE 'medium' BEFORE 'large';
SELECT last_by(s, s) AS largest, last_by(f, f) AS greatest
FROM (VALUES ('large'::size, 'NaN'::float8), ('medium', 'Infinity'), ('small', 1)) v (s, f);

-- A call has one collation, taken from both arguments by SQL's rules. If they disagree, name
-- one, or put ord in a record, whose fields keep their own.
CREATE TABLE words (c text COLLATE "C", posix text COLLATE "POSIX");
INSERT INTO words VALUES ('a', 'a'), ('B', 'B');
SELECT first_by(c, posix) FROM words;
SELECT first_by(c, posix COLLATE "POSIX") AS named, first_by(c, ROW(posix)) AS in_record FROM words;

-- Random rows, with many ties, in partitions that are aggregated apart and then combined.
CREATE TYPE parcel AS (size size, tags text[]);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE events (id positive, key int, n bigint, word text COLLATE "C", size size,
                     parcel parcel, long text) PARTITION BY RANGE (id);
CREATE TABLE events_1 PARTITION OF events FOR VALUES FROM (1) TO (2000);
CREATE TABLE events_2 PARTITION OF events FOR VALUES FROM (2000) TO (4000);
CREATE TABLE events_3 PARTITION OF events FOR VALUES FROM (4000) TO (MAXVALUE);
ALTER TABLE events ALTER long SET STORAGE EXTERNAL;
SELECT setseed(0.25);
INSERT INTO events
SELECT id, key, nullif(n, 3), md5(n::text), size, (size, ARRAY[n::text, NULL])::parcel,
       CASE WHEN id % 50 = 0 THEN repeat(md5(id::text), 200) END
FROM (SELECT id, (random() * 20)::int AS key, (random() * 20)::int - 10 AS n,
             (enum_range(NULL::size))[1 + floor(random() * 3)] AS size
      FROM generate_series(1, 6000) id) r;
ANALYZE events;

CREATE TABLE expected AS
SELECT key,
       (array_agg(id ORDER BY n, id) FILTER (WHERE n IS NOT NULL))[1] AS tie_first,
       (array_agg(id ORDER BY n DESC, id DESC) FILTER (WHERE n IS NOT NULL))[1] AS tie_last,
       (array_agg(parcel ORDER BY size, word, id))[1] AS parcel,
       (array_agg(ARRAY[size]::text ORDER BY parcel DESC, id DESC))[1] AS sizes,
       (array_agg((id, (size, word))::text ORDER BY id DESC))[1] AS nested,
       max(long COLLATE "C") AS long, min(word) AS word
FROM events GROUP BY key;

CREATE VIEW ties AS
SELECT key, first_by(id, n) AS tie_first, last_by(id, n) AS tie_last FROM events GROUP BY key;
CREATE VIEW picks AS
SELECT key, first_by(parcel, (size, word, id)) AS parcel,
       last_by(ARRAY[size], (parcel, id))::text AS sizes,
       last_by((id, (size, word)), id)::text AS nested,
       last_by(long, long COLLATE "C") COLLATE "default" AS long, first_by(word, word) AS word
FROM events GROUP BY key;

CREATE FUNCTION plan_has(query text, node text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    plan json;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    RETURN strpos(plan::text, node) > 0;
END $$;
CREATE VIEW ties_agree AS
SELECT count(*) FROM ties NATURAL JOIN expected;
CREATE VIEW picks_agree AS
SELECT count(*) FROM picks p JOIN expected e USING (key)
WHERE (p.parcel, p.sizes, p.nested, p.long, p.word)
      IS NOT DISTINCT FROM (e.parcel, e.sizes, e.nested, e.long, e.word);

-- All 21 keys agree: in one piece,
SET max_parallel_workers_per_gather = 0;
SELECT t.count AS ties, p.count AS picks FROM ties_agree t, picks_agree p;

-- partition by partition, where the earlier partition is the earlier input,
SET enable_partitionwise_aggregate = on;
SET enable_sort = off;
SET cpu_tuple_cost = 1;
SELECT plan_has('TABLE ties_agree', 'Finalize') AND plan_has('TABLE picks_agree', 'Finalize')
    AS combined;
SELECT t.count AS ties, p.count AS picks FROM ties_agree t, picks_agree p;
RESET enable_partitionwise_aggregate;
RESET enable_sort;
RESET cpu_tuple_cost;

-- and in parallel workers.
SET max_parallel_workers_per_gather = 2;
SET parallel_leader_participation = off;
SET parallel_setup_cost = 0;
SET min_parallel_table_scan_size = 0;
SELECT plan_has('TABLE picks_agree', 'Gather') AND plan_has('TABLE picks_agree', 'Finalize')
    AS parallel;
TABLE picks_agree;

SET client_min_messages = warning;
DROP SCHEMA first_last CASCADE;
