#!/usr/bin/perl
# A table that is joined on time may be replicated, unlogged, or under row security, as a source may.

use strict;
use warnings FATAL => 'all';

use Test::More;
use WindowingTest qw(start_node difference);

my $publisher = start_node('publisher', allows_streaming => 'logical');
my $node = start_node('subscriber');
my $QUERY = q{SELECT tumble(o.ts, 100) AS during, count(i.ts) AS n, max(cents) AS most
	FROM orders o LEFT JOIN items i ON i.id = o.id AND i.ts BETWEEN o.ts AND o.ts + 20 GROUP BY 1};
my $ORDERS = 'CREATE TABLE orders (id integer PRIMARY KEY, ts integer);';
my $ITEMS = 'TABLE items (id integer, ts integer, cents integer, PRIMARY KEY (id, ts));';
my $ROWS = q{INSERT INTO orders SELECT n, n FROM generate_series(0, 999) AS n;
	INSERT INTO items SELECT n, n + n % 30, n FROM generate_series(0, 900) AS n;};
my $STREAM = qq{SELECT FROM windowing.create_stream('s', \$\$$QUERY\$\$, every => NULL);};
my $LIVE = 'SELECT during, n, most FROM s_live';

sub sql
{
	my ($statements) = @_;

	return $node->safe_psql('postgres', $statements);
}

# Runs a transaction on the publisher, and counts the rows in which the stream then differs from a query.
sub wrong_after
{
	my ($statements, $truth) = @_;

	$publisher->safe_psql('postgres', "BEGIN; $statements; COMMIT");
	$publisher->wait_for_catchup('sales');
	return sql(q{SELECT FROM windowing.advance('s'); SELECT } . difference($LIVE, $truth));
}

$publisher->safe_psql('postgres',
	"$ORDERS CREATE $ITEMS $ROWS CREATE PUBLICATION sales FOR TABLE orders, items");
sql(    "$ORDERS CREATE $ITEMS $STREAM SELECT windowing.advance('s');"
	  . "CREATE SUBSCRIPTION sales CONNECTION '"
	  . $publisher->connstr
	  . " dbname=postgres' PUBLICATION sales");
$node->wait_for_subscription_sync($publisher, 'sales');
is(wrong_after('SELECT', $QUERY), 0, 'the first copy of both tables');
is(
	wrong_after(
		q{INSERT INTO items VALUES (150, 169, 5000), (990, 995, 6000);
		UPDATE items SET ts = id + 1 WHERE id % 50 = 29; DELETE FROM items WHERE id = 499},
		$QUERY
	),
	0,
	'late, changed and deleted partners'
);
sql("CREATE TABLE before AS $LIVE");
is(wrong_after('DELETE FROM items WHERE ts < 400', 'TABLE before'), 0, 'a purge of the partners');
is(sql('SELECT count(*) FROM s_late'), 0, 'nothing is listed');

# The orders from 908 on are waiting when the crash takes what partners they have.
sql(
	qq{DROP SUBSCRIPTION sales; SELECT windowing.drop_stream('s'); DROP TABLE orders, items, before;
	$ORDERS CREATE UNLOGGED $ITEMS $ROWS $STREAM SELECT windowing.advance('s');
	CREATE TABLE before AS TABLE s}
);
$node->stop('immediate');
$node->start;
sql(q{UPDATE orders SET id = -1 WHERE id = 199; SELECT windowing.advance('s')});
is(sql('SELECT count(*), (SELECT ' . difference('TABLE s', 'TABLE before') . ') FROM s'),
	'9|0', 'a crash is a purge of an unlogged joined table');
is(sql('SELECT ts, late_reason FROM s_late'), '199|frozen', 'it freezes the windows');
sql(q{SELECT windowing.advance('s', 'infinity')});
is(sql(q{SELECT count(*) > 0 FROM s_late WHERE late_reason = 'frozen' AND ts > 900}),
	't', 'waiting rows that may have lost partners are listed');

sql(
	qq{SELECT windowing.drop_stream('s'); CREATE ROLE reader IN ROLE pg_read_all_data;
	ALTER TABLE items ENABLE ROW LEVEL SECURITY; TRUNCATE orders; $ROWS}
	  . $STREAM =~ s/every/on_late => 'side_output', every/r
	  . q{SELECT windowing.advance('s'); INSERT INTO items VALUES (1, 5, 0); SELECT windowing.advance('s')}
);
for my $relation (qw(s s_live s_late s_late_2))
{
	is(
		sql("SELECT count(*) > 0 FROM $relation; SET ROLE reader; SELECT count(*) FROM $relation"),
		"t\n0", "row security on the joined table hides $relation"
	);
}

done_testing();
