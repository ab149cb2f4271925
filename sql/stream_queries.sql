-- The queries that a stream can keep. Each must give what it gives as a query.
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';

CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE DOMAIN moment AS timestamptz NOT NULL;
CREATE TABLE shops (id int PRIMARY KEY, city text, zone text);
INSERT INTO shops VALUES (1, 'Oslo', 'Europe/Oslo'), (2, 'Lima', 'America/Lima');
CREATE TABLE orders (id serial PRIMARY KEY, ts moment, shop int, amount numeric, "Größe" mood, tags text[], doc jsonb);

-- Creates a stream on an empty table, feeds it in three passes, and compares it with the query.
CREATE FUNCTION agrees(query text) RETURNS text LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    stored text[];
    expected text[];
BEGIN
    TRUNCATE orders RESTART IDENTITY;
    PERFORM windowing.create_stream('s', query, watermark_delay => '1 day', every => NULL);
    FOR pass IN 0..2 LOOP
        INSERT INTO orders (ts, shop, amount, "Größe", tags, doc)
        SELECT at, i % 3 + 1, round(i % 2, i % 3), (enum_range(NULL::mood))[i % 3], ARRAY['t' || i % 2, 'u'],
               jsonb_build_object('at', at, 'user', i % 4, 'items', jsonb_build_array(i, i + 1))
        FROM generate_series(pass * 40, pass * 40 + 39) i,
             LATERAL (SELECT timestamptz '2024-03-30' + (i + i * 7 % 11) * interval '25 minutes') t (at);
        PERFORM windowing.advance('s');
    END LOOP;
    PERFORM windowing.advance('s', 'infinity');

    -- The keys 1.0 and 1.00 are one key, under either spelling.
    stored := ARRAY(SELECT regexp_replace(s::text, '\.0+\M', '', 'g') FROM s ORDER BY 1);
    EXECUTE format($q$SELECT ARRAY(SELECT regexp_replace(q::text, '\.0+\M', '', 'g') FROM (%s) q ORDER BY 1)$q$, query)
        INTO expected;
    PERFORM windowing.drop_stream('s');
    RETURN CASE WHEN stored = expected THEN cardinality(stored) || ' rows agree' ELSE 'DIFFERENT' END;
END $$;

-- Keys of many types, and the ways to name them
SELECT agrees($$ select TUMBLE(ts, '1 day') "Tag", "Größe", amount, tags, doc->'user' AS u, Count(*) /* all */
                 from Orders group by "Tag", 2, amount, tags, doc->'user' order by 1 $$);
SELECT agrees($$ SELECT session(ts, '2 hours'), md5(shop::text)::uuid AS key, repeat(shop::text, 100000) AS long,
                        min(id) FROM orders GROUP BY 1, 2, 3 $$);

-- Lookups
SELECT agrees($$ SELECT hop(o.ts, '6 hours', '1 day'), s.city, sum(o.id) FROM shops s JOIN orders o ON o.shop = s.id GROUP BY 1, 2 $$);
SELECT agrees($$ SELECT tumble(ts, '1 day'), city, count(*) FROM orders LEFT JOIN shops ON shops.id = shop GROUP BY 1, 2 $$);
SELECT agrees($$ SELECT tumble(ts, '1 day'), s.id, s.city, count(*) FROM orders JOIN shops s ON s.id = shop GROUP BY 1, s.id $$);
SELECT agrees($$ SELECT custom_window(ts, tumble(ts, '1 day', zone)), shop, count(*)
                 FROM orders JOIN shops s ON s.id = shop GROUP BY 1, 2 $$);
SELECT agrees($$ SELECT tumble(ts, '1 day'), shop, (SELECT city FROM shops WHERE id = shop), count(*) FROM orders
                 WHERE shop IN (SELECT id FROM shops) GROUP BY 1, 2
                 HAVING count(*) > (SELECT count(*) FROM shops) AND EXISTS (SELECT FROM shops WHERE id = shop) $$);

-- Subqueries, WITH, functions in FROM, jsonb, and the whole row
SELECT agrees($$ SELECT tumble(at, '1 day'), who, count(*)
                 FROM (SELECT (doc->>'at')::timestamptz AS at, doc->>'user' AS who FROM (TABLE orders) o WHERE id > 9) e
                 GROUP BY 1, 2 $$);
SELECT agrees($$ WITH a AS (SELECT ts, shop AS id FROM orders), b AS (SELECT * FROM a JOIN shops USING (id))
                 SELECT slidingwindow(ts, '3 hours'), city, count(*) FROM b GROUP BY 1, 2 $$);
SELECT agrees($$ WITH s AS (TABLE shops)
                 SELECT tumble(ts, '1 day'), city, count(*)
                 FROM (WITH a AS (SELECT ts, shop AS id FROM orders) SELECT * FROM a JOIN s USING (id)) o GROUP BY 1, 2 $$);
SELECT agrees($$ SELECT count_window(20), city, count(*)
                 FROM (WITH a AS (SELECT shop AS id FROM orders) TABLE a) o JOIN shops USING (id) GROUP BY 1, 2 $$);
SELECT agrees($$ SELECT tumble(ts, '1 day'), sum(n) AS n, sum(m) FROM orders,
                     LATERAL (WITH RECURSIVE r (n) AS (SELECT 1 UNION SELECT n + 1 FROM r WHERE n < shop) TABLE r) x,
                     LATERAL (WITH w (m) AS (SELECT shop + id FROM shops) TABLE w UNION ALL TABLE w) y GROUP BY 1 $$);
SELECT agrees($$ SELECT tumble(r.at, '1 day'), sum(item::int)
                 FROM orders, jsonb_to_record(doc) r (at timestamptz), jsonb_array_elements(doc->'items') item GROUP BY 1 $$);
SELECT agrees($$ SELECT tumble(ts, '1 day'), unnest(tags) AS tag, count(*) FROM orders GROUP BY 1, 2 $$);
SELECT agrees($$ SELECT tumble(ts, '1 day'), md5(jsonb_agg(o ORDER BY id)::text) FROM orders o GROUP BY 1 $$);

-- A window that is computed in FROM, by a function or by a subquery
SELECT agrees($$ SELECT during, shop, sum(id) FROM orders, hop(ts, '6 hours', '1 day') AS during
                 GROUP BY during, shop HAVING lower(during) >= '2024-03-30' $$);
SELECT agrees($$ SELECT upper(w), count(*), w FROM orders LEFT JOIN LATERAL cumulate(ts, '6 hours', '1 day') w ON true
                 LEFT JOIN shops s ON s.id = shop GROUP BY w $$);
SELECT agrees($$ WITH a AS (SELECT hop((doc->>'at')::timestamptz, '6 hours', '1 day') AS during, shop FROM orders ORDER BY id),
                      b AS (SELECT * FROM a JOIN shops ON id = shop)
                 SELECT during, city, count(*) FROM b GROUP BY during, city $$);
SELECT agrees($$ SELECT day, max(ts - lower(day)) FROM (SELECT *, tumble(ts, '1 day') AS day FROM orders) o
                 WHERE lower(day) > '2024-03-30' GROUP BY day $$);

-- Aggregates whose state or rows hold records and enums, and the calendar
SELECT agrees($$ SELECT cumulate(ts, '1 day', '1 month', 'Europe/Oslo'), count(DISTINCT (shop, "Größe")),
                        max("Größe"), last_by("Größe", (ts, id)), mode() WITHIN GROUP (ORDER BY tags),
                        session_agg(ts, '1 hour') FROM orders GROUP BY 1 $$);
SELECT agrees($$ SELECT tumble_start(ts, '1 day'), tumble_end(ts, '1 day'), count(*), tumble(ts, '1 day') FROM orders GROUP BY 4 $$);
SELECT agrees($$ SELECT tumble(ts::date, '1 week'), count(*) FROM orders GROUP BY 1 $$);

-- A lookup is read as it stands at the pass. The NOTICE says what a stream follows.
TRUNCATE orders;
SELECT windowing.create_stream('"By City"', $$
    SELECT count(*) FROM orders o JOIN shops s ON s.id = o.shop GROUP BY tumble(o.ts, '1 day'), city, lower(zone); -- daily
$$, idle_timeout => '1 hour', every => NULL);
INSERT INTO orders (ts, shop) VALUES ('2024-01-01', 1);
SELECT * FROM windowing.advance('"By City"');
INSERT INTO orders (ts, shop) VALUES ('2024-01-01', 1);
UPDATE shops SET city = 'Kristiania' WHERE id = 1;
SELECT * FROM windowing.advance('"By City"', 'infinity');
SELECT * FROM "By City" ORDER BY city;
SELECT windowing.drop_stream('"By City"');

-- A stream keeps its creator's TimeZone and DateStyle.
SET timezone = 'Asia/Tokyo';
SET datestyle = 'German';
SELECT windowing.create_stream('local', $$
    SELECT tumble(ts::timestamp, '1 day') AS during, max(ts::text) AS latest FROM orders GROUP BY 1 $$, every => NULL);
SET timezone = 'UTC';
SET datestyle = 'ISO';
INSERT INTO orders (ts) VALUES ('2024-01-01 20:00');
SELECT * FROM windowing.advance('local', 'infinity');
SELECT * FROM local ORDER BY during;
SELECT windowing.drop_stream('local');

-- slidingwindow with a unit takes the stream's time_column, of any type.
CREATE TABLE ticks (ms bigint, at timestamp);
INSERT INTO ticks VALUES (1000, '2024-01-01 00:00:01'), (2500, '2024-01-01 00:00:02.5'), (4000, '2024-01-01 00:00:04');
SELECT windowing.create_stream('by_ms', $$ SELECT count(*) FROM ticks GROUP BY SlidingWindow('SS', 2) $$,
    time_column => 'ms', time_unit => '1 ms', every => NULL);
SELECT windowing.create_stream('by_at', $$
    SELECT upper(slidingwindow('ms', 2000, 1500)), count(*) FROM ticks GROUP BY slidingwindow('ms', 2000, 1500) $$,
    time_column => 'at', every => NULL);
SELECT windows_emitted FROM windowing.advance('by_ms');
SELECT windows_emitted FROM windowing.advance('by_at', 'infinity');
SELECT * FROM by_ms ORDER BY during;
SELECT * FROM by_at ORDER BY during;

-- The window is of the time's own type, and the call may name that time itself.
SELECT windowing.create_stream('ends', $$
    SELECT upper(slidingwindow('ss', 2)) / 1000 AS second, count(*) FROM ticks GROUP BY slidingwindow('SS', 2) $$,
    time_column => 'ms', time_unit => '1 ms', every => NULL);
SELECT windowing.create_stream('named', $$ SELECT count(*) FROM ticks GROUP BY slidingwindow(ms, 2000) $$,
    time_column => 'ms', every => NULL);
SELECT e.windows_emitted, n.windows_emitted FROM windowing.advance('ends') e, windowing.advance('named', '4000'::varchar) n;
SELECT * FROM ends JOIN named USING (during) ORDER BY during;

-- With time_unit, integers are on the clock: options are durations, and the future is known.
SELECT watermark, watermark_integer FROM windowing.streams WHERE stream = 'by_ms'::regclass;
INSERT INTO ticks (ms) VALUES (9000), (extract(epoch FROM now() + interval '1 day') * 1000);
SELECT rows_read FROM windowing.advance('by_ms');
SELECT watermark, watermark_integer FROM windowing.streams WHERE stream = 'by_ms'::regclass;

-- Processing time skips the rows that are there, and no row is ever late.
SELECT windowing.create_stream('arrivals', $$
    SELECT session(processing_time(), '1 hour') AS during, count(*) FROM ticks GROUP BY 1 $$, every => NULL);
SELECT windowing.create_stream('recent', $$ SELECT count(*) FROM ticks GROUP BY slidingwindow('hh', 1) $$,
    idle_timeout => '1 hour', every => NULL);
INSERT INTO ticks VALUES (1), (2);
SELECT a.*, r.* FROM windowing.advance('arrivals') a, windowing.advance('recent') r;
INSERT INTO ticks VALUES (3);
SELECT a.*, r.* FROM windowing.advance('arrivals', 'infinity') a, windowing.advance('recent') r;
INSERT INTO ticks VALUES (4);
SELECT * FROM windowing.advance('arrivals', 'infinity');
SELECT count, lower(during) > now() - interval '1 hour' AS is_recent FROM arrivals ORDER BY during;
SELECT count FROM recent ORDER BY during;
SELECT processing_time();

-- The least integer is a time too. The NOTICE names an option that plays no part.
INSERT INTO ticks VALUES (-9223372036854775808);
SELECT windowing.create_stream('firsts', $$
    SELECT count_window(1, order_by => ms) AS during, min(ms) FROM ticks WHERE ms < 2 GROUP BY 1 $$,
    allowed_lateness => '10', every => NULL);
SELECT windows_emitted FROM windowing.advance('firsts');
SELECT * FROM firsts ORDER BY during;

SELECT count(windowing.drop_stream(name)) FROM unnest('{by_ms, by_at, ends, named, arrivals, recent, firsts}'::text[]) name;
DROP TABLE orders, shops, ticks;
DROP FUNCTION agrees;
DROP TYPE mood, moment;
