# Under REPEATABLE READ and SERIALIZABLE, a pass never counts a row twice, the live view keeps to
# its snapshot, and no writer fails because of a stream.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE events (ts int, k text DEFAULT 'a');
	CREATE TABLE rates AS SELECT 1 AS rate;
	SELECT FROM windowing.create_stream('tens',
		'SELECT tumble(ts, 10) AS during, count(*) FROM events GROUP BY 1',
		changelog => true, every => NULL);
}
teardown { DROP TABLE tens, events, rates CASCADE; }

session caller
step repeatable		{ BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM rates; }
step serializable	{ BEGIN ISOLATION LEVEL SERIALIZABLE; }
step pass			{ SELECT * FROM windowing.advance('tens'); }
step own_row		{ INSERT INTO events VALUES (4); }
step live			{ SELECT * FROM tens_live ORDER BY during; }
step commit			{ COMMIT; }

session w1
step w1_begin		{ BEGIN ISOLATION LEVEL SERIALIZABLE; }
step w1_read		{ SELECT rate FROM rates; }
step w1_insert		{ INSERT INTO events VALUES (5); }
step w1_commit		{ COMMIT; }

session w2
step w2_begin		{ BEGIN ISOLATION LEVEL SERIALIZABLE; }
step w2_insert		{ INSERT INTO events VALUES (6); }
step w2_update		{ UPDATE rates SET rate = 2; }
step w2_commit		{ COMMIT; }

session other
step insert_3_15	{ INSERT INTO events VALUES (3), (15); }
step insert_25		{ INSERT INTO events VALUES (25); }
step other_pass		{ SELECT * FROM windowing.advance('tens'); }

# A snapshot from before another pass is refused.
permutation insert_3_15 repeatable other_pass pass commit live

# One from before some rows is not: a pass reads every committed row.
permutation other_pass repeatable insert_3_15 own_row pass commit other_pass live

# The live view stays as it was, though a pass moves the rows that it is made of.
permutation other_pass insert_3_15 repeatable live insert_25 other_pass live commit live

# Serializable writers do not conflict with each other, or with a pass between them.
permutation other_pass w1_begin w2_begin w1_insert w2_insert serializable pass w2_commit pass commit
	w1_commit live

# w1 must come before w2. A pass that also had to come before w1 would make w1 fail.
permutation other_pass insert_3_15 w1_begin w1_read w2_begin w2_update w2_commit serializable pass
	w1_insert w1_commit commit live
