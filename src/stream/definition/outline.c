/*
 * outline.c
 *		Finds which members of a jsonb column a stream's query reads.
 *
 * A writer captures only those of a wide document (support/trim.c). So one row may be met both whole
 * and trimmed, and whatever compares rows by their bytes must trim them first.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "stream/definition/definition.h"
#include "support/sql.h"
#include "support/trim.h"

/* A deeper member is kept with all of its ancestor at this depth. */
#define MAX_PATH_KEYS 8

/* The search for the uses of one column, in one of the queries on the way to the source. */
typedef struct MemberSearch
{
	const Definition *definition;
	int level; /* of that query, from 0 for the outermost */
	AttrNumber column;
	Query *query;
	Index depth; /* of subqueries within it */
	List *paths;
} MemberSearch;

static bool search_level(MemberSearch *inner, int level, AttrNumber column);

static bool
is_column(const Node *node, const MemberSearch *search)
{
	const Var *var = (const Var *) node;

	return IsA(node, Var) && var->varlevelsup == search->depth &&
		   (int) var->varno == list_nth_int(search->definition->source.path, search->level) &&
		   var->varattno == search->column;
}

/* Appends a constant's keys: its text, or those of its array of text. */
static bool
add_keys(List **path, const Node *node)
{
	const Const *keys = (const Const *) node;
	Datum *values;
	bool *isnull;
	int count;

	if (!IsA(node, Const) || keys->constisnull)
		return false;
	if (keys->consttype == TEXTOID)
		*path = lappend(*path, TextDatumGetCString(keys->constvalue));
	if (keys->consttype != TEXTARRAYOID)
		return keys->consttype == TEXTOID;

	deconstruct_array(DatumGetArrayTypeP(keys->constvalue), TEXTOID, -1, false, TYPALIGN_INT,
					  &values, &isnull, &count);
	for (int i = 0; i < count; i++)
	{
		if (isnull[i])
			return false;
		*path = lappend(*path, TextDatumGetCString(values[i]));
	}
	return true;
}

static bool
takes_member(Oid function)
{
	return function == F_JSONB_OBJECT_FIELD || function == F_JSONB_OBJECT_FIELD_TEXT ||
		   function == F_JSONB_EXTRACT_PATH || function == F_JSONB_EXTRACT_PATH_TEXT ||
		   function == F_JSONB_EXISTS;
}

/* Is an expression the column, followed by constant keys? Gives those. */
static bool
read_path(const Node *node, const MemberSearch *search, List **path)
{
	const OpExpr *operation = (const OpExpr *) node;
	const SubscriptingRef *subscripts = (const SubscriptingRef *) node;
	ListCell *lc;

	check_stack_depth();
	if (IsA(node, OpExpr))
		return takes_member(get_opcode(operation->opno)) &&
			   read_path(linitial(operation->args), search, path) &&
			   add_keys(path, lsecond(operation->args));
	if (!IsA(node, SubscriptingRef))
		return is_column(node, search);

	if (subscripts->refcontainertype != JSONBOID || subscripts->refassgnexpr != NULL ||
		!read_path((Node *) subscripts->refexpr, search, path))
		return false;
	foreach(lc, subscripts->refupperindexpr)
	{
		if (!add_keys(path, lfirst(lc)))
			return false;
	}
	return true;
}

/* A whole row, or a column of a join, may stand for the column. */
static bool
may_include_column(const Var *var, const MemberSearch *search)
{
	if (var->varlevelsup != search->depth)
		return false;
	if ((int) var->varno == list_nth_int(search->definition->source.path, search->level))
		return var->varattno == search->column || var->varattno == InvalidAttrNumber;
	return rt_fetch(var->varno, search->query->rtable)->rtekind == RTE_JOIN &&
		   (var->varattno == InvalidAttrNumber || var->vartype == JSONBOID);
}

/* Returns true at a use that needs all of the document. */
static bool
find_uses(Node *node, MemberSearch *search)
{
	const TargetEntry *target = (const TargetEntry *) node;
	List *path = NIL;
	bool needs_all;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return may_include_column((Var *) node, search);
	if (read_path(node, search, &path))
	{
		search->paths = lappend(search->paths, list_truncate(path, MAX_PATH_KEYS));
		return path == NIL;
	}
	if (search->level > 0 && list_member_ptr(search->query->targetList, node) &&
		target->ressortgroupref == 0 && is_column((Node *) target->expr, search))
		return search_level(search, search->level - 1, target->resno);
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_uses, search);

	search->depth++;
	needs_all = query_tree_walker((Query *) node, find_uses, search, QTW_IGNORE_JOINALIASES);
	search->depth--;
	return needs_all;
}

/* Adds to the paths of "inner". Returns true if all of the document is needed. */
static bool
search_level(MemberSearch *inner, int level, AttrNumber column)
{
	const Definition *definition = inner->definition;
	MemberSearch search = {definition, level, column, definition->query};
	bool needs_all;

	for (int i = 0; i < level; i++)
		search.query =
			rt_fetch(list_nth_int(definition->source.path, i), search.query->rtable)->subquery;
	needs_all = query_tree_walker(search.query, find_uses, &search, QTW_IGNORE_JOINALIASES);
	inner->paths = list_concat(inner->paths, search.paths);
	return needs_all;
}

/*
 * The outline of what the query reads of one of the source's columns, or NULL if it is to be captured
 * whole. So is any column in a join on time, whose waiting rows are known by their stored bytes.
 */
Jsonb *
outline_find(const Definition *definition, const Var *column)
{
	MemberSearch search = {definition};

	if (column->vartype != JSONBOID || definition_has_joins(definition) ||
		search_level(&search, list_length(definition->source.path) - 1, column->varattno) ||
		search.paths == NIL)
		return NULL;
	return trim_outline(search.paths);
}

/* Either may be NULL. */
bool
outline_equal(const Jsonb *a, const Jsonb *b)
{
	if (a == NULL || b == NULL)
		return a == b;
	return VARSIZE(a) == VARSIZE(b) && memcmp(a, b, VARSIZE(a)) == 0;
}

/* What a captured column's value is compared by. The current memory context takes the garbage. */
Datum
outline_apply(const Definition *definition, int column, Datum value)
{
	Jsonb *outline = list_nth(definition->outlines, column);

	return outline != NULL ? trim_document(value, &outline->root) : value;
}

/* The same in SQL. */
const char *
outline_apply_sql(const Definition *definition, int column, const char *value)
{
	const Jsonb *outline = list_nth(definition->outlines, column);

	if (outline == NULL)
		return value;
	return psprintf("windowing.trim_jsonb(%s, %s)", value,
					sql_literal(JSONBOID, PointerGetDatum(outline)));
}

/* And for all captured columns, as a list. */
char *
outline_column_list(const Definition *definition)
{
	StringInfoData list;

	initStringInfo(&list);
	for (int i = 0; i < definition->captured->natts; i++)
		appendStringInfo(
			&list, "%s%s", i > 0 ? ", " : "",
			outline_apply_sql(definition, i, sql_column_name(definition->captured, i)));
	return list.data;
}
