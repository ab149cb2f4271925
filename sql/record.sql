--
-- A recording keeps the periods in which a condition held for each key.
--
\pset null '-'
SET client_min_messages = warning;
CREATE SCHEMA recorded;
SET search_path = recorded, public;

CREATE TABLE events (ts int, device text, zone text, stage text, cause text, down boolean);
SELECT windowing.record('offline', 'events', time_column => 'ts', key => '{device}',
    active_when => 'down', segments => '{stage}', parents => '{zone}', tags => '{cause}',
    every => NULL, on_late => 'side_output');

-- An outage shows after the next pass, still open. Its tags are those of the row that opened it.
INSERT INTO events VALUES (1, 'a', 'z1', 'live', NULL, false), (10, 'a', 'z1', 'live', 'fine', false),
    (10, 'a', 'z1', 'live', 'power', true);
SELECT rows_read FROM windowing.advance('offline');
TABLE offline;

-- Rows that repeat the state add no spans.
INSERT INTO events SELECT ts, 'a', 'z1', 'live', 'again', true FROM generate_series(11, 19) ts;
SELECT rows_read FROM windowing.advance('offline');
SELECT * FROM offline_spans ORDER BY during;

-- A move (20) does not split the window, a new segment (30) does, and NULL (40) is inactive.
-- Of two rows with one time (50), the last to arrive counts.
INSERT INTO events VALUES (20, 'a', 'z2', 'live', 'moved', true), (30, 'a', 'z2', 'test', 'cable', true),
    (40, 'a', 'z2', 'test', NULL, NULL), (50, 'a', 'z2', 'test', NULL, true),
    (50, 'a', 'z2', 'test', NULL, false);
SELECT rows_read FROM windowing.advance('offline');
SELECT * FROM offline_spans ORDER BY during;
SELECT * FROM offline ORDER BY during;

-- The function clips the windows to a range. A window keeps its tags when its first row is cut off.
SELECT * FROM offline(int8range(25, 35)) ORDER BY during;

-- Each key has its own watermark: b is far behind a and is not late, but a's old row is.
INSERT INTO events VALUES (2, 'b', 'z1', 'live', 'slow', true), (3, 'a', 'z1', 'live', 'old', true);
SELECT rows_read, rows_late FROM windowing.advance('offline');
SELECT device, during, cause FROM offline ORDER BY 1, 2;

-- Tags never come from a row that was overruled, in the same pass (c) or in a later one (d).
INSERT INTO events VALUES (60, 'c', 'z1', 'live', 'overruled', true), (60, 'c', 'z1', 'test', 'counts', true),
    (61, 'c', 'z1', 'test', 'later', true), (60, 'd', 'z1', 'live', 'overruled', true);
SELECT rows_read FROM windowing.advance('offline');
INSERT INTO events VALUES (60, 'd', 'z1', 'test', 'counts', true);
SELECT rows_read FROM windowing.advance('offline');
SELECT device, stage, cause, during FROM offline() WHERE device > 'b' ORDER BY 1;

-- A row whose parent is too large to index is set aside, and the others are recorded.
INSERT INTO events SELECT 70, 'c', string_agg(md5(i::text), ''), 'test', NULL, false FROM generate_series(1, 200) i;
INSERT INTO events VALUES (70, 'd', 'z1', 'test', NULL, false);
SELECT rows_read FROM windowing.advance('offline');
SELECT device, during FROM offline WHERE device > 'b' ORDER BY 1;
SELECT ts, device, late_detail FROM offline_spans_late WHERE late_reason = 'error';

-- The source may be a SELECT. The hierarchy is joined in as it stands when a row is read.
CREATE TABLE probes (at timestamptz, body jsonb);
CREATE TABLE hosts (host text, "Rack" int);
INSERT INTO hosts VALUES ('web', 1);
SELECT windowing.record('"Slow Hosts"', $$
    SELECT at, host, body->>'monitor' AS monitor, (body->>'ms')::int AS ms, "Rack"
    FROM probes JOIN hosts ON host = body->>'host'; -- a comment
$$, 'at', '{HOST}', 'ms > 500 -- half a second', parents => '{Rack}', partition_by => '{monitor}',
    every => NULL);
SET timezone = 'UTC';
SET datestyle = 'ISO';
INSERT INTO probes VALUES ('2024-03-01 10:00', '{"host": "web", "monitor": "east", "ms": 900}'),
                          ('2024-03-01 10:01', '{"host": "web", "monitor": "west", "ms": 700}');
SELECT rows_read FROM windowing.advance('"Slow Hosts"');
UPDATE hosts SET "Rack" = 2;
INSERT INTO probes VALUES ('2024-03-01 10:05', '{"host": "web", "monitor": "east", "ms": 20}');
SELECT rows_read FROM windowing.advance('"Slow Hosts"');
SELECT * FROM "Slow Hosts_spans" ORDER BY monitor, during;

-- A wrong clock cannot end an outage.
INSERT INTO probes VALUES ('2999-01-01', '{"host": "web", "monitor": "west", "ms": 20}');
SELECT rows_read FROM windowing.advance('"Slow Hosts"');
SELECT host, monitor, window_start, window_end FROM "Slow Hosts" ORDER BY monitor;
SELECT at, late_reason FROM "Slow Hosts_spans_late";

-- A parent may be part of the key, or a tag. There may be no key. Dates give a tsrange.
CREATE TABLE doors (day date, site int, door int, is_active boolean, owner text);
INSERT INTO doors VALUES ('2024-01-01', 1, 1, true, 'x'), ('2024-01-02', 2, 1, true, 'x'),
    ('2024-01-03', 1, 1, true, 'y'), ('2024-01-04', 1, 1, false, 'y');
SELECT windowing.record('open_doors', 'doors', 'day', '{site, door}', 'doors.is_active',
    parents => '{site, owner}', tags => '{owner, is_active}', every => NULL);
SELECT windowing.record('last_seen_open', 'doors', 'day', '{}', 'is_active', every => NULL);
SELECT rows_read FROM windowing.advance('open_doors');
SELECT rows_read FROM windowing.advance('last_seen_open');
SELECT site, door, owner, is_active, during FROM open_doors('[2024-01-03 12:00,)') ORDER BY site;
SELECT during FROM last_seen_open;

SELECT * FROM windowing.recordings ORDER BY name COLLATE "C";

-- if_not_exists accepts the same definition, and no other.
SELECT windowing.record('last_seen_open', 'doors', 'day', '{}', 'is_active', if_not_exists => true);
\set VERBOSITY sqlstate
SELECT windowing.record('last_seen_open', 'doors', 'day', '{}', 'door = 1', if_not_exists => true);
\set VERBOSITY default
SELECT windowing.record('last_seen_open', 'doors', 'day', '{site}', 'is_active', if_not_exists => true);
SELECT windowing.record('last_seen_open', 'doors', 'day', '{}', 'is_active');

-- Refusals
SELECT windowing.record('bad', 'nowhere', 'ts', '{device}', 'down');
SELECT windowing.record('bad', 'SELECT * FROM events; DROP TABLE hosts', 'ts', '{device}', 'down');
SELECT windowing.record('bad', 'events', 'when', '{device}', 'down');
SELECT windowing.record('bad', 'events', 'cause', '{device}', 'down');
SELECT windowing.record('bad', 'events', 'ts', '{device, device}', 'down');
SELECT windowing.record('bad', 'events', 'ts', '{ts}', 'down');
SELECT windowing.record('bad', 'events', 'ts', NULL, 'down');
SELECT windowing.record('bad', 'events', 'ts', '{device}', 'down', parents => '{NULL}');
SELECT windowing.record('bad', 'events', 'ts', '{device}', 'down', segments => '{device}');
SELECT windowing.record('bad', 'SELECT *, to_json(zone) AS place FROM events', 'ts', '{device}', 'down',
    parents => '{place}');
SELECT windowing.record('bad', 'events', 'ts', '{device}', 'cause');
SELECT windowing.record('bad', 'events', 'ts', '{device}', 'is_down');
SELECT windowing.record('bad', 'events', 'ts', '{device}', 'down) OR (true');
SELECT windowing.record('bad', 'events', 'ts', '{device}', 'random() < 0.5');
SELECT windowing.record(repeat('x', 60), 'events', 'ts', '{device}', 'down');
SELECT count(*) AS left_behind FROM pg_class WHERE relname LIKE 'bad%';

-- drop_stream removes the view and the function with the stream, but no roll-up unless told to.
SELECT windowing.create_rollup('zones', 'offline', '{zone}');
\set VERBOSITY sqlstate
SELECT windowing.drop_stream('offline');
\set VERBOSITY default
SELECT windowing.drop_stream('offline', cascade => true);
SELECT windowing.drop_stream('"Slow Hosts"');
SELECT windowing.drop_stream('open_doors_spans');
DROP TABLE last_seen_open_spans CASCADE;
SELECT relname FROM pg_class WHERE relnamespace = 'recorded'::regnamespace
UNION ALL SELECT proname FROM pg_proc WHERE pronamespace = 'recorded'::regnamespace
UNION ALL SELECT name FROM windowing.recordings ORDER BY 1;

DROP SCHEMA recorded CASCADE;
