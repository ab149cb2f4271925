-- A column that a stream reads may be widened, and no history is lost, also of purged rows.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
\set SHOW_CONTEXT never
CREATE SCHEMA widen;
SET search_path = widen, public;

CREATE FUNCTION types_of(relation regclass) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = relation AND attnum > 0 AND NOT attisdropped
$$;

-- Every relation follows, with a sealed window, an open one, a listed row and two that wait.
CREATE TABLE ev (id int PRIMARY KEY, ts int, k varchar(2), v int);
CREATE TABLE rates (k varchar(2), tier smallint, rate numeric(4, 1));
INSERT INTO rates VALUES ('a', 1, 1.5);
SELECT windowing.create_stream('s', $$
    SELECT tumble(ts, 10) AS during, k, tier, sum(v) AS total, max(coalesce(v, 0)) AS most, min(rate) AS rate
    FROM ev JOIN rates USING (k) GROUP BY 1, 2, 3
$$, every => NULL, changelog => true, ledger => true, on_late => 'side_output', watermark_by => '{k}');
SELECT windowing.create_stream('above',
    'SELECT tumble(lower(during), 100) AS during, k, sum(total) AS total, max(most) AS most FROM s GROUP BY 1, 2',
    every => NULL);
CREATE VIEW report AS SELECT during, is_final FROM s_live;
COMMENT ON VIEW s_live IS 'stays';
INSERT INTO ev VALUES (1, 1, 'a', 1), (2, 11, 'a', 2);
SELECT rows_read FROM windowing.advance('s');
SELECT rows_read FROM windowing.advance('above');
INSERT INTO ev VALUES (3, 2, 'a', 4), (4, 21, 'a', 8);
SELECT rows_read FROM windowing.advance('s');
TRUNCATE ev;
INSERT INTO ev VALUES (5, 22, 'a', 16);
BEGIN;
INSERT INTO ev VALUES (6, 23, 'a', 32);
ALTER TABLE ev ALTER id TYPE bigint, ALTER ts TYPE bigint, ALTER k TYPE text, ALTER v TYPE bigint USING v::bigint;
ALTER TABLE rates ALTER k TYPE text, ALTER tier TYPE int, ALTER rate TYPE numeric(9, 1);
INSERT INTO rates VALUES ('longer', 100000, 12345.5);
INSERT INTO ev VALUES (7, 24, 'a', 2 ^ 40), (8, 25, 'longer', 64);
COMMIT;
SELECT types_of(name) FROM unnest('{s, s_live, s_changes, s_ledger, s_late, above}'::regclass[]) name;
SELECT * FROM s_live ORDER BY 1, 2;
SELECT rows_read FROM windowing.advance('s', 'infinity');
SELECT * FROM above_live ORDER BY 1, 2;
SELECT k, sum(entry_sign * total) FROM s_ledger GROUP BY 1 ORDER BY 1;
SELECT k, sum(total) FROM s_changes GROUP BY 1 ORDER BY 1;
SELECT id, ts, k, v, late_reason FROM s_late;
SELECT count(*), obj_description('s_live'::regclass) FROM report;

-- The views still hold on to their columns.
\set VERBOSITY terse
ALTER TABLE rates DROP rate;
ALTER TABLE s ALTER most TYPE numeric;
\set VERBOSITY default

-- A user's view or policy on a column that would change is in the way, as on any table.
CREATE VIEW on_live AS SELECT most FROM s_live;
ALTER TABLE ev ALTER v TYPE numeric;
DROP VIEW on_live;
CREATE VIEW on_result AS SELECT most FROM s;
ALTER TABLE ev ALTER v TYPE numeric;
DROP VIEW on_result, report;

-- What is no widening, or would give the rows another meaning, is refused.
ALTER TABLE ev ALTER v TYPE int;
ALTER TABLE ev ALTER v TYPE numeric USING v * 100;
ALTER TABLE ev ALTER k TYPE text COLLATE "C";
ALTER TABLE ev ALTER ts TYPE numeric;
ALTER TABLE rates ALTER rate TYPE numeric(9, 2);
SELECT windowing.drop_stream('s', cascade => true);
CREATE AGGREGATE own_sum(anycompatible) (SFUNC = array_append, STYPE = anycompatiblearray, COMBINEFUNC = array_cat);
SELECT windowing.create_stream('s', 'SELECT tumble(ts, 10) AS during, own_sum(v) FROM ev GROUP BY 1', every => NULL);
SELECT rows_read FROM windowing.advance('s');
ALTER TABLE ev ALTER v TYPE numeric;
SELECT windowing.drop_stream('s');
SELECT windowing.create_stream('s', 'SELECT tumble(ts, 10) AS during, sum(v / 3) FROM ev GROUP BY 1', every => NULL);
ALTER TABLE ev ALTER v TYPE numeric;
SELECT windowing.drop_stream('s');
SELECT windowing.create_stream('s',
    'SELECT tumble(ts, 10) AS during, count(DISTINCT r) FROM ev, (SELECT k, tier FROM rates) r GROUP BY 1', every => NULL);
ALTER TABLE rates ALTER tier TYPE bigint;
SELECT windowing.drop_stream('s');
DROP TABLE ev, rates;

-- Updates and deletes that wait are converted too, and later ones correct a purged window.
CREATE TABLE ev (ts int, k smallint, v int);
SELECT windowing.create_stream('s', 'SELECT tumble(ts, 10) AS during, k, sum(v), count(*) FROM ev GROUP BY 1, 2',
    every => NULL, on_late => 'apply', ledger => true);
INSERT INTO ev VALUES (1, 1, 1), (2, 1, 2), (3, 1, 4), (11, 1, 8), (12, 1, 16), (13, 1, 32);
SELECT rows_read FROM windowing.advance('s');
DELETE FROM ev WHERE ts = 1;
UPDATE ev SET v = 64 WHERE ts = 2;
DELETE FROM ev WHERE ts = 13;
ALTER TABLE ev ALTER k TYPE int, ALTER v TYPE bigint;
SELECT rows_read FROM windowing.advance('s');
UPDATE ev SET v = 2 ^ 40 WHERE ts = 3;
SELECT rows_read FROM windowing.advance('s');
SELECT * FROM s_live ORDER BY 1;
SELECT sum(entry_sign * sum) FROM s_ledger;
SELECT windowing.drop_stream('s');
DROP TABLE ev;

-- A division of a sum only warns. A widening can be rolled back, and reaches a partition's stream.
CREATE TABLE ev (ts int, v int) PARTITION BY RANGE (ts);
CREATE TABLE ev_1 PARTITION OF ev DEFAULT;
SELECT windowing.create_stream('s', 'SELECT tumble(ts, 10) AS during, sum(v) / count(*) AS mean FROM ev GROUP BY 1', every => NULL);
SELECT windowing.create_stream('part', 'SELECT count_window(2) AS during, sum(v) FROM ev_1 GROUP BY 1', every => NULL);
INSERT INTO ev VALUES (1, 1);
SELECT rows_read FROM windowing.advance('part');
BEGIN;
ALTER TABLE ev ALTER v TYPE bigint;
ROLLBACK;
INSERT INTO ev VALUES (2, 2);
SELECT * FROM s_live;
ALTER TABLE ev ALTER v TYPE bigint;
SELECT * FROM s_live;
SELECT * FROM part_live;
SELECT windowing.drop_stream('s'), windowing.drop_stream('part');
DROP TABLE ev;

-- A recording keeps its open spans, and its roll-ups and range functions follow.
CREATE TABLE probes (ts int, link int, site varchar(4), region smallint, kind varchar(2), note varchar(3), loss real);
SELECT windowing.record('link_down', 'probes', 'ts', '{link}', 'loss > 0.5', segments => '{kind}',
    parents => '{site, region}', tags => '{note}', every => NULL);
SELECT windowing.create_rollup('site_down', 'link_down', '{site}', rule => 'active_count > 0 AND site <> ''none''',
    segments => '{upper(kind) AS kind}');
SELECT windowing.create_rollup('region_down', 'site_down', '{region}');
INSERT INTO probes VALUES (1, 1, 'oslo', 1, 'f', 'one', 1), (3, 1, 'oslo', 1, 'f', 'two', 0), (5, 1, 'oslo', 1, 'f', 'six', 1);
SELECT rows_read FROM windowing.advance('link_down');
TRUNCATE probes;
ALTER TABLE probes ALTER ts TYPE bigint, ALTER link TYPE bigint, ALTER site TYPE text, ALTER region TYPE int,
    ALTER kind TYPE text, ALTER note TYPE text, ALTER loss TYPE double precision;
INSERT INTO probes VALUES (7, 1, 'oslo', 1, 'f', 'seven', 1), (9, 1, 'oslo', 1, 'f', 'nine', 0),
    (8, 2 ^ 40, 'trondheim', 100000, 'fibre', 'eight', 1);
SELECT rows_read FROM windowing.advance('link_down');
SELECT types_of(name) FROM unnest('{link_down, site_down, region_down}'::regclass[]) name;
SELECT link, kind, note, during FROM link_down(int8range(0, 20)) ORDER BY during;
SELECT site, kind, during FROM site_down(int8range(0, 20)) ORDER BY during;
SELECT region, during FROM region_down ORDER BY during;
SELECT windowing.drop_stream('link_down', cascade => true);

-- The stream's owner need not be the table's, and the stream's own settings go on holding.
CREATE ROLE regress_widen_app;
CREATE ROLE regress_widen_analyst;
GRANT ALL ON SCHEMA widen TO regress_widen_app, regress_widen_analyst;
SET ROLE regress_widen_app;
CREATE TABLE orders (at timestamptz(0), cents int);
GRANT SELECT, TRIGGER ON orders TO regress_widen_analyst;
INSERT INTO orders VALUES ('2024-03-02 23:30+00', 5);
SET ROLE regress_widen_analyst;
SET TimeZone = 'Asia/Tokyo';
SELECT windowing.create_stream('daily', $$
    SELECT tumble(at, '1 day') AS during, at::date AS day, sum(cents) FROM orders
    WHERE at > '2024-03-01' GROUP BY 1, 2
$$, every => NULL);
SELECT rows_read FROM windowing.advance('daily');
SET ROLE regress_widen_app;
SET TimeZone = 'UTC';
SET DateStyle = 'SQL, DMY';
ALTER TABLE orders ALTER at TYPE timestamptz, ALTER cents TYPE bigint;
INSERT INTO orders VALUES ('2024-03-02 23:40+00', 6);
RESET ROLE;
SET DateStyle = 'ISO';
SELECT * FROM daily_live;
DROP OWNED BY regress_widen_analyst;
DROP OWNED BY regress_widen_app;
DROP ROLE regress_widen_app, regress_widen_analyst;

-- Against the plain query on a copy that is never purged: each kind of window and of stored state,
-- through a chain of types. No window ever closes, so all of the answer comes from converted state.
CREATE FUNCTION rows_of(query text) RETURNS jsonb[] LANGUAGE plpgsql AS $$
DECLARE
    rows jsonb[];
BEGIN
    EXECUTE format('SELECT array_agg(j ORDER BY j) FROM (SELECT to_jsonb(q) - ''is_final'' AS j FROM (%s) q) j',
                   query) INTO rows;
    RETURN rows;
END $$;
CREATE FUNCTION trial(during text, aggregates text, types text[]) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT %s AS during, k, %s FROM %%s GROUP BY 1, 2', during, aggregates);
    round int := 0;
    type text;
BEGIN
    EXECUTE format('CREATE TABLE ev (ts int, k %1$s, v %1$s, s %1$s); CREATE TABLE whole (LIKE ev)', types[1]);
    PERFORM windowing.create_stream('s', format(query, 'ev'), every => NULL, watermark_delay => '1 hour',
                                    time_unit => '1 second');
    FOREACH type IN ARRAY types LOOP
        EXECUTE format('ALTER TABLE ev ALTER k TYPE %1$s, ALTER v TYPE %1$s, ALTER s TYPE %1$s;'
                       'ALTER TABLE whole ALTER k TYPE %1$s, ALTER v TYPE %1$s, ALTER s TYPE %1$s', type);
        FOR half IN 0..1 LOOP
            round := round + 1;
            WITH new AS (
                INSERT INTO ev SELECT t, nullif(t % 3, 0), nullif(t * 7 % 11, 3) - 4, t / 8 % 2
                FROM generate_series(round * 13, round * 13 + 11) t RETURNING *)
            INSERT INTO whole TABLE new;

            -- The second half still waits when the type changes.
            IF half = 0 THEN
                PERFORM windowing.advance('s');
                TRUNCATE ev;
            END IF;
        END LOOP;
        IF rows_of('TABLE s_live') IS DISTINCT FROM rows_of(format(query, 'whole')) THEN
            RETURN 'differs at ' || type;
        END IF;
    END LOOP;
    PERFORM windowing.drop_stream('s');
    DROP TABLE ev, whole;
    RETURN 'same';
END $$;
SELECT during, trial(during, $$
    count(*) AS n, count(v) AS vs, sum(v) AS total, sum(v::bigint) AS wide, avg(v) AS mean, min(v) AS least,
    max(v) FILTER (WHERE v < 3) AS most, var_pop(v) AS spread, count(DISTINCT v) AS kinds,
    array_agg(v ORDER BY ts) AS every, jsonb_agg((ts, v) ORDER BY ts) AS pairs, first_by(v, ts) AS first,
    last_by(ts, (v, ts)) FILTER (WHERE v > 0) AS last
$$, '{smallint, int, bigint, numeric}')
FROM unnest(ARRAY['tumble(ts, 50)', 'hop(ts, 10, 40)', 'session(ts, 4)', 'state_window(ts, s)',
                  'count_window(5, order_by => ts)', 'slidingwindow(ts, 20)']) during;
SELECT types, trial(during, 'sum(v) AS total, avg(v) AS mean, max(v) AS most, round(stddev(v)::numeric, 6) AS spread', types)
FROM (VALUES ('{int, numeric}'::text[], 'slidingwindow(ts, 20)'), ('{real, double precision}', 'tumble(ts, 50)'),
             ('{"numeric(3, 0)", "numeric(6, 2)", numeric}', 'tumble(ts, 50)')) t (types, during);
SELECT trial('state_window(ts, s)', 'max(v) AS most, string_agg(v, '','' ORDER BY ts) AS every, last_by(v, ts) AS last',
             '{char(3), varchar(3), varchar(9), text}');

RESET search_path;
DROP SCHEMA widen CASCADE;
