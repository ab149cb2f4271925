/*
 * run.c
 *		Runs a query over recordings and roll-ups for a range of time, as a function's result.
 *
 * No filter on a view's "during" can sink below a sweep. Instead each view says, wherever it reads
 * the spans, windowing.asked(NULL); here the server expands the view as usual, and then the range
 * takes the place of that NULL. So a view has one definition, and whoever may read it, and nobody
 * else, may read a range of it.
 *
 * A roll-up with open_after or close_after asks for a margin around the range. If a timeline turns
 * out to have been neither on nor off for certain in all of that margin (see hold.c), the query is
 * run again with a wider one.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/tstoreReceiver.h"
#include "funcapi.h"
#include "jit/jit.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parse_relation.h"
#include "parser/parser.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "rollup/formula.h"
#include "rollup/run.h"
#include "rollup/sqltext.h"
#include "stream/catalog/stream.h"
#include "stream/inspect/policies.h"
#include "sweep/hold.h"
#include "sweep/steps.h"

/* By how much each further attempt multiplies the margin before the range. */
#define WIDENING 8

typedef struct Preparation
{
	const RangeQuery *query;
	List *views;  /* the range table entries of recordings and roll-ups */
	List *levels; /* and what each of them is */
	int64 stretch;
	const SpanTable *spans; /* of the view that the range is being put in */
} Preparation;

char *
run_spans_alias(const Level *level)
{
	return psprintf("spans_%d", level->height);
}

/* The spans are read as the level's view reads them: with its owner's rights, and under policies. */
static void
lend_rights(Query *query, RangeTblEntry *entry, Index index, Oid owner)
{
	compat_check_as_user(query, entry, owner);
	entry->securityQuals = policies_conditions(entry->relid, index, InvalidOid);
	query->hasSubLinks |= checkExprHasSubLink((Node *) entry->securityQuals);
}

static void
prepare_relation(Preparation *preparation, Query *query, Index index)
{
	RangeTblEntry *entry = rt_fetch(index, query->rtable);
	Level *named = level_try_read(entry->relid);

	if (named != NULL)
	{
		preparation->views = lappend(preparation->views, entry);
		preparation->levels = lappend(preparation->levels, named);
	}

	for (const Level *level = preparation->query->lender; level != NULL; level = level->child)
	{
		if (entry->relid == level->spans->table && !level->security_invoker &&
			strcmp(entry->eref->aliasname, run_spans_alias(level)) == 0)
			lend_rights(query, entry, index, level->owner);
	}
}

/* Has every table in a formula read with the rights of this role, as its view does. */
static bool
lend_to_lookups(Node *node, void *owner)
{
	ListCell *lc;

	if (node == NULL)
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, lend_to_lookups, owner);

	foreach(lc, ((Query *) node)->rtable)
	{
		RangeTblEntry *entry = lfirst(lc);

		if (entry->rtekind == RTE_RELATION)
			compat_check_as_user((Query *) node, entry, *(Oid *) owner);
	}
	return query_tree_walker((Query *) node, lend_to_lookups, owner, 0);
}

static void
prepare_subquery(const Preparation *preparation, const RangeTblEntry *entry)
{
	const char *alias = entry->eref->aliasname;

	for (const Level *level = preparation->query->lender; level != NULL; level = level->child)
	{
		Oid owner = level->owner;

		if (!level->security_invoker &&
			(strcmp(alias, formula_key_alias(level->height)) == 0 ||
			 strcmp(alias, formula_projection_alias(level->height)) == 0))
			lend_to_lookups((Node *) entry->subquery, &owner);
	}
}

/* Neither this nor put_range() looks into an expression's subqueries, which are a user's own. */
static bool
prepare_relations(Node *node, void *context)
{
	ListCell *lc;

	if (node == NULL || IsA(node, SubLink))
		return false;
	if (!IsA(node, Query))
		return expression_tree_walker(node, prepare_relations, context);

	foreach(lc, ((Query *) node)->rtable)
	{
		RangeTblEntry *entry = lfirst(lc);

		if (entry->rtekind == RTE_RELATION)
			prepare_relation(context, (Query *) node, foreach_current_index(lc) + 1);
		else if (entry->rtekind == RTE_SUBQUERY)
			prepare_subquery(context, entry);
	}
	return query_tree_walker((Query *) node, prepare_relations, context, 0);
}

static int64
margin_argument(const FuncExpr *call, int position)
{
	Node *margin = list_nth(call->args, position);

	if (!IsA(margin, Const) || ((Const *) margin)->constisnull)
		return 0;
	return Max(DatumGetInt64(((Const *) margin)->constvalue), 0);
}

/*
 * The value of asked(NULL, back, ahead). No wait is over after the clock, so what holds in a later
 * range was settled before the clock, and may have left no span in that range.
 */
static Const *
range_around(const Preparation *preparation, const FuncExpr *call)
{
	Const *asked = copyObject(preparation->query->asked);
	TimeType type = steps_time_type(asked->consttype);
	const Stream *stream;
	TimeRange range;
	int64 back;

	if (asked->constisnull || !time_range_read(asked->constvalue, &range))
		return asked;
	stream = catalog_read(preparation->spans->table, GetActiveSnapshot());
	range.start = Min(range.start, stream == NULL ? TIME_MIN : stream->progress.recording_clock);
	if (pg_mul_s64_overflow(margin_argument(call, 1), preparation->stretch, &back) ||
		preparation->stretch == TIME_MAX)
		range.start = TIME_MIN;
	else
		range.start = time_add(range.start, -back);
	range.end = time_add(range.end, (range.flags & RANGE_UB_INC) != 0);
	range.end = Max(time_add(range.end, margin_argument(call, 2)), time_least(type));

	range.flags = range.start <= time_least(type) ? RANGE_LB_INF : RANGE_LB_INC;
	range.flags |= range.end >= time_greatest(type) ? RANGE_UB_INF : 0;
	asked->constvalue = time_range_make(type, &range);
	return asked;
}

static bool
put_range(Node *node, void *context)
{
	const Preparation *preparation = context;
	const Const *asked = preparation->query->asked;

	if (node == NULL || IsA(node, SubLink))
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, put_range, context, 0);
	if (level_is_call(node, "asked") && exprType(node) == asked->consttype)
	{
		FuncExpr *call = (FuncExpr *) node;

		linitial(call->args) =
			list_length(call->args) == 1 ? copyObjectImpl(asked) : range_around(preparation, call);
		return false;
	}
	return expression_tree_walker(node, put_range, context);
}

static Query *
expand_query(const RangeQuery *query, Oid *types, int64 stretch, QueryEnvironment *environment)
{
	Preparation preparation = {.query = query, .stretch = stretch};
	int saved = rollup_enter_plain_settings();
	Query *tree =
		parse_analyze_fixedparams(linitial(raw_parser(query->sql, RAW_PARSE_DEFAULT)), query->sql,
								  types, list_length(query->parameters), environment);
	ListCell *view;
	ListCell *level;

	rollup_leave_plain_settings(saved);
	if (query->traced != NULL)
	{
		preparation.spans = query->traced->spans;
		put_range((Node *) tree, &preparation);
	}

	/* The rewriter turns a view's entry into a subquery where it stands. */
	prepare_relations((Node *) tree, &preparation);
	tree = linitial(QueryRewrite(tree));
	forboth(view, preparation.views, level, preparation.levels)
	{
		preparation.spans = ((Level *) lfirst(level))->spans;
		put_range((Node *) lfirst_node(RangeTblEntry, view)->subquery, &preparation);
	}
	return tree;
}

static QueryEnvironment *
environment_with(RowSink *sink)
{
	QueryEnvironment *environment = create_queryEnv();
	EphemeralNamedRelation rows;

	if (sink == NULL)
		return environment;
	rows = palloc(sizeof(EphemeralNamedRelationData));
	*rows = (EphemeralNamedRelationData){
		{"sink", InvalidOid, sink->desc, ENR_NAMED_TUPLESTORE, (double) sink_count(sink)},
		sink->rows};
	register_ENR(environment, rows);
	return environment;
}

static void
run_once(const RangeQuery *query, int64 stretch, Tuplestorestate *rows, TupleDesc columns)
{
	ParamListInfo parameters = makeParamList(list_length(query->parameters));
	Oid *types = palloc(parameters->numParams * sizeof(Oid));
	DestReceiver *receiver = CreateDestReceiver(DestTuplestore);
	QueryEnvironment *environment = environment_with(query->sink);
	PlannedStmt *plan;
	QueryDesc *execution;

	for (int i = 0; i < parameters->numParams; i++)
	{
		Const *value = list_nth(query->parameters, i);

		types[i] = value->consttype;
		parameters->params[i] =
			(ParamExternData){value->constvalue, value->constisnull, PARAM_FLAG_CONST, types[i]};
	}
	SetTuplestoreDestReceiverParams(receiver, rows, CurrentMemoryContext, false, columns,
									"the view's columns are not those of the function's result");

	/* The time goes to sweeps and index scans, and the estimates would set off a long compilation. */
	plan =
		pg_plan_query(expand_query(query, types, stretch, environment), query->sql, 0, parameters);
	plan->jitFlags = PGJIT_NONE;

	execution = CreateQueryDesc(plan, query->sql, GetActiveSnapshot(), InvalidSnapshot, receiver,
								parameters, environment, 0);
	ExecutorStart(execution, 0);
	compat_executor_run(execution);
	ExecutorFinish(execution);
	ExecutorEnd(execution);
	FreeQueryDesc(execution);
	receiver->rDestroy(receiver);
}

/* The plan is never parallel, so every miss is counted here. A rule may have a run of its own. */
static void
run_until_certain(const RangeQuery *query, Tuplestorestate *rows, TupleDesc columns)
{
	RangeQuery wider = *query;
	uint64 misses = hold_misses;
	int64 stretch = 1;

	if (query->wider_sql != NULL)
		wider.sql = query->wider_sql;
	for (;;)
	{
		run_once(stretch == 1 ? query : &wider, stretch, rows, columns);
		if (hold_misses == misses || stretch == TIME_MAX)
			break;
		hold_misses = misses;
		tuplestore_clear(rows);
		if (pg_mul_s64_overflow(stretch, WIDENING, &stretch))
			stretch = TIME_MAX;
	}
	hold_misses = misses;
}

Datum
run_range_query(FunctionCallInfo fcinfo, const RangeQuery *query)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	run_until_certain(query, result->setResult, result->setDesc);
	return (Datum) 0;
}

Tuplestorestate *
run_range_rows(const RangeQuery *query, TupleDesc columns)
{
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);
	int settings = NewGUCNestLevel();

	if (query->path != NULL)
		sql_set("search_path", query->path);
	run_until_certain(query, rows, columns);
	AtEOXact_GUC(true, settings);
	return rows;
}

Const *
run_constant(Oid type, NullableDatum value)
{
	return makeConst(type, -1, InvalidOid, get_typlen(type), value.value, value.isnull,
					 get_typbyval(type));
}

/*
 * Reads a "during" argument for a relation whose windows have this range type. When it is left out
 * or is a bare literal, the call has gone to an overload that takes text. If the type plays a part
 * in that overload's result, it has been taken to be tstzrange.
 */
Const *
run_range_argument(FunctionCallInfo fcinfo, int position, Oid relation, Oid type, bool in_result)
{
	Oid given = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, position));
	NullableDatum value = fcinfo->args[position];

	if (given == TEXTOID ? in_result && type != TSTZRANGEOID : given != type)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("during must be of type %s for \"%s\"", format_type_be(type),
					   sql_relation_label(relation)),
				errhint("For all of time, give NULL::%s.", format_type_be(type)));

	if (given == TEXTOID && !value.isnull)
	{
		Oid input;
		Oid parameter;

		getTypeInputInfo(type, &input, &parameter);
		value.value = OidInputFunctionCall(input, TextDatumGetCString(value.value), parameter, -1);
	}
	return run_constant(type, value);
}

/*
 * The condition that a level's rows have the values of a jsonb object, which is this parameter of
 * the query. The object may name any of the key, partition and segment columns.
 */
char *
run_key_filter(const Level *level, const char *alias, Const *key, int parameter)
{
	List *allowed = list_concat(level_timeline_key(level), level->segments);
	List *conditions = NIL;
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue item;
	Jsonb *object;

	if (key->constisnull)
		return "true";
	object = DatumGetJsonbP(key->constvalue);
	if (!JB_ROOT_IS_OBJECT(object))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("key must be a JSON object"),
				errhint("Name the columns, as in '{\"zone_id\": 7}'."));

	iterator = JsonbIteratorInit(&object->root);
	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		char *name;
		Column *column;
		List *columns;
		char *value;

		if (token != WJB_KEY)
			continue;
		name = pnstrdup(item.val.string.val, item.val.string.len);
		column = column_pick(allowed, name, "key", "the key, partition and segment columns");
		columns = list_make1(column);
		value = psprintf("(SELECT %1$s FROM jsonb_to_record($%2$d) given (%1$s %3$s))",
						 quote_identifier(name), parameter, sql_type(getBaseType(column->type)));

		JsonbIteratorNext(&iterator, &item, true);
		conditions = list_concat(
			conditions, item.type == jbvNull
							? sql_each("%s IS NOT DISTINCT FROM NULL", sql_columns(alias, columns))
							: sql_equal(columns, sql_columns(alias, columns), list_make1(value)));
	}
	return sql_and(conditions);
}
