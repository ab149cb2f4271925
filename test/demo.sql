-- The stage for "make demo": a shop's clicks, visitors who make them, and a way to print windows.
-- The streams and roll-ups themselves are in test/demo, which shows them.

CREATE EXTENSION windowing;

CREATE TABLE clicks (ts timestamptz NOT NULL DEFAULT now(), visitor text, page text);
CREATE TABLE till_reports (ts timestamptz, till int, store text, city text, is_up boolean);
CREATE TABLE heartbeats (ts timestamptz, freezer text, zone text);

CREATE SCHEMA demo;

-- A visitor arrives every two seconds and clicks for one to four. Clicks come a little out of order.
CREATE PROCEDURE demo.make_traffic() LANGUAGE plpgsql AS $$
DECLARE
    visitors text[] := '{ada,ben,cleo,dev,elif,finn,gita,hugo}';
    pages text[] := '{/,/search,/item,/item,/cart}';
BEGIN
    FOR tick IN 0 .. 36000 LOOP
        INSERT INTO clicks
        SELECT clock_timestamp() - random() * interval '0.4 seconds',
               visitors[1 + arrival % cardinality(visitors)],
               pages[1 + floor(random() * cardinality(pages))::int]
        FROM generate_series(greatest(tick / 20 - 1, 0), tick / 20) AS arrival
        WHERE tick - 20 * arrival < 10 + (arrival * 13 + 4) % 30
          AND (random() < 0.7 OR tick % 5 = 0);
        COMMIT;
        PERFORM pg_sleep(0.1);
    END LOOP;
END
$$;

-- An hour of reports, one a minute from each till. Two tills are still down at the end of it.
CREATE PROCEDURE demo.report_tills() LANGUAGE sql AS $$
    INSERT INTO till_reports
    SELECT now() - (60 - minute) * interval '1 minute', till, store, 'Oslo', NOT down @> minute
    FROM (VALUES (1, 'harbour', '{[5,20)}'::int4multirange), (2, 'harbour', '{[11,26)}'),
                 (3, 'harbour', '{[23,32)}'), (4, 'station', '{[2,8), [44,60)}'),
                 (5, 'station', '{[50,60)}')) AS tills (till, store, down),
         generate_series(0, 59) AS minute;
$$;

-- Four a second from each freezer, but for a while none from the two in the cellar.
CREATE PROCEDURE demo.send_heartbeats() LANGUAGE plpgsql AS $$
BEGIN
    FOR tick IN 0 .. 14400 LOOP
        INSERT INTO heartbeats
        SELECT clock_timestamp(), freezer, zone
        FROM (VALUES ('fish', 'cellar', '[4,28)'::int4range), ('meat', 'cellar', '[8,32)'),
                     ('ice', 'shop', 'empty')) AS freezers (freezer, zone, quiet)
        WHERE NOT quiet @> tick;
        COMMIT;
        PERFORM pg_sleep(0.25);
    END LOOP;
END
$$;

CREATE FUNCTION demo.span(during tstzrange) RETURNS text
RETURN to_char(lower(during), 'HH24:MI:SS.FF1') || ' to ' || to_char(upper(during), 'HH24:MI:SS.FF1');

CREATE TABLE demo.printed (relation text, line text, PRIMARY KEY (relation, line));

-- The rows of the streams' tables that no earlier call has returned.
CREATE FUNCTION demo.news() RETURNS SETOF demo.printed LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    INSERT INTO demo.printed
    SELECT relation, line
    FROM (SELECT upper(during), 'traffic',
                 format('%s  %3s clicks %s', demo.span(during), clicks, repeat('#', clicks::int))
          FROM traffic
          UNION ALL
          SELECT upper(during), 'visits',
                 format('%s  %3s clicks by %s', demo.span(during), clicks, visitor)
          FROM visits
          UNION ALL
          SELECT ts, 'visits_late',
                 format('%-24s  %s''s click is %s: no window changes, and the row is kept here',
                        to_char(ts, 'HH24:MI:SS.FF1'), visitor, late_reason)
          FROM visits_late) AS lines (at, relation, line)
    ORDER BY at
    ON CONFLICT DO NOTHING
    RETURNING *;
END
$$;

-- The same for the alerts.
CREATE FUNCTION demo.alerts() RETURNS SETOF demo.printed LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY
    INSERT INTO demo.printed
    SELECT relation, format('%s  %-9s %s', to_char(alert_at, 'HH24:MI:SS.FF1'), event, what)
    FROM (SELECT alert_at, 'offline', event, freezer FROM offline_alerts
          UNION ALL
          SELECT alert_at, 'zone_down', event, format('%s, with %s of %s offline', zone, active_count, total_count)
          FROM zone_down_alerts) AS alerts (alert_at, relation, event, what)
    ORDER BY alert_at
    ON CONFLICT DO NOTHING
    RETURNING *;
END
$$;
