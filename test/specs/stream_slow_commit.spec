# A slow commit makes no row late: a new watermark waits for the transactions that were writing.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE events (ts int, k text) PARTITION BY LIST (k);
	CREATE TABLE events_a PARTITION OF events FOR VALUES IN ('a');
	CREATE TABLE events_rest PARTITION OF events DEFAULT;

	CREATE PROCEDURE start(watermark_by text[] = NULL, max_commit_wait interval = '1 hour')
	LANGUAGE sql AS $$
		SELECT windowing.create_stream('tens',
			'SELECT k, tumble(ts, 10) AS during, count(*) FROM events GROUP BY 1, 2',
			watermark_by => watermark_by, max_commit_wait => max_commit_wait, every => NULL,
			on_late => 'side_output');
		SELECT windowing.advance(to_regclass('tens'));
	$$;
}
teardown
{
	DROP TABLE tens, events CASCADE;
	DROP PROCEDURE start;
}

session s1
step s1_insert_5	{ BEGIN; INSERT INTO events VALUES (5, 'a'); }
step s1_partition_5	{ BEGIN; INSERT INTO events_a VALUES (5, 'a'); }
step s1_insert_25	{ BEGIN; INSERT INTO events VALUES (25, 'a'); }
step s1_read		{ BEGIN; SELECT count(*) FROM events; }
step s1_commit		{ COMMIT; }
step s1_rollback	{ ROLLBACK; }

session s2
step s2_insert_15	{ BEGIN; INSERT INTO events VALUES (15, 'a'); }
step s2_commit		{ COMMIT; }

session main
setup				{ SET client_min_messages = warning; }
step start			{ CALL start(); }
step start_by_key	{ CALL start(watermark_by => ARRAY['k']); }
step start_brief	{ CALL start(max_commit_wait => '1 millisecond'); }
step insert_1_12	{ INSERT INTO events VALUES (1, 'a'), (12, 'a'); }
step insert_22		{ INSERT INTO events VALUES (22, 'a'); }
step insert_32		{ INSERT INTO events VALUES (32, 'a'); }
step insert_b		{ INSERT INTO events VALUES (1, 'b'), (12, 'b'); }
step outwait		{ SELECT FROM pg_sleep(0.01); }
step pass			{ SELECT * FROM windowing.advance('tens'); }
step pass_up_to		{ SELECT * FROM windowing.advance('tens', 10); }
step result			{ SELECT * FROM tens ORDER BY k, during; }
step late			{ SELECT ts, k, late_reason FROM tens_late; }

# The pass does not block. The window closes once the writer has ended, either way.
permutation start s1_insert_5 insert_1_12 pass pass s1_commit pass result
permutation start s1_insert_5 insert_1_12 pass s1_rollback pass result

# A writer that names a partition counts too. A reader does not.
permutation start s1_partition_5 insert_1_12 pass s1_commit pass result
permutation start s1_read insert_1_12 pass s1_commit result

# There is a writer at every pass, and yet each closes a window.
permutation start s1_insert_5 insert_1_12 pass
	s2_insert_15 s1_commit insert_22 pass
	s1_insert_25 s2_commit insert_32 pass
	s1_commit pass result late

# The wait ends after max_commit_wait, and up_to does not wait at all.
permutation start_brief s1_insert_5 insert_1_12 pass outwait pass s1_commit pass result late
permutation start s1_insert_5 insert_1_12 pass_up_to s1_commit pass result late

# Each key's watermark waits, also one that moves during the wait and has no row after that.
permutation start_by_key s1_insert_5 insert_1_12 pass insert_b pass s1_commit pass result late
