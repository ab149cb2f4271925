# What the TAP tests share: a server with the extension, and waiting for an outcome.
#
# Tests wait for what they expect to see, never for a length of time.
package WindowingTest;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(time usleep);

our @EXPORT_OK = qw(start_node needs_extension create_database eventually wait_for difference);

my $LIBRARIES = join ',', $ENV{OTHER_LIBRARIES} // (), 'windowing';

# start_node(name, option => value, ...) returns a running server that has the extension in the
# database "postgres".
#
#   preload       put the library in shared_preload_libraries
#   conf          more lines for postgresql.conf
#   install_path  another PostgreSQL than the one on PATH
#
# Other options, such as allows_streaming, go to PostgreSQL::Test::Cluster's init.
sub start_node
{
	my ($name, %options) = @_;
	my $preload = delete $options{preload};
	my $conf = delete $options{conf};
	my $node = PostgreSQL::Test::Cluster->new($name, install_path => delete $options{install_path});

	$node->init(%options);

	# Polling would fill the log with statements.
	$node->append_conf('postgresql.conf', "log_statement = none\ntimezone = 'UTC'");
	$node->append_conf('postgresql.conf', "shared_preload_libraries = '$LIBRARIES'") if $preload;
	$node->append_conf('postgresql.conf', $conf) if defined $conf;
	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION windowing');
	return $node;
}

# needs_extension(node, name) skips the whole test if that other extension is not installed.
sub needs_extension
{
	my ($node, $name) = @_;

	return
	  if $node->safe_psql('postgres',
		"SELECT count(*) FROM pg_available_extensions WHERE name = '$name'");
	return plan skip_all => "$name is not installed";
}

# create_database(node, name) makes another database that has the extension.
sub create_database
{
	my ($node, $name) = @_;

	$node->safe_psql('postgres', qq{CREATE DATABASE "$name"});
	$node->safe_psql($name, 'CREATE EXTENSION windowing');
	return;
}

# Repeats a query until it gives the expected answer or time is up, and returns its last answer or
# error. An error is not final, since the server may be restarting.
sub poll
{
	my ($node, $database, $query, $expected) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;
	my $answer;

	while (1)
	{
		my ($status, $stdout, $stderr) = $node->psql($database, $query);

		$answer = $status == 0 ? $stdout : $stderr;
		last if $answer eq $expected || time > $deadline;
		usleep(50_000);
	}
	return $answer;
}

# eventually(node, database, query, expected, test name) is one test: the query comes to give the
# expected answer, as "psql -At" prints it.
sub eventually
{
	my ($node, $database, $query, $expected, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(poll($node, $database, $query, $expected), $expected, $name);
}

# wait_for(node, database, query, expected) is the same for a step that only prepares a test: it
# dies if the answer does not come. The expected answer defaults to "t".
sub wait_for
{
	my ($node, $database, $query, $expected) = @_;

	$expected //= 't';
	my $answer = poll($node, $database, $query, $expected);

	die "timed out waiting for \"$expected\" from: $query\nlast answer: $answer\n"
	  if $answer ne $expected;
	return;
}

# SQL for the number of rows that only one of two queries gives.
sub difference
{
	my ($one, $other) = @_;

	return "(SELECT count(*) FROM (($one EXCEPT ALL $other) UNION ALL ($other EXCEPT ALL $one)) d)";
}

1;
