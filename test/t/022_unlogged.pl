#!/usr/bin/perl
# A crash empties an unlogged source. To its streams that is a purge: what was captured stays counted.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use Test::More;
use WindowingTest qw(start_node);

my $node = start_node('unlogged', allows_streaming => 1);

sub sql
{
	my ($statements) = @_;

	return $node->safe_psql('postgres', $statements);
}

sub refusal
{
	my ($statement) = @_;

	return ($node->psql('postgres', $statement))[2];
}

# At the crash, rows 1 and 2 are in a sealed window, 11 is in an open one, and 12 is in the inbox.
# "unstarted" has had no pass, and has captured only row 12.
sql(
	q{
	CREATE UNLOGGED TABLE events (ts integer, device text DEFAULT 'a', down boolean);
	SELECT windowing.create_stream('tens',
		'SELECT tumble(ts, 10) AS during, sum(ts) FROM events GROUP BY 1', every => NULL);
	SELECT windowing.record('outages', 'events', 'ts', '{device}', 'down', every => NULL);
	INSERT INTO events (ts, down) VALUES (1, true), (2, false), (11, true);
	SELECT windowing.advance('tens'), windowing.advance('outages');
	SELECT windowing.create_stream('unstarted',
		'SELECT tumble(ts, 10) AS during, sum(ts) FROM events GROUP BY 1', every => NULL);
	INSERT INTO events (ts, down) VALUES (12, false)}
);

my $standby = PostgreSQL::Test::Cluster->new('standby');
$node->backup('base');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
is($standby->safe_psql('postgres', 'SELECT during, sum FROM tens_live ORDER BY 1'),
	"[0,10)|3\n[10,20)|23", 'the live view reads on a standby, where the source does not');
is($standby->safe_psql('postgres', 'SELECT sum(pending_rows) FROM windowing.streams'),
	3, 'and so does the status');
$standby->stop;

$node->stop('immediate');
$node->start;

is(sql('SELECT count(*) FROM events'), 0, 'the source is empty');
is(sql('SELECT during, sum FROM tens_live ORDER BY 1'),
	"[0,10)|3\n[10,20)|23", 'results, open windows and waiting rows are not');
like(refusal("SELECT windowing.repair('tens')"), qr/purged/, 'repair will not wipe them out');

sql('INSERT INTO events (ts, down) VALUES (13, true), (21, false), (30, false)');
sql("SELECT windowing.advance('$_')") for qw(tens outages unstarted);
is(sql('TABLE tens ORDER BY 1'), "[0,10)|3\n[10,20)|36\n[20,30)|21", 'the stream goes on');
is(sql('SELECT during FROM outages ORDER BY 1'), "[1,2)\n[11,12)\n[13,21)", 'and the recording');
is(sql('TABLE unstarted ORDER BY 1'),
	"[10,20)|13\n[20,30)|21", 'a backfill sees only what the source has now');

is(sql("SELECT * FROM windowing.verify('tens')"), '', 'verify leaves out the frozen windows');
like(refusal("SELECT windowing.repair('tens')"), qr/purged/, 'repair still refuses those');

$node->stop;
done_testing();
