-- A bundle stays until its last part is in no open window, so it may still have parts that are only in sealed
-- ones. A correction that reads those times from the source must not count them twice.
SET client_min_messages = warning;
\pset format unaligned
CREATE SCHEMA bundles;
SET search_path = bundles, public;
CREATE TABLE ev (ts int, v int);
CREATE INDEX ON ev (ts);

-- Time goes on, and each pass corrects a row whose last window has ended just before the first open one starts.
-- Returns the number of windows that then differ from the query's.
CREATE FUNCTION wrong_windows(call text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT %s AS during, count(*), max(v) FROM ev GROUP BY 1', call);
    wrong bigint := 0;
    n bigint;
BEGIN
    TRUNCATE ev;
    INSERT INTO ev SELECT generate_series(0, 129), 0;
    PERFORM windowing.advance(
        windowing.create_stream('s', query, watermark_delay => '0', purge_after => NULL, every => NULL));
    FOR t IN 130 .. 200 BY 10 LOOP
        INSERT INTO ev SELECT generate_series(t, t + 9), 0;
        PERFORM windowing.advance('s');
        UPDATE ev SET v = t WHERE ts = t - 113;
        PERFORM windowing.advance('s');
        EXECUTE format('SELECT count(*) FROM (TABLE s EXCEPT %s) differing', query) INTO n;
        wrong := wrong + n;
    END LOOP;
    PERFORM windowing.drop_stream('s');
    RETURN wrong;
END $$;
SELECT wrong_windows('hop(ts, 1, 60)');
SELECT wrong_windows('slidingwindow(ts, 60)');
SELECT wrong_windows('slidingwindow(ts, 40, 20)');

DROP SCHEMA bundles CASCADE;
