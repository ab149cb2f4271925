-- Joins on time: a row waits until the joined table has all its partners.
CREATE SCHEMA joined;
SET search_path = joined, public, windowing;
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';

CREATE TABLE orders (id int, ts bigint, shop varchar(5));
CREATE TABLE items (order_id int, ts bigint, cents int);
CREATE TABLE shops (shop text PRIMARY KEY);
\set sales 'SELECT tumble(o.ts, 10) AS during, shop, count(i.ts) AS items, sum(cents) AS cents FROM orders o LEFT JOIN items i ON i.order_id = o.id AND i.ts BETWEEN o.ts AND o.ts + 5 GROUP BY 1, 2'
SELECT create_stream('sales', :'sales', every => NULL);
CREATE VIEW report AS
    SELECT watermark_integer AS watermark, rows_read, rows_late, waiting_for FROM streams WHERE stream::text = 'sales';
SELECT warning FROM streams WHERE stream = 'sales'::regclass;
CREATE INDEX ON items (order_id, ts);
CREATE INDEX ON orders (ts);
SELECT warning FROM streams WHERE stream = 'sales'::regclass;
SET client_min_messages = warning;
\pset format unaligned
CREATE FUNCTION pass(up_to bigint DEFAULT NULL) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF up_to IS NULL THEN PERFORM advance('sales'); ELSE PERFORM advance('sales', up_to); END IF;
END $$;

-- The orders are far ahead, but no window closes. The live view has the partners so far.
INSERT INTO orders VALUES (1, 2, 'a'), (2, 8, 'a'), (3, 9, 'b'), (4, 25, 'b');
INSERT INTO items VALUES (1, 3, 100);
SELECT FROM pass();
TABLE report;
SELECT count(*) FROM sales;
SELECT * FROM sales_live ORDER BY 1, 2;

-- Order 3 may have items up to 14.
INSERT INTO items VALUES (2, 12, 20), (2, 14, 999);
SELECT FROM pass();
TABLE report;
INSERT INTO items VALUES (3, 14, 7), (0, 15, 0);
SELECT FROM pass();
SELECT * FROM sales ORDER BY 1, 2;

-- A late partner, a changed one and a deleted one each correct the window. So does a waiting row's change.
SET windowing.deletes = 'correct';
INSERT INTO items VALUES (1, 4, 1000);
UPDATE items SET order_id = 3 WHERE cents = 20;
DELETE FROM items WHERE cents = 100;
UPDATE orders SET shop = 'c' WHERE id = 4;
SELECT FROM pass();
SELECT * FROM sales_live ORDER BY 1, 2;
TABLE report;

-- Widening keeps the waiting rows, even those that the source has lost. A new query would not.
SET windowing.deletes = 'purge';
DELETE FROM orders WHERE id = 4;
ALTER TABLE orders ALTER id TYPE bigint, ALTER shop TYPE text;
ALTER TABLE items ALTER cents TYPE bigint;
INSERT INTO items VALUES (4, 26, 5000000000);
SELECT * FROM sales_live WHERE shop = 'c';
SELECT alter_stream('sales', query => replace(:'sales', '+ 5', '+ 6'));

-- up_to raises the watermark of both tables, but does not cut a wait short. 'infinity' does.
INSERT INTO orders VALUES (5, 38, 'a');
SELECT FROM pass(40);
SELECT * FROM sales WHERE lower(during) > 0;
TABLE report;
SELECT FROM advance('sales', 'infinity');
SELECT * FROM sales WHERE lower(during) > 20;
SELECT count(*) FROM verify('sales');
SELECT drop_stream('sales');

-- With another policy, a sealed window stays as it is. An open one still takes a late partner.
TRUNCATE orders, items;
SELECT FROM create_stream('sales', :'sales', every => NULL, on_late => 'side_output');
INSERT INTO orders VALUES (1, 2, 'a'), (2, 21, 'a'), (3, 22, 'b');
INSERT INTO items VALUES (1, 3, 100), (0, 29, 0);
SELECT FROM pass();
INSERT INTO items VALUES (1, 4, 1), (2, 22, 2);
UPDATE items SET cents = 200 WHERE cents = 100;
SELECT FROM pass();
SELECT * FROM sales_live ORDER BY 1, 2;
SELECT late_reason, late_detail FROM sales_late ORDER BY late_id;
SELECT FROM repair('sales');
SELECT * FROM sales;
SELECT count(*) FROM sales_late;

-- A new query has other bounds, and other columns.
INSERT INTO orders VALUES (4, 28, 'b');
INSERT INTO items VALUES (2, 28, 30);
SELECT FROM alter_stream('sales', query => replace(:'sales', '+ 5', '+ 8'));
INSERT INTO items VALUES (4, 35, 4);
SELECT FROM pass();
TABLE report;
SELECT FROM alter_stream('sales', query => replace(replace(:'sales', '+ 5', '+ 8'), ', sum(cents) AS cents', ''));
SELECT * FROM sales_live ORDER BY 1, 2;
SELECT drop_stream('sales');

-- A purge of either table changes no result. Frozen sums go on following the partners.
TRUNCATE orders, items;
SELECT FROM create_stream('sales', replace(:'sales', 'o.ts, 10', 'o.ts, 100'), every => NULL);
SELECT FROM create_stream('dearest', replace(replace(:'sales', 'o.ts, 10', 'o.ts, 100'), 'sum(', 'max('), every => NULL);
INSERT INTO orders VALUES (1, 2, 'a'), (2, 50, 'a'), (3, 200, 'a');
INSERT INTO items VALUES (1, 3, 100), (2, 51, 10), (0, 200, 0);
SELECT FROM pass(), advance('dearest');
DELETE FROM items WHERE ts < 10;
SELECT FROM pass(), advance('dearest');
DELETE FROM orders WHERE ts < 10;
INSERT INTO items VALUES (2, 52, 5);
UPDATE items SET cents = 20 WHERE cents = 10;
SELECT FROM pass(), advance('dearest');
TABLE sales UNION ALL TABLE dearest;
SELECT count(*) FROM sales_late;
SELECT late_reason, late_detail FROM dearest_late ORDER BY late_id;

-- A row whose partners may have gone before it was joined counts without them, and is listed.
INSERT INTO items VALUES (3, 201, 1);
SELECT FROM pass();
DELETE FROM items WHERE ts = 201;
SELECT FROM pass(300);
SELECT id, late_reason, late_detail FROM sales_late;
SELECT drop_stream('sales'), drop_stream('dearest');

-- forget erases a key's waiting rows, and its partners that are listed. NULL is a key like any other.
TRUNCATE orders, items;
SELECT FROM create_stream('sales', replace(:'sales', 'shop', 'id'), every => NULL, on_late => 'side_output');
INSERT INTO orders VALUES (1, 2), (2, 3), (1, 30), (2, 31), (NULL, 32);
INSERT INTO items VALUES (0, 20, 0);
SELECT FROM pass();
INSERT INTO items VALUES (1, 4, 1), (2, 4, 2);
SELECT FROM pass();
DELETE FROM orders WHERE id = 1 OR id IS NULL;
SELECT forget('sales', '{"id": 1}'), forget('sales', '{"id": null}');
SELECT * FROM sales_live ORDER BY 1, 2;
SELECT late_detail FROM sales_late;
SELECT drop_stream('sales');

-- No row waits for a table that is idle.
TRUNCATE orders, items;
SELECT FROM create_stream('sales', :'sales', every => NULL, time_unit => '1 second', watermark_delay => '0',
    idle_timeout => '1 hour');
INSERT INTO orders VALUES (1, 2, 'a'), (2, 30, 'a');
SELECT FROM pass();
TABLE report;
SELECT FROM alter_stream('sales', idle_timeout => '1 millisecond');
SELECT FROM pg_sleep(0.01);
SELECT FROM pass();
SELECT * FROM sales WHERE lower(during) = 0;

-- The joined table is protected as the source is.
\set VERBOSITY terse
ALTER TABLE items DROP COLUMN cents;
ALTER TABLE items ALTER ts TYPE numeric;
\set VERBOSITY default
ALTER TABLE items RENAME ts TO at;
INSERT INTO items VALUES (1, 3, 9);
SELECT FROM pass();
SELECT * FROM sales WHERE lower(during) = 0;
SELECT drop_stream('sales');

-- A cascade and the ledger follow a late partner. One that may be an adopted window's is listed.
TRUNCATE orders, items;
ALTER TABLE items RENAME at TO ts;
SELECT FROM create_stream('sales', :'sales', every => NULL, ledger => true);
SELECT FROM create_stream('total', 'SELECT tumble(lower(during), 20), sum(cents) FROM sales GROUP BY 1', every => NULL);
INSERT INTO orders VALUES (1, 2, 'a'), (2, 16, 'a'), (3, 50, 'a');
INSERT INTO items VALUES (1, 3, 100), (2, 17, 10), (3, 60, 0);
SELECT FROM pass(), advance('total');
INSERT INTO items VALUES (1, 4, 1);
SELECT FROM pass(), advance('total');
SELECT sum, (SELECT sum(entry_sign * cents) FROM sales_ledger) AS ledger FROM total;
SELECT drop_stream('total'), drop_stream('sales', keep_results => true);
SELECT FROM create_stream('sales', :'sales', every => NULL, ledger => true, adopt => true, since => 10), pass();
INSERT INTO items VALUES (1, 5, 2), (2, 18, 20);
SELECT FROM pass();
SELECT * FROM sales ORDER BY 1;
SELECT late_reason, late_detail FROM sales_late;
SELECT drop_stream('sales');

-- A recording's rows wait too.
TRUNCATE orders, items;
SELECT FROM record('unpaid', $$
    SELECT shop, ts, NOT EXISTS (SELECT FROM items i WHERE order_id = id AND i.ts BETWEEN o.ts AND o.ts + 5) AS is_unpaid
    FROM orders o $$, 'ts', '{shop}', active_when => 'is_unpaid', every => NULL);
INSERT INTO orders SELECT i, i * 10, 'a' FROM generate_series(1, 6) i;
SELECT FROM advance('unpaid');
INSERT INTO items VALUES (1, 11), (4, 44), (5, 51), (6, 66);
SELECT FROM advance('unpaid');
SELECT shop, during FROM unpaid ORDER BY 2;
INSERT INTO items VALUES (2, 22);
SELECT FROM advance('unpaid');
SELECT shop, during FROM unpaid ORDER BY 2;
SELECT alter_recording('unpaid', active_when => 'NOT is_unpaid');
SELECT drop_stream('unpaid');

-- It takes the right to create triggers on it, and to see all its rows.
CREATE ROLE regress_joiner;
GRANT ALL ON SCHEMA joined TO regress_joiner;
GRANT ALL ON orders TO regress_joiner;
GRANT SELECT ON items TO regress_joiner;
SET ROLE regress_joiner;
SELECT create_stream('sales', :'sales', every => NULL);
RESET ROLE;
GRANT TRIGGER ON items TO regress_joiner;
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
SET ROLE regress_joiner;
SELECT create_stream('sales', :'sales', every => NULL);
RESET ROLE;
DROP OWNED BY regress_joiner;
DROP ROLE regress_joiner;

-- Which conditions make a table followed, and which are refused.
CREATE TABLE carts (id int, ts timestamptz, expires timestamptz, period tstzrange);
CREATE TABLE payments (cart int, ts timestamptz, until timestamptz, day date, local timestamp, amount int,
    period tstzrange, body jsonb);
CREATE VIEW recent_payments AS SELECT DISTINCT ON (cart) * FROM payments;
CREATE FUNCTION is_near(a timestamptz, b timestamptz) RETURNS boolean LANGUAGE sql IMMUTABLE
    RETURN a - b BETWEEN '-1 hour' AND '1 hour';
CREATE FUNCTION role_of(condition text, joined text DEFAULT 'payments', call text DEFAULT $$tumble(c.ts, '1 hour')$$)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    PERFORM create_stream('s', format('SELECT count(*) FROM carts c WHERE EXISTS (SELECT FROM %s p WHERE %s) GROUP BY %s',
        joined, condition, call), every => NULL);
    detail := CASE WHEN EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'payments'::regclass) THEN 'followed' ELSE 'lookup' END;
    PERFORM drop_stream('s');
    RETURN detail;
EXCEPTION WHEN feature_not_supported THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN 'refused: ' || detail;
END $$;
SELECT condition, role_of(condition) FROM (VALUES
    ($$p.ts BETWEEN c.ts AND c.expires$$),
    ($$c.ts BETWEEN p.ts - interval '1 day' AND p.ts$$),
    ($$p.ts - c.ts BETWEEN '0' AND '5 minutes'$$),
    ($$abs(extract(epoch FROM p.ts - c.ts)) < 60$$),
    ($$p.ts <@ c.period$$),
    ($$p.ts = c.ts$$),
    ($$tumble(p.ts, '1 hour') = tumble(c.ts, '1 hour')$$),
    ($$date_trunc('day', p.ts) = date_trunc('day', c.ts)$$),
    ($$extract(epoch FROM p.ts - c.ts) / 60 BETWEEN 0 AND 5$$),
    ($$NOT (p.ts < c.ts OR p.ts > c.expires)$$),
    ($$(p.ts, p.cart) > (c.ts, c.id) AND p.ts < c.expires$$),
    ($$p.ts = c.ts - interval '1 day'$$),
    ($$date_trunc('day', p.ts) = c.ts::date + 1$$),
    ($$p.cart = c.id$$),
    ($$p.ts <> c.ts$$),
    ($$p.ts = date_trunc('hour', c.ts)$$),
    ($$extract(year FROM age(c.ts, p.ts)) >= 18$$),
    ($$p.ts <= c.ts AND (p.until IS NULL OR p.until > c.ts)$$),
    ($$p.ts <= c.ts AND coalesce(p.until, 'infinity') > c.ts$$),
    ($$extract(dow FROM p.day) = extract(dow FROM c.ts)$$),
    ($$p.ts <= c.ts$$),
    ($$c.ts BETWEEN p.ts AND p.until$$),
    ($$c.ts BETWEEN p.ts AND p.ts + p.amount * interval '1 day'$$),
    ($$c.ts <@ tstzrange(p.ts, p.until)$$),
    ($$p.day = c.ts::date$$),
    ($$p.amount BETWEEN c.id AND c.id + 5$$),
    ($$(p.ts BETWEEN c.ts AND c.expires) IS TRUE$$),
    ($$p.ts > c.ts$$),
    ($$p.ts BETWEEN c.ts AND c.ts + (now() - c.expires)$$),
    ($$c.ts <@ tstzrange(p.ts - '1 hour'::interval, p.ts)$$),
    ($$tumble(p.ts, '1 hour') && tumble(c.ts, '1 day')$$),
    ($$(c.ts, c.expires) OVERLAPS (p.ts, p.ts)$$),
    ($$date_trunc('hour', p.ts) BETWEEN c.ts AND c.ts + '2 hours'$$),
    ($$date_trunc('hour', p.ts) BETWEEN c.ts AND c.expires$$),
    ($$p.ts <= c.ts AND age(c.ts, p.ts) < '1 hour'$$),
    ($$abs(extract(epoch FROM p.ts - c.ts)::int) < 60$$),
    ($$greatest(p.ts, c.ts) - least(p.ts, c.ts) < '1 hour'$$),
    ($$to_char(p.ts, 'YYYY-MM') = to_char(c.ts, 'YYYY-MM')$$),
    ($$is_near(p.ts, c.ts)$$),
    ($$p.ts IS NULL OR p.ts BETWEEN c.ts AND c.expires$$),
    ($$p.local BETWEEN c.ts AND c.expires$$)) AS conditions (condition);
-- A lookup's rows must be there when the source's row comes.
SELECT condition, role_of(condition) FROM (VALUES
    ($$p.ts = c.expires$$),
    ($$p.ts = upper(c.period) - interval '1 hour'$$),
    ($$p.period && c.period AND p.ts BETWEEN c.ts - interval '1 day' AND c.expires$$),
    ($$(p.period && c.period) IS TRUE$$),
    ($$p.period @> c.period$$),
    ($$lower(p.period) <= c.ts AND upper(p.period) > c.ts$$),
    ($$c.expires BETWEEN p.ts AND p.until$$),
    ($$p.ts <= c.expires AND coalesce(p.until, 'infinity') > c.expires$$),
    ($$p.ts <= c.expires ORDER BY p.ts DESC LIMIT 1$$),
    ($$p.ts + interval '1 month' <= c.ts$$),
    ($$p.ts <= date_trunc('day', c.ts)$$),
    ($$p.period && c.period$$),
    ($$c.period @> p.period$$),
    ($$tstzrange(p.ts, p.until) && c.period$$),
    ($$(p.ts, p.until) OVERLAPS (c.ts, c.expires)$$),
    ($$p.ts < c.expires AND p.until > c.ts$$),
    ($$p.ts <= c.expires$$),
    ($$p.ts <= c.ts + interval '1 hour'$$),
    ($$p.ts - c.ts < '1 minute'$$),
    ($$lower(p.period) BETWEEN c.ts AND c.expires$$),
    ($$(p.body ->> 'at')::timestamptz BETWEEN c.ts AND c.expires$$),
    ($$coalesce(p.until, p.ts) > c.ts$$)) AS conditions (condition);
SELECT role_of('p.ts BETWEEN c.ts AND c.expires', 'recent_payments');
-- Rows beyond the bounds decide which is a cart's first or latest.
SELECT condition, role_of(condition, joined)
FROM unnest(ARRAY['p.ts BETWEEN c.ts AND c.expires', 'p.ts <= c.ts', $$p.ts = date_trunc('hour', c.ts)$$]) condition,
    unnest(ARRAY['(SELECT cart, min(ts) AS ts FROM payments GROUP BY cart)',
        '(SELECT DISTINCT ON (cart) * FROM payments ORDER BY cart, ts)']) joined
ORDER BY condition COLLATE "C";
SELECT role_of('p.ts BETWEEN c.ts AND c.expires', call => $$tumble(processing_time(), '1 hour')$$);
SELECT create_stream('s', $$
    SELECT count(*) FROM carts c JOIN payments p ON p.ts > c.ts GROUP BY tumble(c.ts, '1 hour') $$);

-- An integer may be a time or a key.
SELECT create_stream('s', $$
    SELECT count(*) FROM orders o JOIN items i ON i.ts = o.id GROUP BY tumble(o.ts, 10) $$);
SELECT create_stream('s', $$
    SELECT count(*) FROM orders o JOIN items i ON i.ts <= o.ts + 5 GROUP BY tumble(o.ts, 10) $$);

-- An ORDER BY decides ties, which rows with bounds of their own would not keep to.
\set runs 'SELECT count(*) FROM (SELECT c.* FROM carts c LEFT JOIN payments p ON p.ts BETWEEN c.ts AND %s ORDER BY id) sorted GROUP BY state_window(ts, id)'
SELECT create_stream('s', format(:'runs', 'c.expires'), every => NULL);
SELECT drop_stream(create_stream('s', format(:'runs', $$c.ts + '1 hour'$$), every => NULL)::text);

-- A row waits for a partner at another of its times: carts 1 and 3 are paid as they expire.
SELECT FROM create_stream('last_moment', $$
    SELECT tumble(c.ts, '1 hour') AS during, count(p.cart) AS paid
    FROM carts c LEFT JOIN payments p ON p.cart = c.id AND p.ts = c.expires GROUP BY 1 $$, every => NULL);
INSERT INTO carts SELECT i, at, at + '3 hours'
FROM generate_series(1, 3) i, LATERAL (SELECT timestamptz '2024-01-01' + i * interval '1 hour') made (at);
SELECT FROM advance('last_moment');
INSERT INTO payments (cart, ts) SELECT id, expires FROM carts WHERE id <> 2;
SELECT FROM advance('last_moment', 'infinity');
SELECT lower(during), paid FROM last_moment ORDER BY 1;

-- A batch's joined rows exceed work_mem, and one order among them fails.
TRUNCATE orders, items;
\set shares 'SELECT tumble(o.ts, 1000) AS during, shop, count(*), sum(cents / (id - 150)) AS share FROM orders o JOIN items i ON i.order_id = o.id AND i.ts BETWEEN o.ts AND o.ts + 50'
SELECT FROM create_stream('shares', :'shares' || ' GROUP BY 1, 2', every => NULL);
SELECT FROM advance('shares');
INSERT INTO orders SELECT i, i * 10, nullif(repeat('s', i % 4), '') FROM generate_series(1, 200) i;
INSERT INTO items SELECT id, ts + n, id * n FROM orders, generate_series(1, 40) n;
SET work_mem = '64kB';
SELECT FROM advance('shares', 'infinity');
RESET work_mem;
SELECT id, late_reason FROM shares_late;
SELECT sum(count) FROM shares;
:shares WHERE id <> 150 GROUP BY 1, 2 EXCEPT TABLE shares;

DROP SCHEMA joined CASCADE;
