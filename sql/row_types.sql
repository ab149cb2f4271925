-- A stream's state may hold values of a row type, so the types of its fields must stay.
SET client_min_messages = warning;
CREATE SCHEMA row_types;
SET search_path = row_types, public;
CREATE TABLE ev (ts bigint, k text);
CREATE TABLE parent (k text, z integer);
CREATE TABLE lookup () INHERITS (parent);
CREATE TABLE plain (k text, z integer);
CREATE TYPE part AS (n integer);
CREATE TYPE whole AS (parts part[]);
CREATE DOMAIN checked AS whole;
CREATE FUNCTION wrap(n bigint) RETURNS checked IMMUTABLE LANGUAGE plpgsql
    AS $$ BEGIN RETURN ROW(ARRAY[ROW(n)::part])::whole; END $$;
INSERT INTO lookup VALUES ('a', 1);
INSERT INTO plain VALUES ('a', 1);
SELECT windowing.create_stream('s', $$
    SELECT tumble(ts, 10) AS during, jsonb_agg(lookup) AS rows, jsonb_agg(wrap(ts)) AS wrapped
    FROM ev JOIN lookup USING (k) JOIN plain USING (k) GROUP BY 1
$$, every => NULL);
INSERT INTO ev VALUES (1, 'a');
SELECT rows_read FROM windowing.advance('s');

-- A whole row of a lookup, also by way of its parent, and a type deep within another.
ALTER TABLE parent ALTER z TYPE bigint;
ALTER TYPE part ALTER ATTRIBUTE n TYPE text;

-- A lookup that is read by column may change in the others.
ALTER TABLE plain ALTER z TYPE bigint;

-- Fields may come and go, and a domain may get a constraint that a stored value breaks.
ALTER TABLE parent ADD added integer, DROP z;
ALTER DOMAIN checked ADD CHECK (((VALUE).parts[1]).n > 1);
INSERT INTO ev VALUES (2, 'a'), (100, 'a');
SELECT rows_read FROM windowing.advance('s');
TABLE s;

-- Whole rows that are only read may change, in the source too.
SELECT windowing.drop_stream('s');
SELECT windowing.create_stream('s', $$
    SELECT tumble(ts, 1000) AS during, jsonb_agg(to_jsonb(ev) || to_jsonb(plain) ORDER BY ts) AS rows
    FROM ev JOIN plain USING (k) WHERE ts > 2 GROUP BY 1
$$, every => NULL);
ALTER TABLE ev ALTER k TYPE varchar;
SELECT rows_read FROM windowing.advance('s');
ALTER TABLE plain ALTER z TYPE numeric;
ALTER TABLE ev ALTER k TYPE text;
UPDATE plain SET z = 1.5;
INSERT INTO ev VALUES (101, 'a');
SELECT rows FROM s_live;

DROP SCHEMA row_types CASCADE;
