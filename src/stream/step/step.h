/*
 * step.h
 *		One step: rows go into the engine's store, and are swept together with the stored slices.
 */
#ifndef WINDOWING_STEP_H
#define WINDOWING_STEP_H

#include "stream/state/state.h"
#include "stream/state/watermark.h"
#include "stream/step/execution.h"

typedef struct Late Late;

/* What kind of step it is. It is given this when it begins, and nothing changes it. */
typedef struct StepPolicy
{
	bool read_only;		/* it leaves the state, the watermarks and the late rows as they are */
	bool reads_source;	/* it reads rows of the source itself, and not only of the inbox */
	bool ignores_state; /* those rows take the place of all stored slices */
	bool rereads;		/* it computes windows again, so its sweep visits the sealed ones too */
	bool restores;		/* among them any that a user has deleted from the result */
} StepPolicy;

/* What a step has for each of the stream's sources. input.h reads them. */
typedef struct Input
{
	Definition *definition;
	Progress *progress; /* see stream_source_progress */
	Stream *upstream;	/* if the source is a stream's result */
	Late *late;			/* NULL if the step is read-only */
	int64 rows_updated; /* as counted in this step */
} Input;

typedef struct Step
{
	Execution *execution;
	StepPolicy policy;

	/* The execution's. */
	Stream *stream;
	Progress *progress;
	WindowShape *shape;
	Engine *engine;

	/* It is turned to one of its inputs, as its stream is: to the first, except in the loops below. */
	Input *inputs;
	Input *input;
	Definition *definition;
	Late *late;

	Snapshot snapshot;
	TimeUnits units;
	bool had_hollows; /* when it began: see state/hollows.c */
	Watermarks *watermarks;
	State *state;
	Store *store;
	DoubtWatcher *watcher; /* NULL unless rows have been subtracted from the store */
} Step;

/* A window that a sweep has come to. */
typedef struct Visit
{
	Sweep *sweep;
	SweptWindow swept;
	Key key;
	bool key_fits;	   /* in an index */
	bool is_uncertain; /* a purge may have taken a value that is carried into it */
	Watermark *watermark;
} Visit;

/* Which of the windows without a slice a sweep comes to. */
typedef enum EmptyWindows
{
	EMPTY_WINDOWS_EMITTED,
	EMPTY_WINDOWS_BEGUN,
	EMPTY_WINDOWS_ALL
} EmptyWindows;

typedef struct SweepVisitor
{
	/* The current memory context takes the garbage. */
	void (*window)(Step *step, const Visit *visit, void *context);

	/* Optional: called before each key's windows. */
	KeyPlan (*key)(Step *step, Key key, void *context);
	void *context;

	/* Optional: called after them, if the key has to go on carrying a value that the source has lost. */
	void (*keeps_value)(Key key, void *context);
	EmptyWindows empty_windows;
} SweepVisitor;

/* These turn a step to each input, or to those that are not joined tables, and back. Do not jump out. */
#define foreach_input(step) step_loop((step), (step)->stream->nsources)
#define foreach_branch(step) step_loop((step), sources_count_branches((step)->definition))
#define step_loop(step, count)                                                                     \
	for (int turn_ = 0, turns_ = (count); turn_ < turns_; step_turn((step), ++turn_ % turns_))

extern void step_turn(Step *step, int source);
extern Step *step_begin(Execution *execution, StepPolicy policy, Snapshot snapshot);
extern StepContext step_context(const Step *step);
extern bool step_found_sealed(const Step *step, Key key, const TimeRange *range);
extern void step_add_marker(const Slice *slice, Key key, void *step);
extern void step_renew_state(Step *step, Snapshot snapshot);
extern Node *step_fix_processing_time(const Step *step, Node *node);
extern void step_sweep(Step *step, SweepVisitor visitor);
extern void step_preview(Step *step, SweepVisitor visitor);
extern void step_end(Step *step);

#endif /* WINDOWING_STEP_H */
