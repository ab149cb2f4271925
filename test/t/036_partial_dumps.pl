#!/usr/bin/perl
# What docs/operations.md says of dumps that leave something out.

use strict;
use warnings FATAL => 'all';

use MovingTest qw(create_streams insert_rows live_differences finishes_correctly);
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node eventually);

my $node = start_node('partial');
my $folder = PostgreSQL::Test::Utils::tempdir;
my $definitions = q{SELECT to_jsonb(c) - 'paused' FROM windowing.stream_catalog c ORDER BY 1};

sub dump_script
{
	my (@options) = @_;

	$node->command_ok([ 'pg_dump', @options, '-f', "$folder/script", 'postgres' ], "dump @options");
	return ('psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', "$folder/script");
}

sub copy_into
{
	my ($database, @options) = @_;

	$node->command_ok([ dump_script(@options), $database ], "restore @options");
	return;
}

sub with_schema
{
	my ($database, @options) = @_;

	$node->safe_psql('postgres', "CREATE DATABASE $database");
	copy_into($database, '--schema-only', @options);
	return $database;
}

sub finishes_as_app
{
	my ($database) = @_;

	$node->safe_psql($database, 'ALTER SCHEMA zone RENAME TO app');
	finishes_correctly($node, $database, $database);
	return;
}

create_streams($node, 'postgres');
$node->command_fails_like(
	[ 'pg_dump', '--role=app', '-f', "$folder/script", 'postgres' ],
	qr/permission denied for (table|view)/,
	"a stream's owner cannot dump its state"
);

# The source's rows are loaded before the catalog's.
copy_into(with_schema('source_first'), '--data-only');
finishes_correctly($node, 'source_first', 'source_first');

# From here on its schema sorts after the extension's, so that they are loaded after.
$node->safe_psql('postgres', 'ALTER SCHEMA app RENAME TO zone');
for my $option (qw(data-only disable-triggers inserts load-via-partition-root))
{
	my $database = with_schema($option =~ tr/-/_/r);

	copy_into($database, '--data-only', "--$option");
	finishes_as_app($database);
}

$node->command_ok([ 'pg_dump', '-Fc', '-f', "$folder/archive", 'postgres' ], 'archive');
$node->safe_psql('postgres', 'CREATE DATABASE parallel');
$node->command_ok([ 'pg_restore', '-j4', $_, '-d', 'parallel', "$folder/archive" ], "-j4 $_")
  for '--schema-only', '--data-only';
finishes_as_app('parallel');

# The schema alone gives streams that work, from nothing.
with_schema('empty', '--no-owner', '--no-privileges');
is(
	$node->safe_psql('empty', $definitions),
	$node->safe_psql('postgres', $definitions),
	'the schema has each definition'
);
like(
	$node->safe_psql(
		'empty', q{SELECT waiting_for FROM windowing.streams WHERE stream::text = 'zone.minutes'}
	),
	qr/restored without its data/,
	'a dormant stream says so'
);
$node->safe_psql('empty', 'ALTER SCHEMA zone RENAME TO app');
is(live_differences($node, 'empty'), 0, 'its live views can be read');
insert_rows($node, 'empty', 1, 100);
is(live_differences($node, 'empty'), 0, 'and show new rows');
eventually($node, 'empty', q{SELECT count(*) FROM windowing.streams WHERE status = 'running'},
	3, 'the first write wakes the streams, and their cascade');
finishes_correctly($node, 'empty', 'empty');

$node->safe_psql('empty', 'ALTER SCHEMA app RENAME TO zone');
$node->command_fails_like(
	[ dump_script('--data-only', '--exclude-table=zone.*'), '-1', 'empty' ],
	qr/cannot load a dump's data into stream zone\.\w+, which is already in use/,
	'data is not loaded over a stream that has run'
);

copy_into(with_schema('source_only'), '--data-only', '--table=zone.events*');
finishes_as_app('source_only');

copy_into(with_schema('stateless'), '--data-only', '--schema=zone');
like(
	($node->psql('stateless', "SELECT windowing.advance('zone.minutes')"))[2],
	qr/zone.minutes was restored with rows, but stream zone.minutes without its state/,
	'results without their state stop a pass'
);
$node->safe_psql('stateless',
	'TRUNCATE zone.minutes, zone.minutes_changes, zone.minutes_ledger, zone.readings, zone.visits, zone.waiting, zone.z_hours, zone.spending_spans'
);
finishes_as_app('stateless');

# What was changed after a stream's creation is in the schema too.
$node->safe_psql(
	'postgres', q{
	SET IntervalStyle = sql_standard;
	SELECT windowing.alter_stream('zone.visits', every => '1 day -1 hour', changelog => true);
	SELECT windowing.pause('zone.visits');
	ALTER TABLE zone.events RENAME TO "it's ""new""";
	ALTER TABLE zone.minutes SET SCHEMA public;
	ALTER VIEW zone.spending RENAME TO outlay;
	ALTER TABLE zone.waiting_late RENAME TO stragglers}
);
is(
	$node->safe_psql(with_schema('altered'), $definitions),
	$node->safe_psql('postgres', $definitions),
	'definitions follow changes'
);
is(
	$node->safe_psql(
		'altered', q{
		SELECT FROM windowing.drop_stream('zone.waiting');
		SELECT count(*) FROM pg_class WHERE relname ~ '^(waiting|stragglers)'}
	),
	0,
	'a restored stream can be dropped'
);

# Without the comments there are no streams, only their relations.
is(
	$node->safe_psql(
		with_schema('bare', '--no-comments'), q{
		INSERT INTO zone."it's ""new""" (id) VALUES (1);
		SELECT count(*), (SELECT count(*) FROM windowing.minutes_inbox) FROM windowing.streams}
	),
	'0|0',
	'without comments, writers work and nothing is queued'
);

done_testing();
