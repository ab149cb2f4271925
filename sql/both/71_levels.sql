
CREATE FUNCTION windowing.create_rollup(name text, child regclass, key text[],
        rule text DEFAULT 'active_count > 0', segments text[] DEFAULT NULL,
        if_not_exists boolean DEFAULT false, open_after interval DEFAULT NULL,
        close_after interval DEFAULT NULL, alerts boolean DEFAULT false)
    RETURNS regclass AS 'MODULE_PATHNAME', 'windowing_create_rollup' LANGUAGE C;
COMMENT ON FUNCTION windowing.create_rollup IS
    'creates a view with a window for each parent while its children satisfy a rule';

-- NULL leaves an argument as it is.
CREATE FUNCTION windowing.alter_rollup(name regclass, rule text DEFAULT NULL,
        open_after interval DEFAULT NULL, close_after interval DEFAULT NULL,
        alerts boolean DEFAULT NULL)
    RETURNS void AS 'MODULE_PATHNAME', 'windowing_alter_rollup' LANGUAGE C;
COMMENT ON FUNCTION windowing.alter_rollup IS
    'changes a roll-up''s rule, durations or alerts, for all of its past and for the levels above';

CREATE FUNCTION windowing.describe(view regclass)
    RETURNS TABLE (name text, child text, key text[], rule text, segments text[],
        partition_by text[], parents text[], tags text[], spans regclass, inactive_when text,
        retired_when text, silent_after interval, when_silent text, weight text,
        open_after interval, close_after interval, alerts regclass, alerts_error text)
    AS 'MODULE_PATHNAME', 'windowing_describe' LANGUAGE C STABLE STRICT ROWS 1;

CREATE OR REPLACE VIEW windowing.recordings AS
SELECT described.*
FROM (SELECT DISTINCT r.ev_class
      FROM pg_catalog.pg_depend d JOIN pg_catalog.pg_rewrite r ON r.oid = d.objid
      WHERE d.classid = 'pg_catalog.pg_rewrite'::regclass
        AND d.refclassid = 'pg_catalog.pg_proc'::regclass
        AND d.refobjid IN (SELECT oid FROM pg_catalog.pg_proc
                           WHERE pronamespace = 'windowing'::regnamespace
                             AND proname IN ('recording_of', 'rollup_of'))
     ) views,
     windowing.describe(views.ev_class) described;
COMMENT ON VIEW windowing.recordings IS 'every recording and roll-up';
