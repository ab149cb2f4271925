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
 *
 * The words that this folder uses:
 *
 *	slice			Some rows of one key, which are always in the same windows.
 *	position		What orders a key's slices: a SlicePos, chosen by the kind of window.
 *	cell			A slice together with its data: accumulators, state values and kept rows.
 *	packed			Written as bytes, to be spilled, sent to another process, or stored.
 *	portable		Packed in a way that survives a dump and restore. Streams need this.
 *	accumulator		The transition state of an aggregate that can be combined (accum/accum.h).
 *	kept rows		The arguments of the other aggregates, which need every row (kept.h).
 *	trace			What a slice has of an aggregate that sees across windows (line/line.h).
 *	chunk			A run of kept rows, as bytes.
 *	state values	The expressions that a state window compares. They are not transition states.
 *	spent			Of a slice: only its position and times are left, and its data is gone.
 *	marker			A cell with no data, which makes the sweep look for windows at its position.
 *	outline			A cell that only says where the next of some sorted rows is (store_sorted.c).
 *	emptied			Of a stream's slice: all its rows have been subtracted (accum/subtract.c).
 *	bundle			Neighbouring slices that a stream stores as one cell (bundle.h).
 *	timeless		Of a row: its time is NULL or infinite, so it is in its key's NULL window.
 */
#ifndef WINDOWING_ENGINE_H
#define WINDOWING_ENGINE_H

#include "storage/itemptr.h"

#include "accum/accum.h"
#include "engine/chunklog.h"
#include "engine/kept.h"
#include "engine/key.h"
#include "line/trace.h"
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

/* What computes an aggregate. */
typedef enum AggregateHome
{
	HOME_ACCUMS,
	HOME_KEPT,
	HOME_LINES
} AggregateHome;

typedef struct Engine
{
	WindowShape *window;
	TupleDesc input;
	KeyDesc *keys;
	int nstates;
	StateColumn *states;
	AccumSet *accums;
	KeptSet *kept;	/* NULL if no aggregate needs its window's rows */
	LineSet *lines; /* NULL if none sees across windows */
	int naggregates;
	int ncombined;
	AggregateHome *homes; /* for each aggregate */
	Bitmapset *arguments; /* the input columns that they read */
	Guard guard;		  /* NULL to let every error through */
} Engine;

/* Where a stream's slice came from, so that it is written back only if it has changed. */
typedef struct CellOrigin
{
	bool is_stored;
	ItemPointerData row; /* invalid unless it is the first slice in a row */
	int row_slices;		 /* how many that row has */
	int64 note;
	int64 due;
} CellOrigin;

/* A slice that has all its rows, with everything in it. */
typedef struct Cell
{
	Slice slice;
	SlicePos reach; /* the greatest position among the cells merged into it */
	int64 arrival;	/* of its last row */
	Accums *accums; /* NULL if it is spent, or a marker */
	Trace *traces;	/* with the accumulators, if the engine has lines */
	char *states;	/* encoded */
	uint32 states_length;
	bool emptied;	  /* all its rows have been subtracted */
	bool merged;	  /* another cell has been merged into it */
	bool is_block;	  /* it has only samples, and no later part of its slice has an earlier one */
	bool is_outline;  /* it is the source's own, and has only its slice: see CellSource.fill */
	ByteReader chunk; /* kept rows that are not yet in the sweep's log */
	ChunkSpan logged; /* and those that are */
	CellOrigin origin;
	bool after_gap; /* stored slices just before it were left out of the sweep */
	Accums *suffix; /* its merge with the rest of the sweep's front stack */
	List *tails;	/* from bundle_tails, once a window starts within this bundle */
} Cell;

/* Which of the rows after an outline's own may be in its cell. */
typedef struct FillLimit
{
	SlicePos before; /* that of the next slice from elsewhere */
	int64 fixed;	 /* see SliceFeed */
	int64 number;	 /* of the outline's row among its key's, if the kind numbers them */
} FillLimit;

/* Gives a sweep its cells, by key and position. Cells with one position come in arrival order. */
typedef struct CellSource CellSource;
struct CellSource
{
	/* Goes on to the next key, which lasts until the next call. */
	bool (*next_key)(CellSource *source, Key *key);
	/* The key's next cell, in the current context, or NULL. Its chunk lasts until the next call. */
	Cell *(*next_cell)(CellSource *source);
	/* If that was an outline, this must come next. It makes the cell, as next_cell would have. */
	Cell *(*fill)(CellSource *source, const FillLimit *limit);
};

/* What a kind of window needs of an input row, to place it. */
static inline RowTime
engine_row_time(const Engine *engine, int64 time, const Datum *values, const bool *isnull)
{
	int argument = ENGINE_FIRST_KEY + engine->keys->count;

	return (RowTime){time, 0, values + argument, isnull + argument};
}

/* May a window depend on rows that are not in it? */
static inline bool
engine_sees_across(const Engine *engine)
{
	return engine->lines != NULL || engine->window->kind->fills;
}

/*
 * If the engine has lines, Slice.note says for how long from its start a slice has been folded. It
 * cannot take a row there.
 */
static inline bool
slice_is_folded_at(const Slice *slice, int64 time)
{
	return (uint64) time - (uint64) slice->pos.major < (uint64) slice->note;
}

extern Engine *engine_create(WindowShape *window, TupleDesc input, int nkeys, int nstates,
							 List *aggregates, bool portable);
extern int engine_output_width(const Engine *engine);
extern char *engine_describe(const Engine *engine);
extern void engine_encode_states(const Engine *engine, const Datum *values, const bool *isnull,
								 StringInfo out);
extern void engine_merge(const Engine *engine, Accums *target, const Accums *later);

extern void cell_pack(Engine *engine, const Cell *cell, StringInfo out);
extern Cell *cell_unpack(Engine *engine, SlicePos pos, ByteReader *in);
extern void cell_unpack_outline(SlicePos pos, ByteReader in, Cell *cell);
extern ByteReader cell_unpack_states(ByteReader in);
extern void cell_free(Engine *engine, Cell *cell);

#endif /* WINDOWING_ENGINE_H */
