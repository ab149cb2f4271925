-- Streams, recordings and roll-ups in a migration: all of it commits, or none.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE SCHEMA migrations;
SET search_path = migrations, public;

CREATE TABLE probes (ts integer, link text, site text, up boolean);
INSERT INTO probes VALUES (1, 'fibre', 'oslo', false);
CREATE VIEW traces AS
SELECT (SELECT count(*) FROM pg_class WHERE relname ~ '^(link|site)_(probes|down)') +
       (SELECT count(*) FROM pg_proc WHERE proname ~ '^(link|site)_down') +
       (SELECT count(*) FROM pg_trigger WHERE tgrelid = 'probes'::regclass) +
       (SELECT count(*) FROM windowing.stream_catalog WHERE source = 'probes'::regclass) +
       (SELECT count(*) FROM windowing.stream_progress
        WHERE result NOT IN (SELECT result FROM windowing.stream_catalog)) AS traces;

-- It creates all three, writes, and runs passes, one of which leaves a row waiting.
CREATE PROCEDURE migrate() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.create_stream('link_probes',
        'SELECT tumble(ts, 10) AS during, count(*) FROM probes GROUP BY 1',
        every => NULL, changelog => true);
    PERFORM windowing.record('link_down', 'probes', 'ts', '{link}', 'NOT up', parents => '{site}',
        every => NULL);
    PERFORM windowing.create_rollup('site_down', 'link_down', '{site}');
    INSERT INTO probes VALUES (5, 'fibre', 'oslo', true);
    PERFORM windowing.advance('link_probes');
    INSERT INTO probes VALUES (12, 'fibre', 'oslo', false);
    PERFORM windowing.advance('link_down');
END $$;

BEGIN;
CALL migrate();
SELECT site, during FROM site_down ORDER BY during;
ROLLBACK;
TABLE traces;

-- The transaction may go on, and write to the source, after the part that made them is undone.
BEGIN;
SAVEPOINT attempt;
CALL migrate();
ROLLBACK TO attempt;
INSERT INTO probes VALUES (2, 'fibre', 'oslo', false);
COMMIT;
TABLE traces;

-- A second attempt under the same names counts each row once: 1, 2 and 5, then 12.
BEGIN;
SAVEPOINT attempt;
CALL migrate();
ROLLBACK TO attempt;
CALL migrate();
COMMIT;
SELECT during, count FROM link_probes_live ORDER BY during;
SELECT site, during FROM site_down ORDER BY during;

-- A drop that is undone loses no row, not even one that was only in the transaction's memory.
BEGIN;
INSERT INTO probes VALUES (14, 'fibre', 'oslo', true);
SAVEPOINT attempt;
SELECT windowing.drop_stream('link_probes'), windowing.drop_stream('link_down', cascade => true);
TABLE traces;
INSERT INTO probes VALUES (15, 'fibre', 'oslo', false);
ROLLBACK TO attempt;
INSERT INTO probes VALUES (17, 'fibre', 'oslo', false);
COMMIT;
SELECT rows_read FROM windowing.advance('link_down');
SELECT during, count FROM link_probes_live ORDER BY during;
SELECT site, during FROM site_down ORDER BY during;

-- What a recording reads can be neither dropped nor narrowed, and its source may move.
\set VERBOSITY terse
ALTER TABLE probes DROP up;
ALTER TABLE probes ALTER site TYPE varchar(2);
CREATE SCHEMA migrations_1;
ALTER TABLE probes SET SCHEMA migrations_1;
ALTER SCHEMA migrations_1 RENAME TO migrations_2;
INSERT INTO migrations_2.probes VALUES (18, 'fibre', 'oslo', true);
SELECT rows_read FROM windowing.advance('link_down');
SELECT during FROM site_down(int8range(16, 99));
ALTER TABLE migrations_2.probes SET SCHEMA migrations;
DROP SCHEMA migrations_2;

-- Dropping and creating again in one transaction, with a row on its way to the old streams.
BEGIN;
TRUNCATE probes;
INSERT INTO probes VALUES (3, 'fibre', 'oslo', false);
SELECT windowing.drop_stream('link_probes'), windowing.drop_stream('link_down', cascade => true);
CALL migrate();
COMMIT;
SELECT during, count FROM link_probes_live ORDER BY during;
SELECT site, during FROM site_down ORDER BY during;

SELECT windowing.drop_stream('link_probes'), windowing.drop_stream('link_down', cascade => true);
TABLE traces;

-- The options that name a column follow it, whatever quotes its names need.
CREATE TABLE calls ("Made At" integer, "From" text);
SELECT windowing.create_stream('busy', $$ SELECT count(*) FROM calls c GROUP BY slidingwindow('ss', 10) $$,
    time_column => 'c."Made At"', watermark_by => ARRAY['"From"'], every => NULL);
ALTER TABLE calls RENAME "Made At" TO "madeAt";
ALTER TABLE calls RENAME "From" TO "sentBy";
SELECT time_column, watermark_by FROM windowing.streams WHERE stream = 'busy'::regclass;
SELECT windowing.alter_stream('busy', query => $$
    SELECT count(*), max("sentBy") FROM calls c GROUP BY slidingwindow('ss', 10) $$);
INSERT INTO calls VALUES (20, 'ann'), (25, 'bob');
SELECT during, count, max FROM busy_live ORDER BY during;
SELECT windowing.drop_stream('busy');
DROP SCHEMA migrations CASCADE;
