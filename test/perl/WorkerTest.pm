# What the tests of the background worker share: a small stream, and ways to hold up its passes.
#
# The stream NAME counts the rows of NAME_events in windows of 10. Each row that feed_sql adds lies
# in the window after the last, and so closes exactly one.
package WorkerTest;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(eventually wait_for);

our @EXPORT_OK = qw(
  stream_sql add_stream feed_sql caught_up_sql flows workers_sql held_workers_sql
  trigger_sql gate_sql long_pass_sql begin_long_pass end_long_pass await_sql round_trips_sql log_since);

sub stream_sql
{
	my ($name, $every) = @_;

	$every = defined $every ? "'$every'" : 'NULL';
	return qq{
		CREATE TABLE ${name}_events (ts bigint);
		INSERT INTO ${name}_events VALUES (0);
		SELECT windowing.create_stream('$name',
			'SELECT tumble(ts, 10) AS during, count(*) AS n FROM ${name}_events GROUP BY during',
			every => $every);};
}

sub add_stream
{
	my ($node, $database, $name, $every) = @_;

	$node->safe_psql($database, stream_sql($name, $every));
	return;
}

sub feed_sql
{
	my ($name) = @_;

	return "INSERT INTO ${name}_events SELECT max(ts) + 10 FROM ${name}_events;";
}

# True when every closed window has been emitted. It calls nothing of the extension.
sub caught_up_sql
{
	my ($name) = @_;

	return "SELECT (SELECT count(*) FROM $name) = (SELECT count(*) - 1 FROM ${name}_events)";
}

# One test: a new row closes a window, and the worker emits it.
sub flows
{
	my ($node, $database, $name, $test_name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	$node->safe_psql($database, feed_sql($name));
	return eventually($node, $database, caught_up_sql($name), 't', $test_name);
}

sub workers_sql
{
	my ($select, $condition) = @_;

	$condition //= 'true';
	return "SELECT $select FROM pg_stat_activity "
	  . "WHERE backend_type = 'windowing worker' AND $condition";
}

# Has the stream's passes run these PL/pgSQL statements for each window that they emit.
sub trigger_sql
{
	my ($name, $statements) = @_;

	return qq{
		CREATE OR REPLACE FUNCTION ${name}_trigger() RETURNS trigger LANGUAGE plpgsql
			AS \$\$ BEGIN $statements RETURN NULL; END \$\$;
		CREATE OR REPLACE TRIGGER test AFTER INSERT ON $name
			FOR EACH ROW EXECUTE FUNCTION ${name}_trigger();};
}

# PL/pgSQL statements that wait for as long as a query has rows. They take a lock to show it, which
# lasts as long as the pass does; the wait event comes and goes.
sub gate_sql
{
	my ($query) = @_;

	return "WHILE EXISTS ($query) LOOP"
	  . ' PERFORM pg_advisory_xact_lock_shared(1), pg_sleep(0.05); END LOOP;';
}

# As workers_sql, for those whose pass has come to a closed gate.
sub held_workers_sql
{
	my ($select, $condition) = @_;

	return workers_sql($select,
		"pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND objid = 1 AND objsubid = 1)"
		  . ' AND '
		  . ($condition // 'true'));
}

# Gives the stream a pass to run that will last until end_long_pass.
sub long_pass_sql
{
	my ($name) = @_;

	return
		"CREATE TABLE IF NOT EXISTS ${name}_gate (); INSERT INTO ${name}_gate DEFAULT VALUES;"
	  . trigger_sql($name, gate_sql("TABLE public.${name}_gate"))
	  . feed_sql($name);
}

# Returns once a worker is in that pass.
sub begin_long_pass
{
	my ($node, $database, $name) = @_;

	$node->safe_psql($database, long_pass_sql($name));
	wait_for(
		$node,
		'postgres',
		held_workers_sql(
			'count(*) = 1', "datname = '$database' AND query = 'pass of stream public.$name'"
		)
	);
	return;
}

sub end_long_pass
{
	my ($node, $database, $name) = @_;

	$node->safe_psql($database, "DELETE FROM ${name}_gate");
	return;
}

# Waits in the server until a query gives true. All the waits of a session share one deadline.
sub await_sql
{
	my ($query) = @_;

	return qq{
		DO \$\$ BEGIN
			WHILE ($query) IS NOT TRUE LOOP
				ASSERT clock_timestamp() - (SELECT backend_start FROM pg_stat_get_activity(pg_backend_pid()))
					< '$PostgreSQL::Test::Utils::timeout_default s', 'timed out';
				PERFORM pg_sleep(0.002), pg_stat_clear_snapshot();
			END LOOP;
		END \$\$;};
}

# Feeds the stream and waits for its window, so many times over that the deadline would pass if
# each had to wait for the slow poll. The feeding statement goes in place of "%s".
sub round_trips_sql
{
	my ($name, $format) = @_;
	my $round = sprintf($format // '%s', feed_sql($name)) . await_sql(caught_up_sql($name));

	return $round x 50;
}

# What the server has logged, from an offset on.
sub log_since
{
	my ($node, $offset) = @_;

	return slurp_file($node->logfile, $offset);
}

1;
