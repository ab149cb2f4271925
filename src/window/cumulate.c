/*
 * cumulate.c
 *		Cumulating windows: from the start of a tumbling window to each step boundary in it.
 *
 * The step divides the size, so every start is a step boundary too, and a slice is a step.
 */
#include "postgres.h"

#include "window/grid_call.h"

PG_FUNCTION_INFO_V1(windowing_cumulate);

static bool
cumulate_divides(Length step, Length size)
{
	if (step.in_months == size.in_months)
		return size.count % step.count == 0;
	return size.in_months && USECS_PER_DAY % step.count == 0;
}

/* How many steps the size has, if all its years and months are long ones. */
static int64
cumulate_most_steps(Length step, Length size)
{
	int64 days;
	int64 steps;

	if (step.in_months == size.in_months)
		return size.count / step.count;

	days = size.count / MONTHS_PER_YEAR * 366 + size.count % MONTHS_PER_YEAR * 31;
	return pg_mul_s64_overflow(days, USECS_PER_DAY / step.count, &steps) ? PG_INT64_MAX : steps;
}

static WindowShape *
cumulate_define(Oid time_type, const NullableDatum *args, int nargs)
{
	TimeType type = time_type_of(time_type);
	Length step = grid_length_argument(type, args[1], "step");
	Length size = grid_length_argument(type, args[2], "size");

	if (!cumulate_divides(step, size))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("step must divide size"),
				size.in_months && !step.in_months
					? errhint("With a size in months, use a step in months, or one that divides a "
							  "day.")
					: errhint("Use a size that is a multiple of the step. The order of the "
							  "arguments is cumulate(time, step, size)."));
	grid_check_windows_per_row(cumulate_most_steps(step, size), "step");

	return &grid_create(&cumulate_kind, type, step, size, true, args + 3, nargs - 3)->def;
}

const WindowKind cumulate_kind = {
	.name = "cumulate",
	.symbol = "windowing_cumulate",
	.query_mode = QUERY_SET,
	.shared_ends = true,
	.define = cumulate_define,
	.is_settled = grid_is_settled,
	GRID_CALLBACKS,
};

/* cumulate(ts, step, size, time_zone, origin) */
Datum
windowing_cumulate(PG_FUNCTION_ARGS)
{
	return grid_call_windows_of_row(fcinfo, &cumulate_kind);
}
