/*
 * aggregate.c
 *		Reads from the catalog how to run a combinable aggregate.
 *
 * Aggregates come "lowered" by query/spec.c: their arguments and filters no longer refer to the
 * query's tables, but to the columns of the engine's input. In those that can be combined, each is
 * just a constant or one column.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "parser/parse_agg.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "compat.h"
#include "accum/aggregate.h"
#include "window/kind.h"

/* What the catalog says of one call of an aggregate. */
typedef struct AggregateInfo
{
	const Aggref *call;
	Node *caller; /* what its functions get as fcinfo->context */
	FormData_pg_aggregate form;
	char *initial; /* NULL if there is none */
	Oid state_type;
	int nargs;
	Oid argtypes[FUNC_MAX_ARGS];
} AggregateInfo;

static void
look_up(const Aggref *aggregate, AggregateInfo *info)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggregate->aggfnoid));
	Datum initial;
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggregate->aggfnoid);
	info->call = aggregate;
	info->form = *(Form_pg_aggregate) GETSTRUCT(tuple);
	initial = SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval, &isnull);
	info->initial = isnull ? NULL : TextDatumGetCString(initial);
	ReleaseSysCache(tuple);

	info->nargs = get_aggregate_argtypes(unconstify(Aggref *, aggregate), info->argtypes);
	info->state_type = resolve_aggregate_transtype(aggregate->aggfnoid, info->form.aggtranstype,
												   info->argtypes, info->nargs);
}

Oid
accum_state_type(const Aggref *aggregate)
{
	AggregateInfo info;

	look_up(aggregate, &info);
	return info.state_type;
}

/* Is the state an internal one of some other extension, so that we know nothing of its ways? */
static bool
has_foreign_state(const AggregateInfo *info)
{
	Oid deserial = info->form.aggdeserialfn;

	return info->state_type == INTERNALOID && deserial >= FirstGenbkiObjectId &&
		   !window_function_is(deserial, "windowing_pick_deserialize") &&
		   !window_function_is(deserial, "windowing_session_agg_deserialize");
}

static bool
takes_whole_rows(const AggregateInfo *info)
{
	for (int i = 0; i < info->nargs; i++)
	{
		if (type_is_rowtype(info->argtypes[i]))
			return true;
	}
	return false;
}

/* Can the aggregate be computed from the states of parts of its input? */
bool
accum_can_combine(const Aggref *aggregate)
{
	AggregateInfo info;

	if (aggregate->aggdistinct != NIL || aggregate->aggorder != NIL ||
		aggregate->aggkind != AGGKIND_NORMAL)
		return false;

	/* A volatile filter comes packed with the arguments, and only an Agg node can unpack them. */
	if (aggregate->aggfilter != NULL && !IsA(aggregate->aggfilter, Var))
		return false;

	/*
	 * A state that reads rows, as ST_AsMVT's does, may keep their descriptor pinned from its first
	 * row to its end. A pin belongs to one subtransaction, and a stream's slice outlives several.
	 */
	look_up(aggregate, &info);
	if (has_foreign_state(&info) && takes_whole_rows(&info))
		return false;

	switch (info.form.aggtransfn)
	{
		/*
		 * These can be combined since PostgreSQL 16. But their state is all their input, which a
		 * stream would write again at each pass.
		 */
		case F_ARRAY_AGG_TRANSFN:
		case F_ARRAY_AGG_ARRAY_TRANSFN:
		case F_STRING_AGG_TRANSFN:
		case F_BYTEA_STRING_AGG_TRANSFN:
			return false;
		default:
			return OidIsValid(info.form.aggcombinefn) &&
				   (info.state_type != INTERNALOID ||
					(OidIsValid(info.form.aggserialfn) && OidIsValid(info.form.aggdeserialfn)));
	}
}

static void
require_execute(Oid function, Oid role, ObjectType type)
{
	AclResult result = object_aclcheck(ProcedureRelationId, function, role, ACL_EXECUTE);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, type, get_func_name(function));
	InvokeFunctionExecuteHook(function);
}

/* As in the executor, an aggregate's functions are called with the rights of its owner. */
static void
check_rights_on_parts(const AggregateInfo *info, const Oid *parts, int nparts)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(info->call->aggfnoid));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", info->call->aggfnoid);
	owner = ((Form_pg_proc) GETSTRUCT(tuple))->proowner;
	ReleaseSysCache(tuple);

	for (int i = 0; i < nparts; i++)
	{
		if (OidIsValid(parts[i]))
			require_execute(parts[i], owner, OBJECT_FUNCTION);
	}
}

/* The checks that an Agg node makes when it starts. Any aggregate may be given. */
void
accum_check_rights(const Aggref *aggregate)
{
	AggregateInfo info;

	look_up(aggregate, &info);
	require_execute(aggregate->aggfnoid, GetUserId(), OBJECT_AGGREGATE);
	check_rights_on_parts(&info, (Oid[]){info.form.aggtransfn, info.form.aggfinalfn}, 2);
}

/* "expression" lets a polymorphic function learn its argument types. */
static FunctionCallInfo
prepare_call(const AggregateInfo *info, Oid function, Expr *expression, int nargs, Oid collation)
{
	FmgrInfo *flinfo = palloc(sizeof(FmgrInfo));
	FunctionCallInfo call = palloc0(SizeForFunctionCallInfo(nargs));

	fmgr_info(function, flinfo);
	fmgr_info_set_expr((Node *) expression, flinfo);
	InitFunctionCallInfoData(*call, flinfo, (short) nargs, collation, info->caller, NULL);
	return call;
}

static int
column_of(const Expr *expression)
{
	return expression != NULL && IsA(expression, Var) ? ((const Var *) expression)->varattno - 1
													  : NO_COLUMN;
}

static Shortcut
shortcut_for(const AggregateInfo *info)
{
	switch (info->call->aggfnoid)
	{
		case F_COUNT_:
			return SHORTCUT_COUNT_ROWS;
		case F_COUNT_ANY:
			return SHORTCUT_COUNT_VALUES;
		case F_SUM_INT4:
			return SHORTCUT_SUM_INT4;
		case F_AVG_INT4:
			return SHORTCUT_MEAN_INT4;
		case F_SUM_INT8:
		case F_AVG_INT8:
			return SHORTCUT_SUM_INT8;
		case F_SUM_FLOAT8:
			return SHORTCUT_SUM_FLOAT8;
		case F_AVG_FLOAT8:
			return SHORTCUT_MEAN_FLOAT8;
		case F_MIN_INT4:
			return SHORTCUT_MIN_INT4;
		case F_MAX_INT4:
			return SHORTCUT_MAX_INT4;
		case F_MIN_INT8:
		case F_MIN_TIMESTAMP:
		case F_MIN_TIMESTAMPTZ:
			return SHORTCUT_MIN_INT8;
		case F_MAX_INT8:
		case F_MAX_TIMESTAMP:
		case F_MAX_TIMESTAMPTZ:
			return SHORTCUT_MAX_INT8;
		case F_MIN_FLOAT8:
			return SHORTCUT_MIN_FLOAT8;
		case F_MAX_FLOAT8:
			return SHORTCUT_MAX_FLOAT8;
		case F_SUM_NUMERIC:
		case F_AVG_NUMERIC:
			return SHORTCUT_SUM_NUMERIC;
		case F_MIN_NUMERIC:
			return SHORTCUT_MIN_NUMERIC;
		case F_MAX_NUMERIC:
			return SHORTCUT_MAX_NUMERIC;
		default:
			return SHORTCUT_NONE;
	}
}

static void
prepare_step(AggregateInfo *info, Transition *transition)
{
	const Aggref *call = info->call;
	Expr *expression;

	build_aggregate_transfn_expr(info->argtypes, info->nargs, 0, call->aggvariadic,
								 info->state_type, call->inputcollid, info->form.aggtransfn,
								 InvalidOid, &expression, NULL);
	transition->step =
		prepare_call(info, info->form.aggtransfn, expression, info->nargs + 1, call->inputcollid);

	transition->filter = column_of(call->aggfilter);
	transition->nargs = info->nargs;
	transition->columns = palloc(info->nargs * sizeof(int));
	for (int i = 0; i < info->nargs; i++)
	{
		Expr *argument = list_nth_node(TargetEntry, call->args, i)->expr;

		transition->columns[i] = column_of(argument);
		if (IsA(argument, Const))
		{
			transition->step->args[i + 1].value = ((Const *) argument)->constvalue;
			transition->step->args[i + 1].isnull = ((Const *) argument)->constisnull;
		}
	}

	transition->first = info->nargs > 0 ? transition->columns[0] : NO_COLUMN;
	if (info->nargs == 0 || transition->first != NO_COLUMN)
		transition->shortcut = shortcut_for(info);
}

static void
prepare_transition(AggregateInfo *info, bool portable, Transition *transition)
{
	const Aggref *call = info->call;
	Oid closed_type = info->state_type;
	Expr *expression;

	transition->aggregate = call;
	transition->type = info->state_type;
	transition->internal = info->state_type == INTERNALOID;
	transition->inverse = info->form.aggminvtransfn;
	transition->is_foreign = has_foreign_state(info);
	get_typlenbyval(info->state_type, &transition->length, &transition->byval);
	prepare_step(info, transition);

	transition->initial.isnull = transition->initial.awaits_value = info->initial == NULL;
	if (info->initial != NULL)
	{
		Oid input;
		Oid parameter;

		getTypeInputInfo(info->state_type, &input, &parameter);
		transition->initial.value = OidInputFunctionCall(input, info->initial, parameter, -1);
	}

	check_rights_on_parts(
		info, (Oid[]){info->form.aggcombinefn, info->form.aggserialfn, info->form.aggdeserialfn},
		3);
	build_aggregate_transfn_expr(&info->state_type, 1, 0, false, info->state_type,
								 call->inputcollid, info->form.aggcombinefn, InvalidOid,
								 &expression, NULL);
	transition->combine =
		prepare_call(info, info->form.aggcombinefn, expression, 2, call->inputcollid);

	if (transition->internal)
	{
		build_aggregate_serialfn_expr(info->form.aggserialfn, &expression);
		transition->serial = prepare_call(info, info->form.aggserialfn, expression, 1, InvalidOid);
		build_aggregate_deserialfn_expr(info->form.aggdeserialfn, &expression);
		transition->deserial =
			prepare_call(info, info->form.aggdeserialfn, expression, 2, InvalidOid);
		closed_type = BYTEAOID;
	}
	get_typlenbyval(closed_type, &transition->closed_length, &transition->closed_byval);
	transition->codec = codec_create(closed_type, portable);
}

/*
 * Can an aggregate use another's state, as sum(numeric) and avg(numeric) can? A final function
 * that modifies its state gets a copy, so that does not matter here.
 */
static bool
can_share(const Transition *a, const Transition *b)
{
	return a->step->flinfo->fn_oid == b->step->flinfo->fn_oid &&
		   a->combine->flinfo->fn_oid == b->combine->flinfo->fn_oid && a->type == b->type &&
		   a->shortcut == b->shortcut && a->filter == b->filter &&
		   a->aggregate->inputcollid == b->aggregate->inputcollid &&
		   equal(a->aggregate->args, b->aggregate->args) &&
		   (!a->internal || (a->serial->flinfo->fn_oid == b->serial->flinfo->fn_oid &&
							 a->deserial->flinfo->fn_oid == b->deserial->flinfo->fn_oid)) &&
		   a->initial.isnull == b->initial.isnull &&
		   (a->initial.isnull ||
			datumIsEqual(a->initial.value, b->initial.value, a->byval, a->length));
}

static void
prepare_final(AggregateInfo *info, Final *final)
{
	int nargs = info->form.aggfinalextra ? info->nargs + 1 : 1;
	Expr *expression;

	get_typlenbyval(info->call->aggtype, &final->result_length, &final->result_byval);
	if (!OidIsValid(info->form.aggfinalfn))
		return;

	build_aggregate_finalfn_expr(info->argtypes, nargs, info->state_type, info->call->aggtype,
								 info->call->inputcollid, info->form.aggfinalfn, &expression);
	final->call =
		prepare_call(info, info->form.aggfinalfn, expression, nargs, info->call->inputcollid);
	final->is_mean = info->call->aggfnoid == F_AVG_NUMERIC || info->call->aggfnoid == F_AVG_INT8;
	final->modifies_state = info->form.aggfinalmodify != AGGMODIFY_READ_ONLY;
	for (int i = 1; i < nargs; i++)
		final->call->args[i].isnull = true;
}

static Size
room_for(Shortcut shortcut)
{
	if (shortcut_has_tally(shortcut))
		return shortcut_tallies_sum(shortcut) ? sizeof(DecimalSum) : sizeof(Decimal);
	return shortcut == SHORTCUT_MEAN_FLOAT8 ? MEAN_STATE_SIZE : 0;
}

static bool
read_alike(const Transition *a, const Transition *b)
{
	return a->first == b->first &&
		   ((shortcut_is_for_floats(a->shortcut) && shortcut_is_for_floats(b->shortcut)) ||
			(shortcut_is_for_numerics(a->shortcut) && shortcut_is_for_numerics(b->shortcut)));
}

/* Tallies and the states of avg(float8) follow the open accumulators, and need no allocation. */
static void
prepare_shortcuts(AccumSet *set)
{
	set->open_size = accum_size(set);
	for (int i = 0; i < set->ntransitions; i++)
	{
		Transition *transition = &set->transitions[i];

		transition->room = set->open_size;
		set->open_size += MAXALIGN(room_for(transition->shortcut));

		transition->reads_like = set->transitions;
		while (transition->reads_like < transition &&
			   !read_alike(transition->reads_like, transition))
			transition->reads_like++;
	}
}

/*
 * The aggregates must be combinable, and have passed accum_check_rights. With "portable", packed
 * accumulators can be stored.
 */
AccumSet *
accum_set_create(List *aggregates, bool portable)
{
	AccumSet *set = palloc0(sizeof(AccumSet));
	ListCell *lc;

	set->scratch =
		AllocSetContextCreate(CurrentMemoryContext, "windowing aggregates", ALLOCSET_DEFAULT_SIZES);
	caller_init(&set->caller, set->scratch);
	set->transitions = palloc0(list_length(aggregates) * sizeof(Transition));
	set->finals = palloc0(list_length(aggregates) * sizeof(Final));

	foreach(lc, aggregates)
	{
		Final *final = &set->finals[set->nfinals++];
		Transition transition = {0};
		AggregateInfo info;

		look_up(lfirst_node(Aggref, lc), &info);
		info.caller = caller_for_aggregate(&set->caller, info.call);
		prepare_transition(&info, portable, &transition);
		prepare_final(&info, final);

		while (final->transition < set->ntransitions &&
			   !can_share(&set->transitions[final->transition], &transition))
			final->transition++;
		if (final->transition == set->ntransitions)
			set->transitions[set->ntransitions++] = transition;
	}
	prepare_shortcuts(set);
	return set;
}

Size
accum_size(const AccumSet *set)
{
	return offsetof(Accums, items) + set->ntransitions * sizeof(Accum);
}

Size
accum_open_size(const AccumSet *set)
{
	return set->open_size;
}

/*
 * Describes the format of packed accumulators. Two sets with the same description can read each
 * other's. It has no OID or name of a user's type, so a restore or a rename does not change it.
 */
void
accum_describe(const AccumSet *set, StringInfo out)
{
	for (int i = 0; i < set->ntransitions; i++)
	{
		const Transition *transition = &set->transitions[i];

		if (transition->internal)
			appendStringInfo(out, " %s", get_func_name(transition->deserial->flinfo->fn_oid));
		else if (transition->type < FirstGenbkiObjectId)
			appendStringInfo(out, " %u", transition->type);
		else
			appendStringInfo(out, " %c%d", get_typtype(transition->type), transition->length);
	}
}
