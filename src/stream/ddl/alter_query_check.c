/*
 * alter_query_check.c
 *		Which changes of a stream's query are allowed.
 *
 * Sealed rows stay, and others' views and cascades read them. So each column that is not dropped
 * must keep its name, its type and its order, and a row must still stand for the same window and key.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "stream/catalog/stream.h"
#include "stream/correct/difference.h"
#include "stream/ddl/alter.h"
#include "stream/migrate/cast.h"
#include "stream/migrate/retype.h"

/* Names each column by its table's OID, which does not depend on what else is in FROM. */
static Node *
trace_columns(Node *node, Query *query)
{
	const Var *column = (Var *) node;
	RangeTblEntry *entry;

	if (node == NULL || !IsA(node, Var) || column->varlevelsup > 0)
		return expression_tree_mutator(node, trace_columns, query);

	entry = rt_fetch(column->varno, query->rtable);
	if (entry->rtekind == RTE_JOIN && column->varattno > 0)
		return trace_columns(list_nth(entry->joinaliasvars, column->varattno - 1), query);
	if (entry->rtekind == RTE_SUBQUERY && column->varattno > 0)
		return trace_columns(
			(Node *) get_tle_by_resno(entry->subquery->targetList, column->varattno)->expr,
			entry->subquery);
	return (Node *) makeVar((int) entry->relid, column->varattno, column->vartype,
							column->vartypmod, column->varcollid, 0);
}

static bool
same_meaning(const Definition *old, void *before, const Definition *new, void *after)
{
	return equal(eval_const_expressions(NULL, trace_columns(before, old->query)),
				 eval_const_expressions(NULL, trace_columns(after, new->query)));
}

/* Without a hint, the way round is a new stream. */
static void
refuse(const Stream *stream, const char *what, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a new query for stream %s cannot %s", stream_name(stream), what),
			hint != NULL ? errhint("%s", hint) : stream_hint_at_adoption(stream));
}

/* The place in one query of a column of another, or -1. */
static int
place_in(const Definition *from, int column, const Definition *to)
{
	return sql_find_column(to->columns, reshape_column_name(from->columns, column));
}

/* A column may have the base type in place of a domain: see definition.c. */
static bool
has_type_of(Form_pg_attribute column, Node *value)
{
	Oid type = exprType(value);
	int32 typmod = exprTypmod(value);

	if (type != column->atttypid)
		type = getBaseTypeAndTypmod(type, &typmod);
	return type == column->atttypid && typmod == column->atttypmod &&
		   exprCollation(value) == column->attcollation;
}

/* To drop the column and add the other would lose its history. */
static void
check_not_renamed(const Stream *stream, const Definition *old, int column, const Definition *new)
{
	for (int i = 0; i < new->columns->natts; i++)
	{
		if (place_in(new, i, old) < 0 && same_meaning(old, list_nth(old->expressions, column), new,
													  list_nth(new->expressions, i)))
			refuse(
				stream, psprintf("rename column \"%s\"", reshape_column_name(old->columns, column)),
				psprintf("First use ALTER TABLE %s RENAME %s TO %s.", stream_name(stream),
						 sql_column_name(old->columns, column), sql_column_name(new->columns, i)));
	}
}

static void
check_columns(const Stream *stream, const Definition *old, const Definition *new)
{
	int previous = -1;

	for (int i = 0; i < old->columns->natts; i++)
	{
		Form_pg_attribute before = TupleDescAttr(old->columns, i);
		const char *name = NameStr(before->attname);
		int place = place_in(old, i, new);

		if (place < 0)
		{
			check_not_renamed(stream, old, i, new);
			continue;
		}
		if (place < previous)
			refuse(stream, psprintf("move column \"%s\"", name),
				   "Keep the columns that there are in their order.");
		previous = place;

		if (!has_type_of(before, list_nth(new->expressions, place)))
			refuse(
				stream, psprintf("change the type of column \"%s\"", name),
				psprintf("Cast it to %s, or add a column with another name.",
						 sql_type_name(before->atttypid, before->atttypmod, before->attcollation)));
	}
}

/* The indexes, and the cascades' times, rely on these. */
static void
check_roles(const Stream *stream, const Definition *old, const Definition *new)
{
	List *roles = lcons_int(old->window_column, list_copy(old->key_columns));
	List *new_roles = lcons_int(new->window_column, list_copy(new->key_columns));
	ListCell *lc;

	foreach(lc, list_concat(roles, old->start_columns))
	{
		int place = place_in(old, lfirst_int(lc), new);
		int role = foreach_current_index(lc);

		if (role < list_length(new_roles)
				? place != list_nth_int(new_roles, role)
				: place >= 0 && !list_member_int(new->start_columns, place))
			refuse(stream,
				   psprintf("change what column \"%s\" holds",
							reshape_column_name(old->columns, lfirst_int(lc))),
				   "The window, its start and the keys must stay in their columns.");
	}
}

static bool
reads_only_source(const Definition *definition)
{
	const List *from = definition->query->jointree->fromlist;

	return definition->source.query == definition->query && list_length(from) == 1 &&
		   IsA(linitial(from), RangeTblRef);
}

QueryChange
alter_query_compare(const Definition *old, const Definition *new)
{
	Node *filter = old->query->jointree->quals;
	bool same_rows = reads_only_source(old) && reads_only_source(new) &&
					 same_meaning(old, filter, new, new->query->jointree->quals);

	return (QueryChange){.same_rows = same_rows,
						 .may_add_rows = !same_rows && (filter != NULL || !reads_only_source(old))};
}

/* A row more or less would change the numbers of all later ones, and so of sealed windows. */
static void
check_numbering(const Stream *stream, const Definition *old, const Definition *new)
{
	if (!alter_query_compare(old, new).same_rows)
		refuse(stream, "number the rows of its count windows anew", NULL);
	if (stream->progress.rows_late > 0 || stream->progress.rows_failed > 0)
		refuse(stream, "number its rows again, as some were late or failed", NULL);
}

/* The text of a query without the columns that another lacks. */
static char *
text_with_columns_of(const Query *whole, const Query *model)
{
	Query *copy = (Query *) copyObject(whole);
	TupleDesc wanted = ExecCleanTypeFromTL(model->targetList);
	ListCell *lc;

	foreach(lc, copy->targetList)
	{
		TargetEntry *column = lfirst(lc);

		column->resjunk = column->resjunk || sql_find_column(wanted, column->resname) < 0;
	}
	return pg_get_querydef(copy, false);
}

/* Is it the stream's query but for some of its columns? Then no window need be computed again. */
bool
alter_query_only_drops(const Stream *stream, Query *query)
{
	Query *old = retype_view_query(stream->parts[PART_QUERY_VIEW]);

	return strcmp(text_with_columns_of(old, query), pg_get_querydef(copyObject(query), false)) == 0;
}

/* Does it keep the meaning of each column that stays, and add none but counts? */
bool
alter_query_only_adds_counts(const Stream *stream, const Definition *old, const Definition *new,
							 Query *query)
{
	Query *stored = retype_view_query(stream->parts[PART_QUERY_VIEW]);

	for (int i = 0; i < new->columns->natts; i++)
	{
		if (place_in(new, i, old) < 0 && !difference_is_count(list_nth(new->expressions, i)))
			return false;
	}
	return strcmp(text_with_columns_of(stored, query), text_with_columns_of(query, stored)) == 0;
}

/* "new" is the stream's query, loaded with its new source. */
void
alter_query_check_move(const Stream *stream, const Definition *old, const Definition *new)
{
	for (int i = 0; i < new->captured->natts; i++)
	{
		Var *column = list_nth(new->captured_vars, i);
		char *name = get_attname(new->source.relid, column->varattno, false);
		AttrNumber number = get_attnum(old->source.relid, name);
		ValueType type;
		Oid collation;

		if (number > 0)
			get_atttypetypmodcoll(old->source.relid, number, &type.oid, &type.typmod, &collation);
		if (number <= 0 || !cast_widens(type, cast_type_of(column)) ||
			collation != column->varcollid)
			refuse(stream,
				   psprintf("read a source that differs from its own in column \"%s\"", name),
				   NULL);
	}
}

/* The first of the old query's sources that has the same table in the same role, or NULL. */
const Definition *
alter_query_find_source(const Definition *old, const Definition *source)
{
	ListCell *lc;

	foreach(lc, old->sources)
	{
		const Definition *before = lfirst(lc);

		if (before->source.relid == source->source.relid &&
			(before->joined_to == NULL) == (source->joined_to == NULL))
			return before;
	}
	return NULL;
}

/* The late table has the first source's columns, so only a stream that has no other can move to a new one. */
void
alter_query_check_sources(const Stream *stream, const Definition *new)
{
	ListCell *lc;

	if (new->source.relid != stream->parts[PART_SOURCE] &&
		(stream->nsources > 1 || sources_count_branches(new) > 1))
		refuse(stream, "change the first of several tables that it follows",
			   psprintf("Keep %s in the first branch of UNION ALL.",
						sql_relation_name(stream->parts[PART_SOURCE])));
	foreach(lc, sources_count_branches(new) > 1 ? stream->watermark_columns : NIL)
	{
		if (lfirst_int(lc) < 0)
			refuse(stream, "have UNION ALL, as watermark_by names a column that is no key", NULL);
	}
}

static bool
same_window(const Definition *old, const Definition *new)
{
	if (old->shape->kind != new->shape->kind)
		return false;
	if (old->bucket != NULL || new->bucket != NULL)
	{
		if (old->bucket == NULL || new->bucket == NULL ||
			!same_meaning(old, old->bucket->value, new, new->bucket->value))
			return false;
	}
	return same_meaning(old, spec_expand_arguments((FuncExpr *) old->spec->call.item), new,
						spec_expand_arguments((FuncExpr *) new->spec->call.item));
}

/* For any new query. Call this and the next as the stream's owner. */
void
alter_query_check_columns(const Stream *stream, const Definition *old, const Definition *new)
{
	/* A branch that stays in its place must give its rows the same windows and keys. */
	for (int i = 0; i < Min(sources_count_branches(old), sources_count_branches(new)); i++)
	{
		const Definition *before = sources_nth(old, i);
		const Definition *after = sources_nth(new, i);

		if (before->source.relid != after->source.relid)
			continue;
		if (!same_window(before, after))
			refuse(stream, "change its window", NULL);
		if (!same_meaning(before, before->spec->keys, after, after->spec->keys))
			refuse(stream, "change its keys", NULL);
	}
	check_columns(stream, old, new);
	check_roles(stream, old, new);
}

/* For one under which the open windows are computed again. */
void
alter_query_check_recompute(const Stream *stream, const Definition *old, const Definition *new)
{
	if (old->timing != TIMING_EVENT)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a new query for stream %s can only drop columns or name another source",
				   stream_name(stream)),
			errdetail("A stream on processing time or arrival order cannot be recomputed."),
			errhint(
				"To keep its history as a table, use windowing.drop_stream(..., keep_results => true), and create a stream of another name."));
	if (window_numbers_rows(old->shape->kind) && stream->progress.backfilled)
		check_numbering(stream, old, new);
}
