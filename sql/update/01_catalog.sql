
-- Without a primary key, pg_repack leaves these tables alone.
ALTER TABLE windowing.stream_catalog DROP CONSTRAINT stream_catalog_pkey;
ALTER TABLE windowing.stream_catalog ALTER result DROP NOT NULL,
    ADD UNIQUE (result), ADD CHECK (result IS NOT NULL), REPLICA IDENTITY FULL;
ALTER TABLE windowing.stream_progress DROP CONSTRAINT stream_progress_pkey;
ALTER TABLE windowing.stream_progress ALTER result DROP NOT NULL,
    ALTER oldest_counted DROP NOT NULL,
    ADD UNIQUE (result), ADD CHECK (result IS NOT NULL), REPLICA IDENTITY FULL;

ALTER TABLE windowing.stream_progress
    ADD longest_window bigint NOT NULL DEFAULT 9223372036854775807,
    ADD last_entry_id bigint NOT NULL DEFAULT 0,
    ADD rows_changed bigint NOT NULL DEFAULT 0,
    ADD rows_deleted bigint NOT NULL DEFAULT 0,
    ADD rows_purged bigint NOT NULL DEFAULT 0,
    ADD rows_unmatched bigint NOT NULL DEFAULT 0,
    ADD queue_depth bigint NOT NULL DEFAULT 9223372036854775807,
    ADD queue_seen_at timestamptz NOT NULL DEFAULT '-infinity',
    ADD queue_head bigint NOT NULL DEFAULT '-9223372036854775808',
    ADD taken_over_at timestamptz NOT NULL DEFAULT '-infinity',
    ADD counted_since bigint NOT NULL DEFAULT '-9223372036854775808',
    ADD redefined_until bigint NOT NULL DEFAULT '-9223372036854775808',
    ADD middle_purge bigint NOT NULL DEFAULT '-9223372036854775808',
    ADD last_changed_id bigint NOT NULL DEFAULT 0,
    ADD last_frozen_id bigint NOT NULL DEFAULT 0,
    ADD recent_rows bigint NOT NULL DEFAULT 0,
    ADD recent_late bigint NOT NULL DEFAULT 0,
    ADD recent_ahead bigint NOT NULL DEFAULT 0,
    ADD timely_at timestamptz NOT NULL DEFAULT '-infinity',
    ADD retry_at timestamptz NOT NULL DEFAULT 'infinity',
    ADD given_up bigint[] NOT NULL DEFAULT '{}',
    ADD unread_since bigint NOT NULL DEFAULT 9223372036854775807,
    ADD dirty_since bigint NOT NULL DEFAULT 9223372036854775807,
    ADD postponed_at timestamptz NOT NULL DEFAULT 'infinity',
    ADD forgotten_until bigint NOT NULL DEFAULT '-9223372036854775808',
    ADD due_since bigint NOT NULL DEFAULT '-9223372036854775808',
    ADD start_since bigint NOT NULL DEFAULT '-9223372036854775808',
    ADD changed_since bigint NOT NULL DEFAULT 0,
    ADD alarm_since bigint NOT NULL DEFAULT '-9223372036854775808',
    ADD floor_since bigint NOT NULL DEFAULT '-9223372036854775808',
    ADD wake_since timestamptz NOT NULL DEFAULT '-infinity',
    ADD urgent_values bigint NOT NULL DEFAULT 9223372036854775807,
    ADD hollows_xid bigint NOT NULL DEFAULT 0,
    ADD is_behind boolean NOT NULL DEFAULT false,
    ADD recording_clock bigint NOT NULL DEFAULT '-9223372036854775808',
    ADD frozen bigint[] NOT NULL DEFAULT '{}',
    ADD chunks bigint[] NOT NULL DEFAULT '{}',
    ADD purges_known boolean NOT NULL DEFAULT false;

-- Version 0.1.0 recorded no purges. The next pass looks for any that came before this moment.
UPDATE windowing.stream_progress SET taken_over_at = clock_timestamp();

-- Nor did it list a row without a partner. Any that it has read may be one.
UPDATE windowing.stream_progress
    SET given_up = ARRAY[-1, 0, '-9223372036854775808'::bigint, least(greatest_time, 9223372036854775806) + 1];

ALTER TABLE windowing.stream_catalog
    ADD purge_after interval DEFAULT '0',
    ADD max_past interval,
    ADD ledger boolean NOT NULL DEFAULT false,
    ADD since bigint,
    ADD adopt boolean NOT NULL DEFAULT false,
    ADD ledger_table regclass,
    ADD idle_timeout_is_default boolean NOT NULL DEFAULT false,
    ADD other_sources regclass[] NOT NULL DEFAULT '{}';
