-- What no stream could keep right is refused when it is created, with a SQLSTATE and a hint.
SET client_min_messages = warning;
\pset format unaligned
\pset tuples_only on

CREATE TABLE ev (id int, ts timestamptz, n int, k text, during int, doc json, docs json[]);
CREATE TABLE other (k text, ts timestamptz);
CREATE VIEW ev_view AS SELECT DISTINCT ts, n FROM ev;
CREATE TEMP TABLE scratch (k text, ts timestamptz);
CREATE TABLE parent (ts timestamptz);
CREATE TABLE child () INHERITS (parent);

CREATE FUNCTION refusal(query text, options text DEFAULT '', name text DEFAULT 's') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    EXECUTE format('SELECT windowing.create_stream(%L, %L, every => NULL %s)', name, query, options);
    RETURN 'NOT REFUSED';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN format(E'%s %s\n      %s', SQLSTATE, SQLERRM, hint);
END $$;
SELECT count(*) AS relations FROM pg_class \gset

-- The statement
SELECT refusal(NULL);
SELECT refusal('');
SELECT refusal('DELETE FROM ev');
SELECT refusal($$ SELECT tumble(ts, '1 hour') FROM ev GROUP BY 1; DROP TABLE ev $$);
SELECT refusal($$ SELECT tumble(ts, '1 hour') INTO copied FROM ev GROUP BY 1 $$);
SELECT refusal($$ SELECT tumble(ts, '1 hour') FROM ev GROUP BY 1 LIMIT 10 $$);
SELECT refusal($$ SELECT DISTINCT tumble(ts, '1 hour') FROM ev GROUP BY 1 $$);
SELECT refusal($$ SELECT tumble(ts, '1 hour'), rank() OVER (ORDER BY count(*)) FROM ev GROUP BY 1 $$);
SELECT refusal($$ SELECT tumble(ts, '1 hour') FROM ev GROUP BY 1 UNION SELECT tumble(ts, '1 hour') FROM other GROUP BY 1 $$);
SELECT refusal($$ WITH gone AS (DELETE FROM other) SELECT tumble(ts, '1 hour') FROM ev GROUP BY 1 $$);

-- The window
SELECT refusal($$ SELECT k, count(*) FROM ev GROUP BY k $$);
SELECT refusal($$ SELECT tumble(during, 10) AS during, count(*) FROM ev GROUP BY during $$);
SELECT refusal($$ SELECT tumble(ts, '1 hour') AS during, count(*) FROM ev GROUP BY during $$);
SELECT refusal($$ SELECT count(*) FROM ev GROUP BY tumble(ts, '1 hour'), session(ts, '1 hour') $$);
SELECT refusal($$ SELECT count(*) FROM ev GROUP BY tumble(ts, '1 hour'), ROLLUP (k) $$);
SELECT refusal($$ SELECT count(*) FROM ev GROUP BY tumble(ts, n * interval '1 hour') $$);
SELECT refusal($$ SELECT count(*) FROM ev GROUP BY tumble(ts, '5 min'::text::interval) $$);
SELECT refusal($$ SELECT count(*) FROM ev GROUP BY hop(ts, '1 hour', '5 minutes') $$);
SELECT refusal($$ SELECT count(*) FROM ev GROUP BY slidingwindow('yy', 1) $$);
SELECT refusal($$ SELECT count(session(ts, '1 hour')) FROM ev GROUP BY session(ts, '1 hour') $$);
SELECT refusal($$ SELECT upper(tumble(ts, '1 hour')), count(*) FROM ev GROUP BY 1 $$);
SELECT refusal($$ SELECT * FROM (SELECT session(ts, '1 hour'), count(*) FROM ev GROUP BY 1) w WHERE count > 1 $$);
SELECT refusal($$ SELECT count(*) FROM ev LEFT JOIN hop(ts, '1 hour', '2 hours') w ON n > 0 GROUP BY w $$);
SELECT refusal($$ SELECT max(ts - lower(w)) FROM ev, hop(ts, '1 hour', '2 hours') w GROUP BY w $$);
SELECT refusal($$ SELECT count(*) FROM (SELECT hop(ts, '1 hour', '2 hours') AS w, generate_series(1, n) FROM ev) e GROUP BY w $$);

-- The time and the source
SELECT refusal($$ SELECT count(*) FROM ev GROUP BY tumble(now(), '1 hour') $$);
SELECT refusal($$ SELECT count(*) FROM (SELECT processing_time() AS at FROM ev) e GROUP BY tumble(at, '1 hour') $$);
SELECT refusal($$ SELECT count(*) FROM ev JOIN other USING (k) GROUP BY tumble(greatest(ev.ts, other.ts), '1 hour') $$);
SELECT refusal($$ SELECT max(processing_time()) FROM ev GROUP BY tumble(ts, '1 hour') $$);
SELECT refusal($$ SELECT count(*) FROM generate_series(1, 9) GROUP BY count_window(3) $$);
SELECT refusal($$ SELECT count(*) FROM ev_view GROUP BY tumble(ts, '1 hour') $$);
SELECT refusal($$ SELECT count(*) FROM scratch GROUP BY tumble(ts, '1 hour') $$);
SELECT refusal($$ SELECT count(*) FROM parent GROUP BY tumble(ts, '1 hour') $$);
SELECT refusal($$ SELECT count(*) FROM ev a JOIN ev b USING (k) GROUP BY tumble(a.ts, '1 hour') $$);
SELECT refusal($$ SELECT count(*) FROM ev WHERE n > (SELECT avg(n) FROM ev_view) GROUP BY tumble(ts, '1 hour') $$);
SELECT refusal($$ SELECT count(*) FROM other LEFT JOIN ev USING (k) GROUP BY tumble(ev.ts, '1 hour') $$);
SELECT refusal($$ SELECT count(*) FROM (SELECT DISTINCT ts FROM ev) e GROUP BY tumble(ts, '1 hour') $$);
SELECT refusal($$ SELECT count(*) FROM (SELECT ts FROM ev UNION SELECT ts FROM other) e GROUP BY tumble(ts, '1 hour') $$);
SELECT refusal($$ SELECT count(*) FROM (SELECT k FROM ev UNION ALL SELECT 'x') e JOIN other USING (k) GROUP BY count_window(3) $$);
SELECT refusal($$ SELECT count(*) FROM (WITH RECURSIVE r AS (SELECT k FROM ev UNION TABLE r) TABLE r) e JOIN other USING (k)
                  GROUP BY count_window(3) $$);
SELECT refusal($$ SELECT count(*) FROM ev TABLESAMPLE system (10) GROUP BY tumble(ts, '1 hour') $$);
SELECT refusal($$ SELECT max(ctid) FROM ev GROUP BY tumble(ts, '1 hour') $$);

-- The columns
SELECT refusal($$ SELECT count(*) FROM ev WHERE random() < 0.5 GROUP BY tumble(ts, '1 hour') $$);
SELECT refusal($$ SELECT sum(n), sum(id) FROM ev GROUP BY tumble(ts, '1 hour') $$);
SELECT refusal($$ SELECT count(*) AS is_final FROM ev GROUP BY tumble(ts, '1 hour') $$);
SELECT refusal($$ SELECT (min(n), max(n)) AS both FROM ev GROUP BY tumble(ts, '1 hour') $$);
SELECT refusal($$ SELECT unnest(array_agg(n)) FROM ev GROUP BY tumble(ts, '1 hour') $$);
SELECT refusal($$ SELECT count(*) FROM ev GROUP BY tumble(ts, '1 hour'), k::xid $$);

-- The options and the name
\set query '$$ SELECT count(*) FROM ev GROUP BY tumble(ts, ''1 hour'') $$'
SELECT refusal(:query, $$, watermark_delay => '-1 second'$$);
SELECT refusal(:query, $$, allowed_lateness => NULL$$);
SELECT refusal(:query, $$, idle_timeout => '100000 years'$$);
SELECT refusal(:query, $$, on_late => 'ignore'$$);
SELECT refusal(:query, $$, emit => 'always'$$);
SELECT refusal(:query, $$, watermark_by => '{count}'$$);
SELECT refusal(:query, $$, watermark_by => '{doc}'$$);
SELECT refusal(:query, $$, watermark_by => '{docs}'$$);
SELECT refusal(:query, $$, time_unit => '1 ms'$$);
SELECT refusal(:query, $$, time_column => 'ts'$$);
SELECT refusal($$ SELECT count(*) FROM ev GROUP BY slidingwindow(n, 10) $$, $$, time_column => 'ts'$$);
SELECT refusal($$ SELECT count(*) FROM ev GROUP BY count_window(3) $$, $$, watermark_by => '{k}'$$);
SELECT refusal(:query, name => 'other');
SELECT refusal(:query, name => 'pg_temp.s');
SELECT refusal(:query, name => repeat('x', 56));

-- A live view is neither a source nor a stream.
SELECT windowing.create_stream('hourly', :query, every => NULL);
SELECT refusal($$ SELECT sum(count) FROM hourly_live GROUP BY tumble(lower(during), '1 day') $$);
SELECT windowing.advance('hourly_live');
SELECT windowing.drop_stream('hourly_late');
SELECT windowing.drop_stream('hourly');

-- Nothing is left of any of these.
SELECT count(*) = :relations, (SELECT count(*) FROM windowing.streams),
       (SELECT count(*) FROM pg_trigger WHERE tgrelid = 'ev'::regclass) FROM pg_class;

DROP TABLE ev, other, scratch, parent CASCADE;
DROP FUNCTION refusal;
