# A widening converts the rows of the writers that it waits for, and no reader misreads the state.

setup
{
	CREATE TABLE ev (ts int, v int);
	CREATE TABLE rates AS SELECT 1 AS rate;
	INSERT INTO ev VALUES (1, 1);
	SET client_min_messages = warning;
	DO $$ BEGIN
		PERFORM windowing.create_stream('s',
			'SELECT tumble(ts, 10) AS during, sum(v * rate) FROM ev, rates GROUP BY 1', every => NULL);
		PERFORM windowing.advance('s');
	END $$;
}

teardown { DROP TABLE s CASCADE; DROP TABLE ev, rates; }

session app
step begin { BEGIN; }
step begin_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step write { INSERT INTO ev VALUES (2, 2); }
step read { SELECT sum, pg_typeof(sum) FROM s_live; }
step pass { SELECT rows_read FROM windowing.advance('s'); }
step commit { COMMIT; }

session owner
step start { BEGIN; }
step widen_source { ALTER TABLE ev ALTER v TYPE bigint; }
step widen_lookup { ALTER TABLE rates ALTER rate TYPE bigint; }
step end { COMMIT; }

permutation begin write widen_source commit read
permutation write start widen_source write end pass read
permutation write start widen_lookup pass end read
permutation begin_snapshot widen_lookup read commit read
permutation begin_snapshot widen_source write commit read
