/*
 * indexable.c
 *		Keeps a row whose parent is too large to index out of a recording.
 *
 * Writing its span would fail every pass, for good. An error in the stream's query sets only that
 * row aside, and leaves the key's spans without a gap.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "fmgr.h"
#include "utils/lsyscache.h"

/* An index entry has two parents, and may take a third of a page. */
#define PARENT_MAX_SIZE (BLCKSZ / 8)

PG_FUNCTION_INFO_V1(windowing_indexable);

/* indexable(parent): true, or an error. */
Datum
windowing_indexable(PG_FUNCTION_ARGS)
{
	if (fcinfo->flinfo->fn_extra == NULL)
	{
		int16 *length = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(int16));

		*length = get_typlen(get_fn_expr_argtype(fcinfo->flinfo, 0));
		fcinfo->flinfo->fn_extra = length;
	}
	if (!PG_ARGISNULL(0) && *(int16 *) fcinfo->flinfo->fn_extra == -1 &&
		toast_raw_datum_size(PG_GETARG_DATUM(0)) > PARENT_MAX_SIZE + VARHDRSZ)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a parent of more than %d bytes is too large to index", PARENT_MAX_SIZE),
				errhint("Record a short identifier of the parent instead."));
	PG_RETURN_BOOL(true);
}
