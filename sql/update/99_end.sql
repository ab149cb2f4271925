
-- This fires the trigger catalog_loaded. It wakes the worker, which has left the streams alone
-- since the library was installed, and writes the copies that dumps of the schema rely on.
INSERT INTO windowing.stream_catalog SELECT * FROM windowing.stream_catalog WHERE false;
