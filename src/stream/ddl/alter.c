/*
 * alter.c
 *		windowing.alter_stream: a stream's options.
 *
 * A changed option takes effect at the next pass. No watermark is touched here, and passes only
 * raise them, so nothing that is sealed opens again.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "stream/catalog/stream.h"
#include "stream/ddl/alter.h"
#include "stream/ddl/create.h"
#include "stream/ddl/relations.h"
#include "stream/retain/retain.h"
#include "support/lock_wait.h"

#define QUERY_ARGUMENT 1
#define DISABLE_ARGUMENT ARGUMENT_AMONG_OPTIONS

/* since and adopt say how a stream began. */
#define ALTERABLE_OPTIONS OPTION_SINCE

PG_FUNCTION_INFO_V1(windowing_alter_stream);

static Option
find_option(const char *name)
{
	for (int option = 0; option < ALTERABLE_OPTIONS; option++)
	{
		if (pg_strcasecmp(name, option_name(option)) == 0)
			return option;
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("disable names \"%s\", which is not an option", name),
			errhint("Name any of idle_timeout, max_future, max_commit_wait, every, retain, "
					"retain_changes, retain_late, purge_after and max_past."));
	return OPTION_COUNT;
}

static void
change_option(Stream *stream, Option option, NullableDatum value)
{
	option_set(&stream->options, option, value);
	stream->idle_timeout_is_default &= option != OPTION_IDLE_TIMEOUT;
}

static void
read_disable(FunctionCallInfo fcinfo, Stream *stream)
{
	Datum *names;
	bool *isnull;
	int count;

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(DISABLE_ARGUMENT), TEXTOID, -1, false, TYPALIGN_INT,
					  &names, &isnull, &count);
	for (int i = 0; i < count; i++)
	{
		Option option = find_option(isnull[i] ? "NULL" : TextDatumGetCString(names[i]));

		if (!PG_ARGISNULL(option_argument(option)))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s is both given and disabled", option_name(option)),
					errhint("Leave one of the two out."));
		change_option(stream, option, (NullableDatum){.isnull = true});
	}
}

static void
read_changes(FunctionCallInfo fcinfo, Stream *stream)
{
	for (int option = 0; option < ALTERABLE_OPTIONS; option++)
	{
		if (!PG_ARGISNULL(option_argument(option)))
			change_option(stream, option, fcinfo->args[option_argument(option)]);
	}
	if (!PG_ARGISNULL(DISABLE_ARGUMENT))
		read_disable(fcinfo, stream);
}

static void
check_changes(const Stream *stream, const Options *old, const Definition *definition)
{
	static const Option fixed[] = {OPTION_WATERMARK_BY, OPTION_TIME_COLUMN, OPTION_TIME_UNIT};
	const Options *new = &stream->options;
	Option clocked = option_given(new, OPTION_MAX_FUTURE) ? OPTION_MAX_FUTURE : OPTION_MAX_PAST;

	for (size_t i = 0; i < lengthof(fixed); i++)
	{
		if (option_differs(old, new, fixed[i]))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("%s of stream %s cannot be changed", option_name(fixed[i]),
						   stream_name(stream)),
					stream_hint_at_adoption(stream));
	}
	if (OidIsValid(stream->parts[PART_RECORDING]) && option_differs(old, new, OPTION_EMIT))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("emit of a recording cannot be changed"),
				errhint("A recording always shows its open windows. Leave the option out."));
	if (time_is_integer(definition->shape->time_type) && !option_given(new, OPTION_TIME_UNIT) &&
		option_given(new, clocked))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s does not apply to integer time without time_unit", option_name(clocked)),
				errhint("Such times cannot be compared with the clock. Leave the option out."));
	create_check_options(stream, definition);
}

/* Is what the state says about when to look at a slice, or at a watermark, now out of date? */
static bool
needs_resweep(const Stream *stream, const Options *old)
{
	const Options *new = &stream->options;

	if (option_differs(old, new, OPTION_ALLOWED_LATENESS) || option_differs(old, new, OPTION_EMIT))
		return true;
	return stream->watermark_columns != NIL && (option_differs(old, new, OPTION_WATERMARK_DELAY) ||
												option_differs(old, new, OPTION_IDLE_TIMEOUT) ||
												option_differs(old, new, OPTION_RETAIN));
}

/* What was counted under the old options would keep up the warning that asked for the new ones. */
static void
forget_symptoms(Stream *stream, const Options *old)
{
	const Options *new = &stream->options;

	if (option_differs(old, new, OPTION_PURGE_AFTER))
		stream->progress.rows_deleted = 0;
	if (option_differs(old, new, OPTION_WATERMARK_DELAY) ||
		option_differs(old, new, OPTION_ALLOWED_LATENESS) ||
		option_differs(old, new, OPTION_MAX_FUTURE))
		stream->progress.recent = (RecentRows){0};
}

static void
apply_options(Stream *stream, const Options *old, const Definition *definition)
{
	logs_follow_options(stream, definition);
	forget_symptoms(stream, old);
	stream->progress.resweep |= needs_resweep(stream, old);
	if (option_differs(old, &stream->options, OPTION_ON_LATE))
		catalog_distrust_times_read(&stream->progress);
	catalog_write_definition(stream);
	catalog_write_progress(stream);
	retain_create_index(stream, definition);
}

static void
alter_stream(void *argument)
{
	FunctionCallInfo fcinfo = argument;
	Query *query = NULL;
	Definition *definition;
	Stream *stream;
	Options old;
	Oid result;

	result = stream_argument(fcinfo);
	stream = stream_lock_as_owner(result);
	pass_refuse_reentry(stream);
	stream_require_whole(stream);

	definition = definition_load(stream);

	old = stream->options;
	read_changes(fcinfo, stream);
	create_default_idle_timeout(stream, definition);
	check_changes(stream, &old, definition);
	if (!PG_ARGISNULL(QUERY_ARGUMENT))
		query = parse_stream_query(text_to_cstring(PG_GETARG_TEXT_PP(QUERY_ARGUMENT)),
								   &stream->options);

	apply_options(stream, &old, definition);
	if (query != NULL && !create_is_same_query(stream, query))
		alter_query(stream, query);
	stream_touch(result, true);
}

Datum
windowing_alter_stream(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("alter_stream()");

	/* Only a new query locks writers out. */
	lock_wait_retry(PG_ARGISNULL(QUERY_ARGUMENT) ? GIVE_WAY_IN_DEADLOCK : GIVE_WAY_IF_BLOCKED,
					alter_stream, fcinfo);
	PG_RETURN_VOID();
}
