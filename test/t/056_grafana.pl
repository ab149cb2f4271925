#!/usr/bin/perl
#
# Runs the queries of docs/grafana.md and of the dashboard, as the role that the page makes.
use strict;
use warnings FATAL => 'all';

use JSON::PP qw(decode_json);
use Pages qw(blocks_of);
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node wait_for);

my $node = start_node('grafana', preload => 1, conf => "datestyle = 'ISO, MDY'");
my @blocks = grep { $_->{language} eq 'sql' } blocks_of('docs/grafana.md');
my %panels =
  map { $_->{title} => $_ } @{ decode_json(slurp_file('docs/grafana-dashboard.json'))->{panels} };

# Grafana writes a time as a bare literal, in UTC.
sub expand
{
	my ($sql) = @_;
	my ($from, $to) = ("'2024-05-06T10:01:00.25Z'", "'2024-05-06T10:20:00Z'");

	$sql =~ s/\$__interval\b/5m/g;
	$sql =~ s/\$__timeFrom\(\)/$from/g;
	$sql =~ s/\$__timeTo\(\)/$to/g;
	return $sql;
}

sub ask
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', "SET ROLE grafana;\n" . expand($sql)) =~
	  s/2024-05-06 |\+00//gr;
}

sub panel { my ($title) = @_; return ask($panels{$title}{targets}[0]{rawSql}); }

$node->safe_psql('postgres', $_->{text}) for grep { $_->{mark} ne 'skip' } @blocks;
$node->safe_psql('postgres', <<'SQL');
INSERT INTO pings SELECT date '2024-05-06' + at::time, device, zone, up FROM (VALUES
    ('10:00', 'a', 'north', false), ('10:03', 'a', 'north', true), ('10:03:30', 'a', 'north', true),
    ('10:12', 'b', 'south', false), ('10:30', 'a', 'north', true)) v (at, device, zone, up);
SELECT windowing.advance('traffic'), windowing.advance('device_down');
SQL

my @queries = map { $_->{text} } grep { $_->{mark} eq 'skip' } @blocks;
is_deeply(
	[ map { ask($_) } @queries ],
	[
		"10:03:00|north|2\n10:12:00|south|1",
		"10:00:00|3\n10:05:00|0\n10:10:00|1\n10:15:00|0",
		"10:01:00.25|north|down\n10:03:00|north|up\n10:12:00|south|down"
	],
	'the time series and the state timeline'
);

is(panel('Need attention'), '0', 'healthy streams need no attention');
is(panel('What to mend'), '', 'and have nothing to mend');

# One stream has a late and a failed row, and then keeps a row waiting. Another misses rows.
$node->safe_psql('postgres', <<'SQL');
CREATE TABLE slow_rows (ts int);
CREATE TABLE missed_rows (ts int PRIMARY KEY);
SELECT windowing.create_stream('slow', 'SELECT tumble(ts, 10), count(*) FROM slow_rows GROUP BY 1',
    every => NULL, on_late => 'side_output');
SELECT windowing.create_stream('missing', 'SELECT tumble(ts, 10), count(*) FROM missed_rows GROUP BY 1',
    every => NULL);
SELECT windowing.advance('slow', 100), windowing.advance('missing');
INSERT INTO slow_rows VALUES (1), (2), (NULL);
SELECT windowing.advance('slow'), windowing.pause('slow');
INSERT INTO slow_rows VALUES (200);
ALTER TABLE missed_rows DISABLE TRIGGER USER;
SQL
wait_for($node, 'postgres',
	q{SELECT pending_for > '0' FROM windowing.streams WHERE stream = 'slow'::regclass});

my %expected = (
	'Need attention' => qr/\A1\z/,
	'Longest wait' => qr/\A\d+(\.\d+)?\z(?<!\A0)/,
	'Late rows' => qr/\A2\z/,
	'Failed rows' => qr/\A1\z/,
	'What to mend' => qr/\Amissing\|warning\|.*disabled/,
	'Streams' => qr/\Aslow\|paused\|[\d.]+\|1\|3\|2\|1\|.*^traffic\|running\|0\|0\|5\|0\|0\|/ms
);

is_deeply([ sort keys %panels ], [ sort keys %expected ], 'each panel is tested');
like(panel($_), $expected{$_}, "the panel \"$_\"") for sort keys %expected;

$node->stop;
done_testing();
