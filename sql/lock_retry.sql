-- A lock timeout for which no wait was seen may be our own, so the call starts again, but not for ever.
\pset format unaligned
\pset tuples_only on
\set VERBOSITY sqlstate
SET client_min_messages = warning;
CREATE SCHEMA lock_retry;
SET search_path = lock_retry, public;

CREATE TABLE ev (ts int);
CREATE SEQUENCE attempts;
CREATE FUNCTION time_out() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    IF nextval('lock_retry.attempts') <= 6 THEN
        RAISE lock_not_available;
    END IF;
END $$;
CREATE EVENT TRIGGER time_out ON ddl_command_start WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION time_out();

SELECT windowing.create_stream('s', 'SELECT tumble(ts, 10), count(*) FROM ev GROUP BY 1', every => NULL);
SELECT currval('attempts');
SELECT windowing.create_stream('s', 'SELECT tumble(ts, 10), count(*) FROM ev GROUP BY 1', every => NULL);

DROP EVENT TRIGGER time_out;
DROP SCHEMA lock_retry CASCADE;
