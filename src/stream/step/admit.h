/*
 * admit.h
 *		Judges the rows that come out of a stream's FROM and WHERE, and stores those in time.
 */
#ifndef WINDOWING_ADMIT_H
#define WINDOWING_ADMIT_H

#include "stream/capture/batch.h"
#include "stream/step/late.h"

typedef struct Admission
{
	Pass *pass;
	Batch *batch;
	int current;   /* the row of the batch that is being dealt with */
	bool observes; /* admitted rows move the watermark; if not, admit_observe is called for that */
	bool joins;	   /* a row of the batch may come more than once */

	/* The rest is admit.c's. */
	bool *listed;	/* for each row of the batch */
	uint8 *fates;	/* likewise, in a join or a rebuild, which judge a row at the batch's end */
	Watermark *own; /* the stream's watermark, if that governs every key */
	Key value;		/* of watermark_by */
	int64 least;	/* of the batch's times, without watermark_by */
	int64 greatest;
	int64 greatest_usable;
} Admission;

extern void admit_begin_batch(Admission *admission, Batch *batch);
extern bool admit_check(Admission *admission, Datum *values, bool *isnull);
extern bool admit_row(Admission *admission, Datum *values, bool *isnull);
extern bool admit_observe(Admission *admission, Datum *values, bool *isnull);
extern void admit_refuse(Admission *admission, LateReason reason, const char *detail);
extern void admit_end_batch(Admission *admission);

#endif /* WINDOWING_ADMIT_H */
