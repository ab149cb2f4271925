/*
 * recording.c
 *		Keeps the parts of a recording or a roll-up together through DDL on its view.
 *
 * To its user, either is its view. So its range function, and a recording's spans, take the view's
 * name, schema and owner. The function depends on the view, but is no reason to refuse a drop
 * without CASCADE.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "stream/catalog/stream.h"
#include "stream/ddl/command.h"
#include "stream/ddl/recording.h"
#include "stream/ddl/relations.h"
#include "support/depend.h"
#include "support/sql.h"

CommandHooks command_hooks;

#define SPANS_SUFFIX "_spans"

/* The name of a recording's spans, which must leave room for the endings of any stream. */
char *
recording_spans_name(const char *name)
{
	const char *endings = SPANS_SUFFIX LONGEST_SUFFIX;

	if (strlen(name) + strlen(endings) >= NAMEDATALEN)
		ereport(ERROR, errcode(ERRCODE_NAME_TOO_LONG),
				errmsg("the recording's name \"%s\" is too long", name),
				errhint("Use at most %d bytes, to leave room for \"%s\".",
						(int) (NAMEDATALEN - 1 - strlen(endings)), endings));
	return psprintf("%s" SPANS_SUFFIX, name);
}

static bool
calls_windows(Oid function)
{
	Oid schema = get_namespace_oid("windowing", false);
	ListCell *lc;

	foreach(lc, depend_references(ProcedureRelationId, function, ProcedureRelationId))
	{
		if (get_func_namespace(lfirst_oid(lc)) == schema &&
			strcmp(get_func_name(lfirst_oid(lc)), "windows") == 0)
			return true;
	}
	return false;
}

/*
 * The range function of a view that the user owns, and is about to alter or drop. InvalidOid for
 * any other relation, or if the function has been given a name, a schema or an owner of its own.
 */
Oid
recording_find_function(Oid view)
{
	Oid found = InvalidOid;
	Relation relation;
	Form_pg_class form;
	ListCell *lc;

	if (get_rel_relkind(view) != RELKIND_VIEW ||
		(relation = try_relation_open(view, AccessExclusiveLock)) == NULL)
		return InvalidOid;
	form = RelationGetForm(relation);
	foreach(lc, depend_dependents(TypeRelationId, form->reltype, ProcedureRelationId))
	{
		HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(lfirst_oid(lc)));
		Form_pg_proc function;

		if (!HeapTupleIsValid(tuple))
			continue;
		function = (Form_pg_proc) GETSTRUCT(tuple);
		if (function->prorettype == form->reltype &&
			namestrcmp(&function->proname, NameStr(form->relname)) == 0 &&
			function->pronamespace == form->relnamespace && function->proowner == form->relowner &&
			!function->prosecdef && function->pronargs == 1 &&
			type_is_range(function->proargtypes.values[0]) && calls_windows(function->oid))
			found = function->oid;
		ReleaseSysCache(tuple);
	}
	relation_close(relation, NoLock);
	return found;
}

/* Fails if something depends on the function. */
void
recording_drop_function(Oid view)
{
	ObjectAddress function;

	ObjectAddressSet(function, ProcedureRelationId, recording_find_function(view));
	if (OidIsValid(function.objectId))
	{
		performDeletion(&function, DROP_RESTRICT, 0);
		CommandCounterIncrement();
	}
}

/* After its view's columns have changed their types, which its parsed body has in it. */
void
recording_renew_function(Oid function)
{
	Relation view = relation_open(get_typ_typrelid(get_func_rettype(function)), AccessShareLock);
	Identity caller = sql_become(view->rd_rel->relowner);

	sql_run("%s", TextDatumGetCString(
					  DirectFunctionCall1(pg_get_functiondef, ObjectIdGetDatum(function))));
	sql_return_to(caller);
	relation_close(view, NoLock);
}

/* After an ALTER of the function's view, and with the rights of the user who gave it. */
void
recording_alter_function(Oid function, Aspect changed)
{
	Relation view = relation_open(get_typ_typrelid(get_func_rettype(function)), AccessShareLock);
	const char *name = RelationGetRelationName(view);
	Identity caller = sql_become(GetUserId());
	const char *signature = format_procedure_qualified(function);

	if (changed == ASPECT_NAME && strcmp(name, get_func_name(function)) != 0)
		sql_run("ALTER FUNCTION %s RENAME TO %s", signature, quote_identifier(name));
	else if (changed == ASPECT_SCHEMA)
		sql_run("ALTER FUNCTION %s SET SCHEMA %s", signature,
				quote_identifier(get_namespace_name(RelationGetNamespace(view))));
	else if (changed == ASPECT_OWNER)
		sql_run("ALTER FUNCTION %s OWNER TO %s", signature,
				quote_identifier(GetUserNameFromId(view->rd_rel->relowner, false)));
	sql_return_to(caller);
	relation_close(view, NoLock);
}

/* After an ALTER of a recording's view. The caller has locked the stream as its owner. */
void
recording_alter_spans(const Stream *stream, Aspect changed)
{
	Oid view = stream->parts[PART_RECORDING];
	Oid spans = stream->parts[PART_RESULT];

	if (changed == ASPECT_NAME)
	{
		char *name = recording_spans_name(get_rel_name(view));

		if (strcmp(name, get_rel_name(spans)) != 0)
			RenameRelationInternal(spans, name, true, false);
	}
	else if (changed == ASPECT_SCHEMA)
	{
		Relation relation = relation_open(spans, AccessExclusiveLock);

		AlterTableNamespaceInternal(relation, RelationGetNamespace(relation),
									get_rel_namespace(view), new_object_addresses());
		relation_close(relation, NoLock);
	}
	else if (changed == ASPECT_OWNER)
		ATExecChangeOwner(spans, stream_part_owner(stream, PART_RECORDING), true,
						  AccessExclusiveLock);
	CommandCounterIncrement();
}

/* The spans may have any name and schema, but the view reads them with its owner's rights. */
void
recording_follow_owner(const Stream *stream)
{
	Oid function;

	if (!stream_has_part(stream, PART_RECORDING))
		return;
	function = recording_find_function(stream->parts[PART_RECORDING]);
	ATExecChangeOwner(stream->parts[PART_RECORDING], stream_owner(stream), true,
					  AccessExclusiveLock);
	CommandCounterIncrement();
	if (OidIsValid(function))
		recording_alter_function(function, ASPECT_OWNER);
}
