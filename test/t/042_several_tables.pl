#!/usr/bin/perl
# Each table of a UNION ALL gets what a single source has: its writers are waited for, the worker's passes
# are bounded, and neither a crash nor a dump loses a row or counts one twice.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node eventually wait_for difference);
use WorkerTest qw(gate_sql held_workers_sql);

my $node = start_node(
	'several',
	preload => 1,
	conf => "max_prepared_transactions = 1\nwindowing.max_step_time = '10 ms'"
);
my $database = 'postgres';
my $query = q{SELECT tumble(ts, 100) AS during, k, count(*) AS n, max(v) AS most
	FROM (SELECT ts, k, v FROM a UNION ALL SELECT ts, k, -v FROM b) u WHERE gate(ts) GROUP BY 1, 2};
my $LIVE = 'SELECT during, k, n, most FROM s_live';

sub sql
{
	my ($statements) = @_;

	return $node->safe_psql($database, "SET client_min_messages = warning; $statements");
}

sub status
{
	my ($columns) = @_;

	return "SELECT $columns FROM windowing.streams WHERE stream = 's'::regclass";
}

sub rows
{
	my ($table, $since, $until, $step) = @_;

	return "INSERT INTO $table SELECT i, i % 3, i FROM generate_series($since, $until, $step) i;";
}

# Starts afresh. The second table is partitioned.
sub new_stream
{
	my ($first_rows, $options, $persistence) = @_;

	sql(
		qq{SELECT windowing.drop_stream('s', if_exists => true); DROP TABLE IF EXISTS a, b;
		CREATE TABLE a (ts bigint, k integer, v integer);
		CREATE TABLE b (LIKE a) PARTITION BY RANGE (ts);
		CREATE $persistence TABLE b_old PARTITION OF b FOR VALUES FROM (0) TO (250);
		CREATE TABLE b_new PARTITION OF b FOR VALUES FROM (250) TO (MAXVALUE);
		CREATE INDEX ON a (ts); CREATE INDEX ON b (ts); $first_rows
		SELECT windowing.create_stream('s', \$\$$query\$\$, $options)}
	);
	return;
}

sub crash
{
	$node->stop('immediate');
	$node->start;
	return;
}

sql(
	q{CREATE TABLE gates (ts bigint);
	CREATE FUNCTION hold() RETURNS void LANGUAGE plpgsql AS $$ BEGIN }
	  . gate_sql('SELECT FROM gates') . q{ END $$;
	CREATE FUNCTION gate(t bigint) RETURNS boolean LANGUAGE plpgsql STABLE
		AS $$ BEGIN IF t = 9000 THEN PERFORM hold(); END IF; RETURN true; END $$}
);

# Rule 3. A late row would be left out of its window.
new_stream('', q{on_late => 'side_output', every => NULL}, '');
sql(
	q{SELECT windowing.advance('s'); BEGIN; INSERT INTO b_old VALUES (5, 0, 1); PREPARE TRANSACTION 'slow'}
);
sql(rows('a', 0, 300, 10) . rows('b', 1, 300, 10) . q{SELECT windowing.advance('s')});
is(sql(status('watermark_integer')), '', 'the watermark waits for a writer of the second table');
like(sql(status('waiting_for')), qr/that wrote to public\.b;/, 'waiting_for names that table');
crash();
is(sql(q{SELECT windows_emitted FROM windowing.advance('s')}), 0, 'also after a crash');
sql(q{COMMIT PREPARED 'slow'; SELECT windowing.advance('s')});
is(sql(status('watermark_integer, rows_late, ' . difference($LIVE, $query))),
	'291|0|0', 'its row is in time');

# A backfill and a backlog, of tables that differ in density. A crash comes in the middle of each.
my $rows = rows('a', 1, 12000, 1) . rows('b', 0, 12000, 4);
for my $work ('backfill', 'backlog')
{
	my $done = status('rows_read, rows_late, watermark_integer');

	sql('INSERT INTO gates VALUES (9000)');
	new_stream($work eq 'backfill' ? $rows : '', q{on_late => 'side_output', every => '20 ms'}, '');
	if ($work eq 'backlog')
	{
		wait_for($node, $database, 'SELECT bool_or(backfilled) FROM windowing.stream_progress',
			't');
		sql("BEGIN; $rows COMMIT");
	}
	wait_for($node, $database, held_workers_sql('count(*)'), 1);
	is(sql(status('rows_read BETWEEN 1 AND 15000')), 't', "a part of the $work is committed");
	crash();
	sql('DELETE FROM gates');
	eventually($node, $database, $done, '15001|0|12000', 'the rest follows, and no row is late');
	is(sql('SELECT ' . difference($LIVE, $query)), 0, 'the result is right');
}

# The worker notices that a table has become idle, though no row comes to wake it.
new_stream(
	rows('a', 0, 300, 10), q{every => '20 ms', time_unit => '1 hour', idle_timeout => '200 ms',
	watermark_delay => '0'}, ''
);
eventually($node, $database, 'SELECT count(*) FROM s',
	9, 'an empty table is not waited for for ever');

# A crash empties one partition of one table. The window from 200 could only be corrected from its rows.
new_stream(rows('a', 0, 500, 10) . rows('b', 0, 500, 10), 'every => NULL', 'UNLOGGED');
sql(qq{SELECT windowing.advance('s'); CREATE TABLE before AS $LIVE});
crash();
sql(q{UPDATE a SET v = -1000 WHERE ts = 290; SELECT windowing.advance('s')});
is(sql('SELECT ' . difference($LIVE, 'TABLE before')), 0,
	'a crash is a purge of an unlogged table');
is(sql('SELECT ts, late_reason FROM s_late'),
	'290|frozen', 'that freezes the windows for the other');

# The same for a table that a new query adds, and that has had no row since.
my $without_b = $query =~ s/ UNION ALL.* b\)/)/r;
new_stream(rows('a', 0, 500, 10) . rows('b', 0, 240, 10), 'every => NULL', 'UNLOGGED');
sql(
	qq{SELECT windowing.alter_stream('s', query => \$\$$without_b\$\$);
	SELECT windowing.alter_stream('s', query => \$\$$query\$\$); SELECT windowing.repair('s');
	DROP TABLE before; CREATE TABLE before AS $LIVE}
);
crash();
sql(q{UPDATE a SET v = -1000 WHERE ts = 290; SELECT windowing.advance('s')});
is(sql('SELECT ts, late_reason FROM s_late'), '290|frozen', 'an added table is no exception');

# A dump has rows and changes that wait in each inbox, and a listed row of the second table.
new_stream(rows('a', 0, 500, 10) . rows('b', 0, 400, 10),
	q{on_late => 'side_output', every => NULL}, '');
sql(
	q{SELECT windowing.advance('s'); INSERT INTO b VALUES (7, 1, -50); SELECT windowing.advance('s');}
	  . rows('a', 501, 700, 10)
	  . 'UPDATE b SET v = -999 WHERE ts = 400; DROP TABLE before');
my $dump = $node->basedir . '/dump';
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'pg_dump');
for my $way ([ 'parallel', [ '-j', 2 ] ], [ 'in_two_parts', ['--schema-only'], ['--data-only'] ])
{
	($database, my @runs) = @$way;
	$node->safe_psql('postgres', "CREATE DATABASE $database");
	$node->command_ok([ 'pg_restore', '--exit-on-error', @$_, '-d', $database, $dump ],
		"pg_restore @$_")
	  for @runs;
	sql(rows('b', 401, 600, 10) . q{SELECT windowing.advance('s')});
	is(sql(status('rows_read, watermark_integer')),
		'133|591', "$database: each table goes on where it was");
	is(
		sql('SELECT late_detail FROM s_late'),
		'row of public.b (ts,k,v) = (7,1,-50)',
		'the row is listed'
	);
	is(sql(q{SELECT * FROM windowing.repair('s')}), '0|1|0|1', 'and is all that the result lacks');
	is(sql('SELECT ' . difference($LIVE, $query)), 0, 'which then is right');
}

# Without its data, the stream starts from what the tables then get.
$database = 'empty';
$node->safe_psql('postgres', "CREATE DATABASE $database");
$node->command_ok([ 'pg_restore', '--exit-on-error', '--schema-only', '-d', $database, $dump ],
	'only the schema');
sql(rows('b', 0, 300, 10) . rows('a', 0, 200, 10) . q{SELECT windowing.advance('s')});
is(sql(status('watermark_integer, ' . difference($LIVE, $query))),
	'200|0', 'the stream follows both tables');
sql(q{SELECT windowing.drop_stream('s')});
is(sql('SELECT count(*) FROM windowing.stream_progress'), 0, 'and leaves nothing behind');

done_testing();
