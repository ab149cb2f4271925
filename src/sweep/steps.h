/*
 * steps.h
 *		What a sweep finds: how many children there are, how many are active, and what they weigh.
 */
#ifndef WINDOWING_STEPS_H
#define WINDOWING_STEPS_H

#include "sweep/weights.h"
#include "window/timetype.h"

typedef struct StepsWriter StepsWriter;

typedef struct StepsReader
{
	const uint8 *next;
	const uint8 *end;
	int32 numbers;

	/* The current step */
	int64 time;
	int32 number;
	const uint8 *counts; /* NULL unless this is the number's first use */
} StepsReader;

/* A reader that knows the counts at every step. */
typedef struct StepsCursor
{
	StepsReader reader;
	const uint8 **numbered;
	Size capacity;
} StepsCursor;

typedef struct StepCounts
{
	int64 active;
	int64 total;
	Weights weights;
} StepCounts;

extern StepsWriter *steps_begin(int64 expected);
extern void steps_add(StepsWriter *writer, int64 time, int64 active, int64 total,
					  const Weights *weights);
extern bytea *steps_finish(StepsWriter *writer);

extern StepsCursor steps_open(bytea *steps);
extern bool steps_next(StepsCursor *cursor);
extern bool steps_next_number(StepsCursor *cursor);
extern void steps_read_counts(const StepsCursor *cursor, int32 number, StepCounts *counts);

extern Datum steps_periods(bytea *steps, Oid multirange);
extern Datum steps_make_multirange(List *ranges, Oid multirange);
extern bool steps_range_at(Datum multirange, uint32 index, TimeRange *range);
extern TimeType steps_time_type(Oid range_type);

#endif /* WINDOWING_STEPS_H */
