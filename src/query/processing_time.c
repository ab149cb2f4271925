/*
 * processing_time.c
 *		The marker for processing time.
 *
 * A pass replaces each call with the time of the pass, so the function itself is only reached
 * outside a stream.
 */
#include "postgres.h"

#include "fmgr.h"

PG_FUNCTION_INFO_V1(windowing_processing_time);

Datum
windowing_processing_time(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("processing_time() is only allowed in a stream"),
			errhint("In a query, use a time column or now()."));
	PG_RETURN_NULL();
}
