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

	CREATE FUNCTION passes(first int, last int) RETURNS void LANGUAGE plpgsql AS $$
	BEGIN
		FOR i IN first..last LOOP
			INSERT INTO events SELECT 10 * i, k, i % 2 FROM generate_series(1, 5) AS k;
			PERFORM windowing.advance('runs');
		END LOOP;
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
step early		{ SELECT FROM passes(1, 30); }
step middle		{ SELECT FROM passes(31, 80); }
step held		{ SELECT FROM passes(81, 180); }
step late		{ SELECT FROM passes(181, 183); }

permutation early begin compare middle write held end_write late compare commit compare
