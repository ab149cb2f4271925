#!/usr/bin/perl
# Faults, DDL, maintenance, repairs and new queries strike while writers insert, update and
# delete. No writer gets an error. The streams recover unaided, and in the end have counted every
# committed row once.
#
#   FAULTS=n  how many (default: one of each kind)
#   SEED=n    decides their order, their targets and the rows, though not the timing

use strict;
use warnings FATAL => 'all';

use FaultTest qw(create_workload stream_names exact_stream_names backfill_sql new_query_sql
  start_writers stop_writers caught_up_sql check_results);
use List::Util qw(shuffle);
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node wait_for);
use WorkerTest qw(workers_sql held_workers_sql log_since);

my $seed = $ENV{SEED} // 1;
my $node = start_node(
	'faults',
	preload => 1,
	conf => "restart_after_crash = on\nmax_prepared_transactions = 10\n"
	  . "windowing.max_step_time = '50 ms'"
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

# For DDL that locks the source and then its partitions. The server itself has a partition's writer
# take the two in the other order, so this gives way before either finds a deadlock.
sub patiently
{
	my ($statement) = @_;

	wait_for(
		$node, 'postgres', qq{
		SET lock_timeout = '200 ms';
		$statement;
		SELECT true}
	);
	return;
}

# Runs a command on each table of the source and of one stream, and on the catalog's.
sub on_each_table
{
	my ($command) = @_;
	my $name = one_of(@targets);

	sql(
		qq{SELECT '$command ' || t FROM windowing.stream_catalog, unnest(ARRAY['events_0', 'events_1',
			'windowing.stream_catalog', 'windowing.stream_progress', result, inbox, state, watermarks,
			late, changes]::regclass[]) t
		WHERE result = '$name'::regclass AND t IS NOT NULL \\gexec}
	);
	return;
}

my %faults = (
	'VACUUM' => sub { on_each_table('VACUUM (ANALYZE, FREEZE)') },
	'VACUUM FULL' => sub { on_each_table('VACUUM FULL') },
	'REINDEX' => sub { on_each_table('REINDEX TABLE') },
	'REINDEX CONCURRENTLY' => sub { on_each_table('REINDEX TABLE CONCURRENTLY') },
	'CLUSTER' => sub { sql("CLUSTER events_$_ USING events_${_}_pkey") for 0, 1 },
	'index builds' => sub {
		sql('CREATE INDEX by_key ON events (k)');
		sql('CREATE INDEX CONCURRENTLY by_value ON events_1 (v); DROP INDEX CONCURRENTLY by_value');
		patiently('DROP INDEX by_key');
	},
	'partitions that come and go' => sub {
		sql(
			q{CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2);
			ALTER TABLE events DETACH PARTITION events_2 CONCURRENTLY;
			ALTER TABLE events ATTACH PARTITION events_2 FOR VALUES IN (2);
			ALTER TABLE events DETACH PARTITION events_2;
			ALTER TABLE events ATTACH PARTITION events_2 FOR VALUES IN (2);
			DROP TABLE events_2}
		);
	},
	'columns that come and go' => sub {
		patiently("ALTER TABLE events $_")
		  for 'ADD note text', 'RENAME note TO remark', 'ALTER remark TYPE integer USING 0',
		  'DROP remark';
	},
	'a renamed stream' => sub {
		my $name = one_of(exact_stream_names());

		sql("ALTER TABLE $name RENAME TO renamed; ALTER TABLE renamed RENAME TO $name");
	},
	'a stream that comes and goes' => sub {
		sql(
			q{SELECT windowing.create_stream('brief', 'SELECT session(ts, 3) FROM events GROUP BY 1')}
		);
		let_rows_come();
		sql(q{SELECT windowing.drop_stream('brief')});
	},
	'repairs' => sub {
		my $since = int rand newest_time();

		sql("SELECT windowing.repair('$_', $since, $since + 500)") for exact_stream_names();
		sql(    "SELECT windowing.repair('"
			  . one_of(exact_stream_names(), 'outages', 'cascaded')
			  . "')");
	},
	'new queries' => sub { sql(new_query_sql($_)) for exact_stream_names() },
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

my @trouble = grep { /ERROR|WARNING|PANIC|TRAP|by signal/ } split /\n/, log_since($node, 0);
my $provoked = qr/out of order|due to user request|021_faults.* due to lock timeout|by signal 9/;

is(join("\n", grep { /\] writer ERROR/ } @trouble), '', 'no writer had an error');
is(join("\n", grep { !/$provoked|autovacuum/ } @trouble), '', 'nothing else went wrong');

$node->stop;
done_testing();
