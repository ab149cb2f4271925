/*
 * sides.c
 *		Reads the arguments of the reports that take any two relations with a column "during".
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "utils/lsyscache.h"

#include "report/sides.h"
#include "rollup/run.h"
#include "rollup/sqltext.h"
#include "stream/retain/retain.h"

/* Any other view has forgotten what all of its relations have. It may have an archive among them. */
static int64
find_horizon(Side *side, Oid relation, Oid type, List *above)
{
	const Level *level = level_try_read(relation);
	int64 horizon = TIME_MAX;
	Relation view;
	ListCell *lc;

	check_stack_depth();
	if (level != NULL)
	{
		side->is_cut |= level->child != NULL;
		return rollup_horizon(level, retain_horizon_of(level->spans->table, type));
	}
	if (get_rel_relkind(relation) != RELKIND_VIEW || list_member_oid(above, relation))
		return retain_horizon_of(relation, type);

	view = relation_open(relation, AccessShareLock);
	above = lappend_oid(list_copy(above), relation);
	foreach(lc, tables_named_in_query(get_view_query(view)))
	{
		int64 own = find_horizon(side, lfirst_oid(lc), type, above);

		horizon = Min(horizon, own);
	}
	relation_close(view, NoLock);
	return horizon == TIME_MAX ? TIME_MIN : horizon;
}

/*
 * "during" is the position of that argument. If it is a bare literal or left out, the function's result
 * has the range type "assumed".
 */
Side
sides_read(FunctionCallInfo fcinfo, int position, int during, Oid assumed)
{
	Side side = {.relation = PG_GETARG_OID(position)};
	List *columns;
	Column *windows;
	Oid type;

	sql_require_argument(fcinfo, position, position == SIDES_TARGET ? "target" : "against");
	sql_require_argument(fcinfo, SIDES_MATCH_ON, "match_on");
	columns = columns_of_relation(side.relation);
	windows = column_find(columns, "during");
	type = windows == NULL ? InvalidOid : getBaseType(windows->type);
	side.is_multirange = type_is_multirange(type);
	if (side.is_multirange)
		type = get_multirange_range(type);
	if (!type_is_range(type))
		ereport(ERROR,
				errcode(windows == NULL ? ERRCODE_UNDEFINED_COLUMN : ERRCODE_DATATYPE_MISMATCH),
				errmsg("\"%s\" has no range column \"during\"", sql_relation_label(side.relation)),
				errhint("Make a view that gives each row's period under that name."));

	side.matched =
		columns_pick(columns, PG_GETARG_ARRAYTYPE_P(SIDES_MATCH_ON), "match_on",
					 psprintf("the columns of \"%s\"", sql_relation_label(side.relation)));
	side.during = run_range_argument(fcinfo, during, side.relation, type, type != assumed);
	side.horizon = find_horizon(&side, side.relation, type, NIL);
	return side;
}
