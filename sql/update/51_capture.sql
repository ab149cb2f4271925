CREATE FUNCTION windowing.capture_old(stream regclass, VARIADIC "any")
    RETURNS regclass AS 'MODULE_PATHNAME', 'windowing_capture_old' LANGUAGE C;

CREATE FUNCTION windowing.capture_update(stream regclass, VARIADIC "any")
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_capture_update' LANGUAGE C;

CREATE FUNCTION windowing.trim_jsonb(document jsonb, outline jsonb)
    RETURNS jsonb AS 'MODULE_PATHNAME', 'windowing_trim_jsonb' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
