/*
 * pushdown.c
 *		Hands a query's conditions to a function in FROM, which the planner does not.
 *
 * They become further arguments, for a twin of the function that ends in VARIADIC "any". They stay
 * in the plan as well, so the function is free to ignore them.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/paths.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "query/pushdown.h"
#include "window/kind.h"

PG_FUNCTION_INFO_V1(windowing_pushdown_support);

typedef struct Receiver
{
	const char *symbol;
	int nargs;
	ConditionTaker take;
} Receiver;

static List *receivers;
static set_rel_pathlist_hook_type previous_hook;

/* It has nothing to say. Calling it loads the library, so the hook is there in time. */
Datum
windowing_pushdown_support(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(NULL);
}

static bool
read_operands(Node *left, Node *value, Oid collation, Condition *condition)
{
	Var *column = (Var *) (IsA(left, RelabelType) ? (Node *) ((RelabelType *) left)->arg : left);

	condition->column = column;
	condition->type = exprType(left);
	condition->value = value;
	return IsA(column, Var) && column->varattno > 0 && column->varcollid == collation &&
		   is_pseudo_constant_clause(value) && !contain_subplans(value);
}

/* Returns false if the clause has another form than a Condition. */
bool
pushdown_read_condition(Expr *clause, Condition *condition)
{
	OpExpr *test = (OpExpr *) clause;

	if (IsA(clause, ScalarArrayOpExpr))
	{
		ScalarArrayOpExpr *any = (ScalarArrayOpExpr *) clause;

		*condition = (Condition){.operator_id = any->opno, .is_any = true};
		return any->useOr &&
			   read_operands(linitial(any->args), lsecond(any->args), any->inputcollid, condition);
	}
	if (!IsA(clause, OpExpr) || list_length(test->args) != 2)
		return false;

	*condition = (Condition){.operator_id = test->opno};
	if (read_operands(linitial(test->args), lsecond(test->args), test->inputcollid, condition))
		return true;
	condition->operator_id = get_commutator(test->opno);
	return read_operands(lsecond(test->args), linitial(test->args), test->inputcollid, condition);
}

/* Not by the parser's lookup, which would ask the reader of a view for a right to our schema. */
static Oid
find_variadic_twin(Oid function)
{
	Oid types[FUNC_MAX_ARGS];
	Oid *own;
	int nargs;
	Oid twin;

	(void) get_func_signature(function, &own, &nargs);
	memcpy(types, own, nargs * sizeof(Oid));
	types[nargs] = ANYOID;
	twin =
		GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(get_func_name(function)),
						PointerGetDatum(buildoidvector(types, nargs + 1)),
						ObjectIdGetDatum(get_func_namespace(function)));
	if (!OidIsValid(twin))
		elog(ERROR, "cache lookup failed for the variadic form of function %u", function);
	return twin;
}

static void
pass_conditions(const Receiver *receiver, RelOptInfo *rel, FuncExpr *call)
{
	ListCell *lc;

	foreach(lc, rel->baserestrictinfo)
	{
		Condition condition;
		List *arguments;

		if (!pushdown_read_condition(lfirst_node(RestrictInfo, lc)->clause, &condition))
			continue;
		arguments = receiver->take(call, &condition);
		if (list_length(call->args) + list_length(arguments) <= FUNC_MAX_ARGS)
			call->args = list_concat(call->args, copyObject(arguments));
	}
	if (list_length(call->args) > receiver->nargs)
		call->funcid = find_variadic_twin(call->funcid);
}

static void
plan_relation(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *entry)
{
	FuncExpr *call;
	ListCell *lc;

	if (previous_hook != NULL)
		previous_hook(root, rel, index, entry);
	if (entry->rtekind != RTE_FUNCTION || list_length(entry->functions) != 1 ||
		entry->funcordinality || rel->baserestrictinfo == NIL)
		return;

	call = (FuncExpr *) linitial_node(RangeTblFunction, entry->functions)->funcexpr;
	foreach(lc, IsA(call, FuncExpr) ? receivers : NIL)
	{
		const Receiver *receiver = lfirst(lc);

		if (list_length(call->args) == receiver->nargs &&
			window_function_is(call->funcid, receiver->symbol))
			pass_conditions(receiver, rel, call);
	}
}

/* For the function with this C name and this many arguments. Call it when the library is loaded. */
void
pushdown_register(const char *symbol, int nargs, ConditionTaker take)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	Receiver *receiver = palloc(sizeof(Receiver));

	if (receivers == NIL)
	{
		previous_hook = set_rel_pathlist_hook;
		set_rel_pathlist_hook = plan_relation;
	}
	*receiver = (Receiver){symbol, nargs, take};
	receivers = lappend(receivers, receiver);
	MemoryContextSwitchTo(caller);
}
