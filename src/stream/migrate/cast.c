/*
 * cast.c
 *		Which changes of a type lose nothing, and giving stored values their new type.
 *
 * A change "widens" a type if every value stays equal to what it was, and in the same order among the
 * others. Rows then keep their groups and their windows. A domain counts as its base type.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_coerce.h"
#include "parser/parse_collate.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "stream/migrate/cast.h"

/* With neither an expression nor a row type, it leaves a value as it is. */
struct Cast
{
	ExprState *expression; /* of the context's case value */
	ExprContext *context;

	/* For ROW(...), whose type does not tell its fields. */
	TupleDesc row_type;
	List *fields;
};

static ValueType
base_of(ValueType type)
{
	type.oid = getBaseTypeAndTypmod(type.oid, &type.typmod);
	return type;
}

ValueType
cast_type_of(const void *expression)
{
	return (ValueType){exprType(expression), exprTypmod(expression)};
}

/* How many digits an integer of this type may have. 0 for any other type. */
static int
integer_digits(Oid type)
{
	return type == INT2OID ? 5 : type == INT4OID ? 10 : type == INT8OID ? 19 : 0;
}

/* A numeric's modifier has its precision above bit 16, and a signed scale in its lowest 11 bits. */
static int
digits_after_point(int32 typmod)
{
	int scale = (typmod - VARHDRSZ) % 2048;

	return scale < 1024 ? scale : scale - 2048;
}

static int
digits_before_point(int32 typmod)
{
	return ((typmod - VARHDRSZ) >> 16) - digits_after_point(typmod);
}

static bool
has_room(int32 typmod, int before_point, int after_point)
{
	return typmod < 0 || (digits_before_point(typmod) >= before_point &&
						  digits_after_point(typmod) >= after_point);
}

static bool
modifier_widens(Oid type, int32 from, int32 to)
{
	if (to < 0 || from < 0 || from == to)
		return to < 0 || from == to;

	switch (type)
	{
		case NUMERICOID:
			return has_room(to, digits_before_point(from), digits_after_point(from));
		case BPCHAROID:
		case VARCHAROID:
		case VARBITOID:
		case TIMEOID:
		case TIMETZOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return to > from;
		default:
			return false;
	}
}

bool
cast_widens(ValueType from, ValueType to)
{
	from = base_of(from);
	to = base_of(to);
	if (type_is_array(from.oid) && type_is_array(to.oid))
		return cast_widens((ValueType){get_element_type(from.oid), from.typmod},
						   (ValueType){get_element_type(to.oid), to.typmod});
	if (from.oid == to.oid)
		return modifier_widens(to.oid, from.typmod, to.typmod);

	switch (from.oid)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return to.oid == NUMERICOID ? has_room(to.typmod, integer_digits(from.oid), 0)
										: integer_digits(to.oid) > integer_digits(from.oid);
		case FLOAT4OID:
			return to.oid == FLOAT8OID;
		case BPCHAROID:
		case VARCHAROID:
		case TEXTOID:
			return (to.oid == TEXTOID || to.oid == VARCHAROID) &&
				   modifier_widens(VARCHAROID, from.typmod, to.typmod);
		default:
			return false;
	}
}

/*
 * May a value that a query computes change its type so? It is not always a widening: sqrt() and
 * round() give a double precision for an integer, but a numeric for a numeric.
 */
bool
cast_can_follow(ValueType from, ValueType to)
{
	return cast_widens(from, to) ||
		   (from.oid == FLOAT8OID && to.oid == NUMERICOID && to.typmod < 0);
}

/* The assignment cast between the base types. It may fail on a value, unless it widens. */
Cast *
cast_create(ValueType from, ValueType to)
{
	Cast *cast = palloc0(sizeof(Cast));
	CaseTestExpr *value = makeNode(CaseTestExpr);
	Node *expression;

	from = base_of(from);
	to = base_of(to);
	if (from.oid == to.oid && (from.typmod == to.typmod || to.typmod < 0))
		return cast;

	value->typeId = from.oid;
	value->typeMod = -1;
	value->collation = get_typcollation(from.oid);
	expression = coerce_to_target_type(NULL, (Node *) value, from.oid, to.oid, to.typmod,
									   COERCION_ASSIGNMENT, COERCE_IMPLICIT_CAST, -1);
	if (expression == NULL)
		return NULL;
	assign_expr_collations(NULL, expression);
	cast->expression = ExecInitExpr(expression_planner((Expr *) expression), NULL);
	cast->context = CreateStandaloneExprContext();
	return cast;
}

/* The argument of an aggregate with a FILTER is within a CASE: see query/spec.c. */
static const RowExpr *
row_constructor(const Expr *expression)
{
	if (IsA(expression, CaseExpr) && list_length(((const CaseExpr *) expression)->args) == 1 &&
		IsA(((const CaseExpr *) expression)->defresult, Const))
		expression = linitial_node(CaseWhen, ((const CaseExpr *) expression)->args)->result;
	return IsA(expression, RowExpr) ? (const RowExpr *) expression : NULL;
}

/* Does it give anonymous rows that are made elsewhere, such as the whole rows of a subquery? */
bool
cast_hides_fields(const Expr *expression)
{
	const RowExpr *row = row_constructor(expression);
	Oid type = cast_type_of(expression).oid;
	bool hides = row == NULL && (type == RECORDOID || type == RECORDARRAYOID);
	ListCell *lc;

	foreach(lc, row != NULL ? row->args : NIL)
		hides |= cast_hides_fields(lfirst(lc));
	return hides;
}

/* Do two expressions have the same base type, also in the fields of a ROW(...)? */
bool
cast_same_type(const Expr *before, const Expr *after)
{
	const RowExpr *old = row_constructor(before);
	const RowExpr *new = row_constructor(after);
	Oid type = base_of(cast_type_of(before)).oid;
	bool same = type == base_of(cast_type_of(after)).oid;

	if (old == NULL || new == NULL || list_length(old->args) != list_length(new->args))
		return type == RECORDOID || type == RECORDARRAYOID ? equal(before, after) : same;
	for (int i = 0; i < list_length(old->args); i++)
		same &= cast_same_type(list_nth(old->args, i), list_nth(new->args, i));
	return same;
}

static Cast *
cast_between_rows(const RowExpr *before, const RowExpr *after)
{
	Cast *cast = palloc0(sizeof(Cast));
	ListCell *old;
	ListCell *new;

	if (before == NULL || after == NULL || list_length(before->args) != list_length(after->args))
		return NULL;
	forboth(old, before->args, new, after->args)
	{
		cast->fields = lappend(cast->fields, cast_between(lfirst(old), lfirst(new)));
		if (llast(cast->fields) == NULL)
			return NULL;
	}
	cast->row_type = get_expr_result_tupdesc((Node *) unconstify(RowExpr *, after), false);
	return cast;
}

/* For the values of one expression of a query, as it was before a widening and as it is after. */
Cast *
cast_between(const Expr *before, const Expr *after)
{
	ValueType from = cast_type_of(before);
	ValueType to = cast_type_of(after);

	if (from.oid == RECORDOID && to.oid == RECORDOID && !equal(before, after))
		return cast_between_rows(row_constructor(before), row_constructor(after));
	if (from.oid == RECORDARRAYOID && !equal(before, after))
		return NULL;
	return cast_can_follow(from, to) ? cast_create(from, to) : NULL;
}

static Datum
apply_to_fields(const Cast *cast, Datum row)
{
	int count = cast->row_type->natts;
	Datum *values = palloc(count * sizeof(Datum));
	bool *isnull = palloc(count * sizeof(bool));

	for (int i = 0; i < count; i++)
	{
		NullableDatum field;

		field.value =
			GetAttributeByNum(DatumGetHeapTupleHeader(row), (AttrNumber) (i + 1), &field.isnull);
		field = cast_apply(list_nth(cast->fields, i), field);
		values[i] = field.value;
		isnull[i] = field.isnull;
	}
	return HeapTupleGetDatum(heap_form_tuple(cast->row_type, values, isnull));
}

/* The result, and any garbage, is in the current memory context. */
NullableDatum
cast_apply(const Cast *cast, NullableDatum value)
{
	if (!value.isnull && cast->row_type != NULL)
		value.value = apply_to_fields(cast, value.value);
	else if (!value.isnull && cast->expression != NULL)
	{
		cast->context->caseValue_datum = value.value;
		cast->context->caseValue_isNull = false;
		value.value = ExecEvalExpr(cast->expression, cast->context, &value.isnull);
	}
	return value;
}
