
-- It gains an argument. 97_replaced.sql drops the old one.
ALTER FUNCTION windowing.drop_stream RENAME TO replaced_drop_stream;
CREATE FUNCTION windowing.drop_stream(name text, if_exists boolean DEFAULT false,
        cascade boolean DEFAULT false, keep_results boolean DEFAULT false)
    RETURNS void AS 'MODULE_PATHNAME', 'windowing_drop_stream' LANGUAGE C;
COMMENT ON FUNCTION windowing.drop_stream IS 'removes a stream and all that belongs to it';
