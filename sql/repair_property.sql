-- Repair against the plain query, for every kind of window, on seeded random histories.
SET client_min_messages = warning;
SET jit = off;
CREATE SCHEMA mend;
SET search_path = mend, public;

CREATE FUNCTION pick(n int) RETURNS int LANGUAGE sql AS 'SELECT floor(random() * n)::int';

-- Rows of a query, as a sorted array.
CREATE FUNCTION rows_of(query text) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    rows text[];
BEGIN
    EXECUTE format('SELECT array_agg(q::text ORDER BY q::text) FROM (%s) q', query) INTO rows;
    RETURN coalesce(rows, '{}');
END $$;

-- Rows come around a time that moves on, some far too late. No two have one time, as the source
-- does not say in which order they arrived.
CREATE TABLE ev (ts int UNIQUE, k int, v int, up boolean);
CREATE FUNCTION feed(now int, spread int) RETURNS void LANGUAGE sql AS $$
    INSERT INTO ev
    SELECT now - pick(CASE WHEN pick(4) = 0 THEN spread ELSE 8 END), nullif(pick(3), 0), pick(100),
           pick(3) = 0
    FROM generate_series(1, 6)
    ON CONFLICT DO NOTHING
$$;

CREATE FUNCTION tamper() RETURNS void LANGUAGE sql AS $$
    UPDATE ev SET v = pick(100), up = NOT up WHERE pick(12) = 0;
    UPDATE ev SET k = nullif(pick(3), 0) WHERE pick(20) = 0;
    DELETE FROM ev WHERE pick(10) = 0;
$$;

-- Returns what went wrong, and whether there was anything to mend at all.
CREATE FUNCTION trial(during text, counter text, options text, OUT faults text[], OUT mended boolean)
LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT %s AS during, k, %s AS n, sum(v) AS total FROM ev '
                         'GROUP BY 1, 2 HAVING sum(v) %% 7 > 0', during, counter);
    above text := 'SELECT hop(lower(during), 20, 40) AS during, sum(n) AS n, sum(total) AS total '
                  'FROM s GROUP BY 1';
    live text := 'SELECT during, k, n, total FROM s_live';
    counts boolean := during LIKE 'count%';
    chains boolean := during ~ '^(session|state)';
    reaches_back boolean := chains OR during LIKE 'custom%';
    now int := 0;
    since int;
    outside text;
    before text[];
BEGIN
    faults := '{}';
    mended := false;
    TRUNCATE ev;
    EXECUTE format('SELECT windowing.create_stream(''s'', %L, every => NULL,
                    on_late => ''side_output'', changelog => true %s)',
                   query, options);
    PERFORM windowing.create_stream('above', above, every => NULL, on_late => 'side_output') WHERE NOT counts;

    FOR round IN 1..3 LOOP
        FOR i IN 1..5 LOOP
            now := now + 4 + pick(14);
            PERFORM feed(now, 60);
            PERFORM windowing.advance('s');
            PERFORM windowing.advance(to_regclass('above')) WHERE NOT counts;
        END LOOP;
        PERFORM tamper();

        -- A span: it is right afterwards, and sealed windows that have no part in it stay.
        FOR i IN 1..2 LOOP
            since := now - pick(80);
            outside := format('SELECT * FROM s_live WHERE is_final AND %s', CASE
                -- A late row from before the span gives the rows in between new numbers.
                WHEN counts AND EXISTS (SELECT FROM s_late WHERE ts < since) THEN 'false'
                WHEN counts THEN format('upper(during) <= (SELECT count(*) FROM ev WHERE ts < %s AND k IS NOT DISTINCT FROM s_live.k)', since)
                WHEN chains THEN format('upper(during) < %s', since - 150)
                ELSE format('NOT during && int8range(%s, %s)', since, since + 9) END);
            before := rows_of(outside);
            PERFORM windowing.repair('s', since, since + 9, force => true);
            -- Sessions with limits go on from the stored ones before the span, which may be wrong still.
            IF EXISTS (SELECT FROM windowing.verify('s', since, since + 9)) AND NOT
                    (during ~ '^session.*,.*,' AND EXISTS (SELECT FROM windowing.verify('s', until => since - 1))) THEN
                faults := faults || 'the span is wrong'::text;
            END IF;
            IF NOT rows_of(outside) @> before THEN
                faults := faults || 'another window changed'::text;
            END IF;
            now := now + pick(10);
            PERFORM feed(now, 8);
            PERFORM windowing.advance('s');
            IF NOT rows_of(outside) @> before THEN
                faults := faults || 'another window changed later'::text;
            END IF;
            IF chains AND EXISTS (SELECT FROM s_live a JOIN s_live b
                    ON a.k IS NOT DISTINCT FROM b.k AND a.during < b.during AND a.during && b.during) THEN
                faults := faults || 'windows overlap'::text;
            END IF;
        END LOOP;

        -- All of it, with rows still waiting.
        PERFORM feed(now, 60);
        mended := mended OR EXISTS (SELECT FROM windowing.verify('s'));
        PERFORM windowing.repair('s', force => true);
        IF EXISTS (SELECT FROM windowing.verify('s')) OR EXISTS (SELECT FROM s_late) THEN
            faults := faults || 'not all is mended'::text;
        END IF;
        IF rows_of(live) <> rows_of(query) THEN
            faults := faults || 'it differs from the query'::text;
        END IF;
        IF NOT rows_of(query) @> rows_of('SELECT * FROM s') THEN
            faults := faults || 'the table has a stale row'::text;
        END IF;

        -- An open window may start behind the cascade's watermark: a custom one, or one that a
        -- repair has merged with a sealed one. It is late there, until the cascade is repaired.
        IF reaches_back THEN
            PERFORM windowing.advance('above');
            PERFORM windowing.repair('above', force => true) WHERE EXISTS (SELECT FROM above_late);
        END IF;
        IF NOT counts THEN
            IF EXISTS (SELECT FROM windowing.verify('above'))
                    OR (NOT reaches_back AND rows_of('SELECT during, n, total FROM above_live')
                        <> rows_of(replace(above, 'FROM s', 'FROM s_live'))) THEN
                faults := faults || 'the cascade is wrong'::text;
            END IF;
        END IF;
    END LOOP;

    -- The state that repair left must carry the open windows to their end.
    PERFORM windowing.advance('s', 'infinity');
    IF rows_of(live) <> rows_of(query) THEN
        faults := faults || 'it ends wrong'::text;
    END IF;
    IF rows_of('SELECT * FROM s') <> rows_of($q$
            SELECT during, k, n, total
            FROM (SELECT DISTINCT ON (during, k) * FROM s_changes ORDER BY during, k, change_id DESC) c
            WHERE change_op <> 'delete' $q$) THEN
        faults := faults || 'the changelog does not replay'::text;
    END IF;
    IF EXISTS (SELECT FROM s_changes c WHERE is_final GROUP BY c.during, k HAVING count(*) > 1) THEN
        faults := faults || 'a window is final twice'::text;
    END IF;
    IF EXISTS (SELECT l.during, k FROM s_live l WHERE is_final
               EXCEPT SELECT c.during, k FROM s_changes c WHERE is_final) THEN
        faults := faults || 'a sealed window is never final'::text;
    END IF;
    PERFORM windowing.drop_stream('above', if_exists => true);
    PERFORM windowing.drop_stream('s');
END $$;

-- Each trial is a transaction of its own.
CREATE TABLE outcomes (during text, faults text[], mended boolean);
CREATE PROCEDURE run_trials() LANGUAGE plpgsql AS $$
DECLARE
    t record;
BEGIN
    FOR t IN
        SELECT * FROM unnest(ARRAY[
            'tumble(ts, 10)', 'hop(ts, 4, 14)', 'cumulate(ts, 5, 20)',
            'custom_window(ts, tumble(ts, 10 + v % 2 * 15))', 'session(ts, 7)',
            'slidingwindow(ts, 6, 3)', 'state_window(ts, up)', 'count_window(5, 2, ts)',
            'session(ts, 1 + v % 20)', 'session(ts, 15, 12)', 'session(ts, 1 + v % 30, 40, v % 7 = 0)',
            'slidingwindow(ts, 150)', 'hop(ts, 1, 130)']) during,
        (VALUES ('count(*)', ''),
                ('count(DISTINCT v)', ', allowed_lateness => ''12 s'''),
                ('count(*)', ', emit => ''on_update'', watermark_delay => ''6 s'''),
                ('count(DISTINCT v)', ', watermark_by => ''{k}''')) AS variant (counter, options)
        ORDER BY during COLLATE "C", options COLLATE "C"
    LOOP
        INSERT INTO outcomes SELECT t.during, * FROM trial(t.during, t.counter, t.options);
        COMMIT;
    END LOOP;
END $$;

SELECT setseed(0.37);
CALL run_trials();
SELECT during, array_agg(DISTINCT fault) FILTER (WHERE fault IS NOT NULL) AS faults,
       bool_or(mended) AS had_damage
FROM outcomes LEFT JOIN unnest(faults) fault ON true
GROUP BY during
ORDER BY during COLLATE "C";

DROP SCHEMA mend CASCADE;
