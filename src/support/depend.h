/*
 * depend.h
 *		What the system catalogs say about an object's owner and its dependencies.
 */
#ifndef WINDOWING_DEPEND_H
#define WINDOWING_DEPEND_H

#include "nodes/pg_list.h"

extern Oid relation_owner(Oid relation);
extern List *depend_dependents(Oid catalog, Oid object, Oid other_catalog);
extern List *depend_references(Oid catalog, Oid object, Oid other_catalog);

#endif /* WINDOWING_DEPEND_H */
