-- Replaying a level's alerts gives its view, after every pass. The recordings have silence, hysteresis,
-- retirement, weights and waits, and roll-ups on three levels. Rows come out of order, and are changed.
-- watch_property.sql and rollup_property.sql check the views themselves.
--
-- One unit of time is a day, so that the clock does not run on while the test does.
SET client_min_messages = error;
SET jit = off;
CREATE SCHEMA alert_property;
SET search_path = alert_property, public;

CREATE TABLE beats (id serial PRIMARY KEY, ts int, tenant int, k int, v int, stage text, zone text,
                    region int, kw int);
CREATE INDEX ON beats (ts);

-- What a listener knows of each window, and how far it has read.
CREATE TABLE known (level text, window_id bigint, timeline jsonb, during int8range,
                    PRIMARY KEY (level, window_id));
CREATE TABLE listeners (level text PRIMARY KEY, alert_id bigint, window_id bigint);
CREATE TABLE heard (level text, event text);

CREATE FUNCTION below(n int) RETURNS int RETURN floor(random() * n);
CREATE FUNCTION days(n int) RETURNS interval RETURN n * interval '1 day';
CREATE FUNCTION some_wait() RETURNS interval RETURN days(below(2) * below(6));
CREATE FUNCTION some_rule() RETURNS text
    RETURN (ARRAY['active_count > 0', 'active_count = total_count', 'active_count * 2 >= total_count',
                  'active_weight * 2 > total_weight', 'total_weight > 9', 'active_count = 0'])[1 + below(6)];
CREATE FUNCTION timeline_of(whole jsonb) RETURNS jsonb
    RETURN whole - '{alert_id, alert_at, event, window_id, id, during, window_start, window_end,
                     active_count, total_count, active_weight, total_weight}'::text[];

-- A device mostly stays in its zone, and a zone in its region.
CREATE PROCEDURE add_row(at int) LANGUAGE sql AS $$
    INSERT INTO beats (ts, tenant, k, v, stage, zone, region, kw)
    SELECT at, nullif(k / 6, 1), k, below(12) - 1, CASE below(10) WHEN 0 THEN 'test' ELSE 'live' END,
           (ARRAY['a', 'A', 'b', NULL])[1 + place], CASE below(12) WHEN 0 THEN 3 ELSE place / 2 END,
           CASE below(10) WHEN 0 THEN 2 ELSE 5 END
    FROM (SELECT k, CASE below(10) WHEN 0 THEN below(4) ELSE k % 3 END AS place
          FROM below(7) AS k OFFSET 0) AS drawn
$$;

-- The counts that a zone's alert should have. It is about one of its window's bounds.
CREATE FUNCTION has_zone_counts(alert jsonb, at bigint) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT jsonb_build_object('active_count', count(*) FILTER (WHERE is_active),
                       'total_count', count(*), 'total_weight', coalesce(sum(kw), 0),
                       'active_weight', coalesce(sum(kw) FILTER (WHERE is_active), 0)) <@ alert
            FROM r_spans s
            WHERE during @> at AND is_active IS NOT NULL
              AND to_jsonb(s) || jsonb_build_object('site', upper(zone)) @> timeline_of(alert));
END
$$;

-- Applies a level's new alerts, one by one. Returns what is wrong with them, or NULL.
CREATE FUNCTION listen_to(name text, horizon int8range) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    listener listeners := (SELECT l FROM listeners l WHERE level = name);
    alert record;
    was known;
    fault text;
BEGIN
    FOR alert IN EXECUTE format('SELECT *, to_jsonb(a) AS whole FROM %s_alerts a
                                 WHERE alert_id > $1 ORDER BY alert_id', name) USING listener.alert_id
    LOOP
        DELETE FROM known WHERE level = name AND window_id = alert.window_id RETURNING * INTO was;
        IF ((alert.event = 'opened' OR was.timeline = timeline_of(alert.whole))
            AND CASE alert.event
                WHEN 'opened' THEN alert.window_id > listener.window_id AND upper_inf(alert.during)
                WHEN 'closed' THEN was.during = int8range(lower(alert.during), NULL)
                                   AND NOT upper_inf(alert.during)
                WHEN 'revised' THEN was.during <> alert.during
                WHEN 'retracted' THEN was.during = alert.during END
            AND (name <> 'zones' OR horizon IS NOT NULL OR alert.event NOT IN ('opened', 'closed')
                 OR has_zone_counts(alert.whole, coalesce(upper(alert.during), lower(alert.during)))))
           IS NOT TRUE THEN
            RETURN format('%s: %s after %s', name, alert.whole, was);
        END IF;
        INSERT INTO known SELECT name, alert.window_id, timeline_of(alert.whole), alert.during
        WHERE alert.event <> 'retracted';
        INSERT INTO heard VALUES (name, alert.event);
        listener := (name, alert.alert_id, greatest(listener.window_id, alert.window_id));
    END LOOP;
    UPDATE listeners SET alert_id = listener.alert_id, window_id = listener.window_id WHERE level = name;

    -- After "retain", a roll-up with waits shows nothing for as long as it is in doubt.
    EXECUTE format($query$
        WITH shown AS MATERIALIZED (
            SELECT timeline_of(to_jsonb(w)) AS timeline, during * $2 AS during FROM %I w WHERE during && $2),
        whole AS (
            SELECT timeline, CASE WHEN $3 THEN int8range(min(lower(during)), NULL) ELSE $2 END AS times
            FROM (TABLE shown UNION ALL SELECT timeline, NULL FROM known WHERE NOT $3) s GROUP BY timeline),
        replayed AS (
            SELECT timeline, during * times FROM known JOIN whole USING (timeline)
            WHERE level = $1 AND during && times)
        SELECT min(difference) FROM (
            SELECT $1 || ' lacks ' || x FROM (TABLE shown EXCEPT ALL TABLE replayed) x
            UNION ALL SELECT $1 || ' has ' || x FROM (TABLE replayed EXCEPT ALL TABLE shown) x
        ) AS all_of_them (difference)$query$, name)
    INTO fault USING name, coalesce(horizon, '(,)'), horizon IS NOT NULL AND name <> 'r' AND EXISTS (
        SELECT FROM windowing.recordings WHERE child IS NOT NULL AND coalesce(open_after, close_after) IS NOT NULL);
    RETURN fault;
END
$$;

CREATE FUNCTION listen_to_all() RETURNS text LANGUAGE sql AS $$
    INSERT INTO listeners SELECT name, 0, 0 FROM windowing.recordings WHERE alerts IS NOT NULL
    ON CONFLICT DO NOTHING;
    SELECT min(coalesce(alerts_error, listen_to(name, windowing.retained(spans, NULL::int8range))))
    FROM windowing.recordings WHERE alerts IS NOT NULL
$$;

CREATE FUNCTION run(seed int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    now int := 10;
    rollups text[] := '{zones, regions, world}';
    is_watched bool;
    retains bool := seed % 4 = 3;
    victims int[];
    victim int;
    step text;
    fault text;
BEGIN
    PERFORM setseed(seed / 10000.0);
    is_watched := below(4) > 0;
    TRUNCATE beats, known, listeners RESTART IDENTITY;
    PERFORM windowing.record('r', 'beats', 'ts', '{k}', 'v > 5', segments => '{stage}',
        parents => '{zone, region}', partition_by => '{tenant}', weight => 'kw', time_unit => '1 day',
        every => NULL, watermark_delay => some_wait(), purge_after => NULL, alerts => below(4) > 0,
        retain => CASE WHEN retains THEN days(12) END,
        silent_after => CASE WHEN is_watched THEN days(4 + below(12)) END,
        when_silent => CASE WHEN is_watched THEN (ARRAY['active', 'inactive', 'absent'])[1 + below(3)] END,
        inactive_when => CASE WHEN is_watched AND below(2) = 0 THEN 'v < 3' END,
        retired_when => CASE WHEN is_watched AND below(2) = 0 THEN 'v = -1' END,
        open_after => some_wait() * is_watched::int, close_after => some_wait() * is_watched::int);
    FOR i IN 1 .. 3 LOOP
        PERFORM windowing.create_rollup(rollups[i], coalesce(rollups[i - 1], 'r'),
            CASE i WHEN 1 THEN ARRAY[CASE below(4) WHEN 0 THEN 'upper(zone) AS site' ELSE 'zone' END]
                   WHEN 2 THEN '{region}' ELSE '{}' END,
            some_rule(), CASE below(3) WHEN 0 THEN '{}'::text[] END, alerts => below(4) > 0,
            open_after => some_wait() * (seed % 3 > 0)::int, close_after => some_wait() * (seed % 3 > 0)::int);
    END LOOP;

    FOR round IN 1 .. 14 LOOP
        step := '';
        FOR i IN 0 .. below(7) LOOP
            victims := ARRAY(SELECT id FROM beats ORDER BY id);
            victim := victims[1 + below(cardinality(victims))];
            CASE below(10)
            WHEN 0 THEN
                CALL add_row(below(now + 1));
                step := step || ' late';
            WHEN 1 THEN
                DELETE FROM beats WHERE id = victim;
                step := step || ' delete';
            WHEN 2 THEN
                UPDATE beats SET v = below(12) - 1 WHERE id = victim;
                step := step || ' update';
            ELSE
                now := now + below(3);
                CALL add_row(now - below(3));
            END CASE;
        END LOOP;
        PERFORM windowing.advance('r');
        fault := listen_to_all();

        CASE below(14)
        WHEN 0, 1, 2 THEN
            now := now + below(5);
            PERFORM windowing.advance('r', now);
            step := step || ' clock';
        WHEN 3 THEN
            IF NOT retains THEN
                PERFORM windowing.reset('r', below(now + 1));
                step := step || ' reset';
            END IF;
        WHEN 4 THEN
            victim := below(6);
            DELETE FROM beats WHERE k = victim;
            PERFORM windowing.forget('r', jsonb_build_object('k', victim));
            DELETE FROM known WHERE timeline -> 'k' = to_jsonb(victim);
            step := step || ' forget';
        WHEN 5 THEN
            PERFORM windowing.alter_rollup(rollups[1 + below(3)], some_rule(), some_wait(), some_wait(), true);
            step := step || ' alter';
        WHEN 6 THEN
            PERFORM windowing.alter_recording('r', format('v > %s', 4 + below(4)), tags => '{id}',
                open_after => some_wait(), close_after => some_wait(), alerts => true);
            step := step || ' conditions';
        WHEN 7, 8 THEN
            IF NOT retains THEN
                PERFORM windowing.alter_rollup(name::regclass, alerts => alerts IS NULL)
                FROM windowing.recordings WHERE child IS NOT NULL AND (alerts IS NULL OR below(2) = 0) ORDER BY name;
                step := step || ' switch';
            END IF;
        ELSE
        END CASE;

        fault := coalesce(fault, listen_to_all());
        IF fault IS NOT NULL THEN
            RETURN format('round %s,%s: %s', round, step, fault);
        END IF;
    END LOOP;
    PERFORM windowing.drop_stream('r', cascade => true);
    RETURN NULL;
END
$$;

-- The first run that fails leaves its recording behind, to be looked at.
CREATE TABLE runs (seed int, fault text);
DO $$
BEGIN
    FOR seed IN 1 .. 9 LOOP
        INSERT INTO runs SELECT seed, run(seed);
        COMMIT;
        EXIT WHEN EXISTS (SELECT FROM runs WHERE fault IS NOT NULL);
    END LOOP;
END
$$;
SELECT seed, fault FROM runs WHERE fault IS NOT NULL;
SELECT level, string_agg(DISTINCT event, ' ') AS events FROM heard GROUP BY level ORDER BY level;

DROP SCHEMA alert_property CASCADE;
