/*
 * blueprint.h
 *		The copy of a stream's catalog row that a dump of the schema carries.
 */
#ifndef WINDOWING_BLUEPRINT_H
#define WINDOWING_BLUEPRINT_H

#include "stream/catalog/catalog.h"

extern bool blueprint_is_current(const Stream *stream);
extern void blueprint_write(const Stream *stream);
extern void blueprint_revive(Oid table);

#endif /* WINDOWING_BLUEPRINT_H */
