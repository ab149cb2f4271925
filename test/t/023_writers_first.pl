#!/usr/bin/perl
# Streams are created, changed and dropped under writers that take their locks in every order. No
# writer may fail, and the stream that stays must have read each row.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node);

my $rounds = 8;
my $node = start_node('main', conf => 'client_min_messages = error');

sub query
{
	my ($value) = @_;

	return "'SELECT tumble(ts, 1000) AS during, count(*), sum($value) FROM ev GROUP BY 1'";
}

$node->safe_psql(
	'postgres', qq{
	CREATE TABLE ev (part integer, ts bigserial, a integer, b integer) PARTITION BY LIST (part);
	CREATE TABLE ev1 PARTITION OF ev FOR VALUES IN (1);
	CREATE TABLE ev2 PARTITION OF ev FOR VALUES IN (2);
	CREATE TABLE stop ();
	SELECT windowing.create_stream('s', @{[ query('a') ]});}
);

# They rest between transactions, or there might be no moment at which a change has all its locks.
my @transactions = (
	'INSERT INTO ev2 VALUES (2); INSERT INTO ev1 VALUES (1); PERFORM FROM s_late LIMIT 1;',
	'INSERT INTO ev1 VALUES (1); INSERT INTO ev VALUES (2); PERFORM FROM s LIMIT 1;',
	'PERFORM FROM s LIMIT 1; PERFORM FROM ev LIMIT 1; INSERT INTO ev VALUES (1);'
);
my @errors = ('') x @transactions;
my @writers = map {
	IPC::Run::start(
		[
			'psql',
			'-Xq',
			'-d',
			$node->connstr('postgres'),
			'-c',
			"DO \$\$ BEGIN WHILE NOT EXISTS (TABLE stop) LOOP "
			  . ($transactions[$_] =~ s/;/; PERFORM pg_sleep(random() * 0.01);/gr)
			  . ' COMMIT; PERFORM pg_sleep(random() * 0.1); END LOOP; END $$'
		],
		'2>',
		\$errors[$_]
	)
} keys @transactions;

for my $round (1 .. $rounds)
{
	$node->safe_psql(
		'postgres', qq{
		SELECT windowing.alter_stream('s', query => @{[ query($round % 2 ? 'b' : 'a') ]});
		SELECT windowing.create_stream('t', @{[ query('a') ]});
		ALTER TABLE ev RENAME a TO c;
		ALTER TABLE ev RENAME c TO a;}
		  . ($round % 2 ? "SELECT windowing.drop_stream('t')" : 'DROP TABLE t CASCADE')
	);
}
$node->safe_psql('postgres', 'INSERT INTO stop DEFAULT VALUES');
$_->finish for @writers;

is(join('', @errors), '', 'no writer has failed');
$node->safe_psql('postgres', "SELECT windowing.advance('s')");
is(
	$node->safe_psql('postgres', 'SELECT rows_read FROM windowing.streams'),
	$node->safe_psql('postgres', 'SELECT count(*) FROM ev'),
	'the stream has read each row'
);

done_testing();
