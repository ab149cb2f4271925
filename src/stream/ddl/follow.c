/*
 * follow.c
 *		Keeps a stream's relations in step with the names, schema and owner of its result, and
 *		with the names of its source's columns.
 *
 * Columns are matched by name among a stream's relations. The server has checked the user's right
 * to the command that is followed, so none is checked here. The caller holds the stream's lock.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compat.h"
#include "stream/catalog/stream.h"
#include "stream/catalog/trigger_catalog.h"
#include "stream/ddl/ddl.h"
#include "stream/ddl/relations.h"
#include "stream/step/late.h"

/* The endings of the relations that users read, and of ours. */
static const char *const suffixes[PART_COUNT] = {[PART_LIVE] = "_live",
												 [PART_LATE] = "_late",
												 [PART_CHANGES] = LONGEST_SUFFIX,
												 [PART_LEDGER] = "_ledger"};
static const char *const labels[PART_COUNT] = {[PART_QUERY_VIEW] = "query",
											   [PART_COLUMN_VIEW] = "columns",
											   [PART_INBOX] = "inbox",
											   [PART_STATE] = "state",
											   [PART_WATERMARKS] = "watermarks"};

/* Has it such a part, which is not one that all sources share and the first has dealt with? */
static bool
is_new_part(const Stream *side, Part part)
{
	return stream_has_part(side, part) &&
		   (side->source == 0 || side->parts[part] != catalog_source_part(side, 0, part));
}

static bool
is_users_part(const Stream *side, Part part)
{
	return suffixes[part] != NULL && is_new_part(side, part);
}

/*
 * The server's own rename would lock writers out of the inbox. No one finds these relations by
 * name, so a lock that keeps other changes of the row away is enough.
 */
static void
rename_internal(Oid relid, const char *name)
{
	Relation classes = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple;
	Form_pg_class form;

	LockRelationOid(relid, ShareUpdateExclusiveLock);
	tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	form = (Form_pg_class) GETSTRUCT(tuple);
	namestrcpy(&form->relname, name);
	CatalogTupleUpdate(classes, &tuple->t_self, tuple);
	RenameTypeInternal(form->reltype, name, form->relnamespace);
	table_close(classes, RowExclusiveLock);
	CommandCounterIncrement();
}

static void
rename_parts(const Stream *stream, const char *name)
{
	for (int part = 0; part < PART_COUNT; part++)
	{
		Oid relid = stream->parts[part];

		if (labels[part] != NULL && is_new_part(stream, part))
			rename_internal(relid, ChooseRelationName(name, NULL, labels[part],
													  get_rel_namespace(relid), false));
		else if (is_users_part(stream, part))
		{
			char *wanted = psprintf(
				"%s%s", name, part == PART_LATE ? relations_late_suffix(stream) : suffixes[part]);

			if (strcmp(wanted, get_rel_name(relid)) != 0)
				RenameRelationInternal(relid, wanted, true, false);
			CommandCounterIncrement();
		}
	}
	trigger_follow_names(stream);
}

void
follow_name(const Stream *stream)
{
	const char *name = get_rel_name(stream->parts[PART_RESULT]);

	relations_check_name(name);
	foreach_source(side, stream)
		rename_parts(side, name);
}

static void
move_parts(const Stream *stream)
{
	Oid schema = get_rel_namespace(stream->parts[PART_RESULT]);
	ObjectAddresses *moved = new_object_addresses();

	for (int part = 0; part < PART_COUNT; part++)
	{
		Relation relation;

		if (!is_users_part(stream, part))
			continue;
		relation = relation_open(stream->parts[part], AccessExclusiveLock);
		AlterTableNamespaceInternal(relation, RelationGetNamespace(relation), schema, moved);
		relation_close(relation, NoLock);
		CommandCounterIncrement();
	}
}

void
follow_schema(const Stream *stream)
{
	foreach_source(side, stream)
		move_parts(side);
}

void
follow_owner(const Stream *stream)
{
	foreach_source(side, stream)
	{
		for (int part = 0; part < PART_COUNT; part++)
		{
			if (is_users_part(side, part))
				ATExecChangeOwner(side->parts[part], stream_owner(side), true, AccessExclusiveLock);
		}
	}
	CommandCounterIncrement();
	stream_touch(stream->parts[PART_RESULT], true);
}

static bool
has_column(const Stream *stream, Part part, const char *name)
{
	return stream_has_part(stream, part) &&
		   get_attnum(stream->parts[part], name) != InvalidAttrNumber;
}

/* Without SQL, so that it fires no event trigger, and parses and runs nothing. */
static void
rename_column(const Stream *stream, Part part, const char *from, const char *to)
{
	Oid relid = stream->parts[part];
	RenameStmt *statement = makeNode(RenameStmt);
	Identity caller;

	if (!has_column(stream, part, from))
		return;
	if (has_column(stream, part, to))
		ereport(
			ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
			errmsg("the column name \"%s\" is needed for \"%s\"", to, get_rel_name(relid)),
			errdetail("That relation belongs to stream %s, and its columns have the same names.",
					  stream_name(stream)),
			errhint("Give the column another name."));

	statement->renameType = OBJECT_COLUMN;
	statement->relation =
		makeRangeVar(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid), -1);
	statement->subname = pstrdup(from);
	statement->newname = pstrdup(to);
	caller = sql_become(stream_part_owner(stream, part));
	(void) renameatt(statement);
	sql_return_to(caller);
	CommandCounterIncrement();
}

/* watermark_by names a column as it is written, or else as SQL reads it. */
static Datum
renamed(Datum value, const char *from, const char *to)
{
	char *name = TextDatumGetCString(value);

	return strcmp(name, from) == 0 || strcmp(llast(option_name_parts(name)), from) == 0
			   ? CStringGetTextDatum(to)
			   : value;
}

/* time_column is always read as SQL, and may have its table's name before it. */
static Datum
renamed_time(Datum value, const char *from, const char *to)
{
	List *parts = option_name_parts(TextDatumGetCString(value));
	int count = list_length(parts);

	if (strcmp(llast(parts), from) != 0)
		return value;
	return CStringGetTextDatum(
		quote_qualified_identifier(count > 1 ? list_nth(parts, count - 2) : NULL, to));
}

/* "of_result" says whose column it is: watermark_by names a result's before a source's. */
static void
rename_in_options(Stream *stream, const char *from, const char *to, bool of_result)
{
	NullableDatum *time = &stream->options.values[OPTION_TIME_COLUMN];
	NullableDatum *by = &stream->options.values[OPTION_WATERMARK_BY];

	if (!time->isnull && !of_result)
		time->value = renamed_time(time->value, from, to);
	if (!by->isnull && (of_result || !has_column(stream, PART_QUERY_VIEW, from)))
	{
		Datum *names;
		int count;

		deconstruct_array(DatumGetArrayTypeP(by->value), TEXTOID, -1, false, TYPALIGN_INT, &names,
						  NULL, &count);
		for (int i = 0; i < count; i++)
			names[i] = renamed(names[i], from, to);
		by->value =
			PointerGetDatum(construct_array(names, count, TEXTOID, -1, false, TYPALIGN_INT));
	}
	catalog_write_definition(stream);
}

void
follow_result_column(Stream *stream, const char *from, const char *to)
{
	int number = get_attnum(stream->parts[PART_QUERY_VIEW], from);

	/* A column that the user added is no concern of the stream's. */
	if (number == InvalidAttrNumber)
		return;
	rename_column(stream, PART_LIVE, from, to);
	rename_column(stream, PART_CHANGES, from, to);
	rename_column(stream, PART_LEDGER, from, to);
	rename_column(stream, PART_QUERY_VIEW, from, to);
	if (list_member_int(stream->watermark_columns, number))
		rename_in_options(stream, from, to, true);
}

/* Frees a name in the late table, and keeps the values that it has under another. */
void
follow_set_aside(const Stream *stream, const char *column)
{
	char *name = makeObjectName(column, NULL, "old");

	for (int i = 1; has_column(stream, PART_LATE, name); i++)
		name = makeObjectName(column, NULL, psprintf("old%d", i));
	rename_column(stream, PART_LATE, column, name);
}

static void
rename_captured_columns(Stream *stream)
{
	TupleDesc captured;
	Query *query = definition_view_query(stream->parts[PART_COLUMN_VIEW], &captured);

	for (int i = 0; i < captured->natts; i++)
	{
		Var *column = castNode(Var, list_nth_node(TargetEntry, query->targetList, i)->expr);
		const char *from = NameStr(TupleDescAttr(captured, i)->attname);
		const char *to = late_column_name(
			stream->source, get_attname(stream->parts[PART_SOURCE], column->varattno, false));

		if (strcmp(from, to) == 0)
			continue;

		/* The late table keeps a column that the source has lost. */
		follow_set_aside(stream, to);
		rename_column(stream, PART_LATE, from, to);
		rename_column(stream, PART_COLUMN_VIEW, from, to);
		if (stream->source == 0)
			rename_in_options(stream, late_source_name(from), late_source_name(to), false);
	}
}

void
follow_source_columns(const Stream *stream)
{
	foreach_source(side, stream)
		rename_captured_columns(side);
}
