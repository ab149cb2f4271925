/*
 * relations.h
 *		Creates the relations that a stream is made of.
 */
#ifndef WINDOWING_RELATIONS_H
#define WINDOWING_RELATIONS_H

#include "stream/definition/definition.h"
#include "stream/step/result_logs.h"

/* The longest of the endings that a stream's name is given. */
#define LONGEST_SUFFIX "_changes"

extern void relations_check_name(const char *name);
extern Oid relations_find_beside(const Stream *stream, const char *suffix);

/* Each sets its part of the stream. These belong to the current user. */
extern void relations_create_result(Stream *stream, const Definition *definition, Oid schema,
									const char *name);
extern char *relations_late_suffix(const Stream *stream);
extern void relations_create_inbox(Stream *stream);
extern void relations_create_late(Stream *stream, const Definition *definition);
extern void relations_create_log(Stream *stream, const Definition *definition,
								 const ResultLog *log);
extern void relations_create_live(Stream *stream, const Definition *definition);

/* These belong to the extension's owner, in the schema "windowing". */
extern void relations_create_query_view(Stream *stream, Query *query);
extern void relations_create_column_view(Stream *stream, const Bitmapset *attributes);
extern Oid relations_create_internal(const char *name, const char *label, const char *columns);
extern void relations_create_storage(Stream *stream, const Definition *definition);

extern void relations_drop_index_of_long(const Stream *stream);
extern void relations_require_index(Oid table, const char *definition, bool is_unique);
extern void relations_index_result(const Stream *stream, const Definition *definition);
extern void relations_refuse_reserved_names(TupleDesc columns, TupleDesc reserved,
											const char *relation);
extern void relations_tie_to_result(const Stream *stream);

/* logs.c */
extern void logs_create(Stream *stream, const Definition *definition, bool adopts);
extern void logs_follow_options(Stream *stream, const Definition *definition);
extern void logs_keep_late_entries(const Stream *side);
extern void logs_leave(Stream *stream);

#endif /* WINDOWING_RELATIONS_H */
