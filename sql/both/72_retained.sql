-- The times for which "retain" has left a recording's spans whole, or NULL if it has for all.
CREATE FUNCTION windowing.retained(spans regclass, type anyrange) RETURNS anyrange
    AS 'MODULE_PATHNAME', 'windowing_retained' LANGUAGE C STABLE PARALLEL SAFE;

-- The planner clips every roll-up to those times. See src/rollup/retained.c.
CREATE FUNCTION windowing.each_period(steps bytea, numbers int[], type anymultirange,
        within anyrange)
    RETURNS SETOF anyrange
    AS 'MODULE_PATHNAME', 'windowing_each_period_within' LANGUAGE C IMMUTABLE PARALLEL SAFE ROWS 100;
CREATE FUNCTION windowing.each_period_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_each_period_support' LANGUAGE C IMMUTABLE STRICT;
ALTER FUNCTION windowing.each_period(bytea, int[], anymultirange)
    SUPPORT windowing.each_period_support;
