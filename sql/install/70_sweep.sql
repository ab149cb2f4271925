-- The parts that the views of recordings and roll-ups are made of. They are public, since a view's
-- functions run as its reader, and none of them reads a table.

-- A view says what it is by a call of one of these two. The numbers are columns of the spans.
CREATE FUNCTION windowing.recording_of(spans regclass, key int[], partition_by int[],
        segments int[], parents int[], tags int[], active int, during int, active_when text)
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_level_of' LANGUAGE C IMMUTABLE PARALLEL SAFE;

CREATE FUNCTION windowing.rollup_of(spans regclass, child regclass, key int[], rule text,
        segments text[])
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_level_of' LANGUAGE C IMMUTABLE PARALLEL SAFE;

-- Marks the places in a view where a range function puts its range.
CREATE FUNCTION windowing.asked(anyrange) RETURNS anyrange
    AS 'SELECT $1' LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION windowing.nested_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_nested_support' LANGUAGE C IMMUTABLE STRICT;
CREATE FUNCTION windowing.nested(VARIADIC "any") RETURNS boolean
    AS 'MODULE_PATHNAME', 'windowing_nested'
    LANGUAGE C IMMUTABLE PARALLEL SAFE SUPPORT windowing.nested_support;

CREATE FUNCTION windowing.unbroken(anyrange) RETURNS anyrange
    AS 'MODULE_PATHNAME', 'windowing_unbroken' LANGUAGE C WINDOW IMMUTABLE PARALLEL SAFE;

CREATE FUNCTION windowing.sweep_step(internal, anyrange, boolean) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_sweep_range' LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.sweep_step(internal, anymultirange, anymultirange) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_sweep_multirange' LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.sweep_final(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'windowing_sweep_final' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION windowing.cover_step(internal, anyrange) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_sweep_range' LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.cover_step(internal, anymultirange) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_sweep_multirange' LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.cover_final(internal, anyrange) RETURNS anymultirange
    AS 'MODULE_PATHNAME', 'windowing_cover_final' LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.cover_final(internal, anymultirange) RETURNS anymultirange
    AS 'MODULE_PATHNAME', 'windowing_cover_final' LANGUAGE C IMMUTABLE PARALLEL SAFE;

-- A state spills by itself, hence the small SSPACE. READ_WRITE rules out use with OVER.
CREATE AGGREGATE windowing.sweep(during anyrange, active boolean) (
    SFUNC = windowing.sweep_step, STYPE = internal, SSPACE = 512,
    FINALFUNC = windowing.sweep_final, FINALFUNC_MODIFY = READ_WRITE, PARALLEL = SAFE);
CREATE AGGREGATE windowing.sweep(present anymultirange, active anymultirange) (
    SFUNC = windowing.sweep_step, STYPE = internal, SSPACE = 512,
    FINALFUNC = windowing.sweep_final, FINALFUNC_MODIFY = READ_WRITE, PARALLEL = SAFE);

CREATE AGGREGATE windowing.cover(anyrange) (
    SFUNC = windowing.cover_step, STYPE = internal, SSPACE = 512,
    FINALFUNC = windowing.cover_final, FINALFUNC_EXTRA, FINALFUNC_MODIFY = READ_WRITE,
    PARALLEL = SAFE);
CREATE AGGREGATE windowing.cover(anymultirange) (
    SFUNC = windowing.cover_step, STYPE = internal, SSPACE = 512,
    FINALFUNC = windowing.cover_final, FINALFUNC_EXTRA, FINALFUNC_MODIFY = READ_WRITE,
    PARALLEL = SAFE);

CREATE FUNCTION windowing.counts(steps bytea)
    RETURNS TABLE (number int, active_count bigint, total_count bigint)
    AS 'MODULE_PATHNAME', 'windowing_counts' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE ROWS 20;

CREATE FUNCTION windowing.periods(steps bytea, numbers int[], type anymultirange)
    RETURNS anymultirange
    AS 'MODULE_PATHNAME', 'windowing_periods' LANGUAGE C IMMUTABLE PARALLEL SAFE;

CREATE FUNCTION windowing.each_period(steps bytea, numbers int[], type anymultirange)
    RETURNS SETOF anyrange
    AS 'MODULE_PATHNAME', 'windowing_each_period' LANGUAGE C IMMUTABLE PARALLEL SAFE ROWS 100;

