/*
 * spans_table.h
 *		What a recording's spans have beyond a stream's result.
 */
#ifndef WINDOWING_SPANS_TABLE_H
#define WINDOWING_SPANS_TABLE_H

#include "record/spans_query.h"

extern void spans_table_complete(Level *level, Oid table, const SpansQuery *query,
								 const SpanTable *before);
extern void spans_table_watch(const Stream *stream, const SpansQuery *query,
							  const SpanTable *spans);

#endif /* WINDOWING_SPANS_TABLE_H */
