/*
 * window_column.c
 *		Reads the column of a result that holds the window: a range, or the value of a bucket.
 */
#include "postgres.h"

#include "stream/definition/definition.h"
#include "support/sql.h"

/* Returns false if the value is no window. */
bool
window_column_read(const Definition *definition, Datum value, TimeRange *range)
{
	return definition->bucket != NULL ? bucket_window(definition->bucket, value, range)
									  : time_range_read(value, range);
}

/* A value from which a window's row is the first of its key's, if it has one. */
Datum
window_column_seek(const Definition *definition, const TimeRange *range)
{
	const Bucket *bucket = definition->bucket;

	return bucket != NULL ? bucket_datum(bucket, bucket_least_value(bucket, range->start))
						  : time_range_make(definition->shape->range_type, range);
}

/* SQL for what the result's index on its windows' starts has. */
char *
window_column_start(const Definition *definition)
{
	const char *name = sql_column_name(definition->columns, definition->window_column);

	return psprintf(definition->bucket != NULL ? "(%s)" : "pg_catalog.lower(%s)", name);
}

/* Its type. */
TimeType
window_column_start_type(const Definition *definition)
{
	return definition->bucket != NULL ? definition->bucket->type : definition->shape->range_type;
}

/* A span of it that has all the windows that start in another. */
Span
window_column_starts(const Definition *definition, Span starts)
{
	return definition->bucket != NULL ? bucket_values(definition->bucket, starts) : starts;
}

/* The least value that it has for the windows from a start on. A cascade's times are such values. */
int64
window_column_from(const Definition *definition, int64 start)
{
	return definition->bucket != NULL ? bucket_least_value(definition->bucket, start) : start;
}
