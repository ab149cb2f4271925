#!/usr/bin/perl
#
# When the worker runs a pass, and what it leaves behind.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node eventually wait_for);
use WorkerTest
  qw(stream_sql add_stream feed_sql caught_up_sql flows workers_sql await_sql round_trips_sql log_since);

my $node = start_node(
	'main',
	conf => q{
		autovacuum = off
		max_prepared_transactions = 2
	}
);
my $no_worker = workers_sql('count(*) = 0');

sub sql
{
	my ($statements) = @_;

	return $node->safe_psql('postgres', $statements);
}

sub succeeds
{
	my ($statements, $name) = @_;
	my ($status, undef, $stderr) = $node->psql('postgres', $statements);

	return is($status, 0, $name) || diag($stderr);
}

# Returns after the worker has run this many more transactions.
sub await_transactions
{
	my ($count) = @_;
	my $commits = "SELECT xact_commit FROM pg_stat_database WHERE datname = 'postgres'";
	my $target = sql($commits) + $count;

	wait_for($node, 'template1', "SELECT ($commits) >= $target");
	return;
}

# On commit.
add_stream($node, 'postgres', 'prompt', '0');
succeeds(round_trips_sql('prompt'), 'each commit wakes the worker');
succeeds(round_trips_sql('prompt', "BEGIN; %s PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p';"),
	'and so does each COMMIT PREPARED');

# A client that left while it still listened could have the server log a lost connection.
like(
	sql(
			"LISTEN windowing;"
		  . feed_sql('prompt')
		  . await_sql(caught_up_sql('prompt')) x 2
		  . feed_sql('prompt')
		  . await_sql(caught_up_sql('prompt'))
		  . "UNLISTEN windowing;"
	),
	qr/notification "windowing" with payload "public.prompt"/,
	'a NOTIFY from a pass is delivered'
);

eventually(
	$node,
	'postgres',
	"SELECT n_tup_ins = (SELECT count(*) FROM prompt) FROM pg_stat_user_tables WHERE relname = 'prompt'",
	't',
	'the statistics count what the passes wrote'
);
eventually(
	$node, 'postgres',
	workers_sql('datname, application_name, state, backend_xmin'),
	'postgres|windowing worker|idle|',
	'pg_stat_activity shows an idle worker, which holds back no vacuum'
);

# On a period, and not at all.
add_stream($node, 'postgres', 'manual', undef);
add_stream($node, 'postgres', 'yearly', '1 year');
wait_for($node, 'postgres',
	"SELECT rows_read = 1 FROM windowing.streams WHERE stream = 'yearly'::regclass");
sql(feed_sql('manual') . feed_sql('yearly') . round_trips_sql('prompt'));
is(sql('SELECT count(*) FROM yearly'), 0, 'a commit does not cut a period short');
is(
	sql("SELECT waiting_for FROM windowing.streams WHERE stream = 'yearly'::regclass"),
	"1 row is waiting for the worker's next pass.",
	'and waiting_for says that the period is the cause'
);
is(sql('SELECT count(*) FROM manual'), 0, 'a manual stream gets no pass');
like(
	sql(
			'BEGIN;'
		  . feed_sql('manual')
		  . q{PREPARE TRANSACTION 'p';
		SELECT windowing.advance('manual');
		SELECT waiting_for FROM windowing.streams WHERE stream = 'manual'::regclass;
		ROLLBACK PREPARED 'p'}
	),
	qr/waiting for a prepared transaction/,
	'a prepared writer is not taken for the session that prepared it'
);

my $writes =
  'BEGIN;' . feed_sql('manual') . "SAVEPOINT s; SELECT windowing.advance('manual', 'infinity');";
like(
	($node->psql('postgres', "$writes RELEASE s; PREPARE TRANSACTION 'p'"))[2],
	qr/cannot PREPARE a transaction that has executed LISTEN, UNLISTEN, or NOTIFY/,
	'a pass that has sent its NOTIFY cannot be prepared'
);
succeeds("$writes ROLLBACK TO s; PREPARE TRANSACTION 'p'; ROLLBACK PREPARED 'p'",
	'unless it was rolled back');

sql("SELECT windowing.pause('yearly'), windowing.resume('yearly')");
eventually($node, 'postgres', caught_up_sql('yearly'), 't', 'a change of definition does');
sql("SELECT windowing.alter_stream('yearly', every => '10 ms')");
succeeds(round_trips_sql('yearly'), 'a new period applies from then on');
sql("SELECT windowing.alter_stream('yearly', every => '0')");
succeeds(round_trips_sql('yearly'), 'and so does a change to running on commit');

# Changes of definition.
sql("SELECT windowing.drop_stream('yearly'), windowing.pause('prompt')");
eventually($node, 'postgres', $no_worker, 't', 'a worker with no stream to run exits');
sql(feed_sql('prompt') . "SELECT windowing.resume('prompt')");
eventually($node, 'postgres', caught_up_sql('prompt'), 't', 'resume brings it back');
succeeds(
	(
			"SELECT windowing.resume('prompt');"
		  . await_sql(workers_sql('count(*) = 1'))
		  . "SELECT windowing.pause('prompt');"
		  . await_sql($no_worker)
	) x 50,
	'no change of definition waits for a poll'
);

sql('BEGIN;' . stream_sql('prepared', '0') . feed_sql('prepared') . "PREPARE TRANSACTION 'p'");
sql("COMMIT PREPARED 'p'");
eventually($node, 'postgres', caught_up_sql('prepared'),
	't', 'a stream that a prepared transaction created runs');

# More streams than a transaction lists one by one, or the timetable first has room for.
my @many = map { "many_$_" } 1 .. 70;
my $all_caught_up = 'SELECT ' . join(' AND ', map { '(' . caught_up_sql($_) . ')' } @many);
sql('BEGIN;' . join('', map { stream_sql($_, '0') } @many) . 'COMMIT');
for my $round (1, 2)
{
	sql('BEGIN;' . join('', map { feed_sql($_) } @many) . 'COMMIT');
	eventually($node, 'postgres', $all_caught_up, 't', "one commit reaches 70 streams ($round)");
}
sql(join('', map { "SELECT windowing.drop_stream('$_');" } @many, 'prepared'));

# On the clock.
sql(
	q{
	CREATE TABLE clicks (ts timestamptz);
	INSERT INTO clicks VALUES ('2020-01-01');
	SELECT windowing.create_stream('quiet',
		'SELECT tumble(ts, ''10 ms'') AS during, count(*) FROM clicks GROUP BY during',
		every => '0', idle_timeout => '10 ms', watermark_delay => '0');}
);
succeeds(
	join(
		'',
		map {
			await_sql("SELECT count(*) = $_ FROM quiet")
			  . "INSERT INTO clicks SELECT max(ts) + '1 hour' FROM clicks;"
		} 1 .. 40
	),
	'a window that the clock closes does not wait for the slow poll'
);
sql("SELECT windowing.drop_stream('quiet')");

# Streams with nothing to do get no passes, until a commit or the clock brings work.
add_stream($node, 'postgres', 'idle', '1 microsecond');
flows($node, 'postgres', 'idle', 'the shortest period works');
my $has_rested = workers_sql(q{state = 'idle' AND state_change < now() - interval '0.3 s'});
eventually($node, 'postgres', $has_rested, 't', 'an idle stream sleeps, whatever its period');
succeeds(round_trips_sql('idle'), 'and each commit wakes it');
sql(
	q{
	CREATE TABLE taps (ts timestamptz, k int);
	SELECT windowing.create_stream('by_key',
		'SELECT tumble(ts, ''1 s'') AS during, k, count(*) FROM taps GROUP BY during, k',
		every => '10 ms', idle_timeout => '0.3 s', watermark_delay => '0', watermark_by => '{k}');
	SELECT windowing.create_stream('by_clock',
		'SELECT tumble(processing_time(), ''0.5 s'') AS during, count(*) FROM taps GROUP BY during',
		every => '10 ms');
	SELECT windowing.create_stream('fine',
		'SELECT tumble(ts, ''0.1 s'') AS during, count(*) FROM taps GROUP BY during',
		every => '10 ms', idle_timeout => '0.1 s', watermark_delay => '0');
	SELECT windowing.create_stream('coarse',
		'SELECT tumble(lower(during), ''1 s'') AS during, count(*) FROM fine GROUP BY 1',
		every => '0.4 s');}
);
wait_for($node, 'postgres', "SELECT bool_and(last_pass_at IS NOT NULL) FROM windowing.streams");
succeeds(
	"INSERT INTO taps VALUES ('2020-01-01', 1);"
	  . join('',
		map { await_sql("SELECT count(*) = 1 AND clock_timestamp() < now() + '20 s' FROM $_") }
		  qw(by_key by_clock coarse)),
	'the clock wakes a sleeping stream: for a key, on processing time, and for a cascade'
);
sql(join('', map { "SELECT windowing.drop_stream('$_');" } qw(coarse fine by_key by_clock)));

# A stream that waits for a writer is polled, here as fast as the worker can. Pruning the rows dropped above
# would write WAL.
sql('VACUUM');
sql("BEGIN; INSERT INTO idle_events SELECT * FROM idle_events LIMIT 1; PREPARE TRANSACTION 'p'");
sql(feed_sql('idle'));
await_transactions(100);

sub worker_memory
{
	my $offset = -s $node->logfile;

	sql(workers_sql('pg_log_backend_memory_contexts(pid)'));
	$node->wait_for_log(qr/Grand total: .* used/, $offset);

	my ($total) = log_since($node, $offset) =~ /Grand total: .* (\d+) used/;
	my ($of_pass) = log_since($node, $offset) =~ /windowing execution: .* (\d+) used/;

	return $total - ($of_pass // 0);
}

my $position = 'SELECT pg_current_wal_insert_lsn(), pg_snapshot_xmax(pg_current_snapshot())';
my $memory = worker_memory();
my $before = sql($position);
await_transactions(20_000);
is(sql($position), $before, 'idle passes write no WAL and use no transaction ids');

# The samples may fall at different points of a pass.
cmp_ok(worker_memory() - $memory, '<', 256 * 1024, "the worker's memory stays level");
sql("ROLLBACK PREPARED 'p'");

my @trouble = grep { /ERROR(?!:  cannot PREPARE)|WARNING|FATAL/ } split /\n/, log_since($node, 0);
is(join("\n", @trouble), '', 'nothing went wrong on the way');

done_testing();
