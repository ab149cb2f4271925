-- The catalog of streams. Only the library writes to it: see src/stream/catalog/catalog.c. There is
-- no foreign key, which would break a parallel restore.
--
-- There is no primary key or NOT NULL on "result" either, so that pg_repack leaves these tables
-- alone. It follows writes with a trigger, and the library's fire none.
--
-- A column's default is what a stream of version 0.1.0 gets.

CREATE TABLE windowing.stream_catalog (
    result regclass UNIQUE CHECK (result IS NOT NULL),
    source regclass NOT NULL,
    query_view regclass NOT NULL,
    column_view regclass NOT NULL,
    inbox regclass NOT NULL,
    state regclass NOT NULL,
    watermarks regclass,
    live regclass,
    late regclass NOT NULL,
    changes regclass,
    recording regclass,
    watermark_delay interval NOT NULL,
    allowed_lateness interval NOT NULL,
    on_late text NOT NULL,
    emit text NOT NULL,
    watermark_by text[],
    idle_timeout interval,
    max_future interval,
    max_commit_wait interval,
    every interval,
    changelog boolean NOT NULL,
    retain interval,
    retain_changes interval,
    retain_late interval,
    time_column text,
    time_unit interval,
    watermark_columns bigint[] NOT NULL,
    settings text[] NOT NULL,
    paused boolean NOT NULL,
    purge_after interval DEFAULT '0',
    max_past interval,
    ledger boolean NOT NULL DEFAULT false,
    since bigint,
    adopt boolean NOT NULL DEFAULT false,
    ledger_table regclass,
    idle_timeout_is_default boolean NOT NULL DEFAULT false,
    other_sources regclass[] NOT NULL DEFAULT '{}' -- of each: source, column_view, inbox and late
) USING heap;
ALTER TABLE windowing.stream_catalog REPLICA IDENTITY FULL;

-- Tells the worker of the streams that a restore brings.
CREATE FUNCTION windowing.catalog_loaded()
    RETURNS trigger AS 'MODULE_PATHNAME', 'windowing_catalog_loaded' LANGUAGE C;
REVOKE ALL ON FUNCTION windowing.catalog_loaded() FROM PUBLIC;
CREATE TRIGGER catalog_loaded AFTER INSERT ON windowing.stream_catalog
    EXECUTE FUNCTION windowing.catalog_loaded();
ALTER TABLE windowing.stream_catalog ENABLE ALWAYS TRIGGER catalog_loaded;

CREATE TABLE windowing.stream_progress (
    result regclass UNIQUE CHECK (result IS NOT NULL),
    watermark bigint NOT NULL,
    sealed bigint NOT NULL,
    greatest_time bigint NOT NULL,
    held_watermark bigint NOT NULL,
    last_row_at timestamptz NOT NULL,
    held_since timestamptz NOT NULL,
    oldest_time bigint NOT NULL,
    oldest_counted bigint, -- unused, but a dump of version 0.1.0 loads it
    future_time bigint NOT NULL,
    open_start bigint NOT NULL,
    version bigint NOT NULL,
    upstream_version bigint NOT NULL,
    owed_until bigint NOT NULL,
    deleted_until bigint NOT NULL,
    last_number bigint NOT NULL,
    next_arrival bigint NOT NULL,
    last_change_id bigint NOT NULL,
    last_late_id bigint NOT NULL,
    rows_read bigint NOT NULL,
    rows_late bigint NOT NULL,
    rows_failed bigint NOT NULL,
    windows_emitted bigint NOT NULL,
    last_pass_at timestamptz NOT NULL,
    backfilled boolean NOT NULL,
    resweep boolean NOT NULL,
    dormant boolean NOT NULL,
    writers bigint[] NOT NULL,
    layout text NOT NULL,
    last_error text,
    longest_window bigint NOT NULL DEFAULT 9223372036854775807,
    last_entry_id bigint NOT NULL DEFAULT 0,
    rows_changed bigint NOT NULL DEFAULT 0,
    rows_deleted bigint NOT NULL DEFAULT 0,
    rows_purged bigint NOT NULL DEFAULT 0,
    rows_unmatched bigint NOT NULL DEFAULT 0,
    queue_depth bigint NOT NULL DEFAULT 9223372036854775807,
    queue_seen_at timestamptz NOT NULL DEFAULT '-infinity',
    queue_head bigint NOT NULL DEFAULT '-9223372036854775808',
    taken_over_at timestamptz NOT NULL DEFAULT '-infinity',
    counted_since bigint NOT NULL DEFAULT '-9223372036854775808',
    redefined_until bigint NOT NULL DEFAULT '-9223372036854775808',
    middle_purge bigint NOT NULL DEFAULT '-9223372036854775808',
    last_changed_id bigint NOT NULL DEFAULT 0,
    last_frozen_id bigint NOT NULL DEFAULT 0,
    recent_rows bigint NOT NULL DEFAULT 0,
    recent_late bigint NOT NULL DEFAULT 0,
    recent_ahead bigint NOT NULL DEFAULT 0,
    timely_at timestamptz NOT NULL DEFAULT '-infinity',
    retry_at timestamptz NOT NULL DEFAULT 'infinity',
    given_up bigint[] NOT NULL DEFAULT '{}',
    unread_since bigint NOT NULL DEFAULT 9223372036854775807,
    dirty_since bigint NOT NULL DEFAULT 9223372036854775807,
    postponed_at timestamptz NOT NULL DEFAULT 'infinity',
    forgotten_until bigint NOT NULL DEFAULT '-9223372036854775808',
    due_since bigint NOT NULL DEFAULT '-9223372036854775808',
    start_since bigint NOT NULL DEFAULT '-9223372036854775808',
    changed_since bigint NOT NULL DEFAULT 0,
    alarm_since bigint NOT NULL DEFAULT '-9223372036854775808',
    floor_since bigint NOT NULL DEFAULT '-9223372036854775808',
    wake_since timestamptz NOT NULL DEFAULT '-infinity',
    urgent_values bigint NOT NULL DEFAULT 9223372036854775807,
    hollows_xid bigint NOT NULL DEFAULT 0,
    is_behind boolean NOT NULL DEFAULT false,
    recording_clock bigint NOT NULL DEFAULT '-9223372036854775808',
    frozen bigint[] NOT NULL DEFAULT '{}',
    chunks bigint[] NOT NULL DEFAULT '{}',
    purges_known boolean NOT NULL DEFAULT false
) USING heap WITH (fillfactor = 20);
ALTER TABLE windowing.stream_progress REPLICA IDENTITY FULL;

-- A dump's rows take the place of those that its schema gave. See src/stream/catalog/restore.c.
CREATE FUNCTION windowing.catalog_loading()
    RETURNS trigger AS 'MODULE_PATHNAME', 'windowing_catalog_loading' LANGUAGE C;
REVOKE ALL ON FUNCTION windowing.catalog_loading() FROM PUBLIC;
CREATE TRIGGER catalog_loading BEFORE INSERT ON windowing.stream_catalog
    FOR EACH ROW EXECUTE FUNCTION windowing.catalog_loading();
CREATE TRIGGER catalog_loading BEFORE INSERT ON windowing.stream_progress
    FOR EACH ROW EXECUTE FUNCTION windowing.catalog_loading();
ALTER TABLE windowing.stream_catalog ENABLE ALWAYS TRIGGER catalog_loading;
ALTER TABLE windowing.stream_progress ENABLE ALWAYS TRIGGER catalog_loading;

-- Not used. The dumps of version 0.1.0 set its value, and would fail to restore without it.
CREATE SEQUENCE windowing.arrivals;

SELECT pg_catalog.pg_extension_config_dump('windowing.stream_catalog', '');
SELECT pg_catalog.pg_extension_config_dump('windowing.stream_progress', '');
SELECT pg_catalog.pg_extension_config_dump('windowing.arrivals', '');

