-- Weeks, months and time zones, for tumble, hop and cumulate.
SET datestyle = ISO;
SET timezone = 'UTC';
SET intervalstyle = postgres;
SET jit = off;

-- Whole weeks begin on Monday, however they are spelled. Months and years follow the calendar.
SELECT size, tumble(date '2024-02-29', size)
FROM unnest('{1 week, 168 hours, 2 weeks, 1 month, 3 months, 1 year, 10 years}'::interval[]) size;

-- A month that lacks the origin's day has the boundary on its last day. The next one is unharmed.
SELECT tumble_series(date '2023-02-01', date '2023-05-01', '1 month', origin => '2000-01-31 09:00');
SELECT tumble(date '2023-06-01', '1 year', origin => '2000-02-29'),
       tumble(date '0001-02-01 BC', '1 month');

-- With a zone, boundaries and the origin are on its clock. A day may have 23 or 25 hours.
SET timezone = 'America/New_York';
SELECT w, extract(epoch FROM upper(w) - lower(w))::int / 3600 AS hours
FROM unnest('{2024-03-10 12:00, 2024-11-03 12:00}'::timestamptz[]) ts,
     tumble(ts, '1 day', 'America/New_York') w;

-- 02:30 is skipped, so that boundary is at the jump.
SELECT tumble(timestamptz '2024-03-10 12:00', '1 day', 'America/New_York', '2000-01-01 02:30');

-- 01:00 comes twice, and begins two hours. A day that begins at 01:00 begins only once.
SELECT tumble_series(timestamptz '2024-11-03', '2024-11-03 02:30', '1 hour', 'America/New_York');
SELECT tumble(timestamptz '2024-11-03 01:30-05', '1 day', 'America/New_York', '2000-01-01 01:00');

-- A hop window is a number of slides, whatever their lengths. A long day has one step more.
SELECT hop(timestamptz '2024-11-03 12:00', '1 day', '2 days', 'America/New_York');
SELECT hop(timestamptz '2024-11-03 01:30-04', '1 hour', '2 hours', 'America/New_York');
SELECT count(*) FROM cumulate(timestamptz '2024-11-03', '1 hour', '1 day', 'America/New_York');
SELECT hop(date '2024-02-29', '1 month', '3 months');

-- Samoa skipped 30 December 2011.
SET timezone = 'Pacific/Apia';
SELECT tumble_series(timestamptz '2011-12-29', '2012-01-01', '1 day', 'Pacific/Apia');
SET timezone = 'UTC';

-- Zones are named as in AT TIME ZONE, and may differ from row to row. MSK was UTC+4 in 2012.
SELECT zone, lower(w), lower(w) = timestamp '2012-07-01' AT TIME ZONE zone AS agrees
FROM unnest('{europe/paris, Asia/Kathmandu, EST, pdt, MSK, UTC+3, UTC}'::text[]) zone,
     tumble(timestamptz '2012-07-15', '1 month', zone) w;

-- The session's zone plays no part, even if it has its own meaning for an abbreviation.
SET timezone = 'Asia/Shanghai';
SELECT lower(tumble(timestamptz '2024-01-15', '1 month', 'CST')) AT TIME ZONE 'UTC' AS us_central;
SET timezone = 'UTC';

-- Refusals.
SELECT tumble(NULL::timestamptz, '1 day', 'Mars/Olympus');
SELECT tumble(timestamp '2024-05-06', '1 day', 'Europe/Paris');
SELECT hop(date '2024-05-06', '1 day', '2 days', 'Europe/Paris');
SELECT hop(now(), '2 hours', '5 hours', 'Europe/Paris');
SELECT hop(now(), '2 months', '3 months');
SELECT hop(now(), '1 day', '1 month');
SELECT hop(now(), '1 month', '1 day');

-- The calendar reaches the limits of the type, and no further.
SELECT tumble(timestamptz '4714-12-15 BC', '1 month', 'UTC+3'),
       tumble(timestamptz '294276-11-15', '1 month', 'UTC+3');
SELECT tumble(timestamptz '294276-12-15', '1 month', 'America/New_York');
SELECT tumble(timestamptz '4714-11-25 BC', '1 month', 'Europe/Paris');
SELECT tumble(timestamp '2024-05-06', '178000000 years');

-- Summer time goes on after the end of a zone's table: the clock shows midnight at every boundary.
SELECT count(*) AS months,
       count(*) FILTER (WHERE to_char(lower(w) AT TIME ZONE 'Europe/Paris', 'DD HH24:MI')
                              = '01 00:00') AS at_midnight
FROM tumble_series(timestamptz '2000-01-01', '2999-12-15', '1 month', 'Europe/Paris') w;

-- The independent answer: read the clock every quarter of an hour around a change, and apply the
-- rules to what it shows.
CREATE TABLE changes (zone text, day timestamptz);
INSERT INTO changes VALUES
    ('America/New_York', '2024-03-10'), ('America/New_York', '2024-11-03'),
    ('Europe/Dublin', '2023-10-29'),
    ('Australia/Lord_Howe', '2023-04-01'), ('Australia/Lord_Howe', '2023-09-30'), -- half an hour
    ('Asia/Kathmandu', '1985-12-31'),                                             -- a quarter
    ('Antarctica/Troll', '2023-03-26'), ('Antarctica/Troll', '2023-10-29'),       -- two hours
    ('America/Sao_Paulo', '2017-10-15'), ('America/Asuncion', '2023-10-01'),      -- no midnight
    ('America/Havana', '2020-11-01'), ('Asia/Amman', '2021-10-28'),               -- two midnights
    ('America/Sao_Paulo', '2018-02-18'),                                          -- back at midnight
    ('Pacific/Apia', '2011-12-30'),                                               -- a day skipped
    ('Pacific/Kwajalein', '1969-09-30');                                          -- 23 hours again

CREATE TABLE clock AS
SELECT zone, day, ts, ts AT TIME ZONE zone AS shows,
       (ts - interval '15 minutes') AT TIME ZONE zone + interval '15 minutes' AS expected,
       max(ts AT TIME ZONE zone) OVER (PARTITION BY zone, day ORDER BY ts
                                       ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS latest
FROM changes, generate_series(day - interval '8 days', day + interval '9 days', '15 minutes') ts;

SELECT count(*) AS clock_changes FROM clock WHERE shows <> expected;

-- The boundaries of each length, from two origins, numbered.
CREATE TABLE boundaries AS
SELECT zone, day, length, origin, ts,
       row_number() OVER (PARTITION BY zone, day, length, origin ORDER BY ts) AS n
FROM clock,
     unnest('{30 minutes, 1 hour, 90 minutes, 6 hours, 1 day, 2 days}'::interval[]) length,
     unnest('{1900-01-01, 1900-01-01 01:45}'::timestamp[]) origin,
     date_bin(length, shows, origin) last_boundary
WHERE CASE WHEN length < '1 day' THEN last_boundary >= least(shows, expected)
           ELSE last_boundary > latest END;
CREATE INDEX ON boundaries (zone, day, length, origin, n);

CREATE TABLE tiles AS
SELECT zone, day, length, origin, n, tstzrange(ts, next) AS tile
FROM (SELECT *, lead(ts) OVER (PARTITION BY zone, day, length, origin ORDER BY n) AS next
      FROM boundaries) b
WHERE next > day - interval '12 hours' AND ts < day + interval '36 hours';
ANALYZE boundaries, tiles;

-- Each tile's first and last instants, and a random one, in random order.
SELECT setseed(0.4);
CREATE TABLE samples AS
SELECT tiles.*, ts
FROM tiles, unnest(ARRAY[lower(tile), upper(tile) - interval '1 microsecond',
                         lower(tile) + random() * 0.99 * (upper(tile) - lower(tile))]) ts
ORDER BY random();

SELECT count(*) > 10000 AS enough,
       count(*) FILTER (WHERE tumble(ts, length, zone, origin) IS DISTINCT FROM tile) AS wrong
FROM samples;

SELECT count(*) AS series,
       count(*) FILTER (WHERE tiles <> ARRAY(SELECT tumble_series(start, stop, length, zone,
                                                                  origin))) AS wrong
FROM (SELECT zone, length, origin, array_agg(tile ORDER BY n) AS tiles,
             min(lower(tile)) AS start, max(upper(tile)) AS stop
      FROM tiles GROUP BY zone, day, length, origin) t;

-- A hop window of three slides runs from a boundary to the third after it.
SELECT count(*) FILTER (WHERE ARRAY(SELECT hop(s.ts, length, 3 * length, zone, origin)) <> ARRAY(
    SELECT tstzrange(a.ts, b.ts)
    FROM boundaries a JOIN boundaries b USING (zone, day, length, origin)
    WHERE (zone, day, length, origin) = (s.zone, s.day, s.length, s.origin)
      AND a.n BETWEEN s.n - 2 AND s.n AND b.n BETWEEN s.n + 1 AND s.n + 3 AND b.n = a.n + 3
    ORDER BY a.n)) AS wrong
FROM samples s;

-- A cumulate window runs from the start of the size's tile to a later step boundary in that tile.
SELECT count(*) > 1000 AS enough,
       count(*) FILTER (WHERE ARRAY(SELECT cumulate(s.ts, step, length, zone, origin)) <> ARRAY(
           SELECT tstzrange(lower(s.tile), b.ts)
           FROM boundaries b
           WHERE (zone, day, length, origin) = (s.zone, s.day, step, s.origin)
             AND b.ts > s.ts AND b.ts <= upper(s.tile)
           ORDER BY b.n)) AS wrong
FROM samples s, unnest('{30 minutes, 1 hour, 1 day}'::interval[]) step
WHERE length >= '6 hours' AND step <= length;

-- A month begins when the clock first shows it. Several of these changes are at the turn of one.
SELECT count(*) FILTER (WHERE NOT tumble(ts, '1 month', zone) @> ts
                           OR (lower(tumble(ts, '1 month', zone)) = ts)
                              <> (date_trunc('month', shows) > latest)) AS wrong
FROM clock;

-- Months from a random origin agree with adding them to it.
SELECT count(*) AS samples,
       count(*) FILTER (WHERE tumble(start + random() * 0.99 * (stop - start), size, NULL, origin)
                              = tsrange(start, stop)
                          AND tumble(start, size, NULL, origin) = tsrange(start, stop)
                          AND upper(tumble(start - interval '1 microsecond', size, NULL, origin))
                              = start) AS agree
FROM (SELECT timestamp '1990-01-01' + random() * interval '8000 days' AS origin,
             ceil(random() * 14) * interval '1 month' AS size, (random() * 6000 - 3000)::int AS k
      FROM generate_series(1, 5000)) s,
     LATERAL (SELECT origin + k * size AS start, origin + (k + 1) * size AS stop) w;

DROP TABLE changes, clock, boundaries, tiles, samples;
