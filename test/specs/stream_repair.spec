# A repair counts each row once, whenever its writer commits.

setup
{
    SET client_min_messages = warning;
    CREATE TABLE ev (ts int);
    INSERT INTO ev VALUES (1), (11), (21);
    CREATE FUNCTION gate(n bigint) RETURNS bigint LANGUAGE sql STABLE
        AS 'SELECT n FROM pg_advisory_xact_lock_shared(7)';
    SELECT windowing.create_stream('s',
        'SELECT tumble(ts, 10) AS during, gate(count(*)) AS n FROM ev GROUP BY 1',
        every => NULL, emit => 'on_update', on_late => 'side_output');
}
setup { DO $$ BEGIN PERFORM windowing.advance('s'); END $$; }

teardown
{
    DROP TABLE s, ev CASCADE;
    DROP FUNCTION gate;
}

session writer
step begin_write { BEGIN; INSERT INTO ev VALUES (12), (22); }
step commit_write { COMMIT; }
step write { INSERT INTO ev VALUES (13), (23); }
step shut { DO $$ BEGIN PERFORM pg_advisory_lock(7); END $$; }
step open { DO $$ BEGIN PERFORM pg_advisory_unlock(7); END $$; }

session mender
step begin { BEGIN; }
step begin_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM ev; }
step repair { SELECT * FROM windowing.repair('s'); }
step commit { COMMIT; }

session other
step advance { SELECT rows_read, rows_late FROM windowing.advance('s'); }
step verify { SELECT problem, expected FROM windowing.verify('s'); }
step show { SELECT * FROM s_live ORDER BY 1; SELECT * FROM (SELECT ts FROM s_late) late; }

# It does not wait for an open writer, whose rows come through the inbox later.
permutation begin_write repair commit_write advance show repair show

# A writer commits after the inbox was emptied, but before the source is read.
permutation write begin_write shut repair commit_write open show repair show

# It holds up a pass, but neither a writer nor verify.
permutation begin repair write verify advance commit show

# An old snapshot still takes in newer rows, but fails after a pass that it cannot see.
permutation begin_repeatable write repair commit advance show
permutation begin_repeatable write advance repair commit
