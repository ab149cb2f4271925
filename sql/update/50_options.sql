
-- These gain arguments. 97_replaced.sql drops the old ones.

ALTER FUNCTION windowing.create_stream RENAME TO replaced_create_stream;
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

ALTER FUNCTION windowing.alter_stream RENAME TO replaced_alter_stream;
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

ALTER FUNCTION windowing.record RENAME TO replaced_record;
CREATE FUNCTION windowing.record(name text, source text, time_column text, key text[],
        active_when text DEFAULT NULL, segments text[] DEFAULT '{}', parents text[] DEFAULT '{}',
        partition_by text[] DEFAULT '{}', tags text[] DEFAULT '{}',
        if_not_exists boolean DEFAULT false,
        watermark_delay interval DEFAULT NULL,
        allowed_lateness interval DEFAULT '0',
        on_late text DEFAULT 'apply',
        idle_timeout interval DEFAULT NULL,
        max_future interval DEFAULT '5 minutes',
        max_commit_wait interval DEFAULT '1 minute',
        every interval DEFAULT '1 second',
        changelog boolean DEFAULT false,
        retain interval DEFAULT NULL,
        retain_changes interval DEFAULT NULL,
        retain_late interval DEFAULT NULL,
        time_unit interval DEFAULT NULL,
        purge_after interval DEFAULT '12 hours',
        max_past interval DEFAULT '10 years',
        ledger boolean DEFAULT false,
        since anycompatible DEFAULT NULL,
        silent_after interval DEFAULT NULL,
        when_silent text DEFAULT NULL,
        inactive_when text DEFAULT NULL,
        retired_when text DEFAULT NULL,
        open_after interval DEFAULT NULL,
        close_after interval DEFAULT NULL,
        weight text DEFAULT NULL,
        alerts boolean DEFAULT false)
    RETURNS regclass AS 'MODULE_PATHNAME', 'windowing_record' LANGUAGE C;
COMMENT ON FUNCTION windowing.record IS
    'keeps the periods in which a condition held for each key';
