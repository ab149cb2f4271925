/*
 * grid_call.h
 *		What the SQL functions on grids share: cached arguments, and returning windows.
 */
#ifndef WINDOWING_GRID_CALL_H
#define WINDOWING_GRID_CALL_H

#include "fmgr.h"

#include "window/grid.h"

extern Grid *grid_call_grid(FunctionCallInfo fcinfo, const WindowKind *kind, int time_at);
extern Datum grid_call_range(const Grid *grid, GridWindow window);

extern bool grid_call_in_set(FunctionCallInfo fcinfo);
extern void grid_call_begin_set(FunctionCallInfo fcinfo, GridWindow first, int64 last_end);
extern Datum grid_call_next_in_set(FunctionCallInfo fcinfo);
extern Datum grid_call_windows_of_row(FunctionCallInfo fcinfo, const WindowKind *kind);

/* Reads a time argument. Returns false if it is NULL or infinite, and so has the NULL window. */
static inline bool
grid_call_time(const Grid *grid, NullableDatum argument, int64 *time)
{
	return !argument.isnull && time_from_datum(grid->def.time_type, argument.value, time);
}

#endif /* WINDOWING_GRID_CALL_H */
