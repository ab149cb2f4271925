/*
 * bucket.h
 *		The expressions that reports group by, such as date_trunc(), read as tumbling windows.
 */
#ifndef WINDOWING_BUCKET_H
#define WINDOWING_BUCKET_H

#include "query/spec.h"
#include "window/calendar.h"

/* An expression whose value is the start of a tumbling window. */
typedef struct Bucket
{
	Expr *written;
	Expr *value; /* the same, computed from call.item and not from a row */
	TimeType type;

	WindowCall call; /* of tumble(). Its kind is the shape's, which may be truncation.c's. */
	WindowShape *shape;
	Length size;
	bool calls_tumble; /* it was written so */
	bool whole_days;   /* its windows begin at midnight, for a timestamptz on "clock" */
	bool truncates;	   /* they are those of date_trunc() */
	Zone *clock;	   /* NULL unless their bounds are timestamptz */

	/* NULL unless one of the value and the bounds is a timestamptz, and the other its time here. */
	Zone *conversion;
} Bucket;

/* bucket.c */
extern Bucket *bucket_read(Expr *expression);
extern bool bucket_is_time_bucket(const FuncExpr *call);
extern Bucket *bucket_read_date(Expr *column);

/* bucket_label.c */
extern Bucket *bucket_behind_label(Expr *expression);
extern const char *bucket_unit_of_text(Expr *expression);

/* bucket_value.c */
extern bool bucket_starts_window(const Bucket *bucket, int64 time);
extern int64 bucket_time_of(const Bucket *bucket, int64 value);
extern bool bucket_window(const Bucket *bucket, Datum value, TimeRange *window);
extern int64 bucket_least_value(const Bucket *bucket, int64 start);
extern Span bucket_values(const Bucket *bucket, Span starts);
extern Datum bucket_datum(const Bucket *bucket, int64 value);

#endif /* WINDOWING_BUCKET_H */
