/*
 * rebuild.h
 *		Keeps a step that rebuilds sessions or state windows off the sealed ones.
 */
#ifndef WINDOWING_REBUILD_H
#define WINDOWING_REBUILD_H

#include "stream/pass.h"

typedef enum RebuildVerdict
{
	REBUILD_REFUSES,
	REBUILD_MAY_COUNT, /* in some of its windows, or if other rows join it to an open one */
	REBUILD_COUNTS
} RebuildVerdict;

/* rebuild.c */
extern Rebuild *rebuild_open(Pass *pass);
extern RebuildVerdict rebuild_judge_row(Rebuild *rebuild, Key key, int64 time, int64 sealed);
extern bool rebuild_owes_window(Rebuild *rebuild, Key key, const Window *window);
extern void rebuild_close(Rebuild *rebuild);

/* rebuild_late.c */
extern RowSink *rebuild_late_open(const Pass *pass);
extern void rebuild_late_finish(Pass *pass, RowSink *counted, RowSink *failures);

#endif /* WINDOWING_REBUILD_H */
