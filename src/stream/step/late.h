/*
 * late.h
 *		What a stream's windows missed.
 */
#ifndef WINDOWING_LATE_H
#define WINDOWING_LATE_H

#include "stream/step/execution.h"

typedef struct Late Late;

typedef enum LateReason
{
	LATE_LATE,
	LATE_PARTLY,
	LATE_CHANGED, /* it was updated or deleted, and a sealed window stays as it was */
	LATE_FROZEN,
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

/* SQL that is true for the entry of a row that arrived, and that no window has taken. */
#define LATE_IS_UNCOUNTED "late_reason IN ('late', 'frozen') AND late_detail IS NULL"

extern TupleDesc late_own_columns(void);
extern const char *late_column_name(const char *in_source);
extern const char *late_source_name(const char *column);
extern char *late_as_source(const Definition *definition, const char *from);
extern Late *late_open(const StepContext *context);
extern void late_add_row(Late *late, LateReason reason, const char *detail, Key row);
extern void late_withdraw_row(Late *late, Key row);
extern void late_add_window(Late *late, const Key *key, const TimeRange *range, const char *detail);
extern RowSink *late_take_rows(Late *late);
extern void late_close(Late *late, PassCounts *counts);

#endif /* WINDOWING_LATE_H */
