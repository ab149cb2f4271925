
-- fill_forward and fill_linear

CREATE FUNCTION @extschema@.fill_forward(value anyelement) RETURNS anyelement
    AS 'MODULE_PATHNAME', 'windowing_fill_forward' LANGUAGE C WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.fill_forward(anyelement) IS
    'the last value so far that is not null';

CREATE FUNCTION @extschema@.fill_linear(value double precision, at anyelement) RETURNS double precision
    AS 'MODULE_PATHNAME', 'windowing_fill_linear' LANGUAGE C WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.fill_linear(double precision, anyelement) IS
    'the value, or if it is null, the point on the line between its neighbours that are not';

CREATE FUNCTION @extschema@.fill_linear(value numeric, at anyelement) RETURNS numeric
    AS 'MODULE_PATHNAME', 'windowing_fill_linear' LANGUAGE C WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.fill_linear(numeric, anyelement) IS
    'the value, or if it is null, the point on the line between its neighbours that are not';

-- Without this, a bigint would become a double precision, and lose digits.
CREATE FUNCTION @extschema@.fill_linear(value bigint, at anyelement) RETURNS numeric
    AS 'MODULE_PATHNAME', 'windowing_fill_linear' LANGUAGE C WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.fill_linear(bigint, anyelement) IS
    'the value, or if it is null, the point on the line between its neighbours that are not';
