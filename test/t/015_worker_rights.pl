#!/usr/bin/perl
# The worker runs a pass as the stream's owner of the moment, with the rights that it has then.

use strict;
use warnings FATAL => 'all';

use Test::More;
use WindowingTest qw(start_node eventually);
use WorkerTest qw(stream_sql trigger_sql feed_sql flows caught_up_sql);

my $node = start_node('main');
my $latest = 'SELECT role, escaped FROM seen ORDER BY id DESC LIMIT 1';

# The worker's session is a superuser's, so a pass must not be able to go back to that.
$node->safe_psql(
	'postgres', q{
	CREATE ROLE first; CREATE ROLE second;
	GRANT CREATE ON SCHEMA public TO first;
	CREATE TABLE seen (id integer GENERATED ALWAYS AS IDENTITY, role name, escaped boolean);
	GRANT INSERT ON seen TO PUBLIC;
	SET ROLE first;}
	  . stream_sql('s', '50 ms')
	  . trigger_sql(
		's', q{
		BEGIN
			RESET SESSION AUTHORIZATION;
			INSERT INTO seen (role, escaped) VALUES (current_user, true);
		EXCEPTION WHEN insufficient_privilege THEN
			INSERT INTO seen (role, escaped) VALUES (current_user, false);
		END;}
	  )
);
flows($node, 'postgres', 's', "an ordinary role's stream runs by itself");
is($node->safe_psql('postgres', $latest), 'first|f', 'as that role');

$node->safe_psql('postgres', 'ALTER TABLE s OWNER TO second');
eventually(
	$node, 'postgres',
	'SELECT status, last_error FROM windowing.streams',
	'failing|permission denied for table s_events',
	'a new owner needs rights of its own'
);

$node->safe_psql('postgres', feed_sql('s') . 'GRANT SELECT ON s_events TO second');
eventually($node, 'postgres', caught_up_sql('s'), 't', 'with them, the rows that waited are read');
is($node->safe_psql('postgres', $latest), 'second|f', 'as the new owner');

done_testing();
