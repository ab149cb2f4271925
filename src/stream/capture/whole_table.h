/*
 * whole_table.h
 *		Captures the rows that come or go with a whole table.
 */
#ifndef WINDOWING_WHOLE_TABLE_H
#define WINDOWING_WHOLE_TABLE_H

#include "nodes/pg_list.h"

extern List *whole_table_foresee_purges(Oid table);
extern void whole_table_purge(const List *purges);
extern void whole_table_detach(Oid partition);
extern void whole_table_attach(Oid partition);

#endif /* WINDOWING_WHOLE_TABLE_H */
