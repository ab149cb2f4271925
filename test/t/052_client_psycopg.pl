#!/usr/bin/perl
#
# psycopg 3: the calls with bound parameters, and its examples in docs/clients.md.
use strict;
use warnings FATAL => 'all';

use ClientTest qw(needs_python example on_each_route output_of add_sales check_calls);
use IPC::Run ();
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(wait_for);

my $python = needs_python('psycopg');

# Runs follow.py while each [SQL, last entry_id after it] happens, and returns what it has printed.
sub follow
{
	my ($node, $database, @steps) = @_;
	my $output = $node->basedir . '/follow.out';

	local $ENV{DIRECT_URL} = $node->connstr($database);
	my $follower =
	  IPC::Run::start([ $python, example('follow.py') ], '<', '/dev/null', '>', $output);
	my $has_followed = eval {
		for my $step (@steps)
		{
			$node->safe_psql($database, $step->[0]);
			wait_for($node, $database, 'TABLE ledger_position', $step->[1]);
		}
		1;
	};

	diag($@) if !$has_followed;
	$follower->kill_kill;
	return slurp_file($output);
}

on_each_route(
	sub {
		my ($node, $database) = @_;

		check_calls([ $python, 'test/clients/call.py', 'psycopg' ], '');
		$node->safe_psql($database, 'TRUNCATE orders');
		add_sales($node, $database);
		is(output_of([ $python, example('read.py') ]),
			"2024-05-06T10:00:00+00:00 a 500\n2024-05-06T11:00:00+00:00 b 400\n", 'read.py');

		is(
			follow($node, $database, [ '', 2 ], [ 'UPDATE orders SET cents = 50 WHERE id = 2', 4 ]),
			"1 a 100\n2 a 500\n3 a -500\n4 a 350\n",
			'follow.py is woken by a correction'
		);
		$node->safe_psql($database,
			"SELECT windowing.advance('reports.sales', '2024-05-06 12:00')");
		is(follow($node, $database, [ '', 5 ]),
			"5 b 400\n", 'and goes on from where it was stopped');
	}
);
done_testing();
