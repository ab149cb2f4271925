-- Streams. The options of create_stream are in the order of src/stream/catalog/options.h.

CREATE FUNCTION windowing.create_stream(name text, query text,
        watermark_delay interval DEFAULT NULL,
        allowed_lateness interval DEFAULT '0',
        on_late text DEFAULT 'apply',
        emit text DEFAULT 'on_close',
        watermark_by text[] DEFAULT NULL,
        idle_timeout interval DEFAULT '-1 microsecond', -- stands for "not given", as NULL is "none"
        max_future interval DEFAULT '5 minutes',
        max_commit_wait interval DEFAULT '1 minute',
        every interval DEFAULT '1 second',
        changelog boolean DEFAULT false,
        retain interval DEFAULT NULL,
        retain_changes interval DEFAULT NULL,
        retain_late interval DEFAULT NULL,
        time_column text DEFAULT NULL,
        time_unit interval DEFAULT NULL,
        if_not_exists boolean DEFAULT false,
        purge_after interval DEFAULT '12 hours',
        max_past interval DEFAULT '10 years',
        ledger boolean DEFAULT false,
        since anycompatible DEFAULT NULL,
        adopt boolean DEFAULT false)
    RETURNS regclass AS 'MODULE_PATHNAME', 'windowing_create_stream' LANGUAGE C;
COMMENT ON FUNCTION windowing.create_stream
    IS 'keeps a table filled with the windows of a query, as they close';

CREATE FUNCTION windowing.drop_stream(name text, if_exists boolean DEFAULT false,
        cascade boolean DEFAULT false, keep_results boolean DEFAULT false)
    RETURNS void AS 'MODULE_PATHNAME', 'windowing_drop_stream' LANGUAGE C;
COMMENT ON FUNCTION windowing.drop_stream IS 'removes a stream and all that belongs to it';

CREATE FUNCTION windowing.advance(stream regclass, up_to anycompatible DEFAULT NULL,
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

-- For the triggers on a source. See src/stream/capture/trigger.c.

CREATE FUNCTION windowing.capture(stream regclass, VARIADIC "any")
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_capture' LANGUAGE C;

CREATE FUNCTION windowing.capture_old(stream regclass, VARIADIC "any")
    RETURNS regclass AS 'MODULE_PATHNAME', 'windowing_capture_old' LANGUAGE C;

CREATE FUNCTION windowing.capture_update(stream regclass, VARIADIC "any")
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_capture_update' LANGUAGE C;

CREATE FUNCTION windowing.capture_delete(stream regclass, source oid, place tid)
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_capture_delete' LANGUAGE C STRICT;

CREATE FUNCTION windowing.capture_trigger()
    RETURNS trigger AS 'MODULE_PATHNAME', 'windowing_capture_trigger' LANGUAGE C;

-- For comparing listed rows. See src/stream/definition/outline.c.

CREATE FUNCTION windowing.trim_jsonb(document jsonb, outline jsonb)
    RETURNS jsonb AS 'MODULE_PATHNAME', 'windowing_trim_jsonb' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

-- For the live views. See src/stream/inspect/live.c.

CREATE FUNCTION windowing.pushdown_support(internal)
    RETURNS internal AS 'MODULE_PATHNAME', 'windowing_pushdown_support' LANGUAGE C STRICT;

CREATE FUNCTION windowing.is_sealed(stream regclass, VARIADIC "any")
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_is_sealed' LANGUAGE C STABLE COST 10
    SUPPORT windowing.pushdown_support;

CREATE FUNCTION windowing.scan_open_windows(result oid)
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_scan_open_windows' LANGUAGE C STABLE
    SUPPORT windowing.pushdown_support;

CREATE FUNCTION windowing.open_windows(stream regclass)
    RETURNS SETOF record AS 'MODULE_PATHNAME', 'windowing_open_windows' LANGUAGE C STABLE STRICT
    SUPPORT windowing.pushdown_support;

CREATE FUNCTION windowing.open_windows(stream regclass, VARIADIC "any")
    RETURNS SETOF record AS 'MODULE_PATHNAME', 'windowing_open_windows' LANGUAGE C STABLE STRICT;

