/*
 * tumble_bounds.c
 *		The aggregates tumble_start and tumble_end: the bounds of a group's one tumbling window.
 *
 * The state is that window, as a plain range, or NULL while no row has had one. It is never
 * changed in place, so these functions are as safe to call directly as from an aggregate.
 */
#include "postgres.h"

#include "compat.h"
#include "support/sql.h"
#include "window/grid_call.h"

PG_FUNCTION_INFO_V1(windowing_tumble_bounds_step);
PG_FUNCTION_INFO_V1(windowing_tumble_bounds_combine);
PG_FUNCTION_INFO_V1(windowing_tumble_start_final);
PG_FUNCTION_INFO_V1(windowing_tumble_end_final);

static char *
tumble_bounds_describe(const RangeType *window)
{
	return sql_value_text(RangeTypeGetOid(window), PointerGetDatum(window));
}

/* Equal windows are equal byte for byte, since their bounds are int64s. */
static void
tumble_bounds_check_same(Datum state, Datum window)
{
	const RangeType *a = DatumGetRangeTypeP(state);
	const RangeType *b = DatumGetRangeTypeP(window);

	if (VARSIZE(a) != VARSIZE(b) || memcmp(a, b, VARSIZE(a)) != 0)
		ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the group of a tumble_start or tumble_end spans more than one window"),
				errdetail("It has rows in %s and in %s.", tumble_bounds_describe(a),
						  tumble_bounds_describe(b)),
				errhint("Group by tumble, with the same arguments."));
}

/* (state, ts, size, time_zone, origin). A row with no window is skipped, as NULLs usually are. */
Datum
windowing_tumble_bounds_step(PG_FUNCTION_ARGS)
{
	Grid *grid = grid_call_grid(fcinfo, &tumble_kind, 1);
	int64 time;

	if (grid_call_time(grid, fcinfo->args[1], &time))
	{
		Datum window = grid_call_range(grid, grid_slice_of_row(grid, time)->first);

		if (PG_ARGISNULL(0))
			PG_RETURN_DATUM(window);
		tumble_bounds_check_same(PG_GETARG_DATUM(0), window);
		pfree(DatumGetPointer(window));
	}

	fcinfo->isnull = PG_ARGISNULL(0);
	PG_RETURN_DATUM(PG_GETARG_DATUM(0));
}

Datum
windowing_tumble_bounds_combine(PG_FUNCTION_ARGS)
{
	tumble_bounds_check_same(PG_GETARG_DATUM(0), PG_GETARG_DATUM(1));
	PG_RETURN_DATUM(PG_GETARG_DATUM(0));
}

Datum
windowing_tumble_start_final(PG_FUNCTION_ARGS)
{
	TimeRange window;

	if (!time_range_read(PG_GETARG_DATUM(0), &window) || (window.flags & RANGE_LB_INF) != 0)
		PG_RETURN_NULL();
	PG_RETURN_INT64(window.start);
}

Datum
windowing_tumble_end_final(PG_FUNCTION_ARGS)
{
	TimeRange window;

	if (!time_range_read(PG_GETARG_DATUM(0), &window) || (window.flags & RANGE_UB_INF) != 0)
		PG_RETURN_NULL();
	PG_RETURN_INT64(window.end);
}
