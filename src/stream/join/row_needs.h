/*
 * row_needs.h
 *		The times at which a source row's partners can be.
 */
#ifndef WINDOWING_ROW_NEEDS_H
#define WINDOWING_ROW_NEEDS_H

#include "stream/capture/batch.h"
#include "stream/definition/time_join.h"

typedef struct RowNeeds RowNeeds;

/* What has been found out about the rows of a batch. It lasts as long as they do. */
typedef struct BatchNeeds
{
	int njoins;
	int64 *times;	/* for each row */
	Span *partners; /* for each row, one for each join; empty if it can have none there */
	bool *failed;	/* the row has no time, or a bound raised an error; its spans are empty */
} BatchNeeds;

extern RowNeeds *row_needs_create(const Definition *definition);
extern BatchNeeds row_needs_find(RowNeeds *needs, const Batch *batch);
extern Node *row_needs_over_captured(const void *expression, const List *captured_vars);

static inline const Span *
row_needs_of(const BatchNeeds *needs, int row)
{
	return needs->partners + (size_t) row * needs->njoins;
}

#endif /* WINDOWING_ROW_NEEDS_H */
