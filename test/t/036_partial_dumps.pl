#!/usr/bin/perl
# What docs/operations.md says of dumps that leave something out.

use strict;
use warnings FATAL => 'all';

use MovingTest qw(create_streams insert_rows finishes_correctly);
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node);

my $node = start_node('partial');
my $folder = PostgreSQL::Test::Utils::tempdir;

sub copy_into
{
	my ($database, @options) = @_;

	$node->command_ok([ 'pg_dump', @options, '-f', "$folder/script", 'postgres' ], "dump @options");
	$node->command_ok(
		[ 'psql', '-Xq1', '-v', 'ON_ERROR_STOP=1', '-f', "$folder/script", $database ],
		"restore @options");
	return;
}

# The source's schema sorts after the extension's, so that its rows are loaded after the catalog.
create_streams($node, 'postgres');
$node->safe_psql('postgres', 'ALTER SCHEMA app RENAME TO zone');
$node->safe_psql('postgres', "CREATE DATABASE $_") for qw(halves empty);

$node->command_fails_like(
	[ 'pg_dump', '--role=app', '-f', "$folder/script", 'postgres' ],
	qr/permission denied for (table|view)/,
	"a stream's owner cannot dump its state"
);

copy_into('halves', '--schema-only');
copy_into('halves', '--data-only', '--disable-triggers');
$node->safe_psql('halves', 'ALTER SCHEMA zone RENAME TO app');
finishes_correctly($node, 'halves', 'schema, then data');

# Without the catalog's rows there are no streams, only their relations.
copy_into('empty', '--schema-only');
$node->safe_psql('empty', 'ALTER SCHEMA zone RENAME TO app');
insert_rows($node, 'empty', 1, 100);
is(
	$node->safe_psql(
		'empty', q{
		SELECT count(*), (SELECT count(*) FROM windowing.streams),
			(SELECT count(*) FROM windowing.minutes_inbox)
		FROM app.events}
	),
	'100|0|0',
	'after a dump of the schema alone, writers work and nothing is queued'
);
is(
	$node->safe_psql(
		'empty', q{
		DROP EXTENSION windowing CASCADE;
		DROP TABLE app.minutes, app.minutes_late, app.minutes_changes;
		CREATE EXTENSION windowing;
		SELECT FROM windowing.create_stream('app.minutes',
			'SELECT tumble(ts, ''1 day''), count(*) FROM app.events GROUP BY 1');
		SELECT count FROM app.minutes_live}
	),
	100,
	'and its streams can be made anew'
);

done_testing();
