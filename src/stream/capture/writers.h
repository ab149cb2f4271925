/*
 * writers.h
 *		The other transactions that are writing to a stream's sources.
 */
#ifndef WINDOWING_WRITERS_H
#define WINDOWING_WRITERS_H

#include "nodes/pg_list.h"

typedef struct Writer
{
	int64 id;	/* its virtual transaction id */
	int pid;	/* 0 for a prepared transaction */
	Oid source; /* one of the tables that it writes to */
} Writer;

extern Writer *writers_list(const List *sources, int *count);
extern const Writer *writers_find_open(const List *sources, const int64 *ids, int count);

#endif /* WINDOWING_WRITERS_H */
