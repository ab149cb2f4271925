-- The live view: the sealed windows, and all the others up to this instant.
SET client_min_messages = warning;

CREATE TABLE ev (ts int, k int);
INSERT INTO ev VALUES (1, 1);
SELECT windowing.create_stream('s', 'SELECT tumble(ts, 10) AS during, k, count(*) AS n FROM ev GROUP BY 1, 2',
    allowed_lateness => '10', every => NULL, on_late => 'side_output');

-- Before the first pass
TABLE s_live;

-- Sealed; emitted but still open to revision; open; and a row that no pass has read, late or not
INSERT INTO ev VALUES (11, 1), (21, 1);
SELECT * FROM windowing.advance('s');
INSERT INTO ev VALUES (2, 1), (12, 1), (31, 1);
SELECT * FROM s ORDER BY during;
SELECT * FROM s_live ORDER BY during;

-- It has the reader's own rows, and no longer once they are rolled back.
BEGIN;
INSERT INTO ev VALUES (32, 1);
SAVEPOINT a;
INSERT INTO ev SELECT 33, 1 FROM generate_series(1, 5000);
SELECT n FROM s_live WHERE during @> 30::bigint;
ROLLBACK TO a;
SELECT n FROM s_live WHERE during @> 30::bigint;
ROLLBACK;

-- A cursor has those that came before it, though they reach the inbox only after it was opened.
BEGIN;
INSERT INTO ev VALUES (41, 1);
DECLARE opened CURSOR FOR SELECT n FROM s_live WHERE during @> 40::bigint;
SELECT rows_read FROM windowing.advance('s');
FETCH ALL opened;
ROLLBACK;

-- It writes nothing.
BEGIN READ ONLY;
SELECT sum(n) FROM s_live;
SELECT pg_current_xact_id_if_assigned() IS NULL AS wrote_nothing;
COMMIT;

-- A filter on the key or on the window's start reaches an index.
INSERT INTO ev SELECT 100 + i / 100 * 10, i % 100 FROM generate_series(0, 19999) i;
SELECT * FROM windowing.advance('s');
ANALYZE s;
SET enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT * FROM s_live WHERE k = 7;
EXPLAIN (COSTS OFF) SELECT * FROM s_live WHERE lower(during) >= 2060;
SELECT lower(during), is_final, count(*) FROM s_live WHERE lower(during) >= 2060 GROUP BY 1, 2 ORDER BY 1;

-- Its functions refuse to be called with other types.
SELECT * FROM windowing.open_windows('s') AS w (during int8range, k text, n bigint);
SELECT windowing.is_sealed('s', int8range(0, 10), 'one'::text);

SELECT * FROM windowing.open_windows('s', 2, 'one'::text) AS w (during int8range, k int, n bigint);
SELECT * FROM windowing.open_windows('s', 2) AS w (during int8range, k int, n bigint);
SELECT windowing.drop_stream('s');

-- A filter on a key computes only its open windows. The select list counts how many there were.
CREATE SEQUENCE computed;
CREATE FUNCTION counted(n bigint) RETURNS bigint STABLE LANGUAGE plpgsql
    AS $$ BEGIN PERFORM nextval('computed'); RETURN n; END $$;
CREATE FUNCTION filtered(condition text, OUT rows bigint, OUT total numeric, OUT windows bigint) LANGUAGE plpgsql AS $$
BEGIN
    PERFORM setval('computed', 1);
    EXECUTE 'SELECT count(*), sum(n) FROM s_live WHERE ' || condition INTO rows, total USING 7;
    windows := currval('computed') - 1;
END $$;
TRUNCATE ev;
SELECT windowing.create_stream('s', $$
    SELECT counted(count(*)) AS n, hop(ts, 10, 20) AS during, k::bigint AS id, (k % 10)::varchar AS digit
    FROM ev GROUP BY 2, 3, 4 $$, every => NULL);
INSERT INTO ev SELECT 1, nullif(k, 100) FROM generate_series(1, 100) k;
SELECT * FROM windowing.advance('s');
INSERT INTO ev VALUES (2, 7), (2, 8);
SELECT condition, f.* FROM unnest(ARRAY['true', 'id = 7', '$1 = id', 'digit = ''7''', 'id = 7 AND digit = ''7''',
    'id = 7 AND digit = ''8''', 'id = 7 OR id = 8', 'id = 7.0', 'id IS NULL', 'n = 2']) condition, filtered(condition) f;
SELECT k, (SELECT sum(n) FROM s_live WHERE id = k) FROM generate_series(6, 7) k;
SET plan_cache_mode = force_generic_plan;
PREPARE one(bigint) AS SELECT sum(n) FROM s_live WHERE id = $1;
EXECUTE one(7);
EXECUTE one(6);
EXECUTE one(NULL);

-- It is so for the first query of a session too.
\connect -
SELECT windows FROM filtered('id = 7');

SELECT windowing.drop_stream('s');
DROP TABLE ev;
DROP FUNCTION counted, filtered;
DROP SEQUENCE computed;
