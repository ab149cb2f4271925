\echo Use "CREATE EXTENSION windowing" to load this file. \quit

-- The window functions go in the schema that the extension is installed in. All else goes here.
CREATE SCHEMA windowing;
GRANT USAGE ON SCHEMA windowing TO PUBLIC;

-- The planner support function of every window that may stand in GROUP BY.
CREATE FUNCTION windowing.window_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_window_support' LANGUAGE C IMMUTABLE STRICT;

-- Windows on a grid: tumble, hop and cumulate, and tumble's companions.
--
-- None is STRICT: a NULL size is an error, and a NULL time has the NULL window. timestamp and date
-- take a time_zone only to refuse it. Otherwise such a call would be cast to timestamptz, through
-- the session's zone.

CREATE FUNCTION @extschema@.tumble(ts timestamptz, size interval,
        time_zone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS tstzrange AS 'MODULE_PATHNAME', 'windowing_tumble'
    LANGUAGE C IMMUTABLE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.tumble(timestamptz, interval, text, timestamp)
    IS 'the window that contains a time, of those of one size that lie back to back';

CREATE FUNCTION @extschema@.tumble(ts timestamp, size interval,
        time_zone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS tsrange AS 'MODULE_PATHNAME', 'windowing_tumble'
    LANGUAGE C IMMUTABLE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.tumble(timestamp, interval, text, timestamp)
    IS 'the window that contains a time, of those of one size that lie back to back';

CREATE FUNCTION @extschema@.tumble(ts date, size interval,
        time_zone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS tsrange AS 'MODULE_PATHNAME', 'windowing_tumble'
    LANGUAGE C IMMUTABLE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.tumble(date, interval, text, timestamp)
    IS 'the window that contains a time, of those of one size that lie back to back';

CREATE FUNCTION @extschema@.tumble(ts bigint, size bigint,
        origin bigint DEFAULT NULL)
    RETURNS int8range AS 'MODULE_PATHNAME', 'windowing_tumble'
    LANGUAGE C IMMUTABLE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.tumble(bigint, bigint, bigint)
    IS 'the window that contains a time, of those of one size that lie back to back';

CREATE FUNCTION @extschema@.hop(ts timestamptz, slide interval, size interval,
        time_zone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS SETOF tstzrange AS 'MODULE_PATHNAME', 'windowing_hop'
    LANGUAGE C IMMUTABLE PARALLEL SAFE ROWS 10 SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.hop(timestamptz, interval, interval, text, timestamp)
    IS 'the windows that contain a time, of those of one size that start every slide';

CREATE FUNCTION @extschema@.hop(ts timestamp, slide interval, size interval,
        time_zone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS SETOF tsrange AS 'MODULE_PATHNAME', 'windowing_hop'
    LANGUAGE C IMMUTABLE PARALLEL SAFE ROWS 10 SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.hop(timestamp, interval, interval, text, timestamp)
    IS 'the windows that contain a time, of those of one size that start every slide';

CREATE FUNCTION @extschema@.hop(ts date, slide interval, size interval,
        time_zone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS SETOF tsrange AS 'MODULE_PATHNAME', 'windowing_hop'
    LANGUAGE C IMMUTABLE PARALLEL SAFE ROWS 10 SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.hop(date, interval, interval, text, timestamp)
    IS 'the windows that contain a time, of those of one size that start every slide';

CREATE FUNCTION @extschema@.hop(ts bigint, slide bigint, size bigint,
        origin bigint DEFAULT NULL)
    RETURNS SETOF int8range AS 'MODULE_PATHNAME', 'windowing_hop'
    LANGUAGE C IMMUTABLE PARALLEL SAFE ROWS 10 SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.hop(bigint, bigint, bigint, bigint)
    IS 'the windows that contain a time, of those of one size that start every slide';

CREATE FUNCTION @extschema@.cumulate(ts timestamptz, step interval, size interval,
        time_zone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS SETOF tstzrange AS 'MODULE_PATHNAME', 'windowing_cumulate'
    LANGUAGE C IMMUTABLE PARALLEL SAFE ROWS 10 SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.cumulate(timestamptz, interval, interval, text, timestamp)
    IS 'the windows that contain a time, of those that grow by a step up to a size';

CREATE FUNCTION @extschema@.cumulate(ts timestamp, step interval, size interval,
        time_zone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS SETOF tsrange AS 'MODULE_PATHNAME', 'windowing_cumulate'
    LANGUAGE C IMMUTABLE PARALLEL SAFE ROWS 10 SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.cumulate(timestamp, interval, interval, text, timestamp)
    IS 'the windows that contain a time, of those that grow by a step up to a size';

CREATE FUNCTION @extschema@.cumulate(ts date, step interval, size interval,
        time_zone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS SETOF tsrange AS 'MODULE_PATHNAME', 'windowing_cumulate'
    LANGUAGE C IMMUTABLE PARALLEL SAFE ROWS 10 SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.cumulate(date, interval, interval, text, timestamp)
    IS 'the windows that contain a time, of those that grow by a step up to a size';

CREATE FUNCTION @extschema@.cumulate(ts bigint, step bigint, size bigint,
        origin bigint DEFAULT NULL)
    RETURNS SETOF int8range AS 'MODULE_PATHNAME', 'windowing_cumulate'
    LANGUAGE C IMMUTABLE PARALLEL SAFE ROWS 10 SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.cumulate(bigint, bigint, bigint, bigint)
    IS 'the windows that contain a time, of those that grow by a step up to a size';

CREATE FUNCTION @extschema@.tumble_series(start timestamptz, stop timestamptz, size interval,
        time_zone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS SETOF tstzrange AS 'MODULE_PATHNAME', 'windowing_tumble_series'
    LANGUAGE C IMMUTABLE PARALLEL SAFE ROWS 1000;
COMMENT ON FUNCTION @extschema@.tumble_series(timestamptz, timestamptz, interval, text, timestamp)
    IS 'every tumbling window that overlaps [start, stop)';

CREATE FUNCTION @extschema@.tumble_series(start timestamp, stop timestamp, size interval,
        time_zone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS SETOF tsrange AS 'MODULE_PATHNAME', 'windowing_tumble_series'
    LANGUAGE C IMMUTABLE PARALLEL SAFE ROWS 1000;
COMMENT ON FUNCTION @extschema@.tumble_series(timestamp, timestamp, interval, text, timestamp)
    IS 'every tumbling window that overlaps [start, stop)';

CREATE FUNCTION @extschema@.tumble_series(start date, stop date, size interval,
        time_zone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS SETOF tsrange AS 'MODULE_PATHNAME', 'windowing_tumble_series'
    LANGUAGE C IMMUTABLE PARALLEL SAFE ROWS 1000;
COMMENT ON FUNCTION @extschema@.tumble_series(date, date, interval, text, timestamp)
    IS 'every tumbling window that overlaps [start, stop)';

CREATE FUNCTION @extschema@.tumble_series(start bigint, stop bigint, size bigint,
        origin bigint DEFAULT NULL)
    RETURNS SETOF int8range AS 'MODULE_PATHNAME', 'windowing_tumble_series'
    LANGUAGE C IMMUTABLE PARALLEL SAFE ROWS 1000;
COMMENT ON FUNCTION @extschema@.tumble_series(bigint, bigint, bigint, bigint)
    IS 'every tumbling window that overlaps [start, stop)';

-- tumble_start and tumble_end. Their state is the group's window. An aggregate cannot have
-- defaults, so there is one for each type of time and each number of arguments.
DO $do$
DECLARE
    range_type text;
    bound_type text;
    arguments text;
    bound text;
BEGIN
    FOR range_type, bound_type IN
        VALUES ('tstzrange', 'timestamptz'), ('tsrange', 'timestamp'), ('int8range', 'bigint')
    LOOP
        EXECUTE format($$
            CREATE FUNCTION windowing.tumble_bounds_combine(%1$s, %1$s) RETURNS %1$s
                AS 'MODULE_PATHNAME', 'windowing_tumble_bounds_combine'
                LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
            CREATE FUNCTION windowing.tumble_start_final(%1$s) RETURNS %2$s
                AS 'MODULE_PATHNAME', 'windowing_tumble_start_final'
                LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
            CREATE FUNCTION windowing.tumble_end_final(%1$s) RETURNS %2$s
                AS 'MODULE_PATHNAME', 'windowing_tumble_end_final'
                LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE
            $$, range_type, bound_type);
    END LOOP;

    FOR range_type, arguments IN VALUES
        ('tstzrange', 'ts timestamptz, size interval'),
        ('tstzrange', 'ts timestamptz, size interval, time_zone text'),
        ('tstzrange', 'ts timestamptz, size interval, time_zone text, origin timestamp'),
        ('tsrange', 'ts timestamp, size interval'),
        ('tsrange', 'ts timestamp, size interval, time_zone text'),
        ('tsrange', 'ts timestamp, size interval, time_zone text, origin timestamp'),
        ('tsrange', 'ts date, size interval'),
        ('tsrange', 'ts date, size interval, time_zone text'),
        ('tsrange', 'ts date, size interval, time_zone text, origin timestamp'),
        ('int8range', 'ts bigint, size bigint'),
        ('int8range', 'ts bigint, size bigint, origin bigint')
    LOOP
        EXECUTE format($$
            CREATE FUNCTION windowing.tumble_bounds_step(state %1$s, %2$s) RETURNS %1$s
                AS 'MODULE_PATHNAME', 'windowing_tumble_bounds_step'
                LANGUAGE C IMMUTABLE PARALLEL SAFE
            $$, range_type, arguments);

        FOREACH bound IN ARRAY ARRAY['start', 'end'] LOOP
            EXECUTE format($$
                CREATE AGGREGATE %4$s.tumble_%3$s(%2$s) (
                    STYPE = %1$s, SSPACE = 32, SFUNC = windowing.tumble_bounds_step,
                    COMBINEFUNC = windowing.tumble_bounds_combine,
                    FINALFUNC = windowing.tumble_%3$s_final, PARALLEL = SAFE);
                COMMENT ON AGGREGATE %4$s.tumble_%3$s(%2$s)
                    IS 'the %3$s of the tumbling window that the rows of a group share'
                $$, range_type, arguments, bound, '@extschema@');
        END LOOP;
    END LOOP;
END
$do$;
-- Windows that depend on other rows. The planner hands them to the engine, so their bodies only
-- raise an error. They are VOLATILE so that no condition on a window is pushed below the grouping.

CREATE FUNCTION @extschema@.session(ts timestamptz, gap interval)
    RETURNS tstzrange AS 'MODULE_PATHNAME', 'windowing_session'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.session(timestamptz, interval)
    IS 'in GROUP BY: a run of rows with no pause longer than gap';

CREATE FUNCTION @extschema@.session(ts timestamp, gap interval)
    RETURNS tsrange AS 'MODULE_PATHNAME', 'windowing_session'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.session(timestamp, interval)
    IS 'in GROUP BY: a run of rows with no pause longer than gap';

CREATE FUNCTION @extschema@.session(ts date, gap interval)
    RETURNS tsrange AS 'MODULE_PATHNAME', 'windowing_session'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.session(date, interval)
    IS 'in GROUP BY: a run of rows with no pause longer than gap';

CREATE FUNCTION @extschema@.session(ts bigint, gap bigint)
    RETURNS int8range AS 'MODULE_PATHNAME', 'windowing_session'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.session(bigint, bigint)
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


-- first_by and last_by. The two polymorphic families let the value and ord differ in type.

CREATE FUNCTION windowing.first_by_step(internal, anycompatible, anyelement) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_first_by_step'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.first_by_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_first_by_combine'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.last_by_step(internal, anycompatible, anyelement) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_last_by_step'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.last_by_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_last_by_combine'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.pick_serialize(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'windowing_pick_serialize'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION windowing.pick_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_pick_deserialize'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION windowing.pick_final(internal, anycompatible, anyelement) RETURNS anycompatible
    AS 'MODULE_PATHNAME', 'windowing_pick_final'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;

CREATE AGGREGATE @extschema@.first_by(value anycompatible, ord anyelement) (
    SFUNC = windowing.first_by_step, STYPE = internal, SSPACE = 64,
    COMBINEFUNC = windowing.first_by_combine,
    SERIALFUNC = windowing.pick_serialize, DESERIALFUNC = windowing.pick_deserialize,
    FINALFUNC = windowing.pick_final, FINALFUNC_EXTRA, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.first_by(anycompatible, anyelement) IS
    'the value at the least ord that is not null; of ties, the earlier input';

CREATE AGGREGATE @extschema@.last_by(value anycompatible, ord anyelement) (
    SFUNC = windowing.last_by_step, STYPE = internal, SSPACE = 64,
    COMBINEFUNC = windowing.last_by_combine,
    SERIALFUNC = windowing.pick_serialize, DESERIALFUNC = windowing.pick_deserialize,
    FINALFUNC = windowing.pick_final, FINALFUNC_EXTRA, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.last_by(anycompatible, anyelement) IS
    'the value at the greatest ord that is not null; of ties, the later input';

-- Carries a column that is neither a key nor aggregated through the engine. See src/query/spec.c.
CREATE AGGREGATE windowing.carry(anycompatible, anyelement) (
    SFUNC = windowing.first_by_step, STYPE = internal, COMBINEFUNC = windowing.first_by_combine,
    SERIALFUNC = windowing.pick_serialize, DESERIALFUNC = windowing.pick_deserialize,
    FINALFUNC = windowing.pick_final, FINALFUNC_EXTRA, PARALLEL = SAFE);
CREATE AGGREGATE windowing.carry_last(anycompatible, anyelement) (
    SFUNC = windowing.last_by_step, STYPE = internal, COMBINEFUNC = windowing.last_by_combine,
    SERIALFUNC = windowing.pick_serialize, DESERIALFUNC = windowing.pick_deserialize,
    FINALFUNC = windowing.pick_final, FINALFUNC_EXTRA, PARALLEL = SAFE);

-- session_of

CREATE FUNCTION @extschema@.session_of(ts timestamptz, gap interval) RETURNS tstzrange
    AS 'MODULE_PATHNAME', 'windowing_session_of'
    LANGUAGE C WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.session_of(timestamptz, interval) IS
    'the session of each row, over a window that is ordered by ts';

CREATE FUNCTION @extschema@.session_of(ts timestamp, gap interval) RETURNS tsrange
    AS 'MODULE_PATHNAME', 'windowing_session_of'
    LANGUAGE C WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.session_of(timestamp, interval) IS
    'the session of each row, over a window that is ordered by ts';

CREATE FUNCTION @extschema@.session_of(ts date, gap interval) RETURNS tsrange
    AS 'MODULE_PATHNAME', 'windowing_session_of'
    LANGUAGE C WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.session_of(date, interval) IS
    'the session of each row, over a window that is ordered by ts';

CREATE FUNCTION @extschema@.session_of(ts bigint, gap bigint) RETURNS int8range
    AS 'MODULE_PATHNAME', 'windowing_session_of'
    LANGUAGE C WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.session_of(bigint, bigint) IS
    'the session of each row, over a window that is ordered by ts';

-- session_agg

CREATE FUNCTION windowing.session_agg_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_session_agg_combine'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.session_agg_serialize(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'windowing_session_agg_serialize'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION windowing.session_agg_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_session_agg_deserialize'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION windowing.session_agg_final_tstz(internal) RETURNS tstzmultirange
    AS 'MODULE_PATHNAME', 'windowing_session_agg_final'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION windowing.session_agg_final_ts(internal) RETURNS tsmultirange
    AS 'MODULE_PATHNAME', 'windowing_session_agg_final'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION windowing.session_agg_final_int8(internal) RETURNS int8multirange
    AS 'MODULE_PATHNAME', 'windowing_session_agg_final'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION windowing.session_agg_step(internal, timestamptz, interval) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_session_agg_step'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE AGGREGATE @extschema@.session_agg(ts timestamptz, gap interval) (
    SFUNC = windowing.session_agg_step, STYPE = internal, SSPACE = 256,
    COMBINEFUNC = windowing.session_agg_combine,
    SERIALFUNC = windowing.session_agg_serialize, DESERIALFUNC = windowing.session_agg_deserialize,
    FINALFUNC = windowing.session_agg_final_tstz, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.session_agg(timestamptz, interval) IS
    'the sessions of the rows, in any order, as a multirange';

CREATE FUNCTION windowing.session_agg_step(internal, timestamp, interval) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_session_agg_step'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE AGGREGATE @extschema@.session_agg(ts timestamp, gap interval) (
    SFUNC = windowing.session_agg_step, STYPE = internal, SSPACE = 256,
    COMBINEFUNC = windowing.session_agg_combine,
    SERIALFUNC = windowing.session_agg_serialize, DESERIALFUNC = windowing.session_agg_deserialize,
    FINALFUNC = windowing.session_agg_final_ts, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.session_agg(timestamp, interval) IS
    'the sessions of the rows, in any order, as a multirange';

CREATE FUNCTION windowing.session_agg_step(internal, date, interval) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_session_agg_step'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE AGGREGATE @extschema@.session_agg(ts date, gap interval) (
    SFUNC = windowing.session_agg_step, STYPE = internal, SSPACE = 256,
    COMBINEFUNC = windowing.session_agg_combine,
    SERIALFUNC = windowing.session_agg_serialize, DESERIALFUNC = windowing.session_agg_deserialize,
    FINALFUNC = windowing.session_agg_final_ts, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.session_agg(date, interval) IS
    'the sessions of the rows, in any order, as a multirange';

CREATE FUNCTION windowing.session_agg_step(internal, bigint, bigint) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_session_agg_step'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE AGGREGATE @extschema@.session_agg(ts bigint, gap bigint) (
    SFUNC = windowing.session_agg_step, STYPE = internal, SSPACE = 256,
    COMBINEFUNC = windowing.session_agg_combine,
    SERIALFUNC = windowing.session_agg_serialize, DESERIALFUNC = windowing.session_agg_deserialize,
    FINALFUNC = windowing.session_agg_final_int8, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.session_agg(bigint, bigint) IS
    'the sessions of the rows, in any order, as a multirange';
-- The catalog of streams. Only the library writes to it: see src/stream/catalog.h, whose lists of
-- columns follow these. There is no foreign key, which would break a parallel restore.

CREATE TABLE windowing.stream_catalog (
    result regclass PRIMARY KEY,
    source regclass NOT NULL,
    query_view regclass NOT NULL,
    column_view regclass NOT NULL,
    inbox regclass NOT NULL,
    state regclass NOT NULL,
    watermarks regclass,
    live regclass,
    late regclass NOT NULL,
    changes regclass,
    recording regclass,
    watermark_delay interval NOT NULL,
    allowed_lateness interval NOT NULL,
    on_late text NOT NULL,
    emit text NOT NULL,
    watermark_by text[],
    idle_timeout interval,
    max_future interval,
    max_commit_wait interval,
    every interval,
    changelog boolean NOT NULL,
    retain interval,
    retain_changes interval,
    retain_late interval,
    time_column text,
    time_unit interval,
    watermark_columns bigint[] NOT NULL,
    settings text[] NOT NULL,
    paused boolean NOT NULL
) USING heap;

-- Tells the worker of the streams that a restore brings.
CREATE FUNCTION windowing.catalog_loaded()
    RETURNS trigger AS 'MODULE_PATHNAME', 'windowing_catalog_loaded' LANGUAGE C;
REVOKE ALL ON FUNCTION windowing.catalog_loaded() FROM PUBLIC;
CREATE TRIGGER catalog_loaded AFTER INSERT ON windowing.stream_catalog
    EXECUTE FUNCTION windowing.catalog_loaded();
ALTER TABLE windowing.stream_catalog ENABLE ALWAYS TRIGGER catalog_loaded;

CREATE TABLE windowing.stream_progress (
    result regclass PRIMARY KEY,
    watermark bigint NOT NULL,
    sealed bigint NOT NULL,
    greatest_time bigint NOT NULL,
    held_watermark bigint NOT NULL,
    last_row_at timestamptz NOT NULL,
    held_since timestamptz NOT NULL,
    oldest_time bigint NOT NULL,
    oldest_counted bigint NOT NULL,
    future_time bigint NOT NULL,
    open_start bigint NOT NULL,
    version bigint NOT NULL,
    upstream_version bigint NOT NULL,
    owed_until bigint NOT NULL,
    deleted_until bigint NOT NULL,
    last_number bigint NOT NULL,
    next_arrival bigint NOT NULL,
    last_change_id bigint NOT NULL,
    last_late_id bigint NOT NULL,
    rows_read bigint NOT NULL,
    rows_late bigint NOT NULL,
    rows_failed bigint NOT NULL,
    windows_emitted bigint NOT NULL,
    last_pass_at timestamptz NOT NULL,
    backfilled boolean NOT NULL,
    resweep boolean NOT NULL,
    dormant boolean NOT NULL,
    writers bigint[] NOT NULL,
    layout text NOT NULL,
    last_error text
) USING heap WITH (fillfactor = 20);

-- A dump's rows take the place of those that its schema gave. See src/stream/restore.c.
CREATE FUNCTION windowing.catalog_loading()
    RETURNS trigger AS 'MODULE_PATHNAME', 'windowing_catalog_loading' LANGUAGE C;
REVOKE ALL ON FUNCTION windowing.catalog_loading() FROM PUBLIC;
CREATE TRIGGER catalog_loading BEFORE INSERT ON windowing.stream_catalog
    FOR EACH ROW EXECUTE FUNCTION windowing.catalog_loading();
CREATE TRIGGER catalog_loading BEFORE INSERT ON windowing.stream_progress
    FOR EACH ROW EXECUTE FUNCTION windowing.catalog_loading();
ALTER TABLE windowing.stream_catalog ENABLE ALWAYS TRIGGER catalog_loading;
ALTER TABLE windowing.stream_progress ENABLE ALWAYS TRIGGER catalog_loading;

-- Numbers the rows of all inboxes, which gives the order of arrival.
CREATE SEQUENCE windowing.arrivals;

SELECT pg_catalog.pg_extension_config_dump('windowing.stream_catalog', '');
SELECT pg_catalog.pg_extension_config_dump('windowing.stream_progress', '');
SELECT pg_catalog.pg_extension_config_dump('windowing.arrivals', '');

-- Streams. The options of create_stream are in the order of src/stream/options.h.

CREATE FUNCTION windowing.create_stream(name text, query text,
        watermark_delay interval DEFAULT NULL,
        allowed_lateness interval DEFAULT '0',
        on_late text DEFAULT 'side_output',
        emit text DEFAULT 'on_close',
        watermark_by text[] DEFAULT NULL,
        idle_timeout interval DEFAULT NULL,
        max_future interval DEFAULT '5 minutes',
        max_commit_wait interval DEFAULT '1 minute',
        every interval DEFAULT '1 second',
        changelog boolean DEFAULT false,
        retain interval DEFAULT NULL,
        retain_changes interval DEFAULT NULL,
        retain_late interval DEFAULT NULL,
        time_column text DEFAULT NULL,
        time_unit interval DEFAULT NULL,
        if_not_exists boolean DEFAULT false)
    RETURNS regclass AS 'MODULE_PATHNAME', 'windowing_create_stream' LANGUAGE C;
COMMENT ON FUNCTION windowing.create_stream
    IS 'keeps a table filled with the windows of a query, as they close';

CREATE FUNCTION windowing.drop_stream(name text, if_exists boolean DEFAULT false,
        cascade boolean DEFAULT false)
    RETURNS void AS 'MODULE_PATHNAME', 'windowing_drop_stream' LANGUAGE C;
COMMENT ON FUNCTION windowing.drop_stream IS 'removes a stream and all that belongs to it';

CREATE FUNCTION windowing.advance(stream regclass, up_to "any" DEFAULT NULL,
        OUT rows_read bigint, OUT rows_late bigint, OUT windows_emitted bigint)
    AS 'MODULE_PATHNAME', 'windowing_advance' LANGUAGE C;
COMMENT ON FUNCTION windowing.advance
    IS 'runs one pass of a stream, and raises its watermark to up_to';

CREATE FUNCTION windowing.pause(stream regclass)
    RETURNS void AS 'MODULE_PATHNAME', 'windowing_pause' LANGUAGE C;
COMMENT ON FUNCTION windowing.pause IS 'stops the worker''s passes of a stream; rows keep queuing';

CREATE FUNCTION windowing.resume(stream regclass)
    RETURNS void AS 'MODULE_PATHNAME', 'windowing_resume' LANGUAGE C;
COMMENT ON FUNCTION windowing.resume IS 'restarts the worker''s passes of a stream';

-- For the triggers on a source. See src/stream/trigger.c.

CREATE FUNCTION windowing.capture(stream regclass, VARIADIC "any")
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_capture' LANGUAGE C;

CREATE FUNCTION windowing.capture_delete(stream regclass, source oid, place tid)
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_capture_delete' LANGUAGE C STRICT;

CREATE FUNCTION windowing.capture_trigger()
    RETURNS trigger AS 'MODULE_PATHNAME', 'windowing_capture_trigger' LANGUAGE C;

-- For the live views. See src/stream/live.c.

CREATE FUNCTION windowing.is_sealed(stream regclass, VARIADIC "any")
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_is_sealed' LANGUAGE C STABLE COST 10;

CREATE FUNCTION windowing.pushdown_support(internal)
    RETURNS internal AS 'MODULE_PATHNAME', 'windowing_pushdown_support' LANGUAGE C STRICT;

CREATE FUNCTION windowing.open_windows(stream regclass)
    RETURNS SETOF record AS 'MODULE_PATHNAME', 'windowing_open_windows' LANGUAGE C STABLE STRICT
    SUPPORT windowing.pushdown_support;

CREATE FUNCTION windowing.open_windows(stream regclass, VARIADIC "any")
    RETURNS SETOF record AS 'MODULE_PATHNAME', 'windowing_open_windows' LANGUAGE C STABLE STRICT;


-- How streams are doing. The function gives no row for a stream that the user may not read.

CREATE FUNCTION windowing.stream_status(stream regclass,
        OUT owner regrole, OUT query text, OUT status text,
        OUT watermark timestamptz, OUT watermark_integer bigint, OUT lag interval,
        OUT pending_rows bigint, OUT pending_bytes bigint, OUT state_bytes bigint,
        OUT rows_read bigint, OUT rows_late bigint, OUT rows_failed bigint,
        OUT windows_emitted bigint, OUT last_pass_at timestamptz, OUT last_error text,
        OUT waiting_for text)
    RETURNS SETOF record AS 'MODULE_PATHNAME', 'windowing_stream_status'
    LANGUAGE C STABLE STRICT ROWS 1;
COMMENT ON FUNCTION windowing.stream_status IS 'the computed columns of windowing.streams';

CREATE VIEW windowing.streams WITH (security_barrier) AS
SELECT c.result AS stream, c.source, s.owner, s.query,
       c.watermark_delay, c.allowed_lateness, c.on_late, c.emit, c.watermark_by, c.idle_timeout,
       c.max_future, c.max_commit_wait, c.every, c.changelog,
       c.retain, c.retain_changes, c.retain_late, c.time_column, c.time_unit,
       s.status, s.watermark, s.watermark_integer, s.lag,
       s.pending_rows, s.pending_bytes, s.state_bytes,
       s.rows_read, s.rows_late, s.rows_failed, s.windows_emitted,
       s.last_pass_at, s.last_error, s.waiting_for
FROM windowing.stream_catalog AS c, LATERAL windowing.stream_status(c.result) AS s;
COMMENT ON VIEW windowing.streams IS 'each stream''s options and progress, and what it is waiting for';
GRANT SELECT ON windowing.streams TO PUBLIC;

-- The options are in the order of src/stream/options.h. NULL leaves one as it is.

CREATE FUNCTION windowing.alter_stream(stream regclass,
        query text DEFAULT NULL,
        watermark_delay interval DEFAULT NULL,
        allowed_lateness interval DEFAULT NULL,
        on_late text DEFAULT NULL,
        emit text DEFAULT NULL,
        watermark_by text[] DEFAULT NULL,
        idle_timeout interval DEFAULT NULL,
        max_future interval DEFAULT NULL,
        max_commit_wait interval DEFAULT NULL,
        every interval DEFAULT NULL,
        changelog boolean DEFAULT NULL,
        retain interval DEFAULT NULL,
        retain_changes interval DEFAULT NULL,
        retain_late interval DEFAULT NULL,
        time_column text DEFAULT NULL,
        time_unit interval DEFAULT NULL,
        disable text[] DEFAULT NULL)
    RETURNS void AS 'MODULE_PATHNAME', 'windowing_alter_stream' LANGUAGE C;
COMMENT ON FUNCTION windowing.alter_stream
    IS 'changes a stream''s query or the options given; disable sets those named to NULL';
-- Checking a stream against its source, and mending it. See src/stream/verify.c and repair.c.

CREATE FUNCTION windowing.verify(stream regclass, since "any" DEFAULT NULL,
        until "any" DEFAULT NULL)
    RETURNS TABLE (problem text, stored jsonb, expected jsonb)
    AS 'MODULE_PATHNAME', 'windowing_verify' LANGUAGE C;
COMMENT ON FUNCTION windowing.verify
    IS 'lists where a stream''s sealed results differ from its query run on the source now';

CREATE FUNCTION windowing.repair(stream regclass, since "any" DEFAULT NULL,
        until "any" DEFAULT NULL, force boolean DEFAULT false,
        OUT windows_added bigint, OUT windows_changed bigint, OUT windows_removed bigint,
        OUT late_rows_cleared bigint)
    AS 'MODULE_PATHNAME', 'windowing_repair' LANGUAGE C;
COMMENT ON FUNCTION windowing.repair
    IS 'computes the windows that overlap a span again from the source, sealed ones too';

-- Streams follow changes to their relations. See src/stream/ddl.c.

CREATE FUNCTION windowing.before_ddl()
    RETURNS event_trigger AS 'MODULE_PATHNAME', 'windowing_before_ddl' LANGUAGE C;
CREATE FUNCTION windowing.after_ddl()
    RETURNS event_trigger AS 'MODULE_PATHNAME', 'windowing_after_ddl' LANGUAGE C;

CREATE EVENT TRIGGER windowing_after_ddl ON ddl_command_end
    EXECUTE FUNCTION windowing.after_ddl();
CREATE EVENT TRIGGER windowing_before_ddl ON ddl_command_start
    EXECUTE FUNCTION windowing.before_ddl();
ALTER EVENT TRIGGER windowing_after_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER windowing_before_ddl ENABLE ALWAYS;

-- The parts that the views of recordings and roll-ups are made of. They are public, since a view's
-- functions run as its reader, and none of them reads a table.

-- A view says what it is by a call of one of these two. The numbers are columns of the spans.
CREATE FUNCTION windowing.recording_of(spans regclass, key int[], partition_by int[],
        segments int[], parents int[], tags int[], active int, during int, active_when text)
    RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN true;

CREATE FUNCTION windowing.rollup_of(spans regclass, child regclass, key int[], rule text,
        segments text[])
    RETURNS boolean LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN true;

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

CREATE FUNCTION windowing.create_rollup(name text, child regclass, key text[],
        rule text DEFAULT 'active_count > 0', segments text[] DEFAULT NULL,
        if_not_exists boolean DEFAULT false)
    RETURNS regclass AS 'MODULE_PATHNAME', 'windowing_create_rollup' LANGUAGE C;
COMMENT ON FUNCTION windowing.create_rollup IS
    'creates a view with a window for each parent while its children satisfy a rule';

CREATE FUNCTION windowing.drop_rollup(name text, if_exists boolean DEFAULT false,
        cascade boolean DEFAULT false)
    RETURNS void AS 'MODULE_PATHNAME', 'windowing_drop_rollup' LANGUAGE C;
COMMENT ON FUNCTION windowing.drop_rollup IS 'removes a roll-up''s view and function';

CREATE FUNCTION windowing.windows(view anyelement, during anycompatiblerange,
        key jsonb DEFAULT NULL)
    RETURNS SETOF anyelement
    AS 'MODULE_PATHNAME', 'windowing_windows' LANGUAGE C STABLE PARALLEL RESTRICTED
    SUPPORT windowing.pushdown_support;
COMMENT ON FUNCTION windowing.windows IS
    'the windows of a recording or a roll-up in a range, for one key or for all';

-- The planner's form of it, with a query's conditions. See src/rollup/narrow.c.
CREATE FUNCTION windowing.windows(anyelement, anycompatiblerange, jsonb, VARIADIC "any")
    RETURNS SETOF anyelement
    AS 'MODULE_PATHNAME', 'windowing_windows' LANGUAGE C STABLE PARALLEL RESTRICTED;

CREATE FUNCTION windowing.describe(view regclass)
    RETURNS TABLE (name text, child text, key text[], rule text, segments text[],
        partition_by text[], parents text[], tags text[], spans regclass)
    AS 'MODULE_PATHNAME', 'windowing_describe' LANGUAGE C STABLE STRICT ROWS 1;

CREATE VIEW windowing.recordings AS
SELECT described.*
FROM (SELECT DISTINCT r.ev_class
      FROM pg_catalog.pg_depend d JOIN pg_catalog.pg_rewrite r ON r.oid = d.objid
      WHERE d.classid = 'pg_catalog.pg_rewrite'::regclass
        AND d.refclassid = 'pg_catalog.pg_proc'::regclass
        AND d.refobjid IN ('windowing.recording_of'::regproc, 'windowing.rollup_of'::regproc)
     ) views,
     windowing.describe(views.ev_class) described;
GRANT SELECT ON windowing.recordings TO PUBLIC;
COMMENT ON VIEW windowing.recordings IS 'every recording and roll-up';

-- Reports on recordings and roll-ups. Each has an overload that takes "during" as text: that is the
-- one the parser picks for a bare literal, or when the argument is left out.

CREATE FUNCTION windowing.explain(name regclass, key jsonb, during anyrange)
    RETURNS TABLE (depth int, name text, key jsonb, segments jsonb, during anyrange,
        parent_key jsonb)
    AS 'MODULE_PATHNAME', 'windowing_explain' LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION windowing.explain(regclass, jsonb, anyrange) IS
    'the active windows behind a key''s windows, down to the recording';

CREATE FUNCTION windowing.explain(name regclass, key jsonb, during text DEFAULT NULL)
    RETURNS TABLE (depth int, name text, key jsonb, segments jsonb, during tstzrange,
        parent_key jsonb)
    AS 'MODULE_PATHNAME', 'windowing_explain' LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION windowing.explain(regclass, jsonb, text) IS
    'the active windows behind a key''s windows, down to the recording';

CREATE FUNCTION windowing.compare(target regclass, against regclass, match_on text[],
        during anyrange)
    RETURNS TABLE (key jsonb, kind text, during anyrange)
    AS 'MODULE_PATHNAME', 'windowing_compare' LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION windowing.compare(regclass, regclass, text[], anyrange) IS
    'where the windows of two relations agree and differ';

CREATE FUNCTION windowing.compare(target regclass, against regclass, match_on text[],
        during text DEFAULT NULL)
    RETURNS TABLE (key jsonb, kind text, during tstzrange)
    AS 'MODULE_PATHNAME', 'windowing_compare' LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION windowing.compare(regclass, regclass, text[], text) IS
    'where the windows of two relations agree and differ';

CREATE FUNCTION windowing.coverage(target regclass, against regclass, match_on text[],
        during tstzrange)
    RETURNS TABLE (key jsonb, duration interval, covered interval, ratio numeric)
    AS 'MODULE_PATHNAME', 'windowing_coverage' LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION windowing.coverage(regclass, regclass, text[], tstzrange) IS
    'how much of one relation''s windows another''s cover';

CREATE FUNCTION windowing.coverage(target regclass, against regclass, match_on text[],
        during tsrange)
    RETURNS TABLE (key jsonb, duration interval, covered interval, ratio numeric)
    AS 'MODULE_PATHNAME', 'windowing_coverage' LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION windowing.coverage(regclass, regclass, text[], tsrange) IS
    'how much of one relation''s windows another''s cover';

CREATE FUNCTION windowing.coverage(target regclass, against regclass, match_on text[],
        during int8range)
    RETURNS TABLE (key jsonb, duration bigint, covered bigint, ratio numeric)
    AS 'MODULE_PATHNAME', 'windowing_coverage' LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION windowing.coverage(regclass, regclass, text[], int8range) IS
    'how much of one relation''s windows another''s cover';

CREATE FUNCTION windowing.coverage(target regclass, against regclass, match_on text[],
        during text DEFAULT NULL)
    RETURNS TABLE (key jsonb, duration interval, covered interval, ratio numeric)
    AS 'MODULE_PATHNAME', 'windowing_coverage' LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION windowing.coverage(regclass, regclass, text[], text) IS
    'how much of one relation''s windows another''s cover';

CREATE FUNCTION windowing.export(name regclass, during anyrange)
    RETURNS SETOF jsonb
    AS 'MODULE_PATHNAME', 'windowing_export' LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION windowing.export(regclass, anyrange) IS
    'one JSON object for each window';

CREATE FUNCTION windowing.export(name regclass, during text DEFAULT NULL)
    RETURNS SETOF jsonb
    AS 'MODULE_PATHNAME', 'windowing_export' LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION windowing.export(regclass, text) IS
    'one JSON object for each window';

CREATE FUNCTION windowing.timeline(name regclass, during anyrange, width int DEFAULT 60)
    RETURNS TABLE (key jsonb, bar text)
    AS 'MODULE_PATHNAME', 'windowing_timeline' LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION windowing.timeline(regclass, anyrange, int) IS
    'each key''s windows as a bar of text';

CREATE FUNCTION windowing.timeline(name regclass, during text DEFAULT NULL, width int DEFAULT 60)
    RETURNS TABLE (key jsonb, bar text)
    AS 'MODULE_PATHNAME', 'windowing_timeline' LANGUAGE C STABLE PARALLEL RESTRICTED;
COMMENT ON FUNCTION windowing.timeline(regclass, text, int) IS
    'each key''s windows as a bar of text';

CREATE FUNCTION windowing.duration(windows tstzrange, within tstzrange DEFAULT NULL)
    RETURNS interval
    AS 'MODULE_PATHNAME', 'windowing_duration' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION windowing.duration(tstzrange, tstzrange) IS
    'total length; an open window counts up to now';

CREATE FUNCTION windowing.duration(windows tstzmultirange, within tstzrange DEFAULT NULL)
    RETURNS interval
    AS 'MODULE_PATHNAME', 'windowing_duration' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION windowing.duration(tstzmultirange, tstzrange) IS
    'total length; an open window counts up to now';

CREATE FUNCTION windowing.duration(windows tsrange, within tsrange DEFAULT NULL)
    RETURNS interval
    AS 'MODULE_PATHNAME', 'windowing_duration' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION windowing.duration(tsrange, tsrange) IS
    'total length; an open window counts up to now';

CREATE FUNCTION windowing.duration(windows tsmultirange, within tsrange DEFAULT NULL)
    RETURNS interval
    AS 'MODULE_PATHNAME', 'windowing_duration' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION windowing.duration(tsmultirange, tsrange) IS
    'total length; an open window counts up to now';

CREATE FUNCTION windowing.duration(windows int8range, within int8range DEFAULT NULL)
    RETURNS bigint
    AS 'MODULE_PATHNAME', 'windowing_duration' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION windowing.duration(int8range, int8range) IS
    'total length';

CREATE FUNCTION windowing.duration(windows int8multirange, within int8range DEFAULT NULL)
    RETURNS bigint
    AS 'MODULE_PATHNAME', 'windowing_duration' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION windowing.duration(int8multirange, int8range) IS
    'total length';

CREATE FUNCTION windowing.bar(windows anymultirange, extent anyrange, width int) RETURNS text
    AS 'MODULE_PATHNAME', 'windowing_bar' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

-- Part of a recording's query. See src/rollup/indexable.c.
CREATE FUNCTION windowing.indexable(parent anyelement) RETURNS boolean
    AS 'MODULE_PATHNAME', 'windowing_indexable' LANGUAGE C IMMUTABLE PARALLEL SAFE;

-- if_not_exists and the arguments after it are handed to create_stream() under the same names.
CREATE FUNCTION windowing.record(name text, source text, time_column text, key text[],
        active_when text, segments text[] DEFAULT '{}', parents text[] DEFAULT '{}',
        partition_by text[] DEFAULT '{}', tags text[] DEFAULT '{}',
        if_not_exists boolean DEFAULT false,
        watermark_delay interval DEFAULT NULL,
        allowed_lateness interval DEFAULT '0',
        on_late text DEFAULT 'side_output',
        idle_timeout interval DEFAULT NULL,
        max_future interval DEFAULT '5 minutes',
        max_commit_wait interval DEFAULT '1 minute',
        every interval DEFAULT '1 second',
        changelog boolean DEFAULT false,
        retain interval DEFAULT NULL,
        retain_changes interval DEFAULT NULL,
        retain_late interval DEFAULT NULL,
        time_unit interval DEFAULT NULL)
    RETURNS regclass AS 'MODULE_PATHNAME', 'windowing_record' LANGUAGE C;
COMMENT ON FUNCTION windowing.record IS
    'keeps the periods in which a condition held for each key';

