-- Who may make, run and see a recording. The rights to roll-ups are in rollup_ddl.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE ROLE regress_plant; -- owns the source
CREATE ROLE regress_recorder; -- owns the recording
CREATE ROLE regress_onlooker;
CREATE SCHEMA works;
GRANT ALL ON SCHEMA works TO PUBLIC;
SET search_path = works, public;

SET ROLE regress_plant;
CREATE TABLE probes (ts integer, pump text, hall text, down boolean);
INSERT INTO probes VALUES (1, 'secret pump', 'east', true);

-- It takes TRIGGER, and SELECT on the whole source with no row security in the way.
\set record 'SELECT windowing.record(''outages'', ''probes'', ''ts'', ''{pump}'', ''down'','
\set record :record ' parents => ''{hall}'', every => NULL)'
GRANT TRIGGER, SELECT (ts, pump, hall) ON probes TO regress_recorder;
SET ROLE regress_recorder;
:record;
SET ROLE regress_plant;
REVOKE TRIGGER ON probes FROM regress_recorder;
GRANT SELECT ON probes TO regress_recorder;
SET ROLE regress_recorder;
:record;
SET ROLE regress_plant;
GRANT TRIGGER ON probes TO regress_recorder;
ALTER TABLE probes ENABLE ROW LEVEL SECURITY;
SET ROLE regress_recorder;
:record;
SET ROLE regress_plant;
ALTER TABLE probes DISABLE ROW LEVEL SECURITY;
SET ROLE regress_recorder;
:record;
SELECT rows_read FROM windowing.advance('outages');

-- Tries each way to see a recording, and each call on it. Gives those that were not refused.
CREATE FUNCTION allowed() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    item text;
    rows bigint;
BEGIN
    FOREACH item IN ARRAY ARRAY[
        'outages', 'outages(NULL)', 'outages_spans', 'outages_spans_live', 'outages_spans_late',
        'windowing.windows(NULL::outages, NULL::int8range)',
        'windowing.export(''outages'')', 'windowing.timeline(''outages'', ''[0,9)'')',
        'windowing.explain(''outages'', ''{}'', NULL::int8range)',
        'windowing.compare(''outages'', ''outages'', ''{pump}'', NULL::int8range)',
        'windowing.coverage(''outages'', ''outages'', ''{pump}'', int8range(0, 9))',
        'windowing.open_windows(''outages'') w (pump text, hall text, active boolean, during int8range)',
        'windowing.stream_status(''outages_spans'')',
        'windowing.outages_spans_query', 'windowing.outages_spans_columns',
        'windowing.outages_spans_watermarks',
        'windowing.advance(''outages'')', 'windowing.pause(''outages'')', 'windowing.resume(''outages'')',
        'windowing.alter_stream(''outages'', on_late => ''drop'')',
        '(SELECT count(*) FROM windowing.verify(''outages'')) v', 'windowing.repair(''outages'')',
        'windowing.create_rollup(''halls'', ''outages'', ''{hall}'')',
        'windowing.drop_stream(''outages'')']
    LOOP
        BEGIN
            EXECUTE 'SELECT count(*) FROM ' || item INTO rows;
            IF rows > 0 THEN
                RETURN NEXT coalesce(substring(item FROM 'windowing\.(\w+)'), item);
            END IF;
            RAISE SQLSTATE 'UNDO0';
        EXCEPTION WHEN insufficient_privilege OR SQLSTATE 'UNDO0' THEN
        END;
    END LOOP;
END $$;
\set allowed 'SELECT coalesce(string_agg(allowed, '' ''), ''nothing'') FROM allowed()'
:allowed;
SET ROLE regress_onlooker;
:allowed;

-- The source's owner has no right to it either.
SET ROLE regress_plant;
:allowed;

-- A grant on the view opens the view and its reports. A REVOKE reaches plans that are cached.
SET ROLE regress_recorder;
GRANT SELECT ON outages TO regress_onlooker;
SET ROLE regress_onlooker;
:allowed;
PREPARE open_outages AS SELECT pump FROM outages(int8range(0, 9));
EXECUTE open_outages;
SET ROLE regress_recorder;
REVOKE SELECT ON outages FROM regress_onlooker;
SET ROLE regress_onlooker;
EXECUTE open_outages;
:allowed;

-- A grant on some columns, or row security on the spans, does not open their live view.
SET ROLE regress_recorder;
GRANT SELECT (during) ON outages_spans TO regress_onlooker;
SET ROLE regress_onlooker;
:allowed;
SET ROLE regress_recorder;
GRANT SELECT ON outages_spans, outages_spans_live TO regress_onlooker;
ALTER TABLE outages_spans ENABLE ROW LEVEL SECURITY;
SET ROLE regress_onlooker;
:allowed;
SELECT waiting_for FROM windowing.streams WHERE stream = 'outages_spans'::regclass;
SET ROLE regress_recorder;
ALTER TABLE outages_spans DISABLE ROW LEVEL SECURITY;
REVOKE ALL ON outages_spans, outages_spans_live FROM regress_onlooker;

-- pg_monitor sees how it is doing, but no key.
RESET ROLE;
GRANT pg_monitor TO regress_onlooker;
SET ROLE regress_onlooker;
:allowed;
SELECT waiting_for FROM windowing.streams WHERE stream = 'outages_spans'::regclass;

-- Once the owner has lost SELECT on the source, no newer row reaches it.
SET ROLE regress_plant;
REVOKE SELECT ON probes FROM regress_recorder;
INSERT INTO probes VALUES (5, 'secret pump', 'east', false);
SET ROLE regress_recorder;
:allowed;
SELECT during FROM outages;

RESET ROLE;
DROP SCHEMA works CASCADE;
DROP ROLE regress_plant, regress_recorder, regress_onlooker;
