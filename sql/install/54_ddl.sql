-- Streams follow changes to their relations. See src/stream/ddl/ddl.c.

CREATE FUNCTION windowing.before_ddl()
    RETURNS event_trigger AS 'MODULE_PATHNAME', 'windowing_before_ddl' LANGUAGE C;
CREATE FUNCTION windowing.after_ddl()
    RETURNS event_trigger AS 'MODULE_PATHNAME', 'windowing_after_ddl' LANGUAGE C;

CREATE EVENT TRIGGER windowing_after_ddl ON ddl_command_end
    EXECUTE FUNCTION windowing.after_ddl();
CREATE EVENT TRIGGER windowing_before_ddl ON ddl_command_start
    EXECUTE FUNCTION windowing.before_ddl();
ALTER EVENT TRIGGER windowing_after_ddl ENABLE ALWAYS;
ALTER EVENT TRIGGER windowing_before_ddl ENABLE ALWAYS;

