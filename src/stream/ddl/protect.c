/*
 * protect.c
 *		Refuses DDL after which a stream would lose rows, or count them twice.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/trigger.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"

#include "compat.h"
#include "stream/catalog/stream.h"
#include "stream/catalog/trigger_catalog.h"
#include "stream/ddl/ddl.h"
#include "stream/ddl/triggers.h"
#include "stream/migrate/distribute.h"
#include "stream/migrate/retype.h"
#include "stream/step/late.h"
#include "stream/step/result_logs.h"
#include "support/managed.h"

/* A stream that reads a view which is being replaced. It lasts as long as the transaction. */
typedef struct ViewReader
{
	Oid result;
	Oid view;
	char *query; /* as it was, with its views spelled out. NULL if the view is only a lookup. */
} ViewReader;

static void
report_needed(const Stream *stream, const char *what, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("stream %s needs %s", stream_name(stream), what), errhint("%s", hint));
}

static void
require_columns(const Stream *stream, Part part, TupleDesc columns)
{
	Oid table = stream->parts[part];

	for (int i = 0; OidIsValid(table) && i < columns->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(columns, i)->attname);

		if (get_attnum(table, name) == InvalidAttrNumber)
			report_needed(stream,
						  psprintf("column \"%s\" of table \"%s\"", name, get_rel_name(table)),
						  "Its columns follow the result's and the source's. For other columns "
						  "or names, create a view on it.");
	}
}

static TupleDesc
columns_of(Oid view)
{
	Relation relation = table_open(view, AccessShareLock);
	TupleDesc columns = CreateTupleDescCopy(RelationGetDescr(relation));

	table_close(relation, NoLock);
	return columns;
}

/* After a command that has dropped or renamed something of a stream that is to go on. */
void
protect_parts(const Stream *stream)
{
	TupleDesc columns = columns_of(stream->parts[PART_QUERY_VIEW]);
	const char *lack = stream_lack(stream);

	require_columns(stream, PART_RESULT, columns);
	foreach_result_log(log)
	{
		const char *name = option_name(log->option);

		if (OidIsValid(stream->parts[log->part]) && !stream_has_part(stream, log->part))
			report_needed(
				stream, psprintf("its %s", name),
				psprintf("Turn it off with windowing.alter_stream(..., %s => false).", name));
		require_columns(stream, log->part, sql_join_columns(log->own_columns(), columns));
	}
	if (lack != NULL)
		report_needed(stream, lack, "To remove the whole stream, use windowing.drop_stream().");

	foreach_source(side, stream)
		require_columns(
			side, PART_LATE,
			sql_join_columns(columns_of(side->parts[PART_COLUMN_VIEW]), late_own_columns()));
}

/* Unlike a partition, a child does not get its parent's triggers. */
void
protect_source(const Stream *stream)
{
	Oid source = stream->parts[PART_SOURCE];

	if (!managed_is_divided(source) && find_inheritance_children(source, NoLock) != NIL &&
		definition_load(stream)->source.entry->inh)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("stream %s cannot follow a table that inherits from \"%s\"",
					   stream_name(stream), get_rel_name(source)),
				errhint("Let its query read FROM ONLY the table, or partition the table."));
}

/*
 * DISABLE TRIGGER ALL is how a table's owner loads rows that were counted elsewhere, so it is
 * obeyed, with a warning. ENABLE would leave our triggers deaf to logical replication.
 */
void
protect_triggers_enabled(const List *tables)
{
	List *warned = NIL;
	ListCell *lc;

	foreach(lc, tables)
	{
		ListCell *item;

		foreach(item, trigger_list(lfirst_oid(lc)))
		{
			const CaptureTrigger *trigger = lfirst(item);
			const Stream *stream = sources_find_addressed(trigger->address);
			Oid result = stream != NULL ? stream->parts[PART_RESULT] : trigger->address;

			if (trigger->enabled == TRIGGER_FIRES_ALWAYS)
				continue;
			if (trigger->enabled != TRIGGER_DISABLED)
				trigger_enable_always(trigger);
			else if (OidIsValid(result) && !list_member_oid(warned, result))
			{
				warned = lappend_oid(warned, result);
				ereport(
					WARNING, errcode(ERRCODE_WARNING),
					errmsg("stream %s will miss what is written while its trigger is disabled",
						   sql_relation_name(result)),
					errhint("Enable the trigger again, and take that in with windowing.repair()."));
			}
		}
	}
}

static void
report_truncate_trigger(Oid table)
{
	ereport(
		ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
		errmsg("the streams that read \"%s\" need its trigger for TRUNCATE", get_rel_name(table)),
		errhint("That trigger goes with the last of them: see windowing.drop_stream()."));
}

/* The server does as much for a partition. */
static void
require_chunk_triggers(Oid chunk, Oid hypertable)
{
	ListCell *lc;

	foreach(lc, trigger_list(hypertable))
	{
		const CaptureTrigger *trigger = lfirst(lc);
		const Stream *stream = sources_find_addressed(trigger->address);

		if (stream != NULL && trigger_find(chunk, trigger->address, trigger->event) == NULL)
			report_needed(stream, "its triggers on each chunk",
						  "To remove the whole stream, use windowing.drop_stream().");
	}
}

/* After triggers of these tables were dropped. */
void
protect_dropped_triggers(const List *tables)
{
	ListCell *lc;

	foreach(lc, tables)
	{
		Oid hypertable = managed_hypertable_of(lfirst_oid(lc));

		if (OidIsValid(hypertable))
			require_chunk_triggers(lfirst_oid(lc), hypertable);
		if (trigger_needs_truncate(lfirst_oid(lc)) &&
			trigger_find(lfirst_oid(lc), InvalidOid, CAPTURE_TRUNCATE) == NULL)
			report_truncate_trigger(lfirst_oid(lc));
	}
}

/*
 * The right to create a trigger on a table must not be a way to put rows into its streams. A
 * restore creates our triggers with SQL, so one is let through if its stream lacks it. Those of a
 * hypertable are also on its chunks, and on former ones, where they do nothing.
 */
void
protect_from_new_trigger(Oid oid)
{
	CaptureTrigger *trigger = trigger_read(oid);
	bool is_own;
	Stream *stream;
	ListCell *lc;

	if (trigger == NULL || trigger->is_clone || trigger->event == CAPTURE_TRUNCATE)
		return;

	stream = sources_find_addressed(trigger->address);
	is_own = trigger->is_well_formed && get_rel_name(trigger->address) != NULL &&
			 (stream == NULL || managed_is_hypertable(stream->parts[PART_SOURCE]) ||
			  (stream->parts[PART_SOURCE] == trigger->table &&
			   catalog_read_definition(trigger->table, NULL) == NULL));
	foreach(lc, trigger_list(trigger->table))
	{
		const CaptureTrigger *other = lfirst(lc);

		is_own &= other->oid == oid || other->address != trigger->address ||
				  other->event != trigger->event;
	}
	if (!is_own)
		ereport(ERROR, errcode(ERRCODE_INVALID_OBJECT_DEFINITION),
				errmsg("only a stream's own triggers can capture rows for it"),
				errhint("Leave this trigger out: windowing.create_stream() makes those it needs."));
}

static void
check_replaced_trigger(const CreateTrigStmt *statement)
{
	ListCell *lc;

	foreach(lc, trigger_list(RangeVarGetRelid(statement->relation, NoLock, true)))
	{
		const CaptureTrigger *trigger = lfirst(lc);
		const Stream *stream = sources_find_addressed(trigger->address);

		if (strcmp(trigger->name, statement->trigname) != 0)
			continue;
		if (trigger->event == CAPTURE_TRUNCATE)
			report_truncate_trigger(trigger->table);
		if (stream != NULL)
			report_needed(stream, psprintf("trigger \"%s\" as it is", trigger->name),
						  "Give the new trigger another name.");
	}
}

static void
check_instead_rule(const RuleStmt *statement)
{
	static const Part written[] = {PART_RESULT, PART_LATE, PART_CHANGES, PART_LEDGER};
	Oid table = RangeVarGetRelid(statement->relation, NoLock, true);

	for (size_t i = 0; OidIsValid(table) && i < lengthof(written); i++)
	{
		List *streams = sources_list(written[i], table);

		if (streams != NIL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("table \"%s\" of stream %s cannot have an INSTEAD rule",
						   get_rel_name(table), stream_name(linitial(streams))),
					errdetail("The stream's rows would not reach the table."),
					errhint("Use a trigger, or DO ALSO."));
	}
}

/* This command has committed the drop by the time that it ends. */
static void
check_concurrent_drop(const DropStmt *statement)
{
	Oid index =
		RangeVarGetRelid(makeRangeVarFromNameList(linitial(statement->objects)), NoLock, true);
	const Stream *stream = catalog_read_definition(IndexGetRelation(index, true), NULL);

	if (stream != NULL && !stream_result_is_indexed(stream, index))
		report_needed(stream, "the unique index of its result table",
					  "To remove the whole stream, use windowing.drop_stream().");
}

static char *
spelled_out_query(const Stream *stream)
{
	Query *query = retype_view_query(stream->parts[PART_QUERY_VIEW]);

	(void) inline_from(query);
	return pg_get_querydef(query, false);
}

static ViewReader *
note_view_reader(const Stream *stream, Oid view)
{
	ViewReader *reader = MemoryContextAlloc(TopTransactionContext, sizeof(ViewReader));
	Query *query = retype_view_query(view);
	List *sources = stream_source_tables(stream);

	*reader = (ViewReader){stream->parts[PART_RESULT], view};
	(void) inline_from(query);
	if (list_length(list_difference_oid(sources, tables_named_in_query(query))) <
		list_length(sources))
		reader->query = MemoryContextStrdup(TopTransactionContext, spelled_out_query(stream));
	return reader;
}

/* Before a view is replaced. Its lock keeps out any further stream. */
List *
protect_note_view_readers(Oid view)
{
	List *readers = NIL;
	ListCell *above;

	LockRelationOid(view, AccessExclusiveLock);
	foreach(above, retype_views_above(view))
	{
		ListCell *lc;

		foreach(lc, catalog_list(PART_QUERY_VIEW, lfirst_oid(above), NULL))
		{
			if (stream_can_run(lfirst(lc)))
				readers = lappend(readers, note_view_reader(lfirst(lc), view));
		}
	}
	return readers;
}

static void
report_view_needed(const Stream *stream, Oid view)
{
	report_needed(
		stream, psprintf("view \"%s\" to give the same rows", get_rel_name(view)),
		"Create the new view under another name, and give the stream a query on that with "
		"windowing.alter_stream().");
}

static void
say_which_reader(void *name)
{
	errcontext("while stream %s checks the new view", (const char *) name);
}

/* A lookup may change, as its rows may. But the query must still be one that the stream could be given. */
static void
check_new_lookup(const Stream *stream, Oid view)
{
	ErrorContextCallback context = {error_context_stack, say_which_reader, stream_name(stream)};
	Identity caller = stream_become_owner(stream);
	Definition *definition;

	error_context_stack = &context;
	definition = definition_read_as(stream, retype_view_query(stream->parts[PART_QUERY_VIEW]));
	check_stream_query(definition);
	error_context_stack = context.previous;
	sql_return_to(caller);

	if (sources_count_branches(definition) > stream->nsources)
		report_view_needed(stream, view);
	foreach_source(side, stream)
	{
		if (side->source >= list_length(definition->sources) ||
			sources_nth(definition, side->source)->source.relid != side->parts[PART_SOURCE])
			report_view_needed(stream, view);
	}
}

/* After it. A view of a source may differ only in columns that the stream does not read. */
void
protect_view_readers(const List *readers)
{
	ListCell *lc;

	foreach(lc, readers)
	{
		const ViewReader *reader = lfirst(lc);
		const Stream *stream = catalog_read_definition(reader->result, NULL);

		if (stream != NULL && reader->query == NULL)
			check_new_lookup(stream, reader->view);
		else if (stream != NULL && strcmp(reader->query, spelled_out_query(stream)) != 0)
			report_view_needed(stream, reader->view);
	}
}

/* Before a command starts. */
void
protect_from_statement(Node *statement)
{
	if (IsA(statement, CreateTrigStmt) && ((CreateTrigStmt *) statement)->replace)
		check_replaced_trigger((CreateTrigStmt *) statement);
	else if (IsA(statement, RuleStmt) && ((RuleStmt *) statement)->instead)
		check_instead_rule((RuleStmt *) statement);
	else if (IsA(statement, DropStmt) && ((DropStmt *) statement)->concurrent)
		check_concurrent_drop((DropStmt *) statement);
	else if (IsA(statement, DropStmt) && ((DropStmt *) statement)->removeType == OBJECT_TABLE)
		distribute_check_drop((DropStmt *) statement);
	else if (IsA(statement, CreatePublicationStmt))
		distribute_check_publication((CreatePublicationStmt *) statement);
	else if (IsA(statement, RenameStmt) && ((RenameStmt *) statement)->renameType == OBJECT_TABLE)
		distribute_check_rename((RenameStmt *) statement);
	else if (IsA(statement, RenameStmt) &&
			 ((RenameStmt *) statement)->renameType == OBJECT_SCHEMA &&
			 strcmp(((RenameStmt *) statement)->subname, "windowing") == 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("schema \"windowing\" cannot be renamed"),
				errdetail("The extension finds its catalog by that name."));
}
