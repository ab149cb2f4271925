#!/usr/bin/perl
# Large transactions, passes and queries finish within work_mem, under a cap on each process.
#
# FULL_SCALE=1 takes 20,000,000 rows and 5,000,000 open sessions.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node);

plan skip_all => 'it takes prlimit, of Linux' if system('prlimit --version >/dev/null 2>&1') != 0;
plan skip_all => 'a memory checker needs more than the cap' if $ENV{MEMORY_CHECKER};

my $cap_mb = 64;
my ($rows, $sessions) = $ENV{FULL_SCALE} ? (20_000_000, 5_000_000) : (800_000, 400_000);

my $node = start_node(
	'main',
	conf => q{
	work_mem = 4MB
	jit = off
	max_parallel_workers_per_gather = 0
	autovacuum = off
	shared_buffers = 128MB
	max_wal_size = 4GB}
);
my ($postmaster) = slurp_file($node->data_dir . '/postmaster.pid') =~ /^(\d+)/;

# This counts private memory only, and each new backend inherits it.
system_or_bail('prlimit', "--pid=$postmaster", '--data=' . $cap_mb * 1024 * 1024);

# Runs SQL in a new session. Returns its output, and how far the process grew, in MB.
sub measure
{
	my ($name, $sql) = @_;
	my $kb = q{SELECT substring(pg_read_file('/proc/self/status') FROM 'Vm%s:\s*(\d+)');};
	my $began = time;
	my @lines = split /\n/,
	  $node->safe_psql('postgres', sprintf "$kb %s; $kb", 'Size', $sql, 'Peak');
	my $growth = (pop(@lines) - shift(@lines)) / 1024;

	note sprintf '%s: %.0f MB, %d s', $name, $growth, time - $began;
	return join("\n", @lines), $growth;
}

sub gives
{
	my ($sql, $expected, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is((measure($name, $sql))[0], $expected, $name);
}

sub stays_small
{
	my ($sql, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return cmp_ok((measure($name, $sql))[1], '<', 4, $name);
}

my $visits =
  'SELECT session(ts, 100000000) AS during, visitor, count(*) AS n FROM ev GROUP BY 1, 2';
my $totals = 'SELECT count(*), sum(n), min(n), max(n)';
my $each = $rows / $sessions;

# The first passes are out of the way, so that the rows come through the inbox.
$node->safe_psql(
	'postgres', qq{
	CREATE UNLOGGED TABLE ev (ts bigint, visitor integer);
	SELECT windowing.create_stream('visits', '$visits', every => NULL);
	SELECT windowing.create_stream('halves', 'SELECT tumble(ts, $rows / 2) AS during,
		count(*) AS n, count(DISTINCT visitor) AS visitors FROM ev GROUP BY 1', every => NULL);
	SELECT windowing.advance(stream) FROM windowing.streams}
);

stays_small(
	"INSERT INTO ev SELECT i, i % $sessions FROM (SELECT generate_series(0, $rows - 1) i) g",
	"a transaction of $rows rows");

gives(
	"$totals FROM ($visits) v",
	"$sessions|$rows|$each|$each",
	"a query with $sessions open sessions"
);
like(
	($node->psql('postgres', "SET work_mem = '4GB'; $totals FROM ($visits) v"))[2],
	qr/out of memory/,
	'the cap is too low for it if it does not spill'
);

gives(
	"SELECT * FROM windowing.advance('halves', 'infinity'); SELECT sum(n), min(visitors) FROM halves",
	"$rows|0|2\n$rows|$sessions",
	'a pass whose aggregate keeps its rows'
);
gives(
	"SELECT * FROM windowing.advance('visits')",
	"$rows|0|0",
	'a pass that leaves the sessions open'
);
gives("$totals FROM visits_live", "$sessions|$rows|$each|$each", 'the live view of them');
gives(
	"SELECT * FROM windowing.advance('visits', 200000000); $totals FROM visits",
	"0|0|$sessions\n$sessions|$rows|$each|$each",
	'a pass that closes them all'
);
gives("SELECT count(*) FROM windowing.verify('visits')", 0, 'verify');

# Each time that these spill, one slice has all of work_mem.
gives(
	q{SELECT count(DISTINCT i || repeat('.', 1000)) FROM generate_series(1, 120000) i
	GROUP BY session(i / 120001, 1)}, 120000, 'a query with one window of wide rows'
);

# A tenth goes a row at a time, with a statement for each.
my $single = $rows / 10;

stays_small("DELETE FROM ev WHERE ts < $rows - 2 * $single", 'a purge');
$node->safe_psql(
	'postgres', qq{DO \$\$ DECLARE place tid; BEGIN
		FOR place IN SELECT ctid FROM ev WHERE ts < $rows - $single LOOP
			DELETE FROM ev WHERE ctid = place;
		END LOOP;
	END \$\$}
);
gives(
	"SELECT * FROM windowing.advance('visits'); $totals FROM visits;"
	  . "SELECT rows_purged FROM windowing.stream_progress WHERE result = 'visits'::regclass",
	"0|0|0\n$sessions|$rows|$each|$each\n" . ($rows - $single),
	'the pass after it'
);

stays_small(
	q{DO $$ BEGIN
		FOR i IN 1..5000 LOOP
			BEGIN INSERT INTO ev VALUES (0, i); EXCEPTION WHEN unique_violation THEN END;
		END LOOP;
	END $$},
	'a subtransaction for each row'
);

$node->safe_psql(
	'postgres', qq{
	CREATE UNLOGGED TABLE loaded AS SELECT 0 AS shelf, generate_series(1, $rows) AS ts;
	CREATE TABLE shelves (LIKE loaded) PARTITION BY LIST (shelf);
	CREATE UNLOGGED TABLE other_shelves PARTITION OF shelves DEFAULT;
	SELECT windowing.advance(windowing.create_stream('shelved',
		'SELECT tumble(ts, 100000) AS during, count(*) AS n FROM shelves GROUP BY 1', every => NULL))}
);
stays_small('ALTER TABLE shelves ATTACH PARTITION loaded FOR VALUES IN (0)',
	'attaching a partition');
stays_small('UPDATE shelves SET ts = ts + 1', 'an update of all its rows');
stays_small('UPDATE shelves SET shelf = 1, ts = ts + 1',
	'one that moves them to another partition');
gives("SELECT FROM windowing.advance('shelved'); SELECT sum(n) FROM shelved_live",
	$rows, 'the pass after those');

done_testing();
