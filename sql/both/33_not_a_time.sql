
-- A window on a float, a numeric or a text is refused with a hint, where the server would only say
-- that there is no such function. Overloads for those types would not do: the parser prefers them,
-- and would send integers and bare literals there. So the overloads take a type of their own, which
-- only those are cast to, and the cast raises the error. See src/query/not_a_time.c.

CREATE TYPE windowing.not_a_time;
CREATE FUNCTION windowing.not_a_time_in(cstring) RETURNS windowing.not_a_time
    AS 'textin' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION windowing.not_a_time_out(windowing.not_a_time) RETURNS cstring
    AS 'textout' LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE;

-- Among the types of this category, a bare literal becomes a timestamptz.
CREATE TYPE windowing.not_a_time (
    INPUT = windowing.not_a_time_in, OUTPUT = windowing.not_a_time_out, LIKE = text, CATEGORY = 'D');
COMMENT ON TYPE windowing.not_a_time IS 'a value that must be converted before a window can take it';

CREATE FUNCTION windowing.refuse_time_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_refuse_time_support' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION windowing.refuse_time(anyelement) RETURNS windowing.not_a_time
    AS 'MODULE_PATHNAME', 'windowing_refuse_time'
    LANGUAGE C IMMUTABLE PARALLEL SAFE SUPPORT windowing.refuse_time_support;
CREATE FUNCTION windowing.refuse_time_step(anyelement, windowing.not_a_time, VARIADIC "any")
    RETURNS anyelement
    AS 'MODULE_PATHNAME', 'windowing_refuse_time' LANGUAGE C IMMUTABLE PARALLEL SAFE;

DO $do$
DECLARE
    name text;
    arguments text;
    result text;
BEGIN
    FOREACH name IN ARRAY '{real, double precision, numeric, text, varchar, bpchar}'::text[] LOOP
        EXECUTE format('CREATE CAST (%s AS windowing.not_a_time)
                        WITH FUNCTION windowing.refuse_time(anyelement) AS IMPLICIT', name);
    END LOOP;

    -- A call with time_zone has only intervals to choose from, and "any" would make it ambiguous.
    FOR name, arguments IN VALUES
        ('tumble', 'size "any", origin "any" DEFAULT NULL'),
        ('tumble', 'size interval, time_zone text, origin timestamp DEFAULT NULL'),
        ('tumble_fill', 'size "any", fill_for "any", origin "any" DEFAULT NULL'),
        ('tumble_fill', 'size interval, fill_for interval, time_zone text, origin timestamp DEFAULT NULL'),
        ('hop', 'slide "any", size "any", origin "any" DEFAULT NULL'),
        ('hop', 'slide interval, size interval, time_zone text, origin timestamp DEFAULT NULL'),
        ('cumulate', 'step "any", size "any", origin "any" DEFAULT NULL'),
        ('cumulate', 'step interval, size interval, time_zone text, origin timestamp DEFAULT NULL'),
        ('session', 'gap "any", max_length "any" DEFAULT NULL, ends_when boolean DEFAULT NULL'),
        ('session_of', 'gap "any", max_length "any" DEFAULT NULL, ends_when boolean DEFAULT NULL'),
        ('slidingwindow', 'lookback "any", lookahead "any" DEFAULT NULL'),
        ('state_window', 'VARIADIC state "any"'),
        ('custom_window', 'during "any"')
    LOOP
        EXECUTE format($$
            CREATE FUNCTION %1$s.%2$s(ts windowing.not_a_time, %3$s) RETURNS tstzrange
                AS 'MODULE_PATHNAME', 'windowing_refuse_time' LANGUAGE C IMMUTABLE PARALLEL SAFE %4$s;
            COMMENT ON FUNCTION %1$s.%2$s(windowing.not_a_time, %5$s)
                IS 'refuses a time that must be converted first'
            $$, '@extschema@', name, arguments, CASE name WHEN 'session_of' THEN 'WINDOW' END,
            replace(arguments, ' DEFAULT NULL', ''));
    END LOOP;

    FOR name, result IN
        SELECT kind || bound, 'timestamptz'
        FROM unnest('{tumble, hop, session}'::text[]) AS kind, unnest('{_start, _end}'::text[]) AS bound
        UNION ALL VALUES ('session_agg', 'tstzmultirange')
    LOOP
        EXECUTE format($$
            CREATE AGGREGATE %1$s.%2$s(ts windowing.not_a_time, VARIADIC "any") (
                STYPE = %3$s, SFUNC = windowing.refuse_time_step, PARALLEL = SAFE);
            COMMENT ON AGGREGATE %1$s.%2$s(windowing.not_a_time, VARIADIC "any")
                IS 'refuses a time that must be converted first'
            $$, '@extschema@', name, result);
    END LOOP;
END
$do$;
