-- DDL on a stream's source, result and parts: it is followed, or refused with the stream's name.
\set SHOW_CONTEXT never
\pset format unaligned
SET client_min_messages = warning;

-- All that streams leave in the catalogs, to compare before and after.
CREATE VIEW inventory AS
SELECT (SELECT count(*) FROM pg_class WHERE relpersistence <> 't') AS relations,
       (SELECT count(*) FROM pg_trigger) AS triggers,
       (SELECT count(*) FROM windowing.stream_catalog) AS streams,
       (SELECT count(*) FROM windowing.stream_progress) AS progress;
SELECT inventory::text AS at_start FROM inventory \gset

CREATE VIEW stream_parts AS
SELECT result, live, late, changes, query_view, inbox FROM windowing.stream_catalog;
CREATE FUNCTION columns_of(regclass) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
    FROM pg_attribute
    WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped AND attname !~ '^(late|change)_' $$;

CREATE TABLE sales (id integer PRIMARY KEY, ts integer, shop text, amount integer, note text);
SELECT windowing.create_stream('takings', $$
    SELECT tumble(ts, 10) AS during, shop, sum(amount) AS total FROM sales GROUP BY 1, 2 $$,
    every => NULL, on_late => 'side_output', changelog => true, watermark_by => '{shop}');
INSERT INTO sales VALUES (1, 1, 'a', 5), (2, 12, 'a', 7);
SELECT * FROM windowing.advance('takings');
INSERT INTO sales VALUES (3, 13, 'a', 1);

-- The other relations follow the result's name and schema, and so do the triggers.
CREATE SCHEMA moved;
ALTER TABLE takings RENAME TO "Till";
ALTER TABLE "Till" SET SCHEMA moved;
SELECT * FROM stream_parts;
SELECT tgname, tgenabled FROM pg_trigger WHERE tgrelid = 'sales'::regclass ORDER BY 1;
ALTER TABLE moved."Till" SET SCHEMA public;
ALTER TABLE "Till" RENAME TO takings;
DROP SCHEMA moved;
ALTER TABLE takings RENAME TO a_name_of_fifty_six_bytes_leaves_no_room_for_the_endings;

-- Columns may be renamed, in the result and in the source, with windows open and rows waiting.
ALTER TABLE takings RENAME total TO revenue;
ALTER TABLE takings RENAME shop TO store;
ALTER TABLE takings RENAME revenue TO is_final;
ALTER TABLE sales RENAME amount TO price;
ALTER TABLE sales RENAME price TO late_at;
SELECT columns_of('takings_late');
ALTER TABLE sales RENAME late_at TO price;
ALTER TABLE sales RENAME TO receipts;
SELECT columns_of('takings_changes'), columns_of('takings_late');
SELECT watermark_by FROM windowing.stream_catalog;
INSERT INTO receipts VALUES (4, 2, 'a', 100), (5, 25, 'a', 2);
SELECT * FROM windowing.advance('takings');
SELECT * FROM takings_live ORDER BY during;

-- What the query reads can be neither dropped nor narrowed. Other columns can.
ALTER TABLE receipts DROP price;
ALTER TABLE receipts ALTER ts TYPE smallint;
ALTER TABLE receipts DROP note, ADD tip integer;

-- The primary key is captured for the late table, and may change all the same. Rows 6 and 7 are
-- late, and wait while it does: one in the inbox, and one in this transaction's memory.
INSERT INTO receipts VALUES (6, 3, 'a', 200);
BEGIN;
INSERT INTO receipts VALUES (7, 4, 'a', 300);
SAVEPOINT before;
ALTER TABLE receipts ALTER id TYPE text;
ROLLBACK TO before;
ALTER TABLE receipts ALTER id TYPE bigint;
INSERT INTO receipts VALUES (8000000000, 5, 'a', 400);
COMMIT;
SELECT * FROM windowing.advance('takings');
SELECT id, pg_typeof(id), price FROM takings_late ORDER BY late_id;

-- Where no cast leads to the new type, the old values are kept aside.
INSERT INTO receipts VALUES (9, 6, 'a', 500);
ALTER TABLE receipts ALTER id TYPE uuid USING lpad(id::text, 32, '0')::uuid;
INSERT INTO receipts VALUES (lpad('10', 32, '0')::uuid, 7, 'a', 600);
SELECT * FROM windowing.advance('takings');
SELECT id_old, id, price FROM takings_late ORDER BY late_id;
INSERT INTO receipts VALUES (lpad('11', 32, '0')::uuid, 26, 'a', 20);
ALTER TABLE receipts DROP id;
INSERT INTO receipts VALUES (27, 'a', 30);
SELECT * FROM takings_live ORDER BY during;

-- No part can be dropped by itself.
DROP TABLE takings_late;
DROP TABLE takings_changes;
DROP VIEW takings_live;
DROP INDEX takings_shop_during_idx;
DROP INDEX CONCURRENTLY takings_shop_during_idx;
DROP TRIGGER takings_inbox ON receipts;
ALTER TABLE takings DROP revenue CASCADE;
ALTER TABLE takings_late DROP price;
ALTER TABLE takings_late DROP CONSTRAINT takings_late_pkey;
ALTER TABLE takings_changes RENAME revenue TO income;
ALTER SCHEMA windowing RENAME TO other;

-- An index may be replaced, and what users add they may drop.
CREATE UNIQUE INDEX rebuilt ON takings (store, during) NULLS NOT DISTINCT;
DROP INDEX takings_shop_during_idx;
ALTER TABLE takings ADD remark text;
ALTER TABLE takings RENAME remark TO aside;
ALTER TABLE takings DROP aside;

-- Nothing may make rows go missing, or count twice.
CREATE TABLE child () INHERITS (receipts);
CREATE RULE swallow AS ON INSERT TO takings DO INSTEAD NOTHING;
SELECT replace(pg_get_triggerdef(oid), 'TRIGGER takings_inbox', 'TRIGGER copied')
FROM pg_trigger WHERE tgrelid = 'receipts'::regclass ORDER BY tgname \gexec
CREATE OR REPLACE TRIGGER takings_inbox BEFORE UPDATE ON receipts
    FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
ALTER TABLE receipts DISABLE TRIGGER ALL;
ALTER TABLE receipts ENABLE TRIGGER ALL;
SELECT tgname, tgenabled FROM pg_trigger WHERE tgrelid = 'receipts'::regclass ORDER BY 1;

-- A user's trigger or DO ALSO rule on the result sees each row that is written.
CREATE TABLE seen (how text, revenue bigint);
CREATE FUNCTION note_row() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN INSERT INTO seen VALUES ('trigger', NEW.revenue); RETURN NULL; END $$;
CREATE TRIGGER note_row AFTER INSERT ON takings FOR EACH ROW EXECUTE FUNCTION note_row();
CREATE RULE note_row AS ON INSERT TO takings DO ALSO INSERT INTO seen VALUES ('rule', NEW.revenue);
SELECT * FROM windowing.advance('takings', 'infinity');
SELECT * FROM seen ORDER BY how;

DROP TABLE takings CASCADE;
DROP TABLE receipts, seen;
DROP FUNCTION note_row;

-- A partitioned source whose key is retyped between random batches, against the plain query.
-- watermark_by names a column that comes after the key, and so moves while the key is let go.
CREATE TABLE readings (id smallint, ts integer, sender integer, v integer, PRIMARY KEY (id, ts))
    PARTITION BY HASH (ts);
CREATE TABLE readings_0 PARTITION OF readings FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE readings_1 PARTITION OF readings FOR VALUES WITH (MODULUS 2, REMAINDER 1);
SELECT windowing.create_stream('sums', $$
    SELECT tumble(ts, 100) AS during, sum(v), count(*) FROM readings GROUP BY 1 $$,
    every => NULL, watermark_by => '{sender}', watermark_delay => '1 day');
SELECT setseed(0.6);
DO $$
DECLARE
    type text;
BEGIN
    FOREACH type IN ARRAY '{integer, bigint, numeric, text}'::text[] LOOP
        PERFORM windowing.advance('sums');
        INSERT INTO readings SELECT i, random() * 1000, i % 3, random() * 100
        FROM generate_series(1, 5000) i ON CONFLICT DO NOTHING;
        EXECUTE 'ALTER TABLE readings ALTER id TYPE ' || type;
    END LOOP;
END $$;
ALTER TABLE sums RENAME TO totals;
SELECT tgrelid::regclass, tgname, tgenabled FROM pg_trigger
WHERE tgrelid::regclass::text LIKE 'readings%' ORDER BY tgrelid::regclass::text, 2;
ALTER TABLE readings DROP id;
INSERT INTO readings_0 SELECT * FROM readings_0;
SELECT rows_late FROM windowing.advance('totals', 'infinity');
SELECT count(*) AS windows,
       count(*) FILTER (WHERE (t.sum, t.count) IS DISTINCT FROM (q.sum, q.count)) AS wrong
FROM totals t FULL JOIN (SELECT ts / 100 * 100 AS start, sum(v), count(*) FROM readings GROUP BY 1) q
    ON lower(t.during) = q.start;

-- With CASCADE, dropping what a stream reads ends it, and the streams below it. Results stay.
SELECT windowing.create_stream('grand', $$
    SELECT tumble(lower(during), 1000) AS during, sum(sum) FROM totals GROUP BY 1 $$, every => NULL);
ALTER TABLE totals RENAME sum TO amount;
SELECT columns_of('grand_late');
ALTER TABLE readings DROP v CASCADE;
SELECT (SELECT count(*) FROM totals) AS results, (SELECT count(*) FROM stream_parts) AS streams;
DROP TABLE readings, totals, totals_late, grand, grand_late;

-- So does dropping the type of a key.
CREATE TYPE colour AS ENUM ('red');
CREATE TABLE paints (ts integer, colour colour);
SELECT windowing.create_stream('by_colour',
    'SELECT tumble(ts, 10), colour, count(*) FROM paints GROUP BY 1, 2', every => NULL);
DROP TYPE colour CASCADE;
INSERT INTO paints VALUES (1);
DROP TABLE by_colour, by_colour_late;

-- A stream that is rolled back, or whose schema is dropped, leaves nothing.
BEGIN;
SELECT windowing.create_stream('undone', 'SELECT tumble(ts, 10), count(*) FROM paints GROUP BY 1');
INSERT INTO paints VALUES (2);
ROLLBACK;
CREATE SCHEMA doomed;
SELECT windowing.create_stream('doomed.counts',
    'SELECT tumble(ts, 10), count(*) FROM paints GROUP BY 1', changelog => true);
DROP SCHEMA doomed CASCADE;
INSERT INTO paints VALUES (3);
DROP TABLE paints;

-- A recording's spans follow renames too, and it goes with its view.
CREATE TABLE pings (ts timestamptz, device text, down boolean);
SELECT windowing.record('outages', 'pings', 'ts', '{device}', 'down', every => NULL);
ALTER TABLE outages_spans RENAME TO evidence;
ALTER TABLE evidence RENAME device TO unit;
ALTER TABLE pings RENAME down TO is_down;
INSERT INTO pings VALUES ('2024-01-01', 'a', true), ('2024-01-02', 'a', false);
SELECT rows_read FROM windowing.advance('outages', 'infinity');
SELECT device, (window_end - window_start) = '1 day' AS one_day FROM outages;
DROP VIEW outages CASCADE;
DROP TABLE pings;

-- The copy of a stream's catalog row, for dumps of the schema, is looked at only when a name in it
-- may have changed. Here each is removed first, to see which are written again.
CREATE SCHEMA here;
CREATE SCHEMA there;
CREATE TABLE here.taps (ts int, down boolean);
CREATE TABLE there.bystander (a int);
CREATE FUNCTION there.idle() RETURNS int RETURN 1;
SELECT windowing.record('leaks', 'here.taps', 'ts', '{}', 'down', every => NULL);
SELECT windowing.create_stream('daily', 'SELECT tumble(lower(during), 24) AS day, count(*) FROM leaks_spans GROUP BY 1',
    every => NULL, changelog => true);
SELECT windowing.create_stream('pairs', 'SELECT count_window(2) AS pair, count(*) FROM daily_changes GROUP BY 1',
    every => NULL);
CREATE FUNCTION rewritten(command text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    spoilt regclass;
BEGIN
    FOR spoilt IN SELECT inbox FROM windowing.stream_catalog LOOP
        EXECUTE format('COMMENT ON TABLE %s IS NULL', spoilt);
    END LOOP;
    EXECUTE command;
    RETURN array_agg((copy->>'source') || ' > ' || (copy->>'result') ORDER BY result::oid)
    FROM windowing.stream_catalog, CAST(substring(obj_description(inbox, 'pg_class') FROM '{.*') AS json) copy
    WHERE copy IS NOT NULL;
END $$;
SELECT command, unnest(coalesce(rewritten(command), '{none}')) AS rewritten
FROM unnest(ARRAY['ALTER TABLE there.bystander RENAME TO onlooker', 'ALTER FUNCTION there.idle RENAME TO lazy',
                  'ALTER SCHEMA there RENAME TO yonder', 'ALTER TABLE yonder.onlooker SET SCHEMA here',
                  'ALTER TABLE here.taps RENAME TO valves', 'ALTER SCHEMA here RENAME TO hither',
                  'ALTER VIEW leaks RENAME TO drips', 'ALTER TABLE pairs SET SCHEMA yonder',
                  'ALTER TABLE daily RENAME TO nightly']) command;
SELECT windowing.drop_stream('yonder.pairs'), windowing.drop_stream('nightly'), windowing.drop_stream('drips');
DROP TABLE hither.valves, hither.onlooker;
DROP FUNCTION rewritten, yonder.lazy;
DROP SCHEMA hither, yonder;

DROP VIEW stream_parts;
DROP FUNCTION columns_of;
SELECT inventory::text = :'at_start' AS nothing_left FROM inventory;
DROP VIEW inventory;
