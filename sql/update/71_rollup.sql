
-- More parts of a roll-up's view: keys by expression, weights, open_after and close_after.
CREATE FUNCTION windowing.rollup_of(spans regclass, child regclass, key int[], rule text,
        segments text[], key_items text[], open_after interval, close_after interval, unit bigint)
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_level_of' LANGUAGE C IMMUTABLE PARALLEL SAFE;

-- Here a range function puts its range with a margin.
CREATE FUNCTION windowing.asked(anyrange, back bigint, ahead bigint) RETURNS anyrange
    AS 'SELECT $1' LANGUAGE sql IMMUTABLE PARALLEL SAFE;

CREATE FUNCTION windowing.sweep_step(internal, anyrange, boolean, anycompatible) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_sweep_range' LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.sweep_step(internal, anymultirange, anymultirange, bytea) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_sweep_multirange' LANGUAGE C IMMUTABLE PARALLEL SAFE;

CREATE AGGREGATE windowing.sweep(during anyrange, active boolean, weight anycompatible) (
    SFUNC = windowing.sweep_step, STYPE = internal, SSPACE = 512,
    FINALFUNC = windowing.sweep_final, FINALFUNC_MODIFY = READ_WRITE, PARALLEL = SAFE);
CREATE AGGREGATE windowing.sweep(present anymultirange, active anymultirange, steps bytea) (
    SFUNC = windowing.sweep_step, STYPE = internal, SSPACE = 512,
    FINALFUNC = windowing.sweep_final, FINALFUNC_MODIFY = READ_WRITE, PARALLEL = SAFE);

CREATE FUNCTION windowing.weights(steps bytea)
    RETURNS TABLE (number int, active_count bigint, total_count bigint, active_weight numeric,
        total_weight numeric)
    AS 'MODULE_PATHNAME', 'windowing_weights' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE ROWS 20;

-- See src/sweep/hold.c.
CREATE FUNCTION windowing.held(stretches anymultirange, open_after bigint, close_after bigint,
        clock anyrange, known anyrange, needed anyrange, whole anyrange)
    RETURNS anymultirange AS 'MODULE_PATHNAME', 'windowing_held' LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.held_due(stretches anymultirange, open_after bigint, close_after bigint,
        clock anyrange, known anyrange, needed anyrange, whole anyrange)
    RETURNS bigint AS 'MODULE_PATHNAME', 'windowing_held_due' LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.held_whole(stretches anymultirange, open_after bigint, close_after bigint,
        clock anyrange, known anyrange, needed anyrange, whole anyrange, present anymultirange)
    RETURNS anyrange AS 'MODULE_PATHNAME', 'windowing_held_whole' LANGUAGE C IMMUTABLE PARALLEL SAFE;

ALTER FUNCTION windowing.create_rollup RENAME TO replaced_create_rollup;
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

ALTER FUNCTION windowing.describe RENAME TO replaced_describe;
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
