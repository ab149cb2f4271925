-- If a recording's key is unique in its source, each UPDATE is a new row, and the old version is purged.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = error;
SET jit = off;
CREATE SCHEMA current_states;
SET search_path = current_states, public;

CREATE TABLE status (device text PRIMARY KEY, ts int, down boolean, note text);
CREATE PROCEDURE change(statement text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    PERFORM windowing.advance('r');
END $$;
\set windows 'SELECT device, during, note FROM r ORDER BY 1, 2;'
\set listed 'SELECT device, ts, late_reason FROM r_spans_late ORDER BY late_id;'

-- Every version counts, even before the first pass, and in the live view.
INSERT INTO status VALUES ('a', 0, false), ('b', 0, false);
RESET client_min_messages;
SELECT windowing.record('r', 'status', 'ts', '{device}', 'down', tags => '{note}', every => NULL);
SET client_min_messages = error;
UPDATE status SET ts = 1, down = true, note = 'first' WHERE device = 'a';
UPDATE status SET ts = 2, note = 'second' WHERE device = 'a';
UPDATE status SET ts = 3, down = false WHERE device = 'a';
SELECT device, during FROM r_spans_live WHERE is_active;
SELECT windowing.advance('r') IS NULL;
:windows
SELECT warning IS NULL FROM windowing.streams WHERE stream = 'r_spans'::regclass;

-- Upserts, and several updates in one transaction.
BEGIN;
INSERT INTO status VALUES ('a', 10, true, 'upsert'), ('c', 10, true, 'new')
    ON CONFLICT (device) DO UPDATE SET ts = excluded.ts, down = excluded.down, note = excluded.note;
UPDATE status SET ts = 12, down = false WHERE device = 'a';
UPDATE status SET down = false WHERE device = 'c';
SAVEPOINT never;
UPDATE status SET ts = 13, down = true;
ROLLBACK TO never;
COMMIT;
SELECT device, during FROM r_spans_live WHERE is_active ORDER BY 1, 2;
SELECT * FROM windowing.verify('r');
SELECT windowing.advance('r') IS NULL;
:windows

-- Of two versions with one time, the later counts. One that goes back in time is listed.
CALL change($$ UPDATE status SET down = true, note = 'same time' WHERE device = 'c' $$);
CALL change($$ UPDATE status SET ts = 2, down = false WHERE device = 'a' $$);
:windows
:listed

-- A key that is behind the others, or new, is not late.
CALL change($$ UPDATE status SET ts = 4, down = true, note = 'slow' WHERE device = 'b';
               INSERT INTO status VALUES ('d', 1, true, 'joined') $$);
:windows

-- A DELETE takes no history along, and the key may come back.
CALL change($$ UPDATE status SET ts = 20, down = true, note = 'last' WHERE device = 'a' $$);
CALL change($$ DELETE FROM status WHERE device = 'a' $$);
:windows
CALL change($$ INSERT INTO status VALUES ('a', 25, false) $$);
SELECT rows_read - rows_purged = (SELECT count(*) FROM status), rows_changed
FROM windowing.streams WHERE stream = 'r_spans'::regclass;

-- Only the spans have the past, so it is frozen.
CREATE TABLE kept AS TABLE r_spans;
\set lost '(TABLE kept EXCEPT TABLE r_spans) UNION ALL (TABLE r_spans EXCEPT TABLE kept);'
SELECT * FROM windowing.verify('r');
SELECT * FROM windowing.repair('r');
SELECT windowing.reset('r');
SELECT * FROM windowing.repair('r', since => 21);
SELECT windowing.reset('r', since => 21);
:lost

-- Without the index an UPDATE is a correction again, which reaches only the last version.
ALTER TABLE status DROP CONSTRAINT status_pkey;
CALL change($$ UPDATE status SET ts = 30 WHERE device = 'a' $$);
CREATE UNIQUE INDEX ON status (device);
CALL change($$ UPDATE status SET ts = 40, down = true WHERE device = 'a' $$);
CALL change($$ UPDATE status SET ts = 45, down = false WHERE device = 'a' $$);
SELECT during FROM r WHERE device = 'a' ORDER BY 1;
SELECT windowing.drop_stream('r');

-- Which sources are such tables. The row is down at 1, and then up at 2: a correction leaves no window.
CREATE TABLE names (id int PRIMARY KEY, name text UNIQUE, zone text);
INSERT INTO names VALUES (1, 'a', 'north');
CREATE FUNCTION is_current(indexing text, source text DEFAULT 't', key text[] DEFAULT '{k}',
                           partition_by text[] DEFAULT '{}') RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    found boolean;
BEGIN
    CREATE TABLE t (id int, k varchar(9), tenant int, ts int, down boolean, gone boolean);
    EXECUTE indexing;
    PERFORM windowing.record('r', source, 'ts', key, 'down', partition_by => partition_by, every => NULL);
    CALL change('INSERT INTO t VALUES (1, ''a'', 7, 1, true, false)');
    CALL change('UPDATE t SET ts = 2, down = false');
    found := EXISTS (SELECT FROM r WHERE during = '[1,2)');
    PERFORM windowing.drop_stream('r');
    SET CONSTRAINTS ALL IMMEDIATE;
    DROP TABLE t;
    RETURN found;
END $$;
\set unique 'CREATE UNIQUE INDEX ON t '
SELECT is_current(:'unique' || '(k)'), is_current(:'unique' || '(k) INCLUDE (ts)'),
       is_current('ALTER TABLE t ADD UNIQUE (k) DEFERRABLE INITIALLY DEFERRED'),
       is_current(:'unique' || '(lower(k))'),
       is_current(:'unique' || '(lower(k))', 'SELECT ts, down, lower(k) AS k FROM t'),
       is_current(:'unique' || '(id)', 'SELECT ts, down, id::text AS k FROM t'),
       is_current(:'unique' || '(k)', key => '{k, tenant}'),
       is_current(:'unique' || '(tenant, k)', partition_by => '{tenant}'),
       is_current(:'unique' || '(tenant, k)', 'SELECT * FROM t WHERE tenant = 7'),
       is_current(:'unique' || '(k) WHERE NOT gone', 'SELECT * FROM t WHERE NOT gone'),
       is_current(:'unique' || '((true))', key => '{}'),
       is_current(:'unique' || '(id)', 'SELECT * FROM t JOIN names USING (id)', '{id}'),
       is_current(:'unique' || '(id)', 'SELECT * FROM t JOIN names USING (id)', '{name}'),
       is_current(:'unique' || '(k)', 'SELECT ts, down, name FROM t LEFT JOIN names ON name = k', '{name}');
SELECT is_current('CREATE INDEX ON t (k)'), is_current(:'unique' || '(id)'),
       is_current(:'unique' || '(k, ts)'), is_current(:'unique' || '(tenant, k)'),
       is_current(:'unique' || '(k) WHERE NOT gone'), is_current(:'unique' || '((k || ts::text))'),
       is_current(:'unique' || '(k)', 'SELECT ts, down, lower(k) AS k FROM t'),
       is_current(:'unique' || '(k)', key => '{}'),
       is_current(:'unique' || '(id)', 'SELECT * FROM t JOIN names USING (id)', '{zone}');

-- A version keeps the parent that it was recorded with, and a wrong clock is only set aside.
CREATE TABLE seen (id int PRIMARY KEY, ts timestamptz, down boolean) PARTITION BY HASH (id);
CREATE TABLE seen_0 PARTITION OF seen FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE seen_1 PARTITION OF seen FOR VALUES WITH (MODULUS 2, REMAINDER 1);
SELECT windowing.record('r', 'SELECT * FROM seen JOIN names USING (id)', 'ts', '{name}', 'down',
    parents => '{zone}', every => NULL);
CALL change($$ INSERT INTO seen VALUES (1, '2024-01-01', true) $$);
CALL change($$ UPDATE names SET zone = 'south'; UPDATE seen SET ts = '2024-01-02' $$);
CALL change($$ UPDATE seen SET ts = '2999-01-01', down = false $$);
CALL change($$ UPDATE seen SET ts = '2024-01-03' $$);
SELECT zone, is_active, extract(day FROM lower(during)) FROM r_spans ORDER BY during;
SELECT * FROM windowing.repair('r', since => timestamptz '2024-01-02 00:01');
SELECT windowing.drop_stream('r');

-- Heartbeats that only set the time. "b" is silent from 15 to 30, and "a" from 35 on.
CREATE TABLE beats (device text PRIMARY KEY, last_seen int);
INSERT INTO beats VALUES ('a', 0), ('b', 0);
SELECT windowing.record('r', 'beats', 'last_seen', '{device}', silent_after => '10', every => NULL);
CALL change($$ UPDATE beats SET last_seen = 5 $$);
CALL change($$ UPDATE beats SET last_seen = 12 WHERE device = 'a'; UPDATE beats SET last_seen = 20 WHERE device = 'a' $$);
SELECT device, during FROM r;
CALL change($$ UPDATE beats SET last_seen = 25 WHERE device = 'a'; UPDATE beats SET last_seen = 30 WHERE device = 'b' $$);
SELECT * FROM windowing.verify('r');
SELECT * FROM windowing.repair('r', since => 21);
CALL change($$ DELETE FROM beats WHERE device = 'a'; UPDATE beats SET last_seen = 38 $$);
SELECT * FROM windowing.repair('r', since => 31);
SELECT windowing.reset('r', since => 31);
SELECT device, during FROM r ORDER BY 1;
SELECT windowing.drop_stream('r');

-- Each branch of a UNION ALL is judged by itself: an update of the log is a correction.
CREATE TABLE history (device text, last_seen int);
INSERT INTO history VALUES ('c', 40), ('c', 45);
SELECT windowing.record('r', 'SELECT * FROM history UNION ALL SELECT * FROM beats', 'last_seen', '{device}',
    'last_seen % 2 = 0', every => NULL);
CALL change($$ UPDATE beats SET last_seen = 39 $$);
CALL change($$ UPDATE beats SET last_seen = 42; UPDATE history SET last_seen = 47 WHERE last_seen = 45 $$);
SELECT device, during FROM r ORDER BY 1, 2;
SELECT windowing.drop_stream('r');

-- Random changes give what the log of all versions says, instant by instant.
TRUNCATE status;
CREATE TABLE log (device text, ts int, down boolean, arrival serial);
CREATE FUNCTION log_version() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN INSERT INTO log VALUES (NEW.device, NEW.ts, NEW.down); RETURN NULL; END';
CREATE TRIGGER log AFTER INSERT OR UPDATE ON status FOR EACH ROW EXECUTE FUNCTION log_version();
SELECT windowing.record('r', 'status', 'ts', '{device}', 'down', every => NULL);
SELECT setseed(0.13);
DO $$
DECLARE
    clock int := 0;
    picked text;
BEGIN
    FOR i IN 1..400 LOOP
        clock := clock + (random() < 0.5)::int;
        picked := 'd' || floor(random() * 5);
        IF random() < 0.1 THEN
            DELETE FROM status WHERE device = picked;
        ELSIF random() < 0.1 THEN
            UPDATE status SET ts = clock, down = NOT down;
        ELSE
            INSERT INTO status VALUES (picked, clock, random() < 0.5)
                ON CONFLICT (device) DO UPDATE SET ts = excluded.ts, down = excluded.down;
        END IF;
        IF i > 20 AND random() < 0.15 THEN
            PERFORM windowing.advance('r');
        END IF;
        IF random() < 0.2 THEN
            COMMIT;
        END IF;
    END LOOP;
    PERFORM windowing.advance('r');
END $$;
SELECT count(*) FILTER (WHERE expected) > 100, count(*) FILTER (WHERE expected <> recorded)
FROM (SELECT DISTINCT device FROM log) devices, generate_series(0, 250) instant,
     LATERAL (SELECT (SELECT down FROM log WHERE device = devices.device AND ts <= instant
                      ORDER BY arrival DESC LIMIT 1) IS TRUE AS expected,
                     EXISTS (SELECT FROM r WHERE device = devices.device AND during @> instant::bigint)
                         AS recorded) compared;
SELECT count(*) FROM r_spans_late;
SELECT * FROM windowing.verify('r');

DROP SCHEMA current_states CASCADE;
