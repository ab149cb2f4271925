/*
 * records.h
 *		Sorting and looking up any number of small records, in bounded memory.
 *
 * A record is a struct whose members are all int64.
 */
#ifndef WINDOWING_RECORDS_H
#define WINDOWING_RECORDS_H

typedef struct RecordSort RecordSort;
typedef struct RecordTable RecordTable;

/* Sorts a type of record by some of its members, given by offsetof. */
#define RECORD_SORT(type, ...)                                                                     \
	record_sort_create(sizeof(type), (size_t[]){__VA_ARGS__},                                      \
					   sizeof((size_t[]){__VA_ARGS__}) / sizeof(size_t))

extern RecordSort *record_sort_create(size_t size, const size_t *keys, int nkeys);
extern void record_sort_put(RecordSort *sort, const void *record);
extern bool record_sort_next(RecordSort *sort, void *record);
extern void record_sort_end(RecordSort *sort);

extern RecordTable *record_table_create(RecordSort *sort);
extern const void *record_table_find(RecordTable *table, int64 first, int64 second);
extern void record_table_end(RecordTable *table);

#endif /* WINDOWING_RECORDS_H */
