/*
 * conditions.c
 *		Reads and checks the arguments that say when a recording's key is active.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/timestamp.h"

#include "record/conditions.h"
#include "rollup/formula.h"
#include "stream/definition/signals.h"
#include "window/timetype.h"

const char *const condition_names[CONDITION_COUNT] = {
	[CONDITION_ACTIVE_WHEN] = "active_when",   [CONDITION_SILENT_AFTER] = "silent_after",
	[CONDITION_WHEN_SILENT] = "when_silent",   [CONDITION_INACTIVE_WHEN] = "inactive_when",
	[CONDITION_RETIRED_WHEN] = "retired_when", [CONDITION_OPEN_AFTER] = "open_after",
	[CONDITION_CLOSE_AFTER] = "close_after"};

static bool is_preloaded;

void
conditions_init(void)
{
	is_preloaded = process_shared_preload_libraries_in_progress;
}

static const char *
text_of(NullableDatum value)
{
	return value.isnull ? NULL : TextDatumGetCString(value.value);
}

/* NULL for none, and for one of zero where that is allowed. */
static Interval *
duration_of(NullableDatum value, ConditionArgument argument)
{
	if (value.isnull || time_span_argument(TIME_TIMESTAMP, value, condition_names[argument],
										   argument != CONDITION_SILENT_AFTER) == 0)
		return NULL;
	return DatumGetIntervalP(value.value);
}

static const char *
when_silent_of(NullableDatum value)
{
	static const char *const words[] = {"active", "inactive", "absent"};
	const char *given = text_of(value);

	if (given == NULL)
		return NULL;
	for (size_t i = 0; i < lengthof(words); i++)
	{
		if (pg_strcasecmp(given, words[i]) == 0)
			return words[i];
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("when_silent cannot be \"%s\"", given),
			errhint("Use 'active', 'inactive' or 'absent'."));
}

void
conditions_set(Level *level, ConditionArgument argument, NullableDatum value)
{
	switch (argument)
	{
		case CONDITION_ACTIVE_WHEN:
			level->rule_text = text_of(value);
			break;
		case CONDITION_SILENT_AFTER:
			level->silent_after = duration_of(value, argument);
			break;
		case CONDITION_WHEN_SILENT:
			level->when_silent = when_silent_of(value);
			break;
		case CONDITION_INACTIVE_WHEN:
			level->inactive_when = text_of(value);
			break;
		case CONDITION_RETIRED_WHEN:
			level->retired_when = text_of(value);
			break;
		case CONDITION_OPEN_AFTER:
			level->open_after = duration_of(value, argument);
			break;
		case CONDITION_CLOSE_AFTER:
			level->close_after = duration_of(value, argument);
			break;
		case CONDITION_COUNT:
			break;
	}
}

/* Sets those that a call gives. The last two say where they are among its arguments. */
void
conditions_read(Level *level, FunctionCallInfo fcinfo, int active_when, int others)
{
	for (ConditionArgument argument = 0; argument < CONDITION_COUNT; argument++)
	{
		int place = argument == CONDITION_ACTIVE_WHEN ? active_when : others + (int) argument - 1;

		if (!PG_ARGISNULL(place))
			conditions_set(level, argument, fcinfo->args[place]);
	}
}

/* For alter_recording's "disable". */
ConditionArgument
conditions_find(const char *name)
{
	for (ConditionArgument argument = 0; argument < CONDITION_COUNT; argument++)
	{
		if (pg_strcasecmp(name, condition_names[argument]) == 0)
			return argument;
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("disable names \"%s\", which is not a condition or a duration", name),
			errhint("Name any of active_when, inactive_when, retired_when, silent_after, "
					"open_after and close_after."));
}

static bool
texts_differ(const char *a, const char *b)
{
	return a == NULL || b == NULL ? a != b : strcmp(a, b) != 0;
}

static bool
durations_differ(Interval *a, Interval *b)
{
	return a == NULL || b == NULL ? a != b
								  : DatumGetBool(DirectFunctionCall2(
										interval_ne, IntervalPGetDatum(a), IntervalPGetDatum(b)));
}

/* Says for each Signal whether two recordings would make different things of a row. */
void
conditions_compare(const Level *a, const Level *b, bool *differs)
{
	differs[SIGNAL_IS_RETIRED] = texts_differ(a->retired_when, b->retired_when);
	differs[SIGNAL_SILENT_AFTER] = durations_differ(a->silent_after, b->silent_after) ||
								   (b->silent_after != NULL && differs[SIGNAL_IS_RETIRED]);
	differs[SIGNAL_WHEN_SILENT] = texts_differ(a->when_silent, b->when_silent);
	differs[SIGNAL_OPEN_AFTER] = durations_differ(a->open_after, b->open_after);
	differs[SIGNAL_CLOSE_AFTER] = durations_differ(a->close_after, b->close_after);
	differs[SIGNAL_READING] = texts_differ(a->rule_text, b->rule_text) ||
							  texts_differ(a->inactive_when, b->inactive_when);
}

/* See signals.h. */
bool
conditions_need_watching(const Level *level)
{
	return level->inactive_when != NULL || level->retired_when != NULL ||
		   level->silent_after != NULL || level->open_after != NULL || level->close_after != NULL;
}

static void
refuse(const char *message, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s", message),
			errhint("%s", hint));
}

/* Refuses what does not go together, and gives when_silent its default. */
void
conditions_check(Level *level)
{
	bool has_condition = level->rule_text != NULL;

	if (!has_condition && level->silent_after == NULL)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a recording needs active_when or silent_after"),
				errhint("Give a condition on a row, or how long a key may go without one."));
	if (!has_condition && level->inactive_when != NULL)
		refuse("inactive_when needs active_when", "Give both conditions, or neither.");
	if (level->silent_after == NULL && level->when_silent != NULL)
		refuse("when_silent needs silent_after", "Say how long a key may go without a row.");
	if (level->silent_after == NULL)
		return;

	if (has_condition && level->when_silent == NULL)
		refuse("when_silent must be given with active_when and silent_after",
			   "Say whether a silent key is 'active', 'inactive' or 'absent'.");
	if (level->when_silent == NULL)
		level->when_silent = "active";
	if (!has_condition && strcmp(level->when_silent, "active") != 0)
		refuse("nothing would make a key of this recording active",
			   "Give active_when, or use when_silent => 'active'.");
}

static bool
is_clock_function(Oid function, void *context)
{
	return function == F_NOW || function == F_TRANSACTION_TIMESTAMP ||
		   function == F_STATEMENT_TIMESTAMP || function == F_AGE_TIMESTAMPTZ ||
		   function == F_AGE_TIMESTAMP;
}

static bool
reads_clock(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, SQLValueFunction))
		return ((SQLValueFunction *) node)->op <= SVFOP_LOCALTIMESTAMP_N;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, reads_clock, context, 0);
	return check_functions_in_node(node, is_clock_function, context) ||
		   expression_tree_walker(node, reads_clock, context);
}

/* The server's own rendering of a condition on the columns of a FROM item. NULL stays NULL. */
char *
conditions_parse(const char *text, ConditionArgument argument, const char *from)
{
	Node *tree;
	char *sql;

	if (text == NULL)
		return NULL;
	sql = formula_condition(text, condition_names[argument], from, &tree);
	if (reads_clock(tree, NULL))
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("%s reads the clock, but is evaluated only when a row comes",
					   condition_names[argument]),
				errdetail("Time that passes without a row changes nothing."),
				errhint("To notice a key that stops sending rows, use silent_after."));
	return sql;
}

/* For a new silent_after. */
void
conditions_check_silence(const Level *level, bool is_cascade)
{
	if (level->silent_after == NULL)
		return;
	if (is_cascade)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a recording of a stream's result cannot have silent_after"),
			errhint(
				"Record the stream's source. Or give the stream a tumble_fill window, and record its empty windows."));
	if (!is_preloaded)
		ereport(WARNING, errcode(ERRCODE_WARNING),
				errmsg("nothing will notice silence after a restart of the server"),
				errdetail("The worker then starts only when a row is written."),
				errhint("Add windowing to shared_preload_libraries."));
}
