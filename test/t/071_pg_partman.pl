#!/usr/bin/perl
# A stream follows the partitions that pg_partman adds, and keeps its results when old ones go.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node needs_extension difference);

my $node = start_node('partman');

sub sql
{
	my ($statements) = @_;

	return $node->safe_psql('postgres', $statements);
}

needs_extension($node, 'pg_partman');
sql('CREATE SCHEMA partman; CREATE EXTENSION pg_partman SCHEMA partman');

# Version 5 has renamed the kind of partitioning.
my $type =
  sql(q{SELECT extversion < '5' FROM pg_extension WHERE extname = 'pg_partman'}) eq 't'
  ? 'native'
  : 'range';

# Retention either drops a partition or detaches it.
for my $way ([ 'dropped', 'false' ], [ 'detached', 'true' ])
{
	my ($table, $keep) = @$way;

	sql(
		qq{CREATE TABLE $table (ts bigint NOT NULL, v integer) PARTITION BY RANGE (ts);
		SELECT partman.create_parent('public.$table', 'ts', p_type => '$type', p_interval => '100',
			p_premake => 2);
		UPDATE partman.part_config SET retention = '300', retention_keep_table = $keep
			WHERE parent_table = 'public.$table';
		SELECT windowing.create_stream('${table}_sums',
			'SELECT tumble(ts, 30) AS during, sum(v) FROM $table GROUP BY 1',
			on_late => 'apply', every => NULL)}
	);

	# Half of the rows go straight into the partition. Maintenance finds them still waiting.
	for my $start (map { $_ * 100 } 0 .. 9)
	{
		sql(
			qq{INSERT INTO $table SELECT i, i % 7 FROM generate_series($start, $start + 49) i;
			INSERT INTO ${table}_p$start SELECT i, i % 7 FROM generate_series($start + 50, $start + 99) i;
			CALL partman.run_maintenance_proc();
			SELECT windowing.advance('${table}_sums')}
		);
	}

	is(sql("SELECT min(ts) > 0, max(ts), (SELECT count(*) FROM ${table}_default) FROM $table"),
		't|999|0', "$table: partitions have come and gone");
	sql("INSERT INTO ${table}_p0 VALUES (1, 1)") if $keep eq 'true';
	sql("SELECT windowing.advance('${table}_sums', 'infinity')");
	is(
		sql(
			'SELECT '
			  . difference(
				"SELECT lower(during), sum FROM ${table}_sums",
				'SELECT i / 30 * 30, sum(i % 7) FROM generate_series(0, 999) i GROUP BY 1'
			  )
		),
		0,
		"$table: the results are those of all rows ever written"
	);
	is(
		sql("SELECT rows_read, rows_late FROM windowing.streams WHERE source = '$table'::regclass"),
		'1000|0', "$table: each was read once"
	);
	like(($node->psql('postgres', "SELECT windowing.repair('${table}_sums', 0, 30)"))[2],
		qr/frozen/, "$table: the times of old partitions are frozen");

	# Rows beyond the last partition wait in the default one, until pg_partman moves them.
	sql(
		qq{INSERT INTO $table SELECT i, 1 FROM generate_series(5000, 5149) i;
		SELECT windowing.advance('${table}_sums');
		SELECT partman.partition_data_id('public.$table', 2);
		SELECT windowing.advance('${table}_sums');
		UPDATE $table SET v = 2 WHERE ts = 5000;
		SELECT windowing.advance('${table}_sums')}
	);
	is(
		sql(
			qq{SELECT (SELECT count(*) FROM ${table}_default), sum(sum),
				(SELECT count(*) FROM ${table}_sums_late)
			FROM ${table}_sums_live WHERE lower(during) > 1000}
		),
		'0|151|0',
		"$table: rows that it moves count once, and can still be corrected"
	);
}

$node->stop;
done_testing();
