-- A row with no partner in an inner join waits in the late table, and counts when the partner comes.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE SCHEMA unmatched;
SET search_path = unmatched, public;

CREATE TABLE ev (ts int, shop text, v int);
CREATE TABLE shops (shop text, region text, active boolean DEFAULT true, minimum int DEFAULT 0);
CREATE TABLE regions (region text);
CREATE PROCEDURE change(statement text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    PERFORM windowing.advance('s');
END $$;
CREATE PROCEDURE start(query text, on_late text DEFAULT 'apply') LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.drop_stream('s', if_exists => true, cascade => true);
    TRUNCATE ev, shops;
    INSERT INTO shops VALUES ('a', 'north');
    PERFORM windowing.create_stream('s', query, every => NULL, watermark_delay => '0', on_late => on_late);
    PERFORM windowing.advance('s');
END $$;
CREATE FUNCTION state() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN format('live: %s; listed: %s; rows_unmatched: %s',
        (SELECT string_agg(concat_ws(' ', during, shop, n), ', ' ORDER BY during, shop) FROM s_live),
        (SELECT string_agg(concat_ws(' ', v, late_reason), ', ' ORDER BY v, late_reason) FROM s_late),
        (SELECT rows_unmatched FROM windowing.streams WHERE stream = 's'::text::regclass));
END $$;
\set sums '$$ SELECT tumble(ts, 10) AS during, shop, sum(v) AS n FROM ev JOIN shops USING (shop) GROUP BY 1, 2 $$'
\set rows '$$ INSERT INTO ev VALUES (1, ''a'', 1), (2, ''new'', 20), (12, ''new'', 300), (13, ''a'', 4) $$'
\set partner '$$ INSERT INTO shops VALUES (''new'', ''south'') $$'

-- One row is late by then, and the other in time. Neither is read twice.
CALL start(:sums);
CALL change(:rows);
SELECT state();
SELECT * FROM windowing.advance('s');
INSERT INTO shops VALUES ('new', 'south');
SELECT rows_read, rows_late FROM windowing.advance('s');
SELECT state();

CALL start(:sums, 'side_output');
CALL change(:rows);
CALL change(:partner);
SELECT state();

-- Neither 'drop' nor retain_late takes a row that waits.
CALL start(:sums, 'drop');
SELECT windowing.alter_stream('s', retain_late => '1 minute');
CALL change(:rows);
CALL change($$ INSERT INTO ev VALUES (NULL, 'a', 5000) $$);
SELECT state();
CALL change($$ UPDATE s_late SET late_at = late_at - interval '1 hour' $$);
SELECT state();
CALL change(:partner);
SELECT state();

-- It may be changed or deleted while it waits. Of two that are alike, one stays.
CALL start(:sums);
CALL change(:rows);
CALL change($$ INSERT INTO ev VALUES (12, 'new', 300), (14, NULL, 5000) $$);
CALL change($$ UPDATE ev SET v = 21 WHERE v = 20 $$);
CALL change($$ DELETE FROM ev WHERE ctid = (SELECT min(ctid) FROM ev WHERE v = 300) $$);
SELECT state();
-- An update may give it a partner, or take one away.
CALL change($$ UPDATE ev SET shop = CASE shop WHEN 'a' THEN 'new' ELSE 'a' END WHERE v IN (1, 5000) $$);
SELECT state();
-- The partner comes in the very pass that deletes one row, and computes the other's window again.
CALL change(:partner || $$; DELETE FROM ev WHERE v = 21; UPDATE ev SET v = 6 WHERE v = 4 $$);
SELECT state();

-- A frozen sum loses no row that it never had, whether or not the partner has come by then.
CALL start(:sums);
CALL change($$ INSERT INTO ev VALUES (0, 'a', 1), (1, 'new', 20), (5, 'new', 300), (6, 'new', 4000),
    (7, 'new', 50000), (10, 'a', 2) $$);
CALL change($$ SET LOCAL windowing.deletes = 'purge'; DELETE FROM ev WHERE ts < 2 $$);
CALL change($$ SET LOCAL windowing.deletes = 'correct'; DELETE FROM ev WHERE v = 300 $$);
SELECT state();
-- The row that was purged is like any that arrives for a purged time.
CALL change(:partner || $$; SET LOCAL windowing.deletes = 'correct'; DELETE FROM ev WHERE v = 4000 $$);
SELECT state();

-- If such a row is deleted as its partner comes, nothing is subtracted either.
CALL change($$ INSERT INTO ev VALUES (1, 'next', 600000) $$);
CALL change($$ INSERT INTO ev VALUES (8, 'next', 7); INSERT INTO shops VALUES ('next', 'south');
    SET LOCAL windowing.deletes = 'correct'; DELETE FROM ev WHERE v = 600000 $$);
SELECT state();

-- A frozen sum cannot give back a row whose partner has gone, and says so. One that waited was in no sum.
CALL start(:sums);
CALL change(:partner);
CALL change($$ INSERT INTO ev VALUES (1, 'a', 1), (4, 'a', 2), (5, 'new', 20), (6, 'new', 300), (7, 'none', 4000), (13, 'a', 4) $$);
CALL change('DELETE FROM ev WHERE ts = 1');
CALL change($$ DELETE FROM shops WHERE shop = 'new'; UPDATE ev SET shop = 'a' WHERE ts = 5;
    SET LOCAL windowing.deletes = 'correct'; DELETE FROM ev WHERE ts IN (6, 7) $$);
SELECT v, late_reason, late_detail FROM s_late ORDER BY 1;
SELECT state();

-- After a day it is only counted, and a correction does not list it again. A repair takes it in.
CALL start(:sums);
CALL change(:rows);
CALL change($$ UPDATE s_late SET late_at = late_at - interval '24 hours' WHERE v = 20 $$);
SELECT * FROM windowing.repair('s');
SELECT state();
CALL change(:partner);
SELECT state();
SELECT * FROM windowing.repair('s');
SELECT state();

-- So it is in a backfill.
SELECT windowing.drop_stream('s');
DELETE FROM shops WHERE shop = 'new';
SELECT windowing.create_stream('s', :sums, every => NULL, on_late => 'apply', watermark_delay => '0');
CALL change($$ INSERT INTO ev VALUES (14, 'new', 5000) $$);
CALL change($$ UPDATE ev SET v = 2 WHERE v = 1 $$);
SELECT * FROM windowing.repair('s');
SELECT state();

-- Another shop's row at such a time has been counted, so it is listed when its partner goes.
CALL change($$ DELETE FROM shops $$);
SELECT * FROM windowing.repair('s');
CALL change($$ INSERT INTO shops VALUES ('a', 'north') $$);
SELECT state();
-- A frozen sum, sealed or not, does not subtract a row that was only counted. It does take the others.
CALL change($$ INSERT INTO ev VALUES (0, 'a', 60000), (13, 'a', 700000), (15, 'a', 8000000) $$);
CALL change($$ SET LOCAL windowing.deletes = 'purge'; DELETE FROM ev WHERE ts = 0; DELETE FROM ev WHERE ts = 15 $$);
CALL change(:partner || $$; SET LOCAL windowing.deletes = 'correct'; DELETE FROM ev WHERE v IN (20, 300, 700000) $$);
SELECT state();

-- There may be more missing partners than the stream tells apart.
SELECT windowing.drop_stream('s');
TRUNCATE ev;
INSERT INTO ev SELECT i % 10, 'shop ' || i, 1 FROM generate_series(1, 100) i;
SELECT windowing.create_stream('s', :sums, every => NULL);
SELECT * FROM windowing.repair('s');
SELECT state();
INSERT INTO shops SELECT DISTINCT shop FROM ev;
SELECT * FROM windowing.repair('s');
SELECT count(*), (SELECT rows_unmatched FROM windowing.streams WHERE stream = 's'::regclass) FROM s_live;

-- A stream that adopts the tables reads the waiting rows from the source, and only from there.
CALL start(:sums);
CALL change(:rows || $$; INSERT INTO ev VALUES (3, 'none', 5000) $$);
SELECT windowing.drop_stream('s', keep_results => true);
INSERT INTO shops VALUES ('new', 'south');
SELECT windowing.create_stream('s', :sums, every => NULL, on_late => 'apply', watermark_delay => '0', adopt => true,
    since => 0);
SELECT rows_read FROM windowing.advance('s');
CALL change($$ INSERT INTO ev VALUES (14, 'none', 60000) $$);
SELECT windowing.reset('s', 0);
SELECT state();
SELECT windowing.forget('s', '{"shop": "none"}');
SELECT count(*) FROM s_late;

-- A row whose partner is gone when its window is computed again waits for it to come back.
CALL start(:sums);
CALL change(:partner || ';' || :rows);
CALL change($$ DELETE FROM shops WHERE shop = 'new' $$);
SELECT state();
SELECT * FROM windowing.repair('s');
SELECT * FROM windowing.repair('s');
SELECT state();
CALL change(:partner);
SELECT state();

-- A repair also forgets a waiting row whose deletion was not seen.
CALL start(:sums);
CALL change(:rows);
ALTER TABLE ev DISABLE TRIGGER ALL;
DELETE FROM ev WHERE v = 300;
ALTER TABLE ev ENABLE TRIGGER ALL;
SELECT * FROM windowing.repair('s');
CALL change(:partner);
SELECT state();

-- A new query may need no partner, or need one.
CALL start(:sums);
CALL change(:rows);
SELECT windowing.alter_stream('s', query => replace(:sums, 'JOIN', 'LEFT JOIN'));
SELECT state();
SELECT windowing.alter_stream('s', query => :sums);
SELECT state();

-- Once it has a partner, it may be filtered out, or fail.
CALL start($$ SELECT tumble(ts, 10) AS during, shop, sum(v / (minimum - 1)) AS n
    FROM ev JOIN shops USING (shop) WHERE active GROUP BY 1, 2 $$);
CALL change($$ INSERT INTO ev VALUES (1, 'closed', 1), (2, 'odd', 2) $$);
CALL change($$ INSERT INTO shops VALUES ('closed', 'north', false, 0), ('odd', 'north', true, 1) $$);
SELECT state();

-- An entry that cannot be deleted would count again and again.
CALL start(:sums);
CALL change(:rows);
CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;
CREATE TRIGGER keep BEFORE DELETE ON s_late FOR EACH ROW EXECUTE FUNCTION keep();
INSERT INTO shops VALUES ('new', 'south');
SELECT windowing.advance('s');

-- Streams without event time, and recordings.
CALL start($$ SELECT count_window(2) AS during, shop, sum(v) AS n FROM ev JOIN shops USING (shop) GROUP BY 1, 2 $$,
    'side_output');
CALL change(:rows);
CALL change(:partner);
SELECT state();
CALL start($$ SELECT tumble(processing_time(), '1000 years') AS during, shop, sum(v) AS n
    FROM ev JOIN shops USING (shop) GROUP BY 1, 2 $$, 'side_output');
CALL change(:rows);
SELECT count(*) FROM s_late;
CALL change(:partner);
SELECT shop, n FROM s_live ORDER BY 1;

CALL start(:sums);
SELECT windowing.record('r', 'SELECT ev.*, region FROM ev JOIN shops USING (shop)', 'ts', '{shop}', 'v > 100',
    parents => '{region}', every => NULL, on_late => 'apply');
SELECT rows_read FROM windowing.advance('r');
INSERT INTO ev VALUES (1, 'new', 1), (5, 'new', 200), (9, 'new', 1), (100, 'a', 1);
SELECT rows_read FROM windowing.advance('r');
INSERT INTO shops VALUES ('new', 'south');
SELECT rows_read FROM windowing.advance('r');
SELECT shop, region, during FROM r_spans WHERE is_active;
SELECT windowing.drop_stream('r', cascade => true);

-- A cascade that joins a lookup. Upstream's correction replaces the row that waits.
CALL start('SELECT tumble(ts, 10) AS during, shop, sum(v) AS n FROM ev GROUP BY 1, 2');
SELECT windowing.create_stream('c', $$ SELECT tumble(lower(during), 100) AS period, region, sum(n) AS n
    FROM s JOIN shops USING (shop) GROUP BY 1, 2 $$, every => NULL, on_late => 'apply');
SELECT rows_read FROM windowing.advance('c');
CALL change(:rows);
SELECT rows_read FROM windowing.advance('c');
CALL change($$ UPDATE ev SET v = 21 WHERE v = 20 $$);
SELECT rows_read FROM windowing.advance('c');
SELECT shop, n, late_reason FROM c_late;
INSERT INTO shops VALUES ('new', 'south');
SELECT rows_read FROM windowing.advance('c');
SELECT period, region, n, (SELECT count(*) FROM c_late) FROM c_live ORDER BY 2;

-- Which rows are unmatched, and which are filtered out? Shop a is in order, b is not active, c's region is
-- unknown, and there is no d.
CREATE FUNCTION waiting(tables text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CALL start(format('SELECT tumble(ts, 10) AS during, sum(v) AS n FROM %s GROUP BY 1', tables));
    INSERT INTO shops VALUES ('b', 'north', false, 0), ('c', 'west', true, 10);
    CALL change($i$ INSERT INTO ev VALUES (1, 'a', 1), (1, 'b', 2), (1, 'c', 3), (1, 'd', 4), (1, 'd', 0), (1, NULL, 5) $i$);
    RETURN (SELECT string_agg(v::text, ' ' ORDER BY v) FROM s_late WHERE late_reason = 'unmatched');
END $$;
INSERT INTO regions VALUES ('north');
CREATE VIEW open_shops AS SELECT * FROM shops WHERE active;
SELECT tables, waiting(tables) FROM (VALUES
    ('ev JOIN shops USING (shop)'),
    ('shops JOIN ev USING (shop) WHERE v > 0'),
    ('ev JOIN shops s ON s.shop = ev.shop AND v > 0'),
    ('ev JOIN shops USING (shop) WHERE active AND v > minimum'),
    ('ev JOIN shops USING (shop) WHERE v > 0 AND shop IS NOT NULL AND (active OR v > 2)'),
    ('ev JOIN shops s ON s.shop = ev.shop AND active'),
    ('ev JOIN open_shops USING (shop)'),
    ('ev, shops s WHERE s.shop = ev.shop AND active AND v > 0'),
    ('shops s CROSS JOIN ev WHERE s.shop = ev.shop AND active'),
    ('ev JOIN shops USING (shop) JOIN regions USING (region) WHERE active'),
    ('ev JOIN (shops JOIN regions USING (region)) USING (shop)'),
    ('regions r, ev JOIN shops s USING (shop) WHERE r.region = s.region AND v > 0'),
    ('ev WHERE shop IN (SELECT shop FROM shops)'),
    ('ev WHERE EXISTS (SELECT FROM shops s WHERE s.shop = ev.shop)'),
    ('ev JOIN shops USING (shop) WHERE region IN (TABLE regions) AND v NOT IN (SELECT minimum FROM shops)'),
    ('ev JOIN shops s ON s.shop = ev.shop AND EXISTS (SELECT FROM regions r WHERE r.region = s.region)'),
    ('ev LEFT JOIN shops USING (shop) WHERE active'),
    ('ev LEFT JOIN shops USING (shop) JOIN regions USING (region)'),
    ('regions RIGHT JOIN (ev JOIN shops USING (shop)) USING (region) WHERE regions.region IS NOT NULL'),
    ('ev JOIN shops USING (shop) LEFT JOIN regions r USING (region) WHERE r IS NOT NULL AND v > 0'),
    ('ev, LATERAL (SELECT minimum FROM shops s WHERE s.shop = ev.shop LIMIT 1) s WHERE v > minimum'),
    ('shops s, LATERAL (SELECT ts, v FROM ev WHERE ev.shop = s.shop AND v > 0) e WHERE active'),
    ('(SELECT ts, v, active FROM ev JOIN shops USING (shop) WHERE v > 0) e WHERE active AND v < 5'),
    ('(SELECT ts, v, ev.shop, s.shop AS other FROM ev, shops s) e WHERE shop = other'),
    ('(SELECT * FROM ev WHERE v > 0) e JOIN (SELECT shop FROM shops GROUP BY 1) s USING (shop)'),
    ('ev JOIN (VALUES (''a'')) s (shop) USING (shop)'),
    ('ev JOIN shops USING (shop), generate_series(1, v) g, generate_series(0, minimum) h WHERE g < 9'),
    ('ev JOIN shops s ON s.shop = ev.shop WHERE CASE WHEN active THEN 1 / v END > 0 AND ts / v >= 0')
) AS cases (tables);

SELECT windowing.drop_stream('s', cascade => true);
DROP SCHEMA unmatched CASCADE;
