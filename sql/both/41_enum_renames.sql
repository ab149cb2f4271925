-- Renamed enum labels, by which stored values are read after a restore. See src/codec/enum_rename.c.

CREATE TABLE windowing.enum_renames (
    enum_type regtype NOT NULL,
    renamed_at timestamptz NOT NULL,
    stamp integer NOT NULL,
    member oid NOT NULL,
    old_label name NOT NULL,
    new_label name NOT NULL
) USING heap;

-- A type that has been dropped, or is temporary, could not be found by a restore.
SELECT pg_catalog.pg_extension_config_dump('windowing.enum_renames',
    'WHERE enum_type IN (SELECT t.oid FROM pg_catalog.pg_type t'
    ' JOIN pg_catalog.pg_namespace n ON n.oid = t.typnamespace WHERE n.nspname !~ ''^pg_temp_'')');

CREATE FUNCTION windowing.enum_altered()
    RETURNS event_trigger AS 'MODULE_PATHNAME', 'windowing_enum_altered' LANGUAGE C;
REVOKE ALL ON FUNCTION windowing.enum_altered() FROM PUBLIC;

CREATE EVENT TRIGGER windowing_enum_altered ON ddl_command_end WHEN TAG IN ('ALTER TYPE')
    EXECUTE FUNCTION windowing.enum_altered();
ALTER EVENT TRIGGER windowing_enum_altered ENABLE ALWAYS;

