
-- How streams are doing. The function gives no row for a stream that the user may not read.

CREATE FUNCTION windowing.stream_status(stream regclass,
        OUT owner regrole, OUT query text, OUT status text,
        OUT watermark timestamptz, OUT watermark_integer bigint, OUT lag interval,
        OUT pending_rows bigint, OUT pending_bytes bigint, OUT state_bytes bigint,
        OUT rows_read bigint, OUT rows_late bigint, OUT rows_failed bigint,
        OUT windows_emitted bigint, OUT last_pass_at timestamptz, OUT last_error text,
        OUT waiting_for text, OUT since text,
        OUT rows_changed bigint, OUT rows_purged bigint, OUT rows_unmatched bigint,
        OUT pending_for interval, OUT warning text)
    RETURNS SETOF record AS 'MODULE_PATHNAME', 'windowing_stream_status'
    LANGUAGE C STABLE STRICT ROWS 1;
COMMENT ON FUNCTION windowing.stream_status IS 'the computed columns of windowing.streams';

-- An update replaces it in place, as users' views may depend on it.
CREATE OR REPLACE VIEW windowing.streams WITH (security_barrier) AS
SELECT c.result AS stream, c.source, s.owner, s.query,
       c.watermark_delay, c.allowed_lateness, c.on_late, c.emit, c.watermark_by, c.idle_timeout,
       c.max_future, c.max_commit_wait, c.every, c.changelog,
       c.retain, c.retain_changes, c.retain_late, c.time_column, c.time_unit,
       s.status, s.watermark, s.watermark_integer, s.lag,
       s.pending_rows, s.pending_bytes, s.state_bytes,
       s.rows_read, s.rows_late, s.rows_failed, s.windows_emitted,
       s.last_pass_at, s.last_error, s.waiting_for,
       c.purge_after, c.max_past, c.ledger, s.since, c.adopt,
       s.rows_changed, s.rows_purged, s.rows_unmatched, s.pending_for, s.warning
FROM windowing.stream_catalog AS c, LATERAL windowing.stream_status(c.result) AS s;
COMMENT ON VIEW windowing.streams IS 'each stream''s options and progress, and what it is waiting for';
