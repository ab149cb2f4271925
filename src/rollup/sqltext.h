/*
 * sqltext.h
 *		Pieces of the SQL that recordings and roll-ups are made of.
 *
 * A List here holds C strings, each an item of SQL, unless it is called "columns".
 */
#ifndef WINDOWING_SQLTEXT_H
#define WINDOWING_SQLTEXT_H

#include "fmgr.h"

#include "rollup/level.h"
#include "support/sql.h"
#include "window/span.h"

extern int rollup_enter_plain_settings(void);
extern void rollup_leave_plain_settings(int saved);
extern void sql_execute(const char *sql);

extern char *sql_join(List *items);
extern char *sql_and(List *conditions);
extern char *sql_group_by(List *items);
extern List *sql_each(const char *format, List *items);
extern List *sql_pairs(const char *format, List *left, List *right);
extern List *sql_quoted(List *names);
extern List *sql_numbered(const char *prefix, int count);
extern List *sql_columns(const char *alias, List *columns);
extern char *sql_operator(char *left, Oid left_type, Oid operator_id, char *right, Oid right_type);
extern List *sql_equal(List *columns, List *left, List *right);
extern List *sql_not_distinct(List *columns, List *left, List *right);
extern List *sql_cast(List *items, TupleDesc columns);
extern char *sql_is_among(char *value, Oid type, const char *literal);
extern List *sql_not_null(List *items);
extern char *sql_object(List *columns, List *values);

extern char *sql_type(Oid type);
extern char *sql_relation_label(Oid relation);

extern char *sql_asked(const SpanTable *spans);
extern char *sql_asked_around(const SpanTable *spans, Margin margin);
extern char *sql_overlaps_asked(const SpanTable *spans, const char *range);
extern char *sql_clip_to_asked(const SpanTable *spans, const char *range);
extern char *sql_span(const SpanTable *spans, Span span);
extern char *sql_range_end(const SpanTable *spans, const char *range);
extern List *sql_overlaps_by_end(const SpanTable *spans, const char *range, const char *asked);

extern List *sql_array_strings(ArrayType *array, const char *argument);
extern Datum sql_text_array(List *strings);
extern void sql_require_argument(FunctionCallInfo fcinfo, int position, const char *name);

#define SQL_OPTIONAL_ARRAY(position)                                                               \
	(PG_ARGISNULL(position) ? NULL : PG_GETARG_ARRAYTYPE_P(position))

#endif /* WINDOWING_SQLTEXT_H */
