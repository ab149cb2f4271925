
-- hop_start, hop_end, session_start and session_end. The engine gives them their values, and their
-- step only raises an error: see src/query/bounds.c.
DO $do$
DECLARE
    kind text;
    bound_type text;
    arguments text[];
    required int;
    bound text;
BEGIN
    FOR count IN 2 .. 5 LOOP
        EXECUTE format($$
            CREATE FUNCTION windowing.bound_step(anyelement%s) RETURNS anyelement
                AS 'MODULE_PATHNAME', 'windowing_bound_step' LANGUAGE C IMMUTABLE PARALLEL SAFE
            $$, repeat(', "any"', count));
    END LOOP;

    FOR kind, bound_type, arguments, required IN
        SELECT windows.kind, types.bound_type, ('ts ' || time_type) || windows.arguments, windows.required
        FROM (VALUES ('timestamptz', 'timestamptz', 'interval'), ('timestamp', 'timestamp', 'interval'),
                     ('date', 'timestamp', 'interval'), ('bigint', 'bigint', 'bigint'))
                 AS types (time_type, bound_type, length_type)
        JOIN (VALUES
            ('hop', 'interval', 3,
             '{slide interval, size interval, time_zone text, origin timestamp}'::text[]),
            ('hop', 'bigint', 3, '{slide bigint, size bigint, origin bigint}'),
            ('session', 'interval', 2, '{gap interval, max_length interval, ends_when boolean}'),
            ('session', 'bigint', 2, '{gap bigint, max_length bigint, ends_when boolean}'))
            AS windows (kind, length_type, required, arguments) USING (length_type)
    LOOP
        FOR count IN required .. cardinality(arguments) LOOP
            FOREACH bound IN ARRAY ARRAY['start', 'end'] LOOP
                EXECUTE format($$
                    CREATE AGGREGATE %5$s.%1$s_%2$s(%3$s) (
                        STYPE = %4$s, SFUNC = windowing.bound_step, PARALLEL = SAFE);
                    COMMENT ON AGGREGATE %5$s.%1$s_%2$s(%3$s)
                        IS 'the %2$s of the window in GROUP BY %1$s(), which has the same arguments'
                    $$, kind, bound, array_to_string(arguments[:count], ', '), bound_type, '@extschema@');
            END LOOP;
        END LOOP;
    END LOOP;
END
$do$;
