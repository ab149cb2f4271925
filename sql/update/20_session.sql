
-- session and session_of gain two arguments that have defaults. Views and streams depend on them, so
-- they cannot be made anew, and a second function would make each call ambiguous. ALTER FUNCTION has
-- no way to add arguments, so they are copied in the catalog, from functions made for that.
CREATE FUNCTION windowing.session_arguments(ts timestamptz, gap interval,
        max_length interval DEFAULT NULL, ends_when boolean DEFAULT NULL) RETURNS int RETURN 0;
CREATE FUNCTION windowing.session_arguments(ts timestamp, gap interval,
        max_length interval DEFAULT NULL, ends_when boolean DEFAULT NULL) RETURNS int RETURN 0;
CREATE FUNCTION windowing.session_arguments(ts date, gap interval,
        max_length interval DEFAULT NULL, ends_when boolean DEFAULT NULL) RETURNS int RETURN 0;
CREATE FUNCTION windowing.session_arguments(ts bigint, gap bigint,
        max_length bigint DEFAULT NULL, ends_when boolean DEFAULT NULL) RETURNS int RETURN 0;

UPDATE pg_proc AS ours
SET (pronargs, pronargdefaults, proargtypes, proargnames, proargdefaults) =
    (model.pronargs, model.pronargdefaults, model.proargtypes, model.proargnames, model.proargdefaults)
FROM pg_proc AS model
WHERE model.pronamespace = 'windowing'::regnamespace AND model.proname = 'session_arguments'
  AND ours.proname IN ('session', 'session_of') AND ours.proargtypes[0] = model.proargtypes[0]
  AND ours.oid IN (
      SELECT objid FROM pg_depend
      WHERE classid = 'pg_proc'::regclass AND refclassid = 'pg_extension'::regclass AND deptype = 'e'
        AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'windowing'));

DROP FUNCTION windowing.session_arguments(timestamptz, interval, interval, boolean),
    windowing.session_arguments(timestamp, interval, interval, boolean),
    windowing.session_arguments(date, interval, interval, boolean),
    windowing.session_arguments(bigint, bigint, bigint, boolean);
