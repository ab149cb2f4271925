#!/usr/bin/perl
#
# The worker gets out of the way of commands on its database, and ignores sessions' defaults.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node create_database eventually wait_for);
use WorkerTest
  qw(add_stream feed_sql caught_up_sql flows workers_sql held_workers_sql begin_long_pass end_long_pass log_since);

# A database's owner may not terminate an autovacuum worker, as WITH (FORCE) would have to.
my $node = start_node('main', conf => "allow_in_place_tablespaces = on\nautovacuum = off");

# These commands fail if a connection stays for five seconds.
sub succeeds
{
	my ($command, $when) = @_;
	my ($status, undef, $stderr) = $node->psql('postgres', $command);

	return is($status, 0, "$command, $when") || diag($stderr);
}

sub workers_in
{
	my ($database) = @_;

	return workers_sql('count(*)', "datname = '$database'");
}

$node->safe_psql('postgres', "CREATE TABLESPACE elsewhere LOCATION ''; CREATE ROLE keeper");
create_database($node, 'a');
add_stream($node, 'a', 's', '50 ms');
flows($node, 'a', 's', 'the stream runs');

succeeds('CREATE DATABASE b TEMPLATE a', 'between passes');
flows($node, $_, 's', "the stream runs in $_ afterwards") for qw(a b);
succeeds('ALTER DATABASE b RENAME TO c', 'between passes');
flows($node, 'c', 's', 'the stream runs under the new name');
succeeds('DROP DATABASE c', 'between passes');

my $in_long_pass = held_workers_sql('count(*) = 1', "datname = '%s'");
begin_long_pass($node, 'a', 's');
succeeds('CREATE DATABASE b TEMPLATE a OWNER keeper', 'in a long pass');
wait_for($node, 'postgres', sprintf($in_long_pass, 'b'));
succeeds('ALTER DATABASE b RENAME TO c', 'in a long pass');
wait_for($node, 'postgres', sprintf($in_long_pass, 'c'));
succeeds('ALTER DATABASE c SET TABLESPACE elsewhere', 'in a long pass');
wait_for($node, 'postgres', sprintf($in_long_pass, 'c'));
succeeds('SET ROLE keeper; DROP DATABASE c WITH (FORCE)', 'in a long pass');

# That waited for every process to answer a signal barrier, as will this.
succeeds('CREATE DATABASE b TEMPLATE a', 'again');
wait_for($node, 'postgres', sprintf($in_long_pass, 'b'));
succeeds('DROP DATABASE b', 'in a long pass');
end_long_pass($node, 'a', 's');
eventually($node, 'a', caught_up_sql('s'), 't', 'the interrupted pass is run again');

$node->safe_psql('postgres', 'ALTER DATABASE a IS_TEMPLATE true');
eventually($node, 'postgres', workers_in('a'), 0, 'the worker leaves a template');
is($node->safe_psql('a', feed_sql('s') . 'SELECT status FROM windowing.streams'),
	'no worker', 'and the view says so');
$node->safe_psql('postgres', 'ALTER DATABASE a IS_TEMPLATE false');
eventually($node, 'a', caught_up_sql('s'), 't', 'it returns when that is undone');

$node->safe_psql('postgres', 'ALTER DATABASE a ALLOW_CONNECTIONS false');
eventually($node, 'postgres', workers_in('a'), 0,
	'it leaves a database that allows no connections');

# Defaults for sessions, which the next worker will meet and our own sessions override.
my %defaults = (
	statement_timeout => '1ms',
	idle_session_timeout => '1ms',
	idle_in_transaction_session_timeout => '1ms',
	default_transaction_isolation => 'serializable',
	default_transaction_read_only => 'on',
	default_transaction_deferrable => 'on',
	exit_on_error => 'on',
	role => 'keeper',
	search_path => 'nowhere'
);
$node->safe_psql('postgres', "ALTER DATABASE a SET $_ = '$defaults{$_}'") for keys %defaults;
$node->safe_psql('postgres', 'ALTER DATABASE a ALLOW_CONNECTIONS true');
{
	local $ENV{PGOPTIONS} = join ' ', map { "-c $_" } qw(
	  statement_timeout=0 idle_session_timeout=0 idle_in_transaction_session_timeout=0
	  default_transaction_read_only=off role=none search_path=public);

	begin_long_pass($node, 'a', 's');
	end_long_pass($node, 'a', 's');
	eventually($node, 'a', caught_up_sql('s'), 't', "a database's defaults do not break a pass");
}

unlike(log_since($node, 0), qr/ERROR|WARNING/, 'nothing went wrong on the way');

done_testing();
