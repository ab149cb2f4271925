# A row that is written while a stream is created, or during its first pass, is counted once.

setup
{
	CREATE TABLE events (ts int);
	INSERT INTO events VALUES (1), (2);

	-- Holds up a pass in the middle of its rows, for as long as the gate is closed.
	CREATE FUNCTION through_gate(ts int) RETURNS bool STABLE LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM pg_advisory_xact_lock_shared(1);
		RETURN true;
	END $$;
}
teardown
{
	SET client_min_messages = warning;
	DROP TABLE tens, events CASCADE;
	DROP FUNCTION through_gate;
}

session owner
setup				{ SET client_min_messages = warning; }
step begin			{ BEGIN; }
step repeatable		{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM events; }
step create
{
	SELECT windowing.create_stream('tens',
		'SELECT tumble(ts, 10) AS during, count(*) FROM events WHERE through_gate(ts) GROUP BY 1',
		every => NULL);
}
step commit			{ COMMIT; }
step pass			{ SELECT * FROM windowing.advance('tens'); }
step live			{ SELECT * FROM tens_live ORDER BY during; }

session writer
step w_begin		{ BEGIN; }
step w_repeatable	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step w_insert		{ INSERT INTO events VALUES (3); }
step w_insert_15	{ INSERT INTO events VALUES (15); }
step w_commit		{ COMMIT; }

session gate
step close_gate		{ SELECT pg_advisory_lock(1); }
step open_gate		{ SELECT pg_advisory_unlock(1); }

# Creating a stream waits for a writer that has begun, and one that begins later waits for it.
permutation w_begin w_insert create w_commit pass live
permutation begin create w_insert commit pass live

# It makes no difference if the writer's snapshot is older than the stream, or the creator's than
# the row.
permutation w_repeatable create pass w_insert w_commit pass live
permutation repeatable w_insert create pass commit pass live

# A row that is both in the source and waiting to be read.
permutation create w_insert live pass pass live

# A writer that is open throughout the first pass.
permutation create w_insert_15 w_begin w_insert pass w_commit pass live

# Writers that come and go during the first pass do not wait for it, and are not late.
permutation create w_insert_15 close_gate pass w_insert w_insert open_gate pass live
