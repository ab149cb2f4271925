/*
 * triggers.h
 *		Creates and drops the capture triggers.
 */
#ifndef WINDOWING_TRIGGERS_H
#define WINDOWING_TRIGGERS_H

#include "stream/definition/definition.h"

extern void triggers_create(const Stream *stream, const Definition *definition);
extern bool triggers_have_same_arguments(const Definition *a, const Definition *b);
extern void triggers_drop(const Stream *stream);
extern void triggers_update_outdated(Oid table);

extern void triggers_adjust_truncate(Oid table);
extern List *triggers_tables(const Stream *stream);
extern void triggers_adjust_all(const List *tables);
extern void triggers_make_way(Oid table, const char *name);

#endif /* WINDOWING_TRIGGERS_H */
