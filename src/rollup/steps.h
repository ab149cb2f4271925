/*
 * steps.h
 *		What a sweep finds: how many children there are, and how many are active, through time.
 */
#ifndef WINDOWING_STEPS_H
#define WINDOWING_STEPS_H

typedef struct StepsWriter StepsWriter;

extern StepsWriter *steps_begin(int64 expected);
extern void steps_add(StepsWriter *writer, int64 time, int64 active, int64 total);
extern bytea *steps_finish(StepsWriter *writer);

extern Datum steps_periods(bytea *steps, Oid multirange);

extern void steps_check_range_type(Oid range_type);

#endif /* WINDOWING_STEPS_H */
