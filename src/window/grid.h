/*
 * grid.h
 *		Windows whose bounds are known without looking at any row: tumble, hop and cumulate.
 *
 * A grid has one calendar of starts and one of ends. Every end belongs to exactly one window, so
 * windows are ordered by end, and in that order their starts never fall. Together they cover all of
 * time. So the first window that ends after a point is also the first that contains it.
 */
#ifndef WINDOWING_GRID_H
#define WINDOWING_GRID_H

#include "window/calendar.h"
#include "window/kind.h"

/* The bounds of a window, [start, end). */
typedef struct GridWindow
{
	int64 start;
	int64 end;
} GridWindow;

/* A slice of a grid, with the first and the last of the windows that contain it. */
typedef struct GridSlice
{
	int64 from;
	int64 until; /* inclusive */
	GridWindow first;
	GridWindow last;
	bool fits; /* if not, the bounds that the type cannot hold are TIME_MIN or TIME_MAX */
} GridSlice;

/* Owns no memory, so it may be copied. */
typedef struct Grid
{
	WindowShape def;
	GridSlice recent[2]; /* rows a little out of order alternate between two slices */
	int victim;
	bool cumulative; /* windows share their start, rather than their size */
	bool uniform;	 /* there are no months and no zone: plain arithmetic will do */
	Length size;
	Calendar starts;
	Calendar ends;
	Zone zone;
} Grid;

extern Length grid_length_argument(TimeType type, NullableDatum argument, const char *name);
extern void grid_check_windows_per_row(int64 count, const char *name);
extern Grid *grid_create(const WindowKind *kind, TimeType type, Length stride, Length size,
						 bool cumulative, const NullableDatum *options, int noptions);
extern const GridSlice *grid_compute_slice(Grid *grid, int64 point);
extern void grid_advance(Grid *grid, GridWindow *window);

/* The slice that holds any point at all. The result lasts until the next call. */
static inline const GridSlice *
grid_slice_at(Grid *grid, int64 point)
{
	for (size_t i = 0; i < lengthof(grid->recent); i++)
	{
		if (grid->recent[i].from <= point && point <= grid->recent[i].until)
			return &grid->recent[i];
	}
	return grid_compute_slice(grid, point);
}

/* The same for a row's time: an error if any of its windows cannot be represented. */
static inline const GridSlice *
grid_slice_of_row(Grid *grid, int64 time)
{
	const GridSlice *slice = grid_slice_at(grid, time);

	if (unlikely(!slice->fits))
		time_report_overflow(grid->def.time_type);
	return slice;
}

/* The callbacks that the three kinds share, in grid_kind.c. */
extern void grid_place(WindowShape *def, const RowTime *row, Placement *placement);
extern bool grid_next(WindowShape *def, SliceFeed *feed, Window *window);
extern void grid_seal_points(WindowShape *def, const Slice *slice, int64 *least, int64 *greatest);
extern int64 grid_reach(WindowShape *def, int64 point);
extern void grid_outlook(WindowShape *def, Slice *slice, const Marks *marks, SliceOutlook *outlook);
extern int64 grid_open_start(WindowShape *def, const Slice *slice, int64 sealed);
extern Span grid_extent(WindowShape *def, const Slice *slice);
extern Span grid_rows_needed(WindowShape *def, Span windows);
extern double grid_slice_width(WindowShape *def);
extern bool grid_is_settled(WindowShape *def, const Slice *slice, int64 sealed);

#define GRID_CALLBACKS                                                                             \
	.rows_are_independent = true, .on_grid = true, .place = grid_place, .next = grid_next,         \
	.seal_points = grid_seal_points, .reach = grid_reach, .outlook = grid_outlook,                 \
	.open_start = grid_open_start, .extent = grid_extent, .rows_needed = grid_rows_needed,         \
	.slice_width = grid_slice_width

#endif /* WINDOWING_GRID_H */
