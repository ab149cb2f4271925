-- forget erases a key from all that a stream and its cascades keep, and leaves the other keys alone.
SET client_min_messages = warning;
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
CREATE SCHEMA erasing;
SET search_path = erasing, public;
SET windowing.deletes = 'correct';
CREATE TABLE ev (ts int, who text, shop int, v int);

-- The tables, the extension's own too, that have a word as text or among their bytes.
CREATE FUNCTION traces(word text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    one regclass;
    has boolean;
    names text[];
BEGIN
    FOR one IN SELECT oid FROM pg_class WHERE relkind = 'r' AND relname <> 'ev'
               AND relnamespace IN ('erasing'::regnamespace, 'windowing'::regnamespace) ORDER BY relname LOOP
        EXECUTE format('SELECT bool_or(t::text ~* %L) FROM %s AS t',
                       word || '|' || encode(word::bytea, 'hex'), one) INTO has;
        IF has THEN
            names := names || one::text;
        END IF;
    END LOOP;
    RETURN coalesce(array_to_string(names, ' '), 'none');
END $$;
CREATE PROCEDURE pass(VARIADIC streams regclass[]) LANGUAGE sql AS
    $$ SELECT windowing.advance(stream) FROM unnest(streams) AS stream $$;

SELECT windowing.create_stream('s', $$
    SELECT tumble(ts, 10) AS during, who, shop, sum(10 / v) AS total, 1 / (count(*) - 2) AS fails
    FROM ev GROUP BY 1, 2, 3 $$,
    every => NULL, on_late => 'side_output', watermark_by => '{who}', ledger => true, changelog => true);
SELECT windowing.create_stream('by_person', $$
    SELECT tumble(lower(during), 20) AS during, who AS person, sum(total) AS total FROM s GROUP BY 1, 2 $$,
    every => NULL, ledger => true, changelog => true);
SELECT windowing.create_stream('overall', $$
    SELECT tumble(lower(during), 20) AS during, sum(total) AS total FROM by_person GROUP BY 1 $$,
    every => NULL, on_late => 'side_output', ledger => true);

-- Sealed and open windows, one that fails, and rows that are late, fail, have no time or wait.
INSERT INTO ev SELECT t, who, 1, 1 FROM unnest('{1,11,12,21,41}'::int[]) t, unnest('{gwendolyn,bob,NULL}'::text[]) who;
CALL pass('s', 'by_person', 'overall');
INSERT INTO ev SELECT t, who, 1, v FROM (VALUES (2, 1), (42, 0), (NULL, 1)) AS odd (t, v), unnest('{gwendolyn,bob}'::text[]) who;
CALL pass('s', 'by_person', 'overall');
INSERT INTO ev VALUES (55, 'gwendolyn', 2, 1);
DELETE FROM ev WHERE who = 'gwendolyn';
SELECT traces('gwendolyn');
CREATE FUNCTION others() RETURNS text LANGUAGE sql AS $$
    SELECT md5(string_agg(line, '' ORDER BY line)) FROM (
        SELECT t::text FROM s_live t UNION ALL SELECT t::text FROM s_late t UNION ALL
        SELECT t::text FROM s_ledger t UNION ALL SELECT t::text FROM s_changes t UNION ALL
        SELECT t::text FROM by_person_ledger t) AS lines (line)
    WHERE line NOT LIKE '%gwendolyn%' $$;
SELECT others() AS before \gset
SELECT * FROM overall ORDER BY 1;

SELECT windowing.forget('s', '{"who": "gwendolyn"}');
SELECT traces('gwendolyn'), others() = :'before';

-- A cascade that has added the key's rows to others is corrected.
SELECT entry_sign, during, total FROM overall_ledger ORDER BY entry_id;

-- The key starts afresh, with no watermark.
INSERT INTO ev VALUES (3, 'gwendolyn', 1, 1);
SELECT rows_late FROM windowing.advance('s');
SELECT during, total, is_final FROM s_live WHERE who = 'gwendolyn';

-- NULL is a key like any other. The failed window that stays is Bob's.
DELETE FROM ev WHERE who IS NULL;
SELECT windowing.forget('s', '{"who": null}');
SELECT count(*) FROM s_live WHERE who IS NULL;
SELECT late_detail LIKE '%bob%' FROM s_late WHERE who IS NULL;

-- With more keys named, the others' rows and the watermark that they share stay.
INSERT INTO ev VALUES (45, 'bob', 2, 1);
CALL pass('s');
DELETE FROM ev WHERE who = 'bob' AND shop = 1;
SELECT windowing.forget('s', '{"who": "bob", "shop": 1}');
SELECT during, shop FROM s_live WHERE who = 'bob';
INSERT INTO ev VALUES (5, 'bob', 2, 1);
SELECT rows_late FROM windowing.advance('s');
SELECT count(*) FROM by_person WHERE person = 'bob';

-- A trigger must not keep a row.
CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER keep BEFORE DELETE ON s_late FOR EACH ROW EXECUTE FUNCTION keep();
SELECT windowing.forget('s', '{"who": "bob"}');

-- Refusals.
SELECT windowing.forget('s', '{}');
SELECT windowing.forget('s', NULL);
SELECT windowing.forget('s', '{"total": 1}');
CREATE ROLE regress_eraser;
GRANT USAGE ON SCHEMA erasing TO regress_eraser;
GRANT ALL ON s TO regress_eraser;
SET ROLE regress_eraser;
SELECT windowing.forget('s', '{"who": "bob"}');
RESET ROLE;
DROP TABLE overall, by_person, s CASCADE;
TRUNCATE ev;

-- Keys that are computed or looked up, order of arrival, a recording, and a cascade that aggregates the key.
CREATE TABLE owners (shop int, name text);
INSERT INTO owners VALUES (1, 'Gwendolyn'), (2, 'Bob');
SELECT windowing.create_stream(name, query, every => NULL, on_late => 'side_output') FROM (VALUES
    ('computed', 'SELECT session(ts, 5), upper(who) AS name, count(DISTINCT v) FROM ev GROUP BY 1, 2'),
    ('joined', 'SELECT hop(ts, 5, 10) AS during, name, count(*) FROM ev JOIN owners USING (shop) GROUP BY 1, 2'),
    ('names', 'SELECT tumble(lower(during), 10), max(name) FROM joined GROUP BY 1'),
    ('arrived', 'SELECT count_window(2), who, count(*) FROM ev GROUP BY 1, 2')) AS streams (name, query);
SELECT windowing.record('busy', 'ev', 'ts', '{who}', 'v > 1', every => NULL, on_late => 'side_output');
INSERT INTO ev SELECT t, lower(name), shop, t % 3 FROM owners, unnest('{1,20,30,52}'::int[]) t;
CALL pass('computed', 'joined', 'names', 'arrived', 'busy');
INSERT INTO ev SELECT 2, lower(name), shop, 1 FROM owners;
CALL pass('computed', 'joined', 'names', 'arrived', 'busy');
DELETE FROM ev WHERE shop = 1;
SELECT windowing.forget('computed', '{"name": "GWENDOLYN"}');
SELECT windowing.forget('joined', '{"name": "Gwendolyn"}');
SELECT windowing.forget('arrived', '{"who": "gwendolyn"}');
SELECT windowing.forget('busy', '{"who": "gwendolyn"}');
SELECT traces('gwendolyn');
SELECT traces('bob');
SELECT ts, shop FROM joined_late;

DROP SCHEMA erasing CASCADE;
DROP ROLE regress_eraser;
