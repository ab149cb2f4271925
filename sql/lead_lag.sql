-- lead_lag pairs each window of one relation with the window of another that starts nearest.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET IntervalStyle = 'postgres';
CREATE SCHEMA lead_lag;
SET search_path = lead_lag, public;

CREATE TABLE ours (site text, during int8range);
CREATE TABLE theirs (LIKE ours);
INSERT INTO ours VALUES ('a', '[10,20)'), ('a', '[50,60)'), ('a', '[100,)'), ('b', '[10,20)'),
    (NULL, '[5,6)'), ('c', '(,5)'), ('c', 'empty'), ('c', NULL);
INSERT INTO theirs VALUES ('a', '[13,30)'), ('a', '[45,70)'), ('a', '[45,47)'), ('a', '[55,56)'),
    ('a', '[111,120)'), (NULL, '[5,9)'), ('c', '(,9)'), ('d', '[10,20)');

-- Of two that are as near the earlier counts, and of two with one start the shorter.
SELECT * FROM windowing.lead_lag('ours', 'theirs', '{site}', 10);

-- The tolerance is inclusive, and NULL is none. The range chooses the target's windows, and clips nothing.
SELECT * FROM windowing.lead_lag('ours', 'theirs', '{site}', 11, '[105,106)');
SELECT * FROM windowing.lead_lag('ours', 'theirs', '{site}', NULL, int8range(200, 300));
SELECT * FROM windowing.lead_lag('ours', 'theirs', '{}', '0', int8range(10, 11));

-- Other types, and multiranges.
CREATE TABLE paris (site text, during tstzrange);
CREATE TABLE tokyo (site text, during tstzmultirange);
INSERT INTO paris VALUES ('a', '[2024-03-05 10:00, 2024-03-05 10:20)'), ('a', '[2024-03-05 11:00,)'),
    ('a', '[-infinity, 2024-01-01)');
INSERT INTO tokyo VALUES ('a', '{[2024-03-05 10:05, 2024-03-05 10:25), [2024-03-05 10:45,)}');
SELECT * FROM windowing.lead_lag('paris', 'tokyo', '{site}', '10 minutes');
SELECT lead FROM windowing.lead_lag('tokyo', 'paris', '{site}');
SELECT lead FROM windowing.lead_lag('paris', 'tokyo', '{site}', interval '1 hour', '[2024-03-06,)');
SELECT lead FROM windowing.lead_lag('paris', 'tokyo', '{site}', '1 hour', tstzrange('2024-03-06', NULL));
CREATE VIEW days AS SELECT daterange('2024-03-01', '2024-03-03') AS during;
CREATE VIEW later_days AS SELECT daterange('2024-03-04', '2024-03-05') AS during;
SELECT * FROM windowing.lead_lag('days', 'later_days', '{}', '1 week', NULL::daterange);
CREATE VIEW local AS SELECT tsrange('2024-03-01', NULL) AS during;
SELECT * FROM windowing.lead_lag('local', 'local', '{}', interval '0', NULL::tsrange);
CREATE VIEW small AS SELECT int4range(-2147483648, 0) AS during;
CREATE VIEW large AS SELECT int4range(2147483646, NULL) AS during;
SELECT * FROM windowing.lead_lag('small', 'large', '{}', 5000000000, NULL::int4range);

-- A recording's window has its true start, whatever the range.
CREATE TABLE ev (ts int, site text, down boolean);
INSERT INTO ev VALUES (12, 'a', true), (40, 'a', false);
SELECT windowing.record('r', 'ev', 'ts', '{site}', 'down', every => NULL);
SELECT windowing.advance('r');
SELECT * FROM windowing.lead_lag('r', 'theirs', '{site}', 5, '[30,35)');

-- Refusals.
CREATE VIEW amounts AS SELECT numrange(1, 2) AS during;
SELECT * FROM windowing.lead_lag('ours', 'theirs', '{site}', -1);
SELECT * FROM windowing.lead_lag('paris', 'tokyo', '{site}', '-1 second');
SELECT * FROM windowing.lead_lag('paris', 'tokyo', '{site}', 'soon');
SELECT * FROM windowing.lead_lag('paris', 'tokyo', '{site}', 5, NULL::tstzrange);
SELECT * FROM windowing.lead_lag('paris', 'tokyo', '{site}', 5);
SELECT * FROM windowing.lead_lag('ours', 'theirs', '{site}', interval '5 s', NULL::int8range);
SELECT * FROM windowing.lead_lag('ours', 'theirs', '{site}', interval '5 s');
SELECT * FROM windowing.lead_lag('ours', 'paris', '{site}', 5);
SELECT * FROM windowing.lead_lag('ours', 'theirs', '{zone}', 5);
SELECT * FROM windowing.lead_lag('ours', 'ev', '{site}', 5);
SELECT * FROM windowing.lead_lag('ours', NULL, '{site}', 5);
SELECT * FROM windowing.lead_lag('amounts', 'amounts', '{}', 5, NULL::numrange);

-- Random windows, against a search for each.
TRUNCATE ours, theirs;
SELECT setseed(0.4);
CREATE FUNCTION random_windows(count int) RETURNS SETOF ours LANGUAGE sql AS $$
    SELECT nullif(floor(random() * 4), 0)::text, int8range(start, start + 1 + floor(random() * 30)::int)
    FROM (SELECT floor(random() * 600)::int FROM generate_series(1, count)) starts (start)
$$;
INSERT INTO ours SELECT * FROM random_windows(300);
INSERT INTO theirs SELECT * FROM random_windows(300);
WITH expected AS (
    SELECT jsonb_build_object('site', site), during, other, lower(other) - lower(during)
    FROM ours LEFT JOIN LATERAL (
        SELECT t.during AS other FROM theirs t
        WHERE t.site IS NOT DISTINCT FROM ours.site AND abs(lower(t.during) - lower(ours.during)) <= 4
        ORDER BY abs(lower(t.during) - lower(ours.during)), t.during LIMIT 1) nearest ON true
    WHERE during && '[50,550)'
), got AS (SELECT * FROM windowing.lead_lag('ours', 'theirs', '{site}', 4, '[50,550)'))
SELECT (SELECT count(other) > 100 AND count(other) < count(*) FROM got), count(*)
FROM ((TABLE expected EXCEPT ALL TABLE got) UNION ALL (TABLE got EXCEPT ALL TABLE expected)) differences;

DROP SCHEMA lead_lag CASCADE;
