#!/usr/bin/perl
# The purges that no trigger sees are recorded all the same: by a crash, by a dump that leaves
# rows out, of a foreign partition, and under version 0.1.0. A restart or a restore that loses
# nothing freezes nothing. A table that cannot be read can still be purged.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node);

my $node = start_node('main');
my $folder = PostgreSQL::Test::Utils::tempdir;
my $database = 'postgres';

sub sql
{
	my ($statements) = @_;

	return $node->safe_psql($database, $statements);
}

# Those of the first three windows that repair refuses.
sub frozen
{
	my ($stream) = @_;

	return join ' ', grep {
		($node->psql($database, "BEGIN; SELECT windowing.repair('$stream', $_, $_ + 10)"))[2] =~
		  /frozen|purged/
	} 0, 10, 20;
}

sub sums
{
	my ($stream) = @_;

	return sql("SELECT string_agg(sum::text, ' ' ORDER BY during) FROM ${stream}_live");
}

sub restore
{
	my ($name, @options) = @_;

	$node->safe_psql('postgres', "CREATE DATABASE $name");
	$node->command_ok([ 'pg_dump', '-Fc', @options, '-f', "$folder/$name", 'postgres' ], 'dump');
	$node->command_ok([ 'pg_restore', '-d', $name, "$folder/$name" ], "restore: $name");
	$database = $name;
	return;
}

# Rows 1, 2 and 11 are sealed, 20 and 21 are in an open window, and 22 waits.
sql(
	q{
	CREATE UNLOGGED TABLE plain (ts integer);
	CREATE TABLE parted (ts integer) PARTITION BY RANGE (ts);
	CREATE TABLE others PARTITION OF parted DEFAULT;
	CREATE TABLE low PARTITION OF parted FOR VALUES FROM (MINVALUE) TO (10);
	CREATE UNLOGGED TABLE middle PARTITION OF parted FOR VALUES FROM (10) TO (20);
	CREATE TABLE high PARTITION OF parted FOR VALUES FROM (20) TO (MAXVALUE)}
);
for my $table (qw(plain parted))
{
	sql(
		qq{
		SELECT windowing.create_stream('${table}_sums',
			'SELECT tumble(ts, 10) AS during, sum(ts), max(ts) FROM $table GROUP BY 1',
			on_late => 'apply', watermark_delay => '0', every => NULL);
		SELECT windowing.alter_stream('${table}_sums', disable => '{idle_timeout}');
		INSERT INTO $table VALUES (1), (2), (11), (20), (21);
		SELECT windowing.advance('${table}_sums');
		INSERT INTO $table VALUES (22)}
	);
}

restore('whole');
is(frozen('plain_sums') . frozen('parted_sums'), '', 'a whole dump freezes nothing');

restore('partial', '--exclude-table-data=plain', '--exclude-table-data=low');
is(sql(q{SELECT * FROM windowing.verify('plain_sums')}), '', 'verify sees the loss before a pass');
is(frozen('plain_sums'), '0 10 20', 'without the rows, all that was read is frozen');
is(frozen('parted_sums'), '0', 'without a partition, its times are');

sql('INSERT INTO plain VALUES (1), (2), (11), (20), (23)');
is(sums('plain_sums'), '3 11 86', 'the live view does not count again the rows that come back');
sql(q{SELECT windowing.advance('plain_sums')});
is(sums('plain_sums'), '3 11 86', 'nor does a pass');
is(sql(q{SELECT ts FROM plain_sums_late WHERE late_reason = 'frozen' ORDER BY 1}),
	"1\n2\n11\n20", 'which lists them');

# Version 0.1.0 captured no DELETE. This leaves the streams as ALTER EXTENSION UPDATE does.
restore('updated');
sql(
	q{
	SET client_min_messages = error;
	ALTER TABLE plain DISABLE TRIGGER ALL;
	DELETE FROM plain WHERE ts = 11;
	ALTER TABLE plain ENABLE TRIGGER ALL;
	UPDATE windowing.stream_progress SET purges_known = false, taken_over_at = clock_timestamp();
	INSERT INTO plain VALUES (23);
	INSERT INTO parted VALUES (23);
	UPDATE parted SET ts = 3 WHERE ts = 2;
	DELETE FROM parted WHERE ts = 21}
);
is(frozen('plain_sums'), '0 10 20', 'after an update, one missing row freezes all that was read');
is(frozen('parted_sums'), '', 'and changes that came after it freeze nothing');

$database = 'postgres';
$node->restart;
is(frozen('plain_sums') . frozen('parted_sums'), '', 'a clean restart freezes nothing');

$node->stop('immediate');
$node->start;
is(frozen('plain_sums'), '0 10 20', 'a crash freezes all that was read');
is(frozen('parted_sums'), '10', 'or the times of an unlogged partition');

# New rows before the first pass do not hide the loss, and a correction does not apply it.
sql('INSERT INTO plain VALUES (23), (24), (25), (26), (27), (28)');
sql(q{SELECT windowing.advance('plain_sums')});
sql(q{UPDATE plain SET ts = 31 WHERE ts = 28; SELECT windowing.advance('plain_sums')});
like(sums('plain_sums'), qr/^3 11 (188|216)\b/, 'the lost rows stay counted');
$node->restart;
is(frozen('plain_sums'), '0 10 20', 'and the purge stays recorded');

sql('CREATE DATABASE unreadable');
$database = 'unreadable';
sql(
	q{
	CREATE EXTENSION IF NOT EXISTS windowing;
	CREATE TABLE parts (ts integer) PARTITION BY RANGE (ts);
	CREATE TABLE truncated PARTITION OF parts FOR VALUES FROM (0) TO (10);
	CREATE TABLE dropped PARTITION OF parts FOR VALUES FROM (10) TO (20);
	CREATE TABLE detached PARTITION OF parts FOR VALUES FROM (20) TO (30);
	INSERT INTO parts VALUES (1), (11), (21);
	SELECT windowing.advance(windowing.create_stream(name,
		'SELECT tumble(ts, 10) AS during, sum(ts) FROM parts GROUP BY 1', every => NULL))
	FROM unnest('{one,two}'::text[]) AS name}
);
my ($truncated, $dropped, $detached) =
  map { $node->data_dir . '/' . sql("SELECT pg_relation_filepath('$_')") }
  qw(truncated dropped detached);

$node->stop;
unlink $dropped or die "$dropped: $!";
for my $path ($truncated, $detached)
{
	open my $file, '+<', $path or die "$path: $!";
	print $file 'x' x 64;
	close $file or die "$path: $!";
}
$node->start;
like(($node->psql($database, 'TABLE truncated'))[2], qr/invalid page/, 'the table is damaged');
for ('TRUNCATE truncated', 'DROP TABLE dropped', 'ALTER TABLE parts DETACH PARTITION detached')
{
	is(scalar $node->psql($database, $_), 0, "this works all the same: $_");
}
is(frozen($_), '0 10 20', "and stream $_ goes by the bounds") for qw(one two);

my ($host, $port) = ($node->host, $node->port);

sql(
	qq{
	CREATE EXTENSION postgres_fdw;
	CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw
		OPTIONS (host '$host', port '$port', dbname '$database');
	CREATE USER MAPPING FOR CURRENT_USER SERVER here;
	CREATE TABLE remote AS SELECT 11 AS ts;
	CREATE TABLE spread (ts integer) PARTITION BY RANGE (ts);
	CREATE TABLE near PARTITION OF spread DEFAULT;
	CREATE FOREIGN TABLE far PARTITION OF spread FOR VALUES FROM (10) TO (20)
		SERVER here OPTIONS (table_name 'remote');
	INSERT INTO near VALUES (1), (21);
	SELECT windowing.advance(windowing.create_stream('spread_sums',
		'SELECT tumble(ts, 10) AS during, sum(ts) FROM spread GROUP BY 1', every => NULL))}
);
sql(q{LOAD 'windowing'; TRUNCATE far});
is(frozen('spread_sums'), '10', 'TRUNCATE of a foreign partition is a purge');

$node->stop;
done_testing();
