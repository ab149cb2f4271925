/*
 * dump_copy.h
 *		The copy of a stream's catalog row that a dump of the schema carries.
 */
#ifndef WINDOWING_DUMP_COPY_H
#define WINDOWING_DUMP_COPY_H

#include "stream/catalog/catalog.h"

extern void dump_copy_revive(Oid table);

#endif /* WINDOWING_DUMP_COPY_H */
