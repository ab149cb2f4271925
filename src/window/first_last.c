/*
 * first_last.c
 *		first_by and last_by: the value at the least or greatest ord.
 *
 * A state is the best row so far, and there is none until a row has an ord. Ties go to the
 * earlier input for first_by and to the later for last_by; of two states that are combined, the
 * first is the earlier.
 *
 * Only the transition function is told the types of the arguments, so a state carries them.
 * Streams store serialised states, which are, in the terms of codec/codec.c: a string that holds
 * a version byte and three objects (the value's type, ord's type, the collation); ord; the value.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/sortsupport.h"

#include "codec/codec_parts.h"
#include "compat.h"
#include "window/first_last.h"

#define PICK_FORMAT_VERSION 1

typedef enum PickEnd
{
	PICK_FIRST,
	PICK_LAST
} PickEnd;

typedef struct PickTypes
{
	Oid value; /* neither is a domain */
	Oid ord;
	Oid collation;
} PickTypes;

typedef struct PickState
{
	Datum ord;
	Datum value;
	bool value_isnull;
	PickTypes types;
} PickState;

typedef struct TypeStorage
{
	int16 length;
	bool by_value;
} TypeStorage;

/* What the transition and combine functions keep between calls. */
typedef struct PickOrder
{
	PickTypes types;
	TypeStorage value;
	TypeStorage ord;
	bool ord_is_int64;
	SortSupportData sort;
} PickOrder;

/* What the serial and deserial functions keep between calls. */
typedef struct PickFormat
{
	PickTypes types;
	StringInfoData heading;
	Codec *value;
	Codec *ord;
} PickFormat;

PG_FUNCTION_INFO_V1(windowing_first_by_step);
PG_FUNCTION_INFO_V1(windowing_last_by_step);
PG_FUNCTION_INFO_V1(windowing_first_by_combine);
PG_FUNCTION_INFO_V1(windowing_last_by_combine);
PG_FUNCTION_INFO_V1(windowing_pick_serialize);
PG_FUNCTION_INFO_V1(windowing_pick_deserialize);
PG_FUNCTION_INFO_V1(windowing_pick_final);

static inline PickState *
state_argument(FunctionCallInfo fcinfo, int number)
{
	return PG_ARGISNULL(number) ? NULL : (PickState *) PG_GETARG_POINTER(number);
}

static inline Datum
state_result(FunctionCallInfo fcinfo, PickState *state)
{
	fcinfo->isnull = state == NULL;
	return PointerGetDatum(state);
}

static inline bool
same_types(const PickTypes *a, const PickTypes *b)
{
	return a->value == b->value && a->ord == b->ord && a->collation == b->collation;
}

static void
require_type(Oid stored, Oid expected)
{
	if (stored != expected)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("stored state of first_by or last_by is for type %s, not %s",
					   format_type_be(stored), format_type_be(expected)),
				errhint("If it belongs to a stream, repair the stream or create it again."));
}

/* Choosing a row */

static PickOrder *
order_create(FmgrInfo *flinfo, const PickTypes *types)
{
	Oid less_than = lookup_type_cache(types->ord, TYPECACHE_LT_OPR)->lt_opr;
	PickOrder *order;

	if (!OidIsValid(less_than))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("could not identify an ordering operator for type %s",
					   format_type_be(types->ord)),
				errhint("The second argument of first_by and last_by must be of a sortable type."));

	order = MemoryContextAllocZero(flinfo->fn_mcxt, sizeof(PickOrder));
	order->types = *types;
	get_typlenbyval(types->value, &order->value.length, &order->value.by_value);
	get_typlenbyval(types->ord, &order->ord.length, &order->ord.by_value);
	order->ord_is_int64 =
		types->ord == INT8OID || types->ord == TIMESTAMPTZOID || types->ord == TIMESTAMPOID;
	order->sort.ssup_cxt = flinfo->fn_mcxt;
	order->sort.ssup_collation = types->collation;
	PrepareSortSupportFromOrderingOp(less_than, &order->sort);

	flinfo->fn_extra = order;
	return order;
}

static PickOrder *
order_of_arguments(FunctionCallInfo fcinfo)
{
	Oid value = get_fn_expr_argtype(fcinfo->flinfo, 1);
	Oid ord = get_fn_expr_argtype(fcinfo->flinfo, 2);
	PickTypes types;

	if (!OidIsValid(value) || !OidIsValid(ord))
		elog(ERROR, "could not determine the argument types of first_by or last_by");
	types.value = getBaseType(value);
	types.ord = getBaseType(ord);
	types.collation = type_is_collatable(ord) ? PG_GET_COLLATION() : InvalidOid;
	return order_create(fcinfo->flinfo, &types);
}

/* Does a later input with this ord take the place of the state's row? */
static inline bool
displaces(PickOrder *order, PickEnd end, Datum ord, const PickState *state)
{
	bool less;

	if (order->ord_is_int64)
		less = DatumGetInt64(ord) < DatumGetInt64(state->ord);
	else
		less = ApplySortComparator(ord, false, state->ord, false, &order->sort) < 0;
	return end == PICK_FIRST ? less : !less;
}

/* Replaces a datum that the state owns. A NULL, or no datum yet, is zero. */
static inline void
keep_datum(Datum *kept, Datum datum, bool isnull, TypeStorage storage)
{
	Datum old = *kept;

	if (storage.by_value)
	{
		*kept = datum;
		return;
	}
	*kept = isnull ? (Datum) 0 : datumCopy(datum, false, storage.length);
	if (DatumGetPointer(old) != NULL)
		pfree(DatumGetPointer(old));
}

/* Offers a later row to a state, which may be NULL. The state takes copies. */
static inline PickState *
offer_row(FunctionCallInfo fcinfo, PickOrder *order, PickEnd end, PickState *state, Datum ord,
		  NullableDatum value)
{
	MemoryContext aggregate_context;
	MemoryContext caller;

	/* A kept ord is compared many times. A value stays toasted, as most are soon displaced. */
	if (order->ord.length == -1)
		ord = PointerGetDatum(PG_DETOAST_DATUM_PACKED(ord));
	if (state != NULL && !displaces(order, end, ord, state))
		return state;

	if (!AggCheckCallContext(fcinfo, &aggregate_context))
		elog(ERROR, "first_by or last_by called in a context that is not an aggregate");
	caller = MemoryContextSwitchTo(aggregate_context);
	if (state == NULL)
	{
		state = palloc0(sizeof(PickState));
		state->types = order->types;
	}
	keep_datum(&state->ord, ord, false, order->ord);
	keep_datum(&state->value, value.value, value.isnull, order->value);
	state->value_isnull = value.isnull;
	MemoryContextSwitchTo(caller);
	return state;
}

static inline Datum
pick_step(FunctionCallInfo fcinfo, PickEnd end)
{
	PickState *state = state_argument(fcinfo, 0);
	PickOrder *order = fcinfo->flinfo->fn_extra;

	if (unlikely(order == NULL))
		order = order_of_arguments(fcinfo);

	/* The engine may go on with a state that it has read back. */
	if (state != NULL && unlikely(!same_types(&state->types, &order->types)))
	{
		require_type(state->types.value, order->types.value);
		require_type(state->types.ord, order->types.ord);
	}

	if (!PG_ARGISNULL(2))
		state = offer_row(fcinfo, order, end, state, PG_GETARG_DATUM(2), fcinfo->args[1]);
	return state_result(fcinfo, state);
}

static Datum
pick_combine(FunctionCallInfo fcinfo, PickEnd end)
{
	PickState *earlier = state_argument(fcinfo, 0);
	const PickState *later = state_argument(fcinfo, 1);
	PickOrder *order = fcinfo->flinfo->fn_extra;
	NullableDatum value;

	if (later == NULL)
		return state_result(fcinfo, earlier);

	if (earlier != NULL)
	{
		require_type(earlier->types.value, later->types.value);
		require_type(earlier->types.ord, later->types.ord);
	}
	if (order == NULL || !same_types(&order->types, &later->types))
		order = order_create(fcinfo->flinfo, &later->types);

	value.value = later->value;
	value.isnull = later->value_isnull;
	return state_result(fcinfo, offer_row(fcinfo, order, end, earlier, later->ord, value));
}

Datum
windowing_first_by_step(PG_FUNCTION_ARGS)
{
	return pick_step(fcinfo, PICK_FIRST);
}

Datum
windowing_last_by_step(PG_FUNCTION_ARGS)
{
	return pick_step(fcinfo, PICK_LAST);
}

Datum
windowing_first_by_combine(PG_FUNCTION_ARGS)
{
	return pick_combine(fcinfo, PICK_FIRST);
}

Datum
windowing_last_by_combine(PG_FUNCTION_ARGS)
{
	return pick_combine(fcinfo, PICK_LAST);
}

Datum
windowing_pick_final(PG_FUNCTION_ARGS)
{
	const PickState *state = state_argument(fcinfo, 0);
	Oid *result_type = fcinfo->flinfo->fn_extra;

	if (state == NULL || state->value_isnull)
		PG_RETURN_NULL();

	if (result_type == NULL)
	{
		Oid declared = get_fn_expr_rettype(fcinfo->flinfo);

		if (!OidIsValid(declared))
			elog(ERROR, "could not determine the result type of first_by or last_by");
		result_type = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(Oid));
		*result_type = getBaseType(declared);
		fcinfo->flinfo->fn_extra = result_type;
	}
	require_type(state->types.value, *result_type);
	return state->value;
}

/* States as bytes */

static PickFormat *
format_create(FmgrInfo *flinfo, const PickTypes *types)
{
	MemoryContext caller = MemoryContextSwitchTo(flinfo->fn_mcxt);
	PickFormat *format = palloc(sizeof(PickFormat));

	format->types = *types;
	format->value = codec_create(types->value, true);
	format->ord = codec_create(types->ord, true);
	initStringInfo(&format->heading);
	MemoryContextSwitchTo(caller);
	return format;
}

static PickFormat *
format_for_types(FmgrInfo *flinfo, const PickTypes *types)
{
	PickFormat *format = flinfo->fn_extra;

	if (format != NULL && same_types(&format->types, types))
		return format;

	format = format_create(flinfo, types);
	bytes_write_byte(&format->heading, PICK_FORMAT_VERSION);
	codec_write_object(&format->heading, TypeRelationId, types->value);
	codec_write_object(&format->heading, TypeRelationId, types->ord);
	codec_write_object(&format->heading, CollationRelationId, types->collation);
	flinfo->fn_extra = format;
	return format;
}

/* States from before and after a restore have different headings, so each one met is kept. */
static PickFormat *
format_for_heading(FmgrInfo *flinfo, const ByteReader *heading)
{
	List *formats = flinfo->fn_extra;
	ByteReader in = *heading;
	ListCell *lc;
	PickFormat *format;
	PickTypes types;
	MemoryContext caller;

	foreach(lc, formats)
	{
		format = lfirst(lc);
		if (bytes_equal(heading, &format->heading))
			return format;
	}

	if (bytes_read_byte(&in) != PICK_FORMAT_VERSION)
		codec_report_corrupt();
	types.value = codec_read_object(&in, TypeRelationId, true);
	types.ord = codec_read_object(&in, TypeRelationId, true);
	types.collation = codec_read_object(&in, CollationRelationId, true);
	bytes_expect_end(&in);

	format = format_create(flinfo, &types);
	bytes_write(&format->heading, heading->next, bytes_left(heading));
	caller = MemoryContextSwitchTo(flinfo->fn_mcxt);
	flinfo->fn_extra = lappend(formats, format);
	MemoryContextSwitchTo(caller);
	return format;
}

Datum
windowing_pick_serialize(PG_FUNCTION_ARGS)
{
	const PickState *state = state_argument(fcinfo, 0);
	PickFormat *format = format_for_types(fcinfo->flinfo, &state->types);
	StringInfoData out;

	pq_begintypsend(&out);
	bytes_write_string(&out, format->heading.data, format->heading.len);
	codec_encode(format->ord, state->ord, &out);
	codec_encode_nullable(format->value, state->value, state->value_isnull, &out);
	PG_RETURN_BYTEA_P(pq_endtypsend(&out));
}

Datum
windowing_pick_deserialize(PG_FUNCTION_ARGS)
{
	bytea *bytes = PG_GETARG_BYTEA_PP(0);
	ByteReader in = {VARDATA_ANY(bytes), VARDATA_ANY(bytes) + VARSIZE_ANY_EXHDR(bytes)};
	ByteReader heading = bytes_take_string(&in);
	PickFormat *format = format_for_heading(fcinfo->flinfo, &heading);
	PickState *state = palloc(sizeof(PickState));

	state->types = format->types;
	state->ord = codec_decode(format->ord, &in);
	state->value = codec_decode_nullable(format->value, &in, &state->value_isnull);
	bytes_expect_end(&in);
	PG_RETURN_POINTER(state);
}

/* The row that a serialised state holds. "deserialize" is for windowing_pick_deserialize. */
void
first_last_read_state(FmgrInfo *deserialize, Datum serial, NullableDatum *value, NullableDatum *ord)
{
	const PickState *state =
		(PickState *) DatumGetPointer(FunctionCall2(deserialize, serial, (Datum) 0));

	*value = (NullableDatum){state->value, state->value_isnull};
	*ord = (NullableDatum){state->ord, false};
}
