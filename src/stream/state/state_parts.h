/*
 * state_parts.h
 *		The inside of a State, shared by state.c, which loads slices, state_write.c and state_chunks.c.
 */
#ifndef WINDOWING_STATE_PARTS_H
#define WINDOWING_STATE_PARTS_H

#include "stream/state/state.h"

/* Neighbouring slices that are not yet written, in case enough follow them to make a bundle. */
typedef struct PendingBundle
{
	int count;
	StringInfoData parts;
	StringInfoData slices; /* an array of what is to be done with each if they are too few */
} PendingBundle;

/* Neighbouring slices that are not yet written, and will share a row. */
typedef struct PendingSheaf
{
	int count;
	StringInfoData parts;
	StringInfoData cell; /* the one that is being added */
	CellOrigin origin;	 /* of the first */
	bool changed;
	int64 due;
} PendingSheaf;

/* See runs.c. */
typedef struct RunSearch
{
	bool is_on;		  /* for the current key */
	bool is_decided;  /* what is loaded before the next incoming cell */
	bool is_past_run; /* a slice of a second run has been loaded since the last incoming cell */
	bool is_in_run;
	Slice previous;		  /* in a chain: the last that was walked over */
	StringInfoData state; /* otherwise: the run's values */
	List *omissions;	  /* the Spans that the sweep has yet to pass */
	MemoryContext garbage;
} RunSearch;

struct State
{
	CellSource source;
	SweepOwner owner;
	Sweep *sweep;
	StepContext step;
	WindowShape *shape;
	Table table;
	Notes *notes;
	Carried *carried; /* only if the engine has lines */
	Cursor *slices;
	Cursor *chunks;
	MemoryContext garbage;
	MemoryContext chunk_memory;
	StringInfoData buffer;
	CellSource *store_cells;
	bool bundles; /* the stream can have them */
	bool sheaves; /* likewise */
	bool has_checkpoints;

	/* The current key. */
	Key key;
	Watermark *watermark;
	bool may_write;
	bool key_fits; /* in an index; if not, what is stored of it is deleted */
	KeyPlan plan;
	int64 writes_until; /* windows that are sealed after this point are not written now */
	int64 wanted_until; /* slices whose least seal point is not after this are wanted */
	Cell *incoming;		/* the store's next cell */
	bool incoming_done;
	int64 fixed;	 /* see SliceFeed */
	int64 number;	 /* of the next cell's first row, if rows are numbered; -1 before the first */
	bool must_seek;	 /* the cursor has yet to be started on the key */
	bool has_stored; /* the cursor is on a slice */
	int row_slices;	 /* in the cursor's row */
	int index;		 /* of that slice among them */
	Slice stored;	 /* and the slice itself */
	Hollows hollows; /* among the positions of its rows */
	int64 stretch_until; /* where the cursor stops at one, or TIME_MAX */
	int64 empty_since;	 /* no row lies between this position and the cursor's next row */
	int skipped;
	bool left_out;	 /* a stored slice has been skipped since the last cell */
	List *unbundled; /* the parts of a bundle that have yet to be swept, last first */
	RunSearch runs;
	PendingBundle pending_bundle;
	PendingSheaf pending_sheaf;
	int nbundles;		   /* that the sweep is done with, and that stay */
	SliceOutlook previous; /* of the last slice that was kept */
	Checkpoint numbered;   /* the end of the last slice that has its numbers */
	int64 next_checkpoint; /* the number from which another is wanted */
	List *checkpoints;	   /* new ones */
	SlicePos chunks_from;
	SlicePos chunks_until;
};

static inline SliceOutlook
state_outlook(const State *state, Slice *slice, const Marks *marks)
{
	SliceOutlook outlook = {TIME_MAX, TIME_MAX};

	state->shape->kind->outlook(state->shape, slice, marks, &outlook);
	return outlook;
}

/* The current memory context takes the garbage of these two. */
static inline void
state_read_hollows(State *state)
{
	state->hollows = (Hollows){0};
	state->empty_since = TIME_MIN;
	if (hollows_may_exist(state->step.progress))
		hollows_read(&state->hollows, state->notes,
					 (Note){.kind = NOTE_KEY_HOLLOWS, .key = state->key});
}

static inline void
state_write_hollows(State *state)
{
	if (state->hollows.has_changed)
		hollows_write(&state->hollows, state->notes,
					  (Note){.kind = NOTE_KEY_HOLLOWS, .key = state->key}, state->step.progress);
	state->hollows.has_changed = false;
}

/* Keeps a row's position, and all before it, out of the hollows that the cursor has yet to find. */
static inline void
state_note_row_at(State *state, SlicePos pos)
{
	state->empty_since = Max(state->empty_since, span_of_instant(pos.major).until);
}

/* Starts the cursor on the key's rows from a position on. */
static inline void
state_seek_rows(State *state, int64 from)
{
	Span stretch = hollows_next_stretch(&state->hollows, from);

	state->stretch_until = stretch.until;
	state_seek(state->slices, state->key, false, stretch.since,
			   stretch.until == TIME_MAX ? TIME_MAX : stretch.until - 1);
}

/* The same, where rows before the position are left out. */
static inline void
state_skip_to(State *state, int64 from)
{
	state->empty_since = Max(state->empty_since, from);
	state_seek_rows(state, from);
}

/* Moves the cursor to the first slice of its next row. */
static inline void
state_next_row(State *state)
{
	Cursor *cursor = state->slices;
	Span passed = {state->empty_since, TIME_MAX};

	cursor->hidden = 0;
	while (!(state->has_stored = cursor_next(cursor, ForwardScanDirection)) &&
		   state->stretch_until != TIME_MAX)
		state_seek_rows(state, state->stretch_until);
	if (state->has_stored)
	{
		state->row_slices = state_row_count(cursor->row);
		state->index = 0;
		state->stored = state_row_slice(cursor->row, 0);
		passed.until = state->stored.pos.major;
		state_note_row_at(state, state->stored.pos);
	}
	if (state->may_write && state->key_fits)
		hollows_offer(&state->hollows, passed, cursor->hidden);
}

/* runs.c */
extern void runs_enter_key(State *state);
extern void runs_begin_stretch(State *state);
extern void runs_note_loaded(State *state);
extern void runs_move_on(State *state);

/* state_chunks.c */
extern void state_find_chunks(void *context, SlicePos from, SlicePos until);
extern bool state_read_chunk_within(State *state, int64 *budget, ByteReader *chunk);
extern bool state_read_chunk(void *context, ByteReader *chunk);
extern ByteReader state_read_parts(void *context, const Cell *bundle);
extern void state_delete_chunks_at(State *state, SlicePos from, SlicePos until);
extern void state_delete_chunks(State *state, const Cell *cell);

/* state_write.c */
extern void state_retire(void *context, Sweep *sweep, Cell *cell);
extern void state_delete_slice(void *context, const CellOrigin *origin);
extern void state_end_key(State *state);

#endif /* WINDOWING_STATE_PARTS_H */
