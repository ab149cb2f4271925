# A pass that is in a deadlock with a writer gives way, though it began to wait so long ago that the
# server has already looked for a deadlock on its behalf, and would look only for the writer now.

setup
{
	CREATE TABLE ev (ts int);
	CREATE TABLE totals AS SELECT 0 AS windows;
	SET client_min_messages = warning;
	DO $$ BEGIN PERFORM windowing.create_stream('s',
		'SELECT tumble(ts, 10) AS during, count(*) FROM ev GROUP BY 1', every => NULL); END $$;
	CREATE FUNCTION add_to_totals() RETURNS trigger LANGUAGE plpgsql
		AS $$ BEGIN UPDATE totals SET windows = windows + 1; RETURN NULL; END $$;
	CREATE TRIGGER add_to_totals AFTER INSERT ON s FOR EACH ROW EXECUTE FUNCTION add_to_totals();
	INSERT INTO ev VALUES (1), (15);
}

teardown { DROP TABLE s CASCADE; DROP TABLE ev, totals; DROP FUNCTION add_to_totals; }

session writer
setup { SET deadlock_timeout = '1 min'; }
step update { BEGIN; UPDATE totals SET windows = windows + 100; }
step outwait { SELECT FROM pg_sleep(0.2); }
step lock_result { LOCK TABLE s; }
step commit { COMMIT; }
step look { SELECT during, count, windows FROM s, totals; }

session pass
setup { SET deadlock_timeout = '100 ms'; }
step advance { SELECT rows_read FROM windowing.advance('s'); }

permutation update advance outwait lock_result(*) commit look
