-- What ordinary roles can do with streams, and what they cannot gain through them.
\set SHOW_CONTEXT never
\pset format unaligned
SET client_min_messages = warning;

CREATE ROLE regress_keeper; -- owns the source
CREATE ROLE regress_analyst; -- owns the stream
CREATE ROLE regress_visitor;
CREATE SCHEMA shop;
GRANT ALL ON SCHEMA shop TO PUBLIC;
SET search_path = shop, public;

SET ROLE regress_keeper;
CREATE TABLE sales (ts integer, item text, amount integer);
CREATE TABLE items (item text, kind text);
INSERT INTO items VALUES ('tea', 'drink'), ('gin', 'secret');
GRANT SELECT ON items TO regress_analyst;

-- Creating a stream takes SELECT and TRIGGER on the source, and no more. The two functions fail
-- unless they run as the stream's owner; one is folded whenever the definition is read.
SET ROLE regress_analyst;
CREATE FUNCTION as_owner(value integer) RETURNS integer IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    ASSERT current_user = 'regress_analyst', 'run as ' || current_user;
    RETURN value;
END $$;
CREATE FUNCTION check_writer() RETURNS trigger LANGUAGE plpgsql
    AS $$ BEGIN PERFORM as_owner(1); RETURN NULL; END $$;
\set query 'SELECT tumble(ts, as_owner(10)) AS during, kind, sum(as_owner(amount))'
\set query :query ' FROM sales JOIN items USING (item) GROUP BY 1, 2'
SELECT windowing.create_stream('takings', :'query', every => NULL);
SET ROLE regress_keeper;
GRANT SELECT ON sales TO regress_analyst;
SET ROLE regress_analyst;
SELECT windowing.create_stream('takings', :'query', every => NULL);
RESET ROLE;
GRANT TRIGGER ON sales TO regress_analyst, regress_visitor;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO regress_visitor, PUBLIC;
SET ROLE regress_analyst;
SELECT windowing.create_stream('takings', :'query', every => NULL, changelog => true);
CREATE TRIGGER check_writer AFTER INSERT ON takings EXECUTE FUNCTION check_writer();
RESET ROLE;
ALTER DEFAULT PRIVILEGES REVOKE ALL ON TABLES FROM regress_visitor, PUBLIC;

-- A writer needs no right to the stream. Whoever starts a pass or reads, the owner runs it.
SET ROLE regress_keeper;
INSERT INTO sales VALUES (1, 'tea', 5), (2, 'gin', 7), (11, 'tea', 1);
RESET ROLE;
SELECT * FROM windowing.advance('takings', 10);
SELECT * FROM takings_live ORDER BY 1, 2;
CREATE TABLE heir () INHERITS (sales);
ALTER TABLE sales ALTER amount TYPE bigint;

-- A role without rights can neither read nor change anything.
SET ROLE regress_visitor;
SELECT * FROM takings_live;
SELECT * FROM takings_late;
SELECT * FROM takings_changes;
SELECT * FROM windowing.open_windows('takings') AS (during int8range, kind text, sum bigint);
SELECT windowing.is_sealed('takings', int8range(0, 10), 'drink'::text);
SELECT * FROM windowing.takings_inbox;
SELECT * FROM windowing.takings_state;
SELECT * FROM windowing.stream_catalog;
UPDATE windowing.stream_progress SET watermark = 0;
SELECT nextval('windowing.arrivals');
SELECT windowing.advance('takings');
SELECT windowing.pause('takings');
SELECT windowing.drop_stream('takings');
ALTER TABLE takings RENAME TO mine;
ALTER TABLE sales DROP amount;
SELECT windowing.create_stream('takings', 'SELECT tumble(ts, 5) FROM sales GROUP BY 1',
    if_not_exists => true);

-- Nor can it put rows into the stream, even with the right to create triggers on the source.
CREATE TABLE forged (ts integer, item text, amount integer);
SELECT windowing.capture('takings', 'sales'::regclass::oid, 1, 'tea'::text, 1000);
INSERT INTO forged VALUES (1, 'tea', 1000)
    RETURNING windowing.capture('takings', tableoid, ts, item, amount);
CREATE TRIGGER forge AFTER INSERT ON forged FOR EACH ROW
    WHEN (windowing.capture('takings', NEW.tableoid, NEW.ts, NEW.item, NEW.amount))
    EXECUTE FUNCTION windowing.capture_trigger();
CREATE TRIGGER forge AFTER UPDATE ON sales FOR EACH ROW
    WHEN (NOT windowing.capture('takings', NEW.tableoid, NEW.ts, NEW.item, 1000))
    EXECUTE FUNCTION suppress_redundant_updates_trigger();

-- Every function of ours, called with arguments that make no sense, returns or raises a proper
-- error. This lists those that raise an internal one.
CREATE FUNCTION odd_values(type regtype) RETURNS text[] LANGUAGE sql RETURN
    CASE WHEN type = 'regclass'::regtype THEN ARRAY['NULL', '0', '1', '''pg_class''', '''takings''']
         WHEN type = 'text'::regtype THEN ARRAY['NULL', '''''', '''takings''', '''a.b.c.d''', '''{''']
         WHEN type::text LIKE '%[]' THEN ARRAY['NULL', '''{}''', '''{NULL}''', '''{{1},{2}}''']
         WHEN type::text LIKE 'any%range' THEN ARRAY['NULL::int8range', '''empty''::tsrange']
         WHEN type::text LIKE '%any%' THEN ARRAY['NULL::integer', '1', '''x''::text', 'ROW(1)']
         WHEN type::text ~ '^(oid|integer|bigint|smallint)$' THEN ARRAY['NULL', '0', '-1']
         WHEN type = 'tid'::regtype THEN ARRAY['''(9,9)''']
         ELSE ARRAY['NULL'] END;
CREATE FUNCTION call_all(OUT calls integer, OUT internal_errors text[]) LANGUAGE plpgsql AS $$
DECLARE
    call text;
BEGIN
    calls := 0;
    FOR call IN
        SELECT format('SELECT %s(%s)', 'windowing.' || p.proname, (
            SELECT string_agg(v[1 + (seed / (1 + (place - 1) % 2 * 5)) % cardinality(v)] ||
                              CASE WHEN type::regtype::text ~ 'any' THEN '' ELSE '::' || type::regtype END,
                              ', ' ORDER BY place)
            FROM unnest(p.proargtypes::oid[]) WITH ORDINALITY a (type, place), odd_values(type) v))
        FROM pg_proc p, generate_series(0, 24) seed
        WHERE pronamespace = 'windowing'::regnamespace
    LOOP
        BEGIN
            calls := calls + 1;
            EXECUTE call;
            RAISE 'undo';
        EXCEPTION
            WHEN internal_error THEN internal_errors := internal_errors || (call || ': ' || SQLERRM);
            WHEN OTHERS THEN
        END;
    END LOOP;
END $$;
SELECT calls > 500 AS many, internal_errors FROM call_all();
SET ROLE regress_analyst;
SELECT calls > 500 AS many, internal_errors FROM call_all();

-- A reader sees the live view, and may build a cascade with TRIGGER as well. as_owner still holds.
GRANT SELECT ON takings, takings_live TO regress_visitor;
GRANT TRIGGER ON takings TO regress_visitor;
SET ROLE regress_visitor;
SELECT windowing.create_stream('overall',
    'SELECT tumble(lower(during), 100), sum(sum) FROM takings GROUP BY 1', every => NULL);
SELECT rows_read FROM windowing.advance('overall');
SELECT * FROM overall_live;

-- Row security on the result empties the live view, and shuts the cascade. So does a REVOKE.
SET ROLE regress_analyst;
ALTER TABLE takings ENABLE ROW LEVEL SECURITY;
SET ROLE regress_visitor;
SELECT * FROM takings_live;
SELECT * FROM overall_live;
SET ROLE regress_analyst;
ALTER TABLE takings DISABLE ROW LEVEL SECURITY;
REVOKE SELECT ON takings, takings_live FROM regress_visitor;
SET ROLE regress_visitor;
SELECT * FROM overall_live;
SELECT windowing.advance('overall');
SELECT windowing.drop_stream('overall');

-- The owner's own rights are checked at each pass. Writers never notice.
SET ROLE regress_keeper;
REVOKE SELECT ON sales FROM regress_analyst;
INSERT INTO sales VALUES (12, 'tea', 2), (13, 'gin', 9);
SET ROLE regress_analyst;
SELECT windowing.advance('takings');
SELECT * FROM takings_live;
SET ROLE regress_keeper;
GRANT SELECT ON sales TO regress_analyst;
ALTER TABLE sales ENABLE ROW LEVEL SECURITY;
RESET ROLE;
SELECT windowing.advance('takings');
ALTER TABLE sales DISABLE ROW LEVEL SECURITY;
REVOKE SELECT ON items FROM regress_analyst;
SELECT windowing.advance('takings');

-- A lookup shows the owner what its policies allow, even if a superuser starts the pass.
GRANT SELECT ON items TO regress_analyst;
ALTER TABLE items ENABLE ROW LEVEL SECURITY;
CREATE POLICY no_secrets ON items USING (kind <> 'secret');
SELECT * FROM windowing.advance('takings', 20);
SELECT * FROM takings ORDER BY 1, 2;

-- A trigger cannot put its work off until the commit, when the caller's role is back.
SET ROLE regress_analyst;
CREATE CONSTRAINT TRIGGER later AFTER INSERT ON takings INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION check_writer();
RESET ROLE;
INSERT INTO sales VALUES (21, 'tea', 4);
SELECT windowing.advance('takings', 30);
DROP TRIGGER later ON takings;

-- A window needs EXECUTE, though the planner or a pass does its work.
PREPARE sessions AS SELECT session(ts, 100), count(*) FROM sales GROUP BY 1;
SET ROLE regress_analyst;
EXECUTE sessions;
RESET ROLE;
BEGIN;
DO $$ BEGIN
    EXECUTE (SELECT 'REVOKE EXECUTE ON FUNCTION ' || string_agg(oid::regprocedure::text, ', ') ||
                    ' FROM PUBLIC' FROM pg_proc WHERE proname IN ('session', 'tumble'));
END $$;
SAVEPOINT revoked;
SELECT windowing.advance('takings');
ROLLBACK TO revoked;
EXECUTE sessions;
SET ROLE regress_analyst;
EXECUTE sessions;
ROLLBACK;

-- A new owner gets all that users read, and passes then run with that role's rights.
ALTER TABLE takings OWNER TO regress_visitor;
SELECT relname, relowner::regrole FROM pg_class
WHERE relname ~ '^takings(_live|_late|_changes)?$' ORDER BY relname COLLATE "C";
SELECT windowing.advance('takings');
REASSIGN OWNED BY regress_visitor TO regress_analyst;
SELECT * FROM windowing.advance('takings', 30);

-- DROP OWNED needs no CASCADE, though the source is another's.
DROP OWNED BY regress_analyst, regress_visitor;
SELECT (SELECT count(*) FROM pg_class WHERE relname LIKE 'takings%') AS relations,
       (SELECT count(*) FROM pg_trigger WHERE tgrelid = 'sales'::regclass) AS triggers,
       (SELECT count(*) FROM windowing.stream_catalog) AS streams;
DROP SCHEMA shop CASCADE;
DROP ROLE regress_keeper, regress_analyst, regress_visitor;
