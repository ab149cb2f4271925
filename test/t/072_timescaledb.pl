#!/usr/bin/perl
# A TimescaleDB hypertable is a source like any other. Each statement runs in a new session, and the
# library is not preloaded, so drop_chunks() runs without it.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Utils;
use Test::More;
use WindowingTest qw(start_node needs_extension difference);

my $node = start_node('timescale');
my $database = 'postgres';

sub sql
{
	my ($statements) = @_;

	return $node->safe_psql($database, "SET client_min_messages = error; $statements");
}

sub error_of
{
	my ($statements) = @_;

	return ($node->psql($database, $statements))[2];
}

needs_extension($node, 'timescaledb');
$node->append_conf(
	'postgresql.conf', q{shared_preload_libraries = 'timescaledb'
	max_prepared_transactions = 1
	timescaledb.telemetry_level = off
	timescaledb.max_background_workers = 0}
);
$node->restart;
sql('CREATE EXTENSION timescaledb');
note 'TimescaleDB ', sql(q{SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'});

# "kept" gets every change but the purges. A maximum can only be corrected from the source.
my $query =
  q{SELECT tumble(ts, '7 hours') AS during, k, count(*), sum(v), max(v) FROM %s GROUP BY 1, 2};

sub rows
{
	my ($since, $until) = @_;

	return qq{SELECT timestamptz '2024-01-01' + i * interval '1 hour' / 4, i % 3, i
		FROM generate_series(($since * 96)::integer, $until * 96 - 1) i};
}

sub both
{
	my ($statement) = @_;

	return sql(join ';', map { $statement =~ s/\bSOURCE\b/$_/gr } qw(kept events));
}

sub agrees
{
	my ($what) = @_;

	sql(q{SELECT windowing.advance('s')});
	return is(
		sql(
			'SELECT '
			  . difference('SELECT during, k, count, sum, max FROM s_live', sprintf $query, 'kept')
		),
		0, $what
	);
}

sub chunk_of
{
	my ($day) = @_;

	return sql(
		qq{SELECT format('%I.%I', chunk_schema, chunk_name) FROM timescaledb_information.chunks
		WHERE hypertable_name = 'events' AND range_start = timestamptz '2024-01-01' + '$day days'}
	);
}

sub frozen_days
{
	return sql(
		q{SELECT string_agg(round(t / 86400e6 - (date '2024-01-01' - date '2000-01-01'))::text, ' ')
		FROM windowing.stream_progress, unnest(frozen) t WHERE result = 's'::regclass}
	);
}

# The table's owner has no right to the stream's schema.
sql(
	qq{CREATE ROLE app; CREATE ROLE writer; CREATE SCHEMA reports;
	ALTER DATABASE postgres SET search_path = public, reports;
	CREATE TABLE kept (ts timestamptz NOT NULL, k integer, v integer);
	CREATE TABLE events (LIKE kept);
	ALTER TABLE events OWNER TO app; GRANT INSERT ON events TO writer;
	SELECT create_hypertable('events', 'ts', chunk_time_interval => interval '1 day');
	ALTER TABLE events SET (timescaledb.compress, timescaledb.compress_segmentby = 'k')}
);
both('INSERT INTO SOURCE ' . rows(0, 3));
sql(q{SELECT compress_chunk('} . chunk_of(0) . q{')});
sql(
	sprintf
	  q{SELECT windowing.create_stream('reports.s', $q$%s$q$, every => NULL, purge_after => NULL)},
	sprintf $query,
	'events'
);
agrees('the backfill reads plain and compressed chunks');

sql('INSERT INTO kept ' . rows(3, 8) . '; SET ROLE writer; INSERT INTO events ' . rows(3, 8));
sql("COPY $_ FROM STDIN;\n2024-01-09 01:00Z\t1\t5\n2024-01-03 01:00Z\t1\t9000\n\\.\n")
  for qw(kept events);
sql("SET session_replication_role = replica; INSERT INTO $_ " . rows(7, 10)) for qw(kept events);
sql('INSERT INTO kept ' . rows(6, 7) . '; INSERT INTO ' . chunk_of(6) . ' ' . rows(6, 7));
agrees('new chunks are followed, however they are written');

my $counts = q{SELECT rows_read, rows_changed, rows_purged, windows_emitted FROM windowing.streams};
my $before = sql($counts);
sql(
	q{SELECT compress_chunk(c, if_not_compressed => true) FROM show_chunks('events') c;
	SELECT decompress_chunk('} . chunk_of(5) . q{'); SELECT windowing.advance('s')}
);
is(sql($counts), $before, 'to compress or decompress a chunk is no change');

both(
	q{UPDATE SOURCE SET v = -v WHERE k = 1 AND ts < '2024-01-02 12:00Z';
	DELETE FROM SOURCE WHERE k = 2 AND ts >= '2024-01-04Z' AND ts < '2024-01-05Z';
	INSERT INTO SOURCE VALUES ('2024-01-05 03:00Z', 0, 7777)}
);
agrees('changes to compressed chunks are corrections');
sql(q{SELECT compress_chunk(c, if_not_compressed => true) FROM show_chunks('events') c});
both(q{UPDATE SOURCE SET v = 0 WHERE v = 7777});
agrees('also after they are compressed again');
is(sql(q{SELECT count(*) FROM windowing.verify('s')}), 0, 'verify agrees');

sql(sprintf q{CALL merge_chunks('%s', '%s')}, chunk_of(3), chunk_of(4));
agrees('chunks are merged');
is(frozen_days(), '', 'and nothing is frozen so far');

# The window from 22:00 on the 2nd has rows in a chunk that goes, and in one that stays.
sql(q{SELECT drop_chunks('events', older_than => timestamptz '2024-01-03Z')});
is(sql(q{SELECT count(*) FROM windowing.verify('s')}),
	0, 'verify knows of a purge before a pass does');
sql(q{UPDATE events SET v = v + 1 WHERE ts = '2024-01-03 00:00Z'});
agrees('drop_chunks() is a purge');
is(frozen_days(), '0 2', 'of the times of those chunks');
is(sql(q{SELECT DISTINCT late_reason FROM s_late}),
	'frozen', 'a change to a frozen window is listed');

both('INSERT INTO SOURCE ' . rows(9, 13));
sql(
	q{SELECT drop_chunks('events', newer_than => timestamptz '2024-01-11Z', older_than => timestamptz '2024-01-12Z')}
);
agrees('a chunk comes and goes between two passes');
is(frozen_days(), '0 2 10 11', 'and its times are frozen');

sql('DROP TABLE ' . chunk_of(6) . '; INSERT INTO events ' . rows(6, 7));
agrees('the rows of a chunk that is dropped and loaded again count once');
sql('TRUNCATE ' . chunk_of(8));
agrees('a compressed chunk is truncated');
is(frozen_days(), '0 2 6 7 8 9 10 11', 'both are purges');
both('INSERT INTO SOURCE ' . rows(-8, -7));
sql(q{SELECT windowing.advance('s')});
sql('TRUNCATE ' . chunk_of(-8) . '; INSERT INTO events ' . rows(-8, -7));
agrees('the rows of a new chunk that is truncated and loaded again count once');

SKIP:
{
	skip 'this TimescaleDB cannot attach chunks', 2 if !sql(q{SELECT to_regproc('attach_chunk')});
	my $chunk = chunk_of(11);

	sql("CALL detach_chunk('$chunk'); INSERT INTO $chunk " . rows(11, 12));
	agrees('a detached chunk is purged, and can be written to');
	sql(
		'CREATE TABLE loaded (LIKE kept); ALTER TABLE loaded OWNER TO app; INSERT INTO loaded '
		  . rows(-5, -4) . q{;
		INSERT INTO kept TABLE loaded;
		CALL attach_chunk('events', 'loaded', '{"ts": ["2023-12-27 00:00Z", "2023-12-28 00:00Z"]}')}
	);
	agrees('an attached chunk brings its rows');
}

# Rule 3, for a writer that names a chunk.
my $watermark = sql('SELECT watermark FROM windowing.streams');
sql(    'BEGIN; INSERT INTO kept '
	  . rows(12.5, 13)
	  . '; INSERT INTO '
	  . chunk_of(12) . ' '
	  . rows(12.5, 13)
	  . q{; PREPARE TRANSACTION 'writer'});
both(q{INSERT INTO SOURCE VALUES ('2024-01-13 23:59Z', 0, 1)});
sql(q{SELECT windowing.advance('s')});
is(sql('SELECT watermark FROM windowing.streams'),
	$watermark, 'the watermark waits for a writer of a chunk');
sql(q{COMMIT PREPARED 'writer'});
agrees('whose rows then count');

# DDL
like(error_of(sprintf q{SELECT windowing.create_stream('r', $q$%s$q$)}, sprintf $query, $_->[0]),
	$_->[1], "$_->[0] is refused")
  for [ 'ONLY events', qr/has no rows of its own/ ], [ 'loaded', qr/is a chunk/ ];
like(
	error_of('DROP TRIGGER s_inbox ON ' . chunk_of(12)),
	qr/needs its triggers on each chunk/,
	'a chunk keeps its triggers'
);
sql(
	'ALTER TABLE events RENAME v TO w; ALTER TABLE events RENAME w TO v; ALTER TABLE s RENAME TO t; ALTER TABLE t RENAME TO s'
);
sql(sprintf q{SELECT windowing.alter_stream('s', query => $q$%s$q$)},
	sprintf $query =~ s/max\(v\)/max(v), min(v)/r, 'events');
both('INSERT INTO SOURCE ' . rows(13, 15));
agrees('renames and a new query are followed');

# A dump, taken with a purge and some rows that no pass has seen.
my $dump = $node->basedir . '/dump';
both('INSERT INTO SOURCE ' . rows(15, 16));
sql('DROP TABLE ' . chunk_of(13) . q{; SELECT windowing.advance('s'); DROP TABLE } . chunk_of(14));
both('INSERT INTO SOURCE ' . rows(16, 17));
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'pg_dump');
agrees('the original goes on');
my $frozen = frozen_days();
sql('CREATE DATABASE copy; ALTER DATABASE copy SET search_path = public, reports');
$database = 'copy';
sql('CREATE EXTENSION timescaledb; SELECT timescaledb_pre_restore()');
$node->command_ok([ 'pg_restore', '--exit-on-error', '-d', 'copy', $dump ], 'pg_restore');
sql('SELECT timescaledb_post_restore()');
both('INSERT INTO SOURCE ' . rows(16, 18));
agrees('and so does the copy');
is(frozen_days(), $frozen, 'with the same purges');

sql('TRUNCATE events');
agrees('TRUNCATE is a purge');
my $triggers =
  q{SELECT count(*) FROM pg_trigger WHERE tgfoid = 'windowing.capture_trigger'::regproc};
sql(    'INSERT INTO events '
	  . rows(20, 22)
	  . '; DROP TABLE s CASCADE; INSERT INTO events '
	  . rows(21, 23));
is(sql($triggers), 0, 'DROP TABLE leaves no trigger');
$database = 'postgres';
sql(q{SELECT windowing.drop_stream('s'); INSERT INTO events } . rows(20, 22));
is(sql($triggers), 0, 'nor does drop_stream()');

# A source becomes a hypertable, on integer time. It is also a lookup, and in a UNION ALL.
my $sums = q{SELECT tumble(ts, 30) AS during, sum(v), max(v) FROM plain GROUP BY 1};
my $mixed = q{SELECT tumble(u.ts, 30) AS during, count(*), max(e.v)
	FROM (SELECT ts, v FROM other UNION ALL SELECT ts, v FROM plain) u LEFT JOIN events e ON e.v = u.v GROUP BY 1};
sql(
	qq{CREATE TABLE plain (gone text, ts integer NOT NULL, v integer); ALTER TABLE plain DROP gone;
	CREATE TABLE other (LIKE plain);
	SELECT windowing.create_stream('sums', \$q\$$sums\$q\$, every => NULL);
	INSERT INTO plain SELECT i, i FROM generate_series(0, 299) i; SELECT windowing.advance('sums');
	INSERT INTO plain SELECT i, i FROM generate_series(300, 349) i;
	SELECT create_hypertable('plain', 'ts', chunk_time_interval => 100, migrate_data => true);
	SELECT windowing.create_stream('mixed', \$q\$$mixed\$q\$, every => NULL);
	SELECT windowing.advance('mixed');
	INSERT INTO plain SELECT i, i FROM generate_series(350, 599) i;
	INSERT INTO other SELECT i, i FROM generate_series(0, 599, 7) i;
	ALTER TABLE plain ALTER v TYPE bigint;
	UPDATE plain SET v = v + 250 WHERE ts % 50 = 0; INSERT INTO plain VALUES (700, 1);
	SELECT windowing.advance('sums'), windowing.advance('mixed')}
);
is(sql('SELECT ' . difference('SELECT during, sum, max FROM sums_live', $sums)),
	0, 'create_hypertable() and a wider column change nothing');
is(sql('SELECT ' . difference('SELECT during, count, max FROM mixed_live', $mixed)),
	0, 'a hypertable is a branch, and another a lookup');
sql(
	q{SELECT drop_chunks('plain', older_than => 200);
	SELECT windowing.advance('sums'), windowing.advance('mixed')}
);
is(
	sql(
		q{SELECT frozen FROM windowing.stream_progress WHERE result IN ('sums'::regclass, 'mixed')}
	),
	"{0,200}\n{0,200}",
	'each stream sees its purge'
);

sql(
	q{SELECT windowing.create_stream('starts', 'SELECT lower(tumble(ts, 30)) AS since, count(*) FROM plain GROUP BY 1',
		every => NULL);
	SELECT create_hypertable('starts', 'since', chunk_time_interval => 100)}
);
like(
	error_of(q{SELECT windowing.advance('starts')}),
	qr/has become a TimescaleDB hypertable/,
	'a result cannot be one'
);
sql('DROP TABLE plain CASCADE');
is(sql("SELECT count(*), ($triggers) FROM windowing.streams"),
	'0|0', 'the streams go with the hypertable');

done_testing();
