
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

-- The options are in the order of src/stream/catalog/options.h. NULL leaves one as it is.

CREATE FUNCTION windowing.alter_stream(stream regclass,
        query text DEFAULT NULL,
        watermark_delay interval DEFAULT NULL,
        allowed_lateness interval DEFAULT NULL,
        on_late text DEFAULT NULL,
        emit text DEFAULT NULL,
        watermark_by text[] DEFAULT NULL,
        idle_timeout interval DEFAULT NULL,
        max_future interval DEFAULT NULL,
        max_commit_wait interval DEFAULT NULL,
        every interval DEFAULT NULL,
        changelog boolean DEFAULT NULL,
        retain interval DEFAULT NULL,
        retain_changes interval DEFAULT NULL,
        retain_late interval DEFAULT NULL,
        time_column text DEFAULT NULL,
        time_unit interval DEFAULT NULL,
        disable text[] DEFAULT NULL,
        purge_after interval DEFAULT NULL,
        max_past interval DEFAULT NULL,
        ledger boolean DEFAULT NULL)
    RETURNS void AS 'MODULE_PATHNAME', 'windowing_alter_stream' LANGUAGE C;
COMMENT ON FUNCTION windowing.alter_stream
    IS 'changes a stream''s query or the options given; disable sets those named to NULL';
