#!/usr/bin/perl
# The worker does a backlog, a backfill and a large correction in many passes, and goes on from the
# last after a crash. Without an index, it gathers corrections.
#
# The stream's query calls gate(ts), which holds a pass up at one chosen time. A stream's first
# passes are small, so by then some have committed, however fast the machine is.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node eventually wait_for difference);
use WorkerTest qw(gate_sql held_workers_sql log_since);

my $node = start_node(
	'bounded',
	preload => 1,
	conf => "restart_after_crash = on\nwindowing.max_step_time = '10 ms'"
);
my $ROWS = 20000;
my $APPLY = q{on_late => 'apply', purge_after => NULL};
my $NO_DIFFERENCE = ', bit_or(v) AS bits';    # so that a correction reads the source
my $query;

sub sql
{
	my ($statements) = @_;

	return $node->safe_psql('postgres', $statements);
}

# Starts afresh, with a row at each time from 1 to $rows.
sub new_source
{
	my ($rows, $index) = @_;

	sql(
		qq{SET client_min_messages = warning;
		SELECT windowing.drop_stream('s', if_exists => true);
		DROP TABLE IF EXISTS events;
		CREATE TABLE events (ts bigint, k integer, v integer, note text);
		INSERT INTO events SELECT i, i % 5, i % 7 FROM generate_series(1, $rows) i;}
		  . ($index ? 'CREATE INDEX ON events (ts)' : '')
	);
	return;
}

sub create
{
	my ($window, $options, $more) = @_;

	$query =
		"SELECT k, $window AS during, count(*) AS n, max(v) AS most"
	  . ($more // '')
	  . ' FROM events WHERE gate(ts) GROUP BY 1, 2';
	sql(
		qq{SELECT windowing.create_stream('s', \$\$$query\$\$,
		every => '20 ms', idle_timeout => NULL, $options)}
	);
	return;
}

sub status
{
	my ($columns) = @_;

	return "SELECT $columns FROM windowing.streams WHERE stream = 's'::regclass";
}

sub set_gate
{
	my ($time) = @_;

	sql("SELECT setval('gate', $time)");
	return;
}

sub await_gate
{
	wait_for($node, 'postgres', held_workers_sql('count(*) > 0'));
	return;
}

# Leaves a stream paused, with what it had committed before it came to the gate.
sub pause_at_gate
{
	await_gate();
	sql("SELECT windowing.pause('s')");
	set_gate(-1);
	return;
}

sub crash_at_gate
{
	my $offset = -s $node->logfile;

	await_gate();
	kill 'KILL', sql(held_workers_sql('min(pid)'));
	$node->wait_for_log(qr/ready to accept connections/, $offset);
	await_gate();
	return;
}

sub await_rest
{
	wait_for(
		$node, 'postgres', q{
		SELECT bool_and(status = 'running' AND pending_for = '0' AND NOT is_behind AND held_since = '-infinity')
		FROM windowing.streams JOIN windowing.stream_progress ON result = stream}
	);
	return;
}

sub live_is_right
{
	my ($test_name) = @_;
	my $columns = sql("SELECT string_agg(attname, ', ' ORDER BY attnum) FROM pg_attribute"
		  . " WHERE attrelid = 's'::regclass AND attnum > 0");

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(sql('SELECT ' . difference("SELECT $columns FROM s_live", $query)), 0, $test_name);
}

sql(
	q{CREATE SEQUENCE gate MINVALUE -1 START -1;
	CREATE FUNCTION gate(ts bigint) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
		IF ts % 1000 = 0 AND current_query() ~ '^pass of' THEN }
	  . gate_sql('SELECT FROM public.gate WHERE last_value = ts') . q{
		END IF;
		RETURN true;
	END $$}
);

note 'A backlog, whose newest rows come first';
new_source(0);
create('tumble(ts, 10)', q{on_late => 'side_output', changelog => true});
await_rest();
set_gate(1000);
sql("INSERT INTO events SELECT i, i % 5, i % 7 FROM generate_series($ROWS, 1, -1) i");
crash_at_gate();
is(sql(status("rows_read BETWEEN 1 AND $ROWS - 1, rows_read + pending_rows, watermark_integer")),
	"t|$ROWS|", 'a part of it outlasts a crash, and has moved no watermark');
live_is_right('the live view has all of it');
set_gate(-1);
await_rest();
is(sql(status('rows_read, rows_late, watermark_integer')), "$ROWS|0|$ROWS", 'no row is late');
live_is_right('the result is right');
is(
	sql(
		q{SELECT count(DISTINCT xmin::text) > 1, count(*) = (SELECT count(*) FROM s), bool_and(is_final)
		FROM s_changes}
	),
	't|t|t',
	'its windows are sealed in several passes, and each is written once'
);

new_source(0);
create('state_window(ts, v < 3)', q{on_late => 'side_output'});
await_rest();
sql(
	qq{INSERT INTO events SELECT i, i % 5, i % 7 FROM generate_series(1, $ROWS) i
	ORDER BY i = 7001, i}
);
await_rest();
is(sql(status('rows_read, rows_late')), "$ROWS|0", 'runs wait for an old row at its very end');
live_is_right('and are right');

note 'Values that are carried from window to window';
new_source($ROWS, 'indexed');
sql('DELETE FROM events WHERE k > 0 AND ts % 4000 > 1000');
create('hop(ts, 500, 1500)', $APPLY, ', counter_increase(v) AS rise, time_integral(v, 1) AS area');
await_rest();
live_is_right('they are right after a backfill in parts');
sql(
	qq{INSERT INTO events SELECT i, i % 5, i % 7 FROM generate_series($ROWS + 5000, $ROWS + 1, -1) i;
	UPDATE events SET v = nullif(ts % 3, 0) WHERE ts % 4000 BETWEEN 900 AND 1000}
);
await_rest();
live_is_right('and after a backlog and a correction');

note 'What belongs together';
new_source($ROWS);
create('tumble(ts, 100)', q{on_late => 'apply'}, ', sum(length(note)) AS bytes');
await_rest();
sql(
	q{SELECT windowing.pause('s');
	BEGIN;
	DELETE FROM events WHERE ts <= 5000;
	INSERT INTO events SELECT i, i % 5, 9 FROM generate_series(1, 4000) i;
	COMMIT;
	SELECT windowing.resume('s')}
);
await_rest();
is(sql(status('rows_changed, rows_purged')), '5000|0', 'a reload is not taken for a purge');
live_is_right('and it corrects the windows');

# The first pass takes 500 rows, which ends among the pieces of the large one.
new_source(0);
create('tumble(ts, 100)', $APPLY, ', sum(length(note)) AS bytes');
await_rest();
sql(
	q{INSERT INTO events SELECT i, 1, 1, CASE WHEN i = 498 THEN repeat('x', 9000000) END
	FROM generate_series(1, 1000) i}
);
await_rest();
live_is_right('a large row is read whole');

note 'A backfill';
for my $policy ('apply', 'side_output')
{
	new_source($ROWS, 'indexed');
	sql('INSERT INTO events VALUES (NULL, 1, 1)');
	set_gate(15000);
	create('session(ts, 3)', "on_late => '$policy', purge_after => NULL");
	$query =~ s/WHERE/WHERE ts IS NOT NULL AND/;
	crash_at_gate();
	pause_at_gate();
	is(
		sql(status('rows_read BETWEEN 1 AND 15000, watermark_integer IS NOT NULL')),
		$policy eq 'apply' ? 't|t' : 't|f',
		"$policy: a part of it outlasts a crash, and seals windows only if they can be corrected"
	);
	live_is_right("$policy: the live view has all rows");
	is(sql(q{SELECT * FROM windowing.verify('s')}), '', "$policy: verify finds nothing");

	# Rows change on both sides of what has been read, and move from one side to the other.
	sql(
		qq{INSERT INTO events SELECT i, 1, 50 FROM generate_series(1, $ROWS, 97) i;
		UPDATE events SET v = 60 WHERE ts % 89 = 0;
		UPDATE events SET ts = $ROWS - ts WHERE ts % 83 = 0;
		DELETE FROM events WHERE ts % 79 = 0;
		SELECT windowing.resume('s')}
	);
	await_rest();
	live_is_right("$policy: changes during it count");
	is(sql(status(q{rows_late, (SELECT string_agg(late_reason, ',') FROM s_late)})),
		'0|no_time', "$policy: no row is late, and one without a time is listed once");
}

new_source($ROWS, 'indexed');
set_gate(15000);
create('tumble(ts, 10)', $APPLY);
pause_at_gate();

my $dump = $node->basedir . '/dump.sql';

sql('CREATE DATABASE restored');
$node->command_ok([ 'pg_dump', '-f', $dump, 'postgres' ], 'a dump is taken in a backfill');
$node->safe_psql('restored', "\\i $dump\nSELECT windowing.resume('public.s')");
eventually($node, 'restored', status('status, rows_read'),
	"running|$ROWS", 'the restored stream goes on from there');
is(
	$node->safe_psql(
		'restored', 'SELECT ' . difference('SELECT k, during, n, most FROM s_live', $query)
	),
	0,
	'and is right'
);
sql('DROP DATABASE restored WITH (FORCE); CHECKPOINT');

my $sealed = sql('SELECT max(upper(during)) FROM s');
my $wider = $query =~ s/ FROM/, min(v) AS least FROM/r;

sql("SELECT windowing.alter_stream('s', query => \$\$$wider\$\$)");
is(sql(status('rows_read')), $ROWS, 'alter_stream finishes a backfill');
is(sql("SELECT count(*) FROM s_live WHERE (least IS NULL) <> (upper(during) <= $sealed)"),
	0, 'only the windows that were sealed lack a new column');

new_source($ROWS, 'indexed');
set_gate(2000);
create('tumble(ts, 10)', q{purge_after => '1000 seconds'});
pause_at_gate();
sql(
	qq{DELETE FROM events WHERE ts < 5000;
	SELECT windowing.advance('s');
	DELETE FROM events WHERE ts = $ROWS - 500;
	SELECT windowing.advance('s')}
);
is(sql(status('rows_changed')), 1, 'a purge in a backfill does not make the source seem a queue');

note 'A large correction';

# The changed rows are not at the gate's time, so only the scan of the source comes to it. The trigger
# makes each window take longer than a pass should.
sub begin_correction
{
	new_source($ROWS, 'indexed');
	create('tumble(ts, 1000)', "$APPLY, changelog => true", $NO_DIFFERENCE);
	await_rest();
	sql(
		q{CREATE OR REPLACE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
			AS $$ BEGIN PERFORM pg_sleep(0.02); RETURN NULL; END $$;
		CREATE TRIGGER dawdle AFTER UPDATE ON s FOR EACH ROW EXECUTE FUNCTION dawdle()}
	);
	set_gate(15000);
	sql('UPDATE events SET v = 99 WHERE ts % 1000 = 5');
	return;
}

begin_correction();
crash_at_gate();
pause_at_gate();
is(
	sql(
		status(
			q{pending_rows, pending_for > '0', (SELECT count(*) BETWEEN 1 AND 15 FROM s WHERE most = 99)}
		)
	),
	'0|t|t',
	'a part of it outlasts a crash, and the rest is shown as pending'
);
is(sql(q{SELECT count(*) + (SELECT count(*) FROM s WHERE most = 99) FROM windowing.verify('s')}),
	20, 'verify finds the windows that still wait');
sql(q{UPDATE events SET v = 98 WHERE ts IN (6, 19006); SELECT windowing.resume('s')});
await_rest();
live_is_right('the worker finishes it');
is(sql(q{SELECT count(*) FROM s_changes WHERE change_op = 'update'}),
	22, 'each window changes once');

for my $call (q{advance('s')}, q{repair('s', 0, 10)})
{
	begin_correction();
	pause_at_gate();
	sql("SELECT windowing.$call");
	live_is_right("so does $call");
}

begin_correction();
pause_at_gate();
sql(
	q{SET windowing.deletes = 'purge';
	DELETE FROM events WHERE ts = 17500;
	SELECT windowing.advance('s')}
);
is(sql(q{SELECT string_agg(lower(during)::text, ',') FROM s WHERE k = 0 AND most < 99}),
	17000, 'a window that is purged while it waits is not computed again');
is(sql('SELECT late_reason FROM s_late'), 'frozen', 'and that is listed');

# The lookup makes each correction a recomputation, which has to wait for the rest of the backlog.
new_source(2000, 'indexed');
sql('CREATE TABLE keys AS SELECT generate_series(0, 4) AS k');
sql(
	q{SELECT windowing.create_stream('s', 'SELECT tumble(ts, 100) AS during, sum(v) FROM events
		JOIN keys USING (k) GROUP BY 1', every => '20 ms', purge_after => '50 seconds')}
);
await_rest();
my $sum = sql('SELECT sum(v) + 1000 FROM events WHERE ts < 100');

sql(
	qq{SELECT windowing.pause('s');
	UPDATE events SET v = v + 1000 WHERE ts = 90;
	INSERT INTO events SELECT 2000, 1, 1 FROM generate_series(1, 5 * $ROWS);
	DELETE FROM events WHERE ts < 50;
	SELECT windowing.resume('s')}
);
await_rest();
is(sql('SELECT sum, (SELECT count(*) FROM s_late) FROM s WHERE lower(during) = 0'),
	"$sum|0", 'but a sum has taken the change by then');

note 'Corrections without an index';

# A scan that has taken a second is followed by a rest of nine. What must not happen meanwhile is only
# checked if the machine is fast enough to look by then.
new_source(2000);
create('tumble(ts, 100)', "$APPLY, changelog => true", $NO_DIFFERENCE);
await_rest();
set_gate(1000);
sql('UPDATE events SET v = 99 WHERE ts = 1005');
await_gate();
my $rest_ends = sql(q{SELECT pg_sleep(1); SELECT now() + '9 s'}) =~ s/^\s+//r;
set_gate(-1);
await_rest();

my $resting = "now() < '$rest_ends'";

sql('UPDATE events SET v = 98 WHERE ts = 5; INSERT INTO events VALUES (2150, 1, 1)');
eventually($node, 'postgres', status('rows_read, watermark_integer'),
	'2001|2150', 'inserts go on, and close windows');
is(sql("SELECT count(*) FROM s WHERE most = 98 AND $resting"), 0, 'while a correction waits');
sql('UPDATE events SET v = 97 WHERE ts = 2150; INSERT INTO events VALUES (2350, 1, 1)');
wait_for($node, 'postgres', status('rows_read'), 2002);
is(sql("SELECT count(*) FROM s WHERE lower(during) = 2100 AND $resting"),
	0, 'a window that waits for one is not sealed');
await_rest();
live_is_right('the next scan makes them all');
is(sql('SELECT string_agg(most::text, $$,$$) FROM s_changes WHERE lower(during) = 2100'),
	97, 'and that window is written once');

note 'A cascade whose open session falls apart during a backlog';
new_source($ROWS, 1);
$query = 'SELECT session(lower(during), 2) AS during, count(*) AS n FROM ticks GROUP BY 1';
sql(
	qq{SELECT windowing.create_stream('ticks', 'SELECT tumble(ts, 1) AS during, count(*) FROM events GROUP BY 1',
		emit => 'on_update', watermark_delay => '1 day', every => NULL, $APPLY);
	SELECT windowing.advance('ticks');
	SELECT windowing.create_stream('s', '$query', emit => 'on_update', every => NULL);
	SELECT windowing.advance('s');
	DELETE FROM events WHERE ts % 5 <> 0;
	INSERT INTO events VALUES (2 * $ROWS);
	SELECT windowing.advance('ticks', 2 * $ROWS);
	SELECT windowing.alter_stream('s', every => '20 ms')}
);
wait_for($node, 'postgres', "SELECT count(*) FROM s WHERE n = 1", $ROWS / 5 + 1);
is(sql('SELECT count(*) FROM s WHERE n > 1'), 0, 'the row of the old session is gone');
sql(q{SELECT windowing.drop_stream('s'), windowing.drop_stream('ticks')});

is(join("\n", grep { /ERROR|WARNING|PANIC|TRAP/ } split /\n/, log_since($node, 0)),
	'', 'nothing went wrong');

note 'A backlog that one pass cannot hold';
new_source(0);
sql(
	q{ALTER DATABASE postgres SET windowing.max_step_time = '400 ms';
	ALTER DATABASE postgres SET work_mem = '64 kB';
	ALTER DATABASE postgres SET temp_file_limit = '1 MB'}
);
create('tumble(ts, 1)', $APPLY);
await_rest();
sql("INSERT INTO events SELECT i, 1, 1 FROM generate_series(1, $ROWS) i");
await_rest();
like(log_since($node, 0), qr/exceeds temp_file_limit/, 'a pass fails for its size');
is(sql('SELECT count(*) FROM s'), $ROWS - 1, 'and smaller ones get through');

$node->stop;
done_testing();
