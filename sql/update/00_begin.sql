\echo Use "ALTER EXTENSION windowing UPDATE" to load this file. \quit

-- The server puts the extension's schema on the path, where others may have made functions and
-- operators that match our calls better than the built-in ones do.
SET LOCAL search_path = pg_catalog, pg_temp;
