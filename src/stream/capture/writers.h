/*
 * writers.h
 *		The other transactions that are writing to a source.
 */
#ifndef WINDOWING_WRITERS_H
#define WINDOWING_WRITERS_H

typedef struct Writer
{
	int64 id; /* its virtual transaction id */
	int pid;  /* 0 for a prepared transaction */
} Writer;

extern Writer *writers_list(Oid source, int *count);
extern const Writer *writers_find_open(Oid source, const int64 *ids, int count);

#endif /* WINDOWING_WRITERS_H */
