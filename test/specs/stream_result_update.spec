# Users may update result rows, as to mark them exported. That must not cost a pass its revision.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE events (ts int);
	INSERT INTO events VALUES (1), (12);
	SELECT FROM windowing.create_stream('tens',
		'SELECT tumble(ts, 10) AS during, count(*) FROM events GROUP BY 1',
		allowed_lateness => '100', changelog => true, every => NULL);
	SELECT FROM windowing.advance('tens');
	ALTER TABLE tens ADD exported boolean;
	INSERT INTO events VALUES (2);
}
teardown { DROP TABLE tens, events CASCADE; }

session reader
step mark		{ BEGIN; UPDATE tens SET exported = true; }
step remove		{ BEGIN; DELETE FROM tens; }
step commit		{ COMMIT; }

session passer
step pass		{ SELECT * FROM windowing.advance('tens'); }
step result		{ TABLE tens; }
step changes	{ SELECT change_id, change_op, count FROM tens_changes ORDER BY 1; }

permutation mark pass commit result changes
permutation remove pass commit result changes
