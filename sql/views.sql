-- A view may stand in a stream's FROM wherever its query could.
SET client_min_messages = warning;
SET datestyle = 'ISO';
SET timezone = 'UTC';
CREATE SCHEMA views;
SET search_path = views, public;

CREATE TABLE ev (id int PRIMARY KEY, ts timestamptz, shop int, cents int, note text);
CREATE INDEX ON ev (ts);
CREATE TABLE shops AS SELECT * FROM (VALUES (1, 'north'), (2, 'south')) AS s (shop, region);
CREATE TABLE refunds (at timestamptz, shop int, cents int);
INSERT INTO ev SELECT i, timestamptz '2024-05-01' + i * interval '5 hours', i % 2 + 1, i % 7 FROM generate_series(1, 30) AS i;
INSERT INTO refunds VALUES ('2024-05-02 10:00', 1, 100);

CREATE VIEW paid AS SELECT * FROM ev WHERE cents > 0;
CREATE VIEW places (shop, place) AS SELECT shop, upper(region) FROM shops;
CREATE VIEW sales (day, ts, place, cents, note) AS
    SELECT date_trunc('day', ts), ts, place, cents, note FROM paid JOIN places USING (shop) ORDER BY ts;
CREATE VIEW money AS SELECT ts, shop, cents FROM paid UNION ALL SELECT at, shop, -cents FROM refunds;
CREATE VIEW hourly AS WITH p AS (TABLE paid) SELECT hop(ts, '1 day', '2 days') AS during, cents FROM p;
CREATE VIEW guarded WITH (security_barrier) AS SELECT ts, cents, note FROM ev WHERE shop = 1;
CREATE VIEW totals AS SELECT shop, count(*) AS n FROM shops GROUP BY shop;

-- How many rows differ between a stream and its query, after a pass.
CREATE FUNCTION wrong(name text, query text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    rows bigint;
BEGIN
    PERFORM windowing.advance(name::regclass);
    EXECUTE format('WITH a AS (SELECT to_jsonb(l) - ''is_final'' FROM %s_live l), b AS (SELECT to_jsonb(q) FROM (%s) q)
                    SELECT count(*) FROM ((TABLE a EXCEPT ALL TABLE b) UNION ALL (TABLE b EXCEPT ALL TABLE a)) d',
                   name, query) INTO rows;
    RETURN rows + (SELECT count(*) FROM windowing.verify(name::regclass));
END $$;
CREATE TABLE reports (name text, query text);
INSERT INTO reports VALUES
    ('s1', $$ SELECT day, place, sum(cents) FROM sales GROUP BY 1, 2 $$),
    ('s2', $$ SELECT session(t, '12 hours') AS during, p.shop, max(cents) FROM paid AS p (id, t) GROUP BY 1, 2 $$),
    ('s3', $$ SELECT ts::date, sum(cents) FROM money GROUP BY 1 $$),
    ('s4', $$ SELECT during, sum(cents) FROM hourly GROUP BY 1 $$),
    ('s5', $$ SELECT tumble(ts, '1 day') AS during, sum(cents) FROM guarded GROUP BY 1 $$),
    ('s6', $$ SELECT ts::date, to_jsonb(p) AS place, sum(n) FROM totals JOIN places p USING (shop) JOIN paid USING (shop) GROUP BY 1, 2 $$);
SELECT count(windowing.create_stream(name, query, every => NULL, purge_after => NULL, ledger => true)) FROM reports;
SELECT name, wrong(name, query) FROM reports;

-- Only the columns that it needs are captured.
SELECT string_agg(attname, ' ' ORDER BY attnum) FROM pg_attribute
WHERE attrelid = 's1_late'::regclass AND attnum > 0 AND attname !~ '^late_';

-- Rows enter and leave the view, and a cascade may read a view of a result.
CREATE VIEW northern AS SELECT day, sum AS cents FROM s1 WHERE place = 'NORTH';
SELECT windowing.create_stream('weekly', $$ SELECT date_trunc('week', day) AS week, sum(cents) FROM northern GROUP BY 1 $$,
    every => NULL);
UPDATE ev SET cents = 9 - cents WHERE id IN (7, 14);
UPDATE ev SET cents = 0 WHERE id = 3;
DELETE FROM ev WHERE id = 10;
INSERT INTO ev VALUES (31, '2024-05-01 01:00', 1, 50), (32, '2024-05-09', 1, 60);
INSERT INTO refunds VALUES ('2024-05-01 10:00', 2, 1000);
SELECT name, wrong(name, query) FROM reports;
SELECT wrong('weekly', $$ SELECT date_trunc('week', ts) AS week, sum(cents) FROM ev WHERE shop = 1 GROUP BY 1 $$);
SELECT sum(entry_sign * sum) = (SELECT sum(sum) FROM s1) AS ledger_agrees FROM s1_ledger;
SELECT substring(query FROM 'FROM \w+') AS shown FROM windowing.streams WHERE stream = 's1'::regclass;

-- A view of a source may be replaced only by one that gives the stream the same rows.
CREATE OR REPLACE VIEW paid AS SELECT * FROM ev WHERE cents > 1;
\set VERBOSITY terse
CREATE OR REPLACE VIEW paid AS SELECT id, ts, shop, cents * 2 AS cents, note FROM ev WHERE cents > 0;
CREATE OR REPLACE VIEW paid AS SELECT DISTINCT * FROM ev WHERE cents > 0;
CREATE OR REPLACE VIEW paid AS SELECT *, generate_series(1, 2) AS twice FROM ev WHERE cents > 0;
CREATE OR REPLACE VIEW paid AS SELECT * FROM paid;
CREATE OR REPLACE VIEW money AS SELECT ts, shop, cents FROM paid;
CREATE OR REPLACE RULE "_RETURN" AS ON SELECT TO guarded DO INSTEAD SELECT ts, cents, note FROM ev;
DROP VIEW guarded;
ALTER TABLE ev ADD extra int;
CREATE OR REPLACE VIEW paid AS SELECT *, random() FROM ev WHERE cents > 0;
CREATE OR REPLACE VIEW guarded WITH (security_barrier) AS SELECT ts, cents, lower(note) AS note, extra FROM ev WHERE shop = 1;
ALTER VIEW paid RENAME COLUMN note TO remark;
ALTER TABLE ev RENAME cents TO price;

-- A lookup may change as its rows may, into anything that the query could have had.
CREATE OR REPLACE VIEW places (shop, place) AS SELECT shop, upper(region) FROM shops WHERE shop < 100;
CREATE OR REPLACE VIEW places (shop, place) AS SELECT shop, note FROM ev;
CREATE OR REPLACE VIEW totals AS SELECT shop, count(*) AS n FROM shops WHERE random() < 0.5 GROUP BY shop;
INSERT INTO ev VALUES (33, '2024-05-02 01:00', 1, 5), (34, '2024-05-10', 2, 6);
SELECT name, wrong(name, query) FROM reports;

-- A view may hold a join on time, or either side of one.
CREATE VIEW late_refunds AS SELECT at, shop FROM refunds WHERE cents > 0;
CREATE VIEW refunded AS
    SELECT p.ts, p.cents FROM paid p JOIN late_refunds r ON r.shop = p.shop AND r.at BETWEEN p.ts AND p.ts + '1 day';
SELECT windowing.create_stream('joined', $$ SELECT ts::date, sum(cents) FROM refunded GROUP BY 1 $$, every => NULL);
SELECT wrong('joined', $$ SELECT ts::date, sum(cents) FROM refunded GROUP BY 1 $$);
INSERT INTO refunds VALUES ('2024-05-04 10:00', 2, 1), ('2024-05-10 10:00', 2, 1);
SELECT wrong('joined', $$ SELECT ts::date, sum(cents) FROM refunded GROUP BY 1 $$), count(*) > 2 AS has_new FROM joined_live;
CREATE OR REPLACE VIEW late_refunds AS SELECT at, shop FROM refunds;

-- A new query may name another view, even of another table.
CREATE VIEW dear AS SELECT ts, price AS cents FROM ev WHERE shop = 1 AND price > 5;
SELECT windowing.alter_stream('s5', query => $$ SELECT tumble(ts, '1 day') AS during, sum(cents) FROM dear GROUP BY 1 $$);
SELECT count(*) > 0 AS repaired FROM windowing.repair('s5');
DROP VIEW guarded;
CREATE TABLE ev2 AS TABLE ev;
CREATE VIEW dear2 AS SELECT ts, price AS cents FROM ev2 WHERE shop = 1 AND price > 5;
SELECT windowing.alter_stream('s5', query => $$ SELECT tumble(ts, '1 day') AS during, sum(cents) FROM dear2 GROUP BY 1 $$);
INSERT INTO ev2 VALUES (35, '2024-05-02 01:00', 1, 70);
SELECT wrong('s5', $$ SELECT tumble(ts, '1 day') AS during, sum(cents) FROM dear2 GROUP BY 1 $$);

-- With CASCADE the stream ends, and its table can be adopted.
DROP VIEW dear2 CASCADE;
SELECT windowing.create_stream('s5', $$ SELECT tumble(ts, '1 day') AS during, sum(cents) FROM dear GROUP BY 1 $$,
    adopt => true, since => '2024-05-01', every => NULL);
SELECT wrong('s5', $$ SELECT tumble(ts, '1 day') AS during, sum(cents) FROM dear GROUP BY 1 $$);

CREATE VIEW first_ten AS SELECT * FROM ev ORDER BY id LIMIT 10;
SELECT windowing.create_stream('s', $$ SELECT ts::date, count(*) FROM first_ten GROUP BY 1 $$);

-- Rights. A view lends its owner's rights to lookups, but not to the source.
CREATE ROLE regress_view_owner;
CREATE ROLE regress_view_analyst;
GRANT ALL ON SCHEMA views TO regress_view_owner, regress_view_analyst;
GRANT SELECT ON ev, shops TO regress_view_owner;
CREATE VIEW regional AS SELECT ts, region, price FROM ev JOIN shops USING (shop);
ALTER VIEW regional OWNER TO regress_view_owner;
CREATE FUNCTION attempt() RETURNS text LANGUAGE plpgsql SET role = regress_view_analyst AS $$
BEGIN
    IF to_regclass('mine') IS NULL THEN
        PERFORM windowing.create_stream('mine', 'SELECT ts::date, region, count(*) FROM regional GROUP BY 1, 2', every => NULL);
    END IF;
    PERFORM windowing.advance('mine'::text::regclass);
    RETURN (SELECT sum(count) FROM mine_live);
EXCEPTION WHEN insufficient_privilege THEN
    RETURN SQLERRM;
END $$;
CREATE FUNCTION after(command text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE command;
    INSERT INTO ev SELECT max(id) + 1, max(ts), 1, 1 FROM ev;
    RETURN attempt();
END $$;
SELECT count(*) AS rows FROM ev \gset
SELECT command, after(command), :rows + n AS rows FROM unnest(ARRAY[
    'SELECT',
    'GRANT SELECT (ts, region) ON regional TO regress_view_analyst',
    'GRANT SELECT, TRIGGER ON ev TO regress_view_analyst',
    'REVOKE SELECT (region) ON regional FROM regress_view_analyst',
    'GRANT SELECT ON regional TO regress_view_analyst; REVOKE SELECT ON ev FROM regress_view_owner',
    'GRANT SELECT ON ev TO regress_view_owner; REVOKE SELECT ON shops FROM regress_view_owner',
    'GRANT SELECT ON shops TO regress_view_owner; ALTER VIEW regional SET (security_invoker)',
    'ALTER VIEW regional SET (security_invoker = false, security_barrier)',
    'ALTER VIEW regional RESET (security_barrier); ALTER ROLE regress_view_analyst BYPASSRLS; ALTER TABLE ev ENABLE ROW LEVEL SECURITY',
    'ALTER TABLE ev DISABLE ROW LEVEL SECURITY']) WITH ORDINALITY AS c (command, n);

DROP SCHEMA views CASCADE;
DROP ROLE regress_view_owner, regress_view_analyst;
