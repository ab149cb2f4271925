-- Reports on recordings and roll-ups. Each has an overload that takes "during" as text: that is the
-- one the parser picks for a bare literal, or when the argument is left out.
--
-- They are PARALLEL UNSAFE, as what they read may be: a live view, or a roll-up's rule.

CREATE FUNCTION windowing.explain(name regclass, key jsonb, during anyrange)
    RETURNS TABLE (depth int, name text, key jsonb, segments jsonb, during anyrange,
        parent_key jsonb)
    AS 'MODULE_PATHNAME', 'windowing_explain' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.explain(regclass, jsonb, anyrange) IS
    'the active windows behind a key''s windows, down to the recording';

CREATE FUNCTION windowing.explain(name regclass, key jsonb, during text DEFAULT NULL)
    RETURNS TABLE (depth int, name text, key jsonb, segments jsonb, during tstzrange,
        parent_key jsonb)
    AS 'MODULE_PATHNAME', 'windowing_explain' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.explain(regclass, jsonb, text) IS
    'the active windows behind a key''s windows, down to the recording';

CREATE FUNCTION windowing.compare(target regclass, against regclass, match_on text[],
        during anyrange)
    RETURNS TABLE (key jsonb, kind text, during anyrange)
    AS 'MODULE_PATHNAME', 'windowing_compare' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.compare(regclass, regclass, text[], anyrange) IS
    'where the windows of two relations agree and differ';

CREATE FUNCTION windowing.compare(target regclass, against regclass, match_on text[],
        during text DEFAULT NULL)
    RETURNS TABLE (key jsonb, kind text, during tstzrange)
    AS 'MODULE_PATHNAME', 'windowing_compare' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.compare(regclass, regclass, text[], text) IS
    'where the windows of two relations agree and differ';

CREATE FUNCTION windowing.coverage(target regclass, against regclass, match_on text[],
        during tstzrange)
    RETURNS TABLE (key jsonb, duration interval, covered interval, ratio numeric)
    AS 'MODULE_PATHNAME', 'windowing_coverage' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.coverage(regclass, regclass, text[], tstzrange) IS
    'how much of one relation''s windows another''s cover';

CREATE FUNCTION windowing.coverage(target regclass, against regclass, match_on text[],
        during tsrange)
    RETURNS TABLE (key jsonb, duration interval, covered interval, ratio numeric)
    AS 'MODULE_PATHNAME', 'windowing_coverage' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.coverage(regclass, regclass, text[], tsrange) IS
    'how much of one relation''s windows another''s cover';

CREATE FUNCTION windowing.coverage(target regclass, against regclass, match_on text[],
        during int8range)
    RETURNS TABLE (key jsonb, duration bigint, covered bigint, ratio numeric)
    AS 'MODULE_PATHNAME', 'windowing_coverage' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.coverage(regclass, regclass, text[], int8range) IS
    'how much of one relation''s windows another''s cover';

CREATE FUNCTION windowing.coverage(target regclass, against regclass, match_on text[],
        during text DEFAULT NULL)
    RETURNS TABLE (key jsonb, duration interval, covered interval, ratio numeric)
    AS 'MODULE_PATHNAME', 'windowing_coverage' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.coverage(regclass, regclass, text[], text) IS
    'how much of one relation''s windows another''s cover';

CREATE FUNCTION windowing.export(name regclass, during anyrange)
    RETURNS SETOF jsonb
    AS 'MODULE_PATHNAME', 'windowing_export' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.export(regclass, anyrange) IS
    'one JSON object for each window';

CREATE FUNCTION windowing.export(name regclass, during text DEFAULT NULL)
    RETURNS SETOF jsonb
    AS 'MODULE_PATHNAME', 'windowing_export' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.export(regclass, text) IS
    'one JSON object for each window';

CREATE FUNCTION windowing.timeline(name regclass, during anyrange, width int DEFAULT 60)
    RETURNS TABLE (key jsonb, bar text)
    AS 'MODULE_PATHNAME', 'windowing_timeline' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.timeline(regclass, anyrange, int) IS
    'each key''s windows as a bar of text';

CREATE FUNCTION windowing.timeline(name regclass, during text DEFAULT NULL, width int DEFAULT 60)
    RETURNS TABLE (key jsonb, bar text)
    AS 'MODULE_PATHNAME', 'windowing_timeline' LANGUAGE C STABLE;
COMMENT ON FUNCTION windowing.timeline(regclass, text, int) IS
    'each key''s windows as a bar of text';

CREATE FUNCTION windowing.duration(windows tstzrange, within tstzrange DEFAULT NULL)
    RETURNS interval
    AS 'MODULE_PATHNAME', 'windowing_duration' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION windowing.duration(tstzrange, tstzrange) IS
    'total length; an open window counts up to now';

CREATE FUNCTION windowing.duration(windows tstzmultirange, within tstzrange DEFAULT NULL)
    RETURNS interval
    AS 'MODULE_PATHNAME', 'windowing_duration' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION windowing.duration(tstzmultirange, tstzrange) IS
    'total length; an open window counts up to now';

CREATE FUNCTION windowing.duration(windows tsrange, within tsrange DEFAULT NULL)
    RETURNS interval
    AS 'MODULE_PATHNAME', 'windowing_duration' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION windowing.duration(tsrange, tsrange) IS
    'total length; an open window counts up to now';

CREATE FUNCTION windowing.duration(windows tsmultirange, within tsrange DEFAULT NULL)
    RETURNS interval
    AS 'MODULE_PATHNAME', 'windowing_duration' LANGUAGE C STABLE PARALLEL SAFE;
COMMENT ON FUNCTION windowing.duration(tsmultirange, tsrange) IS
    'total length; an open window counts up to now';

CREATE FUNCTION windowing.duration(windows int8range, within int8range DEFAULT NULL)
    RETURNS bigint
    AS 'MODULE_PATHNAME', 'windowing_duration' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION windowing.duration(int8range, int8range) IS
    'total length';

CREATE FUNCTION windowing.duration(windows int8multirange, within int8range DEFAULT NULL)
    RETURNS bigint
    AS 'MODULE_PATHNAME', 'windowing_duration' LANGUAGE C IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION windowing.duration(int8multirange, int8range) IS
    'total length';

CREATE FUNCTION windowing.bar(windows anymultirange, extent anyrange, width int) RETURNS text
    AS 'MODULE_PATHNAME', 'windowing_bar' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

