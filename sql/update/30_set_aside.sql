
-- The arguments of these change. The parts in sql/both make them anew, and 97_replaced.sql drops the old ones.
ALTER FUNCTION windowing.drop_stream RENAME TO replaced_drop_stream;
ALTER FUNCTION windowing.create_stream RENAME TO replaced_create_stream;
ALTER FUNCTION windowing.alter_stream RENAME TO replaced_alter_stream;
ALTER FUNCTION windowing.record RENAME TO replaced_record;
ALTER FUNCTION windowing.stream_status RENAME TO replaced_stream_status;
ALTER FUNCTION windowing.advance RENAME TO replaced_advance;
ALTER FUNCTION windowing.verify RENAME TO replaced_verify;
ALTER FUNCTION windowing.repair RENAME TO replaced_repair;
ALTER FUNCTION windowing.create_rollup RENAME TO replaced_create_rollup;
ALTER FUNCTION windowing.describe RENAME TO replaced_describe;
