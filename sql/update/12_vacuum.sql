
-- To cut a table's file short takes a lock for which a standby cancels the queries that read it.
ALTER TABLE windowing.stream_catalog SET (vacuum_truncate = off, toast.vacuum_truncate = off);
ALTER TABLE windowing.stream_progress SET (vacuum_truncate = off, toast.vacuum_truncate = off);
DO $$
DECLARE
    own regclass;
BEGIN
    FOR own IN
        SELECT oid FROM pg_class
        WHERE oid IN (SELECT unnest(ARRAY[inbox, state, watermarks]) FROM windowing.stream_catalog)
    LOOP
        EXECUTE format('ALTER TABLE %s SET (vacuum_truncate = off, toast.vacuum_truncate = off)', own);
    END LOOP;
END
$$;
