/*
 * alter.h
 *		The parts of alter_stream that change a stream's query.
 */
#ifndef WINDOWING_ALTER_H
#define WINDOWING_ALTER_H

#include "stream/definition.h"

/* requery.c */
extern void requery_stream(Stream *stream, Query *query);

/* requery_check.c */
extern bool requery_keeps_rows(const Definition *old, const Definition *new);
extern void requery_check(const Stream *stream, const Definition *old, const Definition *new);

/* reshape.c */
extern void reshape_lock(const Stream *stream);
extern void reshape_tables(const Stream *stream, const Definition *old, const Definition *new);
extern void reshape_live(Stream *stream, const Definition *definition);
extern int reshape_find_column(TupleDesc columns, const char *name);

static inline const char *
reshape_column_name(TupleDesc columns, int column)
{
	return NameStr(TupleDescAttr(columns, column)->attname);
}

#endif /* WINDOWING_ALTER_H */
