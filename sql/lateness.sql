-- Revisions: a window is emitted, then revised until it is sealed. Random data is in the property tests.
SET client_min_messages = warning;

CREATE TABLE ev (ts int, k text DEFAULT 'a', v int DEFAULT 1);

-- Makes the stream "s", gives it a pass for each row, and shows its changelog and its late rows.
CREATE FUNCTION story(group_by text, options text, VARIADIC events text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    event text;
    seen bigint := 0;
    seen_late bigint := 0;
BEGIN
    TRUNCATE ev;
    EXECUTE format($q$SELECT windowing.create_stream('s', %L, changelog => true, every => NULL,
        on_late => 'side_output', %s)$q$,
                   'SELECT count(*) AS n FROM ev GROUP BY ' || group_by, options);
    FOREACH event IN ARRAY events LOOP
        EXECUTE format('INSERT INTO ev VALUES (%s)', event);
        PERFORM windowing.advance('s');
        RETURN NEXT rpad(event, 12) || concat_ws('; ',
            (SELECT string_agg(format('%s %s n=%s%s', change_op, during, n, CASE WHEN is_final THEN ' final' END),
                               '; ' ORDER BY change_id) FROM s_changes WHERE change_id > seen),
            (SELECT string_agg(late_reason, '; ') FROM s_late WHERE late_id > seen_late));
        seen := coalesce((SELECT max(change_id) FROM s_changes), 0);
        seen_late := coalesce((SELECT max(late_id) FROM s_late), 0);
    END LOOP;
    PERFORM windowing.drop_stream('s');
END $$;
\pset format unaligned
\pset tuples_only on

-- Without lateness, a window is written once.
SELECT story('tumble(ts, 10)', $$ allowed_lateness => '0' $$, '1', '10', '2');

-- With it, the window is emitted at 10 and sealed at 15.
SELECT story('tumble(ts, 10)', $$ allowed_lateness => '5' $$, '1', '10', '2', '15', '3');

-- on_update writes open windows too.
SELECT story('tumble(ts, 10)', $$ emit => 'on_update' $$, '1', '2', '10');

-- A window that stops meeting HAVING is taken back.
SELECT story('tumble(ts, 10) HAVING count(*) % 2 = 1', $$ allowed_lateness => '5' $$, '1', '10', '2', '3', '15');

-- A row is partly late if only some of its windows are sealed.
SELECT story('hop(ts, 10, 20)', $$ allowed_lateness => '0' $$, '5', '10', '6', '20', '7');

-- Sessions that merge lose their rows. A row cannot join a sealed session.
SELECT story('session(ts, 10)', $$ allowed_lateness => '30' $$, '0', '16', '30', '8', '57', '26');

-- A row inside an open session is never late, however old.
SELECT story('session(ts, 10)', $$ allowed_lateness => '0' $$, '0', '10', '20', '30', '1', '-1');

-- A sliding window is emitted at once, and sealed once the watermark is past it.
SELECT story('slidingwindow(ts, 5)', $$ watermark_delay => '2' $$, '10', '12', '11', '13', '9', '5');

-- A state's run is emitted when its end is known. A row in the middle splits it.
SELECT story('state_window(ts, v)', $$ allowed_lateness => '20' $$,
             '1, ''a'', 0', '5, ''a'', 0', '9, ''a'', 1', '3, ''a'', 1', '30, ''a'', 1', '4, ''a'', 0');

-- An ordered count waits for the watermark to pass its last row.
SELECT story('count_window(2, order_by => ts)', $$ watermark_delay => '3' $$, '2', '3', '1', '6', '2', '7', '10');

-- Consumers get the user's triggers, for each row and for each statement.
TRUNCATE ev;
SELECT windowing.create_stream('s', 'SELECT tumble(ts, 10) AS during, k, count(*) AS n FROM ev GROUP BY 1, 2',
    allowed_lateness => '5', every => NULL, on_late => 'side_output');
CREATE TABLE log (id serial, entry text);
CREATE FUNCTION log_row() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN INSERT INTO log (entry) VALUES (concat_ws(' ', TG_OP, OLD.n, NEW.n)); RETURN NULL; END $$;
CREATE FUNCTION log_all() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN INSERT INTO log (entry) SELECT count(*) || ' new rows' FROM added; RETURN NULL; END $$;
CREATE TRIGGER each_row AFTER INSERT OR UPDATE ON s FOR EACH ROW EXECUTE FUNCTION log_row();
CREATE TRIGGER each_pass AFTER INSERT ON s REFERENCING NEW TABLE AS added EXECUTE FUNCTION log_all();
ALTER TABLE s ADD billed boolean DEFAULT false;
INSERT INTO ev VALUES (1, 'a'), (2, 'b'), (10, 'a');
SELECT windowing.advance('s');
UPDATE s SET billed = true WHERE k = 'a';
INSERT INTO ev VALUES (3, 'a');
SELECT windowing.advance('s');
SELECT entry FROM log ORDER BY id;
SELECT * FROM s ORDER BY k;

-- One that skips a row fails the pass, so the window is not lost.
CREATE TRIGGER skip BEFORE INSERT ON s FOR EACH ROW EXECUTE FUNCTION log_row();
INSERT INTO ev VALUES (20, 'a');
SELECT windowing.advance('s');
DROP TRIGGER skip ON s;
SELECT * FROM windowing.advance('s');

SELECT windowing.drop_stream('s');
DROP TABLE ev, log;
DROP FUNCTION story, log_row, log_all;
