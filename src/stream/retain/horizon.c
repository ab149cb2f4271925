/*
 * horizon.c
 *		The time from which a recording's evidence is whole (rule 20).
 *
 * "retain" deletes the spans that have ended long ago, and leaves those that began as long ago but lasted.
 * To count only those would invent windows. So the horizon is the greatest end of any span that is gone,
 * and whatever takes several keys together starts there. No change of the option moves it.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "stream/catalog/stream.h"
#include "stream/retain/retain.h"

PG_FUNCTION_INFO_V1(windowing_retained);

/*
 * Version 0.1.0 stored only where the deleted spans started. Each key's last one ended where the first that
 * is left begins, and that had expired.
 */
static int64
infer_horizon(const Stream *stream)
{
	const Progress *progress = &stream->progress;
	Identity caller = stream_enter(stream);
	const Definition *definition = definition_load(stream);
	int64 cutoff = retain_cutoff(stream, definition,
								 Max(progress->clock.greatest, progress->clock.marks.watermark));
	int64 horizon = progress->deleted_until;
	StringInfoData keys;
	Datum found;
	bool isnull;
	ListCell *lc;

	initStringInfo(&keys);
	foreach(lc, definition->key_columns)
		appendStringInfo(&keys, ", %s", sql_column_name(definition->columns, lfirst_int(lc)));

	SPI_connect();
	SPI_execute_with_args(
		psprintf("SELECT pg_catalog.max(since) FROM (SELECT pg_catalog.min(pg_catalog.lower(%s)) "
				 "FROM %s GROUP BY ()%s) firsts (since) WHERE since OPERATOR(pg_catalog.<) $1",
				 sql_column_name(definition->columns, definition->window_column),
				 stream_name(stream), keys.data),
		1, (Oid[]){time_bound_type(definition->shape->range_type)},
		(Datum[]){Int64GetDatum(cutoff >= horizon ? cutoff : TIME_MAX)}, NULL, true, 0);
	found = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &isnull);
	if (!isnull)
		horizon = Max(horizon, DatumGetInt64(found));
	SPI_finish();
	sql_return_to(caller);
	return horizon;
}

/* TIME_MIN if nothing is forgotten, or the stream is no recording. It may read under the active snapshot. */
int64
retain_horizon(const Stream *stream)
{
	const Progress *progress = &stream->progress;

	if (!OidIsValid(stream->parts[PART_RECORDING]))
		return TIME_MIN;
	return !progress->purges_known && progress->deleted_until != TIME_MIN
			   ? infer_horizon(stream)
			   : progress->forgotten_until;
}

/* The same for a reader of a table. It is TIME_MIN too unless its windows have this range type. */
int64
retain_horizon_of(Oid table, Oid range_type)
{
	const Stream *stream = catalog_read(table, GetActiveSnapshot());
	int64 horizon = stream != NULL ? retain_horizon(stream) : TIME_MIN;

	return horizon != TIME_MIN &&
				   time_range_type(definition_load(stream)->shape->range_type) == range_type
			   ? horizon
			   : TIME_MIN;
}

/* The range from a horizon on. */
Datum
retain_range(Oid range_type, int64 horizon)
{
	return time_range_make(time_type_of(get_range_subtype(range_type)),
						   &(TimeRange){horizon, TIME_MAX, RANGE_LB_INC | RANGE_UB_INF});
}

/* What a call has found, which holds for as long as its query's snapshot does. */
typedef struct Retained
{
	Oid spans;
	Datum range;
} Retained;

/* retained(spans, NULL::range type): the times for which the spans are whole, or NULL if they are for all. */
Datum
windowing_retained(PG_FUNCTION_ARGS)
{
	Retained *known = fcinfo->flinfo->fn_extra;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	if (known == NULL || known->spans != PG_GETARG_OID(0))
	{
		Oid type = get_fn_expr_rettype(fcinfo->flinfo);
		int64 horizon = retain_horizon_of(PG_GETARG_OID(0), type);
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);

		if (known == NULL)
			known = palloc(sizeof(Retained));
		*known = (Retained){PG_GETARG_OID(0),
							horizon != TIME_MIN ? retain_range(type, horizon) : (Datum) 0};
		fcinfo->flinfo->fn_extra = known;
		MemoryContextSwitchTo(caller);
	}
	fcinfo->isnull = known->range == (Datum) 0;
	return known->range;
}
