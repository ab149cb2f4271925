# Dropping a stream waits for the source's writers. It never makes one of them fail, though a writer
# has yet to put its rows in the inbox when it commits.

setup
{
	CREATE TABLE ev (ts int);
	SET client_min_messages = warning;
	DO $$ BEGIN PERFORM windowing.create_stream('s',
		'SELECT tumble(ts, 10) AS during, count(*) FROM ev GROUP BY 1', every => NULL); END $$;
}

teardown { DROP TABLE ev; }

session writer
step write { BEGIN; INSERT INTO ev VALUES (1); }
step commit { COMMIT; }
step look { SELECT count(*) AS rows, (SELECT count(*) FROM windowing.streams) AS streams FROM ev; }

session owner
setup { SET client_min_messages = warning; }
step drop_stream { SELECT windowing.drop_stream('s'); }
step drop_table { DROP TABLE s CASCADE; }

permutation write drop_stream commit look
permutation write drop_table commit look
