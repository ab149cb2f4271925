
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
