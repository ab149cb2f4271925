CREATE FUNCTION windowing.capture_old(stream regclass, VARIADIC "any")
    RETURNS regclass AS 'MODULE_PATHNAME', 'windowing_capture_old' LANGUAGE C;

CREATE FUNCTION windowing.capture_update(stream regclass, VARIADIC "any")
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_capture_update' LANGUAGE C;

