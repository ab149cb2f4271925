/*
 * ddl.h
 *		How streams follow, or refuse, DDL on their relations.
 */
#ifndef WINDOWING_DDL_H
#define WINDOWING_DDL_H

#include "nodes/parsenodes.h"

#include "stream/catalog/catalog.h"

extern void ddl_init(void);

/* drop.c */
extern bool drop_follow(const Stream *stream, Node *statement);
extern void drop_broken_streams(void);

/* follow.c */
extern void follow_name(const Stream *stream);
extern void follow_schema(const Stream *stream);
extern void follow_owner(const Stream *stream);
extern void follow_result_column(Stream *stream, const char *from, const char *to);
extern void follow_source_columns(Stream *stream);
extern void follow_set_aside(const Stream *stream, const char *column);

/* protect.c */
extern void protect_parts(const Stream *stream);
extern void protect_source(const Stream *stream);
extern void protect_triggers_enabled(const List *tables);
extern void protect_from_new_trigger(Oid oid);
extern void protect_from_statement(Node *statement);

/* protect_types.c */
extern void protect_row_types(const List *relations);

/* recapture.c */
typedef struct Recapture Recapture;

extern Recapture *recapture_begin(Oid result, const AlterTableStmt *statement);
extern void recapture_end(const Recapture *recapture);

#endif /* WINDOWING_DDL_H */
