/*
 * bucket_label.c
 *		Finds the bucket in an expression that only gives each window another name.
 *
 * To group by to_char(date_trunc('month', ts), 'YYYY-MM') is to group by the month. With the format 'Mon'
 * it is not, as that puts all Januaries together. So only what is known to keep windows apart is
 * looked through.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "bucket/bucket.h"
#include "bucket/conversion.h"
#include "support/sql.h"

/* NULL unless the expression is a constant that is not NULL. */
static const Const *
known_value(void *expression)
{
	const Const *value = conversion_constant(expression);

	return value != NULL && !value->constisnull ? value : NULL;
}

/* The patterns of a format in upper case, without its quoted text. */
static char *
patterns_of(const Const *format)
{
	char *patterns = TextDatumGetCString(format->constvalue);
	bool is_quoted = false;

	for (char *c = patterns; *c != '\0'; c++)
	{
		is_quoted ^= *c == '"';
		*c = (char) (is_quoted ? ' ' : pg_ascii_toupper(*c));
	}
	return patterns;
}

/* Are windows at least this far apart on the clock that their value is shown on? */
static bool
shows_apart(const Bucket *bucket, int64 unit)
{
	const Zone *session = conversion_session_zone();

	if (!bucket->size.in_months && bucket->size.count < unit)
		return false;
	if (bucket->type != TIME_TIMESTAMPTZ)
		return bucket->conversion == NULL || bucket->clock->rules == NULL ||
			   zone_is_same(bucket->clock, bucket->conversion) || unit < USECS_PER_DAY;
	if (bucket->whole_days)
		return unit < USECS_PER_DAY ||
			   zone_is_same(session, bucket->clock != NULL ? bucket->clock : bucket->conversion);
	return session->rules == NULL && bucket->clock != NULL &&
		   (bucket->clock->rules == NULL || unit <= USECS_PER_MINUTE);
}

static bool
format_keeps_apart(const Bucket *bucket, const char *format)
{
	static const struct
	{
		const char *pattern;
		int64 unit;
	} fields[] = {{"DD", USECS_PER_DAY},
				  {"HH24", USECS_PER_HOUR},
				  {"MI", USECS_PER_MINUTE},
				  {"SS", USECS_PER_SEC}};
	int64 months =
		bucket->size.in_months && shows_apart(bucket, USECS_PER_DAY) ? bucket->size.count : 0;

	if (strstr(format, "IYYY") != NULL && strstr(format, "IW") != NULL &&
		shows_apart(bucket, 7 * USECS_PER_DAY))
		return true;
	if (strstr(format, "YYYY") == NULL)
		return false;
	if (months >= MONTHS_PER_YEAR || (months >= 3 && strchr(format, 'Q') != NULL))
		return true;
	if (strstr(format, "MM") == NULL && strstr(format, "MON") == NULL)
		return false;
	for (size_t i = 0; months == 0 && i < lengthof(fields); i++)
	{
		if (strstr(format, fields[i].pattern) == NULL)
			return false;
		if (shows_apart(bucket, fields[i].unit))
			return true;
	}
	return months > 0;
}

/* Days and months are added on the local clock, where they can lead two times to one. */
static bool
shift_keeps_apart(const Bucket *bucket, const Const *shift)
{
	const Interval *length;

	if (shift->consttype != INTERVALOID)
		return shift->consttype == INT4OID || shift->consttype == INT8OID;
	length = DatumGetIntervalP(shift->constvalue);
	if (length->month != 0)
		return bucket->size.in_months && shows_apart(bucket, USECS_PER_DAY);
	return length->day == 0 || bucket->type != TIME_TIMESTAMPTZ || bucket->whole_days ||
		   conversion_session_zone()->rules == NULL;
}

static Bucket *
bucket_with_shape(void *expression)
{
	Bucket *bucket = bucket_read(expression);

	return bucket != NULL && bucket->shape != NULL ? bucket : NULL;
}

static bool
is_built_in(Oid function, const char *name)
{
	return get_func_namespace(function) == PG_CATALOG_NAMESPACE &&
		   strcmp(get_func_name(function), name) == 0;
}

/* The seconds since 1970, perhaps cast or scaled, as charts want them. */
static Bucket *
bucket_behind_epoch(Expr *expression)
{
	const FuncExpr *call = (FuncExpr *) expression;
	const OpExpr *product = (OpExpr *) expression;
	const Const *constant;
	Bucket *bucket;

	check_stack_depth();
	if (IsA(product, OpExpr) && product->opno < FirstGenbkiObjectId &&
		strcmp(get_opname(product->opno), "*") == 0 &&
		(constant = known_value(llast(product->args))) != NULL &&
		strtod(sql_value_text(constant->consttype, constant->constvalue), NULL) >= 1)
		return bucket_behind_epoch(linitial(product->args));
	if (!IsA(call, FuncExpr))
		return NULL;
	if (list_length(call->args) == 1 &&
		(is_built_in(call->funcid, "int8") || is_built_in(call->funcid, "int4") ||
		 is_built_in(call->funcid, "float8") || is_built_in(call->funcid, "numeric") ||
		 is_built_in(call->funcid, "floor")))
		return bucket_behind_epoch(linitial(call->args));

	if ((!is_built_in(call->funcid, "extract") && !is_built_in(call->funcid, "date_part")) ||
		(constant = known_value(linitial(call->args))) == NULL ||
		pg_strcasecmp(TextDatumGetCString(constant->constvalue), "epoch") != 0)
		return NULL;
	bucket = bucket_with_shape(lsecond(call->args));
	return bucket != NULL && (bucket->size.in_months || bucket->size.count % USECS_PER_SEC == 0)
			   ? bucket
			   : NULL;
}

/* No clock has been put back by as much as a day, so longer windows start at different times on any. */
static Bucket *
bucket_behind_local_time(Expr *expression)
{
	TimeConversion conversion;
	Bucket *bucket;

	if (!conversion_read(expression, &conversion) || conversion.from != TIME_TIMESTAMPTZ ||
		conversion.to != TIME_TIMESTAMP || conversion.zone == NULL ||
		(bucket = bucket_with_shape(conversion.argument)) == NULL)
		return NULL;
	return bucket->size.in_months || bucket->size.count >= USECS_PER_DAY ? bucket : NULL;
}

/* NULL unless the expression has one value for each window of a bucket, and another for each other. */
Bucket *
bucket_behind_label(Expr *expression)
{
	const FuncExpr *call = (FuncExpr *) expression;
	const OpExpr *sum = (OpExpr *) expression;
	const Const *constant;
	Bucket *bucket;

	if (IsA(expression, CoerceViaIO) && exprType((Node *) expression) == TEXTOID)
		return bucket_with_shape(((CoerceViaIO *) expression)->arg);
	if (IsA(call, FuncExpr) && is_built_in(call->funcid, "to_char") &&
		(bucket = bucket_with_shape(linitial(call->args))) != NULL &&
		!time_is_integer(bucket->type) && (constant = known_value(lsecond(call->args))) != NULL)
		return format_keeps_apart(bucket, patterns_of(constant)) ? bucket : NULL;
	if (IsA(sum, OpExpr) && sum->opno < FirstGenbkiObjectId && list_length(sum->args) == 2 &&
		(strcmp(get_opname(sum->opno), "+") == 0 || strcmp(get_opname(sum->opno), "-") == 0) &&
		(bucket = bucket_with_shape(linitial(sum->args))) != NULL &&
		(constant = known_value(lsecond(sum->args))) != NULL)
		return shift_keeps_apart(bucket, constant) ? bucket : NULL;
	bucket = bucket_behind_local_time(expression);
	return bucket != NULL ? bucket : bucket_behind_epoch(expression);
}

/*
 * For to_char() of a time that is no bucket, the shortest unit of date_trunc() that the text tells: 'month'
 * for 'YYYY-MM'. Rows with one text are in one such unit of the local time. NULL for any other expression.
 */
const char *
bucket_unit_of_text(Expr *expression)
{
	static const char *const units[] = {"year", "month", "day", "hour", "minute", "second"};
	static const char *const patterns[] = {"YYYY", "MM", "DD", "HH24", "MI", "SS"};
	const FuncExpr *call = (FuncExpr *) expression;
	const Const *constant;
	const char *format;
	size_t count = 0;

	if (!IsA(call, FuncExpr) ||
		(call->funcid != F_TO_CHAR_TIMESTAMP_TEXT && call->funcid != F_TO_CHAR_TIMESTAMPTZ_TEXT) ||
		(constant = known_value(lsecond(call->args))) == NULL ||
		bucket_read(linitial(call->args)) != NULL)
		return NULL;
	format = patterns_of(constant);
	while (count < lengthof(patterns) && (strstr(format, patterns[count]) != NULL ||
										  (count == 1 && strstr(format, "MON") != NULL)))
		count++;

	if (count == 0)
		return strstr(format, "IYYY") != NULL && strstr(format, "IW") != NULL ? "week" : NULL;
	return count == 1 && strchr(format, 'Q') != NULL ? "quarter" : units[count - 1];
}
