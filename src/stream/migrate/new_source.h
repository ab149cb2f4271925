/*
 * new_source.h
 *		Moves a stream from one table to another that has the same columns.
 */
#ifndef WINDOWING_NEW_SOURCE_H
#define WINDOWING_NEW_SOURCE_H

#include "stream/definition/definition.h"

extern RangeTblEntry *new_source_entry(Query *query, Oid source);
extern char *new_source_query(const Stream *stream, const RangeTblEntry *target);
extern void new_source_catch_up(Stream *stream, const Definition *definition, Oid old_source);

#endif /* WINDOWING_NEW_SOURCE_H */
