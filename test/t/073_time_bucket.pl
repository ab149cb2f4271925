#!/usr/bin/perl
# A report that groups a hypertable by TimescaleDB's time_bucket() becomes a stream as it stands.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node needs_extension difference);

my $node = start_node('time_bucket');

needs_extension($node, 'timescaledb');
$node->append_conf(
	'postgresql.conf', q{shared_preload_libraries = 'timescaledb'
	timezone = 'America/New_York'
	timescaledb.telemetry_level = off
	timescaledb.max_background_workers = 0}
);
$node->restart;
$node->safe_psql(
	'postgres', q{
	CREATE EXTENSION timescaledb;
	CREATE TABLE ev (ts timestamptz NOT NULL, local timestamp, day date, n int, small smallint, big bigint);
	SELECT create_hypertable('ev', by_range('ts', interval '1 year'));
	INSERT INTO ev SELECT ts, ts, ts, i - 200, i - 200, i - 200
	FROM generate_series(0, 400) i,
		LATERAL (SELECT timestamptz '2023-10-28 16:00' + i * i * interval '3 min') t (ts)}
);

my @buckets = (
	q{'1 hour', ts},
	q{'5 days', ts},
	q{'1 week', ts},
	q{'5 months', ts},
	q{'1 year', ts},
	q{'7 hours', local},
	q{'2 months', local},
	q{'5 days', day},
	q{'1 month', day},
	q{'7 hours', ts, origin => '2030-01-01 03:00'},
	q{'1 week', local, origin => '2024-01-07'},
	q{'5 months', local, origin => '2024-02-01'},
	q{'1 week', day, origin => '2024-01-07'},
	q{'1 day', ts, "offset" => '6 hours'},
	q{'1 day', local, "offset" => '-6 hours'},
	q{'1 month', ts, "offset" => '3 days'},
	q{'1 week', day, "offset" => '2 days'},
	q{'1 day', ts, 'Europe/Oslo'},
	q{'5 days', ts, 'Europe/Oslo'},
	q{'1 month', ts, 'Asia/Kolkata'},
	q{'1 hour', ts, 'UTC'},
	q{7, n},
	q{7, n, 3},
	q{7::smallint, small},
	q{7, big, -3}
);

for my $arguments (@buckets)
{
	my $query = "SELECT time_bucket($arguments) AS b, count(*) AS rows, max(n) FROM ev GROUP BY 1";
	my (undef, $output, $error) = $node->psql(
		'postgres', qq{
		SET client_min_messages = error;
		BEGIN;
		SELECT windowing.create_stream('s', \$\$$query\$\$, every => NULL) \\gset
		SELECT windowing.advance('s') \\gset
		UPDATE ev SET n = n - 1 WHERE n % 10 = 0;
		SELECT windowing.advance('s') \\gset
		${\ difference('SELECT b, rows, max FROM s_live', $query)};
		SELECT count(*) FROM windowing.verify('s')}
	);

	is("$output$error", "0\n0", "time_bucket($arguments)");
}

# Versions of TimescaleDB differ in what they make of a repeated hour.
like(
	(
		$node->psql(
			'postgres', q{SELECT windowing.create_stream('s',
				$$SELECT time_bucket('1 hour', ts, 'Europe/Oslo'), count(*) FROM ev GROUP BY 1$$)}
		)
	)[2],
	qr/HINT:  This call of time_bucket\(\) is no window/,
	'hours on a clock that changes are refused'
);

done_testing();
