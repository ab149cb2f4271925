#!/usr/bin/perl
# Streams on a standby and after its promotion, and at either end of logical replication.

use strict;
use warnings FATAL => 'all';

use MovingTest qw(create_streams insert_rows live_differences finishes_correctly);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node create_database eventually);

my $primary = start_node('primary', preload => 1, allows_streaming => 'logical');
my $standby = PostgreSQL::Test::Cluster->new('standby');
my $read = q{SELECT rows_read FROM windowing.streams WHERE stream = 'app.minutes'::regclass};

# Passes update and delete in several tables, each of which then needs a replica identity.
$primary->safe_psql('postgres', 'CREATE PUBLICATION everything FOR ALL TABLES');
create_streams($primary, 'postgres');

$primary->backup('base');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;
insert_rows($primary, 'postgres', 601, 700);
eventually($standby, 'postgres', $read, 700, 'passes run under FOR ALL TABLES, and are replayed');
is(live_differences($standby, 'postgres'), 0, 'the live views read on a standby');
like(
	($standby->psql('postgres', "SELECT windowing.advance('app.minutes')"))[2],
	qr/cannot execute advance\(\) in a read-only transaction/,
	'a standby refuses a pass'
);
is(
	$standby->safe_psql(
		'postgres', "SELECT count(*) FROM pg_stat_activity WHERE backend_type ~ 'windowing'"
	),
	0,
	'and has no worker'
);
unlike(slurp_file($standby->logfile), qr/WARNING|windowing (worker|launcher)/, 'or word of one');

$standby->promote;
insert_rows($standby, 'postgres', 701, 800);
eventually($standby, 'postgres', $read, 800, 'the worker starts on promotion');
finishes_correctly($standby, 'postgres', 'promoted');

# The promoted server subscribes to the first one's source, to a result and to a recording.
my $publisher = $primary->connstr . ' dbname=postgres';
my $sums = 'SELECT count(*), sum(n), sum(total) FROM app.minutes';
my $spans = 'SELECT * FROM app.spending_spans ORDER BY mood, during';
my $span_columns = $primary->safe_psql(
	'postgres', q{
	SELECT string_agg(format('%I %s', attname, atttypid::regtype), ', ' ORDER BY attnum)
	FROM pg_attribute WHERE attrelid = 'app.spending_spans'::regclass AND attnum > 0}
);

$primary->safe_psql('postgres',
		'CREATE PUBLICATION some_tables FOR TABLE app.events, app.minutes, app.spending_spans'
	  . ' WITH (publish_via_partition_root)');
create_database($standby, 'subscriber');
$standby->safe_psql(
	'subscriber', qq{
	CREATE SCHEMA app;
	CREATE TYPE app.mood AS ENUM ('sad', 'calm', 'glad');
	CREATE TYPE app.place AS (town text, floor integer);
	CREATE TABLE app.events (id integer PRIMARY KEY, ts timestamptz, mood app.mood,
		place app.place, amount numeric) PARTITION BY RANGE (id);
	CREATE TABLE app.all_events PARTITION OF app.events DEFAULT;
	CREATE TABLE app.minutes (during tstzrange, mood app.mood, place app.place, n bigint,
		total numeric);
	ALTER TABLE app.minutes REPLICA IDENTITY FULL;
	SELECT windowing.create_stream('days',
		\$\$SELECT tumble(ts, '1 day'), count(*), sum(id) FROM app.events GROUP BY 1\$\$,
		emit => 'on_update', every => '0');
	SELECT windowing.advance('days');
	CREATE TABLE app.spending_spans ($span_columns);
	ALTER TABLE app.spending_spans REPLICA IDENTITY FULL;
	SELECT windowing.record('spending', 'app.events', 'ts', '{mood}', 'amount > 12');
	CREATE SUBSCRIPTION copy CONNECTION '$publisher' PUBLICATION some_tables}
);
eventually($standby, 'subscriber', 'SELECT count, sum FROM days',
	'700|245350', 'a stream follows the first copy of a subscribed table');
$standby->wait_for_subscription_sync($primary, 'copy', 'subscriber');

finishes_correctly($primary, 'postgres', 'publisher');
eventually(
	$standby, 'subscriber',
	'SELECT count, sum FROM days',
	$primary->safe_psql('postgres', 'SELECT count(*), sum(id) FROM app.events'),
	'and the rows that are replicated after it'
);
eventually(
	$standby, 'subscriber', $sums,
	$primary->safe_psql('postgres', $sums),
	'a published result arrives whole'
);
eventually(
	$standby, 'subscriber', $spans,
	$primary->safe_psql('postgres', $spans),
	'and so do spans, which are revised'
);
eventually(
	$standby,
	'subscriber',
	'SELECT mood, during FROM spending ORDER BY 1, 2',
	$primary->safe_psql('postgres', 'SELECT mood, during FROM app.spending ORDER BY 1, 2'),
	'a recording of the subscribed table is that of the original'
);

done_testing();
