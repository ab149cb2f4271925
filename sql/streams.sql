-- A stream: the windows of a query, written to a table as they close.
-- "every => NULL" keeps the worker out of it, so that each pass here is a call of advance().
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';

CREATE TABLE requests (id serial PRIMARY KEY, ts timestamptz, visitor text, bytes int);
INSERT INTO requests (ts, visitor, bytes) VALUES
    ('2024-01-01 10:00:10', 'ann', 100), ('2024-01-01 10:00:50', 'ann', 20), ('2024-01-01 10:01:02', 'bob', 3);

SELECT windowing.create_stream('traffic', $$
    SELECT tumble(ts, '1 minute') AS during, visitor, count(*) AS hits, sum(bytes) AS bytes
    FROM requests GROUP BY during, visitor
$$, every => NULL, on_late => 'side_output', purge_after => '0');

SELECT indexdef FROM pg_indexes WHERE tablename = 'traffic' ORDER BY indexname;

-- The first pass reads the rows that are there. The watermark is 10:00:57, so nothing closes.
SELECT * FROM windowing.advance('traffic');

-- A row may be out of order by watermark_delay. This one takes the watermark to 10:01:00.
INSERT INTO requests (ts, visitor, bytes) VALUES ('2024-01-01 10:00:58', 'bob', 5), ('2024-01-01 10:01:05', 'ann', 1);
SELECT * FROM windowing.advance('traffic');
SELECT * FROM traffic ORDER BY during, visitor;

-- A row for a sealed window is late, and so is listed. A row without a time is too.
INSERT INTO requests (ts, visitor, bytes) VALUES ('2024-01-01 10:00:59', 'ann', 7), (NULL, 'bob', 8), ('infinity', 'bob', 9);
SELECT * FROM windowing.advance('traffic');
SELECT id, ts, visitor, bytes, late_id, late_reason FROM traffic_late ORDER BY late_id;

-- The update reaches the unsealed windows. The purges change nothing.
UPDATE requests SET bytes = 0;
DELETE FROM requests WHERE visitor = 'bob';
TRUNCATE requests;
SELECT * FROM windowing.advance('traffic');

-- up_to raises the watermark, and never lowers it. 'infinity' goes just far enough.
SELECT * FROM windowing.advance('traffic', '2024-01-01 10:01:59');
SELECT * FROM windowing.advance('traffic', '2020-01-01');
SELECT * FROM windowing.advance('traffic', 'infinity');
SELECT * FROM traffic ORDER BY during, visitor;
SELECT watermark, rows_read, rows_late, rows_failed, windows_emitted FROM windowing.streams;
SELECT windowing.advance('traffic', now() + interval '1 hour');
SELECT windowing.advance('traffic', 7);

-- A pass is part of its caller's transaction, and sees that transaction's rows.
BEGIN;
INSERT INTO requests (ts, visitor, bytes) VALUES ('2024-01-01 10:02:00', 'cat', 1);
SELECT * FROM windowing.advance('traffic', 'infinity');
SELECT count(*) FROM traffic;
ROLLBACK;
SELECT count(*) FROM traffic;

-- A pass that finds nothing to do writes nothing.
BEGIN;
SELECT * FROM windowing.advance('traffic');
SELECT pg_current_xact_id_if_assigned() IS NULL AS wrote_nothing;
COMMIT;

-- A row far ahead of the clock is counted, but does not make the others late.
INSERT INTO requests (ts, visitor, bytes) VALUES (now() + interval '1 day', 'dan', 1);
SELECT * FROM windowing.advance('traffic', 'infinity');
INSERT INTO requests (ts, visitor, bytes) VALUES (now() - interval '10 minutes', 'eve', 1);
SELECT * FROM windowing.advance('traffic', 'infinity');
SELECT visitor, is_final FROM traffic_live WHERE visitor > 'cat' ORDER BY visitor;

-- One that is a little ahead moves the watermark only as far as the clock.
INSERT INTO requests (ts, visitor, bytes) VALUES (now() + interval '4 minutes', 'fay', 1);
SELECT * FROM windowing.advance('traffic');
SELECT watermark BETWEEN now() - interval '1 minute' AND now() AS at_the_clock FROM windowing.streams;

SELECT windowing.drop_stream('traffic');
TRUNCATE requests;

-- on_late => 'drop' only counts late rows. The window and the key are added if they are left out.
SELECT windowing.create_stream('busy', $$
    SELECT count(*) AS hits FROM requests WHERE bytes > 0 GROUP BY tumble(ts, '1 minute'), visitor HAVING count(*) > 1
$$, watermark_delay => '0', on_late => 'DROP', every => NULL);
INSERT INTO requests (ts, visitor, bytes) VALUES
    ('2024-01-01 10:00:01', 'ann', 1), ('2024-01-01 10:00:02', 'ann', 1), ('2024-01-01 10:00:03', 'ann', 0),
    ('2024-01-01 10:00:04', 'bob', 1);
SELECT * FROM windowing.advance('busy');

-- A row that WHERE leaves out still tells the time.
INSERT INTO requests (ts, visitor, bytes) VALUES ('2024-01-01 10:01:00', 'ann', 0);
SELECT * FROM windowing.advance('busy');
TABLE busy;
INSERT INTO requests (ts, visitor, bytes) VALUES ('2024-01-01 10:00:30', 'ann', 1), (NULL, 'ann', 1);
SELECT * FROM windowing.advance('busy');
SELECT late_reason FROM busy_late;

-- Pausing is for the worker: advance() still works.
SELECT windowing.pause('busy');
SELECT status FROM windowing.streams;
SELECT * FROM windowing.advance('busy');
SELECT windowing.resume('busy');
SELECT status FROM windowing.streams;

-- Dropping a stream takes all that is its own, and nothing else unless asked to.
CREATE VIEW top AS SELECT * FROM busy ORDER BY hits DESC LIMIT 10;
SELECT windowing.drop_stream('busy');
SET client_min_messages = warning;
SELECT windowing.drop_stream('busy', cascade => true);
RESET client_min_messages;
SELECT windowing.drop_stream('busy');
SELECT windowing.drop_stream('busy', if_exists => true);
SELECT windowing.drop_stream('requests');
SELECT relname FROM pg_class WHERE relname ~ '^(busy|traffic|top$)'
UNION ALL SELECT tgname FROM pg_trigger WHERE tgrelid = 'requests'::regclass;

DROP TABLE requests;
