#!/usr/bin/perl
#
# SQLAlchemy and Alembic: the migration and the model of docs/clients.md.
use strict;
use warnings FATAL => 'all';

use ClientTest qw(needs_python example on_each_route output_of);
use Test::More;

my $python = needs_python(qw(sqlalchemy alembic psycopg2));

sub step { my ($name) = @_; return output_of([ $python, '-B', 'test/clients/orm.py', $name ]); }

example($_) for 'migration.py', 'models.py';
on_each_route(
	sub {
		my ($node, $database) = @_;
		my $left = q{SELECT (SELECT count(*) FROM windowing.streams),
			(SELECT count(*) > 0 FROM pg_trigger WHERE tgrelid = 'orders'::regclass)};

		step('abandon');
		is($node->safe_psql($database, $left),
			'0|f', 'a migration that is rolled back leaves nothing');
		step('upgrade');
		is($node->safe_psql($database, $left), '1|t', 'one that commits makes the stream');
		is(step('compare'), "ledger_position orders\n", 'autogenerate sees none of its tables');
		is(
			step('use'),
			"10 11 a 500\n11 12 b 400\n350 True\n",
			'the model reads results, and a correction'
		);
		step('downgrade');
		is($node->safe_psql($database, $left), '0|f', 'the downgrade leaves nothing');
	}
);
done_testing();
