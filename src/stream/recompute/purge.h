/*
 * purge.h
 *		How far back a source still goes.
 */
#ifndef WINDOWING_PURGE_H
#define WINDOWING_PURGE_H

#include "stream/step/step.h"

/* Which windows seem to have lost rows. */
typedef struct Purge
{
	int64 starts_before; /* those that start before this */
	int64 lies_before;	 /* and those that lie wholly before this, where only late rows are left */
} Purge;

#define NO_PURGE ((Purge){TIME_MIN, TIME_MIN})

extern bool purge_has_row_before(Step *step, int64 until);
extern int64 purge_oldest_upstream(Step *step);
extern int64 purge_oldest_late(Step *step);
extern int64 purge_oldest_unlisted(Step *step);
extern Purge purge_find(Step *step, int64 oldest, int64 oldest_ever, int64 read_since);
extern bool purge_affects(Purge purge, const WindowShape *shape, const TimeRange *window);

#endif /* WINDOWING_PURGE_H */
