# What the tests of dumps, upgrades and replicas share: streams that are caught in mid-flow, and the
# check that they go on correctly in another place.
package MovingTest;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use Test::More;
use WindowingTest qw(difference);

our @EXPORT_OK = qw(create_streams insert_rows live_differences finishes_correctly);

# Each stream's query, and where it matters, plain SQL on the source that must give the same.
my %streams = (
	minutes => {
		query => q{SELECT tumble(ts, '1 minute') AS during, mood, place, count(*) AS n,
			sum(amount) AS total FROM app.events GROUP BY 1, 2, 3},
		options => q{changelog => true, ledger => true},
		expected =>
		  q{SELECT tstzrange(date_trunc('minute', ts), date_trunc('minute', ts) + '1 min'),
			mood, place, count(*), sum(amount) FROM app.events GROUP BY 1, 2, 3},
	},
	readings => {
		query => q{SELECT tumble_fill(ts, '10 seconds', '20 seconds') AS during, mood,
			last_known(place) AS place, last_known(mood, '5 minutes') AS latest,
			counter_increase(amount) AS rise FROM app.events GROUP BY 1, 2 HAVING count(*) > 0},
		options => q{every => NULL},
	},
	visits => {
		query => q{SELECT session(ts, '20 seconds') AS during, mood, avg(amount),
			count(DISTINCT place) AS places, max(ts) FROM app.events GROUP BY 1, 2},
		options => q{watermark_by => '{mood}'},
	},
	waiting => {
		query => q{SELECT hop(ts, '5 minutes', '1 hour') AS during, place, min(mood), count(*)
			FROM app.events GROUP BY 1, 2},
		options => q{every => NULL},
	},
	z_hours => {
		query => q{SELECT tumble(lower(during), '1 hour') AS during, mood, sum(n) AS n
			FROM app.minutes GROUP BY 1, 2},
		options => q{every => '0'},
		expected => q{SELECT tumble(ts, '1 hour'), mood, count(*)::numeric
			FROM app.events GROUP BY 1, 2},
	},
);

# insert_rows(node, database, first, last): a row every three seconds, with a pause now and then.
sub insert_rows
{
	my ($node, $database, $first, $last) = @_;

	$node->safe_psql(
		$database, qq{
		INSERT INTO app.events
		SELECT i, timestamptz '2024-01-01 00:00Z' + (i * 3 + i / 70 * 40) * interval '1 second',
			(enum_range(NULL::app.mood))[1 + i % 3], ROW('town ' || i % 2, i % 5)::app.place,
			i % 97 / 4.0
		FROM generate_series($first, $last) i}
	);
	return;
}

# create_streams(node, database) leaves rows 1 to 600 in the source, windows open in each stream,
# and rows in the inbox of "waiting" at least. An ordinary role, app, owns it all.
sub create_streams
{
	my ($node, $database) = @_;
	my $sql = q{
		CREATE ROLE app;
		CREATE SCHEMA app AUTHORIZATION app;
		SET ROLE app;
		CREATE TYPE app.mood AS ENUM ('sad', 'glad');
		ALTER TYPE app.mood ADD VALUE 'calm' BEFORE 'glad';
		CREATE TYPE app.place AS (town text, floor integer);
		CREATE TABLE app.events (gone integer, id integer, ts timestamptz,
			mood app.mood, place app.place, amount numeric) PARTITION BY HASH (id);
		ALTER TABLE app.events DROP gone;
		CREATE TABLE app.events_0 PARTITION OF app.events FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE app.events_1 PARTITION OF app.events FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		SELECT windowing.record('app.spending', 'app.events', 'ts', '{mood}', 'amount > 12',
			every => NULL);
		SELECT windowing.create_rollup('app.any_spending', 'app.spending', '{}');
	};

	for my $name (sort keys %streams)
	{
		$sql .= "SELECT windowing.create_stream('app.$name', \$\$$streams{$name}{query}\$\$,"
		  . " $streams{$name}{options});";
	}
	$node->safe_psql($database, $sql);
	insert_rows($node, $database, 1, 400);
	$node->safe_psql(
		$database, join '',
		map { "SELECT windowing.advance('app.$_');" } 'spending',
		sort keys %streams
	);
	insert_rows($node, $database, 401, 600);
	return;
}

# A query for how many rows differ between the streams' relations of this ending and the source,
# or between the roll-up and its recording.
sub differences
{
	my ($ending) = @_;
	my @counts = map {
		difference("SELECT during FROM $_", 'SELECT unnest(range_agg(during)) FROM app.spending')
	} 'app.any_spending', 'app.any_spending(NULL)';

	for my $name (sort keys %streams)
	{
		my $expected = $streams{$name}{expected} // $streams{$name}{query};
		my $row = "jsonb_populate_record(NULL::app.$name, to_jsonb(r))";

		push @counts, difference("SELECT ($row).* FROM app.$name$ending r", $expected);
	}
	return 'SELECT ' . join ' + ', @counts;
}

# live_differences(node, database) is 0 if each live view shows what the source's rows come to.
sub live_differences
{
	my ($node, $database) = @_;

	return $node->safe_psql($database, differences('_live'));
}

# finishes_correctly(node, database, name) adds rows after all others, seals every window, and tests
# that each row of the source was counted once.
sub finishes_correctly
{
	my ($node, $database, $name) = @_;
	my $spans = difference(
		'SELECT mood, window_start FROM app.spending', q{
		SELECT mood, ts FROM (SELECT *, lag(amount > 12, 1, false) OVER (PARTITION BY mood ORDER BY ts)
			FROM app.events) e WHERE amount > 12 AND NOT lag}
	);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	insert_rows($node, $database, 901, 1000);
	my ($status, undef, $messages) = $node->psql(
		$database, join '',
		map { "SELECT windowing.advance('app.$_', 'infinity');" } 'spending',
		sort keys %streams
	);

	is("$status $messages", '0 ', "$name: passes run, on the state that they find");
	is($node->safe_psql($database, differences('') . " + $spans"), 0, "$name: results are right");
	is(
		$node->safe_psql(
			$database, q{
			SELECT count(*) FILTER (WHERE rows_read = (SELECT count(*) FROM app.events)), sum(rows_late),
				(SELECT count(*) = max(change_id) FROM app.minutes_changes),
				(SELECT count(*) = max(entry_id) AND sum(entry_sign * n) = (SELECT sum(n) FROM app.minutes)
					FROM app.minutes_ledger)
			FROM windowing.streams WHERE source = 'app.events'::regclass}
		),
		'5|0|t|t',
		"$name: each row was read once, and the logs run on"
	);
	return;
}

1;
