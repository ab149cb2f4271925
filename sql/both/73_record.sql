
-- The arguments from if_not_exists to adopt are handed to create_stream() under the same names.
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
        adopt boolean DEFAULT false,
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
