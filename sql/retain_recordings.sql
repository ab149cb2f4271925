-- retain only forgets (rule 20). It takes a recording's windows whole, and a roll-up starts at the horizon:
-- the greatest end of a span that is gone.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE SCHEMA retain_recordings;
SET search_path = retain_recordings, public;

CREATE TABLE ev (ts int, device text, zone text, stage text, down boolean, note text);
CREATE PROCEDURE change(statement text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    PERFORM windowing.advance('r');
END $$;
SELECT windowing.record('r', 'ev', 'ts', '{device}', 'down', segments => '{stage}', parents => '{zone}',
    tags => '{note}', every => NULL, retain => '100');
\set horizon 'SELECT windowing.retained(''r_spans'', NULL::int8range);'

-- The window of "a" has moved twice. Its old spans stay for as long as it does; one of another segment goes.
:horizon
CALL change($$ INSERT INTO ev VALUES (0, 'a', 'north', 'test', true, 'testing'), (10, 'a', 'north', 'live', true, 'began'),
    (20, 'a', 'south', 'live', true, 'moved'), (30, 'a', 'north', 'live', true, 'back'),
    (500, 'a', 'north', 'live', true, 'still') $$);
SELECT stage, note, during FROM r;
:horizon
CALL change($$ INSERT INTO ev VALUES (510, 'a', 'north', 'live', false), (600, 'a', 'north', 'live', false) $$);
SELECT stage, note, during FROM r;
CALL change($$ INSERT INTO ev VALUES (611, 'a', 'north', 'live', false) $$);
SELECT is_active, during FROM r_spans;
:horizon
SELECT windowing.drop_stream('r');
TRUNCATE ev;

-- A span that may yet become a part of a window stays too.
SELECT windowing.record('r', 'ev', 'ts', '{device}', 'down', parents => '{zone}', every => NULL,
    retain => '10', open_after => '100');
CALL change($$ INSERT INTO ev (ts, device, zone, down) VALUES (0, 'a', 'north', false), (5, 'a', 'north', true),
    (8, 'a', 'south', true), (50, 'a', 'south', true) $$);
:horizon
CALL change($$ INSERT INTO ev (ts, device, zone, down) VALUES (110, 'a', 'south', true) $$);
SELECT during FROM r;
SELECT windowing.drop_stream('r');
TRUNCATE ev;

-- "a" is down from 10 on. "b" was up but for [400,410), and is down from 950.
SELECT windowing.record('r', 'ev', 'ts', '{device}', 'down', parents => '{zone}', every => NULL, retain => '300');
SELECT windowing.create_rollup('all_down', 'r', '{zone}', 'active_count = total_count');
SELECT windowing.create_rollup('any_down', 'r', '{zone}');
SELECT windowing.create_rollup('fleet', 'all_down', '{}');
CALL change($$ INSERT INTO ev (ts, device, zone, down) VALUES (0, 'a', 'z', false), (10, 'a', 'z', true),
    (0, 'b', 'z', false), (400, 'b', 'z', true), (410, 'b', 'z', false), (950, 'b', 'z', true),
    (1000, 'a', 'z', true), (1000, 'b', 'z', true) $$);
SELECT device, during FROM r ORDER BY 1;
SELECT during FROM all_down;
SELECT during FROM fleet;
SELECT during FROM any_down;
SELECT during FROM any_down('[300,500)');
SELECT during FROM any_down('[0,410)');

-- Nor does any report say more.
SELECT depth, key, during FROM windowing.explain('fleet', '{}', NULL::int8range);
SELECT * FROM windowing.timeline('any_down', int8range(0, 1000), 10);
SELECT * FROM windowing.availability('all_down', int8range(0, 1000));
SELECT * FROM windowing.availability('r', int8range(0, 1000));
CREATE TABLE tickets (device text, zone text, during int8range);
INSERT INTO tickets VALUES ('b', 'z', '[401,420)'), ('b', 'z', '[955,1000)');
CREATE VIEW only_b AS SELECT * FROM r WHERE device = 'b';
SELECT * FROM windowing.compare('tickets', 'only_b', '{device}', NULL::int8range);
SELECT * FROM windowing.coverage('tickets', 'all_down', '{zone}', int8range(0, 2000));
SELECT * FROM windowing.lead_lag('tickets', 'only_b', '{device}', 10);
SELECT count(*) FROM windowing.lead_lag('any_down', 'tickets', '{zone}', 10);

-- A view that adds an archive has forgotten nothing.
CREATE TABLE archive AS SELECT 'b' AS device, int8range(400, 410) AS during;
CREATE VIEW whole AS TABLE archive UNION ALL SELECT device, during FROM only_b;
SELECT * FROM windowing.lead_lag('tickets', 'whole', '{device}', 10);

-- Without retain the spans are still gone, until a repair brings them all back.
SELECT windowing.alter_stream('r', retain => '1 year');
CALL change($$ INSERT INTO ev (ts, device, zone, down) VALUES (1001, 'b', 'z', true) $$);
SELECT during FROM all_down;
SELECT * FROM windowing.repair('r', since => 405);
SELECT during FROM all_down;
SELECT * FROM windowing.repair('r');
SELECT during FROM all_down;
SELECT windowing.drop_stream('r', cascade => true);
TRUNCATE ev;

-- Random rows: from the horizon on each level is as it is without retain, and before it has nothing.
CREATE PROCEDURE make(name text, retain interval) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.record(name, 'ev', 'ts', '{device}', 'down', segments => '{stage}', parents => '{zone}',
        tags => '{note}', every => NULL, retain => retain);
    PERFORM windowing.create_rollup(name || '_zones', name, '{zone}', 'active_count = total_count');
    PERFORM windowing.create_rollup(name || '_fleet', name || '_zones', '{}', 'active_count = 0', '{}');
END $$;
CALL make('r', '25');
CALL make('truth', NULL);
CREATE VIEW differences AS
WITH horizon AS (SELECT coalesce(windowing.retained('r_spans', NULL::int8range), '(,)') AS whole),
got AS (
    SELECT zone, stage, during FROM r_zones UNION ALL SELECT NULL, NULL, during FROM r_fleet
), expected AS (
    SELECT zone, stage, during * whole AS during
    FROM (SELECT zone, stage, during FROM truth_zones UNION ALL SELECT NULL, NULL, during FROM truth_fleet) levels, horizon
    WHERE during && whole
)
SELECT during FROM ((TABLE expected EXCEPT ALL TABLE got) UNION ALL (TABLE got EXCEPT ALL TABLE expected)) rollups
UNION ALL SELECT during FROM (TABLE r EXCEPT ALL TABLE truth) distorted
UNION ALL SELECT during FROM (TABLE truth EXCEPT ALL TABLE r) missing, horizon WHERE during && whole;
SELECT setseed(0.2);
DO $$
BEGIN
    FOR round IN 0..19 LOOP
        INSERT INTO ev
        SELECT ts, 'd' || device, floor(random() * 3), CASE WHEN random() < 0.1 THEN 'test' ELSE 'live' END,
               random() < 0.7, 'at ' || ts
        FROM generate_series(round * 20, round * 20 + 19) ts, generate_series(1, 5) device
        WHERE random() + 0 * ts < 0.4 / device;
        PERFORM windowing.advance('r'), windowing.advance('truth');
        ASSERT NOT EXISTS (TABLE differences), format('round %s', round);
    END LOOP;
END $$;
SELECT lower(windowing.retained('r_spans', NULL::int8range)) BETWEEN 350 AND 375,
       (SELECT count(*) FROM r_spans) * 4 < (SELECT count(*) FROM truth_spans);
SELECT windowing.drop_stream('r', cascade => true), windowing.drop_stream('truth', cascade => true);
TRUNCATE ev;

-- With waits, what holds just after the horizon may depend on what is gone. The zone is down in [0,100) and
-- [110,200), which is one window. At the horizon, 100, it is not known to be up, so "calm" has no window there.
SELECT windowing.record('r', 'ev', 'ts', '{device}', 'down', parents => '{zone}', every => NULL, retain => '195');
SELECT windowing.create_rollup('slow', 'r', '{zone}', close_after => '20');
SELECT windowing.create_rollup('calm', 'slow', '{}', 'active_count = 0');
CALL change($$ INSERT INTO ev (ts, device, zone, down) VALUES (0, 'a', 'z', true), (100, 'a', 'z', false),
    (110, 'a', 'z', true), (200, 'a', 'z', false), (300, 'a', 'z', false) $$);
:horizon
SELECT during FROM slow;
SELECT during FROM calm;
SELECT * FROM windowing.availability('slow', int8range(0, 300));
SELECT count(*) FROM windowing.lead_lag('slow', 'tickets', '{zone}', 1000);
SELECT windowing.drop_stream('r', cascade => true);
TRUNCATE ev;

-- Random rows with silence, retirement, a key by expression and waits at each level. A level has no time
-- that it lacks without retain, lacks none from well after the horizon on, and a range of it agrees.
CREATE PROCEDURE make_watched(name text, retain interval) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.record(name, 'ev', 'ts', '{device}', 'down', parents => '{zone}', every => NULL,
        retain => retain, silent_after => '12', when_silent => 'absent', retired_when => 'note = ''gone''',
        open_after => '2', close_after => '2');
    PERFORM windowing.create_rollup(name || '_zones', name, '{"zone::int % 2 AS side"}',
        'active_count * 2 > total_count', open_after => '3', close_after => '4');
    PERFORM windowing.create_rollup(name || '_calm', name || '_zones', '{}', 'active_count = 0');
    PERFORM windowing.create_rollup(name || '_both', name || '_zones', '{}', 'active_count = 1', open_after => '3');
END $$;
SET client_min_messages = error;
CALL make_watched('r', '70');
CALL make_watched('truth', NULL);
CREATE VIEW invented AS
WITH levels AS (
    SELECT 'got' AS who, side, during FROM r_zones UNION ALL SELECT 'true', side, during FROM truth_zones
    UNION ALL SELECT 'got', 2, during FROM r_calm UNION ALL SELECT 'true', 2, during FROM truth_calm
    UNION ALL SELECT 'got', 3, during FROM r_both UNION ALL SELECT 'true', 3, during FROM truth_both
), timelines AS (
    SELECT coalesce(range_agg(during) FILTER (WHERE who = 'got'), '{}') AS got,
           coalesce(range_agg(during) FILTER (WHERE who = 'true'), '{}') AS truth
    FROM levels GROUP BY side
)
SELECT FROM timelines, lower(windowing.retained('r_spans', NULL::int8range)) horizon
WHERE NOT got <@ truth OR truth - got && int8range(horizon + 50, NULL) OR got && int8range(NULL, coalesce(horizon, 0));
DO $$
DECLARE
    asked int8range;
BEGIN
    FOR round IN 0..24 LOOP
        INSERT INTO ev (ts, device, zone, down, note)
        SELECT ts, 'd' || device, device % 3, random() < 0.5, CASE WHEN random() < 0.05 THEN 'gone' END
        FROM generate_series(round * 20, round * 20 + 19) ts, generate_series(1, 5) device
        WHERE random() + 0 * ts < 0.2;
        PERFORM windowing.advance('r'), windowing.advance('truth');
        ASSERT NOT EXISTS (TABLE invented), format('round %s', round);
        ASSERT NOT EXISTS (TABLE r EXCEPT ALL TABLE truth), format('round %s: distorted', round);
        asked := int8range(round * 20 - 50, round * 20);
        ASSERT ARRAY(SELECT during FROM r_calm(asked) ORDER BY 1) =
               ARRAY(SELECT during * asked FROM r_calm WHERE during && asked ORDER BY 1), format('round %s: range', round);
    END LOOP;
END $$;
SELECT lower(windowing.retained('r_spans', NULL::int8range)) BETWEEN 400 AND 430, (SELECT count(*) > 0 FROM r_calm);

DROP SCHEMA retain_recordings CASCADE;
