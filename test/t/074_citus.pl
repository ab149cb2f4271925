#!/usr/bin/perl
# docs/citus.md, on a coordinator and two workers: queries, a stream on each shard, and the refusals.

use strict;
use warnings FATAL => 'all';

use Pages qw(blocks_of);
use PostgreSQL::Test::Cluster;
use Test::More;
use WindowingTest qw(start_node needs_extension eventually);

my $coordinator = start_node('coordinator');

needs_extension($coordinator, 'citus');

sub sql
{
	my ($statements) = @_;

	return $coordinator->safe_psql('postgres', "SET client_min_messages = error; $statements");
}

sub error_of
{
	my ($statements) = @_;

	return ($coordinator->psql('postgres', $statements))[2];
}

sub restart_with
{
	my ($node, $libraries) = @_;

	$node->append_conf(
		'postgresql.conf', qq{shared_preload_libraries = '$libraries'
		wal_level = logical
		max_wal_senders = 10
		max_connections = 50
		citus.shard_count = 4
		citus.enable_statistics_collection = off
		citus.node_conninfo = 'sslmode=prefer'
		citus.local_hostname = '${\ $node->host}'}
	);
	$node->restart;
	return;
}

my @workers = map { start_node("worker_$_") } 0, 1;
my ($one, $other) = map { sprintf q{'%s', %d}, $_->host, $_->port } @workers;

for my $node ($coordinator, @workers)
{
	restart_with($node, 'citus, windowing');
	$node->safe_psql('postgres', 'DROP EXTENSION windowing; CREATE EXTENSION citus');
}
sql(sprintf q{SELECT citus_set_coordinator_host('%s', %d)}, $coordinator->host, $coordinator->port);
sql("SELECT citus_add_node($one); SELECT citus_add_node($other); CREATE EXTENSION windowing");
note 'Citus ', sql(q{SELECT extversion FROM pg_extension WHERE extname = 'citus'});

# The schemas "plain" and "spread" have the same rows, and no two of those have the same time.
for my $schema (qw(plain spread))
{
	sql(
		qq{
		CREATE SCHEMA $schema; SET search_path = $schema;
		CREATE TABLE t (ts timestamptz, k int, other int, v int);
		CREATE TABLE names (id int PRIMARY KEY, name text);
		CREATE VIEW seen AS SELECT ts, k AS renamed, v FROM t}
	);
}
sql(
	q{
	SELECT create_distributed_table('spread.t', 'k'), create_reference_table('spread.names');
	SELECT setseed(0.5);
	INSERT INTO plain.t
	SELECT timestamptz '2024-01-01' + i * interval '1 min', random() * 7, random() * 2, random() * 100
	FROM generate_series(1, 400) i;
	INSERT INTO plain.names SELECT i, 'name ' || i FROM generate_series(0, 7) i;
	INSERT INTO spread.t TABLE plain.t; INSERT INTO spread.names TABLE plain.names}
);

# One test: the statements give some rows, and the same in both schemas.
sub same
{
	my ($statements, $name) = @_;
	my ($expected, $got) =
	  map { join "\n", sort split /\n/, sql("SET search_path = $_, public; $statements") }
	  qw(plain spread);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($got, $expected ne '' ? $expected : 'some rows', $name);
}

sub is_on_shards
{
	my ($query) = @_;
	my $plan = sql("SET search_path = spread, public; EXPLAIN $query");

	return
		 $plan =~ /Task Count: 4/
	  && $plan =~ /Node: .*Custom Scan \(Windowing\)/s
	  && $plan !~ /Subplan/;
}

my $measures =
  q{time_weighted_avg(v), time_integral(v, '1 min'), last_known(v), counter_increase(v)};
for my $case (
	[ q{tumble(ts, '1 hour')}, q{tumble_end(ts, '1 hour'), first_by(v, ts)} ],
	[ q{hop(ts, '1 hour', '3 hours')}, 'last_by(v, ts)' ],
	[ q{cumulate(ts, '1 hour', '4 hours')}, 'max(v)' ],
	[ q{custom_window(ts, tumble(ts, '2 hours'))}, q{session_agg(ts, '5 min')} ],
	[ q{hop(ts, '1 hour', '3 hours')}, q{hop_start(ts, '1 hour', '3 hours')}, 'node' ],
	[ q{tumble(ts, '1 hour')}, $measures, 'node' ],
	[ q{hop(ts, '1 hour', '2 hours')}, $measures, 'node' ],
	[ q{tumble_fill(ts, '5 min', '20 min')}, 'last_known(v)', 'node' ],
	[ q{session(ts, '6 min')}, q{session_end(ts, '6 min'), count(DISTINCT v)}, 'node' ],
	[ q{session(ts, (v + 1) * interval '10 s', '20 min', ends_when => v > 90)}, 'min(v)', 'node' ],
	[ q{slidingwindow(ts, interval '10 min')}, 'array_agg(v ORDER BY ts)', 'node' ],
	[ q{state_window(ts, v > 50)}, 'sum(v) FILTER (WHERE v > 20)', 'node' ],
	[ q{count_window(10, 4, order_by => ts)}, 'max(ts)', 'node' ]
  )
{
	my ($window, $aggregates, $needs_node) = @$case;
	my @queries =
	  map { "SELECT $window, $_->[0], count(*), avg(v), $aggregates FROM t $_->[1] GROUP BY 1, 2;" }
	  [ 'k', '' ], [ 'other', '' ], [ 'other', 'WHERE k = 1' ];

	same("@queries", "$window with $aggregates");
	ok(is_on_shards($queries[0]), 'on the shards, by their own key') if $needs_node;
}

# Each of these is run with the distribution column as its key, and with another.
my $session = q{session(ts, '6 min')};
my $grouped = "SELECT $session AS w, KEY, sum(v) AS total FROM t GROUP BY 1, 2";
my $ranked = "SELECT KEY, rank() OVER (ORDER BY sum(v) DESC), upper($session) FROM t
	GROUP BY KEY, $session ORDER BY 2, 1, 3 LIMIT 5 OFFSET 1";
my %shapes = (
	'OVER, ORDER BY and LIMIT' => $ranked,
	'DISTINCT' => "SELECT DISTINCT count(*) FROM t GROUP BY KEY, $session",
	'HAVING on a state' => 'SELECT state_window(ts, v / 50), KEY, count(*) FROM t
		GROUP BY 1, 2, v / 50 HAVING v / 50 = 1 AND count(*) > 1',
	'a key as the state' => 'SELECT state_window(ts, KEY), KEY, count(*) FROM t GROUP BY 1, 2',
	'the same in a subquery, on a view' => 'SELECT count(*) FROM
		(SELECT renamed FROM seen GROUP BY state_window(ts, renamed), 1) s',
	'a condition outside' => "SELECT * FROM ($grouped) s WHERE total > 100",
	'UNION ALL' => "$grouped UNION ALL $grouped",
	'a query in WITH' => "WITH s AS ($grouped) SELECT KEY, max(total) FROM s GROUP BY 1",
	'rows from WITH' => "WITH r AS MATERIALIZED (TABLE t), s AS (SELECT * FROM t WHERE v > 9)
		SELECT $session, KEY, count(*), (SELECT max(v) FROM r) FROM s GROUP BY 1, 2",
	'a column that depends on a key' => "SELECT $session, name, count(*)
		FROM t JOIN names ON id = KEY GROUP BY 1, id, KEY HAVING name <> 'name 1'",
	'a subquery on a key' => "SELECT $session, (SELECT name FROM names WHERE id = KEY), count(*)
		FROM t WHERE v > (SELECT avg(v) FROM t) GROUP BY 1, KEY",
	'no column' => 'SELECT count_window(30), count(*) FROM t GROUP BY 1',
	'parameters' => 'PREPARE p (interval, int) AS
		SELECT session(ts, $1), KEY, count(*) FROM t WHERE v > $2 GROUP BY 1, 2;'
	  . join('', map { "EXECUTE p ('$_ min', $_);" } 1 .. 7),
	'INSERT' =>
	  "BEGIN; INSERT INTO t SELECT lower($session), KEY, -1, sum(v) FROM t GROUP BY $session, KEY;
		SELECT * FROM t WHERE other = -1; ROLLBACK"
);
for my $name (sort keys %shapes)
{
	same(join(';', map { $shapes{$name} =~ s/KEY/$_/gr . '; DEALLOCATE ALL' } qw(k other)), $name);
}
ok(is_on_shards($ranked =~ s/KEY/k/gr), 'OVER does not keep the grouping from the shards');

# The recipe
my ($recipe, $statuses, $stop, $after_move, $for_schema) =
  map { $_->{text} } grep { $_->{language} eq 'sql' } blocks_of('docs/citus.md');

sub send_calls
{
	my ($table, $from, $until) = @_;

	sql(
		"INSERT INTO $table SELECT timestamptz '2024-01-01' + i * interval '1 s', i % 11, i % 97
		FROM generate_series($from * 60, $until * 60 - 1) i"
	);
	return;
}

# One test: the result comes to have just the minutes before this one.
sub usage_is_right
{
	my ($schema, $minute, $name) = @_;
	my $expected = sql(
		"SELECT date_trunc('minute', ts), customer, sum(cents) FROM $schema.calls
		WHERE ts < timestamptz '2024-01-01' + interval '$minute min' GROUP BY 1, 2 ORDER BY 1, 2"
	);

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return eventually($coordinator, 'postgres',
		"SELECT lower(during), customer, cents FROM $schema.usage ORDER BY 1, 2",
		$expected, $name);
}

sub running
{
	return scalar(() = sql($statuses) =~ /running/g);
}

is(scalar(() = sql($recipe) =~ /^t\|usage_/gm), 4, 'the recipe starts a stream on each shard');
send_calls('calls', 0, 10);
usage_is_right('public', 9, 'the distributed result has the closed windows');
sql(
	q{
	UPDATE calls SET cents = cents + 5 WHERE cents < 10;
	DELETE FROM calls WHERE ts > '2024-01-01 00:03' AND cents > 80;
	ALTER TABLE calls ADD note text}
);
send_calls('calls', 1, 2);
usage_is_right('public', 9, 'it follows updates, deletes and late rows, through an ALTER TABLE');
is(running(), 4, 'each stream is running');

my $shard = sql(
	"SELECT min(shardid) FROM citus_shards
	WHERE table_name = 'calls'::regclass AND nodeport = ${\ $workers[0]->port}"
);
my $move = "SELECT citus_move_shard_placement($shard, $one, $other, '%s')";
my $split = q{SELECT isolate_tenant_to_new_shard('calls', 1, 'CASCADE', '%s')};
my @moves = map { sprintf $move, $_ } qw(block_writes force_logical);
my @splits = map { sprintf $split, $_ } qw(block_writes force_logical);
my @drops = (
	q{SELECT alter_distributed_table('calls', shard_count => 2, cascade_to_colocated => true)},
	q{SELECT undistribute_table('usage')},
	'DROP TABLE calls'
);

like(error_of($_), qr/cannot be moved or dropped.*Moving shards/s, "refused: $_")
  for @moves, @splits, @drops;
is(running(), 4, 'the streams go on');

sql($stop);
sql(sprintf "$move; CALL citus_cleanup_orphaned_resources()", 'block_writes');
send_calls('calls', 10, 15);
is(running(), 0, 'once they are stopped, a shard can move');
sql($after_move);
usage_is_right('public', 14, 'they catch up when they are started again');

like(
	sql(q{SELECT result FROM run_command_on_shards('usage', 'SELECT windowing.drop_stream(%L)')}),
	qr/as it is a shard/,
	'drop_stream does not take a shard away'
);
like(
	error_of('ALTER TABLE calls ALTER cents TYPE bigint'),
	qr/as it is a shard/,
	'nor is one widened'
);
sql("$stop; DROP TABLE calls");
is(running() . ' ' . sql('SELECT count(*) FROM usage'),
	'0 154', 'stopping them and dropping the source leaves the results');

sql(
	q{
	CREATE SCHEMA acme; SELECT citus_schema_distribute('acme');
	CREATE TABLE acme.calls (ts timestamptz, customer int, cents int);
	CREATE TABLE acme.usage (LIKE usage INCLUDING ALL);}
	  . $for_schema
);
send_calls('acme.calls', 0, 5);
usage_is_right('acme', 4, 'a stream in a distributed schema');

# Refusals
sub create_sql
{
	my ($name, $from) = @_;

	return qq{SELECT windowing.create_stream('$name', \$\$SELECT tumble(ts, '1 hour'), k, sum(v)
		FROM $from GROUP BY 1, 2\$\$, every => NULL, adopt => ${\ ($name eq 'usage' ? 'true' : 'false')})};
}

unlike(error_of(create_sql('here', 'plain.t JOIN plain.names ON id = k')),
	qr/WARNING|ERROR/, 'Citus has nothing to say about a stream on plain tables');
my %refused = (
	'a distributed source' => create_sql('s', 'spread.t'),
	'a reference table as a lookup' => create_sql('s', 'plain.t JOIN spread.names ON id = k'),
	'a lookup behind a view' => create_sql('s', 'plain.t WHERE k IN (SELECT v FROM spread.seen)'),
	'a distributed result' => create_sql('usage', 'plain.t'),
	'distributing a source' => q{SELECT create_distributed_table('plain.t', 'k')},
	'even with unsafe triggers' => q{SET citus.enable_unsafe_triggers = on;
		SELECT create_distributed_table(t, 'k') FROM unnest('{plain.t}'::regclass[]) t},
	'distributing a result' => q{SELECT 1, create_distributed_table('here', 'k')},
	'distributing a lookup' => q{SELECT 1, create_reference_table('plain.names')},
	'a foreign key from a source' =>
	  'ALTER TABLE plain.t ADD FOREIGN KEY (k) REFERENCES spread.names',
	'a foreign key from a lookup' =>
	  'ALTER TABLE plain.names ADD FOREIGN KEY (id) REFERENCES spread.names'
);
like(error_of($refused{$_}), qr{ERROR: .*HINT: .*docs/citus\.md}s, "refused: $_")
  for sort keys %refused;
is(
	sql(
		q{
		BEGIN; LOCK plain.t; ALTER TABLE plain.t RENAME TO t_20240101; COMMIT;
		INSERT INTO plain.t_20240101 VALUES ('2024-01-02', 1, 1, 1);
		SELECT FROM windowing.advance('here');
		SELECT sum(sum) - (SELECT sum(v) FROM plain.t_20240101) FROM here_live}
	) =~ s/\s//gr,
	0,
	'the writers and the stream go on, and a table can still be renamed'
);

restart_with($coordinator, 'citus');
my $query = "SELECT count(*) FROM spread.t GROUP BY other, $session;";
my (undef, $counts, $error) = $coordinator->psql('postgres', $query x 2, on_error_stop => 0);
like($error, qr/HINT: .*shared_preload_libraries/, 'the query that loads the library is refused');
is(
	scalar(split /\n/, $counts),
	scalar(split /\n/, sql("LOAD 'windowing'; $query")),
	'but not the next'
);

done_testing();
