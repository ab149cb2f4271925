# Passes of one stream take turns, and each row is read by exactly one of them, in whichever order
# the writers commit.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE events (ts int, k text DEFAULT 'a');
	SELECT FROM windowing.create_stream('tens',
		'SELECT tumble(ts, 10) AS during, count(*) FROM events GROUP BY 1',
		changelog => true, every => NULL);
}
teardown { DROP TABLE tens, events CASCADE; }

session early
step early_insert	{ BEGIN; INSERT INTO events VALUES (1), (2); }
step early_commit	{ COMMIT; }
step early_rollback	{ ROLLBACK; }

session writer
step insert_3		{ INSERT INTO events VALUES (3); }
step insert_15		{ INSERT INTO events VALUES (15); }
step insert_25		{ INSERT INTO events VALUES (25); }

session one
step one_begin		{ BEGIN; }
step one_pass		{ SELECT * FROM windowing.advance('tens'); }
step one_commit		{ COMMIT; }
step one_rollback	{ ROLLBACK; }

session two
step two_pass		{ SELECT * FROM windowing.advance('tens'); }
step live			{ SELECT * FROM tens_live ORDER BY during; }
step changes		{ SELECT change_id, change_op, during, count FROM tens_changes ORDER BY 1; }

# Rows that were inserted first and committed last are not skipped.
permutation early_insert insert_3 one_pass early_commit insert_15 one_pass live

# Rows that are rolled back leave no trace.
permutation early_insert insert_3 one_pass early_rollback insert_15 one_pass live

# A pass waits for another, and then reads only what that one left. Writers and readers do not wait.
permutation insert_3 insert_15 one_begin one_pass insert_25 live two_pass one_commit live changes

# If the other rolls back, it left everything.
permutation insert_3 insert_15 one_begin one_pass insert_25 two_pass one_rollback live changes
