-- A pass gives the same result whoever runs it, with whatever settings.
SET client_min_messages = warning;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
CREATE SCHEMA tenant;
SET search_path = tenant, public;
CREATE TABLE ev (ts timestamptz, data bytea);

-- IST is India's time for the creator, and Israel's by default.
SET timezone_abbreviations = 'India';
SET xmlbinary = hex;
SELECT windowing.create_stream('days', $$
    SELECT tumble(ts, '1 day', 'IST') AS during, current_schema()::text AS schema,
        quote_ident('name') AS name, xmlelement(NAME b, data)::text AS xml, count(*)
    FROM ev GROUP BY 1, 2, 3, 4
$$, every => NULL);

-- The result's triggers fire, and create their tables where the creator would.
CREATE FUNCTION archive() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    CREATE TABLE IF NOT EXISTS archive AS
    SELECT 1 = NULL AS compared, ('{NULL}'::text[])[1] IS NULL AS is_null, length('\n') AS length,
        current_setting('default_toast_compression') AS compression, abs(-1) AS abs;
    RETURN NULL;
END $$;
CREATE TRIGGER archive AFTER INSERT ON days FOR EACH ROW EXECUTE FUNCTION archive();

-- A function in the creator's schema does not hide the built-in one.
CREATE FUNCTION abs(integer) RETURNS integer RETURN 0;

INSERT INTO ev VALUES ('2024-01-01 12:00', 'a');
SELECT rows_read FROM windowing.advance('days');
INSERT INTO ev VALUES ('2024-01-01 12:01', 'a');

BEGIN;
SET LOCAL timezone_abbreviations = 'Default';
SET LOCAL xmlbinary = base64;
SET LOCAL search_path = public;
SET LOCAL quote_all_identifiers = on;
SET LOCAL transform_null_equals = on;
SET LOCAL array_nulls = off;
SET LOCAL standard_conforming_strings = off;
SET LOCAL session_replication_role = replica;
SELECT rows_read FROM windowing.advance('tenant.days', 'infinity');

-- The caller gets its own settings back.
SELECT current_schema(), quote_ident('name'), current_setting('lock_timeout') AS lock_timeout;
COMMIT;
TABLE days;
TABLE tenant.archive;

-- With pg_catalog named first, or with no schema at all, that is the current one.
SET search_path = pg_catalog, tenant;
\set query 'SELECT public.tumble(ts, ''1 day''), current_schema()::text FROM tenant.ev GROUP BY 1'
SELECT windowing.create_stream('tenant.first', :'query', every => NULL);
SET search_path = '';
SELECT windowing.create_stream('tenant.empty', :'query', every => NULL);
RESET search_path;
SELECT f.current_schema, e.current_schema FROM tenant.first_live f, tenant.empty_live e;

-- This DateStyle writes China's time as CST, which is read as Chicago's. No key or time may go that way.
SET DateStyle = 'SQL, DMY';
SET TimeZone = 'Asia/Shanghai';
RESET timezone_abbreviations;
CREATE TABLE tenant.shifts (ts timestamptz, began timestamptz, v int);
INSERT INTO tenant.shifts VALUES
    ('2024-05-06 10:00', '2024-05-06 08:00', 1), ('2024-05-06 12:30', '2024-05-06 08:00', 2);
SELECT windowing.create_stream('tenant.hourly', $$
    SELECT tumble(ts, '1 hour') AS during, began, max(v) FROM tenant.shifts GROUP BY 1, 2
$$, every => NULL, on_late => 'apply', emit => 'on_update');
SELECT windowing.create_stream('tenant.daily', $$
    SELECT tumble(lower(during), '1 day') AS during, sum(max) FROM tenant.hourly GROUP BY 1
$$, every => NULL, on_late => 'apply', emit => 'on_update');
SELECT rows_read FROM windowing.advance('tenant.hourly');
SELECT rows_read FROM windowing.advance('tenant.daily');
SELECT sum FROM tenant.daily;
UPDATE tenant.shifts SET v = 10 * v;
SELECT rows_read FROM windowing.advance('tenant.hourly');
SELECT max FROM tenant.hourly ORDER BY during;

DROP SCHEMA tenant CASCADE;
