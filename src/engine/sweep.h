/*
 * sweep.h
 *		The engine's second step: each key's slices into windows.
 */
#ifndef WINDOWING_SWEEP_H
#define WINDOWING_SWEEP_H

#include "engine/engine.h"
#include "line/queue.h"

typedef struct Sweep Sweep;

/* How a stream takes part in a sweep. A query has no use for any of this. */
typedef struct SweepOwner
{
	void *context;
	/* The sweep is done with a cell. Cells come here in order. */
	void (*retire)(void *context, Sweep *sweep, Cell *cell);
	/* A stored cell has been merged into another that is stored too. */
	void (*merged_away)(void *context, const CellOrigin *origin);
	/* Starts on the key's stored chunks between two positions, and reads them. */
	void (*find_chunks)(void *context, SlicePos from, SlicePos until);
	ChunkReader read_chunk;
	/* A bundle's parts, which last until the next call. */
	ByteReader (*read_parts)(void *context, const Cell *bundle);
} SweepOwner;

/* Is shown each fresh slice whose counts and sums would be in doubt if rows were subtracted from it. */
typedef struct DoubtWatcher DoubtWatcher;
struct DoubtWatcher
{
	void (*see)(DoubtWatcher *watcher, Key key, const Slice *slice);
};

typedef struct SweptWindow
{
	Window window;
	bool timeless; /* the NULL window */
	bool changed;  /* by the rows of this pass */
	bool emptied;  /* all its slices are, so it is no window any more */
	int64 first;   /* the time of its first row, or its start if it has none */
} SweptWindow;

extern Sweep *sweep_create(Engine *engine, CellSource *source, const SweepOwner *owner);
extern void sweep_watch(Sweep *sweep, DoubtWatcher *watcher);
extern bool sweep_next_key(Sweep *sweep, Key *key);
extern void sweep_limit(Sweep *sweep, int64 after, int64 until, int64 fixed);
extern void sweep_set_clock(Sweep *sweep, int64 clock);
extern void sweep_limit_empty(Sweep *sweep, int64 begun);
extern LineQueue *sweep_lines(Sweep *sweep);
extern bool sweep_next_window(Sweep *sweep, SweptWindow *swept);
extern void sweep_revise_window(Sweep *sweep, const Window *window);
extern const char *sweep_merge(Sweep *sweep);
extern void sweep_identify(Sweep *sweep, Datum *values, bool *isnull);
extern void sweep_finish(Sweep *sweep, Datum *values, bool *isnull);
extern bool sweep_read_chunk(Sweep *sweep, ChunkSpan *span, ByteReader *chunk);
extern bool sweep_same_states(Sweep *sweep, ByteReader left, ByteReader right);
extern void sweep_end(Sweep *sweep);

#endif /* WINDOWING_SWEEP_H */
