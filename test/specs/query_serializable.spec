# A windowed query reads most of a page's rows by itself. It must still see just those of its
# snapshot, and take part in a serializable transaction's conflicts.

setup
{
	CREATE TABLE readings AS SELECT t, 1 AS v FROM generate_series(1, 10) t;
}

teardown
{
	DROP TABLE readings;
}

session a
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step a_reads { SELECT session(t, 5), sum(v) FROM readings GROUP BY 1; }
step a_writes { UPDATE readings SET v = 100 WHERE t = 5; }
step a_commits { COMMIT; }

session b
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_reads { SELECT session(t, 5), sum(v) FROM readings GROUP BY 1; }
step b_writes { INSERT INTO readings VALUES (11, 1000); }
step b_commits { COMMIT; }

# Each has missed the other's write, which was on the page before it was read.
permutation b_writes a_writes a_reads b_reads a_commits b_commits

# One reads before and after the other commits, and sees the same.
permutation a_reads b_writes b_commits a_reads a_commits
