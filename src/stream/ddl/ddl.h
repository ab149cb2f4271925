/*
 * ddl.h
 *		How streams follow, or refuse, DDL on their relations.
 */
#ifndef WINDOWING_DDL_H
#define WINDOWING_DDL_H

#include "nodes/parsenodes.h"

#include "stream/step/execution.h"

extern void ddl_init(void);

/* drop.c */
extern bool drop_follow(const Stream *stream, Node *statement);
extern void drop_source(const Stream *stream);
extern void drop_broken_streams(void);

/* follow.c */
extern void follow_name(const Stream *stream);
extern void follow_schema(const Stream *stream);
extern void follow_owner(const Stream *stream);
extern void follow_result_column(Stream *stream, const char *from, const char *to);
extern void follow_source_columns(const Stream *stream);
extern void follow_set_aside(const Stream *stream, const char *column);

/* protect.c */
extern void protect_parts(const Stream *stream);
extern void protect_source(const Stream *stream);
extern void protect_triggers_enabled(const List *tables);
extern void protect_dropped_triggers(const List *tables);
extern void protect_from_new_trigger(Oid oid);
extern void protect_from_statement(Node *statement);
extern List *protect_note_view_readers(Oid view);
extern void protect_view_readers(const List *readers);

/* protect_types.c */
extern void protect_row_types(const List *relations);
extern void protect_column_type(const Stream *stream, Oid table, const AlterTableCmd *command);
extern Query *protect_widened_query(const Stream *stream, const Definition *old, const char *text);

/* recapture.c */
typedef struct Recapture Recapture;

extern Bitmapset *recapture_needed_attributes(const Stream *stream);
extern Recapture *recapture_begin(Oid result, int source, const AlterTableStmt *statement,
								  bool is_under_way);
extern void recapture_end(const Recapture *recapture);

/* widen.c */
extern List *widen_begin(Oid table, const AlterTableStmt *statement);
extern void widen_queries(const List *widenings);
extern void widen_end(const List *widenings);
extern void widen_lock_relations(const Stream *stream);
extern void widen_state(Stream *stream, const Execution *old);
extern void widen_table(Oid table, TupleDesc wanted);
extern void widen_results(const Stream *stream);

#endif /* WINDOWING_DDL_H */
