\echo Use "CREATE EXTENSION windowing" to load this file. \quit

-- The server puts the extension's schema on the path, where others may have made functions and
-- operators that match our calls better than the built-in ones do.
SET LOCAL search_path = pg_catalog, pg_temp;

-- The window functions go in the schema that the extension is installed in. All else goes here.
CREATE SCHEMA windowing;
GRANT USAGE ON SCHEMA windowing TO PUBLIC;

-- The planner support function of every window that may stand in GROUP BY.
CREATE FUNCTION windowing.window_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_window_support' LANGUAGE C IMMUTABLE STRICT;

