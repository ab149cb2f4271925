/*
 * spans_read.c
 *		Takes the stored query of a recording's spans apart again, into what spans_query.c wrote it from.
 *
 * Unlike the text that record() was given, the stored query has followed every rename since. Each column
 * keeps the name that it now has in the spans.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "record/spans_read.h"
#include "rollup/formula.h"
#include "rollup/sqltext.h"
#include "stream/migrate/retype.h"

typedef struct StoredQuery
{
	Query *outer;
	Query *observed;
	Observed **columns; /* of that, by number; NULL until wanted */
} StoredQuery;

/* The first column of "observed" that an expression of the outer query reads. */
static Observed *
observed_by(StoredQuery *stored, Node *expression, const char *name)
{
	List *read = pull_var_clause(compat_ungroup(stored->outer, expression), PVC_RECURSE_AGGREGATES);
	AttrNumber number = linitial_node(Var, read)->varattno;
	TargetEntry *entry = get_tle_by_resno(stored->observed->targetList, number);

	if (stored->columns[number] == NULL)
		stored->columns[number] = spans_query_observe(
			name != NULL ? name : entry->resname, exprType((Node *) entry->expr),
			formula_render(stored->observed, (Node *) entry->expr));
	return stored->columns[number];
}

static Node *
result_expression(const StoredQuery *stored, const char *name)
{
	ListCell *lc;

	foreach(lc, stored->outer->targetList)
	{
		const TargetEntry *entry = lfirst(lc);

		if (!entry->resjunk && strcmp(entry->resname, name) == 0)
			return (Node *) entry->expr;
	}
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("the recording's query has no column \"%s\"", name),
			errhint("Give the recording's view its old definition."));
}

static Observed *
observed_as(StoredQuery *stored, const char *name)
{
	Node *expression = result_expression(stored, name);

	/* A watched recording's tag. */
	if (IsA(expression, CaseExpr))
		expression = (Node *) ((CaseExpr *) expression)->defresult;
	return observed_by(stored, expression, name);
}

static List *
observed_as_each(StoredQuery *stored, List *columns)
{
	List *all = NIL;
	ListCell *lc;

	foreach(lc, columns)
		all = lappend(all, observed_as(stored, ((Column *) lfirst(lc))->name));
	return all;
}

/* Sets the query's FROM item, and returns that item's columns. */
static List *
read_from(SpansQuery *query, RangeTblEntry *entry)
{
	if (entry->rtekind == RTE_RELATION)
	{
		entry->eref->aliasname = get_rel_name(entry->relid);
		query->from = sql_relation_name(entry->relid);
		return columns_of_relation(entry->relid);
	}
	query->from = psprintf("(%s) source", retype_query_text(entry->subquery));
	return columns_of(ExecCleanTypeFromTL(entry->subquery->targetList));
}

static void
read_signals(SpansQuery *query, StoredQuery *stored, const Definition *definition,
			 const SpanTable *spans)
{
	query->is_watched = signals_are_watched(definition);
	if (!query->is_watched)
	{
		query->signals[SIGNAL_READING] = observed_as(stored, spans->active->name);
		return;
	}
	for (Signal signal = 0; signal < SIGNAL_COUNT; signal++)
		query->signals[signal] = observed_as(
			stored,
			NameStr(
				TupleDescAttr(definition->columns, signals_column(definition, signal))->attname));
	query->is_silent =
		NameStr(TupleDescAttr(definition->columns, signals_is_silent_column(definition))->attname);
}

/* Fills in the query. Returns the columns of its FROM item, each an Observed. */
List *
spans_read(SpansQuery *query, const Stream *stream, const SpanTable *spans)
{
	StoredQuery stored = {.outer = retype_view_query(stream->parts[PART_QUERY_VIEW])};
	SpanTable *roles = &query->roles;
	List *source;
	Column *time;

	stored.observed = ((RangeTblEntry *) linitial(stored.outer->rtable))->subquery;
	stored.columns = palloc0((list_length(stored.observed->targetList) + 1) * sizeof(Observed *));
	source = read_from(query, linitial(stored.observed->rtable));

	roles->key = observed_as_each(&stored, spans->key);
	roles->partition = observed_as_each(&stored, spans->partition);
	roles->segments = observed_as_each(&stored, spans->segments);
	roles->parents = observed_as_each(&stored, spans->parents);
	roles->tags = observed_as_each(&stored, spans->tags);
	if (spans->weight != NULL)
		roles->weight = &observed_as(&stored, spans->weight->name)->column;
	read_signals(query, &stored, definition_load(stream), spans);

	query->during = spans->during->name;
	query->time = observed_by(&stored, result_expression(&stored, query->during), NULL);

	/* Unless it is a tag, its name is the subquery's alone, and another column may have taken it. */
	time = &query->time->column;
	while (!list_member_ptr(roles->tags, time) &&
		   get_attnum(spans->table, time->name) != InvalidAttrNumber)
		*query->time =
			*spans_query_observe(psprintf("%s_", time->name), time->type, query->time->sql);
	return spans_query_observe_all(source);
}
