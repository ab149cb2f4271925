/*
 * definition.c
 *		Finds the window, the keys and the result's columns in a stream's query.
 *
 * The query is stored as a view, so it follows renames and survives a dump by itself. Each pass
 * takes it apart again, which leaves nothing to cache or to invalidate.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_class.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "bucket/conversion.h"
#include "compat.h"
#include "stream/catalog/stream.h"
#include "stream/definition/time_join.h"
#include "support/nodes.h"

/* Spells out the GROUP BY expressions wherever the query refers to them. */
static void
ungroup(Query *query)
{
	ListCell *lc;

	query->targetList = (List *) compat_ungroup(query, query->targetList);
	query->havingQual = compat_ungroup(query, query->havingQual);
	compat_forget_group_entry(query);
	foreach(lc, query->rtable)
	{
		if (COMPAT_IS_GROUP_ENTRY(lfirst_node(RangeTblEntry, lc)))
			query->rtable = foreach_delete_current(query->rtable, lc);
	}
}

static bool
find_any_window(Node *node, const WindowKind **kind)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_any_window, kind, 0);
	*kind = definition_kind_of(node);
	return *kind != NULL || expression_tree_walker(node, find_any_window, kind);
}

static bool
calls_time_bucket(Node *node, void *context)
{
	return node != NULL && ((IsA(node, FuncExpr) && bucket_is_time_bucket((FuncExpr *) node)) ||
							expression_tree_walker(node, calls_time_bucket, context));
}

static bool
has_bucket_inside(Node *node, void *context)
{
	return node != NULL && (bucket_read((Expr *) node) != NULL ||
							expression_tree_walker(node, has_bucket_inside, context));
}

static const char *
hint_at_window(Query *query, List *groups)
{
	const WindowKind *kind = NULL;
	RangeTblEntry *only = list_length(query->rtable) == 1 ? linitial(query->rtable) : NULL;

	if (groups == NIL && only != NULL && only->relkind == RELKIND_VIEW)
		return psprintf("If the view has the GROUP BY, pass its own query: pg_get_viewdef(%s).",
						quote_literal_cstr(DatumGetCString(
							DirectFunctionCall1(regclassout, ObjectIdGetDatum(only->relid)))));
	if (groups == NIL && only != NULL && only->subquery != NULL &&
		only->subquery->groupClause != NIL)
		return "Pass the query that has the GROUP BY, and put the rest in a view on the result.";
	if (calls_time_bucket((Node *) query->targetList, NULL))
		return "This call of time_bucket() is no window. With a zone, it takes only whole days or months, and no origin or offset. Use lower(tumble(ts, size, zone)), with constants.";
	if (!find_any_window((Node *) query, &kind) && has_bucket_inside((Node *) groups, NULL))
		return "What is around date_trunc() or its like could give two windows one value. Group by that call itself, with any AT TIME ZONE inside it. The select list may compute from it.";
	if (kind == NULL)
		return "Add one, such as date_trunc('day', ts), tumble(ts, '1 minute') or session(ts, '30 minutes'). Its sizes must be constants.";
	return psprintf(
		"Make the call of %s() itself an item of the outermost GROUP BY. The select list and HAVING may compute from it.",
		kind->name);
}

static void
refuse_ungrouped_window(const Query *query)
{
	ListCell *lc;

	foreach(lc, query->targetList)
	{
		const TargetEntry *target = lfirst(lc);

		if (definition_kind_of((Node *) target->expr) != NULL && query->groupClause != NIL)
			ereport(
				ERROR, errcode(ERRCODE_GROUPING_ERROR),
				errmsg("the window \"%s\" is not in GROUP BY", target->resname),
				errdetail(
					"In GROUP BY, a name means a column of the source if there is one, and only otherwise an alias."),
				errhint("Group by the window's position, as in GROUP BY %d.", target->resno));
	}
}

static WindowCall
find_window(Query *query, List *groups)
{
	FuncExpr *item = NULL;
	ListCell *lc;

	foreach(lc, groups)
	{
		if (definition_kind_of(lfirst(lc)) == NULL || equal(item, lfirst(lc)))
			continue;
		if (item != NULL)
			ereport(
				ERROR, errcode(ERRCODE_GROUPING_ERROR),
				errmsg("a stream's query must have only one window in its GROUP BY"),
				errhint("Create a stream for each window. One may read the result of another."));
		item = lfirst(lc);
	}
	if (item == NULL)
	{
		refuse_ungrouped_window(query);
		ereport(ERROR, errcode(ERRCODE_GROUPING_ERROR),
				errmsg("a stream's query must have a window in its GROUP BY"),
				errhint("%s", hint_at_window(query, groups)));
	}

	return spec_read_call(
		definition_kind_of((Node *) item), (Expr *) item,
		(List *) eval_const_expressions(NULL, (Node *) spec_expand_arguments(item)));
}

/* Does the stream take its watermark from the one whose result it reads? */
bool
definition_is_cascade(const Definition *definition)
{
	return definition->timing == TIMING_EVENT &&
		   catalog_read_definition(sources_nth(definition, 0)->source.relid, NULL) != NULL;
}

static bool
is_window_start(const WindowSpec *spec, const Expr *expression)
{
	int bound = list_place(spec->outputs, expression) -
				(list_length(spec->outputs) - list_length(spec->bounds));

	if (IsA(expression, FuncExpr) && ((const FuncExpr *) expression)->funcid == F_LOWER_ANYRANGE)
		return equal(linitial(((const FuncExpr *) expression)->args), spec->call.item);
	return bound >= 0 && list_nth_int(spec->bounds, bound) == WINDOW_START;
}

/*
 * A query can give a value that its domain forbids: the NULL of an outer join, or a row older than
 * a NOT VALID constraint. A table that held it could not be restored from a dump.
 */
static void
drop_constrained_domains(TupleDesc columns)
{
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (DomainHasConstraints(column->atttypid))
			column->atttypid = getBaseTypeAndTypmod(column->atttypid, &column->atttypmod);
	}
}

/* Whether a domain had constraints when the result table got its column shows only in that table. */
static void
take_stored_types(TupleDesc columns, Oid result)
{
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);
		AttrNumber number;

		if (get_typtype(column->atttypid) != TYPTYPE_DOMAIN)
			continue;
		number = get_attnum(result, NameStr(column->attname));
		if (number > 0 ? get_atttype(result, number) != column->atttypid
					   : DomainHasConstraints(column->atttypid))
			column->atttypid = getBaseTypeAndTypmod(column->atttypid, &column->atttypmod);
	}
}

static void
find_columns(Definition *definition)
{
	WindowSpec *spec = definition->spec;
	const Bucket *bucket = definition->bucket;
	ListCell *lc;

	definition->columns = ExecCleanTypeFromTL(definition->query->targetList);
	drop_constrained_domains(definition->columns);
	definition->window_column =
		list_place(definition->expressions, bucket != NULL ? bucket->value : spec->call.item);
	foreach(lc, spec->keys)
		definition->key_columns =
			lappend_int(definition->key_columns, list_place(definition->expressions, lfirst(lc)));
	foreach(lc, definition->expressions)
	{
		if (bucket != NULL ? foreach_current_index(lc) == definition->window_column
						   : is_window_start(spec, lfirst(lc)))
			definition->start_columns =
				lappend_int(definition->start_columns, foreach_current_index(lc));
	}
}

/* All sources share one watermark, so the first branch's clock is that of all. */
static void
find_clock(const Definition *first)
{
	Zone *clock = conversion_clock_of(lift_preview(first->query, first->spec->call.time));
	ListCell *lc;

	foreach(lc, first->sources)
		((Definition *) lfirst(lc))->clock = clock;
}

/* Has an analysed query's GROUP BY a window or a bucket, if only from a view or a subquery? */
bool
definition_has_window(const Query *analysed)
{
	Query *query = (Query *) copyObject(analysed);

	ungroup(query);
	(void) inline_from(query);
	lift_windows(query);
	return lift_has_window(query) ||
		   report_find_bucket(get_sortgrouplist_exprs(query->groupClause, query->targetList)) !=
			   NULL;
}

/* Takes apart a copy of an analysed query. Refuses it if that cannot be done. */
static Definition *
read_without_joins(Query *query)
{
	Definition *definition = palloc0(sizeof(Definition));
	List *groups;
	Bucket *bucket;
	WindowCall call;
	ListCell *lc;

	definition->query = definition->whole_query = query = copyObject(query);
	ungroup(query);
	definition->views = inline_from(query);
	lift_windows(query);

	groups = get_sortgrouplist_exprs(query->groupClause, query->targetList);
	bucket = lift_has_window(query) ? NULL : report_find_bucket(groups);
	if (bucket != NULL)
	{
		line_refuse_calls((Node *) list_make2(query->targetList, query->havingQual), NULL);
		definition->bucket = report_shown_bucket(query, bucket);
		groups = report_use_window(query, groups, bucket);
	}
	call = bucket != NULL ? bucket->call : find_window(query, groups);
	definition->shape = bucket != NULL ? bucket->shape : spec_define(&call);
	if (definition->shape == NULL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("in a stream, the sizes of %s() must be constants", call.kind->name),
			spec_settings_are_fixed(&call)
				? errhint(
					  "Write the value itself, such as '5 minutes'. A cast from text, a stable function or a subquery might give another one later.")
				: errhint(
					  "For windows that differ from row to row, use custom_window(ts, tumble(ts, ...))."));

	if (call.time == NULL)
		definition->timing = TIMING_ARRIVAL;
	else if (definition_is_processing_time(call.time))
		definition->timing = TIMING_PROCESSING;

	foreach(lc, query->targetList)
	{
		if (!lfirst_node(TargetEntry, lc)->resjunk)
			definition->expressions =
				lappend(definition->expressions, lfirst_node(TargetEntry, lc)->expr);
	}
	definition->spec = spec_create(call, list_difference(groups, list_make1(call.item)),
								   (Node *) list_make2(definition->expressions, query->havingQual));
	find_columns(definition);
	sources_find_branches(definition, definition->timing == TIMING_EVENT ? call.time : NULL);
	find_clock(definition);
	return definition;
}

/* For a query that no stream has yet. */
Definition *
definition_read(Query *query)
{
	Definition *definition = read_without_joins(query);

	time_joins_add(definition);
	return definition;
}

/* For a stream's own query. Version 0.1.0 followed one table, and its streams keep their lookups. */
Definition *
definition_read_as(const Stream *stream, Query *query)
{
	return stream->nsources > 1 ? definition_read(query) : read_without_joins(query);
}

/* A copy of a view's query, with all that it reads locked, and the view's columns. */
Query *
definition_view_query(Oid view, TupleDesc *columns)
{
	Relation relation = relation_open(view, AccessShareLock);
	Query *query = copyObject(get_view_query(relation));

	*columns = CreateTupleDescCopy(RelationGetDescr(relation));
	relation_close(relation, NoLock);
	AcquireRewriteLocks(query, true, false);
	return query;
}

static void
load_captured_columns(Definition *definition, const Stream *stream)
{
	Oid view = catalog_source_part(stream, definition->number, PART_COLUMN_VIEW);
	ListCell *lc;

	foreach(lc, definition_view_query(view, &definition->captured)->targetList)
	{
		Var *column = castNode(Var, lfirst_node(TargetEntry, lc)->expr);
		bool has_watermarks =
			definition->number == 0 &&
			list_member_int(stream->watermark_columns, -foreach_current_index(lc) - 1);

		definition->outlines =
			lappend(definition->outlines, has_watermarks ? NULL : outline_find(definition, column));
		definition->captured_vars =
			lappend(definition->captured_vars, var_like(1, column->varattno - 1, column));
	}
}

/*
 * Returns that of the source that the stream is turned to. Folding a window's sizes may run the owner's
 * functions, so it is done as the owner.
 */
Definition *
definition_load(const Stream *stream)
{
	Identity caller = stream_become_owner(stream);
	TupleDesc columns;
	Definition *first =
		definition_read_as(stream, definition_view_query(stream->parts[PART_QUERY_VIEW], &columns));
	ListCell *lc;

	sql_return_to(caller);
	if (list_length(first->sources) != stream->nsources)
		elog(ERROR, "the query of stream %s does not match its sources", stream_name(stream));

	take_stored_types(columns, stream->parts[PART_RESULT]);
	foreach(lc, first->sources)
	{
		Definition *definition = lfirst(lc);

		/* The names in the stored query are those of its creation; the view's follow renames. */
		definition->columns = columns;
		load_captured_columns(definition, stream);
	}
	return sources_nth(first, stream->source);
}

typedef struct Rewriting
{
	const List *outputs;
	int depth;
} Rewriting;

static Node *
refer_to_outputs(Node *node, Rewriting *rewriting)
{
	Node *sought = node;
	int output = -1;

	if (node == NULL)
		return NULL;
	if (IsA(node, Query))
	{
		Rewriting inner = {rewriting->outputs, rewriting->depth + 1};

		return (Node *) query_tree_mutator((Query *) node, refer_to_outputs, &inner, 0);
	}

	/* A subquery can only refer to a GROUP BY item that is a plain column. */
	if (IsA(node, Var) && (int) ((Var *) node)->varlevelsup == rewriting->depth)
	{
		sought = copyObject(node);
		((Var *) sought)->varlevelsup = 0;
	}
	if (rewriting->depth == 0 || sought != node)
		output = list_place(rewriting->outputs, sought);
	if (output >= 0)
	{
		Var *column = var_like(1, output, sought);

		column->varlevelsup = rewriting->depth;
		return (Node *) column;
	}
	return expression_tree_mutator(node, refer_to_outputs, rewriting);
}

/* Rewrites part of the select list or HAVING to read the engine's output, as relation 1. */
Expr *
definition_over_outputs(const Definition *definition, Expr *expression)
{
	Rewriting rewriting = {definition->spec->outputs, 0};

	return (Expr *) refer_to_outputs((Node *) expression, &rewriting);
}

/* The source's name for a captured column, quoted. */
const char *
definition_source_column(const Definition *definition, int column)
{
	return quote_identifier(
		get_attname(definition->source.relid,
					list_nth_node(Var, definition->captured_vars, column)->varattno, false));
}
