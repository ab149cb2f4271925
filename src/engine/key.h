/*
 * key.h
 *		The values that rows are grouped by.
 */
#ifndef WINDOWING_KEY_H
#define WINDOWING_KEY_H

#include "access/tupdesc.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"

typedef struct KeyColumn
{
	Oid type;
	Oid collation; /* for ordering: any that agrees with the column's on what is equal */
	Oid less;	   /* the ordering operator */
	int16 length;
	bool byval;
	SortSupportData sort;
} KeyColumn;

typedef struct KeyDesc
{
	int count;
	KeyColumn columns[FLEXIBLE_ARRAY_MEMBER];
} KeyDesc;

typedef struct Key
{
	Datum *values;
	bool *isnull;
} Key;

extern KeyDesc *key_desc_create(TupleDesc row, int first, int count);
extern void key_set_order(KeyDesc *desc, int place, Oid less, Oid collation);
extern Oid key_collation(Oid collation);
extern int key_compare(KeyDesc *desc, Key a, Key b);
extern int64 key_prefix(const KeyDesc *desc, Key key);
extern uint32 key_hash_bytes(const KeyDesc *desc, Key key);
extern Tuplesortstate *key_begin_sort(const KeyDesc *desc, TupleDesc row, int first, int nnumbers);
extern Key key_copy(const KeyDesc *desc, Key key);

#endif /* WINDOWING_KEY_H */
