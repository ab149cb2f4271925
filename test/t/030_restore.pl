#!/usr/bin/perl
# Streams go on after a dump and restore, however it is done, and leave nothing when dropped there.

use strict;
use warnings FATAL => 'all';

use IPC::Run;
use MovingTest qw(create_streams insert_rows live_differences finishes_correctly);
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node eventually);

my $node = start_node('restore');
my $folder = PostgreSQL::Test::Utils::tempdir;
my $archive = "$folder/archive";

sub restore
{
	my ($database, @options) = @_;

	$node->command_checks_all([ 'pg_restore', '-d', $database, @options, $archive ],
		0, [qr/^$/], [qr/^$/], "pg_restore into $database is silent");
	return;
}

sub leftovers
{
	my ($database) = @_;

	return $node->safe_psql(
		$database, q{
		SELECT (SELECT count(*) FROM pg_trigger WHERE tgqual IS NOT NULL) + (SELECT count(*) FROM pg_class
			WHERE relname ~ '^(minutes|readings|visits|waiting|z_hours|spending)'
				AND relnamespace::regnamespace::text = 'windowing')}
	);
}

create_streams($node, 'postgres');
$node->safe_psql('postgres', "CREATE DATABASE $_") for qw(plain parallel staged);
$node->safe_psql('postgres', 'CREATE ROLE backup IN ROLE pg_read_all_data');
$node->command_checks_all([ 'pg_dump', '--role=backup', '-Fc', '-f', $archive, 'postgres' ],
	0, [qr/^$/], [qr/^$/], 'pg_dump is silent, and needs only pg_read_all_data');

$node->safe_psql('postgres', 'CREATE DATABASE clone TEMPLATE postgres');
is(live_differences($node, 'clone'), 0, 'open windows and waiting rows are cloned');
finishes_correctly($node, 'clone', 'clone');
$node->safe_psql('postgres', 'DROP DATABASE clone');

$node->command_ok([ 'pg_dump', '-f', "$folder/script", 'postgres' ], 'plain dump');
$node->command_ok([ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', "$folder/script", 'plain' ],
	'plain restore');
is(live_differences($node, 'plain'), 0, 'open windows and waiting rows are restored');
insert_rows($node, 'plain', 601, 700);
eventually($node, 'plain',
	q{SELECT rows_read FROM windowing.stream_progress WHERE result = 'app.minutes'::regclass},
	700, 'the worker takes a restored stream up');
$node->safe_psql('plain', 'CREATE ROLE heir; REASSIGN OWNED BY app TO heir');
is($node->safe_psql('plain', 'SELECT DISTINCT owner FROM windowing.streams'),
	'heir', 'REASSIGN OWNED hands restored streams on');
finishes_correctly($node, 'plain', 'plain');

restore('parallel', '-j', 4);
finishes_correctly($node, 'parallel', 'parallel');

# --clean drops each part by name: of streams that were restored, and of the originals.
for my $database (qw(parallel postgres))
{
	restore($database, '--clean');
	finishes_correctly($node, $database, "--clean in $database");
}

# The worst order that a parallel restore may take: all else is there before a partition's rows.
my ($contents) = run_command([ 'pg_restore', '--list', $archive ]);
append_to_file("$folder/list", $contents =~ s/^.*TABLE DATA app events_1 .*$//mr);
restore('staged', '-L', "$folder/list", '--section=pre-data', '--section=data');
like(
	($node->psql('staged', "SELECT windowing.advance('app.minutes')"))[2],
	qr/stream app.minutes is not complete/,
	'no pass runs on a half-restored stream'
);
restore('staged', '--section=post-data');
my ($rows) = run_command([ 'pg_restore', '-a', '-t', 'events_1', '-f', '-', $archive ]);
$node->safe_psql('staged', "BEGIN; TRUNCATE ONLY app.events_1;\n$rows\nCOMMIT;");
finishes_correctly($node, 'staged', 'a partition loaded last');

# While the pg_restore that loaded the catalog is connected, a lookup may still be empty.
{
	local $ENV{PGAPPNAME} = 'pg_restore';
	my ($in, $out) = ('', '');
	my $session = IPC::Run::start([ 'psql', '-XAtq', $node->connstr('plain') ],
		\$in, \$out, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	my $pending = q{SELECT pending_rows FROM windowing.streams WHERE stream::text = 'app.visits'};

	$in = q{SET check_function_bodies = off; SET row_security = off;
		SELECT pg_catalog.set_config('search_path', '', false);
		INSERT INTO windowing.stream_catalog SELECT * FROM windowing.stream_catalog LIMIT 0;
		SELECT 'loaded';
	};
	$session->pump until $out =~ /loaded/;
	insert_rows($node, 'plain', 2001, 2010);

	insert_rows($node, 'parallel', 2001, 2010);
	eventually($node, 'parallel', $pending, 0, 'other databases are served');
	is($node->safe_psql('plain', $pending), 10, 'the worker waits for pg_restore');
	$session->finish;
	eventually($node, 'plain', $pending, 0, 'and goes on when that ends');
}

# A dump of the source's rows alone is new to the streams that it is loaded under.
my $read = q{SELECT rows_read FROM windowing.advance('app.waiting')};
$node->safe_psql('staged', "DELETE FROM app.events_1;\n$rows");
is(
	$node->safe_psql('staged', $read),
	$node->safe_psql('staged', 'SELECT count(*) FROM app.events_1'),
	'restored rows of a live source are captured'
);

# A restore keeps none of the dependencies that we record ourselves.
$node->safe_psql(
	'plain', q{
	DROP TABLE app.z_hours, app.minutes, app.readings, app.visits, app.waiting, app.spending_spans CASCADE}
);
is(leftovers('plain'), 0, 'DROP TABLE leaves nothing');
is(
	$node->safe_psql(
		'plain', q{
		SELECT count(*), (SELECT count(*) FROM windowing.stream_catalog) FROM pg_class
		WHERE relnamespace = 'app'::regnamespace AND relname !~ '^(events|place)'}
	),
	'0|0',
	'not the late tables and the changelog either'
);
$node->safe_psql('parallel', 'DROP SCHEMA app CASCADE');
is(leftovers('parallel'), 0, 'DROP SCHEMA leaves nothing');
$node->safe_psql('staged', 'DROP OWNED BY app');
is(leftovers('staged'), 0, 'DROP OWNED leaves nothing');

$node->safe_psql(
	'postgres', q{
	BEGIN;
	INSERT INTO app.events (id) VALUES (-1);
	DROP EXTENSION windowing CASCADE;
	INSERT INTO app.events (id) VALUES (-2);
	COMMIT}
);
is(leftovers('postgres'), 0, 'DROP EXTENSION leaves nothing');
is($node->safe_psql('postgres', 'SELECT sum(n) FROM app.minutes'), 700, 'but the results');

# In another schema, which need not be on anyone's search path.
$node->safe_psql(
	'postgres', q{
	DROP SCHEMA app CASCADE;
	CREATE SCHEMA "Tools";
	CREATE EXTENSION windowing SCHEMA "Tools";
	CREATE TABLE events (ts integer, down boolean, device text);
	SELECT windowing.create_stream('runs',
		'SELECT "Tools".session(ts, 5) AS during, count(*) FROM events GROUP BY 1');
	SELECT windowing.record('outages', 'events', 'ts', '{device}', 'down');
	INSERT INTO events VALUES (1, true, 'a'), (3, false, 'a');
	CREATE DATABASE elsewhere}
);
$node->command_ok([ 'pg_dump', '-Fc', '-f', $archive, 'postgres' ], 'dump with another schema');
restore('elsewhere');
$node->safe_psql('elsewhere', "INSERT INTO events VALUES (20, false, 'a')");
eventually($node, 'elsewhere', 'SELECT runs.*, outages.during FROM runs, outages',
	'[1,8)|2|[1,3)', 'the extension works in another schema');

# What a dropped stream leaves can be adopted after a dump, and so can a stream be dumped that has
# adopted it and had no pass.
my $sums =
  q{'sums', 'SELECT "Tools".tumble(ts, 10) AS during, count(*) AS n FROM events GROUP BY 1',
	every => NULL};
$node->safe_psql(
	'elsewhere', qq{
	SELECT windowing.create_stream($sums, ledger => true);
	INSERT INTO events VALUES (30, false, 'a');
	SELECT windowing.advance('sums');
	SELECT windowing.drop_stream('sums', keep_results => true);
	DELETE FROM events WHERE ts < 10;
	INSERT INTO events VALUES (21, false, 'b');
	CREATE DATABASE heir;
	CREATE DATABASE next_heir}
);
$node->command_ok([ 'pg_dump', '-Fc', '-f', $archive, 'elsewhere' ], 'dump of kept results');
restore('heir');
$node->safe_psql('heir', "SELECT windowing.create_stream($sums, adopt => true, since => 10)");
$node->command_ok([ 'pg_dump', '-Fc', '-f', $archive, 'heir' ], 'dump of adopted results');
restore('next_heir');
is(
	$node->safe_psql(
		'next_heir', q{
		SELECT FROM windowing.advance('sums');
		SELECT string_agg(concat_ws(' ', entry_id, entry_sign * n, during), ', ' ORDER BY entry_id)
		FROM sums_ledger}
	),
	'1 2 [0,10), 2 1 [20,30), 3 -1 [20,30), 4 2 [20,30)',
	'the history stays, and the ledger runs on'
);

done_testing();
