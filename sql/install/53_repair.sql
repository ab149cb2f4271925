-- Checking a stream against its source, and mending it. See src/stream/recompute/verify.c and repair.c.

CREATE FUNCTION windowing.verify(stream regclass, since "any" DEFAULT NULL,
        until "any" DEFAULT NULL)
    RETURNS TABLE (problem text, stored jsonb, expected jsonb)
    AS 'MODULE_PATHNAME', 'windowing_verify' LANGUAGE C;
COMMENT ON FUNCTION windowing.verify
    IS 'lists where a stream''s sealed results differ from its query run on the source now';

CREATE FUNCTION windowing.repair(stream regclass, since "any" DEFAULT NULL,
        until "any" DEFAULT NULL, force boolean DEFAULT false, key jsonb DEFAULT NULL,
        OUT windows_added bigint, OUT windows_changed bigint, OUT windows_removed bigint,
        OUT late_rows_cleared bigint)
    AS 'MODULE_PATHNAME', 'windowing_repair' LANGUAGE C;
COMMENT ON FUNCTION windowing.repair
    IS 'computes the windows that overlap a span again from the source, sealed ones too';

