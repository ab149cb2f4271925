-- alter_stream changes a stream's options or its query. What is sealed stays sealed.
SET client_min_messages = warning;
\set SHOW_CONTEXT never
CREATE SCHEMA altering;
SET search_path = altering, public;
CREATE TABLE ev (ts bigint, k text, v int, note text);
CREATE PROCEDURE feed(k text, VARIADIC times bigint[]) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ev SELECT t, k, t, 'n' || t FROM unnest(times) t;
    PERFORM windowing.advance('s');
END $$;
CREATE PROCEDURE start(query text, lateness interval = '0', by text[] = NULL) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.drop_stream('s', true, true);
    DELETE FROM ev;
    PERFORM windowing.create_stream('s', query, every => NULL,
        on_late => 'side_output', allowed_lateness => lateness,
                                    watermark_by => by);
END $$;
CREATE PROCEDURE requery(query text) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM windowing.alter_stream('s', query => query);
END $$;

-- Options that are left out stay as they are. "disable" sets them to NULL.
CALL start('SELECT tumble(ts, 10) AS during, k, count(*) AS n FROM ev GROUP BY 1, 2');
SELECT windowing.alter_stream('s', on_late => 'DROP', idle_timeout => '1 day', retain_late => '1 day');
SELECT windowing.alter_stream('s', on_late => 'side_output', disable => '{Idle_Timeout}');
SELECT on_late, idle_timeout, retain_late IS NOT NULL AS retains, every
FROM windowing.streams WHERE stream = 's'::regclass;

SELECT windowing.alter_stream('s', disable => '{evry}');
SELECT windowing.alter_stream('s', disable => '{emit}');
SELECT windowing.alter_stream('s', every => '1 s', disable => '{every}');
SELECT windowing.alter_stream('s', watermark_delay => '-1 s');
SELECT windowing.alter_stream('s', watermark_by => '{k}');
SELECT windowing.alter_stream('s', max_future => '1 s');
SELECT windowing.alter_stream('ev', every => '1 s');

-- More lateness unseals nothing, and a longer delay does not take the watermark back.
CALL feed('a', 1, 2, 10);
SELECT windowing.alter_stream('s', allowed_lateness => '100', watermark_delay => '3');
CALL feed('a', 5);
SELECT watermark_integer, rows_late FROM windowing.streams WHERE stream = 's'::regclass;
CALL feed('a', 25);
SELECT * FROM s_live ORDER BY 1;

-- A changelog that is turned on begins with the rows that there are. Less lateness seals at once.
SELECT windowing.alter_stream('s', changelog => true, allowed_lateness => '0');
CALL feed('a', 26);
-- Open windows appear with on_update, and go again with on_close.
SELECT windowing.alter_stream('s', emit => 'on_update');
SELECT * FROM windowing.advance('s');
SELECT windowing.alter_stream('s', emit => 'on_close');
SELECT * FROM windowing.advance('s');
SELECT change_id, change_op, is_final, during, n FROM s_changes ORDER BY 1;

-- A changelog that is turned off is kept, and change_id runs on in the next one.
SET client_min_messages = notice;
SELECT windowing.alter_stream('s', changelog => false);
SET client_min_messages = warning;
SELECT windowing.alter_stream('s', changelog => true);
DROP TABLE s_changes;
SELECT windowing.alter_stream('s', changelog => true);

-- A new column is NULL in sealed rows. The open window is computed again, with the row that waited.
CREATE ROLE regress_alter_reader;
GRANT SELECT ON s_live TO regress_alter_reader;
COMMENT ON VIEW s_live IS 'kept';
INSERT INTO ev VALUES (27, 'a', 27);
CALL requery('SELECT tumble(ts, 10) AS during, k, count(*) AS n, sum(v) AS total FROM ev GROUP BY 1, 2');
SELECT * FROM s_live ORDER BY 1;
SELECT has_table_privilege('regress_alter_reader', 's_live', 'SELECT'), obj_description('s_live'::regclass);
CALL feed('a', 3, 28, 40);
SELECT change_id, change_op, is_final, during, n, total FROM s_changes ORDER BY 1;
SELECT ts, v, late_reason FROM s_late ORDER BY late_id;

-- A view on the live view goes on working. Added columns go at the end, wherever the query has them.
CREATE VIEW mine AS SELECT during, n, is_final FROM s_live;
CALL feed('a', 41, 42);
CALL requery('SELECT tumble(ts, 10) AS during, k, max(note) AS note, count(*) AS n, sum(v) AS total
              FROM ev WHERE v <> 41 GROUP BY 1, 2');
SELECT * FROM s_live ORDER BY 1;
SELECT * FROM mine WHERE NOT is_final;
CALL feed('a', 53);
SELECT * FROM s ORDER BY 1;

-- if_not_exists compares with the query as it is now.
SELECT windowing.create_stream('s', 'select tumble(ts, 10) during, k, max(note) note, count(*) n,
    sum(v) total from ev where v <> 41 group by during, k;', if_not_exists => true);
SELECT windowing.create_stream('s', 'SELECT tumble(ts, 10) AS during, k, count(*) AS n FROM ev GROUP BY 1, 2',
    if_not_exists => true);

-- What sealed rows mean cannot change.
CALL start('SELECT tumble(ts, 10) AS during, k, count(*) AS n, min(v) AS least FROM ev GROUP BY 1, 2');
CREATE TABLE other (LIKE ev);
CALL requery('SELECT tumble(ts, 20) AS during, k, count(*) AS n, min(v) AS least FROM ev GROUP BY 1, 2');
CALL requery('SELECT tumble(ts, 10) AS during, note AS k, count(*) AS n, min(v) AS least FROM ev GROUP BY 1, 2');
CALL requery('SELECT tumble(ts, 10) AS during, k, min(v) AS least, count(*) AS n FROM ev GROUP BY 1, 2');
CALL requery('SELECT tumble(ts, 10) AS during, k, count(*) AS n, min(ts) AS least FROM ev GROUP BY 1, 2');
CALL requery('SELECT tumble(ts, 10) AS during, min(note) AS k, count(*) AS n, min(v) AS least FROM ev GROUP BY 1, ev.k');
CALL requery('SELECT tumble(ts, 10) AS during, k, count(*) AS n, min(v) AS least, true AS is_final FROM ev GROUP BY 1, 2');

-- A lookup may be added. The rows that it drops have not been purged.
CALL feed('a', 1, 2);
INSERT INTO other (k, v) VALUES ('a', 2);
CALL requery('SELECT tumble(e.ts, 10) AS during, e.k, count(*) AS n, min(e.v) AS least
              FROM other o JOIN ev e USING (k, v) GROUP BY 1, 2');
SELECT * FROM s_live;

-- Rows on which the new query fails are listed.
CALL feed('a', 3);
CALL requery('SELECT tumble(ts, 10) AS during, k, count(*) AS n, min(v) AS least, sum(6 / (v - 3)) AS odd
              FROM ev GROUP BY 1, 2');
SELECT * FROM s_live;
SELECT ts, late_reason, late_detail FROM s_late;

-- The next query fails on another row. Sealed windows keep their errors, and gain none.
CALL feed('a', 13, 14, 23, 24, 25);
CALL requery('SELECT tumble(ts, 10) AS during, k, count(*) AS n, min(v) AS least, sum(6 / (v % 10 - 3)) AS odd
              FROM ev GROUP BY 1, 2');
SELECT ts FROM s_late ORDER BY late_id;
CALL requery('SELECT tumble(ts, 10) AS during, k, count(*) AS n, min(v) AS least, sum(6 / (v % 10 - 4)) AS odd,
              max(note) FROM ev GROUP BY 1, 2');
CALL requery('SELECT tumble(ts, 10) AS during, k, count(*) AS n, min(v) AS least, sum(12 / (v % 10 - 4)) AS odd,
              max(note) FROM ev GROUP BY 1, 2');
SELECT ts, note FROM s_late ORDER BY late_id;
SELECT during, n FROM s_live ORDER BY 1;

-- No row is both counted and listed. The one at 8 would join the open session, but stays late.
CALL start('SELECT session(ts, 10) AS during, count(*) AS n FROM ev GROUP BY 1');
CALL feed('a', 16, 24);
CALL feed('a', 8);
CALL requery('SELECT session(ts, 10) AS during, count(*) AS n, sum(v) AS total FROM ev GROUP BY 1');
SELECT *, (SELECT array_agg(ts) FROM s_late) AS late FROM s_live;
-- One inside an open run is counted now.
CALL start('SELECT state_window(ts, k) AS during, count(*) AS n FROM ev GROUP BY 1');
CALL feed('a', 1, 20);
CALL feed('a', 8);
CALL requery('SELECT state_window(ts, k) AS during, count(*) AS n, sum(v) AS total FROM ev GROUP BY 1');
SELECT *, (SELECT array_agg(ts) FROM s_late) AS late FROM s_live;

-- The late row at 8 is read again, but does not join the sealed session to the open one.
CALL start('SELECT session(ts, 10) AS during, k, count(*) AS n FROM ev GROUP BY 1, 2');
CALL feed('a', 0, 15);
CALL feed('a', 8);
CALL requery('SELECT session(ts, 10) AS during, k, count(*) AS n, sum(v) AS total FROM ev GROUP BY 1, 2');
-- Nor does the next one.
CALL feed('a', 9, 23, 31, 39);
SELECT * FROM s_live ORDER BY 1;
-- A filter splits the open session. Its first part is over, and is written at once.
CALL requery('SELECT session(ts, 10) AS during, k, count(*) AS n, sum(v) AS total FROM ev
              WHERE v <> 23 GROUP BY 1, 2');
SELECT * FROM s_live ORDER BY 1;

-- Without the row at 10 the runs would be one, but the first is sealed.
CALL start('SELECT state_window(ts, v / 10 % 2) AS during, count(*) AS n FROM ev GROUP BY 1');
CALL feed('a', 0, 10, 20, 21);
CALL requery('SELECT state_window(ts, v / 10 % 2) AS during, count(*) AS n FROM ev WHERE v <> 10 GROUP BY 1');
SELECT * FROM s_live ORDER BY 1;

-- Counts in order of arrival cannot be computed again. Their options can change.
CALL start('SELECT count_window(2) AS during, sum(v) AS total FROM ev GROUP BY 1');
CALL requery('SELECT count_window(2) AS during, sum(v) AS total, count(*) FROM ev GROUP BY 1');
SELECT windowing.alter_stream('s', emit => 'on_update');
CALL feed('a', 1, 2, 3);
SELECT windowing.alter_stream('s', emit => 'on_close');
SELECT * FROM windowing.advance('s');
TABLE s;
CALL feed('a', 4);
SELECT * FROM s ORDER BY 1;

-- Ordered counts can, as long as each row keeps its number.
CALL start('SELECT count_window(2, 2, ts) AS during, sum(v) AS total FROM ev GROUP BY 1');
CALL feed('a', 1, 2, 3);
CALL requery('SELECT count_window(2, 2, ts) AS during, sum(v) AS total FROM ev WHERE v > 1 GROUP BY 1');
CALL requery('SELECT count_window(2, 2, ts) AS during, sum(v) AS total, max(1 / (v - 1)) FROM ev GROUP BY 1');
CALL requery('SELECT count_window(2, 2, ts) AS during, sum(v) AS total, max(v) FROM ev GROUP BY 1');
CALL feed('a', 4, 5);
SELECT * FROM s ORDER BY 1;

-- Both levels of a cascade can change.
CALL start('SELECT tumble(ts, 10) AS during, count(*) AS n FROM ev GROUP BY 1');
SELECT windowing.create_stream('below', 'SELECT tumble(lower(during), 30) AS span, sum(n) AS n FROM s GROUP BY 1',
    every => NULL);
CALL feed('a', 1, 11, 21, 31, 41);
SELECT * FROM windowing.advance('below');
CALL requery('SELECT tumble(ts, 10) AS during, count(*) AS n, sum(v) AS total FROM ev GROUP BY 1');
SELECT windowing.alter_stream('below',
    query => 'SELECT tumble(lower(during), 30) AS span, sum(n) AS n, sum(total) AS total FROM s GROUP BY 1');
CALL feed('a', 51, 61);
SELECT * FROM windowing.advance('below');
SELECT * FROM below ORDER BY 1;
SELECT windowing.drop_stream('below');

-- A partitioned source captures the new columns too, under the names that they have now.
CREATE TABLE parted (ts bigint, v int, w int) PARTITION BY RANGE (ts);
CREATE TABLE part PARTITION OF parted DEFAULT;
SELECT windowing.create_stream('p', 'SELECT tumble(ts, 10) AS during, sum(w) AS w FROM parted GROUP BY 1',
    every => NULL, watermark_by => '{w}');
ALTER TABLE parted RENAME ts TO at;
BEGIN;
INSERT INTO parted VALUES (1, 10, 1);
SELECT windowing.alter_stream('p',
    query => 'SELECT tumble(at, 10) AS during, sum(w) AS w, sum(v) AS v FROM parted GROUP BY 1');
INSERT INTO part VALUES (2, 20, 1), (10, 0, 1);
COMMIT;
SELECT * FROM windowing.advance('p');
TABLE p;
SELECT windowing.drop_stream('p');

-- On random rows, for each kind of window: a column that is added half way is right wherever it is
-- not NULL, is NULL in just the rows that were sealed, and disturbs no other.
CREATE FUNCTION differences(call text, by text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    narrow text := format('SELECT %s AS during, k, count(*) AS n FROM ev GROUP BY 1, 2', call);
    wide text := replace(narrow, 'k, count(*) AS n', 'k, count(*) AS n, count(DISTINCT v) AS kinds');
    wrong bigint;
BEGIN
    CALL start(narrow, '40', by);
    FOR batch IN 0..9 LOOP
        INSERT INTO ev SELECT batch * 100 + i * 5 - (random() * 4)::int, (random() * 2)::int, random() * 5
        FROM generate_series(1, 20) i;
        PERFORM windowing.advance('s');
        IF batch = 4 THEN
            CREATE TABLE sealed AS SELECT during, k FROM s_live WHERE is_final;
            CALL requery(wide);
        END IF;
    END LOOP;
    EXECUTE format('SELECT count(*) FROM s_live l FULL JOIN (%s) q USING (during, k)
                    WHERE (l.n, l.kinds) IS DISTINCT FROM
                          (q.n, CASE WHEN (during, k) NOT IN (TABLE sealed) THEN q.kinds END)', wide)
        INTO wrong;
    call := format('%s wrong, some sealed: %s', wrong, EXISTS (TABLE sealed));
    DROP TABLE sealed;
    RETURN call;
END $$;
SELECT setseed(0.25);
SELECT call, by, differences(call, by)
FROM unnest(ARRAY['tumble(ts, 30)', 'hop(ts, 10, 35)', 'cumulate(ts, 20, 80)', 'session(ts, 15)',
                  'slidingwindow(ts, 20, 5)', 'state_window(ts, v > 2)']) call,
     (VALUES (NULL), ('{k}'::text[])) AS options (by);

SELECT windowing.drop_stream('s');
DROP SCHEMA altering CASCADE;
DROP ROLE regress_alter_reader;
