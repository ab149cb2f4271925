#!/usr/bin/perl
# What else a server has set up makes no difference: functions in the extension's schema, default
# privileges, parallel plans, and a standby.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node);

my $node = start_node('main', allows_streaming => 1, conf => 'autovacuum = off');
my $STREAM = q{
	CREATE TABLE events (ts bigint, k text) PARTITION BY LIST (k);
	CREATE TABLE events_a PARTITION OF events FOR VALUES IN ('a');
	SELECT windowing.create_stream('s', 'SELECT tumble(ts, 10) AS during, k, count(*) FROM events
		GROUP BY 1, 2', watermark_by => '{k}', every => NULL);};

# These match some of the scripts' calls better than the built-in functions do.
my $LOOKALIKES = join '', map {
	qq{CREATE FUNCTION public.format(text, $_) RETURNS text LANGUAGE plpgsql
		AS 'BEGIN RAISE ''called''; END';}
} 'text', 'text, text', 'text, text, text', 'regclass', 'regprocedure';

my $DEFAULTS = q{
	ALTER DEFAULT PRIVILEGES REVOKE EXECUTE ON FUNCTIONS FROM PUBLIC;
	ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO app;
	ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO app, PUBLIC;
	ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO app;
	ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO app, PUBLIC;};

# What a role may do with our objects. Trigger functions cannot be called.
my $RIGHTS = q{
	SELECT relname || ' ' || may FROM pg_class,
		unnest('{SELECT,INSERT,UPDATE,DELETE,TRUNCATE,REFERENCES,TRIGGER}'::text[]) may
	WHERE relnamespace = 'windowing'::regnamespace AND has_table_privilege('app', oid, may)
	UNION ALL
	SELECT oid::regprocedure::text FROM pg_proc
	WHERE pronamespace IN ('windowing'::regnamespace, 'public'::regnamespace) AND proname <> 'format'
		AND prorettype <> 'event_trigger'::regtype AND has_function_privilege('app', oid, 'EXECUTE')
	UNION ALL
	SELECT may FROM unnest('{USAGE,CREATE}'::text[]) may
	WHERE has_schema_privilege('app', 'windowing', may)
	ORDER BY 1};

$node->safe_psql('postgres', "CREATE ROLE app; $STREAM");
my $usual = $node->safe_psql('postgres', $RIGHTS);

my $OLD = q{CREATE EXTENSION windowing VERSION '0.1.0';};
my $UPDATE = 'ALTER EXTENSION windowing UPDATE;';
my %ways = (
	fresh => "$DEFAULTS $LOOKALIKES CREATE EXTENSION windowing",
	updated => "$DEFAULTS $OLD $LOOKALIKES $UPDATE",
	defaults_came_later => "$OLD $DEFAULTS $UPDATE"
);

for my $way (sort keys %ways)
{
	$node->safe_psql('postgres', "CREATE DATABASE $way");
	is($node->psql($way, $ways{$way}), 0, "$way: the scripts call nothing of the schema's");
	$node->safe_psql($way, $STREAM);
	is($node->safe_psql($way, $RIGHTS), $usual, "$way: the rights are the usual ones");
	is(
		$node->safe_psql(
			$way, q{
			ALTER TABLE events OWNER TO app; GRANT CREATE ON SCHEMA public TO app; SET ROLE app;
			CREATE TABLE events_b PARTITION OF events FOR VALUES IN ('b');
			INSERT INTO events VALUES (1, 'a'), (2, 'b'); SELECT sum(count) FROM s_live}
		),
		2,
		"$way: a writer and a reader work"
	);
}

$node->safe_psql('postgres', 'CREATE DATABASE tightened');
is(
	$node->safe_psql(
		'tightened', qq{$OLD
		REVOKE EXECUTE ON FUNCTION windowing.pause FROM PUBLIC;
		GRANT SELECT ON windowing.stream_progress TO app; $UPDATE
		SELECT has_function_privilege('app', 'windowing.pause(regclass)', 'EXECUTE'),
			has_table_privilege('app', 'windowing.stream_progress', 'SELECT')}
	),
	'f|t',
	'an update keeps what an administrator has granted and revoked'
);

is(
	$node->safe_psql(
		'postgres', q{
		SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
		CREATE TABLE big AS SELECT generate_series(1, 10000) AS i;
		INSERT INTO events VALUES (1, 'a');
		SELECT kind, (SELECT count(*) FROM big WHERE i = 1)
		FROM windowing.compare('s_live', 's_live', '{k}', NULL::int8range)}
	),
	'overlap|1',
	'a report on a live view runs beside a scan that could be parallel'
);

# The standby's reader holds its locks while the primary empties and vacuums our tables.
$node->safe_psql(
	'postgres', q{
	SELECT windowing.advance('s');
	CREATE TABLE events_rest PARTITION OF events DEFAULT;
	INSERT INTO events SELECT 1, 'key ' || i FROM generate_series(1, 5000) i;
	SELECT windowing.advance('s'); SELECT windowing.advance('s', 'infinity')}
);
$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->append_conf('postgresql.conf', 'max_standby_streaming_delay = 0');
$standby->start;

my $tables = 'windowing.s_inbox, windowing.s_state, windowing.s_watermarks';
my ($in, $out, $errors) = ("BEGIN; LOCK $tables IN ACCESS SHARE MODE;\n\\echo locked\n", '', '');
my $reader = IPC::Run::start([ 'psql', '-XAtq', $standby->connstr('postgres') ],
	\$in, \$out, \$errors, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));

$reader->pump until $out =~ /locked/;
$node->safe_psql('postgres', "VACUUM $tables; CREATE TABLE after_vacuum ()");
$node->wait_for_catchup($standby);
$in = "SELECT sum(count) FROM s_live;\n\\q\n";
$reader->finish;
is("$out$errors", "locked\n5001\n", 'vacuum of our tables cancels no query on a standby');

done_testing();
