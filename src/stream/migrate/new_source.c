/*
 * new_source.c
 *		Moves a stream from one table to another that has the same columns.
 *
 * The new table may be empty, or a copy of all the old rows or of the recent ones, and may have rows of
 * its own. So the stream is told just how the two differ, as if one transaction had deleted the rows
 * that only the old table has, and had then inserted those that only the new one has. The usual rules
 * say whether that is a purge or a correction, and no row that both have is counted twice.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "stream/capture/buffer.h"
#include "stream/capture/delete_header.h"
#include "stream/catalog/stream.h"
#include "stream/migrate/new_source.h"
#include "stream/migrate/retype.h"
#include "stream/pass/pass.h"
#include "support/subplan.h"

/* Stands for the source in a query's text. */
#define PLACEHOLDER "windowing: the source"

typedef struct EntrySearch
{
	Oid table;
	RangeTblEntry *found;
} EntrySearch;

static List *
column_names(Oid table)
{
	Relation relation = relation_open(table, AccessShareLock);
	List *names = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(relation); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(relation), i);

		names = lappend(names,
						makeString(pstrdup(column->attisdropped ? "" : NameStr(column->attname))));
	}
	relation_close(relation, NoLock);
	return names;
}

static bool
search_entry(Node *node, EntrySearch *search)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, search_entry, search, QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, search_entry, search);
	search->found = (RangeTblEntry *) node;
	return search->found->rtekind == RTE_RELATION && search->found->relid == search->table;
}

/* Where a stream's query, as the parser gave it, names its source. */
RangeTblEntry *
new_source_entry(Query *query, Oid source)
{
	EntrySearch search = {source};

	if (!search_entry((Node *) query, &search))
		elog(ERROR, "a stream's query does not read relation %u", source);
	return search.found;
}

/* The text of a stream's query, with the table of "target" in place of its source, even in a view. */
char *
new_source_query(const Stream *stream, const RangeTblEntry *target)
{
	Query *query = retype_view_query(stream->parts[PART_QUERY_VIEW]);
	Oid source = stream->parts[PART_SOURCE];
	char *text;
	char *place;

	if (!list_member_oid(tables_named_in_query(query), source))
		(void) inline_from(query);

	/* A reference to a WITH query is written by its names alone, and needs nothing of the catalog. */
	*new_source_entry(query, source) =
		(RangeTblEntry){.type = T_RangeTblEntry,
						.rtekind = RTE_CTE,
						.ctename = PLACEHOLDER,
						.alias = makeAlias(target->eref->aliasname, NIL),
						.eref = makeAlias(target->eref->aliasname, column_names(source)),
						.inFromCl = true};
	text = retype_query_text(query);
	place = strstr(text, "\"" PLACEHOLDER "\"");
	return psprintf("%.*s%s%s%s", (int) (place - text), text, target->inh ? "" : "ONLY ",
					sql_relation_name(target->relid), place + strlen(PLACEHOLDER) + 2);
}

/* Each row that one table has more often than the other, with how much more often the new one has it. */
static char *
difference_query(const Definition *definition, Oid old_source)
{
	StringInfoData row;

	initStringInfo(&row);
	for (int i = 0; i < definition->captured->natts; i++)
	{
		int32 typmod = TupleDescAttr(definition->captured, i)->atttypmod;
		Oid type = getBaseTypeAndTypmod(TupleDescAttr(definition->captured, i)->atttypid, &typmod);

		appendStringInfo(&row, "%s%s::%s", i > 0 ? ", " : "",
						 definition_source_column(definition, i),
						 sql_type_name(type, typmod, InvalidOid));
	}

	/* GROUP BY takes its equality from the ORDER BY. That of *< is by bytes, and any type has it. */
	return psprintf("SELECT * FROM (SELECT image, sum(side) AS surplus FROM ("
					"SELECT ROW(%1$s) AS image, -1 AS side FROM %2$s UNION ALL "
					"SELECT ROW(%1$s), 1 FROM %3$s) AS every_row "
					"GROUP BY image ORDER BY image USING *<) AS counted "
					"WHERE surplus <> 0 ORDER BY surplus > 0",
					row.data, sql_own_rows(old_source), sql_own_rows(definition->source.relid));
}

static void
capture_surplus(CaptureSite *site, const GroupHeader *deleted, int width, Datum image,
				int64 surplus)
{
	HeapTupleHeader row = DatumGetHeapTupleHeader(image);
	GroupHeader inserted = {.kind = GROUP_INSERTED, .transaction = deleted->transaction};
	NullableDatum values[FUNC_MAX_ARGS];

	for (int i = 0; i < width; i++)
		values[i].value = GetAttributeByNum(row, (AttrNumber) (i + 1), &values[i].isnull);
	for (int64 copies = surplus > 0 ? surplus : -surplus; copies > 0; copies--)
	{
		CHECK_FOR_INTERRUPTS();
		capture_row_like(site, surplus > 0 ? &inserted : deleted, values);
	}
}

static void
capture_difference(const Stream *stream, const Definition *definition, Oid old_source)
{
	MemoryContext garbage =
		AllocSetContextCreate(CurrentMemoryContext, "windowing new source", ALLOCSET_DEFAULT_SIZES);
	int width = definition->captured->natts;
	Oid types[FUNC_MAX_ARGS];
	TupleTableSlot *row;
	CaptureSite *site;
	GroupHeader deleted;
	QueryDesc *run;

	for (int i = 0; i < width; i++)
		types[i] = TupleDescAttr(definition->captured, i)->atttypid;
	site = capture_site(stream->parts[PART_RESULT], stream->parts[PART_INBOX], types, width);

	CommandCounterIncrement();
	PushCopiedSnapshot(GetLatestSnapshot());
	deleted = delete_header_make();
	run = subplan_start(
		subplan_plan(subplan_parse(difference_query(definition, old_source)), NULL, NIL));
	while ((row = subplan_next(run)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(garbage);

		capture_surplus(site, &deleted, width, row->tts_values[0],
						DatumGetInt64(row->tts_values[1]));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(garbage);
	}
	subplan_end(run);
	PopActiveSnapshot();
	MemoryContextDelete(garbage);
}

/*
 * The stream has read all of the old source, and has the new one's definition. The caller has locked
 * the writers out of both, and acts as the stream's owner.
 */
void
new_source_catch_up(Stream *stream, const Definition *definition, Oid old_source)
{
	Stream *after;

	capture_difference(stream, definition, old_source);
	(void) pass_run(stream, (PassRequest){TIME_MIN});

	/* That the newest rows were left behind does not make the new table a queue (rule 14). */
	after = catalog_read(stream->parts[PART_RESULT], NULL);
	after->progress.queue_depth = stream->progress.queue_depth;
	after->progress.queue_seen_at = stream->progress.queue_seen_at;
	catalog_write_progress(after);
}
