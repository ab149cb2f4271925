# windowing.streams never waits for a stream, and names what a stream is waiting for.
# alter_stream waits for the source's writers, so that no row is captured with the old columns.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE ev (ts bigint, v int);
	DO $$ BEGIN
		PERFORM windowing.create_stream('s',
			'SELECT tumble(ts, 10) AS during, count(*) AS n FROM ev GROUP BY 1', every => NULL);
		PERFORM windowing.advance('s');
	END $$;
}

teardown
{
	DROP TABLE s, ev CASCADE;
}

session writer
setup		{ SET client_min_messages = warning; BEGIN; }
step write	{ INSERT INTO ev VALUES (1, 5); }
step pass	{ SELECT rows_read FROM windowing.advance('s'); }
step drop	{ DO $$ BEGIN PERFORM windowing.drop_stream('s'); END $$; }
step commit	{ COMMIT; }
step abort	{ ROLLBACK; }

session reader
step newer	{ INSERT INTO ev VALUES (20, 1); SELECT rows_read FROM windowing.advance('s'); }
step pid
{
	SELECT waiting_for ~ ('pid ' || pid || '[, ]') AS names_the_writer FROM windowing.streams, pg_locks
	WHERE relation = 'ev'::regclass AND mode = 'RowExclusiveLock'
	  AND database = (SELECT oid FROM pg_database WHERE datname = current_database());
}
step look	{ SELECT status, pending_rows, regexp_replace(waiting_for, 'pid \d+', 'pid N') AS why FROM windowing.streams; }
step widen
{
	SELECT FROM windowing.alter_stream('s',
		query => 'SELECT tumble(ts, 10) AS during, count(*) AS n, sum(v) FROM ev GROUP BY 1');
}
step live	{ TABLE s_live; }
step done	{ }

permutation write newer pid commit look
permutation write pid commit
permutation write pass look commit
permutation write widen commit live

# The look gives up on each lock after a moment. The step "done" cannot begin until it has.
permutation drop look(*) done abort
