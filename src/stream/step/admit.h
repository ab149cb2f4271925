/*
 * admit.h
 *		Judges the rows that come out of a stream's FROM and WHERE, and stores those in time.
 */
#ifndef WINDOWING_ADMIT_H
#define WINDOWING_ADMIT_H

#include "stream/capture/batch.h"
#include "stream/step/late.h"
#include "stream/step/step.h"

/* What became of a row in its windows, or of the rows that a join made of it. These combine. */
#define FATE_TAKEN 1	/* some windows count it */
#define FATE_MISSED 2	/* some are sealed without it */
#define FATE_FAILED 4	/* it has no time, or raised an error */
#define FATE_IGNORED 8	/* it is no concern of the step's */
#define FATE_REREAD 16	/* it is taken, but not stored, as it is about to be read from the source */
#define FATE_APPLIED 32 /* the sealed windows that it has missed are corrected */
#define FATE_FROZEN 64	/* some are frozen, and cannot take it */
#define FATE_UNMATCHED 128 /* it has no partner in a lookup; this one stands alone */

/* A row of the engine's input that has a time. */
typedef struct InputRow
{
	RowTime time;
	Key key;
	Key source;	  /* the row of the batch that it was made of */
	int64 number; /* of that row among those that the intake has read, from 0 */
	const Watermark *watermark;
	Key input; /* all of its columns */
} InputRow;

/* Takes the place of rule 5. */
typedef struct RowJudge RowJudge;
struct RowJudge
{
	/* Returns the row's fate. The current memory context takes the garbage. */
	uint8 (*judge)(RowJudge *judge, const InputRow *row);

	/*
	 * Optional: called once for each source row, with the fates of all that the query made of it, or 0
	 * if it was filtered out. With takes_timely, rows that the judge has not seen may be left out.
	 */
	void (*settle)(RowJudge *judge, Key source, uint8 fate);

	/* Optional: called for an unmatched row that has a time. It has only its own keys, and no watermark. */
	void (*place_unmatched)(RowJudge *judge, const InputRow *row);

	bool finds_unmatched; /* tells those rows from the ones that are filtered out */
	bool rows_are_new;	  /* to the stream, so they end its idleness */
	bool takes_timely;	  /* a row that is not behind the watermark is taken without asking */
	bool
		ignores_query; /* it is shown every row, with only the time and the keys that are its own */
	bool stores;	   /* the rows that are taken go into the store */
	bool lists_failures; /* as they are for new rows */
	Span observed;		 /* the rows that may move a watermark */

	/* Of the rows that wait for partners: see Gate. The judge is not shown them. */
	WaitPolicy waiting;
	const Progress *exempt;
};

typedef struct Strip Strip;

typedef struct Admission
{
	Step *step;
	RowJudge *judge; /* NULL for new rows that rule 5 alone decides about */
	Batch *batch;
	int current;   /* the row of the batch that is being dealt with */
	bool observes; /* admitted rows move the watermark; if not, admit_observe is called for that */
	bool is_backfill; /* so a row without a partner is only counted */
	bool joins;		  /* a row of the batch may come more than once */
	int64 since;	  /* older rows are passed over */
	int64 rows;		  /* of the batches before this one */

	/* The rest is admit.c's. */
	bool is_new; /* see RowJudge */
	bool takes_timely;
	List *own_times; /* the input columns of processing_time(), if each row gets its own */
	int64 earliest;	 /* an earlier row is an error */
	bool has_judged; /* some row of the batch, which is not settled yet */
	uint8 *fates;	 /* for each row of the batch */
	Watermark *own;	 /* the stream's watermark, if that governs every key */
	Key value;		 /* of watermark_by */
	int64 least;	 /* of the batch's times, without watermark_by */
	int64 greatest;
	int64 greatest_usable;
	Strip *strip; /* once one is wanted */
} Admission;

extern uint8 admit_fate_by_marks(Step *step, const InputRow *row);
extern uint8 admit_ignore(RowJudge *judge, const InputRow *row);
extern bool admit_gives_own_times(const Definition *definition);
extern void admit_list_bereft(Admission *admission, const int *purged_in);
extern void admit_list_if_missed(Step *step, Key source, uint8 fate);
extern void admit_begin_batch(Admission *admission, Batch *batch);
extern bool admit_check(Admission *admission, Datum *values, bool *isnull);
extern bool admit_row(Admission *admission, Datum *values, bool *isnull);
extern bool admit_takes_strips(const Admission *admission);
extern bool admit_strip(Admission *admission, const int *columns, int *next, int until);
extern void admit_leave_strip(Admission *admission, int *next);
extern bool admit_observe(Admission *admission, Datum *values, bool *isnull);
extern void admit_fail(Admission *admission, LateReason reason, const char *detail);
extern bool admit_finds_unmatched(const Admission *admission);
extern bool admit_places_unmatched(const Admission *admission);
extern void admit_unmatched(Admission *admission, int row);
extern void admit_place_unmatched(Admission *admission, Datum *values, bool *isnull);
extern void admit_end_batch(Admission *admission);

#endif /* WINDOWING_ADMIT_H */
