-- Streams with many unsealed windows, of which a pass loads or computes only some. Rows come anywhere among
-- those, a few at a time, while the sealing point follows. After each pass the results must be the queries'.
SET client_min_messages = error;
SET jit = off;
CREATE SCHEMA lateness_property;
SET search_path = lateness_property, public;
SELECT FROM setseed(0.17);

CREATE TABLE ev (ts bigint, k int, j text, v numeric, UNIQUE NULLS NOT DISTINCT (k, ts));
CREATE INDEX ON ev (ts);
CREATE TABLE cases (name text, query text, place serial);
INSERT INTO cases VALUES
    ('runs', 'SELECT state_window(ts, v) AS during, k, count(*) AS n FROM ev GROUP BY 1, 2'),
    ('sessions', 'SELECT session(ts, 4, max_length => 9) AS during, k, count(*) AS n FROM ev GROUP BY 1, 2'),
    ('tens', 'SELECT tumble(ts, 10) AS during, k, j, count(DISTINCT v) AS n FROM ev GROUP BY 1, 2, 3'),
    ('by_key', 'SELECT tumble(lower(during), 100) AS during, k, sum(n) AS n FROM tens GROUP BY 1, 2'),
    ('by_both', 'SELECT hop(lower(during), 20, 40) AS during, k, j, max(n) AS n FROM tens WHERE n < 2 GROUP BY 1, 2, 3'),
    ('of_runs', 'SELECT tumble(lower(during), 50) AS during, k, max(n) AS n FROM runs GROUP BY 1, 2');
SELECT count(windowing.create_stream(name, query, allowed_lateness => '150 s', emit => 'on_update', every => NULL))
FROM (SELECT * FROM cases ORDER BY place) AS ordered;
SELECT FROM windowing.record('beats', 'ev', 'ts', '{k}', 'v = 1', silent_after => '6 days', when_silent => 'active',
    allowed_lateness => '150 days', time_unit => '1 day', max_past => NULL, every => NULL);

CREATE FUNCTION play(rounds int) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    one record;
    wrong bigint;
BEGIN
    FOR round IN 1..rounds LOOP
        INSERT INTO ev
        SELECT ts, nullif(floor(random() * 3)::int, 0), chr(97 + floor(random() * 2)::int),
               round(CASE WHEN random() < 0.8 THEN ts / 12 % 2 ELSE floor(random() * 3) END::numeric, floor(random() * 2)::int)
        FROM (SELECT round / 3 * 9 + floor(random() * 140)::int AS ts
              FROM generate_series(1, CASE WHEN round = 1 THEN 150 ELSE 1 + round % 4 END)) AS made
        ON CONFLICT DO NOTHING;
        IF round % 7 = 0 THEN
            UPDATE ev SET j = 'c' WHERE ts = (SELECT max(ts) - round % 50 FROM ev);
        END IF;

        -- A cascade may miss some of upstream's passes.
        FOR one IN SELECT * FROM cases WHERE place <= 3 OR random() < 0.7 ORDER BY place LOOP
            PERFORM windowing.advance(one.name);
            EXECUTE format('SELECT count(*) FROM ((TABLE %1$I EXCEPT ALL %2$s) UNION ALL (%2$s EXCEPT ALL TABLE %1$I)) AS d',
                           one.name, one.query) INTO wrong;
            IF wrong > 0 THEN
                RETURN NEXT format('%s after round %s', one.name, round);
            END IF;
        END LOOP;
        PERFORM windowing.advance('beats');
        IF round % 5 = 0 AND EXISTS (SELECT FROM windowing.verify('beats_spans')) THEN
            RETURN NEXT format('beats after round %s', round);
        END IF;
    END LOOP;
END $$;
SELECT * FROM play(120);

DROP SCHEMA lateness_property CASCADE;
