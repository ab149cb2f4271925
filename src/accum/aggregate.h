/*
 * aggregate.h
 *		The inside of an AccumSet, shared by aggregate.c, which builds it, and the files that run it.
 */
#ifndef WINDOWING_AGGREGATE_H
#define WINDOWING_AGGREGATE_H

#include "utils/array.h"

#include "accum/accum.h"
#include "accum/caller.h"
#include "accum/decimal.h"

#define NO_COLUMN (-1)

/* Transition functions that we compute in line, for speed: see shortcut.h. */
typedef enum Shortcut
{
	SHORTCUT_NONE,
	SHORTCUT_COUNT_ROWS,
	SHORTCUT_COUNT_VALUES,
	SHORTCUT_SUM_INT4,
	SHORTCUT_MEAN_INT4,
	SHORTCUT_MIN_INT4,
	SHORTCUT_MAX_INT4,
	SHORTCUT_MIN_INT8,
	SHORTCUT_MAX_INT8,
	SHORTCUT_SUM_FLOAT8,
	SHORTCUT_MEAN_FLOAT8,
	SHORTCUT_MIN_FLOAT8,
	SHORTCUT_MAX_FLOAT8,
	SHORTCUT_SUM_INT8,
	SHORTCUT_SUM_NUMERIC,
	SHORTCUT_MIN_NUMERIC,
	SHORTCUT_MAX_NUMERIC
} Shortcut;

static inline bool
shortcut_is_for_floats(Shortcut shortcut)
{
	return shortcut >= SHORTCUT_SUM_FLOAT8 && shortcut <= SHORTCUT_MAX_FLOAT8;
}

static inline bool
shortcut_is_for_numerics(Shortcut shortcut)
{
	return shortcut >= SHORTCUT_SUM_NUMERIC;
}

static inline bool
shortcut_has_tally(Shortcut shortcut)
{
	return shortcut >= SHORTCUT_SUM_INT8;
}

/* Is its tally a DecimalSum? The others are a Decimal. */
static inline bool
shortcut_tallies_sum(Shortcut shortcut)
{
	return shortcut == SHORTCUT_SUM_INT8 || shortcut == SHORTCUT_SUM_NUMERIC;
}

/* One state, which aggregates with the same inputs and transition function may share. */
typedef struct Transition
{
	Shortcut shortcut;
	int filter; /* input column, or NO_COLUMN */
	int first;	/* the first argument's input column */
	int nargs;
	int *columns; /* of each argument; NO_COLUMN for a constant, which "step" already holds */
	Size room;	  /* where its shortcut's own data is, counted from the open accumulators */

	/* For the current run of rows. */
	bool by_column;
	Decimal *decimals;					 /* its argument's values */
	const struct Transition *reads_like; /* the first whose shortcut needs the same of them */

	const Aggref *aggregate;
	Oid type;
	bool internal;
	bool is_foreign; /* its internal state is that of another extension */
	bool byval;
	int16 length;
	Accum initial;

	FunctionCallInfo step;
	FunctionCallInfo combine;
	FunctionCallInfo serial;
	FunctionCallInfo deserial;
	Oid inverse; /* of its moving-aggregate mode, if it has one */

	/* In a closed accumulator, an internal state is held serialised. */
	bool closed_byval;
	int16 closed_length;
	Codec *codec;
} Transition;

typedef struct Final
{
	int transition;
	FunctionCallInfo call; /* NULL if the state is the result */
	bool is_mean;		   /* of a tallied sum, and not the sum itself */
	bool modifies_state;
	bool result_byval;
	int16 result_length;
} Final;

/* The state of avg(float8) is an array of the count, the sum, and a term for variances. */
#define MEAN_STATE_SIZE (ARR_OVERHEAD_NONULLS(1) + 3 * sizeof(float8))

struct AccumSet
{
	int ntransitions;
	Transition *transitions;
	int nfinals;
	Final *finals;
	Size open_size;
	Caller caller;
	MemoryContext scratch;
};

#endif /* WINDOWING_AGGREGATE_H */
