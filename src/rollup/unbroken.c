/*
 * unbroken.c
 *		The window function that joins a key's spans into windows.
 *
 * A move to another parent ends a span but not the window. Over spans in the order of time,
 * unbroken(during) gives the whole window at its first span, whose tags are the window's, and NULL
 * at the others.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "windowapi.h"

#include "compat.h"
#include "sweep/steps.h"
#include "window/timetype.h"

PG_FUNCTION_INFO_V1(windowing_unbroken);

static bool
read_span(WindowObject spans, int offset, TimeRange *range)
{
	bool isnull;
	bool isout;
	Datum value =
		WinGetFuncArgInPartition(spans, 0, offset, WINDOW_SEEK_CURRENT, true, &isnull, &isout);

	return !isnull && time_range_read(value, range);
}

Datum
windowing_unbroken(PG_FUNCTION_ARGS)
{
	WindowObject spans = PG_WINDOW_OBJECT();
	int *joined = WinGetPartitionLocalMemory(spans, sizeof(int));
	TimeType *type = fcinfo->flinfo->fn_extra;
	TimeRange window;
	TimeRange next;

	if (type == NULL)
	{
		Oid range_type = get_fn_expr_rettype(fcinfo->flinfo);

		(void) steps_time_type(range_type);
		type = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(TimeType));
		*type = time_type_of(get_range_subtype(range_type));
		fcinfo->flinfo->fn_extra = type;
	}

	if (*joined > 0)
	{
		(*joined)--;
		PG_RETURN_NULL();
	}
	if (!read_span(spans, 0, &window))
		PG_RETURN_NULL();

	while (read_span(spans, *joined + 1, &next) && next.start == window.end)
	{
		CHECK_FOR_INTERRUPTS();
		window.end = next.end;
		window.flags = RANGE_LB_INC | (next.flags & RANGE_UB_INF);
		(*joined)++;
	}
	return time_range_make(*type, &window);
}
