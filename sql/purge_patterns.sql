-- Purges as people write them. Each must leave the stream equal to its query on "kept", a copy
-- that is never purged. A time is in seconds, so purge_after is 43200.
SET client_min_messages = warning;
CREATE SCHEMA purge_patterns;
SET search_path = purge_patterns, public;

CREATE TABLE kept (id integer PRIMARY KEY, ts bigint, tenant text, v integer, hold boolean);
CREATE SEQUENCE ids;

-- A new source and stream. With max(), a frozen window can take no correction.
CREATE PROCEDURE begin_again(indexed boolean DEFAULT true) LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE IF EXISTS s, ev CASCADE;
    TRUNCATE kept;
    ALTER SEQUENCE ids RESTART;
    CREATE TABLE ev (LIKE kept INCLUDING ALL);
    IF indexed THEN
        CREATE INDEX ON ev (ts);
    END IF;
    PERFORM windowing.create_stream('s', 'SELECT tumble(ts, 1800) AS during, tenant,
        count(*), sum(v), max(v) FROM ev GROUP BY 1, 2', on_late => 'apply', every => NULL);
    PERFORM windowing.advance('s');
END $$;

-- Runs a statement as a transaction of its own, and then a pass.
CREATE PROCEDURE run(statement text, pass boolean DEFAULT true) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    COMMIT;
    IF pass THEN
        PERFORM windowing.advance('s');
        COMMIT;
    END IF;
END $$;

-- The same for a statement that the results must follow. It names its table as @.
CREATE PROCEDURE change(statement text, pass boolean DEFAULT true) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE replace(statement, '@', 'kept');
    CALL run(replace(statement, '@', 'ev'), pass);
END $$;

-- Each of three tenants gets a row every two minutes. One row in 50 is on hold.
CREATE PROCEDURE arrive(since bigint, until bigint, pass boolean DEFAULT true) LANGUAGE plpgsql AS $$
BEGIN
    CALL run(format($q$
        WITH new AS (
            INSERT INTO ev
            SELECT nextval('ids'), t, chr(97 + (t / 40 %% 3)::integer), t %% 97, t / 40 %% 50 = 7
            FROM generate_series(%s, %s - 1, 40) t RETURNING *)
        INSERT INTO kept TABLE new$q$, since, until), pass);
END $$;

CREATE PROCEDURE until_done(statement text) LANGUAGE plpgsql AS $$
DECLARE
    before bigint;
BEGIN
    LOOP
        before := (SELECT count(*) FROM ev);
        CALL run(statement);
        EXIT WHEN (SELECT count(*) FROM ev) = before;
    END LOOP;
END $$;

CREATE PROCEDURE row_by_row(ids text, pass boolean) LANGUAGE plpgsql AS $$
DECLARE
    id integer;
BEGIN
    FOR id IN EXECUTE ids LOOP
        CALL run('DELETE FROM ev WHERE id = ' || id, pass);
    END LOOP;
    CALL run('SELECT');
END $$;

CREATE FUNCTION outcome(OUT wrong_windows bigint, OUT gone bigint, OUT purged bigint, OUT changed bigint)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT count(*) INTO wrong_windows
    FROM s_live FULL JOIN (
        SELECT int8range(start, start + 1800) AS during, tenant, count(*), sum(v), max(v)
        FROM kept, LATERAL (SELECT floor(ts / 1800.0)::bigint * 1800 AS start) w
        GROUP BY 1, 2) q USING (during, tenant)
    WHERE (s_live.count, s_live.sum, s_live.max) IS DISTINCT FROM (q.count, q.sum, q.max);
    gone := (SELECT count(*) FROM kept) - (SELECT count(*) FROM ev);
    SELECT rows_purged, rows_changed INTO purged, changed
    FROM windowing.stream_progress WHERE result = 's'::regclass;
END $$;

-- Nightly, by time. In between, a recent row is deleted by mistake and another is refunded.
CALL begin_again();
DO $$
BEGIN
    FOR day IN 1..4 LOOP
        CALL arrive((day - 1) * 86400, day * 86400);
        CALL run(format('DELETE FROM ev WHERE ts < %s', (day - 2) * 86400 + 1000));
        CALL change(format('DELETE FROM @ WHERE ts = %s', day * 86400 - 4000));
        CALL change(format('UPDATE @ SET v = 0 WHERE ts = %s', day * 86400 - 80000));
    END LOOP;
END $$;
SELECT * FROM outcome();

-- By tenant, and then in batches: by ctid, and in no order.
CALL run('DELETE FROM ev WHERE tenant = ''a'' AND ts < 200000');
CALL run('DELETE FROM ev WHERE tenant = ''b'' AND ts < 220000');
CALL until_done('DELETE FROM ev WHERE ctid = ANY (ARRAY(SELECT ctid FROM ev WHERE ts < 230000 LIMIT 200))');
CALL until_done('DELETE FROM ev WHERE id IN (SELECT id FROM ev WHERE ts < 250000 ORDER BY md5(id::text) LIMIT 99)');
SELECT * FROM outcome();

-- Row by row as an ORM does, the newest first, with a pass after each or only at the end.
CALL row_by_row('SELECT id FROM ev WHERE ts < 251000 ORDER BY ts DESC', true);
CALL row_by_row('SELECT id FROM ev WHERE ts < 255000 ORDER BY md5(id::text)', false);
SELECT * FROM outcome();

-- A reload of an old day replaces it, also where it has fewer rows.
CALL change('DELETE FROM @ WHERE ts >= 270000 AND ts < 280000;
    INSERT INTO @ SELECT -t, t, ''a'', 1000 FROM generate_series(270000, 279999, 60) t');
SELECT * FROM outcome();

-- The rest keep one hour, which is far less than purge_after. Each purge runs hourly.
CREATE PROCEDURE hourly(purge text, first integer DEFAULT 3, indexed boolean DEFAULT true)
LANGUAGE plpgsql AS $$
BEGIN
    CALL begin_again(indexed);
    CALL arrive(0, (first - 1) * 3600);
    FOR hour IN first..first + 3 LOOP
        CALL arrive((hour - 1) * 3600, hour * 3600);
        EXECUTE format('CREATE OR REPLACE VIEW expired AS SELECT * FROM ev WHERE ts < %s', (hour - 1) * 3600);
        CASE split_part(purge, ' ', 1)
            WHEN 'each' THEN CALL row_by_row(substr(purge, 6), true);
            WHEN 'all' THEN CALL row_by_row(substr(purge, 5), false);
            WHEN 'tenants' THEN
                CALL run('DELETE FROM expired WHERE tenant = ''a''');
                CALL run('DELETE FROM expired WHERE tenant = ''b''');
                CALL run('DELETE FROM expired WHERE tenant = ''c''');
            ELSE CALL until_done(purge);
        END CASE;
        CALL change(format('DELETE FROM @ WHERE ts = %s', hour * 3600 - 400));
    END LOOP;
END $$;

CALL hourly('DELETE FROM expired');
SELECT * FROM outcome();
CALL hourly('DELETE FROM expired WHERE NOT hold', indexed => false);
SELECT * FROM outcome();
CALL hourly('DELETE FROM ev WHERE id IN (SELECT id FROM expired WHERE NOT hold ORDER BY id LIMIT 20)');
SELECT * FROM outcome();
CALL hourly('each SELECT id FROM expired ORDER BY id');
SELECT * FROM outcome();
CALL hourly('each SELECT id FROM expired WHERE NOT hold ORDER BY id');
SELECT * FROM outcome();
CALL hourly('all SELECT id FROM expired WHERE NOT hold ORDER BY md5(id::text)', indexed => false);
SELECT * FROM outcome();

-- These begin when the table is 15 hours old: all tenants in turn, only one, and batches in no order.
CALL hourly('tenants', 15);
SELECT * FROM outcome();
CALL hourly('DELETE FROM expired WHERE tenant = ''a''', 15);
SELECT * FROM outcome();
CALL hourly('DELETE FROM ev WHERE id IN (SELECT id FROM expired ORDER BY md5(id::text) LIMIT 40)', 15);
SELECT * FROM outcome();

-- Row by row again, from rows that are old enough on to recent ones, past many rows on hold.
CALL begin_again();
CALL arrive(0, 54000);
CALL row_by_row('SELECT id FROM ev WHERE ts < 12000 AND id % 4 > 0', false);
SELECT * FROM outcome();

-- A large deletion that is no purge: all that one tenant has left.
CALL hourly('DELETE FROM expired');
CALL change('DELETE FROM @ WHERE tenant = ''b'' AND ts >= 18000');
SELECT * FROM outcome();

-- A queue, whose consumers finish out of order. One job is stuck for good.
CALL begin_again();
DO $$
BEGIN
    FOR round IN 0..9 LOOP
        CALL arrive(round * 400, round * 400 + 400);
        CALL row_by_row('SELECT id FROM ev WHERE id <> 14 ORDER BY id > 1, md5(id::text)', round % 2 = 1);
    END LOOP;
END $$;
SELECT * FROM outcome();

-- One stray old row hides no purge, before it or after it.
CALL begin_again();
CALL change('INSERT INTO @ VALUES (0, -9000000, ''a'', 1)');
CALL arrive(0, 7200);
CALL run('DELETE FROM ev WHERE ts BETWEEN 0 AND 2000');
CALL change('INSERT INTO @ VALUES (-1, -5000, ''a'', 1)');
\set VERBOSITY sqlstate
SELECT * FROM windowing.repair('s', 3000, 3100);
\set VERBOSITY default
SELECT * FROM windowing.repair('s', 3600, 7200);
SELECT * FROM outcome();

DROP SCHEMA purge_patterns CASCADE;
