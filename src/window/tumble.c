/*
 * tumble.c
 *		Tumbling windows: of one size, back to back. Also the series of them that covers a span.
 *
 * Every time is in exactly one window, and that window is its slice.
 */
#include "postgres.h"

#include "window/grid_call.h"

PG_FUNCTION_INFO_V1(windowing_tumble);
PG_FUNCTION_INFO_V1(windowing_tumble_series);

static WindowShape *
tumble_define(Oid time_type, const NullableDatum *args, int nargs)
{
	TimeType type = time_type_of(time_type);
	Length size = grid_length_argument(type, args[1], "size");

	return &grid_create(&tumble_kind, type, size, size, false, args + 2, nargs - 2)->def;
}

const WindowKind tumble_kind = {
	.name = "tumble",
	.symbol = "windowing_tumble",
	.query_mode = QUERY_SCALAR,
	.define = tumble_define,
	GRID_CALLBACKS,
};

/* tumble(ts, size, time_zone, origin) */
Datum
windowing_tumble(PG_FUNCTION_ARGS)
{
	Grid *grid = grid_call_grid(fcinfo, &tumble_kind, 0);
	int64 time;

	if (!grid_call_time(grid, fcinfo->args[0], &time))
		PG_RETURN_NULL();
	return grid_call_range(grid, grid_slice_of_row(grid, time)->first);
}

/* Begins no set if the span is empty, or one of its bounds is NULL. */
static void
tumble_series_begin(FunctionCallInfo fcinfo)
{
	Grid *grid = grid_call_grid(fcinfo, &tumble_kind, 1);
	int64 start;
	int64 stop;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		return;
	if (!grid_call_time(grid, fcinfo->args[0], &start) ||
		!grid_call_time(grid, fcinfo->args[1], &stop))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("start and stop must be finite"),
				errhint("Give the span of time that the windows should cover."));

	if (start < stop)
	{
		GridWindow first = grid_slice_of_row(grid, start)->first;

		grid_call_begin_set(fcinfo, first, grid_slice_of_row(grid, stop - 1)->last.end);
	}
}

/* tumble_series(start, stop, size, time_zone, origin) */
Datum
windowing_tumble_series(PG_FUNCTION_ARGS)
{
	if (!grid_call_in_set(fcinfo))
		tumble_series_begin(fcinfo);
	return grid_call_next_in_set(fcinfo);
}
