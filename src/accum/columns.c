/*
 * columns.c
 *		Adds a run of rows to their accumulators an aggregate at a time, in one tight loop for each.
 *
 * These loops cannot fail, so a caller that catches errors still knows which rows are in. To that end,
 * a run's values are looked at first. An aggregate that has no shortcut, or meets a value that its
 * loop cannot take, gets the run a row at a time instead.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "accum/shortcut.h"

/* The bits of 2 ^ 969. Anything less, added to the greatest float, is rounded away. */
#define LEAST_WILD_FLOAT ((uint64) (1023 + 969) << 52)

static bool
floats_are_tame(const InputColumn *column, const RowRun *run)
{
	uint64 wild = 0;

	for (int i = 0; i < run->count; i++)
	{
		int row = run->rows[i];

		if (column->isnull == NULL || !column->isnull[row])
			wild |= LEAST_WILD_FLOAT - 1 - (DatumGetUInt64(column->values[row]) & PG_INT64_MAX);
	}
	return wild >> 63 == 0;
}

static bool
read_decimals(const InputColumn *column, const RowRun *run, Decimal *decimals)
{
	for (int i = 0; i < run->count; i++)
	{
		int row = run->rows[i];

		if ((column->isnull == NULL || !column->isnull[row]) &&
			!decimal_read(column->values[row], &decimals[i]))
			return false;
	}
	return true;
}

static bool
suits_column(AccumSet *set, Transition *transition, const RowRun *run)
{
	if (transition->reads_like != transition)
		return transition->reads_like->by_column;
	if (shortcut_is_for_floats(transition->shortcut))
		return floats_are_tame(&run->columns[transition->first], run);
	if (!shortcut_is_for_numerics(transition->shortcut))
		return transition->shortcut != SHORTCUT_NONE;

	if (transition->decimals == NULL)
		transition->decimals =
			MemoryContextAlloc(GetMemoryChunkContext(set), MAX_RUN_ROWS * sizeof(Decimal));
	return read_decimals(&run->columns[transition->first], run, transition->decimals);
}

/* Begins a run, whose targets need not be known yet. Returns true if its rows need accum_add_rest. */
bool
accum_plan_run(AccumSet *set, const RowRun *run)
{
	bool has_rest = false;

	for (int i = 0; i < set->ntransitions; i++)
	{
		set->transitions[i].by_column = suits_column(set, &set->transitions[i], run);
		has_rest |= !set->transitions[i].by_column;
	}
	return has_rest;
}

static inline bool
is_passed_over(const InputColumn *filter, const bool *isnull, int row)
{
	return (isnull != NULL && isnull[row]) ||
		   (filter != NULL && ((filter->isnull != NULL && filter->isnull[row]) ||
							   !DatumGetBool(filter->values[row])));
}

/* "shortcut" and "takes_all" are constants, so that each pair of them has a loop of its own. */
static pg_attribute_always_inline void
run_loop(Shortcut shortcut, bool takes_all, const Transition *transition, int place,
		 const RowRun *run)
{
	const InputColumn *filter =
		transition->filter != NO_COLUMN ? &run->columns[transition->filter] : NULL;
	InputColumn column =
		shortcut != SHORTCUT_COUNT_ROWS ? run->columns[transition->first] : (InputColumn){0};
	const Decimal *decimals = transition->reads_like->decimals;
	Size room = transition->room;
	int count = run->count;

	for (int i = 0; i < count; i++)
	{
		int row = run->rows[i];

		if (!takes_all && is_passed_over(filter, column.isnull, row))
			continue;
		if (shortcut == SHORTCUT_SUM_INT8)
			decimal_sum_add_integer((DecimalSum *) ((char *) run->targets[i] + room),
									DatumGetInt64(column.values[row]));
		else if (shortcut_is_for_numerics(shortcut))
			shortcut_tally(shortcut, (char *) run->targets[i] + room, &decimals[i]);
		else
			shortcut_step(shortcut, &run->targets[i]->items[place],
						  shortcut != SHORTCUT_COUNT_ROWS ? column.values[row] : (Datum) 0, true);
	}
}

static void
add_column(const Transition *transition, int place, const RowRun *run)
{
	bool takes_all = transition->filter == NO_COLUMN &&
					 (transition->nargs == 0 || run->columns[transition->first].isnull == NULL);

#define LOOPS_FOR(shortcut)                                                                        \
	case shortcut:                                                                                 \
		if (takes_all)                                                                             \
			run_loop(shortcut, true, transition, place, run);                                      \
		else                                                                                       \
			run_loop(shortcut, false, transition, place, run);                                     \
		break

	switch (transition->shortcut)
	{
		LOOPS_FOR(SHORTCUT_COUNT_ROWS);
		LOOPS_FOR(SHORTCUT_COUNT_VALUES);
		LOOPS_FOR(SHORTCUT_SUM_INT4);
		LOOPS_FOR(SHORTCUT_MEAN_INT4);
		LOOPS_FOR(SHORTCUT_MIN_INT4);
		LOOPS_FOR(SHORTCUT_MAX_INT4);
		LOOPS_FOR(SHORTCUT_MIN_INT8);
		LOOPS_FOR(SHORTCUT_MAX_INT8);
		LOOPS_FOR(SHORTCUT_SUM_FLOAT8);
		LOOPS_FOR(SHORTCUT_MEAN_FLOAT8);
		LOOPS_FOR(SHORTCUT_MIN_FLOAT8);
		LOOPS_FOR(SHORTCUT_MAX_FLOAT8);
		LOOPS_FOR(SHORTCUT_SUM_INT8);
		LOOPS_FOR(SHORTCUT_SUM_NUMERIC);
		LOOPS_FOR(SHORTCUT_MIN_NUMERIC);
		LOOPS_FOR(SHORTCUT_MAX_NUMERIC);
		case SHORTCUT_NONE:
			pg_unreachable();
	}
}

/* Ends a run, which may have lost its last rows since it was planned. */
void
accum_add_columns(AccumSet *set, const RowRun *run)
{
	for (int i = 0; i < set->ntransitions; i++)
	{
		if (set->transitions[i].by_column)
			add_column(&set->transitions[i], i, run);
	}
}
