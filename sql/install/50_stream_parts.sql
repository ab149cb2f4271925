
CREATE FUNCTION windowing.pause(stream regclass)
    RETURNS void AS 'MODULE_PATHNAME', 'windowing_pause' LANGUAGE C;
COMMENT ON FUNCTION windowing.pause IS 'stops the worker''s passes of a stream; rows keep queuing';

CREATE FUNCTION windowing.resume(stream regclass)
    RETURNS void AS 'MODULE_PATHNAME', 'windowing_resume' LANGUAGE C;
COMMENT ON FUNCTION windowing.resume IS 'restarts the worker''s passes of a stream';

-- For the triggers on a source. See src/stream/capture/trigger.c.

CREATE FUNCTION windowing.capture(stream regclass, VARIADIC "any")
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_capture' LANGUAGE C;

CREATE FUNCTION windowing.capture_delete(stream regclass, source oid, place tid)
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_capture_delete' LANGUAGE C STRICT;

CREATE FUNCTION windowing.capture_trigger()
    RETURNS trigger AS 'MODULE_PATHNAME', 'windowing_capture_trigger' LANGUAGE C;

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
