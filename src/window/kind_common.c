/*
 * kind_common.c
 *		What several kinds of window do alike.
 */
#include "postgres.h"

#include "window/kind.h"

/* The error for a window that depends on other rows, anywhere but in GROUP BY. */
void
window_report_misplaced(const WindowKind *kind)
{
	ereport(
		ERROR, errcode(ERRCODE_GROUPING_ERROR),
		errmsg("%s() is only allowed as an item of GROUP BY", kind->name),
		errdetail("A row's window depends on the other rows of its key."),
		errhint(
			"Put the call in GROUP BY by itself. The select list, HAVING and ORDER BY may repeat it."));
}

/* The slice that a row would have to itself. Raises a data error as "place" does. */
Slice
window_slice_of_row(WindowShape *def, const RowTime *row)
{
	Placement placement = {0};

	def->kind->place(def, row, &placement);
	return (Slice){.pos = placement.pos,
				   .first = row->time,
				   .last = row->time,
				   .rows = 1,
				   .note = placement.note};
}

/*
 * Callbacks for the kinds in which a row may change any later window of its key, and so must come
 * before the sealing point does.
 */

void
window_seal_points_onward(WindowShape *def, const Slice *slice, int64 *least, int64 *greatest)
{
	*least = time_add(slice->first, 1);
	*greatest = TIME_MAX;
}

Span
window_extent_onward(WindowShape *def, const Slice *slice)
{
	return (Span){span_of_instant(slice->first).since, TIME_MAX};
}

int64
window_reach_all(WindowShape *def, int64 point)
{
	return TIME_MIN;
}

bool
window_is_late_at_once(WindowShape *def, const RowTime *row, const Slice *before, int64 sealed)
{
	return row->time < sealed;
}
