# No read of an inbox and no concurrent detach makes a writer fail, and only writers hold the
# watermark.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE ev (ts int) PARTITION BY RANGE (ts);
	CREATE TABLE part PARTITION OF ev FOR VALUES FROM (0) TO (100);
	CREATE TABLE rates AS SELECT 1 AS rate;
	DO $$ BEGIN
		PERFORM windowing.create_stream('tens',
			'SELECT tumble(ts, 10) AS during, count(*) FROM ev GROUP BY 1', every => NULL);
		PERFORM windowing.advance('tens');
	END $$;
}
teardown { DROP TABLE tens, ev, part, rates CASCADE; }

session writer
step w_serializable	{ BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT rate FROM rates; }
step w_repeatable	{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM ev; }
step w_insert		{ INSERT INTO ev VALUES (1); }
step w_commit		{ COMMIT; }

session admin
step detach			{ ALTER TABLE ev DETACH PARTITION part CONCURRENTLY; }
step analyze		{ BEGIN; ANALYZE ev; }
step a_commit		{ COMMIT; }

session other
setup				{ SET default_transaction_isolation = serializable; }
step update			{ UPDATE rates SET rate = 2; }
step status			{ SELECT pending_rows FROM windowing.streams; }
step live			{ SELECT * FROM tens_live ORDER BY during; }
step insert_direct	{ INSERT INTO part VALUES (2), (25); }
step pass			{ SELECT windows_emitted FROM windowing.advance('tens'); }

# The writer must come before the update. A reader that had to come between them would fail it.
permutation w_serializable update status w_insert w_commit live
permutation w_serializable update live w_insert w_commit live

# A partition feeds the stream until it has been detached.
permutation w_repeatable detach insert_direct w_insert w_commit live

# The first window closes beside maintenance, but waits for a writer.
permutation analyze insert_direct pass a_commit
permutation w_repeatable w_insert insert_direct pass w_commit pass
