-- What recordings are made of. They are public, since a view's functions run as its reader.

-- All times before the recording's clock, as a range of the second argument's type.
CREATE FUNCTION windowing.recording_clock(spans regclass, type anyrange) RETURNS anyrange
    AS 'MODULE_PATHNAME', 'windowing_recording_clock' LANGUAGE C STABLE PARALLEL SAFE;

-- The description of a recording, with its other arguments: see src/rollup/recording_level.c.
CREATE FUNCTION windowing.recording_of(spans regclass, key int[], partition_by int[],
        segments int[], parents int[], tags int[], active int, during int, active_when text,
        weight int[], settling int[], inactive_when text, retired_when text, when_silent text,
        silent_after interval, open_after interval, close_after interval)
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_level_of' LANGUAGE C IMMUTABLE PARALLEL SAFE;

-- The window of a recording that has more than a condition. See src/window/heartbeat.c.
CREATE FUNCTION windowing.heartbeat_window(ts timestamptz, silent_after interval, VARIADIC state "any")
    RETURNS tstzrange AS 'MODULE_PATHNAME', 'windowing_heartbeat_window'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
CREATE FUNCTION windowing.heartbeat_window(ts timestamp, silent_after interval, VARIADIC state "any")
    RETURNS tsrange AS 'MODULE_PATHNAME', 'windowing_heartbeat_window'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
CREATE FUNCTION windowing.heartbeat_window(ts date, silent_after interval, VARIADIC state "any")
    RETURNS tsrange AS 'MODULE_PATHNAME', 'windowing_heartbeat_window'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
CREATE FUNCTION windowing.heartbeat_window(ts bigint, silent_after bigint, VARIADIC state "any")
    RETURNS int8range AS 'MODULE_PATHNAME', 'windowing_heartbeat_window'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
