/*
 * engine.h
 *		The one engine behind queries and streams: rows go in, and windows come out.
 *
 * It works in two steps. A store (store.h) sorts rows into slices, in any order and within
 * work_mem. A sweep (sweep.h) then goes through each key's slices in order, and lets the kind of
 * window make windows of them. The engine knows nothing of tables or streams.
 *
 * An input row is: the time, the keys, the window's row arguments, and whatever the aggregates
 * read. An output row is: the window, the keys, the state values, and the aggregates' results.
 */
#ifndef WINDOWING_ENGINE_H
#define WINDOWING_ENGINE_H

#include "storage/itemptr.h"

#include "engine/accum.h"
#include "engine/chunklog.h"
#include "engine/kept.h"
#include "engine/key.h"
#include "window/kind.h"

#define ENGINE_FIRST_KEY 1

/* The position of the slice for a key's rows that have no time. */
#define TIMELESS_POS ((SlicePos){TIME_MAX, TIME_MAX})

/* Runs some work. If that raises a data error, undoes it and returns the message. */
typedef char *(*Guard)(void (*work)(void *argument), void *argument);

typedef struct StateColumn
{
	Codec *codec;
	FmgrInfo *equal;
	Oid collation;
} StateColumn;

typedef struct Engine
{
	WindowShape *window;
	TupleDesc input;
	KeyDesc *keys;
	int nstates;
	StateColumn *states;
	AccumSet *accums;
	KeptSet *kept; /* NULL if every aggregate can be combined */
	int naggregates;
	int ncombined;
	bool *is_kept; /* for each aggregate */
	Guard guard;   /* NULL to let every error through */
} Engine;

/* Where a stream's slice came from, so that it is written back only if it has changed. */
typedef struct CellOrigin
{
	ItemPointerData row; /* invalid if it is not stored */
	int64 note;
	int64 due;
} CellOrigin;

/* A slice that has all its rows, with everything in it. */
typedef struct Cell
{
	Slice slice;	/* with no rows, it is only a marker: a call to look at that place */
	SlicePos reach; /* the greatest position that it has absorbed */
	int64 arrival;	/* of its last row */
	Accums *accums; /* NULL if it is spent, or a marker */
	char *states;	/* encoded */
	uint32 states_length;
	bool merged;	  /* it has absorbed another */
	ByteReader chunk; /* kept rows that are not yet in the sweep's log */
	ChunkSpan logged; /* and those that are */
	CellOrigin origin;
	bool after_gap; /* stored slices just before it were left out of the sweep */
	Accums *suffix; /* the sweep's: this cell and some that follow it */
	List *tails;	/* the sweep's, for a bundle that a window starts within */
} Cell;

/* Gives a sweep its cells, by key and position. Cells with one position come in arrival order. */
typedef struct CellSource CellSource;
struct CellSource
{
	/* Goes on to the next key, which lasts until the next call. */
	bool (*next_key)(CellSource *source, Key *key);
	/* The key's next cell, in the current context, or NULL. Its chunk lasts until the next call. */
	Cell *(*next_cell)(CellSource *source);
};

extern Engine *engine_create(WindowShape *window, TupleDesc input, int nkeys, int nstates,
							 List *aggregates, bool portable);
extern int engine_output_width(const Engine *engine);
extern char *engine_describe(const Engine *engine);
extern void engine_encode_states(const Engine *engine, const Datum *values, const bool *isnull,
								 StringInfo out);
extern void engine_merge(const Engine *engine, Accums *target, const Accums *later);

extern void cell_pack(Engine *engine, const Cell *cell, StringInfo out);
extern Cell *cell_unpack(Engine *engine, SlicePos pos, ByteReader *in);
extern void cell_unpack_slice(SlicePos pos, ByteReader in, Slice *slice);
extern void cell_free(Engine *engine, Cell *cell);

#endif /* WINDOWING_ENGINE_H */
