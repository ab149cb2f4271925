
-- first_by and last_by. The two polymorphic families let the value and ord differ in type.

CREATE FUNCTION windowing.first_by_step(internal, anycompatible, anyelement) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_first_by_step'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.first_by_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_first_by_combine'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.last_by_step(internal, anycompatible, anyelement) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_last_by_step'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.last_by_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_last_by_combine'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.pick_serialize(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'windowing_pick_serialize'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION windowing.pick_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_pick_deserialize'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION windowing.pick_final(internal, anycompatible, anyelement) RETURNS anycompatible
    AS 'MODULE_PATHNAME', 'windowing_pick_final'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;

CREATE AGGREGATE @extschema@.first_by(value anycompatible, ord anyelement) (
    SFUNC = windowing.first_by_step, STYPE = internal, SSPACE = 64,
    COMBINEFUNC = windowing.first_by_combine,
    SERIALFUNC = windowing.pick_serialize, DESERIALFUNC = windowing.pick_deserialize,
    FINALFUNC = windowing.pick_final, FINALFUNC_EXTRA, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.first_by(anycompatible, anyelement) IS
    'the value at the least ord that is not null; of ties, the earlier input';

CREATE AGGREGATE @extschema@.last_by(value anycompatible, ord anyelement) (
    SFUNC = windowing.last_by_step, STYPE = internal, SSPACE = 64,
    COMBINEFUNC = windowing.last_by_combine,
    SERIALFUNC = windowing.pick_serialize, DESERIALFUNC = windowing.pick_deserialize,
    FINALFUNC = windowing.pick_final, FINALFUNC_EXTRA, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.last_by(anycompatible, anyelement) IS
    'the value at the greatest ord that is not null; of ties, the later input';

-- Carries a column that is neither a key nor aggregated through the engine. See src/query/spec.c.
CREATE AGGREGATE windowing.carry(anycompatible, anyelement) (
    SFUNC = windowing.first_by_step, STYPE = internal, COMBINEFUNC = windowing.first_by_combine,
    SERIALFUNC = windowing.pick_serialize, DESERIALFUNC = windowing.pick_deserialize,
    FINALFUNC = windowing.pick_final, FINALFUNC_EXTRA, PARALLEL = SAFE);
CREATE AGGREGATE windowing.carry_last(anycompatible, anyelement) (
    SFUNC = windowing.last_by_step, STYPE = internal, COMBINEFUNC = windowing.last_by_combine,
    SERIALFUNC = windowing.pick_serialize, DESERIALFUNC = windowing.pick_deserialize,
    FINALFUNC = windowing.pick_final, FINALFUNC_EXTRA, PARALLEL = SAFE);

-- session_of

CREATE FUNCTION @extschema@.session_of(ts timestamptz, gap interval, max_length interval DEFAULT NULL,
        ends_when boolean DEFAULT NULL)
    RETURNS tstzrange
    AS 'MODULE_PATHNAME', 'windowing_session_of'
    LANGUAGE C WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.session_of(timestamptz, interval, interval, boolean) IS
    'the session of each row, over a window that is ordered by ts';

CREATE FUNCTION @extschema@.session_of(ts timestamp, gap interval, max_length interval DEFAULT NULL,
        ends_when boolean DEFAULT NULL)
    RETURNS tsrange
    AS 'MODULE_PATHNAME', 'windowing_session_of'
    LANGUAGE C WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.session_of(timestamp, interval, interval, boolean) IS
    'the session of each row, over a window that is ordered by ts';

CREATE FUNCTION @extschema@.session_of(ts date, gap interval, max_length interval DEFAULT NULL,
        ends_when boolean DEFAULT NULL)
    RETURNS tsrange
    AS 'MODULE_PATHNAME', 'windowing_session_of'
    LANGUAGE C WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.session_of(date, interval, interval, boolean) IS
    'the session of each row, over a window that is ordered by ts';

CREATE FUNCTION @extschema@.session_of(ts bigint, gap bigint, max_length bigint DEFAULT NULL,
        ends_when boolean DEFAULT NULL)
    RETURNS int8range
    AS 'MODULE_PATHNAME', 'windowing_session_of'
    LANGUAGE C WINDOW IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION @extschema@.session_of(bigint, bigint, bigint, boolean) IS
    'the session of each row, over a window that is ordered by ts';

-- session_agg

CREATE FUNCTION windowing.session_agg_combine(internal, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_session_agg_combine'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE FUNCTION windowing.session_agg_serialize(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'windowing_session_agg_serialize'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION windowing.session_agg_deserialize(bytea, internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_session_agg_deserialize'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION windowing.session_agg_final_tstz(internal) RETURNS tstzmultirange
    AS 'MODULE_PATHNAME', 'windowing_session_agg_final'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION windowing.session_agg_final_ts(internal) RETURNS tsmultirange
    AS 'MODULE_PATHNAME', 'windowing_session_agg_final'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;
CREATE FUNCTION windowing.session_agg_final_int8(internal) RETURNS int8multirange
    AS 'MODULE_PATHNAME', 'windowing_session_agg_final'
    LANGUAGE C IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION windowing.session_agg_step(internal, timestamptz, interval) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_session_agg_step'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE AGGREGATE @extschema@.session_agg(ts timestamptz, gap interval) (
    SFUNC = windowing.session_agg_step, STYPE = internal, SSPACE = 256,
    COMBINEFUNC = windowing.session_agg_combine,
    SERIALFUNC = windowing.session_agg_serialize, DESERIALFUNC = windowing.session_agg_deserialize,
    FINALFUNC = windowing.session_agg_final_tstz, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.session_agg(timestamptz, interval) IS
    'the sessions of the rows, in any order, as a multirange';

CREATE FUNCTION windowing.session_agg_step(internal, timestamp, interval) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_session_agg_step'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE AGGREGATE @extschema@.session_agg(ts timestamp, gap interval) (
    SFUNC = windowing.session_agg_step, STYPE = internal, SSPACE = 256,
    COMBINEFUNC = windowing.session_agg_combine,
    SERIALFUNC = windowing.session_agg_serialize, DESERIALFUNC = windowing.session_agg_deserialize,
    FINALFUNC = windowing.session_agg_final_ts, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.session_agg(timestamp, interval) IS
    'the sessions of the rows, in any order, as a multirange';

CREATE FUNCTION windowing.session_agg_step(internal, date, interval) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_session_agg_step'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE AGGREGATE @extschema@.session_agg(ts date, gap interval) (
    SFUNC = windowing.session_agg_step, STYPE = internal, SSPACE = 256,
    COMBINEFUNC = windowing.session_agg_combine,
    SERIALFUNC = windowing.session_agg_serialize, DESERIALFUNC = windowing.session_agg_deserialize,
    FINALFUNC = windowing.session_agg_final_ts, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.session_agg(date, interval) IS
    'the sessions of the rows, in any order, as a multirange';

CREATE FUNCTION windowing.session_agg_step(internal, bigint, bigint) RETURNS internal
    AS 'MODULE_PATHNAME', 'windowing_session_agg_step'
    LANGUAGE C IMMUTABLE PARALLEL SAFE;
CREATE AGGREGATE @extschema@.session_agg(ts bigint, gap bigint) (
    SFUNC = windowing.session_agg_step, STYPE = internal, SSPACE = 256,
    COMBINEFUNC = windowing.session_agg_combine,
    SERIALFUNC = windowing.session_agg_serialize, DESERIALFUNC = windowing.session_agg_deserialize,
    FINALFUNC = windowing.session_agg_final_int8, PARALLEL = SAFE);
COMMENT ON AGGREGATE @extschema@.session_agg(bigint, bigint) IS
    'the sessions of the rows, in any order, as a multirange';
