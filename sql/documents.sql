-- Of a wide jsonb value, a writer captures only the members that the query reads by constant keys.
CREATE SCHEMA documents;
SET search_path = documents, public;
SET client_min_messages = warning;
SELECT setseed(0.5);

CREATE TABLE ev (id serial, t bigint, j jsonb);
CREATE TABLE rates (k text, rate int);
INSERT INTO rates VALUES ('0', 1), ('1', 2), ('2', 3);
CREATE VIEW through AS SELECT t, j AS doc FROM ev;

CREATE FUNCTION pad() RETURNS text LANGUAGE sql AS $$ SELECT repeat(md5(random()::text), 300) $$;
CREATE FUNCTION document() RETURNS jsonb LANGUAGE sql AS $$
    SELECT CASE (random() * 12)::int
        WHEN 0 THEN NULL
        WHEN 1 THEN jsonb_build_array('k', pad())
        WHEN 2 THEN to_jsonb(pad())
        WHEN 3 THEN jsonb_build_object('k', 1, 'in', jsonb_build_array(4, 5))
        WHEN 4 THEN jsonb_build_object('k', NULL, 'in', jsonb_build_array(6, 7), 'pad', pad())
        WHEN 5 THEN jsonb_build_object('pad', pad())
        ELSE jsonb_build_object('k', (random() * 2)::int, 'it''s', jsonb_build_array(1, '{"a": 2.0}'::jsonb), 'pad', pad(),
                                'in', jsonb_build_object('0', 8, 'v', (random() * 9)::int, 'pad', pad())) END $$;

CREATE TABLE queries (n serial, key text, rest text DEFAULT 'ev');
INSERT INTO queries (key) VALUES
    ($$j ->> 'k'$$), ($$j -> 'in' ->> 'v'$$), ($$j #>> '{in,0}'$$), ($$j['in']['v']$$), ($$j ? 'k'$$),
    ($$j -> 'it''s' -> 1$$), ($$concat(j -> 'in' -> 'v', length(j ->> 'in'))$$), ($$(SELECT j -> 'k')$$),
    ($$j ->> 0$$), ($$length(j #>> '{}')$$), ($$j -> (t % 2)::text$$), ($$concat(j -> 'k', length(j::text))$$),
    ($$concat(j -> 'k', length(ev::text))$$);
INSERT INTO queries (key, rest) VALUES
    ($$doc -> 'k'$$, 'through'), ($$length(doc::text)$$, $$through WHERE doc ? 'k'$$),
    ('rate', $$ev JOIN rates ON k = j ->> 'k' WHERE j #> '{in,v}' > '2'$$),
    ($$length(pairs::text)$$, $$(ev JOIN rates ON k = j ->> 'k') pairs$$),
    ($$j -> 'k'$$, $$(SELECT t, j FROM ev UNION ALL SELECT t + 1, j -> 'in' FROM ev) both_ways$$);
CREATE VIEW streams AS
SELECT n, key, 's' || n AS name,
       format('SELECT tumble(t, 10) AS during, %s AS key, count(*) FROM %s GROUP BY 1, 2', key, rest) AS query
FROM queries;
SELECT count(windowing.create_stream(name, query, every => NULL)) FROM streams;

-- What each stream's triggers keep
SELECT n, key, substring(pg_get_triggerdef(g.oid) FROM '''({.*})''\)$') AS outline
FROM streams JOIN pg_trigger g ON tgrelid = 'ev'::regclass AND tgname ~ ('^' || name || '_inbox\d*$')
ORDER BY 1, 3;

CREATE FUNCTION differs(name text, query text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    result boolean;
BEGIN
    PERFORM windowing.advance(name, 1000);
    EXECUTE format('SELECT NOT EXISTS (%2$s) OR EXISTS ((TABLE %1$s EXCEPT ALL %2$s) UNION ALL (%2$s EXCEPT ALL TABLE %1$s))',
                   name, query) INTO result;
    RETURN result;
END $$;

SELECT count(windowing.advance(name)) FROM streams;
SET windowing.deletes = 'correct';
INSERT INTO ev (t, j) SELECT i, document() FROM generate_series(1, 60) i;
SELECT name FROM streams WHERE differs(name, query);
UPDATE ev SET j = document() WHERE id % 3 = 0;
DELETE FROM ev WHERE id % 7 = 0;
INSERT INTO ev (t, j) SELECT i, document() FROM generate_series(20, 30) i;
SELECT name FROM streams WHERE differs(name, query);
SELECT count(windowing.drop_stream(name)) FROM streams;
TRUNCATE ev;

-- A listed row has all of its document, whether it is from the backfill or the inbox. Either is found again.
INSERT INTO ev (t, j) SELECT i, jsonb_build_object('v', 0, 'w', i, 'pad', pad()) FROM generate_series(1, 2) i;
SELECT windowing.create_stream('sums', $$
    SELECT tumble(t, 10) AS during, sum(6 / (j -> 'v')::int) FROM ev GROUP BY 1 $$, every => NULL);
SELECT rows_read FROM windowing.advance('sums');
INSERT INTO ev (t, j) SELECT i, jsonb_build_object('v', 0, 'w', i, 'pad', pad()) FROM generate_series(3, 5) i;
SELECT rows_read FROM windowing.advance('sums', 1000);
DELETE FROM ev WHERE t IN (2, 3);
SELECT FROM windowing.repair('sums');
SELECT late_id, t, j - 'pad' AS j, j ? 'pad' AS padded FROM sums_late ORDER BY 1;

-- A new query gets the members that it reads, of the listed rows too.
SELECT windowing.alter_stream('sums', query => $$
    SELECT tumble(t, 10) AS during, sum(6 / (j -> 'v')::int), max(j ->> 'w') FROM ev GROUP BY 1 $$);
DELETE FROM ev WHERE t = 4;
INSERT INTO ev (t, j) VALUES (2000, jsonb_build_object('v', 2, 'w', 'new', 'pad', pad()));
SELECT FROM windowing.advance('sums', 3000);
TABLE sums;
SELECT t, j - 'pad' AS j FROM sums_late ORDER BY 1;

SELECT windowing.drop_stream('sums');

-- It is looked for by the primary key, or else by the time. One that has gone, or has a like that is not listed,
-- says what it lacks.
CREATE DOMAIN code AS text NOT NULL;
CREATE TABLE keyed (id code, late_id int, j jsonb, PRIMARY KEY (id, late_id)) PARTITION BY HASH (late_id);
CREATE TABLE keyed_0 PARTITION OF keyed FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE keyed_1 PARTITION OF keyed FOR VALUES WITH (MODULUS 2, REMAINDER 1);
TRUNCATE ev;
CREATE FUNCTION wide(t int, k int, note text) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_build_object('t', t, 'k', k, 'note', note, 'pad', pad()) $$;
INSERT INTO ev (t, j) VALUES (1, wide(1, 1, 'counted'));
SELECT windowing.create_stream('by_key', $$
    SELECT tumble((j ->> 't')::int, 10) AS during, sum(rate) FROM keyed JOIN rates ON k = j ->> 'k' GROUP BY 1 $$,
    every => NULL);
SELECT windowing.create_stream('by_time', $$
    SELECT tumble(t, 10) AS during, sum(6 / (j -> 'k')::int) FROM ev GROUP BY 1 $$,
    on_late => 'side_output', every => NULL);
SELECT FROM windowing.advance('by_key', 100), windowing.advance('by_time', 100) again;
INSERT INTO keyed VALUES ('a', 1, wide(200, 9, 'unmatched')), ('a', 2, wide(200, 9, 'its like')),
                         ('b', 1, wide(NULL, 1, 'no time')), ('c', 1, wide(200, 1, 'counted'));
INSERT INTO ev (t, j) VALUES (1, wide(1, 1, 'like the counted')), (2, wide(2, 1, 'twin')), (2, wide(2, 1, 'other twin')),
                             (NULL, wide(0, 1, 'no time')), (200, wide(200, 0, 'error')), (3, wide(3, 1, 'gone')),
                             (4, '{"k": 1, "note": "narrow"}');
SET windowing.deletes = 'purge';
DELETE FROM ev WHERE t = 3;
SELECT FROM windowing.advance('by_key'), windowing.advance('by_time') again;
SELECT id, source_late_id, late_reason, j ->> 'note' AS note, j IN (SELECT j FROM keyed) AS is_whole
FROM by_key_late ORDER BY 1, 2;
SELECT t, late_reason, j - '{t,pad}'::text[] AS j, j IN (SELECT j FROM ev) AS is_whole FROM by_time_late ORDER BY 1, 3;

-- Those entries go as any other would.
INSERT INTO rates VALUES ('9', 100);
SELECT FROM windowing.advance('by_key');
SELECT FROM windowing.repair('by_time', force => true);
SELECT during, sum, (SELECT array_agg(late_reason) FROM by_key_late) FROM by_key_live;
SELECT t, late_reason FROM by_time_late ORDER BY 1;

-- With several tables, late_detail shows the values. A repair still knows the entry as the same.
SELECT windowing.create_stream('twice', $$
    SELECT tumble(t, 10) AS during, sum(6 / (j -> 'k')::int)
    FROM (SELECT t, j FROM ev WHERE t = 300 UNION ALL SELECT late_id, j FROM keyed WHERE late_id = 300) u GROUP BY 1 $$,
    every => NULL);
SELECT FROM windowing.advance('twice');
INSERT INTO keyed VALUES ('d', 300, wide(300, 0, 'error'));
SELECT FROM windowing.advance('twice');
SELECT late_rows_cleared FROM windowing.repair('twice');
SELECT late_id, late_detail FROM twice_late;
SELECT windowing.drop_stream('twice');

-- A queue's documents are captured whole.
SELECT windowing.alter_stream('by_time', purge_after => '0');
INSERT INTO ev (t, j) VALUES (5, wide(5, 1, 'queued'));
DELETE FROM ev;
SELECT FROM windowing.advance('by_time');
SELECT j ->> 'note' AS note FROM by_time_late WHERE t = 5;

SELECT windowing.drop_stream('by_key'), windowing.drop_stream('by_time');
DROP SCHEMA documents CASCADE;
