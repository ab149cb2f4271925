/*
 * custom.c
 *		Custom windows: each row names its own.
 *
 * A slice is a whole window. Windows may overlap or nest, but they share no rows, so they are
 * ordered by when they close. The slice's note says which bounds the user's range includes.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/lsyscache.h"

#include "window/kind.h"

static WindowShape *
custom_define(Oid time_type, const NullableDatum *args, int nargs)
{
	WindowShape *def = palloc0(sizeof(WindowShape));

	def->kind = &custom_kind;
	def->time_type = time_type_of(time_type);
	def->range_type = time_of_bounds(def->time_type);
	return def;
}

static void
custom_place(WindowShape *def, const RowTime *row, Placement *placement)
{
	TimeRange range = {0};
	bool has_bounds = !row->isnull[0] && time_range_read(row->arguments[0], &range);
	int64 first = range.flags & RANGE_LB_INC ? range.start : time_add(range.start, 1);
	int64 beyond = range.flags & RANGE_UB_INC ? time_add(range.end, 1) : range.end;

	/* "beyond" saturates, so it cannot tell whether the range takes in the greatest integer. */
	bool past_end = range.flags & (RANGE_UB_INC | RANGE_UB_INF) ? row->time > range.end
																: row->time >= range.end;

	if (!has_bounds || row->time < first || past_end)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("the range given to custom_window() does not contain the row's time"),
			errhint("Compute the range from the time, or join it on the condition during @> ts."));

	placement->pos = (SlicePos){beyond, first};
	placement->from = 1;
	placement->until = 0;
	placement->note = range.flags;
}

static TimeRange
range_of(const Slice *slice)
{
	TimeRange range = {slice->pos.minor, slice->pos.major, (uint8) slice->note};

	if (!(range.flags & RANGE_LB_INC))
		range.start = time_add(range.start, -1);
	if (range.flags & RANGE_UB_INC)
		range.end = time_add(range.end, -1);
	return range;
}

static bool
custom_next(WindowShape *def, SliceFeed *feed, Window *window)
{
	Slice *slice;

	slice_feed_clear(feed);
	slice = feed->peek(feed);
	if (slice == NULL || slice->pos.major > feed->until)
		return false;

	window->range = range_of(slice);
	window->emit_at = window->seal_at = slice->pos.major;
	window->decided_by = slice->first;
	feed->push(feed);
	return true;
}

static void
custom_seal_points(WindowShape *def, const Slice *slice, int64 *least, int64 *greatest)
{
	*least = *greatest = slice->pos.major;
}

static int64
custom_reach(WindowShape *def, int64 point)
{
	return point;
}

static void
custom_outlook(WindowShape *def, Slice *slice, const Marks *marks, SliceOutlook *outlook)
{
	if (marks->sealed >= slice->pos.major)
		slice->fate = SLICE_DROP;
	outlook->next_seal = slice->pos.major;
	if (marks->watermark < slice->pos.major)
		outlook->next_emit = slice->pos.major;
}

/* A window without a row yet could start anywhere. Waiting for that would be waiting for ever. */
static int64
custom_open_start(WindowShape *def, const Slice *slice, int64 sealed)
{
	return slice != NULL ? range_of(slice).start : sealed;
}

static Span
custom_extent(WindowShape *def, const Slice *slice)
{
	return (Span){slice->pos.minor, slice->pos.major};
}

const WindowKind custom_kind = {
	.name = "custom_window",
	.symbol = "windowing_custom_window",
	.query_mode = QUERY_STOCK_ONLY,
	.row_arguments = ROW_ARGUMENTS_RANGE,
	.rows_are_independent = true,
	.follows_rows = true,
	.start_in_minor = true,
	.waits_for = "Its open windows have no end, and so never close; the live view shows them.",
	.starts_unforeseen = "a custom window that spans two of them can still come late, unless "
						 "allowed_lateness covers its length",
	.define = custom_define,
	.place = custom_place,
	.next = custom_next,
	.seal_points = custom_seal_points,
	.reach = custom_reach,
	.outlook = custom_outlook,
	.open_start = custom_open_start,
	.extent = custom_extent,
};

PG_FUNCTION_INFO_V1(windowing_custom_window);

/* As a plain function, it only checks the range and returns it. */
Datum
windowing_custom_window(PG_FUNCTION_ARGS)
{
	WindowShape *def = fcinfo->flinfo->fn_extra;
	RowTime row = {.arguments = &fcinfo->args[1].value, .isnull = &fcinfo->args[1].isnull};
	Placement placement;

	if (def == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
		Oid *types;
		int nargs;

		get_func_signature(fcinfo->flinfo->fn_oid, &types, &nargs);
		fcinfo->flinfo->fn_extra = def = custom_define(types[0], fcinfo->args, nargs);
		MemoryContextSwitchTo(caller);
	}

	if (PG_ARGISNULL(0) || !time_from_datum(def->time_type, PG_GETARG_DATUM(0), &row.time))
		PG_RETURN_NULL();
	custom_place(def, &row, &placement);
	PG_RETURN_DATUM(row.arguments[0]);
}
