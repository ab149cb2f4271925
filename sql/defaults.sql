-- With default options a stream follows its table, and closes its last window where that can cost no row.
SET client_min_messages = warning;
SET IntervalStyle = 'postgres';
SET DateStyle = 'ISO';
SET TimeZone = 'UTC';
CREATE SCHEMA defaults;
SET search_path = defaults, public;
CREATE TABLE ev (ts timestamptz, n bigint, k text, v int);
CREATE INDEX ON ev (ts);
CREATE VIEW options AS
SELECT stream::text, on_late, idle_timeout, purge_after, max_past, ledger FROM windowing.streams
JOIN pg_class ON oid = stream AND relnamespace = 'defaults'::regnamespace ORDER BY oid;
\set hours 'SELECT tumble(ts, ''1 hour'') AS during, sum(v) FROM ev GROUP BY 1'
\set tens 'SELECT tumble(n, 10) AS during, sum(v) FROM ev GROUP BY 1'

RESET client_min_messages;
SELECT windowing.create_stream('plain', :'hours', every => NULL);
SELECT windowing.create_stream('no_purges', :'hours', purge_after => NULL, every => NULL);
SELECT windowing.create_stream('cascade', 'SELECT tumble(upper(during), ''1 day'') AS day FROM plain GROUP BY 1',
    every => NULL);
SET client_min_messages = warning;
SELECT count(*) FROM (VALUES
    (windowing.create_stream('with_unit', :'tens', time_unit => '1 s', every => NULL)),
    (windowing.create_stream('no_unit', :'tens', every => NULL)),
    (windowing.create_stream('listing', :'hours', on_late => 'side_output', every => NULL)),
    (windowing.create_stream('dropping', :'hours', on_late => 'drop', every => NULL)),
    (windowing.create_stream('queue', :'hours', purge_after => '0', every => NULL)),
    (windowing.create_stream('on_arrival', 'SELECT count_window(2) FROM ev GROUP BY 1', every => NULL)),
    (windowing.create_stream('chose_none', :'hours', idle_timeout => NULL, every => NULL)),
    (windowing.create_stream('chose_one', :'hours', idle_timeout => '1 minute', on_late => 'drop', every => NULL)),
    (windowing.record('recorded', 'ev', 'ts', '{k}', 'v > 1', every => NULL))) AS made;
TABLE options;

-- A late row, an update and a delete each correct a sealed window: 1 + 20 + 100.
INSERT INTO ev (ts, v) VALUES
    ('2024-01-01 10:10', 1), ('2024-01-01 10:20', 2), ('2024-01-01 10:30', 4), ('2024-01-01 11:30', 8);
SELECT * FROM windowing.advance('plain');
INSERT INTO ev (ts, v) VALUES ('2024-01-01 10:40', 100);
UPDATE ev SET v = 20 WHERE v = 2;
DELETE FROM ev WHERE v = 4;
SELECT rows_late FROM windowing.advance('plain');
SELECT lower(during), sum FROM plain;

-- An idle_timeout that no one chose follows the other options. One that was chosen stays.
CREATE FUNCTION altered(name text, changes text) RETURNS interval LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT windowing.alter_stream(%L, %s)', name, changes);
    RETURN (SELECT idle_timeout FROM windowing.streams WHERE stream = name::regclass);
END $$;
SELECT name, changes, altered(name, changes) AS idle_timeout FROM (VALUES
    ('plain', $$on_late => 'side_output'$$),
    ('plain', $$on_late => 'apply'$$),
    ('plain', $$purge_after => '0'$$),
    ('plain', $$purge_after => '1 day'$$),
    ('plain', $$idle_timeout => '1 hour'$$),
    ('plain', $$on_late => 'drop'$$),
    ('listing', $$disable => '{idle_timeout}'$$),
    ('listing', $$on_late => 'apply'$$),
    ('chose_none', $$on_late => 'apply'$$),
    ('chose_one', $$on_late => 'side_output'$$),
    ('cascade', $$on_late => 'apply'$$),
    ('recorded', $$on_late => 'apply'$$)) AS calls (name, changes);

DROP SCHEMA defaults CASCADE;
