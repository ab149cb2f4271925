/*
 * relations.c
 *		The DDL behind a stream.
 *
 * What users read is theirs, beside the result table. The rest holds bytes that are trusted when
 * they are read back, so it belongs to the extension's owner and no user can write to it. Nothing
 * that is done as that owner may parse or run anything of the user's.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heaptoast.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "commands/view.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compat.h"
#include "query/start_index.h"
#include "stream/capture/inbox.h"
#include "stream/catalog/stream.h"
#include "stream/ddl/relations.h"
#include "stream/ddl/row_security.h"
#include "stream/inspect/live.h"
#include "stream/state/state.h"
#include "stream/state/watermark.h"
#include "stream/step/late.h"

/*
 * These tables are rewritten all the time, and stay small only if they are vacuumed as often. But
 * to cut a table's file short takes a lock for which a standby cancels the queries that read it.
 */
#define VACUUM_OPTIONS                                                                             \
	"autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0, "                    \
	"vacuum_truncate = off, toast.vacuum_truncate = off"

/* A relation that is about to be created. */
typedef struct NewRelation
{
	Oid schema;
	char *name;
	char *quoted;
} NewRelation;

static NewRelation
new_relation(Oid schema, char *name)
{
	return (NewRelation){schema, name,
						 quote_qualified_identifier(get_namespace_name(schema), name)};
}

static Oid
created(const NewRelation *relation)
{
	CommandCounterIncrement();
	return get_relname_relid(relation->name, relation->schema);
}

/* ALTER DEFAULT PRIVILEGES for the extension's owner must not open a stream's rows to others. */
static void
revoke_default_rights(const NewRelation *table)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(created(table)));
	bool isnull;
	Datum rights = SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relacl, &isnull);
	Oid *roles = NULL;
	int count = isnull ? 0 : aclmembers(DatumGetAclP(rights), &roles);

	ReleaseSysCache(tuple);
	if (!isnull)
		sql_run("REVOKE ALL ON %s FROM PUBLIC", table->quoted);
	for (int i = 0; i < count; i++)
	{
		if (roles[i] != GetUserId())
			sql_run("REVOKE ALL ON %s FROM %s", table->quoted,
					quote_identifier(GetUserNameFromId(roles[i], false)));
	}
}

/* Refuses a name for a stream that its other relations' names could not be made from. */
void
relations_check_name(const char *name)
{
	if (strlen(name) + strlen(LONGEST_SUFFIX) >= NAMEDATALEN)
		ereport(ERROR, errcode(ERRCODE_NAME_TOO_LONG),
				errmsg("the stream's name \"%s\" is too long", name),
				errhint("Use at most %d bytes, to leave room for \"%s\".",
						(int) (NAMEDATALEN - 1 - strlen(LONGEST_SUFFIX)), LONGEST_SUFFIX));
}

static NewRelation
beside_result(const Stream *stream, const char *suffix)
{
	Oid result = stream->parts[PART_RESULT];
	char *name = psprintf("%s%s", get_rel_name(result), suffix);

	if (strlen(name) >= NAMEDATALEN)
		ereport(ERROR, errcode(ERRCODE_NAME_TOO_LONG), errmsg("the name \"%s\" is too long", name),
				errhint("Give the stream a shorter name."));
	return new_relation(get_rel_namespace(result), name);
}

/* The relation that has the result's name with an ending, or InvalidOid. */
Oid
relations_find_beside(const Stream *stream, const char *suffix)
{
	NewRelation relation = beside_result(stream, suffix);

	return get_relname_relid(relation.name, relation.schema);
}

/* Errors about dependencies show this name, and so name the stream. */
static NewRelation
internal_relation(const Stream *stream, const char *label)
{
	Oid schema = get_namespace_oid("windowing", false);

	return new_relation(schema, ChooseRelationName(get_rel_name(stream->parts[PART_RESULT]), NULL,
												   label, schema, false));
}

void
relations_refuse_reserved_names(TupleDesc columns, TupleDesc reserved, const char *relation)
{
	for (int i = 0; i < columns->natts; i++)
	{
		for (int j = 0; j < reserved->natts; j++)
		{
			const char *name = NameStr(TupleDescAttr(reserved, j)->attname);

			if (namestrcmp(&TupleDescAttr(columns, i)->attname, name) == 0)
				ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
						errmsg("the column name \"%s\" is needed for \"%s\"", name, relation),
						errhint("Give the column another name."));
		}
	}
}

/* An adopted table may have the index already. "definition" is as the server prints it after USING. */
void
relations_require_index(Oid table, const char *definition, bool is_unique)
{
	if (sql_run("SELECT FROM pg_index WHERE indrelid = %u AND indisvalid "
				"AND split_part(pg_get_indexdef(indexrelid), ' USING ', 2) = %s",
				table, quote_literal_cstr(definition)) == 0)
		sql_run("CREATE %s INDEX ON %s USING %s", is_unique ? "UNIQUE" : "",
				sql_relation_name(table), definition);
}

static void
require_index(const Stream *stream, const char *columns, bool is_unique)
{
	relations_require_index(
		stream->parts[PART_RESULT],
		psprintf("btree (%s)%s", columns, is_unique ? " NULLS NOT DISTINCT" : ""), is_unique);
}

/* The index of start_index.c, or InvalidOid. This locks the result table against all others. */
static Oid
find_index_of_long(const Stream *stream)
{
	Relation table = table_open(stream->parts[PART_RESULT], AccessExclusiveLock);
	Oid found = InvalidOid;
	ListCell *lc;

	foreach(lc, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(lc), AccessShareLock);

		if (start_index_is_long_test(RelationGetIndexPredicate(index)))
			found = lfirst_oid(lc);
		index_close(index, AccessShareLock);
	}
	table_close(table, NoLock);
	return found;
}

/* It is all that ties the result table to the extension. */
void
relations_drop_index_of_long(const Stream *stream)
{
	ObjectAddress index = {RelationRelationId, find_index_of_long(stream)};

	if (OidIsValid(index.objectId))
		performDeletion(&index, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
}

/* Call this as the owner. */
void
relations_index_result(const Stream *stream, const Definition *definition)
{
	TupleDesc columns = definition->columns;
	const char *window = sql_column_name(columns, definition->window_column);
	Relation table = table_open(stream->parts[PART_RESULT], AccessExclusiveLock);
	bool has_identity = OidIsValid(RelationGetReplicaIndex(table));
	StringInfoData keys;
	ListCell *lc;

	table_close(table, NoLock);
	initStringInfo(&keys);
	foreach(lc, definition->key_columns)
		appendStringInfo(&keys, "%s, ", sql_column_name(columns, lfirst_int(lc)));

	/* An index with NULLs cannot be the replica identity, and a published table needs one. */
	if (!has_identity)
		sql_run("ALTER TABLE %s REPLICA IDENTITY FULL", stream_name(stream));
	require_index(stream, psprintf("%s%s", keys.data, window), true);
	if (definition->bucket == NULL)
		require_index(stream, psprintf("lower(%s)", window), false);
	if (definition->bucket == NULL && !OidIsValid(find_index_of_long(stream)))
		sql_run("CREATE INDEX ON %1$s USING gist (%2$s) WHERE windowing.is_long(%2$s, %3$lld)",
				stream_name(stream), window, (long long) start_index_longest(definition->shape));
	foreach(lc, definition->start_columns)
		require_index(stream, sql_column_name(columns, lfirst_int(lc)), false);
}

void
relations_create_result(Stream *stream, const Definition *definition, Oid schema, const char *name)
{
	NewRelation table = new_relation(schema, pstrdup(name));
	Identity caller = sql_become(GetUserId());

	sql_run("CREATE TABLE %s (%s) USING heap", table.quoted,
			sql_column_definitions(definition->columns, false));
	stream->parts[PART_RESULT] = created(&table);

	/* Each comparison in an index would copy a range that was stored packed. */
	if (definition->bucket == NULL)
		sql_run("ALTER TABLE %s ALTER %s SET STORAGE PLAIN", table.quoted,
				sql_column_name(definition->columns, definition->window_column));
	relations_index_result(stream, definition);
	sql_return_to(caller);
}

static Oid
create_log(const Stream *stream, const char *suffix, TupleDesc columns, TupleDesc own,
		   bool own_first)
{
	NewRelation table = beside_result(stream, suffix);
	Identity caller = sql_become(stream_owner(stream));

	relations_refuse_reserved_names(columns, own, table.name);
	sql_run("CREATE TABLE %s (%s, PRIMARY KEY (%s))", table.quoted,
			sql_column_definitions(own_first ? sql_join_columns(own, columns)
											 : sql_join_columns(columns, own),
								   !own_first),
			sql_column_name(own, 0));
	sql_return_to(caller);
	return created(&table);
}

/* What the name of the late table ends with, for the source that a stream is turned to. */
char *
relations_late_suffix(const Stream *stream)
{
	return stream->source == 0 ? "_late" : psprintf("_late_%d", stream->source + 1);
}

/* Users read it through the first source's, with the rights that they have there. See late.c. */
static Oid
create_inheriting_late(const Stream *stream, const Definition *definition)
{
	NewRelation table = beside_result(stream, relations_late_suffix(stream));
	Identity caller = sql_become(stream_owner(stream));

	relations_refuse_reserved_names(sources_nth(definition, 0)->captured, definition->captured,
									table.name);
	sql_run("CREATE TABLE %s (%s%sPRIMARY KEY (late_id)) INHERITS (%s)", table.quoted,
			sql_column_definitions(definition->captured, true),
			definition->captured->natts > 0 ? ", " : "",
			sql_relation_name(catalog_source_part(stream, 0, PART_LATE)));
	revoke_default_rights(&table);
	sql_return_to(caller);
	return created(&table);
}

void
relations_create_late(Stream *stream, const Definition *definition)
{
	stream->parts[PART_LATE] =
		stream->source == 0
			? create_log(stream, "_late", definition->captured, late_own_columns(), false)
			: create_inheriting_late(stream, definition);
}

void
relations_create_log(Stream *stream, const Definition *definition, const ResultLog *log)
{
	stream->parts[log->part] =
		create_log(stream, log->suffix, definition->columns, log->own_columns(), true);
	row_security_pass_on_to(stream, definition, log->part);
}

void
relations_create_live(Stream *stream, const Definition *definition)
{
	NewRelation view = beside_result(stream, "_live");
	Identity caller = sql_become(stream_owner(stream));

	relations_refuse_reserved_names(definition->columns, live_own_columns(), view.name);
	sql_run("CREATE VIEW %s AS %s", view.quoted, live_query(stream, definition));
	sql_return_to(caller);
	stream->parts[PART_LIVE] = created(&view);
}

/* Stores the analysed query as it is. To parse it again could run the checks of a user's domain. */
void
relations_create_query_view(Stream *stream, Query *query)
{
	NewRelation view = internal_relation(stream, "query");
	CreateStmt *statement = makeNode(CreateStmt);
	Identity caller = sql_become(catalog_owner());
	ListCell *lc;

	statement->relation = makeRangeVar("windowing", view.name, -1);
	statement->options = list_make1(makeDefElem("security_invoker", NULL, -1));
	foreach(lc, query->targetList)
	{
		TargetEntry *target = lfirst(lc);
		Node *value = (Node *) target->expr;

		if (!target->resjunk)
			statement->tableElts = lappend(statement->tableElts,
										   makeColumnDef(target->resname, exprType(value),
														 exprTypmod(value), exprCollation(value)));
	}

	(void) DefineRelation(statement, RELKIND_VIEW, InvalidOid, NULL, NULL);
	stream->parts[PART_QUERY_VIEW] = created(&view);
	StoreViewQuery(stream->parts[PART_QUERY_VIEW], copyObject(query), false);
	revoke_default_rights(&view);
	sql_return_to(caller);
	temporary_refuse_in_view(stream->parts[PART_QUERY_VIEW], "a stream");
}

/* To capture a virtual column is to compute it, which could fail a writer (rule 8). */
static const char *
captured_item(const Stream *stream, AttrNumber number)
{
	Oid source = stream->parts[PART_SOURCE];
	char *name = get_attname(source, number, false);

	if (get_attgenerated(source, number) == ATTRIBUTE_GENERATED_VIRTUAL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream cannot read the virtual generated column \"%s\"", name),
				errdetail("Each insert would have to compute it, and could fail."),
				errhint("Write its expression in the query, and name the columns instead of *."));
	return psprintf("%s AS %s", quote_identifier(name),
					quote_identifier(late_column_name(stream->source, name)));
}

/* "attributes" are the numbers of the source's columns that are to be captured. */
void
relations_create_column_view(Stream *stream, const Bitmapset *attributes)
{
	NewRelation view = internal_relation(stream, "columns");
	Oid source = stream->parts[PART_SOURCE];
	Identity caller = sql_become(catalog_owner());
	StringInfoData columns;

	initStringInfo(&columns);
	for (int number = -1; (number = bms_next_member(attributes, number)) >= 0;)
		appendStringInfo(&columns, "%s%s", columns.len > 0 ? ", " : "",
						 captured_item(stream, (AttrNumber) number));
	sql_run("CREATE VIEW %s WITH (security_invoker) AS SELECT %s FROM %s", view.quoted,
			columns.data, sql_relation_name(source));
	revoke_default_rights(&view);
	sql_return_to(caller);
	stream->parts[PART_COLUMN_VIEW] = created(&view);
	temporary_refuse_in_view(stream->parts[PART_COLUMN_VIEW], "a stream");
}

/* A table that is no part of a stream, named after another relation. Call this as the extension's owner. */
Oid
relations_create_internal(const char *name, const char *label, const char *columns)
{
	Oid schema = get_namespace_oid("windowing", false);
	NewRelation table = new_relation(schema, ChooseRelationName(name, NULL, label, schema, false));

	sql_run("CREATE TABLE %1$s (%2$s) USING heap WITH (" VACUUM_OPTIONS ");"
			"ALTER TABLE %1$s REPLICA IDENTITY FULL",
			table.quoted, columns);
	revoke_default_rights(&table);
	return created(&table);
}

/* A table with some columns of its own, and then key1, key2... Returns a list of those names. */
static char *
create_keyed_table(const NewRelation *table, const char *own, TupleDesc keys, int fillfactor)
{
	StringInfoData columns;
	StringInfoData names;

	initStringInfo(&columns);
	initStringInfo(&names);
	for (int i = 0; i < keys->natts; i++)
	{
		Form_pg_attribute key = TupleDescAttr(keys, i);

		appendStringInfo(
			&columns, ", key%d %s", i + 1,
			sql_type_name(getBaseType(key->atttypid), -1, key_collation(key->attcollation)));
		appendStringInfo(&names, "%skey%d", i > 0 ? ", " : "", i + 1);
	}
	sql_run("CREATE TABLE %s (%s%s) USING heap WITH (fillfactor = %d, " VACUUM_OPTIONS ");"
			"ALTER TABLE %s REPLICA IDENTITY FULL",
			table->quoted, own, columns.data, fillfactor, table->quoted);

	revoke_default_rights(table);

	/* ANALYZE would call the functions of a user's type as the table's owner. */
	for (int i = 0; i < keys->natts; i++)
		sql_run("ALTER TABLE %s ALTER key%d SET STATISTICS 0", table->quoted, i + 1);
	return names.data;
}

void
relations_create_inbox(Stream *stream)
{
	NewRelation table = internal_relation(stream, "inbox");
	Identity caller = sql_become(catalog_owner());

	sql_run(
		"CREATE TABLE %s (" INBOX_COLUMNS
		") USING heap WITH (toast_tuple_target = %d, " VACUUM_OPTIONS ");"
		"ALTER TABLE %s REPLICA IDENTITY FULL, ALTER data SET STORAGE EXTERNAL, ALTER data SET STATISTICS 0;"
		"CREATE INDEX ON %s (arrival) WHERE false",
		table.quoted, (int) TOAST_TUPLE_TARGET_MAIN, table.quoted, table.quoted);
	revoke_default_rights(&table);
	sql_return_to(caller);
	stream->parts[PART_INBOX] = created(&table);
}

static void
create_state(Stream *stream, const Definition *definition)
{
	NewRelation table = internal_relation(stream, "state");
	char *keys =
		create_keyed_table(&table, STATE_COLUMNS, ExecTypeFromExprList(definition->spec->keys), 50);

	sql_run("ALTER TABLE %s ALTER data SET STORAGE EXTERNAL, ALTER data SET STATISTICS 0;"
			"CREATE INDEX ON %s (%s%s" STATE_PLACE_COLUMNS ");"
			"CREATE INDEX ON %s (" STATE_DUE_COLUMNS ")",
			table.quoted, table.quoted, keys, keys[0] != '\0' ? ", " : "", table.quoted);
	stream->parts[PART_STATE] = created(&table);
}

static void
create_watermarks(Stream *stream, const Definition *definition)
{
	NewRelation table = internal_relation(stream, "watermarks");
	char *values =
		create_keyed_table(&table, WATERMARK_COLUMNS, watermark_value_desc(stream, definition), 90);

	sql_run("CREATE INDEX ON %s (%s); CREATE INDEX ON %s (floor); CREATE INDEX ON %s (wake_at)",
			table.quoted, values, table.quoted, table.quoted);
	stream->parts[PART_WATERMARKS] = created(&table);
}

/* The state and, with watermark_by, the watermarks. */
void
relations_create_storage(Stream *stream, const Definition *definition)
{
	Identity caller = sql_become(catalog_owner());

	create_state(stream, definition);
	if (stream->watermark_columns != NIL)
		create_watermarks(stream, definition);
	sql_return_to(caller);
}

static void
tie_to_result(const Stream *stream, Oid catalog, Oid object)
{
	ObjectAddress result;
	ObjectAddress part;

	ObjectAddressSet(result, RelationRelationId, stream->parts[PART_RESULT]);
	ObjectAddressSet(part, catalog, object);
	deleteDependencyRecordsForSpecific(catalog, object, DEPENDENCY_AUTO, RelationRelationId,
									   result.objectId);
	recordDependencyOn(&part, &result, DEPENDENCY_AUTO);
}

/*
 * Makes the stream's relations and triggers go with its result table, so that none of them stands
 * in the way of DROP OWNED. A dump does not keep this, so drop.c does not rely on it.
 */
void
relations_tie_to_result(const Stream *stream)
{
	ListCell *lc;

	foreach_source(side, stream)
	{
		for (int part = PART_QUERY_VIEW; part <= PART_WATERMARKS; part++)
		{
			/* The inbox must go after the trigger: a writer that the drop waits for may yet need it. */
			if (part != PART_INBOX && stream_has_part(side, part))
				tie_to_result(side, RelationRelationId, side->parts[part]);
		}
		foreach(lc, stream_triggers(side))
			tie_to_result(side, TriggerRelationId, lfirst_oid(lc));
		CommandCounterIncrement();
	}
}
