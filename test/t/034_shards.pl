#!/usr/bin/perl
# The sharding recipe of docs/sharding.md, on three servers, with each of them down for a while.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node eventually wait_for difference);

my $coordinator =
  start_node('coordinator', preload => 1, conf => 'wal_retrieve_retry_interval = 100ms');
my @shards = map { start_node("shard_$_", preload => 1, allows_streaming => 'logical') } 0, 1;

sub sql
{
	my ($statements) = @_;

	return $coordinator->safe_psql('postgres', $statements);
}

plan skip_all => 'postgres_fdw is not installed'
  if !sql("SELECT 1 FROM pg_available_extensions WHERE name = 'postgres_fdw'");

my $recipe = slurp_file('docs/sharding.md');
my ($on_shard, $once, $for_shard) = $recipe =~ /^```sql$(.*?)^```$/gms;

sub run_for_shard
{
	my ($node, $script, $number) = @_;
	my $shard = $shards[$number];
	my @variables = ("shard=$number", 'host=' . $shard->host, 'port=' . $shard->port);

	$node->safe_psql('postgres', $script, extra_params => [ map { "--set=$_" } @variables ]);
	return;
}

run_for_shard($shards[$_], $on_shard, $_) for 0, 1;
sql($once);

# All that will be sent: a call each second for an hour, a few seconds out of order.
sql(
	q{
	CREATE TABLE plan AS
	SELECT i / 60 AS minute, timestamptz '2024-01-01 00:00Z' + (i + i * 7 % 4) * interval '1 s' AS ts,
		i % 11 AS customer, i * 37 % 100 AS cents,
		satisfies_hash_partition('calls'::regclass, 2, 1, i % 11)::int AS shard
	FROM generate_series(0, 3599) i}
);

# SQL that sends these minutes' calls, in a transaction for each minute.
sub send_sql
{
	my ($condition, @minutes) = @_;

	return join '', map {
		"INSERT INTO calls SELECT ts, customer, cents FROM plan WHERE minute = $_ AND $condition;"
	} @minutes;
}

sub replicated
{
	my ($shard, $minute) = @_;

	wait_for(
		$coordinator, 'postgres', qq{
		SELECT (SELECT extract(minute FROM max(lower(during))) = $minute FROM usage WHERE shard = $shard)
			AND pending_rows = 0 AND status = 'running'
		FROM windowing.streams}
	);
	return;
}

# One test: "totals" comes to hold just so many minutes, each with the calls of both shards.
sub totals_are
{
	my ($minutes, $name) = @_;
	my $expected = qq{
		SELECT date_trunc('minute', ts), sum(cents), count(DISTINCT customer) FROM plan
		GROUP BY 1 ORDER BY 1 LIMIT $minutes};

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return eventually(
		$coordinator,
		'postgres',
		'SELECT ' . difference('SELECT lower(during), cents, customers FROM totals', "($expected)"),
		0,
		$name
	);
}

sub usage_is_right
{
	my ($condition, $planned, $name) = @_;
	my $differences = difference(
		"SELECT lower(during), customer, cents FROM all_usage WHERE $condition",
		"SELECT date_trunc('minute', ts), customer, sum(cents) FROM plan
		WHERE $condition AND $planned GROUP BY 1, 2"
	);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(sql("SELECT $differences"), 0, $name);
}

# A shard that has been sent minutes up to n has sealed n - 1, which closes n - 2 in the totals.
run_for_shard($coordinator, $for_shard, $_) for 0, 1;
sql(send_sql('shard = 0', 0 .. 9));
replicated(0, 8);
totals_are(0, 'totals wait for a shard that has sent nothing yet');
sql(send_sql('shard = 1', 0 .. 9) . send_sql('true', 10 .. 19));
usage_is_right('true', 'minute <= 19', 'one table reads the windows of both shards, open ones too');
totals_are(18, 'totals add up both shards');

# Shard 1 goes down with sealed windows that it has not sent, and with rows that it has not read.
sql('ALTER SUBSCRIPTION shard_1 DISABLE');
wait_for($shards[1], 'postgres', 'SELECT count(*) = 0 FROM pg_stat_replication');
sql(send_sql('true', 20 .. 24));
$shards[1]->safe_psql('postgres', "SELECT windowing.advance('usage'), windowing.pause('usage')");
sql(send_sql('true', 25 .. 29));
$shards[1]->stop('immediate');
sql('ALTER SUBSCRIPTION shard_1 ENABLE');

my $customer = sql('SELECT min(customer) FROM plan WHERE shard = 0');
like(
	($coordinator->psql('postgres', send_sql('true', 30)))[2],
	qr/could not connect to server "shard_1"/,
	'a write that needs a shard that is down fails'
);
sql(send_sql('shard = 0', 30 .. 39));
usage_is_right("customer = $customer", 'minute <= 39', 'the other shard takes writes and reads');
replicated(0, 38);
totals_are(18, 'totals wait for the shard that is down');

$shards[1]->start;
$shards[1]->safe_psql('postgres', "SELECT windowing.resume('usage')");
sql(send_sql('shard = 1', 30 .. 39));
totals_are(38, 'and catch up when it is back');

# The coordinator crashes, and the shards go on with rows that are sent straight to them.
my @direct = map {
	sql("COPY (SELECT ts, customer, cents FROM plan WHERE minute >= 50 AND shard = $_) TO STDOUT")
} 0, 1;
sql(send_sql('true', 40 .. 49));
$coordinator->stop('immediate');
for my $number (0, 1)
{
	$shards[$number]->safe_psql('postgres',
		"COPY calls FROM STDIN;\n$direct[$number]\n\\.\nSELECT windowing.advance('usage')");
}
$coordinator->start;
totals_are(58, 'totals outlast a crash of the coordinator');
usage_is_right('true', 'true', 'and the shards have counted every call');
is(
	sql('SELECT rows_late FROM windowing.streams')
	  . sql("SELECT * FROM windowing.verify('totals')"),
	'0',
	'no window of a shard was late'
);

# A correction reaches the totals by itself.
my $correction = "SET cents = cents + 1000 WHERE customer = $customer AND ts < '2024-01-01 00:02Z'";
sql("UPDATE calls $correction; UPDATE plan $correction");
totals_are(58, 'an update on a shard corrects the totals');
$correction = "WHERE customer = $customer AND date_trunc('minute', ts) = '2024-01-01 00:05Z'";
sql("DELETE FROM calls $correction; DELETE FROM plan $correction");
totals_are(58, 'so does a delete that empties a window');
sql(send_sql('true', 7) . 'INSERT INTO plan SELECT * FROM plan WHERE minute = 7');
totals_are(58, 'and so do late rows');

# Queries on the sharded table give what they give on a local one.
my $pushing = 'SET enable_partitionwise_aggregate = on;';
for my $window (
	q{tumble(ts, '1 minute')},
	q{hop(ts, '1 minute', '5 minutes')},
	q{session(ts, '11 seconds')},
	q{state_window(ts, cents > 50)},
	q{count_window(7, order_by => ts)}
  )
{
	my $query = "SELECT customer, $window, sum(cents) FROM %s GROUP BY 1, 2";
	my $same = sub {
		difference(map { sprintf $query, $_ } @_);
	};

	is(
		sql(
				"$pushing SELECT "
			  . $same->('calls', 'plan') . ', '
			  . $same->('calls_0', 'plan WHERE shard = 0')
		),
		'0|0',
		"a query over both shards or one, by $window"
	);
}
like(
	sql(
			"$pushing EXPLAIN (VERBOSE) SELECT customer, tumble(ts, '1 minute'), sum(cents)"
		  . ' FROM calls GROUP BY 1, 2'
	),
	qr/Remote SQL: .*tumble.*GROUP BY/,
	'the shards can group by tumble themselves'
);

for my $time ('01:01', '01:02')
{
	$_->safe_psql('postgres', "INSERT INTO calls (ts) VALUES ('2024-01-01 $time:10Z')") for @shards;
}
totals_are(61, 'empty rows close the last minutes of shards that have gone quiet');

# The shard deletes the window that an update empties. However old it is, that is no purge.
for my $time ('00:00', '00:02')
{
	$_->safe_psql('postgres', "INSERT INTO calls (ts) VALUES ('2024-01-03 $time:10Z')") for @shards;
}
wait_for($coordinator, 'postgres', q{SELECT watermark >= '2024-01-03Z' FROM windowing.streams});
$correction = "SET ts = ts + interval '1 minute'
	WHERE customer = $customer AND date_trunc('minute', ts) = '2024-01-01 00:10Z'";
sql("UPDATE calls $correction; UPDATE plan $correction");
totals_are(61, 'rows that move to another window, days later, correct the totals');

done_testing();
