/*
 * options.c
 *		Checks each option by itself. How options fit a query is for create.c to say.
 */
#include "postgres.h"

#include "common/int.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "compat.h"
#include "stream/catalog/options.h"

typedef enum OptionType
{
	TYPE_DURATION,			/* zero or more */
	TYPE_POSITIVE_DURATION, /* more than zero */
	TYPE_CHOICE,
	TYPE_BY_VALUE, /* a boolean or a bigint */
	TYPE_OTHER
} OptionType;

typedef struct OptionInfo
{
	const char *name;
	OptionType type;
	bool required;
	const char *choices[3];
} OptionInfo;

static const OptionInfo option_info[OPTION_COUNT] = {
	[OPTION_WATERMARK_DELAY] = {"watermark_delay", TYPE_DURATION, true},
	[OPTION_ALLOWED_LATENESS] = {"allowed_lateness", TYPE_DURATION, true},
	[OPTION_ON_LATE] = {"on_late", TYPE_CHOICE, true, {"apply", "side_output", "drop"}},
	[OPTION_EMIT] = {"emit", TYPE_CHOICE, true, {"on_close", "on_update"}},
	[OPTION_WATERMARK_BY] = {"watermark_by", TYPE_OTHER},
	[OPTION_IDLE_TIMEOUT] = {"idle_timeout", TYPE_DURATION},
	[OPTION_MAX_FUTURE] = {"max_future", TYPE_DURATION},
	[OPTION_MAX_COMMIT_WAIT] = {"max_commit_wait", TYPE_DURATION},
	[OPTION_EVERY] = {"every", TYPE_DURATION},
	[OPTION_CHANGELOG] = {"changelog", TYPE_BY_VALUE, true},
	[OPTION_RETAIN] = {"retain", TYPE_DURATION},
	[OPTION_RETAIN_CHANGES] = {"retain_changes", TYPE_DURATION},
	[OPTION_RETAIN_LATE] = {"retain_late", TYPE_DURATION},
	[OPTION_TIME_COLUMN] = {"time_column", TYPE_OTHER},
	[OPTION_TIME_UNIT] = {"time_unit", TYPE_POSITIVE_DURATION},
	[OPTION_PURGE_AFTER] = {"purge_after", TYPE_DURATION},
	[OPTION_MAX_PAST] = {"max_past", TYPE_POSITIVE_DURATION},
	[OPTION_LEDGER] = {"ledger", TYPE_BY_VALUE, true},
	[OPTION_SINCE] = {"since", TYPE_BY_VALUE},
	[OPTION_ADOPT] = {"adopt", TYPE_BY_VALUE, true},
};

/* Far beyond any use, and far enough from overflow that a time can be added. */
#define MAX_DURATION (PG_INT64_MAX / 4)

const char *
option_name(Option option)
{
	return option_info[option].name;
}

static bool
is_duration(OptionType type)
{
	return type == TYPE_DURATION || type == TYPE_POSITIVE_DURATION;
}

/* A month counts as 30 days, as it does when intervals are compared. */
static bool
interval_length(const Interval *interval, int64 *length)
{
	int64 days = (int64) interval->month * DAYS_PER_MONTH + interval->day;

	return !INTERVAL_NOT_FINITE(interval) && !pg_mul_s64_overflow(days, USECS_PER_DAY, length) &&
		   !pg_add_s64_overflow(*length, interval->time, length) && *length <= MAX_DURATION;
}

static void
check_duration(const OptionInfo *info, Datum value)
{
	int64 length;

	if (!interval_length(DatumGetIntervalP(value), &length))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s is out of range", info->name),
				info->required ? errhint("Give a finite length.")
							   : errhint("Give a finite length, or NULL to turn it off."));
	if (length < 0 || (length == 0 && info->type == TYPE_POSITIVE_DURATION))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				length < 0 ? errmsg("%s must not be negative", info->name)
						   : errmsg("%s must be greater than zero", info->name),
				errhint("Give a length, such as '5 seconds'."));
}

static Datum
read_choice(const OptionInfo *info, Datum value)
{
	char *word = TextDatumGetCString(value);

	for (size_t i = 0; i < lengthof(info->choices) && info->choices[i] != NULL; i++)
	{
		if (pg_strcasecmp(word, info->choices[i]) == 0)
			return CStringGetTextDatum(info->choices[i]);
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for %s: \"%s\"", info->name, word),
			info->choices[2] == NULL
				? errhint("Use '%s' or '%s'.", info->choices[0], info->choices[1])
				: errhint("Use '%s', '%s' or '%s'.", info->choices[0], info->choices[1],
						  info->choices[2]));
	return (Datum) 0;
}

void
option_set(Options *options, Option option, NullableDatum value)
{
	const OptionInfo *info = &option_info[option];

	if (value.isnull && info->required)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not be null", info->name),
				errhint("Give it a value, or leave it out."));

	if (!value.isnull && info->type == TYPE_CHOICE)
		value.value = read_choice(info, value.value);
	else if (!value.isnull && is_duration(info->type))
		check_duration(info, value.value);
	options->values[option] = value;
}

/* The length of a duration that is given. */
int64
option_microseconds(const Options *options, Option option)
{
	int64 length = 0;

	Assert(option_given(options, option));
	(void) interval_length(DatumGetIntervalP(options->values[option].value), &length);
	return length;
}

bool
option_is(const Options *options, Option option, const char *word)
{
	return strcmp(TextDatumGetCString(options->values[option].value), word) == 0;
}

/* The parts of a column's name, as SQL reads them. What SQL cannot read stands for itself. */
List *
option_name_parts(const char *written)
{
	List *parts;

	if (!SplitIdentifierString(pstrdup(written), '.', &parts) || parts == NIL)
		parts = list_make1(pstrdup(written));
	return parts;
}

/* A month differs from 30 days only where it is counted by the calendar. */
bool
option_differs(const Options *a, const Options *b, Option option)
{
	Datum first = a->values[option].value;
	Datum second = b->values[option].value;
	OptionType type = option_info[option].type;

	if (!option_given(a, option) || !option_given(b, option))
		return option_given(a, option) != option_given(b, option);
	if (type == TYPE_BY_VALUE)
		return first != second;
	if (option == OPTION_RETAIN)
		return !datum_image_eq(first, second, false, sizeof(Interval));
	if (is_duration(type))
		return option_microseconds(a, option) != option_microseconds(b, option);
	return !datum_image_eq(first, second, false, -1);
}
