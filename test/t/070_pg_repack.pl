#!/usr/bin/perl
# pg_repack loses nothing that a stream writes meanwhile, and a stream counts no row that it copies.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node needs_extension wait_for difference);

my $node = start_node('repack');
my $query = 'SELECT tumble(ts, 10) AS during, k, count(*) AS n FROM events GROUP BY 1, 2';
my @repack = ('pg_repack', '-h', $node->host, '-p', $node->port, '-d', 'postgres');
my $next = 0;

sub sql
{
	my ($statements) = @_;

	return $node->safe_psql('postgres', $statements);
}

# Twenty rows and a late one, and a pass.
sub write_rows
{
	sql(
		qq{INSERT INTO events (ts, k) SELECT i, i % 2 FROM generate_series($next, $next + 19) i;
		SELECT windowing.advance('counts');
		INSERT INTO events (ts, k) VALUES (-1, 0);
		SELECT windowing.advance('counts')}
	);
	$next += 20;
	return;
}

needs_extension($node, 'pg_repack');
sql(
	qq{CREATE EXTENSION pg_repack;
	CREATE TABLE events (id serial PRIMARY KEY, ts bigint, k integer);
	SELECT windowing.create_stream('counts', '$query', every => NULL, changelog => true,
		watermark_by => '{k}', on_late => 'side_output')}
);
write_rows();

my (undef, $plan) = run_command([ @repack, '--dry-run' ]);
is(
	join(' ', sort $plan =~ /repacking table "(.*)"/g),
	'public.counts_changes public.counts_late public.events',
	'it takes only tables that are written with triggers firing'
);

for my $table (qw(events counts_changes counts_late))
{
	my $output = '';

	# Between its copy and its swap, it waits for the transactions that were open.
	my $reader = IPC::Run::start(
		[
			'psql', '-X', '-d', $node->connstr('postgres') . ' application_name=reader',
			'-c', 'SELECT pg_sleep(3600)'
		],
		'<',
		'/dev/null',
		'&>',
		'/dev/null'
	);
	wait_for($node, 'postgres',
		"SELECT count(*) = 1 FROM pg_stat_activity WHERE application_name = 'reader' AND state = 'active'"
	);
	my $run = IPC::Run::start([ @repack, '--no-kill-backend', '-t', $table ],
		'<', '/dev/null', '&>', \$output);

	wait_for($node, 'postgres',
		"SELECT to_regclass('repack.table_' || '$table'::regclass::oid) IS NOT NULL");
	write_rows();
	sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'reader'");
	$reader->finish;
	ok($run->finish, "$table is repacked");
	unlike($output, qr/WARNING|ERROR/, 'without a complaint');
	write_rows();
}

$node->command_ok([ @repack, '--only-indexes', '-t', $_ ], "so are the indexes of $_")
  for 'counts', 'windowing.stream_progress';
write_rows();

sql(q{SELECT windowing.advance('counts', 'infinity')});
is(sql('SELECT ' . difference('TABLE counts', $query =~ s/GROUP/WHERE ts >= 0 GROUP/r)),
	0, 'the results are right');
is(sql('SELECT ' . difference('TABLE counts', 'SELECT during, k, n FROM counts_changes')),
	0, 'the changelog is whole');
is(sql('SELECT rows_read, rows_late, (SELECT count(*) FROM counts_late) FROM windowing.streams'),
	'168|8|8', 'each row was read once, and each late one is listed');

$node->stop;
done_testing();
