/*
 * retype.h
 *		Lets a view follow a change of type in a column that it reads.
 */
#ifndef WINDOWING_RETYPE_H
#define WINDOWING_RETYPE_H

#include "nodes/parsenodes.h"

extern List *retype_views_above(Oid relation);
extern Oid retype_view_of_rule(Oid rule);
extern List *retype_find_views(Oid table, AttrNumber column);
extern void retype_release_column(Oid view, Oid table, AttrNumber column);
extern Query *retype_view_query(Oid view);
extern char *retype_query_text(Query *query);
extern Query *retype_parse(const char *text);
extern void retype_view(Oid view, const char *text);

#endif /* WINDOWING_RETYPE_H */
