
-- repair gains an argument. If a view or an SQL function is bound to the old one, that stays under
-- another name, outside the extension, so that a dump has it.
DO $$
BEGIN
    DROP FUNCTION windowing.repair;
EXCEPTION WHEN dependent_objects_still_exist THEN
    ALTER FUNCTION windowing.repair RENAME TO repair_0_1;
    ALTER EXTENSION windowing DROP FUNCTION windowing.repair_0_1;
END
$$;

CREATE FUNCTION windowing.repair(stream regclass, since "any" DEFAULT NULL,
        until "any" DEFAULT NULL, force boolean DEFAULT false, key jsonb DEFAULT NULL,
        OUT windows_added bigint, OUT windows_changed bigint, OUT windows_removed bigint,
        OUT late_rows_cleared bigint)
    AS 'MODULE_PATHNAME', 'windowing_repair' LANGUAGE C;
COMMENT ON FUNCTION windowing.repair
    IS 'computes the windows that overlap a span again from the source, sealed ones too';
