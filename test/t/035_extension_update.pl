#!/usr/bin/perl
# Each earlier version, after ALTER EXTENSION UPDATE, is the same as a fresh install.
#
# To begin the next version, commit the released scripts, add their checksums to
# test/lib/released.sha256, name the release's commit in test/run, move the parts of sql/both/ to
# sql/install/, and begin sql/update/ anew.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node create_database);

my $node = start_node('main');

# All that the extension's scripts have made. Only a dump for pg_upgrade spells that out.
sub installed
{
	my ($database) = @_;
	my ($dump, $errors) =
	  run_command([ 'pg_dump', '--binary-upgrade', '--schema-only', $node->connstr($database) ]);

	die "could not dump $database: $errors\n" if $errors ne '';

	# What differs from one database to the next: OIDs, transaction ids and a random key.
	$dump =~
	  s/^(?:.*binary_upgrade_set_next_|SET relfrozenxid|WHERE oid = '\d|\\(?:un)?restrict ).*\n?//gm;
	$dump =~ s/binary_upgrade_create_empty_extension\(.*?\K'\{[\d,]+\}'//;

	# A column that was added later notes its default for the rows that were there.
	$dump =~ s/\n-- set missing value\.\n.*\n\n//g;

	return split(/^--\n(?=-- Name: )/m, $dump), split /\n/, $node->safe_psql(
		$database, q{
		SELECT 'dumps ' || unnest(extconfig)::regclass || ' ' || unnest(extcondition)
		FROM pg_extension WHERE extname = 'windowing'}
	);
}

my @fresh = installed('postgres');

# The objects that are not as in a fresh install, as text.
sub differences
{
	my ($database) = @_;
	my %count;

	$count{$_}-- for @fresh;
	$count{$_}++ for installed($database);
	return join '', map { ($count{$_} > 0 ? 'has ' : 'lacks ') . "$_\n" }
	  grep { $count{$_} != 0 } sort keys %count;
}

create_database($node, 'again');
is(differences('again'), '', 'two fresh installs are the same');

# What an update script might leave out, and what the report must then name.
for my $slip (
	[ 'ALTER FUNCTION windowing.pause COST 7', 'pause' ],
	[ 'ALTER EXTENSION windowing DROP FUNCTION windowing.resume', 'resume' ],
	[ 'GRANT EXECUTE ON FUNCTION windowing.catalog_loaded TO PUBLIC', 'catalog_loaded' ],
	[ 'COMMENT ON VIEW windowing.streams IS NULL', 'COMMENT ON VIEW' ],
	[ 'ALTER TABLE windowing.stream_progress ADD spare integer', 'spare' ],
	[ 'ALTER EVENT TRIGGER windowing_after_ddl ENABLE', 'windowing_after_ddl' ],
	[ 'CREATE INDEX extra ON windowing.stream_catalog (source)', 'extra' ],
	[
		'UPDATE pg_extension SET extconfig[3] = extconfig[2] WHERE extconfig IS NOT NULL',
		'arrivals'
	],
  )
{
	my ($statement, $named) = @$slip;

	create_database($node, 'slip');
	$node->safe_psql('slip', $statement);
	like(differences('slip'), qr/$named/, "the comparison notices: $statement");
	$node->safe_psql('postgres', 'DROP DATABASE slip');
}

my @earlier = split /\n/, $node->safe_psql(
	'postgres', q{
	SELECT DISTINCT source FROM pg_extension_update_paths('windowing'), pg_extension
	WHERE extname = 'windowing' AND source <> extversion}
);

for my $version (@earlier)
{
	$node->safe_psql('postgres', qq{CREATE DATABASE "$version"});
	$node->safe_psql($version, "CREATE EXTENSION windowing VERSION '$version'");
	$node->safe_psql($version, 'CREATE VIEW watch AS TABLE windowing.streams');
	$node->safe_psql($version, 'ALTER EXTENSION windowing UPDATE');
	is($node->safe_psql($version, 'SELECT count(*) FROM watch; DROP VIEW watch'),
		0, "a view on windowing.streams survives the update from $version");
	is(differences($version), '', "$version, once updated, is as a fresh install");
}

done_testing();
