#!/usr/bin/perl
# Streams go on in a newer major version, after a restore and after pg_upgrade.
#
# NEW_BINDIR names the "bin" folder of that version, which must have the extension installed.

use strict;
use warnings FATAL => 'all';

use File::Basename qw(dirname);
use MovingTest qw(create_streams live_differences finishes_correctly);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node);

my $bindir = $ENV{NEW_BINDIR} or plan skip_all => 'NEW_BINDIR is not set';
my @cluster = ('--encoding=UTF8', '--locale=C', '--data-checksums');

sub new_node
{
	my ($name) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name, install_path => dirname($bindir));

	$node->init(extra => \@cluster);
	$node->append_conf('postgresql.conf', "timezone = 'UTC'\nshared_preload_libraries = windowing");
	return $node;
}

my $old = start_node('old', preload => 1, extra => \@cluster);
my $folder = PostgreSQL::Test::Utils::tempdir;

create_streams($old, 'postgres');

# Some minor releases keep an option, pg_attver, on every column. A newer major version that was
# released before them dumps it as if a user had set it, and then cannot restore any table at all.
# Between such a pair, use the old pg_dump, and take the option away before pg_upgrade.
my ($schema) = run_command([ "$bindir/pg_dump", '--schema-only', $old->connstr('postgres') ]);
my $mismatched = $schema =~ /SET \(pg_attver=/;
my $pg_dump = $mismatched ? 'pg_dump' : "$bindir/pg_dump";

$old->command_ok([ $pg_dump, '-Fc', '-f', "$folder/archive", 'postgres' ], 'pg_dump');
if ($mismatched)
{
	diag 'the new version does not know pg_attver, so it is removed from the old catalog';
	$old->safe_psql('postgres',
		'UPDATE pg_attribute SET attoptions = NULL WHERE attoptions IS NOT NULL');
}
$old->stop;

my $restored = new_node('restored');
$restored->start;
$restored->safe_psql('postgres', 'CREATE ROLE app');
$restored->command_ok([ 'pg_restore', '-j', 2, '-d', 'postgres', "$folder/archive" ], 'restore');
is(live_differences($restored, 'postgres'), 0, 'restore: the live views are right');
finishes_correctly($restored, 'postgres', 'restore');
$restored->stop;

my $upgraded = new_node('upgraded');
chdir $folder or die "could not enter $folder: $!";
command_ok(
	[
		"$bindir/pg_upgrade", '--no-sync',
		'-b', $old->config_data('--bindir'),
		'-B', $bindir,
		'-d', $old->data_dir,
		'-D', $upgraded->data_dir,
		'-s', $upgraded->host,
		'-p', $old->port,
		'-P', $upgraded->port
	],
	'pg_upgrade'
);
chdir '/' or die "could not leave $folder: $!";
$upgraded->start;
is(live_differences($upgraded, 'postgres'), 0, 'pg_upgrade: the live views are right');
finishes_correctly($upgraded, 'postgres', 'pg_upgrade');

$upgraded->safe_psql('postgres', 'ALTER TABLE app.visits RENAME TO stays');
is($upgraded->safe_psql('postgres', "SELECT to_regclass('app.stays_live')"),
	'app.stays_live', 'DDL is still followed');

done_testing();
