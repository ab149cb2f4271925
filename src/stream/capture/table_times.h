/*
 * table_times.h
 *		The times that one table of a source has rows for.
 */
#ifndef WINDOWING_TABLE_TIMES_H
#define WINDOWING_TABLE_TIMES_H

#include "stream/catalog/trigger_catalog.h"

extern Span table_times_allowed(Oid table, const CaptureTrigger *on_source);
extern Span table_times_find(Oid table, const CaptureTrigger *on_source);

#endif /* WINDOWING_TABLE_TIMES_H */
