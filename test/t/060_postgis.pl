#!/usr/bin/perl
# PostGIS's aggregates give in a stream, and beside a session, what they give in a plain GROUP BY.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use Test::More;
use WindowingTest qw(start_node difference);

# These aggregates depend on the order of their rows, which a plain GROUP BY keeps only if it hashes.
my $node = start_node('postgis', conf => "client_min_messages = warning\nenable_sort = off");

# Fails on a warning too, such as that of a leaked reference.
sub sql
{
	my ($statements) = @_;
	my (undef, $output, $errors) = $node->psql('postgres', $statements);

	return $errors ne '' ? $errors : $output;
}

plan skip_all => 'PostGIS is not installed'
  if !sql(q{SELECT count(*) FROM pg_available_extensions WHERE name = 'postgis'});

my %calls = (
	mvt => 'ST_AsMVT(places)',
	mvt_layer => q{ST_AsMVT(places, 'layer', 4096, 'point', 'ts') FILTER (WHERE ts % 2 = 0)},
	geobuf => 'ST_AsGeobuf(places)',
	flat => 'ST_AsFlatGeobuf(places)',
	merged => 'ST_AsText(ST_Normalize(ST_Union(point)))',
	extent => 'ST_Extent(point)::text',
	line => 'ST_AsText(ST_MakeLine(point))'
);

$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION postgis;
	CREATE TABLE places (ts integer, name text, point geometry);
	CREATE PROCEDURE visit(first integer, last integer) BEGIN ATOMIC
		INSERT INTO places SELECT i, 'place ' || i % 3, ST_Point(i, i % 7) FROM generate_series(first, last) i;
	END;
	CALL visit(1, 25)}
);

my %queries =
  map { $_ => "SELECT hop(ts, 10, 20) AS during, $calls{$_} AS value FROM places GROUP BY 1" }
  keys %calls;

for my $name (sort keys %calls)
{
	is(
		sql(
			"SELECT windowing.create_stream('$name', \$\$$queries{$name}\$\$, every => NULL);
			SELECT count(*) FROM windowing.advance('$name')"
		),
		"$name\n1",
		"$name: a stream reads the rows that were there"
	);
}

# These join windows that are stored, and the last few are still in the inbox when they are read.
$node->safe_psql('postgres', 'CALL visit(26, 55)');
is(sql("SELECT count(*) FROM windowing.advance('$_')"), 1, "$_: and those that come later")
  for sort keys %calls;
$node->safe_psql('postgres', 'CALL visit(56, 58)');

for my $name (sort keys %calls)
{
	my $live = "SELECT during, value FROM ${name}_live";

	is(
		sql(
			"SET windowing.enable_node = off; SELECT count(*), ${\ difference($queries{$name}, $live)} FROM ${name}_live"
		),
		'7|0',
		"$name: the stream equals the query"
	);
	is(
		sql(
			"SELECT $calls{$name} = (SELECT $calls{$name} FROM places) FROM places GROUP BY session(ts, 5)"
		),
		't',
		"$name: one session equals the whole table"
	);
}

done_testing();
