/*
 * hop.c
 *		Hopping windows: of one size, with one starting every slide.
 *
 * Slices lie between neighbouring starts and ends, so there are at most two a slide. Where slides
 * differ in length, with a zone or with months, a window is a fixed number of them.
 */
#include "postgres.h"

#include "window/grid_call.h"

PG_FUNCTION_INFO_V1(windowing_hop);

/* Is a longer than b? Between units, only if it is so whichever months are meant. */
static bool
hop_is_longer(Length a, Length b)
{
	if (a.in_months == b.in_months)
		return a.count > b.count;
	if (a.in_months)
		return a.count * 28 > b.count / USECS_PER_DAY;
	return (a.count - 1) / USECS_PER_DAY >= b.count * 31;
}

static WindowShape *
hop_define(Oid time_type, const NullableDatum *args, int nargs)
{
	TimeType type = time_type_of(time_type);
	Length slide = grid_length_argument(type, args[1], "slide");
	Length size = grid_length_argument(type, args[2], "size");
	Grid *grid;

	if (hop_is_longer(slide, size))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("slide must not be longer than size"),
				errhint("The order of the arguments is hop(time, slide, size)."));
	if (slide.in_months != size.in_months)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("slide and size must both be in months, or neither"),
				errdetail("With months, a window is a whole number of slides."),
				errhint("Give both in months, or both in days, such as '1 day' and '30 days'."));
	grid_check_windows_per_row((size.count - 1) / slide.count + 1, "slide");

	grid = grid_create(&hop_kind, type, slide, size, false, args + 3, nargs - 3);
	if (!grid->uniform && size.count % slide.count != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("size must be a multiple of slide"),
				errdetail("With a time zone or with months, a window is a whole number of slides."),
				errhint("Use a slide that divides the size."));
	return &grid->def;
}

const WindowKind hop_kind = {
	.name = "hop",
	.symbol = "windowing_hop",
	.query_mode = QUERY_SET,
	.shared_ends = true,
	.define = hop_define,
	.is_settled = grid_is_settled,
	GRID_CALLBACKS,
};

/* hop(ts, slide, size, time_zone, origin) */
Datum
windowing_hop(PG_FUNCTION_ARGS)
{
	return grid_call_windows_of_row(fcinfo, &hop_kind);
}
