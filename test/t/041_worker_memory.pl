#!/usr/bin/perl
# A worker's memory stays level over passes that have rows.
#
# FULL_SCALE=1 takes 100,000 passes.

use strict;
use warnings FATAL => 'all';

use List::Util qw(min);
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node wait_for);
use WorkerTest qw(workers_sql log_since);

plan skip_all => 'it takes the /proc of Linux' if !-f '/proc/self/status';
plan skip_all => 'a memory checker holds on to freed memory' if $ENV{MEMORY_CHECKER};

my $passes = $ENV{FULL_SCALE} ? 100_000 : 1_000;
my $select = 'AS during, k, count(*), avg(v)';

# Between them, these have late rows, failing rows and windows, and all of a stream's tables.
my %streams = (
	tumbling => [ "tumble(ts, 10) $select, sum(1 / v) FROM ev GROUP BY 1, 2", 'changelog => true' ],
	hopping => [
		"hop(ts, 10, 40) $select, name FROM ev JOIN names USING (k) GROUP BY 1, 2, name",
		q{retain => '100 s'}
	],
	sessions => [ "session(ts, 5) $select FROM ev GROUP BY 1, 2", q{watermark_by => '{k}'} ],
	sliding => ["slidingwindow(ts, 30) $select, count(DISTINCT v) AS d FROM ev GROUP BY 1, 2"],
	counting => ["count_window(3) $select, 1 / min(v) AS r FROM ev GROUP BY 1, 2"],
	months => [ "cumulate(ts, 10, 50) $select FROM ev GROUP BY 1, 2", q{emit => 'on_update'} ],
);

# New statistics would go into the worker's caches. Only a long run has the margin for that.
my $autovacuum = $ENV{FULL_SCALE} ? 'on' : 'off';
my $node =
  start_node('main', preload => 1, conf => "windowing.max_workers = 1\nautovacuum = $autovacuum");

$node->safe_psql(
	'postgres', join ';', q{
	CREATE TABLE ev (ts bigint, k text, v numeric);
	CREATE TABLE names AS SELECT i::text AS k, 'name ' || i AS name FROM generate_series(0, 2) i;
	CREATE SEQUENCE rounds;
	SELECT windowing.record('high', 'ev', 'ts', '{k}', 'v > 2', every => '0')},
	(
		map {
			sprintf q{SELECT windowing.create_stream('%s', 'SELECT %s', %s)}, $_, $streams{$_}[0],
			  join ', ', q{every => '0'},
			  $streams{$_}[1] // ()
		} sort keys %streams
	),
	q{SELECT windowing.create_stream('cascade',
		'SELECT tumble(lower(during), 100), sum(count) FROM tumbling GROUP BY 1', every => '0')}
);

# Each round commits some rows, and waits until every stream on the source has read them.
sub run_passes
{
	my ($count) = @_;
	my $rounds = 1 + int($count / (keys(%streams) + 1));

	$node->safe_psql(
		'postgres', qq{
		DO \$\$ DECLARE round bigint; BEGIN
			FOR i IN 1..$rounds LOOP
				round := nextval('rounds');
				INSERT INTO ev VALUES (round * 10, round % 3, round % 5), (round * 10 + 1, 0, 1), (0, 1, 1);
				COMMIT;
				WHILE EXISTS (SELECT FROM windowing.stream_progress JOIN windowing.stream_catalog USING (result)
					WHERE source = 'ev'::regclass AND rows_read < 3 * round)
				LOOP
					ASSERT clock_timestamp() - now() < '$PostgreSQL::Test::Utils::timeout_default s', 'timed out';
					PERFORM pg_sleep(0.005);
				END LOOP;
			END LOOP;
		END \$\$}
	);
	return;
}

# The bytes in use in the worker's memory contexts, and all that the kernel has given it.
sub sample
{
	my ($pid) = @_;
	my $offset = -s $node->logfile;

	$node->safe_psql('postgres', "SELECT pg_log_backend_memory_contexts($pid)");
	$node->wait_for_log(qr/Grand total: .* used/, $offset);
	my ($used) = log_since($node, $offset) =~ /Grand total: .* (\d+) used/;
	my ($kb) = slurp_file("/proc/$pid/status") =~ /^VmData:\s*(\d+)/m;

	return [ $used, $kb * 1024 ];
}

# The least of some samples, as one may fall within a pass.
sub memory
{
	my ($pid) = @_;
	my @samples;

	for (1 .. 4)
	{
		run_passes(1);
		push @samples, sample($pid);
	}
	return min(map { $_->[0] } @samples), min(map { $_->[1] } @samples);
}

# The caches fill first.
run_passes(300);
my $pid = $node->safe_psql('postgres', workers_sql('pid', "datname = 'postgres'"));
my @before = memory($pid);

run_passes($passes);
my @after = memory($pid);

note "in use: $before[0] to $after[0] bytes; from the kernel: $before[1] to $after[1]";
is($node->safe_psql('postgres', workers_sql('pid', "datname = 'postgres'")),
	$pid, "one worker has run $passes passes");
cmp_ok($after[0] - $before[0], '<', 16 * 1024 + 2 * $passes, 'it has kept nothing for each');
cmp_ok($after[1] - $before[1], '<', 4 * 1024 * 1024, 'and holds little more');

done_testing();
