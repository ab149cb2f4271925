# What the tests of drivers share: two routes to a server, the code of docs/clients.md, and the
# calls that every driver makes.
package ClientTest;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use IPC::Run ();
use JSON::PP qw(encode_json);
use Pages qw(blocks_of);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(usleep);
use WindowingTest qw(start_node create_database);

our @EXPORT_OK = qw(needs_python example on_each_route output_of add_sales check_calls);

my $PAGE = 'docs/clients.md';
my $folder = PostgreSQL::Test::Utils::tempdir_short;
my $pooler;

# The end of the test must not leave it running.
END
{
	local $? = $?;
	$pooler->kill_kill if defined $pooler;
}

sub write_file
{
	my ($name, $text) = @_;

	append_to_file("$folder/$name", $text) if !-e "$folder/$name";
	return "$folder/$name";
}

# needs_python(module...) returns a Python that has them, or skips the whole test. The one on PATH
# may not be the one that the system's packages are for.
sub needs_python
{
	my @modules = @_;
	my $imports = 'import ' . join ', ', @modules;

	for my $python ('/usr/bin/python3', 'python3')
	{
		return $python if system("$python -c '$imports' 2>/dev/null") == 0;
	}
	return plan skip_all => "Python lacks one of: @modules";
}

# example(name) writes out the page's block of that name, and returns its path.
sub example
{
	my ($name) = @_;
	my ($block) = grep { $_->{mark} eq "file $name" } blocks_of($PAGE);

	return write_file($name, $block->{text});
}

# It resets a server's session after every transaction, so whatever relied on one fails at once.
sub start_pooler
{
	my ($node, $program) = @_;
	my ($host, $port, $user) = ($node->host, $node->port, $ENV{PGUSER});
	my $settings = write_file('pgbouncer.ini', <<"INI");
[databases]
pooled = host=$host port=$port user=$user
[pgbouncer]
unix_socket_dir = $folder
listen_port = $port
auth_type = any
pool_mode = transaction
server_reset_query = DISCARD ALL
server_reset_query_always = 1
INI

	$pooler = IPC::Run::start([ $program, $settings ], '<', '/dev/null');
	for (1 .. 20 * $PostgreSQL::Test::Utils::timeout_default)
	{
		return if -S "$folder/.s.PGSQL.$port";
		usleep(50_000);
	}
	die "pgbouncer did not start\n";
}

# on_each_route(code) calls code(node, database) for a direct connection, and for one through
# PgBouncer. The environment leads there, and the database has the page's tables.
sub on_each_route
{
	my ($code) = @_;
	my $node = start_node('clients', preload => 1);
	my ($program) = grep { -x } map { "$_/pgbouncer" } split(/:/, $ENV{PATH}), '/usr/sbin';
	my $tables = join '', map { $_->{text} } grep { $_->{language} eq 'sql' } blocks_of($PAGE);

	local $ENV{PGUSER} = $node->safe_psql('postgres', 'SELECT current_user');
	local $ENV{PGPORT} = $node->port;
	local $ENV{PYTHONPATH} = $folder;
	for my $route ('direct', 'pooled')
	{
		subtest $route => sub {
			plan skip_all => 'pgbouncer is not installed' if $route eq 'pooled' && !$program;
			create_database($node, $route);
			$node->safe_psql($route, $tables);
			start_pooler($node, $program) if $route eq 'pooled';

			local $ENV{PGHOST} = $route eq 'pooled' ? $folder : $node->host;
			local $ENV{PGDATABASE} = $route;
			$code->($node, $route);
		};
	}
	$node->stop;
	return;
}

# output_of(command, input) returns what a program prints, and dies if it fails.
sub output_of
{
	my ($command, $input) = @_;
	my ($stdout, $stderr);

	IPC::Run::run($command, \($input // ''), \$stdout, \$stderr)
	  or die "@$command failed: $stdout$stderr\n";
	return $stdout;
}

# add_sales(node, database) makes the page's stream, with orders at 9, 10 and 11 o'clock. Its last
# window stays open.
sub add_sales
{
	my ($node, $database) = @_;

	$node->safe_psql($database, <<'SQL');
CREATE SCHEMA reports;
INSERT INTO orders VALUES (1, '2024-05-06 09:30', 'a', 100), (2, '2024-05-06 10:10', 'a', 200),
    (3, '2024-05-06 10:20', 'a', 300), (4, '2024-05-06 11:30', 'b', 400);
SELECT windowing.create_stream('reports.sales', $$
    SELECT tumble(ts, '1 hour') AS during, shop, sum(cents) AS cents FROM orders GROUP BY during, shop
$$, ledger => true, idle_timeout => NULL);
SQL
	return;
}

sub at { my ($hour) = @_; return sprintf '2024-05-06T%02d:00:00+00:00', $hour; }

# Each call is [what it prints, SQL, parameter...]. "when" makes the parameter for an hour, and
# "cast" follows each such parameter in the SQL.
sub calls
{
	my ($name, $when, $cast) = @_;
	my $query = q{SELECT tumble(ts, '1 hour') AS during, sum(cents) FROM orders GROUP BY during};
	my $day = '[' . at(8) . ',' . at(12) . ')';
	my $insert = "INSERT INTO orders VALUES (\$1, \$2::text::timestamptz, 'a', \$3)";

	return (
		[ '', 'TRUNCATE orders' ],
		(map { [ '', $insert, $_, at($_), $_ * 10 ] } 8 .. 11),
		[
			$name,
			"SELECT windowing.create_stream(\$1, \$2, on_late => \$3, since => \$4$cast, every => NULL)::text",
			$name,
			$query,
			'drop',
			$when->(9)
		],
		[ '3|0|3', "SELECT * FROM windowing.advance(\$1, \$2$cast)", $name, $when->(12) ],
		[ '', $insert, 1, at(10), 5 ],
		[ '1|1|0', 'SELECT * FROM windowing.advance($1, $2)', $name, undef ],
		[
			'1', "SELECT count(*) FROM windowing.verify(\$1, \$2$cast, \$3$cast)",
			$name, $when->(10), $when->(11)
		],
		[
			'0', "SELECT count(*) FROM windowing.verify(\$1, until => \$2$cast)", $name, $when->(10)
		],
		[
			'1', "SELECT windows_changed FROM windowing.repair(\$1, \$2$cast, \$3$cast)",
			$name, $when->(10), $when->(11)
		],
		[
			'105',
			"SELECT sum FROM ${name}_live WHERE during && tstzrange(\$1, \$2)",
			map { { time => at($_) } } 10, 11
		],
		[ '1', "SELECT count(*) FROM windowing.reset(\$1, \$2$cast)", $name, $when->(11) ],
		[
			'4', "SELECT count(*) FROM tumble_series(\$1$cast, \$2$cast, \$3)",
			$when->(8), $when->(12), ref $when->(8) ? { seconds => 3600 } : '1 hour'
		],
		[
			"${name}_high",
			"SELECT windowing.record(\$1, \$2, \$3, \$4, \$5, since => \$6$cast, every => NULL)::text",
			"${name}_high",
			'orders',
			'ts',
			['shop'],
			'cents = 90',
			$when->(8)
		],
		[ '5', 'SELECT rows_read FROM windowing.advance($1)', "${name}_high" ],
		[
			'0.75|1', 'SELECT availability, incidents FROM windowing.availability($1, $2)',
			"${name}_high", $day
		],
		[ '.#..', "SELECT bar FROM windowing.timeline(\$1, \$2, \$3)", "${name}_high", $day, 4 ],
		[ '22007', 'SELECT * FROM windowing.advance($1, $2)', $name, 'soon' ],
		[ '', 'BEGIN' ],
		[ '', q{SET LOCAL windowing.deletes = 'purge'} ],
		[ '', 'DELETE FROM orders WHERE id = $1', 10 ],
		[ '', 'COMMIT' ],
		[ '0', 'SELECT rows_read FROM windowing.advance($1)', "${name}_high" ],
		[
			'1', 'SELECT rows_purged FROM windowing.streams WHERE stream = $1::text::regclass',
			"${name}_high_spans"
		],
		map { [ '1', 'SELECT count(*) FROM windowing.drop_stream($1)', $_ ] } $name,
		"${name}_high"
	);
}

# check_calls(command, cast) has a program of test/clients make the calls, with times as strings
# and then as the language's own. "cast" is what the driver needs after one of those.
sub check_calls
{
	my ($command, $cast) = @_;
	my %calls = (
		strings => [ calls('strings', \&at, '') ],
		objects => [ calls('objects', sub { { time => at(@_) } }, $cast) ]
	);

	for my $kind (sort keys %calls)
	{
		my @calls = @{ $calls{$kind} };
		my @lines = split /\n/,
		  output_of($command, encode_json([ map { [ @$_[ 1 .. $#$_ ] ] } @calls ]));

		is(shift @lines, $_->[0], "$kind: $_->[1]") for @calls;
	}
	return;
}

1;
