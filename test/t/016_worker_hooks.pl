#!/usr/bin/perl
# The worker runs its passes beside the extensions that watch every statement of a server.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node eventually);
use WorkerTest qw(stream_sql trigger_sql flows log_since);

my $node = start_node('main');
my $directory =
  $node->safe_psql('postgres', "SELECT setting FROM pg_config WHERE name = 'PKGLIBDIR'");
my %installed =
  map { $_ => 1 }
  grep { -e "$directory/$_.so" || -e "$directory/$_.dylib" }
  qw(pgaudit pg_stat_statements auto_explain);

plan skip_all => 'none of pgaudit, pg_stat_statements and auto_explain is installed'
  unless %installed;

$node->append_conf(
	'postgresql.conf', qq{
	shared_preload_libraries = '@{[ join ',', sort keys %installed ]}'
	pgaudit.log = 'all'
	pgaudit.log_relation = on
	pgaudit.log_parameter = on
	pgaudit.log_rows = on
	pg_stat_statements.track = all
	pg_stat_statements.track_planning = on
	auto_explain.log_min_duration = 0
	auto_explain.log_nested_statements = on
	auto_explain.log_analyze = on
	auto_explain.log_verbose = on}
);
$node->restart;
$node->safe_psql('postgres', "CREATE EXTENSION $_")
  for grep { $installed{$_} } qw(pgaudit pg_stat_statements);

$node->safe_psql('postgres',
		stream_sql('s', '50 ms')
	  . trigger_sql('s', 'CREATE TABLE IF NOT EXISTS archive AS SELECT current_query() AS query;'));
flows($node, 'postgres', 's', 'a stream runs, with DDL in its trigger');
is(
	$node->safe_psql('postgres', 'TABLE archive'),
	'pass of stream public.s',
	'a pass has a query text'
);

# A backfill, a lookup, a row that fails, a changelog and a cascade.
$node->safe_psql(
	'postgres', q{
	CREATE TABLE ev (ts bigint, k integer);
	CREATE TABLE names AS SELECT 1 AS k, 'one' AS name UNION SELECT 0, 'none';
	INSERT INTO ev VALUES (1, 1), (2, 0);
	SELECT windowing.create_stream('visits', $$
		SELECT session(ts, 5) AS during, name, sum(10 / k) AS n FROM ev JOIN names USING (k)
		GROUP BY 1, 2 $$, every => '50 ms', changelog => true, emit => 'on_update');
	SELECT windowing.create_stream('totals',
		'SELECT tumble(lower(during), 100) AS during, sum(n) FROM visits GROUP BY 1');
	INSERT INTO ev VALUES (3, 1), (50, 1), (1000, 1), (2000, 1);}
);
eventually($node, 'postgres', 'SELECT sum FROM totals WHERE lower(during) = 0',
	'30', 'so do a join and a cascade');
is($node->safe_psql('postgres', "SELECT count(*) FROM windowing.verify('visits')"),
	'0', 'verify agrees');

my $log = log_since($node, 0);
unlike($log, qr/terminated by signal|ERROR:/, 'nothing has crashed or failed');

SKIP:
{
	skip 'pgaudit is not installed', 1 unless $installed{pgaudit};
	like($log, qr/AUDIT: .*WRITE,INSERT,TABLE,public[.]totals,/, "a pass's writes are audited");
}

done_testing();
