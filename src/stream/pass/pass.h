/*
 * pass.h
 *		One pass of a stream, and the parts that it is made of.
 *
 * A pass is a few steps, each with a snapshot of its own. A step puts rows, and markers for the
 * stored slices that are due, into the engine's store; moves the watermarks; and sweeps the store
 * together with the stored slices. The live view is a step that writes nothing.
 */
#ifndef WINDOWING_PASS_H
#define WINDOWING_PASS_H

#include "engine/store.h"
#include "stream/definition/time_units.h"

typedef struct Watermarks Watermarks;
typedef struct Watermark Watermark;
typedef struct State State;
typedef struct Late Late;
typedef struct Rebuild Rebuild;

/* From "since", and before "until". TIME_MIN and TIME_MAX stand for no bound. */
typedef struct Span
{
	int64 since;
	int64 until;
} Span;

#define EMPTY_SPAN ((Span){TIME_MAX, TIME_MIN})

static inline void
span_include(Span *span, int64 time)
{
	span->since = Min(span->since, time);
	span->until = Max(span->until, time_add(time, 1));
}

/* How a new query differs from the old one. */
typedef struct QueryChange
{
	bool same_rows;	   /* FROM and WHERE are as they were */
	bool may_add_rows; /* they are not, and may have left rows out */
	TupleDesc old_captured;
} QueryChange;

typedef struct PassCounts
{
	int64 rows_read;
	int64 rows_late;
	int64 rows_failed;
	int64 windows_emitted;
} PassCounts;

/*
 * A step that reads the source again, to check or mend what passes have made of it. No row is late
 * for it, it visits sealed windows too, and it hands nothing to cascades.
 */
typedef struct Rereading Rereading;
struct Rereading
{
	int64 since; /* only the rows from here, and before "until", may move a watermark */
	int64 until;
	int64 oldest; /* the least time that it has read */

	/* If set, this takes the rows instead of the store. */
	void (*divert)(Rereading *rereading, const RowTime *row, Key key, Key captured);
};

typedef struct Pass
{
	Stream *stream;
	Progress *progress; /* the stream's */
	Definition *definition;
	Engine *engine;
	List *watermark_inputs; /* for each of watermark_by: n >= 0, an input column; else as stored */
	bool is_cascade;		/* its source is a stream's result, and that gives its watermark */
	bool from_source;		/* the state is not to be used: the source's rows take its place */
	bool rebuilding;		/* and those rows have been read before */
	bool unbundles;			/* each slice is to have a row of its own, so that it can be replaced */
	bool amends;			/* it is a repair, which the cascades follow */
	Rereading *rereading;	/* NULL in an ordinary step */
	PassCounts counts;
	bool active;	  /* it has done something that its progress must record */
	bool evaluating;  /* an error now may be a window's own */
	bool missed_rows; /* its error is that some result rows were not as it had found them */
	const QueryChange *change; /* if it is the first under a new query */
	Span owed; /* the times of the late rows that are owed to a repair: see repair.c */

	/* The current step's. */
	bool preview; /* it leaves the state, the watermarks and the late rows as they are */
	Snapshot snapshot;
	TimeUnits units;
	Stream *upstream; /* if its source is a stream's result */
	Watermarks *watermarks;
	State *state;
	Store *store;
	Late *late;		  /* NULL if late rows are not to be listed */
	Rebuild *rebuild; /* only while sessions or state windows are rebuilt */
} Pass;

/* A window that was not sealed before the step. */
typedef struct Visit
{
	Sweep *sweep;
	SweptWindow swept;
	Key key;
	bool key_fits; /* in an index */
	Watermark *watermark;
} Visit;

typedef void (*Visitor)(Pass *pass, const Visit *visit, void *context);

/* What a caller wants of a pass, beside reading the rows that wait. */
typedef struct PassRequest
{
	int64 up_to; /* TIME_MIN for nothing; TIME_MAX for as far as seals every window */

	/*
	 * Optional: changes the state and the results before the watermarks move. The stream has read
	 * exactly the source rows that "drained" sees. It is called again if the pass is run again.
	 */
	void (*amend)(Pass *pass, Snapshot drained, void *context);
	void *context;

	const QueryChange *change; /* optional */
} PassRequest;

typedef struct PassOutcome
{
	PassCounts counts;
	Span owed;
	bool more;				/* another pass would move a watermark at once */
	bool watch_clock;		/* one may move without any new row */
	TimestampTz expires_at; /* when a change or a late row is next to be deleted */
} PassOutcome;

/* pass.c */
extern PassOutcome pass_run(Stream *stream, PassRequest request);
extern void pass_refuse_reentry(const Stream *stream);

/* step.c */
extern Pass *pass_create(Stream *stream, bool careful);
extern char *pass_layout(const Pass *pass);
extern void step_begin(Pass *pass, bool preview, Snapshot snapshot);
extern void step_sweep(Pass *pass, Visitor visitor, void *context);
extern void step_end(Pass *pass);

#endif /* WINDOWING_PASS_H */
