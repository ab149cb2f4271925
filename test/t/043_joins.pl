#!/usr/bin/perl
# A join on time under the worker, in small passes: a backfill, busy writers, a crash, a backlog, an idle
# table, and a dump that has waiting rows. "corrected" has the default options. "strict" corrects no sealed
# window, so it is right only if no window closes before its rows have all their partners.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node eventually wait_for difference);

my $node = start_node(
	'joins',
	preload => 1,
	conf => "windowing.max_step_time = '10 ms'"
);
my $folder = PostgreSQL::Test::Utils::tempdir;
my $QUERY = q{SELECT tumble(o.ts, '1 minute') AS during, shop, count(i.ts) AS n, max(cents) AS most
	FROM orders o LEFT JOIN items i ON i.order_id = o.id AND i.ts BETWEEN o.ts AND o.ts + '90 seconds'
	GROUP BY 1, 2};

sub sql
{
	my ($statements, $database) = @_;

	return $node->safe_psql($database // 'postgres', $statements);
}

# One order each second. Each second also has an item, of an order that is up to 100 seconds old.
sub orders_sql
{
	my ($numbers) = @_;

	return "INSERT INTO orders SELECT n, at(n), n % 3 FROM $numbers AS n;";
}

sub items_sql
{
	my ($numbers) = @_;

	return "INSERT INTO items SELECT n - n * 37 % 101, at(n), n % 997 FROM $numbers AS n;";
}

# SQL for the number of wrong rows in a stream's live view, plus those that it lists.
sub wrong_sql
{
	my ($name) = @_;

	return
		'SELECT ('
	  . difference("SELECT during, shop, n, most FROM ${name}_live", $QUERY)
	  . ") + (SELECT count(*) FROM ${name}_late)";
}

sub closes_up_to
{
	my ($number, $name) = @_;

	eventually(
		$node,
		'postgres',
		"SELECT count(*) FROM windowing.streams WHERE watermark >= at($number) AND pending_rows = 0",
		2,
		"$name: the windows close"
	);
	eventually($node, 'postgres', wrong_sql($_), 0, "$name: $_ is right") for qw(corrected strict);
	return;
}

sql(
	q{CREATE FUNCTION at(n bigint) RETURNS timestamptz LANGUAGE sql IMMUTABLE
		RETURN to_timestamp(1700000000 + n);
	CREATE TABLE orders (id bigint, ts timestamptz, shop integer);
	CREATE TABLE items (order_id bigint, ts timestamptz, cents integer) PARTITION BY RANGE (ts);
	CREATE TABLE old_items PARTITION OF items FOR VALUES FROM (MINVALUE) TO (at(1000));
	CREATE TABLE new_items PARTITION OF items FOR VALUES FROM (at(1000)) TO (MAXVALUE);
	CREATE INDEX ON orders (ts);
	CREATE INDEX ON items (order_id, ts);
	CREATE SEQUENCE order_numbers START 5001;
	CREATE SEQUENCE item_numbers START 4001;}
	  . orders_sql('generate_series(1, 5000)')
	  . items_sql('generate_series(1, 4000)')
	  . qq{SELECT windowing.create_stream('corrected', \$\$$QUERY\$\$, every => '20 ms', idle_timeout => '1 hour');
	SELECT windowing.create_stream('strict', \$\$$QUERY\$\$, every => '20 ms', on_late => 'side_output');}
);
closes_up_to(3800, 'a backfill');
is(sql(q{SELECT count(*) FROM windowing.streams WHERE watermark < at(4000)}),
	2, 'the slower table holds both back');

# A writer takes its times once it holds its table's lock, and commits them after later ones.
for my $table (qw(order item))
{
	my $numbers = "(SELECT nextval('${table}_numbers') AS n FROM generate_series(1, 8))";

	append_to_file("$folder/$table",
			"BEGIN;\n"
		  . ($table eq 'order' ? orders_sql($numbers) : items_sql($numbers))
		  . "\n\\set pause random(0, 8)\n\\sleep :pause ms\nCOMMIT;\n");
}
$node->command_ok(
	[ qw(pgbench -n -c 4 -t 150 -f), "$folder/order", '-f', "$folder/item", 'postgres' ],
	'four clients write');
$node->stop('immediate');
$node->start;
sql(orders_sql('generate_series(10000, 10200)') . items_sql('generate_series(10000, 10200)'));
closes_up_to(10000, 'slow commits and a crash');

sql(
	q{SELECT windowing.pause(stream) FROM windowing.streams;} . join(
		'',
		map {
				orders_sql("generate_series($_, $_ + 499)")
			  . items_sql("generate_series($_, $_ + 499)")
		  }
		  map { 10201 + $_ * 500 } reverse 0 .. 19
	  )
	  . q{SELECT windowing.resume(stream) FROM windowing.streams;}
);
closes_up_to(20000, 'a backlog, newest rows first');

sql(orders_sql('generate_series(20201, 20600)'));
wait_for($node, 'postgres', 'SELECT sum(pending_rows) = 0 FROM windowing.streams');
$node->command_ok([ 'pg_dump', '-f', "$folder/dump", 'postgres' ], 'a dump');
sql('CREATE DATABASE copy');
$node->command_ok([ qw(psql -Xq -v ON_ERROR_STOP=1 -f), "$folder/dump", 'copy' ], 'a restore');
sql(items_sql('generate_series(20201, 20800)'), 'copy');
eventually($node, 'copy', 'SELECT count(*) FROM windowing.streams WHERE watermark > at(20500)',
	2, 'the rows that waited in the dump are joined');
is(sql(wrong_sql($_), 'copy'), 0, "$_ is right in the copy") for qw(corrected strict);

sql(q{SELECT windowing.alter_stream(stream, idle_timeout => '200 ms') FROM windowing.streams});
closes_up_to(20500, 'an idle table');

sql(
	q{SELECT windowing.drop_stream('strict');
	UPDATE items SET cents = cents + 1000 WHERE order_id % 7 = 0;}
	  . items_sql('generate_series(20201, 20800)')
);
eventually($node, 'postgres', wrong_sql('corrected'), 0, 'a large correction of the partners');

sql(
	'CREATE TABLE before AS SELECT * FROM corrected WHERE upper(during) < at(2000); DROP TABLE old_items'
);
sql(q{SELECT windowing.advance('corrected')});
is(sql('SELECT count(*) FROM (TABLE before EXCEPT TABLE corrected) AS lost'),
	0, 'to drop a partition of the joined table changes no result');
is(sql(q{SELECT count(*) FROM windowing.verify('corrected')}), 0, 'its windows are frozen');

done_testing();
