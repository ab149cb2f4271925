/*
 * accum.h
 *		Accumulators: the states of a query's combinable aggregates, for one slice or several.
 */
#ifndef WINDOWING_ACCUM_H
#define WINDOWING_ACCUM_H

#include "nodes/primnodes.h"

#include "codec/codec.h"

/* How to run the aggregates. */
typedef struct AccumSet AccumSet;

typedef struct Accum
{
	Datum value;
	bool isnull;
	bool awaits_value; /* a strict function takes its first input as the state */
} Accum;

/* An Accum for each transition state of an AccumSet. */
typedef struct Accums
{
	char *error; /* if not NULL, a row raised this error, and any window with these has no value */
	Accum items[FLEXIBLE_ARRAY_MEMBER];
} Accums;

/* Where open accumulators live. Call accum_shut_down before resetting or deleting the context. */
typedef struct AccumMemory
{
	MemoryContext context;
	List *shutdowns; /* the callbacks that transition functions have registered */
} AccumMemory;

/* One column of some input rows. */
typedef struct InputColumn
{
	const Datum *values;
	const bool *isnull; /* NULL if none is */
} InputColumn;

#define MAX_RUN_ROWS 64

/* Some rows of such columns, each with the open accumulators that it goes into. */
typedef struct RowRun
{
	const InputColumn *columns;
	int count;
	int rows[MAX_RUN_ROWS];
	Accums *targets[MAX_RUN_ROWS];
} RowRun;

/* Fills in a row's values, from column "from" and before column "until". */
static inline void
columns_read_row(const InputColumn *columns, int from, int until, int row, Datum *values,
				 bool *isnull)
{
	for (int i = from; i < until; i++)
	{
		values[i] = columns[i].values[row];
		isnull[i] = columns[i].isnull != NULL && columns[i].isnull[row];
	}
}

extern bool accum_can_combine(const Aggref *aggregate);
extern void accum_check_rights(const Aggref *aggregate);
extern Oid accum_state_type(const Aggref *aggregate);
extern AccumSet *accum_set_create(List *aggregates, bool portable);
extern Size accum_size(const AccumSet *set);
extern Size accum_open_size(const AccumSet *set);
extern void accum_describe(const AccumSet *set, StringInfo out);

/* Open accumulators take rows. They cannot be freed one by one. */
extern void accum_open(AccumSet *set, Accums *accums, AccumMemory *memory);
extern void accum_add(AccumSet *set, Accums *accums, const Datum *values, const bool *isnull,
					  AccumMemory *memory);
extern void accum_shut_down(AccumMemory *memory);

/* They also take a run of rows, in these three steps: see columns.c. */
extern bool accum_plan_run(AccumSet *set, const RowRun *run);
extern void accum_add_rest(AccumSet *set, Accums *accums, const Datum *values, const bool *isnull,
						   AccumMemory *memory);
extern void accum_add_columns(AccumSet *set, const RowRun *run);

/* Closed accumulators are plain values, in the current memory context, and can be freed. */
extern Accums *accum_close(AccumSet *set, Accums *open);
extern Accums *accum_of_no_rows(AccumSet *set);
extern Accums *accum_copy(AccumSet *set, const Accums *accums);
extern void accum_free(AccumSet *set, Accums *accums);
extern void accum_clear(AccumSet *set, Accums *accums);
extern void accum_merge(AccumSet *set, Accums *target, const Accums *later);
extern void accum_finish(AccumSet *set, const Accums *accums, Datum *values, bool *isnull);
extern void accum_pack(AccumSet *set, const Accums *accums, StringInfo out);
extern Accums *accum_unpack(AccumSet *set, ByteReader *in);

/* subtract.c */

/* What the values of some counts and sums say, once rows have been subtracted from them. */
typedef struct Totals
{
	bool has_any;	  /* one of them is not 0 */
	bool is_in_doubt; /* the rows that are left might give NULL, or fewer digits */
} Totals;

extern void totals_add(Totals *totals, const Aggref *aggregate, Datum value);
extern Totals accum_totals(AccumSet *set, const Accums *accums);
extern bool accum_can_subtract(const Aggref *aggregate);
extern void accum_subtract(AccumSet *set, Accums *accums, const Datum *values, const bool *isnull,
						   AccumMemory *memory);
extern bool accum_row_is_finite(const AccumSet *set, const Datum *values, const bool *isnull);

#endif /* WINDOWING_ACCUM_H */
