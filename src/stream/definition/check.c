/*
 * check.c
 *		Refuses a query that no stream could keep right, before anything is created.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/catalog.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "stream/catalog/stream.h"
#include "stream/definition/signals.h"
#include "stream/definition/time_join.h"
#include "support/managed.h"
#include "support/nodes.h"

/* The state table's index has the keys and four more columns. */
#define MAX_KEYS (INDEX_MAX_KEYS - 4)

typedef struct QuerySurvey
{
	const Definition *definition;
	List *family;	/* the source and its partitions */
	int reads_left; /* how often the query may yet read those */
} QuerySurvey;

static bool
refuse_volatile(Oid function, void *survey)
{
	/* The windows themselves are dealt with when the query is planned. */
	if (func_volatile(function) == PROVOLATILE_VOLATILE && window_kind_of(function) == NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a stream's query cannot call the volatile function %s()",
				   get_func_name(function)),
			errdetail("Its windows could not be computed again with the same result."),
			errhint(
				"Store the value in the source, with a column default. If the function has no side effects, declare it STABLE."));
	return false;
}

static void
survey_entry(const RangeTblEntry *entry, QuerySurvey *survey)
{
	if (entry->rtekind != RTE_RELATION || !entry->inFromCl)
		return;
	if (get_rel_persistence(entry->relid) == RELPERSISTENCE_TEMP)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a stream cannot read the temporary table \"%s\"", get_rel_name(entry->relid)),
			errhint("Use a permanent or an unlogged table."));
	if (entry->tablesample != NULL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream's query cannot have TABLESAMPLE"),
				errhint("Sample in WHERE, on a hash of a column."));
	if (list_member_oid(survey->family, entry->relid) && --survey->reads_left < 0)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a stream's query cannot read its source \"%s\" twice",
				   get_rel_name(survey->definition->source.relid)),
			errhint(
				"Join it on time, as in b.ts BETWEEN a.ts AND a.ts + '1 hour'. Or create a stream for each side, and join their results."));
}

static bool
survey_query(Node *node, QuerySurvey *survey)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		survey_entry((RangeTblEntry *) node, survey);
		return false;
	}
	if (IsA(node, Query))
	{
		if (((Query *) node)->rowMarks != NIL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a stream's query cannot lock rows"),
					errhint("Leave out FOR UPDATE and FOR SHARE."));
		return query_tree_walker((Query *) node, survey_query, survey, QTW_EXAMINE_RTES_BEFORE);
	}

	if (definition_is_processing_time(node) && survey->definition->timing != TIMING_PROCESSING)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("processing_time() is only allowed in a stream that is timed by it"),
				errhint("Make it the window's time, as in tumble(processing_time(), '1 minute')."));
	(void) check_functions_in_node(node, refuse_volatile, survey);
	return expression_tree_walker(node, survey_query, survey);
}

/* Rows reach these tables without firing their triggers. */
static void
refuse_unseen_inserts(Oid source)
{
	const char *kind = managed_table_kind(source);

	if (kind != NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("\"%s\" cannot be the source of a stream", get_rel_name(source)),
			errdetail("It is %s, whose rows cannot be followed.", kind),
			errhint("Use a plain or a partitioned table. Windows in queries work on any table."));
	for (Part part = PART_INBOX; part <= PART_WATERMARKS; part++)
	{
		List *streams = sources_list(part, source);

		if (streams != NIL)
			ereport(
				ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" cannot be the source of a stream", get_rel_name(source)),
				errdetail("It is an internal table of stream %s.", stream_name(linitial(streams))),
				errhint("Read that stream's result table."));
	}
}

static void
check_source(const Definition *definition)
{
	const SourceRef *source = &definition->source;
	const char *name = get_rel_name(source->relid);
	char kind = get_rel_relkind(source->relid);
	int first = bms_next_member(source_columns_read(source), -1);

	if (catalog_list(PART_LIVE, source->relid, NULL) != NIL)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("the live view \"%s\" cannot be the source of a stream", name),
			errhint(
				"Read that stream's result table. The new stream's live view will count its open windows too."));
	if (kind == RELKIND_VIEW && get_rel_persistence(source->relid) != RELPERSISTENCE_TEMP)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("the view \"%s\" cannot be the source of a stream", name),
			errdetail(
				"Such a view must only filter, join and compute, and be no recording or roll-up."),
			errhint("Pass the view's own query to create_stream(), or read its table."));
	if ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) ||
		IsCatalogRelationOid(source->relid))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" cannot be the source of a stream", name),
				errdetail("Only the inserts into a plain or a partitioned table can be followed."),
				errhint("Read the table that the rows are inserted into."));
	refuse_unseen_inserts(source->relid);
	if (!managed_is_divided(source->relid) && source->entry->inh &&
		find_inheritance_children(source->relid, NoLock) != NIL)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream cannot follow the tables that inherit from \"%s\"", name),
				errhint("Read FROM ONLY the table, or partition it."));
	if (managed_is_divided(source->relid) && !source->entry->inh)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the partitioned table \"%s\" has no rows of its own", name),
				errhint("Leave out ONLY."));
	if (first >= 0 && first + FirstLowInvalidHeapAttributeNumber < 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream cannot read the system columns of its source"),
				errhint("Add an ordinary column that holds the value."));
}

/* A pass adds a column to each subquery above the source, to tell which row it is dealing with. */
static void
check_subqueries(const Definition *definition)
{
	Query *query = definition->query;
	ListCell *lc;

	foreach(lc, definition->source.path)
	{
		RangeTblEntry *entry = rt_fetch(lfirst_int(lc), query->rtable);

		if (entry->rtekind == RTE_SUBQUERY &&
			query_reads_column(query, lfirst_int(lc), InvalidAttrNumber))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a stream cannot use the whole row of the subquery \"%s\"",
						   entry->eref->aliasname),
					errhint("Name its columns."));
		query = entry->subquery;
	}
}

static void
check_columns(const Definition *definition)
{
	const WindowSpec *spec = definition->spec;
	Node *results = (Node *) definition_over_outputs(definition, (Expr *) definition->expressions);

	if (list_length(spec->keys) > MAX_KEYS)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
				errmsg("a stream cannot have more than %d keys", MAX_KEYS),
				errhint("Combine some of them in one array or jsonb value."));
	if (list_member_int(definition->key_columns, -1))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream's keys must be of types that can be indexed"),
				errhint("Cast the key to a type that can be sorted, such as text."));
	if (expression_returns_set(results) ||
		(spec->call.kind->query_mode == QUERY_SET && expression_returns_set((Node *) spec->inputs)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream's query cannot have a set-returning function here"),
				errhint("Call it in FROM, or in a view on the result."));

	for (int i = 0; i < definition->columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(definition->columns, i);

		if (get_typtype(column->atttypid) == TYPTYPE_PSEUDO)
			ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
					errmsg("column \"%s\" has type %s, which a table cannot hold",
						   NameStr(column->attname), format_type_be(column->atttypid)),
					errhint("Cast it to a named type, or use to_jsonb()."));
	}
}

static void
check_branch(const Definition *definition)
{
	QuerySurvey survey = {definition};
	int reads = 1;
	ListCell *lc;

	survey.family = find_all_inheritors(definition->source.relid, AccessShareLock, NULL);
	if (!definition->source.entry->inh)
		survey.family = list_make1_oid(definition->source.relid);
	foreach(lc, sources_joined_to(definition))
		reads += list_member_oid(survey.family, ((Definition *) lfirst(lc))->source.relid);

	/* Once for the names of views, and once for what is inside them. */
	survey.reads_left = reads;
	survey_query((Node *) definition->query, &survey);
	survey.reads_left = reads;
	survey_query(linitial(QueryRewrite(copyObject(definition->query))), &survey);

	check_subqueries(definition);
}

/* Its unsealed rows would have to count in some windows and not in others, as each table moves on. */
static void
refuse_result_among_sources(const Definition *definition)
{
	const Stream *upstream = catalog_read_definition(definition->source.relid, NULL);

	if (upstream != NULL && list_length(definition->sources) > 1)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a stream over stream %s cannot follow other tables too", stream_name(upstream)),
			errhint("Read that stream's source instead, or combine the results in a view."));
}

/* Anyone can write a query with a recording's window. Those who read its signals rely on their types. */
static bool
has_signals(const Definition *definition)
{
	Oid duration = time_is_integer(definition->shape->time_type) ? INT8OID : INTERVALOID;
	int is_silent = signals_is_silent_column(definition);

	if (list_length(definition->spec->states) < SIGNAL_COUNT || definition->window_column < 0 ||
		is_silent >= definition->columns->natts ||
		TupleDescAttr(definition->columns, is_silent)->atttypid != BOOLOID)
		return false;
	for (Signal signal = 0; signal < SIGNAL_COUNT; signal++)
	{
		bool is_duration = signal == SIGNAL_SILENT_AFTER || signal == SIGNAL_OPEN_AFTER ||
						   signal == SIGNAL_CLOSE_AFTER;

		if (signals_column(definition, signal) < 0 ||
			exprType(list_nth(definition->spec->states, signal)) !=
				(is_duration ? duration : BOOLOID))
			return false;
	}
	return true;
}

void
check_stream_query(const Definition *definition)
{
	ListCell *lc;

	foreach(lc, definition->sources)
	{
		const Definition *source = lfirst(lc);

		if (managed_has_citus())
			managed_refuse_citus_tables(linitial(QueryRewrite(copyObject(source->query))));
		check_source(source);
		refuse_result_among_sources(source);
		if (source->joined_to == NULL)
			check_branch(source);
	}
	check_columns(definition);
	if (signals_are_watched(definition) && !has_signals(definition))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("heartbeat_window is only for recordings"),
				errhint("Use windowing.record() with silent_after, or a session window."));
}

/* The same for a query that no stream has yet, which must not have a lookup that looks like a join on time. */
void
check_new_stream_query(const Definition *definition)
{
	for (int i = 0; i < sources_count_branches(definition); i++)
		time_joins_check(sources_nth(definition, i));
	check_stream_query(definition);
	view_rights_check(definition);
}
