/*
 * record.c
 *		record(): a state_window stream that keeps the spans, and the view on them.
 *
 * A span is a period in which a key's condition, segments and parents all stood still. A key's
 * spans follow one another without a gap, from its first row on.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "rollup/formula.h"
#include "rollup/sqltext.h"
#include "rollup/view.h"
#include "stream/ddl/create.h"
#include "stream/ddl/recording.h"
#include "support/lock_wait.h"
#include "window/timetype.h"

enum
{
	ARG_NAME,
	ARG_SOURCE,
	ARG_TIME_COLUMN,
	ARG_KEY,
	ARG_ACTIVE_WHEN,
	ARG_SEGMENTS,
	ARG_PARENTS,
	ARG_PARTITION_BY,
	ARG_TAGS,
	ARG_IF_NOT_EXISTS, /* This and all that follow go to create_stream() as they are. */
	ARG_FIRST_OPTION = ARG_IF_NOT_EXISTS
};

/* The source, with the part that each of its columns plays. */
typedef struct Source
{
	char *from;
	List *columns;
	Column *time;
	SpanTable roles;
	char *condition;
	char *active; /* the name of the condition's column in the spans */
} Source;

PG_FUNCTION_INFO_V1(windowing_record);

static void
read_source(Source *source, text *argument)
{
	char *given = text_to_cstring(argument);
	List *parts;

	if (SplitIdentifierString(pstrdup(given), '.', &parts) && parts != NIL)
	{
		Oid table = RangeVarGetRelid(makeRangeVarFromNameList(textToQualifiedNameList(argument)),
									 AccessShareLock, false);

		source->from = sql_relation_name(table);
		source->columns = columns_of_relation(table);
	}
	else
	{
		Query *query = formula_parse_select(given, "source");
		char *select = given + Max(query->stmt_location, 0);

		/* It parsed as a whole statement, so it cannot reach past a parenthesis on a new line. */
		source->from = psprintf("(%s\n) source",
								query->stmt_len > 0 ? pnstrdup(select, query->stmt_len) : select);
		source->columns = columns_of(ExecCleanTypeFromTL(query->targetList));
	}
}

static List *
pick(Source *source, FunctionCallInfo fcinfo, int position, const char *argument)
{
	List *columns = columns_pick(source->columns, SQL_OPTIONAL_ARRAY(position), argument,
								 "the source's columns");
	ListCell *lc;

	foreach(lc, position == ARG_TAGS ? NIL : columns)
	{
		const Column *column = lfirst(lc);

		column_check_sortable(column->name, column->type, argument);
	}
	return columns;
}

static List *
stream_key(const SpanTable *roles)
{
	return list_concat_copy(roles->key, roles->partition);
}

/* The columns that a span keeps as they are. A parent may also be a key, a segment or a tag. */
static List *
grouped_columns(const SpanTable *roles)
{
	return list_concat_unique_ptr(list_concat(stream_key(roles), roles->segments), roles->parents);
}

static List *
shown_names(const SpanTable *roles)
{
	return columns_names(list_concat(list_concat(stream_key(roles), roles->segments), roles->tags));
}

static void
assign_roles(Source *source, FunctionCallInfo fcinfo)
{
	SpanTable *roles = &source->roles;

	source->time = column_pick(source->columns, text_to_cstring(PG_GETARG_TEXT_PP(ARG_TIME_COLUMN)),
							   "time_column", "the source's columns");
	(void) time_type_of(source->time->type);
	roles->key = pick(source, fcinfo, ARG_KEY, "key");
	roles->partition = pick(source, fcinfo, ARG_PARTITION_BY, "partition_by");
	roles->segments = pick(source, fcinfo, ARG_SEGMENTS, "segments");
	roles->parents = pick(source, fcinfo, ARG_PARENTS, "parents");
	roles->tags = pick(source, fcinfo, ARG_TAGS, "tags");

	columns_check_names(shown_names(roles));
	columns_check_names(columns_names(list_concat_copy(roles->parents, roles->partition)));
	if (list_member_ptr(grouped_columns(roles), source->time))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("time column \"%s\" cannot be a key, a partition, a segment or a parent",
					   source->time->name),
				errhint("A window's start is in the view as window_start."));

	source->condition = formula_condition(text_to_cstring(PG_GETARG_TEXT_PP(ARG_ACTIVE_WHEN)),
										  "active_when", source->from);
	source->active = "is_active";
	while (column_find(lappend(list_concat(grouped_columns(roles), roles->tags), source->time),
					   source->active) != NULL)
		source->active = psprintf("%s_", source->active);
}

/*
 * A span also has the rows of its first instant that a later arrival overruled. With time reversed,
 * last_by() takes the tag from the row that counts.
 */
static char *
tag_column(const Source *source, const Column *tag, const char *schema)
{
	const char *reversed = time_is_integer(time_type_of(source->time->type))
							   ? "OPERATOR(pg_catalog.~) %s"
							   : "OPERATOR(pg_catalog.-) extract(epoch FROM %s)";

	return psprintf("%1$s.last_by(%2$s, %3$s) FILTER (WHERE %4$s) AS %2$s", schema, tag->quoted,
					psprintf(reversed, source->time->quoted), source->active);
}

static char *
parents_check(const SpanTable *roles)
{
	List *checks = NIL;
	ListCell *lc;

	foreach(lc, roles->parents)
	{
		const Column *parent = lfirst(lc);

		if (get_typlen(parent->type) == -1)
			checks = lappend(checks, psprintf("windowing.indexable(%s)", parent->quoted));
	}
	return checks == NIL ? "" : psprintf("\nWHERE %s", sql_and(checks));
}

/* The window is grouped by position, since the time column might be called "during". */
static char *
stream_query(const Source *source, const char *schema)
{
	const SpanTable *roles = &source->roles;
	List *grouped = grouped_columns(roles);
	List *tags = list_difference_ptr(roles->tags, grouped);
	List *read = list_append_unique_ptr(list_concat_copy(grouped, tags), source->time);
	List *states =
		lappend(sql_columns(NULL, list_difference_ptr(grouped, stream_key(roles))), source->active);
	List *groups = lappend(sql_columns(NULL, grouped), source->active);
	List *columns = lappend(list_copy(groups), psprintf("%s.state_window(%s, %s) AS during", schema,
														source->time->quoted, sql_join(states)));
	ListCell *lc;

	groups = lappend(groups, psprintf("%d", list_length(columns)));
	foreach(lc, tags)
		columns = lappend(columns, tag_column(source, lfirst(lc), schema));

	return psprintf(
		"SELECT %s\nFROM (SELECT %s, (%s) IS TRUE AS %s FROM %s) observed%s\nGROUP BY %s",
		sql_join(columns), sql_join(sql_columns(NULL, read)), source->condition, source->active,
		source->from, parents_check(roles), sql_join(groups));
}

/* Under the caller's settings, which the source needs and the stream keeps. */
static Oid
create_spans(FunctionCallInfo fcinfo, const ViewName *name, const Source *source)
{
	List *key = stream_key(&source->roles);
	List *arguments = list_make4("$1", "$2", "watermark_by => $3", "emit => 'on_update'");
	Oid types[FUNC_MAX_ARGS] = {TEXTOID, TEXTOID, TEXTARRAYOID};
	char nulls[FUNC_MAX_ARGS] = {' ', ' ', key == NIL ? 'n' : ' '};
	Datum values[FUNC_MAX_ARGS] = {CStringGetTextDatum(name->qualified), 0,
								   sql_text_array(columns_names(key))};
	int count = 3;
	char **names;
	Oid *declared;
	char *modes;
	HeapTuple self = SearchSysCache1(PROCOID, ObjectIdGetDatum(fcinfo->flinfo->fn_oid));

	get_func_arg_info(self, &declared, &names, &modes);
	ReleaseSysCache(self);
	for (int i = ARG_FIRST_OPTION; i < PG_NARGS(); i++)
	{
		types[count] = declared[i] == ANYOID ? get_fn_expr_argtype(fcinfo->flinfo, i) : declared[i];
		values[count] = PG_GETARG_DATUM(i);
		if (types[count] == UNKNOWNOID)
		{
			types[count] = TEXTOID;
			values[count] = PG_ARGISNULL(i) ? 0 : CStringGetTextDatum(PG_GETARG_CSTRING(i));
		}
		nulls[count] = PG_ARGISNULL(i) ? 'n' : ' ';
		arguments = lappend(arguments, psprintf("%s => $%d", names[i], ++count));
	}

	SPI_connect();
	SPI_execute("SELECT extnamespace::pg_catalog.regnamespace FROM pg_catalog.pg_extension "
				"WHERE extname OPERATOR(pg_catalog.=) 'windowing'",
				true, 0);
	values[1] = CStringGetTextDatum(
		stream_query(source, SPI_getvalue(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1)));

	/* A recording of a stream's result goes by that stream's watermark. */
	if (create_would_cascade(TextDatumGetCString(values[1])))
		nulls[2] = 'n';
	SPI_execute_with_args(psprintf("SELECT windowing.create_stream(%s)", sql_join(arguments)),
						  count, types, values, nulls, false, 0);
	SPI_finish();
	return get_relname_relid(name->name, name->namespace);
}

static List *
same_names(List *columns, List *model)
{
	List *result = NIL;
	ListCell *lc;

	foreach(lc, model)
		result = lappend(result, column_find(columns, ((Column *) lfirst(lc))->name));
	return result;
}

static SpanTable *
describe_spans(Oid table, const Source *source)
{
	List *columns = columns_of_relation(table);
	SpanTable *spans = palloc(sizeof(SpanTable));

	spans->table = table;
	spans->name = sql_relation_name(table);
	spans->key = same_names(columns, source->roles.key);
	spans->partition = same_names(columns, source->roles.partition);
	spans->segments = same_names(columns, source->roles.segments);
	spans->parents = same_names(columns, source->roles.parents);
	spans->tags = same_names(columns, source->roles.tags);
	spans->active = column_find(columns, source->active);
	spans->during = column_find(columns, "during");
	return spans;
}

/*
 * One index finds a range's spans, and one for each parent finds that parent's. Parents are usually
 * listed from the bottom up, so with the one before it, the index alone tells a region's zones.
 * A parent's spans lie all over the table, and most rules want only the active ones, so the index
 * tells those too.
 */
static void
index_spans(const SpanTable *spans)
{
	List *parents = sql_columns(NULL, spans->parents);

	sql_execute(psprintf("CREATE INDEX ON %s USING gist (%s)", spans->name, spans->during->quoted));
	for (int i = 0; i < list_length(parents); i++)
	{
		List *columns = list_make1(list_nth(parents, i));

		if (i > 0)
			columns = lappend(columns, list_nth(parents, i - 1));
		sql_execute(psprintf("CREATE INDEX ON %s (%s, %s)", spans->name, sql_join(columns),
							 spans->active->quoted));
	}
}

static char *
roles_text(const SpanTable *roles)
{
	return psprintf(
		"%s; %s; %s; %s; %s", sql_join(sql_columns(NULL, roles->key)),
		sql_join(sql_columns(NULL, roles->partition)), sql_join(sql_columns(NULL, roles->segments)),
		sql_join(sql_columns(NULL, roles->parents)), sql_join(sql_columns(NULL, roles->tags)));
}

/* The stream compares the rest: its query has the source, the time and the condition. */
static bool
is_same_recording(Oid view, const ViewName *spans, const Source *source)
{
	Level *level = level_try_read(view);

	return level != NULL && level->child == NULL &&
		   level->spans->table == get_relname_relid(spans->name, spans->namespace) &&
		   strcmp(roles_text(level->spans), roles_text(&source->roles)) == 0;
}

typedef struct RecordCall
{
	FunctionCallInfo fcinfo;
	Oid view;
} RecordCall;

static void
create_recording(void *argument)
{
	RecordCall *call = argument;
	FunctionCallInfo fcinfo = call->fcinfo;
	static const char *const required[] = {"name", "source", "time_column", "key", "active_when"};
	bool if_not_exists = !PG_ARGISNULL(ARG_IF_NOT_EXISTS) && PG_GETARG_BOOL(ARG_IF_NOT_EXISTS);
	Source source = {0};
	Level level = {0};
	ViewName name;
	ViewName spans_name;
	Oid view;

	for (int i = 0; i < (int) lengthof(required); i++)
		sql_require_argument(fcinfo, i, required[i]);
	name = view_name(PG_GETARG_TEXT_PP(ARG_NAME));
	spans_name = view_name_in(name.namespace, recording_spans_name(name.name));
	read_source(&source, PG_GETARG_TEXT_PP(ARG_SOURCE));
	assign_roles(&source, fcinfo);

	view = get_relname_relid(name.name, name.namespace);
	if (OidIsValid(view) && if_not_exists && is_same_recording(view, &spans_name, &source))
	{
		create_spans(fcinfo, &spans_name, &source);
		call->view = view;
		return;
	}
	if (OidIsValid(view) || OidIsValid(get_relname_relid(spans_name.name, spans_name.namespace)))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("relation \"%s\" already exists",
					   OidIsValid(view) ? name.name : spans_name.name),
				if_not_exists ? errdetail("It is not a recording with this definition.") : 0,
				errhint("Drop it first, or choose another name."));

	level.spans = describe_spans(create_spans(fcinfo, &spans_name, &source), &source);
	level.spans_key = level.spans->key;
	level.rule_text = text_to_cstring(PG_GETARG_TEXT_PP(ARG_ACTIVE_WHEN));
	level.segments_text = columns_names(level.spans->segments);
	index_spans(level.spans);
	view = view_create(&name, &level, shown_names(level.spans));
	stream_make_recording(level.spans->table, view);
	call->view = view;
}

Datum
windowing_record(PG_FUNCTION_ARGS)
{
	RecordCall call = {fcinfo};

	PreventCommandIfReadOnly("record()");
	lock_wait_retry(GIVE_WAY_IF_BLOCKED, create_recording, &call);
	PG_RETURN_OID(call.view);
}
