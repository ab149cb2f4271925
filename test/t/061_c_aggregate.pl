#!/usr/bin/perl
# An aggregate in C finds in the engine what it finds in an Agg node, and each state is shut down.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node);

my $pg_config = $ENV{PG_CONFIG} // 'pg_config';
my ($headers) = run_command([ $pg_config, '--includedir-server' ]);
my ($compiler) = run_command([ $pg_config, '--cc' ]);
my ($flags) = run_command([ $pg_config, '--cppflags' ]);

plan skip_all => "PG_CONFIG does not lead to the server's headers" if !-f "$headers/postgres.h";

my $library = PostgreSQL::Test::Utils::tempdir() . '/probe.so';

system_or_bail(split(q{ }, "$compiler $flags"),
	'-shared', '-fPIC', "-I$headers", '-o', $library, 'test/modules/probe.c');

my $node = start_node('c_aggregate', conf => "work_mem = '64kB'");

$node->safe_psql(
	'postgres', qq{
	CREATE FUNCTION probe_step(internal, integer) RETURNS internal LANGUAGE c AS '$library';
	CREATE FUNCTION probe_combine(internal, internal) RETURNS internal LANGUAGE c AS '$library';
	CREATE FUNCTION probe_serialize(internal) RETURNS bytea STRICT LANGUAGE c AS '$library';
	CREATE FUNCTION probe_deserialize(bytea, internal) RETURNS internal STRICT LANGUAGE c AS '$library';
	CREATE FUNCTION probe_final(internal) RETURNS text STRICT LANGUAGE c AS '$library';
	CREATE FUNCTION probe_live_states() RETURNS bigint LANGUAGE c AS '$library';
	CREATE AGGREGATE probe(integer) (SFUNC = probe_step, STYPE = internal, COMBINEFUNC = probe_combine,
		SERIALFUNC = probe_serialize, DESERIALFUNC = probe_deserialize, FINALFUNC = probe_final);
	CREATE TABLE events AS SELECT i % 5000 AS ts, i AS v FROM generate_series(1, 10000) i}
);

# Runs a query that gives "probe" and "sum", and says whether they agree and how many states are left.
sub outcome
{
	my ($query, $before) = @_;

	return $node->safe_psql(
		'postgres',
		($before // q{}) . qq{
		SELECT bool_and(probe = sum::text) FROM ($query) q;
		SELECT probe_live_states()}
	);
}

my $select = 'SELECT probe(v), sum(v) FROM events';

is(outcome("$select GROUP BY ts"), "t\n0", 'a plain GROUP BY');
is(outcome("$select GROUP BY hop(ts, 1, 3)"), "t\n0", 'slices that spill and are merged');
is(outcome("$select GROUP BY count_window(7, order_by => ts)"), "t\n0", 'sorted rows');
is(outcome("$select WHERE ts < 20 GROUP BY hop(ts, 1, 3) LIMIT 1"),
	"t\n0", 'a query that stops early');
is(
	outcome(
		'TABLE probed_live', qq{
		SELECT FROM windowing.create_stream('probed', '$select GROUP BY hop(ts, 10, 30)', every => NULL);
		SELECT FROM windowing.advance('probed');
		INSERT INTO events VALUES (4999, 1);}
	),
	"t\n0",
	'a stream'
);

done_testing();
