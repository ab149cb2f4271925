-- A recording follows its source, and goes on from its stored spans where it cannot read the rows again.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE SCHEMA record_corrections;
SET search_path = record_corrections, public;

CREATE TABLE ev (id serial PRIMARY KEY, ts int, device text, down boolean, note text);
CREATE INDEX ON ev (ts);
CREATE PROCEDURE change(statement text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    PERFORM windowing.advance('r');
END $$;
CREATE PROCEDURE finish() LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.drop_stream('r', cascade => true);
    TRUNCATE ev;
END $$;
\set listed 'SELECT ts, late_reason FROM r_spans_late ORDER BY 1;'

-- A heartbeat every 10. "broken" has been down since 50, and all rows before 200 are purged.
SELECT windowing.record('r', 'ev', 'ts', '{device}', 'down', tags => '{note}', every => NULL,
    on_late => 'apply');
CALL change($$ INSERT INTO ev (ts, device, down, note) SELECT t, d, d = 'broken' AND t >= 50, 'at ' || t
    FROM generate_series(0, 300, 10) t, unnest('{broken,fine}'::text[]) d $$);
CALL change('DELETE FROM ev WHERE ts < 200');
-- Each of these lasts until the device's next row. The outage keeps the start and the tag that it had.
CALL change($$ INSERT INTO ev (ts, device, down, note) VALUES (255, 'fine', true, 'late'), (225, 'broken', false, '') $$);
SELECT device, during, note FROM r ORDER BY 1, 2;
CALL change('DELETE FROM ev WHERE ts IN (225, 255)');
SELECT device, during, note FROM r ORDER BY 1, 2;
-- Only the purged times themselves are frozen.
CALL change($$ INSERT INTO ev (ts, device, down) VALUES (105, 'fine', true) $$);
:listed
SELECT count(*) FROM windowing.verify('r');
SELECT * FROM windowing.repair('r', 191);
SELECT * FROM windowing.repair('r', 100);
SELECT device, during, note FROM r ORDER BY 1, 2;
CALL finish();

-- A change just before a purged time ends there, as the row that ended it may be gone.
SELECT windowing.record('r', 'ev', 'ts', '{device}', 'down', every => NULL, on_late => 'apply');
CALL change($$ INSERT INTO ev (ts, device, down) SELECT t, 'a', t = 50 FROM generate_series(0, 100, 10) t $$);
BEGIN;
SET LOCAL windowing.deletes = 'purge';
DELETE FROM ev WHERE ts BETWEEN 30 AND 60;
COMMIT;
CALL change('UPDATE ev SET down = true WHERE ts = 20');
SELECT device, during FROM r ORDER BY 2;
CALL finish();

-- Parents from a lookup stay as they were recorded, for a late row and for a repair.
CREATE TABLE devices (device text PRIMARY KEY, zone text);
INSERT INTO devices VALUES ('pump', 'north');
SELECT windowing.record('r', 'SELECT ev.*, zone FROM ev JOIN devices USING (device)', 'ts', '{device}', 'down',
    parents => '{zone}', every => NULL, on_late => 'apply');
CALL change($$ INSERT INTO ev (ts, device, down) VALUES (0, 'pump', false), (20, 'pump', true), (40, 'pump', false) $$);
UPDATE devices SET zone = 'south';
CALL change($$ INSERT INTO ev (ts, device, down) VALUES (60, 'pump', false) $$);
CALL change($$ INSERT INTO ev (ts, device, down) VALUES (10, 'pump', true) $$);
SELECT * FROM windowing.repair('r');
SELECT during, zone, is_active FROM r_spans ORDER BY 1;
-- So does all history of a device that has been scrapped. Only its new rows wait for a partner.
DELETE FROM devices;
CALL change($$ INSERT INTO ev (ts, device, down) VALUES (30, 'pump', false) $$);
SELECT count(*) FROM windowing.verify('r');
SELECT * FROM windowing.repair('r', 5, 50);
SELECT * FROM windowing.repair('r');
SELECT during, zone, is_active FROM r_spans ORDER BY 1;
:listed
INSERT INTO devices VALUES ('pump', 'west');
CALL change('SELECT');
SELECT during, zone FROM r_spans WHERE is_active;
:listed
CALL finish();

-- A row that names another partner has another parent by right.
CREATE TABLE sites (note text PRIMARY KEY, zone text);
INSERT INTO sites VALUES ('dock', 'north'), ('mill', 'south');
SELECT windowing.record('r', 'SELECT ev.*, zone FROM ev JOIN sites USING (note)', 'ts', '{device}', 'down',
    parents => '{zone}', every => NULL, on_late => 'apply');
CALL change($$ INSERT INTO ev (ts, device, down, note) SELECT t, 'van', false, 'dock' FROM generate_series(0, 30, 10) t $$);
CALL change($$ UPDATE ev SET note = 'mill' WHERE ts = 10 $$);
SELECT during, zone FROM r_spans ORDER BY 1;
CALL finish();

-- Of two rows at one instant, the later counts, though an update has put the earlier after it in the table.
SELECT windowing.record('r', 'ev', 'ts', '{device}', 'down', tags => '{note}', every => NULL, on_late => 'apply');
CALL change($$ INSERT INTO ev (ts, device, down, note) VALUES (0, 'a', false, 'first'), (0, 'a', true, 'second'),
    (10, 'a', false, '') $$);
CALL change($$ UPDATE ev SET note = 'edited' WHERE note = 'first' $$);
SELECT during, note FROM r;
CALL finish();

-- The time may be a date.
CREATE TABLE days AS SELECT date '2024-01-01' + n AS day, n > 1 AS down, n AS note FROM generate_series(0, 9) n;
SELECT windowing.record('r', 'days', 'day', '{}', 'down', tags => '{note}', every => NULL, on_late => 'apply');
CALL change('SELECT');
CALL change($$ UPDATE days SET down = false WHERE note = 5 $$);
SELECT window_start::date - date '2024-01-01', window_end::date - date '2024-01-01', note FROM r ORDER BY 1;
CALL finish();

-- With side_output, a change reaches the open span, but not the row that ended a sealed one.
SELECT windowing.record('r', 'ev', 'ts', '{device}', 'down', every => NULL, on_late => 'side_output');
CALL change($$ INSERT INTO ev (ts, device, down) SELECT t, 'a', t < 20 FROM generate_series(0, 50, 10) t $$);
CALL change('UPDATE ev SET down = NOT down WHERE ts IN (10, 20, 30)');
SELECT during FROM r ORDER BY 1;
:listed
CALL finish();

--
-- Seeded changes of all kinds, with purges of the oldest rows, against the query on an unpurged copy.
--
CREATE TABLE kept (LIKE ev);
CREATE FUNCTION differences(seed float8, delay text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    found bigint := 0;
    horizon int := 0;
    statement text;
    at int;
BEGIN
    PERFORM setseed(seed);
    TRUNCATE kept;
    PERFORM windowing.record('r', 'ev', 'ts', '{device}', 'down', tags => '{note}', every => NULL,
        on_late => 'apply', purge_after => NULL, watermark_delay => delay::interval);
    FOR step IN 1..40 LOOP
        FOR i IN 1..4 LOOP
            at := greatest(horizon, step * 50 - floor(random() ^ 3 * 600)::int);
            statement := CASE floor(random() * 6)
                WHEN 0 THEN format('UPDATE %%I SET down = NOT down WHERE ts BETWEEN %s AND %1$s + 30', at)
                WHEN 1 THEN format('UPDATE %%I SET ts = ts + 45, device = ''b'' WHERE ts BETWEEN %s AND %1$s + 9', at)
                WHEN 2 THEN format('DELETE FROM %%I WHERE ts BETWEEN %s AND %1$s + 15', at)
                ELSE format('INSERT INTO %%I SELECT %s + n, %s + n * 7, (''{a,b,NULL}''::text[])[1 + (n + %s) %%%% 3], '
                            '(n * n + %s) %%%% 5 < 2, %1$s + n FROM generate_series(0, 5) n',
                            step * 100 + i * 10, at, floor(random() * 3), floor(random() * 5))
                END;
            EXECUTE format(statement, 'ev');
            EXECUTE format(statement, 'kept');
        END LOOP;
        PERFORM windowing.advance('r');
        IF step % 7 = 0 THEN
            horizon := step * 50 - 250;
            SET LOCAL windowing.deletes = 'purge';
            DELETE FROM ev WHERE ts < horizon;
            SET LOCAL windowing.deletes = 'auto';
        END IF;

        WITH counting AS (SELECT DISTINCT ON (device, ts) * FROM kept ORDER BY device, ts, id DESC),
             starts AS (SELECT * FROM (SELECT *, lag(down) OVER (PARTITION BY device ORDER BY ts) AS before
                                       FROM counting) c WHERE down IS DISTINCT FROM before),
             wanted AS (SELECT device, int8range(ts, lead(ts) OVER (PARTITION BY device ORDER BY ts)), down,
                               CASE WHEN down THEN note END FROM starts),
             got AS (SELECT device, during, is_active, CASE WHEN is_active THEN note END FROM r_spans)
        SELECT found + count(*) INTO found
        FROM ((TABLE wanted EXCEPT ALL TABLE got) UNION ALL (TABLE got EXCEPT ALL TABLE wanted)) d;
    END LOOP;
    found := found + (SELECT count(*) FROM windowing.verify('r')) + (SELECT count(*) FROM r_spans_late);
    CALL finish();
    RETURN found;
END $$;
SELECT differences(0.1, '0');
SELECT differences(0.2, '100 seconds');
DROP INDEX ev_ts_idx;
SELECT differences(0.3, '20 seconds');

DROP SCHEMA record_corrections CASCADE;
