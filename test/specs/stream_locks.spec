# A change to a stream never keeps writers out of the source while it waits for someone else, and
# never fails one with a deadlock. A partition can be written without a lock on its parent.

setup
{
	CREATE TABLE ev (id int PRIMARY KEY, ts int, v int) PARTITION BY RANGE (id);
	CREATE TABLE ev1 PARTITION OF ev FOR VALUES FROM (0) TO (100);
	CREATE TABLE ev2 PARTITION OF ev DEFAULT;
	SET client_min_messages = warning;
	DO $$ BEGIN
		PERFORM windowing.create_stream('s',
			'SELECT tumble(ts, 10) AS during, count(*) FROM ev GROUP BY 1', every => NULL);
		PERFORM windowing.advance('s');
	END $$;
}

teardown { DROP TABLE IF EXISTS s, t CASCADE; DROP TABLE ev; }

# It sees that the owner has given way: the owner then waits, and has no other lock on a table of ours.
session judge
step settled
{
	DO $$ BEGIN
		WHILE (SELECT array_agg(granted) FROM pg_locks JOIN pg_stat_activity USING (pid)
			WHERE application_name LIKE '%stream_locks/owner' AND relation >= 16384)
			IS DISTINCT FROM ARRAY[false]
		LOOP PERFORM pg_sleep(0.01); END LOOP;
	END $$;
}
step books
{
	DO $$ BEGIN PERFORM windowing.advance(stream) FROM windowing.streams; END $$;
	SELECT stream, rows_read, (SELECT count(*) FROM ev) AS source FROM windowing.streams ORDER BY 1;
}

session app
setup { BEGIN; }
step read_source { SELECT FROM ev; }
step read_result { SELECT FROM s; }
step read_late { SELECT FROM s_late; }
step write_partition { INSERT INTO ev2 VALUES (101, 1, 1); }
step write_parent { INSERT INTO ev VALUES (1, 1, 1); }
step truncate { TRUNCATE ev; }
step commit { COMMIT; }

session bystander
step write { INSERT INTO ev VALUES (2, 1, 1); }

session owner
setup { SET client_min_messages = warning; }
step create
{
	SELECT windowing.create_stream('t', 'SELECT tumble(ts, 5), count(*) FROM ev GROUP BY 1', every => NULL);
}
step new_query
{
	SELECT windowing.alter_stream('s',
		query => 'SELECT tumble(ts, 10) AS during, count(*), sum(v) FROM ev GROUP BY 1');
}
step drop { SELECT windowing.drop_stream('s'); }
step drop_table { DROP TABLE s CASCADE; }
step rename { ALTER TABLE ev RENAME ts TO at; }
step impatient { SET lock_timeout = '100 ms'; }
step patient { RESET lock_timeout; }

# The application takes its locks in the opposite order to ours.
permutation read_source new_query settled write_parent commit books
permutation write_partition new_query settled write_parent commit books
permutation write_partition create settled write_parent commit books
permutation write_parent create settled truncate commit
permutation write_partition drop settled write_parent read_result commit books
permutation write_partition drop_table settled write_parent read_result commit books
permutation write_partition rename settled write_parent read_late commit books

# A reader holds the change up, and no writer notices.
permutation read_result drop settled write commit books
permutation read_result new_query settled write write_partition commit books
permutation read_late drop_table settled write commit books
permutation read_late rename settled write commit books

# The user's own lock_timeout still ends the wait.
permutation read_result impatient drop(*) patient commit
