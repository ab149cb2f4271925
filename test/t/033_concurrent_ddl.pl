#!/usr/bin/perl
# DDL on a stream's tables neither deadlocks with its writers, readers and passes, nor loses a row.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node);

my $node = start_node('concurrent_ddl');
my $folder = PostgreSQL::Test::Utils::tempdir;

$node->safe_psql(
	'postgres', q{
	CREATE ROLE heir SUPERUSER;
	CREATE TABLE events (id serial PRIMARY KEY, ts serial, k integer DEFAULT random() * 3);
	SELECT windowing.create_stream('tens',
		'SELECT tumble(ts, 10) AS during, k, count(*) AS n FROM events GROUP BY 1, 2',
		every => '0', changelog => true, watermark_delay => '20 seconds');
	SELECT windowing.create_stream('hundreds',
		'SELECT tumble(lower(during), 100), sum(n) FROM tens GROUP BY 1',
		every => '0', emit => 'on_update')}
);

append_to_file("$folder/write", 'INSERT INTO events DEFAULT VALUES');
append_to_file("$folder/read", 'SELECT count(*) FROM hundreds_live');
append_to_file(
	"$folder/change", q{
	SELECT pg_advisory_lock(1);
	ALTER TABLE tens RENAME TO decades;
	ALTER TABLE decades RENAME n TO m;
	ALTER TABLE decades OWNER TO heir;
	ALTER TABLE events ALTER id TYPE bigint;
	ALTER TABLE events RENAME k TO kind;
	ALTER TABLE events RENAME kind TO k;
	ALTER TABLE events ALTER id TYPE integer;
	ALTER TABLE decades OWNER TO CURRENT_USER;
	ALTER TABLE decades RENAME m TO n;
	ALTER TABLE decades RENAME TO tens;
	SELECT pg_advisory_unlock(1);
}
);
$node->command_checks_all(
	[
		qw(pgbench -n --random-seed=6 -c 4 -t 100),
		(map { ('-f', "$folder/$_") } 'write@40', 'read@8', 'change@1'),
		'postgres'
	],
	0,
	[qr{processed: 400/400}],
	[qr/\A(?!.*error)/si],
	'writers, readers and DDL all finish'
);
unlike(slurp_file($node->logfile), qr/deadlock detected/, 'no pass deadlocks');

$node->safe_psql('postgres', "SELECT windowing.advance('$_', 'infinity')") for qw(tens hundreds);
my $rows = $node->safe_psql('postgres', 'SELECT count(*) FROM events');
is($node->safe_psql('postgres', 'SELECT sum(n), (SELECT sum(sum) FROM hundreds) FROM tens'),
	"$rows|$rows", 'each row is counted once');

done_testing();
