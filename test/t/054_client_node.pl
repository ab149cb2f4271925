#!/usr/bin/perl
#
# node-postgres, which sends every parameter as text without a type. NODE_PATH must lead to it.
use strict;
use warnings FATAL => 'all';

use ClientTest qw(example on_each_route output_of add_sales check_calls);
use Test::More;

plan skip_all => 'node-postgres is not installed' if system('node -r pg -e 0 2>/dev/null') != 0;

on_each_route(
	sub {
		my ($node, $database) = @_;

		check_calls([ 'node', 'test/clients/call.js' ], '');
		$node->safe_psql($database, 'TRUNCATE orders');
		add_sales($node, $database);
		is(output_of([ 'node', example('read.js') ]),
			"2024-05-06T10:00:00.000Z a 500\n2024-05-06T11:00:00.000Z b 400\n", 'read.js');
	}
);
done_testing();
