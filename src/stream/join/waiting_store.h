/*
 * waiting_store.h
 *		Where the source rows are that wait for their partners.
 */
#ifndef WINDOWING_WAITING_STORE_H
#define WINDOWING_WAITING_STORE_H

#include "stream/capture/batch.h"
#include "stream/state/context.h"

/* A group has at most this many rows. */
#define WAITING_GROUP_ROWS 256

/* A row of a batch that is to be stored. */
typedef struct WaitingRow
{
	int row;
	int join;  /* the number of the source that it waits for */
	int64 due; /* the end of its partners' times there */
	int64 time;
} WaitingRow;

/* What is known of a stored group without reading it. */
typedef struct StoredGroup
{
	int64 due; /* the least of its rows' */
	Span times;
} StoredGroup;

/* The arrival of rows that come from no stored group. */
#define ARRIVES_NOW 0

typedef enum GroupChoice
{
	GROUP_PASSED_OVER,
	GROUP_CHOSEN,
	GROUPS_ENDED /* neither it nor any later one is wanted */
} GroupChoice;

typedef GroupChoice (*GroupChooser)(const StoredGroup *group, void *context);

/* One join's groups, and what is to be done with those that are chosen. */
typedef struct GroupScan
{
	int join;
	GroupChooser chooser; /* NULL chooses all */
	void *context;
	Batch *batch; /* takes their rows, unless it is NULL */
	bool removes;
	int64 *arrival; /* optional: see waiting_store_scan */
} GroupScan;

/* Fills in a row with other columns. The current memory context takes the garbage. */
typedef void (*RowRewriter)(Key old, Key new, void *context);

extern Codec **waiting_store_codecs(TupleDesc captured);
extern void waiting_store_encode(Codec *const *codecs, int width, Key row, StringInfo out);
extern void waiting_store_add(const StepContext *context, const Batch *batch, WaitingRow *rows,
							  int count, int64 arrival);
extern void waiting_store_scan(const Stream *stream, Snapshot snapshot, GroupScan scan);
extern void waiting_store_rewrite(const Stream *stream, int join, TupleDesc old, TupleDesc new,
								  RowRewriter rewriter, void *context);

#endif /* WINDOWING_WAITING_STORE_H */
