#!/usr/bin/perl
# What the last release has stored goes on under this one: in place, and from its dumps.
#
# OLD_BINDIR names the "bin" folder of a PostgreSQL that has that release. test/run builds one.
#
# To cover something more that it stores, add to %streams or %views. Both are made by the last
# release, so they can use only what it has.

use strict;
use warnings FATAL => 'all';

use File::Basename qw(dirname);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node eventually difference);
use WorkerTest qw(log_since);

my $bindir = $ENV{OLD_BINDIR} or plan skip_all => 'OLD_BINDIR is not set';

my $TOTALS = 'count(*) AS n, sum(amount) AS total';

# Each stream is "SELECT <select> FROM <source> GROUP BY 1, 2", and must give what that gives on the
# rows that were on time. Those with a negative id come a day late.
#
#   source      default: events, which is partitioned
#   join        what follows it in FROM
#   every       default: NULL
#   takes_late  it counts the late rows too
#   stays_open  no watermark closes the last windows of a key, so only its live view has them
#   expected    another query that must give the same
my %streams = (
	tumbling => {
		select => "tumble(ts, '1 minute') AS during, mood, $TOTALS",
		options => 'changelog => true',
		expected =>
		  qq{SELECT tstzrange(date_trunc('minute', ts), date_trunc('minute', ts) + '1 min'),
			mood, $TOTALS FROM on_time.events GROUP BY 1, 2},
	},
	scheduled => { select => "tumble(ts, '1 minute') AS during, mood, $TOTALS", every => q{'0'} },
	hopping => {
		select =>
		  "hop(ts, '1 minute', '5 minutes') AS during, place, $TOTALS, min(mood), avg(amount)",
	},
	cumulating => { select => "cumulate(ts, '5 minutes', '1 hour') AS during, mood, $TOTALS" },
	monthly => {
		select => "tumble(ts, '1 month', 'Asia/Tokyo') AS during, mood, $TOTALS",
		takes_late => 1,
	},
	sessions => {
		select => "session(ts, '20 seconds') AS during, mood, $TOTALS, first_by(place, ts)",
		options => q{watermark_by => '{mood}'},
	},
	sliding =>
	  { select => "slidingwindow(ts, '30 seconds', '10 seconds') AS during, mood, $TOTALS" },
	counts =>
	  { select => "count_window(7, 3, order_by => ts) AS during, mood, $TOTALS", stays_open => 1 },
	runs => { select => "state_window(ts, amount > 12) AS during, mood, $TOTALS", stays_open => 1 },
	custom => { select => "custom_window(ts, tumble(ts, '7 minutes')) AS during, mood, $TOTALS" },
	kept => {
		select => q{tumble(ts, '10 minutes') AS during, place, count(DISTINCT mood),
			percentile_disc(0.5) WITHIN GROUP (ORDER BY amount), array_agg(mood ORDER BY id),
			sum(amount) FILTER (WHERE mood = 'glad')},
	},
	corrected => {
		select => "tumble(ts, '10 minutes') AS during, mood, $TOTALS, var_pop(amount)",
		options => q{emit => 'on_update', allowed_lateness => '2 days', changelog => true},
		takes_late => 1,
	},
	joined => {
		select => "tumble(ts, '10 minutes') AS during, mood, $TOTALS, count(mark) AS marks",
		join => q{LEFT JOIN public.marks ON mark BETWEEN ts AND ts + '20 seconds'},
	},
	integers => {
		source => 'readings',
		select => "hop(ts, 50, 200) AS during, sensor, $TOTALS",
		options => q{watermark_by => '{sensor}', watermark_delay => '30 seconds'},
	},

	# By name, each cascade comes after the stream that it reads.
	tumbling_hours => {
		source => 'tumbling',
		select => "tumble(lower(during), '1 hour') AS during, mood, sum(n) AS n",
		expected =>
		  "SELECT tumble(ts, '1 hour'), mood, count(*)::numeric FROM on_time.events GROUP BY 1, 2",
	},
);

my $SPANS = q{
	SELECT mood, tstzrange(ts, until) AS during FROM (
		SELECT *, lead(ts) OVER (PARTITION BY mood ORDER BY ts) AS until
		FROM (SELECT *, lag(amount > 12) OVER (PARTITION BY mood ORDER BY ts) FROM on_time.events) e
		WHERE lag IS DISTINCT FROM (amount > 12)) changes
	WHERE amount > 12};

# Users' views on what the extension has, each with a query that gives the same in the end.
my %views = (
	status => [
		q{SELECT stream::text, changelog, rows_read FROM (SELECT * FROM windowing.streams) s
			WHERE stream = 'tumbling'::regclass},
		q{SELECT 'tumbling', true, count(*) FROM events}
	],
	audit => [
		q{SELECT count(*) FROM (SELECT * FROM windowing.verify('corrected')) v},
		'SELECT 0::bigint'
	],
	visits => [
		q{SELECT count(*) FROM (SELECT session(ts, '20 seconds') FROM events GROUP BY 1) s},
		q{SELECT count(*) FROM (SELECT ts - lag(ts) OVER (ORDER BY ts) AS pause FROM events) e
			WHERE pause IS NULL OR pause > '20 seconds'}
	],
	hops => [
		q{SELECT sum(n) FROM (SELECT hop(ts, 10, 30), count(*) AS n FROM readings GROUP BY 1) h},
		'SELECT 3 * count(*)::numeric FROM readings'
	],
	recorded => [ 'SELECT mood, during FROM spending', $SPANS ],
	rolled_up =>
	  [ 'SELECT during FROM any_spending', "SELECT unnest(range_agg(during)) FROM ($SPANS) s" ],
	in_range => [
		'SELECT during FROM any_spending(NULL)',
		"SELECT unnest(range_agg(during)) FROM ($SPANS) s"
	],
	kept_options => [
		q{SELECT DISTINCT on_late <> 'apply' AS kept, idle_timeout FROM windowing.streams},
		'SELECT true, NULL::interval'
	],
	listed => [ 'SELECT count(*) FROM windowing.recordings', 'SELECT 2::bigint' ],
);

sub source_of
{
	my ($name) = @_;

	return $streams{$name}{source} // 'events';
}

sub query_of
{
	my ($name, $schema) = @_;

	return join ' ', "SELECT $streams{$name}{select} FROM $schema." . source_of($name),
	  $streams{$name}{join} // (), 'GROUP BY 1, 2';
}

sub expected_of
{
	my ($name) = @_;

	return $streams{$name}{expected}
	  // query_of($name, $streams{$name}{takes_late} ? 'public' : 'on_time');
}

# A row every three seconds, with a pause now and then.
sub rows_sql
{
	my ($first, $last) = @_;

	return qq{
		INSERT INTO events
		SELECT i, timestamptz '2024-01-15 00:00Z' + (i * 3 + i / 70 * 40) * interval '1 second'
				- (i < 0)::int * interval '1 day',
			(enum_range(NULL::mood))[1 + abs(i) % 3], ROW('town ' || abs(i) % 2, 1)::place, i % 97 / 4.0
		FROM generate_series($first, $last) i;
		INSERT INTO readings
		SELECT i, i * 3 - (i < 0)::int * 86400, 'sensor ' || abs(i) % 4, i % 13
		FROM generate_series($first, $last) i;};
}

sub advance_sql
{
	my ($up_to) = @_;

	return join '', map { "SELECT windowing.advance('$_', $up_to);" } 'spending',
	  sort keys %streams;
}

# Leaves windows open, late rows listed, and rows waiting, among them late ones. An ordinary role
# owns it all.
sub create_streams
{
	my ($node) = @_;
	my $sql = q{
		CREATE ROLE app;
		GRANT CREATE ON SCHEMA public TO app;
		CREATE SCHEMA on_time AUTHORIZATION app;
		SET ROLE app;
		CREATE TYPE mood AS ENUM ('sad', 'glad');
		ALTER TYPE mood ADD VALUE 'calm' BEFORE 'glad';
		CREATE TYPE place AS (town text, floor integer);
		CREATE TABLE events (id integer, ts timestamptz, mood mood, place place, amount numeric,
			shelf integer DEFAULT 0) PARTITION BY LIST (shelf);
		CREATE TABLE events_0 PARTITION OF events FOR VALUES IN (0);
		CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
		CREATE TABLE readings (id integer PRIMARY KEY, ts bigint, sensor text, amount float8);
		CREATE TABLE marks AS
			SELECT generate_series(timestamptz '2024-01-15 00:00Z', '2024-01-15 00:30Z', '1 min') AS mark;
		CREATE VIEW on_time.events AS SELECT * FROM events WHERE id > 0;
		CREATE VIEW on_time.readings AS SELECT * FROM readings WHERE id > 0;
		SELECT windowing.record('spending', 'events', 'ts', '{mood}', 'amount > 12', every => NULL);
		SELECT windowing.create_rollup('any_spending', 'spending', '{}');};

	for my $name (sort keys %streams)
	{
		my $arguments = join ', ', "'$name'", '$$' . query_of($name, 'public') . '$$',
		  'every => ' . ($streams{$name}{every} // 'NULL'), $streams{$name}{options} // ();

		$sql .= "SELECT windowing.create_stream($arguments);";
	}
	$sql .= "CREATE VIEW $_ AS $views{$_}[0];" for sort keys %views;
	$node->safe_psql('postgres', $sql . write_sql(1, 400) . write_sql(-3, -1));
	$node->safe_psql('postgres', rows_sql(-6, -4) . rows_sql(401, 600));
	return;
}

# Rows that every stream reads.
sub write_sql
{
	my ($first, $last) = @_;

	return rows_sql($first, $last) . advance_sql('NULL');
}

sub shows_the_answer
{
	my ($node, $database, $ending, $title) = @_;

	for my $name (sort keys %streams)
	{
		my $relation = $name . ($streams{$name}{stays_open} ? '_live' : $ending);
		my $stored = "SELECT (jsonb_populate_record(NULL::$name, to_jsonb(r))).* FROM $relation r";

		is(
			$node->safe_psql(
				$database,
				"SELECT count(*) > 0, "
				  . difference($stored, expected_of($name))
				  . " FROM $relation"
			),
			't|0',
			"$title: $relation"
		);
	}
	return;
}

# Adds rows, seals every window, and compares all with the source.
sub goes_on
{
	my ($node, $database, $title) = @_;
	my $sql = sub { $node->safe_psql($database, shift) };
	my $same = sub { is($sql->('SELECT ' . difference($_[0], $_[1])), 0, "$title: $_[2]") };

	$sql->(write_sql(701, 800));
	shows_the_answer($node, $database, '_live', $title);
	$sql->(rows_sql(801, 900) . advance_sql(q{'infinity'}));
	shows_the_answer($node, $database, '', $title);

	for my $name (sort keys %streams)
	{
		my $source = source_of($name);
		my $late = $streams{$name}{takes_late} || $streams{$source} ? 0 : 6;

		is(
			$sql->(
				qq{SELECT rows_read - (SELECT count(*) FROM $source), rows_late, rows_failed,
					(SELECT count(*) FROM ${name}_late)
				FROM windowing.streams WHERE stream = '$name'::regclass}
			),
			"0|$late|0|$late",
			"$title: $name has read each row once, and lists the late ones"
		);
		next if ($streams{$name}{options} // '') !~ /changelog/;
		$same->(
			qq{(SELECT DISTINCT ON (during, mood) during, mood, n, total FROM ${name}_changes
				ORDER BY during, mood, change_id DESC)},
			"SELECT during, mood, n, total FROM $name", "the changelog of $name ends at its results"
		);
	}
	is($sql->(q{SELECT count(*) FROM pg_trigger WHERE tgrelid = 'marks'::regclass}),
		0, "$title: a table that is joined on time stays a lookup");
	$same->("TABLE $_", $views{$_}[1], "the view $_") for sort keys %views;
	is(
		$sql->('SELECT count(*) FROM windowing.streams'),
		1 + keys %streams,
		"$title: all are listed"
	);

	$sql->(q{SELECT windowing.repair('hopping'), windowing.repair('sessions')});
	$same->("TABLE $_", query_of($_, 'public'), "a repair of $_ takes the late rows in")
	  for qw(hopping sessions);

	# The last release made no triggers for these.
	$sql->(
		q{SELECT windowing.alter_stream('hopping', on_late => 'apply');
		UPDATE events SET amount = amount + 1 WHERE id % 7 = 0;
		BEGIN; SET LOCAL windowing.deletes = 'correct'; DELETE FROM events WHERE id % 11 = 0; COMMIT;
		SELECT windowing.advance('hopping', 'infinity')}
	);
	$same->('TABLE hopping', query_of('hopping', 'public'), 'updates and deletes are followed');

	# The history of a recording stays through a change, which its roll-up follows.
	is(
		$sql->(
			q{BEGIN; CREATE TABLE before AS TABLE spending;
			SELECT FROM windowing.alter_recording('spending', active_when => 'amount > 1000',
				inactive_when => 'amount < 5', parents => '{shelf}', alerts => true);
			SELECT } . difference('TABLE before', 'TABLE spending') . q{;
			INSERT INTO events (id, ts, mood, amount, shelf)
			SELECT 5000 + row_number() OVER (), (SELECT max(ts) FROM events) + interval '1 day', mood, 0, 1
			FROM events GROUP BY mood;
			SELECT FROM windowing.advance('spending');
			SELECT count(*) FROM any_spending WHERE upper_inf(during);
			SELECT }
			  . difference('SELECT mood, during FROM spending',
				q{SELECT mood, during FROM spending_alerts WHERE event = 'closed'})
			  . '; ROLLBACK'
		) =~ s/\s+/ /gr =~ s/^ //r,
		'0 0 0',
		"$title: a recording can be altered"
	);
	is(
		$sql->(
			q{SELECT count(*) FILTER (WHERE tgrelid = 'events'::regclass AND tgname ~ '^hopping_'),
				count(*) FILTER (WHERE tgname = 'windowing_truncate')
					- (SELECT count(*) FROM pg_partition_tree('events') WHERE isleaf)
			FROM pg_trigger WHERE tgenabled = 'A'}
		),
		'3|1',
		"$title: the sources have all their triggers"
	);
	return;
}

# No other library is preloaded, since the worker of 0.1.0 crashes beside pgaudit.
my $old = start_node(
	'old',
	conf => 'shared_preload_libraries = windowing',
	install_path => dirname($bindir)
);
my $folder = PostgreSQL::Test::Utils::tempdir;
my $version = q{SELECT extversion FROM pg_extension WHERE extname = 'windowing'};

create_streams($old);
$old->command_ok([ 'pg_dump', '-Fc', '-f', "$folder/archive", 'postgres' ], 'pg_dump');
$old->stop;
$old->backup_fs_cold('files');

# The same files under the new library, before ALTER EXTENSION UPDATE.
my $node = PostgreSQL::Test::Cluster->new('new');
$node->init_from_backup($old, 'files');
$node->start;

for my $statement (
	rows_sql(601, 690),
	"COPY readings FROM STDIN;\n691\t2073\tsensor 3\t1\n\\.\n",
	q{INSERT INTO events_1 VALUES (691, '2024-01-15 00:40:33Z', 'sad', '(x,1)', 3, 1)},
	'CREATE TABLE events_2 PARTITION OF events FOR VALUES IN (2)',
	'UPDATE events SET shelf = 2 WHERE id % 10 = 0',
	q{CREATE SCHEMA other; CREATE TABLE other.t (a integer, b integer); CREATE INDEX ON other.t (a);
		ALTER TABLE other.t RENAME a TO c; ALTER TABLE other.t DROP b, ALTER c TYPE text;
		ALTER TABLE other.t RENAME TO u; ALTER TABLE other.u OWNER TO app; DROP TABLE other.u;
		ALTER SCHEMA other RENAME TO another; DROP SCHEMA another CASCADE},
  )
{
	my ($status, undef, $errors) = $node->psql('postgres', $statement);

	is("$status $errors", '0 ', 'before the update, this works: ' . ($statement =~ /(\w+ \w+)/)[0]);
}

for my $statement (
	q{SELECT windowing.advance('tumbling')},
	q{SELECT windowing.pause('tumbling')},
	q{SELECT windowing.alter_stream('tumbling', every => '1 hour')},
	q{SELECT windowing.repair('tumbling')},
	q{SELECT windowing.drop_stream('kept')},
	q{SELECT windowing.create_stream('s', 'SELECT tumble(ts, 5) FROM readings GROUP BY 1')},
	q{SELECT windowing.record('r', 'events', 'ts', '{mood}', 'amount > 1')},
	q{SELECT windowing.create_rollup('z', 'spending', '{}')},
	'TABLE tumbling_live',
	'TABLE audit',
	'TABLE status',
	'ALTER TABLE kept RENAME TO other',
  )
{
	like(
		($node->psql('postgres', $statement))[2],
		qr/HINT:  Run ALTER EXTENSION windowing UPDATE/,
		"and this is refused: $statement"
	);
}

my $caught_up = q{SELECT rows_read = (SELECT count(*) FROM events) FROM windowing.stream_progress
	WHERE result = 'scheduled'::regclass};
my $old_version = $node->safe_psql('postgres', $version);

is($node->safe_psql('postgres', $caught_up), 'f', 'the worker runs no pass');
unlike(log_since($node, 0), qr/CONTEXT:  (?:listing streams|pass of stream)/, 'and waits quietly');

$node->safe_psql('postgres', 'ALTER EXTENSION windowing UPDATE');
isnt($node->safe_psql('postgres', $version), $old_version, "$old_version is updated");
eventually($node, 'postgres', $caught_up, 't', 'the worker goes on by itself');
is(
	$node->safe_psql(
		'postgres', q{
		SELECT DISTINCT purge_after, max_past, pending_for < '1 day', warning FROM windowing.streams}
	),
	'00:00:00||t|',
	'every DELETE stays a purge, and nothing needs attention'
);
goes_on($node, 'postgres', 'in place');

is(
	$node->safe_psql(
		'postgres', q{
		SELECT bool_and(coalesce('vacuum_truncate=off' = ANY (reloptions), false)) FROM pg_class
		WHERE relnamespace = 'windowing'::regnamespace AND relkind = 'r'
			AND relname ~ '_(inbox|state|watermarks|progress)$';
		SELECT string_agg(proparallel, '') FROM pg_proc WHERE proname LIKE '%spending'}
	),
	"t\nuu",
	'its tables are not truncated by vacuum, and its range functions are parallel unsafe'
);

# The old live view cannot apply a policy to open windows, so it refuses.
my (undef, $shown, $refusal) = $node->psql(
	'postgres', q{
	BEGIN; CREATE ROLE tenant; GRANT SELECT ON spending, runs_live TO tenant;
	ALTER TABLE spending_spans ENABLE ROW LEVEL SECURITY; ALTER TABLE runs ENABLE ROW LEVEL SECURITY;
	CREATE POLICY own ON spending_spans USING (mood = 'sad');
	SET ROLE tenant; SELECT DISTINCT mood FROM spending; TABLE runs_live}
);

is($shown, 'sad', q{a recording's view obeys the policies of its spans});
like($refusal, qr/cannot be shown under row security/, 'and a live view bypasses none');

for my $way (
	[ 'serial', '--single-transaction' ],
	[ 'parallel', '--jobs=2' ],
	[ 'schema_alone', '--schema-only' ]
  )
{
	my ($database, @options) = @$way;

	$node->safe_psql('postgres', "CREATE DATABASE $database");
	$node->command_checks_all([ 'pg_restore', '-d', $database, @options, "$folder/archive" ],
		0, [qr/^$/], [qr/^$/], "$database: pg_restore is silent");
	$node->safe_psql($database, write_sql(1, 600) . rows_sql(-6, -1))
	  if $database eq 'schema_alone';
	goes_on($node, $database, $database);
}

$node->stop;
done_testing();
