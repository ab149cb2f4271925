/*
 * equality.c
 *		Makes the engine group keys by the same equality as PostgreSQL would.
 *
 * That is usually the default equality of the key's type. But a GROUP BY item that is also in ORDER
 * BY ... USING takes the equality that goes with that operator. The engine brings equal keys
 * together by sorting them, so it then sorts by that operator too.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/typcache.h"

#include "query/equality.h"
#include "support/nodes.h"

static bool
has_default_equality(const SortGroupClause *clause, Oid type)
{
	return clause->eqop == lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;
}

static bool
has_default_order(Oid type)
{
	return OidIsValid(lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr);
}

/* A key that has no order is sorted by its text, which is right only for these types. */
static bool
is_equal_as_text(Oid type)
{
	Oid base = getBaseType(type);
	Oid element = get_element_type(base);

	if (OidIsValid(element))
		return is_equal_as_text(element);
	return base == XIDOID || base == CIDOID || base == ACLITEMOID;
}

static bool
is_usual(const SortGroupClause *clause, Oid type)
{
	return has_default_equality(clause, type) &&
		   (has_default_order(type) || is_equal_as_text(type));
}

/* Can the engine group by every item without being told how? */
bool
equality_is_usual(const Query *query)
{
	ListCell *lc;

	foreach(lc, query->groupClause)
	{
		SortGroupClause *clause = lfirst(lc);

		if (!is_usual(clause, exprType(get_sortgroupclause_expr(clause, query->targetList))))
			return false;
	}
	return true;
}

/* The same expression may be in GROUP BY twice, under two names. The engine has it only once. */
static bool
has_rival_equality(const SortGroupClause *clause, Node *item, List *clauses, List *targets)
{
	ListCell *lc;

	foreach(lc, clauses)
	{
		SortGroupClause *other = lfirst(lc);

		if (other->eqop != clause->eqop && equal(get_sortgroupclause_expr(other, targets), item))
			return true;
	}
	return false;
}

/*
 * For each key, the operator to sort it by, or InvalidOid for its type's default. Refuses a GROUP
 * BY item that the engine would group wrongly.
 */
List *
equality_key_orders(List *keys, List *clauses, List *targets)
{
	List *orders = NIL;
	ListCell *lc;

	while (list_length(orders) < list_length(keys))
		orders = lappend_oid(orders, InvalidOid);

	foreach(lc, clauses)
	{
		SortGroupClause *clause = lfirst(lc);
		Node *item = get_sortgroupclause_expr(clause, targets);
		Oid type = exprType(item);

		if (is_usual(clause, type))
			continue;
		if (!has_default_order(type))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a key of type %s cannot be grouped beside this window",
						   format_type_be(type)),
					errdetail("The type has no default ordering."),
					errhint("Group by its parts, or cast it to a type that can be sorted."));
		if (!list_member(keys, item) || has_rival_equality(clause, item, clauses, targets))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a window, a state or a repeated key cannot be grouped by operator %s",
						   format_operator(clause->eqop)),
					errdetail("ORDER BY ... USING also sets the equality that GROUP BY uses."),
					errhint("Group in a subquery, and put the ORDER BY outside it."));

		lfirst_oid(list_nth_cell(orders, list_place(keys, item))) = clause->sortop;
	}
	return orders;
}
