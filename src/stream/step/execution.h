/*
 * execution.h
 *		A stream that is made ready to run, for one attempt at a pass, its live view or verify.
 */
#ifndef WINDOWING_EXECUTION_H
#define WINDOWING_EXECUTION_H

#include "storage/itemptr.h"
#include "utils/relcache.h"

#include "stream/join/waiting.h"
#include "stream/state/changed_keys.h"
#include "support/pace.h"

typedef struct PassCounts
{
	int64 rows_read;
	int64 rows_late;
	int64 rows_ahead; /* beyond max_future */
	int64 rows_failed;
	int64 rows_changed;
	int64 rows_deleted; /* those of rows_changed that were deleted */
	int64 rows_purged;
	int64 rows_unmatched;
	int64 windows_emitted;
} PassCounts;

typedef struct Execution
{
	Stream *stream; /* the attempt's own copy */
	Definition *definition;
	Engine *engine;
	List *watermark_inputs; /* for each of watermark_by: n >= 0, an input column; else as stored */
	bool is_cascade;		/* its source is a stream's result, and that gives its watermark */
	bool locks_source;		/* before each snapshot, as an earlier attempt locked it too late */
	bool latest_lookups;	/* a lookup was rewritten, and looks empty to the reader's snapshot */
	bool foresees_purges;	/* its progress has frozen times that no pass has read of */
	TimeJoins *waiting;		/* NULL before its first step, and without a join on time */
	Allowance *allowance; /* NULL unless it is a pass of the worker's that may leave work undone */

	/* What its steps have done. */
	PassCounts counts;
	int64 free_time; /* if each row gets a processing time of its own: the first that none has */
	int64
		reopened_until; /* windows that start before this are open, and cascades may be past them */
	bool active;		/* something that the stream's progress must record */
	bool has_expired_spans;	  /* see retain_spans */
	bool is_amended;		  /* by repair, reset, forget or a new query */
	bool has_retried_all;	  /* of the rows that are listed as unmatched */
	ChangedKeys changed_keys; /* only if it has cascades */
	RowSink *touched;		  /* NULL unless someone has called execution_watch_rows */
	List *watched_places;	  /* see execution_watch_columns */
	RowSink *erased;		  /* NULL, or one row of the result's columns that forget() was given */

	/* Why an error may be worth another attempt. */
	bool evaluating;	/* it may be one window's own */
	bool missed_source; /* it has to be locked earlier */
	bool missed_rows;	/* some result rows were not as a step had found them */
} Execution;

/* The first column of Execution.touched: -1 for a row as it was, and +1 for one as it became. */
#define TOUCHED_SIGN "touched sign"

typedef void (*ExecutionWork)(Execution *execution, void *argument);

extern Execution *execution_create(Stream *stream, bool careful);
extern char *execution_layout(const Execution *execution);
extern bool execution_has_state(const Execution *execution);
extern bool execution_can_read_values(const Execution *execution);
extern void execution_watch_rows(Execution *execution);
extern void execution_watch_columns(Execution *execution, List *places);
extern void execution_touch_row(Execution *execution, int sign, Key row, Relation table,
								ItemPointer stored);
extern void execution_run(const Stream *stream, bool read_only, ExecutionWork work, void *argument);

#endif /* WINDOWING_EXECUTION_H */
