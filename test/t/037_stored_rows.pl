#!/usr/bin/perl
# Waiting rows and open windows mean the same after a restore, though enum labels were renamed or
# the encoding differs. And a subscriber whose transactions are read-only captures its rows.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node create_database eventually difference);

my @cluster = ('--encoding=UTF8', '--locale=C');
my $node = start_node('main', allows_streaming => 'logical', extra => \@cluster);
my $folder = PostgreSQL::Test::Utils::tempdir;

sub copy_database
{
	my ($from, $to, $encoding) = @_;

	$node->safe_psql('postgres', "CREATE DATABASE $to TEMPLATE template0 ENCODING '$encoding'");
	$node->command_ok([ 'pg_dump', '-Fc', '-f', "$folder/$to", $from ], "dump $from");
	$node->command_ok([ 'pg_restore', '-d', $to, "$folder/$to" ], "restore $to");
	return;
}

# Each row is stored under another set of labels. The first is in the state, the others wait.
create_database($node, 'labels');
$node->safe_psql(
	'labels', q{
	CREATE TYPE plan AS ENUM ('free', 'pro');
	CREATE TABLE ev (ts int, plan plan);
	SELECT windowing.create_stream('s',
		'SELECT tumble(ts, 10), array_agg(plan ORDER BY ts) AS plans FROM ev GROUP BY 1', every => NULL);
	INSERT INTO ev VALUES (1, 'pro');
	SELECT windowing.advance('s');
	INSERT INTO ev VALUES (2, 'pro'), (3, 'free');
	ALTER TYPE plan RENAME VALUE 'pro' TO 'legacy';
	ALTER TYPE plan ADD VALUE 'pro' BEFORE 'legacy';
	INSERT INTO ev VALUES (4, 'pro');
	CREATE TYPE gone AS ENUM ('a');
	ALTER TYPE gone RENAME VALUE 'a' TO 'b';
	DROP TYPE gone;}
);
copy_database('labels', 'once', 'UTF8');
is($node->safe_psql('once', 'SELECT plans FROM s_live'),
	'{legacy,legacy,free,pro}', 'a label was renamed and used again before the dump');

$node->safe_psql(
	'once', q{
	ALTER TYPE plan RENAME VALUE 'free' TO 'swap';
	ALTER TYPE plan RENAME VALUE 'pro' TO 'free';
	ALTER TYPE plan RENAME VALUE 'swap' TO 'pro';
	INSERT INTO ev VALUES (5, 'pro');}
);
copy_database('once', 'twice', 'UTF8');
$node->safe_psql('twice', "INSERT INTO ev VALUES (6, 'free')");
is(
	$node->safe_psql('once', 'SELECT plans FROM s_live'),
	'{legacy,legacy,pro,free,pro}',
	'two were swapped after the restore'
);
is(
	$node->safe_psql('twice', 'SELECT plans FROM s_live'),
	'{legacy,legacy,pro,free,pro,free}',
	'and the database was restored again'
);

# Text in every kind of place. Processing time, so that the source cannot stand in for the inbox.
create_database($node, 'unicode');
$node->safe_psql(
	'unicode', q{
	CREATE TYPE drink AS ENUM (U&'th\00e9');
	CREATE TYPE pair AS (U&"\00e9a" text, U&"\00e9b" drink);
	CREATE TABLE U&"t\00e9" ();
	CREATE TABLE ev (t text, n name, a varchar[], j jsonb, v tsvector, p pair, r regclass, b bytea);
	SELECT windowing.create_stream('s', $$
		SELECT tumble(processing_time(), '1 day'), t, n, a, j, v, p, r, b
		FROM ev GROUP BY 1, t, n, a, j, v, p, r, b$$, every => NULL);
	SELECT windowing.advance('s');
	INSERT INTO ev SELECT w, w, ARRAY[w], jsonb_build_object(w, w), w::tsvector,
		(w, U&'th\00e9')::pair, U&'"t\00e9"', '\xc3a9' FROM (VALUES (U&'caf\00e9')) AS x (w);}
);

my $garbled = 'SELECT ' . difference('SELECT t, n, a, j, v, p, r, b FROM s_live', 'TABLE ev');

copy_database('unicode', 'latin', 'LATIN1');
is($node->safe_psql('latin', $garbled), 0, 'a waiting row is converted from UTF8');
$node->safe_psql('latin', "INSERT INTO ev SELECT t || '2', n, a, j, v, p, r, b FROM ev");
copy_database('latin', 'back', 'UTF8');
is($node->safe_psql('back', $garbled), 0, 'rows of two encodings wait side by side');
for my $database (qw(latin back))
{
	$node->safe_psql($database, "SELECT windowing.advance('s')");
	is($node->safe_psql($database, $garbled), 0, "$database: a pass reads them");
}

# Version 0.1.0 stored no encoding, and of an enum value only the label and the OID (here 20000).
create_database($node, 'former');
$node->safe_psql(
	'former', q{
	CREATE TYPE plan AS ENUM ('pro');
	CREATE TABLE ev (t text, plan plan);
	SELECT windowing.create_stream('s', $$
		SELECT tumble(processing_time(), '1 day'), t, plan FROM ev GROUP BY 1, t, plan$$, every => NULL);
	SELECT windowing.advance('s');
	INSERT INTO windowing.s_inbox VALUES (1, 1, '\x19 02 c3a9  02 03 70726f a09c01');
	ALTER TYPE plan RENAME VALUE 'pro' TO 'legacy';
	ALTER TYPE plan ADD VALUE 'pro';}
);
copy_database('former', 'former_latin', 'LATIN1');
is($node->safe_psql($_, q{SELECT t = U&'\00e9', plan FROM s_live}),
	't|legacy', "$_: a row of 0.1.0 is read")
  for qw(former former_latin);

create_database($node, $_) for qw(publisher subscriber);
$node->safe_psql($_, 'CREATE TABLE ev (ts int)') for qw(publisher subscriber);
$node->safe_psql('publisher',
	"CREATE PUBLICATION p FOR TABLE ev; SELECT pg_create_logical_replication_slot('sub', 'pgoutput')"
);
my $publisher = $node->connstr('publisher') =~ s/'/''/gr;

$node->safe_psql(
	'subscriber', qq{
	SELECT windowing.create_stream('s', 'SELECT tumble(ts, 10), count(*) FROM ev GROUP BY 1', every => NULL);
	SELECT windowing.advance('s');
	ALTER DATABASE subscriber SET default_transaction_read_only = on;
	CREATE SUBSCRIPTION sub CONNECTION '$publisher' PUBLICATION p
		WITH (create_slot = false, copy_data = false);}
);
$node->safe_psql('publisher', 'INSERT INTO ev VALUES (1), (2), (3)');
eventually($node, 'subscriber', 'SELECT count FROM s_live', 3, 'a read-only subscriber captures');

$node->safe_psql('subscriber', 'SET default_transaction_read_only = off; DROP SUBSCRIPTION sub');

# pg_upgrade keeps the OIDs of enum members, but makes another cluster.
my $upgraded = PostgreSQL::Test::Cluster->new('upgraded');
my $bindir = $node->config_data('--bindir');

$upgraded->init(extra => \@cluster);
$node->stop;
chdir $folder or die "could not enter $folder: $!";
command_ok(
	[
		'pg_upgrade', '--no-sync', '-b', $bindir,
		'-B', $bindir, '-d', $node->data_dir,
		'-D', $upgraded->data_dir, '-s', $upgraded->host,
		'-p', $node->port, '-P', $upgraded->port
	],
	'pg_upgrade'
);
chdir '/' or die "could not leave $folder: $!";
$upgraded->start;
$upgraded->safe_psql('labels',
	"ALTER TYPE plan RENAME VALUE 'free' TO 'trial'; ALTER TYPE plan ADD VALUE 'free'");
is($upgraded->safe_psql('labels', 'SELECT plans FROM s_live'),
	'{legacy,legacy,trial,pro}', 'labels were renamed before and after pg_upgrade');

done_testing();
