/*
 * record.c
 *		record(): creates the stream that keeps a recording's spans, and the view on them.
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
#include "utils/timestamp.h"
#include "utils/varlena.h"

#include "alert/alert.h"
#include "record/adopt.h"
#include "record/conditions.h"
#include "record/spans_table.h"
#include "rollup/formula.h"
#include "rollup/sqltext.h"
#include "rollup/view.h"
#include "stream/catalog/version.h"
#include "stream/ddl/create.h"
#include "stream/ddl/recording.h"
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
	ARG_IF_NOT_EXISTS, /* From here to ARG_ADOPT, they go to create_stream() as they are. */
	ARG_TIME_UNIT = ARG_IF_NOT_EXISTS + 12,
	ARG_SINCE = ARG_IF_NOT_EXISTS + 16,
	ARG_ADOPT,
	ARG_CONDITIONS, /* see ConditionArgument */
	ARG_WEIGHT = ARG_CONDITIONS + CONDITION_COUNT - 1,
	ARG_ALERTS
};

/* A recording as its arguments have it. */
typedef struct Source
{
	List *columns; /* of the source, each an Observed */
	SpansQuery query;
	Level level;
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

		source->query.from = sql_relation_name(table);
		source->columns = spans_query_observe_all(columns_of_relation(table));
	}
	else
	{
		Query *query = formula_parse_select(given, "source");
		char *select = given + Max(query->stmt_location, 0);

		/* It parsed as a whole statement, so it cannot reach past a parenthesis on a new line. */
		source->query.from = psprintf(
			"(%s\n) source", query->stmt_len > 0 ? pnstrdup(select, query->stmt_len) : select);
		source->columns =
			spans_query_observe_all(columns_of(ExecCleanTypeFromTL(query->targetList)));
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

static Column *
pick_one(Source *source, FunctionCallInfo fcinfo, int position, const char *argument)
{
	return column_pick(source->columns, text_to_cstring(PG_GETARG_TEXT_PP(position)), argument,
					   "the source's columns");
}

static void
check_weight(const Column *weight)
{
	Oid type = getBaseType(weight->type);

	if (type != INT2OID && type != INT4OID && type != INT8OID && type != FLOAT4OID &&
		type != FLOAT8OID && type != NUMERICOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" in weight cannot be of type %s", weight->name,
					   format_type_be(weight->type)),
				errhint("Cast it to numeric in the recording's source."));
	columns_check_names(list_make1(pstrdup(weight->name)));
}

static void
assign_roles(Source *source, FunctionCallInfo fcinfo)
{
	SpansQuery *query = &source->query;
	SpanTable *roles = &query->roles;

	query->time = (Observed *) pick_one(source, fcinfo, ARG_TIME_COLUMN, "time_column");
	(void) time_type_of(query->time->column.type);
	roles->key = pick(source, fcinfo, ARG_KEY, "key");
	roles->partition = pick(source, fcinfo, ARG_PARTITION_BY, "partition_by");
	roles->segments = pick(source, fcinfo, ARG_SEGMENTS, "segments");
	roles->parents = pick(source, fcinfo, ARG_PARENTS, "parents");
	roles->tags = pick(source, fcinfo, ARG_TAGS, "tags");
	if (!PG_ARGISNULL(ARG_WEIGHT))
	{
		roles->weight = pick_one(source, fcinfo, ARG_WEIGHT, "weight");
		check_weight(roles->weight);
	}
	spans_query_check_roles(query);
}

static void
read_conditions(Source *source, FunctionCallInfo fcinfo)
{
	Level *level = &source->level;
	const char *from = source->query.from;
	Conditions conditions;

	conditions_read(level, fcinfo, ARG_ACTIVE_WHEN, ARG_CONDITIONS);
	conditions_check(level);
	conditions.active = conditions_parse(level->rule_text, CONDITION_ACTIVE_WHEN, from);
	conditions.inactive = conditions_parse(level->inactive_when, CONDITION_INACTIVE_WHEN, from);
	conditions.retired = conditions_parse(level->retired_when, CONDITION_RETIRED_WHEN, from);
	spans_query_set_signals(&source->query, &conditions, level,
							PG_ARGISNULL(ARG_TIME_UNIT) ? NULL
														: PG_GETARG_INTERVAL_P(ARG_TIME_UNIT));
}

/* Under the caller's settings, which the source needs and the stream keeps. */
static Oid
create_spans(FunctionCallInfo fcinfo, const ViewName *name, const Source *source)
{
	char *query = spans_query_text(&source->query);
	bool is_cascade = create_would_cascade(query);
	List *key = spans_query_key(&source->query);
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

	conditions_check_silence(&source->level, is_cascade);
	get_func_arg_info(self, &declared, &names, &modes);
	ReleaseSysCache(self);
	for (int i = ARG_IF_NOT_EXISTS; i <= ARG_ADOPT; i++)
	{
		types[count] = i == ARG_SINCE ? get_fn_expr_argtype(fcinfo->flinfo, i) : declared[i];
		values[count] = PG_GETARG_DATUM(i);
		nulls[count] = PG_ARGISNULL(i) ? 'n' : ' ';
		arguments = lappend(arguments, psprintf("%s => $%d", names[i], ++count));
	}

	/* A recording of a stream's result goes by that stream's watermark. */
	values[1] = CStringGetTextDatum(query);
	if (is_cascade)
		nulls[2] = 'n';
	SPI_connect();
	SPI_execute_with_args(psprintf("SELECT windowing.create_stream(%s)", sql_join(arguments)),
						  count, types, values, nulls, false, 0);
	SPI_finish();
	return get_relname_relid(name->name, name->namespace);
}

static char *
roles_text(const SpanTable *roles)
{
	return psprintf(
		"%s; %s; %s; %s; %s; %s", roles->weight != NULL ? roles->weight->quoted : "",
		sql_join(sql_columns(NULL, roles->key)), sql_join(sql_columns(NULL, roles->partition)),
		sql_join(sql_columns(NULL, roles->segments)), sql_join(sql_columns(NULL, roles->parents)),
		sql_join(sql_columns(NULL, roles->tags)));
}

/* The stream compares the rest: its query has the source, the time, the conditions and the durations. */
static bool
is_same_recording(Oid view, const ViewName *spans, const Source *source)
{
	Level *level = level_try_read(view);

	return level != NULL && level->child == NULL &&
		   level->spans->table == get_relname_relid(spans->name, spans->namespace) &&
		   strcmp(roles_text(level->spans), roles_text(&source->query.roles)) == 0;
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
	static const char *const required[] = {"name", "source", "time_column", "key"};
	bool if_not_exists = !PG_ARGISNULL(ARG_IF_NOT_EXISTS) && PG_GETARG_BOOL(ARG_IF_NOT_EXISTS);
	bool has_alerts = !PG_ARGISNULL(ARG_ALERTS) && PG_GETARG_BOOL(ARG_ALERTS);
	bool may_adopt = !PG_ARGISNULL(ARG_ADOPT) && PG_GETARG_BOOL(ARG_ADOPT);
	Source source = {.query.during = "during"};
	Level *level = &source.level;
	ViewName name;
	ViewName spans_name;
	Oid left;
	Oid spans;
	Oid view;

	for (int i = 0; i < (int) lengthof(required); i++)
		sql_require_argument(fcinfo, i, required[i]);
	name = view_name(PG_GETARG_TEXT_PP(ARG_NAME));
	spans_name = view_name_in(name.namespace, recording_spans_name(name.name));
	read_source(&source, PG_GETARG_TEXT_PP(ARG_SOURCE));
	assign_roles(&source, fcinfo);
	read_conditions(&source, fcinfo);

	view = get_relname_relid(name.name, name.namespace);
	left = get_relname_relid(spans_name.name, spans_name.namespace);
	if (OidIsValid(left) && may_adopt)
		adopt_fit_query(left, &source.query);
	if (OidIsValid(view) && if_not_exists && is_same_recording(view, &spans_name, &source) &&
		OidIsValid(alert_describe(view, NULL)) == has_alerts)
	{
		create_spans(fcinfo, &spans_name, &source);
		call->view = view;
		return;
	}
	if (OidIsValid(view) || (OidIsValid(left) && !may_adopt))
		ereport(
			ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
			errmsg("relation \"%s\" already exists",
				   OidIsValid(view) ? name.name : spans_name.name),
			if_not_exists ? errdetail("It is not a recording with this definition.") : 0,
			OidIsValid(view)
				? errhint("Drop it first, or choose another name.")
				: errhint("Choose another name, or go on from those spans with adopt => true."));

	spans = create_spans(fcinfo, &spans_name, &source);
	spans_table_complete(level, spans, &source.query, NULL);
	if (OidIsValid(left))
		adopt_check_spans(level->spans);
	view = view_create(&name, level, spans_query_shown_names(level->spans));
	stream_make_recording(spans, view);
	alert_keep(view, has_alerts);
	call->view = view;
}

Datum
windowing_record(PG_FUNCTION_ARGS)
{
	RecordCall call = {fcinfo};

	PreventCommandIfReadOnly("record()");
	version_require_current();
	create_for_recording(create_recording, &call);
	PG_RETURN_OID(call.view);
}
