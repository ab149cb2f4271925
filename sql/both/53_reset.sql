
CREATE FUNCTION windowing.reset(stream regclass, since anycompatible DEFAULT NULL,
        force boolean DEFAULT false)
    RETURNS void AS 'MODULE_PATHNAME', 'windowing_reset' LANGUAGE C;
COMMENT ON FUNCTION windowing.reset
    IS 'discards what a stream knows from a time on, and reads its source again from there';

CREATE FUNCTION windowing.forget(stream regclass, key jsonb)
    RETURNS void AS 'MODULE_PATHNAME', 'windowing_forget' LANGUAGE C;
COMMENT ON FUNCTION windowing.forget IS 'erases a key from a stream and its cascades';
