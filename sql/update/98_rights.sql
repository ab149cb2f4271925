
-- Undoes what ALTER DEFAULT PRIVILEGES has done to our objects, old and new, and keeps what an
-- administrator has granted or revoked. But whatever the cause, writers must be able to call the
-- functions that capture rows, and nobody may write to our tables or create in our schema.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        WITH member AS (
            SELECT classid, objid FROM pg_depend
            WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e'
              AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'windowing')
        ), object (classid, objid, kind, schema, name, owner, acl, public_right, is_needed) AS (
            SELECT tableoid, oid, 'n', 0::oid, 'SCHEMA windowing', nspowner, nspacl, 'USAGE', false
            FROM pg_namespace
            UNION ALL
            SELECT tableoid, oid, CASE relkind WHEN 'S' THEN 'S' ELSE 'r' END, relnamespace,
                   CASE relkind WHEN 'S' THEN 'SEQUENCE ' ELSE 'TABLE ' END || oid::regclass,
                   relowner, relacl, CASE relkind WHEN 'v' THEN 'SELECT' END, false
            FROM pg_class
            UNION ALL
            SELECT tableoid, oid, 'f', pronamespace, 'FUNCTION ' || oid::regprocedure, proowner, proacl,
                   -- Whoever adds a partition to a source creates a trigger that calls ours.
                   CASE WHEN prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype)
                          OR proname = 'capture_trigger' THEN 'EXECUTE' END,
                   starts_with(proname, 'capture')
            FROM pg_proc
        ), changed AS (
            SELECT * FROM object JOIN member USING (classid, objid) WHERE acl IS NOT NULL
        )
        SELECT format('REVOKE %s ON %s FROM %s CASCADE', privilege_type, name,
                      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
        FROM changed, aclexplode(acl) AS granted
        WHERE grantee <> owner AND (grantee <> 0 OR privilege_type IS DISTINCT FROM public_right)
          AND (privilege_type NOT IN ('SELECT', 'EXECUTE', coalesce(public_right, 'SELECT'))
               OR EXISTS (
                   SELECT FROM pg_default_acl, aclexplode(defaclacl) AS by_default
                   WHERE defaclrole = owner AND defaclobjtype::text = kind
                     AND defaclnamespace IN (0, schema) AND by_default.grantee = granted.grantee))
        UNION ALL
        SELECT format('GRANT EXECUTE ON %s TO PUBLIC', name)
        FROM changed
        WHERE public_right = 'EXECUTE'
          AND (is_needed OR EXISTS (
                   SELECT FROM pg_default_acl
                   WHERE defaclrole = owner AND defaclobjtype = 'f' AND defaclnamespace = 0
                     AND 0 NOT IN (SELECT grantee FROM aclexplode(defaclacl))))
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
