/*
 * create.h
 *		Creating a stream.
 */
#ifndef WINDOWING_CREATE_H
#define WINDOWING_CREATE_H

#include "storage/lockdefs.h"

#include "stream/definition/definition.h"

/* create.c */
extern bool create_would_cascade(const char *query);
extern void create_default_idle_timeout(Stream *stream, const Definition *definition);
extern void create_check_options(const Stream *stream, const Definition *definition);
extern Bitmapset *create_captured_columns(const Definition *definition, bool with_primary_key);
extern void create_choose_columns(Stream *stream, const Definition *definition, List *watermark_by,
								  bool is_cascade);
extern void create_add_source(Stream *stream, const Definition *source);
extern void create_complete_source(Stream *stream, const Definition *source);
extern Stream *create_lock_source(Oid source, LOCKMODE mode);
extern bool create_is_same_query(const Stream *stream, Query *query);
extern void create_check_plans(Stream *stream);
extern void create_for_recording(void (*work)(void *argument), void *argument);
extern void stream_make_recording(Oid result, Oid view);

/* adopt.c */
extern void adopt_lock_table(Oid table, Oid owner);
extern void adopt_columns(Oid table, TupleDesc columns);
extern void adopt_result(const Stream *stream, const Definition *definition);

#endif /* WINDOWING_CREATE_H */
