
-- These take parameters without a type, and repair gains an argument. 97_replaced.sql drops the old ones.
ALTER FUNCTION windowing.advance RENAME TO replaced_advance;
ALTER FUNCTION windowing.verify RENAME TO replaced_verify;
ALTER FUNCTION windowing.repair RENAME TO replaced_repair;

CREATE FUNCTION windowing.advance(stream regclass, up_to anycompatible DEFAULT NULL,
        OUT rows_read bigint, OUT rows_late bigint, OUT windows_emitted bigint)
    AS 'MODULE_PATHNAME', 'windowing_advance' LANGUAGE C;
COMMENT ON FUNCTION windowing.advance
    IS 'runs one pass of a stream, and raises its watermark to up_to';

CREATE FUNCTION windowing.verify(stream regclass, since "any" DEFAULT NULL,
        until anycompatible DEFAULT NULL)
    RETURNS TABLE (problem text, stored jsonb, expected jsonb)
    AS 'MODULE_PATHNAME', 'windowing_verify' LANGUAGE C;
COMMENT ON FUNCTION windowing.verify(regclass, "any", anycompatible)
    IS 'lists where a stream''s sealed results differ from its query run on the source now';

CREATE FUNCTION windowing.verify(stream regclass, since text,
        until anycompatible DEFAULT NULL)
    RETURNS TABLE (problem text, stored jsonb, expected jsonb)
    AS 'MODULE_PATHNAME', 'windowing_verify' LANGUAGE C;
COMMENT ON FUNCTION windowing.verify(regclass, text, anycompatible)
    IS 'lists where a stream''s sealed results differ from its query run on the source now';

CREATE FUNCTION windowing.repair(stream regclass, since "any" DEFAULT NULL,
        until anycompatible DEFAULT NULL, force boolean DEFAULT false, key jsonb DEFAULT NULL,
        OUT windows_added bigint, OUT windows_changed bigint, OUT windows_removed bigint,
        OUT late_rows_cleared bigint)
    AS 'MODULE_PATHNAME', 'windowing_repair' LANGUAGE C;
COMMENT ON FUNCTION windowing.repair(regclass, "any", anycompatible, boolean, jsonb)
    IS 'computes the windows that overlap a span again from the source, sealed ones too';

CREATE FUNCTION windowing.repair(stream regclass, since text,
        until anycompatible DEFAULT NULL, force boolean DEFAULT false, key jsonb DEFAULT NULL,
        OUT windows_added bigint, OUT windows_changed bigint, OUT windows_removed bigint,
        OUT late_rows_cleared bigint)
    AS 'MODULE_PATHNAME', 'windowing_repair' LANGUAGE C;
COMMENT ON FUNCTION windowing.repair(regclass, text, anycompatible, boolean, jsonb)
    IS 'computes the windows that overlap a span again from the source, sealed ones too';
