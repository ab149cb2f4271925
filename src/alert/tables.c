/*
 * tables.c
 *		Creates the tables of a level's alerts.
 *
 * <name>_alerts is the user's, to trim or to add to, so nothing ever reads it back. What it has said is kept
 * in the "said" table, with a row for each window. A row there that has a "due" is a timer instead: at
 * that clock, its timeline may change with no new span.
 *
 * The level's owner owns both, and the table of cohorts, and they are read and written only as that role.
 * They have no domains, whose checks may be the code of another.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "alert/cohorts.h"
#include "alert/tables.h"
#include "compat.h"
#include "rollup/sqltext.h"
#include "stream/catalog/stream.h"
#include "stream/ddl/relations.h"

#define ALERTS_SUFFIX "_alerts"

/* A parent has at most 1,024 bytes, so two of them fit in an index. */
#define MAX_INDEXED_PARENTS 2

/* The view's columns that tell its timelines apart: those of the key, partition and segments. */
List *
tables_timeline_columns(const Level *level)
{
	return list_concat(level_timeline_key(level), level->segments);
}

/* Those columns of the view under these names, in their base types. */
static TupleDesc
describe(const Level *level, List *columns, List *names, bool keeps_typmods)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(columns));

	for (int i = 0; i < desc->natts; i++)
	{
		AttrNumber number = (AttrNumber) (i + 1);
		Oid type;
		int32 typmod;
		Oid collation;

		get_atttypetypmodcoll(level->view, ((Column *) list_nth(columns, i))->number, &type,
							  &typmod, &collation);
		type = getBaseTypeAndTypmod(type, &typmod);
		TupleDescInitEntry(desc, number, list_nth(names, i), type, keeps_typmods ? typmod : -1, 0);
		TupleDescInitEntryCollation(desc, number, collation);
	}
	return desc;
}

/* The timeline's columns as the said table has them, and as our queries call them. */
TupleDesc
tables_timeline(const Level *level)
{
	List *names = sql_numbered("key", list_length(level->key));

	names = list_concat(names, sql_numbered("partition", list_length(level->partition)));
	names = list_concat(names, sql_numbered("segment", list_length(level->segments)));
	return describe(level, tables_timeline_columns(level), names, false);
}

/* Those of the key and the partition. */
TupleDesc
tables_timeline_key(const Level *level)
{
	TupleDesc timeline = tables_timeline(level);
	TupleDesc key = CreateTemplateTupleDesc(list_length(level_timeline_key(level)));

	for (int number = 1; number <= key->natts; number++)
		TupleDescCopyEntry(key, (AttrNumber) number, timeline, (AttrNumber) number);
	return key;
}

/* The quoted names of the first columns. */
List *
tables_names(TupleDesc columns, int count)
{
	List *names = NIL;

	for (int i = 0; i < count; i++)
		names = lappend(names, pstrdup(sql_column_name(columns, i)));
	return names;
}

/* The columns that <name>_alerts must have. */
TupleDesc
tables_alert_columns(const Level *level)
{
	static const NamedType first[] = {{"alert_id", INT8OID},
									  {"alert_at", TIMESTAMPTZOID},
									  {"event", TEXTOID},
									  {"window_id", INT8OID}};
	static const NamedType last[ALERT_COUNTS] = {{"active_count", INT8OID},
												 {"total_count", INT8OID},
												 {"active_weight", NUMERICOID},
												 {"total_weight", NUMERICOID}};
	List *shown = lappend(tables_timeline_columns(level), level->during);
	TupleDesc columns = describe(level, shown, columns_names(shown), true);
	TupleDesc before = sql_describe(first, lengthof(first));
	TupleDesc after = sql_describe(last, level->child != NULL ? ALERT_COUNTS : 0);

	relations_refuse_reserved_names(columns, sql_join_columns(before, after),
									psprintf("%s" ALERTS_SUFFIX, get_rel_name(level->view)));
	return sql_join_columns(sql_join_columns(before, columns), after);
}

char *
tables_alerts_name(Oid view)
{
	const char *name = get_rel_name(view);

	if (strlen(name) + strlen(ALERTS_SUFFIX) >= NAMEDATALEN)
		ereport(ERROR, errcode(ERRCODE_NAME_TOO_LONG),
				errmsg("the name \"%s\" is too long for a level with alerts", name),
				errhint("Use at most %d bytes, to leave room for \"%s\".",
						(int) (NAMEDATALEN - 1 - strlen(ALERTS_SUFFIX)), ALERTS_SUFFIX));
	return psprintf("%s" ALERTS_SUFFIX, name);
}

static bool
has_row_security(const Level *level)
{
	return check_enable_rls(level->spans->table, InvalidOid, true) != RLS_NONE;
}

static Oid
create_alerts(const Level *level)
{
	Oid schema = get_rel_namespace(level->view);
	char *name = tables_alerts_name(level->view);
	char *quoted = quote_qualified_identifier(get_namespace_name(schema), name);
	Identity caller;

	if (OidIsValid(get_relname_relid(name, schema)))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation %s already exists", quoted), errhint("Drop or rename it first."));
	caller = sql_become(level->owner);
	sql_run("CREATE TABLE %s (%s, PRIMARY KEY (alert_id)) USING heap", quoted,
			sql_column_definitions(tables_alert_columns(level), true));
	if (has_row_security(level))
	{
		sql_run("ALTER TABLE %s ENABLE ROW LEVEL SECURITY", quoted);
		ereport(
			NOTICE,
			errmsg("only its owner can see rows of %s, because %s has row security", quoted,
				   level->spans->name),
			errhint("To show rows to others, use CREATE POLICY name ON %s FOR SELECT USING (...).",
					quoted));
	}
	sql_return_to(caller);
	return get_relname_relid(name, schema);
}

/* Call this as the extension's owner. pg_read_all_data stops only at row security. */
static Oid
create_internal(const Level *level, const char *label, const char *columns)
{
	Oid table = relations_create_internal(get_rel_name(level->view), label, columns);

	if (has_row_security(level))
		sql_run("ALTER TABLE %s ENABLE ROW LEVEL SECURITY", sql_relation_name(table));
	return table;
}

static Oid
create_said(const Level *level)
{
	static const NamedType own[] = {{"window_id", INT8OID}, {"due", INT8OID}};
	TupleDesc timeline = tables_timeline(level);
	int indexed = level->child == NULL ? list_length(level_timeline_key(level))
									   : Min(list_length(level->key), MAX_INDEXED_PARENTS);
	Oid said = create_internal(
		level, "said",
		psprintf("%s, during %s",
				 sql_column_definitions(
					 sql_join_columns(sql_describe(own, lengthof(own)), timeline), true),
				 sql_type(level->during->type)));

	sql_run(
		"CREATE INDEX ON %s (%s)", sql_relation_name(said),
		sql_join(lappend(tables_names(timeline, indexed), sql_range_end(level->spans, "during"))));
	if (level->child != NULL)
		sql_run("CREATE INDEX ON %s (due) WHERE due IS NOT NULL", sql_relation_name(said));
	ATExecChangeOwner(said, level->owner, true, AccessExclusiveLock);
	CommandCounterIncrement();
	return said;
}

static Oid
create_cohorts(const Level *level)
{
	Oid cohorts =
		create_internal(level, "cohorts", sql_column_definitions(cohorts_columns(level), true));

	cohorts_create_indexes(cohorts, level);
	ATExecChangeOwner(cohorts, level->owner, true, AccessExclusiveLock);
	CommandCounterIncrement();
	return cohorts;
}

static bool
has_index_by_end(Oid spans, const Column *parent)
{
	Relation table = table_open(spans, AccessShareLock);
	bool is_found = false;
	ListCell *lc;

	foreach(lc, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(lc), AccessShareLock);
		List *expressions = RelationGetIndexExpressions(index);

		is_found |= index->rd_index->indisvalid &&
					index->rd_index->indkey.values[0] == get_attnum(spans, parent->name) &&
					expressions != NIL && IsA(linitial(expressions), CoalesceExpr);
		index_close(index, AccessShareLock);
	}
	table_close(table, NoLock);
	return is_found;
}

/* So that a pass reads a parent's latest spans, and none of its history. */
static void
index_parents(const Level *top)
{
	const SpanTable *spans = top->spans;
	List *parents = NIL;
	ListCell *lc;

	for (const Level *level = top; level->child != NULL; level = level->child)
	{
		if (level->key_text == NIL)
			parents = list_concat_unique_ptr(parents, level->key_inputs);
	}
	foreach(lc, parents)
	{
		const Column *parent = lfirst(lc);
		char *command = psprintf("CREATE INDEX ON %s (%s, %s)", spans->name, parent->quoted,
								 sql_range_end(spans, spans->during->quoted));

		if (has_index_by_end(spans->table, parent))
			continue;
		if (object_ownercheck(RelationRelationId, spans->table, GetUserId()))
			sql_execute(command);
		else
			ereport(NOTICE,
					errmsg("the alerts of %s will read each parent's whole history", top->name),
					errhint("To spare them that, have the recording's owner run: %s;", command));
	}
}

/* They are empty, and have no progress: the caller begins them. The level must have its formulas. */
void
tables_create(const Level *level)
{
	Alerting *alerting = palloc(sizeof(Alerting));
	Identity caller;

	*alerting = (Alerting){.spans = level->spans->table,
						   .view = level->view,
						   .height = level->height,
						   .alerts = create_alerts(level),
						   .settings = stream_current_settings(),
						   .is_on = true};
	caller = sql_become(catalog_owner());
	alerting->said = create_said(level);
	alerting->cohorts = cohorts_are_wanted(level) ? create_cohorts(level) : InvalidOid;
	alerting->progress = create_internal(
		level, "alerting",
		psprintf(ALERT_PROGRESS_COLUMNS ", CHECK (%s)", alerting_description(alerting)));
	sql_return_to(caller);
	tables_tie(alerting);
	index_parents(level);
}

/* The caller holds alerting_lock. */
void
tables_switch(const Alerting *alerting, bool is_on)
{
	const char *name = quote_identifier(get_constraint_name(alerting->constraint));
	Identity caller = sql_become(catalog_owner());
	Alerting switched = *alerting;

	switched.is_on = is_on;
	sql_run("ALTER TABLE %1$s DROP CONSTRAINT %2$s, ADD CONSTRAINT %2$s CHECK (%3$s)",
			sql_relation_name(alerting->progress), name, alerting_description(&switched));
	sql_return_to(caller);
	CommandCounterIncrement();
}

static void
untie(Oid relation, Oid from)
{
	deleteDependencyRecordsForSpecific(RelationRelationId, relation, DEPENDENCY_AUTO,
									   RelationRelationId, from);
}

static void
tie(Oid relation, Oid to)
{
	untie(relation, to);
	recordDependencyOn(&(ObjectAddress){RelationRelationId, relation, 0},
					   &(ObjectAddress){RelationRelationId, to, 0}, DEPENDENCY_AUTO);
}

/*
 * Makes the alerts go with their level, and our tables with the alerts. A dump does not keep this, so
 * follow.c does it again before anything is dropped.
 */
void
tables_tie(const Alerting *alerting)
{
	tie(alerting->alerts, alerting->view);
	tie(alerting->said, alerting->alerts);
	if (OidIsValid(alerting->cohorts))
		tie(alerting->cohorts, alerting->alerts);
	tie(alerting->progress, alerting->alerts);
	CommandCounterIncrement();
}

/* Drops our tables, and leaves the alerts as an ordinary one. */
void
tables_leave_alerts(const Alerting *alerting)
{
	const Oid tables[] = {alerting->progress, alerting->said, alerting->cohorts};

	for (size_t i = 0; i < lengthof(tables) && OidIsValid(tables[i]); i++)
	{
		performDeletion(&(ObjectAddress){RelationRelationId, tables[i], 0}, DROP_RESTRICT,
						PERFORM_DELETION_INTERNAL);
		CommandCounterIncrement();
	}
	untie(alerting->alerts, alerting->view);
	CommandCounterIncrement();
}
