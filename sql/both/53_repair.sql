
-- Checking a stream against its source, and mending it. See src/stream/recompute/verify.c and repair.c.
--
-- A parameter without a type cannot be given for "any", while anycompatible makes it text. Two of those
-- would have to be of one type, which 0 and 'infinity' are not, so "since" has an overload instead.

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
