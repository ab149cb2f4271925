-- The ledger: +1 when a row is sealed, and -1 and +1 for each change after that.
SET client_min_messages = warning;
\set VERBOSITY terse
CREATE SCHEMA books;
SET search_path = books, public;
CREATE TABLE ev (ts int, k text, v int);
CREATE PROCEDURE feed(k text, v int, VARIADIC times int[]) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO ev SELECT t, k, v FROM unnest(times) t;
    PERFORM windowing.advance('s');
END $$;
\set query 'SELECT tumble(ts, 10) AS during, k, sum(v) AS total FROM ev GROUP BY 1, 2'
\set entries 'SELECT entry_id, entry_sign, during, k, total FROM s_ledger ORDER BY entry_id;'
SELECT windowing.create_stream('s', :'query', every => NULL, ledger => true, emit => 'on_update',
    allowed_lateness => '10 seconds');
SELECT attname, atttypid::regtype FROM pg_attribute
WHERE attrelid = 's_ledger'::regclass AND attnum > 0 ORDER BY attnum;

-- A row that is written and revised has no entry until it is sealed.
CALL feed('a', 1, 1);
CALL feed('a', 2, 2, 12);
CALL feed(NULL, 4, 3);
:entries
CALL feed('a', 8, 20);
:entries

-- A sealed row changes, one goes and one comes. What does not change has no entry.
CALL feed('a', 1, 30);
UPDATE ev SET v = 100 WHERE ts = 1;
UPDATE ev SET k = 'b' WHERE ts = 3;
UPDATE ev SET v = 9 WHERE ts = 20;
SELECT FROM windowing.repair('s');
SELECT FROM windowing.repair('s');
:entries

-- A pass that is rolled back leaves no gap.
BEGIN;
CALL feed('a', 1, 40);
ROLLBACK;
CALL feed('a', 1, 40);
SELECT count(*), max(entry_id) FROM s_ledger;

-- It follows the result's name, schema and columns.
CREATE SCHEMA archive;
ALTER TABLE s RENAME TO t;
ALTER TABLE t SET SCHEMA archive;
ALTER TABLE archive.t RENAME total TO amount;
SELECT sum(entry_sign * amount) FROM archive.t_ledger;
ALTER TABLE archive.t RENAME amount TO entry_sign;
ALTER TABLE archive.t RENAME amount TO total;
ALTER TABLE archive.t SET SCHEMA books;
ALTER TABLE t RENAME TO s;
DROP SCHEMA archive;

-- Nothing may keep an entry from it.
DROP TABLE s_ledger;
ALTER TABLE s_ledger DROP entry_sign;
ALTER TABLE s_ledger DROP total;
ALTER TABLE s_ledger DROP CONSTRAINT s_ledger_pkey;
CREATE RULE lose AS ON INSERT TO s_ledger DO INSTEAD NOTHING;
CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER skip BEFORE INSERT ON s_ledger FOR EACH ROW EXECUTE FUNCTION skip();
CALL feed('a', 1, 50);
DROP TRIGGER skip ON s_ledger;
SELECT windowing.create_stream('clash', replace(:'query', 'total', 'entry_at'), ledger => true);
SELECT windowing.alter_stream('s', query => replace(:'query', 'total', 'total, 1 AS entry_id'));

-- A column of a new query is NULL in old entries, so an old row is taken back just as it was entered.
SELECT windowing.alter_stream('s', query => replace(:'query', 'total', 'total, count(*) AS n'));
SELECT FROM windowing.repair('s', 10, 20);
SELECT entry_sign, total, n FROM s_ledger WHERE during = '[10,20)' ORDER BY entry_id;

-- Turned off, it is the user's table. Turned on, it begins with the sealed rows, and the ids run on.
SELECT windowing.alter_stream('s', ledger => false);
CALL feed('a', 1, 50);
SELECT windowing.alter_stream('s', ledger => true);
DROP TABLE s_ledger;
SELECT windowing.alter_stream('s', ledger => true);
SELECT entry_sign, during, k, total FROM s_ledger ORDER BY during, k;
SELECT min(entry_id), max(entry_id) FROM s_ledger;

-- retain writes no entry, and retain_changes trims the ledger.
SELECT windowing.alter_stream('s', retain => '25 seconds');
SELECT FROM windowing.advance('s');
SELECT min(lower(during)), (SELECT count(*) FROM s_ledger) AS entries FROM s;
UPDATE s_ledger SET entry_at = entry_at - interval '2 days' WHERE during = '[0,10)';
SELECT windowing.alter_stream('s', retain_changes => '1 day');
SELECT FROM windowing.advance('s');
SELECT during FROM s_ledger ORDER BY entry_id;
SELECT windowing.drop_stream('s');
SELECT to_regclass('s_ledger');

-- By itself, a late row, an update and a delete reach the ledgers of a stream and of its cascade. What
-- retain deletes stays in the cascade, whether that goes by the windows' starts or by their ends.
CREATE TABLE uses (ts int, v int);
SELECT windowing.create_stream('u', 'SELECT tumble(ts, 10) AS during, max(v) AS v FROM uses GROUP BY 1',
    every => NULL, on_late => 'apply', purge_after => NULL, ledger => true, retain => '45 seconds');
SELECT windowing.create_stream('by_' || bound,
    format('SELECT tumble(%s(during), 10) AS during, max(v) AS v FROM u GROUP BY 1', bound),
    every => NULL, on_late => 'apply', ledger => true)
FROM unnest('{lower,upper}'::text[]) AS bound;
CREATE PROCEDURE change(statement text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    PERFORM windowing.advance(stream) FROM unnest('{u,by_lower,by_upper}'::regclass[]) AS stream;
END $$;
CALL change('INSERT INTO uses VALUES (1, 1), (11, 2), (40, 5)');
CALL change('INSERT INTO uses VALUES (2, 3)');
CALL change('INSERT INTO uses VALUES (60, 0)');
CALL change('UPDATE uses SET v = 4 WHERE ts = 11');
CALL change('DELETE FROM uses WHERE ts = 40');
SELECT name, string_agg(format('%s: %s', lower(during), entry_sign * v), ', ' ORDER BY entry_id)
FROM (SELECT 'u' AS name, * FROM u_ledger UNION ALL SELECT 'by_lower', * FROM by_lower_ledger UNION ALL
      SELECT 'by_upper', * FROM by_upper_ledger) AS entries
GROUP BY 1 ORDER BY 1;
SELECT (SELECT array_agg(v) FROM u) AS u, (SELECT array_agg(v ORDER BY v) FROM by_lower) AS by_lower;
SELECT windowing.repair('by_lower', 0, 10);
SELECT windowing.repair('by_upper', 10, 20);
SELECT * FROM windowing.repair('by_lower', 10) UNION ALL SELECT * FROM windowing.repair('by_upper', 20);

-- It is its owner's, and has row security if the source has.
CREATE ROLE regress_clerk;
CREATE ROLE regress_auditor;
GRANT ALL ON SCHEMA books TO regress_clerk, regress_auditor;
ALTER TABLE ev OWNER TO regress_clerk;
ALTER TABLE ev ENABLE ROW LEVEL SECURITY;
SELECT windowing.create_stream('s', :'query', every => NULL, ledger => true);
SELECT windowing.create_stream('later', :'query', every => NULL);
SELECT windowing.alter_stream('later', ledger => true);
ALTER TABLE s OWNER TO regress_clerk;
SELECT FROM windowing.advance('s');
SELECT relname, relowner = 'regress_clerk'::regrole AS is_clerks, relrowsecurity FROM pg_class
WHERE oid IN ('s_ledger'::regclass, 'later_ledger'::regclass) ORDER BY 1;
SET ROLE regress_auditor;
SELECT count(*) FROM s_ledger;
SELECT windowing.alter_stream('s', ledger => false);
SET ROLE regress_clerk;
GRANT SELECT ON s_ledger TO regress_auditor;
SELECT count(*) FROM s_ledger;
SET ROLE regress_auditor;
SELECT count(*) FROM s_ledger;
RESET ROLE;
DROP TABLE s CASCADE;
SELECT to_regclass('s_ledger');

DROP SCHEMA books CASCADE;
DROP ROLE regress_clerk, regress_auditor;
