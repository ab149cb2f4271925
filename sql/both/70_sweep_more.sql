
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
