/*
 * unique.c
 *		Finds out whether a recording's source is a table of current states: one row for each key.
 *
 * We collect what a key determines. That begins with the key's own expressions, and spreads through the
 * equalities of the query, and through each unique index to the whole row of its table. The key is unique
 * if this reaches the source. A NULL may be in a unique index many times, but then names nothing, so it
 * is no reason to say otherwise.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_index.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "stream/definition/definition.h"

/* All of these are about the query whose FROM has the source. */
typedef struct Determined
{
	Query *query;
	List *expressions;
	Bitmapset *tables; /* by their places in the range table */
	List *conditions;  /* of its joins and its WHERE */
} Determined;

typedef struct Descent
{
	Query *query;
	int subquery; /* the range table entry to go into */
	bool failed;
} Descent;

/* A copy in which a column is always written alike, and never as one of a join. */
static Node *
plain_columns(Node *node, Query *query)
{
	Var *column = (Var *) node;
	RangeTblEntry *entry;

	if (node == NULL || IsA(node, SubLink))
		return node;
	if (!IsA(node, Var))
		return expression_tree_mutator(node, plain_columns, query);
	if (column->varlevelsup > 0 || column->varattno <= 0)
		return node;
	entry = rt_fetch(column->varno, query->rtable);
	if (entry->rtekind == RTE_JOIN)
		return plain_columns(list_nth(entry->joinaliasvars, column->varattno - 1), query);
	return (Node *) makeVar(column->varno, column->varattno, column->vartype, -1, InvalidOid, 0);
}

static Node *
descend(Node *node, Descent *descent)
{
	Var *column = (Var *) node;
	Query *inner = rt_fetch(descent->subquery, descent->query->rtable)->subquery;

	if (node == NULL)
		return NULL;
	if (!IsA(node, Var) && !IsA(node, SubLink))
		return expression_tree_mutator(node, descend, descent);
	if (IsA(node, Var) && column->varno == descent->subquery && column->varlevelsup == 0 &&
		column->varattno > 0)
		return (Node *) list_nth_node(TargetEntry, inner->targetList, column->varattno - 1)->expr;
	descent->failed = true;
	return node;
}

/* An expression of the stream's query in terms of the one that has the source, or NULL. */
static Node *
beside_source(const Definition *definition, Node *expression)
{
	Descent descent = {definition->query};

	for (int i = 0; i < list_length(definition->source.path) - 1 && !descent.failed; i++)
	{
		descent.subquery = list_nth_int(definition->source.path, i);
		expression = descend(plain_columns(expression, descent.query), &descent);
		descent.query = rt_fetch(descent.subquery, descent.query->rtable)->subquery;
	}
	return descent.failed ? NULL : plain_columns(expression, descent.query);
}

static void
collect_conditions(Determined *known, Node *node)
{
	ListCell *lc;

	if (node == NULL || IsA(node, RangeTblRef))
		return;
	if (IsA(node, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) node;

		node = (Node *) list_make3(join->larg, join->rarg, join->quals);
	}
	else if (IsA(node, FromExpr))
		node = (Node *) list_make2(((FromExpr *) node)->fromlist, ((FromExpr *) node)->quals);
	else if (is_andclause(node))
		node = (Node *) ((BoolExpr *) node)->args;

	if (!IsA(node, List))
		known->conditions = lappend(known->conditions, plain_columns(node, known->query));
	foreach(lc, IsA(node, List) ? (List *) node : NIL)
		collect_conditions(known, lfirst(lc));
}

/* Takes off the casts that tell all values apart. */
static Node *
without_casts(Node *node)
{
	node = strip_implicit_coercions(node);
	if (IsA(node, RelabelType))
		return without_casts((Node *) ((RelabelType *) node)->arg);
	if (IsA(node, CoerceViaIO) && exprType(node) == TEXTOID)
		return without_casts((Node *) ((CoerceViaIO *) node)->arg);
	return node;
}

static bool
is_open(Node *node, Determined *known)
{
	if (node == NULL || list_member(known->expressions, node))
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varlevelsup > 0 ||
			   !bms_is_member(((Var *) node)->varno, known->tables);
	return IsA(node, SubLink) || expression_tree_walker(node, is_open, known);
}

/* Returns whether that is news. */
static bool
determine(Determined *known, Node *expression)
{
	if (expression == NULL || !is_open(without_casts(expression), known))
		return false;
	known->expressions = lappend(known->expressions, without_casts(expression));
	return true;
}

static bool
follow_equality(Determined *known, Node *condition)
{
	Node *left;
	Node *right;

	if (!is_opclause(condition) || list_length(((OpExpr *) condition)->args) != 2)
		return false;
	left = get_leftop(condition);
	right = get_rightop(condition);
	return op_mergejoinable(((OpExpr *) condition)->opno, exprType(left)) &&
		   ((!is_open(left, known) && determine(known, right)) ||
			(!is_open(right, known) && determine(known, left)));
}

/* The expressions or the predicate of an index, for the table at this place. */
static Node *
index_tree(const Determined *known, int place, HeapTuple index, TupleDesc desc, AttrNumber column)
{
	bool isnull;
	Datum stored = heap_getattr(index, column, desc, &isnull);
	Node *tree = isnull ? NULL : stringToNode(TextDatumGetCString(stored));

	ChangeVarNodes(tree, 1, place, 0);
	return plain_columns(tree, known->query);
}

/* A partial index counts if the query reads only rows that are in it. */
static bool
finds_one_row(Determined *known, int place, HeapTuple index, TupleDesc desc)
{
	Form_pg_index form = (Form_pg_index) GETSTRUCT(index);
	Node *predicate;

	if (!form->indisunique || !form->indisvalid)
		return false;
	for (int i = 0; i < form->indnkeyatts; i++)
	{
		AttrNumber column = form->indkey.values[i];

		if (column != InvalidAttrNumber &&
			is_open((Node *) makeVar(place, column, get_atttype(form->indrelid, column), -1,
									 InvalidOid, 0),
					known))
			return false;
	}
	predicate = index_tree(known, place, index, desc, Anum_pg_index_indpred);
	return !is_open(index_tree(known, place, index, desc, Anum_pg_index_indexprs), known) &&
		   predicate_implied_by(make_ands_implicit((Expr *) predicate), known->conditions, false);
}

/* It reads only the catalog, so that it waits for no lock on the table. */
static bool
follow_indexes(Determined *known, int place)
{
	const RangeTblEntry *entry = rt_fetch(place, known->query->rtable);
	bool found = false;
	Relation indexes;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple index;

	if (entry->rtekind != RTE_RELATION || bms_is_member(place, known->tables))
		return false;
	indexes = table_open(IndexRelationId, AccessShareLock);
	ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(entry->relid));
	scan = systable_beginscan(indexes, IndexIndrelidIndexId, true, NULL, 1, &key);
	while (!found && HeapTupleIsValid(index = systable_getnext(scan)))
		found = finds_one_row(known, place, index, RelationGetDescr(indexes));
	systable_endscan(scan);
	table_close(indexes, AccessShareLock);

	if (found)
		known->tables = bms_add_member(known->tables, place);
	return found;
}

/* By the indexes as they are now. */
bool
source_key_is_unique(const Definition *definition)
{
	Determined known = {definition->source.query};
	bool has_grown = true;
	ListCell *lc;

	collect_conditions(&known, (Node *) known.query->jointree);
	foreach(lc, definition->spec->keys)
		(void) determine(&known, beside_source(definition, lfirst(lc)));
	while (has_grown)
	{
		has_grown = false;
		foreach(lc, known.conditions)
			has_grown |= follow_equality(&known, lfirst(lc));
		for (int place = 1; place <= list_length(known.query->rtable); place++)
			has_grown |= follow_indexes(&known, place);
	}
	return bms_is_member(llast_int(definition->source.path), known.tables);
}

bool
source_has_current_states(const Stream *stream, const Definition *definition)
{
	return OidIsValid(stream->parts[PART_RECORDING]) && !definition_is_cascade(definition) &&
		   definition->joined_to == NULL && source_key_is_unique(definition);
}
