#!/usr/bin/perl
# Across crashes, and across a dump and its restore, no alert is lost or repeated (rule 19).

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);
use WindowingTest qw(start_node eventually wait_for difference);
use WorkerTest qw(gate_sql held_workers_sql);

my $node = start_node('alerts', preload => 1, conf => 'client_min_messages = error');
my %keys = (devices => 'device', zones => 'zone', regions => 'region');
my $gate = gate_sql('TABLE public.gate');

sub sql
{
	my ($statements, $database) = @_;

	return $node->safe_psql($database // 'postgres', $statements);
}

# The rows come in order, so no window is ever revised. Each has one page, and one alert for each bound.
sub faults_sql
{
	my @faults = map {
		(
			difference(
				"SELECT $keys{$_}, event, during FROM ${_}_alerts",
				"SELECT $keys{$_}, event, times FROM $_, LATERAL (VALUES
					('opened', int8range(window_start, NULL)), ('closed', during)) e (event, times)
				 WHERE event = 'opened' OR window_end IS NOT NULL"
			),
			"(SELECT max(alert_id) - count(*) FROM ${_}_alerts)"
		)
	} sort keys %keys;

	return
		'SELECT (SELECT count(*) FROM events) - (SELECT max(rows_read) FROM windowing.streams), '
	  . difference('TABLE pages', 'SELECT region, window_start FROM regions') . ' + '
	  . join(' + ', @faults);
}

sub crash
{
	$node->stop('immediate');
	$node->start;
	return;
}

sql(<<"SQL");
CREATE TABLE events (ts int, device int, zone int, region int, down bool);
CREATE TABLE gate ();
CREATE TABLE pages (region int, since bigint);
SELECT windowing.record('devices', 'events', 'ts', '{device}', 'down', parents => '{zone, region}',
	time_unit => '1 day', watermark_delay => '0', every => '0', alerts => true);
SELECT windowing.create_rollup('zones', 'devices', '{zone}', 'active_count >= 2', alerts => true,
	close_after => '2 days');
SELECT windowing.create_rollup('regions', 'zones', '{region}', 'active_count = total_count', alerts => true);
CREATE FUNCTION page() RETURNS trigger LANGUAGE plpgsql AS \$\$
BEGIN
	INSERT INTO public.pages VALUES (NEW.region, lower(NEW.during));
	$gate
	RETURN NULL;
END \$\$;
CREATE TRIGGER page AFTER INSERT ON regions_alerts FOR EACH ROW WHEN (NEW.event = 'opened')
	EXECUTE FUNCTION page();

-- Every device reports at each of the next ten times. The last four are quiet, so that no wait is pending.
CREATE PROCEDURE feed() LANGUAGE sql AS \$\$
	INSERT INTO events
	SELECT (SELECT coalesce(max(ts), 0) FROM events) + t, device, device / 3, device / 6,
		t = 3 OR (t <= 6 AND hashint4(device * 1000 + t + (SELECT count(*)::int FROM events)) > 0)
	FROM generate_series(1, 10) AS t, generate_series(0, 11) AS device
\$\$;
CALL feed();
SQL
eventually($node, 'postgres', faults_sql(), '0|0', 'the worker writes the alerts');

sql('INSERT INTO gate DEFAULT VALUES; CALL feed()');
wait_for($node, 'postgres', held_workers_sql('count(*) > 0'));
crash();
sql('DELETE FROM gate');
eventually($node, 'postgres', faults_sql(), '0|0', 'a crash between two levels of one pass');

for my $delay (0, 20, 60)
{
	sql('CALL feed();' x 4);
	usleep($delay * 1000);
	crash();
}
eventually($node, 'postgres', faults_sql(), '0|0', 'crashes at any moment');

my $heard = sql(<<'SQL');
SELECT FROM windowing.alter_stream('devices', every => NULL);
LISTEN windowing;
CALL feed();
SELECT FROM windowing.advance('devices');
SQL
like($heard, qr/payload "public\.${_}_alerts"/, "$_: a listener is told") for sort keys %keys;

# A roll-up that is not yet committed is in none of these passes.
my $creator = $node->background_psql('postgres');
$creator->query_safe(
	q{BEGIN; SELECT windowing.create_rollup('world', 'regions', '{}', alerts => true)});
sql(q{CALL feed(); SELECT windowing.advance('devices')});
$creator->query_safe('COMMIT');
$creator->quit;
sql(q{SELECT windowing.advance('devices')});
is(
	sql(
		'SELECT '
		  . difference(
			'SELECT during FROM world',
			q{SELECT during FROM world_alerts WHERE event = 'closed'}
		  )
	),
	'0',
	'new alerts catch up with the passes that they missed'
);

# The dump has a change that began earlier for one key than for the other.
sql(<<'SQL');
CREATE TABLE levels (ts int, tank int, level int);
INSERT INTO levels VALUES (1, 1, 15), (50, 2, 15);
SELECT windowing.record('filled', 'levels', 'ts', '{tank}', 'level > 10', every => NULL);
SELECT windowing.alter_recording('filled', active_when => 'level > 20');
SQL

# It also has rows that no pass has read.
sql('CALL feed(); CREATE DATABASE restored; CREATE DATABASE emptied');
my $dump = $node->basedir . '/dump';
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump');
$node->command_ok([ 'pg_restore', '-e', '-j2', '-d', 'restored', $dump ], 'restore');
$node->command_ok([ 'pg_restore', '-e', '-s', '-d', 'emptied', $dump ], 'restore of the schema');
for my $database (qw(restored emptied))
{
	sql(q{CALL feed(); SELECT windowing.advance('devices')}, $database);
	is(sql(faults_sql(), $database), '0|0', "$database: the alerts go on");

	# Without the data, the first change holds for the rows after time 50, which was the greatest.
	sql(<<'SQL', $database);
INSERT INTO levels VALUES (2, 1, 15), (3, 1, 25);
SELECT windowing.alter_recording('filled', active_when => 'level > 30');
INSERT INTO levels VALUES (4, 1, 25);
SELECT windowing.repair('filled');
SQL
	is(
		sql('SELECT range_agg(during) FROM filled WHERE tank = 1', $database),
		$database eq 'restored' ? '{[1,2),[3,4)}' : '{[2,4)}',
		"$database: a recording keeps its changes, and takes more"
	);
	is(
		sql(
			q{SELECT FROM windowing.drop_rollup('world'); DROP VIEW devices CASCADE;
			SELECT count(*) FROM pg_class WHERE relname ~ '_(alerts|said|cohorts|alerting)$'}, $database
		) =~ s/^\n//r,
		'0',
		"$database: they go with their levels"
	);
}

sql(<<'SQL');
CREATE TABLE beats (ts timestamptz DEFAULT clock_timestamp(), device int, zone int, down bool);
SELECT windowing.record('down', 'beats', 'ts', '{device}', 'down', parents => '{zone}', watermark_delay => '0');
SELECT windowing.create_rollup('long_down', 'down', '{zone}', open_after => '2 s', alerts => true);
INSERT INTO beats (device, zone, down) VALUES (1, 7, true);
SELECT windowing.advance('down');
SQL
crash();
eventually($node, 'postgres', 'SELECT event, zone FROM long_down_alerts',
	'opened|7', 'a wait runs out after a crash, with no further row');

sql(<<'SQL');
CREATE ROLE listener;
GRANT SELECT ON devices, devices_spans TO listener;
GRANT CREATE ON SCHEMA public TO listener;
SET ROLE listener;
SELECT windowing.create_rollup('slow', 'devices', '{zone}', alerts => true);
CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); RETURN NULL; END';
CREATE TRIGGER dawdle AFTER INSERT ON slow_alerts FOR EACH ROW EXECUTE FUNCTION dawdle();
RESET ROLE;
SET windowing.max_step_time = '100 ms';
CALL feed();
SELECT windowing.advance('devices');
SQL
is(
	sql(q{SELECT alerts_error FROM windowing.recordings WHERE name = 'slow'}),
	'they took longer than windowing.max_step_time',
	"another role's slow trigger does not hold up the recording"
);

done_testing();
