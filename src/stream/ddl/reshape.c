/*
 * reshape.c
 *		Makes the relations that users read follow a stream's new query.
 *
 * Tables gain columns at their end, so whatever users have built on the others goes on working.
 * All of this runs as the stream's owner.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "stream/catalog/stream.h"
#include "stream/ddl/alter.h"
#include "stream/ddl/ddl.h"
#include "stream/ddl/relations.h"
#include "stream/ddl/row_security.h"
#include "stream/inspect/live.h"
#include "stream/migrate/cast.h"
#include "stream/migrate/distribute.h"

void
reshape_add_column(Oid table, TupleDesc columns, int column, bool base_type)
{
	TupleDesc one = CreateTemplateTupleDesc(1);

	distribute_protect_shard(table);
	TupleDescCopyEntry(one, 1, columns, (AttrNumber) (column + 1));
	sql_run("ALTER TABLE %s ADD COLUMN %s", sql_relation_name(table),
			sql_column_definitions(one, base_type));
}

static void
drop_column(Oid table, TupleDesc columns, int column)
{
	if (!OidIsValid(table))
		return;
	distribute_protect_shard(table);
	sql_run("ALTER TABLE %s DROP COLUMN %s", sql_relation_name(table),
			sql_column_name(columns, column));
}

/* A column that is no longer captured stays, for the rows that have it. */
void
reshape_late(const Stream *stream, const Definition *definition)
{
	Oid late = stream->parts[PART_LATE];
	TupleDesc captured = definition->captured;

	for (int i = 0; i < captured->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(captured, i);
		AttrNumber number = get_attnum(late, NameStr(column->attname));
		int32 typmod = column->atttypmod;
		Oid type = getBaseTypeAndTypmod(column->atttypid, &typmod);
		int32 old_typmod;
		Oid old_type;
		Oid collation;

		if (number != InvalidAttrNumber)
		{
			get_atttypetypmodcoll(late, number, &old_type, &old_typmod, &collation);
			if (old_type == type && old_typmod == typmod)
				continue;
			if (cast_widens((ValueType){old_type, old_typmod}, (ValueType){type, typmod}))
			{
				sql_run("ALTER TABLE %s ALTER %s TYPE %s", sql_relation_name(late),
						sql_column_name(captured, i), sql_type_name(type, typmod, collation));
				continue;
			}
			follow_set_aside(stream, NameStr(column->attname));
		}
		reshape_add_column(late, captured, i, true);
	}
}

/*
 * A listed row is known by its values, so it needs those of the columns that are captured from now
 * on, and the members of a document that are. Rows that look alike without them get them only if all of
 * those are listed.
 */
static void
complete_late_rows(const Stream *stream, const Definition *old, const Definition *new)
{
	Oid source = stream->parts[PART_SOURCE];
	char *late = sql_relation_name(stream->parts[PART_LATE]);
	char *in_late = "true";
	char *in_source = "true";
	char *added = "";
	char *assignments = "";
	ListCell *lc;

	foreach(lc, new->captured_vars)
	{
		int i = foreach_current_index(lc);
		const char *name = sql_column_name(new->captured, i);
		const char *origin =
			quote_identifier(get_attname(source, lfirst_node(Var, lc)->varattno, false));
		int before = sql_find_column(old->captured, reshape_column_name(new->captured, i));

		if (before >= 0)
		{
			const Jsonb *outline = list_nth(old->outlines, before);

			in_late = psprintf("%s, %s", in_late, outline_apply_sql(old, before, name));
			in_source = psprintf("%s, %s", in_source, outline_apply_sql(old, before, origin));
			if (outline == NULL || outline_equal(outline, list_nth(new->outlines, i)))
				continue;
		}
		added = psprintf("%s, %s AS value%d", added, origin, i);
		assignments = psprintf("%s, %s = found.value%d", assignments, name, i);
	}
	if (added[0] == '\0' || sql_run("SELECT FROM ONLY %s LIMIT 1", late) == 0)
		return;

	sql_run(
		"WITH listed (id, image) AS (SELECT late_id, ROW(%2$s)::text FROM ONLY %1$s "
		"WHERE num_nonnulls(%3$s) > 0) UPDATE ONLY %1$s AS late SET %4$s "
		"FROM (SELECT *, %8$s FROM listed) AS listed JOIN (SELECT *, %8$s "
		"FROM (SELECT ROW(%5$s)::text AS image%6$s FROM %7$s) AS source "
		"WHERE image IN (SELECT image FROM listed)) AS found USING (image, nth, alike) "
		"WHERE late.late_id = listed.id",
		late, in_late, sql_column_list(old->captured), assignments + 1, in_source, added,
		sql_own_rows(source),
		"row_number() OVER (PARTITION BY image) AS nth, count(*) OVER (PARTITION BY image) AS alike");
}

/* For the source that a stream is turned to. */
void
reshape_listed_rows(const Stream *stream, const Definition *old, const Definition *new)
{
	reshape_late(stream, new);
	complete_late_rows(stream, old, new);
}

void
reshape_tables(const Stream *stream, const Definition *old, const Definition *new)
{
	foreach_result_log(log)
	{
		if (OidIsValid(stream->parts[log->part]))
			relations_refuse_reserved_names(new->columns, log->own_columns(),
											get_rel_name(stream->parts[log->part]));
	}
	for (int i = 0; i < new->columns->natts; i++)
	{
		const char *name = reshape_column_name(new->columns, i);

		if (sql_find_column(old->columns, name) >= 0)
			continue;
		reshape_add_column(stream->parts[PART_RESULT], new->columns, i, false);
		if (list_member_int(new->start_columns, i))
			sql_run("CREATE INDEX ON %s (%s)", stream_name(stream), quote_identifier(name));
		foreach_result_log(log)
		{
			if (OidIsValid(stream->parts[log->part]))
				reshape_add_column(stream->parts[log->part], new->columns, i, false);
		}
	}
	reshape_listed_rows(stream, old, new);
	row_security_pass_on(stream, new);
}

/* After the live view has let go of them. The server refuses if anything else needs one. */
void
reshape_drop_columns(const Stream *stream, const Definition *old, const Definition *new)
{
	for (int i = 0; i < old->columns->natts; i++)
	{
		if (sql_find_column(new->columns, reshape_column_name(old->columns, i)) >= 0)
			continue;
		drop_column(stream->parts[PART_RESULT], old->columns, i);
		foreach_result_log(log)
			drop_column(stream->parts[log->part], old->columns, i);
		ereport(NOTICE, errmsg("column %s of stream %s is dropped, with its history",
							   sql_column_name(old->columns, i), stream_name(stream)));
	}
}

/* The values in the first column of what a query gives. It may use the server's own names only. */
static List *
select_texts(const char *query)
{
	MemoryContext caller = CurrentMemoryContext;
	List *texts = NIL;

	SPI_connect();
	SPI_execute(query, false, 0);
	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
		texts = lappend(texts, SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1));
	SPI_finish();
	return texts;
}

/* Is there anything that would be lost with a view, or would refuse its drop? */
static bool
has_dependents(Oid view)
{
	return select_texts(psprintf(
			   "SELECT 1 FROM pg_depend d WHERE deptype <> 'i' AND ("
			   "(refclassid = 'pg_class'::regclass AND refobjid = %u) OR "
			   "(refclassid = 'pg_type'::regclass AND refobjid IN (%u, %u))) AND NOT EXISTS ("
			   "SELECT FROM pg_rewrite r WHERE d.classid = r.tableoid AND d.objid = r.oid "
			   "AND r.ev_class = %u AND r.rulename = '_RETURN') LIMIT 1",
			   view, get_rel_type_id(view), get_array_type(get_rel_type_id(view)), view)) != NIL;
}

/* Statements that give a new view of the same name this one's grants and comments. */
static List *
save_grants_and_comments(Oid view)
{
	return select_texts(psprintf(
		"WITH part (number, name, acl) AS ("
		" SELECT 0, NULL, relacl FROM pg_class WHERE oid = %u UNION ALL"
		" SELECT attnum, quote_ident(attname), attacl FROM pg_attribute WHERE attrelid = %u) "
		"SELECT format('GRANT %%s %%s ON %%s TO %%s %%s', privilege_type, '(' || name || ')', %u::regclass,"
		" CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,"
		" CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END) FROM part, aclexplode(acl) "
		"UNION ALL SELECT format('COMMENT ON %%s %%s%%s IS %%L',"
		" CASE number WHEN 0 THEN 'VIEW' ELSE 'COLUMN' END, objoid::regclass, '.' || name, description) "
		"FROM part JOIN pg_description ON objsubid = number "
		"WHERE objoid = %u AND classoid = 'pg_class'::regclass",
		view, view, view, view));
}

/* Default privileges must not give anyone what they did not have on the old view. */
static List *
revoke_defaults(Oid view)
{
	return select_texts(
		psprintf("SELECT DISTINCT format('REVOKE ALL ON %%s FROM %%s', oid::regclass,"
				 " CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END) "
				 "FROM pg_class, aclexplode(relacl) WHERE oid = %u AND grantee <> relowner",
				 view));
}

/* The WITH clause that keeps them when the view is replaced. */
char *
reshape_view_options(Oid view)
{
	return linitial(select_texts(
		psprintf("SELECT coalesce('WITH (' || array_to_string(reloptions, ', ') || ')', '') "
				 "FROM pg_class WHERE oid = %u",
				 view)));
}

/* A view's columns that stay, and the new ones: before is_final, or else at the very end. */
static char *
live_columns(TupleDesc old, TupleDesc columns, bool keep_places)
{
	StringInfoData list;

	initStringInfo(&list);
	for (int i = 0; i < old->natts; i++)
	{
		if (strcmp(reshape_column_name(old, i), "is_final") == 0
				? keep_places
				: sql_find_column(columns, reshape_column_name(old, i)) >= 0)
			appendStringInfo(&list, ", %s", quote_identifier(reshape_column_name(old, i)));
	}
	for (int i = 0; i < columns->natts; i++)
	{
		if (sql_find_column(old, reshape_column_name(columns, i)) < 0)
			appendStringInfo(&list, ", %s", quote_identifier(reshape_column_name(columns, i)));
	}
	if (!keep_places)
		appendStringInfoString(&list, ", is_final");
	return list.data + strlen(", ");
}

static void
recreate_live(Stream *stream, const char *statement)
{
	Oid view = stream->parts[PART_LIVE];
	List *saved = save_grants_and_comments(view);
	char *name = get_rel_name(view);
	Oid schema = get_rel_namespace(view);
	ObjectAddress address;
	ListCell *lc;

	ObjectAddressSet(address, RelationRelationId, view);
	performDeletion(&address, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
	sql_run("CREATE %s", statement);
	stream->parts[PART_LIVE] = get_relname_relid(name, schema);
	foreach(lc, list_concat(revoke_defaults(stream->parts[PART_LIVE]), saved))
		sql_run("%s", (char *) lfirst(lc));
}

/*
 * A view can lose no column, and gain them only at its end, where is_final is. So it is made anew,
 * unless something depends on it.
 */
void
reshape_live(Stream *stream, const Definition *definition)
{
	Oid view = stream->parts[PART_LIVE];
	Relation relation = relation_open(view, AccessExclusiveLock);
	Identity caller;
	TupleDesc old;
	int kept = 0;
	bool shrinks;
	bool grows;
	bool in_place;
	char *statement;

	old = CreateTupleDescCopy(RelationGetDescr(relation));
	relation_close(relation, NoLock);
	relations_refuse_reserved_names(definition->columns, live_own_columns(), get_rel_name(view));

	caller = sql_become(stream_owner(stream));
	for (int i = 0; i < old->natts; i++)
		kept += sql_find_column(definition->columns, reshape_column_name(old, i)) >= 0;
	shrinks = kept < old->natts - live_own_columns()->natts;
	grows = kept < definition->columns->natts;
	in_place = !(grows || shrinks) || has_dependents(view);
	if (shrinks && in_place)
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop a column of view %s because other objects depend on the view",
					   sql_relation_name(view)),
				errhint("Drop those first, and create them again afterwards."));
	statement =
		psprintf("VIEW %s %s AS SELECT %s FROM (%s) AS live", sql_relation_name(view),
				 reshape_view_options(view), live_columns(old, definition->columns, in_place),
				 live_query(stream, definition));
	if (in_place)
		sql_run("CREATE OR REPLACE %s", statement);
	else
		recreate_live(stream, statement);
	sql_return_to(caller);

	if (grows && in_place)
		ereport(NOTICE,
				errmsg("the new columns of view %s come after is_final", sql_relation_name(view)),
				errdetail("Other objects depend on the view, so its columns keep their places."));
}
