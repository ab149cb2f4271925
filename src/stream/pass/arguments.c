/*
 * arguments.c
 *		Reads which part of a stream a call is about.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/json.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"

#include "stream/catalog/stream.h"
#include "stream/definition/time_units.h"
#include "stream/pass/arguments.h"
#include "support/subplan.h"

static TimeUnits
require_event_time(const Stream *stream, const char *call)
{
	Identity caller = stream_enter(stream);
	Definition *definition = definition_load(stream);

	sql_return_to(caller);
	if (definition->timing != TIMING_EVENT)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot %s stream %s", call, stream_name(stream)),
				definition->timing == TIMING_PROCESSING
					? errdetail("Its source does not record the processing time of a row.")
					: errdetail("Its source does not record the order in which rows arrived."),
				errhint("Only a stream whose time is in its rows can be computed again."));
	return time_units_read(stream, definition);
}

/* Reads the arguments (stream, since). Literals are read under the caller's settings. */
int64
since_argument(const Stream *stream, FunctionCallInfo fcinfo, const char *call)
{
	TimeUnits units = require_event_time(stream, call);
	int64 since = TIME_MIN;

	(void) time_units_argument(&units, fcinfo, 1, &since);
	if (since == TIME_MAX)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("since must not be infinity"),
				errhint("Give the time from which the stream is to read its source."));
	return since;
}

/* The same for (stream, since, until). */
Span
span_arguments(const Stream *stream, FunctionCallInfo fcinfo, const char *call)
{
	TimeUnits units = require_event_time(stream, call);
	Span span = ALL_TIME;

	(void) time_units_argument(&units, fcinfo, 1, &span.since);
	(void) time_units_argument(&units, fcinfo, 2, &span.until);
	if (span.since >= span.until)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("since must be before until"),
				errhint("The span includes since, but not until. Leave a bound out to have none."));
	return span;
}

static Form_pg_attribute
key_column(const Definition *definition, int key)
{
	return TupleDescAttr(definition->columns, list_nth_int(definition->key_columns, key));
}

static const char *
hint_at_keys(const Definition *definition)
{
	StringInfoData example;

	if (definition->key_columns == NIL)
		return "The stream has no keys: it groups by its window alone.";
	initStringInfo(&example);
	for (int i = 0; i < list_length(definition->key_columns); i++)
	{
		appendStringInfoString(&example, i > 0 ? ", " : "");
		escape_json(&example, NameStr(key_column(definition, i)->attname));
		appendStringInfoString(&example, ": ...");
	}
	return psprintf("Give any of the stream's keys, as in '{%s}'.", example.data);
}

/* The key that has this name, as it is written or else as SQL reads it. */
static int
find_key(const Stream *stream, const Definition *definition, const char *name)
{
	List *parts = option_name_parts(name);
	int found = -1;

	for (int i = 0; i < list_length(definition->key_columns); i++)
	{
		Name key = &key_column(definition, i)->attname;

		if (strcmp(NameStr(*key), name) == 0)
			return i;
		if (list_length(parts) == 1 && namestrcmp(key, linitial(parts)) == 0)
			found = i;
	}
	if (found < 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("\"%s\" is not a key of stream %s", name, stream_name(stream)),
				errhint("%s", hint_at_keys(definition)));
	return found;
}

static void
name_key_in_error(void *name)
{
	errcontext("value of key \"%s\"", (const char *) name);
}

/*
 * Converts as jsonb_to_record does, so 7 and "7" both do for a number or a text. The column's length
 * or scale is left out: a value that is rounded to it would name another key.
 */
static Datum
read_key_value(Form_pg_attribute column, JsonbValue *value, bool *isnull)
{
	ErrorContextCallback context = {error_context_stack, name_key_in_error,
									NameStr(column->attname)};
	Jsonb *json = JsonbValueToJsonb(value);
	char *object = psprintf("{\"v\": %s}", JsonbToCString(NULL, &json->root, (int) VARSIZE(json)));
	QueryDesc *run;
	TupleTableSlot *row;
	Datum read = (Datum) 0;

	error_context_stack = &context;
	run = subplan_start(subplan_plan(
		subplan_parse(psprintf("SELECT v FROM pg_catalog.jsonb_to_record(%s) AS given (v %s)",
							   quote_literal_cstr(object),
							   sql_type_name(getBaseType(column->atttypid), -1, InvalidOid))),
		NULL, NIL));
	row = subplan_next(run);
	*isnull = row->tts_isnull[0];
	if (!*isnull)
		read = datumCopy(row->tts_values[0], column->attbyval, column->attlen);
	subplan_end(run);
	error_context_stack = context.previous;
	return read;
}

/*
 * Reads a JSON object that names some of a stream's keys, under the caller's settings. Returns NULL if
 * it is NULL or names none.
 */
KeyArgument *
key_argument(const Stream *stream, NullableDatum object)
{
	Jsonb *json = object.isnull ? NULL : DatumGetJsonbP(object.value);
	const Definition *definition;
	KeyArgument *argument;
	JsonbIterator *iterator;
	JsonbIteratorToken token;
	JsonbValue item;

	if (json == NULL || (JB_ROOT_IS_OBJECT(json) && JB_ROOT_COUNT(json) == 0))
		return NULL;
	definition = definition_load(stream);
	if (!JB_ROOT_IS_OBJECT(json))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("key must be a JSON object"), errhint("%s", hint_at_keys(definition)));

	argument = palloc0(sizeof(KeyArgument));
	argument->key = (Key){palloc0(INDEX_MAX_KEYS * sizeof(Datum)), palloc(INDEX_MAX_KEYS)};
	memset(argument->key.isnull, true, INDEX_MAX_KEYS);
	iterator = JsonbIteratorInit(&json->root);
	while ((token = JsonbIteratorNext(&iterator, &item, true)) != WJB_DONE)
	{
		int key;

		if (token != WJB_KEY)
			continue;
		key = find_key(stream, definition, pnstrdup(item.val.string.val, item.val.string.len));
		if (argument->is_named[key])
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("key names \"%s\" twice", NameStr(key_column(definition, key)->attname)),
					errhint("Give one value for each key."));
		argument->is_named[key] = true;
		(void) JsonbIteratorNext(&iterator, &item, true);
		argument->key.values[key] =
			read_key_value(key_column(definition, key), &item, &argument->key.isnull[key]);
	}
	return argument;
}
