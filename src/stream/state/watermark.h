/*
 * watermark.h
 *		How a stream's watermarks move.
 */
#ifndef WINDOWING_WATERMARK_H
#define WINDOWING_WATERMARK_H

#include "stream/state/watermark_set.h"
#include "support/pace.h"

/* All those that a step has looked at. */
typedef struct Watermarks Watermarks;

/* How far they may move in a step (rule 17). */
typedef struct Leeway
{
	int64 ceiling;
	int64 slices;	/* how many more stored ones may become due, or PACE_UNLIMITED */
	bool was_short; /* so some watermark has further to go */
	int64
		waiting_since; /* the least time of a row that waits for partners: none is held beyond it */
	bool has_unread;   /* some rows are, so the sources' own watermarks stay where they are */
} Leeway;

extern bool watermarks_are_by_key(const Stream *stream);
extern Key watermarks_value_of_key(const Stream *stream, const Definition *definition, Key key,
								   Key buffer);
extern bool watermarks_wait_is_over(const Stream *stream);
extern Watermarks *watermarks_open(const StepContext *context);
extern void watermarks_observe(Watermarks *all, int64 time, const Key *value, bool is_new_row);
extern void watermarks_observe_source(Watermarks *all, int source, int64 time, bool is_new_row);
extern Watermark *watermarks_of_source(Watermarks *all, int source);
extern TimestampTz watermarks_run_on_to(const TimeUnits *units, const Clock *clock, int64 due);
extern bool watermarks_source_is_idle(const Watermarks *all, int source);
extern bool watermarks_has_paused(const Options *options, const Clock *clock, TimestampTz now);
extern int64 watermarks_wanted_by_source(const TimeUnits *units, const Clock *clock);
extern int64 watermarks_earliest(const Watermarks *all, const Clock *clock);
extern Watermark *watermarks_own(Watermarks *all);
extern int64 watermarks_time_reached(Watermarks *all);
extern Watermark *watermarks_of_key(Watermarks *all, Key key);
extern List *watermarks_governing(Watermarks *all, bool every_one);
extern void watermarks_visit_due(Watermarks *all, SliceVisitor visitor, void *context);
extern bool watermarks_would_close(Watermarks *all, const Watermark *watermark, int64 to);
extern bool watermarks_approach(Watermarks *all, Watermark *watermark, int64 to, Leeway *leeway);
extern bool watermarks_propose(Watermarks *all, bool wait_is_over, Leeway *leeway);
extern void watermarks_release(Watermarks *all, Leeway *leeway);
extern void watermarks_load_revisited(Watermarks *all);
extern void watermarks_raise(Watermarks *all, Watermark *watermark, int64 to);
extern void watermarks_settle(Watermarks *all);
extern void watermarks_rewind(Watermarks *all, int64 since);
extern void watermarks_regain(Watermarks *all, const int64 *of_upstream, int64 ceiling);
extern bool watermarks_close(Watermarks *all, Snapshot snapshot);

#endif /* WINDOWING_WATERMARK_H */
