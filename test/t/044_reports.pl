#!/usr/bin/perl
# A report on a view goes on after a crash, and after a dump that is restored in another time zone.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node eventually difference);

my $node = start_node('reports', preload => 1);
my $archive = PostgreSQL::Test::Utils::tempdir . '/archive';
my $zone = q{SET timezone = 'America/Havana'};
my $daily = q{SELECT date_trunc('day', ts) AS day, place, sum(v) AS v FROM placed GROUP BY 1, 2};
my $monthly = q{SELECT date_trunc('month', %s)::date AS month, sum(v) AS v FROM %s GROUP BY 1};

sub insert
{
	my ($database, $from, $to) = @_;

	return $node->safe_psql(
		$database, qq{
		INSERT INTO ev SELECT timestamptz '2020-10-25' + i * interval '1 hour', i % 3, i
		FROM generate_series($from, $to) i;
		UPDATE ev SET v = v + 1 WHERE v % 50 = 0}
	);
}

sub agrees
{
	my ($database, $name) = @_;

	eventually($node, $database,
		"$zone; " . difference('SELECT day, place, v FROM daily_live', $daily),
		0, "$name: the report");
	eventually(
		$node,
		$database,
		"$zone; "
		  . difference('SELECT month, v FROM monthly_live', sprintf($monthly, 'ts', 'placed')),
		0,
		"$name: its cascade"
	);
	return;
}

$node->safe_psql(
	'postgres', qq{$zone;
	CREATE TABLE ev (ts timestamptz, k int, v int);
	CREATE TABLE places AS SELECT k, 'place ' || k AS place FROM generate_series(0, 2) k;
	CREATE VIEW odd AS SELECT * FROM ev WHERE v % 2 = 1;
	CREATE VIEW placed AS SELECT ts, v, place FROM odd JOIN places USING (k);
	SELECT windowing.create_stream('daily', \$\$$daily\$\$, every => '10 ms', idle_timeout => NULL);
	SELECT windowing.create_stream('monthly', \$\$${\ sprintf($monthly, 'day', 'daily')}\$\$, every => '10 ms');
	ALTER TABLE ev ADD note text;
	CREATE OR REPLACE VIEW odd AS SELECT * FROM ev WHERE v % 2 = 1}
);
insert('postgres', 1, 200);
agrees('postgres', 'with the worker');

insert('postgres', 201, 300);
$node->stop('immediate');
$node->start;
agrees('postgres', 'after a crash');

insert('postgres', 301, 400);
$node->safe_psql('postgres',
	q{CREATE DATABASE copy; ALTER DATABASE copy SET timezone = 'Asia/Tokyo'});
$node->command_ok([ 'pg_dump', '-Fc', '-f', $archive, 'postgres' ], 'dump');
for my $options ([ '-j', 2 ], ['--clean'])
{
	$node->command_checks_all([ 'pg_restore', '-d', 'copy', @$options, $archive ],
		0, [qr/^$/], [qr/^$/], "pg_restore @$options is silent");
	insert('copy', 401, 1000);
	agrees('copy', "after pg_restore @$options");
}
like(
	($node->psql('copy', 'CREATE OR REPLACE VIEW odd AS TABLE ev'))[2],
	qr/stream public.daily needs view "odd"/,
	'the restored view is protected'
);

done_testing();
