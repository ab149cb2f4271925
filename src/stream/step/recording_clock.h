/*
 * recording_clock.h
 *		A recording's clock (rule 18).
 */
#ifndef WINDOWING_RECORDING_CLOCK_H
#define WINDOWING_RECORDING_CLOCK_H

#include "stream/step/step.h"

extern void recording_clock_move(Step *step, int64 ceiling, Leeway *leeway);
extern TimestampTz recording_clock_reaches(const Execution *execution, int64 time);
extern TimestampTz recording_clock_end_pass(Execution *execution, int64 before);

#endif /* WINDOWING_RECORDING_CLOCK_H */
