/*
 * alter.c
 *		alter_recording(): new conditions and durations, and more parents and tags.
 *
 * The history stays because the new query still gives it. Whatever changes becomes
 *
 *		CASE WHEN time > that of the key's last row so far THEN new ELSE old END
 *
 * so a late row, a correction and repair all judge a row by the rules of its own time. The keys' times are in
 * the stream's state (last_read.c), and are looked up only for a row that is no newer than all of them.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "alert/alert.h"
#include "record/conditions.h"
#include "record/spans_read.h"
#include "record/spans_table.h"
#include "rollup/sqltext.h"
#include "rollup/view.h"
#include "stream/catalog/stream.h"
#include "stream/ddl/alter.h"
#include "stream/ddl/create.h"
#include "stream/state/watermark.h"
#include "support/lock_wait.h"

enum
{
	ALTER_NAME,
	ALTER_CONDITIONS, /* see ConditionArgument */
	ALTER_PARENTS = ALTER_CONDITIONS + CONDITION_COUNT,
	ALTER_TAGS,
	ALTER_ALERTS,
	ALTER_DISABLE
};

typedef struct Alteration
{
	Stream *stream;
	const Level *old;
	Level new;
	SpansQuery query;
	List *source; /* the columns of its FROM item */
	Turnover turnover;
	char *is_after;	 /* SQL for the rows that the changes apply to, or NULL for all */
	bool is_changed; /* the query, or a column's role */
} Alteration;

PG_FUNCTION_INFO_V1(windowing_alter_recording);

static void
read_disable(Level *level, FunctionCallInfo fcinfo)
{
	ListCell *lc;

	foreach(lc, sql_array_strings(SQL_OPTIONAL_ARRAY(ALTER_DISABLE), "disable"))
	{
		ConditionArgument argument = conditions_find(lfirst(lc));

		if (!PG_ARGISNULL(ALTER_CONDITIONS + argument))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s is both given and disabled", condition_names[argument]),
					errhint("Leave one of the two out."));
		conditions_set(level, argument, (NullableDatum){.isnull = true});
		if (argument == CONDITION_SILENT_AFTER)
			level->when_silent = NULL;
	}
}

/* Without a watermark for each key, there is only one key, or all keep pace with an upstream stream. */
static char *
is_after_sql(const Alteration *alteration)
{
	const SpanTable *spans = alteration->old->spans;
	const char *time = alteration->query.time->sql;
	char *until = sql_literal(get_range_subtype(spans->during->type),
							  Int64GetDatum(alteration->turnover.until));
	char *is_newest = psprintf("%s OPERATOR(pg_catalog.>) %s", time, until);
	List *arguments =
		list_make3(quote_literal_cstr(spans->name),
				   sql_literal(INT8OID, Int64GetDatum(alteration->turnover.made_at)), until);
	ListCell *lc;

	if (!watermarks_are_by_key(alteration->stream))
		return is_newest;
	foreach(lc, spans_query_key(&alteration->query))
		arguments = lappend(arguments, ((Observed *) lfirst(lc))->sql);
	return psprintf("%s OR %s OPERATOR(pg_catalog.>) windowing.last_read(%s)", is_newest, time,
					sql_join(arguments));
}

static char *
from_now_on(const Alteration *alteration, char *new, const char *old)
{
	return alteration->is_after == NULL
			   ? new
			   : psprintf("CASE WHEN %s THEN %s ELSE %s END", alteration->is_after, new, old);
}

/* A condition's text may no longer parse, after a rename, so it is read only if it is needed. */
static void
alter_signals(Alteration *alteration)
{
	SpansQuery *query = &alteration->query;
	const Level *new = &alteration->new;
	Interval tick = {.time = waits_unit(new->spans, alteration->stream)};
	bool differs[SIGNAL_COUNT];
	Conditions conditions = {0};

	conditions_compare(alteration->old, new, differs);
	if (differs[SIGNAL_READING])
	{
		conditions.active = conditions_parse(new->rule_text, CONDITION_ACTIVE_WHEN, query->from);
		conditions.inactive =
			conditions_parse(new->inactive_when, CONDITION_INACTIVE_WHEN, query->from);
	}
	if (differs[SIGNAL_IS_RETIRED] || differs[SIGNAL_SILENT_AFTER])
		conditions.retired =
			conditions_parse(new->retired_when, CONDITION_RETIRED_WHEN, query->from);
	if (alteration->old->silent_after == NULL)
		conditions_check_silence(new, create_would_cascade(spans_query_text(query)));

	if (!query->is_watched && conditions_need_watching(new))
		spans_query_watch(query, columns_of_relation(new->spans->table));
	for (Signal signal = 0; signal < SIGNAL_COUNT; signal++)
	{
		if (!differs[signal])
			continue;
		query->signals[signal]->sql =
			from_now_on(alteration, spans_query_signal(query, signal, &conditions, new, &tick),
						query->signals[signal]->sql);
		alteration->is_changed = true;
	}
}

/* The column that the spans have for one of the source, or else a new one, which is NULL so far. */
static Observed *
find_or_add(Alteration *alteration, Observed *wanted, const char *argument)
{
	const SpansQuery *query = &alteration->query;
	const char *name = wanted->column.name;
	Column *found = column_find(list_concat(spans_query_grouped(query), query->roles.tags), name);

	if (found != NULL)
		return (Observed *) found;
	if (strcmp(wanted->sql, query->time->sql) == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("time column \"%s\" cannot be added to %s", name, argument),
				errhint("A window's start is in the view as window_start."));
	if (get_attnum(alteration->old->spans->table, name) != InvalidAttrNumber ||
		strcmp(name, query->time->column.name) == 0)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("%s already has a column named \"%s\"", alteration->old->spans->name, name),
				errhint("Rename the source's column, or that one."));
	wanted->sql = from_now_on(alteration, wanted->sql, "NULL");
	return wanted;
}

/* Those that have the role already are passed over, so the whole list may be given again. */
static List *
with_more(Alteration *alteration, List *role, ArrayType *names, const char *argument)
{
	ListCell *lc;

	foreach(lc, sql_array_strings(names, argument))
	{
		Column *column;

		if (column_named(role, lfirst(lc)) != NULL)
			continue;
		column = column_pick(alteration->source, lfirst(lc), argument, "the source's columns");
		role = lappend(role, find_or_add(alteration, (Observed *) column, argument));
		alteration->is_changed = true;
	}
	return role;
}

static void
add_columns(Alteration *alteration, FunctionCallInfo fcinfo)
{
	SpanTable *roles = &alteration->query.roles;
	List *aggregated = list_difference_ptr(roles->tags, spans_query_grouped(&alteration->query));
	ListCell *lc;

	roles->parents =
		with_more(alteration, roles->parents, SQL_OPTIONAL_ARRAY(ALTER_PARENTS), "parents");
	foreach(lc, roles->parents)
	{
		const Column *parent = lfirst(lc);

		column_check_sortable(parent->name, parent->type, "parents");
		if (list_member_ptr(aggregated, parent))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("tag \"%s\" cannot become a parent", parent->name),
				errdetail("The spans have its value only for the start of each."),
				errhint(
					"Add a copy of the column under another name, such as a generated column."));
	}
	roles->tags = with_more(alteration, roles->tags, SQL_OPTIONAL_ARRAY(ALTER_TAGS), "tags");
	spans_query_check_roles(&alteration->query);
}

static void
replace_query(Alteration *alteration)
{
	const SpanTable *before = alteration->old->spans;
	Query *query =
		parse_stream_query(spans_query_text(&alteration->query), &alteration->stream->options);
	bool has_new_columns = alter_query_of_recording(&alteration->stream, query);

	spans_table_complete(&alteration->new, before->table, &alteration->query, before);
	if (alteration->query.is_watched && before->settles_at == NULL)
		spans_table_watch(alteration->stream, &alteration->query, alteration->new.spans);
	view_extend(&alteration->new,
				list_copy_tail(alteration->new.spans->tags, list_length(before->tags)));
	rollups_renew(alteration->new.view);
	alter_query_resume(alteration->stream, alteration->turnover, has_new_columns);
}

static Level *
read_recording(Oid view)
{
	Level *level = level_read(view);

	if (level->child != NULL)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is a roll-up, not a recording", get_rel_name(view)),
				errhint("Use windowing.alter_rollup()."));
	return level;
}

/* Locks the stream, and has it read what waits, so that those rows are judged as they would have been. */
static Stream *
catch_up(Oid view)
{
	Stream *stream = stream_lock_as_owner(read_recording(view)->spans->table);

	if (stream->parts[PART_RECORDING] != view)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not the view of recording %s", get_rel_name(view),
					   stream_name(stream)));
	stream_require_whole(stream);
	(void) pass_run(stream, (PassRequest){TIME_MIN});
	return catalog_read(stream->parts[PART_RESULT], NULL);
}

static void
alter_recording(void *argument)
{
	FunctionCallInfo fcinfo = argument;
	Oid view = PG_GETARG_OID(ALTER_NAME);
	Alteration alteration = {.stream = catch_up(view)};
	SpansQuery *query = &alteration.query;

	alteration.old = read_recording(view);
	alteration.new = *alteration.old;
	read_disable(&alteration.new, fcinfo);
	conditions_read(&alteration.new, fcinfo, ALTER_CONDITIONS, ALTER_CONDITIONS + 1);
	conditions_check(&alteration.new);

	alteration.source = spans_read(query, alteration.stream, alteration.old->spans);
	alteration.turnover =
		(Turnover){GetCurrentTimestamp(), alteration.stream->progress.clock.greatest};
	if (alteration.turnover.until != TIME_MIN)
		alteration.is_after = is_after_sql(&alteration);
	add_columns(&alteration, fcinfo);
	alter_signals(&alteration);
	if (alteration.is_changed)
		replace_query(&alteration);
	if (!PG_ARGISNULL(ALTER_ALERTS))
		alert_keep(view, PG_GETARG_BOOL(ALTER_ALERTS));
	stream_touch(alteration.old->spans->table, true);
}

Datum
windowing_alter_recording(PG_FUNCTION_ARGS)
{
	PreventCommandIfReadOnly("alter_recording()");
	sql_require_argument(fcinfo, ALTER_NAME, "name");
	lock_wait_retry(GIVE_WAY_IF_BLOCKED, alter_recording, fcinfo);
	PG_RETURN_VOID();
}
