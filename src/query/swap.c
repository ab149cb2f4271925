/*
 * swap.c
 *		The planner support function of the window functions.
 */
#include "postgres.h"

#include "fmgr.h"

PG_FUNCTION_INFO_V1(windowing_window_support);

Datum
windowing_window_support(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(NULL);
}
