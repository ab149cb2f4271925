/*
 * state.h
 *		The stored slices, as one side of a sweep.
 */
#ifndef WINDOWING_STATE_H
#define WINDOWING_STATE_H

#include "stream/state/carried.h"
#include "stream/state/checkpoint.h"
#include "stream/state/watermark_set.h"

typedef struct State State;

/* What a sweep does with a key's stored slices. */
typedef enum StoredUse
{
	STORED_AS_NEEDED, /* loads those that share a window with a slice or a marker in the store */
	STORED_ALL,		  /* loads them all */
	STORED_IGNORED, /* loads none, but stores the new ones: there are none, or they are unreadable */
	STORED_UNTOUCHED /* neither loads nor stores any */
} StoredUse;

/* How one key is swept. */
typedef struct KeyPlan
{
	StoredUse use;
	Checkpoint start; /* if its rows are numbered, and those in the store follow others */
	CarriedUse carried;
	bool omits_runs; /* that have not changed: see state_has_all_of */
} KeyPlan;

extern State *state_open(const StepContext *context);
extern bool state_find_before(State *state, Key key, int64 time, Slice *slice);
extern Sweep *state_sweep(State *state, Store *store);
extern void state_enter_key(State *state, KeyPlan plan, Watermark *watermark, int64 until,
							int64 fixed, bool key_fits);
extern bool state_carry_into(State *state, Sweep *sweep, const Window *window);
extern bool state_leave_key(State *state);
extern void state_close(State *state);

/* runs.c */
extern bool state_has_all_of(State *state, const SweptWindow *swept);

/* state_write.c */
typedef bool (*SliceChoice)(const Slice *slice, const void *context);

extern Span state_slice_extent(WindowShape *shape, const Slice *slice);
extern void state_discard(State *state, Key key, Watermark *watermark, Span span,
						  SliceChoice is_chosen, const void *context);

#endif /* WINDOWING_STATE_H */
