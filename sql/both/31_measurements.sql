-- tumble_fill, and the aggregates that see across a window's edges.

CREATE FUNCTION @extschema@.tumble_fill(ts timestamptz, size interval, fill_for interval,
        time_zone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS tstzrange AS 'MODULE_PATHNAME', 'windowing_tumble_fill'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.tumble_fill(timestamptz, interval, interval, text, timestamp)
    IS 'in GROUP BY: tumbling windows, and the empty ones that follow each within fill_for';

CREATE FUNCTION @extschema@.tumble_fill(ts timestamp, size interval, fill_for interval,
        time_zone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS tsrange AS 'MODULE_PATHNAME', 'windowing_tumble_fill'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.tumble_fill(timestamp, interval, interval, text, timestamp)
    IS 'in GROUP BY: tumbling windows, and the empty ones that follow each within fill_for';

CREATE FUNCTION @extschema@.tumble_fill(ts date, size interval, fill_for interval,
        time_zone text DEFAULT NULL, origin timestamp DEFAULT NULL)
    RETURNS tsrange AS 'MODULE_PATHNAME', 'windowing_tumble_fill'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.tumble_fill(date, interval, interval, text, timestamp)
    IS 'in GROUP BY: tumbling windows, and the empty ones that follow each within fill_for';

CREATE FUNCTION @extschema@.tumble_fill(ts bigint, size bigint, fill_for bigint,
        origin bigint DEFAULT NULL)
    RETURNS int8range AS 'MODULE_PATHNAME', 'windowing_tumble_fill'
    LANGUAGE C VOLATILE PARALLEL SAFE SUPPORT windowing.window_support;
COMMENT ON FUNCTION @extschema@.tumble_fill(bigint, bigint, bigint, bigint)
    IS 'in GROUP BY: tumbling windows, and the empty ones that follow each within fill_for';

-- Only the engine computes these: see src/line/. Their own functions raise an error. They are not
-- safe in parallel, because the order in which rows arrive decides between those of one instant.
--
-- An aggregate cannot have defaults, so there is one for each number of arguments. A length may be
-- text, since a bare literal would fit an interval and a bigint equally well.
DO $do$
DECLARE
    name text;
    result text;
    arguments text;
    comment text;
BEGIN
    FOR name, result, arguments, comment IN
        WITH length (type) AS (VALUES ('interval'), ('bigint'), ('text'))
        SELECT a.name, a.result, a.arguments || gap, a.comment
        FROM (VALUES ('time_weighted_avg', 'float8', 'value float8',
                      'the mean over a window of a value that holds until the next'),
                     ('last_known', 'anyelement', 'value anyelement',
                      'the value that holds at the last instant of a window')
             ) a (name, result, arguments, comment),
             (SELECT '' UNION ALL SELECT ', max_gap ' || type FROM length) g (gap)
        UNION ALL
        SELECT 'time_integral', 'float8', 'value float8, unit ' || type || gap,
               'the area in a window under a value that holds until the next'
        FROM length, LATERAL (VALUES (''), (', max_gap ' || type)) g (gap)
        UNION ALL
        SELECT 'counter_increase', c.result, 'value ' || type,
               'by how much a counter rises in a window, across restarts'
        FROM (VALUES ('smallint', 'bigint'), ('integer', 'bigint'), ('bigint', 'numeric'),
                     ('numeric', 'numeric'), ('float8', 'float8')) c (type, result)
    LOOP
        IF to_regprocedure(format('windowing.%s_final(%s)', name, result)) IS NULL THEN
            EXECUTE format($$
                CREATE FUNCTION windowing.%1$s_final(%2$s) RETURNS %2$s
                    AS 'MODULE_PATHNAME', 'windowing_%1$s' LANGUAGE C IMMUTABLE
                $$, name, result);
        END IF;
        EXECUTE format($$
            CREATE FUNCTION windowing.%1$s_step(state %2$s, %3$s) RETURNS %2$s
                AS 'MODULE_PATHNAME', 'windowing_%1$s' LANGUAGE C IMMUTABLE;
            CREATE AGGREGATE %5$s.%1$s(%3$s) (
                STYPE = %2$s, SFUNC = windowing.%1$s_step, FINALFUNC = windowing.%1$s_final);
            COMMENT ON AGGREGATE %5$s.%1$s(%3$s) IS %4$L
            $$, name, result, arguments, comment, '@extschema@');
    END LOOP;
END
$do$;

-- As windowing.carry, but into empty windows too. See src/query/spec.c.
CREATE AGGREGATE windowing.carry_on(anyelement) (
    STYPE = anyelement, SFUNC = windowing.last_known_step);
