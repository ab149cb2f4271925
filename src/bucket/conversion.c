/*
 * conversion.c
 *		Recognises the casts between types of time, and AT TIME ZONE.
 *
 * A cast goes by the session's TimeZone. What is read here is therefore only good for a stream, whose
 * passes all have the same.
 */
#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "bucket/conversion.h"

/* Kiritimati's. */
#define GREATEST_OFFSET (14 * USECS_PER_HOUR)

static Zone *
fixed_zone(int64 offset)
{
	Zone *zone = palloc0(sizeof(Zone));

	zone_init_fixed(zone, offset);
	return zone;
}

Zone *
conversion_session_zone(void)
{
	Zone *zone = palloc(sizeof(Zone));

	zone_init_rules(zone, session_timezone);
	return zone;
}

/* The zone that a text or an interval stands for, or NULL if that is not a constant. */
Zone *
conversion_named_zone(Expr *name)
{
	const Const *value = (Const *) eval_const_expressions(NULL, (Node *) name);
	Zone *zone;

	if (!IsA(value, Const) || value->constisnull)
		return NULL;
	if (value->consttype == INTERVALOID)
	{
		const Interval *offset = DatumGetIntervalP(value->constvalue);

		return offset->month == 0 && offset->day == 0 && offset->time > -USECS_PER_DAY &&
					   offset->time < USECS_PER_DAY
				   ? fixed_zone(offset->time / USECS_PER_SEC * USECS_PER_SEC)
				   : NULL;
	}

	zone = palloc(sizeof(Zone));
	zone_init(zone, DatumGetTextPP(value->constvalue));
	if (zone->rules != NULL && zone->abbreviation[0] == '\0')
		zone_init_rules(zone, zone->rules);
	return zone;
}

/* Returns false if the expression is no conversion. */
bool
conversion_read(Expr *expression, TimeConversion *conversion)
{
	const FuncExpr *call = (FuncExpr *) expression;
	const char *name;

	if (!IsA(call, FuncExpr) || call->args == NIL ||
		get_func_namespace(call->funcid) != PG_CATALOG_NAMESPACE)
		return false;
	*conversion = (TimeConversion){llast(call->args)};
	if (!time_type_lookup(exprType((Node *) conversion->argument), &conversion->from) ||
		!time_type_lookup(call->funcresulttype, &conversion->to) ||
		time_is_integer(conversion->from) || time_is_integer(conversion->to))
		return false;

	name = get_func_name(call->funcid);
	if (strcmp(name, "timezone") == 0)
		conversion->zone = list_length(call->args) > 1 ? conversion_named_zone(linitial(call->args))
													   : conversion_session_zone();
	else if (list_length(call->args) > 1 ||
			 (strcmp(name, "date") != 0 && strcmp(name, "timestamp") != 0 &&
			  strcmp(name, "timestamptz") != 0))
		return false;
	else if (conversion->from == TIME_TIMESTAMPTZ || conversion->to == TIME_TIMESTAMPTZ)
		conversion->zone = conversion_session_zone();
	return true;
}

/* The value of a constant, which may have been converted. NULL for any other expression. */
Const *
conversion_constant(Expr *expression)
{
	Expr *value = (Expr *) eval_const_expressions(NULL, (Node *) expression);
	TimeConversion conversion;

	if (conversion_read(value, &conversion) && conversion.zone != NULL &&
		conversion_constant(conversion.argument) != NULL)
		value = evaluate_expr(value, exprType((Node *) value), -1, InvalidOid);
	return IsA(value, Const) ? (Const *) value : NULL;
}

/*
 * The zone on whose clock a timestamp or a date is, as far as its expression tells. If each row has its
 * own, the one that is furthest ahead, so that no row seems to come from the future.
 */
Zone *
conversion_clock_of(Expr *time)
{
	TimeConversion conversion;

	while (time != NULL && conversion_read(time, &conversion) && conversion.to != TIME_TIMESTAMPTZ)
	{
		if (conversion.from == TIME_TIMESTAMPTZ)
			return conversion.zone != NULL ? conversion.zone : fixed_zone(GREATEST_OFFSET);
		time = conversion.argument;
	}
	return NULL;
}
