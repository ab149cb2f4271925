
-- Without a primary key, pg_repack leaves these tables alone.
ALTER TABLE windowing.stream_catalog DROP CONSTRAINT stream_catalog_pkey;
ALTER TABLE windowing.stream_catalog ALTER result DROP NOT NULL,
    ADD UNIQUE (result), ADD CHECK (result IS NOT NULL), REPLICA IDENTITY FULL;
ALTER TABLE windowing.stream_progress DROP CONSTRAINT stream_progress_pkey;
ALTER TABLE windowing.stream_progress ALTER result DROP NOT NULL,
    ADD UNIQUE (result), ADD CHECK (result IS NOT NULL), REPLICA IDENTITY FULL;

ALTER TABLE windowing.stream_progress
    ADD longest_window bigint NOT NULL DEFAULT 9223372036854775807;
