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
