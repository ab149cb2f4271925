# Passes go round the rows that only an old snapshot sees, also while an open writer holds the watermarks.
# That snapshot still sees them all, and the writer's row is not missed among them.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE events (ts int, k int, v int);
	SELECT FROM windowing.create_stream('runs',
		'SELECT state_window(ts, v) AS during, k, count(*) FROM events GROUP BY 1, 2',
		watermark_by => ARRAY['k'], max_commit_wait => '1 hour', every => NULL);
	CREATE VIEW answer AS SELECT state_window(ts, v) AS during, k, count(*) FROM events GROUP BY 1, 2;

	-- The most tuples that one of the last twenty passes reads from the index of wake-up times.
	CREATE FUNCTION passes(first int, last int) RETURNS bigint LANGUAGE plpgsql AS $$
	DECLARE
		index regclass := 'windowing.runs_watermarks_wake_at_idx';
		before bigint;
		most bigint := 0;
	BEGIN
		FOR i IN first..last LOOP
			INSERT INTO events SELECT 10 * i, k, i % 2 FROM generate_series(1, 5) AS k;
			before := pg_stat_get_xact_tuples_returned(index);
			PERFORM windowing.advance('runs');
			IF i > last - 20 THEN
				most := greatest(most, pg_stat_get_xact_tuples_returned(index) - before);
			END IF;
		END LOOP;
		RETURN most;
	END $$;
}
teardown { DROP TABLE runs, events CASCADE; DROP FUNCTION passes; }

session reader
step begin		{ BEGIN ISOLATION LEVEL REPEATABLE READ; }
step compare
{
	SELECT count(*) AS windows, count(*) FILTER (WHERE live IS NULL OR answer IS NULL) AS wrong
	FROM runs_live AS live FULL JOIN answer USING (during, k, count);
}
step commit		{ COMMIT; }

session writer
step write		{ BEGIN; INSERT INTO events VALUES (805, 1, 7); }
step end_write	{ COMMIT; }

session passer
step early		{ SELECT FROM passes(1, 1); }
step middle		{ SELECT FROM passes(2, 80); }
step held		{ SELECT passes(81, 180) < 100 AS is_flat; }
step late		{ SELECT FROM passes(181, 183); }

permutation early begin compare middle write held end_write late compare commit compare
