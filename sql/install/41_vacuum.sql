
-- To cut a table's file short takes a lock for which a standby cancels the queries that read it.
ALTER TABLE windowing.stream_catalog SET (vacuum_truncate = off, toast.vacuum_truncate = off);
ALTER TABLE windowing.stream_progress SET (vacuum_truncate = off, toast.vacuum_truncate = off);
