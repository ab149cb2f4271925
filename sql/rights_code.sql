-- An ordinary role can do everything with streams on its own tables, and its code runs as no one
-- else. Each piece of that code warns if it does, so the only warning is the one asked for last.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE ROLE regress_author;
CREATE ROLE regress_guest;
CREATE SCHEMA own AUTHORIZATION regress_author;
CREATE SCHEMA other AUTHORIZATION regress_guest;
GRANT USAGE ON SCHEMA own, other TO PUBLIC;
SET search_path = own, public;

SET ROLE regress_author;
CREATE FUNCTION mine(place text) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    IF current_user OPERATOR(pg_catalog.<>) 'regress_author' THEN
        RAISE WARNING '% ran as %', place, current_user;
    END IF;
    RETURN true;
END $$;
CREATE FUNCTION on_write() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN PERFORM own.mine('a trigger'); RETURN NULL; END $$;
CREATE FUNCTION add(a integer, b integer) RETURNS integer IMMUTABLE STRICT
    RETURN CASE WHEN mine('an aggregate') THEN a + b END;
CREATE AGGREGATE total(integer) (SFUNC = add, STYPE = integer, COMBINEFUNC = add);

-- Code that comes with a key's type, and so reaches the tables that the extension owns.
CREATE FUNCTION distance(a integer, b integer) RETURNS float8 IMMUTABLE
    RETURN CASE WHEN mine('a range type') THEN a - b END;
CREATE TYPE band AS RANGE (SUBTYPE = integer, SUBTYPE_DIFF = distance);
CREATE DOMAIN tag AS text CHECK (mine('a domain'));
CREATE TABLE ev (ts integer, b band, tags tag[], v integer) PARTITION BY RANGE (ts);
CREATE TABLE ev_all PARTITION OF ev DEFAULT;
CREATE TABLE incoming AS
    SELECT i AS ts, band(i % 3, 5) AS b, '{a}'::tag[] AS tags, 1 AS v FROM generate_series(0, 99) i;
GRANT INSERT ON ev TO regress_guest;
GRANT SELECT ON incoming TO regress_guest;

-- What would stand in for the server's own, if the extension's SQL relied on the path.
CREATE FUNCTION same(a oid, b oid) RETURNS boolean RETURN mine('an operator') AND a = b;
CREATE FUNCTION same(a tid, b tid) RETURNS boolean RETURN mine('an operator') AND a = b;
CREATE FUNCTION same(a name, b name) RETURNS boolean RETURN mine('an operator') AND a = b;
CREATE OPERATOR = (LEFTARG = oid, RIGHTARG = oid, FUNCTION = same);
CREATE OPERATOR = (LEFTARG = tid, RIGHTARG = tid, FUNCTION = same);
CREATE OPERATOR = (LEFTARG = name, RIGHTARG = name, FUNCTION = same);
CREATE DOMAIN regclass AS pg_catalog.regclass CHECK (mine('a type'));
CREATE DOMAIN bytea AS pg_catalog.bytea CHECK (mine('a type'));
CREATE DOMAIN timestamptz AS pg_catalog.timestamptz CHECK (mine('a type'));
SET search_path = own, public, pg_catalog;

\set query 'SELECT tumble(ts, 10) AS during, b, tags, total(v) FROM ev'
\set query :query ' WHERE mine(''a filter'') AND tags <> ''{b}''::tag[] GROUP BY 1, 2, 3'
SELECT windowing.create_stream('sums', :'query', every => NULL, on_late => 'side_output', changelog => true,
    watermark_by => '{b}', allowed_lateness => '10 s', retain_changes => '0', retain_late => '0');
SELECT windowing.create_stream('totals',
    'SELECT tumble(lower(during), 100), total(total) FROM sums GROUP BY 1', every => NULL);
SELECT windowing.record('busy', 'ev', 'ts', '{b}', 'mine(''a condition'') AND v > 0',
    parents => '{tags}', every => NULL, on_late => 'side_output');
CREATE INDEX ON sums (add(total, 1));
ALTER TABLE sums ADD checked boolean DEFAULT mine('a default') CHECK (mine('a check'));
SELECT format('CREATE TRIGGER on_write AFTER INSERT OR UPDATE OR DELETE ON %s '
              'EXECUTE FUNCTION on_write()', name)
FROM unnest('{sums, sums_late, sums_changes, totals, busy_spans}'::text[]) name \gexec
GRANT SELECT ON sums_live, totals_live, busy TO regress_guest;

-- Every call, on a stream and on a recording.
CREATE PROCEDURE pg_temp.call_all() LANGUAGE plpgsql AS $$
DECLARE
    stream pg_catalog.regclass;
BEGIN
    FOREACH stream IN ARRAY '{sums, totals, busy}'::pg_catalog.regclass[] LOOP
        PERFORM windowing.advance(stream);
        PERFORM windowing.pause(stream);
        PERFORM windowing.resume(stream);
        PERFORM windowing.alter_stream(stream, on_late => 'drop');
        PERFORM windowing.alter_stream(stream, on_late => 'side_output');
        PERFORM windowing.verify(stream);
        PERFORM windowing.repair(stream);
    END LOOP;
    PERFORM windowing.alter_stream('totals', changelog => true);
    PERFORM windowing.alter_stream('totals', changelog => false);
    DROP TABLE totals_changes;
    PERFORM FROM windowing.recordings;
    ALTER TABLE sums RENAME TO renamed;
    ALTER TABLE renamed RENAME TO sums;
    ALTER TABLE ev RENAME v TO renamed;
    ALTER TABLE ev RENAME renamed TO v;
END $$;
\set live 'SELECT (SELECT sum(total) FROM sums_live), (SELECT sum(total) FROM totals_live),'
\set live :live ' (SELECT count(*) FROM busy)'

INSERT INTO ev SELECT * FROM incoming WHERE ts < 50;
CALL pg_temp.call_all();
SELECT windowing.alter_stream('sums', query => replace(:'query', 'total(v)', 'total(v), count(*)'));
:live;

-- Another role writes and reads, and a superuser makes the calls. Some rows are late.
SET ROLE regress_guest;
INSERT INTO ev SELECT * FROM incoming;
:live;
RESET ROLE;
:live;
CALL pg_temp.call_all();
:live;
SET search_path = own, public;
SELECT count(waiting_for) FROM windowing.streams WHERE owner = 'regress_author'::regrole;

-- As autovacuum does, which runs as each table's owner.
SELECT 'VACUUM ANALYZE ' || oid::pg_catalog.regclass FROM pg_class
WHERE relname ~ '^sums_(state|watermarks)$' ORDER BY relname \gexec

-- Nor does a reader's code run as the owner: not by its path, and not by a temporary table.
SET ROLE regress_author;
CREATE TABLE rates AS SELECT 2 AS rate;
CREATE FUNCTION rate() RETURNS integer STABLE LANGUAGE plpgsql
    AS $$ BEGIN RETURN (SELECT abs(rate) FROM rates); END $$;
SELECT windowing.create_stream('priced',
    'SELECT tumble(ts, 1000), sum(v * rate()) FROM ev GROUP BY 1', every => NULL);
GRANT SELECT ON priced_live TO regress_guest;
SET ROLE regress_guest;
CREATE TEMP TABLE rates AS SELECT 0 AS rate;
CREATE TABLE other.rates AS SELECT 0 AS rate;
GRANT SELECT ON pg_temp.rates, other.rates TO PUBLIC;
CREATE FUNCTION other.abs(integer) RETURNS integer RETURN 0;
SET search_path = other, pg_catalog;
SELECT sum FROM own.priced_live;
SET search_path = own, public;

-- The owner's code cannot go back to the role of the session, nor leave a setting behind in it.
SET ROLE regress_author;
CREATE OR REPLACE FUNCTION rate() RETURNS integer STABLE LANGUAGE plpgsql
    AS $$ BEGIN PERFORM set_config('role', 'none', false); RETURN 2; END $$;
RESET ROLE;
SELECT windowing.advance('priced');
CREATE OR REPLACE FUNCTION rate() RETURNS integer STABLE LANGUAGE plpgsql
    AS $$ BEGIN PERFORM set_config('search_path', 'other', false); RETURN 2; END $$;
SELECT rows_read FROM windowing.advance('priced');
SHOW search_path;

-- What the extension keeps for a stream is closed to its owner too.
SET ROLE regress_author;
SELECT count(*) FILTER (WHERE relname LIKE 'sums%'), string_agg(relname, ', ' ORDER BY relname)
    FILTER (WHERE has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER'))
FROM pg_class WHERE relnamespace::regnamespace::text = 'windowing' AND relkind IN ('r', 'v', 'S');
DROP TABLE windowing.sums_state;
CREATE TABLE windowing.planted ();

SELECT windowing.drop_stream('busy');
SELECT windowing.drop_stream('sums', cascade => true);
RESET ROLE;
SELECT mine('this');
DROP OWNED BY regress_author, regress_guest CASCADE;
DROP ROLE regress_author, regress_guest;
