/*
 * sealed_rows.c
 *		SQL that tells the sealed rows of a result table from the others.
 *
 * Nothing in a row says whether it is sealed. windowing.is_sealed() works that out from the marks that
 * the query's snapshot sees.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "stream/catalog/stream.h"
#include "stream/state/sealed_rows.h"

/* SQL that is true for the sealed rows of the result table. */
char *
result_sealed_condition(const Stream *stream, const Definition *definition)
{
	StringInfoData sql;
	ListCell *lc;

	initStringInfo(&sql);
	appendStringInfo(&sql, "windowing.is_sealed(%s::pg_catalog.regclass, %s",
					 quote_literal_cstr(stream_name(stream)),
					 sql_column_name(definition->columns, definition->window_column));
	foreach(lc, definition->key_columns)
		appendStringInfo(&sql, ", %s", sql_column_name(definition->columns, lfirst_int(lc)));
	appendStringInfoChar(&sql, ')');
	return sql.data;
}

/*
 * Unsealed rows are few and recent. This is the least of their starts, or TIME_MIN if that is unknown: where a
 * row names its own window, an unsealed one may start before open_start.
 */
static int64
least_unsealed_start(const Stream *stream, const Definition *definition)
{
	TimeType type = window_column_start_type(definition);
	int64 start =
		window_column_starts(definition, (Span){stream->progress.open_start, TIME_MAX}).since;

	if (start < time_least(type) || start > time_greatest(type) ||
		definition->shape->kind->starts_unforeseen != NULL)
		return TIME_MIN;
	return start;
}

/* SQL that is true for the unsealed rows of a stream that is, or has, a cascade. */
char *
result_unsealed_condition(const Stream *stream, const Definition *definition)
{
	int64 start = least_unsealed_start(stream, definition);
	char *condition = psprintf("NOT %s", result_sealed_condition(stream, definition));

	if (start == TIME_MIN)
		return condition;
	return psprintf(
		"%s AND %s OPERATOR(pg_catalog.>=) %s", condition, window_column_start(definition),
		sql_literal(time_bound_type(window_column_start_type(definition)), Int64GetDatum(start)));
}

/* The same, for the index on the keys and the window, and not that on the start. */
char *
result_unsealed_condition_by_key(const Stream *stream, const Definition *definition)
{
	TimeType type = window_column_start_type(definition);
	int64 start = least_unsealed_start(stream, definition);

	if (definition->bucket != NULL || start == TIME_MIN || start == time_greatest(type))
		return result_unsealed_condition(stream, definition);

	/* No window that starts at a time sorts before the one that has only that instant. */
	return psprintf("NOT %s AND %s OPERATOR(pg_catalog.>=) %s",
					result_sealed_condition(stream, definition),
					sql_column_name(definition->columns, definition->window_column),
					sql_literal(time_range_type(type),
								time_range_make(type, &(TimeRange){start, start,
																   RANGE_LB_INC | RANGE_UB_INC})));
}

/* A FROM clause, with its WHERE, for a stream's sealed rows or for its others. */
char *
result_rows(const Stream *stream, bool sealed)
{
	Definition *definition = definition_load(stream);

	return psprintf("ONLY %s WHERE %s", stream_name(stream),
					sealed ? result_sealed_condition(stream, definition)
						   : result_unsealed_condition(stream, definition));
}
