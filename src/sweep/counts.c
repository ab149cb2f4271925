/*
 * counts.c
 *		The counts and weights in a timeline's steps, as rows for a rule to read.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/memutils.h"

#include "compat.h"
#include "sweep/steps.h"

PG_FUNCTION_INFO_V1(windowing_counts);
PG_FUNCTION_INFO_V1(windowing_weights);

/* counts(steps): each number with its pair of counts. */
Datum
windowing_counts(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	StepsCursor cursor = steps_open(PG_GETARG_BYTEA_PP(0));
	StepCounts counts = {0};

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	while (steps_next_number(&cursor))
	{
		Datum values[3] = {Int32GetDatum(cursor.reader.number)};
		bool nulls[lengthof(values)] = {false};

		steps_read_counts(&cursor, cursor.reader.number, &counts);
		values[1] = Int64GetDatum(counts.active);
		values[2] = Int64GetDatum(counts.total);
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

/* weights(steps): the same, and the two weights. */
Datum
windowing_weights(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	StepsCursor cursor = steps_open(PG_GETARG_BYTEA_PP(0));
	MemoryContext row =
		AllocSetContextCreate(CurrentMemoryContext, "windowing weights", ALLOCSET_SMALL_SIZES);

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	while (steps_next_number(&cursor))
	{
		Datum values[5] = {Int32GetDatum(cursor.reader.number)};
		bool nulls[lengthof(values)] = {false};
		MemoryContext caller = MemoryContextSwitchTo(row);
		StepCounts counts = {0};

		steps_read_counts(&cursor, cursor.reader.number, &counts);
		values[1] = Int64GetDatum(counts.active);
		values[2] = Int64GetDatum(counts.total);
		values[3] = weights_numeric(&counts.weights, true);
		values[4] = weights_numeric(&counts.weights, false);
		MemoryContextSwitchTo(caller);
		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
		MemoryContextReset(row);
	}
	MemoryContextDelete(row);
	return (Datum) 0;
}
