-- alter_recording: each change holds from each key's next row on, and the history stays.
SET client_min_messages = error;
SET IntervalStyle = postgres;
CREATE SCHEMA alter_recording;
SET search_path = alter_recording, public;

CREATE TABLE beats (ts int, k text, v int, zone text, region text, note text);
CREATE INDEX ON beats (ts);
SELECT windowing.record('r', 'beats', 'ts', '{k}', 'v > 10', parents => '{zone}', every => NULL,
    time_unit => '1 day', ledger => true);
SELECT windowing.create_rollup('zones', 'r', '{zone}', 'active_count = total_count');
CREATE PROCEDURE report(ts int, k text, v int) LANGUAGE sql AS $$
    INSERT INTO beats VALUES (ts, k, v, 'north', 'east', k || ts);
    SELECT windowing.advance('r');
$$;

-- A threshold. A key keeps its state until its next row, and the rows that wait have the old rule.
CALL report(0, 'a', 15);
CALL report(5, 'a', 0);
INSERT INTO beats VALUES (6, 'b', 15, 'north', 'east', 'b6');
SELECT windowing.alter_recording('r', active_when => 'v > 20');
CALL report(10, 'a', 15);
CALL report(15, 'a', 25);
SELECT k, during FROM r ORDER BY 1, 2;
CALL report(17, 'b', 15);
-- A late row is judged by the rule of its own time, and so is the whole history by repair.
CALL report(2, 'a', 0);
CALL report(3, 'a', 12);
SELECT k, during FROM r ORDER BY 1, 2;
TABLE zones;
SELECT * FROM windowing.verify('r');
SELECT * FROM windowing.repair('r');

-- Parents and tags, with all rows purged. They are NULL for the history.
TRUNCATE beats;
ALTER VIEW r SET (security_barrier);
ALTER VIEW r RENAME k TO device;
SELECT windowing.alter_recording('r', parents => '{zone,region}', tags => '{Note}');
CALL report(20, 'b', 30);
CALL report(22, 'a', 30);
CALL report(24, 'a', 0);
SELECT * FROM r ORDER BY 1, 2;
SELECT * FROM r(int8range(21, 23)) ORDER BY 1, 2;
SELECT reloptions FROM pg_class WHERE oid = 'r'::regclass;
SELECT windowing.create_rollup('regions', 'r', '{region}', 'active_count > 0');
SELECT region, during FROM regions ORDER BY 2;
SELECT indexdef FROM pg_indexes WHERE schemaname = 'alter_recording' AND indexdef ~ 'region';

-- Silence and retirement, for a recording that had neither. No trigger takes the history for news.
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'fired'; END$$;
CREATE TRIGGER refuse AFTER INSERT OR UPDATE OR DELETE ON r_spans FOR EACH ROW EXECUTE FUNCTION refuse();
SELECT windowing.alter_recording('r', silent_after => '3 days', when_silent => 'absent',
    retired_when => 'v < 0', close_after => '2 days');
DROP TRIGGER refuse ON r_spans;
CALL report(30, 'a', 30);
CALL report(31, 'a', 0);
CALL report(32, 'a', 30);
CALL report(40, 'b', 30);
CALL report(41, 'b', -1);
SELECT device, during, note FROM r ORDER BY 1, 2;
SELECT during FROM zones ORDER BY 1;
SELECT * FROM windowing.verify('r');
-- The ledger adds up to the sealed spans, under its new columns.
SELECT k, during, reading, is_retired, is_silent FROM r_spans_ledger
GROUP BY 1, 2, 3, 4, 5 HAVING sum(entry_sign) <> 0
EXCEPT SELECT k, during, reading, is_retired, is_silent FROM r_spans;
SELECT count(*) AS entries FROM r_spans_ledger WHERE reading IS NULL;

-- And off again, after renames that the conditions' texts know nothing of.
ALTER TABLE beats RENAME v TO value;
ALTER TABLE beats RENAME TO heartbeats;
ALTER TABLE r_spans RENAME during TO ts;
SELECT windowing.alter_recording('r', disable => '{close_after}');
SELECT windowing.alter_recording('r', disable => '{silent_after,retired_when}');
INSERT INTO heartbeats VALUES (50, 'a', 30, 'north', 'east'), (60, 'b', -1, 'north', 'east');
SELECT FROM windowing.advance('r');
SELECT k, ts, is_active FROM r_spans WHERE upper_inf(ts) ORDER BY 1;
SELECT rule, parents, tags, retired_when, silent_after, when_silent, close_after
FROM windowing.recordings WHERE name = 'r';

-- The same again changes nothing.
SELECT pg_get_viewdef(query_view) AS before FROM windowing.stream_catalog WHERE result = 'r_spans'::regclass \gset
SELECT windowing.alter_recording('r', active_when => 'v > 20', parents => '{region}', tags => '{note}');
SELECT pg_get_viewdef(query_view) = :'before' AS is_same FROM windowing.stream_catalog WHERE result = 'r_spans'::regclass;

SELECT windowing.alter_recording(NULL);
SELECT windowing.alter_recording('zones', active_when => 'true');
SELECT windowing.alter_recording('heartbeats', active_when => 'true');
SELECT windowing.alter_recording('r', active_when => 'missing > 0');
SELECT windowing.alter_recording('r', inactive_when => 'value < 5');
SELECT windowing.alter_recording('r', silent_after => '1 day');
SELECT windowing.alter_recording('r', open_after => '-1 day');
SELECT windowing.alter_recording('r', disable => '{active_when}');
SELECT windowing.alter_recording('r', disable => '{parents}');
SELECT windowing.alter_recording('r', open_after => '1 day', disable => '{open_after}');
SELECT windowing.alter_recording('r', parents => '{missing}');
SELECT windowing.alter_recording('r', parents => '{note}');
SELECT windowing.alter_recording('r', tags => '{ts}');
SELECT windowing.alter_recording('r', tags => '{k}');
ALTER TABLE heartbeats ADD reading int, ADD extra json;
SELECT windowing.alter_recording('r', tags => '{reading}');
SELECT windowing.alter_recording('r', parents => '{extra}');
SELECT windowing.alter_stream('r', query => 'SELECT tumble(ts, 5) AS w, count(*) FROM heartbeats GROUP BY 1');
CREATE ROLE regress_alter_recording;
GRANT ALL ON SCHEMA alter_recording TO regress_alter_recording;
GRANT ALL ON ALL TABLES IN SCHEMA alter_recording TO regress_alter_recording;
SET ROLE regress_alter_recording;
SELECT windowing.alter_recording('r', active_when => 'true');
RESET ROLE;

-- A source that is a query with a lookup, dates, and a row ahead of the clock, which is after the change.
CREATE TABLE levels (day date, tank int, level int);
CREATE TABLE tanks (tank int PRIMARY KEY, site text);
INSERT INTO tanks VALUES (1, 'mill');
INSERT INTO levels VALUES ('2020-01-01', 1, 5), ('2020-01-03', 1, 9), ('2999-01-01', 1, 5);
SELECT windowing.record('low', 'SELECT * FROM levels JOIN tanks USING (tank)', 'day', '{tank}',
    'level < 6', every => NULL, max_past => NULL, max_future => '365000 days');
SELECT windowing.alter_recording('low', active_when => 'level < 3 AND EXISTS (SELECT FROM tanks t WHERE t.tank = source.tank)',
    parents => '{site}');
INSERT INTO levels VALUES ('2999-01-02', 1, 5), ('2999-01-03', 1, 2);
SELECT FROM windowing.advance('low');
SET DateStyle = ISO;
SELECT site, is_active, during FROM low_spans ORDER BY during;
SELECT * FROM windowing.verify('low');

-- Keys that lag behind the others, and a new one, have the new rule from their next row on.
CREATE TABLE probes (ts int, tenant int, probe varchar(5), v int);
INSERT INTO probes VALUES (5, 1, 'a', 15), (100, 1, 'b', 15), (20, NULL, 'a', 15);
SELECT windowing.record('high', 'probes', 'ts', '{probe}', 'v > 10', partition_by => '{tenant}',
    every => NULL, purge_after => NULL);
SELECT windowing.alter_recording('high', active_when => 'v > 20');
INSERT INTO probes VALUES (10, 1, 'a', 15), (15, 1, 'a', 25), (10, NULL, 'a', 15), (30, NULL, 'a', 15),
    (1, 1, 'c', 15), (2, 1, 'c', 25);
SELECT windowing.alter_recording('high', active_when => 'v > 30');
ALTER TABLE probes ALTER tenant TYPE bigint, ALTER probe TYPE text;
INSERT INTO probes VALUES (12, 1, 'a', 25), (16, 1, 'a', 25);
GRANT SELECT ON high_spans_live TO regress_alter_recording;
SET ROLE regress_alter_recording;
SELECT probe, tenant, during FROM high_spans_live WHERE is_active ORDER BY 1, 2, 3;
SELECT windowing.last_read('high_spans', 0, 0::bigint, 'a'::text, 1::bigint);
RESET ROLE;
SELECT windowing.last_read('high_spans', 0, 0::bigint, 1::bigint, 'a'::text);
SELECT windowing.reset('high');
SELECT probe, tenant, during FROM high ORDER BY 1, 2, 3;
SELECT * FROM windowing.verify('high');

-- A source that is a view on a UNION ALL, with alerts from the change on.
CREATE TABLE east (ts int, k text, v int);
CREATE TABLE west (LIKE east);
CREATE VIEW coasts AS TABLE east UNION ALL TABLE west;
INSERT INTO east VALUES (0, 'e', 15), (5, 'e', 0);
INSERT INTO west VALUES (50, 'w', 15);
SELECT windowing.record('wet', 'coasts', 'ts', '{k}', 'v > 10', every => NULL, time_unit => '1 day');
SELECT windowing.alter_recording('wet', active_when => 'v > 20', close_after => '3 days', alerts => true);
INSERT INTO east VALUES (10, 'e', 15), (15, 'e', 25), (16, 'e', 0), (17, 'e', 25);
INSERT INTO west VALUES (51, 'w', 15), (60, 'w', 0);
SELECT FROM windowing.advance('wet');
SELECT event, window_id, k, during FROM wet_alerts ORDER BY alert_id;
SELECT * FROM windowing.verify('wet');

-- A recording of a stream's result.
CREATE TABLE hits (ts int, page text);
SELECT windowing.create_stream('per_ten', $$
    SELECT tumble_start(ts, 10) AS at, tumble(ts, 10) AS w, page, count(*) AS n FROM hits GROUP BY w, page $$,
    every => NULL);
SELECT windowing.record('busy', 'per_ten', 'at', '{page}', 'n > 1', every => NULL);
INSERT INTO hits SELECT unnest('{0,1,10,20,21,30}'::int[]), 'home';
SELECT FROM windowing.advance('per_ten');
SELECT FROM windowing.advance('busy');
SELECT windowing.alter_recording('busy', active_when => 'n > 2', inactive_when => 'n < 2', tags => '{n}');
INSERT INTO hits SELECT unnest('{40,41,50,51,52,60,61,70,80}'::int[]), 'home';
SELECT FROM windowing.advance('per_ten');
SELECT FROM windowing.advance('busy');
SELECT page, during, n FROM busy ORDER BY during;
SELECT * FROM windowing.verify('busy');

DROP SCHEMA alter_recording CASCADE;
DROP ROLE regress_alter_recording;
