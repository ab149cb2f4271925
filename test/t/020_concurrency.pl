#!/usr/bin/perl
# Eight writers stamp their rows with the clock, roll some back and commit some slowly, while the
# worker runs streams that allow no disorder at all. Each committed row is counted, and none is late.

use strict;
use warnings FATAL => 'all';

use Test::More;
use WindowingTest qw(start_node eventually);

my $node = start_node('concurrency', preload => 1);

$node->safe_psql(
	'postgres', q{
	CREATE TABLE events (ts timestamptz DEFAULT clock_timestamp(), k int, v int)
		PARTITION BY LIST (k);
	CREATE TABLE events_0 PARTITION OF events FOR VALUES IN (0);
	CREATE TABLE events_rest PARTITION OF events DEFAULT;
}
);

# Each window is given with its options. None overlap, so their counts add up to the rows.
my %streams = (
	tumbling => [ q{tumble(ts, '20 ms')}, q{every => '0'} ],
	sessions => [ q{session(ts, '3 ms')}, q{every => '10 ms', emit => 'on_update'} ],
	by_key => [ q{tumble(ts, '20 ms')}, q{every => '10 ms', watermark_by => '{k}'} ],
	counts => [ 'count_window(1, order_by => ts)', q{every => '10 ms'} ]
);

for my $name (sort keys %streams)
{
	my ($window, $options) = @{ $streams{$name} };

	$node->safe_psql(
		'postgres', qq{
		SELECT windowing.create_stream('$name', \$\$
			SELECT k, $window AS during, count(*) AS n, max(ts) AS newest FROM events GROUP BY 1, 2
		\$\$, watermark_delay => '0', max_commit_wait => '1 hour', on_late => 'side_output',
			$options)}
	);
}
$node->safe_psql(
	'postgres', q{
	SELECT windowing.create_stream('cascaded', $$
		SELECT tumble(lower(during), '100 ms'), sum(n) AS n FROM tumbling GROUP BY 1
	$$, every => '10 ms', emit => 'on_update', on_late => 'side_output')}
);

$node->pgbench(
	'--no-vacuum --client=8 --transactions=250',
	0,
	[qr{processed: 2000/2000}],
	[qr{^$}],
	'no writer fails',
	{
		'020_writer' => q{
			\set k random(0, 4)
			\set fate random(1, 100)
			BEGIN;
			\if :k = 0
				INSERT INTO events_0 (k, v) VALUES (0, :fate);
			\else
				INSERT INTO events (k, v) SELECT :k, generate_series(1, 3);
			\endif
			\if :fate % 7 = 0
				SAVEPOINT undone;
				INSERT INTO events (k, v) VALUES (:k, -1);
				ROLLBACK TO undone;
			\endif
			\if :fate % 10 = 0
				\sleep :fate ms
			\endif
			\if :fate % 9 = 0
				ROLLBACK;
			\else
				COMMIT;
			\endif
		}
	}
);

my $rows = $node->safe_psql('postgres', 'SELECT count(*) FROM events');

for my $name (sort(keys %streams), 'cascaded')
{
	if ($name ne 'cascaded')
	{
		eventually($node, 'postgres',
			"SELECT rows_read FROM windowing.streams WHERE stream = '$name'::regclass",
			$rows, "$name: the worker reads each committed row once");
	}
	eventually($node, 'postgres', "SELECT bool_or(is_final), sum(n) FROM ${name}_live",
		"t|$rows", "$name: the worker seals windows, and the live view has every row");
}

for my $name (sort(keys %streams), 'cascaded')
{
	$node->safe_psql('postgres', "SELECT windowing.advance('$name', 'infinity')");
	is($node->safe_psql('postgres', "SELECT sum(n) FROM $name"), $rows, "$name: all are counted");
	is($node->safe_psql('postgres', "TABLE ${name}_late"), '', "$name: none is late");
	is($node->safe_psql('postgres', "SELECT * FROM windowing.verify('$name')"),
		'', "$name: the results are those of the query");
}

unlike(PostgreSQL::Test::Utils::slurp_file($node->logfile), qr/ERROR|WARNING/, 'no pass failed');

$node->stop;
done_testing();
