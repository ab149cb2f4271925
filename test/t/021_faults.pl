#!/usr/bin/perl
# Faults strike while writers write. The streams recover from each one unaided, and in the end have
# counted every committed row once.
#
#   FAULTS=n  how many (default: one of each kind)
#   SEED=n    decides their order, their targets and the rows, though not the timing

use strict;
use warnings FATAL => 'all';

use FaultTest
  qw(create_workload stream_names backfill_sql start_writers stop_writers caught_up_sql check_results);
use List::Util qw(shuffle);
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node wait_for);
use WorkerTest qw(workers_sql held_workers_sql log_since);

my $seed = $ENV{SEED} // 1;
my $node = start_node(
	'faults',
	preload => 1,
	conf => "restart_after_crash = on\nmax_prepared_transactions = 10"
);
my @targets = stream_names();
my $backfills = 0;

sub sql
{
	my ($statements) = @_;

	return $node->safe_psql('postgres', $statements);
}

sub one_of
{
	my (@choices) = @_;

	return $choices[ rand @choices ];
}

sub newest_time
{
	return sql('SELECT coalesce(max(ts), 0) FROM events');
}

sub let_rows_come
{
	wait_for($node, 'postgres', 'SELECT max(ts) > 100 + ' . newest_time() . ' FROM events');
	return;
}

sub restart_writers
{
	stop_writers($node);
	start_writers($node, int rand 1e9);
	return;
}

sub restart
{
	my ($mode) = @_;

	$node->stop($mode);
	$node->start;
	restart_writers();
	return;
}

sub wait_for_error
{
	my ($name, $message) = @_;

	wait_for($node, 'postgres',
		"SELECT last_error FROM windowing.streams WHERE stream = '$name'::regclass", $message);
	return;
}

# Holds a stream's next pass in the middle of writing its results, and returns a query for its
# worker's pid. The other statements commit along with the order to stall.
sub stall
{
	my ($name, $statements) = @_;
	my $stalled = "query = 'pass of stream public.$name'";

	sql("BEGIN; INSERT INTO mishaps VALUES ('$name', 'stall');" . ($statements // '') . 'COMMIT');
	wait_for($node, 'postgres', held_workers_sql('count(*) = 1', $stalled));
	return held_workers_sql('pid', $stalled);
}

# A query for a worker to strike: one that is stalled, or one that is wherever it happens to be.
sub victim
{
	return rand() < 0.5 ? stall(one_of(@targets)) : workers_sql('min(pid)');
}

# Signals the worker that a query names until the log shows that it was hit: it may just have left.
sub strike
{
	my ($signal, $query, $message) = @_;
	my $offset = -s $node->logfile;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	while (time < $deadline)
	{
		my (undef, $pid) = $node->psql('postgres', $query);

		return $offset if log_since($node, $offset) =~ $message;
		kill $signal, $pid if $pid;
	}
	die "no worker was hit by SIG$signal\n";
}

sub kill_worker
{
	my ($query) = @_;
	my $offset = strike('KILL', $query, qr/terminated by signal 9/);

	$node->wait_for_log(qr/ready to accept connections/, $offset);
	restart_writers();
	return;
}

my %faults = (
	'SIGKILL' => sub { kill_worker(victim()) },
	'SIGTERM' => sub { strike('TERM', victim(), qr/FATAL:  terminating|exited with exit code/) },
	'an immediate shutdown' => sub {
		victim();
		restart('immediate');
	},
	'a crash in a backfill' => sub {
		my $name = 'backfill_' . ++$backfills;

		kill_worker(stall($name, backfill_sql($name)));
	},
	'a cancelled pass' => sub {
		my $name = one_of(@targets);

		sql('SELECT pg_cancel_backend((' . stall($name) . '))');
		wait_for_error($name, 'canceling statement due to user request');
	},
	'a failing trigger' => sub {
		my $name = one_of(@targets);

		sql("INSERT INTO mishaps VALUES ('$name', 'fail')");
		wait_for_error($name, 'out of order');
		let_rows_come();
	},

	# The launcher of logical replication takes one slot, and ours the next.
	'no free slot' => sub {
		sql('ALTER SYSTEM SET max_worker_processes = ' . one_of(1, 2));
		restart('fast');
		wait_for($node, 'postgres', 'SELECT DISTINCT status FROM windowing.streams', 'no worker');
		let_rows_come();
		sql('ALTER SYSTEM RESET max_worker_processes');
		restart('fast');
	},

	# Newer rows are read on both sides of the restart, and must not make the prepared ones late.
	'a prepared transaction across a restart' => sub {
		my $overtake = sub {
			let_rows_come();
			wait_for($node, 'postgres',
					'SELECT min(rows_read) >= '
				  . sql('SELECT count(*) FROM events')
				  . " FROM windowing.streams WHERE source = 'events'::regclass");
		};

		sql(
			q{BEGIN; INSERT INTO events (k, v) SELECT i % 5, i FROM generate_series(1, 19) i;
			PREPARE TRANSACTION 'slow'}
		);
		$overtake->();
		restart(one_of(qw(fast immediate)));
		$overtake->();
		sql(one_of(qw(COMMIT COMMIT ROLLBACK)) . " PREPARED 'slow'");
	},
);

srand $seed;
create_workload($node);
start_writers($node, $seed);
wait_for($node, 'postgres', caught_up_sql(100));

my @deck;
for my $number (1 .. $ENV{FAULTS} // scalar keys %faults)
{
	@deck = shuffle sort keys %faults if !@deck;
	my $fault = shift @deck;

	note "fault $number of seed $seed: $fault";
	$faults{$fault}->();
	sql('DELETE FROM mishaps');
	wait_for($node, 'postgres', caught_up_sql(newest_time()));
}

stop_writers($node);
check_results($node);

my $harmless = qr/out of order|canceling statement due to user request|autovacuum|by signal 9/;
is_deeply(
	[
		grep { /ERROR|WARNING|PANIC|TRAP|by signal/ && !/$harmless/ } split /\n/,
		log_since($node, 0)
	],
	[],
	'nothing else went wrong, for a writer or a pass'
);

$node->stop;
done_testing();
