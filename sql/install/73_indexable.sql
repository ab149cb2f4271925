-- Part of a recording's query. See src/rollup/indexable.c.
CREATE FUNCTION windowing.indexable(parent anyelement) RETURNS boolean
    AS 'MODULE_PATHNAME', 'windowing_indexable' LANGUAGE C IMMUTABLE PARALLEL SAFE;
