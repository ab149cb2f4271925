/*
 * carried.h
 *		What a stream keeps of each key's lines from before its stored slices.
 */
#ifndef WINDOWING_CARRIED_H
#define WINDOWING_CARRIED_H

#include "line/queue.h"
#include "stream/state/note.h"
#include "stream/state/watermark_set.h"

typedef struct Carried Carried;

/* How a sweep treats what is kept of a key. All zeroes for that of a pass. */
typedef struct CarriedUse
{
	Span
		reread; /* the sweep has the source's rows at these times, and the last values before them */
	bool is_forced;		/* a value that was purged from those times is given up */
	bool is_first;		/* the stream has adopted its result, and has only the source to go by */
	bool doubts_purged; /* there are purges that no pass has read */
	bool is_ignored;	/* the step has no use for the state, or cannot read it */
} CarriedUse;

/* Says where a line was in an older set, or -1, and gives a value from there its new type. */
typedef struct LineConversion LineConversion;
struct LineConversion
{
	const LineSet *old;
	int *origins;
	Datum (*convert)(const LineConversion *conversion, int line, Datum value);
};

extern int64 carried_since(const Stream *stream);
extern Carried *carried_open(const StepContext *context);
extern void carried_close(Carried *carried);

/* In a sweep, in this order. */
extern void carried_enter_key(Carried *carried, Key key, const Marks *marks, CarriedUse use);
extern bool carried_offer(Carried *carried, LineQueue *queue, const Window *window);
extern void carried_absorb(Carried *carried, const Cell *cell);
extern bool carried_leave_key(Carried *carried, bool may_write);

/* Outside one. */
extern Bitmapset *carried_blank_lines(Carried *carried, Key key);
extern void carried_note_purged(Carried *carried, Key key, const LinePoint *points,
								const Progress *before);
extern void carried_expire(const StepContext *context, const Watermark *own);
extern void carried_discard(const Stream *stream);
extern void carried_convert(const StepContext *context, const LineConversion *conversion);

#endif /* WINDOWING_CARRIED_H */
