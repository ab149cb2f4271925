/*
 * table.h
 *		Direct access to tables by their B-tree indexes, without SQL and without rights.
 */
#ifndef WINDOWING_TABLE_H
#define WINDOWING_TABLE_H

#include "access/genam.h"
#include "catalog/indexing.h"
#include "executor/tuptable.h"
#include "lib/stringinfo.h"
#include "utils/resowner.h"

/* One of our own tables: a heap with plain indexes, no triggers and no constraints to check. */
typedef struct Table
{
	Relation relation;
	MemoryContext context;
	CatalogIndexState indexes; /* opened at the first write */
} Table;

/*
 * A scan of an index, that can be started again and again with new values. Its memory and its
 * pinned buffers stay where it was opened, so it can be used in a subtransaction, or in a memory
 * context, that it outlives.
 */
typedef struct Cursor
{
	MemoryContext context;
	ResourceOwner resources;
	Relation index;
	IndexScanDesc scan;
	TupleTableSlot *row;
	bool is_unique;	 /* a snapshot sees at most one of the rows that have equal index entries */
	bool has_peeked; /* the scan is on an entry that has yet to be looked at */
	bool is_at_end;	 /* or has found that there is none */
	int64
		hidden; /* counts the entries passed over that the snapshot does not see, but an older may */
	StringInfoData versions; /* see fetch_among_versions */
	int nconditions;
	ScanKeyData conditions[FLEXIBLE_ARRAY_MEMBER];
} Cursor;

extern Table table_begin(Oid relid, bool for_writing);
extern void table_put(Table *table, ItemPointer old, Datum *values, bool *isnull);
extern void table_end(Table *table);

extern bool table_row_may_not_fit(TupleDesc desc, Size extra);
extern bool table_row_fits(TupleDesc desc, const Datum *values, const bool *isnull, Size extra);
extern uint64 table_count_blocks(Oid relid);
extern Oid table_find_index(Relation relation, const List *columns);
extern Oid table_index(Relation relation, int first, int count, const List *others);

extern Cursor *cursor_open(Relation relation, Oid index, Snapshot snapshot, int nequal, bool from,
						   bool until);
extern void cursor_set(Cursor *cursor, int condition, Datum value, bool isnull);
extern void cursor_start(Cursor *cursor);
extern bool cursor_next(Cursor *cursor, ScanDirection direction);
extern void cursor_close(Cursor *cursor);

#endif /* WINDOWING_TABLE_H */
