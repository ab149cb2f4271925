# Something commits after a pass has taken its snapshot, and before it reads the source for a correction.
# The pass must not see it, or the next one would count it again. And no purge may erase history.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE ev (ts int, v int) PARTITION BY RANGE (ts);
	CREATE TABLE ev_0 PARTITION OF ev FOR VALUES FROM (0) TO (5);
	CREATE TABLE ev_5 PARTITION OF ev FOR VALUES FROM (5) TO (8);
	CREATE TABLE ev_10 PARTITION OF ev FOR VALUES FROM (10) TO (MAXVALUE);
	CREATE TABLE spare AS SELECT 9 AS ts, 900 AS v;
	INSERT INTO ev VALUES (1, 10), (2, 20), (6, 60), (11, 110), (21, 210);

	-- Holds up a pass at the first changed row that it reads from its inbox.
	CREATE FUNCTION through_gate(ts int) RETURNS bool STABLE LANGUAGE plpgsql AS $$
	BEGIN
		PERFORM pg_advisory_xact_lock_shared(1);
		RETURN true;
	END $$;
	DO $$ BEGIN PERFORM windowing.create_stream('s',
		'SELECT tumble(ts, 10) AS during, count(*), sum(v) FROM ev WHERE through_gate(ts) GROUP BY 1',
		every => NULL, purge_after => NULL); END $$;
}
setup { DO $$ BEGIN PERFORM windowing.advance('s'); END $$; }
setup { UPDATE ev SET v = 11 WHERE ts = 1; }

teardown
{
	SET client_min_messages = warning;
	DROP TABLE IF EXISTS s, ev, ev_5, spare CASCADE;
	DROP FUNCTION through_gate;
}

session writer
step shut		{ DO $$ BEGIN PERFORM pg_advisory_lock(1); END $$; }
step open		{ DO $$ BEGIN PERFORM pg_advisory_unlock(1); END $$; }
step insert		{ INSERT INTO ev VALUES (3, 30); }
step update		{ UPDATE ev SET ts = 12 WHERE ts = 2; }
step delete		{ DELETE FROM ev WHERE ts = 2; }
step purge		{ BEGIN; SET LOCAL windowing.deletes = 'purge'; DELETE FROM ev WHERE ts = 2; COMMIT; }
step read		{ BEGIN; SELECT count(*) FROM ev; }
step commit		{ COMMIT; }
step truncate_one	{ TRUNCATE ev_5; }
step attach		{ ALTER TABLE ev ATTACH PARTITION spare FOR VALUES FROM (8) TO (10); }

session admin
step truncate	{ TRUNCATE ev; }
step drop		{ DROP TABLE ev_5; }
step detach		{ ALTER TABLE ev DETACH PARTITION ev_5 CONCURRENTLY; }

session worker
step advance	{ DO $$ BEGIN PERFORM windowing.advance('s'); END $$; }
step show		{ SELECT * FROM s ORDER BY 1; }

# The first window has 3 rows with a sum of 91, and then takes the second change once.
permutation shut advance insert open show advance show
permutation shut advance update open show advance show
permutation shut advance delete open show advance show

# A new partition's row counts once: 4 rows, 991.
permutation shut advance attach open advance show

# It stays at 3 rows and 91.
permutation shut advance purge open show advance show
permutation shut advance truncate_one open show advance show

# These wait for the pass.
permutation shut advance truncate(advance) open show advance show
permutation shut advance drop(advance) open show advance show
permutation shut advance detach(advance) open show advance show

# While DETACH waits for a reader, new queries already lack the partition's rows.
permutation read detach advance show commit advance show
