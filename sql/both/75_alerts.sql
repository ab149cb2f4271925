-- Always true. In a constraint, it says which relations make up a level's alerts: see
-- src/alert/alerting.c.
CREATE FUNCTION windowing.alerts_of(spans regclass, view regclass, height int, alerts regclass,
        said regclass, cohorts regclass, settings text[], is_on boolean)
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_level_of' LANGUAGE C IMMUTABLE PARALLEL SAFE;
-- One row stands for several children, and has the weight of them all. See src/alert/cohorts.c.
CREATE FUNCTION windowing.sweep_step(internal, anyrange, boolean, numeric, bigint) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_sweep_range' LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE AGGREGATE windowing.sweep(during anyrange, active boolean, weight numeric, members bigint) (
    SFUNC = windowing.sweep_step, STYPE = internal, SSPACE = 512,
    FINALFUNC = windowing.sweep_final, FINALFUNC_MODIFY = READ_WRITE, PARALLEL = SAFE);
