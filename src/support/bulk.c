/*
 * bulk.c
 *		Inserts rows a page at a time, as COPY does, where no one could tell that from an INSERT.
 *
 * That spares each row a WAL record and a lock on a page, and the statement its parsing and planning.
 *
 * Rows come by key, so their entries would be scattered over an index on their time. Of many rows, the entries
 * for each B-tree that checks nothing are therefore sorted, and inserted last.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "support/bulk.h"
#include "support/managed.h"

#define MAX_BATCH_ROWS 256
#define MAX_BATCH_BYTES 65536

/* Fewer rows reach so few pages that a sort gains nothing. */
#define MIN_SORTED_ROWS 50000

typedef struct SortedIndex
{
	Relation relation;
	IndexInfo *info;
	Tuplesortstate *entries;
} SortedIndex;

typedef struct Bulk
{
	EState *estate;
	ResultRelInfo *target;
	List *sorted; /* the SortedIndexes */
	int count;
	Size bytes;
	TupleTableSlot *slots[MAX_BATCH_ROWS]; /* each is made when it is first wanted */
} Bulk;

/* Would an INSERT by this user do nothing but to store the rows, and check them for NULLs and in the indexes? */
static bool
is_plain(Relation table)
{
	const TriggerDesc *triggers = table->trigdesc;
	const TupleConstr *constraints = RelationGetDescr(table)->constr;
	Oid relid = RelationGetRelid(table);

	/* An auditor, such as pgaudit, must see the statement. */
	if (ExecutorCheckPerms_hook != NULL)
		return false;
	if (triggers != NULL &&
		(triggers->trig_insert_before_row || triggers->trig_insert_after_row ||
		 triggers->trig_insert_before_statement || triggers->trig_insert_after_statement))
		return false;
	return table->rd_rel->relkind == RELKIND_RELATION &&
		   table->rd_rel->relam == HEAP_TABLE_AM_OID && !table->rd_rel->relispartition &&
		   table->rd_rules == NULL && (constraints == NULL || constraints->num_check == 0) &&
		   !XactReadOnly && check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED &&
		   pg_class_aclcheck(relid, GetUserId(), ACL_INSERT) == ACLCHECK_OK &&
		   object_aclcheck(NamespaceRelationId, RelationGetNamespace(table), GetUserId(),
						   ACL_USAGE) == ACLCHECK_OK &&
		   managed_table_kind(relid) == NULL;
}

/* Has a table just these columns, so that no value needs a cast or a default? */
static bool
has_columns(TupleDesc table, TupleDesc columns)
{
	if (table->natts != columns->natts)
		return false;
	for (int i = 0; i < table->natts; i++)
	{
		Form_pg_attribute own = TupleDescAttr(table, i);
		Form_pg_attribute given = TupleDescAttr(columns, i);

		if (own->attisdropped || own->attgenerated || own->attidentity ||
			strcmp(NameStr(own->attname), NameStr(given->attname)) != 0 ||
			own->atttypid != given->atttypid ||
			(own->atttypmod >= 0 && own->atttypmod != given->atttypmod))
			return false;
	}
	return true;
}

/* Takes over those of the target's indexes whose entries can wait. */
static void
begin_sorts(Bulk *bulk)
{
	ResultRelInfo *target = bulk->target;

	for (int i = 0; i < target->ri_NumIndices; i++)
	{
		Relation relation = target->ri_IndexRelationDescs[i];
		IndexInfo *info = target->ri_IndexRelationInfo[i];
		SortedIndex *index;

		if (relation->rd_rel->relam != BTREE_AM_OID || !info->ii_ReadyForInserts ||
			info->ii_Unique || info->ii_ExclusionOps != NULL || info->ii_Predicate != NIL)
			continue;
		index = palloc(sizeof(SortedIndex));
		*index =
			(SortedIndex){relation, info,
						  tuplesort_begin_index_btree(
							  target->ri_RelationDesc, relation, false, false,
							  Max(work_mem / target->ri_NumIndices, 64), NULL, TUPLESORT_NONE)};
		bulk->sorted = lappend(bulk->sorted, index);

		/* The executor passes over it then. */
		info->ii_ReadyForInserts = false;
	}
}

static void
sort_entries(Bulk *bulk, TupleTableSlot *row)
{
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	ListCell *lc;

	GetPerTupleExprContext(bulk->estate)->ecxt_scantuple = row;
	foreach(lc, bulk->sorted)
	{
		SortedIndex *index = lfirst(lc);

		FormIndexDatum(index->info, row, bulk->estate, values, isnull);
		tuplesort_putindextuplevalues(index->entries, index->relation, &row->tts_tid, values,
									  isnull);
	}
}

static void
end_sort(Bulk *bulk, const SortedIndex *index)
{
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	IndexTuple entry;

	tuplesort_performsort(index->entries);
	while ((entry = tuplesort_getindextuple(index->entries, true)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(bulk->estate));

		CHECK_FOR_INTERRUPTS();
		index_deform_tuple(entry, RelationGetDescr(index->relation), values, isnull);
		(void) index_insert(index->relation, values, isnull, &entry->t_tid,
							bulk->target->ri_RelationDesc, UNIQUE_CHECK_NO, false, index->info);
		MemoryContextSwitchTo(caller);
		ResetPerTupleExprContext(bulk->estate);
	}
	tuplesort_end(index->entries);
}

static void
write_batch(Bulk *bulk)
{
	table_multi_insert(bulk->target->ri_RelationDesc, bulk->slots, bulk->count,
					   bulk->estate->es_output_cid, 0, NULL);
	for (int i = 0; i < bulk->count; i++)
	{
		if (bulk->target->ri_NumIndices > 0)
			compat_insert_index_entries(bulk->target, bulk->slots[i], bulk->estate);
		sort_entries(bulk, bulk->slots[i]);
		ExecClearTuple(bulk->slots[i]);
	}
	ResetPerTupleExprContext(bulk->estate);
	bulk->count = 0;
	bulk->bytes = 0;
}

static void
add_row(Bulk *bulk, TupleTableSlot *row)
{
	TupleDesc desc = RelationGetDescr(bulk->target->ri_RelationDesc);
	TupleTableSlot **slot = &bulk->slots[bulk->count++];
	MemoryContext caller;
	HeapTuple tuple;

	if (*slot == NULL)
		*slot = ExecInitExtraTupleSlot(bulk->estate, desc, &TTSOpsHeapTuple);
	tuple = heap_tuple_from_minimal_tuple(ExecFetchSlotMinimalTuple(row, NULL));
	ExecStoreHeapTuple(tuple, *slot, true);
	bulk->bytes += tuple->t_len;

	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(bulk->estate));
	if (desc->constr != NULL)
		ExecConstraints(bulk->target, *slot, bulk->estate);
	if (bulk->count == MAX_BATCH_ROWS || bulk->bytes >= MAX_BATCH_BYTES)
		write_batch(bulk);
	MemoryContextSwitchTo(caller);
}

static void
insert_rows(Relation table, TupleDesc columns, Tuplestorestate *rows)
{
	Bulk bulk = {CreateExecutorState()};
	MemoryContext caller = MemoryContextSwitchTo(bulk.estate->es_query_cxt);
	TupleTableSlot *row = ExecInitExtraTupleSlot(bulk.estate, columns, &TTSOpsMinimalTuple);
	ListCell *lc;

	bulk.estate->es_snapshot = GetActiveSnapshot();
	bulk.estate->es_output_cid = GetCurrentCommandId(true);
	bulk.target = makeNode(ResultRelInfo);
	InitResultRelInfo(bulk.target, table, 0, NULL, 0);
	ExecOpenIndices(bulk.target, false);
	if (tuplestore_tuple_count(rows) >= MIN_SORTED_ROWS)
		begin_sorts(&bulk);

	tuplestore_select_read_pointer(rows, 0);
	tuplestore_rescan(rows);
	while (tuplestore_gettupleslot(rows, true, false, row))
	{
		CHECK_FOR_INTERRUPTS();
		add_row(&bulk, row);
	}
	if (bulk.count > 0)
		write_batch(&bulk);
	foreach(lc, bulk.sorted)
		end_sort(&bulk, lfirst(lc));

	ExecResetTupleTable(bulk.estate->es_tupleTable, false);
	ExecCloseIndices(bulk.target);
	MemoryContextSwitchTo(caller);
	FreeExecutorState(bulk.estate);
}

/* Returns false, having inserted nothing, if it takes a statement. */
bool
bulk_insert(Oid table, TupleDesc columns, Tuplestorestate *rows)
{
	Relation relation = table_open(table, RowExclusiveLock);
	bool can_insert = has_columns(RelationGetDescr(relation), columns) && is_plain(relation);

	if (can_insert)
	{
		CommandCounterIncrement();
		PushActiveSnapshot(GetTransactionSnapshot());
		insert_rows(relation, columns, rows);
		PopActiveSnapshot();
		CommandCounterIncrement();
	}
	table_close(relation, NoLock);
	return can_insert;
}
