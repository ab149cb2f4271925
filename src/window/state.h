/*
 * state.h
 *		The callbacks of state windows that heartbeat.c shares.
 */
#ifndef WINDOWING_WINDOW_STATE_H
#define WINDOWING_WINDOW_STATE_H

#include "window/kind.h"

extern void state_window_place(WindowShape *def, const RowTime *row, Placement *placement);
extern int64 state_window_open_start(WindowShape *def, const Slice *slice, int64 sealed);
extern Span state_window_affected(WindowShape *def, Span rows);
extern Span state_window_rows_needed(WindowShape *def, Span windows);
extern bool state_window_joins_previous(WindowShape *def, int64 number);

#endif /* WINDOWING_WINDOW_STATE_H */
