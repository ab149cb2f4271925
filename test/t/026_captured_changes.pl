#!/usr/bin/perl
# Changes that take more than one session to make: prepared, replicated, half detached or restored.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node create_database difference);

my $node =
  start_node('main', allows_streaming => 'logical', conf => 'max_prepared_transactions = 1');
my $query = 'SELECT tumble(ts, 10) AS during, count(*) AS n, max(v) AS high FROM ev GROUP BY 1';
my $columns = '(id integer, ts integer, v integer DEFAULT 1)';
my $source = qq{
	CREATE TABLE ev $columns PARTITION BY RANGE (ts);
	CREATE TABLE ev_0 PARTITION OF ev FOR VALUES FROM (0) TO (50);
	CREATE TABLE ev_1 PARTITION OF ev FOR VALUES FROM (50) TO (100);
	CREATE TABLE ev_2 PARTITION OF ev FOR VALUES FROM (100) TO (150);};
my $rows = 'INSERT INTO ev SELECT i, i FROM generate_series(0, 149) i;';
my $stream = "SELECT windowing.advance(windowing.create_stream('s', '$query', every => NULL));";

sub follows
{
	my ($database, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$node->safe_psql($database, "SELECT windowing.advance('s')");
	return is(
		$node->safe_psql(
			$database, 'SELECT ' . difference('SELECT during, n, high FROM s_live', $query)
		),
		0, $name
	);
}

# A row that changes in a purged window must not have it computed again.
sub keeps_first_window
{
	my ($database, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$node->safe_psql($database,
		"UPDATE ev SET ts = 5 WHERE id = 140; SELECT windowing.advance('s')");
	return is($node->safe_psql($database, 'SELECT n FROM s WHERE during @> 5::bigint'), 10, $name);
}

$node->safe_psql('postgres', "$source $rows $stream");

# Two-phase commit.
for my $ending (qw(ROLLBACK COMMIT))
{
	$node->safe_psql(
		'postgres', q{
		BEGIN; UPDATE ev SET v = 7 WHERE id % 20 = 0; UPDATE ev SET ts = 60 WHERE id = 1;
		DELETE FROM ev WHERE id = 120; PREPARE TRANSACTION 'p'}
	);
	follows('postgres', 'a prepared transaction has changed nothing yet');
	$node->safe_psql('postgres', "$ending PREPARED 'p'");
	follows('postgres', "$ending PREPARED");
}

# A dump and restore.
my $folder = PostgreSQL::Test::Utils::tempdir;

$node->safe_psql('postgres',
	'UPDATE ev SET ts = 1 WHERE id = 1; UPDATE ev SET v = 8 WHERE id = 30; DELETE FROM ev WHERE id = 121'
);
$node->command_ok([ 'pg_dump', '-Fc', '-f', "$folder/archive", 'postgres' ], 'pg_dump');
$node->safe_psql('postgres', 'CREATE DATABASE restored');
$node->command_checks_all([ 'pg_restore', '-d', 'restored', '--jobs=2', "$folder/archive" ],
	0, [qr/^$/], [qr/^$/], 'pg_restore is silent');
follows('restored', 'changes that were waiting are restored');
$node->safe_psql('restored', 'UPDATE ev SET v = 9 WHERE id = 70; DELETE FROM ev WHERE id = 122');
follows('restored', 'and so are the triggers');
$node->safe_psql('restored', 'TRUNCATE ev_0');
keeps_first_window('restored', 'with that for TRUNCATE');

# The dump of one partition has a trigger that attaching it has made already.
$node->command_ok([ 'pg_dump', '-t', 'ev_2', '--schema-only', '-f', "$folder/one", 'restored' ],
	'pg_dump of a partition');
$node->safe_psql('restored', 'DROP TABLE ev_2');
is(($node->psql('restored', slurp_file("$folder/one")))[2], '',
	'it can be restored under a stream');

# DETACH CONCURRENTLY is stopped after its first transaction, as a prepared one has the source locked.
$node->safe_psql('postgres', q{BEGIN; SELECT FROM ev; PREPARE TRANSACTION 'p'});
like(
	(
		$node->psql(
			'postgres',
			q{SET lock_timeout = '100ms'; ALTER TABLE ev DETACH PARTITION ev_0 CONCURRENTLY}
		)
	)[2],
	qr/lock timeout/,
	'a partition is half detached'
);
$node->safe_psql('postgres', "COMMIT PREPARED 'p'; UPDATE ev SET ts = 50 WHERE id = 51");
like(($node->psql('postgres', "SELECT windowing.repair('s', 0, 10)"))[2],
	qr/frozen|purged/, 'it is purged already');
$node->safe_psql('postgres', 'ALTER TABLE ev DETACH PARTITION ev_0 FINALIZE');
is(
	$node->safe_psql(
		'postgres', "SELECT count(*) FROM pg_trigger WHERE tgrelid = 'ev_0'::regclass"
	),
	0,
	'and has no trigger in the end'
);

# Only the subscriber's table is partitioned. Its oldest rows move, which as a DELETE would be a purge.
$node->safe_psql('postgres', 'CREATE DATABASE publisher');
$node->safe_psql(
	'publisher', qq{
	CREATE TABLE ev $columns; ALTER TABLE ev REPLICA IDENTITY FULL; $rows
	CREATE PUBLICATION events FOR TABLE ev;
	SELECT pg_create_logical_replication_slot('events', 'pgoutput')}
);
create_database($node, 'subscriber');
$node->safe_psql(
	'subscriber', qq{$source $stream
	CREATE SUBSCRIPTION events CONNECTION '${\ $node->connstr } dbname=publisher' PUBLICATION events
		WITH (create_slot = false)}
);
$node->wait_for_subscription_sync($node, 'events', 'subscriber');
follows('subscriber', 'a subscriber has its first copy');

for my $statement ('UPDATE ev SET ts = ts + 100 WHERE ts < 20', 'UPDATE ev SET v = 5 WHERE id = 75')
{
	$node->safe_psql('publisher', $statement);
	$node->wait_for_catchup('events');
	follows('subscriber', "replicated: $statement");
}

SKIP:
{
	skip 'postgres_fdw is not installed',
	  3
	  if !$node->safe_psql('postgres',
		"SELECT 1 FROM pg_available_extensions WHERE name = 'postgres_fdw'");

	$node->safe_psql('publisher',
		"CREATE TABLE far $columns; INSERT INTO far SELECT i, i FROM generate_series(150, 199) i");
	create_database($node, 'near');
	$node->safe_psql(
		'near', qq{$source $rows $stream
		CREATE EXTENSION postgres_fdw;
		CREATE SERVER other FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host '${\ $node->host }', port '${\ $node->port }', dbname 'publisher');
		CREATE USER MAPPING FOR CURRENT_USER SERVER other;
		CREATE FOREIGN TABLE far $columns SERVER other;
		ALTER TABLE ev ATTACH PARTITION far FOR VALUES FROM (150) TO (200)}
	);
	follows('near', 'a foreign table is attached');
	$node->safe_psql('near', 'UPDATE ev SET v = 3 WHERE id = 160; DELETE FROM ev WHERE id = 170');
	follows('near', 'and changed through the source');
	$node->safe_psql('near', 'UPDATE ev SET ts = 180 WHERE ts = 0');
	follows('near', 'a row moves to it');
}

$node->stop;
done_testing();
