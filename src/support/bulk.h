/*
 * bulk.h
 *		Inserts many rows into a table at once.
 */
#ifndef WINDOWING_BULK_H
#define WINDOWING_BULK_H

#include "access/tupdesc.h"
#include "utils/tuplestore.h"

extern bool bulk_insert(Oid table, TupleDesc columns, Tuplestorestate *rows);

#endif /* WINDOWING_BULK_H */
