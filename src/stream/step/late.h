/*
 * late.h
 *		What a stream's windows missed.
 */
#ifndef WINDOWING_LATE_H
#define WINDOWING_LATE_H

#include "stream/step/execution.h"

typedef struct Late Late;

/* An unmatched row is first tried again after at most this long: about a second. */
#define LATE_RETRY_TICK (INT64CONST(1) << 20)

typedef enum LateReason
{
	LATE_LATE,
	LATE_PARTLY,
	LATE_CHANGED, /* it was updated or deleted, and a sealed window stays as it was */
	LATE_FROZEN,
	LATE_UNMATCHED, /* it has no partner in a lookup, and is tried again */
	LATE_NO_TIME,
	LATE_ERROR
} LateReason;

/* The late table's own columns, which follow the captured ones. */
enum
{
	LATE_ID,
	LATE_REASON,
	LATE_DETAIL,
	LATE_AT,
	LATE_WIDTH
};

/* How late_detail begins, if it only names a row's table and its values. */
#define LATE_ROW_OF "row of "

/* SQL that is true for the entry of a row that arrived, and that no window has taken. */
#define LATE_IS_UNCOUNTED                                                                          \
	"late_reason IN ('late', 'frozen') AND "                                                       \
	"pg_catalog.starts_with(late_detail, '" LATE_ROW_OF "') IS NOT FALSE"

/* And for one that waits for its partner. */
#define LATE_IS_UNMATCHED "late_reason = 'unmatched'"

extern TupleDesc late_own_columns(void);
extern const char *late_column_name(int source, const char *in_source);
extern const char *late_source_name(const char *column);
extern char *late_plain_detail(const Definition *definition);
extern char *late_as_source(const Definition *definition, const char *from);
extern TupleDesc late_captured_columns(const Definition *definition);
extern char *late_pair_rows(const Definition *definition, const char *from, const char *other);
extern Late *late_open(const StepContext *context);
extern void late_add_row(Late *late, LateReason reason, const char *detail, Key row);
extern void late_add_stranded(Late *late, const char *detail, Key row);
extern void late_withdraw_row(Late *late, Key row, bool is_unmatched);
extern void late_retry_soon(Late *late);
extern bool late_has_new_unmatched(const Late *late);
extern void late_forget_unmatched(Late *late);
extern void late_add_window(Late *late, const Key *key, const TimeRange *range, const char *detail);
extern RowSink *late_take_rows(Late *late);
extern void late_write_unmatched(Late *late, PassCounts *counts);
extern void late_close(Late *late, PassCounts *counts);

/* late_documents.c */
extern bool late_row_is_abridged(const Definition *definition, Key row);
extern Datum *late_abridge_row(const Definition *definition, Key row);
extern void late_insert_whole(const Definition *definition, RowSink *sink, Oid table);

#endif /* WINDOWING_LATE_H */
