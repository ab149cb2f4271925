-- Recordings with silence, hysteresis, retirement and delays, against a replay of their rows, one
-- instant at a time. Rows come out of order, and are updated, deleted and purged, the rules change, and
-- a new recording adopts the spans.
--
-- One unit of time is a day, so that the clock does not run on while the test does.
SET client_min_messages = error;
SET jit = off;
CREATE SCHEMA watch_property;
SET search_path = watch_property, public;

-- "truth" keeps the rows that a purge takes from "beats".
CREATE TABLE truth (id serial PRIMARY KEY, ts int, k text, v int, stage text, zone text, kw int);
CREATE TABLE beats (LIKE truth INCLUDING INDEXES);
CREATE INDEX ON beats (ts);

CREATE TABLE deleted (LIKE truth);

-- The rules for each key's rows after a time, or for all rows of a key that has no such time. Each but
-- the first comes from alter_recording.
CREATE TABLE eras (id serial, after jsonb, above int, silent_after int, when_silent text, hysteresis bool,
                   retires bool, open_after int, close_after int);

-- Each key's state at each instant from its first row on. NULL is absent.
CREATE FUNCTION replay(clock bigint, until int)
    RETURNS TABLE (k text, at int, is_active bool, stage text, zone text, kw int)
    LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    life record;
    rules eras;
    states bool[];
    reading bool;
    shows bool;
    needed int;
    ends int;
BEGIN
    FOR life IN
        SELECT k, min(at) AS born, array_agg(ts ORDER BY at) AS heard, array_agg(v ORDER BY at) AS v,
               array_agg(era ORDER BY at) AS era,
               array_agg((era).retires AND v IS NOT DISTINCT FROM -1 ORDER BY at) AS retired,
               array_agg(stage ORDER BY at) AS stage, array_agg(zone ORDER BY at) AS zone,
               array_agg(kw ORDER BY at) AS kw
        FROM (SELECT DISTINCT ON (k, at) *
              FROM truth, LATERAL (SELECT eras AS era FROM eras WHERE ts > coalesce((after -> coalesce(k, ''))::int, -1)
                                   ORDER BY id DESC LIMIT 1) AS e,
                   generate_series(ts, until) AS at
              ORDER BY k, at, ts DESC, id DESC) AS latest
        GROUP BY k
    LOOP
        reading := false;
        states := '{}';
        FOR i IN 1 .. cardinality(life.heard) LOOP
            rules := life.era[i];
            reading := CASE WHEN life.v[i] > rules.above THEN true
                            WHEN life.v[i] < 3 OR NOT rules.hysteresis THEN false ELSE reading END;
            states[i] := CASE
                WHEN life.retired[i] THEN NULL
                WHEN least(life.born + i, clock) > life.heard[i] + rules.silent_after
                    THEN nullif(rules.when_silent, 'absent') = 'active'
                ELSE reading END;
        END LOOP;

        -- Where a stretch begins that differs from what is shown, see how long it goes on.
        shows := false;
        FOR i IN 1 .. cardinality(states) LOOP
            IF (states[i] IS TRUE) <> shows AND (states[i] IS TRUE) <> (states[i - 1] IS TRUE) THEN
                rules := life.era[i];
                needed := CASE WHEN shows THEN rules.close_after ELSE rules.open_after END;
                ends := i;
                WHILE ends <= cardinality(states) AND (states[ends] IS TRUE) <> shows LOOP
                    ends := ends + 1;
                END LOOP;
                IF needed = 0 OR true = ANY (life.retired[i : ends - 1])
                   OR least(life.born + ends - 1, clock) - (life.born + i - 1) >= needed THEN
                    shows := NOT shows;
                END IF;
            END IF;
            RETURN QUERY VALUES (life.k, life.born + i - 1, shows OR (states[i] AND NOT states[i]),
                                 life.stage[i], life.zone[i], life.kw[i]);
        END LOOP;
    END LOOP;
END
$$;

CREATE FUNCTION below(n int) RETURNS int RETURN floor(random() * n);
CREATE FUNCTION days(n int) RETURNS interval RETURN n * interval '1 day';

CREATE PROCEDURE both_tables(statement text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE replace(statement, '<table>', 'truth');
    EXECUTE replace(statement, '<table>', 'beats');
END
$$;

-- No two rows of a key have one time, as a purge would leave it open which of them came last.
CREATE PROCEDURE add_row(at int) LANGUAGE sql AS $$
    WITH drawn AS MATERIALIZED (
        SELECT at, chr(97 + below(3)) AS k, nullif(below(12) - 1, 5),
               CASE below(8) WHEN 0 THEN 'test' ELSE 'live' END,
               CASE below(8) WHEN 0 THEN 'south' ELSE 'north' END, CASE below(8) WHEN 0 THEN 2 ELSE 5 END),
    added AS (
        INSERT INTO truth (ts, k, v, stage, zone, kw)
        SELECT * FROM drawn WHERE NOT EXISTS (SELECT FROM truth WHERE ts = drawn.at AND k = drawn.k)
        RETURNING *)
    INSERT INTO beats TABLE added
$$;

-- One in four has nothing but active_when.
CREATE FUNCTION add_era() RETURNS eras LANGUAGE sql AS $$
    INSERT INTO eras (after, above, silent_after, when_silent, hysteresis, retires, open_after, close_after)
    SELECT (SELECT jsonb_object_agg(coalesce(k, ''), ts ORDER BY ts) FROM truth), 5 + below(3), silent_after,
           CASE WHEN silent_after > 0 THEN (ARRAY['active', 'inactive', 'absent'])[1 + below(3)] END,
           watched * below(2) = 1, watched * below(2) = 1,
           watched * below(2) * below(7), watched * below(2) * below(7)
    FROM (SELECT watched, nullif(watched * sign(below(4))::int * (2 + below(6)), 0) AS silent_after
          FROM (SELECT sign(below(4))::int AS watched) AS w) AS drawn
    RETURNING *
$$;

-- A key's last row counts even if it has been deleted, until a reset. To leave no doubt, it comes back.
CREATE PROCEDURE change_rules(adds_columns bool, thawed int) LANGUAGE plpgsql AS $$
DECLARE
    rules eras;
BEGIN
    WITH added AS (
        INSERT INTO truth (ts, k, v, stage, zone, kw)
        SELECT greatest(ts, thawed), k, v, stage, zone, kw FROM deleted
        WHERE ts > ALL (SELECT ts FROM truth WHERE truth.k IS NOT DISTINCT FROM deleted.k)
        RETURNING *)
    INSERT INTO beats TABLE added;
    rules := add_era();
    PERFORM windowing.alter_recording('r', 'v > ' || rules.above,
        silent_after => days(rules.silent_after), when_silent => rules.when_silent,
        inactive_when => CASE WHEN rules.hysteresis THEN 'v < 3' END,
        retired_when => CASE WHEN rules.retires THEN 'v = -1' END,
        open_after => days(rules.open_after), close_after => days(rules.close_after),
        parents => CASE WHEN adds_columns THEN '{v}'::text[] END,
        disable => array_remove(ARRAY[CASE WHEN rules.silent_after IS NULL THEN 'silent_after' END,
                                      CASE WHEN NOT rules.hysteresis THEN 'inactive_when' END,
                                      CASE WHEN NOT rules.retires THEN 'retired_when' END], NULL));
END
$$;

-- With a "since", it adopts the spans of the last one.
CREATE PROCEDURE start_recording(rules eras, changelog bool, since int) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.record('r', 'beats', 'ts', '{k}', 'v > ' || rules.above, segments => '{stage}',
        parents => '{zone}', weight => 'kw', tags => '{id}', time_unit => '1 day', every => NULL,
        watermark_delay => days(below(2) * below(6)), allowed_lateness => days(below(2) * below(9)),
        purge_after => NULL, changelog => changelog, since => since, adopt => since IS NOT NULL,
        silent_after => days(rules.silent_after), when_silent => rules.when_silent,
        inactive_when => CASE WHEN rules.hysteresis THEN 'v < 3' END,
        retired_when => CASE WHEN rules.retires THEN 'v = -1' END,
        open_after => days(rules.open_after), close_after => days(rules.close_after));
END
$$;

-- Returns the first difference, or NULL.
CREATE FUNCTION differs(until int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    clock bigint := upper(windowing.recording_clock('r_spans', NULL::int8range));
    found text;
BEGIN
    WITH wanted AS MATERIALIZED (SELECT * FROM replay(clock, until)),
    stored AS (
        SELECT k, at::int, is_active, stage, zone, kw
        FROM r_spans, generate_series(lower(during), coalesce(upper(during) - 1, until)) AS at),
    windows AS (
        SELECT k, stage, unnest(range_agg(int8range(at, nullif(at, until) + 1)))
        FROM wanted WHERE is_active GROUP BY k, stage)
    SELECT min(difference) INTO found FROM (
        SELECT 'lacks ' || x FROM (TABLE wanted EXCEPT ALL TABLE stored) x
        UNION ALL SELECT 'has ' || x FROM (TABLE stored EXCEPT ALL TABLE wanted) x
        UNION ALL SELECT 'view lacks ' || x FROM (TABLE windows EXCEPT ALL SELECT k, stage, during FROM r) x
        UNION ALL SELECT 'view has ' || x FROM (SELECT k, stage, during FROM r EXCEPT ALL TABLE windows) x
        UNION ALL SELECT 'verify ' || x FROM windowing.verify('r') x
        UNION ALL SELECT 'listed ' || x FROM r_spans_late x
    ) AS all_of_them (difference);
    RETURN found;
END
$$;

CREATE FUNCTION run(seed int, OUT fault text, OUT silences bigint, OUT windows bigint)
    LANGUAGE plpgsql AS $$
DECLARE
    rules eras;
    now int := 10;
    thawed int := 0; -- the first time that no purge has taken
    victims int[];
    victim int;
    step text;
BEGIN
    PERFORM setseed(seed / 10000.0);
    TRUNCATE truth, beats, deleted, eras RESTART IDENTITY;
    rules := add_era();
    CALL start_recording(rules, seed % 2 = 0, NULL);

    FOR round IN 1 .. 14 LOOP
        step := '';
        FOR i IN 0 .. below(6) LOOP
            -- Just after a purge, it is not known which rows a deleted one followed.
            victims := ARRAY(SELECT id FROM truth WHERE ts >= thawed + sign(thawed) * 8 ORDER BY id);
            victim := victims[1 + below(cardinality(victims))];
            CASE below(10)
            WHEN 0, 1 THEN
                CALL add_row(thawed + below(now - thawed + 1));
                step := step || ' late';
            WHEN 2 THEN
                INSERT INTO deleted SELECT * FROM truth WHERE id = victim;
                CALL both_tables(format('DELETE FROM <table> WHERE id = %L', victim));
                step := step || ' delete';
            WHEN 3 THEN
                CALL both_tables(format('UPDATE <table> SET v = %s WHERE id = %L', below(12) - 1, victim));
                step := step || ' update';
            ELSE
                now := now + below(4);
                CALL add_row(greatest(now - below(3), thawed));
            END CASE;
        END LOOP;
        PERFORM windowing.advance('r', CASE WHEN below(8) = 0 THEN now + below(5) END);

        CASE below(16)
        WHEN 0 THEN
            thawed := greatest(thawed, now - below(15));
            SET LOCAL windowing.deletes = 'purge';
            DELETE FROM beats WHERE ts < thawed;
            SET LOCAL windowing.deletes = 'auto';
            PERFORM windowing.advance('r');
            step := step || ' purge';
        WHEN 1 THEN
            victim := thawed + below(now - thawed + 1);
            PERFORM windowing.repair('r', victim, victim + 1 + below(10));
            step := step || ' repair';
        WHEN 2 THEN
            PERFORM windowing.reset('r', thawed + below(now - thawed + 1));
            step := step || ' reset';
        WHEN 3, 4 THEN
            CALL change_rules(below(3) = 0, thawed);
            step := step || ' alter';
        WHEN 5, 6 THEN
            -- The spans tell when each key was last heard before "since", if its silence has begun.
            victim := greatest(upper(windowing.recording_clock('r_spans', NULL::int8range)), 0) - 8 - below(10);
            IF victim >= thawed AND (SELECT count(*) = 1 FROM eras) THEN
                thawed := victim;
                PERFORM windowing.drop_stream('r', keep_results => true);
                DELETE FROM beats WHERE ts < thawed - below(2) * 10;
                CALL start_recording(rules, seed % 2 = 0, thawed);
                PERFORM windowing.advance('r');
                step := step || ' adopt';
            END IF;
        ELSE
        END CASE;

        fault := format('round %s,%s: ', round, step) || differs(now + 30);
        IF fault IS NOT NULL THEN
            RETURN;
        END IF;
    END LOOP;
    SELECT count(*) INTO silences FROM r_spans AS span WHERE to_jsonb(span) @> '{"is_silent": true}';
    SELECT count(*) INTO windows FROM r;
    PERFORM windowing.drop_stream('r');
END
$$;

-- The first run that fails leaves its recording behind, to be looked at.
-- The last seeds reach rare cases.
CREATE TABLE runs (seed int, fault text, silences bigint, windows bigint);
DO $$
DECLARE
    seed int;
BEGIN
    FOREACH seed IN ARRAY ARRAY(SELECT generate_series(1, 24)) || '{36, 119, 451, 566}' LOOP
        INSERT INTO runs SELECT seed, * FROM run(seed);
        COMMIT;
        EXIT WHEN EXISTS (SELECT FROM runs WHERE fault IS NOT NULL);
    END LOOP;
END
$$;
SELECT seed, fault FROM runs WHERE fault IS NOT NULL;
SELECT count(*) AS runs, sum(silences) > 100 AS had_silences, sum(windows) > 100 AS had_windows FROM runs;

DROP SCHEMA watch_property CASCADE;
