/*
 * late.h
 *		What a stream's windows missed.
 */
#ifndef WINDOWING_LATE_H
#define WINDOWING_LATE_H

#include "stream/pass/pass.h"

typedef enum LateReason
{
	LATE_LATE,
	LATE_PARTLY,
	LATE_NO_TIME,
	LATE_ERROR
} LateReason;

extern TupleDesc late_own_columns(void);
extern const char *late_column_name(const char *in_source);
extern const char *late_source_name(const char *column);
extern Late *late_open(Pass *pass);
extern void late_add(Late *late, LateReason reason, const char *detail, const Datum *values,
					 const bool *isnull);
extern void late_note_counted(Late *late, bool is_partly, const Datum *values, const bool *isnull);
extern RowSink *late_take_rows(Late *late);
extern void late_close(Late *late);

#endif /* WINDOWING_LATE_H */
