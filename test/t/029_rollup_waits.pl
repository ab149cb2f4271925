#!/usr/bin/perl
# Roll-ups with keys by expression, weights and waits: under the worker, and after a dump.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node eventually wait_for);

my $node = start_node('rollups', preload => 1);
my $dump = PostgreSQL::Test::Utils::tempdir . '/dump';
my $sites = q{'sites', 'devices', ARRAY['coalesce(zone, 0) / 10 AS site'],
	'active_weight * 2 > total_weight', open_after => '2 days', close_after => '36 hours'};
my $explained =
  q{SELECT depth, key, during FROM windowing.explain('regions', '{}', int8range(3, 90))};

# Site 1 is down on day 0, which is too short, and from day 5 with a break on day 8.
$node->safe_psql(
	'postgres', qq{
	CREATE TABLE events (day int, device int, zone smallint, region text, kw int, down boolean);
	SELECT windowing.record('devices', 'events', 'day', '{device}', 'down', weight => 'kw',
		parents => '{zone, region}', retired_when => 'kw < 0', time_unit => '1 day',
		watermark_delay => '0', every => NULL);
	SELECT windowing.create_rollup($sites);
	SELECT windowing.create_rollup('regions', 'sites', ARRAY['upper(region) AS area'],
		'active_weight = 40');
	INSERT INTO events VALUES (0, 2, 12, 'eu', 10, false);
	INSERT INTO events SELECT day, 1, 11, 'eu', 30, day IN (0, 5, 9)
	FROM unnest('{0, 1, 5, 8, 9}'::int[]) day;
	SELECT windowing.advance('devices', 10);}
);
my $expected = join "\n", '0|{"area": "EU"}|[5,90)', '1|{"site": 1}|[5,90)',
  '2|{"device": 1}|[5,8)', '2|{"device": 1}|[9,90)';
is($node->safe_psql('postgres', $explained), $expected, 'short stretches and breaks do not count');

$node->safe_psql('postgres', 'CREATE DATABASE restored');
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump');
$node->command_ok([ 'pg_restore', '--exit-on-error', '-d', 'restored', $dump ], 'restore');
is($node->safe_psql('restored', $explained), $expected, 'the restored views show the same');
is($node->safe_psql('restored', "SELECT windowing.create_rollup($sites, if_not_exists => true)"),
	'sites', 'and have the same definition');

$node->safe_psql(
	'restored', q{
	SELECT windowing.alter_rollup('sites', close_after => '0');
	INSERT INTO events VALUES (20, 2, 12, 'eu', -1, false);
	SELECT windowing.advance('devices');}
);
is($node->safe_psql('restored', 'SELECT during FROM regions ORDER BY 1'),
	"[5,8)\n[9,20)", 'they can be altered, and go on');

$node->safe_psql(
	'postgres', q{
	CREATE TABLE probes (ts timestamptz, link int, down boolean);
	SELECT windowing.record('links', 'probes', 'ts', '{link}', 'down', watermark_delay => '0',
		every => '100 ms');
	INSERT INTO probes VALUES (now(), 1, true);}
);
wait_for($node, 'postgres', 'SELECT count(*) = 1 FROM links');
$node->safe_psql('postgres',
	q{SELECT windowing.create_rollup('any_link', 'links', '{}', open_after => '2 s')});
eventually($node, 'postgres', 'SELECT window_start = ts FROM any_link, probes',
	't', 'a wait ends with no further row, and the window has its true start');

done_testing();
