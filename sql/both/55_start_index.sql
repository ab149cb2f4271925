
-- A result's index on its windows' starts serves conditions on the windows. See src/query/start_index.c.
CREATE FUNCTION windowing.is_long_support(internal)
    RETURNS internal AS 'MODULE_PATHNAME', 'windowing_is_long_support' LANGUAGE C STRICT;
CREATE FUNCTION windowing.is_long(during anyrange, longest bigint)
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_is_long' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE
    SUPPORT windowing.is_long_support;
CREATE FUNCTION windowing.earlier(bound anyelement, length bigint)
    RETURNS anyelement AS 'MODULE_PATHNAME', 'windowing_earlier' LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
