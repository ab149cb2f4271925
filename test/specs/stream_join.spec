# A partner that commits slowly is not late, though its row has been joined without it meanwhile.

setup
{
	SET client_min_messages = warning;
	CREATE TABLE orders (id int, ts int);
	CREATE TABLE items (order_id int, ts int);
	CREATE FUNCTION gate(ts int) RETURNS int LANGUAGE plpgsql STABLE
		AS $$ BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN ts; END $$;
	SELECT windowing.create_stream('tens', $$
		SELECT tumble(o.ts, 10) AS during, count(gate(i.ts)) FROM orders o
		LEFT JOIN items i ON i.order_id = o.id AND i.ts BETWEEN o.ts AND o.ts + 3 GROUP BY 1 $$,
		every => NULL, on_late => 'side_output');
	SELECT windowing.advance(to_regclass('tens'));
	INSERT INTO orders VALUES (1, 5), (2, 25);
	INSERT INTO items VALUES (1, 5), (0, 30);
}
teardown
{
	DROP TABLE tens, orders, items CASCADE;
	DROP FUNCTION gate;
}

session writer
step begin_item	{ BEGIN; INSERT INTO items VALUES (1, 6); }
step commit		{ COMMIT; }

session holder
step hold		{ SELECT FROM pg_advisory_lock(1); }
step let_go		{ SELECT FROM pg_advisory_unlock(1); }

session main
step pass		{ SELECT FROM windowing.advance('tens'); }
step result		{ SELECT *, (SELECT count(*) FROM tens_late) AS listed FROM tens; }

permutation begin_item pass result commit pass result

# It commits during the pass, after that has taken its snapshot.
permutation begin_item hold pass commit let_go result
