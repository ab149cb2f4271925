-- A row or a window that raises a data error is set aside, and the stream goes on.
SET client_min_messages = warning;

CREATE TABLE ev (id serial PRIMARY KEY, ts text, k text DEFAULT 'a', v float8 DEFAULT 1);
CREATE TABLE rates (k text, rate int);
INSERT INTO rates VALUES ('a', 1), ('a', 2);

-- Rows: in the time, in WHERE, in an aggregate's argument, or beyond the type's last window
SELECT windowing.create_stream('plain', $$
    SELECT tumble(ts::bigint, 10) AS during, sum(8 / v) FROM ev WHERE sqrt(v + 1) > 0 GROUP BY 1 $$, every => NULL);
SELECT windowing.create_stream('joined', $$
    SELECT tumble(ts::bigint, 10) AS during, sum(8 / (v * rate - 4)) FROM ev JOIN rates USING (k) GROUP BY 1 $$, every => NULL);
INSERT INTO ev (ts, v) VALUES ('1', 1), ('soon', 1), ('2', 0), ('3', 2), ('4', -2), ('5', 8);
SELECT * FROM windowing.advance('plain', 'infinity');
TABLE plain;
SELECT id, late_reason, late_detail FROM plain_late ORDER BY id;

-- A row that fails for one of its partners in a join counts for none of them.
SELECT * FROM windowing.advance('joined', 'infinity');
SELECT during, round(sum::numeric, 3) FROM joined;
SELECT round(sum(8 / (v * rate - 4))::numeric, 3) FROM ev JOIN rates USING (k) WHERE id NOT IN (2, 4);
SELECT id, late_reason, late_detail FROM joined_late ORDER BY id;

-- Many bad rows among many good ones, spilling
SET work_mem = '64kB';
INSERT INTO ev (ts, v) SELECT 100 + i, CASE i % 1000 WHEN 0 THEN 0 WHEN 500 THEN 2 ELSE 1 END FROM generate_series(1, 60000) i;
SELECT a.rows_read, b.rows_read FROM windowing.advance('plain', 'infinity') a, windowing.advance('joined', 'infinity') b;
SELECT (SELECT count(*) FROM plain_late WHERE id > 6) AS failed, sum(sum) = 59880 * 8 + 60 * 4 AS rest_counted
FROM plain WHERE lower(during) >= 100;
SELECT count(*) AS failed FROM joined_late WHERE id > 6;
RESET work_mem;
SELECT windowing.drop_stream('plain'), windowing.drop_stream('joined');
TRUNCATE ev;

-- A row that fails still moves the watermark, if it has a time.
SELECT windowing.create_stream('moved', 'SELECT tumble(ts::int, 10) AS during, sum(8 / v) FROM ev GROUP BY 1', every => NULL);
INSERT INTO ev (ts, v) VALUES ('1', 1), ('10', 0);
SELECT * FROM windowing.advance('moved');
SELECT windowing.drop_stream('moved');
TRUNCATE ev;

-- A join may give a row several windows. If only some are sealed, it is partly late; if one of
-- them does not contain it, none counts it.
CREATE TABLE periods AS SELECT 'a' AS k, int8range(0, e) AS period FROM unnest('{10, 100}'::int[]) e;
SELECT windowing.create_stream('periodic', $$
    SELECT custom_window(ts::bigint, period) AS during, count(*) FROM ev JOIN periods USING (k) GROUP BY 1 $$, every => NULL,
    on_late => 'side_output');
INSERT INTO ev (ts) VALUES ('1'), ('50');
SELECT * FROM windowing.advance('periodic');
INSERT INTO ev (ts) VALUES ('2');
SELECT * FROM windowing.advance('periodic', 'infinity');
INSERT INTO ev (ts) VALUES ('3');
SELECT * FROM windowing.advance('periodic');
SELECT * FROM periodic ORDER BY during;
SELECT ts, late_reason FROM periodic_late ORDER BY late_id;
SELECT windowing.drop_stream('periodic');
DROP TABLE periods;
TRUNCATE ev;

-- Finding the bad rows does not read a large lookup again and again. Here 40 of 4,000 rows fail.
CREATE TABLE prices AS SELECT i::text AS k, i AS price FROM generate_series(1, 40000) i;
CREATE UNIQUE INDEX ON prices (k);
ANALYZE prices;
SELECT windowing.create_stream('priced', $$
    SELECT tumble(ts::int, 10) AS during, sum(price / v) FROM ev JOIN prices USING (k) GROUP BY 1 $$, every => NULL);
INSERT INTO ev (ts, k, v) SELECT 1, i, sign(i % 100) FROM generate_series(1, 4000) i;
BEGIN;
SELECT pg_stat_get_xact_tuples_returned('prices'::regclass) AS before \gset
SELECT * FROM windowing.advance('priced', 'infinity');
SELECT pg_stat_get_xact_tuples_returned('prices'::regclass) - :before < 40 * 40000 AS few_scans;
COMMIT;
SELECT sum = (SELECT sum(k::int) FROM ev WHERE v > 0) AS rest_counted, (SELECT count(*) FROM priced_late) FROM priced;
SELECT windowing.drop_stream('priced');
DROP TABLE prices;
TRUNCATE ev;

-- Windows: in a transition, in merging slices, in the select list, in HAVING, in an ordered-set aggregate
SELECT windowing.create_stream('windows', $$
    SELECT hop(ts::int, 10, 20) AS during, k, sum(v), 1 / min(v) AS ratio,
           percentile_cont(length(k) / 8.0) WITHIN GROUP (ORDER BY v) AS percentile
    FROM ev GROUP BY 1, 2 HAVING ln(max(v) + 1) > -9 $$, every => NULL);
INSERT INTO ev (ts, k, v) VALUES
    ('1', 'add', 1e308), ('2', 'add', 1e308), ('1', 'merge', 1e308), ('11', 'merge', 1e308), ('1', 'select', 0),
    ('1', 'having', -1), ('1', 'percentile', 1), ('1', 'z', 2);
SELECT * FROM windowing.advance('windows');
SELECT during, k, is_final FROM windows_live ORDER BY k, during;
SELECT * FROM windowing.advance('windows', 'infinity');
SELECT * FROM windows ORDER BY k, during;
SELECT id, late_reason, late_detail FROM windows_late ORDER BY late_detail COLLATE "C";
SELECT windowing.drop_stream('windows');
TRUNCATE ev;

-- A key that is too large to index
SELECT windowing.create_stream('keyed', $$
    SELECT tumble(ts::bigint, 10) AS during, k, count(*), (SELECT max(rate) FROM rates) / min(v) AS ratio
    FROM ev GROUP BY 1, 2 $$, every => NULL);
INSERT INTO ev (ts, k, v) VALUES ('1', 'bad', 0), ('1', 'good', 1),
    ('1', (SELECT string_agg(encode(sha256(int4send(i)), 'hex'), '') FROM generate_series(1, 200) i), 1),
    ('9223372036854775807', 'last', 1);
SELECT * FROM windowing.advance('keyed');
TABLE keyed;
SELECT k, regexp_replace(late_detail, '[0-9a-f]{100,}(\.+)[0-9a-f]+', 'xyz\1') AS detail FROM keyed_late ORDER BY late_id;
SELECT windowing.drop_stream('keyed');
TRUNCATE ev;

-- A function may raise any code. Only those that blame the server or the schema stop the pass.
CREATE FUNCTION checked(code text) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    IF code <> 'a' THEN
        RAISE 'raised %', code USING ERRCODE = code;
    END IF;
    RETURN 1;
END $$;
SELECT windowing.create_stream('coded', $$
    SELECT tumble(ts::int, 10) AS during, sum(checked(k) * v::numeric::int) FROM ev GROUP BY 1 $$, every => NULL);
INSERT INTO ev (ts, k, v) VALUES
    ('1', 'a', 7), ('1', 'a', 'NaN'), ('1', '20000', 1), ('1', '2F005', 1), ('1', '38000', 1), ('1', 'U0001', 1);
SELECT * FROM windowing.advance('coded', 'infinity');
TABLE coded;
SELECT late_detail FROM coded_late ORDER BY late_id;
INSERT INTO ev (ts, k) VALUES ('11', '53100');
\set VERBOSITY terse
SELECT * FROM windowing.advance('coded');
SELECT windowing.drop_stream('coded');
TRUNCATE ev;

-- A value may name what is not there, and a function may call bad input an internal error.
CREATE FUNCTION named(name text) RETURNS oid LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN name::regclass; END $$;
CREATE FUNCTION outcome(expression text, value text, lookup text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    outcome text;
BEGIN
    PERFORM windowing.create_stream('tried', format(
        'SELECT tumble(ts::int, 10) AS during, count(*), count(CASE WHEN v = 0 THEN %s END) AS n FROM ev %s GROUP BY 1',
        expression, lookup), every => NULL);
    INSERT INTO ev (ts, k, v) VALUES ('1', value, 0), ('2', 'a', 1);
    BEGIN
        PERFORM windowing.advance('tried', 'infinity');
        outcome := format('%s listed, %s counted', (SELECT count(*) FROM tried_late), (SELECT count FROM tried));
    EXCEPTION WHEN OTHERS THEN
        outcome := 'stops with ' || SQLSTATE;
    END;
    PERFORM windowing.drop_stream('tried');
    DELETE FROM ev;
    RETURN outcome;
END $$;
CREATE VIEW joins (lookup) AS VALUES (''), ('LEFT JOIN (SELECT k, max(rate) FROM rates GROUP BY k) r USING (k) WHERE max IS NULL OR v < max');
SELECT expression, value, (SELECT array_agg(DISTINCT outcome(expression, value, lookup)) FROM joins) AS outcome
FROM (VALUES ('k::regclass', 'nothing'), ('k::regclass', 'nowhere.ev'), ('named(k)', 'nothing'),
             ('k::regtype', 'nothing'), ('k::regproc', 'nothing'), ('k::regproc', 'abs'), ('k::regrole', 'nobody_at_all'),
             ('to_tsvector(k::regconfig, k)', 'nothing'), ('has_database_privilege(k, ''temp'')', 'nothing'),
             ('k::tsquery', 'a b'), ('k::jsonpath', '$$'), ('jsonb_path_exists(''1'', k::jsonpath)', '$nothing'),
             ('''a'' ~ k', '('), ('ts_filter(''a'', k::"char"[])', '{x}'), ('checked(k)', 'XX000'),
             ('current_setting(k)', 'no.such'), ('coalesce(k::regtype::text, current_setting(''no.such''))', 'nothing'))
    AS cases (expression, value);

-- The same codes stop the pass if the fault is a function's text or the extension's, or if no row is needed for it.
SET check_function_bodies = off;
CREATE FUNCTION no_table(text) RETURNS int LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN (SELECT 1 FROM gone); END $$;
CREATE FUNCTION no_function(text) RETURNS int LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN gone($1); END $$;
CREATE FUNCTION no_schema(text) RETURNS int LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN gone.f($1); END $$;
CREATE FUNCTION no_type(text) RETURNS int LANGUAGE plpgsql STABLE AS $$ DECLARE g gone; BEGIN RETURN 1; END $$;
CREATE FUNCTION no_row_type(text) RETURNS int LANGUAGE plpgsql STABLE AS $$ DECLARE g gone%ROWTYPE; BEGIN RETURN 1; END $$;
CREATE FUNCTION no_field(text) RETURNS int LANGUAGE plpgsql STABLE AS $$ DECLARE r rates; BEGIN RETURN r.gone; END $$;
CREATE FUNCTION no_column(text) RETURNS int LANGUAGE sql STABLE SET jit = off AS 'SELECT gone FROM rates';
CREATE FUNCTION tenant() RETURNS text LANGUAGE plpgsql STABLE AS $$ BEGIN RETURN current_setting('no.tenant'); END $$;
CREATE FUNCTION misdeclared(text, int, int) RETURNS text LANGUAGE c STABLE AS '$libdir/windowing', 'windowing_first_by_step';
RESET check_function_bodies;
SELECT expression, (SELECT array_agg(DISTINCT outcome(expression, 'XX001', lookup)) FROM joins) AS outcome
FROM unnest(ARRAY['no_table(k)', 'no_function(k)', 'no_schema(k)', 'no_type(k)', 'no_row_type(k)', 'no_field(k)',
                  'no_column(k)', 'k || current_setting(''no.such'')', 'k = tenant()', '''gone''::text::regclass',
                  'misdeclared(nullif(k, k), 1, 1)', 'checked(k)',
                  'checked(replace(k, ''XX0'', ''425''))']) expression;

-- So it is in the select list.
SELECT windowing.create_stream('unset', 'SELECT tumble(ts::int, 10) AS during, count(*) || tenant() AS n FROM ev GROUP BY 1', every => NULL);
INSERT INTO ev (ts) VALUES ('1');
SELECT windows_emitted FROM windowing.advance('unset', 'infinity');
SET no.tenant = ' of ours';
SELECT windows_emitted FROM windowing.advance('unset', 'infinity');
SELECT *, (SELECT count(*) FROM unset_late) AS listed FROM unset;
SELECT windowing.drop_stream('unset');
TRUNCATE ev;
DROP FUNCTION checked, named, outcome, no_table, no_function, no_schema, no_type, no_row_type, no_field, no_column,
    tenant, misdeclared;
DROP VIEW joins;

-- Any other failure rolls the pass back, and loses nothing. A trigger's error is such a failure.
SELECT windowing.create_stream('guarded', 'SELECT tumble(ts::int, 10) AS during, count(*) FROM ev GROUP BY 1', every => NULL,
    on_late => 'side_output');
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not today'; END $$;
CREATE TRIGGER refuse BEFORE INSERT ON guarded FOR EACH ROW EXECUTE FUNCTION refuse();
INSERT INTO ev (ts) VALUES ('1'), ('10');
SELECT * FROM windowing.advance('guarded');

-- Nor can a trigger run the stream that it is part of.
CREATE OR REPLACE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM windowing.advance('guarded'); END $$;
SELECT * FROM windowing.advance('guarded');
DROP FUNCTION refuse CASCADE;
SELECT * FROM windowing.advance('guarded');
TABLE guarded;

-- A stream may count what another has missed, though its own late table needs those names too.
SELECT windowing.create_stream('missed', $$
    SELECT tumble(ts::int, 100) AS during, late_reason, count(*) FROM guarded_late GROUP BY 1, 2 $$, every => NULL,
    on_late => 'side_output');
INSERT INTO ev (ts) VALUES ('2');
SELECT rows_late FROM windowing.advance('guarded');
SELECT windows_emitted FROM windowing.advance('missed', 100);
INSERT INTO ev (ts) VALUES ('3');
SELECT rows_late FROM windowing.advance('guarded');
SELECT rows_late FROM windowing.advance('missed');
SELECT ts, source_late_id, source_late_reason, late_id, late_reason FROM missed_late;
SELECT * FROM windowing.repair('missed');
TABLE missed;

SELECT windowing.drop_stream('missed');
SELECT windowing.drop_stream('guarded');
DROP TABLE ev, rates;

-- Two long keys that begin alike both fail. When one is put right, the other stays listed.
CREATE TABLE pages (ts int, url text, v int);
INSERT INTO pages VALUES (1, repeat('x', 300) || 'a', 0), (1, repeat('x', 300) || 'b', 0), (100, '', 1);
SELECT FROM windowing.create_stream('per_page',
    'SELECT tumble(ts, 10), url, 10 / max(v) AS ratio FROM pages GROUP BY 1, 2', every => NULL);
SELECT FROM windowing.advance('per_page');
SELECT count(*) FROM per_page_late;
UPDATE pages SET v = 1 WHERE url LIKE '%a';
SELECT FROM windowing.advance('per_page');
SELECT right(url, 1), ratio, (SELECT count(*) FROM per_page_late) AS listed FROM per_page;
SELECT FROM windowing.drop_stream('per_page');
DROP TABLE pages;
