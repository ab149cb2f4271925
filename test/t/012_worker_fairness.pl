#!/usr/bin/perl
#
# A failing, blocked or slow stream holds up no other, and databases take turns.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node create_database eventually wait_for);
use WorkerTest
  qw(add_stream feed_sql caught_up_sql flows workers_sql held_workers_sql trigger_sql gate_sql long_pass_sql begin_long_pass end_long_pass await_sql round_trips_sql log_since);

my $node = start_node('main', preload => 1, conf => 'windowing.max_workers = 1');

sub sql
{
	my ($statements) = @_;

	return $node->safe_psql('postgres', $statements);
}

sub state_sql
{
	my ($name) = @_;

	return "SELECT status, last_error FROM windowing.streams WHERE stream = '$name'::regclass";
}

sub set_max_workers
{
	my ($count) = @_;

	sql("ALTER SYSTEM SET windowing.max_workers = $count");
	$node->reload;
	return;
}

add_stream($node, 'postgres', 'healthy', '0');
add_stream($node, 'postgres', 'troubled', '10 ms');

# Failures. A sequence counts the attempts, since a rollback does not undo it.
my $attempts = 'SELECT last_value FROM attempts';
sql(    'CREATE SEQUENCE attempts;'
	  . trigger_sql('troubled', "PERFORM nextval('public.attempts'); RAISE 'out of order';")
	  . feed_sql('troubled'));
eventually($node, 'postgres', state_sql('troubled'), 'failing|out of order', 'a failure shows');
like(
	log_since($node, 0),
	qr/ERROR:  out of order\n.*CONTEXT:.*pass of stream public.troubled/s,
	'and is logged with the name of the stream'
);
eventually($node, 'postgres', "SELECT ($attempts) > 1", 't', 'the pass is retried');
sql(round_trips_sql('healthy'));
cmp_ok(sql($attempts), '<', 10, 'with back-off, while another stream runs many passes');

# Without the reset, the back-offs would add up to more than the deadline.
my $seen = sql($attempts);
sql(
	join '',
	map {
		"SELECT windowing.pause('troubled'), windowing.resume('troubled');"
		  . await_sql("SELECT ($attempts) >= $seen + $_")
	} 1 .. 10
);
cmp_ok(sql($attempts), '>=', $seen + 10, 'a change of definition ends the back-off');

sql(trigger_sql('troubled', ''));
eventually($node, 'postgres', state_sql('troubled'), 'running|', 'a good pass clears the failure');
is(sql(caught_up_sql('troubled')), 't', 'and loses nothing');

begin_long_pass($node, 'postgres', 'troubled');
my $worker = sql(workers_sql('pid'));
sql("SELECT pg_cancel_backend($worker)");
eventually(
	$node, 'postgres', state_sql('troubled'),
	'failing|canceling statement due to user request',
	'a cancelled pass is a failure like any other'
);
end_long_pass($node, 'postgres', 'troubled');
eventually($node, 'postgres', caught_up_sql('troubled'), 't', 'and is retried');
is(sql(workers_sql('pid')), $worker, 'by the same worker');

# Locks.
my $offset = -s $node->logfile;
my $locker = $node->background_psql('postgres');
$locker->query_safe('BEGIN; LOCK troubled');
sql(feed_sql('troubled'));
wait_for($node, 'postgres', workers_sql('count(*) = 1', "wait_event_type = 'Lock'"));
flows($node, 'postgres', 'healthy', 'a locked table holds up no other stream');
$locker->query_safe('COMMIT');
eventually($node, 'postgres', caught_up_sql('troubled'), 't', 'and its own goes on afterwards');

$locker->query_safe("BEGIN; SELECT windowing.advance('troubled')");
sql(feed_sql('troubled'));
flows($node, 'postgres', 'healthy', 'nor does an open transaction that has run a pass');
$locker->query_safe('COMMIT');
$locker->quit;
eventually($node, 'postgres', caught_up_sql('troubled'), 't', 'and that stream goes on too');
unlike(log_since($node, $offset), qr/ERROR/, 'waiting for a lock is not logged');

# Long passes.
set_max_workers(2);
begin_long_pass($node, 'postgres', 'troubled');
flows($node, 'postgres', 'healthy', 'a second worker steps in during a long pass');
create_database($node, 'first');
add_stream($node, 'first', 's', '0');
flows($node, 'first', 's', 'and makes room for another database');
flows($node, 'postgres', 'healthy', 'which gives it back');
is(sql(workers_sql('count(*) <= 2')), 't', 'within windowing.max_workers');
end_long_pass($node, 'postgres', 'troubled');
wait_for($node, 'postgres', caught_up_sql('troubled'));

set_max_workers(3);
add_stream($node, 'postgres', 'third', '0');
begin_long_pass($node, 'postgres', $_) for qw(troubled healthy);
sql(long_pass_sql('third'));
$node->safe_psql('first', round_trips_sql('s'));
is(sql(workers_sql('count(*)', "datname = 'postgres'")),
	2, "one database's long passes leave a worker for the others");
end_long_pass($node, 'postgres', $_) for qw(troubled healthy third);
eventually($node, 'postgres', workers_sql('count(*)', "datname = 'postgres'"),
	1, 'extra workers leave when they are not needed');

# As many large backfills as there are workers, which last until the gate goes.
set_max_workers(4);
sql(
	q{
	CREATE UNLOGGED TABLE large WITH (fillfactor = 10) AS
		SELECT ts, repeat('x', 500) FROM generate_series(1, 5000) ts;
	CREATE TABLE large_gate AS SELECT;
	CREATE FUNCTION held(ts integer) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
	BEGIN
		IF ts = 1 THEN PERFORM wait_at_gate(); END IF;
		RETURN true;
	END $$;
	CREATE FUNCTION wait_at_gate() RETURNS void LANGUAGE plpgsql AS $$
	BEGIN } . gate_sql('TABLE large_gate') . q{ END $$;
	SELECT windowing.create_stream('large_' || i,
		'SELECT tumble(ts, 10), count(*) FROM large WHERE held(ts) GROUP BY 1')
	FROM generate_series(1, 4) i}
);
my $backfills = held_workers_sql('count(*)');
wait_for($node, 'postgres', "SELECT ($backfills) >= 2");
add_stream($node, 'postgres', 'newcomer', '0');
flows($node, 'postgres', $_, "large backfills leave a worker for $_") for qw(healthy newcomer);
cmp_ok(sql($backfills), '<=', 2, 'as only two run at once');
sql('DELETE FROM large_gate');
eventually($node, 'postgres', 'SELECT count(*) FROM windowing.streams WHERE rows_read = 5000',
	4, 'and the others get their turn');
sql(q{SELECT windowing.drop_stream('large_' || i) FROM generate_series(1, 4) i});

# Turns. In "first", two streams are always due.
set_max_workers(1);
eventually($node, 'postgres', workers_sql('count(*) <= 1'), 't', 'a lower limit applies on reload');
add_stream($node, 'first', $_, '1 microsecond') for qw(eager keen);
create_database($node, 'second');
add_stream($node, 'second', 's', '0');
add_stream($node, 'second', 'yearly', '1 year');
wait_for($node, 'second',
	"SELECT rows_read = 1 FROM windowing.streams WHERE stream = 'yearly'::regclass");
$node->safe_psql('second', feed_sql('yearly'));

for my $round (1, 2)
{
	flows($node, @$_, "$_->[1] in $_->[0] gets its turn ($round)")
	  for ([qw(first s)], [qw(first keen)], [qw(second s)], [qw(postgres healthy)]);
	is(sql(workers_sql('count(*) <= 1')), 't', "with one worker ($round)");
}
is($node->safe_psql('second', 'SELECT count(*) FROM yearly'), 0, 'a period outlasts a turn');
$node->safe_psql('first', "SELECT windowing.pause('eager'), windowing.pause('keen')");

# The server's own limit. The launcher of logical replication takes a slot too.
$node->append_conf('postgresql.conf', 'max_worker_processes = 2');
set_max_workers(4);
$node->restart;
$offset = -s $node->logfile;
eventually($node, 'postgres', state_sql('healthy'), 'no worker|', 'the view shows a lack of slots');
unlike(log_since($node, $offset), qr/ERROR|WARNING|worker/, 'and the log stays quiet');

$node->append_conf('postgresql.conf', 'max_worker_processes = 3');
$node->restart;
flows($node, $_, 's', "$_ gets a turn in the server's only free slot") for qw(first second);

$node->append_conf('postgresql.conf', "max_worker_processes = 1\nshared_preload_libraries = ''");
$node->restart;
my (undef, $stdout, $stderr) = $node->psql('postgres', feed_sql('healthy') . state_sql('healthy'));
is($stdout, 'no worker|', 'the view shows that even the launcher has no slot');
is($stderr, '', 'and a writer hears nothing of it');

done_testing();
