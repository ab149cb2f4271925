#!/usr/bin/perl
#
# Windowed queries: what a regress file cannot show. Memory, cancelling, and other extensions.
use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node);

my $node = start_node('queries', conf => "work_mem = '256kB'\njit = off");

# numbers() holds no rows in memory, as generate_series would in FROM.
$node->safe_psql(
	'postgres', q{
	CREATE FUNCTION memory_now(bigint) RETURNS bigint LANGUAGE sql VOLATILE
		AS 'SELECT sum(total_bytes) FROM pg_backend_memory_contexts';
	CREATE FUNCTION numbers(n int) RETURNS TABLE (t int) LANGUAGE sql STABLE
		AS 'SELECT generate_series(1, n)';
}
);

# The most memory that the backend has at the windows that hold every 5,000th row.
sub memory_of
{
	my ($window, $rows) = @_;

	return $node->safe_psql(
		'postgres', qq{
		SELECT max(memory_now(n)) FROM (
			SELECT count(*) AS n, avg(t::numeric) AS a, max(t::text) AS m, count(DISTINCT t) AS d
			FROM numbers($rows) GROUP BY $window, t % 3 HAVING bool_or(t % 5000 = 0) OFFSET 0) w
		WHERE a > 0 AND m <> '' AND d > 0}
	);
}

for my $window (
	'hop(t, 50, 100)',
	'session(t, 10)',
	'session(t, 1)',
	'slidingwindow(t, 6)',
	'count_window(100, 50)',
	'state_window(t, t / 1000)'
  )
{
	my $growth = memory_of($window, 200_000) - memory_of($window, 40_000);

	cmp_ok($growth, '<', 1024 * 1024, "$window: five times the rows take no more memory");
}

# One row in a million windows, so nothing but the node is running when the request comes.
my (undef, undef, $error) = $node->psql(
	'postgres', q{
	SELECT count(*) FROM numbers(1) GROUP BY count_window(1000000, 1)
	HAVING CASE WHEN upper(count_window(1000000, 1)) = 500000
				THEN NOT pg_cancel_backend(pg_backend_pid()) END}
);
like($error, qr/canceling statement due to user request/, 'a query can be cancelled');

SKIP:
{
	skip 'hll and tdigest are not installed',
	  2
	  if $node->safe_psql('postgres',
		"SELECT count(*) FROM pg_available_extensions WHERE name IN ('hll', 'tdigest')") < 2;

	$node->safe_psql(
		'postgres', q{
		CREATE EXTENSION hll;
		CREATE EXTENSION tdigest;
		CREATE VIEW sketches AS
		SELECT hll_cardinality(hll_add_agg(hll_hash_integer(v))) AS about_distinct,
			   count(DISTINCT v) AS exactly_distinct,
			   tdigest_percentile(v, 100, 0.9) AS about_p90,
			   percentile_cont(0.9) WITHIN GROUP (ORDER BY v) AS exactly_p90
		FROM (SELECT t, abs(hashint4(t) % 1000) AS v FROM numbers(60000)) r
		GROUP BY hop(t - 1, 2000, 10000), t % 2}
	);

	is(
		$node->safe_psql(
			'postgres', q{
			SELECT count(*) FROM sketches WHERE abs(about_distinct / exactly_distinct - 1) < 0.08}
		),
		68,
		'hll is close to the exact count in every window'
	);
	is(
		$node->safe_psql(
			'postgres', 'SELECT count(*) FROM sketches WHERE abs(about_p90 - exactly_p90) < 10'
		),
		68,
		'tdigest is close to the exact percentile in every window'
	);
}

$node->stop;
done_testing();
