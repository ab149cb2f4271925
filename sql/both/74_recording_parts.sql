-- What recordings are made of. They are public, since a view's functions run as its reader.

-- All times before the recording's clock, as a range of the second argument's type.
CREATE FUNCTION windowing.recording_clock(spans regclass, type anyrange) RETURNS anyrange
    AS 'MODULE_PATHNAME', 'windowing_recording_clock' LANGUAGE C STABLE PARALLEL SAFE;

-- The time of a key's last row before a call of alter_recording(): see src/stream/state/last_read.c.
CREATE FUNCTION windowing.last_read(spans regclass, made_at bigint, until anyelement, VARIADIC key "any")
    RETURNS anyelement AS 'MODULE_PATHNAME', 'windowing_last_read' LANGUAGE C STABLE PARALLEL SAFE;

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

CREATE FUNCTION windowing.alter_recording(name regclass, active_when text DEFAULT NULL,
        silent_after interval DEFAULT NULL, when_silent text DEFAULT NULL,
        inactive_when text DEFAULT NULL, retired_when text DEFAULT NULL,
        open_after interval DEFAULT NULL, close_after interval DEFAULT NULL,
        parents text[] DEFAULT NULL, tags text[] DEFAULT NULL,
        alerts boolean DEFAULT NULL, disable text[] DEFAULT NULL)
    RETURNS void AS 'MODULE_PATHNAME', 'windowing_alter_recording' LANGUAGE C;
COMMENT ON FUNCTION windowing.alter_recording IS
    'changes a recording''s conditions and durations, or adds parents and tags, and keeps its history';
