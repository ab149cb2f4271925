--
-- A roll-up has a window for a parent while its children satisfy a rule.
--
\pset null '-'
SET client_min_messages = warning;
CREATE SCHEMA rolled;
SET search_path = rolled, public;

--         0    10   20   30   40   50   60
--  z1  a  .....#####.....................
--      b  ..........##########...........      b is in stage Live from 25 on
--      c            .....##########......      c is first seen at 20, and moves to z2 at 40
--  z2  d  ..............................#####
CREATE TABLE events (ts int, device text, zone text, region text, stage text, down boolean);
INSERT INTO events VALUES
    (0, 'a', 'z1', 'r', 'live', false), (10, 'a', 'z1', 'r', 'live', true),
    (20, 'a', 'z1', 'r', 'live', false),
    (0, 'b', 'z1', 'r', 'live', false), (20, 'b', 'z1', 'r', 'live', true),
    (25, 'b', 'z1', 'r', 'Live', true), (40, 'b', 'z1', 'r', 'Live', false),
    (20, 'c', 'z1', 'r', 'live', false), (30, 'c', 'z1', 'r', 'live', true),
    (40, 'c', 'z2', 'r', 'live', true), (50, 'c', 'z2', 'r', 'live', false),
    (0, 'd', 'z2', 'r', 'live', false), (60, 'd', 'z2', 'r', 'live', true);
SELECT windowing.record('devices', 'events', 'ts', '{device}', 'down', segments => '{stage}',
    parents => '{zone, region}', every => NULL);
SELECT rows_read FROM windowing.advance('devices');

-- By default any child will do, and segments are preserved: each value has a timeline, and these
-- may overlap. There is no split at 20, where a hands over to b.
SELECT windowing.create_rollup('zones', 'devices', '{zone}');
SELECT * FROM zones ORDER BY zone, during;

-- Segments dropped, renamed and transformed
SELECT windowing.create_rollup('dropped', 'devices', '{zone}', segments => '{}');
SELECT zone, during FROM dropped ORDER BY 1, 2;
SELECT windowing.create_rollup('renamed', 'devices', '{zone}', segments => ARRAY['stage AS phase']);
SELECT zone, phase, during FROM renamed ORDER BY 1, 3;
SELECT windowing.create_rollup('lowered', 'devices', '{zone}',
    segments => ARRAY['lower(stage) AS stage', 'length(stage) letters']);
SELECT zone, stage, letters, during FROM lowered ORDER BY 1, 4;

-- A quorum; a share of the children seen so far; a rule that is true without children, but makes no
-- window there; and one that looks the key up.
CREATE TABLE quorums (zone text, needed int);
INSERT INTO quorums VALUES ('z1', 2), ('z2', 1);
SELECT windowing.create_rollup(name, 'devices', '{zone}', rule, '{}')
FROM (VALUES ('two', 'active_count >= 2'), ('half', 'active_count * 2 >= total_count'),
             ('healthy', 'active_count = 0'),
             ('looked_up', 'active_count >= (SELECT needed FROM quorums q WHERE q.zone = counts.zone)')
     ) rules (name, rule);
SELECT name, zone, range_agg(during)
FROM (SELECT 'two' AS name, * FROM two UNION ALL SELECT 'half', * FROM half
      UNION ALL SELECT 'healthy', * FROM healthy UNION ALL SELECT 'looked_up', * FROM looked_up) rules
GROUP BY 1, 2 ORDER BY 1, 2;

-- A roll-up of a roll-up counts keys, not timelines: from 30 to 40, z1 is one active child of two.
SELECT windowing.create_rollup('regions', 'zones', '{region}',
    'active_count = 1 AND total_count = 2', '{}');
SELECT * FROM regions ORDER BY during;

-- With no key, there is one parent for all.
SELECT windowing.create_rollup('anything', 'looked_up', '{}');
SELECT * FROM anything ORDER BY during;

-- The function of the same name clips to a range; NULL is all of time.
SELECT * FROM regions(int8range(45, 70)) ORDER BY during;
SELECT count(*) FROM regions(NULL);
SELECT count(*) FROM regions('empty');
SELECT * FROM windowing.windows(NULL::zones, int8range(0, 35), '{"zone": "z1", "stage": "Live"}');

-- A roll-up is a view, so it is as new as the spans. A NULL parent takes d out of its zone.
INSERT INTO events VALUES (70, 'd', NULL, 'r', 'live', true);
SELECT rows_read FROM windowing.advance('devices');
SELECT during FROM devices WHERE device = 'd';
SELECT during FROM regions ORDER BY during;

-- A zone is a child of every region that its devices name, and all of its devices count for it,
-- in whatever stage.
INSERT INTO events VALUES (80, 'b', 'z1', 'other', 'test', false), (90, 'a', 'z1', 'r', 'live', true),
    (95, 'b', 'z1', 'r', 'live', false);
SELECT rows_read FROM windowing.advance('devices');
SELECT windowing.create_rollup('any_zone', 'zones', '{region}');
SELECT region, stage, during FROM any_zone(int8range(80, NULL)) ORDER BY 1;
SELECT region, stage, during FROM any_zone WHERE region = 'other';

SELECT name, child, key, rule, segments FROM windowing.recordings
WHERE name IN ('devices', 'zones', 'lowered', 'regions') ORDER BY name;

DROP SCHEMA rolled CASCADE;
