/*
 * resume.h
 *		Lets a recording go on from its stored spans, where other streams read whole windows again.
 */
#ifndef WINDOWING_RESUME_H
#define WINDOWING_RESUME_H

#include "stream/recompute/recompute.h"
#include "stream/step/admit.h"

typedef struct Resume Resume;

/* resume.c */
extern Resume *resume_open(Step *step, Scope *scope, const RecomputePolicy *policy);
extern bool resume_find_span(Resume *resume, Key key, int64 time, TimeRange *range);
extern bool resume_find_last_of_slices(Resume *resume, Key key, int64 time, TimeRange *range);
extern int64 resume_last_heard(Resume *resume, Key key);
extern void resume_widen_for_silence(Resume *resume, Key key, Region *region);
extern void resume_add_seeds(Resume *resume);
extern bool resume_is_news(Scope *scope, const InputRow *row);
extern bool resume_keep_orphan(Resume *resume, const InputRow *row);
extern void resume_make_room(Resume *resume);
extern uint8 resume_fate(Resume *resume, const InputRow *row);
extern void resume_close(Resume *resume);

/* resume_search.c */
extern void resume_search(Execution *execution, Scope *scope, const RecomputePolicy *policy,
						  Snapshot source);

#endif /* WINDOWING_RESUME_H */
