#!/usr/bin/perl
#
# The worker notices silence and the end of a delay by itself: with no row to wake it, after a crash, and
# in a restored dump.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node eventually);

my $node = start_node('main', preload => 1);

sub sql
{
	my ($statements, $database) = @_;

	return $node->safe_psql($database // 'postgres', $statements);
}

# Each window of a level, with its start relative to the key's first row.
sub windows_sql
{
	my ($level) = @_;

	return
	  "SELECT string_agg(concat_ws(' ', k, lower(during) - first, upper_inf(during)), ', ' ORDER BY k)
		FROM $level JOIN (SELECT k, min(ts) AS first FROM beats GROUP BY k) AS keys USING (k)";
}

sql(
	q{CREATE TABLE beats (ts timestamptz DEFAULT clock_timestamp(), k text, v int);
	SELECT windowing.record('quiet', 'beats', 'ts', '{k}', silent_after => '1 second', every => '0');
	SELECT windowing.record('hot', 'beats', 'ts', '{k}', 'v > 0', open_after => '500 ms', every => '0');
	INSERT INTO beats (k, v) VALUES ('a', 1)}
);
eventually($node, 'postgres', windows_sql('quiet'), 'a 00:00:01 t', 'the only key falls silent');
eventually($node, 'postgres', windows_sql('hot'), 'a 00:00:00 t',
	'a condition has held long enough');

# Paused, so that the time for the silence cannot come before the crash.
sql(
	q{BEGIN; SELECT windowing.pause('quiet'); INSERT INTO beats (k) VALUES ('b');
	SELECT windowing.advance('quiet'); COMMIT}
);
is(sql(windows_sql('quiet')), 'a 00:00:01 t', 'a new key is not yet silent');
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump.sql';
$node->command_ok([ 'pg_dump', '--file', $dump, 'postgres' ], 'the recordings are dumped');

sql("SELECT windowing.resume('quiet')");
$node->stop('immediate');
$node->start;
eventually(
	$node, 'postgres', windows_sql('quiet'),
	'a 00:00:01 t, b 00:00:01 t',
	'it falls silent after a crash'
);

sql('CREATE DATABASE copy');
$node->command_ok([ 'psql', '--set', 'ON_ERROR_STOP=1', '--file', $dump, 'copy' ], 'and restored');
sql("SELECT windowing.resume('quiet')", 'copy');
eventually($node, 'copy', windows_sql('quiet'), 'a 00:00:01 t, b 00:00:01 t', 'and in the copy');

sql("INSERT INTO beats SELECT min(ts) + interval '1 second', 'b' FROM beats WHERE k = 'b'", 'copy');
eventually(
	$node, 'copy', windows_sql('quiet'),
	'a 00:00:01 t, b 00:00:02 t',
	'an upload takes some of the silence back'
);
is(sql("SELECT sum(rows_late) FROM windowing.streams", 'copy'), '0', 'and is not late');

my $record =
  "SELECT windowing.record('r' || txid_current(), 'beats', 'ts', '{k}', silent_after => '1 day')";
unlike(($node->psql('postgres', $record))[2],
	qr/WARNING/, 'a preloaded library is no cause for a warning');
$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->restart;
like(
	($node->psql('postgres', $record))[2],
	qr/WARNING:  nothing will notice silence/,
	'any other is'
);

done_testing();
