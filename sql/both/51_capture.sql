
-- For the triggers that capture updates. See src/stream/capture/trigger.c.

CREATE FUNCTION windowing.capture_old(stream regclass, VARIADIC "any")
    RETURNS regclass AS 'MODULE_PATHNAME', 'windowing_capture_old' LANGUAGE C;

CREATE FUNCTION windowing.capture_update(stream regclass, VARIADIC "any")
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_capture_update' LANGUAGE C;

-- For comparing listed rows. See src/stream/definition/outline.c.

CREATE FUNCTION windowing.trim_jsonb(document jsonb, outline jsonb)
    RETURNS jsonb AS 'MODULE_PATHNAME', 'windowing_trim_jsonb' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
