/*
 * alter.h
 *		The parts of alter_stream that change a stream's query.
 */
#ifndef WINDOWING_ALTER_H
#define WINDOWING_ALTER_H

#include "stream/pass/pass.h"
#include "stream/state/last_read.h"

/* How a new query differs from the old one. */
typedef struct QueryChange
{
	bool same_rows;	   /* FROM and WHERE are as they were */
	bool may_add_rows; /* they are not, and may have left rows out */
	bool keeps_sums;   /* sealed rows are the new query's too, but for counts that they lack */
} QueryChange;

/* alter_query.c */
extern void alter_query(Stream *stream, Query *query);
extern bool alter_query_of_recording(Stream **stream, Query *query);

/* alter_query_check.c */
extern QueryChange alter_query_compare(const Definition *old, const Definition *new);
extern bool alter_query_only_adds_counts(const Stream *stream, const Definition *old,
										 const Definition *new, Query *query);
extern bool alter_query_only_drops(const Stream *stream, Query *query);
extern const Definition *alter_query_find_source(const Definition *old, const Definition *source);
extern void alter_query_check_sources(const Stream *stream, const Definition *new);
extern void alter_query_check_move(const Stream *stream, const Definition *old,
								   const Definition *new);
extern void alter_query_check_columns(const Stream *stream, const Definition *old,
									  const Definition *new);
extern void alter_query_check_recompute(const Stream *stream, const Definition *old,
										const Definition *new);

/* alter_query_recompute.c */
extern void alter_query_refuse_purged(const Stream *stream);
extern void alter_query_recompute(Stream *stream, const QueryChange *change);
extern void alter_query_resume(Stream *stream, Turnover turnover, bool has_new_columns);

/* reshape.c */
extern void reshape_listed_rows(const Stream *stream, const Definition *old, const Definition *new);
extern void reshape_tables(const Stream *stream, const Definition *old, const Definition *new);
extern void reshape_add_column(Oid table, TupleDesc columns, int column, bool base_type);
extern void reshape_late(const Stream *stream, const Definition *definition);
extern char *reshape_view_options(Oid view);
extern void reshape_live(Stream *stream, const Definition *definition);
extern void reshape_drop_columns(const Stream *stream, const Definition *old,
								 const Definition *new);

static inline const char *
reshape_column_name(TupleDesc columns, int column)
{
	return NameStr(TupleDescAttr(columns, column)->attname);
}

#endif /* WINDOWING_ALTER_H */
