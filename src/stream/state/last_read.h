/*
 * last_read.h
 *		How far each key of a recording had been read when the recording was altered.
 */
#ifndef WINDOWING_LAST_READ_H
#define WINDOWING_LAST_READ_H

#include "stream/state/context.h"

/* One call of alter_recording. */
typedef struct Turnover
{
	TimestampTz made_at; /* tells it from the others */
	int64 until;		 /* the greatest time that was read from any key */
} Turnover;

extern void last_read_store(const StepContext *context, Turnover turnover);

#endif /* WINDOWING_LAST_READ_H */
