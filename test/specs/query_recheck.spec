# An UPDATE that has waited for another one computes its new row again, subqueries included.

setup
{
	CREATE TABLE visits (k int, ts int);
	INSERT INTO visits VALUES (1, 1), (1, 100), (2, 1), (2, 100), (2, 200);
	CREATE TABLE users (k int, sessions int);
	INSERT INTO users VALUES (1, NULL);
}

teardown { DROP TABLE visits, users; }

session other
step touch { BEGIN; UPDATE users SET k = k; }
step renumber { BEGIN; UPDATE users SET k = 2; }
step commit { COMMIT; }

session counter
step count_sessions
{
	UPDATE users u
	SET sessions = (SELECT count(*) FROM (SELECT FROM visits WHERE k = u.k GROUP BY session(ts, 10)) s)
	RETURNING *;
}

permutation touch count_sessions commit
permutation renumber count_sessions commit
