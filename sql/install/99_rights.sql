
GRANT SELECT ON windowing.streams, windowing.recordings TO PUBLIC;

-- Undoes what ALTER DEFAULT PRIVILEGES has done to the objects above. Writers and readers must be
-- able to call our functions, and nobody may write to our tables or create in our schema.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        WITH member AS (
            SELECT classid, objid FROM pg_depend
            WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e'
              AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'windowing')
        ), object (classid, objid, name, owner, acl, public_right) AS (
            SELECT tableoid, oid, 'SCHEMA windowing', nspowner, nspacl, 'USAGE' FROM pg_namespace
            UNION ALL
            SELECT tableoid, oid,
                   CASE relkind WHEN 'S' THEN 'SEQUENCE ' ELSE 'TABLE ' END || oid::regclass,
                   relowner, relacl, CASE relkind WHEN 'v' THEN 'SELECT' END
            FROM pg_class
            UNION ALL
            SELECT tableoid, oid, 'FUNCTION ' || oid::regprocedure, proowner, proacl,
                   -- Whoever adds a partition to a source creates a trigger that calls ours.
                   CASE WHEN prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
                          OR proname = 'capture_trigger' THEN 'EXECUTE' END
            FROM pg_proc
        ), changed AS (
            SELECT * FROM object JOIN member USING (classid, objid) WHERE acl IS NOT NULL
        )
        SELECT format('REVOKE %s ON %s FROM %s', privilege_type, name,
                      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM changed, aclexplode(acl)
        WHERE grantee <> owner AND (grantee <> 0 OR privilege_type IS DISTINCT FROM public_right)
        UNION ALL
        SELECT format('GRANT %s ON %s TO PUBLIC', public_right, name)
        FROM changed WHERE public_right IS NOT NULL
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
