-- A stored value reads back the same after its type is altered or restored, or gives an error.
CREATE SCHEMA stored_values;
SET search_path = stored_values, public;

-- pack() and unpack() expose the serialised state of first_by, which holds one value of any type.
-- SQL cannot handle the type "internal", so the state passes between the last two as a bigint.
CREATE AGGREGATE packed(anycompatible, anyelement) (
    SFUNC = windowing.first_by_step, STYPE = internal, FINALFUNC = windowing.pick_serialize);
CREATE FUNCTION pack(anyelement) RETURNS bytea LANGUAGE plpgsql AS
    'BEGIN RETURN (SELECT packed($1, true)); END';
CREATE FUNCTION state_of(bytea) RETURNS bigint
    AS '$libdir/windowing', 'windowing_pick_deserialize' LANGUAGE C STRICT;
CREATE FUNCTION value_of(bigint, anyelement) RETURNS anyelement
    AS '$libdir/windowing', 'windowing_pick_final' LANGUAGE C;
CREATE FUNCTION unpack(bytea, anyelement) RETURNS anyelement LANGUAGE sql AS
    'SELECT value_of(state_of($1), $2)';

-- Making the objects again gives them new OIDs, as a restore does.
CREATE PROCEDURE make_objects() LANGUAGE plpgsql
SET client_min_messages = warning SET search_path = stored_objects AS $$
BEGIN
    DROP SCHEMA IF EXISTS stored_objects CASCADE;
    CREATE SCHEMA stored_objects;
    CREATE TYPE mood AS ENUM ('sad', 'calm', 'glad');
    CREATE TYPE moods AS RANGE (subtype = mood, multirange_type_name = mood_set);
    CREATE DOMAIN short AS text CHECK (length(VALUE) < 5);
    CREATE TYPE entry AS (mood mood, notes short[]);
    CREATE COLLATION bytewise FROM "C";
    CREATE TABLE diary (day int, entry entry);
    CREATE FUNCTION same(mood, mood) RETURNS boolean LANGUAGE sql AS 'SELECT true';
    CREATE OPERATOR === (function = same, leftarg = mood, rightarg = mood);
    CREATE TEXT SEARCH CONFIGURATION plain (COPY = pg_catalog.simple);
    CREATE TEXT SEARCH DICTIONARY bare (TEMPLATE = simple);
    CREATE TYPE code;
    CREATE FUNCTION code_in(cstring) RETURNS code LANGUAGE internal IMMUTABLE STRICT
        AS 'int4in';
    CREATE FUNCTION code_out(code) RETURNS cstring LANGUAGE internal IMMUTABLE STRICT
        AS 'int4out';
    CREATE TYPE code (input = code_in, output = code_out, like = int4);
    DROP ROLE IF EXISTS regress_stored_reader;
    CREATE ROLE regress_stored_reader;
END $$;
CALL make_objects();
SET search_path = stored_values, stored_objects, public;

CREATE TABLE samples (expression text, bytes bytea);
INSERT INTO samples VALUES
    ($$true$$), ($$'x'::"char"$$), ($$(-2)::int2$$), ($$-70000$$), ($$-5000000000$$),
    ($$1.5::float4$$), ($$1.50$$), ($$''::text$$), ($$repeat('long', 50000)$$), ($$'n'::name$$),
    ($$interval '1 day'$$), ($$'{"a": [1]}'::jsonb$$), ($$NULL::text$$), ($$'1 2'::int2vector$$),
    ($$'{{1,2},{3,NULL}}'::int[]$$), ($$'{[1,3),[5,)}'::int4multirange$$),
    ($$'-7'::code$$), ($$'{1,2}'::code[]$$), ($$'glad'::mood$$), ($$'abc'::short$$),
    ($$'[-1:0][2:3]={{sad,NULL},{glad,calm}}'::mood[]$$), ($$'{}'::mood[]$$),
    ($$'(sad,glad]'::moods$$), ($$'empty'::moods$$), ($$'{(,sad],[glad,)}'::mood_set$$),
    ($$'{}'::mood_set$$), ($$(1, ('calm', '{a,b}'))::diary$$), ($$ARRAY[(NULL, NULL)::entry, NULL]$$),
    ($$ROW()$$), ($$(1, 'literal', NULL)$$), ($$('a' COLLATE bytewise, 1.5::numeric(4, 2))$$),
    ($$(1, ('sad'::mood, ('{glad}'::mood[], ('calm', '{}')::entry)))$$),
    ($$ARRAY[(1, 'sad'::mood), ROW('other'::text)]$$),
    ($$ARRAY[ROW(1), record_in('(sad,{a})', 'entry'::regtype, -1)]$$),
    ($$'diary'::regclass$$), ($$'{mood,mood[],int}'::regtype[]$$), ($$0::regclass$$),
    ($$4000000000::regclass$$), ($$'same'::regproc$$), ($$'same(mood,mood)'::regprocedure$$),
    ($$'===(mood,mood)'::regoperator$$), ($$'-(NONE,int)'::regoperator$$),
    ($$'plain'::regconfig$$), ($$'bare'::regdictionary$$), ($$'bytewise'::regcollation$$),
    ($$'stored_objects'::regnamespace$$), ($$'regress_stored_reader'::regrole$$),
    ($$'{regress_stored_reader=r*w/regress_stored_reader,=r/regress_stored_reader}'::aclitem[]$$);

CREATE FUNCTION pack_expression(expression text, OUT bytes bytea) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT packed(%s, true)', expression) INTO bytes;
END $$;
CREATE FUNCTION reads_back(sample samples, OUT same boolean) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT value_of(state_of($1), %1$s)::text IS NOT DISTINCT FROM (%1$s)::text',
                   sample.expression) INTO same USING sample.bytes;
END $$;

UPDATE samples SET bytes = pack_expression(expression);
SELECT count(*), array_agg(expression) FILTER (WHERE NOT reads_back(s)) AS wrong FROM samples s;
CALL make_objects();
SELECT count(*), array_agg(expression) FILTER (WHERE NOT reads_back(s)) AS wrong FROM samples s;

-- A value that is cut short anywhere, or has a byte too many, is refused.
CREATE FUNCTION is_refused(bytes bytea) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    RETURN state_of(bytes) IS NULL;
EXCEPTION WHEN data_corrupted OR datatype_mismatch THEN
    RETURN true;
END $$;
SELECT bool_and(is_refused(substr(bytes, 1, n))) AS short, bool_and(is_refused(bytes || '\x00')) AS long
FROM samples, generate_series(0, least(length(bytes) - 1, 400)) n;

-- So is a value of another type.
SELECT unpack(pack(1::bigint), NULL::float8);

-- An enum's label and the type itself may be renamed. Another type that takes the name is not taken
-- for it, unless it is gone. A label that is gone is an error.
SELECT pack('sad'::mood) AS sad, pack('x'::short) AS x \gset
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
ALTER TYPE mood RENAME TO feeling;
SELECT unpack(:'sad', NULL::feeling);
CREATE TYPE stored_objects.mood AS ENUM ('other');
SELECT unpack(:'sad', NULL::mood);
SET client_min_messages = warning;
DROP TYPE feeling CASCADE;
SELECT unpack(:'sad', NULL::mood);
DROP TYPE mood;
SELECT unpack(:'sad', NULL::text);

-- A domain's checks are not run again.
ALTER DOMAIN short ADD CHECK (VALUE <> 'x') NOT VALID;
SELECT value_of(state_of(:'x'), NULL::short);

-- A composite type's attributes may be added, dropped and renamed.
CREATE TYPE item AS (a int, b int, c int, d text);
SELECT pack((1, 2, 3, 'four')::item) AS item \gset
ALTER TYPE item DROP ATTRIBUTE b, ADD ATTRIBUTE b int;
ALTER TYPE item RENAME ATTRIBUTE a TO z;
ALTER TYPE item RENAME ATTRIBUTE c TO a;
SELECT to_json(unpack(:'item', NULL::item));
ALTER TYPE item ALTER ATTRIBUTE a TYPE real;
SELECT to_json(unpack(:'item', NULL::item));

-- A restore closes up dropped attributes. Here b was dropped, d renamed, and e added.
DROP TYPE item;
CREATE TYPE item AS (a int, c int, renamed text, e int);
SELECT to_json(unpack(:'item', NULL::item));

-- Here d was dropped and an attribute of another type added.
DROP TYPE item;
CREATE TYPE item AS (a int, b int, c int, e date);
SELECT to_json(unpack(:'item', NULL::item));

-- Here one of b and c was dropped and the other renamed, and there is no telling which.
DROP TYPE item;
CREATE TYPE item AS (a int, x int, d text);
SELECT to_json(unpack(:'item', NULL::item));

-- The format is stored, so it must not change: tags, lengths, text and NULLs.
SELECT pack('abc'::text) AS text, pack(NULL::date) AS "null", pack(ROW(true)) AS record;

DROP SCHEMA stored_values, stored_objects CASCADE;
DROP ROLE regress_stored_reader;
