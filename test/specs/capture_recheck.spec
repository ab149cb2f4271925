# A DELETE that waits for an UPDATE takes the row's new version, or passes over it. Its stream is told of
# exactly the versions that it took.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE ev (ts int, v int) PARTITION BY RANGE (ts);
	CREATE TABLE low PARTITION OF ev FOR VALUES FROM (0) TO (5);
	CREATE TABLE high PARTITION OF ev DEFAULT;
	INSERT INTO ev SELECT i, 1 FROM generate_series(0, 9) i;
	DO $$ BEGIN
		PERFORM windowing.create_stream('tens',
			'SELECT tumble(ts, 10) AS during, count(*), sum(v) FROM ev GROUP BY 1',
			purge_after => NULL, every => NULL);
		PERFORM windowing.advance('tens', 10);
	END $$;
}
teardown { DROP TABLE tens, ev CASCADE; }

session updater
setup			{ BEGIN; }
step raise		{ UPDATE ev SET v = v + 10 WHERE ts IN (2, 4, 7); }
step spare		{ UPDATE ev SET v = 1000 WHERE ts = 2; }
step remove		{ DELETE FROM ev WHERE ts = 2; }
step commit		{ COMMIT; }
step rollback	{ ROLLBACK; }

session deleter
setup			{ SET windowing.deletes = 'correct'; }
step delete		{ DELETE FROM ev WHERE ts BETWEEN 1 AND 8 AND v < 1000; }
step pass		{ SELECT FROM windowing.advance('tens'); }
step show		{ SELECT count, sum FROM tens UNION ALL SELECT count(*), sum(v) FROM ev; }

permutation raise raise delete commit pass show
permutation spare delete commit pass show
permutation remove delete commit pass show
permutation raise delete rollback pass show
