
CREATE FUNCTION windowing.drop_rollup(name text, if_exists boolean DEFAULT false,
        cascade boolean DEFAULT false)
    RETURNS void AS 'MODULE_PATHNAME', 'windowing_drop_rollup' LANGUAGE C;
COMMENT ON FUNCTION windowing.drop_rollup IS 'removes a roll-up''s view and function';

CREATE FUNCTION windowing.windows(view anyelement, during anycompatiblerange,
        key jsonb DEFAULT NULL)
    RETURNS SETOF anyelement
    AS 'MODULE_PATHNAME', 'windowing_windows' LANGUAGE C STABLE
    SUPPORT windowing.pushdown_support;
COMMENT ON FUNCTION windowing.windows IS
    'the windows of a recording or a roll-up in a range, for one key or for all';

-- The planner's form of it, with a query's conditions. See src/rollup/narrow.c.
CREATE FUNCTION windowing.windows(anyelement, anycompatiblerange, jsonb, VARIADIC "any")
    RETURNS SETOF anyelement
    AS 'MODULE_PATHNAME', 'windowing_windows' LANGUAGE C STABLE;
