#!/usr/bin/perl
# An owner can stop a pass that would never end, and new settings reach a worker that is running.

use strict;
use warnings FATAL => 'all';

use Test::More;
use WindowingTest qw(start_node eventually);
use WorkerTest
  qw(stream_sql trigger_sql flows caught_up_sql held_workers_sql begin_long_pass end_long_pass log_since);

my $node = start_node('main');

sub as_role
{
	my ($role, $sql) = @_;
	my (undef, undef, $error) = $node->psql('postgres',
		"SET client_min_messages = warning; SET statement_timeout = '60 s'; SET ROLE $role; $sql");

	return $error;
}

$node->safe_psql(
	'postgres', q{
	CREATE ROLE owner; CREATE ROLE stranger;
	GRANT CREATE ON SCHEMA public TO owner;
	ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO owner;
	SET ROLE owner;}
	  . join '', map { stream_sql($_, '50 ms') } qw(s t u)
);

begin_long_pass($node, 'postgres', $_) for qw(s t);
like(as_role('stranger', "SELECT windowing.pause('s')"), qr/must be owner/, 'a stranger cannot');
is(as_role('owner', "SELECT windowing.pause('s')"), '', 'pause stops a pass');
is(
	$node->safe_psql('postgres', held_workers_sql('query')),
	'pass of stream public.t',
	'and no other'
);
is(
	$node->safe_psql(
		'postgres', "SELECT status, last_error FROM windowing.streams WHERE stream = 's'::regclass"
	),
	'paused|',
	'which is no failure'
);
end_long_pass($node, 'postgres', 's');
as_role('owner', "SELECT windowing.resume('s')");
eventually($node, 'postgres', caught_up_sql('s'), 't', 'its rows are read after resume');

is(as_role('owner', "SELECT windowing.drop_stream('t')"), '', 'drop_stream stops a pass');
begin_long_pass($node, 'postgres', 'u');
is(as_role('owner', 'DROP TABLE u CASCADE'), '', 'so does DROP TABLE');
unlike(log_since($node, 0), qr/canceling statement/, 'no error is logged');

$node->safe_psql('postgres',
	"CREATE TABLE seen AS SELECT '' AS work_mem; GRANT UPDATE ON seen TO owner;"
	  . trigger_sql('s', "UPDATE seen SET work_mem = current_setting('work_mem');"));
for my $change (
	[ "ALTER DATABASE postgres SET work_mem = '5MB'", '5MB' ],
	[ "ALTER ROLE CURRENT_USER SET work_mem = '6MB'", '6MB' ],
	[ 'ALTER ROLE CURRENT_USER RESET ALL; ALTER DATABASE postgres RESET ALL', '4MB' ]
  )
{
	$node->safe_psql('postgres', $change->[0]);
	flows($node, 'postgres', 's', "passes go on after $change->[0]");
	is($node->safe_psql('postgres', 'TABLE seen'), $change->[1], 'with the new setting');
}

done_testing();
