-- verify lists where a stream's sealed results differ from its query run on the source now.
SET client_min_messages = warning;
CREATE TABLE ev (ts int, k text, v int);
SELECT windowing.create_stream('s', $$
    SELECT tumble(ts, 10) AS during, k, sum(100 / v) AS share, 100 / (sum(v) - 9) AS odd
    FROM ev GROUP BY 1, 2 $$, every => NULL, on_late => 'side_output');

-- Nothing is sealed before the first pass. Rows and windows that fail, and rows without a time,
-- are no results on either side.
INSERT INTO ev VALUES (1, 'a', 10), (2, 'a', 0), (NULL, 'a', 1), (3, 'z', 9), (11, 'a', 10),
    (12, NULL, 10), (21, 'a', 10), (31, 'a', 10);
SELECT * FROM windowing.verify('s');
SELECT * FROM windowing.advance('s');
SELECT * FROM windowing.verify('s');

-- A row that waits for a pass is no difference, unless it is late.
INSERT INTO ev VALUES (32, 'a', 10), (55, 'a', 10);
SELECT * FROM windowing.verify('s');
INSERT INTO ev VALUES (4, 'b', 10);
UPDATE ev SET v = 20 WHERE ts = 12;
DELETE FROM ev WHERE ts = 21;
SELECT * FROM windowing.verify('s');

-- The bounds choose the windows that overlap [since, until).
SELECT problem FROM windowing.verify('s', 19, 20);
SELECT problem FROM windowing.verify('s', since => '20');
SELECT problem FROM windowing.verify('s', until => 11);
SELECT problem FROM windowing.verify('s', 20, 10);
SELECT problem FROM windowing.verify('s', now());

-- It writes nothing, and it is the owner's to call.
BEGIN READ ONLY;
SELECT count(*) FROM windowing.verify('s');
SELECT pg_current_xact_id_if_assigned();
COMMIT;
CREATE ROLE regress_verify_reader;
GRANT SELECT ON s, ev TO regress_verify_reader;
SET ROLE regress_verify_reader;
SELECT * FROM windowing.verify('s');
RESET ROLE;
SELECT windowing.drop_stream('s');

-- Rounding is no difference, in arrays either, and nor is the scale of a number.
SELECT windowing.create_stream('s', $$
    SELECT tumble(ts, 10) AS during, sum(v / 3.0::float8) AS f8, sum(v / 3.0::float4)::float4 AS f4,
           ARRAY[avg(v::float8), 'NaN', NULL] AS list, sum(v)::numeric AS exact, to_json(count(*)) AS doc
    FROM ev GROUP BY 1 $$, every => NULL);
SELECT windows_emitted FROM windowing.advance('s');
UPDATE s SET f8 = f8 * (1 + 1e-14), f4 = f4 * (1 + 1e-6), list[1] = list[1] * (1 + 1e-14),
    exact = exact * 1.00;
SELECT count(*) FROM windowing.verify('s');
UPDATE s SET f8 = f8 * (1 + 1e-6) WHERE lower(during) = 0;
UPDATE s SET list[2] = 0 WHERE lower(during) = 10;
UPDATE s SET doc = '7' WHERE lower(during) = 30;
SELECT problem, stored ->> 'during' AS during FROM windowing.verify('s');
SELECT windowing.drop_stream('s');

-- Nor is it in a value that is made from a float. An exact sum must be exact.
SELECT windowing.create_stream('s', $$
    SELECT tumble(ts, 10) AS during, sum(0.5::float8)::numeric AS rounded, sum(0.5) AS exact,
           jsonb_build_object('mean', avg(0.5::float8), 'unit', 'kg') AS doc
    FROM ev GROUP BY 1 $$, every => NULL);
SELECT windows_emitted FROM windowing.advance('s');
UPDATE s SET rounded = rounded + 1e-14, doc = '{"mean": 0.49999999999999, "unit": "kg"}';
SELECT count(*) FROM windowing.verify('s');
UPDATE s SET exact = exact + 1e-14 WHERE lower(during) = 0;
UPDATE s SET rounded = rounded + 1e-6 WHERE lower(during) = 10;
UPDATE s SET doc = '{"mean": 0.5, "unit": "lb"}' WHERE lower(during) = 30;
SELECT problem, stored ->> 'during' AS during FROM windowing.verify('s');
SELECT windowing.drop_stream('s');

-- With an index on the time, only the rows of the span's windows are read.
CREATE TABLE readings (at timestamptz) WITH (autovacuum_enabled = off);
CREATE INDEX ON readings (at);
INSERT INTO readings SELECT timestamptz '2024-01-01Z' + i * interval '1 minute' FROM generate_series(0, 9999) i;
ANALYZE readings;
SELECT windowing.create_stream('s', $$
    SELECT hop(at, '30 minutes', '1 hour') AS during, count(*) FROM readings GROUP BY 1 $$, every => NULL);
SELECT rows_read FROM windowing.advance('s');
CREATE VIEW rows_read AS
    SELECT seq_tup_read + idx_tup_fetch AS n FROM pg_stat_xact_user_tables WHERE relname = 'readings';
BEGIN;
SELECT n AS before FROM rows_read \gset
SELECT count(*) FROM windowing.verify('s', '2024-01-02 10:00Z', '2024-01-02 10:30Z');
SELECT n - :before BETWEEN 90 AND 100 AS only_those FROM rows_read;
COMMIT;
SELECT windowing.drop_stream('s');

-- The source does not say when, or in which order, its rows arrived.
SELECT windowing.create_stream('s', $$
    SELECT count_window(2) AS during, count(*) FROM ev GROUP BY 1 $$, every => NULL);
SELECT * FROM windowing.verify('s');
SELECT windowing.drop_stream('s');

DROP VIEW rows_read;
DROP TABLE ev, readings;
DROP ROLE regress_verify_reader;
