-- What is checked of a stream's source, and of the objects that its query uses.
\set SHOW_CONTEXT never
\pset format unaligned
SET client_min_messages = warning;
CREATE SCHEMA sources;
SET search_path = sources, public;
CREATE TABLE events (id integer PRIMARY KEY DEFERRABLE, ts integer, shop text);

-- Gives the error, without the number of this session's temporary schema.
CREATE FUNCTION try(query text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.create_stream('tried', query, every => NULL);
    PERFORM windowing.drop_stream('tried');
    RETURN 'accepted';
EXCEPTION WHEN feature_not_supported OR wrong_object_type THEN
    RETURN regexp_replace(SQLERRM, 'pg_temp_\d+', 'pg_temp', 'g');
END $$;

-- Nothing temporary, however indirectly it is used.
CREATE FUNCTION pg_temp.twice(integer) RETURNS integer IMMUTABLE RETURN 2 * $1;
CREATE FUNCTION calls_twice(integer) RETURNS integer IMMUTABLE RETURN pg_temp.twice($1);
CREATE DOMAIN pg_temp.small AS integer;
CREATE OPERATOR pg_temp.+ (FUNCTION = int4pl, LEFTARG = integer, RIGHTARG = integer);
CREATE AGGREGATE pg_temp.total(integer) (SFUNC = int4pl, STYPE = integer);
CREATE COLLATION pg_temp.plain FROM "C";
CREATE VIEW doubled AS SELECT pg_temp.twice(1) AS two;
SELECT try(format('SELECT tumble(ts, 10), %s FROM events GROUP BY 1', item))
FROM unnest(ARRAY['sum(id)', 'sum(pg_temp.twice(id))', 'sum(calls_twice(id))',
    'max(id::pg_temp.small)', 'sum(id OPERATOR(pg_temp.+) 1)', 'pg_temp.total(id)',
    'min(shop COLLATE pg_temp.plain)', '(SELECT two FROM doubled)']) AS item;

-- A temporary column is no obstacle unless the stream captures it.
ALTER TABLE events ADD spare pg_temp.small;
SELECT try('SELECT tumble(ts, 10), count(id) FROM events GROUP BY 1');
SELECT try('SELECT tumble(ts, 10), count(spare) FROM events GROUP BY 1');
ALTER TABLE events DROP spare;

-- TimescaleDB lists its hypertables like this. test/t/072_timescaledb.pl has real ones.
CREATE TABLE hyper (ts integer);
CREATE TABLE piece (CHECK (ts >= 0 AND ts < 15)) INHERITS (hyper);
CREATE TABLE next_piece (CHECK (ts >= 15 AND ts < 30)) INHERITS (hyper);
CREATE SCHEMA _timescaledb_catalog;
CREATE TABLE _timescaledb_catalog.hypertable (id integer, schema_name name, table_name name);
INSERT INTO _timescaledb_catalog.hypertable VALUES (1, 'sources', 'hyper'), (2, 'other', 'events');
SELECT try(format('SELECT tumble(ts, 10), count(*) FROM %s GROUP BY 1', item))
FROM unnest(ARRAY['ONLY hyper', 'piece', 'events', 'events, (SELECT FROM hyper) h']) AS item;

-- Its chunks are followed, and to drop one is a purge of its times.
INSERT INTO piece VALUES (1), (12);
SELECT windowing.create_stream('chunked', 'SELECT tumble(ts, 10), min(ts) FROM hyper GROUP BY 1',
    every => NULL);
SELECT rows_read FROM windowing.advance('chunked');
INSERT INTO next_piece VALUES (16), (25);
SELECT rows_read FROM windowing.advance('chunked');
DROP TABLE piece;
UPDATE next_piece SET ts = ts + 1;
SELECT rows_read FROM windowing.advance('chunked');
SELECT * FROM chunked_live ORDER BY 1;
SELECT ts, late_reason FROM chunked_late;
SELECT windowing.drop_stream('chunked');
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'next_piece'::regclass;
DROP SCHEMA _timescaledb_catalog CASCADE;

-- The result has the base type of a domain that could refuse its values. The late table has the
-- primary key, though it is deferrable.
CREATE DOMAIN required AS varchar(9) NOT NULL;
CREATE DOMAIN label AS text;
CREATE TABLE shops (shop text, region required, sign label);
INSERT INTO shops VALUES ('a', 'north', 'A');
INSERT INTO events VALUES (1, 1, 'a'), (2, 2, 'unknown'), (3, 11, 'unknown');
\set head 'SELECT tumble(ts, 10), region, sign, count(*)'
\set tail ' FROM events LEFT JOIN shops USING (shop) GROUP BY 1, 2, 3'
SELECT windowing.create_stream('visits', :'head' || :'tail', changelog => true, every => NULL);
SELECT rows_read FROM windowing.advance('visits');
SELECT attrelid::regclass, attname, format_type(atttypid, atttypmod) FROM pg_attribute
WHERE attrelid::regclass::text IN ('visits', 'visits_live', 'visits_changes', 'visits_late')
  AND attname IN ('id', 'region', 'sign')
ORDER BY attrelid::regclass::text, attname;
SELECT * FROM visits_live ORDER BY 1, 2;

-- A later change of the constraints leaves the columns as they are.
ALTER DOMAIN required DROP NOT NULL;
ALTER DOMAIN label ADD CHECK (VALUE <> '');
SELECT windowing.alter_stream('visits', query => :'head' || ', max(id)' || :'tail');
SELECT * FROM visits_live WHERE NOT is_final;
SELECT * FROM windowing.verify('visits', 10);

-- A stream's own storage is written without triggers.
SELECT try('SELECT tumble(arrival, 10), count(*) FROM windowing.visits_inbox GROUP BY 1');

DROP SCHEMA sources CASCADE;
