
-- Where all three are bare literals or parameters without a type, no other tumble_series can be chosen.
CREATE FUNCTION @extschema@.tumble_series(start text, stop text, size text,
        time_zone text DEFAULT NULL, origin text DEFAULT NULL)
    RETURNS SETOF tstzrange LANGUAGE sql STABLE PARALLEL SAFE ROWS 1000
BEGIN ATOMIC
    SELECT @extschema@.tumble_series(start::timestamptz, stop::timestamptz, size::interval,
        time_zone, origin::timestamp);
END;
COMMENT ON FUNCTION @extschema@.tumble_series(text, text, text, text, text)
    IS 'every tumbling window that overlaps [start, stop)';
