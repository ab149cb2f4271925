-- More reports, with overloads as in 72_reports.sql. A tolerance of type text is a bare literal too.

CREATE FUNCTION windowing.lead_lag(target regclass, against regclass, match_on text[],
        tolerance interval, during anyrange)
    RETURNS TABLE (key jsonb, during anyrange, other anyrange, lead interval)
    AS 'MODULE_PATHNAME', 'windowing_lead_lag' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.lead_lag(regclass, regclass, text[], interval, anyrange) IS
    'how much earlier each window of one relation began than the nearest of another';

CREATE FUNCTION windowing.lead_lag(target regclass, against regclass, match_on text[],
        tolerance interval, during text DEFAULT NULL)
    RETURNS TABLE (key jsonb, during tstzrange, other tstzrange, lead interval)
    AS 'MODULE_PATHNAME', 'windowing_lead_lag' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.lead_lag(regclass, regclass, text[], interval, text) IS
    'how much earlier each window of one relation began than the nearest of another';

CREATE FUNCTION windowing.lead_lag(target regclass, against regclass, match_on text[],
        tolerance bigint, during anyrange)
    RETURNS TABLE (key jsonb, during anyrange, other anyrange, lead bigint)
    AS 'MODULE_PATHNAME', 'windowing_lead_lag' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.lead_lag(regclass, regclass, text[], bigint, anyrange) IS
    'how much earlier each window of one relation began than the nearest of another';

CREATE FUNCTION windowing.lead_lag(target regclass, against regclass, match_on text[],
        tolerance bigint, during text DEFAULT NULL)
    RETURNS TABLE (key jsonb, during int8range, other int8range, lead bigint)
    AS 'MODULE_PATHNAME', 'windowing_lead_lag' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.lead_lag(regclass, regclass, text[], bigint, text) IS
    'how much earlier each window of one relation began than the nearest of another';

CREATE FUNCTION windowing.lead_lag(target regclass, against regclass, match_on text[],
        tolerance text, during anyrange)
    RETURNS TABLE (key jsonb, during anyrange, other anyrange, lead interval)
    AS 'MODULE_PATHNAME', 'windowing_lead_lag' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.lead_lag(regclass, regclass, text[], text, anyrange) IS
    'how much earlier each window of one relation began than the nearest of another';

CREATE FUNCTION windowing.lead_lag(target regclass, against regclass, match_on text[],
        tolerance text, during int8range)
    RETURNS TABLE (key jsonb, during int8range, other int8range, lead bigint)
    AS 'MODULE_PATHNAME', 'windowing_lead_lag' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.lead_lag(regclass, regclass, text[], text, int8range) IS
    'how much earlier each window of one relation began than the nearest of another';

CREATE FUNCTION windowing.lead_lag(target regclass, against regclass, match_on text[],
        tolerance text DEFAULT NULL, during text DEFAULT NULL)
    RETURNS TABLE (key jsonb, during tstzrange, other tstzrange, lead interval)
    AS 'MODULE_PATHNAME', 'windowing_lead_lag' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.lead_lag(regclass, regclass, text[], text, text) IS
    'how much earlier each window of one relation began than the nearest of another';

CREATE FUNCTION windowing.availability(name regclass, during tstzrange,
        within tstzmultirange DEFAULT NULL, excluding tstzmultirange DEFAULT NULL)
    RETURNS TABLE (key jsonb, observed interval, active interval, availability numeric,
        incidents bigint, mean_duration interval)
    AS 'MODULE_PATHNAME', 'windowing_availability' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.availability(regclass, tstzrange, tstzmultirange, tstzmultirange) IS
    'for each key, the share of its observed time that is in no window';

CREATE FUNCTION windowing.availability(name regclass, during tsrange,
        within tsmultirange DEFAULT NULL, excluding tsmultirange DEFAULT NULL)
    RETURNS TABLE (key jsonb, observed interval, active interval, availability numeric,
        incidents bigint, mean_duration interval)
    AS 'MODULE_PATHNAME', 'windowing_availability' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.availability(regclass, tsrange, tsmultirange, tsmultirange) IS
    'for each key, the share of its observed time that is in no window';

CREATE FUNCTION windowing.availability(name regclass, during int8range,
        within int8multirange DEFAULT NULL, excluding int8multirange DEFAULT NULL)
    RETURNS TABLE (key jsonb, observed bigint, active bigint, availability numeric,
        incidents bigint, mean_duration numeric)
    AS 'MODULE_PATHNAME', 'windowing_availability' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.availability(regclass, int8range, int8multirange, int8multirange) IS
    'for each key, the share of its observed time that is in no window';

CREATE FUNCTION windowing.availability(name regclass, during text DEFAULT NULL,
        within tstzmultirange DEFAULT NULL, excluding tstzmultirange DEFAULT NULL)
    RETURNS TABLE (key jsonb, observed interval, active interval, availability numeric,
        incidents bigint, mean_duration interval)
    AS 'MODULE_PATHNAME', 'windowing_availability' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.availability(regclass, text, tstzmultirange, tstzmultirange) IS
    'for each key, the share of its observed time that is in no window';
