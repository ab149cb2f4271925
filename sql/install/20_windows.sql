-- Windows that depend on other rows. The planner hands them to the engine, so their bodies only
-- raise an error. They are VOLATILE so that no condition on a window is pushed below the grouping.

CREATE FUNCTION @extschema@.session(ts timestamptz, gap interval, max_length interval DEFAULT NULL,
        ends_when boolean DEFAULT NULL)
    RETURNS tstzrange AS 'MODULE_PATHNAME', 'windowing_session'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.session(timestamptz, interval, interval, boolean)
    IS 'in GROUP BY: a run of rows with no pause longer than gap';

CREATE FUNCTION @extschema@.session(ts timestamp, gap interval, max_length interval DEFAULT NULL,
        ends_when boolean DEFAULT NULL)
    RETURNS tsrange AS 'MODULE_PATHNAME', 'windowing_session'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.session(timestamp, interval, interval, boolean)
    IS 'in GROUP BY: a run of rows with no pause longer than gap';

CREATE FUNCTION @extschema@.session(ts date, gap interval, max_length interval DEFAULT NULL,
        ends_when boolean DEFAULT NULL)
    RETURNS tsrange AS 'MODULE_PATHNAME', 'windowing_session'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.session(date, interval, interval, boolean)
    IS 'in GROUP BY: a run of rows with no pause longer than gap';

CREATE FUNCTION @extschema@.session(ts bigint, gap bigint, max_length bigint DEFAULT NULL,
        ends_when boolean DEFAULT NULL)
    RETURNS int8range AS 'MODULE_PATHNAME', 'windowing_session'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.session(bigint, bigint, bigint, boolean)
    IS 'in GROUP BY: a run of rows with no pause longer than gap';

CREATE FUNCTION @extschema@.slidingwindow(ts timestamptz, lookback interval, lookahead interval DEFAULT '0')
    RETURNS tstzrange AS 'MODULE_PATHNAME', 'windowing_slidingwindow'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.slidingwindow(timestamptz, interval, interval)
    IS 'in GROUP BY: a window around each distinct time';

CREATE FUNCTION @extschema@.slidingwindow(ts timestamp, lookback interval, lookahead interval DEFAULT '0')
    RETURNS tsrange AS 'MODULE_PATHNAME', 'windowing_slidingwindow'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.slidingwindow(timestamp, interval, interval)
    IS 'in GROUP BY: a window around each distinct time';

CREATE FUNCTION @extschema@.slidingwindow(ts date, lookback interval, lookahead interval DEFAULT '0')
    RETURNS tsrange AS 'MODULE_PATHNAME', 'windowing_slidingwindow'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.slidingwindow(date, interval, interval)
    IS 'in GROUP BY: a window around each distinct time';

CREATE FUNCTION @extschema@.slidingwindow(ts bigint, lookback bigint, lookahead bigint DEFAULT '0')
    RETURNS int8range AS 'MODULE_PATHNAME', 'windowing_slidingwindow'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.slidingwindow(bigint, bigint, bigint)
    IS 'in GROUP BY: a window around each distinct time';

CREATE FUNCTION @extschema@.slidingwindow(unit text, lookback bigint, lookahead bigint DEFAULT 0)
    RETURNS tstzrange AS 'MODULE_PATHNAME', 'windowing_slidingwindow'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.slidingwindow(text, bigint, bigint)
    IS 'in the GROUP BY of a stream: a window around each distinct time';

CREATE FUNCTION @extschema@.count_window(size bigint, slide bigint DEFAULT NULL, order_by "any" DEFAULT NULL)
    RETURNS int8range AS 'MODULE_PATHNAME', 'windowing_count_window'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.count_window(bigint, bigint, "any")
    IS 'in GROUP BY: every slide rows, the last size rows';

CREATE FUNCTION @extschema@.state_window(ts timestamptz, VARIADIC state "any")
    RETURNS tstzrange AS 'MODULE_PATHNAME', 'windowing_state_window'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.state_window(timestamptz, "any")
    IS 'in GROUP BY: a run of rows with equal state values';

CREATE FUNCTION @extschema@.state_window(ts timestamp, VARIADIC state "any")
    RETURNS tsrange AS 'MODULE_PATHNAME', 'windowing_state_window'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.state_window(timestamp, "any")
    IS 'in GROUP BY: a run of rows with equal state values';

CREATE FUNCTION @extschema@.state_window(ts date, VARIADIC state "any")
    RETURNS tsrange AS 'MODULE_PATHNAME', 'windowing_state_window'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.state_window(date, "any")
    IS 'in GROUP BY: a run of rows with equal state values';

CREATE FUNCTION @extschema@.state_window(ts bigint, VARIADIC state "any")
    RETURNS int8range AS 'MODULE_PATHNAME', 'windowing_state_window'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.state_window(bigint, "any")
    IS 'in GROUP BY: a run of rows with equal state values';

-- A window that each row names for itself.

CREATE FUNCTION @extschema@.custom_window(ts timestamptz, during tstzrange)
    RETURNS tstzrange AS 'MODULE_PATHNAME', 'windowing_custom_window'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.custom_window(timestamptz, tstzrange)
    IS 'the range given, which must contain the time';

CREATE FUNCTION @extschema@.custom_window(ts timestamp, during tsrange)
    RETURNS tsrange AS 'MODULE_PATHNAME', 'windowing_custom_window'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.custom_window(timestamp, tsrange)
    IS 'the range given, which must contain the time';

CREATE FUNCTION @extschema@.custom_window(ts date, during tsrange)
    RETURNS tsrange AS 'MODULE_PATHNAME', 'windowing_custom_window'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.custom_window(date, tsrange)
    IS 'the range given, which must contain the time';

CREATE FUNCTION @extschema@.custom_window(ts bigint, during int8range)
    RETURNS int8range AS 'MODULE_PATHNAME', 'windowing_custom_window'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.custom_window(bigint, int8range)
    IS 'the range given, which must contain the time';

CREATE FUNCTION @extschema@.processing_time() RETURNS timestamptz
    AS 'MODULE_PATHNAME', 'windowing_processing_time' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.processing_time()
    IS 'in a stream: the time of the pass that reads the row';

-- The planner puts these in a windowed query. See src/query/swap.c and path.c.

CREATE FUNCTION windowing.window_time(anyrange, VARIADIC "any") RETURNS anyrange
    AS 'MODULE_PATHNAME', 'windowing_window_time' LANGUAGE C VOLATILE PARALLEL SAFE;

CREATE FUNCTION windowing.partial_slice() RETURNS bytea
    AS 'MODULE_PATHNAME', 'windowing_partial_slice' LANGUAGE C STABLE PARALLEL SAFE;

CREATE FUNCTION windowing.after_grouping(boolean, VARIADIC "any") RETURNS boolean
    AS 'MODULE_PATHNAME', 'windowing_after_grouping' LANGUAGE C VOLATILE PARALLEL SAFE;

