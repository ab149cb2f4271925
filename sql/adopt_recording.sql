-- A recording that goes on from the spans of a dropped one. watch_property replays such histories too.
SET client_min_messages = error;
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
CREATE SCHEMA heirs;
SET search_path = heirs, public;
CREATE TABLE beats (ts int, k text, zone text, v int);
CREATE PROCEDURE start(options text, key text = '{k}') LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT windowing.record(''down'', ''beats'', ''ts'', %L, ''v = 1'', parents => ''{zone}'',
                        every => NULL, time_unit => ''1 day'', watermark_delay => ''0'', %s)', key, options);
END $$;
CREATE PROCEDURE feed(rows text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'INSERT INTO beats VALUES ' || rows;
    PERFORM windowing.advance('down');
END $$;
CREATE FUNCTION indexes() RETURNS bigint LANGUAGE sql
    AS $$ SELECT count(*) FROM pg_index WHERE indrelid = to_regclass('down_spans') $$;
\set leave 'SELECT FROM windowing.drop_stream(''down'', keep_results => true, cascade => true);'
\set clear 'SELECT FROM windowing.drop_stream(''down'', cascade => true); TRUNCATE beats;'
\set windows 'SELECT k, during FROM down ORDER BY 1, 2;'

-- A change of type that no recording can follow. The source has only the rows from 20 on. Key a is down
-- since 5 with no row from then on, b recovers at 22, and c goes down at 25.
CALL start('ledger => true');
CALL feed($$(1, 'a', 'z', 0), (5, 'a', 'z', 1), (2, 'b', 'z', 1), (8, 'b', 'z', 0), (12, 'b', 'z', 1),
            (22, 'b', 'z', 0), (3, 'c', 'z', 0), (25, 'c', 'z', 1)$$);
SELECT indexes() AS had \gset
ALTER TABLE beats ALTER k TYPE varchar(10);
:leave
DELETE FROM beats WHERE ts < 20;
ALTER TABLE beats ALTER k TYPE varchar(10);
CALL start('since => 20');
CALL start('adopt => true, since => 20');
ALTER TABLE down_spans ALTER k TYPE varchar(10);
ALTER TABLE down_spans_ledger ALTER k TYPE varchar(10);
CALL start('adopt => true');
CALL start('adopt => true, since => 20', key => '{}');
CALL start('adopt => true, since => 20, silent_after => ''3 days'', when_silent => ''active''');

-- While nothing records, c turns out to have been up. The same call again changes nothing.
UPDATE beats SET v = 0 WHERE ts = 25;
CALL start('adopt => true, since => 20, alerts => true');
CALL start('adopt => true, since => 20, alerts => true, if_not_exists => true');
SELECT indexes() = :had;
SELECT FROM windowing.create_rollup('zone_down', 'down', '{zone}', 'active_count = 2');
SELECT FROM windowing.advance('down');
:windows

-- Key a goes on in its old span, and ends it. A row from before since is listed.
CALL feed($$(30, 'a', 'z', 1), (33, 'a', 'z', 0), (15, 'a', 'z', 0), (34, 'b', 'z', 0), (34, 'c', 'z', 0)$$);
:windows
SELECT zone, during FROM zone_down ORDER BY during;
SELECT ts, late_reason FROM down_spans_late;
SELECT event, k, during FROM down_alerts ORDER BY window_id, alert_id;
SELECT count(*) FROM windowing.verify('down');

-- The ledger comes to the spans that have ended, once each.
SELECT k, during, sum(entry_sign) FROM down_spans_ledger GROUP BY 1, 2 HAVING sum(entry_sign) <> 0 ORDER BY 1, 2;
:clear

-- What "retain" has deleted is still unknown to a roll-up. Without that, b alone would be all of z at 2.
CALL start('retain => ''10 days''');
CALL feed($$(1, 'a', 'z', 0), (6, 'a', 'z', 1), (2, 'b', 'z', 1), (30, 'a', 'z', 1), (30, 'b', 'z', 1)$$);
SELECT k, during FROM down_spans ORDER BY 1, 2;
:leave
CALL start('adopt => true, since => 25');
SELECT FROM windowing.create_rollup('zone_down', 'down', '{zone}', 'active_count = total_count');
SELECT FROM windowing.advance('down');
SELECT zone, during FROM zone_down;
:clear

-- With no rows at all from since on, a key counts as heard until then, and falls silent 3 days later.
-- Key b was silent already. A recording that has no use for silence may adopt the spans too.
\set silence 'silent_after => ''3 days'', when_silent => ''active'''
CALL start(:'silence');
CALL feed($$(1, 'a', 'z', 0), (4, 'a', 'z', 0), (7, 'a', 'z', 0), (9, 'a', 'z', 0), (1, 'b', 'z', 0)$$);
SELECT indexes() AS had \gset
:leave
TRUNCATE beats;
CALL start(:'silence' || ', adopt => true, since => 10');
SELECT indexes() = :had;
SELECT FROM windowing.advance('down');
:windows
SELECT FROM windowing.advance('down', 14);
:windows
:leave
CALL start('adopt => true, since => 14');
CALL feed($$(16, 'a', 'z', 0), (40, 'b', 'z', 0)$$);
:windows
:clear

-- A table of current states no longer has the rows at 5 and 8, so only a later since keeps both outages.
CREATE UNIQUE INDEX one_each ON beats (k);
CALL start('adopt => false');
CALL feed($$(1, 'a', 'z', 1)$$);
UPDATE beats SET ts = 5, v = 0;
UPDATE beats SET ts = 8, v = 1;
UPDATE beats SET ts = 12, v = 0;
SELECT FROM windowing.advance('down');
:leave
CALL start('adopt => true, since => 3');
CALL start('adopt => true, since => 8');
CALL start('adopt => true, since => 9');

-- The versions at 12, 15 and 17 are gone before the first pass, and count all the same.
UPDATE beats SET ts = 15, v = 1;
UPDATE beats SET ts = 17, v = 0;
UPDATE beats SET ts = 20, v = 1;
SELECT FROM windowing.advance('down');
:windows
SELECT count(*) FROM windowing.verify('down');
UPDATE beats SET ts = 22, v = 0;
SELECT FROM windowing.advance('down');
:windows
:clear
DROP INDEX one_each;

-- Any other table is refused, and without one there is nothing to adopt.
CREATE TABLE down_spans (k text, during int8range);
CALL start('adopt => true');
DROP TABLE down_spans;
CALL start('adopt => true');
CALL feed($$(1, 'a', 'z', 1)$$);
:windows
:clear

-- A recording of a stream's result reads whole spans again, so since must be no later than each open one.
SELECT FROM windowing.create_stream('tens', 'SELECT tumble(ts, 10) AS w, k, max(v) AS v FROM beats GROUP BY 1, 2',
    every => NULL);
\set upon 'SELECT FROM windowing.record(''down'', ''SELECT lower(w) AS ts, k, v FROM tens'', ''ts'', ''{k}'', ''v = 1'', every => NULL'
:upon);
INSERT INTO beats VALUES (1, 'a', 'z', 1), (11, 'a', 'z', 0), (21, 'a', 'z', 1), (31, 'a', 'z', 1), (41, 'a', 'z', 1);
SELECT FROM windowing.advance('tens');
SELECT FROM windowing.advance('down');
:leave
:upon, adopt => true, since => 30);
:upon, adopt => true, since => 20);
INSERT INTO beats VALUES (51, 'a', 'z', 0), (61, 'a', 'z', 0);
SELECT FROM windowing.advance('tens');
SELECT FROM windowing.advance('down');
:windows

DROP SCHEMA heirs CASCADE;
