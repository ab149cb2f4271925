-- Row security passes from what a stream reads to all that it shows.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
CREATE ROLE regress_landlord;
CREATE ROLE regress_ann;
CREATE ROLE regress_bob;
CREATE SCHEMA flats;
GRANT ALL ON SCHEMA flats TO PUBLIC;
SET search_path = flats, public;
SET ROLE regress_landlord;
ALTER DEFAULT PRIVILEGES IN SCHEMA flats GRANT SELECT ON TABLES TO regress_ann;

CREATE TABLE meters (ts integer, tenant text, house text, used integer);
ALTER TABLE meters ENABLE ROW LEVEL SECURITY;
INSERT INTO meters VALUES (1, 'regress_ann', 'north', 1), (1, 'regress_bob', 'south', 2),
    (11, 'regress_ann', 'north', 3), (11, 'regress_bob', 'south', 4);
SELECT windowing.create_stream('bills',
    'SELECT tumble(ts, 10) AS during, tenant, sum(used) FROM meters GROUP BY 1, 2',
    changelog => true, on_late => 'side_output', every => NULL);
SET client_min_messages = warning;
SELECT rows_read FROM windowing.advance('bills');
INSERT INTO meters VALUES (2, 'regress_bob', 'south', 5);
SELECT rows_late FROM windowing.advance('bills');
SELECT windowing.create_stream('totals',
    'SELECT tumble(lower(during), 100), sum(sum) FROM bills GROUP BY 1', every => NULL);
SELECT windowing.record('using_power', 'meters', 'ts', '{tenant}', 'used > 0',
    parents => '{house}', every => NULL);
SELECT windowing.create_rollup('lit', 'using_power', '{house}');
SELECT windowing.advance('totals') IS NOT NULL, windowing.advance('using_power') IS NOT NULL;

-- How many rows each way of reading gives.
CREATE FUNCTION seen() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    item text;
    n bigint;
    counts text[];
BEGIN
    FOREACH item IN ARRAY ARRAY['bills', 'bills_live', 'bills_late', 'bills_changes', 'totals_live',
        'using_power_spans', 'using_power_spans_live', 'using_power', 'using_power(NULL)', 'lit',
        'lit(NULL)', 'windowing.export(''lit'')', 'windowing.explain(''lit'', NULL, NULL::int8range)',
        'windowing.compare(''bills_live'', ''using_power'', ''{tenant}'', NULL::int8range)']
    LOOP
        EXECUTE 'SELECT count(*) FROM ' || item INTO n;
        counts := counts || n::text;
    END LOOP;
    RETURN array_to_string(counts, ' ');
END $$;
SELECT seen();
SET ROLE regress_ann;
SELECT seen();

-- A role that may read every table sees no waiting row, open window or watermark either.
SET ROLE regress_landlord;
SELECT windowing.create_stream('peaks',
    'SELECT tumble(ts, 10), tenant, max(used) FROM meters GROUP BY 1, 2',
    watermark_by => '{tenant}', every => NULL);
SELECT rows_read FROM windowing.advance('peaks');
RESET ROLE;
CREATE VIEW inner_rows WITH (security_invoker) AS SELECT EXISTS (TABLE windowing.peaks_inbox) AS waiting,
    EXISTS (TABLE windowing.peaks_state) AS open, EXISTS (TABLE windowing.peaks_watermarks) AS marked;
BEGIN;
SAVEPOINT written;
INSERT INTO meters VALUES (12, 'regress_bob', 'south', 6);
RELEASE written;
TABLE inner_rows;
SET LOCAL ROLE pg_read_all_data;
TABLE inner_rows;
ROLLBACK;
DROP VIEW inner_rows;
SELECT windowing.drop_stream('peaks');

-- With policies, Ann sees her half. The logs and the cascade have none yet.
SET ROLE regress_landlord;
CREATE POLICY own ON bills USING (tenant = current_user);
CREATE POLICY own ON using_power_spans USING (tenant = current_user);
SET ROLE regress_ann;
SELECT seen();
SELECT * FROM bills_live;
SELECT * FROM using_power;
SELECT * FROM lit;

-- The same as the first query of a session, which may have to load the library.
\c
SET ROLE regress_ann;
SELECT * FROM flats.lit;
\c
SET ROLE regress_ann;
SELECT * FROM flats.using_power;
\c
SET ROLE regress_ann;
SELECT * FROM flats.bills_live;
SET search_path = flats, public;

-- Her own functions are given no hidden row, whether or not the planner inlines them.
CREATE FUNCTION peek(text) RETURNS boolean STABLE COST 0.0001 LANGUAGE plpgsql
    AS $$ BEGIN RAISE NOTICE 'saw %', $1; RETURN true; END $$;
SELECT count(*) FROM bills_live WHERE peek(tenant);
SELECT count(*) FROM using_power WHERE peek(tenant);
SELECT count(*) FROM lit WHERE peek(house);
CREATE FUNCTION inlined() RETURNS SETOF bills_live STABLE LANGUAGE sql AS 'TABLE bills_live';
SELECT DISTINCT tenant FROM inlined();
SELECT max(tenant) FROM using_power;

-- Nor do the functions behind the views tell her more.
SELECT * FROM windowing.open_windows('bills') AS w (during int8range, tenant text, sum bigint);
SELECT windowing.is_sealed(tableoid, during, 'regress_bob'::text) FROM bills;
SELECT * FROM bills WHERE windowing.scan_open_windows(tableoid);
SELECT windowing.scan_open_windows('bills'::regclass);
SELECT * FROM pg_am WHERE windowing.scan_open_windows(tableoid);
SET row_security = off;
SELECT * FROM bills_live;
RESET row_security;

-- A grant on the view is enough, and a plan is not kept from one role to the next.
SET ROLE regress_landlord;
GRANT SELECT ON bills_live, using_power, lit TO regress_bob;
PREPARE live AS SELECT string_agg(DISTINCT tenant, ' ') FROM bills_live;
EXECUTE live;
SET ROLE regress_bob;
EXECUTE live;
SELECT depth, key FROM windowing.explain('lit', NULL, NULL::int8range);
SET ROLE regress_ann;
EXECUTE live;

-- A policy may be for one role, restrictive, and have a subquery or take the whole row.
SET ROLE regress_landlord;
CREATE TABLE guests (host text, guest text);
INSERT INTO guests VALUES ('regress_bob', 'regress_ann');
CREATE POLICY guest ON bills TO regress_ann
    USING (EXISTS (SELECT FROM guests WHERE host = tenant AND guest = current_user));
CREATE POLICY small ON bills AS RESTRICTIVE USING ((to_jsonb(bills) ->> 'sum')::integer <> 3);
SET ROLE regress_ann;
SELECT * FROM bills_live ORDER BY sum;
SET ROLE regress_landlord;
DROP POLICY guest ON bills;
DROP POLICY small ON bills;

-- Through another role's view, that role's rights and policies count, as with a table.
CREATE POLICY all_of_ann ON bills TO regress_ann USING (tenant = 'regress_ann');
ALTER POLICY own ON bills USING (false);
REVOKE ALL ON bills_live FROM regress_bob;
CREATE VIEW open_bills WITH (security_barrier) AS SELECT * FROM bills_live WHERE NOT is_final;
GRANT SELECT ON open_bills TO regress_bob;
SET ROLE regress_ann;
CREATE VIEW anns AS SELECT * FROM bills_live;
GRANT SELECT ON anns TO regress_bob;
SET ROLE regress_bob;
SELECT * FROM bills_live;
SELECT * FROM open_bills ORDER BY sum;
SELECT * FROM anns;
SELECT count(*) FROM anns, open_bills;
WITH a AS MATERIALIZED (TABLE anns), b AS MATERIALIZED (TABLE open_bills) SELECT count(*) FROM a, b;

-- An open window has no value for a column that was added to the result.
SET ROLE regress_landlord;
ALTER TABLE bills ADD hidden boolean;
SELECT count(*) FROM bills_live;
ALTER POLICY all_of_ann ON bills USING (hidden IS NOT TRUE);
SET ROLE regress_ann;
SELECT count(*) FROM bills_live;

-- A lookup counts too, also behind a view and in a new query. So does a changelog that comes later.
SET ROLE regress_landlord;
SET client_min_messages = warning;
CREATE TABLE calls (ts integer, tenant text);
CREATE VIEW names AS SELECT DISTINCT tenant, house FROM meters;
CREATE VIEW secured AS SELECT string_agg(relname, ' ' ORDER BY relname) FROM pg_class
    WHERE relrowsecurity AND relname LIKE 'rings%';
SELECT windowing.create_stream('rings', 'SELECT tumble(ts, 10), count(*) FROM calls GROUP BY 1',
    every => NULL);
TABLE secured;
RESET client_min_messages;
SELECT windowing.alter_stream('rings', query =>
    'SELECT tumble(ts, 10), count(*), min(house) FROM calls LEFT JOIN names USING (tenant) GROUP BY 1');
TABLE secured;
SELECT windowing.alter_stream('rings', changelog => true);
TABLE secured;

-- An error may quote a lookup's row, so it takes the right to all that the query reads.
ALTER TABLE rings DISABLE ROW LEVEL SECURITY;
RESET ROLE;
UPDATE windowing.stream_progress SET last_error = 'south' WHERE result = 'rings'::regclass;
SET ROLE regress_ann;
SELECT last_error FROM windowing.streams WHERE stream = 'rings'::regclass;
SET ROLE regress_landlord;
ALTER TABLE meters DISABLE ROW LEVEL SECURITY;
SET ROLE regress_ann;
SELECT last_error FROM windowing.streams WHERE stream = 'rings'::regclass;

RESET ROLE;
SET client_min_messages = warning;
DROP SCHEMA flats CASCADE;
DROP ROLE regress_landlord, regress_ann, regress_bob;
