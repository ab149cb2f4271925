/*
 * trace.h
 *		The part of each line that lies in one slice.
 */
#ifndef WINDOWING_TRACE_H
#define WINDOWING_TRACE_H

#include "line/stretch.h"

/* Samples in any order. It owns their values. */
typedef struct Samples
{
	int count;
	int capacity;
	Sample *items;
} Samples;

typedef struct Trace
{
	Stretch folded;
	Samples samples;
	int left; /* how many samples the last folding has left */
} Trace;

/* An array of Samples or of Traces has one for each line of the set. */

extern bool samples_add_row(const LineSet *set, Samples *samples, bool is_timeless, int64 time,
							int64 arrival, const Datum *values, const bool *isnull,
							MemoryContext memory);
extern void samples_sort(const Line *line, Samples *samples);

/* These allocate in the current memory context. */
extern Trace *traces_create(const LineSet *set, const Samples *samples);
extern void traces_merge(const LineSet *set, Trace *traces, Trace *more);
extern void traces_fold_if_grown(const LineSet *set, Trace *traces, int64 before);
extern int64 traces_fold(const LineSet *set, Trace *traces, int64 before, int spared);
extern void traces_pack(const LineSet *set, const Trace *traces, StringInfo out);
extern Trace *traces_unpack(const LineSet *set, ByteReader *in);
extern void traces_free(const LineSet *set, Trace *traces);

/* These need the samples in order, as folding leaves them. A point's value stays the trace's. */
extern LinePoint trace_last(const Trace *trace);
extern void trace_add_to(const Line *line, const Trace *trace, Stretch *stretch);

#endif /* WINDOWING_TRACE_H */
