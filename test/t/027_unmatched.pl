#!/usr/bin/perl
#
# Rows without a partner, in the worker's passes and across a dump.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node eventually wait_for);

my $node = start_node('main');
my $query =
  'SELECT hop(ts, 10, 20) AS during, shop, sum(v) AS n FROM ev JOIN shops USING (shop) GROUP BY 1, 2';
my $is_right = "SELECT NOT EXISTS (($query EXCEPT SELECT during, shop, n FROM s_live)
	UNION ALL (SELECT during, shop, n FROM s_live EXCEPT $query))";
my $listed = "SELECT coalesce(string_agg(ts::text, ' ' ORDER BY ts), '') FROM s_late";

sub sql
{
	my ($statements) = @_;

	return $node->safe_psql('postgres', $statements);
}

# Returns once the worker has had a pass for the statements.
sub change
{
	my ($statements) = @_;

	sql("BEGIN; SET LOCAL windowing.deletes = 'correct'; $statements; COMMIT");
	wait_for($node, 'postgres',
		"SELECT pending_bytes = 0 AND status = 'running' FROM windowing.streams");
	return;
}

# As if the waiting rows were old, and had just been tried.
sub put_off
{
	sql(
		q{SELECT windowing.pause('s');
		UPDATE windowing.stream_progress SET retry_at = now() + interval '4 minutes';
		SELECT windowing.resume('s')}
	);
	return;
}

change(
	qq{CREATE TABLE ev (ts int, shop text, v int);
	CREATE TABLE shops AS SELECT 'a' AS shop;
	SELECT windowing.create_stream('s', '$query', every => '0', on_late => 'apply')}
);

change("INSERT INTO ev VALUES (1, 'a', 1), (2, 'b', 2), (100, 'b', 4)");
is(sql($listed), '2 100', 'rows without a partner are listed');
sql("INSERT INTO shops VALUES ('b')");
eventually($node, 'postgres', "SELECT ($listed) = '' AND ($is_right)",
	't', 'the worker takes them in, though the source is quiet');
eventually($node, 'postgres', "SELECT retry_at = 'infinity' FROM windowing.stream_progress",
	't', 'and then stops trying');

change("INSERT INTO ev VALUES (12, 'c', 8), (25, 'c', 16), (101, 'c', 32)");
put_off();
change("INSERT INTO shops VALUES ('c'); INSERT INTO ev VALUES (102, 'a', 64)");
is(sql($listed), '12 25 101', 'a pass of new rows leaves them until their turn');
change("INSERT INTO ev VALUES (3, 'c', 128)");
is(sql("SELECT ($listed), ($is_right)"), '|t', 'one that corrects their window counts each once');

change("INSERT INTO ev VALUES (105, 'd', 256), (104, 'a', 1)");
change("SET LOCAL windowing.deletes = 'purge'; DELETE FROM ev WHERE ts = 104");
put_off();
change("INSERT INTO shops VALUES ('d'); DELETE FROM ev WHERE shop = 'd'");
is(sql("SELECT ($listed), (SELECT coalesce(sum(n), 0) FROM s_live WHERE shop = 'd')"),
	'|0', 'one that is deleted before its turn is not subtracted from a frozen sum');

change("INSERT INTO ev VALUES (200, 'e', 512)");
my $dump = $node->basedir . '/dump';
$node->command_ok([ 'pg_dump', '-f', $dump, 'postgres' ], 'dump');
sql('CREATE DATABASE restored');
$node->command_ok([ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', $dump, 'restored' ], 'restore');
is(
	$node->safe_psql(
		'restored', qq{INSERT INTO shops VALUES ('e');
		SELECT FROM windowing.advance('s');
		SELECT ($listed), array_agg(n) FROM s_live WHERE shop = 'e'}
	) =~ s/^\s+//r,
	'|{512,512}',
	'a row goes on waiting after a restore'
);

done_testing();
