
-- The reports run queries that may be unsafe in parallel mode, and so do the range functions that
-- were made for recordings and roll-ups.
DO $$
DECLARE
    reader regprocedure;
BEGIN
    FOR reader IN
        SELECT oid FROM pg_proc
        WHERE pronamespace = 'windowing'::regnamespace AND proparallel = 'r'
          AND proname IN ('windows', 'explain', 'compare', 'coverage', 'export', 'timeline')
        UNION
        SELECT p.oid
        FROM pg_depend d
        JOIN pg_proc called ON called.oid = d.refobjid
        JOIN pg_proc p ON p.oid = d.objid
        JOIN pg_class v ON v.reltype = p.prorettype AND v.relname = p.proname
        WHERE d.classid = 'pg_proc'::regclass AND d.refclassid = 'pg_proc'::regclass
          AND called.pronamespace = 'windowing'::regnamespace AND called.proname = 'windows'
    LOOP
        EXECUTE format('ALTER FUNCTION %s PARALLEL UNSAFE', reader);
    END LOOP;
END
$$;
