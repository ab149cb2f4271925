-- repair(key => ...) computes some keys again, and touches no other.
SET client_min_messages = warning;
CREATE SCHEMA repair_key;
SET search_path = repair_key, public;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';

CREATE TABLE usage (ts integer, customer integer, "Plan" varchar(4), tags text[], began timestamptz,
    cents integer);
INSERT INTO usage VALUES
    (1, 7, 'free', '{a}', '2024-01-01 00:00Z', 1), (1, 7, '12', '{a,b}', '2024-01-01 05:00Z', 1),
    (1, 8, 'free', '{}', NULL, 1), (1, NULL, 'free', NULL, NULL, 1);
SELECT windowing.create_stream('bills', $$
    SELECT tumble(ts, 10) AS during, customer, "Plan", tags, began, sum(cents) AS cents
    FROM usage GROUP BY 1, 2, 3, 4, 5 $$, every => NULL);
SELECT FROM windowing.advance('bills', 10);

-- The keys that a repair restores, after all rows of the result were spoiled.
CREATE FUNCTION repaired(key jsonb) RETURNS SETOF text LANGUAGE sql AS $$
    UPDATE bills SET cents = 0;
    SELECT windowing.repair('bills', key => key);
    SELECT format('%s/%s', customer, "Plan") FROM bills WHERE cents = 1 ORDER BY customer, "Plan";
$$;
SELECT key, ARRAY(SELECT repaired(key)) FROM unnest(ARRAY[
    '{"customer": 7}', '{"customer": "8"}', '{"CUSTOMER": null}', '{"customer": 7, "Plan": "free"}',
    '{"Plan": 12}', '{"Plan": "free of charge"}', '{"tags": ["a", "b"]}', '{"tags": "{a}"}', '{}',
    NULL]::jsonb[]) AS key;

-- A time is read in the caller's zone.
SET TimeZone = 'America/New_York';
SELECT repaired('{"began": "2024-01-01"}');

SELECT windowing.repair('bills', key => '7');
SELECT windowing.repair('bills', key => '{"cents": 1}');
SELECT windowing.repair('bills', key => '{"customer": "seven"}');
SELECT windowing.repair('bills', key => '{"customer": 7, "Customer": 8}');

-- A key may be a domain over an enum, which has no operators of its own.
CREATE TYPE colour AS ENUM ('red', 'green');
CREATE DOMAIN paint AS colour;
CREATE TABLE coats (ts int, paint paint, v int);
INSERT INTO coats VALUES (1, 'red', 1), (1, 'green', 2), (100, 'red', 3);
SELECT FROM windowing.create_stream('thickest',
    'SELECT tumble(ts, 10), paint, max(v) FROM coats GROUP BY 1, 2', every => NULL);
SELECT FROM windowing.advance('thickest');
UPDATE coats SET v = 9 WHERE v = 1;
SELECT FROM windowing.advance('thickest');
SELECT * FROM thickest ORDER BY max;
SELECT * FROM windowing.repair('thickest', key => '{"paint": "green"}');

DROP SCHEMA repair_key CASCADE;
