-- Through corrections, repairs, resets, adoptions and erasures, for each kind of window: the live view
-- is the query, the ledger sums to the sealed rows, the changelog replays to the result, and a cascade
-- is its query on the sealed rows.
SET client_min_messages = error;
\pset format unaligned
CREATE SCHEMA logged;
SET search_path = logged, public;
SET windowing.deletes = 'correct';
CREATE TABLE ev (id serial PRIMARY KEY, ts int, k text, v int);
CREATE SEQUENCE seed;

-- The same numbers on every version.
CREATE FUNCTION pick(n int) RETURNS int LANGUAGE sql AS
    $$ SELECT (('x' || left(md5(nextval('seed')::text), 7))::bit(28)::int % n) $$;
CREATE FUNCTION differ(a text, b text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    answer boolean;
BEGIN
    EXECUTE format('SELECT EXISTS (((%s) EXCEPT ALL (%s)) UNION ALL ((%2$s) EXCEPT ALL (%1$s)))', a, b)
        INTO answer;
    RETURN answer;
END $$;

CREATE FUNCTION wrong(query text, below text) RETURNS text LANGUAGE sql AS $$
SELECT string_agg(what, ', ') FROM (VALUES
    ('live view', 'SELECT during, k, n, total FROM s_live', query),
    ('ledger', 'SELECT during, k, n, total, 1::bigint FROM s_live WHERE is_final',
     'SELECT during, k, n, total, sum(entry_sign) FROM s_ledger GROUP BY 1, 2, 3, 4
      HAVING sum(entry_sign) <> 0'),
    ('changelog', 'SELECT during, k, n, total FROM s',
     'SELECT during, k, n, total FROM (SELECT DISTINCT ON (during, k) * FROM s_changes
      ORDER BY during, k, change_id DESC) AS latest WHERE change_op <> ''delete'''),
    ('cascade', 'SELECT during, total FROM below',
     format('SELECT * FROM (%s) AS sums WHERE upper(during) <= (SELECT watermark_integer
             FROM windowing.streams WHERE stream = ''below''::regclass)',
            replace(below, 'FROM s', 'FROM s_live WHERE is_final'))),
    ('its ledger', 'SELECT during, total, 1::bigint FROM below_live WHERE is_final',
     'SELECT during, total, sum(entry_sign) FROM below_ledger GROUP BY 1, 2 HAVING sum(entry_sign) <> 0')
) AS checks (what, a, b)
WHERE (below IS NOT NULL OR what NOT IN ('cascade', 'its ledger')) AND differ(a, b) $$;

CREATE FUNCTION run(during text, options text, steps int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    query text := format('SELECT %s AS during, k, count(*) AS n, sum(v) AS total FROM ev GROUP BY 1, 2', during);
    has_times boolean := during NOT LIKE 'count%';
    below text := CASE WHEN has_times THEN
        'SELECT tumble(lower(during), 50) AS during, sum(total) AS total FROM s GROUP BY 1' END;
    creation text := 'SELECT windowing.create_stream(%L, %L, every => NULL, on_late => ''apply'', '
                     'ledger => true, changelog => true %s)';
    clock int := 0;
    horizon int := 0; -- rows from here on are in no window that an adoption has frozen
    op text;
    at int;
    entries bigint;
    fault text;
BEGIN
    TRUNCATE ev;
    EXECUTE format(creation, 's', query, options);
    IF has_times THEN
        EXECUTE format(creation, 'below', below, '');
    END IF;
    FOR step IN 1..steps LOOP
        op := (ARRAY['insert', 'insert', 'insert', 'late', 'update', 'delete', 'repair', 'reset',
                     'go back', 'adopt', 'forget'])[1 + pick(11)];
        at := horizon + pick(greatest(clock - horizon, 1));
        IF op = 'insert' OR clock < horizon + 20 THEN
            op := 'insert';
            INSERT INTO ev (ts, k, v) SELECT greatest(clock, horizon) + i * 3 + pick(3), nullif(chr(97 + pick(3)), 'c'), pick(9)
            FROM generate_series(0, 11) i;
            clock := greatest(clock, horizon) + 36;
        ELSIF op = 'late' THEN
            INSERT INTO ev (ts, k, v) SELECT at, 'a', pick(9) WHERE NOT EXISTS (SELECT FROM ev WHERE ts = at);
        ELSIF op = 'update' THEN
            UPDATE ev SET v = pick(9) WHERE ts BETWEEN at AND at + 6;
        ELSIF op = 'delete' THEN
            DELETE FROM ev WHERE ts BETWEEN at AND at + 6;
        ELSIF op IN ('repair', 'reset') THEN
            ALTER TABLE ev DISABLE TRIGGER USER;
            UPDATE ev SET v = pick(9) WHERE ts BETWEEN at AND at + 6;
            ALTER TABLE ev ENABLE TRIGGER USER;
            EXECUTE format('SELECT windowing.%s(''s'', %s)', op, at);
        ELSIF op = 'go back' THEN
            DELETE FROM ev WHERE ts >= at;
            PERFORM windowing.reset('s', at);
            clock := at;
        ELSIF op = 'adopt' AND has_times THEN
            at := least(at, (SELECT min(lower(l.during)) FROM s_live l WHERE NOT is_final));
            CONTINUE WHEN at < horizon;
            PERFORM windowing.drop_stream('below');
            PERFORM windowing.drop_stream('s', keep_results => true);
            EXECUTE format(creation, 's', query, format('%s, adopt => true, since => %s', options, at));
            EXECUTE format(creation, 'below', below, '');
            horizon := greatest(at, (SELECT max(upper(s.during)) FROM s WHERE lower(s.during) < at)) + 31;
        ELSIF op = 'forget' AND horizon = 0 THEN
            DELETE FROM ev WHERE k = 'b';
            PERFORM windowing.forget('s', '{"k": "b"}');
        END IF;
        PERFORM windowing.advance('s');
        IF has_times THEN
            PERFORM windowing.advance('below');
        END IF;
        fault := wrong(query, below);
        IF fault IS NOT NULL THEN
            RETURN format('step %s, %s at %s: %s', step, op, at, fault);
        END IF;
    END LOOP;
    entries := (SELECT count(*) FROM s_ledger WHERE entry_sign < 0);
    PERFORM windowing.drop_stream('below', true);
    PERFORM windowing.drop_stream('s');
    RETURN CASE WHEN entries > 0 THEN 'right' ELSE 'nothing was taken back' END;
END $$;

\pset tuples_only on
SELECT format('SELECT %1$L AS during, %2$L AS options, run(%1$L, %2$L, 15)', during, options)
FROM unnest(ARRAY['tumble(ts, 10)', 'hop(ts, 10, 30)', 'cumulate(ts, 10, 30)', 'session(ts, 8)',
                  'slidingwindow(ts, 9, 2)', 'state_window(ts, v > 4)', 'count_window(3, 2, ts)',
                  'custom_window(ts, tumble(ts, 15))']) AS during,
     unnest(ARRAY['', ', emit => ''on_update'', allowed_lateness => ''7 s'', watermark_by => ''{k}''']) AS options
\gexec

DROP SCHEMA logged CASCADE;
