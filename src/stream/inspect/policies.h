/*
 * policies.h
 *		Makes the views of a stream obey the row security policies of its result table.
 */
#ifndef WINDOWING_POLICIES_H
#define WINDOWING_POLICIES_H

#include "nodes/parsenodes.h"

#include "stream/catalog/catalog.h"

/* Is this one of our views on this result table? */
typedef bool (*ResultViewTest)(Oid view, Oid result);

extern void policies_init(void);
extern void policies_register_views(ResultViewTest test);
extern bool policies_is_view_of(const Stream *stream, Oid view);
extern List *policies_conditions(Oid table, Index index, Oid reader);

#endif /* WINDOWING_POLICIES_H */
