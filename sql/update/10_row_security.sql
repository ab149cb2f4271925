
-- The views of streams, recordings and roll-ups obey the result's policies.
CREATE FUNCTION windowing.scan_open_windows(result oid)
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_scan_open_windows' LANGUAGE C STABLE
    SUPPORT windowing.pushdown_support;
ALTER FUNCTION windowing.is_sealed SUPPORT windowing.pushdown_support;

CREATE OR REPLACE FUNCTION windowing.recording_of(spans regclass, key int[], partition_by int[],
        segments int[], parents int[], tags int[], active int, during int, active_when text)
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_level_of' LANGUAGE C IMMUTABLE PARALLEL SAFE;

CREATE OR REPLACE FUNCTION windowing.rollup_of(spans regclass, child regclass, key int[], rule text,
        segments text[])
    RETURNS boolean AS 'MODULE_PATHNAME', 'windowing_level_of' LANGUAGE C IMMUTABLE PARALLEL SAFE;
