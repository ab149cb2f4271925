#!/usr/bin/perl
#
# The worker starts by itself, with or without shared_preload_libraries, and comes back.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node create_database eventually wait_for);
use WorkerTest
  qw(add_stream feed_sql caught_up_sql flows workers_sql held_workers_sql begin_long_pass end_long_pass log_since);

my $processes = "SELECT count(*) FROM pg_stat_activity WHERE backend_type LIKE 'windowing %'";
my $launcher = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'windowing launcher'";

# Leaves a closed window that no pass has read, and the worker free to read it after a restart.
sub leave_work
{
	my ($node, $database) = @_;

	$node->safe_psql('postgres', "LOAD 'windowing'; ALTER SYSTEM SET windowing.max_workers = 0");
	$node->reload;
	wait_for($node, $database, "SELECT status FROM windowing.streams", 'no worker');
	wait_for($node, 'postgres', workers_sql('count(*) = 0'));
	$node->safe_psql($database, feed_sql('s'));
	$node->safe_psql('postgres', "LOAD 'windowing'; ALTER SYSTEM RESET windowing.max_workers");
	return;
}

# Not preloaded.
my $node = start_node('primary', allows_streaming => 1, conf => 'restart_after_crash = on');
is($node->safe_psql('postgres', $processes), 0, 'nothing runs before there is a stream');

create_database($node, 'other');
add_stream($node, $_, 's', '50 ms') for qw(postgres other);
flows($node, $_, 's', "a stream runs in $_ with no setting") for qw(postgres other);

leave_work($node, 'other');
$node->restart;
is($node->safe_psql('postgres', $processes), 0, 'nothing runs after a restart');
flows($node, 'postgres', 's', 'the first write starts the worker');
eventually($node, 'other', caught_up_sql('s'), 't', 'in other databases too');

leave_work($node, 'other');
$node->restart;
$node->safe_psql('other', 'SELECT status FROM windowing.streams');
eventually($node, 'other', caught_up_sql('s'), 't', 'so does a look at the streams');

begin_long_pass($node, 'other', 's');
my $held = held_workers_sql('pid, xact_start');
my $pass = $node->safe_psql('postgres', $held);
my ($worker) = $pass =~ /^(\d+)\|/ or die "no pass is held\n";
my $first_launcher = $node->safe_psql('postgres', $launcher);
$node->safe_psql('postgres', "SELECT pg_terminate_backend($first_launcher)");
eventually($node, 'postgres', "SELECT ($launcher) <> $first_launcher",
	't', 'the launcher comes back after SIGTERM');
is($node->safe_psql('postgres', $held), $pass, 'and the pass in progress goes on');

$node->safe_psql('postgres', "SELECT pg_terminate_backend($worker, 180000)");
end_long_pass($node, 'other', 's');
eventually($node, 'other', caught_up_sql('s'), 't', 'a worker comes back after SIGTERM in a pass');

# Not those of "other", where a spare one may be about to leave by itself.
is(
	$node->safe_psql(
		'postgres',
		workers_sql('bool_or(pg_terminate_backend(pid, 180000))', "datname = 'postgres'")
	),
	't',
	'an idle worker can be terminated'
);
flows($node, 'postgres', 's', 'and after SIGTERM between passes');

# Preloaded.
leave_work($node, 'other');
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'windowing'");
$node->restart;
eventually($node, 'other', caught_up_sql('s'), 't', 'preloaded, streams resume at server start');

leave_work($node, 'other');
my $offset = -s $node->logfile;
system_or_bail('pg_ctl', 'kill', 'KILL', $node->safe_psql('postgres', $launcher));
$node->wait_for_log(qr/ready to accept connections/, $offset);
$node->reload;
eventually($node, 'other', caught_up_sql('s'), 't', 'and after a crash');

leave_work($node, 'other');
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
system_or_bail('pg_dump', '--format=custom', "--file=$dump", $node->connstr('other'));
$node->safe_psql('postgres', 'CREATE DATABASE clone TEMPLATE other');
$node->safe_psql('postgres', 'CREATE DATABASE restored');
$node->backup('backup');
$node->reload;
eventually($node, 'clone', caught_up_sql('s'), 't', 'a cloned database resumes unasked');

# Once a later database has had a worker, "restored" has been searched and found empty.
$node->safe_psql('postgres', 'CREATE DATABASE later TEMPLATE other');
flows($node, 'later', 's', 'a clone of a running database runs');
system_or_bail('pg_restore', '--jobs=2', '--dbname', $node->connstr('restored'), $dump);
eventually($node, 'restored', caught_up_sql('s'), 't', 'a restored database resumes unasked');
$node->stop;

my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
is($standby->safe_psql('other', 'SELECT status FROM windowing.streams'),
	'no worker', 'a standby says that it has no worker');
is($standby->safe_psql('postgres', $processes), 0, 'and has none');
$standby->promote;
eventually($standby, 'other', caught_up_sql('s'), 't', 'streams resume on promotion');
$standby->stop;

# The modes in which nothing may run in the background.
$node->command_like(
	[
		'sh', '-c',
		'echo "$1" | postgres --single -D "$0" other 2>&1', $node->data_dir,
		feed_sql('s') . " SELECT status FROM windowing.streams"
	],
	qr/status = "no worker"/,
	'single-user mode has no worker'
);

system_or_bail('pg_ctl', 'start', '-D', $node->data_dir, '-l', $node->logfile, '-o', '-b');
$node->_update_pid(1);
is($node->safe_psql('other', feed_sql('s') . "SELECT status FROM windowing.streams; $processes"),
	"no worker\n0", 'nor has the server that pg_upgrade starts');
$node->stop;

unlike(log_since($node, 0), qr/ERROR|WARNING/, 'nothing went wrong on the way');

done_testing();
