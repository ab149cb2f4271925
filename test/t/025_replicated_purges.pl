#!/usr/bin/perl
# On a subscriber, deletes come row by row, and those of a transaction are judged as one statement.

use strict;
use warnings FATAL => 'all';

use Test::More;
use WindowingTest qw(start_node difference);

my $publisher = start_node('publisher', allows_streaming => 'logical');
my $subscriber = start_node('subscriber');
my $query =
  'SELECT tumble(ts, 1800) AS during, tenant, count(*), sum(v), max(v) FROM %s GROUP BY 1, 2';
my $tables = q{
	CREATE TABLE ev (ts bigint PRIMARY KEY, tenant integer, v integer);
	CREATE TABLE kept (LIKE ev INCLUDING ALL);};

$publisher->safe_psql('postgres', "$tables CREATE PUBLICATION events FOR TABLE ev, kept");
$subscriber->safe_psql(
	'postgres',
	sprintf qq{$tables
	SELECT windowing.create_stream('s', '$query', on_late => 'apply', every => NULL);
	SELECT windowing.advance('s');
	CREATE SUBSCRIPTION events CONNECTION '%s dbname=postgres' PUBLICATION events},
	'ev', $publisher->connstr
);
$subscriber->wait_for_subscription_sync($publisher, 'events');

# Runs a transaction on the publisher, and compares the stream with its query on the unpurged copy.
sub follows
{
	my ($name, $sql) = @_;
	my $wrong =
	  difference('SELECT during, tenant, count, sum, max FROM s_live', sprintf $query, 'kept');

	$publisher->safe_psql('postgres', "BEGIN; $sql; COMMIT");
	$publisher->wait_for_catchup('events');
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(
		$subscriber->safe_psql('postgres', "SELECT FROM windowing.advance('s'); SELECT $wrong"),
		0, $name);
}

sub on_both
{
	my ($statement) = @_;

	return join ';', map { $statement =~ s/@/$_/gr } qw(ev kept);
}

sub rows
{
	my ($since, $until) = @_;

	return on_both(
		"INSERT INTO @ SELECT t, t / 100 % 3, t % 97 FROM generate_series($since, $until - 1, 100) t"
	);
}

follows('inserts', rows(0, 200_000));
follows('a purge by time', 'DELETE FROM ev WHERE ts < 50000');
follows('a mistaken row', on_both('DELETE FROM @ WHERE ts = 190000'));
follows('a reload',
	on_both('DELETE FROM @ WHERE ts >= 60000 AND ts < 70000') . ';' . rows(60_050, 69_000));
follows(
	'a purge of one tenant, up to recent rows',
	'DELETE FROM ev WHERE tenant = 1 AND ts < 180000'
);
follows('a purge of the oldest rows', 'DELETE FROM ev WHERE ts < 185000');
follows('and one of recent rows alone', 'DELETE FROM ev WHERE ts < 189000');
follows('TRUNCATE', 'TRUNCATE ev');
follows('rows after it', rows(200_000, 210_000));
like(($subscriber->psql('postgres', q{SELECT windowing.repair('s', 198000, 199000)}))[2],
	qr/frozen|purged/, 'repair refuses what it took');

$subscriber->stop;
$publisher->stop;
done_testing();
