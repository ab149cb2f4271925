/*
 * table.c
 *		Reads and writes tables a row at a time.
 *
 * A pass looks up thousands of keys, which may be NULL. SQL can use no index for IS NOT DISTINCT
 * FROM, and would cost ten times as much if it could.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heaptoast.h"
#include "access/htup_details.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "support/table.h"

#define ENTRY_SHAPE (INDEX_SIZE_MASK | INDEX_NULL_MASK)

/* Of one row, that are gathered at a time. */
#define MAX_VERSIONS (1024 * 1024)

Table
table_begin(Oid relid, bool for_writing)
{
	return (Table){table_open(relid, for_writing ? RowExclusiveLock : AccessShareLock),
				   CurrentMemoryContext};
}

/* Inserts a row, or replaces the one at "old" if that is given and valid. */
void
table_put(Table *table, ItemPointer old, Datum *values, bool *isnull)
{
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(table->relation), values, isnull);

	if (table->indexes == NULL)
	{
		/* The caller's context may be gone before the table is closed. */
		MemoryContext caller = MemoryContextSwitchTo(table->context);

		table->indexes = CatalogOpenIndexes(table->relation);
		MemoryContextSwitchTo(caller);
	}

	if (ItemPointerIsValid(old))
		CatalogTupleUpdateWithInfo(table->relation, old, tuple, table->indexes);
	else
		CatalogTupleInsertWithInfo(table->relation, tuple, table->indexes);
	heap_freetuple(tuple);
}

/* The lock is kept until the transaction ends. */
void
table_end(Table *table)
{
	if (table->indexes != NULL)
		CatalogCloseIndexes(table->indexes);
	table_close(table->relation, NoLock);
}

static bool
is_index_on(Relation index, const List *columns)
{
	Form_pg_index form = index->rd_index;
	ListCell *lc;

	if (index->rd_rel->relam != BTREE_AM_OID || !form->indisvalid ||
		form->indnkeyatts != list_length(columns) || RelationGetIndexPredicate(index) != NIL)
		return false;
	foreach(lc, columns)
	{
		int place = foreach_current_index(lc);

		if (form->indkey.values[place] != lfirst_int(lc) || index->rd_indoption[place] != 0)
			return false;
	}
	return true;
}

/* The oldest plain B-tree index on just these attribute numbers, or InvalidOid. */
Oid
table_find_index(Relation relation, const List *columns)
{
	List *indexes = RelationGetIndexList(relation);
	Oid found = InvalidOid;

	for (int i = 0; i < list_length(indexes) && !OidIsValid(found); i++)
	{
		Relation index = index_open(list_nth_oid(indexes, i), AccessShareLock);

		if (is_index_on(index, columns))
			found = RelationGetRelid(index);
		index_close(index, AccessShareLock);
	}
	list_free(indexes);
	return found;
}

/* The index that must be there on "count" columns from "first", and then on some others, from 0. */
Oid
table_index(Relation relation, int first, int count, const List *others)
{
	List *columns = NIL;
	ListCell *lc;
	Oid index;

	for (int i = 0; i < count; i++)
		columns = lappend_int(columns, first + i + 1);
	foreach(lc, others)
		columns = lappend_int(columns, lfirst_int(lc) + 1);

	index = table_find_index(relation, columns);
	if (!OidIsValid(index))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("table \"%s\" lacks an index that its stream needs",
				   RelationGetRelationName(relation)),
			errhint(
				"If it was dropped, create it again. A result table needs a unique index on its keys and its window."));
	list_free(columns);
	return index;
}

static void
add_condition(Cursor *cursor, int column, StrategyNumber strategy)
{
	Relation index = cursor->index;
	Oid type = index->rd_opcintype[column];
	Oid member = get_opfamily_member(index->rd_opfamily[column], type, type, (int16) strategy);

	ScanKeyEntryInitialize(&cursor->conditions[cursor->nconditions++], 0, (AttrNumber) (column + 1),
						   strategy, InvalidOid, index->rd_indcollation[column], get_opcode(member),
						   (Datum) 0);
}

/*
 * The conditions are: equality on the index's first "nequal" columns, and then on the next
 * column >= if "from" and <= if "until". They are numbered in that order.
 */
Cursor *
cursor_open(Relation relation, Oid index, Snapshot snapshot, int nequal, bool from, bool until)
{
	Cursor *cursor = palloc0(offsetof(Cursor, conditions) + (nequal + 2) * sizeof(ScanKeyData));

	cursor->context = CurrentMemoryContext;
	cursor->resources = CurrentResourceOwner;
	cursor->index = index_open(index, AccessShareLock);
	for (int i = 0; i < nequal; i++)
		add_condition(cursor, i, BTEqualStrategyNumber);
	if (from)
		add_condition(cursor, nequal, BTGreaterEqualStrategyNumber);
	if (until)
		add_condition(cursor, nequal, BTLessEqualStrategyNumber);

	cursor->scan = compat_index_beginscan(relation, cursor->index, snapshot, cursor->nconditions);
	cursor->scan->xs_want_itup = true;
	cursor->row = table_slot_create(relation, NULL);
	cursor->is_unique = cursor->index->rd_index->indisunique;
	return cursor;
}

/* NULL is equal to NULL. The value must last until the scan is done. */
void
cursor_set(Cursor *cursor, int condition, Datum value, bool isnull)
{
	Assert(condition >= 0 && condition < cursor->nconditions);
	cursor->conditions[condition].sk_flags = isnull ? SK_ISNULL | SK_SEARCHNULL : 0;
	cursor->conditions[condition].sk_argument = value;
}

void
cursor_start(Cursor *cursor)
{
	MemoryContext context = MemoryContextSwitchTo(cursor->context);
	ResourceOwner resources = CurrentResourceOwner;

	CurrentResourceOwner = cursor->resources;
	index_rescan(cursor->scan, cursor->conditions, cursor->nconditions, NULL, 0);
	cursor->has_peeked = cursor->is_at_end = false;
	CurrentResourceOwner = resources;
	MemoryContextSwitchTo(context);
}

/*
 * An old snapshot keeps all versions of a row in the table and in the index, and each pass would visit them
 * all. But equal entries are in the order of their places, and the newest version mostly has the last. So this
 * gathers the entries that are equal to the current one, and tries them from that end.
 */
static bool
fetch_among_versions(Cursor *cursor, ScanDirection direction)
{
	IndexScanDesc scan = cursor->scan;
	StringInfo versions = &cursor->versions;
	int size = (int) (IndexTupleSize(scan->xs_itup) - sizeof(IndexTupleData));
	int shape = scan->xs_itup->t_info & ENTRY_SHAPE;
	int count = 0;

	/* The entry's values come first, and then the places. */
	if (versions->data == NULL)
		initStringInfo(versions);
	resetStringInfo(versions);
	appendBinaryStringInfo(versions, (char *) (scan->xs_itup + 1), size);
	while (count < MAX_VERSIONS && !cursor->has_peeked && !cursor->is_at_end)
	{
		if (index_getnext_tid(scan, direction) == NULL)
			cursor->is_at_end = true;
		else if ((scan->xs_itup->t_info & ENTRY_SHAPE) != shape ||
				 memcmp(scan->xs_itup + 1, versions->data, size) != 0)
			cursor->has_peeked = true;
		else
		{
			appendBinaryStringInfo(versions, (char *) &scan->xs_heaptid, sizeof(ItemPointerData));
			count++;
		}
	}

	for (int i = 0; i < count; i++)
	{
		ItemPointer places = (ItemPointer) (versions->data + size);
		ItemPointerData place = places[ScanDirectionIsForward(direction) ? count - 1 - i : i];
		bool call_again = false;

		CHECK_FOR_INTERRUPTS();
		if (table_index_fetch_tuple(scan->xs_heapfetch, &place, scan->xs_snapshot, cursor->row,
									&call_again, NULL))
			return true;
	}
	cursor->hidden += count;
	return false;
}

static bool
fetch_next(Cursor *cursor, ScanDirection direction)
{
	IndexScanDesc scan = cursor->scan;

	if (!IsMVCCSnapshot(scan->xs_snapshot))
		return index_getnext_slot(scan, direction, cursor->row);
	while (!cursor->is_at_end && (cursor->has_peeked || index_getnext_tid(scan, direction) != NULL))
	{
		cursor->has_peeked = false;
		if (index_fetch_heap(scan, cursor->row))
			return true;

		/* An entry that no one needs any more is being marked as dead, and will cost nothing next time. */
		if (scan->kill_prior_tuple)
			continue;
		if (cursor->is_unique && fetch_among_versions(cursor, direction))
			return true;
		cursor->hidden++;
	}
	return false;
}

/* Moves to the next row, and takes it apart. The direction must stay the same until the next start. */
bool
cursor_next(Cursor *cursor, ScanDirection direction)
{
	MemoryContext context = MemoryContextSwitchTo(cursor->context);
	ResourceOwner resources = CurrentResourceOwner;
	bool found;

	CHECK_FOR_INTERRUPTS();
	CurrentResourceOwner = cursor->resources;
	found = fetch_next(cursor, direction);
	CurrentResourceOwner = resources;
	MemoryContextSwitchTo(context);
	if (found)
		slot_getallattrs(cursor->row);
	return found;
}

void
cursor_close(Cursor *cursor)
{
	if (cursor == NULL)
		return;
	ExecDropSingleTupleTableSlot(cursor->row);
	index_endscan(cursor->scan);
	index_close(cursor->index, NoLock);
	if (cursor->versions.data != NULL)
		pfree(cursor->versions.data);
	pfree(cursor);
}

/* Could a row with these columns, and "extra" bytes beside them, be too large for a page? */
bool
table_row_may_not_fit(TupleDesc desc, Size extra)
{
	Size size = MAXALIGN(SizeofHeapTupleHeader + BITMAPLEN(desc->natts + extra)) + extra;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (column->attlen < 0 && column->attstorage == TYPSTORAGE_PLAIN)
			return true;
		size += MAXALIGN(column->attlen < 0 ? TOAST_POINTER_SIZE : column->attlen);
	}
	return size > MaxHeapTupleSize;
}

/* Does such a row fit, once all values have been toasted that can be? */
bool
table_row_fits(TupleDesc desc, const Datum *values, const bool *isnull, Size extra)
{
	Size size = MAXALIGN(SizeofHeapTupleHeader + BITMAPLEN(desc->natts + extra)) + extra;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		Size length;

		if (isnull[i])
			continue;
		length =
			column->attlen == -1 ? toast_raw_datum_size(values[i]) : (Size) Max(column->attlen, 0);
		if (column->attlen == -1 && column->attstorage != TYPSTORAGE_PLAIN)
			length = Min(length, MAXALIGN(TOAST_POINTER_SIZE));
		size = att_align_nominal(size, column->attalign) + length;
	}
	return size <= MaxHeapTupleSize;
}

/* Of a table and its partitions, which it locks. */
uint64
table_count_blocks(Oid relid)
{
	uint64 blocks = 0;
	ListCell *lc;

	foreach(lc, find_all_inheritors(relid, AccessShareLock, NULL))
	{
		Relation table = table_open(lfirst_oid(lc), AccessShareLock);

		if (RELKIND_HAS_STORAGE(table->rd_rel->relkind))
			blocks += RelationGetNumberOfBlocks(table);
		table_close(table, AccessShareLock);
	}
	return blocks;
}
