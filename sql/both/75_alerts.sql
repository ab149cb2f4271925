-- Always true. In a constraint, it says which relations make up a level's alerts: see
-- src/alert/alerting.c.
CREATE FUNCTION windowing.alerts_of(spans regclass, view regclass, height int, alerts regclass,
        said regclass, settings text[], is_on boolean)
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_level_of' LANGUAGE C IMMUTABLE PARALLEL SAFE;
