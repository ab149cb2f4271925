/*
 * narrow.c
 *		Lets a condition on the key of a range function's rows reach the indexes of the spans.
 *
 * A range function is inlined as a call of windows(). The planner adds the condition to that call
 * (see pushdown.c), and windows() puts it in the query that it runs on the view. That query is
 * planned with the range and the values as constants, and has only its caller's rights.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "query/pushdown.h"
#include "rollup/narrow.h"
#include "rollup/sqltext.h"

/* windows(NULL::view, during, key) */
#define OWN_ARGUMENTS 3

/* The arguments for one condition. */
enum
{
	CONDITION_COLUMN,
	CONDITION_OPERATOR,
	CONDITION_IS_ANY,
	CONDITION_VALUE,
	CONDITION_WIDTH
};

/* The key or partition column with this number, if its index could serve the operator. */
static Column *
indexed_column(const Level *level, int number, Oid operator_id)
{
	ListCell *lc;

	foreach(lc, level_timeline_key(level))
	{
		Column *column = lfirst(lc);

		if (column->number == number &&
			op_in_opfamily(operator_id,
						   lookup_type_cache(column->type, TYPECACHE_BTREE_OPFAMILY)->btree_opf))
			return column;
	}
	return NULL;
}

/* A parameter has its type's collation, which must give way to the column's. */
static bool
can_be_parameter(const Condition *condition)
{
	Oid type = exprType(condition->value);
	Oid collation = get_typcollation(type);

	return get_typtype(type) != TYPTYPE_PSEUDO &&
		   (!OidIsValid(collation) || collation == DEFAULT_COLLATION_OID ||
			collation == condition->column->varcollid);
}

static List *
as_arguments(const FuncExpr *call, const Condition *condition)
{
	Level *level = level_try_read(get_typ_typrelid(call->funcresulttype));
	int number = condition->column->varattno;

	if (level == NULL || indexed_column(level, number, condition->operator_id) == NULL ||
		!can_be_parameter(condition))
		return NIL;
	return list_make4(
		makeConst(INT4OID, -1, InvalidOid, sizeof(int32), Int32GetDatum(number), false, true),
		makeConst(OIDOID, -1, InvalidOid, sizeof(Oid), ObjectIdGetDatum(condition->operator_id),
				  false, true),
		makeBoolConst(condition->is_any, false), condition->value);
}

void
narrow_init(void)
{
	pushdown_register("windowing_windows", OWN_ARGUMENTS, as_arguments);
}

static bool
has_argument(FunctionCallInfo fcinfo, int position, Oid type)
{
	return get_fn_expr_argtype(fcinfo->flinfo, position) == type && !PG_ARGISNULL(position);
}

/* Anyone can call windows() with arguments of their own, so none is trusted. */
static Column *
column_argument(FunctionCallInfo fcinfo, int first, const Level *level)
{
	Column *column = NULL;

	if (first + CONDITION_WIDTH <= PG_NARGS() &&
		has_argument(fcinfo, first + CONDITION_COLUMN, INT4OID) &&
		has_argument(fcinfo, first + CONDITION_OPERATOR, OIDOID) &&
		has_argument(fcinfo, first + CONDITION_IS_ANY, BOOLOID) &&
		get_typtype(get_fn_expr_argtype(fcinfo->flinfo, first + CONDITION_VALUE)) != TYPTYPE_PSEUDO)
		column = indexed_column(level, PG_GETARG_INT32(first + CONDITION_COLUMN),
								PG_GETARG_OID(first + CONDITION_OPERATOR));
	if (column == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the arguments after key are not conditions on \"%s\"",
					   sql_relation_label(level->view)),
				errhint("They are for the planner. Write the conditions in WHERE."));
	return column;
}

/* SQL for the conditions in a call of windows(). Their values are appended to "parameters". */
List *
narrow_conditions(FunctionCallInfo fcinfo, const Level *level, const char *alias, List **parameters)
{
	List *conditions = NIL;

	for (int first = OWN_ARGUMENTS; first < PG_NARGS(); first += CONDITION_WIDTH)
	{
		Column *column = column_argument(fcinfo, first, level);
		Oid operator_id = PG_GETARG_OID(first + CONDITION_OPERATOR);
		char *value;
		Oid left;
		Oid right;

		*parameters = lappend(
			*parameters, run_constant(get_fn_expr_argtype(fcinfo->flinfo, first + CONDITION_VALUE),
									  fcinfo->args[first + CONDITION_VALUE]));
		value = psprintf("%s($%d)", PG_GETARG_BOOL(first + CONDITION_IS_ANY) ? "ANY " : "",
						 list_length(*parameters));

		/* The value needs no cast, as it has been an operand of this operator. */
		op_input_types(operator_id, &left, &right);
		conditions =
			lappend(conditions, sql_operator(linitial(sql_columns(alias, list_make1(column))),
											 column->type, operator_id, value, right));
	}
	return conditions;
}
