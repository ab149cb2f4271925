
-- A function whose arguments change is renamed to replaced_<name>, and made anew. Here the new ones
-- get the rights that an administrator has granted or revoked, and the old one goes. If a view or an
-- SQL function is bound to it, it stays as <name>_0_1, outside the extension, so that a dump has it.
DO $$
DECLARE
    pair record;
    statement text;
    old record;
BEGIN
    FOR pair IN
        SELECT was.oid::regprocedure AS replaced, successor.oid::regprocedure AS successor,
               was.proacl AS acl, was.proowner AS owner
        FROM pg_proc AS was
        JOIN pg_proc AS successor ON successor.pronamespace = was.pronamespace
                                 AND was.proname = 'replaced_' || successor.proname
        WHERE was.pronamespace = 'windowing'::regnamespace
    LOOP
        IF pair.acl IS NOT NULL THEN
            EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', pair.successor);
            FOR statement IN
                SELECT format('GRANT EXECUTE ON FUNCTION %s TO %s %s', pair.successor,
                              CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                              CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
                FROM aclexplode(pair.acl) WHERE grantee <> pair.owner
            LOOP
                EXECUTE statement;
            END LOOP;

            -- Else they would pass for the extension's own, and dumps would leave them out.
            DELETE FROM pg_init_privs
            WHERE classoid = 'pg_proc'::regclass AND objoid = pair.successor;
        END IF;
    END LOOP;

    FOR old IN
        SELECT oid::regprocedure AS function, replace(proname, 'replaced_', '') AS name FROM pg_proc
        WHERE pronamespace = 'windowing'::regnamespace AND starts_with(proname, 'replaced_')
    LOOP
        BEGIN
            EXECUTE format('DROP FUNCTION %s', old.function);
        EXCEPTION WHEN dependent_objects_still_exist THEN
            EXECUTE format('ALTER EXTENSION windowing DROP FUNCTION %s', old.function);
            EXECUTE format('ALTER FUNCTION %s RENAME TO %I', old.function, old.name || '_0_1');
        END;
    END LOOP;
END
$$;
