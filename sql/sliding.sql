-- slidingwindow: a window around each distinct time of a key's rows, both ends included.
-- Random data is in query_property.sql.
SET datestyle = ISO;
SET timezone = 'UTC';
\pset null (null)

CREATE TABLE payments (card text, ts timestamp, amount int);
INSERT INTO payments VALUES
    ('a', '2024-05-06 10:00', 1), ('a', '2024-05-06 10:05', 2), ('a', '2024-05-06 10:05', 4),
    ('a', '2024-05-06 10:10', 8), ('a', '2024-05-06 10:11', 16), ('b', '2024-05-06 10:06', 32),
    ('b', NULL, 64), ('b', 'infinity', 128);

-- Two rows at one time share a window. A row exactly the lookback ago is in it.
SELECT card, slidingwindow(ts, '10 minutes') AS during, sum(amount)
FROM payments GROUP BY card, during ORDER BY card, during;

-- With a lookahead.
SELECT slidingwindow(ts, '1 minute', lookahead => '5 minutes') AS during, sum(amount), min(amount)
FROM payments WHERE card = 'a' GROUP BY during ORDER BY during;

-- Either may be zero. An int8range shows the integer after an inclusive end.
SELECT slidingwindow(t, 0), count(*) FROM unnest('{1, 1, 2}'::int[]) t GROUP BY 1 ORDER BY 1;
SELECT slidingwindow(d, '1 day'), count(*)
FROM unnest('{2024-05-06, 2024-05-07}'::date[]) d GROUP BY 1 ORDER BY 1;
SELECT slidingwindow(timestamptz '2024-05-06 10:00', '0', '1 hour') GROUP BY 1;

-- A condition on the window drops windows, and leaves their rows to the others.
SELECT * FROM (SELECT slidingwindow(ts, '10 minutes') AS during, sum(amount)
               FROM payments WHERE card = 'a' GROUP BY during) w
WHERE upper(during) = '2024-05-06 10:10';

-- Both bounds must fit the type.
SELECT slidingwindow(t, 1, 1)
FROM unnest('{-9223372036854775807, 9223372036854775805}'::bigint[]) t GROUP BY 1 ORDER BY 1;
SELECT slidingwindow(-9223372036854775807, 2) GROUP BY 1;
SELECT slidingwindow(9223372036854775807, 2) GROUP BY 1;
SELECT slidingwindow(timestamp '4714-11-24 00:00 BC', '1 second') GROUP BY 1;

-- Refusals.
SELECT slidingwindow(ts, NULL) FROM payments GROUP BY 1;
SELECT slidingwindow(ts, '1 minute', NULL) FROM payments GROUP BY 1;
SELECT slidingwindow(ts, '-1 minute') FROM payments GROUP BY 1;
SELECT slidingwindow(ts, '1 minute', '1 year') FROM payments GROUP BY 1;
SELECT slidingwindow('ss', 10) FROM payments GROUP BY 1;
SELECT slidingwindow(ts, '1 minute') FROM payments;

DROP TABLE payments;
