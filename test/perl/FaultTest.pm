# The workload that faults are thrown at: writers, the streams that follow them, and the check that
# each row was counted once.
#
# Time is a sequence, so no two rows share one, and only a slow commit puts them out of order. Each
# transaction writes either through the partitioned table or straight into one partition. One that
# did both could deadlock with DDL even without a stream.
package FaultTest;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(wait_for difference);
use WorkerTest qw(gate_sql);

our @EXPORT_OK = qw(
  create_workload stream_names exact_stream_names backfill_sql new_query_sql start_writers
  stop_writers caught_up_sql check_results);

my $PATIENT = q{max_commit_wait => '1 hour'};

# "copies" is how many windows each row counts in, where that is fixed.
my %streams = (
	tumbling => {
		window => 'tumble(ts, 20)',
		options => q{every => '0', changelog => true},
		copies => 1
	},
	hopping => {
		window => 'hop(ts, 10, 40)',
		options => q{every => '20 ms', watermark_by => '{k}'},
		copies => 4
	},
	sessions => {
		window => 'session(ts, 6)',
		options => q{every => '50 ms', emit => 'on_update', allowed_lateness => '30 seconds',
			changelog => true},
		copies => 1
	},
	sliding => { window => 'slidingwindow(ts, 8, 2)', options => q{every => '100 ms'} },
	counts => { window => 'count_window(5, order_by => ts)', options => q{every => '50 ms'} },
);

# These follow "charges", whose rows also come late, and are updated and deleted. Each has a query, and
# the same in plain SQL. No index serves the last, so the worker gathers its corrections.
my %corrected = (
	summed => [
		'SELECT k, tumble(ts, 50) AS during, sum(v) AS value FROM charges GROUP BY 1, 2',
		'SELECT k, ts / 50 * 50, sum(v) FROM charges GROUP BY 1, 2'
	],
	peaks => [
		'SELECT k, hop(ts, 50, 100) AS during, max(v) AS value FROM charges GROUP BY 1, 2',
		'SELECT k, ts / 50 * 50 - back, max(v) FROM charges, unnest(ARRAY[0, 50]) back GROUP BY 1, 2'
	],
	bursts => [
		'SELECT k, session(ts, 8) AS during, sum(v) AS value FROM charges GROUP BY 1, 2', q{
		SELECT k, min(ts), sum(v) FROM (
			SELECT *, count(*) FILTER (WHERE pause > 8) OVER (PARTITION BY k ORDER BY ts) AS burst
			FROM (SELECT *, ts - lag(ts) OVER (PARTITION BY k ORDER BY ts) AS pause FROM charges) c) c
		GROUP BY k, burst}
	],
	scanned => [
		'SELECT k, tumble(ts + 1, 50) AS during, min(v) AS value FROM charges GROUP BY 1, 2',
		'SELECT k, (ts + 1) / 50 * 50, min(v) FROM charges GROUP BY 1, 2'
	],
);

sub corrected_sql
{
	my ($name) = @_;

	return qq{SELECT windowing.create_stream('$name', '$corrected{$name}[0]',
		every => '100 ms', purge_after => NULL, ledger => true, $PATIENT);};
}

# The results that a fault may aim at.
sub stream_names
{
	return (sort(keys %streams, keys %corrected), qw(hasty cascaded outages_spans));
}

# Those that read the source and miss no row, so that computing them again changes nothing.
sub exact_stream_names
{
	my @names = sort keys %streams;

	return @names;
}

# Has the passes of a stream obey the table "mishaps".
sub mishap_trigger_sql
{
	my ($name) = @_;

	return "CREATE TRIGGER mishap AFTER INSERT ON $name FOR EACH ROW EXECUTE FUNCTION mishap();";
}

sub query_sql
{
	my ($name, $value) = @_;

	return qq{\$\$
		SELECT k, $streams{$name}{window} AS during, count(*) AS n, sum($value) AS total,
			count(DISTINCT v) AS kinds
		FROM events GROUP BY 1, 2\$\$};
}

sub stream_sql
{
	my ($name) = @_;
	my $query = query_sql($name, 'v');

	return "SELECT windowing.create_stream('$name', $query, $PATIENT, $streams{$name}{options});";
}

# SQL that gives a stream another query with the same answer. Every other one reads one more column,
# so that the triggers on the source are replaced.
sub new_query_sql
{
	my ($name) = @_;
	my $query = query_sql($name, ++$streams{$name}{queries} % 2 ? 'v + 0 * shelf' : 'v');

	return "SELECT windowing.alter_stream('$name', query => $query);";
}

# SQL that makes one more stream, which has all the rows so far to read in its first pass.
sub backfill_sql
{
	my ($name) = @_;

	$streams{$name} = { window => 'tumble(ts, 20)', options => q{every => '200 ms'}, copies => 1 };
	return stream_sql($name) . mishap_trigger_sql($name);
}

# "hasty" waits for no writer, so some of its rows are late, and it fails on those where v is 0.
sub create_workload
{
	my ($node) = @_;

	$node->safe_psql(
		'postgres', q{
		CREATE TABLE events (ts bigserial, k integer, v integer, shelf integer DEFAULT 0,
			PRIMARY KEY (ts, shelf)) PARTITION BY LIST (shelf);
		CREATE TABLE events_0 PARTITION OF events FOR VALUES IN (0);
		CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
		CREATE TABLE charges (id bigint PRIMARY KEY, ts bigint, k integer, v integer);
		CREATE INDEX ON charges (ts);

		CREATE TABLE mishaps (stream text, kind text);
		CREATE FUNCTION mishap() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN }
		  . gate_sql(q{SELECT FROM mishaps WHERE stream = TG_TABLE_NAME AND kind = 'stall'}) . q{
			IF EXISTS (SELECT FROM mishaps WHERE stream = TG_TABLE_NAME AND kind = 'fail') THEN
				RAISE 'out of order';
			END IF;
			RETURN NULL;
		END $$;}
		  . join('', map { stream_sql($_) } sort keys %streams)
		  . join('', map { corrected_sql($_) } sort keys %corrected) . qq{
		SELECT windowing.create_stream('hasty',
			'SELECT tumble(ts, 5) AS during, count(*) AS n, sum(100 / v) FROM events GROUP BY 1',
			every => '0', max_commit_wait => '0', on_late => 'side_output');
		SELECT windowing.create_stream('cascaded',
			'SELECT tumble(lower(during), 100) AS during, sum(n) AS n FROM tumbling GROUP BY 1',
			every => '50 ms', emit => 'on_update');
		SELECT windowing.record('outages', 'events', 'ts', '{k}', 'v < 8',
			every => '50 ms', $PATIENT);}
		  . join('', map { mishap_trigger_sql($_) } stream_names())
	);
	return;
}

my $WRITER = q{
	\set k random(0, 4)
	\set v random(0, 19)
	\set fate random(1, 100)
	\set shelf random(0, 1)
	BEGIN;
	\if random(0, 2) = 0
		INSERT INTO events_:shelf (k, v, shelf) SELECT :k, :v, :shelf FROM generate_series(0, :fate % 3);
	\else
		INSERT INTO events (k, v, shelf) SELECT :k, :v, i % 2 FROM generate_series(0, :fate % 3) i;
		\if :fate % 7 = 0
			SAVEPOINT undone;
			INSERT INTO events (k, v) VALUES (:k, -1);
			ROLLBACK TO undone;
		\endif
	\endif
	\set back random(1, 400)
	INSERT INTO charges SELECT id, greatest(id - CASE WHEN :v = 0 THEN :back ELSE 0 END, 0), :k, :v
	FROM currval('events_ts_seq') id;
	\if :back % 4 = 0
		UPDATE charges SET v = :v, k = (k + :shelf) % 5, ts = ts + :fate % 2 * 30
		WHERE id = (SELECT max(id) FROM charges WHERE id < (SELECT currval('events_ts_seq')) - :back);
	\elif :back % 10 = 1
		DELETE FROM charges
		WHERE id = (SELECT max(id) FROM charges WHERE id < (SELECT currval('events_ts_seq')) - :back);
	\endif
	\if :fate % 10 = 0
		\sleep :fate ms
	\endif
	\if :fate % 9 = 0
		ROLLBACK;
	\elif :fate % 4 = 0
		PREPARE TRANSACTION 'writer :client_id';
		COMMIT PREPARED 'writer :client_id';
	\else
		COMMIT;
	\endif
};

my $writers;

# Four clients write until stop_writers, or until the server goes down.
sub start_writers
{
	my ($node, $seed) = @_;
	my $script = $node->basedir . '/writer';

	append_to_file($script, $WRITER) if !-e $script;
	$writers = IPC::Run::start(
		[
			qw(pgbench --no-vacuum --client=4 --rate=100 --time=3600),
			"--random-seed=$seed",
			"--file=$script",
			$node->connstr('postgres') . ' application_name=writer'
		],
		'<',
		'/dev/null',
		'&>',
		$node->basedir . '/writers.log'
	);
	return;
}

# Also commits what they leave prepared.
sub stop_writers
{
	my ($node) = @_;

	$writers->kill_kill;
	undef $writers;
	wait_for($node, 'postgres',
		"SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'writer'");
	$node->safe_psql(
		'postgres', q{
		SELECT format('COMMIT PREPARED %L', gid) FROM pg_prepared_xacts WHERE gid ~ '^writer' \gexec}
	);
	return;
}

# A query that is true once no stream is failing, and each one's watermark has passed this time.
sub caught_up_sql
{
	my ($time) = @_;

	return "SELECT bool_and(status = 'running' AND coalesce(watermark_integer, 0) > $time)"
	  . ' FROM windowing.streams';
}

# Seals every window, and compares each stream with the source. The writers must have stopped.
sub check_results
{
	my ($node) = @_;
	my $sql = sub { $node->safe_psql('postgres', shift) };
	my $same = sub { is($sql->('SELECT ' . difference($_[0], $_[1])), 0, $_[2]) };
	my $rows = $sql->('SELECT count(*) FROM events');
	my @exact = (sort(keys %streams), qw(outages_spans cascaded));

	note "$rows rows";
	$sql->("SELECT windowing.advance('$_', 'infinity')") for @exact, 'hasty';

	for my $name (@exact)
	{
		my $expected = $name eq 'cascaded' ? $sql->('SELECT count(*) FROM tumbling') : $rows;

		is($sql->("SELECT * FROM windowing.verify('$name')"), '', "$name: verify finds nothing");
		is(
			$sql->(
				qq{SELECT rows_read, pending_rows, rows_late + (SELECT count(*) FROM ${name}_late)
				FROM windowing.streams WHERE stream = '$name'::regclass}
			),
			"$expected|0|0",
			"$name: each row was read once, and none was late or set aside"
		);
	}
	for my $name (grep { $streams{$_}{copies} } sort keys %streams)
	{
		is($sql->("SELECT sum(n) FROM $name"), $rows * $streams{$name}{copies}, "$name: the sum");
	}

	for my $name (sort keys %corrected)
	{
		$sql->("SELECT windowing.advance('$name', 'infinity')");
		$same->(
			"SELECT k, lower(during), value FROM $name",
			$corrected{$name}[1],
			"$name has followed every change"
		);
		is(
			$sql->(
				qq{SELECT rows_changed > 0 AND (SELECT sum(entry_sign * value) FROM ${name}_ledger)
					= (SELECT sum(value) FROM $name)
				FROM windowing.streams WHERE stream = '$name'::regclass}
			),
			't',
			'and so has its ledger'
		);
	}

	$same->(
		'SELECT k, lower(during), n, total, kinds FROM tumbling',
		'SELECT k, ts / 20 * 20, count(*), sum(v), count(DISTINCT v) FROM events GROUP BY 1, 2',
		'tumbling agrees with plain SQL'
	);
	$same->(
		'SELECT lower(during), n FROM cascaded',
		'SELECT ts / 100 * 100, count(*) FROM events GROUP BY 1',
		'so does the cascade'
	);
	$same->(
		'SELECT k, window_start, window_end FROM outages', q{
		SELECT k, ts, until FROM (
			SELECT *, lead(ts) OVER (PARTITION BY k ORDER BY ts) AS until
			FROM (SELECT *, lag(v < 8) OVER (PARTITION BY k ORDER BY ts) FROM events) e
			WHERE lag IS DISTINCT FROM (v < 8)) changes
		WHERE v < 8}, 'and the recording'
	);
	$same->(
		"SELECT k, during, n, total FROM ${_}_changes WHERE is_final",
		"SELECT k, during, n, total FROM $_",
		"$_: each window has one final change"
	) for qw(tumbling sessions);

	$same->(
		'SELECT lower(during), n, sum FROM hasty', q{
		SELECT ts / 5 * 5, count(*), sum(100 / nullif(v, 0)) FROM events e
		WHERE NOT EXISTS (SELECT FROM hasty_late l WHERE l.ts = e.ts) GROUP BY 1},
		'hasty has counted the rows that it has not set aside'
	);
	is(
		$sql->(
			q{SELECT rows_read, rows_late + rows_failed, rows_failed > 0,
				(SELECT sum(n) FROM hasty) + (SELECT count(*) FROM hasty_late)
			FROM windowing.streams WHERE stream = 'hasty'::regclass}
		),
		"$rows|" . $sql->('SELECT count(DISTINCT ts) FROM hasty_late') . "|t|$rows",
		'and lists the others once'
	);
	return;
}

# A test that dies leaves no writer behind.
END
{
	local $? = $?;
	$writers->kill_kill if $writers;
}

1;
