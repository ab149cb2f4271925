-- Sources get the triggers that capture updates, deletes and TRUNCATE.
CREATE FUNCTION windowing.update_triggers()
    RETURNS void AS 'MODULE_PATHNAME', 'windowing_update_triggers' LANGUAGE C;
SELECT windowing.update_triggers();
DROP FUNCTION windowing.update_triggers();

